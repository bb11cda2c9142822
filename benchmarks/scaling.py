"""How time and memory grow with rows and shrink with threads, and the cost beside a prediction."""

from functools import partial

import numpy as np
from fitted import fit_booster, load_encoded_census
from shapes import fit_case, make_numeric
from timing import create_row, measure_peak_megabytes, time_call

from whyso import Explainer

ROWS, REPEATS = 100_000, 3
METHODS = {
    "Shapley values": Explainer.shap,
    "PDP": lambda ex: ex.pdp("x0"),
    "ALE": lambda ex: ex.ale("x0"),
    "Permutation importance": lambda ex: ex.permutation_importance(repeats=1),
}


def run_method(method, model, rows, threads):
    return METHODS[method](Explainer(model, *rows, threads=threads))


def run_benchmarks(threads):
    model, (table, _) = fit_booster("XGBoost", threads), load_encoded_census()
    seconds, _ = time_call(lambda: Explainer(model, table, threads=threads).shap())
    predict_seconds, _ = time_call(lambda: model.predict_proba(table))
    yield create_row(
        "Exact Shapley values, Census", seconds, 3 * predict_seconds, "three XGBoost predictions", 1
    )

    model = fit_case("XGBoost, 20 features").model
    small, large = make_numeric(rows=ROWS), make_numeric(rows=10 * ROWS)
    for method in METHODS:
        run_small = partial(run_method, method, model, small, threads)
        run_large = partial(run_method, method, model, large, threads)
        run_serial = partial(run_method, method, model, large, 1)
        # Interleaving the runs spreads any slowdown of the machine over both.
        times = [[time_call(run, 0)[0] for run in (run_large, run_serial)] for _ in range(REPEATS)]
        (seconds, serial_seconds), name = np.median(times, axis=0), f"{method}, a million rows"
        yield create_row(
            name, seconds, 10 * time_call(run_small, 1)[0], "ten times 100,000 rows", 0.8
        )
        megabytes = measure_peak_megabytes(run_large), 10 * measure_peak_megabytes(run_small)
        yield create_row(name, *megabytes, "ten times 100,000 rows", 0.8, "MB")
        yield create_row(name, seconds, serial_seconds, "one thread", 0.85 * threads)
