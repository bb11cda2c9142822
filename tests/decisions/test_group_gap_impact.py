"""Impact ratios, error rates, intersections, probabilities and joint proxies in `group_gap`."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from decision_cases import OUTCOME, RISK, SCORECARD, TABLE
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from plot_assertions import assert_valid_layout
from scipy import stats
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import confusion_matrix
from statsmodels.stats.proportion import confint_proportions_2indep

from whyso import Explainer
from whyso.decisions.group_gap.findings import describe_impact, format_ratio
from whyso.decisions.group_gap.groups import Rates, create_label_groups
from whyso.decisions.group_gap.membership import resolve_membership
from whyso.decisions.group_gap.probabilities import create_probability_groups

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(7)
PROBABILITY = stats.norm.cdf(2 * TABLE.a - 0.7)
SEX = np.where(RNG.random(len(TABLE)) < PROBABILITY, "f", "m")
DATA = TABLE.assign(sex=SEX, band=RNG.choice([1, 2], len(TABLE)))
EXPLAINER = Explainer(SCORECARD, DATA, OUTCOME, output="bad")
RULE = {"adverse": "bad", "cutoff": 0.5}
IS_DECLINED, IS_BAD = np.asarray(RISK >= 0.5), np.asarray(OUTCOME == "bad")


def test_impact_ratio_matches_statsmodels():
    gaps = EXPLAINER.group_gap("sex", **RULE)
    counts = [n for sex in "fm" for n in ((~IS_DECLINED[sex == SEX]).sum(), (sex == SEX).sum())]
    assert_allclose(gaps.adverse_impact_ratio, [counts[0] / counts[1] * counts[3] / counts[2], 1])
    expected = confint_proportions_2indep(*counts, method="score", compare="ratio")
    assert_allclose(gaps.adverse_impact_interval, [expected, (1, 1)], atol=0.005)
    assert_valid_layout(gaps.plot(kind="impact"))
    assert_valid_layout(gaps.plot(kind="errors"))
    assert EXPLAINER.group_gap("sex").adverse_impact_ratio is None


@pytest.mark.parametrize(("size", "rate"), [(3, 0.5), (12, 0.15), (25, 0.9)])
def test_ratio_interval_covers_for_tiny_groups(size, rate):
    """The coverage is exact: a sum over every pair of binomial counts."""
    codes, coverage = np.repeat(range(size + 2), [40] + [size] * (size + 1)), 0.0
    groups = create_label_groups(codes, np.full(len(codes), 1 / len(codes)), size + 2)
    events = np.tri(size + 1, size, -1).ravel()
    for count in range(1, 41):
        ratios = groups.compute_ratios(np.append(np.arange(40) < count, events), 0)
        is_covered = (ratios.low[1:] <= rate / 0.7) & (rate / 0.7 <= ratios.high[1:])
        masses = stats.binom.pmf(range(size + 1), size, rate)
        coverage += stats.binom.pmf(count, 40, 0.7) * masses @ is_covered
    assert coverage > 0.93


def test_ratio_is_undefined_if_the_baseline_has_no_approval():
    gaps = EXPLAINER.group_gap(IS_DECLINED, baseline=True, **RULE)
    assert np.isnan(gaps.adverse_impact_ratio).all() and "no adverse impact ratio" in repr(gaps)
    assert_valid_layout(gaps.plot(kind="impact"))


def test_a_disadvantaged_baseline_is_reported():
    gaps = Explainer(lambda x: x.a, DATA[["a"]]).group_gap(
        SEX, adverse="high", cutoff=0, baseline="f"
    )
    assert "f itself is approved at under 0.8 of the rate of m" in repr(gaps)
    assert [format_ratio(r) for r in (0.7996, 0.8, 0.5)] == ["0.7996", "0.80", "0.50"]


@pytest.mark.parametrize("output", ["bad", "good"])
def test_errors_match_scikit_learn_on_the_weighted_holdout(output):
    weights, rows = RNG.random(150), slice(150, None)
    holdout = DATA[rows], OUTCOME[rows], weights
    explainer = Explainer(SCORECARD, DATA[:150], OUTCOME[:150], holdout=holdout, output=output)
    gaps = explainer.group_gap("sex", **RULE)
    for sex, row in gaps.to_frame().iterrows():
        member_weights = weights * (SEX[rows] == sex)
        matrix = confusion_matrix(
            IS_BAD[rows], IS_DECLINED[rows], sample_weight=member_weights, normalize="true"
        )
        assert_allclose(row[["false_declines", "false_approvals"]], [matrix[0, 1], matrix[1, 0]])
        error = np.average((np.asarray(RISK) - IS_BAD)[rows], weights=member_weights)
        assert row.calibration_error == pytest.approx(error if output == "bad" else -error)
    assert gaps.judged_sample == "holdout" and gaps.adverse_rows.sum() == IS_BAD[rows].sum()
    paired = explainer.group_gap((SEX[:150], SEX[rows]), **RULE)
    assert_allclose(paired.to_frame(), gaps.to_frame())
    assert explainer.group_gap(SEX[:150], **RULE).judged_sample == "data"


def test_errors_of_a_function_follow_the_adverse_direction():
    explainer = Explainer(lambda x: 1 - x.risk, pd.DataFrame({"risk": RISK}), 1 - IS_BAD)
    expected = EXPLAINER.group_gap(SEX, **RULE).false_declines.values
    for rule in {"adverse": 0}, {"adverse": "low"}:
        gaps = explainer.group_gap(SEX, cutoff=0.5, **rule)
        assert_allclose(gaps.false_declines.values, expected)


def test_error_rates_are_omitted_if_only_approved_rows_have_outcomes():
    booked = Explainer(SCORECARD, DATA, pd.Series(OUTCOME).mask(IS_DECLINED)).group_gap(SEX, **RULE)
    assert booked.false_declines is None and "mainly for approved rows" in repr(booked)
    thinned = Explainer(SCORECARD, DATA, pd.Series(OUTCOME).mask(DATA.band == 1))
    assert thinned.group_gap(SEX, **RULE).judged_rows.sum() == (DATA.band == 2).sum()


def test_figures_are_per_unit_of_exposure():
    """One group has a higher frequency and, over shorter periods, fewer claims."""
    is_short = TABLE.a > 0
    table = pd.DataFrame(
        {"a": TABLE.a, "years": RNG.uniform(1, 3, len(TABLE)) / (1 + 5 * is_short)}
    )
    counts = pd.Series(RNG.poisson(table.years * np.exp(table.a / 2)), table.index)
    model = PoissonRegressor(alpha=0).fit(table[["a"]], counts / table.years, table.years)
    explainer = Explainer(model, table, counts, exposure="years")
    gaps, rates = explainer.group_gap(is_short.to_numpy()), model.predict(table[["a"]])
    totals = table.assign(observed=counts, predicted=rates * table.years).groupby(is_short).sum()
    assert_allclose(gaps.outcome.values, totals.observed / totals.years)
    assert_allclose(gaps.prediction.values, totals.predicted / totals.years)
    assert_allclose(gaps.calibration_error.values, gaps.prediction.values - gaps.outcome.values)
    assert_allclose(gaps.score, pd.Series(np.log(rates), table.index).groupby(is_short).mean())
    assert not gaps.values[:, 1].any() and gaps.proxies == ["a"]
    assert "per unit of years" in gaps.unit
    years = table.years[is_short]  # this weighted regression estimates the ratio of totals
    fit = sm.WLS(counts[is_short], years, 1 / years).fit(cov_type="HC1", use_t=True)
    assert_allclose([gaps.outcome.low[1], gaps.outcome.high[1]], fit.conf_int().iloc[0])
    probabilities = np.column_stack([~is_short, is_short]) * 0.999 + 0.0005
    assert_allclose(explainer.group_gap(probabilities).outcome.values, gaps.outcome.values, 0.01)


def test_intersection_matches_joined_labels():
    gaps = EXPLAINER.group_gap(["sex", "band"], **RULE)
    joined = EXPLAINER.group_gap(DATA.sex + " & " + DATA.band.astype(str), **RULE)
    assert gaps.by == "sex & band" and gaps.groups == ("f & 1", "f & 2", "m & 1", "m & 2")
    assert_frame_equal(gaps.to_frame(), joined.to_frame(), check_names=False)
    explainer = Explainer(lambda x: x.band + (x.sex == "f"), DATA[["sex", "band"]])
    gaps = explainer.group_gap(DATA[["sex", "band"]])
    assert gaps.proxies == [] and "The model uses sex and band itself" in repr(gaps)


def test_probabilities_give_the_least_squares_estimates():
    by = pd.DataFrame({"f": PROBABILITY, "m": 1 - PROBABILITY})
    gaps = EXPLAINER.group_gap(by, **RULE)
    fit = sm.OLS(IS_BAD * 1.0, by).fit(cov_type="HC3")
    assert_allclose(gaps.outcome.values, fit.params)
    higher = fit.params.argmax()  # its upper end is beyond that of the weighted mean
    assert gaps.outcome.high[higher] == pytest.approx(fit.conf_int().iloc[higher, 1], abs=1e-5)
    approval = np.asarray(~IS_DECLINED @ by / by.sum())
    assert_allclose(gaps.weighted_impact_ratio, approval / approval[1])
    assert f"the ratio is {approval[0] / approval[1]:.2f} for f." in repr(gaps)
    assert gaps.exact and gaps.rows.sum() == gaps.explained_rows == len(TABLE)
    for result in gaps, EXPLAINER.group_gap(by, max_rows=80):
        assert_allclose(result.values.sum(axis=1), gaps.gap, atol=1e-9)
    assert EXPLAINER.group_gap(by.mask(DATA.b > 1, axis=0)).groups == ("f", "m", "missing")
    one_hot = EXPLAINER.group_gap(pd.get_dummies(SEX, dtype=float), **RULE)
    assert_allclose(one_hot.to_frame(), EXPLAINER.group_gap(SEX, **RULE).to_frame())


@pytest.mark.parametrize("group_fraction", [1.0, 0.5, 0.0])
def test_ratio_interval_covers_with_probabilities(group_fraction):
    """Approval depends on the true group, on the probability, or on both."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(200):
        probability = rng.beta(0.4, 1.2, 2000)
        is_member = rng.random(2000) < probability
        rates = 0.8 - 0.3 * (group_fraction * is_member + (1 - group_fraction) * probability)
        matrix = np.column_stack([1 - probability, probability])
        groups = create_probability_groups(matrix, np.full(2000, 1 / 2000), 2)
        ratios = groups.compute_ratios((rng.random(2000) < rates) * 1.0, 0)
        truth = rates[is_member].mean() / rates[~is_member].mean()
        estimates.append(np.array(astuple(ratios))[:, 1] - truth)
    errors, low, high = np.transpose(estimates)
    assert np.mean((low <= 0) & (high >= 0)) >= 0.94
    assert abs(errors.mean()) < 0.01 if group_fraction == 1 else errors.mean() < -0.03


def test_probabilities_recover_the_strength_of_a_proxy():
    rng = np.random.default_rng(3)
    probability = rng.beta(1, 2.5, 6000)
    is_member = rng.random(6000) < probability
    table = rng.normal(size=(6000, 2)) + np.outer(is_member, [1.2, 0])
    explainer = Explainer(lambda x: x.sum(axis=1), table)
    by = pd.DataFrame({"a": 1 - probability, "b": probability})
    gaps, labelled = (explainer.group_gap(groups, max_rows=8) for groups in (by, is_member))
    assert_allclose(gaps.association[1], labelled.association[1], atol=0.05)
    value, low, high = np.array(astuple(gaps.predictability))[:, 1]
    expected = stats.norm.cdf(1.2 / np.sqrt(2))
    assert value == pytest.approx(expected, abs=0.05) and low < expected < high
    assert "Possible proxies: x0" in repr(gaps)


def test_probabilities_never_rule_out_a_proxy():
    probability = np.random.default_rng(4).random(len(TABLE))
    gaps = EXPLAINER.group_gap(pd.DataFrame({"f": probability, "m": 1 - probability}))
    assert gaps.proxies == [] and gaps.by_feature().proxy.isna().all()
    assert "No one feature" not in repr(gaps) and '"proxy": false' not in gaps.to_json()
    assert all("none is ruled out" in text for text in (repr(gaps), gaps.to_json()))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (np.column_stack([PROBABILITY / 2, 0.5 - PROBABILITY / 2]), "sum to 0.5"),
        (np.tile([0.3, 0.7], (300, 1)), "cannot tell the groups apart"),
        (PROBABILITY, "a column of probabilities for each group"),
        (["sex", "bnad"], "Did you mean 'band'"),
        ({"holdout": SEX}, "the samples are 'data'"),
    ],
)
def test_invalid_groups_raise(by, message):
    with pytest.raises(ValueError, match=message):
        EXPLAINER.group_gap(by)


def test_weak_proxies_are_detected_together():
    rng = np.random.default_rng(1)
    by = np.append(rng.choice(["a", "a", "b", "c"], 2995), ["tiny"] * 5)
    table = rng.normal(size=(3000, 12)) + 0.35 * (by == "b")[:, np.newaxis]
    gaps = Explainer(lambda x: x.sum(axis=1), table).group_gap(by, max_rows=16)
    areas = gaps.predictability
    assert gaps.proxies == [] and "a proxy together" in repr(gaps)
    assert areas.values[1] == pytest.approx(stats.norm.cdf(0.35 * np.sqrt(12 / 2)), abs=0.04)
    assert areas.low[2] < 0.5 < areas.high[2] and np.isnan(areas.values[[0, 3]]).all()


def test_predictability_finds_an_interaction_and_ignores_copied_rows():
    rng = np.random.default_rng(2)
    table, noise = rng.normal(size=(400, 3)), rng.random(400) < 0.5
    explainer = Explainer(lambda x: x.sum(axis=1), np.tile(table, (4, 1)))
    copied = explainer.group_gap(np.tile(noise, 4), max_rows=8).predictability
    assert np.nanmax(copied.low) < 0.5
    crossed = explainer.group_gap(np.tile(table[:, 0] * table[:, 1] > 0, 4), max_rows=8)
    assert np.nanmax(crossed.predictability.values) > 0.9


def test_a_special_code_is_in_no_band_of_a_protected_number():
    ages = np.arange(len(TABLE)) % 50 + 20.0
    ages[:30], ages[30:40] = -999, np.nan
    codes = {"age": {-999: "not stated"}}
    explainer = Explainer(SCORECARD, TABLE.assign(age=ages), special_values=codes)
    membership = resolve_membership(explainer._context, "age", bins_numbers=True)
    names = np.array(membership.names)[membership.values["data"]]
    assert list(names == "not stated") == list(ages == -999)
    assert list(names == "missing") == list(np.isnan(ages))


def test_a_column_is_no_proxy_for_its_own_bands():
    gaps = EXPLAINER.group_gap(pd.cut(TABLE.a, [-np.inf, 0, np.inf]))
    assert "a" not in gaps.proxies and "The model uses a itself" in repr(gaps)
    assert np.nanmax(gaps.predictability.values) < 0.9


def test_an_undecided_group_does_not_hide_the_others():
    ratios = Rates(*np.array([[1, 0.92, 1.2], [1, 0.85, 0.2], [1, 0.99, 1.3]]))
    decided, undecided = describe_impact(ratios, ["base", "large", "tiny"], 0, [1, 2])
    assert "above the customary 0.8 for large (0.92)." in decided and "tiny" in undecided
