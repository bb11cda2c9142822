"""Interventional values of CatBoost models that split on combinations of categories."""

from functools import partial

import numpy as np
from peers import SHAP_REFERENCE_ROWS, get_native_contributions
from shapes import ROWS, create_catboost, fit_case, make_categorical
from timing import assert_agreement, create_limit_row, create_row, time_call

from whyso import Explainer
from whyso.datasets import load_census

MAX_SECONDS = 1.45  # for the "CatBoost, categories" shape
PEER_ROWS = 200  # CatBoost's time is extrapolated from these


def time_values(model, table, threads, method="interventional"):
    """Return the seconds to explain all of `table` against itself, with a new Explainer."""
    Explainer(model, table[:300], threads=threads).shap(method=method)  # warm-up: loads the kernels
    seconds, result = time_call(
        lambda: Explainer(model, table, threads=threads).shap(method=method), min_seconds=1
    )
    if not result.exact:
        raise AssertionError(f"The values of method={method!r} were sampled")
    scores = model.predict(table, prediction_type="RawFormulaVal")
    assert_agreement("The sums and the scores", result.base + result.values.sum(axis=1), scores)
    return seconds


def estimate_peer_seconds(model, table):
    """Return CatBoost's seconds for all rows, from its setup time and its time for each row."""
    explain = partial(get_native_contributions, model, reference=table)
    first, more = (time_call(partial(explain, table[:n]), 0)[0] for n in (1, 1 + PEER_ROWS))
    return first + (more - first) * (len(table) - 1) / PEER_ROWS


def benchmark_model(name, model, table, threads, max_seconds=None):
    title, seconds = f"{name}, {len(table):,} rows, exact", time_values(model, table, threads)
    if max_seconds:
        yield create_limit_row(title, seconds, max_seconds)
    peer_name = f"CatBoost, {SHAP_REFERENCE_ROWS} reference rows"
    yield create_row(title, seconds, estimate_peer_seconds(model, table), peer_name, 5)
    path_seconds = time_values(model, table, threads, "path")
    yield create_row(title, seconds, path_seconds, "whyso's path-dependent values", None)


def benchmark_single_row(model, table, threads):
    explainer, rows = Explainer(model, table, threads=threads), iter(range(len(table)))
    for _ in range(3):  # the third call caches lookup tables
        explainer.shap(table[:1])
    seconds = time_call(lambda: explainer.shap(table.iloc[[next(rows)]]), 0.5)[0]
    peer_seconds = time_call(lambda: get_native_contributions(model, table[:1], table), 0.5)[0]
    peer_name = f"CatBoost, {SHAP_REFERENCE_ROWS} reference rows"
    return create_row("Three categories, one row at a time", seconds, peer_seconds, peer_name, 1)


def fit_on_categories(table, target):
    """Return a model of `table`, and the table with a label for missing categories."""
    categories = list(table.select_dtypes(exclude="number"))
    table = table.assign(**{name: table[name].astype(object).fillna("?") for name in categories})
    return create_catboost(cat_features=categories).fit(table, np.asarray(target)), table


def run_benchmarks(threads):
    model, table, _ = fit_case("CatBoost, categories")
    yield from benchmark_model("Three categories", model, table, threads, MAX_SECONDS)
    yield benchmark_single_row(model, table, threads)
    census = (data[:ROWS] for data in load_census())
    yield from benchmark_model("Census", *fit_on_categories(*census), threads)
    many_levels = fit_on_categories(*make_categorical([3000, 1000, 50]))
    yield from benchmark_model("3,000 levels", *many_levels, threads)
