"""Parsing `changeable` into the values that each column may take."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.data.casting import round_floats
from whyso.data.cells import encode_as_floats
from whyso.data.dates import parse_local_date
from whyso.data.special_values import locate_codes
from whyso.data.table import Column
from whyso.methods.special_values import find_special_values, read_ordinary_values
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.results.selection import find_columns
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list, suggest_name

MAX_COLUMNS = 100
MAX_VALUES = 512  # of a column in a beam search; more are subsampled at evenly spaced ranks
MAX_OUTER_VALUES = 64  # between a bound and the nearest observed value within it
BASE_DISTANCE = 0.1  # added for each change, however small
RARE_FRACTION = 0.02  # of the rows that a level, or a pair of values, has in expectation
DIRECTIONS = {"up": 1, "down": -1}


@dataclass(frozen=True, eq=False)
class ColumnConstraint:
    """One column's allowed values, as numbers: dates in seconds, and levels as indices.

    Attributes:
        index: The column's index in the table.
        column: The reference's values, with NaN for special values.
        is_ordered: Whether the values have an order.
        observed: The reference's distinct values, ascending.
        frequencies: The fraction of the weight at each of `observed`.
        values: The allowed values.
        row_indices: A reference row with each of `values`; −1 if only the user listed it.
        direction: 1 for up only, −1 for down only, and 0 for either.
        is_thinned: Whether `values` is a subsample of the allowed values.
        bounds: The user's finite bounds of a number.
    """

    index: int
    column: Column
    is_ordered: bool
    observed: Floats
    frequencies: Floats
    values: Floats
    row_indices: Ints
    direction: int = 0
    is_thinned: bool = False
    bounds: tuple[float, ...] = ()

    def select_values(self, selection: Bools | Ints) -> ColumnConstraint:
        """Return the constraint with only the `values` at a mask or at indices."""
        return replace(self, values=self.values[selection], row_indices=self.row_indices[selection])

    def mask_sampled_values(self) -> Bools:
        """Return a mask of up to `MAX_VALUES` of the `values`."""
        mask = np.zeros(len(self.values), bool)
        mask[select_spaced_indices(len(mask), MAX_VALUES)] = True
        return mask

    def subsample_values(self) -> ColumnConstraint:
        """Return the constraint with up to `MAX_VALUES` values."""
        mask = self.mask_sampled_values()
        return replace(self.select_values(mask), is_thinned=not mask.all())

    def compute_distances(self, current: float) -> tuple[Bools, Floats]:
        """Return a mask of the `values` that are allowed from `current`, and their distances."""
        if self.is_ordered and np.isfinite(current):
            steps = self.values - current
            value_range = np.ptp(self.observed[[0, -1]]) if len(self.observed) > 1 else 1.0
            rank_change = np.abs(self._midranks - self._compute_cdf(np.array([current])).mean())
            is_allowed = (steps != 0) & (self.direction * steps >= 0)
            return is_allowed, BASE_DISTANCE + (rank_change + np.abs(steps) / value_range) / 2
        # An unordered or missing value has no direction, and a frequent value is the nearest.
        frequencies = np.diff(self._compute_cdf(self.values), axis=0)[0]
        return (self.values != current) & (self.direction == 0), BASE_DISTANCE + 1 - frequencies / 2

    @cached_property
    def _midranks(self) -> Floats:
        return np.asarray(self._compute_cdf(self.values).mean(axis=0))

    @cached_property
    def _cumulative_frequencies(self) -> Floats:
        return np.append(0, np.cumsum(self.frequencies))

    def _compute_cdf(self, values: Floats) -> Floats:
        """Return the fraction of weight below each value, and at or below it (2 × values)."""
        counts = self.observed.searchsorted(values), self.observed.searchsorted(values, "right")
        return self._cumulative_frequencies[np.stack(counts)]


def parse_constraints(context: Context, changeable: Any) -> list[ColumnConstraint]:
    """Return a constraint for each column in `changeable`, in table order. Groups are expanded."""
    if isinstance(changeable, str) or not isinstance(changeable, Iterable):
        changeable = [] if changeable is None else [changeable]
    specs = changeable if isinstance(changeable, Mapping) else dict.fromkeys(changeable)
    names = context.reference.names
    by_index: dict[int, Any] = {}
    for name, spec in specs.items():
        try:
            # If a group has the name of one of its columns, only that column may change.
            indices = [names.index(name)] if name in names else find_columns(context, name)
        except ValueError:
            raise ValueError(
                f"`changeable` names {name!r}, which is not a column. {suggest_name(name, names)}"
            ) from None
        entries = dict.fromkeys(indices, spec)  # a column's entry overrides its group's
        by_index = by_index | entries if len(indices) == 1 else entries | by_index
    if not 0 < len(by_index) <= MAX_COLUMNS:
        raise ValueError(
            f"`changeable` has {len(by_index):,} columns. List from 1 to {MAX_COLUMNS} that a "
            "person could really change."
        )
    return [_parse_constraint(context, index, by_index[index]) for index in sorted(by_index)]


def extend_to_bounds(context: Context, constraint: ColumnConstraint) -> ColumnConstraint:
    """Return the constraint with evenly spaced values from its observed ones out to its bounds."""
    if not constraint.bounds:
        return constraint
    values, dtype = constraint.values, context.reference.get_dtype(constraint.index)
    bounds = np.array(constraint.bounds)
    if dtype.kind in "iu":
        bounds = bounds.clip(-(2**53), 2**53)
    outer = np.linspace(bounds.clip(values[0], values[-1]), bounds, MAX_OUTER_VALUES).ravel()
    if not (constraint.observed % 1).any():
        outer = np.where(outer < values[0], np.ceil(outer), np.floor(outer))
    outer = round_floats(outer[(outer < values[0]) | (outer > values[-1])], dtype)
    extended, firsts = np.unique(np.append(values, outer), return_index=True)
    row_indices = np.append(constraint.row_indices, np.full(len(outer), -1))[firsts]
    constraint = replace(constraint, values=extended, row_indices=row_indices)
    return _drop_special_values(context, constraint)


def _parse_constraint(context: Context, index: int, spec: Any) -> ColumnConstraint:
    """Return one column's constraint from `spec`, its entry in `changeable`."""
    column, dtype = read_ordinary_values(context, index), context.reference.get_dtype(index)
    count_values = partial(_count_observed_values, column, context.weights)
    key = CacheKey("observed values", (index,))
    observed, frequencies, row_indices = context.get_cached(key, count_values)
    is_ordered = column.kind != "category" or dtype.kind == "b" or getattr(dtype, "ordered", False)
    base = ColumnConstraint(index, column, is_ordered, observed, frequencies, observed, row_indices)

    direction, spec = _split_direction(spec)
    if not is_ordered and (direction or isinstance(spec, tuple)):
        raise ValueError(
            f"`changeable[{column.name!r}]` has a direction or bounds, but the column's levels "
            "have no order. Pass a list of allowed levels, or make it an ordered category."
        )
    if spec is None:
        is_allowed = is_ordered | (frequencies * len(frequencies) >= RARE_FRACTION)
        constraint = base.select_values(is_allowed)
    elif isinstance(spec, tuple) and len(spec) == 2:
        constraint = _restrict_to_bounds(base, spec, dtype)
    elif isinstance(spec, Iterable) and not isinstance(spec, str | tuple | Mapping):
        constraint = _drop_special_values(context, _restrict_to_list(base, list(spec), dtype))
    else:
        raise ValueError(
            f'`changeable[{column.name!r}]` is {spec!r}. Pass "up", "down", bounds '
            '(low, high), a list of values, a pair such as ("up", (low, high)), or None.'
        )
    return replace(constraint, direction=direction)


def _count_observed_values(column: Column, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """Return the ascending distinct values, with each one's fraction of weight and first row."""
    numbers = encode_as_floats(column)
    known = np.flatnonzero(np.isfinite(numbers) & (weights > 0))
    observed, firsts, inverse = np.unique(numbers[known], return_index=True, return_inverse=True)
    return observed, sum_by_group(inverse, weights[known] / weights[known].sum()), known[firsts]


def _drop_special_values(context: Context, listed: ColumnConstraint) -> ColumnConstraint:
    """Return the constraint without its special values, which recourse never suggests."""
    if listed.column.kind != "number":
        return listed
    codes = find_special_values(context, listed.index, listed.values)
    is_amount = locate_codes(replace(listed.column, values=listed.values), codes) < 0
    if not is_amount.any():
        raise ValueError(
            f"`changeable[{listed.column.name!r}]` lists only special values, which recourse never "
            "suggests. List amounts, or pass "
            f"special_values={{{listed.column.name!r}: {{}}}} to the Explainer."
        )
    return listed.select_values(is_amount)


def _split_direction(spec: Any) -> tuple[int, Any]:
    """Return the direction in `spec` as 1, −1 or 0, and the rest of `spec`."""
    head, rest = spec if isinstance(spec, tuple) and len(spec) == 2 else (spec, None)
    is_direction = isinstance(head, str) and head in DIRECTIONS
    return (DIRECTIONS[head], rest) if is_direction else (0, spec)


def _restrict_to_bounds(
    base: ColumnConstraint, bounds: tuple[Any, Any], dtype: Any
) -> ColumnConstraint:
    low = -np.inf if bounds[0] is None else _parse_value(base.column, bounds[0], dtype)
    high = np.inf if bounds[1] is None else _parse_value(base.column, bounds[1], dtype)
    inside = (base.observed >= low) & (base.observed <= high)
    if not inside.any():
        raise ValueError(
            f"`changeable[{base.column.name!r}]` has the bounds {bounds!r}, and `data` has no "
            "value within them. Widen the bounds, or pass a list of allowed values."
        )
    finite_bounds = filter(np.isfinite, (low, high)) if base.column.kind == "number" else ()
    return replace(base.select_values(inside), bounds=tuple(finite_bounds))


def _restrict_to_list(base: ColumnConstraint, listed: list[Any], dtype: Any) -> ColumnConstraint:
    name = base.column.name
    values = np.unique([_parse_value(base.column, value, dtype) for value in listed])
    if not len(values) or not np.isfinite(values).all():
        raise ValueError(f"`changeable[{name!r}]` is {listed!r}. List one or more finite values.")
    if dtype.kind in "iu" and (values % 1).any():
        raise ValueError(
            f"`changeable[{name!r}]` lists {format_list(listed)} for an integer column. List "
            "integers."
        )
    is_observed = np.isin(values, base.observed)
    if base.column.kind != "number" and not is_observed.all():
        unobserved = [v for v in listed if _parse_value(base.column, v, dtype) not in base.observed]
        raise ValueError(
            f"`changeable[{name!r}]` lists {format_list(unobserved)}, which no row of `data` has. "
            "List values that occur there."
        )
    row_indices = np.full(len(values), -1)
    row_indices[is_observed] = base.row_indices[base.observed.searchsorted(values[is_observed])]
    return replace(base, values=values, row_indices=row_indices)


def _parse_value(column: Column, value: Hashable, dtype: Any) -> float:
    """Return a value from `changeable` as a number, in the encoding of the column's values."""
    if column.kind == "category":
        if value in column.levels:
            return float(column.levels.index(value))
        remedy = suggest_name(value, column.levels)
    elif column.kind == "number":
        value = column.to_number(value)
        if isinstance(value, Real | np.bool_) and not np.isnan(float(value)):
            return float(round_floats(float(value), dtype))
        remedy = "Pass a number."
    else:
        with suppress(TypeError, ValueError):
            if not np.isnat(date := parse_local_date(value, dtype)):
                return float(encode_as_floats(replace(column, values=np.array([date])))[0])
        remedy = "Pass a date."
    raise ValueError(
        f"`changeable[{column.name!r}]` contains {value!r}, which is not a valid value for that "
        f"{column.kind} column. {remedy}"
    )
