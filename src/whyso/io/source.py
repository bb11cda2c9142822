"""The interface that each file format implements, and the unparsed rows that it yields."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from whyso.data.arrays import Bools, Ints


@dataclass(frozen=True)
class RowBatch:
    """Rows of a file as it stores them: text for a CSV file, and its own types for Parquet."""

    table: pa.Table
    row_numbers: Ints  # from 1, as a spreadsheet shows them

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, row_slice: slice) -> RowBatch:
        return RowBatch(self.table[row_slice], self.row_numbers[row_slice])

    def filter_rows(self, mask: Bools) -> RowBatch:
        return self if mask.all() else RowBatch(self.table.filter(mask), self.row_numbers[mask])

    def take_rows(self, indices: Ints) -> RowBatch:
        return RowBatch(self.table.take(indices), self.row_numbers[indices])

    def drop_rows(self, indices: Collection[int]) -> RowBatch:
        return self.take_rows(np.delete(np.arange(len(self)), list(indices))) if indices else self

    def select_columns(self, names: Sequence[str]) -> RowBatch:
        return RowBatch(self.table.select(list(names)), self.row_numbers)

    def get_column(self, name: str) -> pa.Array:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def concatenate_batches(batches: Sequence[RowBatch]) -> RowBatch:
    row_numbers = np.concatenate([batch.row_numbers for batch in batches])
    return RowBatch(pa.concat_tables([batch.table for batch in batches]), row_numbers)


class TableSource(ABC):
    """The reader of one file format."""

    path: Path
    column_names: tuple[str, ...]
    is_typed = False  # the format stores types and nulls, so a string is never a number
    prefers_decimal_point = True  # 1.234 has a decimal point, unless other values contradict that
    stores_percent_as_fraction = False  # 13.5% is only the display format of 0.135
    categorical_names: tuple[str, ...] = ()  # the columns that are stored with their levels
    fraction_read = 0.0  # the progress of `iterate_chunks`

    @abstractmethod
    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        """Yield the rows in chunks of bounded size, with at least the columns `names`."""

    def find_invalid_rows(self, batch: RowBatch) -> dict[int, str]:
        """Return the index and the cause of each row for which the file lacks a cell's value."""
        return {}

    def read_malformed_lines(self, batch: RowBatch) -> pa.Array | None:
        """Return the text of each malformed row, with null for the others; None unless text."""
        return None

    def read_displayed_text(self, batch: RowBatch, name: str) -> pa.Array | None:
        """Return a column as its formats or value labels display it (007), or None without any."""
        return None

    def is_displayed_as_labels(self, name: str) -> bool:
        """Return whether a column's displayed form is a label, even if no model says so."""
        return False

    def read_currencies(self, batch: RowBatch, name: str) -> pa.Array | None:
        """Return the currency of each cell's number format, or None if the column has none."""
        return None
