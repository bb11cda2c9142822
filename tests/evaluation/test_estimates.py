"""Reported metrics against other libraries, and their influences against finite differences."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from whyso import Explainer
from whyso.evaluation.estimates import estimate_metrics
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.samples import score_rows
from whyso.evaluation.performance import get_scored_rows, measure_performance
from whyso.models.building import build_context
from whyso.stats import influence
from whyso.stats.metrics import ComparablePairs, compute_ranks

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(-3, 4, (300, 2)) / 2, columns=["a", "b"])  # scores have ties
SIGNAL = X["a"] - X["b"] / 2
WEIGHTS = RNG.integers(0, 4, len(X))
TARGETS = {
    "binary": (SIGNAL + RNG.logistic(size=len(X)) > 0) * 1,
    "multiclass": pd.Series(np.digitize(SIGNAL + RNG.normal(size=len(X)), [-1, 1])),
    "regression": SIGNAL + RNG.normal(size=len(X)),
    "count": pd.Series(RNG.poisson(np.exp(SIGNAL / 2))),
}
ESTIMATORS = {"regression": LinearRegression, "count": PoissonRegressor}
MODELS = {task: ESTIMATORS.get(task, LogisticRegression)().fit(X, y) for task, y in TARGETS.items()}


def get_rows(task, weights=None, rows=slice(None)):
    holdout = X.iloc[rows], TARGETS[task].iloc[rows], weights
    return get_scored_rows(build_context(MODELS[task], X, holdout=holdout))


def compute_expected(task, weights):
    y, model, options = TARGETS[task], MODELS[task], {"sample_weight": weights}
    if task == "regression":
        predicted = model.predict(X)
        return {
            "r2": metrics.r2_score(y, predicted, **options),
            "rmse": metrics.mean_squared_error(y, predicted, **options) ** 0.5,
            "absolute_error": metrics.mean_absolute_error(y, predicted, **options),
            "concordance": stats.somersd(y.repeat(weights), predicted.repeat(weights)).statistic / 2
            + 0.5,
        }
    if task == "count":
        predicted = model.predict(X)
        return {
            "deviance": metrics.mean_poisson_deviance(y, predicted, **options),
            "deviance_explained": metrics.d2_tweedie_score(y, predicted, power=1, **options),
        }
    probabilities = model.predict_proba(X)
    expected = {"log_loss": metrics.log_loss(y, probabilities, **options)}
    if task == "multiclass":
        return expected | {
            "auc": metrics.roc_auc_score(y, probabilities, multi_class="ovr", **options),
            "accuracy": metrics.accuracy_score(y, model.predict(X), **options),
        }
    scores = probabilities[:, 1]
    by_class = [scores.repeat(weights * (y == label)) for label in (0, 1)]
    return expected | {
        "auc": metrics.roc_auc_score(y, scores, **options),
        "gini": 2 * metrics.roc_auc_score(y, scores, **options) - 1,
        "ks": stats.ks_2samp(*by_class).statistic,
        "brier": metrics.brier_score_loss(y, scores, **options),
    }


@pytest.mark.parametrize("weights", [np.ones(len(X), int), WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("task", TARGETS)
def test_metrics_match_other_libraries(task, weights):
    estimates = estimate_metrics(get_rows(task, weights))
    for name, expected in compute_expected(task, weights).items():
        assert estimates[name].value == pytest.approx(expected, abs=1e-9), name


@pytest.mark.parametrize("task", TARGETS)
def test_influences_are_derivatives_in_the_weights(task):
    rows, step = get_rows(task, WEIGHTS), 1e-7
    for index in np.flatnonzero(WEIGHTS)[:2]:
        weights = rows.weights * (1 - step) + step * (np.arange(len(X)) == index)
        shifted = get_rows(task, weights)
        for metric in task_metrics.select_reported_metrics(rows.eval_set):
            before, after = (
                metric.linearize(r if metric.is_joint else r.samples[0]) for r in (rows, shifted)
            )
            slope = (after.value - before.value) / step
            assert before.influences[index] == pytest.approx(slope, abs=1e-4), metric.name


def test_concordance_of_censored_times_matches_enumeration():
    rng = np.random.default_rng(1)
    lower = rng.integers(1, 9, 60).astype(float)
    upper = np.where(rng.random(60) < 0.4, np.inf, lower)
    ranks, weights = compute_ranks(lower + rng.integers(0, 9, 60)), rng.dirichlet(np.ones(60))
    precedes = (upper[:, None] < lower) | ((upper[:, None] == lower) & np.isinf(upper))
    concordant = precedes * (1 + np.sign(ranks - ranks[:, None])) / 2
    pairs = ComparablePairs(lower, upper)
    expected = (concordant + concordant.T) @ weights, (precedes | precedes.T) @ weights
    np.testing.assert_allclose(pairs.sum_partner_weights(ranks, weights), expected, atol=1e-12)
    value = influence.linearize_concordance(pairs, ranks, weights).value
    assert value == pytest.approx(pairs.compute_concordance(ranks, weights))


def test_paired_auc_has_delongs_standard_error():
    rows, y = get_rows("binary"), TARGETS["binary"].to_numpy()
    other = np.column_stack([-X["a"], X["a"]])
    wins = [
        (1 + np.sign(scores[y == 1, 1][:, None] - scores[y == 0, 1])) / 2
        for scores in (rows.scores[0].round(12), other)
    ]
    difference = wins[0] - wins[1]
    variance = sum(difference.mean(axis).var() / difference.shape[1 - axis] for axis in (0, 1))
    baseline = score_rows(rows.eval_set, [other])
    estimate = estimate_metrics(rows, [task_metrics.AUC], baseline)["auc"]
    assert (estimate.value, estimate.stderr) == pytest.approx((difference.mean(), variance**0.5))


@pytest.mark.parametrize("task", TARGETS)
def test_a_subset_equals_a_holdout_of_its_rows(task):
    subset = estimate_metrics(get_rows(task, WEIGHTS).take(np.arange(50, 300)).take(np.arange(100)))
    for name, expected in estimate_metrics(get_rows(task, WEIGHTS[50:150], slice(50, 150))).items():
        assert subset[name].interval == pytest.approx(expected.interval), name


def test_undefined_metrics_are_nan():
    rows = get_rows("binary")
    one_class = estimate_metrics(rows.take(TARGETS["binary"].to_numpy() == 1))
    assert np.isnan(one_class["auc"].value) and not one_class["auc"].has_enough_rows
    assert one_class["brier"].value > 0
    assert all(np.isnan(e.value) for e in estimate_metrics(rows.take(np.arange(0))).values())


def test_an_entitys_repeated_rows_do_not_narrow_intervals():
    rows = np.arange(len(X)).repeat(5)
    panel = X.iloc[rows].rename_axis("customer_id"), TARGETS["binary"].to_numpy()[rows]
    contexts = (
        build_context(MODELS["binary"], *panel),
        build_context(MODELS["binary"], X, holdout=panel),
    )
    expected = estimate_metrics(get_rows("binary"))["gini"].interval
    for context in contexts:
        assert measure_performance(context).primary_estimate.interval == pytest.approx(expected)


def test_holdout_weights_act_like_repeated_rows():
    y, rows = TARGETS["binary"], np.arange(len(X)).repeat(WEIGHTS)
    weighted = Explainer(MODELS["binary"], X, holdout=(X, y, WEIGHTS))
    repeated = Explainer(MODELS["binary"], X, holdout=(X.iloc[rows], y.iloc[rows]))
    baselines = [ex.permutation_importance(repeats=1).baseline for ex in (weighted, repeated)]
    assert baselines[0] == pytest.approx(baselines[1])
    with pytest.raises(ValueError, match=r"`holdout\[2\]` has 2 values"):
        Explainer(MODELS["binary"], X, holdout=(X, y, [1, 2]))


def test_intervals_cover_the_populations_values():
    rng, size, count = np.random.default_rng(2), 400, 150
    population = pd.DataFrame(rng.normal(size=(size * count, 2)), columns=["a", "b"])
    y = (population["a"] + rng.logistic(size=len(population)) > 0) * 1
    weights = rng.lognormal(0, 0.5, len(population))
    rows = get_scored_rows(build_context(MODELS["binary"], population, y, weights=weights))
    samples = [estimate_metrics(rows.take(np.arange(size) + size * k)) for k in range(count)]
    for name, truth in estimate_metrics(rows).items():
        lows, highs = np.array([sample[name].interval for sample in samples]).T
        assert 0.9 <= np.mean((lows <= truth.value) & (truth.value <= highs)) < 1, name
