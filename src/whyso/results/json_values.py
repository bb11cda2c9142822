"""Converting values to those that JSON can hold."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def format_json(value: Any, convert_other: Callable[[Any], Any] | None = None) -> str:
    """Return `to_json_value` of the arguments as indented text."""
    return json.dumps(to_json_value(value, convert_other), indent=2, allow_nan=False)


def to_json_value(value: Any, convert_other: Callable[[Any], Any] | None = None) -> Any:
    """Return `value` as dictionaries with text keys, lists, text, finite numbers and None.

    `convert_other` receives anything else, and returns a JSON value. By default NaN and infinity
    become None, and other objects their `str`.
    """
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item, convert_other) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json_value(item, convert_other) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    is_finite = isinstance(value, float) and np.isfinite(value)
    if is_finite or value is None or isinstance(value, int | str):
        return value
    if convert_other is not None:
        return convert_other(value)
    return None if isinstance(value, float) else str(value)
