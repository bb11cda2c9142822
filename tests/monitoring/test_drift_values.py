"""The figures of a drift result, against pandas, the model's own predictions and enumeration."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from drift_cases import RULE, create_accounts, fit_model, get_explainer, get_raised
from oracles import enumerate_shapley_values
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from storage_cases import create_mixed_frame, predict_mixed
from task_cases import create_task_case

import whyso
from whyso.decisions.policy import DeclineRule
from whyso.experiments.drift import create_drift
from whyso.models.building import validate_rows
from whyso.monitoring import accumulator
from whyso.monitoring.accumulator import DriftAccumulator
from whyso.monitoring.periods import PeriodIndex

REFERENCE = create_accounts(3000, 1)[0]
ROWS, TARGET = create_accounts(2000, 3)
SHIFTED = ROWS.assign(usage=ROWS["usage"] ** 0.7, limit=ROWS["limit"] * 0.8)


def compute_pandas_psi(reference, new, deciles=True):
    if deciles:
        edges = reference.quantile(np.arange(1, 10) / 10, "lower")
        reference, new = (pd.cut(s, [-np.inf, *edges, np.inf]) for s in (reference, new))
    shares = [
        s.astype(str).fillna("missing").value_counts(normalize=True) for s in (reference, new)
    ]
    old, new = pd.concat(shares, axis=1).fillna(1e-4).to_numpy().T
    return ((new - old) * np.log(new / old)).sum()


def predict_scores(rows):
    return pd.Series(fit_model().predict(rows, raw_score=True))


def test_psi_matches_pandas_with_missing_values_and_new_levels_as_bins():
    rows = SHIFTED.assign(
        usage=SHIFTED["usage"].mask(ROWS.index % 9 == 0),
        region=ROWS["region"].astype(str).mask(ROWS.index % 7 == 0, "east"),
        late=ROWS["late"].mask(ROWS.index % 11 == 0, 7),
    )
    psi = get_explainer().detect_drift(rows).to_frame()["psi"]
    for name in "usage", "visits", "branch", "region", "late":
        deciles = name not in ("region", "late")
        assert psi[name] == pytest.approx(compute_pandas_psi(REFERENCE[name], rows[name], deciles))


def test_the_shift_is_the_models_and_its_parts_are_differences_of_mean_shapley_values():
    explainer = get_explainer()
    drift, before, after = (
        explainer.detect_drift(SHIFTED),
        *map(predict_scores, (REFERENCE, SHIFTED)),
    )
    assert drift.score_shift == pytest.approx(after.mean() - before.mean(), abs=1e-9)
    assert drift.score_psi == pytest.approx(compute_pandas_psi(before, after), rel=0.03)
    expected = explainer.shap(SHIFTED).values.mean(0) - explainer.shap().values.mean(0)
    np.testing.assert_allclose(drift.values, expected, atol=1e-12)
    assert drift.exact and drift.values.sum() == pytest.approx(drift.score_shift, abs=1e-12)
    assert drift.values[-1] == drift.effects[-1] == 0


def predict_product(rows):
    rows = np.asarray(rows)
    return rows[:, 0] * rows[:, 1] * rows[:, 2] + np.abs(rows[:, 0]) + rows[:, 3]


def test_parts_match_enumeration_with_weights_and_a_third_order_interaction():
    rng = np.random.default_rng(0)
    reference, rows, weights = rng.normal(size=(9, 4)), rng.normal(1, 1, (7, 4)), rng.random(9)
    drift = whyso.Explainer(predict_product, reference, weights=weights).detect_drift(rows)
    new, old = (
        enumerate_shapley_values(predict_product, table, reference, weights=weights / weights.sum())
        for table in (rows, reference)
    )
    np.testing.assert_allclose(drift.values, new.mean(0) - np.average(old, 0, weights), atol=1e-9)


def test_integer_weights_act_like_repeated_rows():
    weights = 1 + 3 * (REFERENCE["usage"] > 0.5).to_numpy()[:500]
    weighted, repeated = (
        whyso.Explainer(fit_model(), rows, weights=w, threads=1).detect_drift(ROWS[:500], **RULE)
        for rows, w in (
            (REFERENCE[:500], weights),
            (REFERENCE.loc[np.arange(500).repeat(weights)], None),
        )
    )
    for name in (
        "feature_psi",
        "score_psi",
        "values",
        "effects",
        "reference_decline_rate",
        "reasons",
    ):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-9)


def test_declines_and_reason_frequencies_are_those_of_the_notices():
    explainer = get_explainer()
    drift = explainer.detect_drift(SHIFTED, **RULE)
    assert drift.decline_rate == (fit_model().predict_proba(SHIFTED)[:, 1] >= 0.3).mean()
    for name, rows in ("reference", REFERENCE), ("new", SHIFTED):
        reasons = explainer.reasons(rows, **RULE, resamples=0)
        expected = reasons.to_frame()["feature"].astype(str).value_counts() / reasons.declined.sum()
        np.testing.assert_allclose(drift.reasons[name], expected.reindex(ROWS.columns).fillna(0))


def test_sampled_parts_add_up_and_their_errors_cover_the_exact_ones():
    exact, z_scores = get_explainer().detect_drift(SHIFTED), []
    for seed in range(6):
        explainer = whyso.Explainer(fit_model(), REFERENCE, seed=seed, threads=1)
        drift = explainer.detect_drift(SHIFTED, max_rows=100)
        assert drift.explained_rows == 100 and drift.scored_rows == len(SHIFTED)
        assert drift.values.sum() == pytest.approx(exact.score_shift, abs=1e-9)
        z_scores += list((drift.values - exact.values)[:4] / drift.stderr[:4])
    assert 0.7 < np.std(z_scores) < 1.3
    assert "100 rows" in repr(drift)


def test_chance_errors_match_the_spread_between_samples():
    results = [get_explainer().detect_drift(create_accounts(60, seed)[0]) for seed in range(10, 40)]
    z_scores = np.array([drift.values[:4] / drift.chance_stderr[:4] for drift in results])
    assert 0.8 < z_scores.std() < 1.25


def test_performance_by_period_leaves_out_only_unknown_outcomes():
    periods, target = np.repeat(["Q9", "Q10"], 1000), TARGET.mask(ROWS.index >= 1600)
    drift = get_explainer().detect_drift(ROWS, target, periods)
    assert drift.to_frame("period")[["row_count", "outcome_rows"]].T.to_dict("list") == {
        "Q9": [1000, 1000],
        "Q10": [1000, 600],
    }
    probabilities = fit_model().predict_proba(ROWS)[:, 1]
    for part, rows in (drift, slice(1600)), (drift.by_period["Q10"], slice(1000, 1600)):
        auc = roc_auc_score(TARGET[rows], probabilities[rows])
        assert part.get_metric("auc")[0] == pytest.approx(auc)
        level = part.calibration.iloc[0]
        assert level["observed"] == pytest.approx(TARGET[rows].mean())
        assert level["predicted"] == pytest.approx(probabilities[rows].mean())
    assert drift.score_shift == pytest.approx(get_explainer().detect_drift(ROWS).score_shift)


@pytest.mark.parametrize(
    ("values", "frequency", "expected"),
    [
        (
            pd.to_datetime(["2024-03-31", None, "2023-12-01"]),
            "month",
            ["missing", "2023-12", "2024-03"],
        ),
        (["2024-03-31 10:00", "2024-01-02", "2023-12-01"], "quarter", ["2023Q4", "2024Q1"]),
        (
            pd.to_datetime(["2024-01-07 23:00", "2024-01-08 01:00"], utc=True),
            "week",
            ["2024-01-01", "2024-01-08"],
        ),
        (["Feb-2011", "Dec-2010", "Jan-2011"], "month", ["Dec-2010", "Jan-2011", "Feb-2011"]),
        ([10.0, 9.0, np.nan], "month", ["missing", 9, 10]),
        ([20240305, 20240105, 20240120], "month", ["2024-01", "2024-03"]),
        (["before", "after"], "month", ["before", "after"]),
        (pd.Categorical(["b", "z"], ["z", "b", "a"], True), "month", ["z", "b"]),
        (pd.period_range("2023Q4", periods=2, freq="Q")[::-1], "month", ["2023Q4", "2024Q1"]),
    ],
)
def test_periods_are_labelled_and_ordered(values, frequency, expected):
    rows = ROWS[: len(values)].assign(when=values)
    drift = get_explainer().detect_drift(rows, period="when", frequency=frequency)
    assert list(drift.by_period) == expected


@pytest.mark.parametrize(
    "labels",
    [
        ["Nov-11", "Dec-11", "Jan-12"],
        ["November 2023", "January 2024"],
        ["Q4 2023", "Q1 2024"],
        ["Q4-23", "Q1-24"],
        ["4Q23", "1Q24"],
        ["W52 2023", "W1 2024", "W10 2024"],
        ["12.2023", "01.2024"],
        ["30/11/2023", "01/12/2023", "13/12/2023"],
        ["11/30/2023", "01/02/2024"],
        ["31DEC2023", "01JAN2024"],
        ["2023-W52", "2024-W01"],
        ["FY23 Q4", "FY24 Q1"],
        ["week 9", "week 10"],
    ],
    ids=lambda labels: labels[0],
)
def test_text_periods_are_in_calendar_order(labels):
    index = PeriodIndex("month")
    index.assign_rows(pd.Series(labels[::-1]))
    assert index.sort_labels() == labels


@pytest.mark.parametrize("labels", [["Nov", "Dec", "Jan"], ["12/01/2024", "01/02/2024"]])
def test_ambiguous_periods_keep_the_order_of_their_rows(labels):
    index = PeriodIndex("month")
    index.assign_rows(pd.Series(labels))
    assert index.sort_labels() == labels


def test_merged_parts_and_small_batches_give_the_same_result(monkeypatch):
    monkeypatch.setattr(accumulator, "MAX_OUTCOME_ROWS", 500)
    monkeypatch.setattr(accumulator, "MIN_OUTCOME_ROWS", 100)
    explainer, periods = get_explainer(), pd.Series(ROWS.index % 3 // 2)
    rows = SHIFTED.assign(region=ROWS["region"].astype(str).mask(ROWS.index % 5 == 0, "east"))
    expected = explainer.detect_drift(rows, TARGET, periods, **RULE, max_rows=300)
    batched = DriftAccumulator(explainer._context, DeclineRule(**RULE), max_rows=300)
    for start in range(0, 2000, 250):
        batch = slice(start, start + 250)
        table = validate_rows(rows[batch], explainer._context)
        batched.add_rows(table, TARGET[batch].to_frame(), periods[batch])
    actual = create_drift(batched)
    assert repr(actual) == repr(expected) and actual.performance["row_count"].iloc[-1] == 500
    for name in "bins", "reasons", "performance", "bands":
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name), rtol=1e-9)
    pd.testing.assert_frame_equal(actual.to_frame("period"), expected.to_frame("period"), rtol=1e-9)


def test_batches_on_several_threads_give_the_same_result_with_refused_rows(monkeypatch):
    reference, target = create_accounts(1000, 1)
    model = xgboost.XGBClassifier(
        n_estimators=10, max_depth=3, enable_categorical=True, tree_method="hist", n_jobs=1
    )
    model.fit(reference, target)
    is_new = (ROWS.index > 400) & (ROWS.index % 10 == 0)
    labels = np.where(ROWS.index % 20, "east", "abroad")
    rows = SHIFTED.assign(region=ROWS["region"].astype(str).mask(is_new, labels))
    arguments = rows, TARGET, ROWS.index // 700
    expected = whyso.Explainer(model, reference, threads=1).detect_drift(*arguments, **RULE)
    monkeypatch.setattr(accumulator, "MAX_BATCH_ROWS", 250)
    actual = whyso.Explainer(model, reference, threads=3).detect_drift(*arguments, **RULE)
    assert repr(actual) == repr(expected) and actual.decline_rate == expected.decline_rate
    for name in "bins", "reasons", "performance":
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name), rtol=1e-9)
    pd.testing.assert_frame_equal(actual.to_frame("period"), expected.to_frame("period"), rtol=1e-9)


def test_values_that_need_enumeration_are_computed_for_a_sample():
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (1000, 3)), columns=[*"ab", "years"])
    model = LinearRegression().fit(data[["a", "b"]], data["a"] + data["b"])
    drift = whyso.Explainer(model, data[:20], exposure="years").detect_drift(data)
    predictions = (data["a"] + data["b"]) * data["years"]
    assert drift.explained_rows == 200
    assert drift.values.sum() == pytest.approx(predictions.mean() - predictions[:20].mean())


def test_a_multiclass_model_has_an_output_axis(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc"))
    target = np.array(["low", "mid", "top"])[
        np.digitize(frame["a"] + rng.normal(size=900), [-1, 1])
    ]
    model = LogisticRegression().fit(frame[:600], target[:600])
    rows = frame[600:].assign(a=frame["a"] + 1)
    explainer = whyso.Explainer(model, frame[:600], target[:600])
    drift = explainer.detect_drift(
        rows, target[600:], np.arange(300) // 150, adverse="top", cutoff=0.5
    )
    expected = model.decision_function(rows).mean(0) - model.decision_function(frame[:600]).mean(0)
    np.testing.assert_allclose(drift.values.sum(axis=0), expected, atol=1e-9)
    assert drift.select(output="top").score_shift == pytest.approx(expected[2])
    assert drift.decline_rate == (model.predict_proba(rows)[:, 2] >= 0.5).mean()
    assert {("feature_shift", "a"), ("calibration_drift",)} <= set(get_raised(drift))
    assert drift.report(tmp_path / "drift.xlsx").exists()


@pytest.mark.parametrize("task", ["exposure", "quantiles", "ranking", "aft"])
def test_every_task_passes_on_its_holdout_and_fails_on_reversed_outcomes(task, tmp_path):
    explainer = create_task_case(task, signal=2.0, row_count=1500)
    rows, target = explainer._context.holdout.rows.to_pandas(), explainer._context.holdout.target
    drift = explainer.detect_drift(rows, target.to_numpy(), np.arange(1500) // 750)
    assert not {code for code, *_ in get_raised(drift)} - {"calibration_drift"}
    assert drift.values.sum(axis=0) == pytest.approx(drift.score_shift, abs=1e-6)
    assert drift.report(tmp_path / "drift.xlsx").exists()
    mirrored = rows.assign(a=-rows["a"], b=-rows["b"])
    assert ("performance_drop",) in get_raised(explainer.detect_drift(mirrored, target.to_numpy()))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.from_pandas])
def test_every_kind_of_table_gives_the_frames_result(convert):
    reference, rows = (
        frame[["limit", "usage", "late"]].astype(float) for frame in (REFERENCE, SHIFTED)
    )
    model = LinearRegression().fit(reference.to_numpy(), predict_scores(REFERENCE))
    arguments = {"period": np.arange(2000) % 2, "target": predict_scores(SHIFTED).to_numpy()}
    expected, actual = (
        whyso.Explainer(model, to_table(reference)).detect_drift(to_table(rows), **arguments)
        for to_table in (pd.DataFrame, convert)
    )
    np.testing.assert_allclose(actual.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(actual.performance, expected.performance)


def test_rows_of_every_dtype_have_no_drift_from_themselves():
    frame = create_mixed_frame()[:40]
    explainer = whyso.Explainer(predict_mixed, frame, threads=1)
    drift = explainer.detect_drift(frame, predict_mixed(frame), "day", frequency="day", max_rows=4)
    assert drift.feature_psi.max() < 1e-12 and drift.score_psi < 1e-12 and drift.status == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"period": "isued"}, "`period` is 'isued', which is not a column of `rows`"),
        ({"period": [1, 2]}, "`period` has 2 values for 2,000 rows"),
        ({"period": np.arange(2000)}, "more than 400 periods"),
        ({"period": np.zeros(2000), "frequency": "M"}, "`frequency`"),
        ({"target": TARGET + 1}, "`target` has the outcomes 2"),
        ({"adverse": 1}, "`cutoff` is None"),
        ({"max_rows": 1}, "`max_rows` is 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        get_explainer().detect_drift(ROWS, **arguments)


def test_weighted_rows_do_not_drift_from_themselves_and_weigh_their_outcomes():
    weights = np.where(ROWS["usage"] > ROWS["usage"].median(), 5, 1) * (ROWS.index % 10 > 0)
    explainer = whyso.Explainer(fit_model(), ROWS, TARGET, weights=weights, threads=1)
    assert explainer.detect_drift(ROWS).findings[-1].code == "no_weights"
    drift = explainer.detect_drift(ROWS.assign(w=weights), TARGET, weights="w", **RULE)
    assert (drift.status, drift.row_count) == ("pass", np.count_nonzero(weights))
    np.testing.assert_allclose([*drift.feature_psi, drift.score_shift], 0, atol=1e-9)
    expected = roc_auc_score(TARGET, predict_scores(ROWS), sample_weight=weights)
    areas = drift.performance.query("metric == 'auc'")["value"]
    assert areas.tolist() == pytest.approx([expected, expected])
    assert drift.calibration["observed"][0] == pytest.approx(np.average(TARGET, weights=weights))
