"""Parsing dates. pandas 2 parses arrays to nanoseconds, which cannot hold 9999-12-31."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[ T])")


def parse_iso_dates(column: pd.Series) -> pd.Series | None:
    """Return naive dates, in UTC if they have offsets; None unless every value is ISO 8601 text."""
    values = column.dropna()
    if not (len(values) and isinstance(values.iloc[0], str) and _ISO_DATE.match(values.iloc[0])):
        return None
    dates = parse_timestamps(column.astype(object), "ISO8601")
    return dates if dates.count() == len(values) else None


def parse_timestamps(texts: pd.Series, date_format: str) -> pd.Series:
    """Return naive microsecond timestamps, in UTC if they have offsets; NaT for invalid `texts`."""
    parsed = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    dates = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    is_unparsed = np.isnat(dates) & texts.notna().to_numpy()
    codes, distinct = pd.factorize(texts[is_unparsed])
    dates[is_unparsed] = np.array(list(map(_parse_distant_date, distinct)), dates.dtype)[codes]
    return pd.Series(dates, texts.index, name=texts.name)


def _parse_distant_date(text: Any) -> np.datetime64 | None:
    """Return the UTC time of ISO 8601 text in any year, or None for anything else."""
    try:
        return pd.Timestamp(datetime.fromisoformat(text)).to_datetime64()
    except (TypeError, ValueError):
        return None


def get_time_zone(dtype: Any) -> Any:
    """Return the time zone of a pandas or Arrow-backed `dtype`, or None if it has none."""
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)


def parse_local_date(value: Any, dtype: Any) -> np.datetime64:
    """Return a user's date as a naive time in the zone of `dtype`, or NaT for None.

    Raises TypeError or ValueError if `value` is not a date.
    """
    if isinstance(value, int | float | np.integer | np.floating):
        raise TypeError("pandas would take a number for nanoseconds since 1970")
    timestamp = pd.Timestamp(value)
    if timestamp is pd.NaT:
        return np.datetime64("NaT", "us")
    if timestamp.tz is not None:
        timestamp = timestamp.tz_convert(get_time_zone(dtype)).tz_localize(None)
    return np.datetime64(timestamp.to_datetime64(), "ns" if timestamp.nanosecond else "us")
