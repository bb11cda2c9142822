"""Association between two columns of any kinds, measured on binned values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.data.bins import assign_quantile_bins
from whyso.data.table import Column
from whyso.stats.ranking import rank_descending

MAX_BINS = 32
MAX_LEVELS = 256
MIN_LEVEL_ROWS = 3  # rarer levels are pooled, so that an identifier has no association
ROWS_PER_BIN = 8


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A binned column. Every row and every bin has positive weight."""

    bin_indices: Ints  # each row's bin index
    bin_weights: Floats  # each bin's fraction of the weight
    ordered_count: int  # the count of leading bins that are ascending intervals of numbers or dates

    @cached_property
    def ranks(self) -> Floats:
        """Each ordered bin's midrank, standardised to mean 0 and variance 1; 0 for other bins."""
        ranks = np.zeros(len(self.bin_weights))
        if self.ordered_count > 1:
            ordered_weights = self.bin_weights[: self.ordered_count]
            weights = ordered_weights / ordered_weights.sum()
            midranks = np.cumsum(weights) - weights / 2 - 0.5
            ranks[: self.ordered_count] = midranks / (np.sqrt(weights @ midranks**2) or 1.0)
        return ranks

    def compute_crosstab(self, other: BinnedColumn, weights: Floats | None = None) -> Floats:
        """Return the contingency table (bins × bins of `other`) of `weights`, or of row counts."""
        shape = len(self.bin_weights), len(other.bin_weights)
        cell_indices = self.bin_indices * shape[1] + other.bin_indices
        totals = np.bincount(cell_indices, weights, shape[0] * shape[1])
        return np.asarray(totals, np.float64).reshape(shape)


def bin_column(
    column: Column,
    weights: Floats,
    max_bins: int = MAX_BINS,
    max_levels: int = MAX_LEVELS,
    min_level_rows: int = MIN_LEVEL_ROWS,
) -> BinnedColumn:
    """Return `column` in quantile bins, or by level with rare levels pooled in one bin.

    All `weights` must be positive.
    """
    if column.kind != "category":
        bin_count = int(np.clip(len(weights) // ROWS_PER_BIN, 2, max_bins))
        is_present = ~column.missing_mask
        distinct, inverse = np.unique(column.values[is_present], return_inverse=True)
        totals = sum_by_group(inverse, weights[is_present], len(distinct))
        bins = assign_quantile_bins(distinct, totals, bin_count)
        ordered_count = int(bins.max(initial=-1)) + 1
        bin_indices = np.full(len(weights), ordered_count)  # missing values are the last bin
        bin_indices[is_present] = bins[inverse]
    else:
        codes = column.values.astype(np.intp) + 1
        row_counts = np.bincount(codes)
        frequent = rank_descending(row_counts)[:max_levels]
        frequent = frequent[row_counts[frequent] >= min_level_rows]
        code_bins = np.full(len(row_counts), len(frequent))
        code_bins[frequent] = np.arange(len(frequent))
        bin_indices, ordered_count = code_bins[codes], 0
    fractions = sum_by_group(bin_indices, weights) / weights.sum()
    return BinnedColumn(bin_indices, fractions, ordered_count)


def compute_associations(
    first: BinnedColumn, second: BinnedColumn, weights: Floats
) -> tuple[float, float]:
    """Return how well `first` predicts `second`, and the reverse: from 0 to 1, for determined.

    Each is the square root of `compute_explained_fraction`. Missing counts as a value, and
    `weights` sum to 1.
    """
    joint = first.compute_crosstab(second, weights)
    effective_size = 1 / float(np.square(weights).sum())
    forward = compute_explained_fraction(joint, second, effective_size)
    return forward**0.5, compute_explained_fraction(joint.T, first, effective_size) ** 0.5


def compute_explained_fraction(
    joint: Floats, response: BinnedColumn, effective_size: float
) -> float:
    """Return the fraction of the variation of `response` that a predictor's bins explain.

    `joint` is predictor bins × response bins. This is the squared correlation ratio of a number's
    ranks, or Goodman and Kruskal's tau of a category, adjusted for the bin count like adjusted R².
    """
    marginal = joint.sum(axis=1)
    if len(response.bin_weights) < 2 or effective_size < len(marginal) + 1:
        return 0.0
    # Ordered bins share one indicator and differ in rank. Every other bin has its own indicator.
    indicators = joint[:, response.ordered_count :]
    if response.ordered_count:
        indicators = np.column_stack([indicators, joint[:, : response.ordered_count].sum(axis=1)])
    means, rank_sums = indicators.sum(axis=0), joint @ response.ranks
    total = 1 - means @ means + response.bin_weights @ response.ranks**2
    between = ((np.square(indicators).sum(axis=1) + rank_sums**2) / marginal).sum() - means @ means
    if total < 1e-12:
        return 0.0
    unexplained = (1 - between / total) * (effective_size - 1) / (effective_size - len(marginal))
    return float(np.clip(1 - unexplained, 0.0, 1.0))
