"""Lookup tables in the layout that `kernels.lookup` reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from whyso.data.arrays import Array, Floats, Ints, compute_start_offsets
from whyso.kernels.lookup import TABLE, add_entries
from whyso.models.lookup.spec import LookupTable


class PackedTables:
    """Tables with their entries in one array.

    Attributes:
        records: A `kernels.lookup.TABLE` for each table.
        entries: Raw scores × the entries of all tables.
        binnings: The binnings of each table (tables × 2); that of a one-column table, twice.
    """

    def __init__(self, tables: Sequence[LookupTable], score_count: int) -> None:
        self.tables = tables
        blocks = [table.entries.reshape(score_count, -1) for table in tables]
        self.entries = np.ascontiguousarray(np.hstack([np.empty((score_count, 0)), *blocks]))
        self._starts = compute_start_offsets([block.shape[1] for block in blocks])
        pairs = [(table.binnings[0], table.binnings[-1]) for table in tables]
        self.binnings = np.array(pairs, np.int64).reshape(-1, 2)
        self.records = np.zeros(len(tables), TABLE)
        self.records["start"], self.records["first"] = self._starts[:-1], self.binnings[:, 0]
        self.records["second"] = [(*table.binnings, -1)[1] for table in tables]
        self.records["stride"] = [table.entries.shape[-1] for table in tables]

    def unpack(self, values: Floats) -> list[Floats]:
        """Return a value for each entry, such as its weight, in the shape of each table's bins."""
        return [
            values[start:stop].reshape(table.entries.shape[1:])
            for table, start, stop in zip(self.tables, self._starts, self._starts[1:], strict=False)
        ]

    def add_to_slots(self, bins: Array, slots: Ints, out: Floats, first_row: int = 0) -> None:
        """Add each table's entries to its `slots` (tables × 2) in `out` (scores × slots × rows)."""
        for entries, sums in zip(self.entries, out, strict=True):
            add_entries(bins, self.records, entries, slots, first_row, sums)

    def sum_entries(self, bins: Array, indices: Ints | slice = slice(None)) -> Floats:
        """Return the sum (raw scores × rows) of the tables at `indices`."""
        records, out = self.records[indices], np.zeros((len(self.entries), 1, bins.shape[1]))
        slots = np.tile(np.array([0, -1], np.int64), (len(records), 1))
        for entries, sums in zip(self.entries, out, strict=True):
            add_entries(bins, records, entries, slots, 0, sums)
        return out[:, 0]
