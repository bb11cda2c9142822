"""The interface that every kind of input table has, and its columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.ordered_values import ValueType

MAX_COPIED_VALUES = 2**24


@dataclass(frozen=True)
class Column:
    """A column's values, independent of its library's dtypes.

    Attributes:
        kind: Text and booleans are "category". Decimals are "number", as are durations, in days.
        values: For a number, float64 with NaN for missing; for a date, datetime64 with NaT; for a
            category, indices into `levels`, with -1 for missing.
    """

    name: Hashable
    kind: Literal["number", "category", "date"]
    values: Array
    levels: tuple[Hashable, ...] = ()
    is_duration: bool = False

    @property
    def missing_mask(self) -> Bools:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    def get_value(self, row_index: int) -> Any:
        """Return one row's level, float or Timestamp, or None if it is missing."""
        value = self.values[row_index]
        if self.kind == "category":
            return None if value < 0 else self.levels[value]
        if np.isnan(value):
            return None
        return pd.Timestamp(value) if self.kind == "date" else float(value)

    def remove_unused_levels(self) -> Column:
        """Return the column with only the levels that occur in it, in the same order."""
        if self.kind != "category":
            return self
        used = np.unique(self.values[self.values >= 0])
        values = np.where(self.values < 0, -1, np.searchsorted(used, self.values))
        return replace(self, values=values, levels=tuple(self.levels[index] for index in used))

    def to_number(self, value: Any) -> Any:
        """Return a user's decimal or duration in the unit of `values`; any other value as it is."""
        if self.is_duration and isinstance(value, timedelta | np.timedelta64):
            return pd.Timedelta(value) / pd.Timedelta(days=1)
        return float(value) if isinstance(value, Decimal) else value


class Table(ABC):
    """An immutable table of named columns. No method modifies the object that it wraps."""

    names: tuple[Hashable, ...]
    is_sparse = False

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def index(self) -> pd.Index:
        """The row labels, or a RangeIndex if the table has none."""
        return pd.RangeIndex.from_range(range(len(self)))

    @property
    @abstractmethod
    def has_names(self) -> bool:
        """Whether `names` are the user's, and not generated for an array."""

    @abstractmethod
    def to_native(self) -> Any:
        """Return a copy in the user's container and dtypes, to pass to a model."""

    @abstractmethod
    def to_pandas(self) -> pd.DataFrame: ...

    @abstractmethod
    def take(self, rows: Ints | slice) -> Self:
        """Return the rows at these indices."""

    @abstractmethod
    def select(self, columns: Sequence[int] | Ints) -> Self:
        """Return the columns at these indices."""

    @abstractmethod
    def copy(self) -> Self:
        """Return a table that shares no memory with the user's object."""

    @abstractmethod
    def get_column(self, index: int) -> Column: ...

    @abstractmethod
    def with_column(self, index: int, column: Column) -> Self:
        """Return the table with one column replaced, in the old dtype if that is lossless."""

    def repeat_first_row(self, count: int) -> Self:
        """Return `count` copies of the first row, which may share their memory."""
        return self.take(np.zeros(count, np.intp))

    @abstractmethod
    def find_first_missing_rows(self) -> Ints:
        """Return the row index of the first missing value of each column that has one."""

    @abstractmethod
    def to_numbers(self, columns: Sequence[int] | Ints, implicit_value: float = 0.0) -> Floats:
        """Return a new float64 array (columns × rows), with NaN for missing values.

        Entries that a sparse table does not store become `implicit_value`.
        """

    def view_numbers(self, columns: Ints) -> Floats:
        """Return `to_numbers(columns)`, which may share this table's memory, so is only read."""
        return self.to_numbers(columns)

    @abstractmethod
    def align_table(self, other: Table, argument: str) -> Self:
        """Return `other` with this table's columns, column order, dtypes and container.

        Columns are matched by name if both tables have names. Errors name `argument`.
        """

    @abstractmethod
    def combine_rows(
        self, rows: Ints, replacement: Self, replacement_rows: Ints, keep_mask: Bools
    ) -> Self:
        """Return rows that each combine the values of two rows.

        Value (i, j) is from row `rows[i]` of this table if `keep_mask[i, j]`, and otherwise from
        row `replacement_rows[i]` of `replacement`.
        """

    def create_keep_mask(self, replaced_columns: Sequence[int] | Ints) -> Bools:
        """Return a `keep_mask` (1 × columns) that is False only at `replaced_columns`."""
        keep_mask = np.ones((1, len(self.names)), bool)
        keep_mask[0, np.asarray(replaced_columns, np.intp)] = False
        return keep_mask

    def get_value_type(self, index: int) -> ValueType | None:
        """Return whether the column holds decimals, dates without a time, or durations."""
        return None

    def get_label_column(self, index: int) -> Column:
        """Return the column with any decimals, dates and durations as levels of their own type."""
        return self.get_column(index)

    @abstractmethod
    def get_dtype(self, index: int) -> Any:
        """Return the pandas dtype of one column."""

    def hash_values(self, columns: Sequence[int] | Ints) -> Array:
        """Return a uint64 hash of each value (columns × rows), which is the same in any batch."""
        hashes = np.empty((len(columns), len(self)), np.uint64)
        for column_hashes, index in zip(hashes, columns, strict=True):
            column_hashes[:] = self._hash_column(index)
        return hashes

    @abstractmethod
    def _hash_column(self, index: int) -> Array: ...

    @property
    def is_large(self) -> bool:
        return not self.is_sparse and len(self) * len(self.names) > MAX_COPIED_VALUES

    def copy_unless_large(self) -> Self:
        """Return a copy, or this table if it is too large to hold twice."""
        return self if self.is_large else self.copy()

    def has_same_rows(self, other: Table) -> bool:
        """Return whether an aligned table has the same values and row labels."""
        return self.index.equals(other.index) and all(
            np.array_equal(self._hash_column(j), other._hash_column(j))
            for j in range(len(self.names))
        )

    def slice_rows(self, row_slice: slice) -> Self:
        """Return `take(row_slice)`, or for all rows this object, which caches match by identity."""
        return self if row_slice.stop - row_slice.start == len(self) else self.take(row_slice)

    def iter_batches(self, batch_size: int) -> Iterator[tuple[slice, Self]]:
        """Yield each batch of at most `batch_size` rows, after its slice."""
        for start in range(0, len(self), batch_size):
            row_slice = slice(start, min(start + batch_size, len(self)))
            yield row_slice, self.slice_rows(row_slice)

    def require_same_width(self, other: Table, argument: str) -> None:
        if len(other.names) != len(self.names):
            raise ValueError(
                f"`{argument}` has {len(other.names)} columns, but `data` has {len(self.names)}. "
                "Columns without names are matched by position, so pass the same ones."
            )


def hash_numbers(values: Floats) -> Array:
    """Return a uint64 hash of each value, with one hash for both zeros and one for every NaN."""
    hashes = pd.util.hash_array(values + 0.0)  # the sum turns -0.0 into 0.0
    return np.where(np.isnan(values), np.uint64(1), hashes)
