"""A `PerformanceEvaluation` as tables of text, which the report and the command share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from whyso.evaluation.calibration import DEFAULT_TOLERANCE
from whyso.evaluation.estimates import MIN_ROWS
from whyso.results.result import Summary
from whyso.text.format import format_number
from whyso.text.prose import capitalize_first
from whyso.validation.performance import display
from whyso.validation.performance.display import (
    NO_VALUE,
    SAMPLE_LABELS,
    format_outcome,
    select_rows,
)
from whyso.validation.performance.result import PerformanceEvaluation

MAX_TABLE_ROWS = 40


class TextTable(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    frame: pd.DataFrame  # unrounded, for every sample and output
    has_long_text: bool = False


def build_detail_tables(result: PerformanceEvaluation, metric: str) -> list[TextTable]:
    """Return the tables by output, band, cutoff, weak segment and group that have rows."""
    tables = [
        _build_output_table(result, metric),
        _build_band_table(result),
        _build_cutoff_table(result),
        _build_segment_table(result),
        *_build_group_tables(result, metric),
    ]
    return [table for table in tables if table and table.rows]


def format_tables(result: PerformanceEvaluation) -> list[str]:
    """Return the tables that the repr lacks, aligned for a terminal."""
    tables = build_detail_tables(result, next(iter(result.metric_labels)))
    return [
        Summary(t.caption, [], [t.header, *t.rows], 0).to_text()
        for t in tables
        if not t.has_long_text
    ]


def select_judged(result: PerformanceEvaluation, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the judged sample and the first output."""
    output = result.outputs and result.outputs[0]
    return select_rows(frame, sample=result.judged_sample, output=output)


def format_sample_noun(result: PerformanceEvaluation) -> str:
    return f"{SAMPLE_LABELS[result.judged_sample].lower()} rows"


def build_metric_table(result: PerformanceEvaluation) -> TextTable:
    header = ["Metric", *(SAMPLE_LABELS[name] for name in result.row_counts)]
    rows = [[capitalize_first(name), *cells] for name, *cells in display.format_metric_rows(result)]
    rows.append(["Rows", *(f"{count:,}" for count in result.row_counts.values())])
    caption = "Performance, with 95% intervals" + " (the mean over outputs)" * bool(result.outputs)
    return TextTable(caption, header, rows, frame=result.metrics)


def _format_metric_cell(frame: pd.DataFrame, **keys: Any) -> str:
    rows = select_rows(frame, **keys)[["metric", "value", "low", "high"]].to_numpy()
    return display.format_estimate(*rows[0]) if len(rows) else NO_VALUE


def _build_output_table(result: PerformanceEvaluation, metric: str) -> TextTable | None:
    if result.output_metrics.empty:
        return None
    frame, label = result.output_metrics, result.metric_labels[metric]
    rows = [
        [str(output)]
        + [
            _format_metric_cell(frame, sample=s, output=output, metric=metric)
            for s in result.row_counts
        ]
        for output in (result.outputs or ())[:MAX_TABLE_ROWS]
    ]
    header = ["Output", *(SAMPLE_LABELS[name] for name in result.row_counts)]
    return TextTable(f"{capitalize_first(label)} by output", header, rows, frame=frame)


def _format_level_cells(result: PerformanceEvaluation, row: Any) -> list[str]:
    """Return the cells under `_get_level_header`, for a row of `tabulate_levels`."""
    is_percent = display.has_percent_levels(result)
    observed, low, high = (format_outcome(row[k], is_percent) for k in ("observed", "low", "high"))
    cells = [f"{row['row_count']:,}", observed + f" ({low} to {high})" * (low != NO_VALUE)]
    if result.level_kind == "untested":
        return cells
    ratio = NO_VALUE if pd.isna(row["ratio"]) else f"{row['ratio']:.2f}"
    predicted = format_outcome(row["predicted"], is_percent)
    return [cells[0], predicted, cells[1], ratio, _format_test(result, row)]


def _format_test(result: PerformanceEvaluation, row: Any) -> str:
    """Return the cell under "Miscalibrated"."""
    if row["is_error"]:
        is_too_low = (row["difference"] > 0) == (result.level_kind != "coverage")
        return "Too low" if is_too_low else "Too high"
    if not row["is_material"] and row["adjusted_p_value"] < DEFAULT_TOLERANCE.level_significance:
        return "Perhaps slightly"
    return "Too few rows" if row["row_count"] < MIN_ROWS else "No"


def _get_level_header(result: PerformanceEvaluation) -> list[str]:
    if result.level_kind == "untested":
        return ["Rows", "Observed"]
    levels = (
        ["Quantile", "Covered"] if result.level_kind == "coverage" else ["Predicted", "Observed"]
    )
    return ["Rows", *levels, "Ratio", "Miscalibrated"]


def _format_level_noun(result: PerformanceEvaluation) -> str:
    is_coverage = result.level_kind == "coverage"
    return "Coverage" if is_coverage else capitalize_first(result.outcome_units[0])


def _build_band_table(result: PerformanceEvaluation) -> TextTable:
    bands = select_judged(result, result.calibration).to_dict("records")
    rows = [[str(row["band"]), *_format_level_cells(result, row)] for row in bands]
    header = ["Band", *_get_level_header(result)]
    if result.level_kind != "untested":
        header.insert(-1, "Adjusted p")
        for cells, row in zip(rows, bands, strict=True):
            cells.insert(-1, _format_p_value(row["adjusted_p_value"]))
    caption = f"{_format_level_noun(result)} by score band, on the {format_sample_noun(result)}"
    return TextTable(caption, header, rows, frame=result.calibration)


def _format_p_value(value: float) -> str:
    return NO_VALUE if pd.isna(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _format_cutoff(result: PerformanceEvaluation, cutoff: float) -> str:
    return f"{format_number(100 * cutoff, 6)}%" if result.has_classes else format_number(cutoff, 6)


def _build_cutoff_table(result: PerformanceEvaluation) -> TextTable | None:
    if result.cutoffs.empty:
        return None
    rows = [
        [
            _format_cutoff(result, row["cutoff"]) + " (in use)" * row["is_chosen"],
            format_outcome(row["decline_rate"], True),
            *(
                format_outcome(row[f"{k}_outcome_rate"], result.has_classes)
                for k in ("approved", "declined")
            ),
            format_outcome(row["captured_share"], True),
        ]
        for index, row in enumerate(select_judged(result, result.cutoffs).to_dict("records"))
        if row["is_chosen"] or index % 2
    ]
    header = [
        "Cutoff",
        "Rows declined",
        "Among the approved",
        "Among the declined",
        "Share of outcomes caught" if result.has_classes else "Declined share of the total",
    ]
    unit = capitalize_first(result.outcome_units[0])
    caption = f"{unit} at each cutoff, on the {format_sample_noun(result)}"
    return TextTable(caption, header, rows, frame=result.cutoffs)


def _build_segment_table(result: PerformanceEvaluation) -> TextTable:
    is_percent = display.has_percent_levels(result)
    rows = [
        [
            segment.brief_rule,
            f"{segment.row_count:,}",
            capitalize_first(display.describe_problem(result, segment)),
            *(format_outcome(value, is_percent) for value in (segment.predicted, segment.observed)),
            display.format_slope(segment.slope),
        ]
        for segment in result.segments or ()
    ]
    header = [
        "Segment",
        "Rows",
        "Problem",
        *_get_level_header(result)[1:3],
        "Calibration slope",
    ]
    caption = f"Weak segments, on the {format_sample_noun(result)}"
    return TextTable(caption, header, rows, result.weak_segments, has_long_text=True)


def _build_group_tables(result: PerformanceEvaluation, metric: str) -> Iterator[TextTable]:
    """Yield a table for each grouping, of each group's judged rows.

    If the holdout lacks a group, as with periods, each group has a row for each of its samples.
    """
    for label in dict.fromkeys(result.group_calibration.get("by", ())):
        frame = select_rows(result.group_calibration, by=label)
        levels = select_rows(frame, output=result.outputs and result.outputs[0])
        metrics = select_rows(result.group_metrics, by=label, metric=metric)
        records = {row["group"]: row for row in levels.to_dict("records")}
        shown = sorted(records, key=lambda group: -records[group]["row_count"])[:MAX_TABLE_ROWS]
        samples, rows = list(dict.fromkeys(levels["sample"])), []
        metric_label = capitalize_first(result.metric_labels[metric])
        header = ["Group", *_get_level_header(result)]
        caption = f"{_format_level_noun(result)} by {label}"
        if all(records[group]["sample"] == samples[-1] for group in shown):
            for group in filter(shown.__contains__, records):
                cells = [_format_metric_cell(metrics, sample=name, group=group) for name in samples]
                rows.append([group, *_format_level_cells(result, records[group]), *cells])
            header += [f"{metric_label}, {SAMPLE_LABELS[name].lower()}" for name in samples]
            caption += f", on the {SAMPLE_LABELS[samples[-1]].lower()} rows"
        else:
            for row in levels[levels["group"].isin(shown)].to_dict("records"):
                cell = _format_metric_cell(metrics, sample=row["sample"], group=row["group"])
                names = row["group"], SAMPLE_LABELS[row["sample"]]
                rows.append([*names, *_format_level_cells(result, row), cell])
            header = [header[0], "Sample", *header[1:], metric_label]
        if len(shown) < len(records):
            caption += f": the {len(shown)} largest of {len(records):,} groups"
        yield TextTable(caption, header, rows, frame=frame)
