"""The observed outcome beside the mean prediction of the same rows, by a column's values.

Partial dependence cannot be compared with outcomes: the rows at one value of a column also differ
in the other columns. Their own mean prediction includes those differences, as their outcomes do.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats, Ints
from whyso.data.bins import compute_bin_means
from whyso.data.grid import Grid
from whyso.data.special_values import locate_codes, mask_codes
from whyso.data.table import Column
from whyso.evaluation.group_levels import tabulate_levels
from whyso.evaluation.holdout import review_holdout
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.samples import OutputSample, split_outputs
from whyso.methods.special_values import find_column_codes
from whyso.report.source import ReportSource

MAX_BINS, MIN_BINS = 10, 3
MIN_ROWS = 20  # of a group that is shown
_ROWS_PER_BIN = 60
_COLUMNS = ["row_count", "predicted", "observed", "low", "high", "is_error"]


@dataclass(frozen=True, eq=False)
class ObservedOutcomes:
    """The groups of evaluation rows that have at least `MIN_ROWS` rows, in the order of the grid.

    Attributes:
        table: `label`, and `_COLUMNS` of `tabulate_levels`, for each group.
        point_indices: Each group's index in the effect's grid; -1 for an interval.
        centers: The median of each interval. Intervals come before the other groups.
        row_count: Of all the evaluation rows, including those in no group.
    """

    table: pd.DataFrame
    point_indices: Ints
    centers: Array
    row_count: int
    on_holdout: bool


def measure_observed(
    source: ReportSource,
    column_index: int,
    output: int,
    grid: Grid,
    has_levels: bool,
    table_count: int,
) -> ObservedOutcomes | None:
    """Return the outcomes in each level of `grid`, or in intervals of its column.

    Return None without outcomes, if the model predicts no mean or has a level error, or if fewer
    than two groups have enough rows. `table_count` tables share the tests' significance level.
    """
    if source.formatter.level_error or (sample := _select_sample(source, output)) is None:
        return None
    context, weights = sample.eval_set.context, sample.eval_set.weights
    rows = context.reference if context.holdout is None else context.holdout[0]
    column, labels = rows.get_column(column_index), grid.format_points()
    is_point = grid.points.missing_mask | has_levels
    groups = _match_points(column, grid)
    groups = np.where(np.append(is_point, False)[groups], groups, -1)
    centers = column.values[:0]
    if not is_point.all():
        ordinary = mask_codes(column, find_column_codes(context, column_index, rows))
        bins, bin_labels, centers = _bin_rows(ordinary, weights, grid.points.values[~is_point])
        groups, labels = np.where(bins >= 0, len(grid) + bins, groups), labels + bin_labels
    groups = np.where(groups < 0, len(labels), groups)  # a last group holds all other rows
    table = tabulate_levels(
        sample, groups, len(labels) + 1, source.plan.level_tolerance, table_count
    )
    table = table[_COLUMNS][:-1]
    table.insert(0, "label", labels)
    order = np.roll(np.arange(len(labels)), -len(grid))  # intervals come first
    order = order[table["row_count"].to_numpy()[order] >= MIN_ROWS]
    if len(order) < 2:
        return None
    return ObservedOutcomes(
        table.iloc[order].reset_index(drop=True),
        np.where(order < len(grid), order, -1),
        centers[order[order >= len(grid)] - len(grid)],
        int(np.count_nonzero(weights)),
        sample.eval_set.on_holdout,
    )


def _select_sample(source: ReportSource, output: int) -> OutputSample | None:
    """Return the outcomes and predictions of the explained `output`, if those estimate a mean."""
    try:
        eval_set = create_evaluation_set(review_holdout(source.context).context)
    except ValueError:  # no usable outcomes
        return None
    if not eval_set.predicts_mean:
        return None
    response_index = int(source.formatter.outputs.response_indices[output])
    samples = {sample.output: sample for sample in split_outputs(eval_set)}
    if response_index in samples:
        return samples[response_index]
    is_binary = {len(classes) for classes in eval_set.classes or ()} == {2}
    if not is_binary or (second := samples.get(response_index + 1)) is None:
        return None
    return second.select_first_class()


def _match_points(column: Column, grid: Grid) -> Ints:
    """Return the index of the grid point that equals each row's value, or -1."""
    values = grid.get_values()
    if column.kind == "category":
        index_by_level = {level: index for index, level in enumerate(values)}
        indices = [index_by_level.get(level, -1) for level in (*column.levels, None)]
        return np.array(indices)[column.values]
    is_missing = pd.isna(values)
    matches = np.where(column.missing_mask, np.append(np.flatnonzero(is_missing), -1)[0], -1)
    if column.kind == "number":
        index_by_value = {float(values[j]): j for j in np.flatnonzero(~is_missing)}
        located = locate_codes(column, dict.fromkeys(index_by_value, ""))
        matches = np.where(located < 0, matches, np.array([*index_by_value.values(), -1])[located])
    return matches


def _bin_rows(column: Column, weights: Floats, points: Array) -> tuple[Ints, list[str], Array]:
    """Return each row's bin, or -1 if its value is missing; and the bins' labels and medians.

    Values are clipped to the range of `points`, so that no label or median discloses an extreme.
    """
    weights, low, high = np.where(column.missing_mask, 0.0, weights), points.min(), points.max()
    if not (is_binned := weights > 0).any():
        return np.full(len(weights), -1), [], column.values[:0]
    clipped = replace(column, values=np.minimum(np.maximum(column.values, low), high))
    bin_count = int(np.clip(is_binned.sum() // _ROWS_PER_BIN, MIN_BINS, MAX_BINS))
    bins = compute_bin_means(clipped, weights, weights, bin_count)
    labels, is_date = list(bins.labels), column.kind == "date"
    if (column.values[is_binned] < low).any():
        labels[0] = f"{bins.bounds[0][1]} or {'earlier' if is_date else 'less'}"
    if (column.values[is_binned] > high).any():
        labels[-1] = f"{bins.bounds[-1][0]} or {'later' if is_date else 'more'}"
    sizes, ordered = np.bincount(bins.bin_indices[is_binned]), np.sort(clipped.values[is_binned])
    return bins.bin_indices, labels, ordered[np.cumsum(sizes) - sizes // 2 - 1]
