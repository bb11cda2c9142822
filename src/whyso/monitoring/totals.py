"""Sums over rows that add up across batches and periods, and the reference's own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, fields
from itertools import product
from typing import Any, Self

import numpy as np

from whyso.data.arrays import Floats
from whyso.runtime.threads import split_range

MAX_NEW_VALUES = 200  # of one column, that are counted by name
# A feature's Shapley values are compared between these multiples of their standard deviation.
KNOTS = np.array([-1.5, -0.75, 0.0, 0.75, 1.5])
_BLOCK_VALUES = 2**15


@dataclass(frozen=True, eq=False)
class Totals:
    """A record whose fields are added one by one."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


class NewValueCounts(dict[int, Counter[Hashable]]):
    """By column index, the rows with each value that the reference lacks.

    Only the first `MAX_NEW_VALUES` in text order are kept, so their counts are complete.
    """

    def __add__(self, other: NewValueCounts) -> NewValueCounts:
        merged = NewValueCounts()
        for index in self.keys() | other.keys():
            merged.set_counts(index, self.get(index, Counter()) + other.get(index, Counter()))
        return merged

    def set_counts(self, index: int, counts: Any) -> None:
        self[index] = Counter({v: counts[v] for v in sorted(counts, key=str)[:MAX_NEW_VALUES]})


@dataclass(frozen=True, eq=False)
class ColumnTotals(Totals):
    """The input values of all rows."""

    row_count: float
    bin_counts: Floats  # every column's bins, concatenated
    magnitudes: Floats  # used numeric columns × the bins of `count_magnitudes`
    new_values: NewValueCounts


@dataclass(frozen=True, eq=False)
class ScoreTotals(Totals):
    """The scores of the rows that the model accepts, minus the reference's mean score."""

    row_count: float
    sums: Floats  # outputs
    squares: Floats  # outputs
    bin_counts: Floats  # outputs × deciles


@dataclass(frozen=True, eq=False)
class WeightedTotals(Totals):
    """Sums over rows that each stand for `weight` rows."""

    weight: float
    squared_weight: float
    sums: Floats

    @classmethod
    def from_weights(cls, weights: Floats | float, row_count: int, sums: Floats) -> Self:
        """Return the totals of `row_count` rows. `weights` is one for each row, or one for all."""
        repeats = 1 if np.ndim(weights) else row_count
        return cls(repeats * np.sum(weights), repeats * np.sum(np.square(weights)), sums)

    @property
    def size(self) -> float:
        """Kish's effective number of rows."""
        return self.weight**2 / self.squared_weight if self.weight else 0.0

    @property
    def means(self) -> Floats:
        return self.sums / (self.weight or np.nan)


@dataclass(frozen=True, eq=False)
class PeriodTotals(Totals):
    """Everything that is summed for one period, or for several."""

    columns: ColumnTotals
    refused_counts: Floats  # for each column, the rows that the model refuses for its value
    scores: ScoreTotals
    declined_count: float
    values: WeightedTotals  # of `sum_shapley_values`
    reasons: WeightedTotals  # over the declined rows that have Shapley values


def sum_shapley_values(values: Floats, knots: Floats, weights: Floats | float) -> WeightedTotals:
    """Return sums (terms × outputs × features) over `values` (outputs × rows × features).

    The terms are the value, its square, and its maximum with each of `knots` (knots × outputs ×
    features). `weights` is one for each row, or one for all.
    """
    _, row_count, feature_count = values.shape
    sums = np.zeros((2 + len(knots), len(values), feature_count))
    # Long rows of a few features make fast inner loops, and a block stays in the CPU's cache.
    block_rows = min(max(row_count, 1), _BLOCK_VALUES)
    blocks = product(
        range(len(values)),
        split_range(feature_count, _BLOCK_VALUES // block_rows),
        split_range(row_count, block_rows),
    )

    def sum_rows(terms: Floats, rows: slice) -> Floats:
        if isinstance(weights, np.ndarray):
            return np.asarray(np.einsum("ij,j->i", terms, weights[rows]))
        return np.asarray(weights * np.einsum("ij->i", terms))

    for output, features, rows in blocks:
        block = np.ascontiguousarray(values[output, rows, features].T)
        terms, totals = np.square(block), sums[:, output, features]
        totals[0] += sum_rows(block, rows)
        totals[1] += sum_rows(terms, rows)
        for total, knot in zip(totals[2:], knots[:, output, features], strict=True):
            total += sum_rows(block.clip(knot[:, np.newaxis], np.inf, out=terms), rows)
    return WeightedTotals.from_weights(weights, row_count, sums)
