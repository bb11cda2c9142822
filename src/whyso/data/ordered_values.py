"""Conversion of decimal, date and duration objects to plain NumPy arrays and back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from whyso.data.arrays import Array

ValueType: TypeAlias = Literal["decimal", "date", "datetime", "duration"]

_DAY = np.timedelta64(1, "D")
_MICROSECONDS_PER_DAY = 86_400e6


def infer_value_type(array: Any) -> ValueType | None:
    """Return the type of a column's values, or None for labels, numbers and plain timestamps."""
    if array.dtype.kind == "m":
        return "duration"
    if isinstance(array.dtype, pd.ArrowDtype):
        arrow_type = array.dtype.pyarrow_dtype
        if pa.types.is_decimal(arrow_type):
            return "decimal"
        return "date" if pa.types.is_date(arrow_type) else None
    if array.dtype != object or infer_dtype(array) == "string":
        return None
    present = array[~pd.isna(array)]
    types = set(map(type, present))
    if Decimal in types and all(issubclass(t, Decimal | int | float | np.number) for t in types):
        return "decimal"  # `fillna(0)` puts an int among them
    if types and all(issubclass(t, timedelta) for t in types):
        return "duration"
    if types and all(issubclass(t, date) for t in types):
        if any(getattr(value, "tzinfo", None) for value in present):
            return None
        return "datetime" if any(issubclass(t, datetime) for t in types) else "date"
    return None


def to_plain(array: Any, value_type: ValueType) -> Array:
    """Return float64 for decimals, float64 days for durations, and datetime64 for dates."""
    if value_type == "decimal":
        return np.asarray(pd.Series(array, dtype=object).to_numpy(np.float64, na_value=np.nan))
    if value_type == "duration":
        if isinstance(array.dtype, pd.ArrowDtype):  # which pandas 2.1 would convert to objects
            array = pa.array(array).to_numpy(zero_copy_only=False)
        return np.asarray(pd.to_timedelta(array).to_numpy() / _DAY)
    codes, distinct = pd.factorize(array)
    return np.array([*distinct.tolist(), None], "datetime64[us]")[codes]


def find_decimal_step(array: Any) -> Decimal:
    """Return the unit of the last digit of a decimal column, such as 0.01."""
    if isinstance(array.dtype, pd.ArrowDtype):
        return Decimal(1).scaleb(-array.dtype.pyarrow_dtype.scale)
    first = next((v for v in array if isinstance(v, Decimal) and v.is_finite()), Decimal(1))
    return Decimal(1).scaleb(int(first.as_tuple().exponent))


def from_plain(
    values: Array, value_type: ValueType, template: Any, step: Decimal, is_fixed_scale: bool
) -> Any:
    """Return the inverse of `to_plain`, in the dtype of `template`.

    Decimals end at the digit `step`. Unless `is_fixed_scale`, they keep any further digits.
    """
    if value_type == "decimal":
        is_fixed_scale = is_fixed_scale or isinstance(template.dtype, pd.ArrowDtype)
        objects = map_distinct(lambda value: _to_decimal(value, step, is_fixed_scale), values)
    elif value_type == "duration":
        durations = np.rint(values * _MICROSECONDS_PER_DAY).astype("timedelta64[us]")
        if template.dtype != object:
            unit = np.datetime_data(getattr(template.dtype, "numpy_dtype", template.dtype))[0]
            return _store_like(pd.Series(durations).dt.round(unit), template)
        objects = durations.astype(object)
    else:
        objects = values.astype("datetime64[D]" if value_type == "date" else "datetime64[us]")
    return _store_like(pd.Series(objects.astype(object), dtype=object), template)


def convert_values(array: Any, value_type: ValueType, template: Any) -> Any:
    """Return new rows' numbers, timestamps or durations as the objects that `template` holds.

    No value changes: a timestamp with a time of day stays one.
    """

    def convert_value(value: Any) -> Any:
        if value_type == "decimal":
            return Decimal(str(int(value) if isinstance(value, bool | np.bool_) else value))
        if value_type == "duration":
            return pd.Timedelta(value).to_pytimedelta()
        timestamp = pd.Timestamp(value)
        is_date = value_type == "date" and timestamp == timestamp.normalize()
        return timestamp.date() if is_date else timestamp.to_pydatetime()

    is_converted = array.dtype == object and infer_value_type(array) == value_type
    objects = array if is_converted else map_distinct(convert_value, array)
    return _store_like(pd.Series(objects, dtype=object), template)


def parse_values(text: Any, value_type: ValueType) -> Array:
    """Return the objects whose `str` the column holds."""
    parsers: dict[ValueType, Callable[[str], Any]] = {"decimal": Decimal, "duration": pd.Timedelta}
    return map_distinct(parsers.get(value_type, pd.Timestamp), text)


def map_distinct(function: Callable[[Any], Any], array: Any) -> Array:
    """Return an object array of `function` of each value, with None for a missing one."""
    codes, distinct = pd.factorize(pd.Series(array, dtype=array.dtype))
    return np.array([*map(function, distinct.array), None], object)[codes]


def _to_decimal(value: float, step: Decimal, is_fixed_scale: bool) -> Decimal:
    exact = Decimal(repr(float(value)))
    with suppress(InvalidOperation):  # infinite, or of more digits than the context has
        rounded = exact.quantize(step)
        if is_fixed_scale or rounded == exact:
            return rounded
    return exact


def _store_like(series: pd.Series, template: Any) -> Any:
    """Return the values in `template`'s dtype, or as they are if that would change one."""
    if template.dtype != object:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            cast = series.astype(template.dtype)
            if (cast.astype(object) == series.astype(object))[series.notna()].all():
                return cast.to_numpy() if isinstance(template.dtype, np.dtype) else cast.array
    return series.to_numpy()
