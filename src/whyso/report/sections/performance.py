"""The section on how well the model predicts: metrics, bands, cutoffs, segments and groups."""

from __future__ import annotations

from functools import partial

import pandas as pd

from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.report.data import ReportData
from whyso.report.narrative import quality, summary
from whyso.report.page import Card, Chart, SectionContent, TableBlock
from whyso.report.performance import PagePerformance
from whyso.report.workbook import Sheet
from whyso.text.format import format_count
from whyso.text.prose import join_sentences
from whyso.validation.performance import display
from whyso.validation.performance.display import format_outcome
from whyso.validation.performance.result import PerformanceEvaluation
from whyso.validation.performance.text_tables import (
    build_detail_tables,
    build_metric_table,
    format_sample_noun,
    select_judged,
)

_SHEETS = {
    "calibration_summary": ("Calibration overall", "Predicted and observed, and the slope"),
    "lift": ("Lift", "Outcome rate and lift by score band"),
    "roc": ("ROC", "Points of the ROC curve"),
    "group_metrics": ("Metrics by group", "Every metric for each group"),
}


def build_performance(data: ReportData) -> SectionContent | None:
    """Return the user's notes, the decision rule, and the evidence on performance if any."""
    paragraphs = [" ".join(data.notes), *quality.describe_quality(data)]
    declines = summary.describe_declines(data)
    if data.performance is None or isinstance(data.quality, str):
        paragraphs.append(declines)
        return SectionContent("The model", paragraphs) if any(paragraphs) else None
    result = data.performance.evaluation
    cutoff = display.describe_cutoff(result) if len(result.row_counts) > 1 else ""
    paragraphs += [_describe_segments(data.performance), join_sentences(declines, cutoff)]
    if data.performance.has_withheld_groups:
        paragraphs.append(f"The tables leave out groups of under {MIN_GROUP_ROWS} rows.")
    tables = (
        build_metric_table(result),
        *build_detail_tables(result, data.quality.primary.metric.name),
    )
    sheets = [Sheet(*texts, getattr(result, name)) for name, texts in _SHEETS.items()]
    return SectionContent(
        "How well it predicts",
        paragraphs,
        [] if select_judged(result, result.calibration).empty else _build_cards(result),
        tables=[TableBlock(**table._asdict()) for table in tables],
        sheets=[sheet for sheet in sheets if not sheet.frame.empty],
    )


def _describe_segments(performance: PagePerformance) -> str:
    result, withheld_count = performance.evaluation, performance.withheld_segment_count
    if result.segments is None:
        return display.describe_segments(result)
    count = len(result.segments) + withheld_count
    count_text = format_count(count, "such weak segment") if count else "no such weak segment"
    return join_sentences(
        "A search for kinds of row on which the predictions are materially wrong, confirmed on "
        f"rows that did not suggest them, found {count_text}.",
        "A table below has the rules." * bool(result.segments),
        "Rules on private columns stay out of the report; evaluate_performance lists them."
        * bool(withheld_count),
    )


def _build_cards(result: PerformanceEvaluation) -> list[Card]:
    ranking, level = _describe_ranking(result), _describe_level(result)
    charts = [Chart(f"Bar chart by score band. {ranking}", partial(result.plot, "lift"))]
    if result.has_classes:
        alt = (
            "ROC curve: the share of the outcomes caught, against the share of other rows flagged."
        )
        charts.insert(0, Chart(alt, partial(result.plot, "roc")))
    cards = [Card("Does it rank?", [ranking], charts)]
    if result.level_kind != "untested":
        chart = Chart(f"Calibration by score band. {level}", partial(result.plot, "calibration"))
        cards.append(Card("Is the level right?", [level], [chart]))
    return cards


def _describe_ranking(result: PerformanceEvaluation) -> str:
    lift = select_judged(result, result.lift).sort_values("band")
    lowest, highest = (
        format_outcome(v, result.has_classes) for v in lift["observed"].iloc[[0, -1]]
    )
    if len(lift) < 2:
        return f"The {format_sample_noun(result)} form one score band, so bands show no ranking."
    return join_sentences(
        f"Sorted by prediction into {format_count(len(lift), 'band')}, the "
        f"{format_sample_noun(result)} have a {result.outcome_units[0]} of {lowest} in the lowest "
        f"band and {highest} in the highest.",
        "Above each bar is its lift: its ratio to the figure for all rows."
        * bool(lift["lift"].notna().any()),
    )


def _describe_level(result: PerformanceEvaluation) -> str:
    overall = select_judged(result, result.calibration_summary).iloc[0]
    sentences = [display.describe_calibration(result)]
    if pd.notna(overall["slope"]):
        slope, low, high = map(display.format_slope, overall[["slope", "slope_low", "slope_high"]])
        sentences.append(
            f"The calibration slope is {slope} (95% interval {low} to {high}): 1 is ideal, less "
            "means that the predictions are too extreme, and more that they are too moderate."
        )
    if result.judged_sample == "data":
        sentences.append("On its own training rows, a flexible model looks too moderate.")
    return " ".join(sentences)
