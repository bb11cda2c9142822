"""Features whose importance and what-if differ, once for each cause."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import whyso
from planted import Case, Fault

ROWS = 1500


def _create_table(seed):
    rng = np.random.default_rng([seed, 7])
    return pd.DataFrame(rng.lognormal(0, 0.4, (ROWS, 3)), columns=["x", "b", "c"]), rng


def _create_case(model, frame, seed):
    return Case(whyso.Explainer(model, frame, seed=seed, threads=1), ("x",))


def create_zero_inflation(seed, size):
    frame, rng = _create_table(seed)
    frame["x"] *= rng.random(ROWS) >= size
    target = frame @ [2, 1, 0.5] + rng.normal(0, 0.3, ROWS)
    return _create_case(LinearRegression().fit(frame, target), frame, seed)


def create_cancelling_slopes(seed, size):
    frame, rng = _create_table(seed)
    frame["sign"] = np.where(rng.permutation(ROWS) < size * ROWS, -1, 1)
    return _create_case(lambda rows: 2 * (rows["x"] - 1) * rows["sign"] + rows["b"], frame, seed)


def create_cancelling_levels(seed, size):
    frame, rng = _create_table(seed)
    frame["x"] = pd.Categorical(rng.choice(["north", "south"], ROWS))
    frame["sign"] = np.where(rng.permutation(ROWS) < size * ROWS, -1, 1)
    return _create_case(lambda rows: (rows["x"] == "north") * rows["sign"] + rows["b"], frame, seed)


def _create_two_clusters(seed, ratio):
    frame, rng = _create_table(seed)
    frame["x"] *= np.where(rng.random(ROWS) < 0.5, ratio, 1)
    return frame


def create_distant_threshold(seed, size):
    frame = _create_two_clusters(seed, size)
    target = (frame["x"] > np.sqrt(size)) + 0.5 * frame["b"]
    tree = DecisionTreeRegressor(max_depth=4, random_state=seed)
    return _create_case(tree.fit(frame, target), frame, seed)


def create_saturation(seed, size):
    def predict(rows):
        return np.tanh(2 * np.log(rows["x"] / np.sqrt(size))) + rows["b"]

    return _create_case(predict, _create_two_clusters(seed, size), seed)


def create_missingness(seed, size):
    frame, rng = _create_table(seed)
    frame["x"] = frame["x"].where(rng.random(ROWS) > 0.3)
    return _create_case(lambda rows: (size * rows["x"]).fillna(-1) + rows["b"], frame, seed)


def create_rare_jump(seed, size):
    """The model jumps at values that only one row has."""
    frame, rng = _create_table(seed)
    frame["x"] = np.append([1.2], rng.random(ROWS - 1))
    return _create_case(lambda rows: size * (rows["x"] > 1.1) + rows["b"] + rows["c"], frame, seed)


OPPOSED, CLUSTER_RATIO = (
    "share of rows with the opposite effect",
    "ratio between two clusters of values",
)
FAULTS = (
    Fault("mostly zeros", "share of zeros", create_zero_inflation, 0, (0.55,), (0.8, 0.92)),
    Fault("effects that cancel", OPPOSED, create_cancelling_slopes, 0, (0.4,), (0.48, 0.5)),
    Fault(
        "effects that cancel, by level", OPPOSED, create_cancelling_levels, 0, (0.4,), (0.49, 0.5)
    ),
    Fault(
        "steps that cross no threshold", CLUSTER_RATIO, create_distant_threshold, 2, (6,), (20, 100)
    ),
    Fault("saturation", CLUSTER_RATIO, create_saturation, 2, (6,), (20, 100)),
    Fault("missing values", "slope where present", create_missingness, 3, (0.3,), (0.05, 0)),
    Fault(
        "rare values", "height of a jump at the largest values", create_rare_jump, 0, (1,), (2, 4)
    ),
)
