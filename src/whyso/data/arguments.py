"""Validation of scalar arguments."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np


def validate_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    """Raise ValueError, naming `argument`, unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        *others, last = (f'"{choice}"' for choice in choices)
        raise ValueError(f"`{argument}` is {value!r}. Choose {', '.join(others)} or {last}.")


def validate_integer(argument: str, value: object, minimum: int) -> int:
    """Return `value` as an int, or raise ValueError unless it is an integer from `minimum` up."""
    if not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"`{argument}` is {value!r}. Pass a whole number from {minimum:,} up.")
    return int(value)


def is_real_number(value: object) -> bool:
    """Return whether `value` is a Python or NumPy real number. mypy cannot narrow to `Real`."""
    return isinstance(value, Real)


def resolve_top_count(top: int | None, default: int, minimum: int = 1) -> int:
    """Return the validated `top` argument of a plot or table, or `default` for None."""
    return default if top is None else validate_integer("top", top, minimum)


def find_name_index(name: Hashable, names: Sequence[Hashable]) -> int | None:
    """Return the index of `name`, or None. If all `names` are strings, `name` may be an index."""
    if name in names:
        return names.index(name)
    if isinstance(name, int | np.integer) and all(isinstance(other, str) for other in names):
        return int(name) if 0 <= name < len(names) else None
    return None
