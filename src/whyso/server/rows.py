"""Conversion between a request's JSON rows and the reference's kind of table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from whyso.data.array_table import DenseTable
from whyso.data.arrays import Array
from whyso.data.casting import can_store_exactly, cast_like
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column, Table
from whyso.data.validation import align_rows
from whyso.models.context import Context
from whyso.models.rejections import (
    SYSTEM_ERRORS,
    expect_rejections,
    find_rejected_column,
    iter_rejected_rows,
)
from whyso.results.json_values import to_json_value
from whyso.server.columns import create_column_parsers

Value = TypeVar("Value")
JsonRow = Mapping[str, Any]


class InputError(ValueError):
    """A request's input is invalid. The message quotes no value from it or from the reference."""

    def __init__(self, message: str, row: int | None = None, column: str | None = None) -> None:
        location = [f"row {row}"] * (row is not None) + [f"column {column!r}"] * bool(column)
        super().__init__(f"In {', '.join(location)}: {message}" if location else message)
        self.row, self.column = row, column


def get_json_value(column: Column, row_index: int) -> Any:
    """Return one value as a request would give it."""
    value = column.get_value(row_index)
    if isinstance(value, pd.Timestamp):
        return value.isoformat().removesuffix("T00:00:00")
    return to_json_value(value)


def _convert_dates(values: list[Any]) -> Array:
    """Return Timestamps and NaN as microseconds, which unlike nanoseconds reach the year 9999."""
    return np.array([None if pd.isna(v) else v.to_datetime64() for v in values], "datetime64[us]")


class RowParser:
    """Converts JSON rows to a table that is aligned with the reference."""

    def __init__(self, context: Context, allow_unseen: bool) -> None:
        self._reference = context.reference
        self.columns = create_column_parsers(context, allow_unseen)
        self._category_codes = {
            index: {level: code for code, level in enumerate(column.dtype.categories.tolist())}
            for index, column in enumerate(self.columns)
            if isinstance(column.dtype, pd.CategoricalDtype)
        }

    def parse_rows(self, rows: Sequence[JsonRow]) -> Table:
        """Return `rows` as a table. Other keys than the reference's columns are ignored."""
        reference = self._reference
        values = [self.parse_column(index, rows) for index in range(len(self.columns))]
        if not isinstance(reference, FrameTable):
            matrix = np.array(values, np.float64).T
            dtype = self.columns[0].dtype
            if dtype != matrix.dtype and can_store_exactly(dtype, matrix):
                matrix = matrix.astype(dtype)
            if reference.is_sparse:
                return align_rows(sparse.csr_matrix(matrix), reference)
            return DenseTable(reference.names, matrix)
        arrays = tuple(map(self._create_array, range(len(values)), values))
        return replace(reference, arrays=arrays, row_labels=pd.RangeIndex(len(rows)))

    def parse_column(self, column_index: int, rows: Sequence[JsonRow]) -> list[Any]:
        """Return one column's parsed values. Raises InputError for an absent or invalid one."""
        column, values = self.columns[column_index], []
        for row_index, row in enumerate(rows):
            if column.key not in row:
                message = "the column is absent. Pass null for a missing value."
                raise InputError(message, row_index, column.key)
            try:
                values.append(column.parse_value(row[column.key]))
            except ValueError as error:
                raise InputError(str(error), row_index, column.key) from None
        return values

    def _create_array(self, index: int, values: list[Any]) -> Any:
        reference, column = self._reference, self.columns[index]
        assert isinstance(reference, FrameTable)
        if (code_by_level := self._category_codes.get(index)) is not None:
            if all(value in code_by_level or pd.isna(value) for value in values):
                codes = np.array([code_by_level.get(value, -1) for value in values])
                return pd.Categorical.from_codes(codes, dtype=column.dtype, validate=False)
        elif column.kind == "date" or reference.get_value_type(index):
            is_date = column.kind == "date"
            array = _convert_dates(values) if is_date else np.array(values, float)
            kind: Any = column.kind
            parsed = Column(reference.names[index], kind, array)
            return reference.with_column(index, parsed).arrays[index]
        array = column.create_array(values)
        if array.dtype == column.dtype:
            return array
        return cast_like(array, reference.arrays[index], reference.names[index], "rows")

    def compute_rows(self, compute: Callable[[Table], Value], rows: Sequence[JsonRow]) -> Value:
        """Return `compute` of the rows. Raises InputError if one of them makes the model raise."""
        try:
            return compute(self.parse_rows(rows))
        except (InputError, *SYSTEM_ERRORS):
            raise
        except Exception:  # the model's own code may raise any type
            compute(self._reference.take(slice(1)))  # if this raises too, no row is the cause
            rejected = iter_rejected_rows(
                lambda indices: compute(self.parse_rows([rows[k] for k in indices])), len(rows)
            )
            for row_index, error in rejected:
                column = self._find_rejected_column(compute, rows[row_index])
                message = f"the model rejects the value ({type(error).__name__})."
                raise InputError(message, row_index, column) from None
            raise

    def _find_rejected_column(self, compute: Callable[[Table], Any], row: JsonRow) -> str | None:
        """Return the first column whose value in `row` makes `compute` raise for a valid row."""
        accepted = self._reference.take(slice(1))
        valid_row = {
            column.key: get_json_value(accepted.get_column(index), 0)
            for index, column in enumerate(self.columns)
        }
        keys = list(valid_row)

        def compute_mixed(last_index: int) -> None:
            compute(self.parse_rows([valid_row | {k: row[k] for k in keys[: last_index + 1]}]))

        with expect_rejections():
            index = find_rejected_column(compute_mixed, len(keys))
        return None if index is None else keys[index]
