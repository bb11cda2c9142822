"""Reasons for a million Census rows, beside their Shapley values; and for one row."""

from functools import partial

import fitted
import numpy as np
import timing
from sklearn.base import clone

from whyso import Explainer

ROWS = 1_000_000
RESAMPLES = 20
SINGLE_ROWS = 300


def run_benchmarks(threads):
    table, target = fitted.load_encoded_census()
    model = fitted.fit_booster("XGBoost", threads)
    explainer = Explainer(model, table, threads=threads)
    rows = table.sample(ROWS, replace=True, random_state=0, ignore_index=True)

    def compute_reasons(rows, cutoff, resamples=0):
        return explainer.reasons(rows, adverse=0, cutoff=cutoff, resamples=resamples).to_frame()

    compute_reasons(rows[:2000], 0.5)  # warm-up: loads the kernels
    shapley_seconds, values = timing.time_call(lambda: explainer.shap(rows).values)
    for cutoff in 0.5, 0.001:
        seconds, frame = timing.time_call(lambda cutoff=cutoff: compute_reasons(rows, cutoff))
        first = frame[(frame["rank"] == 1) & ~frame.fallback]
        if not np.allclose(first.contribution, -values[first.position].min(axis=1)):
            raise AssertionError("The first reasons are not the most adverse Shapley values")
        name = f"Reasons for {ROWS:,} rows, {(frame['rank'] == 1).sum() / ROWS:.0%} declined"
        yield timing.create_row(name, seconds, shapley_seconds, "their Shapley values", 0.5)
        if cutoff == 0.5:
            total_seconds = timing.time_call(lambda: compute_reasons(rows, 0.5, RESAMPLES))[0]
            name, peer = f"Their stability, from {RESAMPLES} resamples", "their Shapley values"
            yield timing.create_row(name, total_seconds - seconds, shapley_seconds, peer, 1 / 3)
    for library in "XGBoost", "LightGBM":
        model = fitted.fit_booster(library, threads)
        yield from time_single_rows(f"{library}, a frame", model, table, threads)
        array = np.ascontiguousarray(table)
        model = clone(model).fit(array, target)
        yield from time_single_rows(f"{library}, an array", model, array, threads)


def time_single_rows(title, model, table, threads):
    """Yield the median and the mean time of default reasons for one declined row."""
    explainer = Explainer(model, table, threads=threads)
    declined = np.flatnonzero(model.predict_proba(table[:1000])[:, 0] >= 0.5)[:SINGLE_ROWS]
    calls = partial(explainer.reasons, adverse=0, cutoff=0.5), model.predict_proba
    for start in range(1000, 1100, 10):  # warm-up: builds what later calls share
        calls[0](table[start : start + 10])
    rows = [table[index : index + 1] for index in declined]
    seconds = np.array([[timing.time_call(partial(f, row), 0)[0] for f in calls] for row in rows])
    for label, average in ("median", np.median), ("mean", np.mean):
        name = f"Reasons and stability for one row, {title}, {label}"
        yield timing.create_row(name, *average(seconds, axis=0), "its predict_proba", 0.5)
