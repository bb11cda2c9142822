"""The section on the expected directions: proofs, counterexamples, and the repair."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.plots.counterexample import draw_counterexample
from whyso.report.data import ReportData
from whyso.report.expectations import CounterexampleCurves, Expectation, ShownCounterexample
from whyso.report.page import Card, Chart, SectionContent, TableBlock
from whyso.text.format import format_count, format_percent
from whyso.text.prose import format_name

_RESULTS = {
    "curve_against_expectation": "Broken on average",
    "rows_against_expectation": "Broken for some rows",
    "rare_counterexample": "Broken in rare cases",
    "constant": "Not tested: one value",
}
_UNRAISED_RESULTS = {
    "proved": "Proved for every possible {case}",
    "violated": "Only small breaches found",
    "undecided": "No breach found, but not proved",
}
_PROOF_NOTE = (
    "A proof is read from the model itself, and covers every combination of values, whether or not "
    "a row has it. Missing values and special codes have no place in a feature’s own order."
)
_SCAN_NOTE = (
    "An expectation without a proof was tested on the average curve, and on {rows}, by moving one "
    "feature through its range with the others held still. A row counts as going the wrong way if "
    "it does so by a material amount."
)


def build_expectations(data: ReportData) -> SectionContent | None:
    if not data.expectations:
        return None
    are_proved = [expectation.proof == "proved" for expectation in data.expectations]
    scan_note = _SCAN_NOTE.format(rows=format_count(data.rows.effects, "single row"))
    paragraphs = [_PROOF_NOTE * any(are_proved), scan_note * (not all(are_proved))]
    caption = f"How the {data.formatter.format_noun(0)} should move as each feature rises"
    header = ["Feature", "Expected", "Result", "Rows the wrong way", "Largest wrong move of a row"]
    rows = [_format_expectation(data, expectation) for expectation in data.expectations]
    numbers = [
        (None, None) if e.label is None else (e.row_fraction, e.max_row_change)
        for e in data.expectations
    ]
    frame = pd.DataFrame(rows, columns=header)
    frame[header[3:]] = np.array(numbers, float)
    cards = [
        _build_card(data, format_name(expectation.label), example)
        for expectation in data.expectations
        if expectation.label is not None and (example := expectation.counterexample)
    ]
    if data.repair is not None:
        cards.append(Card("The repair", [data.repair.description.text], []))
    table = TableBlock(caption, header, rows, frame=frame)
    return SectionContent("Expectations", paragraphs, cards, tables=[table], has_tables_first=True)


def _name_case(data: ReportData) -> str:
    return "input" if data.rule is None else "applicant"


def _format_expectation(data: ReportData, expectation: Expectation) -> list[str]:
    expected = "Rises" if expectation.direction == "up" else "Falls"
    if expectation.label is None:
        return ["An unused column", expected, "No effect", "–", "–"]
    result = _RESULTS.get(expectation.code) or _UNRAISED_RESULTS[expectation.proof]
    cells = [format_name(expectation.label), expected, result.format(case=_name_case(data))]
    if expectation.row_fraction is None:
        return [*cells, "–", "–"]
    change = expectation.max_row_change
    change_text = data.formatter.format_change(change, 0, brief=True) if change else "None"
    return [*cells, format_percent(expectation.row_fraction), change_text]


def _build_card(data: ReportData, label: str, example: ShownCounterexample) -> Card:
    formatter = data.formatter
    subject = "one of the rows tested"
    if not example.is_real_row:
        subject = f"a possible {_name_case(data)}, unlike any row tested"
    verb = "rises" if example.change > 0 else "falls"
    text = (
        f"For {subject}, the {formatter.format_noun(0)} {verb} by "
        f"{formatter.format_change(example.change, 0)} as {label} goes from {example.start} to "
        f"{example.end}, with nothing else changed."
    )
    charts = []
    if example.curves is not None:
        alt = f"Chart of one row’s prediction against {label}, beside the mean. {text}"
        charts = [Chart(alt, partial(_plot_counterexample, data, label, example.curves))]
    return Card(f"A counterexample for {label}", [text], charts)


def _plot_counterexample(data: ReportData, label: str, curves: CounterexampleCurves) -> Axes:
    formatter, (grid, mean, row, pair) = data.formatter, curves
    unit, origin = formatter.format_noun(0) + " (%)" * formatter.is_percent, 0.0
    if formatter.level_error:
        unit, origin = formatter.format_change_axis(0), data.mean_predictions[0]
    mean, row = (formatter.factor * (curve - origin) for curve in (mean, row))
    marked = replace(grid, values=grid.values[pair]), row[pair]
    return draw_counterexample(grid, label, unit, (mean, row), marked, "")
