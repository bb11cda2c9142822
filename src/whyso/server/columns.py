"""Parsing the JSON values of one column, by what the reference and the model know of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.casting import can_store_exactly
from whyso.data.dates import get_time_zone
from whyso.data.frame_table import FrameTable
from whyso.evaluation.entities import get_identifier_detector
from whyso.models.adapters.input_types import InputType, SourceColumn
from whyso.models.adapters.sklearn.type_inference import infer_required_types
from whyso.models.context import Context
from whyso.results.json_values import to_json_value

DUPLICATE_KEY = object()  # the value of a key that a JSON object has twice
MAX_MAGNITUDE = float(np.finfo(np.float32).max)  # boosters read a larger number as infinite


@dataclass(frozen=True, eq=False)
class ColumnParser:
    """Parses the JSON values of one column."""

    key: str  # the column's name in JSON
    kind: str  # as in `Column`
    dtype: Any
    levels: Mapping[Any, Hashable]  # the known labels, by JSON value
    accepts_label: Callable[[Any], bool]  # for a label that is not in `levels`
    missing_label: Any  # None or NaN, which an encoder treats as different labels
    is_flag: Callable[[], bool]  # whether true and false mean 1 and 0

    def parse_value(self, value: Any) -> Any:
        """Return a number, a label or a naive Timestamp. Raises ValueError with the cause."""
        if self.kind == "number" and type(value) in (float, int) and abs(value) <= MAX_MAGNITUDE:
            return value
        if isinstance(value, list | dict):
            raise ValueError("expected one value, but got an array or an object.")
        if value is None:
            return self.missing_label if self.kind == "category" else math.nan
        if value is DUPLICATE_KEY:
            raise ValueError("the column occurs twice in the row.")
        if value != value:
            raise ValueError("NaN is not a JSON value. Pass null for a missing value.")
        if isinstance(value, bool) and not self.is_flag():
            raise ValueError("got true or false, but the column is not a flag.")
        if self.kind == "category":
            if value in self.levels:
                return self.levels[value]
            if self.accepts_label(value):
                return value
            raise ValueError("the label is unknown. Check its spelling and its JSON type.")
        if self.kind == "date":
            return self._parse_date(value)
        if isinstance(value, str):
            raise ValueError("expected a number or null, but got a string.")
        if abs(value) > MAX_MAGNITUDE:
            raise ValueError(f"expected a finite number, of magnitude below {MAX_MAGNITUDE:.2g}.")
        return value

    def _parse_date(self, value: Any) -> pd.Timestamp:
        is_text = isinstance(value, str) and value[:4].isdecimal()  # pandas also reads "now"
        date = pd.to_datetime(value, format="ISO8601", errors="coerce") if is_text else pd.NaT
        if is_text and date is pd.NaT:
            with suppress(ValueError):  # pandas 2 parses only the years 1677 to 2262
                date = pd.Timestamp(datetime.fromisoformat(value))
        if date is pd.NaT:
            raise ValueError("expected an ISO 8601 date, such as 2024-01-31, or null.")
        if date.tz is not None:
            if (time_zone := get_time_zone(self.dtype)) is None:
                raise ValueError("expected a date without a time zone, as in the reference.")
            date = date.tz_convert(time_zone).tz_localize(None)
        return date

    def create_array(self, values: list[Any]) -> Any:
        """Return parsed numbers or labels, in the reference's dtype where that is quick."""
        dtype = self.dtype
        if self.kind == "category":
            return np.fromiter(values, object, len(values))
        floats = np.array(values, np.float64)
        if not (isinstance(dtype, np.dtype) and dtype.kind in "iuf") or dtype == floats.dtype:
            return floats
        if dtype.kind == "f":
            return floats.astype(dtype) if can_store_exactly(dtype, floats) else floats
        # From `values`, since float64 rounds integers above 2**53.
        return np.array(values, dtype) if can_store_exactly(dtype, floats) else floats


def create_column_parsers(context: Context, allow_unseen: bool) -> list[ColumnParser]:
    """Return a parser for each column of the reference."""
    input_types = _infer_types(context)
    parsers = [
        _create_column_parser(context, index, input_types.get(name), allow_unseen)
        for index, name in enumerate(context.reference.names)
    ]
    if len({parser.key for parser in parsers}) < len(parsers):
        raise ValueError("`data` has column names that are equal as strings. Rename one.")
    return parsers


def _infer_types(context: Context) -> dict[Hashable, InputType]:
    """Return what the model stores about each input's values, by column name."""
    reference, adapter = context.reference, context.model.predictor.adapter.resolve_delegate()

    def create_source(index: int) -> SourceColumn:
        has_text = not pd.api.types.is_numeric_dtype(reference.get_dtype(index))
        return SourceColumn(reference.names[index], lambda: has_text)

    if not isinstance(reference, FrameTable):
        return {}
    sources = list(map(create_source, context.model.input_columns.tolist()))
    input_types: dict[Hashable, InputType] = {}
    for column, input_type in infer_required_types(adapter, sources):
        if column is not None and (column.name not in input_types or input_type.labels):
            input_types[column.name] = input_type
    return input_types


def _create_column_parser(
    context: Context, index: int, input_type: InputType | None, allow_unseen: bool
) -> ColumnParser:
    reference, input_type = context.reference, input_type or InputType("unknown")
    key = str(reference.names[index])

    def is_unused() -> bool:
        return index in context.placeholder_columns or index not in context.model.get_used_columns()

    @cache  # on first use, since a table may have very many columns
    def is_flag() -> bool:
        column = reference.get_column(index)
        if column.kind == "category":
            has_booleans = any(isinstance(level, bool) for level in column.levels)
            return has_booleans or set(column.levels) <= {0, 1} or is_unused()
        values = column.values[~column.missing_mask]
        return column.kind == "number" and (bool(np.isin(values, (0, 1)).all()) or is_unused())

    if not isinstance(reference, FrameTable):
        dtype = reference.get_dtype(index)
        return ColumnParser(key, "number", dtype, {}, lambda _: False, None, is_flag)
    column, array = reference.get_column(index), reference.arrays[index]
    labels = [label for label in (*column.levels, *input_type.labels) if pd.isna(label) is not True]
    levels = {to_json_value(label): label for label in labels if not isinstance(label, tuple)}
    is_open = column.kind == "category" and (
        allow_unseen
        or input_type.kind == "text"
        or is_unused()
        or get_identifier_detector(context).is_identifier(index)
    )

    def accepts_label(label: Any) -> bool:
        if input_type.kind == "code":
            return False
        find_known = input_type.find_known_labels
        return is_open or bool(find_known and isinstance(label, str) and find_known([label]))

    missing_values = array[column.missing_mask] if array.dtype == object else ()
    has_none = any(value is None for value in (*missing_values, *input_type.labels))
    missing_label = None if has_none else math.nan
    return ColumnParser(
        key, column.kind, array.dtype, levels, accepts_label, missing_label, is_flag
    )
