"""A hash of a fitted model that is the same in every process.

A pickle's bytes would not do: they vary with object identity, set order, padding and timestamps.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import pandas as pd

from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter, read_spec
from whyso.models.adapters.introspection import get_package
from whyso.models.representation import UnsupportedModelError

_BOOSTER_PACKAGES = {"xgboost", "lightgbm", "catboost"}
_LIBRARY_TEXT = """category_encoders feature_engine imblearn interpret numpy optbinning pandas
    polars pyarrow scipy sklearn statsmodels whyso"""
LIBRARY_PACKAGES = frozenset(_LIBRARY_TEXT.split()) | _BOOSTER_PACKAGES
# Attributes that change no prediction: settings of a run, and its timings.
_IGNORED_PREFIXES = ("n_jobs", "verbose", "memory", "_sklearn_version", "_time_", "_skl_callback")


class UnhashableModelError(Exception):
    """No hash would cover the model. The message is a clause that gives the reason."""


def compute_model_hash(adapter: ModelAdapter, is_converted: bool) -> str:
    """Return the SHA-256 of a model's fitted values, preprocessing, input names, link and classes.

    With `is_converted`, the fitted values are those of its representation; otherwise they are all
    of the estimator's attributes. A library's code enters by its name only. Raises
    `UnhashableModelError` if the model runs any other code, or holds state that cannot be read.
    """
    hasher = _Hasher()
    try:
        hasher.update(adapter if is_converted else _list_stored_parts(adapter))
    except UnhashableModelError:
        raise
    except Exception as error:  # each library's `__reduce__` raises its own type
        raise UnhashableModelError("it holds state that cannot be read") from error
    return hasher.digest.hexdigest()


def _list_stored_parts(adapter: ModelAdapter) -> list[Any]:
    if get_package(type(adapter.model)) == "statsmodels":  # its results hold caches and data
        raise UnhashableModelError("whyso cannot tell its fitted values from its other state")
    return [adapter.model, adapter.classes]


def _list_converted_parts(adapter: ModelAdapter) -> list[Any]:
    """Return what determines the predictions of a model that has a representation."""
    parts = [read_spec(adapter), adapter.link.inverse_link, adapter.classes, adapter.input_names]
    wrapper: Any = adapter
    while wrapper is not None:
        design = getattr(wrapper.model, "model", None)  # of statsmodels
        parts += [getattr(design, name, None) for name in ("formula", "exog_names")]
        parts += [getattr(wrapper, "steps", None), getattr(wrapper.model, "support_", None)]
        parts += [getattr(wrapper.model, name, None) for name in ("best_threshold_", "threshold")]
        wrapper = getattr(wrapper, "inner", None)
    return [part for part in parts if part is not None]


class _Hasher:
    """Feeds a digest with an encoding of nested objects that depends only on their values."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._ancestor_ids: list[int] = []

    def update(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, int | float | complex | str | bytes | slice | range):
            self._write_text(repr(value))
        elif id(value) in self._ancestor_ids:
            self._write_text(f"ancestor {self._ancestor_ids.index(id(value))}")
        else:
            self._ancestor_ids.append(id(value))
            self._update_object(value)
            self._ancestor_ids.pop()

    def _write_text(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _update_object(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self._update_array(value)
        elif isinstance(value, list | tuple):
            self._write_text(f"sequence {len(value)}")
            for item in value:
                self.update(item)
        elif isinstance(value, set | frozenset):
            self.update(sorted(value, key=repr))
        elif isinstance(value, Mapping):
            self.update(sorted(value.items(), key=lambda item: repr(item[0])))
        else:
            self.update(_decompose_object(value))

    def _update_array(self, array: np.ndarray) -> None:
        if array.dtype.names:  # by field, since the padding between fields is arbitrary
            self.update({name: array[name] for name in array.dtype.names})
        elif array.dtype.kind in "OUT":
            self.update(array.tolist())
        else:
            self._write_text(f"array {array.dtype.str} {array.shape}")
            self.digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _decompose_object(value: Any) -> Any:
    """Return simpler objects that determine `value`."""
    if isinstance(value, ModelAdapter):
        return _list_converted_parts(value)
    if isinstance(value, pd.DataFrame):
        return value.index, list(value.items())
    if isinstance(value, pd.Series | pd.Index):
        return value.tolist(), value.index if isinstance(value, pd.Series) else None
    if isinstance(value, np.dtype | np.ufunc):
        return repr(value)
    if isinstance(value, type | BuiltinFunctionType):
        return _get_library_name(value)
    if isinstance(value, FunctionType):
        return _get_library_name(value), [cell.cell_contents for cell in value.__closure__ or ()]
    name = _get_library_name(type(value))
    if get_package(type(value)) in _BOOSTER_PACKAGES and hasattr(value, "predict"):
        try:
            return _list_converted_parts(create_adapter(value))
        except ValueError:  # an unfitted template, beside the fitted copy
            return name
        except UnsupportedModelError:
            pass
    if type(value).__name__ in ("KDTree", "BallTree"):  # whose state also counts their queries
        return name, np.asarray(value.data)
    if is_dataclass(value):
        return name, [getattr(value, field.name) for field in fields(value)]
    if isinstance(reduced := value.__reduce_ex__(4), str):
        return name, reduced
    parts: list[Any] = [*reduced, None]
    _, arguments, state, *iterators = parts
    if isinstance(state, dict):
        state = {k: v for k, v in state.items() if not str(k).startswith(_IGNORED_PREFIXES)}
    return name, arguments, state, [list(iterator) for iterator in iterators[:2] if iterator]


def _get_library_name(code: Any) -> str:
    """Return a class's or function's name, or raise `UnhashableModelError` unless a library's."""
    package = (code.__module__ or "builtins").partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "__main__"
    if not is_standard and package not in LIBRARY_PACKAGES | {"_loss"}:  # of scikit-learn
        raise UnhashableModelError("it runs code of its own, which stored values do not determine")
    return f"{package}.{code.__qualname__}"
