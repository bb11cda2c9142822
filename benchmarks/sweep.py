"""Shapley values on many shapes of table and model, each beside its fastest peer."""

from functools import partial

import catboost
import lightgbm
import numpy as np
import peers
import polars
from shapes import CASES, fit_case, make_numeric
from timing import assert_agreement, compute_relative_error, create_row, time_call

from whyso import Explainer

DEFAULT_CASE = "XGBoost, 20 features"
MIN_SECONDS = 0.7
TIMEOUT_FACTOR = 12  # Woodelf is stopped at this many times whyso's time


def time_after_warm_up(function):
    function()  # it may compile kernels
    return time_call(function, MIN_SECONDS)[0]


def iter_peers(model, table, method):
    """Yield the name and the function of rows of each candidate for fastest peer but Woodelf."""
    if method == "path":
        if not peers.has_native_contributions(model):
            yield "shap", lambda rows: peers.create_shap_explainer(model)(rows)
            return
        yield "its own library", partial(peers.get_native_contributions, model)
        if isinstance(model, lightgbm.LGBMModel) and not peers.has_categories(model, table):
            yield "shap", lambda rows: peers.create_shap_explainer(model, training_rows=table)(rows)
    elif not peers.has_categories(model, table):
        create_explainer = partial(peers.create_shap_explainer, model, table)
        yield "shap, 100 reference rows", lambda rows: create_explainer()(rows)
    elif isinstance(model, catboost.CatBoost):
        explain = partial(peers.get_native_contributions, model, reference=table)
        yield "its own library, 100 reference rows", explain
    else:
        explain = peers.create_permutation_explainer(model, table)
        yield "shap's permutations, 100 reference rows", explain


def is_woodelf_additive(model, table):
    """Return whether Woodelf's values sum as whyso's do.

    It refuses some models, explains one class of several, and misreads CatBoost's categories.
    """
    reference, rows = table[:50], table[:5]
    try:
        peer_values = time_call(lambda: np.asarray(peers.run_woodelf(model, reference, rows)), 0)[1]
    except (ValueError, AttributeError, TypeError, AssertionError):
        return False
    values = Explainer(model, reference).shap(rows).values
    return (
        values.ndim == 2
        and compute_relative_error(peer_values.sum(axis=1), values.sum(axis=1)) < 0.05
    )


def time_fastest_peer(model, table, rows, method, whyso_seconds):
    """Return the name and the seconds of the fastest peer."""
    times = {name: peers.estimate_seconds(f, rows) for name, f in iter_peers(model, table, method)}
    name = min(times, key=times.get)
    timeout = min(TIMEOUT_FACTOR * whyso_seconds, times[name])
    reference = table if method == "interventional" else None
    # Checking takes it minutes on deep trees, where it is stopped in any case.
    needs_check = peers.has_categories(model, table) or len(getattr(model, "classes_", [])) > 2
    if hasattr(model, "coef_") or (needs_check and not is_woodelf_additive(model, table)):
        return name, times[name]
    final, inputs = peers.split_final_step(model, rows)
    reference = None if reference is None else peers.split_final_step(model, reference)[1]
    try:
        with peers.enforce_timeout(timeout):
            times["Woodelf"] = time_call(lambda: peers.run_woodelf(final, reference, inputs), 0)[0]
    except TimeoutError:
        times["Woodelf, stopped"] = 1.001 * timeout
    except (ValueError, AttributeError, TypeError, AssertionError):
        pass  # it refuses the table
    return min(times.items(), key=lambda item: item[1])


def check_native_contributions(model, table, threads):
    if peers.has_native_contributions(model) and not hasattr(model, "steps"):
        values = Explainer(model, table, threads=threads).shap(table[:300], method="path").values
        expected = peers.get_native_contributions(model, table[:300])
        assert_agreement(f"whyso and {type(model).__name__}", expected, values, 1e-3)


def benchmark_case(
    title, model, table, rows, method, threads, target_ratio, convert=lambda frame: frame
):
    reference, explained_rows = convert(table), None if rows is table else convert(rows)

    def run_whyso():
        return Explainer(model, reference, threads=threads).shap(explained_rows, method=method)

    seconds = time_after_warm_up(run_whyso)
    name, peer_seconds = time_fastest_peer(model, table, rows, method, seconds)
    return create_row(f"{title}, {method}", seconds, peer_seconds, name, target_ratio)


def benchmark_small_batches(row_count, threads):
    """Yield results for `row_count` rows, after both sides have loaded the model."""
    for name in (
        DEFAULT_CASE,
        "LightGBM, 255 leaves",
        "CatBoost, numbers",
        "XGBoost, 1,000 features",
    ):
        model, table, _ = fit_case(name)
        rows, explainer = table[:row_count], Explainer(model, table, threads=threads)
        whyso_seconds, _ = time_call(partial(explainer.shap, rows, method="path"), MIN_SECONDS)
        peer_seconds, _ = time_call(
            partial(peers.get_native_contributions, model, rows), MIN_SECONDS
        )
        yield create_row(
            f"{name}, {row_count} at a time, path",
            whyso_seconds,
            peer_seconds,
            "its own library",
            1,
        )


def run_benchmarks(threads):
    for name in CASES:
        model, table, _ = fit_case(name)
        check_native_contributions(model, table, threads)
        is_tree = not hasattr(model, "coef_")
        target_ratio = 5 if is_tree and table.shape[0] >= 10_000 else 1
        for method in ["path"] * is_tree + ["interventional"]:
            yield benchmark_case(name, model, table, table, method, threads, target_ratio)

    model, table, _ = fit_case(DEFAULT_CASE)
    for name, convert in ("polars", polars.from_pandas), ("an array", np.ascontiguousarray):
        yield benchmark_case(
            f"{DEFAULT_CASE}, {name}", model, table, table, "interventional", threads, 5, convert
        )
    for row_count in 1, 100:
        yield from benchmark_small_batches(row_count, threads)
        for method in "path", "interventional":
            title = f"{DEFAULT_CASE}, first call, {row_count} of the rows"
            rows, ratio = table[:row_count], 0.5 if (row_count, method) == (1, "path") else 1
            yield benchmark_case(title, model, table, rows, method, threads, ratio)
    large_table, _ = make_numeric(rows=1_000_000)
    yield benchmark_case(
        f"{DEFAULT_CASE}, a million rows", model, table, large_table, "interventional", threads, 5
    )
