"""Column lineage of custom code, by tracing.

The code runs on a proxy for its table, which exposes names and dtypes but never a value. The proxy
allows only elementwise operations, and records the source columns of each result. Any other
operation invalidates the trace, even if the code catches the error. So does an operation in a
function with an error handler, since another row's value may raise, and code that selects other
columns when a numeric dtype changes.
"""

from __future__ import annotations

import dis
import inspect
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

Sources: TypeAlias = list[frozenset[int]]  # for each column, the indices of its source columns
Function: TypeAlias = Callable[..., Any]

LIBRARY_PACKAGES = {"whyso", "sklearn", "numpy", "pandas"}
METADATA_ATTRIBUTES = {"columns", "dtype", "dtypes", "index", "name", "ndim", "shape"}
ELEMENTWISE_METHODS = {
    *("abs", "astype", "between", "clip", "copy", "fillna", "isin", "isna", "isnull", "map"),
    *("mask", "notna", "notnull", "replace", "round", "to_numpy", "where"),
}
ELEMENTWISE_FUNCTIONS = {np.clip, np.copy, np.nan_to_num, np.round, np.where}
DATETIME_FIELDS = {
    *("year", "quarter", "month", "day", "hour", "minute", "second", "microsecond", "nanosecond"),
    *("day_of_week", "dayofweek", "weekday", "day_of_year", "dayofyear", "date", "time"),
    *("days_in_month", "daysinmonth", "is_leap_year", "is_month_start", "is_month_end"),
    *("is_quarter_start", "is_quarter_end", "is_year_start", "is_year_end"),
    *("days", "seconds", "microseconds", "nanoseconds"),
}
DATETIME_METHODS = {
    *("ceil", "day_name", "floor", "isocalendar", "month_name", "normalize", "round"),
    *("strftime", "total_seconds", "tz_convert", "tz_localize"),
}
SELECTOR_METHODS = {"drop", "select_dtypes"}
NON_ELEMENTWISE_KEYWORDS = {"axis", "level", "limit", "method", "out"}
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")
VALUE_ACCESSORS = ("array", "bool", "float", "hash", "reduce_ex", "repr", "setattr", "str")


def trace_columns(function: Callable[[Any], Any], data: Any) -> Sources | None:
    """Return the source columns of each column of `function(data)`; None if tracing fails."""
    if type(data) not in (pd.DataFrame, np.ndarray) or data.ndim != 2:
        return None
    sources = _trace_once(function, data)
    if sources is None or type(data) is not pd.DataFrame:
        return sources
    # Later rows may have other numeric dtypes. The next step rejects a different column count.
    numeric = [name for name, dtype in data.dtypes.items() if dtype.kind in "iuf"]
    for dtype in (np.float64, np.int64):
        recast = data.head(2).copy()
        recast[numeric] = np.ones((len(recast), len(numeric)), dtype)
        retraced = _trace_once(function, recast)
        if retraced is not None and len(retraced) == len(sources) and retraced != sources:
            return None
    return sources


def _trace_once(function: Callable[[Any], Any], data: Any) -> Sources | None:
    errors: list[str] = []
    try:
        sources = [frozenset({j}) for j in range(data.shape[1])]
        result = function(TracingProxy(data.copy(), sources, errors))
        if errors or type(result) is not TracingProxy:
            return None
        # `type()` distinguishes the proxy from a table, so the code may have taken another branch.
        is_equal = pd.DataFrame(result._wrapped).equals(pd.DataFrame(function(data.copy())))
    except Exception:  # custom code can raise any exception on a proxy
        return None
    return result._sources if is_equal else None


def _can_catch_errors() -> bool:
    """Return whether any custom function on the traced call stack has an error handler."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _trace_once.__code__:
        is_library = frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARY_PACKAGES
        if not is_library and _has_error_handler(frame.f_code):
            return True
        frame = frame.f_back
    return False


@lru_cache(maxsize=256)
def _has_error_handler(code: CodeType) -> bool:
    """Return whether `code` has a `try` or uses `suppress`. A `with` also compiles to a handler."""
    counts = Counter(instruction.opname for instruction in dis.get_instructions(code))
    return counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"] or "suppress" in code.co_names


class TracingProxy:
    """A proxy for a frame, a Series or an array, with the source columns of each of its columns."""

    _wrapped: Any
    _sources: Sources
    _errors: list[str]

    def __init__(self, wrapped: Any, sources: Sources, errors: list[str]) -> None:
        vars(self).update(_wrapped=wrapped, _sources=sources, _errors=errors)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance` treats it as the wrapped table
        return type(self._wrapped)

    def _reject_trace(self, operation: str) -> NoReturn:
        self._errors.append(operation)
        raise TypeError(f"whyso cannot trace columns through {operation}")

    @property
    def _is_frame(self) -> bool:
        return type(self._wrapped) is pd.DataFrame

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._wrapped, name) or name in METADATA_ATTRIBUTES:
            return getattr(self._wrapped, name)  # if absent, this raises the table's AttributeError
        if name == "values":
            return self._apply_elementwise(np.array, self)
        if name == "dt" and not self._is_frame:
            return DatetimeProxy(self)
        if name in ELEMENTWISE_METHODS or (name == "apply" and self._wrapped.ndim == 1):
            return partial(self._call_method, name)
        if self._is_frame and name in SELECTOR_METHODS:
            return partial(self._call_selector, name)
        if self._is_frame and name == "assign":
            return self._assign_columns
        if self._is_frame and not hasattr(pd.DataFrame, name):
            return self[name]
        return self._reject_trace(name)

    def __len__(self) -> int:
        return len(self._wrapped)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._wrapped.columns) if self._is_frame else self._reject_trace("iteration")

    def __getitem__(self, key: Any) -> TracingProxy:
        width = len(self._sources)
        if self._is_frame and not _contains_proxy(key) and not callable(key):
            return self._wrap_columns(self._wrapped[key])
        is_columns = type(key) is tuple and len(key) == 2 and not _contains_proxy(key)
        if type(self._wrapped) is np.ndarray and is_columns and repr(key[0]) == repr(slice(None)):
            selected = np.atleast_1d(np.arange(width)[key[1]])
            if selected.ndim == 1:
                sources = [self._sources[j] for j in selected]
                return TracingProxy(self._wrapped[key], sources, self._errors)
        return self._reject_trace("indexing")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._is_frame or type(key) not in (str, list, pd.Index) or _contains_proxy(key):
            self._reject_trace("assignment")
        names = [key] if type(key) is str else list(key)
        if type(value) is TracingProxy:
            value, sources = value._wrapped, value._sources
        else:
            sources = [frozenset()] * len(names)
        if len(sources) != len(names) or not all(isinstance(name, str) for name in names):
            self._reject_trace("assignment")
        by_name = self._get_sources_by_name() | dict(zip(names, sources, strict=True))
        self._wrapped[key] = value
        vars(self)["_sources"] = [by_name[name] for name in self._wrapped.columns]

    def _get_sources_by_name(self) -> dict[Any, frozenset[int]]:
        if not self._wrapped.columns.is_unique:
            self._reject_trace("columns that share a name")
        return dict(zip(self._wrapped.columns, self._sources, strict=True))

    def _wrap_columns(self, selected: Any) -> TracingProxy:
        """Return a proxy for `selected`, which must be whole columns of this frame."""
        if selected is None or not selected.index.equals(self._wrapped.index):
            self._reject_trace("row selection")
        by_name = self._get_sources_by_name()
        names = selected.columns if selected.ndim == 2 else [selected.name]
        return TracingProxy(selected, [by_name[name] for name in names], self._errors)

    def _call_selector(self, method: str, *args: Any, **options: Any) -> TracingProxy:
        if options.get("inplace"):
            self._reject_trace(method)
        return self._wrap_columns(getattr(self._wrapped, method)(*args, **options))

    def _assign_columns(self, **columns: Any) -> TracingProxy:
        result = TracingProxy(self._wrapped.copy(), self._sources, self._errors)
        for name, value in columns.items():
            result[name] = value(result) if callable(value) else value
        return result

    def _call_method(self, name: str, *args: Any, **options: Any) -> Any:
        # `map` and `apply` call a function on one element; the others would pass it the table.
        functions = [a for a in (*args, *options.values()) if callable(a)]
        if functions and name not in ("map", "apply", "astype", "to_numpy"):
            self._reject_trace(name)
        if len(args) > (1 if name == "round" else 2):  # the next is an axis or an output array
            self._reject_trace(name)
        if options.get("inplace"):
            return self._apply_inplace(getattr(self._wrapped, name), *args, **options)
        return self._apply_elementwise(getattr(type(self._wrapped), name), self, *args, **options)

    def _apply_inplace(self, function: Function, *args: Any, **options: Any) -> TracingProxy:
        if _can_catch_errors():
            self._reject_trace("an error handler")
        if _contains_proxy([*args, *options.values()]):
            self._reject_trace("writing one column into another")  # others may share its memory
        function(*args, **options)
        return self

    def _apply_elementwise(self, function: Function, *args: Any, **options: Any) -> TracingProxy:
        operands = [a for a in (*args, *options.values()) if type(a) is TracingProxy]
        if options.keys() & NON_ELEMENTWISE_KEYWORDS:
            self._reject_trace("an operation across elements")
        if _can_catch_errors():
            self._reject_trace("an error handler")
        unwrapped_options = {key: _unwrap_proxy(value) for key, value in options.items()}
        result = function(*map(_unwrap_proxy, args), **unwrapped_options)
        tables = [result, *(operand._wrapped for operand in operands)]
        names = {tuple(table.columns) for table in tables if type(table) is pd.DataFrame}
        shapes = {getattr(table, "shape", None) for table in tables}
        if len(names) > 1 or len(shapes) > 1:
            self._reject_trace("an operation that aligns or broadcasts columns")
        by_column = zip(*(operand._sources for operand in operands), strict=True)
        return TracingProxy(result, [frozenset().union(*sets) for sets in by_column], self._errors)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature is not None:
            self._reject_trace(ufunc.__name__)
        return self._apply_elementwise(ufunc, *args, **options)

    def __array_function__(self, function: Any, _: Any, args: Sequence[Any], options: Any) -> Any:
        # A further positional argument would be an output array.
        if function not in ELEMENTWISE_FUNCTIONS or len(args) > (2 if function is np.round else 3):
            self._reject_trace(function.__name__)
        return self._apply_elementwise(function, *args, **options)


class DatetimeProxy:
    """The `.dt` accessor of a traced Series."""

    def __init__(self, series: TracingProxy) -> None:
        self._series = series

    def __getattr__(self, name: str) -> Any:
        series = self._series
        if name in DATETIME_FIELDS:
            return series._apply_elementwise(lambda values: getattr(values.dt, name), series)
        if name in DATETIME_METHODS:
            return partial(self._call_method, name)
        return series._reject_trace(f"dt.{name}")

    def _call_method(self, name: str, *args: Any, **options: Any) -> TracingProxy:
        series = self._series
        # `ambiguous`, the second argument, may infer a time zone's offset from adjacent rows.
        if len(args) > 1 or "ambiguous" in options or _contains_proxy([*args, *options.values()]):
            series._reject_trace(f"dt.{name}")
        if _can_catch_errors():
            series._reject_trace("an error handler")
        result = getattr(series._wrapped.dt, name)(*args, **options)
        column_count = result.shape[1] if result.ndim == 2 else 1
        return TracingProxy(result, series._sources * column_count, series._errors)


def _unwrap_proxy(value: Any) -> Any:
    return value._wrapped if type(value) is TracingProxy else value


def _contains_proxy(key: Any) -> bool:
    return TracingProxy in map(type, key if type(key) in (list, tuple) else [key])


def _define_method(name: str, method: Function) -> None:
    setattr(TracingProxy, f"__{name}__", method)


def _define_operator(name: str) -> None:
    apply = getattr(operator, f"__{name}__")
    _define_method(name, lambda self, *other: self._apply_elementwise(apply, self, *other))
    if name in ARITHMETIC:
        update = getattr(operator, f"__i{name}__")
        _define_method(f"r{name}", lambda self, other: self._apply_elementwise(apply, other, self))
        _define_method(
            f"i{name}", lambda self, other: self._apply_inplace(update, self._wrapped, other)
        )


for _name in (*ARITHMETIC, *OTHER_OPERATORS):
    _define_operator(_name)
for _name in VALUE_ACCESSORS:
    _define_method(_name, lambda self, *_, **__: self._reject_trace("access to the values"))
