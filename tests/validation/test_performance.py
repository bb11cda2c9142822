"""`Explainer.evaluate_performance`, against direct computations on the model's own predictions."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from plot_assertions import assert_valid_layout
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from storage_assertions import assert_identical
from task_cases import TASK_CASES, create_task_case

import whyso
from whyso import Explainer
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.stats.calibration_line import fit_calibration_line
from whyso.validation.performance.text_tables import format_tables

UNTESTED_TASK_CASES = ("ranking", "queries", "cox", "aft", "robust")
RNG = np.random.default_rng(0)
ROW_COUNT, SPLIT = 1600, 1000
TABLE = pd.DataFrame(
    {
        "a": RNG.normal(size=ROW_COUNT),
        "b": RNG.normal(size=ROW_COUNT),
        "region": RNG.choice(["north", "south", None], ROW_COUNT),
        "opened": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(RNG.integers(0, 1000, ROW_COUNT), "D"),
    }
)
X = TABLE[["a", "b"]]
SIGNAL = X["a"] - X["b"] / 2
Y = pd.Series(np.where(SIGNAL + RNG.logistic(size=ROW_COUNT) > 1, "bad", "good"), name="status")
IS_BAD, WEIGHTS = (Y == "bad")[SPLIT:].to_numpy(), RNG.integers(1, 4, ROW_COUNT - SPLIT)
MODEL = LogisticRegression().fit(X[:SPLIT], Y[:SPLIT])
RISKS = MODEL.predict_proba(X[SPLIT:])[:, 0]


def evaluate_model(model=MODEL, y=Y, rows=X, weights=None, options=None, **arguments):
    holdout = rows[SPLIT:], y[SPLIT:], weights
    ex = Explainer(model, rows[:SPLIT], y[:SPLIT], holdout=holdout, **(options or {}))
    return ex.evaluate_performance(**{"challenger": False} | arguments)


def evaluate_table(**arguments):
    return evaluate_model(
        lambda rows: MODEL.predict_proba(rows[["a", "b"]])[:, 0],
        1 * (Y == "bad"),
        TABLE,
        **arguments,
    )


def select_holdout(frame):
    return frame[frame["sample"] == "holdout"].reset_index(drop=True)


@pytest.fixture(scope="module")
def result():
    by = TABLE["region"][:SPLIT], TABLE["region"][SPLIT:]
    return evaluate_model(weights=WEIGHTS, adverse="bad", cutoff=0.3, by=by, challenger=None)


def test_metrics_are_side_by_side():
    frame = evaluate_model().to_frame()
    assert list(frame.columns) == ["sample", "metric", "value", "low", "high"]
    values = frame.set_index(["sample", "metric"])["value"]
    assert values["holdout", "auc"] == pytest.approx(metrics.roc_auc_score(IS_BAD, RISKS))
    expected = metrics.log_loss(Y[:SPLIT], MODEL.predict_proba(X[:SPLIT]))
    assert values["data", "log_loss"] == pytest.approx(expected)
    assert ((frame["low"] < frame["value"]) & (frame["value"] < frame["high"])).all()


def test_bands_and_lift_are_of_the_adverse_class(result):
    bands, lift = select_holdout(result.calibration), select_holdout(result.lift)
    assert (result.calibration.query("sample == 'data'")["row_count"] == SPLIT / 10).all()
    for band in bands.itertuples():
        inside = (band.score_from < RISKS) & (band.score_to >= RISKS)
        expected = [np.average(v[inside], weights=WEIGHTS[inside]) for v in (RISKS, IS_BAD)]
        assert (band.predicted, band.observed) == pytest.approx(expected)
        assert band.ratio == pytest.approx(expected[1] / expected[0])
    overall = np.average(IS_BAD, weights=WEIGHTS)
    np.testing.assert_allclose(lift["lift"], bands["observed"][::-1] / overall)
    assert lift["captured_share"].iloc[-1] == pytest.approx(1)


def test_roc_points_lie_on_sklearns_curve(result):
    roc = select_holdout(result.roc)
    *rates, thresholds = metrics.roc_curve(
        IS_BAD, RISKS, sample_weight=WEIGHTS, drop_intermediate=False
    )
    indices = [np.abs(thresholds[1:] - value).argmin() + 1 for value in roc["threshold"][1:]]
    np.testing.assert_allclose(roc.iloc[:, 2:].T, np.array(rates)[:, [0, *indices]], atol=1e-12)
    assert indices[-1] == len(thresholds) - 1


def test_cutoffs_match_the_rule(result):
    cutoffs = select_holdout(result.cutoffs)
    assert cutoffs["cutoff"][cutoffs["is_chosen"]].tolist() == [0.3]
    for row in cutoffs.itertuples():
        is_declined = row.cutoff <= RISKS
        assert row.decline_rate == pytest.approx(np.average(is_declined, weights=WEIGHTS))
        expected = np.average(IS_BAD, weights=WEIGHTS * ~is_declined)
        assert row.approved_outcome_rate == pytest.approx(expected)
        expected = metrics.recall_score(IS_BAD, is_declined, sample_weight=WEIGHTS)
        assert row.captured_share == pytest.approx(expected)


def test_a_forests_votes_at_the_cutoff_are_declined():
    forest = RandomForestClassifier(10, random_state=0).fit(X[:SPLIT], Y[:SPLIT])
    risks = forest.predict_proba(X[SPLIT:])[:, 0]
    assert (risks == 0.3).any()
    for row in select_holdout(
        evaluate_model(forest, adverse="bad", cutoff=0.3).cutoffs
    ).itertuples():
        assert row.decline_rate == pytest.approx(np.mean(risks >= row.cutoff))


@pytest.mark.parametrize("link", ["logit", "log", "identity"])
def test_calibration_line_matches_statsmodels(link):
    rng = np.random.default_rng(1)
    exposure = rng.uniform(0.5, 2, 600) if link == "log" else np.ones(600)
    family = {"logit": sm.families.Binomial, "log": sm.families.Poisson}.get(
        link, sm.families.Gaussian
    )()
    observed = IS_BAD * 1.0 if link == "logit" else rng.poisson(RISKS**0.5 * exposure) * 1.0
    inputs = sm.add_constant(family.link(RISKS))
    for weights in (WEIGHTS, np.ones(600)):
        model = sm.GLM(observed, inputs, family, np.log(exposure), freq_weights=weights)
        fit = model.fit(cov_type="nonrobust" if weights is WEIGHTS else "HC0")
        line = fit_calibration_line(observed, RISKS, exposure, weights / weights.sum(), link)
        assert line.slope.value == pytest.approx(fit.params[1])
    assert line.slope.compute_stderr(weights / 600) == pytest.approx(fit.bse[1], rel=1e-4)


def test_separated_outcomes_have_no_slope():
    weights = np.full(600, 1 / 600)
    assert fit_calibration_line((RISKS > 0.3) * 1.0, RISKS, np.ones(600), weights, "logit") is None


def test_groups_match_their_rows(result):
    frame = select_holdout(result.to_frame()).set_index(["group", "metric"])
    for group in ("north", "missing"):
        inside = (TABLE["region"][SPLIT:].fillna("missing") == group).to_numpy()
        expected = metrics.roc_auc_score(
            IS_BAD[inside], RISKS[inside], sample_weight=WEIGHTS[inside]
        )
        assert frame["value"][group, "auc"] == pytest.approx(expected)
    assert frame["row_count"]["all", "auc"] == len(IS_BAD)


def test_dates_are_in_periods_and_numbers_in_bins():
    levels = select_holdout(evaluate_table(by=["opened", "a"]).group_calibration)
    expected = TABLE["opened"][SPLIT:].dt.to_period("Q").astype(str).value_counts().to_dict()
    assert levels.query("by == 'opened'").set_index("group")["row_count"].to_dict() == expected
    for row in levels.query("by == 'a'").itertuples():
        assert row.row_count == len(X[SPLIT:].query(row.group.replace("≤", "<=").replace("−", "-")))
    years = evaluate_table(by="opened", frequency="year").group_calibration["group"]
    assert set(years) == {"2020", "2021", "2022"}


def test_small_and_one_class_groups_are_nan():
    groups = np.where(np.arange(600) < 3, "tiny", np.where(RISKS < 0.1, "rest", Y[SPLIT:]))
    values = evaluate_model(by={"holdout": groups}).group_metrics.query("metric == 'auc'")
    assert values.set_index("group")["value"][["tiny", "bad", "good"]].isna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "c"}, "no column of `data`"),
        ({"by": TABLE["region"][:SPLIT]}, "Pass a pair"),
        ({"by": {"holdout": [1, 2, 3]}}, "3 values for 600 rows"),
        ({"by": "a", "frequency": "month"}, "has no dates"),
        ({"cutoff": 0.3}, "`adverse` is None"),
        ({"adverse": "worse"}, "`adverse` is 'worse'"),
        ({"bands": 0}, "`bands`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate_model(**arguments)


def test_outcomes_are_required_in_one_sample():
    with pytest.raises(ValueError, match="no `target` or `holdout`"):
        Explainer(MODEL, X).evaluate_performance()
    ex = Explainer(MODEL, X[:SPLIT], holdout=(X[SPLIT:], Y[SPLIT:]))
    assert set(ex.evaluate_performance().to_frame()["sample"]) == {"holdout"}


@pytest.mark.parametrize("name", TASK_CASES)
def test_every_task_is_evaluated(name):
    result = create_task_case(name, row_count=400).evaluate_performance(challenger=False)
    assert result.to_frame()[["value", "low", "high"]].notna().all(axis=None)
    assert (result.outputs == (0.25, 0.5, 0.9)) == (name == "quantiles")
    bands = result.calibration
    assert bands["p_value"].notna().any() == (name not in UNTESTED_TASK_CASES)
    assert ((bands["low"] <= bands["observed"]) & (bands["observed"] <= bands["high"])).any()
    assert json.loads(result.to_json())["metrics"][0]["sample"] == "data"


def test_classes_have_their_own_rows():
    y = pd.Series(
        np.array(["low", "mid", "top"])[np.digitize(SIGNAL + RNG.normal(size=ROW_COUNT), [-1, 1])]
    )
    model = LogisticRegression().fit(X[:SPLIT], y[:SPLIT])
    result = evaluate_model(model, y, adverse="top", cutoff=0.5)
    areas = select_holdout(result.output_metrics).query("metric == 'auc'").set_index("output")
    risks = model.predict_proba(X[SPLIT:])[:, 2]
    assert areas["value"]["top"] == pytest.approx(metrics.roc_auc_score(y[SPLIT:] == "top", risks))
    assert result.outputs == ("top", "low", "mid")
    chosen = select_holdout(result.cutoffs).query("is_chosen").iloc[0]
    assert chosen["declined_outcome_rate"] == pytest.approx(
        (y[SPLIT:] == "top")[risks >= 0.5].mean()
    )


def test_targets_have_their_own_rows():
    y = pd.DataFrame({"p": SIGNAL, "q": 9 * X["b"]}) + RNG.normal(size=(ROW_COUNT, 2))
    model = LinearRegression().fit(X[:SPLIT], y[:SPLIT])
    frame = select_holdout(evaluate_model(model, y).output_metrics).query("metric == 'r2'")
    expected = metrics.r2_score(y[SPLIT:], model.predict(X[SPLIT:]), multioutput="raw_values")
    assert frame.set_index("output")["value"].to_dict() == pytest.approx(
        dict(zip(y, expected, strict=True))
    )


@pytest.mark.parametrize("adverse", ["bad", "good"])
def test_a_classifier_without_probabilities_is_ranked_only(adverse):
    result = evaluate_model(RidgeClassifier().fit(X[:SPLIT], Y[:SPLIT]), adverse=adverse)
    assert set(result.metrics["metric"]) == {"auc", "gini", "ks", "accuracy"}
    assert result.calibration["p_value"].isna().all() and result.segments is None
    lift = select_holdout(result.lift)
    assert lift["lift"][0] > 1
    assert lift["share"] @ lift["observed"] == pytest.approx((Y[SPLIT:] == adverse).mean())


def test_challengers_are_ranked(result):
    frame = result.challengers
    gini = select_holdout(result.metrics).set_index("metric")["value"]["gini"]
    np.testing.assert_allclose(frame["value"] + frame["difference"], gini)
    assert set(frame["kind"]) == {"linear", "additive"} and frame["value"].is_monotonic_decreasing


def test_result_is_stored_and_drawn(result, tmp_path):
    whyso.save_result(result, tmp_path / "result.whyso")
    assert_identical(whyso.load_result(tmp_path / "result.whyso"), result)
    for kind in ("calibration", "roc", "lift", "cutoffs", "groups"):
        assert_valid_layout(result.plot(kind))
    assert "AUC" in repr(result)


def test_iso_text_is_grouped_by_its_local_date():
    texts = TABLE["opened"].dt.strftime("%Y-%m-%dT00:30+09:00")
    result = evaluate_model(by={"holdout": texts[SPLIT:]}, frequency="year")
    expected = TABLE["opened"][SPLIT:].dt.year.astype(str).value_counts().to_dict()
    assert result.group_calibration.set_index("group")["row_count"].to_dict() == expected


def test_a_tiny_holdout_claims_no_calibration_and_no_challenger():
    ex = Explainer(MODEL, X[:SPLIT], Y[:SPLIT], holdout=(X[-12:], Y[-12:]))
    result = ex.evaluate_performance(by="a")
    assert result.challengers.empty
    assert "too few to test" in repr(result) and "miscalibrated" not in repr(result)


def test_periods_outside_the_holdout_are_tabulated_with_their_sample():
    years = np.repeat([2020, 2021], [800, 800])
    caption, _, *rows = format_tables(evaluate_model(by=(years[:SPLIT], years[SPLIT:])))[
        -1
    ].splitlines()
    assert "holdout" not in caption
    assert [row.split()[:3] for row in rows] == [
        ["2020", "Development", "800"],
        ["2021", "Development", "200"],
        ["2021", "Holdout", "600"],
    ]


def test_holdout_rows_without_an_outcome_are_left_out_and_counted(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    labels = pd.Series(np.where(rng.logistic(size=600) < 2 * rows["a"], "bad", "good"))
    model = LogisticRegression().fit(rows[:300], labels[:300])
    new = rows[280:], labels[280:].mask(rows["b"][280:] > 1), rng.uniform(1, 2, 320)
    groups, is_known = np.where(new[0]["b"] > 0, "up", "down"), new[1].notna().to_numpy()
    partial, complete = (
        Explainer(model, rows[:300], labels[:300], holdout=holdout)
        for holdout in (new, tuple(part[is_known] for part in new))
    )
    actual = partial.evaluate_performance(by={"holdout": groups})
    expected = complete.evaluate_performance(by={"holdout": groups[is_known]})
    for name in "metrics", "group_calibration", "challengers":
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))
    assert f"leave out {(~is_known).sum()} held-out rows" in actual.notes[0]

    (finding,), (other,) = (e.audit(checks="model_quality") for e in (partial, complete))
    assert finding.details == pytest.approx(
        {**other.details, "rows_without_outcome": (~is_known).sum()}
    )
    by = {"holdout": groups}
    page = partial.report(tmp_path / "page.html", checks="model_quality", top=1, cases=False, by=by)
    assert actual.notes[0] in page.read_text()

    with pytest.raises(ValueError, match="lacks the outcome of 320 rows"):
        Explainer(model, rows[:300], holdout=(new[0], [None] * 320)).evaluate_performance()


@pytest.mark.parametrize(("name", "sign"), [("cox", 1), ("aft", -1)])
def test_survival_has_harrells_c_and_the_event_rates_of_its_bands(name, sign):
    explainer = create_task_case(name, row_count=300)
    result, context = explainer.evaluate_performance(challenger=False), explainer._context
    rows = context.holdout.rows.to_pandas()
    lower, upper = create_evaluation_set(context).event_bounds.T
    has_event, scores = (
        np.isfinite(upper),
        context.model.estimator.predict(xgboost.DMatrix(rows) if name == "aft" else rows),
    )
    is_earlier = has_event[:, None] & (
        (lower[:, None] < lower) | ((lower[:, None] == lower) & ~has_event)
    )
    agreement = (1 + sign * np.sign(scores[:, None] - scores)) / 2
    assert select_holdout(result.metrics)["value"].item() == pytest.approx(
        agreement[is_earlier].mean()
    )
    riskiest = select_holdout(result.lift).iloc[0]
    band = select_holdout(result.calibration).iloc[-1 if sign > 0 else 0]
    is_inside = (scores > band["score_from"]) & (scores <= band["score_to"])
    assert riskiest["observed"] == pytest.approx(
        has_event[is_inside].sum() / lower[is_inside].sum()
    )
    assert riskiest["lift"] > 1


def test_a_rankings_bands_have_the_exact_interval_of_binary_grades():
    scores = np.random.default_rng(0).normal(size=(300, 1))
    grades = 1.0 * (scores[:, 0] + np.cos(np.arange(300)) > 0.5)
    explainer = Explainer(lambda x: x[:, 0], scores, grades, task="ranking")
    result = explainer.evaluate_performance(challenger=False)
    assert result.metrics["value"][0] == pytest.approx(metrics.roc_auc_score(grades, scores))
    for band in result.calibration.itertuples():
        test = binomtest(round(band.observed * band.row_count), band.row_count)
        assert (band.low, band.high) == pytest.approx(tuple(test.proportion_ci()))


def test_lifts_are_written_above_every_bar(result):
    ax = result.plot("lift")
    ax.figure.canvas.draw()
    top = max(bar.get_window_extent().y1 for bar in ax.patches)
    assert min(text.get_window_extent().y0 for text in ax.texts) > top


def test_columns_of_by_are_matched_between_the_samples_by_name():
    groups = pd.DataFrame({"region": TABLE["region"], "is_high": X["a"] > 0})
    expected, actual = (
        evaluate_model(by=(groups[:SPLIT], groups[SPLIT:][names])).group_metrics
        for names in (["region", "is_high"], ["is_high", "region"])
    )
    pd.testing.assert_frame_equal(actual, expected)
