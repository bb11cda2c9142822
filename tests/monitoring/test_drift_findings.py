"""Planted faults are found and named, and sound rows raise nothing."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from drift_cases import RULE, create_accounts, fit_model, get_explainer, get_raised
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyso
from whyso.monitoring import refusals

REFERENCE, REFERENCE_TARGET = create_accounts(3000, 1)
ROWS, TARGET = create_accounts(2000, 3)
IS_THIRD = ROWS.index % 3 == 0


@pytest.mark.parametrize("row_count", [30, 2000])
@pytest.mark.parametrize(("name", "factor"), [("limit", 0.001), ("limit", 100), ("usage", 100)])
def test_a_change_of_unit_fails_and_names_its_factor(name, factor, row_count):
    rows = ROWS[:row_count].assign(**{name: ROWS[name] * factor})
    drift = get_explainer().detect_drift(rows, **RULE)
    first = drift.findings[0]
    assert (drift.status, first.code, first.features, first.figure) == (
        "fail",
        "unit_change",
        (name,),
        factor,
    )
    assert drift.to_frame().index[0] == name


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"limit": ROWS["limit"] * 2}, ("feature_shift", "limit")),
        ({"limit": ROWS["limit"].mask(IS_THIRD, ROWS["limit"] / 1000)}, ("unit_change", "limit")),
        ({"usage": ROWS["usage"].mask(IS_THIRD)}, ("missing_values", "usage")),
        ({"usage": np.nan}, ("missing_values", "usage")),
        ({"limit": ROWS["limit"].mask(IS_THIRD, -999)}, ("special_code", "limit")),
        ({"region": ROWS["region"].astype(str).replace("south", "SOUTH")}, ("new_level", "region")),
        ({"late": ROWS["late"].mask(IS_THIRD, 6)}, ("new_level", "late")),
        ({"usage": 0.0}, ("constant_column", "usage")),
        ({"usage": ROWS["visits"], "visits": ROWS["usage"]}, ("swapped_columns", "usage")),
    ],
)
def test_a_fault_is_named_and_no_other_column_is_blamed(changes, expected):
    drift = get_explainer().detect_drift(ROWS.assign(**changes))
    assert [pair for pair in get_raised(drift) if pair[0] != "score_shift"] == [expected]


def test_faults_that_cancel_in_the_mean_score_are_found():
    rng = np.random.default_rng(0)
    reference, rows = (pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc")) for _ in "12")
    explainer = whyso.Explainer(LinearRegression().fit(reference, reference.sum(axis=1)), reference)
    opposite = explainer.detect_drift(rows.assign(a=rows["a"] + 1, b=rows["b"] - 1))
    assert sorted(get_raised(opposite)) == [("feature_shift", "a"), ("feature_shift", "b")]
    stuck = explainer.detect_drift(rows.assign(c=reference["c"].mean()))
    assert abs(stuck.values[2]) < 1e-9 and get_raised(stuck)[0] == ("constant_column", "c")
    assert stuck.effects[2] == pytest.approx(np.sqrt(2 / np.pi / 3), rel=0.05)


def test_a_wrongly_joined_column_is_found_though_it_keeps_its_distribution():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 3)) + rng.normal(size=(1000, 1)), columns=[*"abc"])
    reference, rows = frame[:600], frame[600:]
    explainer = whyso.Explainer(LinearRegression().fit(frame, frame.sum(axis=1)), reference)
    assert explainer.detect_drift(rows).status == "pass"
    (finding,) = explainer.detect_drift(rows.assign(b=rng.permutation(rows["b"]))).raised
    assert (finding.code, finding.features) == ("lost_association", ("b",))


def test_rare_extreme_values_are_found_though_deciles_miss_them():
    reference, rows = (frame[["limit", "usage"]] for frame in (REFERENCE, ROWS))
    explainer = whyso.Explainer(LinearRegression().fit(reference, REFERENCE_TARGET), reference)
    drift = explainer.detect_drift(rows.assign(limit=rows["limit"].mask(ROWS.index < 25, 7e7)))
    assert drift.feature_psi[0] < 0.02 and get_raised(drift)[0] == ("feature_shift", "limit")


@pytest.mark.parametrize(
    "changes",
    [
        {"visits": ROWS["visits"] + 8},
        {"branch": ROWS["branch"] * 1000},
        {"limit": ROWS["limit"] * 1.04},
    ],
)
def test_a_harmless_shift_raises_nothing(changes):
    drift = get_explainer().detect_drift(ROWS.assign(**changes), TARGET, **RULE)
    assert [finding.code for finding in drift.findings] == ["no_drift"]
    assert "limit" in changes or drift.feature_psi.max() > 1


def test_sound_rows_raise_nothing_at_any_size_or_number_of_periods():
    explainer, alarm_count = get_explainer(), 0
    for seed, row_count in enumerate([30, 60, 200, 1000] * 2):
        drift = explainer.detect_drift(*create_accounts(row_count, 100 + seed), **RULE)
        alarm_count += drift.status != "pass"
    assert alarm_count <= 1
    assert explainer.detect_drift(ROWS, TARGET, ROWS.index % 12, **RULE).status == "pass"
    assert explainer.detect_drift(ROWS[:3]).status == "skipped"


def test_a_fault_in_the_last_period_is_not_diluted():
    months = pd.date_range("2023-01-01", periods=20, freq="MS").repeat(100)
    rows = ROWS.assign(
        issued=months, limit=ROWS["limit"].mask(ROWS.index >= 1900, ROWS["limit"] / 1000)
    )
    drift = get_explainer().detect_drift(rows, period="issued")
    assert drift.status == "fail" and drift.findings[0].details["periods"] == ["2024-08"]
    assert [part.status for part in drift.by_period.values()] == ["pass"] * 19 + ["fail"]
    assert get_raised(drift)[0] == ("unit_change", "limit") and drift.score_psi < 0.1


def test_a_shift_within_chance_in_each_period_is_found_in_all_together():
    drift = get_explainer().detect_drift(
        ROWS[:600].assign(usage=ROWS["usage"] + 0.06), period=np.arange(600) % 30
    )
    assert not any(part.raised for part in drift.by_period.values())
    assert get_raised(drift)[0] == ("feature_shift", "usage")


def test_declines_and_reasons_are_raised_with_their_cause():
    drift = get_explainer().detect_drift(ROWS.assign(limit=ROWS["limit"] / 1000), **RULE)
    assert [f.code for f in drift.raised[1:]] == ["score_shift", "decline_rate", "reason_shift"]
    assert drift.raised[1].features[0] == "limit" and drift.reasons.loc["limit", "new"] == 1


def test_features_with_one_reason_code_are_one_entry():
    codes = {name: "02" if name in ("limit", "visits") else name for name in ROWS}
    policy = whyso.ReasonPolicy(**RULE, codes=codes, top=1)
    drift = get_explainer().detect_drift(ROWS.assign(limit=ROWS["limit"] / 3), policy=policy)
    (finding,) = (finding for finding in drift.raised if finding.code == "reason_shift")
    assert "the code of limit and visits in" in finding.message


def test_the_summary_has_the_performance_without_a_finding():
    drift, risks = get_explainer().detect_drift(ROWS, TARGET), fit_model().predict_proba(ROWS)[:, 1]
    assert drift.status == "pass"
    assert f"Gini {2 * roc_auc_score(TARGET, risks) - 1:.3f} on 2,000 rows" in repr(drift)
    assert f"{TARGET.mean():.1%} observed, {risks.mean():.1%} predicted" in repr(drift)


def test_without_earlier_outcomes_only_a_complete_loss_of_skill_is_tested():
    explainer = whyso.Explainer(fit_model(), REFERENCE, threads=1)
    sound = explainer.detect_drift(ROWS, TARGET, ROWS.index // 100)
    assert [finding.code for finding in sound.findings] == ["no_drift", "no_benchmark"]
    assert "performance" not in sound.findings[0].message
    for target in np.random.default_rng(0).permutation(TARGET), 1 - TARGET:
        drift = explainer.detect_drift(ROWS, target)
        assert drift.status == "fail" and ("no_skill",) in get_raised(drift)


def test_outcomes_show_what_the_inputs_cannot():
    explainer, rng = get_explainer(), np.random.default_rng(0)
    assert get_raised(explainer.detect_drift(ROWS, rng.permutation(TARGET))) == [
        ("performance_drop",)
    ]
    more_defaults = TARGET | (rng.random(2000) < 0.5 * fit_model().predict_proba(ROWS)[:, 1])
    assert ("calibration_drift",) in get_raised(explainer.detect_drift(ROWS, more_defaults))
    unknown = explainer.detect_drift(ROWS, np.full(2000, np.nan))
    assert [finding.code for finding in unknown.findings] == ["no_drift", "no_outcomes"]


def test_the_spread_of_training_scores_is_no_drift():
    reference, rows = (frame[["limit", "usage", "visits"]][:600] for frame in (REFERENCE, ROWS))
    model = RandomForestClassifier(8, random_state=0).fit(reference, REFERENCE_TARGET[:600])
    drift = whyso.Explainer(model, reference, threads=1).detect_drift(rows, **RULE, max_rows=50)
    assert drift.score_psi > 0.25
    assert [finding.code for finding in drift.findings] == ["no_drift", "unexplained_scores"]


def test_unique_labels_are_expected_to_be_new():
    reference, rows = (
        pd.DataFrame({"code": [f"{prefix}{k}" for k in range(300)], "x": ROWS["usage"][:300]})
        for prefix in "ab"
    )
    explainer = whyso.Explainer(lambda t: t["x"] + t["code"].str.len(), reference[:60], threads=1)
    assert explainer.detect_drift(rows[:60]).status == "pass"


@pytest.fixture(scope="module")
def strict_explainer():
    encoder = make_column_transformer(
        (OneHotEncoder(), ["region", "late"]), remainder=StandardScaler()
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(REFERENCE, REFERENCE_TARGET)
    return whyso.Explainer(model, REFERENCE[REFERENCE["region"] != "west"], threads=1)


@pytest.mark.parametrize(("name", "value"), [("region", "east"), ("late", 9), ("usage", np.nan)])
def test_rows_that_the_model_refuses_are_a_finding_on_their_column(strict_explainer, name, value):
    column = ROWS[name].astype(str) if name == "region" else ROWS[name]
    drift = strict_explainer.detect_drift(
        ROWS.assign(**{name: column.mask(IS_THIRD, value)}), TARGET, **RULE
    )
    assert get_raised(drift)[0] == ("refused_rows", name) and drift.status == "fail"
    accepted = strict_explainer.detect_drift(ROWS[~IS_THIRD], TARGET[~IS_THIRD], **RULE)
    assert (drift.row_count, drift.scored_rows, drift.outcome_rows) == (2000, 1333, 1333)
    np.testing.assert_allclose(drift.values, accepted.values)
    assert drift.decline_rate == accepted.decline_rate


def test_a_period_in_which_every_row_is_refused_has_a_page(strict_explainer, tmp_path):
    rows = ROWS.assign(region=ROWS["region"].astype(str).mask(ROWS.index >= 1000, "east"))
    for part in rows[940:1060], rows[1000:1060]:
        drift = strict_explainer.detect_drift(part, TARGET[part.index], part.index // 1000, **RULE)
        assert drift.by_period[1].scored_rows == 0 and "“east”" in drift.findings[0].message
        assert drift.report(tmp_path / "drift.json").exists() and drift.plot() is not None
        assert drift.report(tmp_path / "drift.xlsx").exists()


def test_an_unseen_category_in_xgboost_is_named():
    model = xgboost.XGBClassifier(
        n_estimators=10, max_depth=3, enable_categorical=True, tree_method="hist", n_jobs=1
    )
    explainer = whyso.Explainer(model.fit(REFERENCE, REFERENCE_TARGET), REFERENCE, threads=1)
    drift = explainer.detect_drift(
        ROWS.assign(region=ROWS["region"].astype(str).replace("south", "east"))
    )
    assert get_raised(drift)[0] in [("refused_rows", "region"), ("new_level", "region")]


def test_rows_that_cannot_be_scored_get_an_error_that_names_the_column(
    strict_explainer, monkeypatch
):
    with pytest.raises(ValueError, match=r"lacks 1 of the columns .*'usage'"):
        strict_explainer.detect_drift(ROWS.drop(columns="usage"))
    with pytest.raises(ValueError, match="Column 'limit' holds mixed values in `rows`"):
        strict_explainer.detect_drift(
            ROWS.assign(limit=ROWS["limit"].astype(object).mask(IS_THIRD, "n/a"))
        )
    monkeypatch.setattr(refusals, "MAX_REFUSED_VALUES", 3)
    with pytest.raises(ValueError, match="over 3 distinct values of the column 'late'"):
        strict_explainer.detect_drift(ROWS[:9].assign(late=np.arange(10, 19)))


@pytest.mark.parametrize("last_count", [3, 6])
def test_a_tiny_last_period_is_not_called_repaired(last_count):
    rows = create_accounts(500 + last_count, 7)[0]
    is_first = np.arange(len(rows)) < 500
    rows["limit"] /= np.where(is_first, 1000, 1)
    drift = get_explainer().detect_drift(rows, period=np.where(is_first, "2024-01", "2024-02"))
    assert drift.status == "fail" and all("last period" not in f.message for f in drift.raised)


def test_daily_periods_keep_their_frequency():
    rows = create_accounts(60, 7)[0]
    days = pd.period_range("2024-01-05", periods=2, freq="D").repeat(30)
    assert list(get_explainer().detect_drift(rows, period=days).by_period) == list(
        map(str, days.unique())
    )


@pytest.mark.parametrize("rule", [{}, {"cutoff": 0.3}])
@pytest.mark.parametrize("labels", [("bad", "good"), ("late", "current")])
def test_a_doubled_rare_outcome_fails_in_either_class_order(labels, rule):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000)})
    risks, draws = 0.1 + 0.05 * np.tanh(rows["x"]), rng.random(3000)
    target, later = (np.where(draws < factor * risks, *labels) for factor in (1, 2))
    explainer = whyso.Explainer(LogisticRegression().fit(rows, target), rows, target)
    drift = explainer.detect_drift(rows, later, **(rule and {"adverse": labels[0], **rule}))
    assert [(f.code, f.status) for f in drift.raised] == [("calibration_drift", "fail")]
    if rule:
        assert labels[0] in drift.calibration["output"][0]
        assert drift.calibration["observed"][0] == pytest.approx(np.mean(later == labels[0]))


def test_a_fault_under_another_code_in_the_last_period_is_not_called_repaired():
    rows = ROWS[:1000].assign(limit=ROWS["limit"][:1000] * np.repeat([3, 1000], 500))
    drift = get_explainer().detect_drift(rows, period=np.repeat([2024, 2025], 500))
    messages = {f.code: f.message for f in drift.raised if f.details.get("effect")}
    assert messages.keys() == {"feature_shift", "unit_change"}
    assert "last period" not in messages["feature_shift"]


@pytest.mark.parametrize("invalid_value", [0.0, np.nan])
def test_an_invalid_exposure_is_a_finding_on_its_column(invalid_value):
    model = PoissonRegressor().fit(REFERENCE[["usage"]].fillna(0), REFERENCE_TARGET)
    data, rows = (t[["usage"]].fillna(0).assign(years=0.5) for t in (REFERENCE, ROWS))
    explainer = whyso.Explainer(model, data, exposure="years")
    drift = explainer.detect_drift(rows.assign(years=rows.years.mask(IS_THIRD, invalid_value)))
    assert get_raised(drift)[0] == ("refused_rows", "years")
    assert drift.score_shift == pytest.approx(explainer.detect_drift(rows[~IS_THIRD]).score_shift)
