"""The coefficient of determination."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats


def compute_r_squared(targets: Floats, fitted: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return R² for each target, and each row's influence on it, which gives its standard error.

    `targets` and `fitted` are rows, or rows × targets; the influences have the same shape. For a
    constant target, R² is 1 if `fitted` matches it and 0 otherwise.
    """
    weights = weights / weights.sum()
    errors, deviations = (targets - fitted) ** 2, (targets - weights @ targets) ** 2
    rounding = (1e-12 * np.abs(targets).max(axis=0)) ** 2 + np.finfo(float).tiny
    error, variance = weights @ errors, weights @ deviations
    varies = variance > rounding
    ratio = np.where(error > rounding, error / np.where(varies, variance, error + rounding), 0.0)
    return 1 - ratio, (errors - ratio * deviations) / np.where(varies, variance, np.inf)
