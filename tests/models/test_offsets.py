"""Offsets and exposure, against each library's own predictions and against enumeration."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from library_versions import has_version, requires
from oracles import enumerate_shapley_values
from scipy.special import expit, softmax
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyso
from whyso.evaluation.challengers import load_challengers
from whyso.evaluation.refitting import refit_model
from whyso.models.building import replace_model

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(2000, 3)).round(2), columns=["age", "power", "density"])
YEARS = RNG.uniform(0.1, 1, len(X))
CLAIMS = RNG.poisson(YEARS * np.exp(-1.5 + 0.5 * X.age + 0.3 * X.power * (X.density > 0)))
DATA = X.assign(years=YEARS)
BOOSTING = {"n_estimators": 15, "max_depth": 3}
CATBOOST = {"iterations": 15, "depth": 3, "verbose": 0, "allow_writing_files": False}


def fit_xgboost_margin():
    model = xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)
    model.fit(X, CLAIMS, base_margin=np.log(YEARS))
    return model, lambda rows: model.predict(rows[X.columns], base_margin=np.log(rows.years))


def fit_xgboost_booster():
    model, predict = fit_xgboost_margin()
    return model.get_booster(), predict


def fit_xgboost_linear():
    model = xgboost.XGBRegressor(objective="count:poisson", booster="gblinear", n_estimators=15)
    model.fit(X, CLAIMS, base_margin=np.log(YEARS))
    return model, lambda rows: model.predict(rows[X.columns], base_margin=np.log(rows.years))


def fit_xgboost_pipeline():
    final = xgboost.XGBRegressor(objective="reg:tweedie", **BOOSTING)
    model = make_pipeline(StandardScaler(), final)
    model.fit(X, CLAIMS, xgbregressor__base_margin=np.log(YEARS))
    return model, lambda rows: model.predict(rows[X.columns], base_margin=np.log(rows.years))


def fit_xgboost_with_exposure_as_feature():
    model = xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)
    model.fit(DATA, CLAIMS, base_margin=np.log(YEARS))
    return model, lambda rows: model.predict(rows, base_margin=np.log(rows.years))


def fit_rates(model):
    model.fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    return model, lambda rows: model.predict(rows[X.columns]) * rows.years.to_numpy()


def fit_lightgbm():
    model = lightgbm.LGBMRegressor(objective="poisson", verbose=-1, **BOOSTING)
    model.fit(X, CLAIMS, init_score=np.log(YEARS))
    return model, lambda rows: model.predict(rows[X.columns]) * rows.years.to_numpy()


def fit_catboost():
    model = catboost.CatBoostRegressor(loss_function="Poisson", **CATBOOST)
    model.fit(X, CLAIMS, baseline=np.log(YEARS))

    def predict(rows):
        return model.predict(catboost.Pool(rows[X.columns], baseline=np.log(rows.years)))

    return model, predict


LOG_LINK_MODELS = {
    "xgboost margin": fit_xgboost_margin,
    "xgboost booster": fit_xgboost_booster,
    "xgboost linear": fit_xgboost_linear,
    "xgboost pipeline": fit_xgboost_pipeline,
    "xgboost feature": fit_xgboost_with_exposure_as_feature,
    "xgboost rates": lambda: fit_rates(xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)),
    "xgboost subsampled rates": lambda: fit_rates(
        xgboost.XGBRegressor(objective="count:poisson", subsample=0.5, random_state=1, **BOOSTING)
    ),
    "lightgbm": fit_lightgbm,
    "catboost": fit_catboost,
    "glm": lambda: fit_rates(PoissonRegressor(alpha=0)),
    "histogram": lambda: fit_rates(HistGradientBoostingRegressor(loss="poisson", max_iter=15)),
}


def create_explainer(model, predict, data, target=None):
    """Before 3.0, XGBoost's trees do not show whether it was fitted on rates."""
    predictions = None if has_version("xgboost", "3.0") else predict(data)
    return whyso.Explainer(model, data, target, exposure="years", predictions=predictions)


@pytest.mark.parametrize("name", LOG_LINK_MODELS)
def test_exposure_values_match_enumeration_on_both_scales(name):
    model, predict = LOG_LINK_MODELS[name]()
    reference, row = DATA[:40], DATA[100:101]
    explainer = create_explainer(model, predict, reference)
    result = explainer.shap(DATA[100:110])
    assert result.exact and result.route in ("trees", "linear")
    np.testing.assert_allclose(result.prediction, np.log(predict(DATA[100:110])), atol=1e-5)
    expected = enumerate_shapley_values(lambda rows: np.log(predict(rows)), row, reference).ravel()
    np.testing.assert_allclose(result.values[0], expected, atol=1e-5)
    np.testing.assert_allclose(explainer.interactions(row).values[0].sum(0), expected, atol=1e-5)
    response = explainer.shap(row, scale="response", exact=True).values[0]
    np.testing.assert_allclose(
        response, enumerate_shapley_values(predict, row, reference).ravel(), atol=1e-5
    )


@pytest.mark.parametrize("name", ["xgboost margin", "lightgbm", "catboost", "glm"])
def test_curves_are_per_unit_and_losses_use_each_exposure(name):
    model, predict = LOG_LINK_MODELS[name]()
    explainer = create_explainer(model, predict, DATA, pd.Series(CLAIMS, name="claims"))
    curve = explainer.pdp("age", grid=[-1.0, 1.0])
    expected = [predict(DATA.assign(age=age, years=1.0)).mean() for age in (-1.0, 1.0)]
    np.testing.assert_allclose(curve.values, expected, rtol=1e-5)
    assert curve.unit == "claims per unit of years"
    importance = explainer.permutation_importance(mean_poisson_deviance, repeats=2)
    assert importance.baseline == pytest.approx(mean_poisson_deviance(CLAIMS, predict(DATA)), 1e-5)
    assert importance.values[3] > 0


@pytest.mark.parametrize("name", sorted(set(LOG_LINK_MODELS) - {"xgboost booster"}))
def test_a_refit_on_the_same_rows_reproduces_the_model(name):
    model, predict = LOG_LINK_MODELS[name]()
    context = create_explainer(model, predict, DATA, CLAIMS)._context
    refitted = replace_model(context, refit_model(context, context.reference, context.target))
    predictions = refitted.model.predict(context.reference, "response")[:, 0]
    np.testing.assert_allclose(predictions, predict(DATA), rtol=0.02)


def test_an_offset_on_an_unnamed_array_equals_the_exposure():
    model = xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)
    model.fit(X.to_numpy(), CLAIMS, base_margin=np.log(YEARS))
    by_offset = whyso.Explainer(model, np.column_stack([np.log(YEARS), X]), offset=0)
    deployed = model.predict(X.to_numpy(), base_margin=np.log(YEARS))
    by_exposure = pickle.loads(pickle.dumps(create_explainer(model, lambda _: deployed, DATA)))
    np.testing.assert_allclose(
        by_offset.shap().values[:, [1, 2, 3, 0]], by_exposure.shap().values, atol=1e-12
    )


def test_exposure_multiplies_a_model_without_a_log_link():
    model, predict = fit_rates(RandomForestRegressor(5, max_depth=3, random_state=0))
    for candidate in (model, model.predict):
        explainer = whyso.Explainer(candidate, DATA[:40], exposure="years")
        expected = enumerate_shapley_values(predict, DATA[100:101], DATA[:40]).ravel()
        np.testing.assert_allclose(explainer.shap(DATA[100:101]).values[0], expected, atol=1e-9)
        per_unit = model.predict(X[:40].assign(age=1.0)).mean()
        assert explainer.pdp("age", grid=[0.0, 1.0]).values[1] == pytest.approx(per_unit)


def test_a_multiplying_exposure_is_sampled_without_bias_and_without_the_model(monkeypatch):
    forest = RandomForestRegressor(5, max_depth=4, random_state=0)
    model = make_pipeline(StandardScaler(), forest).fit(X, CLAIMS / YEARS)
    data = DATA.assign(unused=np.arange(len(X)))
    expected = enumerate_shapley_values(
        lambda rows: model.predict(rows[X.columns]) * rows.years, data[500:520], data[:200]
    ).reshape(20, -1)
    predictions = (model.predict(X) * YEARS)[500:520]
    explainer = whyso.Explainer(model, data[:200], exposure="years")
    monkeypatch.setattr(forest, "predict", None)
    result = explainer.shap(data[500:520], exact=False)
    assert result.route == "composite"
    assert not result.values[:, -1].any()
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), predictions, atol=1e-9)
    z_scores = (result.values - expected)[:, :-1] / result.stderr[:, :-1]
    assert 0.4 < np.sqrt(np.mean(z_scores**2)) < 1.5
    assert np.linalg.norm(result.values - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("output", [None, 0])
def test_a_logit_offset_is_included_in_decisions_and_curves(output):
    prior = np.random.default_rng(1).normal(-2, 1, len(X))
    target = np.random.default_rng(2).random(len(X)) < expit(prior + X.age)
    model = xgboost.XGBClassifier(**BOOSTING).fit(X, target * 1, base_margin=prior)
    explainer = whyso.Explainer(model, X.assign(prior=prior), offset="prior", output=output)
    column = 1 if output is None else 0
    probabilities = model.predict_proba(X, base_margin=prior)
    np.testing.assert_allclose(explainer.shap().probability, probabilities[:, column], atol=1e-6)
    declined = explainer.reasons(adverse=1, cutoff=0.3, resamples=2).declined
    np.testing.assert_array_equal(declined, probabilities[:, 1] >= 0.3)
    expected = model.predict_proba(X.assign(age=1.0), base_margin=prior)[:, column].mean()
    assert explainer.pdp("age", grid=[0.0, 1.0]).values[1] == pytest.approx(expected, abs=1e-6)


def test_a_multiclass_model_takes_one_offset_for_each_class():
    offsets = np.random.default_rng(3).normal(size=(len(X), 3))
    target = (offsets + X.to_numpy()).argmax(axis=1)
    model = lightgbm.LGBMClassifier(verbose=-1, **BOOSTING).fit(X, target, init_score=offsets)
    data = X.assign(a=offsets[:, 0], b=offsets[:, 1], c=offsets[:, 2])
    result = whyso.Explainer(model, data, offset=["a", "b", "c"]).shap()
    scores = model.predict(X, raw_score=True) + offsets
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), scores, atol=1e-9)
    np.testing.assert_allclose(result.probability, softmax(scores, axis=1), atol=1e-9)
    with pytest.raises(ValueError, match="one column for each"):
        whyso.Explainer(model, data, offset="a")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"exposure": "year"}, "Did you mean 'years'"),
        (DATA, {"exposure": YEARS}, "name of a column"),
        (DATA, {"exposure": "years", "offset": "years"}, "only one"),
        (DATA.assign(years=0.0), {"exposure": "years"}, "must be positive"),
        (DATA.assign(years=np.nan), {"offset": "years"}, "must be finite"),
    ],
)
def test_invalid_terms_are_refused(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        whyso.Explainer(PoissonRegressor().fit(X, CLAIMS), data, **options)


def test_a_model_without_a_raw_score_refuses_an_offset():
    model = RandomForestClassifier(3, random_state=0).fit(X, CLAIMS > 0)
    with pytest.raises(ValueError, match="raw score"):
        whyso.Explainer(model, DATA, offset="years")


@requires("xgboost", "3.0")  # older releases do not estimate the level
def test_a_narrative_is_per_unit_with_exposure_and_quotes_no_level_without_it(tmp_path):
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=40, max_depth=2)
    model.fit(X, CLAIMS, base_margin=np.log(YEARS))
    target = pd.Series(CLAIMS, name="claims")
    explainer = whyso.Explainer(model, DATA, target, exposure="years")
    per_unit = model.predict(X, base_margin=np.zeros(len(X)))
    sentence = "claims per unit of years; across 2,000 rows, its average prediction is"
    assert f"{sentence} {per_unit.mean():.3f}" in explainer.narrative()
    deployed = model.predict(X, base_margin=np.log(YEARS))
    row = int(np.flatnonzero((per_unit > 0.3) & (deployed < 0.3))[0])
    text = explainer.narrative(row, adverse="high", cutoff=0.3)
    assert f"is {per_unit[row]:.3f}".rstrip("0") in text and "The row is approved" in text
    rule = explainer.reasons(DATA[:1], "high", 0.3, resamples=0).rule
    assert rule == "the claims, for the row’s own exposure, is 0.3 or above"

    explainer = whyso.Explainer(model, X, target)
    page = explainer.report(tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (explainer.narrative(), explainer.narrative(0), page):
        assert "against an average of" not in text and "(from 0." not in text
    assert "an offset" in page and "% of the average" in page


def test_an_offset_keeps_the_base_score_of_a_model_fitted_without_one():
    options = BOOSTING | {"learning_rate": 0.7}  # the mean converges from any `base_score`
    model, predict = fit_rates(xgboost.XGBRegressor(objective="count:poisson", **options))
    data, expected = X.assign(log_years=np.log(YEARS)), predict(DATA)
    for evidence in ({"target": CLAIMS}, {"predictions": expected}):
        result = whyso.Explainer(model, data, offset="log_years", **evidence).shap()
        np.testing.assert_allclose(np.exp(result.prediction), expected, rtol=1e-5)


def test_an_exposure_of_expected_counts_is_not_inferred_to_be_a_rate_model():
    counts = YEARS * CLAIMS.sum() / YEARS.sum()
    model = xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)
    model.fit(X, CLAIMS, base_margin=np.log(counts))
    data = X.assign(counts=counts)
    with pytest.raises(ValueError, match="Pass `predictions` or `target`"):
        whyso.Explainer(model, data, exposure="counts")
    result = whyso.Explainer(model, data, CLAIMS, exposure="counts").shap()
    expected = model.predict(X, base_margin=np.log(counts), output_margin=True)
    np.testing.assert_allclose(result.prediction, expected, atol=1e-5)


@pytest.mark.parametrize("base_score", [0.2, 0.5])
def test_a_constant_base_score_does_not_imply_a_base_margin(base_score):
    model = xgboost.XGBRegressor(objective="count:poisson", base_score=base_score, **BOOSTING)
    model, predict = fit_rates(model)
    with pytest.raises(ValueError, match="Pass `predictions` or `target`"):
        whyso.Explainer(model, DATA, exposure="years")
    result = whyso.Explainer(model, DATA, exposure="years", predictions=predict(DATA)).shap()
    np.testing.assert_allclose(np.exp(result.prediction), predict(DATA), rtol=1e-5)


@requires("xgboost", "3.0")  # older releases do not estimate the level
def test_an_unconverged_model_of_rare_counts_is_not_inferred_to_be_a_rate_model():
    claims = np.random.default_rng(1).binomial(CLAIMS, 0.2)
    model = xgboost.XGBRegressor(objective="count:poisson", learning_rate=0.05, **BOOSTING)
    model.fit(X, claims, base_margin=np.log(YEARS))
    result = whyso.Explainer(model, DATA, claims, exposure="years").shap()
    expected = model.predict(X, base_margin=np.log(YEARS))
    np.testing.assert_allclose(np.exp(result.prediction), expected, rtol=1e-5)


@requires("xgboost", "3.0")
def test_the_refit_of_a_loaded_rate_model_is_inferred_to_be_a_rate_model(tmp_path):
    model, _ = fit_rates(xgboost.XGBRegressor(objective="count:poisson", **BOOSTING))
    model.save_model(tmp_path / "model.json")
    loaded = xgboost.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    explainer = whyso.Explainer(loaded, DATA, CLAIMS, exposure="years")
    refit = explainer.refit_with_constraints(drop=["power"], parameters={"max_depth": 3}).model
    result = whyso.Explainer(refit, DATA, exposure="years").shap()
    np.testing.assert_allclose(np.exp(result.prediction), refit.predict(X) * YEARS, rtol=1e-5)


@requires("xgboost", "3.0")
def test_a_challenger_does_not_inherit_whether_the_model_was_fitted_on_rates():
    cases = (
        fit_xgboost_margin(),
        fit_rates(xgboost.XGBRegressor(objective="count:poisson", **BOOSTING)),
    )
    for (model, _), (other, predict) in (cases, cases[::-1]):
        context = whyso.Explainer(model, DATA, CLAIMS, exposure="years")._context
        loaded = load_challengers(context, {"other": other})["other"]
        responses = loaded.model.predict(loaded.reference, "response")[:, 0]
        np.testing.assert_allclose(responses, predict(DATA), rtol=1e-5)


def test_unknown_outcomes_do_not_count_as_no_claims_when_the_intercept_is_inferred():
    options = BOOSTING | {"learning_rate": 0.7, "base_score": 0.2}
    model, predict = fit_rates(xgboost.XGBRegressor(objective="count:poisson", **options))
    target = pd.Series(CLAIMS).where(X.index % 4 == 0)
    result = whyso.Explainer(model, DATA, target, exposure="years").shap()
    np.testing.assert_allclose(np.exp(result.prediction), predict(DATA), rtol=1e-5)
