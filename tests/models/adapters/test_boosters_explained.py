"""XGBoost and LightGBM models, from the Explainer to Shapley values."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from booster_cases import (
    change_levels,
    create_boundary_rows,
    create_mixed_frame,
    create_numeric_data,
    create_targets,
)
from library_versions import has_version, requires
from oracles import enumerate_shapley_values
from scipy import sparse
from sklearn.base import clone

from whyso import Explainer
from whyso.models.adapters import create_adapter

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*is deprecated")

X, SIGNAL = create_numeric_data()
Y = create_targets(SIGNAL)
FRAME, FRAME_Y = create_mixed_frame()
CODES = np.column_stack([FRAME["net pay"], *(FRAME[c].cat.codes for c in FRAME.columns[1:])])
XGB = {
    "n_estimators": 6,
    "max_depth": 5,
    "n_jobs": 1,
    "enable_categorical": True,
    "tree_method": "hist",
}
LGB = {"n_estimators": 6, "num_leaves": 20, "n_jobs": 1, "verbose": -1, "min_child_samples": 4}
LGB |= {"min_data_per_group": 4, "cat_smooth": 1}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}
VECTOR = {"multi_strategy": "multi_output_tree"}

CASES = {
    "xgb": (xgb.XGBRegressor(**XGB), X, SIGNAL),
    "xgb binary": (xgb.XGBClassifier(**XGB), X, Y["binary"]),
    "xgb classes": (xgb.XGBClassifier(**XGB), X, Y["classes"]),
    "xgb labels": (xgb.XGBClassifier(**XGB), X, Y["labels"]),
    "xgb vector": (xgb.XGBRegressor(**XGB, **VECTOR), X, Y["several"]),
    "xgb tweedie": (xgb.XGBRegressor(**XGB, objective="reg:tweedie"), X, Y["positive"]),
    "xgb dart": (xgb.XGBRegressor(**XGB, booster="dart", rate_drop=0.5), X, SIGNAL),
    "xgb pruned": (
        xgb.XGBRegressor(n_estimators=6, tree_method="exact", gamma=8, base_score=SIGNAL.mean()),
        X,
        SIGNAL,
    ),
    "xgb single leaves": (xgb.XGBRegressor(**XGB, gamma=1e9), X, SIGNAL),
    "xgb missing zero": (xgb.XGBRegressor(**XGB, missing=0), X, SIGNAL),
    "xgb categories": (xgb.XGBRegressor(**XGB), FRAME, FRAME_Y),
    "xgb codes": (xgb.XGBRegressor(**XGB, feature_types=list("qccc")), CODES + 1, FRAME_Y),
    "lgb": (lgb.LGBMRegressor(**LGB), X, SIGNAL),
    "lgb binary": (lgb.LGBMClassifier(**LGB, sigmoid=2), X, Y["binary"]),
    "lgb classes": (lgb.LGBMClassifier(**LGB), X, Y["classes"]),
    "lgb poisson": (lgb.LGBMRegressor(**LGB, objective="poisson"), X, Y["positive"]),
    "lgb forest": (lgb.LGBMRegressor(**LGB, **FOREST), X, SIGNAL),
    "lgb single leaf": (lgb.LGBMRegressor(**LGB, min_split_gain=1e9), X, SIGNAL),
    "lgb missing zero": (lgb.LGBMRegressor(**LGB, zero_as_missing=True), X, SIGNAL),
    "lgb categories": (lgb.LGBMRegressor(**LGB), FRAME, FRAME_Y),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A fitted model, its reference, and rows to explain: for arrays, on thresholds too."""
    model, data, y = CASES[request.param]
    if request.param == "xgb vector" and not has_version("xgboost", "3.2"):
        pytest.skip("needs xgboost 3.2")
    model.fit(data, y)
    if isinstance(data, pd.DataFrame):
        return model, data[:30], data[30:40]
    rows = create_boundary_rows(create_adapter(model).convert(), data)
    rows = rows[~(np.abs(rows) > 1e30).any(axis=1)]  # XGBoost's contributions refuse infinity
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return model, rows[:30], rows[30:40]


def get_divisor(model):
    return model.n_estimators if getattr(model, "boosting_type", None) == "rf" else 1


def get_score_function(model):
    if isinstance(model, xgb.XGBModel):
        return lambda rows: model.predict(rows, output_margin=True)
    return lambda rows: model.predict(rows, raw_score=True) / get_divisor(model)


def compute_native_contributions(model, rows):
    """Return the library's contributions as (rows, features + 1, scores), with the base last."""
    if isinstance(model, xgb.XGBModel):
        matrix = xgb.DMatrix(rows, missing=model.missing, enable_categorical=True)
        values = model.get_booster().predict(matrix, pred_contribs=True)
    else:
        values = model.predict(rows, pred_contrib=True) / get_divisor(model)
    return values.reshape(len(rows), -1, rows.shape[1] + 1).transpose(0, 2, 1)


@pytest.mark.parametrize("pairs", [False, True])
def test_values_match_brute_force(case, pairs):
    model, reference, rows = case
    explainer = Explainer(model, reference)
    result = explainer.interactions(rows) if pairs else explainer.shap(rows)
    assert (result.route, result.exact) == ("trees", True)
    expected = enumerate_shapley_values(
        get_score_function(model), rows, reference, interactions=pairs
    )
    np.testing.assert_allclose(result.values, expected, atol=2e-5)


def test_path_values_match_native_contributions(case):
    model, reference, rows = case
    try:
        expected = compute_native_contributions(model, rows)
    except xgb.core.XGBoostError:
        assert model.multi_strategy == VECTOR["multi_strategy"]
        pytest.skip("this XGBoost has no contributions for vector leaves")
    result = Explainer(model, reference).shap(rows, method="path")
    values = result.values.reshape(expected[:, :-1].shape)
    np.testing.assert_allclose(values, expected[:, :-1], atol=2e-5)
    np.testing.assert_allclose(np.ravel(result.base), expected[0, -1], atol=2e-5)


def test_values_of_the_response_match_brute_force(case):
    model, reference, rows = case
    expected = enumerate_shapley_values(
        getattr(model, "predict_proba", model.predict), rows[:3], reference
    )
    result = Explainer(model, reference).shap(rows[:3], scale="response", exact=True)
    is_binary = expected.ndim > result.values.ndim
    np.testing.assert_allclose(
        result.values, expected[..., 1] if is_binary else expected, atol=2e-5
    )


@pytest.mark.parametrize(
    "name", [pytest.param("xgb categories", marks=requires("xgboost", "3.1")), "lgb categories"]
)
def test_values_do_not_depend_on_the_dtype_or_codes_of_labels(name):
    model = clone(CASES[name][0]).fit(FRAME, FRAME_Y)
    expected = Explainer(model, FRAME).shap(FRAME[:5]).values
    text = FRAME.astype({"home town": "string", "job": "string"})
    for reference in (change_levels(FRAME, lambda levels: levels[::-1]), text):
        explainer = pickle.loads(pickle.dumps(Explainer(model, reference)))
        for i in range(5):
            result = explainer.shap(FRAME.iloc[i].to_dict())
            assert result.route == "trees"
            np.testing.assert_allclose(result.values[0], expected[i], atol=1e-6)


@pytest.mark.parametrize(("name", "fill_value"), [("xgb", np.nan), ("lgb", 0.0)])
def test_sparse_input_is_explained_as_its_library_reads_it(name, fill_value):
    filled = np.nan_to_num(X)
    stored, dense = sparse.csr_matrix(filled), np.where(filled == 0, fill_value, filled)
    model = clone(CASES[name][0]).fit(stored, SIGNAL)
    result = Explainer(model, stored[:30]).shap(stored[30:40])
    assert result.route == "trees"
    expected = enumerate_shapley_values(model.predict, dense[30:40], dense[:30])
    np.testing.assert_allclose(result.values, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("model", "route"),
    [
        (xgb.XGBRegressor(booster="gblinear", n_estimators=5), "linear"),
        (lgb.LGBMRegressor(**LGB, linear_tree=True), "composite"),
    ],
    ids=["gblinear", "linear leaves"],
)
def test_linear_boosters_and_linear_leaves_match_brute_force(model, route):
    result = Explainer(model.fit(X, SIGNAL), X[:30]).shap(X[30:40])
    assert result.route == route
    expected = enumerate_shapley_values(model.predict, X[30:40], X[:30])
    np.testing.assert_allclose(result.values, expected, atol=2e-5)
