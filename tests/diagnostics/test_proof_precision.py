"""Steps compute in the precision of their input's dtypes, where rounding decides a split."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from proof_cases import assert_valid_counterexample
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer

# The dtypes of `x` and `z`, and a step that reads them in less than float64.
CASES = {
    "float32": ("float32", "float32", StandardScaler),
    "int8 beside float32": ("int8", "float32", StandardScaler),
    "float32 beside int8": ("float32", "int8", StandardScaler),
    "float16": ("float16", "float16", StandardScaler),
    "logarithm of int8": ("int8", "int16", lambda: FunctionTransformer(np.log1p)),
}


def fit_steps(name, levels):
    """Return a model with these `levels` at the values of `x`, which are its thresholds too."""
    x_dtype, z_dtype, create_step = CASES[name]
    values = np.sort(np.random.default_rng(0).choice(120, len(levels), replace=False))
    x = values.repeat(2) * (1 if x_dtype == "int8" else 0.1)
    X = pd.DataFrame({"x": x.astype(x_dtype), "z": np.resize([0, 1], len(x)).astype(z_dtype)})
    options = {"learning_rate": 1, "reg_lambda": 0, "tree_method": "hist", "max_depth": 12}
    booster = xgboost.XGBRegressor(n_estimators=1, n_jobs=1, **options)
    return make_pipeline(create_step(), booster).fit(X, np.repeat(levels, 2) + 20.0 * X["z"]), X


def create_threshold_case(name, index):
    """Return an Explainer, and bounds within which its model falls by 1 at the upper end alone."""
    model, X = fit_steps(name, -np.arange(8))
    return Explainer(model, X, threads=1), {"x": tuple(X["x"][::2].tolist()[index : index + 2])}


# Rounding in float64 would put these upper ends below their thresholds.
@pytest.mark.parametrize(("name", "index"), list(zip(CASES, [6, 6, 6, 0, 1], strict=True)))
def test_a_threshold_on_a_bounds_end_is_searched(name, index):
    explainer, bounds = create_threshold_case(name, index)
    result = explainer.verify_monotonicity({"x": "up"}, bounds=bounds)["x"]
    assert result.is_real_row and result.max_violation == pytest.approx(1, abs=1e-4)
    assert_valid_counterexample(result, explainer.model.predict, 1)


def test_every_search_covers_the_narrow_dtypes():
    explainer, bounds = create_threshold_case("int8 beside float32", 6)
    assert explainer.find_largest_change("x", bounds=bounds).largest.bound > 0.999
    assert explainer.find_prediction_range(bounds).lowest.value == pytest.approx(-7, abs=1e-4)
    result = explainer.verify_monotonicity({"x": "down"})["x"]
    assert (result.status, result.tested_range) == ("proved", (-np.inf, np.inf))


def test_a_narrow_column_also_takes_values_that_its_dtype_lacks():
    training = pd.DataFrame({"x": [0, 1, 1.5, 2], "z": 0.1})
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(training, [0, 1, 9, 2])
    X = training.drop(2).astype({"x": "int8", "z": "float32"})
    result = Explainer(model, X, trust_inputs=True).verify_monotonicity({"x": "up"})["x"]
    assert result.is_exact and result.max_violation == 7


@pytest.mark.parametrize("allowed", [(0, 0.3), [0, 0.3]])
def test_bounds_include_the_float32_value_that_they_name(allowed):
    X = pd.DataFrame({"x": np.float32([0, 0.3, 0.6])})
    discretizer = KBinsDiscretizer(2, encode="ordinal", strategy="uniform", subsample=None)
    model = make_pipeline(discretizer, LinearRegression()).fit(X, [1, 0, 0])
    result = Explainer(model, X).verify_monotonicity({"x": "up"}, bounds={"x": allowed})["x"]
    assert (result.status, result.row_count) == ("violated", 2)


@pytest.mark.parametrize("name", ["float32", "logarithm of int8"])
def test_recourse_searches_in_the_dtypes_of_the_changed_rows(name):
    model, X = fit_steps(name, np.arange(8))
    explainer, rows = Explainer(model, X, threads=1), X[::2].astype(float)
    for cutoff in np.arange(3.5, 7):
        result = explainer.recourse(rows[:1], adverse="low", cutoff=cutoff, changeable="x")
        expected = rows["x"][model.predict(rows) > cutoff].tolist()[:1]
        assert result.exhaustive[0] and result.changed_rows()["x"].tolist() == expected
