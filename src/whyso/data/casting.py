"""Casting a column of new rows to the reference's dtype, without changing any value."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from whyso.data.arrays import Floats
from whyso.data.dates import get_time_zone
from whyso.data.ordered_values import ValueType, convert_values, infer_value_type, to_plain

_NUMBER_TYPES = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
# By `ValueType`, or by the result of `pandas.api.types.infer_dtype`.
_KIND_BY_TYPE = {
    **dict.fromkeys(_NUMBER_TYPES, "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "dates"),
    "duration": "durations",
    "string": "text",
}


def cast_like(
    array: Any, template: Any, name: Hashable, argument: str, value_type: ValueType | None = None
) -> Any:
    """Return `array` in the dtype of `template`, or in a wider one if its values need that.

    Raises ValueError, naming the column and `argument`, if the two hold different kinds of values.
    """
    dtype = template.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if _has_same_levels(array, template):
            return array
        _require_kind(array, _infer_kind(dtype.categories), name, argument)
        return _to_categorical(array, dtype)
    if array.dtype == dtype and (dtype.kind != "O" or value_type is None):
        return array
    if value_type and dtype.kind != "m":
        _require_kind(array, _KIND_BY_TYPE[value_type], name, argument)
        return convert_values(array, value_type, template)

    _require_kind(array, _infer_kind(template), name, argument)
    if dtype.kind == array.dtype.kind == "M":
        _require_time_zone_like(array.dtype, dtype, name, argument)
    series = pd.Series(array, dtype=array.dtype)
    if dtype.kind in "biuf":
        floats = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if (dtype := find_lossless_dtype(dtype, floats)) is None:
            return floats
        if dtype.kind == "f" or series.dtype == object:
            series = series.where(series.notna(), np.nan)
    elif dtype == "datetime64[us]" and infer_value_type(array) in ("date", "datetime"):
        return to_plain(array, "datetime")  # pandas 2 casts through nanoseconds, which end in 2262
    cast = series.astype(dtype)
    return cast.to_numpy() if isinstance(dtype, np.dtype) else cast.array


def concatenate_columns(first: Any, second: Any) -> Any:
    """Return the concatenation of two arrays that are aligned to the same reference column."""
    if isinstance(first, pd.Categorical):
        # Aligned columns share their leading levels, and one may have unseen levels after them.
        widest = max(first.dtype, second.dtype, key=lambda dtype: len(dtype.categories))
        codes = np.concatenate([first.codes, second.codes])
        return pd.Categorical.from_codes(codes, dtype=widest, validate=False)
    parts = [pd.Series(part, dtype=part.dtype, copy=False) for part in (first, second)]
    return pd.concat(parts, ignore_index=True).array


def get_storage_dtype(dtype: Any) -> Any:
    """Return the NumPy dtype of the values in a nullable, Arrow, sparse or NumPy `dtype`."""
    return getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))


def round_floats(values: Any, dtype: Any) -> Floats:
    """Return `values` as a float `dtype` stores them; unchanged beyond its range, or for others."""
    storage, floats = get_storage_dtype(dtype), np.asarray(values, np.float64)
    if storage.kind != "f" or storage == np.float64:
        return floats
    with np.errstate(over="ignore"):
        rounded = floats.astype(storage).astype(np.float64)
    return np.where(np.isinf(rounded), floats, rounded)


def can_store_exactly(dtype: Any, floats: Any) -> bool:
    """Return whether `dtype` can store `floats` without changing any."""
    if not isinstance(dtype, np.dtype):
        floats = floats[~np.isnan(floats)]
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array_equal(floats.astype(get_storage_dtype(dtype)), floats, equal_nan=True)


def find_lossless_dtype(dtype: Any, floats: Any) -> Any:
    """Return `dtype` if it can store `floats`, else int64 if it is an integer dtype and that can.

    Otherwise return None. Integers stay integers, since a model may format 300.0 unlike 300.
    """
    if can_store_exactly(dtype, floats):
        return dtype
    if dtype.kind not in "iu":
        return None
    extension_name = "int64[pyarrow]" if isinstance(dtype, pd.ArrowDtype) else "Int64"
    wide = dtypes.pandas_dtype(extension_name if hasattr(dtype, "numpy_dtype") else "int64")
    return wide if can_store_exactly(wide, floats) else None


def _require_time_zone_like(dtype: Any, expected: Any, name: Hashable, argument: str) -> None:
    """Raise ValueError if only one of the two date dtypes has a time zone."""
    if (get_time_zone(dtype) is None) != (get_time_zone(expected) is None):
        raise ValueError(
            f"Column {name!r} is {dtype} in `{argument}` but {expected} in `data`, and only one "
            "has a time zone. Add or remove it with .dt.tz_localize."
        )


def _has_same_levels(array: Any, template: Any) -> bool:
    # Unordered dtypes compare equal even if their levels are in different orders.
    return array.dtype is template.dtype or (
        isinstance(array, pd.Categorical)
        and array.ordered == template.ordered
        and array.categories.equals(template.categories)
    )


def _to_categorical(array: Any, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """Return `array` with the levels of `dtype`, followed by any levels that `dtype` lacks."""
    codes, levels = pd.factorize(array)
    levels = pd.Index(np.asarray(levels, dtype=object).tolist())
    unseen = levels[~levels.isin(dtype.categories)]
    if len(unseen):
        known_count = len(dtype.categories)
        is_categorical = isinstance(array, pd.Categorical)
        if is_categorical and array.categories[:known_count].equals(dtype.categories):
            unseen = array.categories[known_count:]  # keeps the codes, which a model may read
        dtype = pd.CategoricalDtype(dtype.categories.append(unseen), dtype.ordered)
    recoded = np.append(dtype.categories.get_indexer(levels), -1)[codes]
    return pd.Categorical.from_codes(recoded, dtype=dtype, validate=False)


def _infer_kind(array: Any) -> str | None:
    """Return "numbers", "dates", "durations" or "text"; None for mixed or all-missing values."""
    if isinstance(array, pd.Categorical):
        array = array.categories
    if pd.isna(array).all():
        return None
    return _KIND_BY_TYPE.get(infer_value_type(array) or dtypes.infer_dtype(array, skipna=True))


def _require_kind(array: Any, expected: str | None, name: Hashable, argument: str) -> None:
    actual = _infer_kind(array)
    if actual == expected or expected is None:
        return
    if actual is None and (expected == "text" or pd.isna(array).all()):
        return
    raise ValueError(
        f"Column {name!r} holds {actual or 'mixed values'} in `{argument}` but {expected} in "
        "`data`. Convert it, so that both mean the same to the model."
    )
