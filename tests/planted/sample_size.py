"""Too few rows to rank features whose effects are close, or rare and large."""

import numpy as np
from sklearn.linear_model import LinearRegression

import whyso
from planted import Case, Fault
from planted.reference import create_small_reference


def create_rare_effect(seed, size):
    """A flag in `size` of 2,000 rows, which counts as much overall as the other top feature."""
    rng = np.random.default_rng([seed, 4])
    table = rng.normal(size=(2000, 4))
    table[:, 0] = rng.permutation(2000) < size
    fraction = size / 2000
    slopes = [0.8 / (2 * fraction * (1 - fraction)), 1, 0.5, 0.2]
    model = LinearRegression().fit(table, table @ slopes + rng.normal(0, 0.5, 2000))
    return Case(whyso.Explainer(model, table, seed=seed, threads=1), ("x0",))


FAULTS = (
    Fault("few rows", "rows", create_small_reference, 2000, (300,), (100, 30)),
    Fault("rare effect", "rows of 2,000 with the flag", create_rare_effect, 500, (40,), (15, 5)),
)
