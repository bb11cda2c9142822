"""Boosters fitted to a response that is not monotone, or that opposes `expect`."""

import numpy as np
import pandas as pd
import xgboost

import whyso
from planted import Case, Fault

ROWS = 3000


def _create_case(seed, effect, **options):
    rng = np.random.default_rng([seed, 8])
    frame = pd.DataFrame(rng.uniform(0, 100, (ROWS, 3)), columns=["x", "b", "c"])
    target = effect(frame["x"]) + frame["b"] + 0.5 * frame["c"] + rng.normal(0, 10, ROWS)
    model = xgboost.XGBRegressor(n_estimators=40, max_depth=2, n_jobs=1).fit(frame, target)
    return Case(whyso.Explainer(model, frame, seed=seed, threads=1), ("x",), options)


def create_peak(seed, size):
    """It rises by 60 up to x = 60, and then falls."""
    return _create_case(seed, lambda x: np.interp(x, [0, 60, 100], [0, 60, 60 - size]))


def create_opposite_trend(seed, size):
    return _create_case(seed, lambda x: -size * x / 100, expect={"x": "up"})


def create_contrary_subgroup(seed, size):
    """The response to x falls for the `size` of rows with the lowest b, and rises for the rest."""
    rng = np.random.default_rng([seed, 12])
    frame = pd.DataFrame(rng.uniform(0, 100, (ROWS, 3)), columns=["x", "b", "c"])
    slopes = np.where(frame["b"] < 100 * size, -1, 1)
    target = slopes * (frame["x"] - 50) + 0.5 * frame["c"] + rng.normal(0, 5, ROWS)
    model = xgboost.XGBRegressor(n_estimators=40, max_depth=3, n_jobs=1).fit(frame, target)
    explainer = whyso.Explainer(model, frame, seed=seed, threads=1)
    return Case(explainer, ("x",), {"expect": {"x": "up"}})


FAULTS = (
    Fault("reversal", "fall after a rise of 60", create_peak, -20, (10,), (20, 40)),
    Fault(
        "against expectation",
        "fall where a rise is expected",
        create_opposite_trend,
        -30,
        (3,),
        (10, 30),
    ),
    Fault(
        "contrary subgroup",
        "its share of rows",
        create_contrary_subgroup,
        0,
        (0.005,),
        (0.02, 0.25),
    ),
)
