"""Each task's metrics, against scikit-learn, SciPy, statsmodels and brute force."""

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, TweedieRegressor
from statsmodels import api
from task_cases import create_task_case

from whyso import Explainer
from whyso.evaluation.challengers import predict_default_challengers
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.samples import split_outputs
from whyso.evaluation.performance import measure_metric, measure_performance

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 2)).round(1), columns=["a", "b"])
WEIGHTS = RNG.integers(0, 4, 400)
YEARS = RNG.uniform(0.1, 1, 400)
SEVERITIES = RNG.gamma(2, np.exp(0.5 * X["a"]))
COUNTS = RNG.poisson(YEARS * np.exp(0.5 * X["a"]))
TIMES, EVENTS = np.ceil(5 * RNG.exponential(np.exp(-X["a"]))), RNG.random(400) < 0.6


def get_value(explainer, metric):
    return measure_metric(explainer._context, metric).value


def compute_harrell_concordance(hazards):
    is_earlier = (TIMES[:, None] < TIMES) | ((TIMES[:, None] == TIMES) & ~EVENTS)
    is_comparable = is_earlier & EVENTS[:, None]
    return np.mean((1 + np.sign(hazards[:, None] - hazards))[is_comparable] / 2)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_deviance_matches_scikit_learn(power):
    target = SEVERITIES * (COUNTS > 0) if power < 2 else SEVERITIES
    model = TweedieRegressor(power=power, link="log").fit(X, target)
    explainer = Explainer(model, X, target, weights=WEIGHTS)
    options = {"power": power, "sample_weight": WEIGHTS}
    expected = metrics.d2_tweedie_score(target, model.predict(X), **options)
    assert get_value(explainer, task_metrics.DEVIANCE_EXPLAINED) == pytest.approx(expected)
    importance = explainer.permutation_importance(repeats=1)
    expected = metrics.mean_tweedie_deviance(target, model.predict(X), **options)
    assert (importance.metric, importance.baseline) == ("mean deviance", pytest.approx(expected))


def test_deviance_explained_with_exposure_matches_statsmodels():
    fit = api.GLM(COUNTS, api.add_constant(X), api.families.Poisson(), exposure=YEARS).fit()
    model = PoissonRegressor(alpha=0, tol=1e-9).fit(X, COUNTS / YEARS, sample_weight=YEARS)
    explainer = Explainer(model, X.assign(years=YEARS), COUNTS, exposure="years")
    expected = 1 - fit.deviance / fit.null_deviance
    assert get_value(explainer, task_metrics.DEVIANCE_EXPLAINED) == pytest.approx(expected, 1e-5)


def test_lorenz_gini_matches_the_curve_area_and_the_auc():
    def compute_gini(rates):
        totals = pd.DataFrame({"years": YEARS, "claims": COUNTS}).groupby(np.asarray(rates)).sum()
        curve = np.vstack([[0, 0], totals.cumsum() / totals.sum()])
        return 1 - 2 * metrics.auc(*curve.T)

    def predict(rows):
        return np.exp(rows["a"])

    explainer = Explainer(predict, X.assign(years=YEARS), COUNTS, exposure="years", task="count")
    expected = compute_gini(X["a"]) / compute_gini(COUNTS / YEARS)
    assert get_value(explainer, task_metrics.LORENZ_GINI) == pytest.approx(expected)
    binary = Explainer(predict, X, 1 * (COUNTS > 0), task="count", weights=WEIGHTS)
    expected = 2 * metrics.roc_auc_score(COUNTS > 0, X["a"], sample_weight=WEIGHTS) - 1
    assert get_value(binary, task_metrics.LORENZ_GINI) == pytest.approx(expected)


def test_pinball_metrics_match_scikit_learn():
    model = QuantileRegressor(quantile=0.8, alpha=0, solver="highs").fit(X, SEVERITIES)
    explainer, predicted = Explainer(model, X, SEVERITIES, weights=WEIGHTS), model.predict(X)
    options = {"alpha": 0.8, "sample_weight": WEIGHTS}
    expected = metrics.d2_pinball_score(SEVERITIES, predicted, **options)
    assert get_value(explainer, task_metrics.PINBALL_SKILL) == pytest.approx(expected)
    expected = metrics.mean_pinball_loss(SEVERITIES, predicted, **options)
    assert explainer.permutation_importance(repeats=1).baseline == pytest.approx(expected)


def test_concordance_matches_somers_d_with_ties_and_weights():
    explainer = Explainer(lambda rows: rows["a"], X, COUNTS, task="ranking", weights=WEIGHTS)
    somers_d = stats.somersd(COUNTS.repeat(WEIGHTS), X["a"].repeat(WEIGHTS)).statistic
    assert get_value(explainer, task_metrics.CONCORDANCE) == pytest.approx((1 + somers_d) / 2)


SURVIVAL_TARGETS = {
    "signed": np.where(EVENTS, TIMES, -TIMES),
    "bounds": np.column_stack([TIMES, np.where(EVENTS, TIMES, np.inf)]),
    "open bounds": np.column_stack([TIMES, np.where(EVENTS, TIMES, -1)]),
    "indicator": pd.DataFrame({"event": EVENTS, "time": TIMES}),
}


@pytest.mark.parametrize("sign", [1, -1], ids=["hazard", "time"])
@pytest.mark.parametrize("form", SURVIVAL_TARGETS)
def test_survival_concordance_matches_harrell_for_every_target_format(form, sign):
    explainer = Explainer(lambda rows: sign * rows["a"], X, SURVIVAL_TARGETS[form], task="survival")
    expected = compute_harrell_concordance(X["a"].to_numpy())
    assert measure_performance(explainer._context).primary_estimate.value == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["xgboost", "Cox", "SurvivalAft"])
def test_survival_direction_follows_the_library_objective(loss):
    target = SURVIVAL_TARGETS["open bounds" if loss == "SurvivalAft" else "signed"]
    model = xgboost.XGBRegressor(objective="survival:cox", n_estimators=5, max_depth=2)
    if loss != "xgboost":
        options = {"depth": 2, "verbose": 0, "allow_writing_files": False}
        model = catboost.CatBoostRegressor(10, loss_function=loss, **options)
    hazards = model.fit(X, target).predict(X) * (-1 if loss == "SurvivalAft" else 1)
    importance = Explainer(model, X, target).permutation_importance(repeats=1)
    assert importance.baseline == pytest.approx(compute_harrell_concordance(hazards), abs=1e-3)
    assert importance.baseline > 0.65 and importance["a"] > 0.1


def test_reversed_event_bounds_raise():
    target = np.column_stack([TIMES + 2, TIMES + 1])
    with pytest.raises(ValueError, match="above its upper bound"):
        Explainer(lambda rows: rows["a"], X, target, task="survival").permutation_importance()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("quantiles", "pinball loss"), ("ranking", "concordance"), ("robust", "mean absolute error")],
)
def test_permutation_importance_defaults_to_the_task_loss(name, expected):
    importance = create_task_case(name, row_count=500).permutation_importance()
    assert importance.metric == expected and importance["a"] > abs(importance["c"])


@pytest.mark.parametrize("name", ["exposure", "quantile"])
def test_challenger_matches_the_scikit_learn_fit(name):
    if name == "exposure":
        model = PoissonRegressor(alpha=0).fit(X, COUNTS / YEARS, sample_weight=YEARS)
        explainer = Explainer(model, X.assign(years=YEARS), COUNTS, exposure="years")
    else:
        explainer = Explainer(
            QuantileRegressor(quantile=0.8, alpha=0, solver="highs").fit(X, SEVERITIES),
            X,
            SEVERITIES,
        )
    eval_set = create_evaluation_set(explainer._context)
    (predicted,) = predict_default_challengers(eval_set, eval_set, np.arange(2))["linear"]
    expected = split_outputs(eval_set)[0].predicted
    assert np.abs(predicted - expected).mean() < 0.05 * expected.std()
