"""A table whose true effects are not monotone, and checks by the libraries' own predictions."""

import numpy as np
import pandas as pd

from whyso.diagnostics.repair import refit_with_constraints
from whyso.models.building import build_context

ROW_COUNT = 400
EXPECT = {"income": "up", "debt": "down"}
NUMBERS = ["age", "income", "debt", "tenure"]


def create_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0.1, 4, (ROW_COUNT, 4)), columns=NUMBERS)
    frame.insert(2, "region", pd.Categorical(rng.choice(["north", "south", "west"], ROW_COUNT)))
    score = frame.income + 1.5 * np.sin(4 * frame.income) - frame.debt + np.sin(5 * frame.debt)
    score += (frame.age - 2) * (frame.tenure - 2) * (1 + (frame.region == "west")) + frame.age - 2
    score += 2.0 * (frame.region == "south") - 0.7
    return frame, score.to_numpy() + rng.normal(0, 0.5, ROW_COUNT)


FRAME, SCORE = create_table()
LABELS = (SCORE > 0).astype(int)
NUMERIC = FRAME[NUMBERS]


def repair_model(model, frame, target, *constraints, parameters=None, **options):
    """Return the refitted estimator."""
    context = build_context(model, frame, target, threads=1, **options)
    return refit_with_constraints(context, *constraints, parameters=parameters).model.estimator


def predict_output(model, frame):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(frame)[:, 1]
    return model.predict(frame)


def compute_grid_steps(model, frame, name, predict=predict_output):
    """Return the change between adjacent grid values of a column (rows × steps)."""
    grid = np.linspace(0.05, 4.5, 90)
    rows = frame.iloc[np.repeat(np.arange(25), len(grid))].assign(**{name: np.tile(grid, 25)})
    return np.diff(np.reshape(predict(model, rows), (25, len(grid))))


def assert_directions(model, frame, expect=EXPECT, predict=predict_output):
    for name, direction in expect.items():
        steps = compute_grid_steps(model, frame, name, predict) * (1 if direction == "up" else -1)
        assert steps.min() >= -1e-6, name
        assert steps.max() > 1e-4, name  # a constraint with the wrong sign would flatten it


def assert_ignored(model, frame, name, predict=predict_output):
    shuffled = frame.assign(**{name: frame[name].array[::-1]})
    np.testing.assert_array_equal(predict(model, frame), predict(model, shuffled))
