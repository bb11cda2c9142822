"""Cached descriptions of reasons, for calls of a few rows.

`describe_reasons` has a fixed cost for each feature that exceeds the rest of such a call. So it
describes a grid of each cited column's values once, and later reasons look up their value.

The grid holds every value at which a rule of `describe_reasons` changes or its curve bends. Between
two adjacent grid values, each description therefore covers one interval. If both ends have the same
description, so has every value between them. Any other value is a miss.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from whyso.data.array_table import DenseTable
from whyso.data.arrays import Floats, Ints
from whyso.data.cells import MixedValueColumn
from whyso.data.table import Column, Table
from whyso.decisions.reasons import texts
from whyso.decisions.reasons.adverse_curve import MEAN_RTOL, get_adverse_curve
from whyso.decisions.reasons.best_values import BestValues
from whyso.decisions.reasons.contributions import AdverseScorer
from whyso.methods.special_values import find_special_values
from whyso.models.reference_context import CacheKey
from whyso.stats.sampling import select_spaced_indices

MAX_ROWS = 16
MAX_GRID_VALUES = 256  # of a column's distinct values, or levels

Description: TypeAlias = tuple[int, str]  # a state and a text
LookUp: TypeAlias = Callable[[Column], list[Description | None]]  # None for a miss


class _DescriptionTable(NamedTuple):
    wording: texts.FeatureWording | None
    column_index: int
    look_up: LookUp | None  # None if a description depends on more than one value


def look_up_descriptions(
    scorers: list[AdverseScorer],
    best: BestValues,
    rows: Table,
    row_indices: Ints,
    features: Ints,
    scorer_indices: Ints,
    wording: texts.Wording,
) -> texts.Descriptions | None:
    """Return what `describe_reasons` does, or None after a miss or for over `MAX_ROWS` rows."""
    if len(rows) > MAX_ROWS or len(scorers) > 1:
        return None
    scorer, reasons_by_feature = scorers[0], dict[int, list[int]]()
    for reason, feature in enumerate(features.tolist()):
        reasons_by_feature.setdefault(feature, []).append(reason)
    key = CacheKey("description tables", scorer.outcome)
    tables: dict[int, _DescriptionTable] = scorer.context.get_cached(key, dict)
    states, reason_texts = [0] * len(features), [""] * len(features)
    values = MixedValueColumn(texts.has_numeric_values(scorer.context), len(features))
    for feature, reasons in reasons_by_feature.items():
        if feature < 0:
            return None
        # Only the latest wording is kept, so that varying it uses bounded memory.
        table, feature_wording = tables.get(feature), wording.get(feature)
        if table is None or table.wording != feature_wording:
            table = tables[feature] = _create_table(scorer, best, feature, feature_wording)
        if table.look_up is None:
            return None
        indices = np.array(reasons, np.intp)
        cited_rows = rows if len(reasons) == len(rows) else rows.take(row_indices[indices])
        column = cited_rows.get_column(table.column_index)
        values.set_values(indices, column, texts.get_frame_dtype(rows, table.column_index))
        for reason, description in zip(reasons, table.look_up(column), strict=True):
            if description is None:
                return None
            states[reason], reason_texts[reason] = description
    text_indices = np.arange(len(features), dtype=np.int32)
    return texts.Descriptions(np.array(states, np.int8), text_indices, tuple(reason_texts), values)


def _create_table(
    scorer: AdverseScorer, best: BestValues, feature: int, wording: texts.FeatureWording | None
) -> _DescriptionTable:
    wording = dict(wording) if isinstance(wording, Mapping) else wording  # the user may edit theirs
    reference = best.scorer.context.reference
    column_index, *others = scorer.context.features.get_columns(feature).tolist()
    column, look_up = reference.get_column(column_index), None

    def describe_values(members: Table) -> list[Description]:
        return texts.describe_values(scorer, best, feature, members, wording)

    if not others and column.kind == "category":
        indices = np.unique(column.values, return_index=True)[1][:MAX_GRID_VALUES]
        members = reference.take(indices).select([column_index])
        look_up = _create_level_lookup(members.get_column(0), describe_values(members))
    elif not others and column.kind == "number":
        look_up = _create_number_lookup(scorer, best, column_index, wording, describe_values)
    return _DescriptionTable(wording, column_index, look_up)


def _create_level_lookup(column: Column, descriptions: list[Description]) -> LookUp:
    def list_keys(column: Column) -> list[Any]:
        levels = (column.get_value(index) for index in range(len(column.values)))
        return [(type(level), level) for level in levels]  # 1 and True have different texts

    description_by_key = dict(zip(list_keys(column), descriptions, strict=True))
    return lambda column: [description_by_key.get(key) for key in list_keys(column)]


def _create_number_lookup(
    scorer: AdverseScorer,
    best: BestValues,
    column_index: int,
    wording: texts.FeatureWording | None,
    describe_values: Callable[[Table], list[Description]],
) -> LookUp | None:
    curve, whole_curve = (get_adverse_curve(s, column_index) for s in (scorer, best.scorer))
    if curve is None or whole_curve is None or curve.is_flat:  # rows' own curves then decide
        return None
    context, mean_margin = best.scorer.context, MEAN_RTOL * abs(curve.mean_value)
    distinct = np.unique(context.reference.get_column(column_index).values)
    codes = np.array(list(find_special_values(context, column_index)), np.float64)
    keys: Any = wording if isinstance(wording, Mapping) else ()
    numbers = [float(key) for key in keys if isinstance(key, Real)]
    with np.errstate(over="ignore"):
        isolated = np.concatenate([codes, codes.astype(np.float32), [0, 1, *numbers]])
    mean_edges = curve.mean_value + mean_margin * np.array([-2, 0, 2])
    edges = np.concatenate([isolated, curve.points, whole_curve.points, mean_edges])
    sample = distinct[select_spaced_indices(len(distinct), MAX_GRID_VALUES)]
    grid: Floats = np.unique(np.r_[edges, sample, np.nextafter(edges, [[-np.inf], [np.inf]]).flat])
    grid = grid[np.isfinite(grid)]
    members = DenseTable((None,), np.append(grid, np.nan)[:, np.newaxis])
    *at_point, missing = describe_values(members)
    # A value outside the reference's range may be a sentinel that the reference lacks.
    is_inside = (grid[:-1] >= whole_curve.points[0]) & (grid[1:] <= whole_curve.points[-1])
    cells = zip(at_point, at_point[1:], is_inside, strict=False)
    below_point = [None, *(low if low == high and inside else None for low, high, inside in cells)]
    points: list[float] = grid.tolist()

    def look_up_value(value: float) -> Description | None:
        if math.isnan(value):
            return missing
        if (index := bisect_left(points, value)) == len(points):
            return None
        return at_point[index] if points[index] == value else below_point[index]

    return lambda column: list(map(look_up_value, column.values.tolist()))
