"""Aliases of array types, and array helpers that NumPy lacks."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

CACHE_LINE_BYTES = 64


def compute_start_offsets(sizes: Sequence[int] | Ints) -> Ints:
    """Return the start of each consecutive segment, then the end of the last (segments + 1)."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def concatenate_ranges(sizes: Ints) -> Ints:
    """Return `arange(size)` for each size, concatenated: [0, 1, 0, 1, 2] for [2, 3]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def allocate_aligned_zeros(length: int, dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no SIMD vector straddles two lines."""
    return _slice_aligned(np.zeros(length + CACHE_LINE_BYTES, dtype), length)


def allocate_aligned_empty(length: int) -> Floats:
    """Return an uninitialized float64 array that starts on a cache line."""
    return _slice_aligned(np.empty(length + CACHE_LINE_BYTES), length)


def _slice_aligned(buffer: Array, length: int) -> Array:
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + length]


def take_by_row(array: Array, columns: Ints) -> Array:
    """Return `array[i, columns[i, k]]`, as `take_along_axis` does with more overhead."""
    return np.asarray(array[np.arange(len(columns))[:, np.newaxis], columns])


def sum_by_group(group_ids: Array, values: Array, min_group_count: int = 0) -> Floats:
    """Return the sum of `values` for each group id, for at least `min_group_count` groups."""
    return np.asarray(np.bincount(group_ids, values, min_group_count), np.float64)
