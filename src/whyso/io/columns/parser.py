"""Inferring a column's kind and format from a sample, and parsing any batch in that format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Bools
from whyso.data.casting import can_store_exactly
from whyso.data.dates import get_time_zone
from whyso.io.arrow_arrays import (
    has_object_type,
    is_datetime,
    is_numeric,
    is_text,
    match_regex,
    to_mask,
    trim_text,
)
from whyso.io.column_schema import ColumnKind, ColumnSchema, InvalidValueError
from whyso.io.columns.dates import (
    DATE_PATTERN,
    DURATION_PATTERN,
    infer_date_order,
    parse_dates,
    parse_durations,
)
from whyso.io.columns.labels import LabelParser, infer_levels
from whyso.io.columns.numbers import (
    NumberCandidates,
    NumberNotation,
    parse_plain_numbers,
    require_one_currency,
)
from whyso.io.names import BOOLEAN_LITERALS
from whyso.io.read_options import ReadOptions
from whyso.io.source import TableSource

NA_MARKERS = ("?", "NA", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# These mean missing among numbers and dates, but among labels they are as likely to be a label.
_WEAK_NA_MARKERS = ("None", "none", "na", "NaT", ".")

_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_SHEET_ERROR = r"^#[A-Z/0]+[!?]$"  # such as #DIV/0! and #WERT!
_INTEGER = r"^-?\d+$"
_ID = r"^(0\d+|-?\d{16,})$"  # a number would lose its zeros or its last digits
_UTC_OFFSET = r":.*(Z|[-+]\d\d:?\d*)$"


class ColumnParser:
    """Parses one column. Call `resolve_format` once, and then `parse_column` for each batch.

    The format depends only on `sample`, so a cell's value never depends on its batch.
    """

    def __init__(
        self,
        sample: pa.Array,
        schema: ColumnSchema,
        source: TableSource,
        options: ReadOptions,
        on_warning: Callable[[str], object],
    ) -> None:
        self._schema, self._source, self._options = schema, source, options
        self._on_warning = on_warning
        not_missing = set(options.not_missing)
        self._markers = {*NA_MARKERS, *options.missing, *schema.missing} - not_missing
        self._null_values = pa.array(list({"", *self._markers, *_WEAK_NA_MARKERS} - not_missing))
        self._has_numeric_marker = any(
            parse_plain_numbers(pa.array([text])) is not None for text in options.missing
        )
        self.kind = schema.kind or self._infer_kind(sample)
        if self.kind == "number" and schema.dtype is None and _is_boolean(sample[:1]).all():
            self.kind = "boolean" if _is_boolean(sample).all() else "number"
        self.inferred_format: str | None = None  # the decimal mark or date order that `sample` has
        self.currency = schema.currency  # or else the first one in the values
        self._candidates: NumberCandidates | None = None  # None for plain numbers
        if self.kind == "label":
            self._label_parser = self._create_label_parser(sample)
        elif is_text(sample) and self.kind == "date":
            self.inferred_format = infer_date_order(self._trim_text(sample))
        elif is_text(sample) and self.kind != "duration":
            self._infer_decimal_mark(self._trim_text(sample.unique()).unique())

    def _infer_decimal_mark(self, text: pa.Array) -> None:
        if parse_plain_numbers(text) is not None:  # the usual case, and far quicker
            with_point = text.filter(pc.match_substring(text, "."))
            if not match_regex(with_point, _MAYBE_THOUSANDS).all():
                self.inferred_format = "."
            if self.inferred_format or not len(with_point):
                return
        self._candidates = NumberCandidates(text)
        self.inferred_format = self._candidates.infer_decimal_mark()

    def resolve_format(self, file_formats: set[str]) -> None:
        """Fix the date order, or the decimal mark and percent scale.

        They come from the options, or else from the sample, from `file_formats` (those inferred
        for all similar columns), or from the reference's range.
        """
        options, value_range, candidates = self._options, self._schema.value_range, self._candidates
        inferred = self.inferred_format or (min(file_formats) if len(file_formats) == 1 else None)
        given = options.date_order if self.kind == "date" else options.decimal
        resolved = (inferred or given) if options.is_second_file else (given or inferred)
        if self.kind == "date":
            self._date_order = resolved
            return
        mark = resolved
        percent: str | None = options.percent
        if candidates is None:
            mark = mark or ("." if self._source.prefers_decimal_point else None)
        elif mark is None:
            point, comma = (candidates.by_mark[m][candidates.is_ambiguous] for m in ".,")
            if value_range and len(point):
                mark = value_range.select_candidate({".": point, ",": comma})
            if self._source.prefers_decimal_point and (np.abs(point) < np.abs(comma)).all():
                mark = mark or "."
        if percent is None and candidates and value_range:
            percent = candidates.infer_percent_scale(mark, value_range)
        if percent is None and candidates and self._source.stores_percent_as_fraction:
            percent = "fraction"
            if candidates.is_percent.any():
                self._on_warning("13.5% is read as the stored 0.135 (see --percent).")
        self._notation, self._candidates = NumberNotation(mark, percent), None

    def parse_column(self, column: pa.Array) -> Any:
        """Return the values as an array or Series. Raise InvalidValueError for an invalid one."""
        if self.kind == "label":
            return self._label_parser.parse_labels(column)
        if self.kind == "duration":
            if pa.types.is_duration(column.type):
                return column.to_pandas().array
            return parse_durations(self._trim_text(column)).array
        if self._schema.as_objects:
            return pd.Series(self._parse_objects(column), dtype=object)
        if self.kind == "date":
            return self._parse_dates(column)
        values = self._parse_numbers(column)
        if self.kind == "number":
            return values
        if (is_invalid := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
            raise InvalidValueError(is_invalid, "which is neither true nor false. Correct it.")
        return pd.array(values, "boolean") if np.isnan(values).any() else values.astype(bool)

    def _trim_text(self, column: pa.Array) -> pa.Array:
        return trim_text(column, self._null_values)

    def _infer_kind(self, sample: pa.Array) -> ColumnKind:
        if pa.types.is_nested(sample.type):
            raise InvalidValueError(np.ones(1, bool), "which is a list or a record. Pass --drop.")
        if pa.types.is_boolean(sample.type):
            return "boolean"
        if is_datetime(sample):
            return "date"
        if pa.types.is_duration(sample.type):
            return "duration"
        if is_numeric(sample):
            return "number"
        if self._source.is_typed or not is_text(sample):
            return "label"
        return self._infer_text_kind(sample)

    def _infer_text_kind(self, sample: pa.Array) -> ColumnKind:
        """Return the kind of the majority of cells. Each distinct string is examined once."""
        unique, counts = pc.value_counts(sample).flatten()
        text = self._trim_text(unique)
        is_present = to_mask(text.is_valid())

        def is_majority(mask: Bools) -> bool:
            return bool(2 * (counts.to_numpy() @ mask) > counts.to_numpy() @ is_present)

        if not is_present.any():
            has_label = to_mask(pc.is_in(unique, pa.array(_WEAK_NA_MARKERS))).any()
            return "label" if has_label else "number"
        if match_regex(text, _INTEGER)[is_present].all() and match_regex(text, _ID).any():
            return "label"
        if parse_plain_numbers(text) is not None:
            return "number"
        is_boolean = _is_boolean(text)
        if is_boolean[is_present].all():
            return "boolean"
        is_duration = match_regex(text, DURATION_PATTERN)[is_present].all()
        if is_duration or is_majority(match_regex(text, DATE_PATTERN)):
            is_model_label = not set(self._schema.not_missing).isdisjoint(unique.to_pylist())
            return "label" if is_model_label else "duration" if is_duration else "date"
        is_number = NumberCandidates(text).is_number & ~is_boolean
        if not is_majority(is_number):
            return "label"
        if (is_invalid := is_present & ~is_number).any():
            raise InvalidValueError(
                to_mask(pc.is_in(sample, pc.filter(unique, is_invalid))),
                "among numbers. Correct it, pass --missing with that text if it marks a missing "
                "value, or pass --text with the column's name if it holds labels.",
            )
        return "number"

    def _create_label_parser(self, sample: pa.Array) -> LabelParser:
        schema, options = self._schema, self._options
        markers = self._markers - {str(label).strip() for label in schema.not_missing}
        is_literal = schema.is_literal or (self._source.is_typed and schema.levels is None)
        if is_literal:
            markers = set(options.missing)
        elif schema.levels_source:  # pandas reads "None" as missing, so the model never saw it
            markers |= {"None"} - set(options.not_missing)
        if schema.levels is None:
            if is_text(sample) and not self._source.is_typed:
                self._reject_sheet_errors(sample)
            keeps_spelling = is_literal or schema.is_verbatim
            levels = infer_levels(
                sample, markers, keeps_spelling, schema.is_verbatim, self._on_warning
            )
            schema = replace(schema, levels=levels)
        return LabelParser(schema, markers, options.allow_unseen, self._on_warning)

    def _reject_sheet_errors(self, sample: pa.Array) -> None:
        unique = sample.unique()
        if len(errors := pc.filter(unique, match_regex(self._trim_text(unique), _SHEET_ERROR))):
            raise InvalidValueError(
                to_mask(pc.is_in(sample, errors)),
                "which is a spreadsheet's error value. Correct it, or pass --missing.",
            )

    def _parse_objects(self, column: pa.Array) -> list[Any]:
        """Return `Decimal` or `datetime.date` values, with None for a missing one."""
        if has_object_type(column):
            return list(column.to_pylist())
        if self.kind == "date":
            return [None if pd.isna(time) else time.date() for time in self._parse_dates(column)]
        return [None if np.isnan(v) else Decimal(str(v)) for v in self._parse_numbers(column)]

    def _parse_dates(self, column: pa.Array) -> Any:
        if is_datetime(column):
            return pd.DatetimeIndex(column.to_pandas(date_as_object=False)).array
        text = self._trim_text(column)
        times = parse_dates(text, self._date_order)
        if (zone := get_time_zone(self._schema.dtype)) is None:
            return times.array
        if (is_naive := times.notna() & ~match_regex(text, _UTC_OFFSET)).any():
            raise InvalidValueError(is_naive, f"but the reference is in {zone}. Add UTC offsets.")
        return times.tz_localize("UTC").tz_convert(zone).array

    def _parse_numbers(self, column: pa.Array) -> Any:
        """Return a NumPy array: integers if all values are, unless the reference has floats."""
        if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
            is_present = to_mask(column.is_valid())
            raise InvalidValueError(is_present, "which is not a number. Convert the column.")
        if not is_text(column):
            return self._cast_stored_numbers(column)
        text, values = column.cast(pa.string()), None
        if not self._has_numeric_marker:
            values = self._parse_plain_numbers(text)
        if values is None:
            text = self._trim_text(text)
            values = self._parse_plain_numbers(text)
        if values is None:
            candidates = NumberCandidates(text)
            self.update_currency(candidates.find_currencies())
            values = self._notation.select_values(candidates)
        has_float_reference = getattr(self._schema.dtype, "kind", "i") == "f"
        if has_float_reference or not can_store_exactly(np.dtype(int), values):
            return values
        if np.abs(values).max(initial=0) >= 2**53 and match_regex(text, _INTEGER).all():
            return text.cast(pa.int64()).to_numpy()
        return values.astype(np.int64)

    def _cast_stored_numbers(self, column: pa.Array) -> Any:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            column = column.cast(pa.string() if pa.types.is_decimal(column.type) else pa.int8())
            column = column.cast(pa.float64())
        if self._has_numeric_marker:
            column = pc.if_else(self._trim_text(column).is_valid(), column, None)
        return column.to_numpy(zero_copy_only=False)

    def _parse_plain_numbers(self, text: pa.Array) -> Any:
        """Return None if a string is formatted, or has a point that may separate thousands."""
        is_safe = self._notation.mark == "." or not to_mask(pc.match_substring(text, ".")).any()
        return parse_plain_numbers(text) if is_safe else None

    def update_currency(self, symbols: pa.Array) -> None:
        """Record the currency of `symbols`. Raise an error if it differs from an earlier one."""
        self.currency = require_one_currency(symbols, self.currency)


def _is_boolean(column: pa.Array) -> Bools:
    if not is_text(column):
        return to_mask(column.is_valid()) & pa.types.is_boolean(column.type)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    return to_mask(pc.is_in(text, pa.array(list(BOOLEAN_LITERALS))))


def is_mostly_text(column: pa.Array) -> bool:
    """Return whether the majority of a column's distinct values are non-numeric strings."""
    if not is_text(column):
        return False
    text = trim_text(column, pa.array(["", *NA_MARKERS])).unique().drop_null()
    return bool(2 * NumberCandidates(text).is_number.sum() < len(text))
