"""Proofs through formulas and Pipeline steps, against each model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from library_versions import has_version
from proof_cases import (
    NUMBERS,
    assert_valid_counterexample,
    create_table,
    encode,
    enumerate_cells,
    measure_violation,
)
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer

LINE = pd.DataFrame({"x": np.linspace(1, 9, 33)})
INTEGERS = pd.DataFrame({"x": np.arange(5.0).repeat(4)})


def verify_rise(model, X, bounds=None, **options):
    return Explainer(model, X, **options).verify_monotonicity({"x": "up"}, bounds=bounds)["x"]


def fit_formula(terms, y, X=LINE):
    return pytest.importorskip("statsmodels.formula.api").ols(f"y ~ {terms}", X.assign(y=y)).fit()


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    pytest.importorskip(request.param)
    formula = pytest.importorskip("statsmodels.formula")
    if has_version("statsmodels", "0.15"):
        monkeypatch.setattr(formula.options, "formula_engine", request.param)
    elif request.param != "patsy":
        pytest.skip("needs statsmodels 0.15")


@pytest.mark.parametrize(
    ("terms", "target", "expected", "low"),
    [
        ("x", "x", "proved", -np.inf),
        ("np.log(x)", "log(x)", "proved", 0),
        ("x + np.log((x - 0.5) / 1000)", "x + log(x - 0.5)", "proved", 0.5),
        ("x + np.log(x)", "9 * x - log(x)", "undecided", -np.inf),  # it falls below 1/9
        ("x + I(x ** 3)", "x + x ** 3", "proved", -np.inf),
        ("x + I(x ** 2)", "30 * x - x ** 2", "violated", -np.inf),  # from 15
        ("x + I(x == 2.25)", "x - 0.001 * (x == 2.25)", "violated", -np.inf),
        ("np.minimum(x, 4) + I(x > 6)", "x", "proved", -np.inf),
        ("np.sin(x / 9)", "sin(x / 9)", "undecided", -np.inf),
    ],
)
def test_a_formula_is_proved_where_it_is_defined(terms, target, expected, low, engine):
    model = fit_formula(terms, LINE.eval(target))
    result = verify_rise(model, LINE[::4])
    assert result.status == expected and result.tested_range == pytest.approx((low, np.inf))
    if expected == "violated":
        assert_valid_counterexample(result, model.predict, 1)


def test_a_shadowed_function_is_not_trusted():
    def log(x):
        return np.log(x) - 9.0 * (x == 2.1)

    ols = pytest.importorskip("statsmodels.formula.api").ols
    assert verify_rise(ols("x ~ log(x)", LINE).fit(), LINE).status == "undecided"


@pytest.mark.parametrize("dip", [0, 2])
def test_a_numeric_factor_is_tested_at_levels_that_data_lacks(dip):
    model = fit_formula("C(x)", INTEGERS["x"] - dip * (INTEGERS["x"] == 3), INTEGERS)
    result = verify_rise(model, INTEGERS[:12])
    assert (result.status, result.tested_range) == ("violated" if dip else "proved", (0, 4))
    assert result.is_exact and result.max_violation == pytest.approx(dip / 2)


@pytest.mark.parametrize("slope", [0.3, 3])
@pytest.mark.parametrize("basis", ["bs(x, df=7)", "0 + cr(x, df=7)", "spline", "polynomial"])
def test_a_curves_largest_drop_matches_a_fine_grid(basis, slope):
    y = slope * LINE["x"] + np.sin(LINE["x"])
    steps = {
        "spline": [SplineTransformer(6)],
        "polynomial": [StandardScaler(), PolynomialFeatures(5)],
    }
    model = (
        make_pipeline(*steps[basis], LinearRegression()).fit(LINE, y)
        if basis in steps
        else fit_formula(basis, y)
    )
    scores = np.asarray(model.predict(pd.DataFrame({"x": np.linspace(1, 9, 8001)})))
    explainer, bounds = Explainer(model, LINE[::16]), {"x": (1, 9)}
    result = explainer.verify_monotonicity({"x": "up"}, bounds=bounds)["x"]
    assert result.is_exact and result.status == ("proved" if slope > 1 else "violated")
    assert result.max_violation == pytest.approx(
        (np.maximum.accumulate(scores) - scores).max(), abs=1e-5
    )
    largest = explainer.find_largest_change("x", 1, bounds=bounds).largest
    expected = np.abs(scores[1000:] - scores[:-1000]).max()
    assert 0.99 * largest.bound <= largest.value <= largest.bound and expected <= largest.bound


def test_the_bound_on_a_straight_terms_change_depends_on_the_step():
    model = fit_formula("x + I(x > 4) + I(x > 6)", LINE.eval("2 * x + 3 * (x > 4) + 5 * (x > 6)"))
    for step, expected in (0.5, 6), (2.5, 13):
        largest = Explainer(model, LINE).find_largest_change("x", step).largest
        assert (largest.value, largest.bound) == pytest.approx((expected, expected))
        assert np.ptp(largest.rows["x"]) <= step


def test_weights_of_evidence_match_enumeration():
    optbinning = pytest.importorskip("optbinning")
    X, y = create_table(1)
    binning = optbinning.BinningProcess(
        list(X), special_codes=[3.0], categorical_variables=["level"]
    )
    model = make_pipeline(binning, LogisticRegression()).fit(X, 1 * (y > 3))
    explainer, cells = Explainer(model, X[:3]), enumerate_cells(model.decision_function)
    for column, result in explainer.verify_monotonicity({"a": "up", "c": "up"}).items():
        expected = measure_violation(cells, column, 1)
        assert (result.max_violation, result.violation_bound) == pytest.approx((expected,) * 2)
    assert explainer.verify_monotonicity({"a": "up"}, bounds={"a": (None, 2.9)}).status == "proved"


@pytest.mark.parametrize("estimator", [Ridge(1e-6), DecisionTreeRegressor()])
def test_an_encoders_level_for_nan_is_no_breakpoint(estimator):
    X = INTEGERS.replace(1, np.nan)
    model = make_pipeline(OneHotEncoder(), estimator).fit(X, INTEGERS["x"].replace(4, 2.5))
    result = verify_rise(model, X[:12])
    assert result.is_exact and result.counterexample["x"].tolist() == [3, 4]


@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_a_weighted_branch_moves_later_breakpoints():
    X = pd.DataFrame({"x": [0.0, 1, 2] * 4})
    branch = ColumnTransformer([("x", "passthrough", ["x"])], transformer_weights={"x": 7.0})
    encoder = OneHotEncoder(handle_unknown="ignore", drop="first")
    model = make_pipeline(branch, encoder, LinearRegression()).fit(X, X["x"])
    assert np.diff(model.predict(pd.DataFrame({"x": [1, 1.5]})))[0] < 0
    assert verify_rise(model, X[:1]).status != "proved"


def test_an_encoded_discretiser_keeps_its_bin_edges():
    steps = KBinsDiscretizer(5, encode="ordinal", strategy="uniform"), OneHotEncoder()
    y = INTEGERS["x"].replace(3, 1.5)
    result = verify_rise(make_pipeline(*steps, LinearRegression()).fit(INTEGERS, y), INTEGERS[:1])
    assert result.is_exact and result.max_violation == pytest.approx(0.5)


def test_a_logarithm_excludes_what_the_model_rejects():
    model = make_pipeline(FunctionTransformer(np.log), LinearRegression()).fit(LINE, LINE["x"])
    assert "as x rises from 0." in verify_rise(model, LINE, {"x": (0, None)}).verdict


@pytest.mark.parametrize("dtype", [bool, pd.CategoricalDtype([True, False])])
@pytest.mark.parametrize("row_count", [1, 2])
def test_booleans_rise_from_false_to_true(dtype, row_count):
    X = pd.DataFrame({"x": [True, False] * 4}).astype(dtype)
    model = DecisionTreeRegressor().fit(X, [0, 1] * 4)
    result = verify_rise(model, X[:row_count], trust_inputs=True)
    assert result.counterexample["x"].tolist() == [False, True]


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor()])
@pytest.mark.parametrize(("top_level", "row_count"), [("z", 2), (None, 2), (None, 3)])
def test_extremes_cover_levels_that_only_the_model_knows(estimator, top_level, row_count):
    X = pd.DataFrame({"x": pd.Series(["p", "q", top_level] * 3, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), estimator).fit(X, [0, 1, 5] * 3)
    explainer = Explainer(model, X[:row_count])
    assert explainer.find_prediction_range().highest.bound == pytest.approx(5)
    largest = explainer.find_largest_change("x").largest
    assert (largest.bound, np.ptp(model.predict(largest.rows))) == pytest.approx((5, 5))
    listed = explainer.find_prediction_range({"x": ["p", top_level]})
    assert listed.highest.value == listed.highest.bound == pytest.approx(5)


def test_a_violation_at_an_unseen_level_is_found():
    X = pd.DataFrame({"x": [0.0, 1] * 3, "level": list("ppqqrr")})
    encoder = OneHotEncoder(categories=[["p", "q"]], handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["level"]), remainder="passthrough")
    model = make_pipeline(steps, DecisionTreeRegressor()).fit(X, [0, 1, 5, 6, 3, 2])
    result = verify_rise(model, X[:4])
    assert result.is_exact and not result.is_real_row
    assert_valid_counterexample(result, model.predict, 1)


def test_a_level_that_the_model_rejects_is_skipped():
    X, y = create_table(0, has_missing=False)
    X["level"] = X["level"].cat.add_categories("unused")
    model = make_pipeline(encode(), LinearRegression()).fit(X, y)
    largest = Explainer(model, X).find_largest_change("level").largest
    assert largest.is_exact and largest.value == pytest.approx(np.ptp(model[-1].coef_[:4]))
    explainer = Explainer(make_pipeline(encode(), DecisionTreeRegressor()).fit(X, y), X)
    with pytest.raises(ValueError, match="allow no value of 'level'"):
        explainer.verify_monotonicity({"a": "up"}, bounds={"level": [None]})


def test_an_unbounded_link_has_no_finite_bound():
    X, y = create_table(0)
    linear = make_pipeline(SimpleImputer(), LinearRegression())
    model = TransformedTargetRegressor(linear, func=np.negative, inverse_func=np.negative)
    explainer = Explainer(model.fit(X[NUMBERS], y), X[NUMBERS])
    assert explainer.verify_monotonicity({"a": "up"}).status == "proved"
    assert explainer.verify_monotonicity({"a": "down"})["a"].violation_bound == np.inf


@pytest.mark.parametrize("argument", ["offset", "exposure"])
def test_an_offset_leaves_other_columns_provable(argument):
    X = INTEGERS.assign(years=np.resize([0.5, 1, 2], len(INTEGERS)))
    model = PoissonRegressor().fit(X[["x"]], X["x"])
    explainer = Explainer(model, X, **{argument: "years"})
    results = explainer.verify_monotonicity({"x": "up", "years": "down"})
    assert [result.status for result in results.values()] == ["proved", "violated"]
    assert results["years"].max_violation == pytest.approx(
        1.5 if argument == "offset" else np.log(4)
    )
    bounds = {"years": (0, 2)}
    assert explainer.verify_monotonicity({"years": "up"}, bounds=bounds).status == "undecided"


def test_special_codes_leave_the_plotted_values_near_the_data():
    model = DecisionTreeRegressor().fit(INTEGERS, -INTEGERS["x"])
    result = verify_rise(model, INTEGERS, special_values={"x": {2: "unknown"}})
    assert np.abs(result.grid.values).max() < 10


@pytest.mark.filterwarnings("ignore:The InversePower link")
def test_a_link_with_a_pole_is_searched_on_the_response_scale():
    api = pytest.importorskip("statsmodels.api")
    table = LINE.assign(y=1 / (1 - LINE.x / 20) + np.sin(9 * LINE.x) / 100)
    model = api.formula.glm("y ~ x", table, family=api.families.Gamma()).fit()
    explainer, bounds = Explainer(model, LINE), {"x": (1, 9)}
    low, high = model.predict(LINE.iloc[[0, -1]])
    assert verify_rise(model, LINE, bounds).status == "undecided"
    falling = explainer.verify_monotonicity({"x": "down"}, bounds=bounds)["x"]
    assert (falling.status, falling.max_violation) == ("violated", pytest.approx(high - low))
    assert explainer.find_prediction_range(bounds).highest.value == pytest.approx(high)


@pytest.mark.parametrize("package", ["category_encoders", "feature_engine.encoding"])
def test_a_column_that_a_library_encoder_passes_through_is_proved(package):
    module, table = pytest.importorskip(package), LINE.assign(code=np.arange(len(LINE)) % 3)
    if package == "category_encoders":
        encoder = module.TargetEncoder(cols=["code"])
    else:
        encoder = module.MeanEncoder(variables=["code"], ignore_format=True)
    model = make_pipeline(encoder, LinearRegression()).fit(table, table.x + 5 * (table.code == 1))
    result = Explainer(model, table).verify_monotonicity({"x": "up", "code": "up"})
    assert (result["x"].status, result["code"].status) == ("proved", "violated")
