"""Values of a log-link model with an additive score, against enumeration with its own predict."""

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_shapley_values
from sklearn.compose import make_column_transformer
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from whyso import Explainer
from whyso.models import product_games

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1500, 5)), columns=list("abcde")).round(1)
X["d"] = rng.integers(3, size=len(X)).astype(float)
X["e"] = (rng.random(len(X)) < 0.01) * rng.exponential(3, len(X))  # rare, with a heavy tail
COUNTS = rng.poisson(np.exp(X.a / 2 - X.b.abs() / 2 + X.c * X.a / 4 + X.d / 3 + X.e / 4))
WEIGHTS = rng.exponential(size=len(X)) * (rng.random(len(X)) > 0.1)
ROWS, SMALL = X.iloc[[0, 1, 2, 3, int(X.e.argmax())]], X[:150]


def fit_gamma_pipeline():
    steps = make_column_transformer(
        (SplineTransformer(), ["a", "b"]), (OneHotEncoder(), ["d"]), remainder="passthrough"
    )
    return make_pipeline(steps, GammaRegressor(alpha=0.01)).fit(X, COUNTS + 1)


def fit_formula(formula):
    api = pytest.importorskip("statsmodels.formula.api")
    return api.poisson(f"counts ~ {formula}", X.assign(counts=COUNTS)).fit(disp=0)


def fit_ebm(interactions):
    glassbox = pytest.importorskip("interpret.glassbox")
    options = {"outer_bags": 1, "n_jobs": 1, "max_rounds": 10, "smoothing_rounds": 0}
    options |= {"interaction_smoothing_rounds": 0, "objective": "poisson_deviance"}
    return glassbox.ExplainableBoostingRegressor(interactions=interactions, **options).fit(
        X, COUNTS
    )


ADDITIVE_MODELS = {
    "Poisson": lambda: PoissonRegressor(alpha=0).fit(X, COUNTS),
    "Tweedie": lambda: TweedieRegressor(power=1.5, alpha=0).fit(X, COUNTS),
    "gamma Pipeline": fit_gamma_pipeline,
    "formula": lambda: fit_formula("a + I(b**2) + c + C(d) + e"),
    "EBM": lambda: fit_ebm(0),
}


@pytest.fixture
def sample_always(monkeypatch):
    monkeypatch.setattr(product_games, "MAX_EXACT_COST", 0)


@pytest.mark.parametrize("name", ADDITIVE_MODELS)
def test_exact_values_equal_enumeration(name):
    model = ADDITIVE_MODELS[name]()
    result = Explainer(model, SMALL, weights=WEIGHTS[:150]).shap(ROWS, scale="response")
    expected = enumerate_shapley_values(
        lambda rows: np.asarray(model.predict(rows)), ROWS, SMALL, weights=WEIGHTS[:150]
    )
    assert result.stderr is None and result.route != "black box"
    np.testing.assert_allclose(result.values, expected, atol=1e-10)
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), model.predict(ROWS))


@pytest.mark.parametrize("fit", [lambda: fit_formula("a * c + b"), lambda: fit_ebm([(0, 2)])])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_pair_term_is_a_factor_only_within_one_group(fit, is_grouped):
    model, groups = fit(), {"pair": ["a", "c"]} if is_grouped else None
    result = Explainer(model, SMALL, groups=groups).shap(ROWS, scale="response", exact=True)
    players = [[0, 2], [1], [3], [4]] if is_grouped else None
    expected = enumerate_shapley_values(
        lambda t: np.asarray(model.predict(t)), ROWS, SMALL, players
    )
    np.testing.assert_allclose(result.values, expected, atol=1e-10)


def test_an_exposure_is_one_more_factor():
    model, data = ADDITIVE_MODELS["Poisson"](), SMALL.assign(years=0.2 + WEIGHTS[:150])
    result = Explainer(model, data, exposure="years").shap(data[:4], scale="response")
    expected = enumerate_shapley_values(
        lambda t: model.predict(t[list(X)]) * t.years, data[:4], data
    )
    assert result.stderr is None and result.route != "black box"
    np.testing.assert_allclose(result.values, expected, atol=1e-10)


def test_each_target_has_its_own_factors():
    model = MultiOutputRegressor(PoissonRegressor()).fit(X, np.exp(X[["a", "b"]] / 2))
    model.estimators_[0].coef_[1] = 0
    result = Explainer(model, SMALL).shap(ROWS, scale="response")
    for output, member in enumerate(model.estimators_):
        expected = enumerate_shapley_values(member.predict, ROWS, SMALL)
        np.testing.assert_allclose(result.values[..., output], expected, atol=1e-10)
    assert not result.values[:, 1, 0].any()


def test_forty_equal_factors_share_the_difference_equally():
    reference = np.zeros((1, 40))
    model = PoissonRegressor().fit(rng.normal(size=(50, 40)), COUNTS[:50])
    model.coef_[:] = 1
    result = Explainer(model, reference).shap(reference + 5, scale="response")
    difference = model.predict(reference + 5) - model.predict(reference)
    np.testing.assert_allclose(result.values, np.full((1, 40), difference / 40), rtol=1e-10)


def test_sampled_values_are_unbiased_and_their_errors_cover():
    model = ADDITIVE_MODELS["Poisson"]()
    expected = enumerate_shapley_values(model.predict, ROWS, X, weights=WEIGHTS)
    results = [
        Explainer(model, X, weights=WEIGHTS, seed=seed).shap(ROWS, scale="response", exact=False)
        for seed in range(60)
    ]
    errors = np.array([result.values for result in results]) - expected
    assert 0.92 < np.mean(np.abs(errors) <= 1.96 * np.array([r.stderr for r in results])) < 0.995
    assert (np.abs(errors.mean(axis=0)) <= 4.5 * errors.std(axis=0) / np.sqrt(60)).all()
    assert np.sqrt(np.mean(errors**2) / np.mean(expected**2)) < 0.03
    np.testing.assert_allclose(errors.sum(axis=2), 0, atol=1e-9)


def test_a_large_reference_is_sampled_whatever_the_batch(sample_always):
    model = ADDITIVE_MODELS["Poisson"]()
    data = pd.concat([X, X + 0.01], ignore_index=True)
    options = {"scale": "response", "budget": 4000}
    together = Explainer(model, data, threads=2).shap(X[:900], **options)
    alone = Explainer(model, data, threads=1).shap(X[641:642], **options)
    assert alone.stderr.all()
    np.testing.assert_allclose(alone.values[0], together.values[641], atol=1e-12)
    np.testing.assert_allclose(alone.stderr[0], together.stderr[641], atol=1e-12)


def test_sampled_interactions_sum_to_the_values():
    explainer = Explainer(ADDITIVE_MODELS["Poisson"](), X)
    matrix = explainer.interactions(ROWS, scale="response", budget=8000)
    values = explainer.shap(ROWS, scale="response", budget=8000).values
    assert matrix.stderr.any()
    np.testing.assert_allclose(matrix.values.sum(axis=2), values, atol=1e-10)
