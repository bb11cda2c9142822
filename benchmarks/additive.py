"""GLMs, EBMs and scorecards: exact values beside the library's own terms, and response values."""

import warnings
from functools import partial

import numpy as np
import timing
from composite import compare_with_release
from fitted import load_encoded_census

from whyso import Explainer
from whyso.datasets import load_ames, load_census

ROWS = 50_000


def generate_tables():
    yield "Census", *load_census()
    if not timing.is_quick():
        ames, price = load_ames()
        yield "Ames", ames, price > price.median()


def fit_ebm(table, target):
    """Return an EBM with its default terms and bins, but few rounds, and its own terms."""
    from interpret.glassbox import ExplainableBoostingClassifier

    rounds = {"max_rounds": 40, "smoothing_rounds": 10, "interaction_smoothing_rounds": 10}
    model = ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, learning_rate=0.1, **rounds)
    return model.fit(table, target), model.eval_terms, "interpret eval_terms"


def fit_scorecard(table, target):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    model = Scorecard(BinningProcess(list(table)), LogisticRegression())
    return model.fit(table, np.asarray(target, int)), model.score, "optbinning score"


def benchmark_statsmodels(threads):
    import statsmodels.api as sm

    table, target = load_encoded_census()
    table, target = sm.add_constant(table), np.asarray(target, int)
    for name, family in ("logit", sm.families.Binomial()), ("Poisson", sm.families.Poisson()):
        model = sm.GLM(target, table, family).fit()
        name = f"statsmodels {name}, Census, response scale"
        yield compare_with_release(name, model, table, threads, 50, model.predict)


def compare_exact_values(name, explainer, model, peer, peer_name, table):
    rows = table.sample(ROWS, replace=True, random_state=0, ignore_index=True)
    explainer.shap(rows[:1])  # warm-up: loads the kernels, and summarises the reference
    seconds, result = timing.time_call(partial(explainer.shap, rows))
    totals = result.base + result.values.sum(axis=1)
    timing.assert_agreement(f"{name}: the sums and scores", totals, model.decision_function(rows))
    peer_seconds = timing.time_call(partial(peer, rows))[0]
    return timing.create_row(f"{name}, {ROWS:,} rows, exact", seconds, peer_seconds, peer_name, 2)


def run_benchmarks(threads):
    yield from benchmark_statsmodels(threads)
    for table_name, table, target in generate_tables():
        for model_name, fit in (("EBM", fit_ebm), ("Scorecard", fit_scorecard)):
            with warnings.catch_warnings(action="ignore"):
                model, peer, peer_name = fit(table, target)
            name = f"{model_name}, {table_name}, {table.shape[1]} features"
            explainer = Explainer(model, table, threads=threads)
            yield compare_exact_values(name, explainer, model, peer, peer_name, table)
            yield compare_with_release(f"{name}, probability", model, table, threads, 50)
