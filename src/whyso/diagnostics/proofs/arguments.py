"""The arguments `expect` and `bounds`, by column index."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.casting import round_floats
from whyso.data.dates import parse_local_date
from whyso.data.table import Column
from whyso.diagnostics.proofs.levels import read_column
from whyso.evaluation.predictions import get_target_classes
from whyso.models.cells.domains import MAX_MAGNITUDE, Domain
from whyso.models.cells.edits import NULL_LEVELS
from whyso.models.context import Context
from whyso.results.selection import find_column
from whyso.text.format import format_list


def is_boolean(column: Column) -> bool:
    return bool(column.levels) and all(
        isinstance(level, bool | np.bool_) for level in column.levels
    )


def is_ordered(context: Context, column_index: int) -> bool:
    """Return whether a column holds numbers, dates, booleans or an ordered category."""
    column = context.reference.get_column(column_index)
    if column.kind != "category" or is_boolean(column):
        return True
    return bool(getattr(context.reference.get_dtype(column_index), "ordered", False))


def require_one_output(context: Context, purpose: str) -> None:
    """Raise ValueError, which opens with `purpose`, unless it is clear which output is meant."""
    outputs, classes = context.model.outputs, get_target_classes(context)
    is_unambiguous = len(outputs) == 1 and (classes is None or list(classes) == [(0, 1)])
    if context.output is None and not is_unambiguous:
        names = classes[0] if classes and len(classes) == 1 else outputs.names
        raise ValueError(
            f"{purpose}, and it is unclear which. Set `output` to one of {format_list(names)}."
        )


def resolve_expectations(context: Context, expect: Any) -> dict[int, str]:
    """Return `expect` by column index. Raises ValueError if it cannot be tested."""
    if not isinstance(expect, Mapping):
        raise ValueError('`expect` maps columns to "up" or "down", as in {"int_rate": "up"}.')
    if expect:
        require_one_output(context, "`expect` says which way one output should move")
    directions: dict[int, str] = {}
    for feature, direction in expect.items():
        column_index = _find_column(context, feature, "expect")
        if not isinstance(direction, str) or direction not in ("up", "down"):
            raise ValueError(
                f'`expect` gives {feature!r} the direction {direction!r}. Use "up" or "down".'
            )
        if not is_ordered(context, column_index):
            raise ValueError(
                f"`expect` names {feature!r}, whose categories have no order. Make it a number or "
                "an ordered category, or drop it from `expect`."
            )
        if directions.setdefault(column_index, direction) != direction:
            raise ValueError(f'`expect` gives {feature!r} both "up" and "down". Keep one.')
    return directions


def _find_column(context: Context, feature: Any, argument: str) -> int:
    try:
        return find_column(context, feature)
    except ValueError as error:
        raise ValueError(f"`{argument}` must name columns. {error}") from error


def resolve_bounds(context: Context, bounds: Any) -> dict[int, Domain]:
    """Return the domain of each column in `bounds`: a tuple `(low, high)`, or a list of values."""
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        raise TypeError('`bounds` maps columns to ranges or values, as in {"age": (18, None)}.')
    domains = {}
    for feature, allowed in bounds.items():
        index, subject = _find_column(context, feature, "bounds"), f"`bounds[{feature!r}]`"
        column, dtype = read_column(context, index), context.reference.get_dtype(index)
        if isinstance(allowed, tuple) and column.kind == "number":
            domains[index] = _create_range(column, dtype, allowed, subject)
        elif isinstance(allowed, Collection) and not isinstance(allowed, str) and len(allowed):
            if isinstance(allowed, tuple) and column.kind == "date":
                raise ValueError(f"{subject} is a range of dates. Pass a list of dates instead.")
            domains[index] = _create_value_list(column, dtype, list(allowed), subject)
        else:
            raise ValueError(f"{subject} is {allowed!r}. Pass (low, high), or a list of values.")
    return domains


def _create_range(column: Column, dtype: Any, ends: tuple[Any, ...], subject: str) -> Domain:
    numbers = [column.to_number(end) for end in ends]
    if len(ends) != 2 or not all(n is None or (isinstance(n, Real) and n == n) for n in numbers):
        raise ValueError(f"{subject} is {ends!r}. Pass (low, high), with None for an open end.")
    low, high = (
        default if number is None else float(np.clip(number, -MAX_MAGNITUDE, MAX_MAGNITUDE))
        for number, default in zip(numbers, (-MAX_MAGNITUDE, MAX_MAGNITUDE), strict=True)
    )
    if low > high:
        raise ValueError(f"{subject} is {ends!r}, whose low end is above its high end.")
    # A float32 column's 0.3 is above the float64 0.3, and is within a range that ends there.
    low, high = (
        extreme(end, float(round_floats(end, dtype))) if abs(end) < MAX_MAGNITUDE else end
        for extreme, end in ((min, low), (max, high))
    )
    return Domain(low, high, allows_missing=False)


def _create_value_list(column: Column, dtype: Any, allowed: list[Any], subject: str) -> Domain:
    present = [value for value in allowed if not pd.isna(value)]
    domain = Domain(allows_missing=len(present) < len(allowed))
    if column.kind == "category":
        levels = [level for level in column.levels if level not in NULL_LEVELS]
        if unknown := [value for value in present if value not in levels]:
            raise ValueError(
                f"{subject} lists {format_list(unknown)}, which `data` does not have. Choose from "
                f"{format_list(levels)}."
            )
        if domain.allows_missing:
            present += NULL_LEVELS.keys() & column.levels
        present = list(map(column.levels.index, present))
    parse = partial(parse_local_date, dtype=dtype) if column.kind == "date" else column.to_number
    try:
        values = np.array(list(map(parse, present)), column.values.dtype)
    except (TypeError, ValueError):
        raise ValueError(
            f"{subject} is {allowed!r}, but the column holds {column.kind}s."
        ) from None
    return replace(domain, values=round_floats(values, dtype) if dtype.kind == "f" else values)
