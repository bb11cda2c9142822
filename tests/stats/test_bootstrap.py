"""The bootstrap and normal intervals, against closed forms and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from whyso.stats.bootstrap import (
    Z_95,
    compute_normal_interval,
    draw_bootstrap_weights,
    estimate_bootstrap_stderr,
)


def test_stderr_of_a_mean_matches_the_dirichlet_closed_form():
    rng, row_count = np.random.default_rng(0), 50
    values = rng.exponential([1, 100], (row_count, 2))
    draw_weights = partial(draw_bootstrap_weights, np.full(row_count, 1 / row_count), rng)
    stderr = estimate_bootstrap_stderr(lambda weights: weights @ values, draw_weights, 4000)
    assert stderr == pytest.approx(values.std(axis=0) / np.sqrt(row_count + 1), rel=0.04)


def test_stderr_is_the_sample_standard_deviation_of_the_resamples():
    resamples = iter(np.array([[1.0], [2.0], [6.0]]))
    assert estimate_bootstrap_stderr(np.sum, resamples.__next__, 3) == pytest.approx(np.sqrt(7))


def test_resampled_weights_sum_to_one_and_keep_their_zeros():
    resampled = draw_bootstrap_weights(np.array([0.5, 0.0, 1e-9, 0.5]), np.random.default_rng(0))
    assert resampled.sum() == pytest.approx(1)
    assert (resampled > 0).tolist() == [True, False, True, True]


def test_normal_interval_matches_scipy_and_is_clipped():
    assert pytest.approx(stats.norm.ppf(0.975), abs=5e-5) == Z_95
    expected = stats.norm.interval(0.95, loc=0.3, scale=0.2)
    assert compute_normal_interval(0.3, 0.2) == pytest.approx(expected, abs=1e-5)
    assert compute_normal_interval(0.3, 0.2, low=0) == pytest.approx((0, expected[1]), abs=1e-5)
    assert compute_normal_interval(0.3, 0.2, 0, 0.5) == (0, 0.5)
