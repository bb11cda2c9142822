"""Rows that are made from reference rows by replacing some values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column, Table
from whyso.models.rejections import expect_rejections

# To an encoder, None and NaN are different levels. These levels of a `Column` stand for them.
NULL_LEVELS: dict[Hashable, Any] = {"(encoder level None)": None, "(encoder level NaN)": np.nan}


class Edit(NamedTuple):
    """Copies of one reference row. `values` are by column, as in that column's `Column.values`."""

    row_index: int
    values: Mapping[int, Array]  # one for each copy, or one for all

    @property
    def row_count(self) -> int:
        return max(map(len, self.values.values()), default=1)


def apply_edits(reference: Table, columns: Mapping[int, Column], edits: Sequence[Edit]) -> Table:
    """Return the rows of all `edits`, given the reference's `columns` that they change."""
    counts = [edit.row_count for edit in edits]
    row_indices = np.repeat([edit.row_index for edit in edits], counts)
    rows = reference.take(row_indices)
    for index in sorted({index for edit in edits for index in edit.values}):
        column = columns[index]
        values = [
            np.resize(edit.values.get(index, column.values[edit.row_index]), count)
            for edit, count in zip(edits, counts, strict=True)
        ]
        edited = replace(column, values=np.concatenate(values))
        rows = rows.with_column(index, edited)
        if isinstance(reference, FrameTable) and isinstance(rows, FrameTable):
            template, array = reference.arrays[index], rows.arrays[index]
            if template.dtype == array.dtype == object:
                array = _restore_nulls(array, edited, template[column.missing_mask][:1])
                arrays = *rows.arrays[:index], array, *rows.arrays[index + 1 :]
                rows = replace(rows, arrays=arrays)
    return rows


def _restore_nulls(array: Array, column: Column, reference_null: Array) -> Array:
    """Return the objects of `column`, with any `reference_null` for missing, and `NULL_LEVELS`."""
    if len(reference_null):
        array = np.where(column.missing_mask, reference_null, array)
    for level in NULL_LEVELS.keys() & column.levels:
        array = np.where(column.values == column.levels.index(level), NULL_LEVELS[level], array)
    return array


def mask_accepted(evaluate: Callable[[Array], object], values: Array) -> Bools:
    """Return which `values` a model accepts, given a function that raises if it rejects any."""
    try:
        if len(values):
            with np.errstate(all="ignore"), expect_rejections():
                evaluate(values)
    except (TypeError, ValueError):
        if len(values) == 1:
            return np.zeros(1, bool)
        return np.concatenate([mask_accepted(evaluate, half) for half in np.array_split(values, 2)])
    return np.ones(len(values), bool)
