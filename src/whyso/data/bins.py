"""Binning a column, and averaging another quantity in each bin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Floats, Ints, sum_by_group
from whyso.data.table import Column
from whyso.text.format import format_number, format_value


@dataclass(frozen=True, eq=False)
class BinMeans:
    """Ascending intervals of numbers or dates, or levels. Missing values are the last bin."""

    bin_indices: Ints  # each row's bin; -1 for a row of weight 0
    labels: list[str]
    fractions: Floats  # of the total weight, in each bin
    means: Floats
    other_index: int | None  # the bin that pools the minor levels
    missing_index: int | None
    bounds: list[tuple[str, str]]  # the formatted lowest and highest value of each interval


def compute_bin_means(column: Column, values: Floats, weights: Floats, max_bins: int) -> BinMeans:
    """Return about `max_bins` bins of `column`, with the weighted mean of `values` in each."""
    is_present = ~column.missing_mask & (weights > 0)
    is_missing = column.missing_mask & (weights > 0)
    distinct, inverse = np.unique(column.values[is_present], return_inverse=True)
    totals = sum_by_group(inverse, weights[is_present], len(distinct))
    other_index, bounds = None, []
    if column.kind == "category":
        major = np.arange(len(distinct))
        if len(distinct) > max_bins:
            # A level gets its own bin if it is frequent, or has a large part of the values.
            magnitudes = sum_by_group(inverse, np.abs(weights * values)[is_present])
            priorities = totals / totals.sum() + magnitudes / (magnitudes.sum() or 1.0)
            major = np.sort(np.argsort(-priorities, kind="stable")[: max_bins - 1])
        bins = np.full(len(distinct), len(major))
        bins[major] = np.arange(len(major))
        labels = [format_value(column.levels[code]) for code in distinct[major]]
        if len(major) < len(distinct):
            other_index = len(labels)
            labels.append(f"{len(distinct) - len(major):,} other levels")
    else:
        bins = assign_quantile_bins(distinct, totals, max_bins)
        get_value = Column(column.name, column.kind, distinct).get_value
        lows = map(get_value, np.flatnonzero(np.diff(bins, prepend=-1)).tolist())
        highs = map(get_value, np.flatnonzero(np.diff(bins, append=-1)).tolist())
        bounds = list(map(_format_bounds, lows, highs))
        labels = [" to ".join(dict.fromkeys(pair)) for pair in bounds]

    bin_indices = np.full(len(weights), -1)
    bin_indices[is_present], bin_indices[is_missing] = bins[inverse], len(labels)
    missing_index = len(labels) if is_missing.any() else None
    labels += [format_value(None)] if is_missing.any() else []
    bin_weights = sum_by_group(bin_indices + 1, weights)[1:]
    means = sum_by_group(bin_indices + 1, weights * values)[1:] / bin_weights
    fractions = bin_weights / bin_weights.sum()
    return BinMeans(bin_indices, labels, fractions, means, other_index, missing_index, bounds)


def assign_quantile_bins(distinct: Array, weights: Floats, max_bins: int) -> Ints:
    """Return the bin of each sorted distinct value, for bins of about equal weight.

    A frequent value gets a bin of its own, so that no tail is merged into it.
    """
    if len(weights) <= max_bins:
        return np.arange(len(weights))
    is_separate = (weights >= weights.sum() / max_bins) | np.isinf(distinct)
    pooled = np.where(is_separate, 0.0, weights)
    mid_ranks = (np.cumsum(pooled) - pooled / 2) / max(pooled.sum(), np.finfo(float).tiny)
    bins = np.floor(mid_ranks * max(max_bins - is_separate.sum(), 1))
    return np.append(0, np.cumsum((np.diff(bins) > 0) | is_separate[1:] | is_separate[:-1]))


def _format_bounds(low: Any, high: Any) -> tuple[str, str]:
    bounds = format_value(low), format_value(high)
    if isinstance(low, float) and any("," in bound for bound in bounds):  # then neither is a year
        return format_number(low, 4), format_number(high, 4)
    return bounds
