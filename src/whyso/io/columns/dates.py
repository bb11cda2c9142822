"""Parsing durations, and dates such as 2024-01-31, 31/01/2024, 31 Jan 2024 and 31JAN2024."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.dates import parse_timestamps
from whyso.io.arrow_arrays import match_regex, to_mask
from whyso.io.column_schema import InvalidValueError

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY_AND_MONTH = rf"{_WEEKDAY}(?:{_DAY}\.?[-/ ]?{_MONTH}\.?,?[-/ ]?|{_MONTH}\.? {_DAY},? )"
_TIME = r"(?:(?:,? |[T:])(\d\d?:\d\d.*))?"  # SAS puts a colon before it
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}$"
_YEAR_FIRST = rf"^(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}$"
_NAMED_MONTH = rf"(?i)^((?:{_DAY_AND_MONTH}|{_MONTH}[- ])\d{{4}}){_TIME}$"
_SHORT_YEAR = rf"^(?:\d\d?/\d\d?/|\d\d\.\d\d\.)\d\d{_TIME}$"
_ISO_DATE = r"^\d{4}-\d\d?-\d\d?"
_CLOCK = r"\d+:\d\d:\d\d(?:\.\d+)?"
_ISO_REPLACEMENTS = {"dmy": r"\3-\2-\1 \4", "mdy": r"\3-\1-\2 \4"}  # for `_YEAR_LAST`

DATE_PATTERN = "|".join(f"(?:{p})" for p in (_YEAR_FIRST, _YEAR_LAST, _SHORT_YEAR, _NAMED_MONTH))
# As pandas and Python write durations. A bare 12:30:00 is more often a time of day.
DURATION_PATTERN = rf"^(?:-?\d+ days?(?:,? \+?{_CLOCK})?)$"


def parse_durations(text: pa.Array) -> pd.Series:
    """Return timedeltas for strings such as "30 days", "1 days 12:00:00" or "36:00:00"."""
    is_valid = pc.match_substring_regex(text, f"{DURATION_PATTERN}|^{_CLOCK}$")
    durations = pd.to_timedelta(pc.if_else(is_valid, text, None).to_pandas(), errors="coerce")
    if (is_invalid := to_mask(text.is_valid()) & durations.isna().to_numpy()).any():
        raise InvalidValueError(
            is_invalid, "which is not a duration. Write it like '30 days' or '1 days 12:00:00'."
        )
    return durations


def infer_date_order(text: pa.Array) -> str | None:
    """Return "dmy" or "mdy", whichever gives more valid dates. In a tie, only dots mean "dmy"."""
    text = pc.filter(text, match_regex(text, _YEAR_LAST)).unique()
    dmy_count, mdy_count = (_parse_in_order(text, order).notna().sum() for order in ("dmy", "mdy"))
    if dmy_count != mdy_count:
        return "dmy" if dmy_count > mdy_count else "mdy"
    return "dmy" if dmy_count and match_regex(text, r"^\d+\.").all() else None


def parse_dates(text: pa.Array, order: str | None) -> pd.DatetimeIndex:
    """Return naive timestamps, in UTC if they have an offset. Raise an error for invalid ones."""
    dates = _parse_in_order(text, order or "dmy")
    if order is None and match_regex(text, _YEAR_LAST).any():
        month_first = _parse_in_order(text, "mdy")
        if (is_ambiguous := dates.notna() & month_first.notna() & (dates != month_first)).any():
            raise InvalidValueError(
                is_ambiguous,
                "which may have its day or its month first. Pass --date-order dmy or mdy.",
            )
        dates = dates.where(dates.notna(), month_first)
    if (is_invalid := to_mask(text.is_valid()) & dates.isna()).any():
        raise InvalidValueError(
            is_invalid,
            f"which is not a date{f' in the order {order}' if order else ''} with a four-digit "
            "year. Write it like 2024-01-31, or pass --date-order, --missing or --text.",
        )
    return dates


def _parse_in_order(text: pa.Array, order: str) -> pd.DatetimeIndex:
    """Return the timestamps, with NaT for invalid ones. Each distinct string is parsed once."""
    encoded = text.dictionary_encode()
    iso = pc.replace_substring_regex(encoded.dictionary, _YEAR_FIRST, r"\1-\2-\3 \4")
    iso = pc.replace_substring_regex(iso, _YEAR_LAST, _ISO_REPLACEMENTS[order])
    iso = pc.utf8_rtrim_whitespace(pc.replace_substring_regex(iso, _NAMED_MONTH, r"\1 \2"))
    texts = iso.to_pandas()
    dates = parse_timestamps(texts.where(match_regex(iso, _ISO_DATE)), "ISO8601")
    # "mixed" parses month names and AM or PM, but it would take a 13th month for a day.
    has_valid_date = parse_timestamps(texts.str.extract(f"({_ISO_DATE})")[0], "ISO8601").notna()
    needs_mixed = dates.isna() & (has_valid_date | match_regex(iso, _NAMED_MONTH))
    dates = dates.where(~needs_mixed, parse_timestamps(texts.where(needs_mixed), "mixed"))
    codes = encoded.indices.fill_null(-1).to_numpy()
    return pd.DatetimeIndex(dates.array.take(codes, allow_fill=True))
