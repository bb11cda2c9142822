"""Accumulated local effects against closed forms, and the coverage of their bands."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_models import fit_random_model
from scipy.stats import norm
from sklearn.tree import DecisionTreeClassifier

from whyso import Explainer
from whyso.stats.bootstrap import Z_95

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def draw_correlated(rho, rows, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)


def predict_product(x):
    return x[:, 0] * x[:, 1]


def test_steps_are_mean_differences_within_quantile_intervals():
    model, table = fit_random_model(0)
    table = table.dropna()
    curve = Explainer(model, table).ale("a", grid=8)
    interval = pd.cut(table.a, curve.grid, labels=False, include_lowest=True)
    low, high = (model.predict(table.assign(a=curve.grid[interval + end])) for end in (0, 1))
    assert_allclose(np.diff(curve.values), pd.Series(high - low).groupby(interval.values).mean())
    assert np.interp(table.a, curve.grid, curve.values).mean() == pytest.approx(0, abs=1e-12)


def test_a_product_of_correlated_normals_has_its_closed_forms():
    rho, edges = 0.6, np.linspace(-4.5, 4.5, 61)
    ex = Explainer(predict_product, draw_correlated(rho, 60_000))
    middle = abs(edges) <= 2
    curve = ex.ale(0, grid=edges)
    assert_allclose(curve.values[middle], rho * (edges[middle] ** 2 - 1) / 2, atol=0.03)
    a, b = np.meshgrid(edges[middle], edges[middle], indexing="ij")
    surface = ex.ale((0, 1), grid=(edges, edges))
    assert (surface.shares == 0).any()
    expected = a * b - rho * (a**2 + b**2) / 2
    assert_allclose(surface.values[np.ix_(middle, middle)], expected, atol=0.04)


def test_pdp_extrapolates_and_ale_does_not():
    def predict(x):  # x0 + x1 wherever there are rows, and wild elsewhere
        return x[:, 0] + x[:, 1] + 20 * (x[:, 0] - x[:, 1] > 0.4)

    rng = np.random.default_rng(0)
    x = rng.random((2000, 1)) + rng.uniform(-0.05, 0.05, (2000, 2))
    ex = Explainer(predict, x)
    ale, pdp = ex.ale(0), ex.pdp(0)
    assert_allclose(ale.values, ale.grid - x[:, 0].mean(), atol=1e-12)
    assert np.ptp(pdp.values - pdp.grid) > 10
    assert_allclose(ex.ale((0, 1)).values, 0, atol=1e-10)


def test_a_category_and_a_number_have_their_closed_form_interaction():
    slope = {"p": -1.0, "q": 0.0, "r": 4.0, None: 1.0}
    table = pd.DataFrame([(k, x) for k in slope for x in range(6)] * 3, columns=["kind", "x"])

    def get_slopes(levels):
        return np.array([slope.get(level, slope[None]) for level in levels])

    surface = Explainer(lambda t: get_slopes(t.kind) * t.x + t.x**2, table).ale(("kind", "x"))
    assert_allclose(surface.shares, 1 / 24)
    expected = np.outer(get_slopes(surface.grid[0]) - 1, surface.grid[1] - 2.5)
    assert_allclose(surface.values, expected, atol=1e-10)


def test_unordered_levels_are_sorted_by_similarity():
    rng, true_order = np.random.default_rng(0), list("dbeac")
    rank = rng.integers(0, 5, 3000)
    table = pd.DataFrame(
        {"kind": np.array(true_order)[rank], "x": rank + 2 * rng.normal(size=3000)}
    )
    levels = list(Explainer(lambda t: t.x, table).ale("kind").grid)
    assert levels in (true_order, true_order[::-1])
    table["kind"] = pd.Categorical(table.kind, list("edcba"), ordered=True)
    assert list(Explainer(lambda t: t.x, table).ale("kind").grid) == list("edcba")


def test_missing_connects_to_the_most_similar_grid_point():
    x = np.repeat([0.0, 1.0, 2.0, np.nan], 50)
    table = pd.DataFrame({"x": x, "z": np.repeat([0.0, 10.0, 20.0, 10.0], 50)})
    curve = Explainer(lambda t: t.x.fillna(5) * t.z, table).ale("x")
    assert curve.values[3] - curve.values[1] == pytest.approx((5 - 1) * 10)


def test_probability_range_above_one_is_flagged():
    table = pd.DataFrame([(x, z) for x in range(4) for z in range(4)], columns=["x", "z"])
    model = DecisionTreeClassifier().fit(table, table.x >= table.z)
    assert "read the slopes" in repr(Explainer(model, table[table.x == table.z]).ale("x"))
    assert "read the slopes" not in repr(Explainer(model, table).ale("x"))


def draw_table(rows, seed):
    x = draw_correlated(0.5, rows, seed)
    table = pd.DataFrame(norm.cdf(x), columns=["a", "b"])
    table["kind"] = pd.cut(x.sum(axis=1), [-np.inf, -1, 1, np.inf], labels=list("pqr"))
    table["c"] = np.random.default_rng([seed, 1]).normal(size=rows)
    return table


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("feature", "grid"),
    [("a", np.linspace(0, 1, 11)), ("kind", None), (("a", "b"), [np.linspace(0, 1, 4)] * 2)],
)
def test_confidence_bands_have_95_percent_coverage(feature, grid, is_weighted):
    def predict(t):
        return t.a * t.b * (2 + t.c) + t.kind.cat.codes * (t.c + t.a)

    expected = Explainer(predict, draw_table(150_000, 999)).ale(feature, grid=grid).values
    scores = []
    for seed in range(80):
        weights = np.random.default_rng([seed, 2]).exponential(size=600) if is_weighted else None
        effect = Explainer(predict, draw_table(600, seed), weights=weights).ale(feature, grid=grid)
        scores.append((effect.values - expected) / effect.stderr)
    assert 0.91 < np.mean(np.abs(scores) < Z_95) < 0.985
    assert 0.85 < np.std(scores) < 1.15
