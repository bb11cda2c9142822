"""Parsing a file's rows into a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.io.column_schema import ColumnSchema, InvalidValueError
from whyso.io.columns import ColumnParser, is_mostly_text
from whyso.io.columns.labels import factorize_column
from whyso.io.layout import UNNAMED_PREFIX, find_empty_rows
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.text.format import format_list


class CellParseError(ValueError):
    """A cell of `column`, as the file spells that name, cannot be parsed."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class FrameParser:
    """Parses any batch of `file` in the formats that it infers from `sample`.

    `file_names` maps each column of the frames to the file's spelling of its name. A column that
    is not in `schemas` gets the kind that its values suggest.
    """

    def __init__(
        self,
        file: TableFile,
        sample: RowBatch,
        file_names: Mapping[Hashable, str],
        schemas: Mapping[Hashable, ColumnSchema],
    ) -> None:
        self._file, self._file_names = file, file_names
        self._pending_warnings: dict[str, list[str]] = {}  # the columns of each message
        self._parsers: dict[Hashable, ColumnParser] = {}
        self._displayed_names: set[str] = set()  # parsed as their formats display them
        for name, file_name in file_names.items():
            schema = self._complete_schema(schemas.get(name, ColumnSchema()), file_name, sample)
            if self._uses_displayed_text(schema, file_name, sample, has_model=name in schemas):
                self._displayed_names.add(file_name)
                schema = replace(schema, kind="label")
            self._parsers[name] = self._create_column_parser(sample, file_name, schema)
        for is_date in False, True:  # date orders and decimal marks
            parsers = [p for p in self._parsers.values() if (p.kind == "date") == is_date]
            file_formats = {p.inferred_format for p in parsers if p.inferred_format}
            for parser in parsers:
                parser.resolve_format(file_formats)

    def parse_batch(self, batch: RowBatch) -> pd.DataFrame:
        """Return the parsed rows. Raise CellParseError for the first invalid cell."""
        file, arrays = self._file, {}
        for name, file_name in self._file_names.items():
            with self._translate_errors(batch, file_name):
                arrays[name] = self._parse_column(batch, name)
        for message, names in self._pending_warnings.items():
            file.options.on_warning(f"{file.path}: in {format_list(names, 3)}, {message}")
        self._pending_warnings.clear()
        return pd.DataFrame(arrays, copy=False)

    def find_invalid_rows(self, batch: RowBatch) -> dict[int, str]:
        """Return the index of each row with an invalid cell, and the first such cell's cause."""
        causes: dict[int, str] = {}
        for name, file_name in self._file_names.items():
            pending = [np.arange(len(batch))]
            while pending:
                indices = pending.pop()
                rows = batch.select_columns([file_name]).take_rows(indices)
                try:
                    self._parse_column(rows, name)
                except InvalidValueError as error:
                    column, is_invalid = self._get_column(rows, file_name), error.is_invalid
                    is_invalid = is_invalid | (not is_invalid.any())  # the column's type is wrong
                    for k in np.flatnonzero(is_invalid).tolist():
                        cause = _describe_cell(file_name, column, k, error)
                        causes.setdefault(int(indices[k]), cause)
                    # An error may cover one value only, so bisect the distinct values that remain.
                    codes = factorize_column(column)[2][~is_invalid]
                    remaining, is_early = indices[~is_invalid], codes < codes.max(initial=0) / 2
                    pending += filter(len, [remaining[~is_early], remaining[is_early]])
        return causes

    def _create_column_parser(
        self, sample: RowBatch, file_name: str, schema: ColumnSchema
    ) -> ColumnParser:
        """Return a column's parser. If the file keeps invalid rows, it is inferred without them."""
        file, column = self._file, self._get_column(sample, file_name)
        warn = partial(self._queue_warning, file_name)
        with self._translate_errors(sample, file_name):
            try:
                return ColumnParser(column, schema, file.source, file.options, warn)
            except InvalidValueError as error:
                if not file.keeps_invalid_rows or error.is_invalid.all():
                    raise
                valid = sample.filter_rows(~error.is_invalid)
        return self._create_column_parser(valid, file_name, schema)

    def _parse_column(self, batch: RowBatch, name: Hashable) -> Any:
        file, parser, file_name = self._file, self._parsers[name], self._file_names[name]
        values = parser.parse_column(self._get_column(batch, file_name))
        symbols = file.source.read_currencies(batch, file_name)
        if symbols is not None and parser.kind == "number":
            parser.update_currency(symbols)
        if parser.currency:
            file.currencies[file_name] = parser.currency
        return values

    def _complete_schema(
        self, schema: ColumnSchema, file_name: str, sample: RowBatch
    ) -> ColumnSchema:
        """Return `schema`, with what it leaves open taken from the options and the file."""
        file = self._file
        levels = file.get_listed_levels(file_name)
        if schema.kind == "number" and levels:  # the model was fitted on their codes
            is_text_list = is_mostly_text(pa.array(list(map(str, levels))))
            # If the levels are text and the values are not, the file already has the codes.
            if not is_text_list or is_mostly_text(sample.get_column(file_name)):
                listed = ColumnSchema("label", levels, "--categories")
                return replace(listed, is_known_by_code=True, as_codes=True)
        if schema.kind not in (None, "label"):
            return schema
        if file_name in map(file.find_column, file.options.text):
            schema = replace(schema, kind="label", is_literal=True)
        if not schema.levels_source and levels:
            return ColumnSchema("label", levels, "--categories")
        if schema.levels is None and file_name in file.source.categorical_names:
            levels = tuple(sample.get_column(file_name).dictionary.to_pylist())
            return replace(schema, kind="label", levels=levels, as_category=True)
        return schema

    def _uses_displayed_text(
        self, schema: ColumnSchema, file_name: str, sample: RowBatch, has_model: bool
    ) -> bool:
        """Return whether stored numbers stand for displayed labels, such as 007 or 1.10."""
        source = self._file.source
        if schema.kind != "label":
            return not (schema.kind or has_model) and source.is_displayed_as_labels(file_name)
        if (displayed := source.read_displayed_text(sample, file_name)) is None:
            return False
        stored = sample.get_column(file_name).cast(pa.string()).unique().to_pylist()
        texts = set(displayed.unique().to_pylist()).difference(stored, [""])
        if schema.find_known_labels:
            return bool(schema.find_known_labels(texts))
        return schema.levels is None or not texts.isdisjoint(schema.levels)

    def _get_column(self, batch: RowBatch, file_name: str) -> pa.Array:
        if file_name in self._displayed_names:
            return self._file.source.read_displayed_text(batch, file_name)
        return batch.get_column(file_name)

    def _queue_warning(self, file_name: str, message: str) -> None:
        self._pending_warnings.setdefault(message, []).append(file_name)

    @contextmanager
    def _translate_errors(self, batch: RowBatch, file_name: str) -> Iterator[None]:
        """Add the path, row, column and value to an InvalidValueError."""
        try:
            yield
        except InvalidValueError as error:
            column = self._get_column(batch, file_name)
            location = f"{self._file.path}, row {batch.row_numbers[error.row_index]:,}"
            message = f"{location}: {_describe_cell(file_name, column, error.row_index, error)}"
            raise CellParseError(message, file_name) from None


def _describe_cell(name: str, column: pa.Array, row_index: int, error: InvalidValueError) -> str:
    value = column[row_index].as_py()
    text = repr(value.strip()[:60]) if isinstance(value, str) else str(value)[:60]
    return f"column {name!r} holds {text}, {error.describe_row(row_index)}"


def parse_frame(
    file: TableFile,
    batch: RowBatch,
    file_names: Mapping[Hashable, str],
    schemas: Mapping[Hashable, ColumnSchema],
) -> pd.DataFrame:
    """Return `batch` parsed in the formats that its own values have."""
    return FrameParser(file, batch, file_names, schemas).parse_batch(batch)


def read_table(file: TableFile) -> pd.DataFrame:
    """Return all rows of `file`, with each column's kind inferred from its values."""
    batch = file.read_all(file.column_names)
    names: dict[Hashable, str] = {name: name for name in file.column_names}
    # A separator at the end of each line leaves a column with neither a name nor values.
    for name in file.column_names:
        if name.startswith(UNNAMED_PREFIX) and find_empty_rows(batch.select_columns([name])).all():
            del names[name]
    return parse_frame(file, batch, names, {})
