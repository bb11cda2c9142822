"""The section on single predictions."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.plots.waterfall import draw_waterfall
from whyso.report.cases import Case
from whyso.report.data import ReportData
from whyso.report.narrative import cases
from whyso.report.page import Card, Chart, SectionContent
from whyso.report.workbook import Sheet
from whyso.text.format import format_count
from whyso.text.prose import capitalize_first

_INTRODUCTION = (
    "Each case is one row, shown only by the features that explain it. Read each chart from the "
    "top: it starts at the average prediction, orange bars to the right raise it, and blue bars to "
    "the left lower it."
)
_REASONS_NOTE = (
    "Reasons for a decline are ranked on the model’s own score, so close ones can come in another "
    "order than the bars. “A close call” marks one that another sample of rows might displace."
)


def build_cases(data: ReportData) -> SectionContent | None:
    if not data.cases:
        return None
    caveats = dict.fromkeys(text for case in data.cases for text in cases.list_caveats(data, case))
    paragraphs = [_INTRODUCTION, _REASONS_NOTE if data.rule else "", " ".join(caveats)]
    reasons = [reason for case in data.cases if case.decision for reason in case.decision.reasons]
    if any(reason.code for reason in reasons):
        paragraphs[1] += " Features that share a reason code count as one reason, by their sum."
    cards = [_build_card(data, case) for case in data.cases]
    return SectionContent("Single cases", paragraphs, cards, sheets=[_build_sheet(data)])


def _build_sheet(data: ReportData) -> Sheet:
    """Return each case's bars, between the average and its prediction unless no level is quoted."""
    rows = []
    for case in data.cases:
        steps = [(*step, change) for step, change in zip(*_list_steps(case), strict=True)]
        if not data.formatter.level_error:
            prediction = case.predictions[case.output]
            steps = [("Average", None, case.base), *steps, ("Prediction", None, prediction)]
        rows += [(case.heading, data.formatter.names[case.output], *step) for step in steps]
    frame = pd.DataFrame(rows, columns=["Case", "Output", "Step", "Value", "Amount"])
    return Sheet("Single cases", "Each case’s contributions to its prediction", frame)


def _build_card(data: ReportData, case: Case) -> Card:
    drivers = cases.describe_contributions(data, case)
    paragraphs = cases.describe_prediction(data, case), drivers, cases.describe_decision(data, case)
    alt = f"Waterfall chart from the average to this prediction. {drivers}"
    chart = Chart(alt, partial(_plot_waterfall, data, case))
    return Card(case.heading, paragraphs, [chart], items=cases.list_reasons(case))


def _list_steps(case: Case) -> tuple[list[tuple[str, str | None]], list[float]]:
    """Return the label and the row's value for each bar of the waterfall, and the bars' lengths."""
    steps = [
        (contribution.feature.label, contribution.value) for contribution in case.contributions
    ]
    changes = [contribution.change for contribution in case.contributions]
    if case.other_count or not steps:
        steps.append((format_count(case.other_count, "other feature"), None))
        changes.append(case.other_change)
    return steps, changes


def _plot_waterfall(data: ReportData, case: Case) -> Axes:
    formatter, k, notes = data.formatter, case.output, []
    steps, changes = _list_steps(case)
    if case.max_stderr:
        error = formatter.format_change(2 * case.max_stderr, k, brief=True)
        notes.append(f"Estimated: each feature’s bar is good to about {error}.")
    unit = capitalize_first(formatter.format_noun(k)) + " (%)" * formatter.is_percent
    lengths, base = formatter.factor * np.array(changes), formatter.factor * case.base
    if formatter.level_error:
        unit, base = formatter.format_change_axis(k), 0.0
    return draw_waterfall(steps, lengths, base, unit, base_label="Average", notes=notes)
