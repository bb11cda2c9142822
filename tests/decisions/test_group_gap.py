import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from decision_cases import OUTCOME, POINTS, RISK, SCORECARD, TABLE, create_applicants
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from plot_assertions import assert_valid_layout
from records import MARKUP_NAMES, create_mixed_frame
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.proportion import proportion_confint

from whyso import Explainer
from whyso.decisions.group_gap.decomposition import decompose_gaps
from whyso.decisions.group_gap.membership import resolve_membership

pytestmark = pytest.mark.filterwarnings("error")

NOISE = np.random.default_rng(5).normal(size=len(TABLE))
REGION = pd.Series(np.where(TABLE.b + NOISE / 2 > 0.5, "north", "south")).mask(NOISE > 1.5)
NAMED = REGION.fillna("missing")
EXPLAINER = Explainer(SCORECARD, TABLE.assign(region=REGION), OUTCOME, output="bad")


def test_scorecard_gap_matches_the_difference_in_mean_points():
    result = EXPLAINER.group_gap("region")
    means = POINTS.groupby(NAMED).mean().loc[list(result.groups)]
    assert result.groups == ("north", "south", "missing") and result.baseline == "south"
    assert result.exact
    assert_allclose(result.values[:, :6], means - means.loc["south"], atol=1e-12)
    assert not result.values[:, 6].any()
    assert_allclose(result.values.sum(axis=1), result.gap, atol=1e-12)
    assert_allclose(EXPLAINER.group_gap("region", baseline="north").gap[1], -result.gap[0])
    by_feature = pd.read_parquet(BytesIO(result.by_feature().to_parquet()))
    assert_allclose(by_feature.groupby("group").contribution.sum()["north"], result.gap[0])


def test_intervals_match_scipy_wilson_and_student():
    frame = EXPLAINER.group_gap(REGION, adverse="good", cutoff=0.4).to_frame()
    for group, row in frame.iterrows():
        is_member = (group == NAMED).to_numpy()
        for name, events in ("outcome", OUTCOME == "bad"), ("declined", 1 - RISK >= 0.4):
            interval = stats.binomtest(events[is_member].sum(), is_member.sum()).proportion_ci(
                method="wilson"
            )
            assert_allclose(
                row[[name, f"{name}_low", f"{name}_high"]], [events[is_member].mean(), *interval]
            )
        interval = stats.ttest_1samp(RISK[is_member], 0).confidence_interval()
        assert_allclose(row[["prediction_low", "prediction_high"]], interval)


def test_missing_outcomes_are_excluded_and_reported():
    target = pd.Series(OUTCOME).mask((RISK > 0.7) | (NAMED == "missing"))
    result = Explainer(SCORECARD, TABLE, target).group_gap(REGION)
    expected = (target.dropna() == "good").groupby(NAMED).mean().reindex(result.groups)
    assert_allclose(result.outcome.values, expected)
    assert f"the {target.isna().sum()} rows that lack one" in repr(result)
    assert "outcome" not in Explainer(SCORECARD, TABLE).group_gap(REGION).to_frame()


def test_proxy_is_associated_with_the_group_and_used_by_the_model():
    table = TABLE.assign(copy=NAMED == "north", member=(NAMED == "north") * 1.0)
    result = Explainer(
        lambda x: x.a + x.b + x.member, table[["a", "b", "copy", "member"]]
    ).group_gap("member")
    assert result.groups == (0, 1) and result.proxies == ["b"]
    assert "The model uses member itself" in repr(result)


def test_small_groups_give_true_proxies_and_no_false_positives():
    rng = np.random.default_rng(0)
    table, by = rng.normal(size=(2000, 30)), np.minimum(np.arange(2000) // 20, 5)
    table[by == 2, 7] += 2.5
    model = LinearRegression().fit(table, table.sum(axis=1))
    by_feature = Explainer(model, table).group_gap(by).by_feature()
    assert by_feature[by_feature.proxy][["group", "feature"]].values.tolist() == [[2, "x7"]]


def test_sampled_contributions_sum_to_the_gap_with_calibrated_errors():
    table, outcome = create_applicants(1500)
    model = LogisticRegression().fit(table, outcome)
    by = pd.cut(table.a + table.c, [-9, 0, 2.5, 9])
    exact, z_scores = Explainer(model, table).group_gap(by), []
    for seed in range(30):
        context = Explainer(model, table, seed=seed)._context
        groups = resolve_membership(context, by).create_groups(context.weights)
        values, stderr, _ = decompose_gaps(context, groups, exact.groups.index(exact.baseline), 120)
        assert_allclose(values[..., 0].sum(axis=1), exact.gap, atol=1e-12)
        has_gap = exact.gap != 0
        z_scores.append((values[..., 0] - exact.values)[has_gap] / stderr[has_gap, :, 0])
    assert 0.85 < np.std(z_scores) < 1.2 and abs(np.mean(z_scores)) < 0.2
    assert "120 of 1,500 rows" in repr(Explainer(model, table).group_gap(by, max_rows=120))


def test_integer_weights_match_repeated_rows():
    counts = np.arange(len(TABLE)) % 3
    rows = np.repeat(range(len(TABLE)), counts)
    weighted = Explainer(SCORECARD, TABLE, OUTCOME, weights=counts).group_gap(REGION)
    repeated = Explainer(SCORECARD, TABLE.iloc[rows], OUTCOME[rows]).group_gap(
        REGION.to_numpy()[rows]
    )
    columns = ["share", "outcome", "prediction", "score", "gap"]
    assert_frame_equal(*(result.to_frame()[columns] for result in (weighted, repeated)))
    assert_allclose(weighted.values, repeated.values, atol=1e-12)


def test_integer_weights_of_an_undersampled_class_do_not_narrow_the_intervals():
    weights, groups = np.where(OUTCOME == "good", 10, 1), np.arange(len(TABLE)) % 2
    result = Explainer(SCORECARD, TABLE, OUTCOME, weights=weights).group_gap(groups).to_frame()
    for group, row in result.iterrows():
        members = weights[groups == group]
        size = members.sum() ** 2 / (members**2).sum()
        expected = proportion_confint(row["outcome"] * size, size, method="wilson")
        assert_allclose(row[["outcome_low", "outcome_high"]].astype(float), expected)


def test_several_classes_or_targets_add_an_output_axis():
    grades = np.array(list("pqr"))[TABLE[["a", "b", "c"]].to_numpy().argmax(axis=1)]
    model = HistGradientBoostingClassifier(max_iter=5).fit(TABLE, grades)
    classes = Explainer(model, TABLE, grades, threads=1).group_gap(REGION, adverse="q", cutoff=0.5)
    rates = pd.crosstab(NAMED, grades, normalize="index").loc[list(classes.groups)]
    assert_allclose(classes.outcome.values, rates)
    targets = 1e4 * TABLE[["a", "b"]]
    regression = Explainer(LinearRegression().fit(TABLE, targets), TABLE, targets).group_gap(REGION)
    assert_allclose(
        regression.outcome.values, targets.groupby(NAMED).mean().loc[list(regression.groups)]
    )
    for result in classes, regression:
        assert_allclose(result.values.sum(axis=1), result.gap, atol=1e-9)
        assert len(result.to_frame()) == 3 and len(result.by_feature()) == 12
        assert "The first of" in repr(result)
        assert_valid_layout(result.plot(output=result.outputs[1]))
        assert_valid_layout(result.plot(kind="rates"))


def test_by_accepts_any_dtype_and_container():
    table = create_mixed_frame(60).assign(
        year=lambda x: x.date.dt.tz_localize(None).dt.to_period("Y").dt.start_time
    )
    for name in "nullable", "text", "flag", "maybe", "year":
        explainer = Explainer(
            lambda x: x.number, table[["number", "date", "infinite", "empty", name]]
        )
        result = pickle.loads(pickle.dumps(explainer.group_gap(name)))
        expected = table.groupby(name, dropna=False).number.mean()
        assert_allclose(result.score, expected)
        assert "<script>" not in result._repr_html_()
        assert_valid_layout(result.plot(kind="features" if name == "year" else "rates"))
    by = np.resize(MARKUP_NAMES, len(TABLE))
    for container in by.tolist(), tuple(by), pl.Series(by), pd.Categorical(by):
        assert_allclose(EXPLAINER.group_gap(container).gap, EXPLAINER.group_gap(by).gap)


def test_single_row_group_has_no_interval_for_its_mean():
    frame = EXPLAINER.group_gap(["lone"] + ["rest"] * (len(TABLE) - 1)).to_frame()
    assert frame.prediction["lone"] == pytest.approx(RISK[0])
    assert np.isnan(frame.prediction_low["lone"])


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("a", {}, "300 different values"),
        (np.arange(300).astype(str), {}, "300 different values"),
        ("regoin", {}, "Did you mean 'region'"),
        (None, {}, "`by` is None"),
        (["x"] * 300, {}, "one group"),
        (["x", "y"], {}, "nor a value for each of its 300 rows"),
        ("region", {"baseline": "east"}, "`baseline`"),
        ("region", {"adverse": "bad"}, "`cutoff`"),
        ("region", {"max_rows": 5}, "`max_rows`"),
    ],
)
def test_invalid_arguments_raise(by, options, message):
    with pytest.raises(ValueError, match=message):
        EXPLAINER.group_gap(by, **options)


def test_grouping_column_passed_as_values_is_not_a_proxy():
    table = pd.DataFrame({"sex": np.resize(["f", "m"], 200), "pay": np.arange(200.0)})
    explainer = Explainer(lambda x: x.pay + (x.sex == "m"), table)
    gaps = explainer.group_gap(table.sex)
    assert gaps.proxies == [] and "The model uses sex itself" in repr(gaps)
    assert explainer.group_gap(table.pay > 99).proxies == []
    assert explainer.group_gap((table.pay > 99).rename("rich")).proxies == ["pay"]
