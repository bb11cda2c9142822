"""`verify_monotonicity`, against exhaustive enumeration with each model's own predictions."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from library_versions import create_prefit_calibrator
from plot_assertions import assert_valid_layout
from proof_cases import (
    GRID,
    LIGHTGBM,
    MODELS,
    NUMBERS,
    XGBOOST,
    assert_valid_counterexample,
    create_histogram_model,
    create_table,
    enumerate_cells,
    measure_violation,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from storage_assertions import assert_identical

import whyso
from whyso import Explainer


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", MODELS)
def test_results_match_enumeration(name):
    create_model, is_complete = MODELS[name]
    statuses = set()
    for seed in 0, 2:
        X, y = create_table(seed)
        model = create_model().fit(X, y)
        explainer = Explainer(model, X[:12], trust_inputs=True, threads=1)
        results = explainer.verify_monotonicity({"a": "up", "b": "down", "c": "up"})
        cells = enumerate_cells(model.predict)
        for column, result in results.items():
            sign = 1 if result.direction == "up" else -1
            expected = measure_violation(cells, column, sign)
            statuses.add(result.status)
            assert result.violation_bound >= expected - 1e-5
            if is_complete or result.is_exact:
                assert result.violation_bound == pytest.approx(expected, abs=1e-5)
                assert result.status == ("violated" if expected > 1e-6 else "proved")
            if result.status == "violated":
                assert_valid_counterexample(result, model.predict, sign)
    assert "violated" in statuses and "undecided" not in statuses


@pytest.mark.parametrize("method", ["xgboost", "basic", "advanced"])
def test_constrained_models_are_proved(method):
    X, y = create_table(1)
    model = xgboost.XGBRegressor(**XGBOOST, monotone_constraints={"b": -1, "c": 1})
    if method != "xgboost":
        options = {"monotone_constraints": [0, -1, 1, 0], "monotone_constraints_method": method}
        model = lightgbm.LGBMRegressor(**LIGHTGBM, **options)
    results = Explainer(model.fit(X, y), X).verify_monotonicity({"b": "down", "c": "up"})
    assert results.status == "proved" and results["b"].counterexample is None
    assert results["b"].violation_bound == results["b"].violation_share == 0


def fit_cells(values, score):
    """Return a tree that reproduces `score` on the product of each column's `values`."""
    X = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    return DecisionTreeRegressor(random_state=0).fit(X, score(X)), X


@pytest.mark.parametrize("width", [2.0**-10, 2.0**-20])
def test_a_violation_in_one_tiny_unoccupied_cell_is_found(width):
    points = [0, 1, 1 + width, 1 + 2 * width, 2]
    model, X = fit_cells(
        dict.fromkeys("abc", points), lambda X: X["a"] - 0.01 * (1 + width == X).all(axis=1)
    )
    explainer = Explainer(model, X[X.isin([0, 1, 2]).all(axis=1)], trust_inputs=True)
    result = explainer.verify_monotonicity({"a": "up"})["a"]
    assert (result.status, result.is_real_row, result.violation_share) == ("violated", False, 0)
    assert result.is_exact and result.max_violation == pytest.approx(0.01 - width)
    assert_valid_counterexample(result, model.predict, 1)
    assert explainer.verify_monotonicity({"a": "up"}, bounds={"b": (1.5, None)}).status == "proved"
    assert explainer.verify_monotonicity({"a": "up"}, bounds={"c": [0, 1]}).status == "proved"


def test_trees_that_cancel_are_proved_by_search_within_the_budget():
    values = dict.fromkeys("abc", range(4))
    first, X = fit_cells(values, lambda X: X["a"] * (X["b"] - X["c"]))
    second, _ = fit_cells(values, lambda X: X["a"] * (X["c"] - X["b"]) + X["a"])
    model = VotingRegressor([("a", first), ("b", second)]).fit(X, X["a"])
    model.estimators_ = [first, second]
    assert Explainer(model, X).verify_monotonicity({"a": "up"}).status == "proved"
    result = Explainer(model, X).verify_monotonicity({"a": "up"}, budget=0)["a"]
    assert result.status == "undecided" and 0 < result.violation_bound < np.inf


def test_share_and_counterexample_come_from_weighted_reference_rows():
    X, y = create_table(2)
    model, weights = xgboost.XGBRegressor(**XGBOOST).fit(X, y), np.arange(200) % 3
    result = Explainer(model, X, weights=weights).verify_monotonicity({"c": "up"})["c"]
    scores = np.column_stack([model.predict(X.assign(c=value)) for value in GRID])
    decreases = (np.maximum.accumulate(scores, axis=1) - scores).max(axis=1)
    assert result.violation_share == pytest.approx(np.average(decreases > 0, weights=weights))
    assert -np.diff(result.counterexample_scores)[0] == pytest.approx(decreases[weights > 0].max())
    assert len(result.counterexample.drop(columns="c").merge(X)) >= 2


def test_special_codes_have_no_order():
    model, X = fit_cells({"a": [-999, 0, 1, 2]}, lambda X: X["a"].replace(-999, 9))
    coded = Explainer(model, X, special_values={"a": {-999: "no file"}})
    result = coded.verify_monotonicity({"a": "up"})["a"]
    assert (result.status, result.tested_range) == ("proved", (0, np.inf))
    plain = Explainer(model, X, special_values={"a": {}})
    assert plain.verify_monotonicity({"a": "up"}).status == "violated"
    below = coded.verify_monotonicity({"a": "up"}, bounds={"a": (None, -5)})["a"]
    assert (below.status, below.tested_range) == ("violated", (-np.inf, -5))


@pytest.mark.parametrize(
    ("steps", "bounds", "expected"),
    [
        ([StandardScaler()], None, "proved"),
        ([FunctionTransformer(np.negative)], None, "proved"),
        ([FunctionTransformer(np.log1p)], {"a": (0, None)}, "proved"),
        ([FunctionTransformer(np.log1p), SimpleImputer()], {"a": (-9, -1.5)}, "proved"),
        ([FunctionTransformer(np.abs)], None, "violated"),
        ([FunctionTransformer(lambda X: X - 9.0 * (X == 2.25))], None, "undecided"),
        ([KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")], None, "proved"),
        ([PolynomialFeatures()], None, "undecided"),
    ],
)
@pytest.mark.parametrize(
    "estimator", [LinearRegression(), DecisionTreeRegressor(max_depth=3, random_state=0)]
)
def test_proofs_pass_only_through_steps_of_known_order(steps, bounds, expected, estimator):
    X = pd.DataFrame({"a": np.arange(5.0).repeat(4)})
    model = make_pipeline(*steps, estimator).fit(X, X["a"] ** 2 + X["a"])
    result = Explainer(model, X).verify_monotonicity({"a": "up"}, bounds=bounds)["a"]
    if result.status == "violated" and expected == "undecided":  # at a negative number
        assert_valid_counterexample(result, model.predict, 1)
        assert result.counterexample["a"][0] < 0
    else:
        assert result.status == expected


def test_a_wrong_slope_is_measured_within_the_data():
    X, y = create_table(0, has_missing=False)
    model = LinearRegression().fit(X[NUMBERS], y)
    result = Explainer(model, X[NUMBERS]).verify_monotonicity({"a": "down"})["a"]
    assert result.max_violation == pytest.approx(4 * model.coef_[0])
    assert (result.violation_share, result.violation_bound) == (pytest.approx(1), np.inf)


def test_a_black_box_is_never_proved():
    X, _ = create_table(0, has_missing=False)
    results = Explainer(lambda rows: rows["a"] - rows["b"], X).verify_monotonicity(
        {"a": "up", "b": "up", "c": "up"}
    )
    assert [result.status for result in results.values()] == ["undecided", "violated", "undecided"]
    assert results["b"].max_violation == 4 and results["a"].violation_bound == np.inf


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("constraint", [0, 1])
def test_calibrated_folds_are_proved_or_bounded(method, constraint):
    X, y = create_table(2)
    booster = create_histogram_model(
        HistGradientBoostingClassifier,
        max_iter=5,
        min_samples_leaf=3,
        monotonic_cst=[1, 0, constraint, 0],
    )
    model = CalibratedClassifierCV(booster, method=method, cv=2).fit(X, 1 * (y > 3))
    explainer = Explainer(model, X)
    result = explainer.verify_monotonicity({"c": "up"})["c"]
    expected = measure_violation(enumerate_cells(model.predict_proba, 1), "c", 1)
    assert result.status == ("proved" if constraint else "violated")
    assert result.max_violation - 1e-9 <= expected <= result.violation_bound + 1e-9 < 1.01
    assert explainer.verify_monotonicity({"a": "down"}).status == "violated"


@pytest.mark.parametrize("output", [0, 1])
def test_a_decreasing_calibrator_reverses_the_proof(output):
    X, y = create_table(2)
    booster = create_histogram_model(
        HistGradientBoostingClassifier, max_iter=4, monotonic_cst=[1, 0, 0, 0]
    )
    booster.fit(X, 1 * (y > 3))
    model = create_prefit_calibrator(booster).fit(X, 1 * (y <= 3))
    explainer, cells = (
        Explainer(model, X, output=output),
        enumerate_cells(model.predict_proba, output),
    )
    for direction, sign in ("up", 1), ("down", -1):
        result = explainer.verify_monotonicity({"a": direction})["a"]
        expected = measure_violation(cells, "a", sign)
        assert result.status == ("violated" if expected else "proved")
        assert result.max_violation - 1e-9 <= expected <= result.violation_bound + 1e-9


def test_the_counterexample_moves_a_stepped_calibrators_probability():
    X = pd.DataFrame({"a": [0.0, 1] * 4, "b": [0.0, 0, 1, 1] * 2})
    model = xgboost.XGBClassifier(n_estimators=3, min_child_weight=0, n_jobs=1)
    rates = np.array([0.5, 0.1, 0.9, 0.8])  # the log-odds fall most between the first two
    model.fit(X, [1] * 4 + [0] * 4, sample_weight=100 * np.append(rates, 1 - rates))
    model = create_prefit_calibrator(model, method="isotonic")
    model.fit(pd.concat([X] * 3), [0, 0, 1, 0] * 6)
    result = Explainer(model, X).verify_monotonicity({"a": "up"})["a"]
    assert model.predict_proba(result.counterexample)[:, 1] == pytest.approx([1, 0])
    assert result.is_real_row and result.worst_case["b"].tolist() == [0, 0]


def test_the_models_missing_code_has_no_order():
    X = pd.DataFrame({"a": np.arange(5.0).repeat(9)})
    model = xgboost.XGBRegressor(**XGBOOST, missing=2.0).fit(X, X["a"].replace(2, 9))
    assert Explainer(model, X).verify_monotonicity({"a": "up"}).status == "proved"


def test_each_class_is_judged_by_its_probability():
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=300)})
    model = LogisticRegression().fit(X, np.digitize(X["a"], [0, 0.5, 1]))
    assert model.coef_[2, 0] > 0  # so its score rises
    statuses = [
        Explainer(model, X, output=k).verify_monotonicity({"a": "up"}).status for k in (2, 3)
    ]
    assert statuses == ["violated", "proved"]
    with pytest.raises(ValueError, match="`output`"):
        Explainer(model, X).verify_monotonicity({"a": "up"})


def test_an_ebm_with_a_pair_matches_enumeration():
    glassbox = pytest.importorskip("interpret.glassbox")
    X, y = create_table(2)
    model = glassbox.ExplainableBoostingRegressor(
        interactions=[(0, 2)], outer_bags=1, max_rounds=60, n_jobs=1, smoothing_rounds=0
    ).fit(X, y)
    results = Explainer(model, X[:9]).verify_monotonicity({"a": "up", "c": "up"})
    cells = enumerate_cells(model.predict)
    for column, result in results.items():
        expected = measure_violation(cells, column, 1)
        assert (result.max_violation, result.violation_bound) == pytest.approx((expected,) * 2)


def test_an_ordered_category_is_tested_in_its_order(tmp_path):
    X, _ = create_table(0)
    X["level"] = X["level"].cat.reorder_categories(list("sqpr"), ordered=True)
    model = xgboost.XGBRegressor(**XGBOOST).fit(X, X["level"].cat.codes)
    explainer = Explainer(model, X)
    assert explainer.verify_monotonicity({"level": "up"}).status == "proved"
    results = explainer.verify_monotonicity({"level": "down", "a": "up"})
    assert results["level"].counterexample["level"].tolist() == ["s", "r"]
    whyso.save_result(results, tmp_path / "result.whyso")
    assert_identical(whyso.load_result(tmp_path / "result.whyso"), results)
    assert_valid_layout(results.plot())
    assert "as level goes from s to r" in repr(results)


@pytest.mark.parametrize(
    ("expect", "bounds", "pattern"),
    [
        ({}, None, "empty"),
        ({"level": "up"}, None, "no order"),
        ({"a": "up"}, {"d": (0, 1)}, "`bounds` must name columns"),
        ({"a": "up"}, {"b": (2, 1)}, "low end is above"),
        ({"a": "up"}, {"b": 2}, "or a list of values"),
        ({"a": "up"}, {"level": ["t"]}, "`data` does not have"),
    ],
)
def test_invalid_arguments_are_named(expect, bounds, pattern):
    explainer = Explainer(lambda rows: rows["c"].fillna(0), create_table(0)[0])
    with pytest.raises(ValueError, match=pattern):
        explainer.verify_monotonicity(expect, bounds=bounds)
