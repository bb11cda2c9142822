"""Columns that record the outcome. The model never sees them: the check reads the data."""

import numpy as np
import pandas as pd

import whyso
from planted import Case, Fault, sound

ROWS = 3000


def _create_data(seed, kind="booster"):
    frame, score = sound.create_table(seed, ROWS)
    return frame, sound.draw_targets(seed, score, kind), np.random.default_rng([seed, 4])


def _create_case(seed, frame, target, *features):
    explainer = whyso.Explainer(lambda rows: rows["a"], frame, target, seed=seed, threads=1)
    return Case(explainer, features, {"max_rows": 2})


def create_noisy_copy(seed, size):
    frame, target, rng = _create_data(seed)
    frame["leak"] = size * target + rng.normal(size=ROWS)
    return _create_case(seed, frame, target, "leak")


def create_partial_leak(seed, size):
    """Some of one class have amounts beyond all the others'."""
    frame, target, rng = _create_data(seed)
    is_marked = (target == 1) & (rng.random(ROWS) < size)
    frame["leak"] = rng.random(ROWS) + is_marked
    return _create_case(seed, frame, target, "leak")


def create_missingness_leak(seed, size):
    frame, target, rng = _create_data(seed)
    is_marked = (target == 1) & (rng.random(ROWS) < size)
    frame["leak"] = np.where(is_marked if size else frame.index % 5 == 0, np.nan, frame["f"] ** 2)
    return _create_case(seed, frame, target, "leak")


def create_pair_leak(seed, size, others=0):
    """Good loans repay their amount, and some of the bad ones less."""
    frame, target, rng = _create_data(seed)
    frame["amount"] = np.round(1000 * np.exp(rng.normal(size=ROWS)))
    is_short = (target == 1) & (rng.random(ROWS) < size)
    frame["repaid"] = frame["amount"] * np.where(is_short, rng.uniform(0.5, 0.98, ROWS), 1)
    frame = frame.join(pd.DataFrame(rng.normal(size=(ROWS, others))).add_prefix("other "))
    return _create_case(seed, frame, target, "amount", "repaid")


def create_wide_pair_leak(seed, size):
    return create_pair_leak(seed, size, others=40)


def create_continuous_copy(seed, size):
    frame, target, rng = _create_data(seed, "regression")
    standard = (target - target.mean()) / target.std()
    frame["leak"] = np.exp(size * standard + np.sqrt(1 - size**2) * rng.normal(size=ROWS))
    return _create_case(seed, frame, target, "leak")


def create_ratio_leak(seed, size):
    frame, target, rng = _create_data(seed, "regression")
    frame["units"] = np.exp(0.5 * rng.normal(size=ROWS))
    noise = np.sqrt(1 - size**2) * target.std() * rng.normal(size=ROWS)
    frame["rate"] = (target.mean() + size * (target - target.mean()) + noise) / frame["units"]
    return _create_case(seed, frame, target, "rate", "units")


COVERED, CORRELATION = "the share of the class that it marks", "its correlation with the outcome"
FAULTS = [
    Fault("noisy copy", "the classes' distance, in spreads", create_noisy_copy, 1.5, (4,), (5, 10)),
    Fault("part of a class", COVERED, create_partial_leak, 0, (0.25,), (0.35, 0.7)),
    Fault("missingness", COVERED, create_missingness_leak, 0, (0.1,), (0.2, 1)),
    Fault("with a partner", COVERED, create_pair_leak, 0, (0.2,), (0.4, 1)),
    Fault("pair in a wide table", COVERED, create_wide_pair_leak, 0, (0.2,), (0.4, 1)),
    Fault("copied amount", CORRELATION, create_continuous_copy, 0.9, (0.98,), (0.995, 1)),
    Fault("amount per unit", CORRELATION, create_ratio_leak, 0.7, (0.98,), (0.997, 1)),
]
