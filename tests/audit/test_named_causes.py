"""The findings that name a cause: class weights, a lost exposure, overfitting and weak spots."""

import numpy as np
import pytest
from report_cases import create_normal_table
from scipy.special import expit
from scipy.stats import binomtest, rankdata
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import whyso
from whyso.evaluation.calibration import DEFAULT_TOLERANCE, measure_levels

RNG = np.random.default_rng(0)
ROWS = create_normal_table(2000, "abc", 1)
EVENTS = RNG.random(2000) < expit(ROWS["a"] - 2)
AMOUNTS = 2 * ROWS["a"] + ROWS["b"] + RNG.normal(size=2000)
YEARS, OTHER = RNG.uniform(0.1, 1, (2, 2000))
CLAIMS = RNG.poisson(YEARS * np.exp(1 + 0.4 * ROWS["a"]))


def run_check(model, target, rows=ROWS, check="model_quality", split=1000, **options):
    """Return the findings that are raised for a model that was fitted on rows up to `split`."""
    holdout = rows[split:], target[split:]
    explainer = whyso.Explainer(model, rows[:split], target[:split], holdout=holdout, **options)
    return explainer.audit(checks=check).raised


@pytest.mark.parametrize(
    ("options", "weight", "code"),
    [
        ({"class_weight": {False: 1, True: 3}}, 1, "class_weights"),
        ({}, (1 - EVENTS.mean()) / EVENTS.mean(), "class_weights"),  # seen from the data alone
        ({}, 0.3, "level_error"),
    ],
)
def test_class_weights_are_named_only_with_evidence(options, weight, code):
    weights = np.where(EVENTS[:1000], weight, 1)
    model = LogisticRegression(**options).fit(ROWS[:1000], EVENTS[:1000], weights)
    assert [finding.code for finding in run_check(model, EVENTS)] == [code]


@pytest.mark.parametrize(("column", "argument"), [(YEARS, "exposure"), (np.log(YEARS), "offset")])
def test_a_lost_exposure_is_named_and_passing_it_clears_the_defect(column, argument):
    model = PoissonRegressor(alpha=0).fit(ROWS[:1000], (CLAIMS / YEARS)[:1000], YEARS[:1000])
    rows = ROWS.assign(other=OTHER, years=column)  # `other` has the same mean, and no effect
    (finding,) = run_check(model, CLAIMS, rows)
    assert (finding.code, finding.features) == ("lost_exposure", ("years",))
    assert (finding.parameters["argument"], finding.figure) == (argument, pytest.approx(1, abs=0.2))
    assert run_check(model, CLAIMS, rows, **{argument: "years"}) == ()
    assert [f.code for f in run_check(model, CLAIMS, ROWS.assign(other=OTHER))] == ["level_error"]


def test_a_model_that_was_fitted_without_its_exposure_is_found():
    model = PoissonRegressor(alpha=0).fit(ROWS[:1000], CLAIMS[:1000])
    (finding,) = run_check(model, CLAIMS, ROWS.assign(other=OTHER, years=YEARS))
    assert (finding.code, finding.features) == ("lost_exposure", ("years",))


def test_an_overconfident_model_is_overfitted():
    rows = ROWS.join(create_normal_table(2000, [f"noise {k}" for k in range(40)], 2))
    events = np.random.default_rng(3).random(2000) < expit(3 * ROWS["a"])
    model = LogisticRegression(C=1e4).fit(rows[:150], events[:150])
    findings = {finding.code: finding for finding in run_check(model, events, rows, split=150)}
    assert findings["overfitting"].details["harm"] == "overconfident"


def test_a_drop_is_overfitting_only_if_a_challenger_does_clearly_better():
    model = DecisionTreeRegressor(random_state=0).fit(ROWS[:1000], AMOUNTS[:1000])
    (finding,) = run_check(model, AMOUNTS)
    assert (finding.code, finding.details["harm"]) == ("overfitting", "beaten")
    product = 3 * ROWS["a"] * ROWS["b"] + 0.3 * AMOUNTS  # which no additive model can fit
    assert run_check(model.fit(ROWS[:1000], product[:1000]), product) == ()


def test_a_broken_holdout_is_not_called_overfitting():
    model = LinearRegression().fit(ROWS[:1000], AMOUNTS[:1000])
    rows = ROWS.assign(a=ROWS["a"].where(ROWS.index < 1000, 0))
    findings = run_check(model, AMOUNTS, rows, ["model_quality", "holdout_inputs"])
    assert [finding.code for finding in findings] == ["constant_column"]


def test_a_weak_segment_is_a_note_that_names_its_column():
    model = LinearRegression().fit(ROWS[:1000], AMOUNTS[:1000])
    assert run_check(model, AMOUNTS, check="weak_spots") == ()
    shifted = AMOUNTS + 3 * ((ROWS["c"] > 1.3) & (ROWS.index >= 1000))
    findings = run_check(model, shifted, check="weak_spots")
    assert ("weak_segment", "note", ("c",)) in [(f.code, f.kind, f.features) for f in findings]


def test_a_small_separable_table_is_a_note_and_a_leak_in_it_is_a_defect():
    rows, target = (part[::2] for part in load_wine(return_X_y=True, as_frame=True))
    rows = rows.assign(refund=(target == 1) * (rows.index % 4 == 0) * rows["ash"])
    rows["tannin"] = (target != 2) * (rows.index % 4 == 0) * rows["ash"]  # a majority's, so no leak
    model = LogisticRegression().fit(rows[["hue"]], target)
    audit = whyso.Explainer(model, rows, target).audit(checks="leakage")
    assert [(f.code, f.features[0]) for f in audit.defects] == [("leak", "refund")]
    assert {note.code for note in audit.notes} == {"separable"}


def test_a_field_that_marks_events_leaks_a_survival_time():
    times = np.exp(AMOUNTS / 3) * np.where(EVENTS, 1, -1)
    rows = ROWS.assign(recovered=EVENTS * (OTHER > 0.5) * YEARS)
    findings = run_check(lambda x: x["a"], times, rows, "leakage", task="survival")
    assert [(finding.code, finding.features) for finding in findings] == [("leak", ("recovered",))]


@pytest.mark.parametrize(("noise", "status"), [(0.05, "fail"), (0.16, "warn"), (0.35, "pass")])
def test_a_noisy_copy_of_the_outcome_is_a_warning(noise, status):
    target, errors = np.random.default_rng(0).normal(size=(2, 1000))
    rows = (target + noise * errors)[:, np.newaxis]
    explainer = whyso.Explainer(LinearRegression().fit(rows, target), rows, target)
    assert explainer.audit(checks="leakage").statuses == {"leakage": status}


def test_a_field_that_marks_one_rare_rating_is_a_leak():
    rng = np.random.default_rng(0)
    target = rng.choice(5, 1500, p=[0.03, 0.17, 0.2, 0.2, 0.4]).astype(float)
    rows = rng.random((1500, 2))
    rows[:, 1] *= (target == 0) & (rng.random(1500) < 0.5)
    explainer = whyso.Explainer(LinearRegression().fit(rows, target), rows, target)
    (defect,) = explainer.audit(checks="leakage").defects
    assert (defect.code, defect.details["class"]) == ("leak", 0)


@pytest.mark.parametrize(
    ("memory", "interaction", "harms"), [(0.35, 0, ["collapsed"]), (0.05, 0, []), (0.6, 0.7, [])]
)
def test_a_halved_gini_is_overfitting_if_a_challenger_is_ahead(memory, interaction, harms):
    """The model has a spurious effect of `b`, and adds `memory` to the log-odds of seen events."""

    def compute_log_odds(rows):
        return 0.6 * rows["a"] + interaction * rows["a"] * rows["b"]

    events = np.random.default_rng(4).random(2000) < expit(compute_log_odds(ROWS))
    signs = dict(zip(ROWS["c"][:1000], np.where(events[:1000], 1, -1), strict=True))

    def predict(rows):
        recalled = memory * rows["c"].map(signs).fillna(0)
        return expit(compute_log_odds(rows) + 0.18 * rows["b"] + recalled)

    assert [finding.details["harm"] for finding in run_check(predict, events)] == harms


def test_three_times_a_challengers_error_is_overfitting_even_near_a_perfect_score():
    amounts = ROWS.sum(axis=1) + 0.05 * AMOUNTS
    model = DecisionTreeRegressor(random_state=0).fit(ROWS[:1500], amounts[:1500])
    assert 0.9 < model.score(ROWS[1500:], amounts[1500:]) < 0.97
    (finding,) = run_check(model, amounts, split=1500)
    assert (finding.code, finding.details["harm"]) == ("overfitting", "beaten")


def test_unequal_exposures_do_not_hide_a_shifted_rate():
    rng = np.random.default_rng(0)
    rows = ROWS[:200].assign(size=np.exp(rng.normal(5, 1.5, 200)))
    counts = rng.poisson(rows["size"] * np.exp(0.4 * rows["a"]))
    model = PoissonRegressor(alpha=0).fit(ROWS[:200], counts / rows["size"], rows["size"])
    for factor, is_expected in (1, False), (0.7, True):
        target = np.where(rows.index < 140, counts, rng.binomial(counts, factor))
        codes = [f.code for f in run_check(model, target, rows, split=140, exposure="size")]
        assert ("level_error" in codes) == is_expected


@pytest.mark.parametrize("event_count", [5, 10, 14, 18])
def test_a_rare_class_has_the_verdict_of_the_exact_binomial_test(event_count):
    rows, target = create_normal_table(20_500, "a", 0), np.arange(20_500) % 100 == 0
    target[20_000:] = np.arange(500) < event_count
    holdout = rows[20_000:], target[20_000:]
    context = whyso.Explainer(
        lambda x: 0.01 + 1e-6 * x["a"], rows[:20_000], target[:20_000], holdout=holdout
    )._context
    (level,) = measure_levels(context, DEFAULT_TOLERANCE)
    assert level.is_error == (binomtest(event_count, 500, 0.01).pvalue < 0.01)


def test_a_noisy_fee_is_found_in_a_small_table():
    rng = np.random.default_rng(0)
    target = np.exp(0.3 * rng.normal(size=100))
    rows = ROWS[:100].assign(fee=0.02 * target * np.exp(0.055 * rng.normal(size=100)))
    explainer = whyso.Explainer(LinearRegression().fit(rows, target), rows, target)
    (defect,) = explainer.audit(checks="leakage").defects
    pairs = (rows[["fee"]], target), (rows[["fee"]].rank(), rankdata(target))
    scores = [r2_score(y, cross_val_predict(LinearRegression(), x, y, cv=100)) for x, y in pairs]
    assert (defect.code, defect.features) == ("leak", ("fee",))
    assert defect.figure == pytest.approx(max(scores))


def test_one_huge_value_is_no_leak_and_a_pass_names_the_strongest_column():
    rows, target = ROWS[:200].copy(), AMOUNTS[:200].copy()
    rows.loc[:1, "c"] = target[:2] = 1e4
    explainer = whyso.Explainer(LinearRegression().fit(rows, target), rows, target)
    (finding,) = explainer.audit(checks="leakage")
    assert (finding.code, finding.parameters["feature"].name) == ("no_leak", "a")
