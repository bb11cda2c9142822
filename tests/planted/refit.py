"""Fits that depend on the rows that they happened to get."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import whyso
from planted import Case, Fault

ROWS = 1200


def create_near_copies(seed, size):
    """Three noisy copies of each of two variables, among which least squares splits the credit."""
    rng = np.random.default_rng([seed, 5])
    latent = rng.normal(size=(ROWS, 3))
    table = latent[:, [0, 0, 0, 1, 1, 1, 2]] + size * rng.normal(size=(ROWS, 7))
    target = table.sum(axis=1) + 3 * rng.normal(size=ROWS)
    return _create_case(LinearRegression(), table, target, seed)


def create_noise_fit(seed, size):
    """A tree on outcomes that are ever more noise."""
    rng = np.random.default_rng([seed, 6])
    table = rng.integers(0, 8, size=(ROWS, 6)).astype(float)
    target = table @ [1, 0.6, 0.3, 0, 0, 0] + size * rng.normal(size=ROWS)
    return _create_case(DecisionTreeRegressor(max_depth=6, random_state=seed), table, target, seed)


def _create_case(model, table, target, seed):
    frame = pd.DataFrame(table).add_prefix("x")
    explainer = whyso.Explainer(model.fit(frame, target), frame, target, seed=seed, threads=1)
    return Case(explainer, options={"refit": True})


FAULTS = (
    Fault("near copies", "noise that tells them apart", create_near_copies, 5, (1,), (0.1, 0.01)),
    Fault(
        "fitted noise", "standard deviation of the noise", create_noise_fit, 0.5, (10,), (40, 100)
    ),
)
