"""The user's model drifts from the copy that is explained."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from planted import Case, Fault, sound


def create_edited_slope(seed, size):
    frame, score = sound.create_table(seed, 1500)
    frame, model = frame[list("acdef")] / 10 - 5, LogisticRegression()
    explainer = sound.fit_explainer(model, frame, sound.draw_targets(seed, score), seed, 500)
    model.coef_[0, 0] *= 1 + size
    return Case(explainer)


def create_edited_leaf(seed, size):
    """Only the few rows of one leaf are wrong."""
    frame, score = sound.create_table(seed, 1500)
    model = DecisionTreeRegressor(max_depth=5, random_state=seed)
    target = sound.draw_targets(seed, score, "regression")
    explainer = sound.fit_explainer(model, frame[list("abcdef")], target, seed, 500)
    leaf = np.random.default_rng(seed).choice(np.flatnonzero(model.tree_.children_left < 0))
    model.tree_.value[leaf] += size * target.std()
    return Case(explainer)


FAULTS = [
    Fault("edited slope", "its relative change", create_edited_slope, 0, (0.0005,), (0.01, 0.2)),
    Fault(
        "edited leaf",
        "its shift, in the target's spread",
        create_edited_leaf,
        0,
        (0.0005,),
        (0.01, 1),
    ),
]
