"""Settings as JSON values, which are equal in any process if and only if the settings are."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import joblib
import numpy as np

from whyso.results.json_values import to_json_value
from whyso.studies.trials.fitting import BUILT_IN_MODELS
from whyso.studies.trials.settings import Settings

PROTOCOL_VERSION = 1  # increment it with any change to the code that alters a trial's results


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as they are stored in the first line of a trials file."""
    models = {
        name: BUILT_IN_MODELS[model] if isinstance(model, str) else model
        for name, model in settings.models.items()
    }
    return {
        "protocol": PROTOCOL_VERSION,
        "seed": settings.seed,
        **{name: list(bounds) for name, bounds in settings.ranges.items()},
        "models": _serialize_value(models),
        "explainers": list(settings.explainers),
        "explained_rows": settings.explained_rows,
        "reference_rows": settings.reference_rows,
    }


def list_differences(saved: Any, given: Any, prefix: str = "") -> list[str]:
    """Return a clause for each difference between two serialized settings, by its dotted path."""
    if isinstance(saved, dict) and isinstance(given, dict):
        if saved.keys() == given.keys():
            nested = (list_differences(saved[key], given[key], f"{prefix}.{key}") for key in saved)
            return [clause for clauses in nested for clause in clauses]
        saved, given = list(saved), list(given)
    elif _is_nested_list(saved) and _is_nested_list(given) and len(saved) == len(given):
        return list_differences(dict(enumerate(saved)), dict(enumerate(given)), prefix)
    return [] if saved == given else [f"`{prefix[1:]}` is {saved!r} there and {given!r} here"]


def _is_nested_list(value: Any) -> bool:
    """Return whether `value` is a list of containers, such as a Pipeline's steps."""
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _serialize_value(value: Any) -> Any:
    """Return `to_json_value(value)`, except that an array at any depth is stored as its hash."""
    if isinstance(value, Mapping):
        return {str(key): _serialize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_serialize_value(item) for item in value]
    if isinstance(value, np.ndarray):
        return _serialize_object(value)
    return to_json_value(value, _serialize_object)


def _serialize_object(value: Any) -> Any:
    """Return a JSON value that identifies `value`. Lambdas share a name, so code is hashed."""
    if isinstance(value, float):  # NaN or infinite
        return repr(value)
    if isinstance(value, set | frozenset):
        return sorted(map(_serialize_value, value), key=repr)
    if isinstance(value, type):
        return f"{value.__module__.partition('.')[0]}.{value.__qualname__}"
    if hasattr(value, "get_params"):
        return _serialize_value({"class": type(value), "parameters": value.get_params(deep=False)})
    if isinstance(value, partial):
        return _serialize_value([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        closure = [c.cell_contents for c in value.__closure__ or () if c.cell_contents is not value]
        defaults = value.__defaults__, value.__kwdefaults__
        return _serialize_value([value.__qualname__, value.__code__, *defaults, closure])
    if isinstance(value, CodeType):
        code = _serialize_value([value.co_code.hex(), value.co_names, value.co_consts])
        return joblib.hash(repr(code))
    return f"{type(value).__name__} {joblib.hash(value)}"
