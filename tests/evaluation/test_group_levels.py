"""Score bands, and predicted against observed by group, against SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.rates import confint_poisson

from whyso.evaluation.group_levels import compute_sample_edges, tabulate_bands, tabulate_levels
from whyso.evaluation.performance import get_scored_rows
from whyso.models.building import build_context
from whyso.stats.bands import assign_bands, compute_band_edges


def create_sample(predicted, observed, task, weights=None):
    rows = pd.DataFrame({"score": predicted})
    context = build_context(lambda X: X["score"], rows, observed, task=task, weights=weights)
    return get_scored_rows(context).samples[0]


def test_bands_are_deciles():
    scores = np.random.default_rng(0).normal(size=1000)
    bands = assign_bands(scores, compute_band_edges(scores, np.ones(1000)))
    np.testing.assert_array_equal(bands, pd.qcut(scores, 10, labels=False))


def test_bands_keep_ties_together_and_weigh_rows():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=400).clip(0).round(1), rng.integers(0, 4, 400)
    edges = compute_band_edges(scores, weights / weights.sum())
    repeated = scores.repeat(weights)
    np.testing.assert_array_equal(edges, compute_band_edges(repeated, np.ones(len(repeated))))
    bands = assign_bands(repeated, edges)
    np.testing.assert_array_equal(bands == 0, repeated == 0)
    assert np.bincount(bands, minlength=len(edges) + 1).all()


def test_probabilities_get_the_exact_binomial_test():
    rng = np.random.default_rng(0)
    predicted = rng.random(500) ** 4
    sample = create_sample(predicted, (rng.random(500) < predicted**0.8) * 1, "classification")
    table = tabulate_bands(sample, compute_sample_edges(sample))
    assert (table["observed"] == 0).any()
    for band in table.itertuples():
        arguments = round(band.observed * band.row_count), band.row_count, band.predicted
        tails = [stats.binomtest(*arguments, side).pvalue for side in ("less", "greater")]
        assert band.p_value == pytest.approx(min(2 * min(tails), 1))
        assert (band.low, band.high) == pytest.approx(stats.binomtest(*arguments).proportion_ci())
    expected = multipletests(table["p_value"], method="holm")[1]
    np.testing.assert_allclose(table["adjusted_p_value"], expected)


def test_signed_outcomes_get_the_t_test():
    rng = np.random.default_rng(0)
    predicted, groups = rng.normal(size=90), np.arange(90) % 3
    observed = predicted + rng.normal(size=90) + 2 * (groups == 2)
    table = tabulate_levels(create_sample(predicted, observed, "regression"), groups, 4)
    expected = [stats.ttest_1samp((observed - predicted)[groups == g], 0).pvalue for g in range(3)]
    np.testing.assert_allclose(table["p_value"], [*expected, np.nan])
    assert table["is_error"].tolist() == [False, False, True, False]


def test_poisson_counts_get_about_the_exact_interval():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(0.02, 0.06, 5000)
    observed = rng.poisson(predicted)
    table = tabulate_levels(create_sample(predicted, observed, "count"), np.zeros(5000, int), 1)
    expected = confint_poisson(observed.sum(), 5000, method="exact-c")
    assert (table["low"][0], table["high"][0]) == pytest.approx(expected, rel=0.01)
    assert table["ratio"][0] == pytest.approx(observed.sum() / predicted.sum())


def test_undersampled_negatives_keep_the_tests_power():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.005, 0.03, 40_000)
    observed = (rng.random(len(truth)) < truth) * 1
    is_kept = (observed == 1) | (rng.random(len(truth)) < 0.05)
    weights, groups = np.where(observed, 1, 20)[is_kept], np.zeros(is_kept.sum(), int)
    for factor in (1, 1.4):
        sample = create_sample(factor * truth[is_kept], observed[is_kept], None, weights)
        assert tabulate_levels(sample, groups, 1)["is_error"][0] == (factor > 1)


def test_very_uneven_weights_raise_no_false_band_errors():
    error_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        predicted, weights = rng.lognormal(-1.5, 0.5, 2000), rng.lognormal(0, 3, 2000)
        sample = create_sample(predicted, rng.poisson(predicted), "count", weights)
        error_count += tabulate_bands(sample, compute_sample_edges(sample))["is_error"].any()
    assert error_count <= 1
