"""R² and its influence values, against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from whyso.stats.metrics import compute_r2_score
from whyso.stats.r_squared import compute_r_squared

RNG = np.random.default_rng(0)
TARGETS = RNG.normal(size=(30, 2)) * [1, 1e6]
FITTED = TARGETS + RNG.normal(size=(30, 2)) * [0.5, 2e6]
WEIGHTS = RNG.uniform(0.5, 2, 30)


def compute_expected(weights):
    return r2_score(TARGETS, FITTED, sample_weight=weights, multioutput="raw_values")


def test_both_implementations_match_scikit_learn():
    expected, one_target = compute_expected(WEIGHTS), (TARGETS[:, 0], FITTED[:, 0])
    assert compute_r_squared(TARGETS, FITTED, WEIGHTS)[0] == pytest.approx(expected)
    assert compute_r_squared(*one_target, WEIGHTS)[0] == pytest.approx(expected[0])
    assert compute_r2_score(*one_target, WEIGHTS / WEIGHTS.sum()) == pytest.approx(expected[0])


def test_influence_is_the_derivative_of_the_unexplained_fraction_in_a_row_weight():
    weights, step = WEIGHTS / WEIGHTS.sum(), 1e-7
    perturbed = [compute_expected(weights + step * unit) for unit in np.eye(len(weights))]
    expected = (compute_expected(weights) - np.array(perturbed)) / step
    assert compute_r_squared(TARGETS, FITTED, WEIGHTS)[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("offset", [0, 1])
def test_constant_target_matches_scikit_learn(offset):
    targets = np.full(30, 2.0)
    value, influence = compute_r_squared(targets, targets + offset, WEIGHTS)
    assert value == pytest.approx(r2_score(targets, targets + offset))
    assert not influence.any()
