"""The tables of `evaluate_performance` on the rows that the audit judges, for the page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.periods import Frequency
from whyso.decisions.policy import DeclineRule
from whyso.evaluation.holdout import review_holdout
from whyso.methods.rules.conditions import Condition
from whyso.models.context import Context
from whyso.report.source import ReportSource
from whyso.validation.performance.compute import compute_evaluation
from whyso.validation.performance.groups import Grouping, create_groupings
from whyso.validation.performance.result import PerformanceEvaluation


class PagePerformance(NamedTuple):
    """The evaluation after the privacy filter, and how much that removed."""

    evaluation: PerformanceEvaluation
    withheld_segment_count: int
    has_withheld_groups: bool


def create_page_groupings(context: Context, by: Any, frequency: Frequency | None) -> list[Grouping]:
    """Return the groupings of `by`. Raises ValueError for one that identifies rows."""
    groupings = create_groupings(context, by, frequency)
    if groupings and context.target is None and context.holdout is None:
        raise ValueError("`by` splits the performance, which needs `target` or `holdout`.")
    for grouping in groupings:
        if grouping.is_identifier:
            raise ValueError(
                f"`by` ({grouping.label}) identifies rows or customers, whose values stay out of "
                "a report. Pass a coarser column, or use evaluate_performance."
            )
    return groupings


def evaluate_for_page(
    source: ReportSource,
    groupings: Sequence[Grouping],
    rule: DeclineRule,
) -> PagePerformance:
    """Return the evaluation without private rules, and without figures of very few rows."""
    review = review_holdout(source.context)
    if review.row_indices is not None:
        groupings = [grouping.take_holdout(review.row_indices) for grouping in groupings]
    limits = source.plan.level_tolerance
    result = compute_evaluation(review.context, groupings, rule, limits=limits)
    segments = result.segments or ()
    public = [s for s in segments if all(_is_public(source, c) for c in s.conditions)]
    is_large = result.calibration["row_count"] >= MIN_GROUP_ROWS
    keys = [name for name in ("sample", "output", "band") if name in result.lift]
    filtered = replace(
        result,
        calibration=result.calibration[is_large],
        lift=result.lift.merge(result.calibration.loc[is_large, keys]),
        roc=result.roc.drop(columns="threshold", errors="ignore"),
        cutoffs=_withhold_outcomes(result),
        group_metrics=_drop_small_groups(result.group_metrics),
        group_calibration=_drop_small_groups(result.group_calibration),
        segments=None if result.segments is None else tuple(public),
        notes=(),  # they may quote outcomes
    )
    has_withheld_groups = len(filtered.group_calibration) < len(result.group_calibration)
    return PagePerformance(filtered, len(segments) - len(public), has_withheld_groups)


def _is_public(source: ReportSource, condition: Condition) -> bool:
    context, privacy = source.context, source.privacy
    index = context.reference.names.index(condition.column)
    public_columns = privacy.find_public_columns(int(context.features.column_to_feature[index]))
    return index in public_columns and condition.column not in privacy.masked_names


def _drop_small_groups(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if frame.empty else frame[frame["row_count"] >= MIN_GROUP_ROWS]


def _withhold_outcomes(result: PerformanceEvaluation) -> pd.DataFrame:
    """Return the cutoffs, with NaN for the outcomes where one side has very few rows."""
    frame = result.cutoffs.copy()
    if not frame.empty:
        shares = np.minimum(frame["decline_rate"], 1 - frame["decline_rate"])
        row_counts = (shares * frame["sample"].map(result.row_counts)).round(6)
        is_small = (row_counts > 0) & (row_counts < MIN_GROUP_ROWS)
        kept = ["sample", "cutoff", "is_chosen", "decline_rate"]
        frame.loc[is_small, frame.columns.difference(kept)] = np.nan
    return frame
