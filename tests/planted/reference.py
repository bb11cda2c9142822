"""A sound model explained against too few reference rows."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import whyso
from planted import Case, Fault


def fit_linear_model(seed, row_count):
    """Fit ten features with similar slopes. Return the model, and `row_count` unseen rows."""
    rng = np.random.default_rng([seed, 3])
    frame = pd.DataFrame(rng.normal(size=(500 + row_count, 10)), columns=list("abcdefghij"))
    target = frame @ np.linspace(1, 0.6, 10) + rng.normal(size=len(frame))
    return LinearRegression().fit(frame[:500], target[:500]), frame[500:]


def create_small_reference(seed, size):
    return Case(whyso.Explainer(*fit_linear_model(seed, size), seed=seed, threads=1))


def create_uneven_weights(seed, size):
    weights = np.where(np.arange(2000) < size, 1, 1e-5)
    return Case(
        whyso.Explainer(*fit_linear_model(seed, 2000), weights=weights, seed=seed, threads=1)
    )


FAULTS = (
    Fault(
        "small reference", "rows in the reference", create_small_reference, 2000, (50,), (20, 10)
    ),
    Fault(
        "lopsided weights",
        "rows that hold the weight",
        create_uneven_weights,
        2000,
        (100,),
        (20, 10),
    ),
)
