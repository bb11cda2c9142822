"""`truth_test` recovers what an estimator can learn, and shows what it cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from planted import is_detected
from planted.truth import FAULTS
from plot_assertions import assert_valid_layout
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import whyso

X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
SCORE = X @ [1.0, -1.0, 0.5] + np.random.default_rng(1).normal(size=len(X))
CASES = {
    "regression": (LinearRegression(), 1e6 * SCORE, {}),
    "counts": (PoissonRegressor(), np.exp(SCORE / 2), {}),
    "targets": (Ridge(), np.column_stack([SCORE, -100 * SCORE]), {}),
    "binary": (LogisticRegression(), np.where(SCORE > 2, "bad", "good"), {"output": "bad"}),
    "margin": (LinearSVC(), SCORE > 0, {}),
    "classes": (LogisticRegression(), np.digitize(SCORE, [-1, 1]), {"output": 1}),
    "labels": (
        RandomForestClassifier(10, min_samples_leaf=20),
        np.column_stack([SCORE > 0, SCORE > 1]).astype(int),
        {},
    ),
    "black box": (GaussianNB(), SCORE > 0, {}),
    "constrained": (
        HistGradientBoostingClassifier(max_iter=30, max_depth=3, monotonic_cst=[1, -1, 1]),
        SCORE > 0,
        {"output": False},
    ),
    "weights and groups": (Ridge(), SCORE, {"weights": X.index % 3, "groups": {"g": ["a", "b"]}}),
}


def create_explainer(model, data, target, **options):
    return whyso.Explainer(model.fit(data, target), data, target, threads=1, **options)


@pytest.mark.parametrize("case", CASES)
def test_suitable_estimator_recovers_every_effect(case):
    model, target, options = CASES[case]
    ex = create_explainer(model, X, target, **options)
    before = pickle.dumps(model)
    assert ex.truth_test().values.min() > 0.75
    assert pickle.dumps(model) == before


def test_ridge_splits_effects_between_duplicates_and_a_dropped_column_has_no_recovery():
    data = X.assign(b=X["a"], d=X["b"])
    without_d = FunctionTransformer(lambda table: table[["a", "b", "c"]])
    model = make_pipeline(without_d, Ridge())
    result = create_explainer(model, data, SCORE).truth_test()
    frame = result.to_frame()
    # Each copy is off by half an effect in two repeats, and has an effect in two.
    assert frame.loc[["a", "b"], "recovery"].tolist() == pytest.approx([0.75, 0.75], abs=0.15)
    assert frame.loc[["a", "b"], "false_credit"].tolist() == pytest.approx([0.5, 0.5], abs=0.15)
    assert frame.loc["c", "false_credit"] < 0.1
    assert frame.loc["d", "recovery"] == pytest.approx(0, abs=0.01)
    assert_valid_layout(result.plot())


def test_columns_of_every_dtype_are_tested_unless_constant():
    data = pd.DataFrame(
        {
            "incomplete": X["a"].where(X.index % 5 > 0),
            "flag": X["b"] > 0,
            "town": pd.Categorical(np.array(["x", "y", None, "z"])[X.index % 4]),
            "day": pd.Timestamp("2020") + pd.to_timedelta((100 * X["c"]).round(), "D"),
            "same": 1,
        }
    )
    steps = make_column_transformer(
        (FunctionTransformer(lambda table: table.astype("int64")), ["day"]),
        (OneHotEncoder(sparse_output=False), ["town"]),
        remainder="passthrough",
    )
    model = make_pipeline(steps, HistGradientBoostingClassifier(max_iter=40, max_depth=3))
    result = create_explainer(model, data, SCORE > 0).truth_test(repeats=1)
    assert result.tested.tolist() == [True, True, True, True, False]
    assert result.values[:4].min() > 0.75
    assert result.stderr is None


def test_wide_sparse_table_tests_a_subset_of_features():
    data = scipy.sparse.random(1500, 200, density=0.1, format="csr", random_state=0)
    model = Ridge().fit(data, data[:, 7].toarray().ravel())
    ex = whyso.Explainer(model, data, threads=1)
    result = ex.truth_test(max_rows=1000)
    assert "15 of 200 features; 3 refits on 1,000 rows" in repr(result)
    assert result.values[7] > 0.8
    assert np.array_equal(result.found, ex.truth_test(max_rows=1000).found)


def test_unseen_levels_are_excluded_and_unseen_numeric_codes_raise():
    codes = np.where(X.index < 60, X.index + 10, X.index % 3)
    encoder = make_column_transformer((OneHotEncoder(), ["b"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge())
    result = create_explainer(model, X.assign(b=codes.astype(str)), SCORE).truth_test()
    assert 180 < result.planted.shape[1] < 200
    assert result.values.min() > 0.75
    coded = create_explainer(model, X.assign(b=codes), SCORE)
    with pytest.raises(ValueError, match="handle_unknown='ignore'"):
        coded.truth_test()
    assert [finding.status for finding in coded.audit(checks=["truth"]).findings] == ["skipped"]


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_catboost_with_cat_features_is_refitted(in_pipeline):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(
        40, 0.3, 3, cat_features=["c"], verbose=0, thread_count=1, allow_writing_files=False
    )
    model = make_pipeline(FunctionTransformer(), model) if in_pipeline else model
    data = X.assign(c=np.where(X["c"] > 0, "up", "down"))
    assert create_explainer(model, data, SCORE).truth_test(repeats=1).values.min() > 0.75


def test_single_feature_is_recovered():
    assert create_explainer(Ridge(), X[["a"]], SCORE).truth_test().values == pytest.approx([1])


def test_unrefittable_model_raises_and_the_check_is_skipped():
    function = whyso.Explainer(lambda table: table["a"], X)
    with pytest.raises(ValueError, match="cannot be cloned"):
        function.truth_test()
    with pytest.raises(ValueError, match="too few"):
        create_explainer(Ridge(), X[:50], SCORE[:50]).truth_test()
    assert [finding.status for finding in function.audit(checks=["truth"]).findings] == ["skipped"]


def test_check_flags_collinear_features_and_passes_clean_models():
    (fault,) = FAULTS
    assert is_detected("truth", fault.build(0, fault.material[0]))
    clean = fault.build(0, fault.clean).explainer.audit(checks=["truth"])
    assert [finding.status for finding in clean.findings] == ["pass"]
