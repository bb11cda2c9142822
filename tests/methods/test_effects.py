"""Partial dependence and ICE, and what they share with local effects."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from effect_cases import (
    compute_additive_term,
    compute_brute_force_ice,
    create_edge_case_table,
    predict_additive,
    replace_values,
)
from numpy.testing import assert_allclose, assert_array_equal
from random_models import create_dataset, fit_random_model
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso import Explainer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EDGE_CASES = create_edge_case_table()


@pytest.mark.parametrize("seed", range(10))
def test_pdp_and_ice_equal_brute_force(seed):
    model, table = fit_random_model(seed)
    ex = Explainer(model, table)
    for name in "a", "kind":
        curve = ex.pdp(name, 8)
        expected = compute_brute_force_ice(model.predict, table, name, curve.grid)
        assert_allclose(curve.values, expected.mean(axis=0), atol=1e-5)
        assert_allclose(ex.ice(name, grid=8).values, expected, atol=1e-5)
        centred = ex.ice(name, table[5:9], 8, centred=True)
        assert_allclose(centred.values, (expected - expected[:, :1])[5:9], atol=1e-5)
        assert list(centred.to_frame().index) == [5, 6, 7, 8]
    both = ex.pdp(("b", "kind"), (3, 2))
    for (i, j), value in np.ndenumerate(both.values):
        changed = replace_values(table, b=both.grid[0][i], kind=both.grid[1][j])
        assert value == pytest.approx(model.predict(changed).mean(), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scale", ["response", "score"])
def test_weighted_curves_of_classifiers_equal_scikit_learns(classes, scale):
    table, target = create_dataset(0, categorical=False)
    table, weights = table.fillna(0).astype(float), np.random.default_rng(0).random(len(table))
    model = HistGradientBoostingClassifier(max_iter=5).fit(table, pd.qcut(target, classes, False))
    ex = Explainer(model, table, weights=weights)
    response = "predict_proba" if scale == "response" else "decision_function"
    options = {"method": "brute", "response_method": response, "sample_weight": weights}

    def move_class_axis(array):
        return np.moveaxis(array, 0, -1) if classes > 2 else array[0]

    single = partial_dependence(model, table, ["a"], kind="both", grid_resolution=7, **options)
    grid = single["grid_values"][0]
    assert_allclose(ex.pdp("a", grid, scale).values, move_class_axis(single["average"]), atol=1e-9)
    ice = ex.ice("a", grid=grid, scale=scale)
    assert_allclose(ice.values, move_class_axis(single["individual"]), atol=1e-9)
    assert_allclose(ice.mean, move_class_axis(single["average"]), atol=1e-9)
    pair = partial_dependence(model, table, ["c", "a"], grid_resolution=4, **options)
    surface = ex.pdp(("c", "a"), pair["grid_values"], scale)
    assert_allclose(surface.values, move_class_axis(pair["average"]), atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_tree_and_black_box_backends_agree_with_groups(seed, method):
    model, table = fit_random_model(seed)
    trees = Explainer(model, table, groups={"both": ["a", "b"]})
    black_box = Explainer(lambda rows: model.predict(rows), table)
    assert "(trees)" in repr(trees) and "black box" in repr(black_box)
    for feature in "a", "kind", ("a", "b"), ("kind", "c"):
        actual, expected = (getattr(ex, method)(feature, grid=6) for ex in (trees, black_box))
        assert_allclose(actual.values, expected.values, atol=1e-5)
        assert_allclose(actual.to_frame().stderr, expected.to_frame().stderr, atol=1e-5)


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_every_dtype_has_an_observed_grid_and_recovers_its_additive_term(method):
    def predict(rows):
        assert rows.dtypes.equals(EDGE_CASES.dtypes)
        return predict_additive(rows)

    curves = getattr(Explainer(predict, EDGE_CASES), method)()
    assert list(curves) == list(EDGE_CASES)
    for name, curve in curves.items():
        grid, column = pd.Series(curve.grid, name=name), EDGE_CASES[name]
        column = column.dt.tz_localize(None) if name == "day" else column
        assert grid.is_unique and set(grid.dropna()) <= set(column.dropna())
        assert grid.isna().sum() == column.hasnans
        assert grid.count() >= min(column.nunique(), 20)
        assert curve.shares.sum() == pytest.approx(1)
        assert np.ptp(curve.values - compute_additive_term(grid)) < 1e-9
    assert list(curves["grade"].grid) == ["low", "mid", "high"]
    assert len(curves.to_frame()) == sum(len(curve.grid) for curve in curves.values())


def test_point_mass_does_not_collapse_the_quantile_grid():
    x = np.append(np.zeros(9700), np.arange(1.0, 301))[:, None]
    grid = Explainer(lambda rows: rows[:, 0], x).pdp(0, 11).grid
    assert_allclose(grid, np.arange(0, 301, 30), atol=1)


@pytest.mark.parametrize("method", ["pdp", "ale"])
@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("integer", [250, 0.5, 1000, 30]),
        ("gappy", [1.0, np.nan, -1.0]),
        ("nullable", [3, 1, 2]),
        ("flag", [True, False]),
        ("größe $x$", ["ü", None, "a"]),
        ("grade", ["unused", "high", "low"]),
        ("day", pd.to_datetime(["2021-06-01", "2020-02-01"])),
    ],
)
def test_an_explicit_grid_is_used_as_given(method, name, grid):
    curve = getattr(Explainer(predict_additive, EDGE_CASES), method)(name, grid=grid)
    assert_array_equal(curve.grid, np.array(grid, curve.grid.dtype))
    assert np.ptp(curve.values - compute_additive_term(pd.Series(grid, name=name))) < 1e-9


def test_grid_dates_are_converted_to_the_column_time_zone():
    curve = Explainer(predict_additive, EDGE_CASES).pdp(
        "day", [pd.Timestamp("2020-03-01 20:00", tz="UTC")]
    )
    assert curve.grid[0] == np.datetime64("2020-03-02T05:00")


@pytest.mark.parametrize("method", ["pdp", "ale"])
@pytest.mark.parametrize("feature", ["a", "kind", ("kind", "b")])
def test_integer_weights_equal_repeated_rows(method, feature):
    model, table = fit_random_model(2)
    counts = np.random.default_rng(1).integers(0, 4, len(table))
    weighted, repeated = (
        getattr(ex, method)(feature, grid=7).to_frame().drop(columns="stderr")
        for ex in (
            Explainer(model, table, weights=counts),
            Explainer(model, table.loc[table.index.repeat(counts)]),
        )
    )
    pd.testing.assert_frame_equal(weighted, repeated, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, pl.DataFrame])
def test_multi_target_curves_equal_linear_slopes_in_any_container(container):
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=(80, 3)).clip(0), rng.normal(size=(3, 2))
    ex = Explainer(LinearRegression().fit(container(x), x @ slopes), container(x))
    for curve, level in (ex.pdp(1), (x @ slopes).mean(axis=0)), (ex.ale(1), 0):
        expected = np.outer(curve.grid - x[:, 1].mean(), slopes[1]) + level
        assert_allclose(curve.values, expected, atol=1e-4)
    assert ex.ice(1, grid=[0, 0.5]).to_frame().shape == (80, 4)
    assert_allclose(ex.ale((0, 2)).values, 0, atol=1e-9)


def test_implicit_sparse_zero_stays_missing_for_xgboost():
    x = np.random.default_rng(0).normal(size=(200, 3)).clip(0)
    model = xgboost.XGBRegressor(n_estimators=4).fit(sparse.csr_matrix(x), x[:, 0] == 0)
    x, ex = x.copy(), Explainer(model, sparse.csr_matrix(x))
    x[:, 0] = 0
    for grid in None, [0.0]:
        expected = model.predict(sparse.csr_matrix(x)).mean()
        assert ex.pdp(0, grid).values[0] == pytest.approx(expected, abs=1e-6)


def test_pipeline_curves_use_input_levels_and_labels():
    table, target = create_dataset(1)
    table = table.assign(kind=table["kind"].astype(str)).fillna(0)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", list("abd")))
    model = make_pipeline(encoder, RandomForestRegressor(4, random_state=0)).fit(table, target)
    ex = Explainer(model, table, labels={"kind": "Sort"})
    curve = pickle.loads(pickle.dumps(ex.pdp()))["Sort"]
    assert list(curve.grid) == list("pqrstuv") and curve.exact and "Sort" in repr(curve)
    assert_allclose(
        curve.values, compute_brute_force_ice(model.predict, table, "kind", curve.grid).mean(axis=0)
    )
    assert not ex.ale("e").values.any() and np.ptp(ex.pdp("e").values) == 0


def test_levels_beyond_the_limit_are_omitted_and_reported():
    table = pd.DataFrame({"name": [f"n{k % 200}" for k in range(400)], "x": 1.0})
    ex = Explainer(lambda rows: rows["name"].str.len(), table)
    for curve in ex.pdp("name"), ex.ale("name"):
        assert len(curve.grid) == 50 and "leaves out 75% of rows" in repr(curve)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ex: ex.pdp("intger"), "Did you mean 'integer'"),
        (lambda ex: ex.pdp("bits"), "group.*'binary', 'flag'"),
        (lambda ex: ex.pdp(("tiny", "tiny")), "two different"),
        (lambda ex: ex.ice(["tiny", "flag"]), "one column"),
        (lambda ex: ex.pdp("tiny", 1), "from 2 to"),
        (lambda ex: ex.pdp("tiny", []), "no values"),
        (lambda ex: ex.pdp("tiny", ["a"]), "must hold numbers"),
        (lambda ex: ex.pdp("tiny", [np.inf]), "infinite"),
        (lambda ex: ex.pdp("day", [2020]), "must hold dates"),
        (lambda ex: ex.pdp("grade", ["hihg"]), "Did you mean 'high'"),
        (lambda ex: ex.pdp(grid=[1, 2]), "dict from columns"),
        (lambda ex: ex.pdp(("tiny", "gappy"), [1, 2, 3]), "one grid for each"),
        (lambda ex: ex.pdp(("tiny", "gappy"), 300), "limit is 40,000"),
        (lambda ex: ex.ale("tiny", "odds"), "`scale`"),
        (lambda ex: ex.ale("tiny", grid=[0, 1, 0]), "repeats"),
        (lambda ex: ex.ale("tiny", grid=[5, 6]), "No row"),
    ],
)
def test_invalid_argument_raises_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(Explainer(predict_additive, EDGE_CASES, groups={"bits": ["binary", "flag"]}))
