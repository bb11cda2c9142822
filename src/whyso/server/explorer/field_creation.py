"""Creating the page's fields, with only the values that the privacy rules let it name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.cells import encode_as_floats
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.table import Column
from whyso.methods.effects.axes import count_distinct_values, select_quantile_indices
from whyso.methods.nominal_columns import is_nominal
from whyso.methods.one_hot import OneHot, find_one_hot
from whyso.methods.special_values import find_special_values, read_ordinary_values
from whyso.models.context import Context
from whyso.results.selection import get_column_label
from whyso.server.explorer.fields import Field, OneHotField
from whyso.server.rows import RowParser, get_json_value
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_value

CURVE_POINTS, MAX_LEVELS = 50, 200
TAIL_FRACTION = 0.01  # of a number's rows, at each end, that curves and recourse leave out
_SEPARATORS = "_=:. -"  # between a category's name and a level's, in a dummy's name


def iter_fields(context: Context, parser: RowParser, public: Sequence[int]) -> Iterator[Field]:
    """Yield the fields of the columns at the indices `public`, in their order."""
    public_set, covered = set(public), set[int]()
    for index in public:
        if index in covered:
            continue
        one_hot = find_one_hot(context, index)
        if one_hot is None or not covered.isdisjoint(one_hot.columns.tolist()):
            field = _create_column_field(context, parser, index)
        else:
            named = [j for j in one_hot.columns.tolist() if j in public_set]
            field = _create_one_hot_field(context, parser, one_hot, named)
        covered.update(field.indices)
        yield field


def _create_column_field(context: Context, parser: RowParser, index: int) -> Field:
    original = column = context.reference.get_column(index)
    kind = "category" if is_nominal(context, index) else column.kind
    codes = find_special_values(context, index) if kind == "number" else {}
    if codes:
        column = read_ordinary_values(context, index)
    _, weights, distinct_rows, inverse = count_distinct_values(column, context.weights)
    counts = np.bincount(inverse[inverse >= 0], minlength=len(weights))
    grid, levels = [], []
    by_distinct_value = np.full(len(weights) + 2, -1, np.int16)  # `inverse` also has −1 and −2
    if kind == "category":
        frequent = rank_descending(counts.astype(float))[:MAX_LEVELS]
        frequent = np.sort(frequent[counts[frequent] >= MIN_GROUP_ROWS])
        rows, by_distinct_value[frequent] = distinct_rows[frequent], np.arange(len(frequent))
        levels = [(get_json_value(column, k), format_value(column.get_value(k))) for k in rows]
    elif len(inner := _find_inner_indices(counts)):
        rows = distinct_rows[inner[select_quantile_indices(weights[inner], CURVE_POINTS)]]
        grid, numbers = [get_json_value(column, k) for k in rows], encode_as_floats(column)
        midpoints = (numbers[rows[:-1]] + numbers[rows[1:]]) / 2
        by_distinct_value[:-2] = midpoints.searchsorted(numbers[distinct_rows])
        if kind == "number" and 1 < len(rows) < len(inner):
            grid = _round_points(numbers[rows])
    value_indices = by_distinct_value[inverse]
    labelled = [(float(code), label, original.values == code) for code, label in codes.items()]
    for value, label, mask in [*labelled, (None, format_value(None), original.missing_mask)]:
        if mask.sum() >= MIN_GROUP_ROWS:
            value_indices[mask] = len(grid) + len(levels)
            levels.append((value, label))
    column_parser, label = parser.columns[index], get_column_label(context, index)
    values = grid, levels, value_indices
    return Field((index,), column_parser.key, label, kind, column, *values, column_parser)


def _create_one_hot_field(
    context: Context, parser: RowParser, one_hot: OneHot, named: list[int]
) -> OneHotField:
    """Return the field of an encoding, of which only the dummies at `named` are public."""
    names, indices = context.reference.names, tuple(one_hot.columns.tolist())
    keys = tuple(parser.columns[j].key for j in named)
    level_by_column = np.full(len(names) + 1, -1)  # the last is for no dummy
    level_by_column[named] = np.arange(len(named))
    column = Column(keys[0], "category", level_by_column[one_hot.active], keys)
    label, level_labels = _label_one_hot(context, named)
    masks = (one_hot.active == j for j in named)
    candidates: list[tuple[Any, str, Bools]] = list(zip(keys, level_labels, masks, strict=True))

    # None stands for the dropped level, or else for the most frequent dummy that is not public.
    other_index = -1
    if one_hot.is_complete and column.missing_mask.any():
        other_index = int(np.bincount(one_hot.active[column.missing_mask]).argmax())
    candidates.append((None, "a value not listed", column.missing_mask))
    levels, value_indices = list[tuple[Any, str]](), np.full(len(column.values), -1, np.int16)
    for value, level_label, mask in candidates:
        if mask.sum() >= MIN_GROUP_ROWS and len(levels) < MAX_LEVELS:
            value_indices[mask] = len(levels)
            levels.append((value, level_label))
    values = levels, value_indices, parser.columns[named[0]]
    dummies = {parser.columns[j].key: names[j] for j in indices}
    other_key = None if other_index < 0 else parser.columns[other_index].key
    return OneHotField(indices, keys[0], label, "category", column, [], *values, dummies, other_key)


def _label_one_hot(context: Context, named: list[int]) -> tuple[str, list[str]]:
    """Return the label of an encoding, and of each dummy without the prefix that all share."""
    labels, features = [get_column_label(context, j) for j in named], context.features
    first = labels[0]
    prefixes = [first[: k + 1] for k, letter in enumerate(first[:-1]) if letter in _SEPARATORS]
    shared = [p for p in prefixes if all(text[:-1].startswith(p) for text in labels)]
    prefix = shared[-1] if shared and len(labels) > 1 else ""
    feature_indices = np.unique(features.column_to_feature[named])
    label = prefix.rstrip(_SEPARATORS) or " or ".join([*labels[:2], "…"][: len(labels)])
    if len(feature_indices) == 1 and len(features.get_columns(feature_indices[0])) > 1:
        label = features.labels[feature_indices[0]]
    return label, [text.removeprefix(prefix) for text in labels]


def _find_inner_indices(counts: Ints) -> Ints:
    """Return the indices of the sorted values that lie in neither tail."""
    tail_count = max(TAIL_FRACTION * counts.sum(), MIN_GROUP_ROWS)
    rows_below, rows_above = np.cumsum(counts), np.cumsum(counts[::-1])[::-1]
    return np.flatnonzero((rows_below >= tail_count) & (rows_above >= tail_count))


def _round_points(points: Floats) -> list[float]:
    """Return ascending `points` without the digits that only repeat one row's exact value.

    Each moves by less than half of the distance to a neighbour, and none leaves their range.
    """
    gaps = np.diff(points, prepend=-np.inf, append=np.inf)
    decimal_counts = -np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]) / 2)).astype(int)
    rounded = list(map(round, points.tolist(), decimal_counts.tolist()))
    for index, sign in (0, 1), (-1, -1):
        if sign * rounded[index] < sign * points[index]:
            count = int(decimal_counts[index])
            rounded[index] = round(rounded[index] + sign * 10.0**-count, count)
    return rounded
