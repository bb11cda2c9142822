"""The challengers: the additive one against known truths and optbinning, and the user's own."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from task_cases import create_task_case

from whyso import Explainer
from whyso.datasets import load_census
from whyso.evaluation.challengers import (
    evaluate_custom_challengers,
    load_challengers,
    predict_default_challengers,
)
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.task_metrics import CONCORDANCE, DEVIANCE_EXPLAINED

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": RNG.uniform(-2, 2, 4000),
        "b": RNG.choice([-999.0, np.nan, 1, 2, 3, 4], 4000),
        "level": RNG.choice(list("pqr"), 4000),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(700, size=4000), "D"),
        "noise": RNG.normal(size=4000),
    }
)
SCORE = (
    0.6 * X["a"] ** 2
    + X["b"].map({-999: 1, 1: -0.5, 2: -0.2, 3: 0.2, 4: 0.5}).fillna(-1)
    + 0.5 * (X["level"] == "q")
    - 0.6 * (X["date"].dt.year == 2021)
    - 0.7
).to_numpy()


def select_first_column():
    return make_column_transformer(("passthrough", ["a"]))


def predict_additive(explainer):
    eval_set = create_evaluation_set(explainer._context)
    columns = np.arange(len(X.columns))
    return predict_default_challengers(eval_set, eval_set, columns)["additive"][0]


def test_additive_challenger_recovers_log_odds():
    y = (np.random.default_rng(1).random(4000) < expit(SCORE)) * 1
    explainer = Explainer(lambda rows: expit(rows["a"]), X, y, special_values={"b": {-999: "none"}})
    assert np.abs(predict_additive(explainer)[:, 1] - expit(SCORE)).mean() < 0.035


def test_additive_challenger_recovers_a_mean_at_any_scale():
    y = 1e6 * (SCORE + np.random.default_rng(1).normal(0, 0.5, 4000))
    predicted = predict_additive(Explainer(lambda rows: rows["a"], X, y))
    assert np.abs(predicted / 1e6 - SCORE).mean() < 0.07


def test_additive_challenger_recovers_a_rate_under_exposure():
    rng = np.random.default_rng(1)
    years = rng.uniform(0.1, 1, 4000) + (X["a"] > 0)
    counts, table = rng.poisson(years * np.exp(SCORE)), X.assign(years=years)
    model = make_pipeline(select_first_column(), PoissonRegressor()).fit(X, counts / years)
    predicted = predict_additive(Explainer(model, table, counts, exposure="years"))
    assert np.abs(np.log(predicted / years) - SCORE).mean() < 0.1


@pytest.mark.parametrize("level", [0.1, 0.5, 0.95])
def test_additive_challenger_recovers_a_quantile(level):
    y = SCORE + np.random.default_rng(1).normal(0, 0.5, 4000)
    model = make_pipeline(
        select_first_column(),
        HistGradientBoostingRegressor(loss="quantile", quantile=level, max_iter=1),
    ).fit(X, y)
    predicted = predict_additive(Explainer(model, X, y))
    assert np.abs(predicted - SCORE - 0.5 * norm.ppf(level)).mean() < 0.13
    assert np.mean(y <= predicted) == pytest.approx(level, abs=0.02)


def test_additive_challenger_gives_noise_almost_no_effect():
    y = np.random.default_rng(1).normal(size=4000)
    assert predict_additive(Explainer(lambda rows: rows["a"], X, y)).std() < 0.05


def test_additive_challenger_matches_an_optbinning_scorecard_on_census():
    optbinning = pytest.importorskip("optbinning")
    table, y = load_census()
    names = ["age", "education_num", "relationship", "occupation", "capital_gain", "hours_per_week"]
    table = table[names].astype({"relationship": object, "occupation": object})[:8000]
    train, test, y = table[:4000], table[4000:], y[:8000]
    scorecard = make_pipeline(optbinning.BinningProcess(names), LogisticRegression())
    explainer = Explainer(scorecard.fit(train, y[:4000]), train, y[:4000], holdout=(test, y[4000:]))
    data_set = create_evaluation_set(explainer._context.replace_fields(holdout=None))
    scores = predict_default_challengers(
        data_set, create_evaluation_set(explainer._context), np.arange(len(names))
    )["additive"][0]
    expected = roc_auc_score(y[4000:], scorecard.predict_proba(test)[:, 1])
    assert roc_auc_score(y[4000:], scores[:, 1]) > expected - 0.005


@pytest.fixture(scope="module")
def interaction_case():
    """Return an Explainer of a shallow tree, and a booster that beats it."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    y = np.where(rng.random(2000) < expit(4 * table["a"] * table["b"]), "bad", "good")
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(table[:1000], y[:1000])
    booster = HistGradientBoostingClassifier(max_iter=30).fit(table[:1000], y[:1000])
    return Explainer(tree, table[:1000], y[:1000], holdout=(table[1000:], y[1000:])), booster


def test_claim_about_complexity_is_made_against_the_best_challenger(interaction_case, tmp_path):
    explainer, booster = interaction_case
    assert "the extra complexity buys a clear gain" in explainer.narrative()
    options = {"top": 1, "cases": False, "challenger": {"=Next year’s": booster}}
    page = explainer.report(tmp_path / "page.html", **options).read_text("utf-8")
    assert "buys" not in page and "so this model trails it" in page
    performance = json.loads(explainer.report(tmp_path / "a.json", **options).read_text("utf-8"))
    best, *others = performance["performance"]["challengers"]
    rows, y = explainer._context.holdout[:2]
    expected = 2 * roc_auc_score(y == "good", booster.predict_proba(rows.to_pandas())[:, 1]) - 1
    assert (best["name"], best["value"]) == ("=Next year’s", pytest.approx(expected))
    assert sorted(other["kind"] for other in others) == ["additive", "linear"]


def test_custom_challenger_is_judged_by_the_loss_of_the_models_task():
    context = create_task_case("count", row_count=1000)._context
    rows, y = context.holdout[0].to_pandas(), context.holdout[1].to_numpy()[:, 0]
    model = LinearRegression().fit(rows, 0.05 + 0.005 * rows["a"])
    challengers = load_challengers(context, model)
    (result,) = evaluate_custom_challengers(context, DEVIANCE_EXPLAINED, challengers)
    deviances = [mean_poisson_deviance(y, p) for p in (model.predict(rows), 0 * y + y.mean())]
    assert result.value == pytest.approx(1 - deviances[0] / deviances[1])


def test_custom_challenger_may_predict_times_where_the_model_predicts_hazards():
    context = create_task_case("cox", row_count=500, task="survival")._context
    challengers = load_challengers(context, lambda rows: 1 / context.model.estimator.predict(rows))
    (result,) = evaluate_custom_challengers(context, CONCORDANCE, challengers)
    assert result.difference == pytest.approx(0, abs=1e-3)


def test_unusable_challengers_are_refused(interaction_case, tmp_path):
    explainer, _ = interaction_case
    other_columns = LogisticRegression().fit(pd.DataFrame({"c": [0, 1]}), ["bad", "good"])
    cases = [
        (LogisticRegression(), "not fitted"),
        ({"old": other_columns}, r"challenger\['old'\].*'c'"),
    ]
    for challenger, pattern in cases:
        with pytest.raises((TypeError, ValueError), match=pattern):
            explainer.report(tmp_path / "page.html", challenger=challenger)
    assert not list(tmp_path.iterdir())


def test_a_custom_challenger_predicts_the_holdout_once():
    explainer, row_counts = create_task_case("count", row_count=300), []
    holdout = explainer._context.holdout.rows.to_pandas()

    def predict(rows):
        row_counts.append(rows["a"].isin(holdout["a"]).sum())
        return np.exp(rows["a"])

    explainer.evaluate_performance(challenger=predict)
    assert sum(row_counts) == 300


def test_the_exposure_is_no_input_of_the_default_challengers():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=1000), "years": rng.uniform(1, 10, 1000)})
    counts = rng.poisson(20 * np.exp(0.2 * rows["a"]))  # so the rate falls with the exposure
    model = PoissonRegressor().fit(rows[["a"]], counts / rows["years"], rows["years"])
    result = Explainer(model, rows, counts, exposure="years").evaluate_performance()
    assert result.challengers["difference"].abs().max() < 0.1


def test_a_challenger_keeps_its_own_class_order():
    rows, is_bad = X[["a"]][:400], (X["a"] + X["noise"] > 0)[:400] * 1
    target = is_bad.map({0: "good", 1: "bad"})
    explainer = Explainer(
        LogisticRegression().fit(rows, is_bad), rows, target, classes=["good", "bad"]
    )
    table = explainer.evaluate_performance(
        challenger=LogisticRegression().fit(rows, target)
    ).challengers
    expected = 2 * roc_auc_score(is_bad, rows["a"]) - 1
    assert table.query("kind == 'custom'")["value"].item() == pytest.approx(expected)
