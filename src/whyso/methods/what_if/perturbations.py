"""Perturbations of a column, and the replacement rows that supply the new values."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, concatenate_ranges, sum_by_group
from whyso.data.casting import round_floats
from whyso.data.special_values import mask_codes
from whyso.data.table import Column, Table
from whyso.methods.nominal_columns import is_nominal
from whyso.methods.one_hot import OneHot, find_one_hot
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.runtime.threads import split_range

FACTORS = np.arange(5, 16) / 10
SHIFTS = np.arange(-5, 6) / 20
MAX_CODE_COUNT = 31  # the days of a month
TAIL_FRACTION = 0.01  # at each end; otherwise many rows would take one outlier's value
RANK_BIN_COUNT = 50  # ties are split into runs of at most two percentiles


class Perturbation(NamedTuple):
    """The rows that change. A row appears once for each new value that part of its weight takes."""

    row_indices: Ints
    values: Array
    weights: Floats  # as fractions of the whole reference


def find_level_rows(column: Column, weights: Floats) -> dict[Hashable, int]:
    """Return for each distinct value, in ascending order, a weighted row that has it."""
    rows = np.flatnonzero(~column.missing_mask & (weights > 0))
    rows = rows[np.unique(column.values[rows], return_index=True)[1]]
    return {column.get_value(row): row for row in rows.tolist()}


class Scaling(NamedTuple):
    """A column's new values at each of several factors, for a range of its distinct values."""

    row_indices: Ints  # the rows that have those values, in ascending order of value
    value_indices: Ints  # each row's index in the range
    values: Array  # factors × the range
    is_changed: Bools  # factors × the range
    is_outside: Bools  # factors × the range: whether the new value is outside the observed range


class ColumnPerturber:
    """Scales a reference column, or shifts it by quantile."""

    def __init__(self, context: Context, column_index: int) -> None:
        rows, weights = context.reference, context.weights
        self._rows, self._column_index, self._context = rows, column_index, context
        self.column, self._weights = rows.get_column(column_index), weights
        self.special_fraction, self._has_ordinary = 0.0, True
        if self.column.kind == "number":
            ordinary = mask_codes(self.column, find_special_values(context, column_index))
            is_special = ordinary.missing_mask & ~self.column.missing_mask
            self.special_fraction = float(weights[is_special].sum())
            self._has_ordinary = bool(weights[~ordinary.missing_mask].any())
            self.column = ordinary if self._has_ordinary else self.column
        present = np.flatnonzero(~self.column.missing_mask & (weights > 0))
        if not len(present):
            name = self.column.name
            raise ValueError(f"Column {name!r} is missing in every row. Choose another.")
        self._sorted_rows = present[np.argsort(self.column.values[present])]
        values = self.column.values[self._sorted_rows]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        self._distinct = values[starts]
        self._starts = np.append(starts, len(present))
        self._value_weights = np.add.reduceat(weights[self._sorted_rows], starts)

    @cached_property
    def is_integer(self) -> bool:
        """Whether all values are integers. Those beside NaN, or in a matrix, have a float dtype."""
        values = self._distinct
        return self.column.kind == "number" and np.array_equal(values, np.rint(values))

    def choose_mode(self) -> Literal["scale", "quantile"]:
        """Return "scale" for quantities, or "quantile" for years, ranks, codes and small counts."""
        if self.column.kind == "date":
            return "quantile"
        # A few far-apart values are codes, unless they are the rare exceptions to a zero.
        distinct, total = self._distinct, self._value_weights.sum()
        is_narrow = distinct[-1] <= distinct[0] + MAX_CODE_COUNT
        is_mostly_zero = self._value_weights[distinct == 0].sum() > total / 2
        has_codes = len(distinct) <= MAX_CODE_COUNT and not is_mostly_zero
        if self.is_integer and (is_narrow or has_codes):
            return "quantile"
        outside = self.compute_max_outside_fraction()
        if outside > total / 2 + 1e-12 or is_nominal(self._context, self._column_index):
            return "quantile"
        return "scale"

    def compute_outside_fraction(self, perturbation: Perturbation) -> float:
        """Return the fraction of the reference that is moved outside the observed range."""
        _, values, weights = perturbation
        return float(weights[self._mask_outside(values)].sum())

    def _mask_outside(self, values: Array) -> Bools:
        return np.asarray((values < self._distinct[0]) | (values > self._distinct[-1]))

    def compute_max_outside_fraction(self) -> float:
        """Return the larger `compute_outside_fraction` of the two outermost `FACTORS`."""
        return max(self.compute_outside_fraction(self.scale_values(k)) for k in FACTORS[[0, -1]])

    def create_replacement_rows(self, values: Array) -> Table:
        """Return a table with a row for each of `values`, which has that value in the column."""
        rows = self._rows.repeat_first_row(len(values))
        return rows.with_column(self._column_index, replace(self.column, values=values))

    def perturb_column(self, by: str, step: float) -> Perturbation:
        """Return the perturbation for a factor if `by` is "scale", else for a quantile shift."""
        return self.scale_values(step) if by == "scale" else self.shift_ranks(step)

    def scale_values(self, factor: float) -> Perturbation:
        """Return the values times `factor`, rounded to integers if the column holds only those."""
        values = self._multiply_values(self._distinct, np.array([factor]))[0]
        return self._create_perturbation(np.arange(len(values)), values, np.ones(len(values)))

    def split_scalable_rows(self, max_rows: int) -> list[slice]:
        """Return batches for `scale_rows` that cover the rows whose value is finite and not 0."""
        ranges = [(-np.inf, 0.0), (0.0, np.inf)] if self._has_ordinary else []
        batches = []
        for low, high in ranges:
            start = self._starts[np.searchsorted(self._distinct, low, "right")]
            stop = self._starts[np.searchsorted(self._distinct, high, "left")]
            parts = split_range(int(stop - start), max_rows)
            batches += [slice(start + part.start, start + part.stop) for part in parts]
        return batches

    def scale_rows(self, batch: slice, factors: Floats) -> Scaling:
        """Return what `scale_values` does at each of `factors`, to one batch of rows."""
        indices = np.searchsorted(self._starts, np.arange(batch.start, batch.stop), "right") - 1
        old_values = self._distinct[indices[0] : indices[-1] + 1]
        values = self._multiply_values(old_values, factors)
        masks = values != old_values, self._mask_outside(values)
        return Scaling(self._sorted_rows[batch], indices - indices[0], values, *masks)

    def _multiply_values(self, values: Floats, factors: Floats) -> Floats:
        """Return the products (factors × values) as the column stores them. Infinities stay."""
        is_finite = np.isfinite(values)
        products = factors[:, np.newaxis] * np.where(is_finite, values, 0.0)
        products[:, ~is_finite] = values[~is_finite]
        if self.is_integer:
            np.rint(products, out=products)
        return round_floats(products, self._rows.get_dtype(self._column_index))

    def shift_ranks(self, shift: float) -> Perturbation:
        """Return the observed values at ranks moved by `shift`. Tied rows span a range of ranks.

        No row moves into a tail, except to a value next to the median's, such as a rare flag's 1.
        """
        weights = self._value_weights / self._value_weights.sum()
        bin_counts = np.maximum(np.ceil(weights * RANK_BIN_COUNT - 1e-9), 1).astype(np.int64)
        source = np.repeat(np.arange(len(weights)), bin_counts)
        ends = np.cumsum(weights)
        bin_widths = (weights / bin_counts)[source]
        ranks = ends[source] - bin_widths * (concatenate_ranges(bin_counts) + 0.5)
        # The tolerance breaks a tie between two values the same way under any rounding error.
        target = np.searchsorted(ends, ranks + shift - 1e-11)
        limits = np.array([TAIL_FRACTION, 0.5, 1 - TAIL_FRACTION])
        low, median, high = np.searchsorted(ends, limits - 1e-11)
        low, high = min(low, median - 1), min(max(high, median + 1), len(ends) - 1)
        target = np.clip(target, np.minimum(source, low), np.maximum(source, high))
        keys = source * len(weights) + (target if shift else source)
        pairs, counts = np.unique(keys, return_counts=True)
        source, target = np.divmod(pairs, len(weights))
        fractions = counts / bin_counts[source]
        return self._create_perturbation(source, self._distinct[target], fractions)

    def _create_perturbation(self, source: Ints, values: Array, fractions: Floats) -> Perturbation:
        """Return the change of `fractions[i]` of the rows at value `source[i]` to `values[i]`."""
        changes = np.flatnonzero((values != self._distinct[source]) & self._has_ordinary)
        counts = np.diff(self._starts)[source[changes]]
        changes = np.repeat(changes, counts)
        rows = self._sorted_rows[self._starts[source[changes]] + concatenate_ranges(counts)]
        return Perturbation(rows, values[changes], self._weights[rows] * fractions[changes])


class Substitution(NamedTuple):
    """The weight `weights[i]` of reference row `row_indices[i]` gets new values in some columns.

    They come from row `replacement_indices[i]` of `replacement_rows`.
    """

    column_indices: Ints
    row_indices: Ints
    weights: Floats
    replacement_rows: Table
    replacement_indices: Ints


def substitute_perturbation(
    context: Context,
    column_index: int,
    perturber: ColumnPerturber,
    perturbation: Perturbation,
    by: str,
) -> Substitution:
    """Return the substitution that scales or shifts a column."""
    rows, values, weights = perturbation
    if by == "quantile" and (one_hot := find_one_hot(context, column_index)) is not None:
        return _switch_dummy(context, column_index, one_hot, rows, weights, values == 1)
    distinct, indices = np.unique(values, return_inverse=True)
    replacements = perturber.create_replacement_rows(distinct)
    return Substitution(np.array([column_index]), rows, weights, replacements, indices)


def substitute_level(
    context: Context, column_index: int, rows: Ints, level_row: int
) -> Substitution:
    """Return the substitution that gives `rows` the value of the reference row `level_row`."""
    one_hot, weights = find_one_hot(context, column_index), context.weights[rows]
    if one_hot is not None:
        is_set = np.full(len(rows), one_hot.active[level_row] == column_index)
        return _switch_dummy(context, column_index, one_hot, rows, weights, is_set)
    replacements = context.reference.take(np.array([level_row])), np.zeros_like(rows)
    return Substitution(np.array([column_index]), rows, weights, *replacements)


def _switch_dummy(
    context: Context, column_index: int, one_hot: OneHot, rows: Ints, weights: Floats, is_set: Bools
) -> Substitution:
    """Return the substitution that sets or clears one dummy of a one-hot encoding.

    Setting it clears the others. Clearing it sets each other one in proportion to its frequency.
    """
    levels, level_rows, row_levels = np.unique(
        one_hot.active, return_index=True, return_inverse=True
    )
    frequencies = np.where(levels == column_index, 0.0, sum_by_group(row_levels, context.weights))
    others = np.flatnonzero(frequencies)
    set_rows, cleared_rows = rows[is_set], rows[~is_set]
    cleared_weights = np.outer(weights[~is_set], frequencies[others] / frequencies.sum())
    set_indices = np.full(len(set_rows), np.searchsorted(levels, column_index))
    return Substitution(
        one_hot.columns,
        np.concatenate([set_rows, cleared_rows.repeat(len(others))]),
        np.concatenate([weights[is_set], cleared_weights.ravel()]),
        context.reference.take(level_rows),
        np.concatenate([set_indices, np.tile(others, len(cleared_rows))]),
    )
