"""Encoding labels and values of many columns as single columns that Parquet can store."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column, Table
from whyso.text.format import format_value


@dataclass(eq=False)
class MixedValueColumn:
    """An output column whose entries come from different input columns. Unset entries are missing.

    It is numeric if every reference column is, and otherwise text at full precision. So its dtype
    does not depend on which values a batch holds.
    """

    is_numeric: bool
    length: int
    parts: list[tuple[Ints, Column, Any]] = field(default_factory=list)  # see `set_values`

    def set_values(self, indices: Ints, column: Column, dtype: Any) -> None:
        """Set the entries at `indices` to `column`, which has `dtype` in the user's table."""
        self.parts.append((indices, column, dtype))

    def to_numbers(self) -> Floats:
        """Return the entries as floats, with NaN for those that are not numbers."""
        numbers = np.full(self.length, np.nan)
        for indices, column, _ in self.parts:
            if column.kind == "number":
                numbers[indices] = column.values
        return numbers

    def to_pandas(self) -> Any:
        """Return a float array or a string Series, for a column of a frame."""
        if self.is_numeric:
            return self.to_numbers()
        codes, chunks, offset = np.full(self.length, -1), [pa.array([], pa.large_string())], 0
        for indices, column, dtype in self.parts:
            column_codes, texts = _factorize_as_text(column, dtype)
            codes[indices] = np.where(column_codes < 0, -1, column_codes + offset)
            chunks.append(texts.cast(pa.large_string()))
            offset += len(texts)
        return pa.concat_arrays(chunks).take(pa.array(codes, mask=codes < 0)).to_pandas()

    def format_entry(self, index: int) -> str | None:
        """Return the display text of one entry, or None if it is unset."""
        for indices, column, _ in self.parts:
            for row_index in np.flatnonzero(indices == index).tolist():
                return format_value(column.get_value(row_index))
        return None


def has_only_numbers(table: Table) -> bool:
    """Return whether every column holds integers, floats or decimals."""
    arrays = table.arrays if isinstance(table, FrameTable) else ()
    return all(
        array.dtype.kind in "iuf" or table.get_value_type(j) == "decimal"
        for j, array in enumerate(arrays)
    )


def _factorize_as_text(column: Column, dtype: Any) -> tuple[Ints, Any]:
    """Return each row's code, with −1 for missing, and an Arrow array of each code's text."""
    if column.kind == "category":
        return column.values.astype(int), pa.array(list(map(str, column.levels)), pa.string())
    codes, distinct = pd.factorize(column.values)
    if column.kind == "date":
        return codes, pa.array(np.datetime_as_string(distinct, unit="auto").tolist(), pa.string())
    distinct = distinct + 0.0  # the two zeros share a code, whose text must not depend on the batch
    stored = distinct.astype(np.float32) if is_float32_dtype(dtype) else distinct
    texts, magnitudes = pa.array(stored).cast(pa.string()), np.abs(distinct)
    is_long = (magnitudes >= 1e10) & (magnitudes < 2**53) & (magnitudes == np.floor(magnitudes))
    if is_long.any():  # Arrow writes these integers with an exponent
        integers = pa.array(np.where(is_long, distinct, 0).astype(np.int64))
        texts = pc.if_else(is_long, integers.cast(pa.string()), texts)
    return codes, pc.binary_join_element_wise(texts, "days", " ") if column.is_duration else texts


def take_labels(labels: Sequence[Hashable], indices: Ints) -> Any:
    """Return `labels[indices]`, as text unless all `labels` are integers."""
    if labels and all(isinstance(label, int) for label in labels):
        return np.array(labels)[indices]
    return pa.array(list(map(str, labels)), pa.large_string()).take(indices).to_pandas()


def take_row_labels(index: pd.Index, row_indices: Ints) -> Any:
    """Return `index[row_indices]` as a column, in text if it has several levels or types."""
    if isinstance(index, pd.MultiIndex) or index.inferred_type.startswith("mixed"):
        distinct, inverse = np.unique(row_indices, return_inverse=True)
        return take_labels([str(label) for label in index[distinct]], inverse)
    return index.take(row_indices).to_series(pd.RangeIndex(len(row_indices)))


def encode_as_floats(column: Column) -> Floats:
    """Return floats: dates as Unix seconds, levels as their indices, and NaN for missing."""
    if column.kind == "date":
        return np.asarray((column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if column.kind == "category":
        return np.where(column.missing_mask, np.nan, column.values)
    return column.values


def encode_like_reference(column: Column, reference: Column) -> Floats:
    """Return `encode_as_floats`, with the level indices of `reference` and inf for other levels."""
    if column.kind != "category":
        return encode_as_floats(column)
    index_by_level = {level: index for index, level in enumerate(reference.levels)}
    indices = [index_by_level.get(level, np.inf) for level in column.levels]
    return np.array([*indices, np.nan])[column.values]


def is_float32_dtype(dtype: Any) -> bool:
    return bool(getattr(dtype, "numpy_dtype", dtype) == np.float32)
