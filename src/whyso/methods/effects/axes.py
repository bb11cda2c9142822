"""A column's grid, and the position of each reference row on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats, Ints, sum_by_group
from whyso.data.dates import parse_local_date
from whyso.data.distinct_values import rank_distinct_values
from whyso.data.grid import Grid
from whyso.data.special_values import CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column, Table
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.results.selection import get_column_label
from whyso.stats.ranking import rank_descending
from whyso.text.format import suggest_name

MAX_LEVELS = 50
MAX_POINTS = 2_000
_QUANTILES = np.linspace(0, 1, 1001)
_TOLERANCE = 1e-9  # so that rounding errors in a sum of weights break no tie


@dataclass(frozen=True, eq=False)
class GridAxis:
    """A column's grid, with the rows that supply its values to the model."""

    grid: Grid
    column_index: int
    replacement_rows: Table  # for each point, a row that has its value
    # Each reference row lies `fraction` of the way from its lower point to its upper point. All
    # its points are −1 if it has no weight or is off the grid.
    lower_points: Ints
    upper_points: Ints
    nearest_points: Ints
    fraction: Floats


def create_axis(context: Context, column_index: int, requested: Any, default_size: int) -> GridAxis:
    """Return a column's grid, with the position of each reference row on it.

    `requested` is the user's `grid`: None, the maximum number of values, or the values themselves.
    """
    reference, column = context.reference, context.reference.get_column(column_index)
    codes = find_special_values(context, column_index) if column.kind == "number" else {}
    code_rows = _group_rows_by_code(column, codes, context.weights)
    ordinary = mask_codes(column, codes)
    distinct, weights, value_rows, inverse = count_distinct_values(ordinary, context.weights)
    is_category = column.kind == "category"
    is_explicit = isinstance(requested, Iterable) and not isinstance(requested, str | Mapping)
    if is_explicit:
        values = list(islice(requested, MAX_POINTS + 1))
        points = _parse_points(values, column, reference, column_index)
        table = _create_point_rows(points, column, reference, column_index)
    else:
        size = _validate_size(requested, MAX_LEVELS if is_category else default_size)
        if is_category:
            rows = value_rows[np.sort(rank_descending(weights, 1e-12)[:size])]
        else:
            rows = value_rows[select_quantile_indices(weights, size)]
        missing_rows = np.flatnonzero(column.missing_mask & (context.weights > 0))
        rows = np.concatenate([rows, *(group[:1] for group in [*code_rows, missing_rows])])
        if not len(rows):
            raise ValueError(f"Column {column.name!r} has no finite value. Pass a `grid`.")
        # Real rows give the model each value exactly as the user's table stores it.
        points, table = replace(column, values=column.values[rows]), reference.take(rows)

    missing_point = np.append(np.flatnonzero(points.missing_mask), -1)[0]
    point_codes, points = locate_codes(points, codes), mask_codes(points, codes)
    lower, upper, fraction = _locate_values(points, distinct)
    lower, upper = (np.append(ends, [missing_point, -1]) for ends in (lower, upper))
    fraction = np.append(fraction, [0.0, 0.0])
    nearest = np.where(fraction > 0.5, upper, lower)
    lower, upper, nearest = (ends.take(inverse) for ends in (lower, upper, nearest))
    fraction = fraction.take(inverse)
    for code_index, group in enumerate(code_rows):
        point = np.append(np.flatnonzero(point_codes == code_index), -1)[0]
        lower[group] = upper[group] = nearest[group] = point
    shares = sum_by_group(nearest + 1, context.weights, len(table) + 1)
    shares.flags.writeable = False
    has_quantiles = len(weights) and not is_category
    quantiles = distinct[_find_quantiles(weights, _QUANTILES)] if has_quantiles else distinct[:0]
    is_ordered = is_explicit or not is_category
    is_ordered = is_ordered or getattr(table.get_dtype(column_index), "ordered", False)
    points = replace(points, name=get_column_label(context, column_index)).remove_unused_levels()
    grid = Grid(column.name, points, shares[1:], quantiles, bool(is_ordered), float(shares[0]))
    if (point_codes >= 0).any():
        entries = [*codes.items(), None]
        grid = replace(grid, special_points=tuple(entries[index] for index in point_codes))
    return GridAxis(grid, column_index, table, lower, upper, nearest, fraction)


def _group_rows_by_code(column: Column, codes: CodeLabels, weights: Floats) -> list[Ints]:
    """Return the indices of the rows with weight that hold each code."""
    if not codes:
        return []
    row_codes = np.where(weights > 0, locate_codes(column, codes), -1)
    return [np.flatnonzero(row_codes == code_index) for code_index in range(len(codes))]


def create_grid_rows(axes: list[GridAxis]) -> Table:
    """Return a row for each point of one axis, or each pair of points of two in row-major order."""
    if len(axes) == 1:
        return axes[0].replacement_rows
    first, second = (axis.replacement_rows for axis in axes)
    first_points, second_points = np.indices((len(first), len(second))).reshape(2, -1)
    keep_mask = first.create_keep_mask([axes[1].column_index])
    keep_mask = np.broadcast_to(keep_mask, (len(first_points), keep_mask.size))
    return first.combine_rows(first_points, second, second_points, keep_mask)


def count_distinct_values(column: Column, weights: Floats) -> tuple[Array, Floats, Ints, Ints]:
    """Return the sorted distinct finite values, their weights, a row with each, and an inverse.

    The inverse is −2 for a missing value, and −1 for an infinite value or a row with no weight.
    """
    has_weight = weights > 0
    missing = column.missing_mask & has_weight
    rows = np.flatnonzero(np.isfinite(column.values) & ~missing & has_weight)
    is_complete = len(rows) == len(weights)
    selection = slice(None) if is_complete else rows
    distinct, codes = rank_distinct_values(column.values[selection])
    value_rows, inverse = np.empty(len(distinct), np.intp), codes
    value_rows[codes] = rows
    if not is_complete:
        inverse = -1 - missing.astype(np.intp)
        inverse[rows] = codes
    return distinct, sum_by_group(codes, weights[selection], len(distinct)), value_rows, inverse


def select_quantile_indices(weights: Floats, max_count: int) -> Ints:
    """Return up to `max_count` indices of sorted values: the ends, frequent values, and quantiles.

    The quantiles exclude the frequent values, since all would fall on a value that most rows have.
    """
    if len(weights) <= max_count:
        return np.arange(len(weights))
    is_kept = weights > (1 + _TOLERANCE) * weights.sum() / (max_count - 1)
    is_kept[[0, -1]] = True
    probabilities = np.linspace(0, 1, max_count - is_kept.sum() + 2)[1:-1]
    is_kept[_find_quantiles(np.where(is_kept, 0.0, weights), probabilities)] = True
    return np.flatnonzero(is_kept)


def _find_quantiles(weights: Floats, probabilities: Floats) -> Ints:
    """Return the index of the weighted quantile at each of `probabilities`, among sorted values."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (probabilities - _TOLERANCE) * cumulative[-1])


def _validate_size(requested: Any, default: int) -> int:
    if requested is None:
        return default
    if not isinstance(requested, int | np.integer) or not 2 <= requested <= MAX_POINTS:
        raise ValueError(
            f"`grid` is {requested!r}. Pass a list of values, or how many to use, from 2 to "
            f"{MAX_POINTS:,}."
        )
    return int(requested)


def _locate_values(points: Column, values: Array) -> tuple[Ints, Ints, Floats]:
    """Return each value's lower point, upper point and fraction, in right-closed intervals."""
    present = np.flatnonzero(~points.missing_mask)
    edges, first = np.unique(points.values[present], return_index=True)
    if not len(edges):
        return np.full(len(values), -1), np.full(len(values), -1), np.zeros(len(values))
    edge_points, above = present[first], np.searchsorted(edges, values)
    if points.kind == "category" or len(edges) == 1:
        above = np.minimum(above, len(edges) - 1)
        matches = np.where(edges[above] == values, edge_points[above], -1)
        return matches, matches, np.zeros(len(values))
    above = np.clip(above, 1, len(edges) - 1)
    fraction = (values - edges[above - 1]) / (edges[above] - edges[above - 1])
    is_inside = (fraction >= 0) & (fraction <= 1)
    lower = np.where(is_inside, edge_points[above - 1], -1)
    upper = np.where(is_inside, edge_points[above], -1)
    return lower, upper, fraction


def _parse_points(values: list[Any], column: Column, reference: Table, column_index: int) -> Column:
    """Return the user's explicit grid as a column of the same kind as `column`."""
    subject = f"`grid` for column {column.name!r}"
    if not 1 <= len(values) <= MAX_POINTS:
        count = "too many" if values else "no"
        raise ValueError(f"{subject} has {count} values. Pass 1 to {MAX_POINTS:,}.")
    if not all(np.ndim(value) == 0 for value in values):
        raise ValueError(f"{subject} holds lists. Pass one flat list of values.")
    values = [None if pd.isna(value) else column.to_number(value) for value in values]
    if column.kind == "category":
        codes = {None: -1} | {level: code for code, level in enumerate(column.levels)}
        for value in values:
            if value not in codes:
                hint = suggest_name(value, column.levels)
                raise ValueError(f"{subject} has {value!r}, which is not a level. {hint}")
        return replace(column, values=np.array([codes[value] for value in values]))
    try:
        if column.kind == "date":
            dtype = reference.get_dtype(column_index)
            return replace(column, values=np.array([parse_local_date(v, dtype) for v in values]))
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must hold {column.kind}s, as the column does.") from error
    if np.isinf(numbers).any():
        raise ValueError(f"{subject} holds an infinite value. Pass finite ones.")
    return replace(column, values=numbers)


def _create_point_rows(
    points: Column, column: Column, reference: Table, column_index: int
) -> Table:
    """Return a table with a row for each of `points`, which has that value in the column."""
    if column.kind == "category":
        # An encoder tells None from NaN, so "missing" is best taken from a row that has it.
        codes, first = np.unique(column.values, return_index=True)
        if np.isin(points.values, codes).all():
            return reference.take(first[np.searchsorted(codes, points.values)])
    return reference.take(np.zeros(len(points.values), np.intp)).with_column(column_index, points)
