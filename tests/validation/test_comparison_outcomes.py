"""Performance, the swap set and the migration, against pandas, SciPy and scikit-learn."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from comparison_cases import (
    HOLDOUT,
    RULE,
    WEIGHTS,
    X,
    Y,
    compare_on_holdout,
    create_explainer,
    create_loans,
    fit_model,
    predict_default,
)
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import whyso

KINDS = "linear", "booster"


def test_metrics_match_scikit_learn_and_the_auc_interval_matches_delong():
    result, (rows, target) = compare_on_holdout(), HOLDOUT
    table = result.performance.set_index("metric")
    scores = [predict_default(kind, rows) for kind in KINDS]
    oracles = metrics.roc_auc_score, metrics.brier_score_loss, metrics.log_loss
    for name, oracle in zip(["auc", "brier", "log_loss"], oracles, strict=True):
        before, after = (oracle(target, values) for values in scores)
        actual = table.loc[name, ["champion", "challenger", "difference"]].astype(float)
        assert_allclose(actual, [before, after, after - before])
    before, after = (np.sign(np.subtract.outer(s[target == 1], s[target == 0])) / 2 for s in scores)
    placements = [(after - before).mean(axis=axis) for axis in (0, 1)]
    stderr = np.sqrt(sum(values.var(ddof=1) / len(values) for values in placements))
    auc = table.loc["auc"]
    assert_allclose([auc.difference - auc.low, auc.high - auc.difference], 1.96 * stderr, 0.01)
    assert (result.verdict, auc["sample"], auc.row_count) == ("better", "holdout", len(rows))
    assert (
        repr(result).splitlines()[1].startswith("The challenger is better, beyond chance: on 600")
    )


def test_equally_good_models_differ_beyond_chance_in_one_sample_of_twenty():
    def create_model(columns):
        model = LogisticRegression().fit(X[columns], Y)
        model.coef_[:], model.intercept_[:] = [1, 0.5], -0.4  # e and f are exchangeable
        return model

    models, verdicts, z_scores = [create_model(["a", name]) for name in "ef"], [], []
    for seed in range(40):
        table, target = create_loans(200, 100 + seed)
        explainers = (whyso.Explainer(m, table[m.feature_names_in_], target) for m in models)
        result = whyso.compare(*explainers)
        verdicts.append(result.verdict)
        z_scores.append(result.performance["difference"] / result.performance["stderr"])
    assert verdicts.count("undecided") >= 35
    assert_allclose(np.std(z_scores, axis=0)[[0, 3, 4]], 1, 0.3)


def test_a_better_ranking_with_a_wrong_level_is_mixed_and_the_reverse_is_worse():
    inflated = whyso.Explainer(
        lambda rows: predict_default("booster", rows) ** 0.1, X[:5], holdout=HOLDOUT
    )
    linear, booster = (create_explainer(k, data=X[:5], target=None, holdout=HOLDOUT) for k in KINDS)
    assert whyso.compare(linear, inflated).verdict == "mixed"
    assert whyso.compare(booster, inflated).verdict == "worse"
    assert whyso.compare(booster, linear).verdict == "worse"


def test_too_few_rows_decide_nothing():
    result = whyso.compare(*(create_explainer(k, data=X[:20], target=Y[:20]) for k in KINDS))
    assert set(result.performance["better"]) == {"undecided"} and "too few rows" in repr(result)


@pytest.mark.parametrize("adverse", [0, 1])
def test_swap_set_matches_a_crosstab_with_exact_binomial_intervals(adverse):
    rows, target = HOLDOUT
    explainers = create_explainer("linear", holdout=HOLDOUT), create_explainer("booster")
    result = whyso.compare(*explainers, adverse=adverse, cutoff=(0.4, 0.5))
    before, after = (fit_model(kind).predict_proba(rows)[:, adverse] for kind in KINDS)
    expected = (target == adverse).groupby([before >= 0.4, after >= 0.5]).agg(["size", "sum"])
    cells = result.swap_set.set_index(["champion_declined", "challenger_declined"])
    assert cells["row_count"].to_dict() == expected["size"].to_dict()
    assert_allclose(cells["outcome_rate"], expected["sum"] / expected["size"])
    intervals = [stats.binomtest(k, n).proportion_ci() for n, k in expected.to_numpy()]
    assert_allclose(cells[["low", "high"]], intervals)
    approved = [(target[mask] == adverse).mean() for mask in (before < 0.4, after < 0.5)]
    assert_allclose(result.approvals["outcome_rate"], approved)


def test_migration_matches_a_crosstab_of_quantiles():
    bands = [pd.qcut(predict_default(kind, HOLDOUT[0]), 10, labels=False) for kind in KINDS]
    migration = compare_on_holdout().migration
    actual = migration.pivot(index="champion_band", columns="challenger_band", values="row_count")
    assert_allclose(actual, pd.crosstab(*bands))


def test_weights_give_the_figures_of_repeated_rows():
    repeats = np.repeat(np.arange(len(X)), WEIGHTS)
    weighted, repeated = (
        whyso.compare(*(create_explainer(k, **options) for k in KINDS), adverse=1, decline_rate=0.3)
        for options in ({"weights": WEIGHTS}, {"data": X.iloc[repeats], "target": Y.iloc[repeats]})
    )
    for name, columns in {
        "performance": ["champion", "challenger", "difference"],
        "swap_set": ["share", "outcome_rate"],
        "migration": ["share", "outcome_rate"],
        "causes": ["mean_absolute", "newly_declined"],
        "reason_frequencies": ["champion", "challenger_first"],
    }.items():
        assert_allclose(getattr(weighted, name)[columns], getattr(repeated, name)[columns], 1e-9)
    assert weighted.swap_set["row_count"].sum() == np.count_nonzero(WEIGHTS)


def test_an_equal_decline_rate_sets_cutoffs_that_the_models_reproduce():
    explainers = [create_explainer(kind, holdout=HOLDOUT) for kind in KINDS]
    champion_rate = np.mean(predict_default("linear", HOLDOUT[0]) >= 0.4)
    cases = (
        ({"decline_rate": 0.25}, 0.25),
        ({"decline_rate": "champion", "cutoff": 0.4}, champion_rate),
    )
    for options, rate in cases:
        result = whyso.compare(*explainers, adverse=1, **options)
        for kind, cutoff in zip(KINDS, result.approvals["cutoff"], strict=True):
            assert np.mean(predict_default(kind, HOLDOUT[0]) >= cutoff) == pytest.approx(rate)
        assert result.swap_set["row_count"][1] == result.swap_set["row_count"][2] > 0


def test_unknown_outcomes_are_counted_as_decisions_and_left_out_of_rates():
    is_booked = predict_default("linear", X) < 0.4
    result = whyso.compare(*(create_explainer(k, target=Y.where(is_booked)) for k in KINDS), **RULE)
    expected = metrics.roc_auc_score(Y[is_booked], predict_default("booster", X)[is_booked])
    assert result.performance["challenger"][0] == pytest.approx(expected)
    assert result.swap_set["row_count"].sum() == len(X)
    assert result.swap_set["outcome_rate"].isna().tolist() == [False, False, True, True]
    assert "without an outcome" in result.caveats[0] and "favours the more flexible" in repr(result)


def test_holdout_rows_that_the_data_repeats_are_left_out_of_metrics():
    holdout = [pd.concat(pair, ignore_index=True) for pair in zip((X, Y), HOLDOUT, strict=True)]
    result = whyso.compare(*(create_explainer(kind, holdout=holdout) for kind in KINDS))
    pd.testing.assert_frame_equal(result.performance, compare_on_holdout().performance)
    repeated = whyso.compare(*(create_explainer(kind, holdout=(X, Y)) for kind in KINDS))
    assert repeated.is_holdout_repeated and "favours the more flexible" in repr(repeated)


def test_outcomes_that_differ_or_do_not_suit_skip_performance_only():
    for target, reason in (Y.to_numpy()[::-1], "different outcomes"), (Y + 5, "do not suit"):
        result = whyso.compare(
            create_explainer("linear"), create_explainer("booster", target=target), **RULE
        )
        assert result.verdict == "skipped" and reason in result.skip_reason
        assert "outcome_rate" not in result.swap_set and result.score_difference is not None


def test_other_class_labels_are_matched_through_the_outcomes():
    labels = Y.map({0: "good", 1: "bad"})  # "good" is the second class
    model = LogisticRegression().fit(X, labels)
    champion = whyso.Explainer(LogisticRegression().fit(X, Y), X, Y)
    opposite, same = (whyso.Explainer(model, X, labels, output=name) for name in ("good", "bad"))
    assert_allclose(whyso.compare(champion, opposite).score_difference.values, 0, atol=1e-6)
    result = whyso.compare(champion, same)
    assert_allclose(result.score_difference.values, 0, 0, 1e-6)
    assert_allclose(result.performance["difference"], 0, 0, 1e-6)


def test_regression_outcomes_have_students_intervals():
    target = 10 + X.a + X.b**2
    models = LinearRegression(), lightgbm.LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1)
    explainers = [whyso.Explainer(model.fit(X, target), X, target) for model in models]
    result = whyso.compare(*explainers, adverse="low", cutoff=10.5)
    before, after = (model.predict(X) for model in models)
    assert result.performance["challenger"][0] == pytest.approx(metrics.r2_score(target, after))
    cell = target[(before > 10.5) & (after <= 10.5)]
    interval = stats.ttest_1samp(cell, 0).confidence_interval()
    assert_allclose(
        result.swap_set.loc[1, ["row_count", "low", "high"]].astype(float), [len(cell), *interval]
    )


def test_counts_are_judged_by_the_champions_deviance_per_unit_of_exposure():
    rng = np.random.default_rng(4)
    table = X.assign(years=rng.uniform(0.2, 1, len(X)))
    claims = rng.poisson(table.years * np.exp(0.5 * X.a + 0.5 * X.b))
    glm = PoissonRegressor(alpha=0).fit(X[["a"]], claims / table.years, table.years)
    tweedie = lightgbm.LGBMRegressor(objective="tweedie", n_estimators=20, verbose=-1, n_jobs=1)
    champion = whyso.Explainer(glm, table[["a", "years"]], claims, exposure="years")
    result = whyso.compare(champion, whyso.Explainer(tweedie.fit(table, claims), table, claims))
    before, after = glm.predict(X[["a"]]) * table.years, tweedie.predict(table)
    deviances = [metrics.mean_poisson_deviance(claims, values) for values in (before, after)]
    row = result.performance.set_index("metric").loc["deviance"]
    assert_allclose([row.champion, row.challenger], deviances)
    assert_allclose(result.score_difference.prediction, np.log(after / before), 0, 1e-9)
    assert result.outcome_kind == "mean per unit"


def test_quantiles_at_different_levels_share_no_loss():
    target = X.a + X.b * X.c

    def create_quantile_explainer(level, tree_count):
        model = lightgbm.LGBMRegressor(objective="quantile", alpha=level, verbose=-1, n_jobs=1)
        return whyso.Explainer(model.set_params(n_estimators=tree_count).fit(X, target), X, target)

    champion, challenger = create_quantile_explainer(0.9, 5), create_quantile_explainer(0.9, 20)
    table = whyso.compare(champion, challenger).performance.set_index("metric")
    predictions = challenger.shap().prediction
    expected = metrics.mean_pinball_loss(target, predictions, alpha=0.9)
    assert table.loc["pinball_loss", "challenger"] == pytest.approx(expected)
    assert (
        whyso.compare(champion, create_quantile_explainer(0.5, 5))
        .performance["is_rank_based"]
        .all()
    )


def test_a_hazard_and_a_survival_time_are_ranked_in_one_direction():
    times = np.exp(X.a + 0.3 * X.b)
    matrix = xgboost.DMatrix(X, times, label_lower_bound=times, label_upper_bound=times)
    boosters = (
        xgboost.train({"objective": f"survival:{name}", "max_depth": 2}, matrix, 20)
        for name in ("cox", "aft")
    )
    result = whyso.compare(*(whyso.Explainer(booster, X, times) for booster in boosters), bands=2)
    assert result.score_difference is None
    assert result.performance.loc[0, ["champion", "challenger"]].min() > 0.85
    assert result.migration.query("champion_band == challenger_band")["share"].sum() > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adverse": 1}, "`cutoff` is None"),
        ({"cutoff": 0.5}, "`adverse` is None"),
        ({"adverse": 1, "cutoff": (0.1, 0.2, 0.3)}, "one for each model"),
        ({"adverse": 1, "decline_rate": 30}, "Pass a fraction"),
        ({"adverse": 1, "decline_rate": "champion"}, "champion's cutoff"),
        ({**RULE, "decline_rate": 0.3}, "sets both cutoffs"),
        ({"sample": "holdout"}, "do not have the same `holdout`"),
        ({"bands": 1}, "`bands` is 1"),
    ],
)
def test_invalid_options_raise(options, message):
    explainer = create_explainer("linear")
    with pytest.raises(ValueError, match=message):
        whyso.compare(explainer, explainer, **options)


def test_a_rule_needs_two_explainers():
    explainer = create_explainer("linear")
    with pytest.raises(ValueError, match="`adverse` needs two Explainers"):
        whyso.compare(explainer, explainer.shap(), **RULE)


@pytest.mark.parametrize("rule", [{"adverse": "low", "cutoff": 0.6}, {"adverse": 0, "cutoff": 0.4}])
def test_outcome_rates_are_of_the_adverse_class_if_low_predictions_are_declined(rule):
    explainers = (
        whyso.Explainer(lambda rows, kind=kind: 1 - predict_default(kind, rows), X, 1 - Y)
        for kind in KINDS
    )
    swap_set = whyso.compare(*explainers, **rule, max_rows=2).swap_set
    declined = [predict_default(kind, X) >= 0.4 for kind in KINDS]
    assert_allclose(swap_set["outcome_rate"], Y.groupby(declined).mean())


def test_score_points_that_are_high_for_good_outcomes_get_no_verdict():
    def compute_points(table):
        return 600 - 29 * fit_model("linear").decision_function(table)

    points, linear = whyso.Explainer(compute_points, X, Y), create_explainer("linear")
    for role, pair in ("challenger", (linear, points)), ("champion", (points, linear)):
        result = whyso.compare(*pair, max_rows=10)
        assert result.verdict == "skipped"
        assert result.skip_reason.startswith(f"the {role} ranks the outcomes in reverse")
