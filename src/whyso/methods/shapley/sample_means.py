"""A population's mean Shapley values with their errors, from all of its rows or from a sample."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, sum_by_group
from whyso.models.sampling import distribute_residual
from whyso.stats.averaging import find_duplicate_ids

MIN_DRAWS = 4


class Sampling(NamedTuple):
    """What is known of the population that some rows were drawn from."""

    total: float  # its mean score minus the base value
    draw_count: int
    correction: float  # the finite population correction of the variance


def estimate_means(
    values: Floats, stderr: Floats | None, weights: Floats, sampling: Sampling | None
) -> tuple[Floats, Floats]:
    """Return the weighted means of `values` (rows × features), and their standard errors.

    `stderr` is None for exact values, and `sampling` is None if the rows are the whole population.
    """
    if sampling is None:
        means, errors = weights @ values, np.zeros(values.shape[1])
    else:
        means, errors = _adjust_means(values, weights, *sampling)
    if stderr is not None:
        errors = np.hypot(errors, _propagate_stderr(values, stderr, weights))
    return means, errors


def _adjust_means(
    values: Floats, weights: Floats, total: float, draw_count: int, correction: float
) -> tuple[Floats, Floats]:
    """Return a sample's means, adjusted to sum to `total`, and their standard errors."""
    means = weights @ values
    deviations = values - means
    scaled = weights * correction / (draw_count - 2)  # the mean and the adjustment each cost one
    variance, covariance = scaled @ deviations**2, (scaled * deviations.sum(axis=1)) @ deviations
    residual = np.array([total - means.sum()])
    adjusted, errors = distribute_residual(means[None], variance[None], covariance[None], residual)
    return adjusted[0], errors[0]


def _propagate_stderr(values: Floats, stderr: Floats, weights: Floats) -> Floats:
    """Return the standard errors of the means. Duplicate rows have fully correlated errors."""
    duplicate_ids = find_duplicate_ids(values, stderr)
    return np.sqrt((weights * sum_by_group(duplicate_ids, weights)[duplicate_ids]) @ stderr**2)
