"""The sections on the audit: the checks' findings, and the notes."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from whyso.audit import Finding
from whyso.audit.result import LABELS, sort_by_severity
from whyso.report.data import CURVE_CODES, ReportData
from whyso.report.narrative import trust
from whyso.report.page import BADGES, Notice, SectionContent, TableBlock
from whyso.text.format import join_words
from whyso.text.layout import shorten_text

_MAX_FINDINGS = 12  # of one check
_MAX_MESSAGE_LENGTH = 1000
_CURVE_NOTE = (
    "The audit tests directions by small changes to real rows, out to the rarest values, so it can "
    "find a turn that the charts above do not show. It gives no second figure for a rise, a fall "
    "or a turn that is measured there."
)


def build_findings(data: ReportData) -> SectionContent:
    audit = data.audit
    labels = sorted(audit.labels.items(), key=lambda pair: LABELS.index(pair[1]))
    notices = [
        Notice(
            audit.statuses[check],
            BADGES[label],
            audit.questions[check],
            _list_messages([finding for finding in audit[check] if not finding.is_note]),
        )
        for check, label in labels
        if label != "note"
    ]
    omitted = join_words(audit.omitted_checks, len(audit.omitted_checks))
    paragraphs = [
        "The audit tests whether the model and its explanation can be trusted. "
        f"{trust.describe_tally(data)} Its advice is for whoever maintains the model.",
        _describe_curve_findings(data, audit.defects),
        f"These default checks were left out: {omitted}." if omitted else "",
    ]
    changes = [
        (f"{c.check}.{c.name}", c.description, c.default, c.value) for c in audit.changed_thresholds
    ]
    rows = [[name, meaning, f"{old:g}", f"{new:g}"] for name, meaning, old, new in changes]
    header = ["Threshold", "Meaning", "Default", "Used here"]
    frame = pd.DataFrame(changes, columns=header)
    tables = [TableBlock("Thresholds that were changed", header, rows, True, frame)] if rows else []
    return SectionContent("The audit’s findings", paragraphs, tables=tables, notices=notices)


def build_notes(data: ReportData) -> SectionContent | None:
    """Return the notes, by check."""
    audit = data.audit
    notices = [
        Notice("skipped", "Note", question, _list_messages(notes))  # in the neutral colour
        for check, question in audit.questions.items()
        if (notes := [finding for finding in audit[check] if finding.is_note])
    ]
    paragraphs = [
        "These are not defects, and the verdict does not rest on them. Most models of real data "
        "have some. Each limits how a chart or a ranking should be read.",
        _describe_curve_findings(data, audit.notes),
    ]
    heading = "Notes on reading the charts"
    return SectionContent(heading, paragraphs, notices=notices) if notices else None


def _describe_curve_findings(data: ReportData, findings: Sequence[Finding]) -> str:
    return _CURVE_NOTE if data.effects and any(f.code in CURVE_CODES for f in findings) else ""


def _list_messages(findings: Sequence[Finding]) -> list[str]:
    texts = (shorten_text(f.message, _MAX_MESSAGE_LENGTH) for f in sort_by_severity(findings))
    messages = list(dict.fromkeys(texts))
    if (excess := len(messages) - _MAX_FINDINGS) > 0:
        messages[_MAX_FINDINGS:] = [f"Run the audit to read {excess:,} more."]
    return messages
