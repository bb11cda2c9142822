"""Detection of one-hot encodings: 0/1 columns that together encode one categorical variable."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Ints
from whyso.data.table import Column, Table
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey

MAX_NEIGHBOURS = 1000  # on each side of a column
MIN_ROWS = 20
MIN_EXPECTED_OVERLAP = 5  # rows that unrelated flags would share, for none to be evidence


class OneHot(NamedTuple):
    """Columns of which no reference row has two set."""

    columns: Ints  # ascending
    active: Ints  # for each reference row, the column that is set, or −1

    @property
    def is_complete(self) -> bool:
        """Whether every row has a column set, so that the encoder dropped no level."""
        return bool((self.active >= 0).all())


def read_flag(column: Column) -> Bools | None:
    """Return which rows are set, or None unless the column holds only 0 and 1, or booleans."""
    if column.kind == "category":
        if column.missing_mask.any() or not all(isinstance(level, bool) for level in column.levels):
            return None
        return np.array(column.levels, bool)[column.values]
    if column.kind != "number" or not ((column.values == 0) | (column.values == 1)).all():
        return None
    return np.asarray(column.values == 1)


def find_one_hot(context: Context, column_index: int) -> OneHot | None:
    """Return the one-hot encoding that a column belongs to, or None.

    It is the column's group if that qualifies, and otherwise a run of adjacent columns.
    """
    key = CacheKey("one-hot", (column_index,))
    return context.get_cached(key, lambda: _detect_one_hot(context, column_index))


def _detect_one_hot(context: Context, column_index: int) -> OneHot | None:
    reference, features = context.reference, context.features
    is_set = read_flag(reference.get_column(column_index))
    if is_set is None:
        return None
    start = np.where(is_set, column_index, -1)
    group = features.get_columns(features.column_to_feature[column_index])
    active = _add_exclusive_flags(reference, start, group[group != column_index])
    if len(group) == 1 or not np.isin(group, active).all():
        if len(reference) < MIN_ROWS:
            return None
        active = _search_neighbours(reference, start, column_index)
    columns = np.unique(active[active >= 0])
    return OneHot(columns, active) if len(columns) > 1 and column_index in columns else None


def _search_neighbours(reference: Table, start: Ints, column_index: int) -> Ints:
    """Return `OneHot.active` for the adjacent columns that exclude each other."""
    before = np.arange(column_index)[::-1][:MAX_NEIGHBOURS]
    after = np.arange(column_index + 1, len(reference.names))[:MAX_NEIGHBOURS]
    left, right = (_add_exclusive_flags(reference, start, side) for side in (before, after))
    # Either run may continue into another encoding, so look for the window that covers each row.
    for first in np.unique(left[left >= 0]).tolist():
        active = np.where(left >= first, left, right)
        overlaps = (left >= first) & (right > column_index) & (right <= active.max())
        if (active >= 0).all() and not overlaps.any():
            return active
    # With a dropped level, only the absence of overlap shows that columns belong together.
    active = _add_exclusive_flags(reference, left, after)
    counts = np.bincount(active[active >= 0], minlength=1)
    expected_overlap = counts * (counts.sum() - counts) / len(reference)
    return np.where(np.append(expected_overlap >= MIN_EXPECTED_OVERLAP, False)[active], active, -1)


def _add_exclusive_flags(reference: Table, active: Ints, candidates: Ints) -> Ints:
    """Return `active` with the `candidates` added in order, until one is no exclusive flag."""
    active = active.copy()
    for index in candidates.tolist():
        is_set = read_flag(reference.get_column(index))
        if is_set is None or (active[is_set] >= 0).any():
            break
        active[is_set] = index
    return active
