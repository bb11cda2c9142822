"""A bounded, uniform sample of each period's rows, which does not depend on the batches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyso.data.array_table import DenseTable
from whyso.data.arrays import Array, Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.stats.row_groups import RowGroups

MAX_PARTS = 64


@dataclass(frozen=True, eq=False)
class KeyedRows:
    """Rows, each with a random key and optionally its targets and its weight."""

    keys: Array
    table: Table
    target: pd.DataFrame | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, indices: Ints) -> KeyedRows:
        target = None if self.target is None else self.target.iloc[indices]
        weights = None if self.weights is None else self.weights[indices]
        return KeyedRows(self.keys[indices], self.table.take(indices), target, weights)


def create_row_keys(first_index: int, row_count: int, salt: int) -> Array:
    """Return a distinct, pseudorandom uint64 for each row, from its index among all the rows."""
    indices = np.arange(first_index, first_index + row_count, dtype=np.uint64)
    return np.asarray(pd.util.hash_array(indices + np.uint64(salt)))


@dataclass(eq=False)
class _Reservoir:
    index: int  # of its period, in the order of occurrence
    seen_count: int = 0
    max_key: int = 2**64 - 1  # a row with a larger key cannot be in the sample


class PeriodSampler:
    """Keeps the rows with the smallest keys in each period (bottom-k sampling).

    All periods share `max_rows`, but each may keep `min_period_rows`. A period's limit never grows
    as rows are added, so no row that was dropped is needed later.
    """

    def __init__(self, reference: Table, max_rows: int, min_period_rows: int) -> None:
        self._reference, self._max_rows = reference, max_rows
        self._min_period_rows = min_period_rows
        self._reservoirs: dict[Hashable, _Reservoir] = {}
        # All periods share these, since taking rows from a table has a large fixed cost.
        self._parts: list[KeyedRows] = []
        self._period_indices: Ints = np.empty(0, np.intp)  # of each row of the parts

    def add_rows(self, rows: KeyedRows, period_rows: Mapping[Hashable, Ints]) -> None:
        """Offer `rows`, of which `period_rows` holds each period's indices."""
        for period, indices in period_rows.items():
            reservoir = self._reservoirs.setdefault(period, _Reservoir(len(self._reservoirs)))
            reservoir.seen_count += len(indices)
        reservoirs, limit = [self._reservoirs[p] for p in period_rows], self._compute_limit()
        selected = _select_rows(reservoirs, rows.keys, list(period_rows.values()), limit)
        if not sum(counts := list(map(len, selected))):
            return
        self._parts.append(rows.take(np.concatenate(selected)))
        period_indices = np.repeat([reservoir.index for reservoir in reservoirs], counts)
        self._period_indices = np.append(self._period_indices, period_indices)
        sample_size = sum(min(r.seen_count, limit) for r in self._reservoirs.values())
        if len(self._period_indices) > 1.5 * sample_size or len(self._parts) > MAX_PARTS:
            rows, selected = self._select_samples()
            indices = np.concatenate(selected)
            self._parts, self._period_indices = [rows.take(indices)], self._period_indices[indices]

    def collect_samples(self) -> dict[Hashable, tuple[KeyedRows, int]]:
        """Return each period's sample in the order of its keys, and the rows that it represents."""
        if not self._parts:
            return {}
        rows, selected = self._select_samples()
        return {
            period: (rows.take(indices[np.argsort(rows.keys[indices])]), reservoir.seen_count)
            for (period, reservoir), indices in zip(self._reservoirs.items(), selected, strict=True)
            if len(indices)
        }

    def _select_samples(self) -> tuple[KeyedRows, list[Ints]]:
        """Return all the stored rows, and the indices of each period's sample in them."""
        rows, reservoirs = concatenate_rows(self._parts, self._reference), self._reservoirs.values()
        candidates = RowGroups(self._period_indices, len(reservoirs)).split_rows(
            np.arange(len(rows))
        )
        return rows, _select_rows(list(reservoirs), rows.keys, candidates, self._compute_limit())

    def _compute_limit(self) -> int:
        """Return the largest number of rows for each period at which all fit in `max_rows`."""
        counts = np.sort([reservoir.seen_count for reservoir in self._reservoirs.values()])
        remaining = self._max_rows - (np.cumsum(counts) - counts)
        limits = remaining // np.arange(len(counts), 0, -1)
        return max(
            int(limits[limits < counts][:1].min(initial=self._max_rows)), self._min_period_rows
        )


def _select_rows(
    reservoirs: Sequence[_Reservoir], keys: Array, candidates: Sequence[Ints], limit: int
) -> list[Ints]:
    """Return each reservoir's `candidates` that may be in its sample, and lower its `max_key`."""
    selected = []
    for reservoir, indices in zip(reservoirs, candidates, strict=True):
        indices = indices.compress(keys[indices] <= reservoir.max_key)
        if len(indices) > limit:
            reservoir.max_key = int(np.partition(keys[indices], limit - 1)[limit - 1])
            indices = indices.compress(keys[indices] <= reservoir.max_key)
        selected.append(indices)
    return selected


def concatenate_rows(parts: Sequence[KeyedRows], reference: Table) -> KeyedRows:
    """Return the rows of all `parts`, whose tables are aligned to `reference`."""
    if len(parts) == 1:
        return parts[0]
    targets = [part.target for part in parts if part.target is not None]
    weights = [part.weights for part in parts if part.weights is not None]
    return KeyedRows(
        np.concatenate([part.keys for part in parts]),
        _concatenate_tables([part.table for part in parts], reference),
        pd.concat(targets, ignore_index=True) if targets else None,
        np.concatenate(weights) if weights else None,
    )


def _concatenate_tables(tables: Sequence[Table], reference: Table) -> Table:
    if isinstance(reference, DenseTable):
        matrices = [table.matrix for table in tables if isinstance(table, DenseTable)]
        matrix = sparse.vstack(matrices, "csr") if reference.is_sparse else np.vstack(matrices)
        return reference.align_table(replace(reference, matrix=matrix), "rows")
    assert isinstance(reference, FrameTable)
    columns = zip(*(table.arrays for table in tables if isinstance(table, FrameTable)), strict=True)
    arrays = tuple(map(_concatenate_arrays, columns))
    table = replace(reference, arrays=arrays, row_labels=pd.RangeIndex(len(arrays[0])))
    return reference.align_table(table, "rows")


def _concatenate_arrays(arrays: Sequence[Any]) -> Any:
    """Return one array. Batches can differ in their unseen levels, and in dtype if one has NaN."""
    if all(isinstance(array, np.ndarray) for array in arrays):
        return np.concatenate(arrays)
    first = arrays[0]
    if isinstance(first, pd.Categorical) and all(
        a.categories.equals(first.categories) for a in arrays
    ):
        codes = np.concatenate([array.codes for array in arrays])
        return pd.Categorical.from_codes(codes, dtype=first.dtype, validate=False)
    series = pd.concat([pd.Series(array, dtype=array.dtype) for array in arrays], ignore_index=True)
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
