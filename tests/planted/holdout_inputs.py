"""Holdouts in which a column is missing, zeroed, in another unit, or swapped with another."""

from functools import partial

import numpy as np

import whyso
from planted import Case, Fault, sound

ROWS, HOLDOUT_ROWS = 1500, 500


def predict_score(rows):
    """`c` and `d` have one distribution, and `f` is ignored."""
    return (rows["a"] + rows["c"] - rows["d"]).fillna(50) + rows["b"].fillna(1000) / 50


def create_case(change, features, seed, size):
    """`change` gives the new columns, for a fraction `size` of the holdout's rows."""
    frame, _ = sound.create_table(seed, ROWS)
    frame["e"] = frame["c"] + 0.5 * frame["e"]
    target, holdout = predict_score(frame), frame[-HOLDOUT_ROWS:]
    is_changed = np.random.default_rng([seed, 5]).random(HOLDOUT_ROWS) < size
    columns = {name: holdout[name].mask(is_changed, new) for name, new in change(holdout).items()}
    options = {"holdout": (holdout.assign(**columns), target[-HOLDOUT_ROWS:]), "threads": 1}
    return Case(whyso.Explainer(predict_score, frame[:-HOLDOUT_ROWS], **options), features)


def _create_fault(name, change, features, slight, material):
    build = partial(create_case, change, features)
    return Fault(name, "its share of rows", build, 0, (slight,), (material, 1))


FAULTS = [
    _create_fault("missing", lambda rows: {"a": np.nan}, ("a",), 0.2, 0.6),
    _create_fault("zeroed", lambda rows: {"a": 0.0}, ("a",), 0.2, 0.6),
    _create_fault("in thousands", lambda rows: {"b": rows["b"] / 1000}, ("b",), 0.05, 0.3),
    _create_fault("swapped", lambda rows: {"c": rows["d"], "d": rows["c"]}, ("c", "d"), 0.5, 0.9),
]
