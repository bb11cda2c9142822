"""How values of Python, NumPy, pandas, SciPy and Arrow split into simpler ones, and join again.

The tags and the order of each codec's parts belong to the file format.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.api.types import pandas_dtype
from pandas.tseries.frequencies import to_offset
from scipy import sparse

from whyso.data.validation import restore_object_array
from whyso.runtime.version import parse_version
from whyso.storage.frequencies import translate_frequency

_PANDAS_VERSION = parse_version(pd.__version__)


class Codec(NamedTuple):
    """`join(*split(value))` equals `value`, for any instance of `cls`."""

    cls: Any
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def _create_text_codec(cls: type) -> Codec:
    return Codec(cls, lambda value: [str(value)], cls)


def _create_attribute_codec(cls: type, names: str, join: Any = None) -> Codec:
    return Codec(cls, lambda value: [getattr(value, name) for name in names.split()], join or cls)


def _create_string_dtype(storage: str, na_value: Any) -> Any:
    """Return the dtype. Before pandas 2.3, text whose missing value is NaN is held as objects."""
    if na_value is pd.NA:
        return pd.StringDtype(storage)
    return pd.StringDtype(storage, na_value) if _PANDAS_VERSION >= (2, 3) else np.dtype(object)


def _join_extension_array(dtype: Any, table: pa.Table) -> Any:
    if isinstance(dtype, np.dtype):  # from `_create_string_dtype`
        return table[0].to_pandas().to_numpy(object, na_value=np.nan)
    needs_small_strings = isinstance(dtype, pd.StringDtype) and _PANDAS_VERSION < (2, 2)
    return dtype.__from_arrow__(table[0].cast(pa.string()) if needs_small_strings else table[0])


def _create_csr_codec(cls: type) -> Codec:
    def join_matrix(data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
        matrix = cls((data, indices, indptr), shape=shape)
        matrix.check_format(full_check=True)
        return matrix

    return _create_attribute_codec(cls, "data indices indptr shape", join_matrix)


def _split_function(function: Any) -> list[Any]:
    if function is not restore_object_array:
        raise TypeError("A function cannot be stored.")
    return []


def _split_named_dtype(dtype: Any) -> list[str]:
    if not type(dtype).__module__.startswith(("numpy", "pandas")):
        raise TypeError("A third-party dtype cannot be stored.")
    return [str(dtype)]


def _join_named_dtype(name: str) -> Any:
    if frequency := re.fullmatch(r"period\[(.+)\]", name):
        return pd.PeriodDtype(translate_frequency(frequency[1], True))
    return pandas_dtype(name)


def _split_object_array(array: Any) -> list[Any]:
    if type(array) is not np.ndarray or array.dtype != object:
        raise TypeError("A subclass of ndarray, or a structured array, cannot be stored.")
    return [array.shape, array.ravel().tolist()]


def _split_extension_array(array: Any) -> list[Any]:
    column = pa.array(array)
    # The copy omits other rows in a slice's buffers, and former values under the null mask.
    column = column.take(np.arange(len(column)))
    return [array.dtype, pa.table({"values": column})]


def _get_array(values: pd.Index | pd.Series) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _split_index(index: Any) -> list[Any]:
    frequency = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    is_named = frequency and to_offset(frequency) == index.freq  # not so with custom holidays
    return [_get_array(index), index.name, frequency if is_named else None]


def _join_index(values: Any, name: Any, frequency: str | None) -> Any:
    index: Any = pd.Index(values, values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=translate_frequency(frequency, False)) if frequency else index


def _split_multi_index(index: Any) -> list[Any]:
    index = index.remove_unused_levels()  # a slice keeps the labels of every row of its parent
    return [list(index.levels), list(index.codes), list(index.names)]


def _join_frame(index: pd.Index, columns: pd.Index, *arrays: Any) -> pd.DataFrame:
    if any(len(array) != len(index) for array in arrays):
        raise ValueError(f"a frame states {len(index):,} rows, which its columns do not have")
    series = {j: pd.Series(array, dtype=array.dtype) for j, array in enumerate(arrays)}
    frame = pd.DataFrame(series, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(columns, axis=1)


def _replace_pytz(zone: Any) -> Any:
    """Return a named pytz zone, which pandas 2 creates, as a `ZoneInfo`; any other as it is.

    In the constructor of a `datetime`, a pytz zone has the offset of its first era, such as +00:09.
    """
    return ZoneInfo(zone.zone) if getattr(zone, "zone", None) else zone


def _create_time_codec(cls: type, *date_names: str) -> Codec:
    names = *date_names, "hour", "minute", "second", "microsecond", "tzinfo", "fold"

    def split_time(value: Any) -> list[Any]:
        zone = _replace_pytz(value.tzinfo)
        if date_names and zone is not value.tzinfo:
            value = value.astimezone(zone)  # sets `fold`, which pytz does not use
        return [getattr(value, name) for name in names]

    def join_time(*parts: Any) -> Any:
        return cls(*parts[:-2], _replace_pytz(parts[-2]), fold=parts[-1])

    return Codec(cls, split_time, join_time)


# A value takes the first codec that matches, so a subclass precedes its base.
CODECS: dict[str, Codec] = {
    "numpy_scalar": Codec(
        np.generic,
        lambda value: [np.asarray(value).dtype.str, np.asarray(value).tobytes().hex()],
        lambda dtype, digits: np.frombuffer(bytes.fromhex(digits), dtype)[0],
    ),
    "tuple": Codec(tuple, iter, lambda *items: items),
    "dict": Codec(Mapping, lambda mapping: map(list, mapping.items()), lambda *pairs: dict(pairs)),
    "set": Codec(set, iter, lambda *items: set(items)),
    "frozenset": Codec(frozenset, iter, lambda *items: frozenset(items)),
    "float": Codec(float, lambda value: [float.hex(value)], float.fromhex),
    "bytes": Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": _create_text_codec(Decimal),
    "uuid": _create_text_codec(UUID),
    "path": _create_text_codec(Path),
    "na": Codec(type(pd.NA), lambda _: [], lambda: pd.NA),
    "nat": Codec(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": _create_attribute_codec(
        pd.Timestamp,
        "asm8 tz",
        lambda utc, zone: pd.Timestamp(utc, tz="UTC").tz_convert(zone),
    ),
    "duration": _create_attribute_codec(pd.Timedelta, "asm8"),
    "period": _create_attribute_codec(
        pd.Period,
        "ordinal freqstr",
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=translate_frequency(freq, True)),
    ),
    "interval": _create_attribute_codec(pd.Interval, "left right closed"),
    "datetime": _create_time_codec(dt.datetime, "year", "month", "day"),
    "date": _create_attribute_codec(dt.date, "year month day"),
    "time": _create_time_codec(dt.time),
    "timedelta": _create_attribute_codec(dt.timedelta, "days seconds microseconds"),
    "time_zone": Codec(
        dt.tzinfo,
        lambda zone: [pa.timestamp("s", zone).tz],
        lambda name: pd.DatetimeTZDtype(tz=name).tz,
    ),
    "arrow_schema": Codec(
        pa.Schema, lambda schema: [pa.Table.from_batches([], schema)], lambda table: table.schema
    ),
    "categorical_dtype": _create_attribute_codec(pd.CategoricalDtype, "categories ordered"),
    "time_zone_dtype": _create_attribute_codec(pd.DatetimeTZDtype, "unit tz"),
    "sparse_dtype": _create_attribute_codec(pd.SparseDtype, "subtype fill_value"),
    "string_dtype": _create_attribute_codec(
        pd.StringDtype, "storage na_value", _create_string_dtype
    ),
    "arrow_dtype": Codec(
        pd.ArrowDtype,
        lambda dtype: [pa.schema({"values": dtype.pyarrow_dtype})],
        lambda schema: pd.ArrowDtype(schema.types[0]),
    ),
    "dtype": Codec((np.dtype, ExtensionDtype), _split_named_dtype, _join_named_dtype),
    "object_array": Codec(
        np.ndarray,
        _split_object_array,
        lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    ),
    "categorical": _create_attribute_codec(
        pd.Categorical, "codes dtype", lambda codes, d: pd.Categorical.from_codes(codes, dtype=d)
    ),
    "sparse_array": Codec(
        pd.arrays.SparseArray, lambda array: [np.asarray(array), array.dtype], pd.array
    ),
    "extension_array": Codec(ExtensionArray, _split_extension_array, _join_extension_array),
    "range_index": _create_attribute_codec(
        pd.RangeIndex,
        "start stop step name",
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi_index": Codec(
        pd.MultiIndex,
        _split_multi_index,
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Codec(pd.Index, _split_index, _join_index),
    "frame": Codec(
        pd.DataFrame,
        lambda frame: [frame.index, frame.columns, *(_get_array(c) for _, c in frame.items())],
        _join_frame,
    ),
    "csr_matrix": _create_csr_codec(sparse.csr_matrix),
    "csr_array": _create_csr_codec(sparse.csr_array),
    "object_array_restorer": Codec(FunctionType, _split_function, lambda: restore_object_array),
}


@cache
def find_codec_tag(cls: type) -> str | None:
    """Return the tag of the codec for instances of `cls`, or None if there is none."""
    return next((tag for tag, codec in CODECS.items() if issubclass(cls, codec.cls)), None)
