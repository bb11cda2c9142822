"""A column's distinct values, by whichever of counting, hashing and sorting is fastest."""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Ints

_PREVIEW_ROWS = 1000


def rank_distinct_values(values: Array) -> tuple[Array, Ints]:
    """Return `np.unique(values, return_inverse=True)`, for values of which none is missing."""
    if len(values) <= _PREVIEW_ROWS or len(np.unique(values[:_PREVIEW_ROWS])) > _PREVIEW_ROWS // 2:
        return np.unique(values, return_inverse=True)
    if values.dtype.kind in "if":
        low, high = float(values.min()), float(values.max())
        if high - low < len(values) and max(-low, high) < 2**53:
            integers = values.astype(np.intp)
            if np.array_equal(integers, values):
                integers -= int(low)
                is_present = np.bincount(integers) > 0
                distinct = (np.flatnonzero(is_present) + int(low)).astype(values.dtype)
                return distinct, (np.cumsum(is_present) - 1).take(integers)
    ranks, distinct = pd.factorize(values, sort=True)
    return distinct, ranks
