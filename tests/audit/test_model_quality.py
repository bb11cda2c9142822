"""The verdicts on a model's skill, level and overfitting, in the audit and in the report."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from planted.model_quality import create_dropped_exposure, create_memorising_forest, create_panel
from report_cases import create_loans, create_normal_table
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from task_cases import TASK_CASES, create_task_case

import whyso
from whyso import Explainer
from whyso.audit import Analysis
from whyso.audit.checks.agreement.effect_sizes import measure_effect_sizes
from whyso.evaluation.calibration import find_level_error
from whyso.report.source import create_source


def get_findings(explainer):
    return explainer.audit(checks=["model_quality"]).findings


def get_causes(explainer):
    return [finding.details.get("cause") for finding in get_findings(explainer)]


def create_split_explainer(model, table, target, **options):
    """Return an Explainer of the even rows, with the odd ones held out."""
    return Explainer(model, table[::2], target[::2], holdout=(table[1::2], target[1::2]), **options)


@pytest.mark.parametrize("name", TASK_CASES)
def test_a_sound_model_passes_and_noise_fails_in_every_task(name):
    assert [finding.status for finding in get_findings(create_task_case(name))] == ["pass"]
    (finding,) = get_findings(create_task_case(name, signal=0))
    assert (finding.status, finding.details["cause"]) == ("fail", "chance")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("exposure", ["Lorenz Gini", "deviance explained", "actual over expected", "Poisson"]),
        ("quantiles", ["pinball skill", "quantile covers", "plain linear quantile"]),
        ("aft", ["has the event first", "0.5 is guessing", "exponential survival"]),
        ("heavy tail", ["has the higher outcome", "Its R² is"]),
    ],
)
def test_the_narrative_uses_the_tasks_metrics(name, words):
    text = create_task_case(name, row_count=1500).narrative()
    assert all(word in text for word in words)
    assert "noise" not in text and "misses by" not in text


def test_a_booster_that_overfits_few_claims_with_an_exposure_is_flagged():
    rng, table = np.random.default_rng(0), create_normal_table(4000)
    years = rng.uniform(0.05, 1, 4000)
    means = 0.15 * years * np.exp(0.5 * table["a"] - 0.3 * table["b"])
    claims, margins = rng.poisson(means), np.log(years)
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=60, max_depth=4, n_jobs=1)
    model.fit(table[::2], claims[::2], base_margin=margins[::2])
    predicted = model.predict(table[1::2], base_margin=margins[1::2])
    constant = years[1::2] * means.sum() / years.sum()
    lost, attainable = (mean_poisson_deviance(means[1::2], p) for p in (predicted, constant))
    assert lost > attainable / 2
    explainer = create_split_explainer(model, table.assign(years=years), claims, exposure="years")
    assert "overfitting" in get_causes(explainer)


def test_a_ranker_is_judged_within_queries_where_pooled_rows_show_nothing():
    table = create_normal_table(3000, "ab")
    table["b"] = np.repeat(100 * table["b"].to_numpy()[:300], 10)
    relevance = (table["a"] + create_normal_table(3000, "a", seed=1)["a"] > 0) * 1
    holdout = table[1500:], relevance[1500:]
    explainer = Explainer(lambda t: t["a"] + t["b"], table[:1500], holdout=holdout, task="ranking")
    (finding,) = get_findings(explainer)
    assert (finding.status, finding.measure) == ("pass", "concordance of consecutive rows")


def test_a_function_that_ranks_is_not_noise_whatever_its_r2():
    table = create_normal_table(2000)
    target = table["a"] + create_normal_table(2000, "a", seed=1)["a"]
    assert get_causes(create_split_explainer(lambda rows: 50 * rows["a"], table, target)) == [
        "loss"
    ]
    assert get_causes(
        create_split_explainer(lambda rows: 50 * rows["a"], table, target, task="ranking")
    ) == [None]
    (finding,) = get_findings(create_split_explainer(lambda rows: -rows["a"], table, target))
    assert (finding.status, finding.details["cause"]) == ("warn", "reversed")


def test_swapped_labels_fail_as_reversed():
    table, target = create_loans(2000)
    explainer = create_split_explainer(
        LogisticRegression(max_iter=500).fit(table, 1 - target), table, target
    )
    assert get_findings(explainer)[0].status == "fail" and get_causes(explainer)[0] == "reversed"
    assert "ranks the outcomes in reverse" in explainer.narrative()


@pytest.mark.parametrize(("output", "status"), [(None, "warn"), ("luck", "fail")])
def test_a_mean_over_targets_does_not_hide_one_at_chance(output, status):
    table, noise = create_normal_table(2000), create_normal_table(2000, "ab", seed=1)
    target = pd.DataFrame({"price": 3 * table["a"] + noise["a"], "luck": noise["b"]})
    model = LinearRegression().fit(table[::2], target[::2])
    (finding,) = get_findings(create_split_explainer(model, table, target, output=output))
    assert finding.status == status
    assert output or finding.details["outputs"] == ["luck"]


@pytest.mark.parametrize(("output", "side"), [(1, "low"), (0, "high")])
def test_a_level_error_gives_its_sign_and_both_rates(output, side):
    table = create_normal_table(30_000)
    rates = np.where(np.arange(30_000) % 2, 0.047, 0.032) * 2 * (table["a"] > 0)
    target = 1 * (np.random.default_rng(1).random(30_000) < rates)
    model = LogisticRegression().fit(table[::2], target[::2])
    explainer = create_split_explainer(model, table, target, output=output)
    (finding,) = get_findings(explainer)
    predicted = model.predict_proba(table[1::2])[:, output].mean()
    observed = np.mean(target[1::2] == output)
    assert (finding.details["predicted"], finding.details["observed"], finding.figure) == (
        pytest.approx((predicted, observed, predicted - observed))
    )
    assert (finding.code, finding.parameters["side"]) == ("level_error", side)
    texts = [finding.parameters[name].text for name in ("predicted", "observed")]
    assert output == 0 or texts == [f"{predicted:.1%}", f"{observed:.1%}"]
    assert find_level_error(explainer._context) is None  # `data` itself is sound


def test_a_shifted_mean_is_raised_for_outcomes_of_both_signs():
    table = create_normal_table(2000)
    target = table["a"] + create_normal_table(2000, "a", seed=1)["a"] + 0.5 * (np.arange(2000) % 2)
    (finding,) = get_findings(
        create_split_explainer(LinearRegression().fit(table[::2], target[::2]), table, target)
    )
    assert finding.interval[0] < -0.5 < finding.interval[1] < 0


@pytest.mark.parametrize(("scale", "expected"), [(1.0, None), (1.5, "coverage")])
@pytest.mark.parametrize("has_ties", [False, True])
def test_a_quantile_has_its_coverage_tested(has_ties, scale, expected):
    table = create_normal_table(6000)
    means = np.exp(0.6 * table["a"]) * np.where(np.arange(6000) % 2, scale, 1)
    rng = np.random.default_rng(1)
    target = rng.poisson(means) if has_ties else rng.exponential(means)
    model = lightgbm.LGBMRegressor(
        objective="quantile", alpha=0.9, num_leaves=4, verbose=-1, n_jobs=1
    )
    (finding,) = get_findings(
        create_split_explainer(model.fit(table[::2], target[::2]), table, target)
    )
    assert finding.details.get("cause") == expected
    coverage = np.mean(target[1::2] <= model.predict(table[1::2]))
    assert has_ties or finding.details["observed"] == pytest.approx(coverage, abs=0.002)


def test_a_level_that_is_off_on_the_data_is_explained_and_not_narrated():
    explainer = create_dropped_exposure(0, 0.5).explainer
    level = create_source(explainer._context).formatter.level_error
    assert level.observed / level.predicted == pytest.approx(0.5, abs=0.03)
    (finding,) = get_findings(explainer)
    text = explainer.narrative()
    assert finding.details["sample"] == "data"
    assert all("offset or exposure" in each for each in (finding.message, text))
    assert "its average prediction is" not in text and "highest, at" not in text
    assert "Do not rely on the level" in text


def test_a_balanced_reference_of_a_sound_model_is_no_level_error():
    table, target = create_loans(6000)
    model = LogisticRegression(max_iter=500).fit(table[::2], target[::2])
    rows = target[::2].groupby(target[::2]).head(500).index
    arguments = model, table.loc[rows], target[rows]
    assert find_level_error(Explainer(*arguments)._context) is not None
    holdout = table[1::2], target[1::2]
    assert find_level_error(Explainer(*arguments, holdout=holdout)._context) is None


def test_overfitting_gives_both_scores():
    explainer = create_memorising_forest(0, 0.8).explainer
    (finding,) = get_findings(explainer)
    assert finding.details["cause"] == "overfitting"
    assert finding.details["on_data"] > 0.99 and finding.figure < 0.4


def test_a_panel_passes_only_for_a_pattern_across_customers():
    (finding,) = get_findings(create_panel(0, 0).explainer)
    assert finding.code == "beats_chance" and finding.parameters["shared"] > 0.9
    assert "{shared:percent}" in finding.template
    finding = get_findings(create_panel(0, 1).explainer)[0]
    assert (finding.code, finding.parameters["unit"]) == ("seen_rows", "entities")


def test_every_check_passes_a_sound_model_with_exposure():
    rng, table = np.random.default_rng(0), 5 + create_normal_table(6000)
    years = rng.uniform(0.05, 1, 6000)
    claims = rng.poisson(years * np.exp((table - 5) @ [0.5, -0.3, 0.15]))
    model = PoissonRegressor(alpha=0).fit(table[::2], (claims / years)[::2], years[::2])
    explainer = create_split_explainer(model, table.assign(years=years), claims, exposure="years")
    audit = explainer.audit(refit=True, truth=True, expect={"a": "up", "years": "up"})
    assert set(audit.statuses.values()) == {"pass"}
    assert explainer.audit(checks="direction", expect={"years": "down"}).status == "fail"
    methods, _ = measure_effect_sizes(Analysis(explainer._context.get_per_unit()), np.arange(2))
    expected = methods["Shapley"].compute_root()
    assert methods["permutation"].compute_root() == pytest.approx(expected, rel=0.25)


def test_effects_planted_in_survival_times_are_recovered():
    audit = create_task_case("cox", row_count=1000).audit(checks=["truth", "agreement"])
    assert audit.status == "pass"
    assert "permutation" not in audit["agreement"][0].details["methods"]


def test_a_study_judges_each_model_by_its_task():
    table = 5 + create_normal_table(3000)
    claims = np.random.default_rng(1).poisson(0.06 * np.exp(0.6 * (table["a"] - 5)))
    models = {"poisson": PoissonRegressor(alpha=0), "plain": LinearRegression()}
    study = whyso.study(table, claims, models=models, parts=2, sizes=[], top=1, holdout=0.4)
    measures = study.performance.groupby("model")["measure"].unique().map(list).to_dict()
    assert measures == {"poisson": ["Lorenz Gini"], "plain": ["concordance"]}
    assert study.answers["Do the models predict?"].startswith("Yes")
    assert "poisson (Lorenz Gini)" in repr(study)


def create_claims(seed, slope, row_count=4000):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.uniform(-20, 20, row_count), "years": 1.0})
    return data, rng.poisson(np.exp(-3 + slope * data.age)) * rng.gamma(2, 0.5, row_count)


@pytest.mark.parametrize("seed", range(8))
def test_the_true_model_of_weak_rare_claims_is_not_called_noise(seed):
    explainer = whyso.Explainer(
        lambda rows: np.exp(-3 + 0.015 * rows.age),
        create_claims(100, 0.015, 50)[0],
        holdout=create_claims(seed, 0.015),
        task="count",
    )
    assert "chance" not in get_causes(explainer)


def test_a_function_with_exposure_is_tested_for_its_level():
    data, claims = create_claims(0, 0.05)
    explainer = create_split_explainer(
        lambda rows: np.exp(-2 + 0.05 * rows.age), data, claims, exposure="years"
    )
    assert "level" in get_causes(explainer)
