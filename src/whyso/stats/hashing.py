"""Row hashes, which seed each row's sampling and identify duplicate rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from whyso.data.arrays import Array
from whyso.data.table import Table


def compute_row_seeds(fingerprints: Array, seed: int) -> Array:
    """Return a uint64 for each row, from only `seed` and its `fingerprints` (columns × rows)."""
    seeds = np.full(fingerprints.shape[1], seed % 2**64, np.uint64)
    for column in fingerprints:
        seeds = (seeds ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        seeds ^= seeds >> np.uint64(29)
    return seeds


def hash_rows(rows: Table, columns: Iterable[int], salt: int = 0) -> Array:
    """Return a uint64 for each row, equal for rows that have equal values in `columns`."""
    hashes = np.full(len(rows), salt, np.uint64)
    for column in columns:  # one at a time, to bound memory
        hashes = compute_row_seeds(np.vstack([hashes, rows.hash_values([column])]), 0)
    return hashes
