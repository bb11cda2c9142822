"""Sampled tree values: unbiased, repeatable, and with calibrated standard errors."""

import lightgbm
import numpy as np
import pytest
import xgboost
from library_versions import requires
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_relative_error, enumerate_shapley_values
from random_models import create_dataset, fit_random_model
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from whyso import Explainer
from whyso.datasets import load_ames, load_census
from whyso.models.trees import execution_plan
from whyso.stats.bootstrap import Z_95


@pytest.fixture(scope="module")
def forest():
    table, target = create_dataset(0, row_count=1000, categorical=False)
    return RandomForestRegressor(30, max_features=3, random_state=0).fit(table, target), table


@pytest.fixture(scope="module")
def census_forest():
    table, target = load_census()
    table = table.apply(lambda c: c.cat.codes if c.dtype == "category" else c)
    return RandomForestClassifier(15, random_state=0).fit(table, target), table


@pytest.mark.parametrize("seed", range(10))
def test_drawing_every_reference_row_equals_enumeration(seed):
    model, table = fit_random_model(seed)
    reference, rows = table[: 20 + 15 * seed], table[250:252]
    weights = np.random.default_rng(seed).exponential(size=len(reference)) if seed % 2 else None
    explainer = Explainer(model, reference, weights=weights)
    for explain, interactions in (explainer.shap, False), (explainer.interactions, True):
        result = explain(rows, exact=False, budget=10**6)
        expected = enumerate_shapley_values(
            model.predict, rows, reference, weights=weights, interactions=interactions
        )
        assert result.exact
        assert_allclose(result.values, expected, atol=5e-6)


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("budget", [120, 3000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_intervals_cover_at_their_nominal_rate(forest, interactions, budget, is_weighted):
    model, table = forest
    weights = np.random.default_rng(0).lognormal(size=len(table)) if is_weighted else None
    explainer = Explainer(model, table, weights=weights)
    explain = explainer.interactions if interactions else explainer.shap
    exact, sampled = explain(table[:300]), explain(table[:300], exact=False, budget=budget)
    assert exact.exact
    assert not sampled.exact
    covered = np.abs(sampled.values - exact.values) <= Z_95 * sampled.stderr
    assert 0.925 < covered.mean() < 0.97


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("as_function", [False, True])
def test_intervals_cover_for_a_rare_feature(interactions, as_function):
    table, target = create_dataset(0, row_count=2000, categorical=False)
    table["rare"] = np.arange(len(table)) % 500 == 499
    target += 5 * table["rare"] * (1 + (table["a"] > 0))
    model = RandomForestRegressor(10, max_depth=7, random_state=0).fit(table, target)

    def explain_rows(explained_model, **options):
        explainer = Explainer(explained_model, table)
        return (explainer.interactions if interactions else explainer.shap)(table[:60], **options)

    exact = explain_rows(model).values[:, -1]
    explained_model, budget = (model.predict, 6000) if as_function else (model, 400)
    sampled = explain_rows(explained_model, exact=False, budget=budget)
    errors, stderr = np.abs(sampled.values[:, -1] - exact), sampled.stderr[:, -1]
    assert np.mean(errors <= Z_95 * stderr + 1e-12) > 0.88
    assert stderr[errors > 1e-12].all()


def test_estimates_are_unbiased(forest):
    model, table = forest
    exact = Explainer(model, table).shap(table[:5]).values
    runs = np.array(
        [
            Explainer(model, table, seed=s).shap(table[:5], exact=False, budget=240).values
            for s in range(60)
        ]
    )
    z_scores = (runs.mean(axis=0) - exact) / (runs.std(axis=0, ddof=1) / np.sqrt(len(runs)))
    assert np.sqrt(np.mean(z_scores**2)) < 1.4


def test_the_efficiency_residual_matches_its_sampling_variance(forest, monkeypatch):
    """Distributing the residual would hide an error in the traversal, so it is checked before."""
    model, table = forest
    z_scores, original = [], execution_plan.distribute_residual

    def record_residual(values, variance, covariance, residual):
        z_scores.extend(residual / np.sqrt(covariance.sum(axis=1)))
        return original(values, variance, covariance, residual)

    monkeypatch.setattr(execution_plan, "distribute_residual", record_residual)
    Explainer(model, table).shap(exact=False, budget=600)
    assert abs(np.mean(z_scores)) < 0.15
    assert 0.9 < np.std(z_scores) < 1.1


def test_a_rows_estimate_depends_only_on_the_row_and_the_seed(forest):
    model, table = forest
    expected = Explainer(model, table, threads=1).shap(table[:200], exact=False)
    other = Explainer(model, table, threads=3)
    part = other.shap(table[199:150:-1].reset_index(drop=True), exact=False)
    assert_allclose(part.values, expected.values[199:150:-1], atol=1e-12)
    assert_allclose(other.shap(table[7:8], exact=False).stderr, expected.stderr[7:8], atol=1e-12)
    reseeded = Explainer(model, table, seed=1).shap(table[:200], exact=False)
    assert not np.allclose(reseeded.values, expected.values)
    assert reseeded.base == pytest.approx(expected.base)


def test_default_budget_gives_three_percent_error_and_efficiency(census_forest):
    model, table = census_forest
    explainer, rows = Explainer(model, table), table[1000:1016]
    result, exact = explainer.shap(rows), explainer.shap(rows, exact=True)
    assert (result.exact, exact.exact) == (False, True)
    assert compute_relative_error(result.values, exact.values) < 0.03
    assert_allclose(result.base, model.predict_proba(table)[:, 1].mean())
    assert_allclose(
        result.base + result.values.sum(axis=1), model.predict_proba(rows)[:, 1], atol=1e-12
    )


def test_infeasible_exact_values_raise_an_error(census_forest):
    with pytest.raises(ValueError, match=r"exact=True would traverse .* Pass at most"):
        Explainer(*census_forest).shap(exact=True)


@pytest.mark.parametrize("load", [load_census, load_ames])
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(enable_categorical=True, tree_method="hist"),
        lightgbm.LGBMRegressor(verbose=-1),
        pytest.param(HistGradientBoostingRegressor(), marks=requires("sklearn", "1.6")),
    ],
    ids=["xgboost", "lightgbm", "sklearn"],
)
def test_default_boosters_are_exact_on_the_bundled_data(load, model):
    table, target = load()
    result = Explainer(model.fit(table, target), table).shap()
    assert (result.route, result.exact) == ("trees", True)
    total = result.base + result.values.sum(axis=1)
    assert_allclose(total, model.predict(table), atol=2e-5 * target.std())
    assert_array_equal(result.features, table.columns)
