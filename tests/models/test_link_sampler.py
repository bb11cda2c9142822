"""Sampled values through a link: unbiased, with errors that cover, and repeatable."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from oracles import enumerate_shapley_values
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from whyso import Explainer
from whyso.datasets import load_census
from whyso.models.permutation_games import PermutationGames

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 7)), columns=list("abcdefg"))
X["f"] = (rng.random(400) < 0.03) * rng.exponential(3, 400)  # rare, with a heavy tail
X["g"] = 1.0
SCORE = (X.a + X.b * X.c - X.d + X.e * X.a / 2 + X.f + rng.normal(size=400)).to_numpy()
WEIGHTS = rng.exponential(size=400) * (rng.random(400) > 0.1)
ROWS = X.iloc[[0, 1, 2, 3, 4, int(X.f.argmax())]]
SAMPLED = {"scale": "response", "exact": False}
MODELS = {
    "booster": XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1),
    "logistic": LogisticRegression(),
    "deep trees": CalibratedClassifierCV(
        ExtraTreesClassifier(2, random_state=0), cv=2, ensemble=False
    ),
    "folds": CalibratedClassifierCV(
        LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1), method="isotonic", cv=2
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param].fit(X, SCORE > 0.5)


def test_estimates_are_unbiased_and_their_errors_cover(model):
    expected = enumerate_shapley_values(
        lambda rows: model.predict_proba(rows)[:, 1], ROWS, X, weights=WEIGHTS
    )[:, :6]
    results = [
        Explainer(model, X, weights=WEIGHTS, seed=s).shap(ROWS, **SAMPLED) for s in range(30)
    ]
    errors = np.array([result.values[:, :6] for result in results]) - expected
    stderr = np.array([result.stderr[:, :6] for result in results])
    assert 0.92 < np.mean(np.abs(errors) <= 1.96 * stderr + 1e-6) < 0.995
    assert (np.abs(errors.mean(axis=0)) <= 4.5 * errors.std(axis=0) / np.sqrt(30) + 1e-6).all()
    assert np.sqrt(np.mean(errors**2) / np.mean(expected**2)) < 0.035
    assert not any(result.values[:, 6].any() for result in results)


def test_a_row_depends_on_neither_batch_nor_threads_nor_call_order(model):
    together = Explainer(model, X, threads=2).shap(X[:60], **SAMPLED)
    explainer = Explainer(model, X, threads=1)
    explainer.shap(X[100:103], **SAMPLED)
    alone = explainer.shap(X[41:42], **SAMPLED)
    np.testing.assert_allclose(alone.values[0], together.values[41], atol=1e-12)
    np.testing.assert_allclose(alone.stderr[0], together.stderr[41], atol=1e-9)


def test_groups_and_an_exposure_on_the_response_scale():
    counts, data = rng.poisson(np.exp(SCORE.clip(-3, 3) / 3)), X.assign(g=0.2 + WEIGHTS)
    model = LGBMRegressor(objective="poisson", n_estimators=20, n_jobs=1, verbose=-1)
    model.fit(X.iloc[:, :6], counts, init_score=np.log(data.g))
    explainer = Explainer(model, data, exposure="g", groups={"pair": ["a", "b"]})
    result = explainer.shap(data[:4], **SAMPLED)
    expected = enumerate_shapley_values(
        lambda rows: model.predict(rows.iloc[:, :6]) * rows.g,
        data[:4],
        data,
        [[0, 1], *([j] for j in range(2, 7))],
    )
    assert result.route == "trees"
    assert (np.abs(result.values - expected) <= 4 * result.stderr + 1e-9).all()


def test_a_feature_that_one_output_ignores_gets_zero_in_that_output():
    model = MultiOutputRegressor(PoissonRegressor()).fit(X, np.exp(X[["a", "b"]] / 2))
    model.estimators_[0].coef_[1] = 0
    result = Explainer(model, X).shap(ROWS, **SAMPLED)
    assert not result.values[:, 1, 0].any() and result.values[:, 1, 1].all()


def test_a_very_large_budget_is_sampled_in_parts_and_converges():
    model = LogisticRegression().fit(X, SCORE > 0.5)
    result = Explainer(model, X).shap(ROWS[:1], **SAMPLED, budget=12_000_000)
    expected = enumerate_shapley_values(lambda t: model.predict_proba(t)[:, 1], ROWS[:1], X)
    assert result.stderr.max() < 1e-4
    assert (np.abs(result.values - expected) <= 4 * result.stderr + 1e-12).all()


@pytest.mark.parametrize("row_count", [1, 2, 400])
def test_degenerate_games_add_up(model, row_count):
    reference = X[:row_count]
    rows = pd.concat([X[:1], X[:1].assign(a=3.0), X[5:6]])
    result = Explainer(model, reference).shap(rows, **SAMPLED)
    assert np.isfinite(result.stderr).all()
    totals = result.base + result.values.sum(axis=1)
    np.testing.assert_allclose(totals, model.predict_proba(rows)[:, 1], atol=1e-6)
    if row_count == 1:  # the first row equals the reference, and the second differs in one feature
        assert not result.values[0].any() and not result.values[1, 1:].any()


def test_class_scores_that_barely_vary_in_a_sample_get_no_wild_slope():
    rows = load_census()[0][:3000]
    classes = rows.pop("marital_status").cat.codes
    model = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(rows, classes)
    result = Explainer(model, rows).shap(rows[:40], scale="response", budget=2000)
    assert result.relative_error < 0.15 and np.abs(result.values).max() < 1


@pytest.mark.parametrize("column_count", [3, 255, 300])
def test_scores_of_coalitions_equal_the_boosters_own(column_count):
    rng = np.random.default_rng(column_count)
    table = rng.integers(4, size=(600, column_count)).astype(float)
    table[rng.random(table.shape) < 0.1] = np.nan
    model = XGBClassifier(n_estimators=12, max_depth=7, min_child_weight=0, colsample_bynode=0.02)
    model.set_params(n_jobs=1).fit(table, rng.integers(3, size=600))
    context = Explainer(model, table)._context
    sizes = rng.integers(column_count + 1, size=70)
    sizes[:3] = column_count, 0, 1
    permutations = np.argsort(rng.random((70, column_count))).astype(np.uint16)
    indices = rng.integers(600, size=(2, 70))
    starts = np.append(0, np.cumsum(np.maximum(sizes - 1, 0)))
    games = PermutationGames(*indices, permutations, sizes, starts, np.arange(column_count))
    predictor = context.get_perturbation_predictor(context.reference)

    forward, reverse = [], []
    for row, other, permutation, size in zip(*table[indices], permutations, sizes, strict=True):
        for count in range(1, size):
            is_member = np.isin(np.arange(column_count), permutation[:count])
            forward.append(np.where(is_member, row, other))
            reverse.append(np.where(is_member, other, row))
    expected = model.predict(np.array(forward + reverse), output_margin=True)
    np.testing.assert_allclose(
        predictor.predict_coalitions(games, predictor).T, expected, atol=1e-5
    )


def test_enumeration_runs_the_steps_of_a_pipeline_on_no_coalition(monkeypatch):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, SCORE > 0.5)
    expected = enumerate_shapley_values(lambda t: model.predict_proba(t)[:, 1], ROWS, X[:40])
    explainer, transform, row_counts = Explainer(model, X[:40]), StandardScaler.transform, [0]

    def count_rows(self, rows):
        row_counts.append(len(rows))
        return transform(self, rows)

    monkeypatch.setattr(StandardScaler, "transform", count_rows)
    result = explainer.shap(ROWS, scale="response")
    assert result.stderr is None and 0 < max(row_counts) <= 40
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_a_rare_outcome_has_small_errors_without_its_rare_rows():
    model = LGBMClassifier(n_estimators=12, num_leaves=8, min_child_samples=3, n_jobs=1, verbose=-1)
    model.fit(X, np.quantile(SCORE, 0.98) < SCORE)
    rows = X[model.predict_proba(X)[:, 1] < 0.05][:8]
    for seed in range(4):
        assert Explainer(model, X, seed=seed).shap(rows, **SAMPLED).relative_error < 0.035


def test_a_rare_feature_has_no_error_far_beyond_its_stderr():
    model = MODELS["logistic"].fit(X, SCORE > 0.5)
    expected = enumerate_shapley_values(lambda t: model.predict_proba(t)[:, 1], X[:20], X[:150])
    for seed in range(15):
        result = Explainer(model, X[:150], seed=seed).shap(X[:20], **SAMPLED)
        assert (np.abs(result.values - expected) <= 5 * result.stderr + 1e-9).all()


@pytest.mark.parametrize(("reference_rows", "is_exact"), [(500, True), (3000, False)])
def test_few_features_are_enumerated_only_against_a_small_reference(reference_rows, is_exact):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(reference_rows, 6)))
    model = LogisticRegression().fit(table, table.sum(axis=1) > 0)
    explainer = Explainer(model, table)
    result = explainer.shap(table[:3], scale="response")
    expected = explainer.shap(table[:3], scale="response", exact=True).values
    assert result.exact == is_exact
    assert np.linalg.norm(result.values - expected) < 0.05 * np.linalg.norm(expected)
