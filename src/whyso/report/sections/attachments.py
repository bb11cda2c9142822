"""The sections for the user's own `comparison` and `drift`."""

from __future__ import annotations

from whyso.report.comparison_page import build_comparison_section
from whyso.report.data import ReportData
from whyso.report.drift_page import build_drift_section
from whyso.report.page import SectionContent

_OTHER_DRIFT = "It was measured for another model, or against other rows, than this report’s."


def build_comparison(data: ReportData) -> SectionContent | None:
    if data.comparison is None:
        return None
    text = "Neither is this report’s model on its data."
    if roles := data.comparison_roles:
        text = f"The model of this report is the {roles[0]}." * (len(roles) == 1)
    return build_comparison_section(data.comparison, text)


def build_drift(data: ReportData) -> SectionContent | None:
    if data.drift is None:
        return None
    section = build_drift_section(data.drift)
    paragraphs = [*section.paragraphs, *[_OTHER_DRIFT] * (not data.has_own_drift)]
    return section._replace(paragraphs=paragraphs)
