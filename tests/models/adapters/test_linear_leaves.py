"""LightGBM's linear leaves, against its own predictions and enumeration."""

import pickle
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from oracles import compute_relative_error, enumerate_shapley_values
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from whyso import Explainer

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(800, 4)), columns=list("abcd"))
X["level"] = pd.Categorical(RNG.choice(list("pqrst"), len(X)))
SIGNAL = X.a * X.b * (X.c > 0) + np.abs(X.c) * X.level.cat.codes + X.d
X[["a", "c"]] = X[["a", "c"]].mask(RNG.random((len(X), 2)) < 0.2)
X["d"] = X.d.mask(RNG.random(len(X)) < 0.2, 0.0)
ROWS = X[100:112].assign(b=lambda rows: rows.b.mask(rows.index % 4 == 0))  # never NaN in training
REFERENCE = X[:25]
OPTIONS = {"n_estimators": 6, "linear_tree": True, "verbose": -1, "n_jobs": 1, "learning_rate": 0.4}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_missing": False},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
    ],
    ids=str,
)
def test_values_and_interactions_match_enumeration(options):
    model = lgb.LGBMRegressor(**OPTIONS | options).fit(X, SIGNAL)
    weights = np.arange(len(REFERENCE)) % 4
    explainer = pickle.loads(pickle.dumps(Explainer(model, REFERENCE, weights=weights)))
    result = explainer.shap(ROWS)
    assert result.route == "composite" and result.exact, result.note
    enumerate_values = partial(
        enumerate_shapley_values, model.predict, ROWS, REFERENCE, None, weights
    )
    np.testing.assert_allclose(result.values, enumerate_values(), atol=1e-9)
    np.testing.assert_allclose(result.prediction, model.predict(ROWS), atol=1e-9)
    interactions = explainer.interactions(ROWS).values
    np.testing.assert_allclose(interactions, enumerate_values(interactions=True), atol=1e-9)


def test_a_multiclass_pipeline_with_groups_matches_enumeration():
    data, labels = X.drop(columns="level"), np.digitize(SIGNAL, [0, 2])
    model = make_pipeline(StandardScaler(), lgb.LGBMClassifier(**OPTIONS)).fit(data, labels)
    result = Explainer(model, data[:25], groups={"pair": ["a", "b"]}).shap(data[100:106])
    assert result.route == "composite", result.note
    predict = partial(model.predict, raw_score=True)
    expected = enumerate_shapley_values(predict, data[100:106], data[:25], [[0, 1], [2], [3]])
    np.testing.assert_allclose(result.values, expected, atol=1e-9)


def test_ordinary_trees_may_precede_linear_ones():
    first = lgb.LGBMRegressor(**OPTIONS | {"linear_tree": False}).fit(X, SIGNAL)
    model = lgb.LGBMRegressor(**OPTIONS).fit(X, SIGNAL, init_model=first)
    result = Explainer(model, REFERENCE).shap(ROWS)
    assert result.route == "composite", result.note
    expected = enumerate_shapley_values(model.predict, ROWS, REFERENCE)
    np.testing.assert_allclose(result.values, expected, atol=1e-9)


def test_a_model_without_splits_has_values_of_zero():
    model = lgb.LGBMRegressor(**OPTIONS, min_child_samples=len(X)).fit(X, SIGNAL)
    result = Explainer(model, REFERENCE).shap(ROWS)
    assert not result.values.any()
    np.testing.assert_allclose(result.prediction, model.predict(ROWS))


def test_sampled_probabilities_are_within_their_errors():
    model = lgb.LGBMClassifier(**OPTIONS).fit(X, SIGNAL > 1)
    result = Explainer(model, X[:400]).shap(ROWS, scale="response", budget=4000)
    expected = enumerate_shapley_values(lambda t: model.predict_proba(t)[:, 1], ROWS, X[:400])
    assert result.route == "composite" and compute_relative_error(result.values, expected) < 0.05
    assert np.mean(np.abs(result.values - expected) <= 3 * result.stderr) > 0.95


def test_infinite_rows_and_path_values_are_refused():
    explainer = Explainer(lgb.LGBMRegressor(**OPTIONS).fit(X, SIGNAL), REFERENCE)
    with pytest.raises(ValueError, match="infinite"):
        explainer.shap(ROWS.assign(d=np.inf))
    with pytest.raises(ValueError, match="constant leaves"):
        explainer.shap(ROWS, method="path")
