"""A partition of rows, such as by period, whose groups are all counted in one pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Floats, Ints


class RowGroups(NamedTuple):
    group_indices: Ints | None  # of each row; None if there is one group
    group_count: int

    def count_indices(self, indices: Ints, length: int, weights: Floats | None = None) -> Array:
        """Return the `bincount` of each group's `indices` (groups × `length`)."""
        if self.group_indices is not None:
            indices = self.group_indices * length + indices
        return np.bincount(indices, weights, self.group_count * length).reshape(-1, length)

    def split_rows(self, row_indices: Ints) -> list[Ints]:
        """Return the `row_indices` that are in each group, in their order."""
        if self.group_indices is None:
            return [row_indices]
        keys = self.group_indices[row_indices]
        ends = np.cumsum(np.bincount(keys, minlength=self.group_count))
        keys = keys.astype(np.min_scalar_type(self.group_count))  # a narrow type sorts by radix
        return np.split(row_indices[np.argsort(keys, kind="stable")], ends[:-1])


SINGLE_GROUP = RowGroups(None, 1)
