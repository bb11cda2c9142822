"""Metrics with their influence functions, which give standard errors without resampling.

A row's influence is the derivative of the metric as weight moves to that row. The variance is the
sum of the squared weighted influences: the sandwich estimate, which for the AUC is DeLong's. The
influences of two models on the same rows subtract, which gives a paired difference. All `weights`
sum to 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.stats import metrics
from whyso.stats.metrics import ComparablePairs, compute_mean


class Linearization(NamedTuple):
    """A statistic's value, and each row's influence on it."""

    value: float
    influences: Floats

    def subtract(self, other: Linearization) -> Linearization:
        """Return the paired difference from a statistic of the same rows."""
        return Linearization(self.value - other.value, self.influences - other.influences)

    def divide(self, other: Linearization) -> Linearization:
        """Return the ratio to a nonzero statistic of the same rows."""
        ratio = self.value / other.value
        return Linearization(ratio, (self.influences - ratio * other.influences) / other.value)

    def rescale(self, factor: float, shift: float) -> Linearization:
        """Return `factor * statistic + shift`."""
        return Linearization(factor * self.value + shift, factor * self.influences)

    def compute_stderr(self, weights: Floats, cluster_ids: Ints | None = None) -> float:
        """Return the standard error. Rows, or else whole clusters, are the independent units."""
        terms = weights * self.influences
        terms = terms if cluster_ids is None else sum_by_group(cluster_ids, terms)
        return float(np.sqrt(compute_mean(terms, terms)))


def average_linearizations(statistics: Sequence[Linearization]) -> Linearization:
    """Return the mean of statistics of the same rows."""
    values, influences = zip(*statistics, strict=True)
    return Linearization(float(np.mean(values)), np.mean(influences, axis=0))


def linearize_mean(values: Floats, weights: Floats) -> Linearization:
    mean = compute_mean(values, weights)
    return Linearization(mean, values - mean)


def linearize_skill(losses: Floats, baseline_losses: Floats, weights: Floats) -> Linearization:
    """Return the fraction of the baseline's loss that is removed.

    The baseline must minimise its loss, so that fitting it adds no influence.
    """
    ratio = linearize_mean(losses, weights).divide(linearize_mean(baseline_losses, weights))
    return ratio.rescale(-1, 1)


def linearize_roc_area(is_positive: Bools, ranks: Ints, weights: Floats) -> Linearization:
    """Return the AUC. Raises ValueError if only one class has weight."""
    positive, negative = metrics.sum_class_weights(is_positive, ranks, weights)
    area = metrics.integrate_roc_curve(positive, negative)
    of_positive = (_compute_midranks(negative) - area) / positive.sum()
    of_negative = (1 - _compute_midranks(positive) - area) / negative.sum()
    return Linearization(area, np.where(is_positive, of_positive[ranks], of_negative[ranks]))


def linearize_ks(is_positive: Bools, ranks: Ints, weights: Floats) -> Linearization:
    """Return the largest distance between the two classes' distributions of the score."""
    positive, negative = metrics.sum_class_weights(is_positive, ranks, weights)
    if not (positive.any() and negative.any()):
        raise ValueError("KS is undefined, because all outcomes are of one class.")
    distances = np.cumsum(negative) / negative.sum() - np.cumsum(positive) / positive.sum()
    cutoff_rank = np.abs(distances).argmax()
    of_negative, of_positive = (
        linearize_mean((mask & (ranks <= cutoff_rank)).astype(float), weights).divide(
            linearize_mean(mask.astype(float), weights)
        )
        for mask in (~is_positive, is_positive)
    )
    return of_negative.subtract(of_positive).rescale(-1 if distances[cutoff_rank] < 0 else 1, 0)


def linearize_lorenz_area(
    y_true: Floats, exposure: Floats, ranks: Ints, weights: Floats
) -> Linearization:
    """Return the statistic of `metrics.compute_lorenz_area`."""
    area = metrics.compute_lorenz_area(y_true, exposure, ranks, weights)
    widths, totals = sum_by_group(ranks, weights * exposure), sum_by_group(ranks, weights * y_true)
    totals_above = totals.sum() - np.cumsum(totals) + totals / 2
    # A row adds its own outcome, and its exposure moves the rows above it along the curve.
    shifts = (totals_above - area - totals.sum() / 2) / widths.sum()
    influences = y_true * (_compute_midranks(widths) - 0.5)[ranks] + exposure * shifts[ranks]
    return Linearization(area, influences - area)


def linearize_concordance(pairs: ComparablePairs, ranks: Ints, weights: Floats) -> Linearization:
    """Return Harrell's C. Raises ValueError if no pair is comparable."""
    concordant, comparable = pairs.sum_partner_weights(ranks, weights)
    pair_weight = compute_mean(comparable, weights) / 2
    value = metrics.divide_pair_weights(compute_mean(concordant, weights) / 2, pair_weight)
    return Linearization(value, (concordant - value * comparable) / pair_weight)


def linearize_adjacent_concordance(y_true: Floats, ranks: Ints, weights: Floats) -> Linearization:
    """Return the concordance of consecutive rows, weighting each pair as its second row."""
    directions = np.sign(np.diff(y_true, prepend=y_true[0]))
    comparable = np.abs(directions)
    concordant = (comparable + directions * np.sign(np.diff(ranks, prepend=0))) / 2
    pair_weight = compute_mean(comparable, weights)
    value = metrics.divide_pair_weights(compute_mean(concordant, weights), pair_weight)
    return Linearization(value, (concordant - value * comparable) / pair_weight)


def _compute_midranks(totals: Floats) -> Floats:
    """Return the fraction of `totals` below each entry, plus half of its own."""
    return np.asarray((np.cumsum(totals) - totals / 2) / totals.sum())
