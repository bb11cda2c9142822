"""Interventional values of CatBoost's splits on combinations, against enumeration."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from oracles import enumerate_shapley_values

from whyso import Explainer
from whyso.models.trees import engine, symmetric


def create_frame(row_count, seed, town_count=30):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "town": rng.integers(town_count, size=row_count),
            "unused": 0.0,
            "job": rng.integers(5, size=row_count),
            "flag": rng.integers(2, size=row_count),
            "shape": rng.integers(3, size=row_count),
            "y": rng.normal(size=row_count),
        }
    )
    parity = (frame.job + frame["shape"]) % 2
    target = parity * (1 + 2 * (frame.flag ^ (frame.x > 0))) + np.sin(frame.town) * (frame.y > 0)
    return frame, target


FRAME, TARGET = create_frame(600, seed=0)
REFERENCE = FRAME[:150]
ROWS = create_frame(4, seed=1)[0].assign(town=[3, 99, 29, 7], job=[0, 1, 77, 4])  # unseen labels


@cache
def fit_model(depth=6, is_multiclass=False):
    kind = CatBoostClassifier if is_multiclass else CatBoostRegressor
    model = kind(
        iterations=30,
        depth=depth,
        learning_rate=0.3,
        max_ctr_complexity=4,
        cat_features=["town", "job", "flag", "shape"],
        verbose=0,
        allow_writing_files=False,
        thread_count=1,
    )
    return model.fit(FRAME, np.digitize(TARGET, [0.5, 2]) if is_multiclass else TARGET)


def enumerate_values(model, reference=REFERENCE, **options):
    def predict_scores(rows):
        return model.predict(rows, prediction_type="RawFormulaVal", thread_count=1)

    return enumerate_shapley_values(predict_scores, ROWS, reference, **options)


@cache
def get_expected_values():
    return enumerate_values(fit_model())


@pytest.mark.parametrize(
    "options", [{"depth": 2}, {}, {"depth": 8}, {"is_multiclass": True}], ids=str
)
def test_values_match_enumeration(options):
    model = fit_model(**options)
    explainer = Explainer(model, REFERENCE)
    assert explainer._state.model.scorer.ensemble.has_combinations.any()
    result = explainer.shap(ROWS)
    np.testing.assert_allclose(result.values, enumerate_values(model), atol=1e-12)
    scores = model.predict(REFERENCE, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(result.base, scores.mean(axis=0), atol=1e-12)
    assert not result.values[:, 2].any()


def test_values_are_exact_against_a_large_reference():
    model, reference = fit_model(), create_frame(5000, seed=2, town_count=40)[0]
    result = Explainer(model, reference).shap(ROWS)
    assert result.exact
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), model.predict(ROWS))


def test_interactions_match_enumeration():
    result = Explainer(fit_model(), REFERENCE).interactions(ROWS)
    expected = enumerate_values(fit_model(), interactions=True)
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_groups_and_weights_match_enumeration():
    weights = np.random.default_rng(0).integers(4, size=len(REFERENCE))
    groups = {"work": ["town", "job"], "other": ["shape", "y"]}
    result = Explainer(fit_model(), REFERENCE, groups=groups, weights=weights).shap(ROWS)
    columns = [[0], [1, 3], [2], [4], [5, 6]]
    expected = enumerate_values(fit_model(), groups=columns, weights=weights)
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_values_do_not_depend_on_the_batch_the_cache_or_concurrent_calls(monkeypatch):
    expected = Explainer(fit_model(), FRAME, threads=1).shap(FRAME).values
    explainer = Explainer(fit_model(), FRAME, threads=2)
    with ThreadPoolExecutor(3) as pool:
        rows = list(pool.map(lambda i: explainer.shap(FRAME[i : i + 1]).values[0], range(30)))
    np.testing.assert_allclose(rows, expected[:30], atol=1e-12)
    monkeypatch.setattr(engine, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(engine, "TASK_SECONDS", 1e-4)  # divides both the rows and the trees
    np.testing.assert_allclose(explainer.shap(FRAME).values, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("MAX_ENTRIES", 1000),
        ("MAX_TREE_ENTRIES", 150),
        ("MAX_MEAN_SECONDS", 5e-8),
        ("MAX_MEAN_SECONDS", 0),
    ],
)
def test_trees_over_a_limit_are_sampled(monkeypatch, limit, value):
    monkeypatch.setattr(symmetric, limit, value)
    explainer, expected = Explainer(fit_model(), REFERENCE), get_expected_values()
    result = explainer.shap(ROWS, budget=40)
    assert not result.exact
    assert np.all(np.abs(result.values - expected) <= 5 * result.stderr + 1e-12)
    np.testing.assert_allclose(explainer.shap(ROWS, exact=True).values, expected, atol=1e-12)


def test_reasons_do_not_summarize_the_reference_for_each_resample(monkeypatch):
    summarize_trees = Mock(wraps=symmetric._summarize_trees)
    monkeypatch.setattr(symmetric, "_summarize_trees", summarize_trees)
    reasons = Explainer(fit_model(), FRAME).reasons(FRAME[:20], adverse="high", cutoff=1.5)
    assert reasons.to_frame()["stability"].between(0, 1).any()
    assert 1 <= summarize_trees.call_count <= 2  # the whole reference, and its approved rows
