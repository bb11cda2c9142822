"""A sheet of an Excel or OpenDocument workbook."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.data.arrays import Array
from whyso.io.formats.workbook.content import SheetContent
from whyso.io.formats.workbook.loading import load_sheet
from whyso.io.formats.workbook.number_formats import NumberFormat
from whyso.io.layout import HEAD_ROW_COUNT, UNNAMED_PREFIX, filter_data_rows, find_header
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch, TableSource

_UNCALCULATED = "#UNCALCULATED!"
_UNCALCULATED_ERROR = (
    "holds a formula without a stored result. Open the workbook in a spreadsheet program and "
    "save it, which calculates its formulas."
)
_MERGED_ERROR = (
    "is merged with another column or with the header, so its value is unknown. Unmerge it."
)


class _Percent(float):
    """A number that its cell shows as a percentage."""


class SheetSource(TableSource):
    """Holds the sheet in memory, as it has at most about a million rows."""

    fraction_read = 1.0

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._options = path, options
        content = self._content = load_sheet(path, options)
        _mark_uncalculated(content)
        _fill_merged_rows(content)
        for column in range(content.values.shape[1]):
            for number_format, row in self._iterate_formats(column):
                if number_format.is_percent:
                    content.values[row, column] = _Percent(content.values[row, column])
                    self.stores_percent_as_fraction = True
        head = content.values[: HEAD_ROW_COUNT + (options.skip_rows or 0)]
        head_text = [list(map(_format_value, row)) for row in head]
        self.column_names, start = find_header(head_text, path, options)
        columns = [self._convert_column(values) for values in content.values[start:].T]
        rows = np.arange(start, len(content.values)) + 1
        self._batch = RowBatch(pa.table(columns, names=self.column_names), rows)
        self._unknown_cells = self._find_unknown_cells(start)

    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        yield from filter_data_rows([self._batch], self.path, self._options)

    def find_invalid_rows(self, batch: RowBatch) -> dict[int, str]:
        causes: dict[int, str] = {}
        for name in filter(self._unknown_cells.__contains__, batch.table.column_names):
            errors = self._unknown_cells[name]
            for k in np.flatnonzero(np.isin(batch.row_numbers, list(errors))).tolist():
                causes.setdefault(k, f"column {name!r} {errors[batch.row_numbers[k]]}")
        return causes

    def read_displayed_text(self, batch: RowBatch, name: str) -> pa.Array | None:
        column = self.column_names.index(name)
        if not any(entry.mask for entry in self._content.formatted_rows.get(column, ())):
            return None
        values = self._content.values[:, column]
        texts = {row: f.format_value(values[row]) for f, row in self._iterate_formats(column)}
        displayed = [texts.get(row) or _format_value(values[row]) for row in batch.row_numbers - 1]
        return pa.array(displayed, pa.string())

    def is_displayed_as_labels(self, name: str) -> bool:
        formats = self._iterate_formats(self.column_names.index(name))
        return any(entry.is_zero_padded for entry, _ in formats)

    def read_currencies(self, batch: RowBatch, name: str) -> pa.Array | None:
        column = self.column_names.index(name)
        if not any(entry.currency for entry in self._content.formatted_rows.get(column, ())):
            return None
        symbols = {row: entry.currency for entry, row in self._iterate_formats(column)}
        return pa.array(list(map(symbols.get, (batch.row_numbers - 1).tolist())), pa.string())

    def _iterate_formats(self, column: int) -> Iterator[tuple[NumberFormat, int]]:
        """Yield the format and the row index of each formatted number in a column."""
        for number_format, rows in self._content.formatted_rows.get(column, {}).items():
            for row in rows:
                if type(self._content.get_value(row, column)) in (int, float):
                    yield number_format, row

    def _find_unknown_cells(self, start: int) -> dict[str, dict[int, str]]:
        """Return an error message for each cell without a known value, by name and row number."""
        errors: dict[str, dict[int, str]] = {}
        for (top, left), (bottom, right) in self._content.merged_ranges:
            if self._content.get_value(top, left) != "":
                for name in self.column_names[left + (top >= start) : right + 1]:
                    if not name.startswith(UNNAMED_PREFIX):
                        rows = range(max(top, start) + 1, bottom + 2)
                        errors.setdefault(name, {}).update(dict.fromkeys(rows, _MERGED_ERROR))
        for row, column in self._content.uncalculated_cells:
            if row == start - 1:
                raise ValueError(f"{self.path}, row {start:,}: the header {_UNCALCULATED_ERROR}")
            errors.setdefault(self.column_names[column], {})[row + 1] = _UNCALCULATED_ERROR
        return errors

    def _convert_column(self, values: Array) -> pa.Array:
        """Return numbers or durations if it holds nothing else, and else text as in a CSV file."""
        is_empty = values == ""
        types = set(map(type, values[~is_empty]))
        if types == {timedelta}:
            return pa.array(values, pa.duration("us"), mask=is_empty)
        if types <= {int, float}:
            numbers = np.where(is_empty, 0, values).astype(np.float64)
            are_integers = ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**63)).all()
            return pa.array(numbers.astype(np.int64) if are_integers else numbers, mask=is_empty)
        if types == {str}:
            return pa.array(values, pa.string())
        return pa.array([self._format_as_in_csv(value) for value in values], pa.string())

    def _format_as_in_csv(self, value: Any) -> str:
        is_percent = isinstance(value, _Percent)
        if not isinstance(value, float) or (value.is_integer() and not is_percent):
            return _format_value(value)
        text = f"{Decimal(repr(value)).scaleb(2 * is_percent):f}"
        text += "0" * (len(text.partition(".")[2]) == 3)  # 1.234 could be taken for thousands
        return text.replace(".", self._options.decimal or ".") + "%" * is_percent


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    return str(getattr(value, "value", value)).removesuffix(" 00:00:00")  # an error has `.value`


def _mark_uncalculated(content: SheetContent) -> None:
    """Put a placeholder in each such cell, so that its row and column are not taken for empty."""
    if content.uncalculated_cells:
        rows, columns = np.transpose(content.uncalculated_cells)
        shortfall = np.subtract((rows.max() + 1, columns.max() + 1), content.values.shape)
        padding = [(0, max(count, 0)) for count in shortfall]
        content.values = np.pad(content.values, padding, constant_values="")
        content.values[rows, columns] = _UNCALCULATED


def _fill_merged_rows(content: SheetContent) -> None:
    """Copy a cell that is merged down several rows into each of them that has other values."""
    if not content.merged_ranges:
        return
    values, has_values = content.values, (content.values != "").any(axis=1)
    formats = {
        (row, column): number_format
        for column, rows_by_format in content.formatted_rows.items()
        for number_format, rows in rows_by_format.items()
        for row in rows
    }
    uncalculated = set(content.uncalculated_cells)
    for first, (bottom, _) in content.merged_ranges:
        (top, column), value = first, content.get_value(*first)
        for row in range(top + 1, min(bottom + 1, len(values))):
            if value != "" and has_values[row]:
                values[row, column] = value
                if first in formats and (row, column) not in formats:
                    content.set_format(row, column, formats[first])
                if first in uncalculated:
                    content.uncalculated_cells.append((row, column))
