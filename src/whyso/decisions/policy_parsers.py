"""Parsers of policy settings. Each takes a name and a value, and returns the value to store."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any

import numpy as np

from whyso.data.arguments import validate_choice
from whyso.text.format import suggest_name


def parse_adverse(name: str, value: Any) -> Hashable:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f'`{name}` is {value!r}. Pass the bad outcome\'s class, "high" or "low".')


def parse_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` is {value!r}. Pass true or false, without quotation marks.")
    return bool(value)


def parse_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    validate_choice(name, value, choices)
    return str(value)


def create_number_parser(
    expected: str, is_valid: Callable[[float], bool] = math.isfinite, is_optional: bool = False
) -> Callable[[str, Any], float | None]:
    def parse_number(name: str, value: Any) -> float | None:
        if value is None and is_optional:
            return None
        if isinstance(value, bool) or not isinstance(value, Real) or not is_valid(float(value)):
            raise ValueError(f"`{name}` is {value!r}. Pass {expected}.")
        return float(value)

    return parse_number


def parse_names(name: str, value: Any) -> tuple[str, ...]:
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    return () if value is None else tuple(sorted(set(map(str, [value] if is_single else value))))


def parse_mapping(name: str, value: Any, parse: Callable[[str, Any], Any]) -> Mapping[str, Any]:
    """Return a read-only copy of `value`, with string keys and parsed entries."""
    if not isinstance(value, Mapping | None):
        raise ValueError(f"`{name}` is {value!r}. Pass a mapping, which is a table in a file.")
    parsed = {}
    for key, entry in (value or {}).items():
        if str(key) in parsed:
            raise ValueError(f"`{name}` has the key {str(key)!r} twice. Drop one.")
        parsed[str(key)] = parse(f"{name}[{key!r}]", entry)
    return MappingProxyType(parsed)


def parse_text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"`{name}` is {value!r}. Pass a text that is not empty.")
    return str(value)


def _parse_code(name: str, value: Any) -> str:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer and not (isinstance(value, str) and value and value == value.strip()):
        raise ValueError(
            f'`{name}` is {value!r}. Pass the feature\'s code, such as "R01", without spaces '
            "around it. The code's text belongs in `texts`."
        )
    return str(value)


def parse_feature_codes(name: str, value: Any, states: Sequence[str]) -> str | Mapping[str, str]:
    if not isinstance(value, Mapping):
        return _parse_code(name, value)
    for state in value:
        if state not in states:
            raise ValueError(
                f"`{name}` has the key {state!r}. {suggest_name(state, states)} In a file, a "
                "feature's name needs quotation marks if it has a dot."
            )
    return parse_mapping(name, value, _parse_code)


def parse_feature_wording(name: str, value: Any) -> str | Mapping[str, str]:
    is_mapping = isinstance(value, Mapping)
    return parse_mapping(name, value, parse_text) if is_mapping else parse_text(name, value)
