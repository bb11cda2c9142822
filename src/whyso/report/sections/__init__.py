"""The sections of the report's page, in order."""

from collections.abc import Callable
from typing import NamedTuple

from whyso.report.data import ReportData
from whyso.report.page import SectionContent
from whyso.report.sections import (
    appendix,
    attachments,
    audit,
    cases,
    challengers,
    expectations,
    fair_lending,
    features,
    overview,
    performance,
)


class Section(NamedTuple):
    """`name` is the section's HTML id. `build` returns its content, or None to leave it out."""

    name: str
    build: Callable[[ReportData], SectionContent | None]


SECTIONS = (
    Section("summary", overview.build_summary),
    Section("quality", performance.build_performance),
    Section("challengers", challengers.build_challengers),
    Section("comparison", attachments.build_comparison),
    Section("drift", attachments.build_drift),
    Section("expectations", expectations.build_expectations),
    Section("fair-lending", fair_lending.build_fair_lending),
    Section("features", features.build_features),
    Section("segments", features.build_segments),
    Section("cases", cases.build_cases),
    Section("findings", audit.build_findings),
    Section("notes", audit.build_notes),
    Section("appendix", appendix.build_appendix),
)
