"""Text for a `PerformanceEvaluation`, which its repr, its plots and the report share."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from whyso.evaluation.estimates import MIN_ROWS
from whyso.text.format import format_count, format_number, format_percent, format_rate, join_words
from whyso.text.prose import format_metric
from whyso.validation.performance.fields import PerformanceTables
from whyso.validation.performance.segments import MIN_SEARCH_ROWS, WeakSegment

NO_VALUE = "–"
SAMPLE_LABELS = {"data": "Development", "holdout": "Holdout"}
_METRICS_WITH_UNITS = {"brier", "log_loss", "rmse", "absolute_error", "deviance", "pinball_loss"}


def select_rows(frame: pd.DataFrame, **values: Hashable) -> pd.DataFrame:
    """Return the rows that have these `values`, in those of the columns that `frame` has."""
    for name in values.keys() & set(frame.columns):
        frame = frame.loc[np.array([value == values[name] for value in frame[name]], bool)]
    return frame


def format_estimate(metric: str, value: float, low: float, high: float) -> str:
    """Return a metric's value with its interval, such as "0.812 (0.801 to 0.823)"."""
    if np.isnan(value):
        return NO_VALUE
    if metric in _METRICS_WITH_UNITS:
        decimals = int(np.clip(2 - np.floor(np.log10(value or 1.0)), 0, 12))
        return "{:,.{n}f} ({:,.{n}f} to {:,.{n}f})".format(value, low, high, n=decimals)
    return "{} ({} to {})".format(*map(format_metric, (value, low, high)))


def format_outcome(value: float, is_percent: bool) -> str:
    """Return an outcome rate or a mean, with enough digits to compare two of them."""
    if np.isnan(value):
        return NO_VALUE
    if not is_percent:  # trailing zeros keep a column's digits aligned
        has_decimals = 0.001 <= abs(value) < 99.95
        return f"{value:#.3g}".replace("-", "−") if has_decimals else format_number(value)
    return format_rate(value)


def has_percent_levels(result: PerformanceTables) -> bool:
    """Return whether `observed` in the calibration tables is a fraction of rows."""
    return result.has_classes or result.level_kind == "coverage"


def format_metric_rows(result: PerformanceTables) -> list[list[str]]:
    """Return a row for each metric: its label, and its estimate on each sample."""
    cells = {
        (row["sample"], row["metric"]): format_estimate(
            *(row[k] for k in ("metric", "value", "low", "high"))
        )
        for row in result.metrics.to_dict("records")
    }
    return [
        [label, *(cells.get((sample, name), NO_VALUE) for sample in result.row_counts)]
        for name, label in result.metric_labels.items()
    ]


def describe_calibration(result: PerformanceTables) -> str:
    """Return a sentence on how many of the judged sample's bands are off."""
    if result.level_kind == "untested":
        return "Calibration is not tested, since the predictions are not probabilities or means."
    bands = select_rows(result.calibration, sample=result.judged_sample)
    error_count, total = int(bands["is_error"].sum()), int(bands["p_value"].notna().sum())
    if not error_count and bands["row_count"].sum() < MIN_ROWS:
        return "The rows are too few to test the calibration."
    verb = "are" if error_count > 1 else "is"
    scope = f" in {len(result.outputs)} outputs" if result.outputs else ""
    return (
        f"Of {format_count(total, 'score band')}{scope}, {error_count or 'none'} {verb} "
        "miscalibrated materially and by more than chance."
    )


def describe_segments(result: PerformanceTables) -> str:
    """Return a sentence on the search for weak segments; "" if the task allows none."""
    if result.level_kind == "untested":
        return ""
    if result.segments is None:
        return f"The search for weak segments needs {2 * MIN_SEARCH_ROWS} rows, and was not run."
    if not result.segments:
        return "No weak segment was confirmed."
    verb = "was" if len(result.segments) == 1 else "were"
    return f"{format_count(len(result.segments), 'weak segment')} {verb} confirmed."


def describe_segment(result: PerformanceTables, segment: WeakSegment) -> str:
    is_percent = has_percent_levels(result)
    predicted, observed = (
        format_outcome(v, is_percent) for v in (segment.predicted, segment.observed)
    )
    evidence = f"{predicted} predicted, {observed} observed"
    if segment.problem == "overconfident":
        evidence = f"calibration slope {format_slope(segment.slope)}"
    return (
        f"{segment.brief_rule} ({format_count(segment.row_count, 'row')}): "
        f"{describe_problem(result, segment)}; {evidence}."
    )


def describe_problem(result: PerformanceTables, segment: WeakSegment) -> str:
    """Return what is wrong with a segment's predictions, such as "too low for B"."""
    return segment.problem.replace("_", " ") + f" for {segment.output}" * bool(result.outputs)


def format_slope(slope: float) -> str:
    return NO_VALUE if np.isnan(slope) else f"{slope:z.2f}".replace("-", "−")


def describe_challenger(result: PerformanceTables) -> str:
    """Return a sentence on the best challenger; "" if there is none."""
    if result.challengers.empty:
        return ""
    best = result.challengers.iloc[0]
    lead, low, high = (format_metric(best[k], signed=True) for k in ("difference", "low", "high"))
    return (
        f"The best challenger ({best['name']}) has {result.metric_labels[best['metric']]} "
        f"{format_metric(best['value'])}; the model differs by {lead} ({low} to {high})."
    )


def describe_cutoff(result: PerformanceTables) -> str:
    """Return a sentence on the user's cutoff in the judged sample; "" if there is none."""
    if result.rule is None:
        return ""
    row: Any = select_rows(result.cutoffs, sample=result.judged_sample, is_chosen=True).iloc[0]
    rates = [
        f"{format_outcome(rate, result.has_classes)} among the {side}"
        for side in ("approved", "declined")
        if not np.isnan(rate := row[f"{side}_outcome_rate"])
    ]
    sample = SAMPLE_LABELS[result.judged_sample].lower()
    text = f"The cutoff declines {format_percent(row['decline_rate'])} of the {sample} rows."
    return text + f" The {result.outcome_units[0]} is {' and '.join(rates)}." * bool(rates)


def describe_groups(result: PerformanceTables) -> str:
    """Return a sentence for each grouping, which names the groups whose level is off."""
    sentences = []
    for label in dict.fromkeys(result.group_calibration.get("by", ())):
        table = select_rows(result.group_calibration, by=label)
        table = select_rows(table, sample=table["sample"].iloc[-1])
        count = format_count(table["group"].nunique(), "group")
        count += " in the holdout" * (table["sample"].iloc[0] == "holdout")
        errors = list(dict.fromkeys(table["group"][table["is_error"]]))
        finding = f"; miscalibrated: {join_words(errors) or 'none'}"
        if not errors and table["row_count"].max() < MIN_ROWS:
            finding = ", each too small to test"
        sentences.append(f"By {label}: {count}{finding * (result.level_kind != 'untested')}.")
    return " ".join(sentences)
