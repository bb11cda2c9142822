"""The Bayesian bootstrap, and normal intervals."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from whyso.data.arrays import Floats

Z_95 = 1.96  # standard errors in half of a 95% normal interval


def draw_bootstrap_weights(weights: Floats, rng: np.random.Generator) -> Floats:
    """Return the weights of one Bayesian bootstrap resample, which sum to 1.

    Unlike resampling with replacement, this never drops a rare row.
    """
    resampled = weights * rng.exponential(size=len(weights))
    return np.asarray(resampled / resampled.sum())


def estimate_bootstrap_stderr(
    statistic: Callable[[Floats], ArrayLike],
    draw_weights: Callable[[], Floats],
    resample_count: int,
) -> Floats:
    """Return the standard deviation of `statistic` over resampled weights, in its shape."""
    resampled = [statistic(draw_weights()) for _ in range(resample_count)]
    return np.asarray(np.std(np.asarray(resampled), axis=0, ddof=1))


def compute_normal_interval(
    value: float, stderr: float, low: float = -np.inf, high: float = np.inf
) -> tuple[float, float]:
    """Return the 95% normal interval around `value`, clipped to `low` and `high`."""
    margin = Z_95 * float(stderr)
    return max(value - margin, low), min(value + margin, high)
