"""Conversions in the default Pipelines. Saved Pipelines refer to them by name."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

MISSING_LEVEL = "\N{EMPTY SET} missing"
MAX_MAGNITUDE = float(np.finfo(np.float32).max)  # scikit-learn's trees reject larger values


def as_text(frame: pd.DataFrame) -> Any:
    """Return an object array of strings, with `MISSING_LEVEL` for missing values."""
    return np.frompyfunc(str, 1, 1)(frame.astype(object).to_numpy(na_value=MISSING_LEVEL))


def as_numbers(frame: pd.DataFrame) -> Any:
    """Return a float array, with NaN for missing values and those beyond float32's range."""
    values = frame.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)


as_numbers.keeps_numbers = True  # type: ignore[attr-defined]  # so that proofs pass through it


def as_days(frame: pd.DataFrame) -> Any:
    """Return a float array of durations in days, and of dates in days since 1970."""
    days = frame.copy()
    for name in frame.columns:
        days[name] = _convert_to_days(frame[name])
    return days.to_numpy(dtype=float, na_value=np.nan)


def _convert_to_days(times: Any) -> Any:
    """Return a column in days, using only arithmetic and `map`, which column lineage can trace."""
    dtype = times.dtype
    if not isinstance(dtype, np.dtype | pd.DatetimeTZDtype) or dtype.kind not in "mM":
        return times.astype(object).map(_convert_value_to_days)
    if dtype.kind == "M":
        times = times - pd.Timestamp("1970-01-01", tz="UTC" if hasattr(dtype, "tz") else None)
    return times / np.timedelta64(1, "D")


def _convert_value_to_days(time: Any) -> float:
    if pd.isna(time):
        return np.nan
    if isinstance(time, timedelta):
        return time.total_seconds() / 86_400
    return float(pd.Timestamp(time).timestamp() / 86_400)
