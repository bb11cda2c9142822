"""The trials' generator, metrics, tables and report, each against an independent oracle."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shap
from oracles import enumerate_shapley_values
from plot_assertions import assert_valid_layout
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

import whyso
from whyso.experiments.trials import Trials
from whyso.studies.trials import answers, fitting
from whyso.studies.trials.generator import generate_dataset
from whyso.studies.trials.settings import OPTIONS, create_settings
from whyso.studies.trials.trial import Trial, run_trial

ROOT = Path(__file__).parents[2]
VERSION_1_FILE = ROOT / "tests" / "fixtures" / "trials-version-1.jsonl"
SMALL_OPTIONS = {"rows": 1200, "explained_rows": 24, "reference_rows": 120, "workers": 1}
BASE_OPTIONS = {
    **dict.fromkeys(OPTIONS, 0),
    **{"rows": 1500, "continuous": 2, "categorical": 2, "main_sd": 2.0, "interaction_sd": 0.5},
    **{"noise": 1.0, "default_rate": 0.25},
}
COMPLEX_OPTIONS = {"correlation": 0.6, "proxy": 0.9, "nonlinear": 0.7}


def create_dataset(seed=0, **options):
    return generate_dataset({**BASE_OPTIONS, **options}, np.random.default_rng(seed))


def get_group_indices(dataset):
    return [list(dataset.table.columns.get_indexer(names)) for names in dataset.groups.values()]


def create_log_odds_oracle(dataset, effects):
    def compute_log_odds(table):
        terms, count = dataset.true_model.compute_terms(table), len(effects.main_effects)
        total = effects.intercept + sum(
            effects.main_effects[a] * terms.main_terms[:, a] for a in range(count)
        )
        for a in range(count):
            for b in range(a):
                total = (
                    total
                    + effects.pair_effects[a, b] * terms.pair_terms[:, a] * terms.pair_terms[:, b]
                )
        return total

    return compute_log_odds


def integrate_risk(log_odds, noise):
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    return expit(np.add.outer(log_odds, noise * points)) @ weights / weights.sum()


@pytest.mark.parametrize(
    "options", [{}, COMPLEX_OPTIONS, {"monotone": 1, "irrelevant": 1, "noise": 0}]
)
def test_true_values_equal_brute_force_on_both_scales(options):
    dataset = create_dataset(**options)
    effects, table = dataset.true_model.effects, dataset.table.to_numpy(float)
    log_odds, cases = (
        create_log_odds_oracle(dataset, effects),
        (table[:4], table[10:50], get_group_indices(dataset)),
    )
    terms = dataset.terms.take(slice(4)), dataset.terms.take(slice(10, 50))
    weights = np.arange(1.0, 41)
    assert effects.compute_shapley_values(*terms, weights) == pytest.approx(
        enumerate_shapley_values(log_odds, *cases, weights)
    )
    risks = enumerate_shapley_values(
        lambda t: integrate_risk(log_odds(t), options.get("noise", 1)), *cases
    )
    assert dataset.risk.compute_shapley_values(effects, *terms) == pytest.approx(risks, abs=1e-4)


def test_generated_data_matches_its_options():
    dataset = create_dataset(rows=40_000, default_rate=0.1, irrelevant=2, **COMPLEX_OPTIONS)
    correlations = dataset.table.corr()["x1"]
    assert correlations[["x2", "proxy", "z1"]].tolist() == pytest.approx([0.6, 0.9, 0], abs=0.02)
    assert dataset.targets.mean() == pytest.approx(0.1, abs=0.005)
    assert create_dataset(
        interaction_sd=0, nonlinear=0.5
    ).compute_interaction_fraction() == pytest.approx(0)
    pair = create_dataset(rows=10_000, categorical=0, interaction_sd=3)
    main, product = pair.true_model.effects.main_effects, pair.true_model.effects.pair_effects[0, 1]
    assert pair.compute_interaction_fraction() == pytest.approx(
        product**2 / (main @ main + product**2), 0.1
    )


def test_coefficients_have_the_requested_standard_deviations():
    sampled = [
        create_dataset(s, rows=50, continuous=5, categorical=5).true_model.effects
        for s in range(30)
    ]
    assert np.concatenate([e.main_effects for e in sampled]).std() == pytest.approx(2, 0.1)
    products = np.concatenate([e.coefficients[len(e.main_effects) :] for e in sampled])
    assert products.std() == pytest.approx(0.5, 0.05)


def test_true_model_is_monotone_only_with_the_option():
    def violates_direction(seed, monotone):
        dataset = create_dataset(seed, rows=400, monotone=monotone, nonlinear=0.8, interaction_sd=2)
        increased = dataset.table.assign(x2=dataset.table["x2"] + 0.3)
        change = (
            dataset.true_model.effects.compute_scores(dataset.true_model.compute_terms(increased))
            - dataset.log_odds
        )
        return (change * dataset.true_model.directions[1]).min() < -1e-9

    assert not any(violates_direction(seed, 1) for seed in range(10))
    assert any(violates_direction(seed, 0) for seed in range(10))


def test_lasso_satisfies_the_kkt_conditions():
    dataset = create_dataset(rows=3000)
    lasso = fitting.fit_lasso(dataset.true_model.effects, dataset.terms, dataset.targets)
    table, owners = dataset.table.to_numpy(float), lasso.term_features
    pairs = [(a, b) for a, b in np.ndindex(lasso.pair_effects.shape) if owners[a] < owners[b]]
    design = np.column_stack([table, *(table[:, a] * table[:, b] for a, b in pairs)])
    slopes = (dataset.targets - expit(design @ lasso.coefficients + lasso.intercept)) @ design
    is_nonzero = lasso.coefficients != 0
    assert 0 < is_nonzero.sum() < len(is_nonzero)
    assert slopes[is_nonzero] == pytest.approx(2 * np.sign(lasso.coefficients[is_nonzero]), abs=0.1)
    assert np.abs(slopes[~is_nonzero]).max() < 2.1


def compute_expected_metrics(
    values, exact, truth, log_odds_truth, reductions, predictions, true_features
):
    def compute_spearman(first, second):
        return np.array([stats.spearmanr(a, b)[0] for a, b in zip(first, second, strict=True)])

    def find_top_reasons(table):
        return [
            max(range(len(row)), key=row.__getitem__) if max(row) > 0 else None for row in table
        ]

    def compare_top_reasons(first, second):
        both = zip(find_top_reasons(first), find_top_reasons(second), strict=True)
        return np.mean([a == b for a, b in both if b is not None])

    def compute_relative_norm(errors):
        return np.sqrt(np.sum(errors**2) / np.sum(truth**2))

    def get_reductions(table):
        pairs = zip(declined, find_top_reasons(table[declined]), strict=True)
        return np.array([0 if j is None else reductions[i, j] for i, j in pairs])

    declined = pd.Series(predictions).nlargest(len(values) // 4).index.to_numpy()
    rescaling = LinearRegression(fit_intercept=False).fit(values.reshape(-1, 1), truth.ravel())
    return {
        "spearman": compute_spearman(values, truth).mean(),
        "spearman_abs": compute_spearman(abs(values), abs(truth)).mean(),
        "share_high": np.mean(compute_spearman(values, truth).round(6) > 0.8),
        "share_high_abs": np.mean(compute_spearman(abs(values), abs(truth)).round(6) > 0.8),
        "top_reason": compare_top_reasons(values, truth),
        "top_reason_declined": compare_top_reasons(values[declined], truth[declined]),
        "error": compute_relative_norm(values - truth),
        "error_rescaled": compute_relative_norm(rescaling.coef_ * values - truth),
        "model_error": compute_relative_norm(exact - truth),
        "explainer_error": compute_relative_norm(values - exact),
        "spearman_to_model": compute_spearman(values, exact).mean(),
        "top_reason_to_model": compare_top_reasons(values, exact),
        "spearman_log_odds": compute_spearman(values, log_odds_truth).mean(),
        "spearman_abs_log_odds": compute_spearman(abs(values), abs(log_odds_truth)).mean(),
        "idle_share": abs(values)[:, true_features:].sum() / abs(values).sum(),
        "action_helps": np.mean(get_reductions(values) > 0),
        "action_helps_if_true": np.mean(get_reductions(truth) > 0),
        "action_helps_at_random": np.mean(reductions[declined] > 0),
        "action_is_best": np.mean(get_reductions(values) == reductions[declined].max(axis=1)),
        "action_gain": get_reductions(values).mean(),
        "action_best_gain": reductions[declined].max(axis=1).mean(),
        "sampling_error": 0,
    }


@pytest.mark.parametrize("name", ["lasso", "forest", "xgboost", "monotone"])
def test_every_metric_matches_brute_force(name):
    # This seed draws a category of two levels. It is then one column, as shap's path values need.
    options = {**BASE_OPTIONS, "categorical": 1, "proxy": 0.8, "correlation": 0.3}
    settings = create_settings(9, options, [name], ["path", "small_reference"], 20, 110)
    trial, saved = Trial(settings, 0), run_trial(settings, 0)
    dataset, frame = trial.dataset, trial.dataset.table
    assert list(frame) == ["x1", "x2", "c1_2", "proxy"]
    table, targets = frame.to_numpy(float), dataset.targets[1125:]
    rows, reference = table[1125:1145], table[:110]
    log_odds = create_log_odds_oracle(dataset, dataset.true_model.effects)

    def compute_risk(table):
        return integrate_risk(log_odds(table), 1.0)

    def compute_gini(scores):
        ranked = stats.mannwhitneyu(scores[targets == 1], scores[targets == 0])[0]
        return 2 * ranked / targets.sum() / (1 - targets).sum() - 1

    if name == "lasso":
        train = dataset.terms.take(slice(1125)), dataset.targets[:1125]
        predict, values = (
            create_log_odds_oracle(dataset, fitting.fit_lasso(dataset.true_model.effects, *train)),
            {},
        )
    else:
        model = fitting.fit_estimator(name, dataset, slice(1125), trial.seed)

        def predict(table):
            named = pd.DataFrame(table, columns=frame.columns)
            if name == "forest":
                return model.predict_proba(named)[:, 1]
            return model.predict(named, output_margin=True)

        path = shap.TreeExplainer(model).shap_values(frame[1125:1145])
        values = {"path": path[..., 1] if name == "forest" else path}
    exact = values["interventional"] = enumerate_shapley_values(predict, rows, reference)
    values["small_reference"] = enumerate_shapley_values(predict, rows, reference[:100])
    truths = [
        enumerate_shapley_values(f, rows, reference)
        for f in (compute_risk if name == "forest" else log_odds, log_odds)
    ]
    truths = [truth.round(12) for truth in truths]
    reductions = np.zeros(rows.shape)
    for i, j in np.ndindex(len(rows), 3):
        intervened = np.where(np.arange(4) == j, reference, rows[i])
        reductions[i, j] = compute_risk(rows[i : i + 1])[0] - compute_risk(intervened).mean()

    assert saved["parameters"]["true_gini"] == pytest.approx(compute_gini(log_odds(table[1125:])))
    assert saved["parameters"]["signal"] == pytest.approx(log_odds(table).std())
    assert {result["explainer"] for result in saved["results"]} == set(values)
    for result in saved["results"]:
        explainer_values = values[result["explainer"]].round(12)
        expected = compute_expected_metrics(
            explainer_values, exact.round(12), *truths, reductions, predict(rows), 3
        )
        expected |= {"model": name, "explainer": result["explainer"]}
        expected["scale"] = "probability" if name == "forest" else "log-odds"
        assert result == pytest.approx(
            {**expected, "gini": compute_gini(predict(table[1125:]))}, abs=2e-4
        )


def test_custom_classifiers_are_explained_on_a_scale_of_the_truth():
    models = {
        "logit": LogisticRegression(),
        "bayes": GaussianNB(),
        "half": GradientBoostingClassifier(loss="exponential", n_estimators=5),
        "dummy": DummyClassifier(),
        "lasso": "lasso",
    }
    simple = {"continuous": 2, "categorical": 1, "interaction_sd": 0, "noise": 0, "main_sd": 1}
    result = whyso.trials(1, models=models, explainers=["path", "lime"], **simple, **SMALL_OPTIONS)
    frame = result.to_frame().set_index(["model", "explainer"])
    assert not hasattr(models["logit"], "coef_")
    assert frame.loc[("logit", "interventional"), "scale"] == "log-odds"
    assert frame.loc[("half", "interventional"), "scale"] == "probability"
    assert frame.loc[("dummy", "interventional"), ["error", "spearman"]].tolist() == [1, 0]
    assert (frame.loc[["logit", "lasso", "bayes"], "error"] < 0.5).all()
    assert 0 < frame.loc[("lasso", "lime"), "explainer_error"] < 0.3
    assert ("logit", "path") not in frame.index


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "`n` is 0"),
        ({"rows": (5000, 2000)}, "`rows` is"),
        ({"rows": 1500.5}, "an integer"),
        ({"noise": float("nan")}, "`noise` is nan"),
        ({"correlation": "high"}, "`correlation` is 'high'"),
        ({"continuous": 9}, "Keep their sum"),
        ({"default_rate": 0.01}, "minority class"),
        ({"explained_rows": 500}, "has only 300"),
        ({"models": ["forrest"]}, "Did you mean 'forest'"),
        ({"models": [LinearRegression()]}, "no predict_proba"),
        ({"models": [GaussianNB(), GaussianNB()]}, "one name"),
        ({"models": {"forest": GaussianNB()}}, "built-in name"),
        ({"explainers": ["lim"]}, "Did you mean 'lime'"),
        ({"workers": 0}, "`workers` is 0"),
    ],
)
def test_invalid_options_raise_before_a_file_is_created(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        whyso.trials(**{"n": 1, **SMALL_OPTIONS, **options}, save=tmp_path / "run.jsonl")
    assert not list(tmp_path.iterdir())


def test_missing_xgboost_raises_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)  # how Python marks a module as absent
    with pytest.raises(ModuleNotFoundError, match="`pip install xgboost`"):
        whyso.trials(1, **SMALL_OPTIONS)


@pytest.fixture(scope="module")
def synthetic_run():
    """Only noise lowers recovery, and the signal tracks it. Constraints help a monotone truth."""
    rng, first = np.random.default_rng(0), Trials.open(VERSION_1_FILE).to_frame().iloc[0].to_dict()
    trials = []
    for index in range(300):
        noise, monotone = rng.uniform(0, 2), index % 2
        sampled = {"noise": noise, "signal": noise + rng.normal(), "monotone": monotone}
        spearman = 0.95 - 0.1 * noise + rng.normal(0, 0.02)
        gains = {"xgboost": 0, "monotone": (0.02 if monotone else -0.05) + rng.normal(0, 0.01)}
        results = [
            {
                "model": model,
                "spearman": spearman + gain,
                "explainer": explainer,
                "explainer_error": e,
            }
            for model, gain in gains.items()
            for explainer, e in {"interventional": 0, "path": 0.01, "lime": 5}.items()
        ]
        parameters = {**first, **sampled, "trial": index}
        trials.append({"trial": index, "parameters": parameters, "results": results})
    return Trials.from_records(Trials.open(VERSION_1_FILE).settings, trials, None)


def test_tables_agree_with_scipy(synthetic_run):
    frame = synthetic_run.to_frame().query("explainer == 'interventional'")
    free, constrained = (frame[frame["model"] == name] for name in ("xgboost", "monotone"))
    row = synthetic_run.recovery().loc[("xgboost", "interventional", "spearman"), ["low", "high"]]
    assert tuple(row) == pytest.approx(stats.ttest_1samp(free["spearman"], 0).confidence_interval())
    paired = stats.ttest_rel(constrained["spearman"][1::2], free["spearman"][1::2])
    row = synthetic_run.constraints().loc[(1, "spearman"), ["low", "high"]]
    assert tuple(row) == pytest.approx(paired.confidence_interval())
    noise = synthetic_run.conditions().loc["xgboost", "noise"]
    fit, noise_range = (
        stats.linregress(free["noise"], free["spearman"]),
        noise["to"] - noise["from"],
    )
    assert noise["alone"] == pytest.approx(fit.slope * noise_range)
    assert noise["alone_high"] - noise["alone"] == pytest.approx(
        1.97 * fit.stderr * noise_range, 0.15
    )
    assert noise["adjusted_low"] < -0.1 * noise_range < noise["adjusted_high"]


def test_answers_report_only_the_synthetic_trends(synthetic_run):
    text = synthetic_run.answers()
    assert synthetic_run.conditions().loc[("xgboost", "signal"), "alone_high"] < 0
    assert re.search(
        r"For xgboost, recovery falls with noise \([^)]*\)\. It has no clear[^.]*spread",
        text[answers.CONDITIONS],
    )
    assert "did not vary in rows or correlation" in text[answers.CONDITIONS]
    assert "is monotone, they help" in text[answers.CONSTRAINTS]
    assert "need not be monotone, they hurt" in text[answers.CONSTRAINTS]
    assert re.search(r"path-dependent[^.]*\.0%[^.]*less than.*LIME[^.]*more", text[answers.SPLIT])


def replace_columns(trials, **columns):
    return Trials(trials.settings, None, trials.to_frame().assign(**columns))


def test_answers_report_an_interior_peak_and_omit_a_negligible_trend(synthetic_run):
    frame = synthetic_run.to_frame()
    features = 2 + frame["trial"] % 5
    spearman = 0.9 - 0.1 * abs(features - 4) - 0.01 * (features == 2) - 0.001 * frame["noise"]
    text = replace_columns(synthetic_run, features=features, spearman=spearman).answers()[
        answers.CONDITIONS
    ]
    assert "best with 4 (0.90) and worst with 2 (0.69)" in text
    weak_trend = replace_columns(synthetic_run, spearman=0.9 - 0.001 * frame["noise"])
    assert weak_trend.conditions().loc[("xgboost", "noise"), "adjusted_high"] < 0
    assert "falls" not in weak_trend.answers()[answers.CONDITIONS]


def test_derived_conditions_are_not_used_as_covariates(synthetic_run):
    frame = synthetic_run.to_frame()
    true_count, irrelevant = 2 + frame["trial"] % 5, frame["trial"] % 3
    counts = {
        "continuous": true_count,
        "categorical": 0,
        "irrelevant": irrelevant,
        "features": true_count + irrelevant,
    }
    run = replace_columns(
        synthetic_run, **counts, gini=1 - frame["noise"] / 4, spearman=0.5 + 0.05 * true_count
    )
    table = run.conditions().loc["xgboost"]
    assert table.loc[["features", "irrelevant"], "adjusted"].tolist() == pytest.approx([0.2, 0])
    assert np.isnan(table.loc["gini", "adjusted"])
    assert "tie in the true ranking" in run.answers()[answers.RECOVERY]
    assert "tie in the true ranking" not in synthetic_run.answers()[answers.RECOVERY]


def test_forest_answer_includes_the_log_odds_correlation():
    trials = Trials.open(VERSION_1_FILE)
    rows = trials.to_frame().query("model == 'forest' and explainer == 'interventional'")
    (paragraph,) = [
        s for s in trials.answers()[answers.RECOVERY].splitlines() if "probability" in s
    ]
    assert paragraph.startswith("For forest")
    assert (
        f"log-odds, its mean rank correlation is {rows['spearman_log_odds'].mean():.2f}"
        in paragraph
    )


def test_report_and_markdown_contain_the_answers(synthetic_run, tmp_path, monkeypatch, capsys):
    recovery = pd.read_excel(synthetic_run.report(tmp_path / "page.xlsx"), 1, engine="openpyxl")
    np.testing.assert_allclose(recovery["mean"], synthetic_run.recovery()["mean"])
    page = synthetic_run.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(question in page for question in synthetic_run.answers())
    assert page.count("data:image/svg+xml") == 7
    assert_valid_layout(synthetic_run.plot())
    monkeypatch.setattr(sys, "argv", ["trial_findings.py", str(VERSION_1_FILE)])
    runpy.run_path(str(ROOT / "examples" / "trial_findings.py"), run_name="__main__")
    assert "| forest, path | 0." in capsys.readouterr().out


def test_single_trial_report_escapes_model_names(tmp_path):
    result = whyso.trials(1, models={"<b>$x$": LogisticRegression()}, **SMALL_OPTIONS)
    page = result.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x$" in page
    assert "<b>$" not in page + result._repr_html_()
    assert "at least 5 trials" in page
