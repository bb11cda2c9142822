"""Models on which one method disagrees with the others."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import whyso
from planted import Case, Fault

ROWS = 2000


def _create_table(seed):
    rng = np.random.default_rng([seed, 9])
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=["x", "z", "b", "c"])
    return frame, rng.normal(0, 0.5, ROWS)


def create_interaction(seed, size):
    """A product of centred features, which averages out of ALE."""

    def predict(rows):
        return size * rows["x"] * rows["z"] + rows["b"] + 0.6 * rows["c"]

    frame, noise = _create_table(seed)
    explainer = whyso.Explainer(
        predict, frame[:500], (predict(frame) + noise)[:500], seed=seed, threads=1
    )
    return Case(explainer, ("x", "z"), {"max_rows": 100})


def create_stale_feature(seed, size):
    """A feature that predicted in training, and has lost a share of that in the holdout."""
    frame, noise = _create_table(seed)
    is_later = np.arange(ROWS) >= ROWS // 2
    target = (1 - size * is_later) * frame["x"] + 0.7 * frame["b"] + 0.5 * frame["c"] + noise
    train, holdout = ((frame[rows], target[rows]) for rows in (~is_later, is_later))
    model = LinearRegression().fit(*train)
    return Case(whyso.Explainer(model, *train, holdout=holdout, seed=seed, threads=1), ("x",))


FAULTS = (
    Fault("pure interaction", "weight of the product", create_interaction, 0, (0.4,), (1, 2)),
    Fault(
        "stale feature",
        "share of its effect that is gone",
        create_stale_feature,
        0,
        (0.6,),
        (0.9, 1),
    ),
)
