"""Writing the report, as one offline HTML page, as an Excel workbook or as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from whyso.data.arguments import resolve_top_count
from whyso.data.periods import Frequency
from whyso.data.preparation_notes import redact_note
from whyso.decisions.policy import DeclineRule
from whyso.io.atomic_write import write_text_atomically
from whyso.monitoring.result import DriftResult
from whyso.report.cases import validate_requested_rows
from whyso.report.data import SUMMARY_FEATURE_COUNT, PageOptions, compute_page_data
from whyso.report.document import serialize_report
from whyso.report.fair_lending import resolve_protected
from whyso.report.page import write_page
from whyso.report.page_path import validate_page_path
from whyso.report.performance import create_page_groupings
from whyso.report.quality import load_page_challengers
from whyso.report.sections import SECTIONS
from whyso.report.source import ReportSource
from whyso.report.time_estimate import announce_time
from whyso.validation.model_comparison.result import ModelComparisonResult


def write_report(
    source: ReportSource,
    path: str | PathLike[str],
    *,
    title: str | None,
    top: int | None,
    cases: bool,
    rows: Any,
    rule: DeclineRule,
    notes: Sequence[str],
    challenger: Any,
    comparison: Any,
    drift: Any,
    by: Any,
    protected: Any,
    frequency: Frequency | None,
) -> Path:
    """Write the report atomically, and return its path. See `Explainer.report`."""
    destination, top = validate_page_path(path), resolve_top_count(top, SUMMARY_FEATURE_COUNT)
    if rows is not None and not cases:
        raise ValueError("`rows` asks for cases, and cases=False leaves them out. Drop one.")
    requested = validate_requested_rows(source.context, rows) if cases else None
    notes = [redact_note(str(note)) for note in ([notes] if isinstance(notes, str) else notes)]
    if not isinstance(comparison, ModelComparisonResult | None):
        raise TypeError("`comparison` must be the result of whyso.compare for two Explainers.")
    if not isinstance(drift, DriftResult | None):
        raise TypeError("`drift` must be the result of Explainer.detect_drift.")
    options = PageOptions(
        top=top,
        requested_rows=requested,
        rule=rule,
        notes=notes,
        challengers=load_page_challengers(source.context, challenger),
        comparison=comparison,
        drift=drift,
        groupings=create_page_groupings(source.context, by, frequency),
        protected=resolve_protected(source.context, protected),
    )
    announce_time(source.analysis, None if requested is None else len(requested), rule.is_given)
    data = compute_page_data(source, options)
    title = title or f"How the model predicts {data.formatter.topic}"
    if destination.suffix.lower() == ".json":
        write_text_atomically(destination, serialize_report(data, title))
        return destination
    contents = [c._replace(anchor=name) for name, build in SECTIONS if (c := build(data))]
    return write_page(destination, "Model explanation and audit", title, contents)
