"""What differs between the supported releases of scikit-learn, which is imported only on use."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.runtime.version import parse_version


@cache
def is_older_than(*version: int) -> bool:
    """Return whether the installed scikit-learn precedes `version`."""
    return parse_version(import_module("sklearn").__version__) < version


def supports_nan(estimator: Any) -> bool:
    if is_older_than(1, 6):
        return bool(estimator._get_tags()["allow_nan"])
    return bool(estimator.__sklearn_tags__().input_tags.allow_nan)


def forest_supports_nan(forest: Any, tree: Any) -> bool:
    """Return whether `forest` accepts NaN: as its `tree` does, but never before 1.4."""
    return supports_nan(forest if is_older_than(1, 4) else tree)


def has_estimator_type(model: Any) -> bool:
    """Return whether `is_classifier` and `is_regressor` can be called on `model`."""
    return hasattr(model, "_estimator_type" if is_older_than(1, 6) else "__sklearn_tags__")


def read_class_fractions(tree: Any) -> Floats:
    """Return a classifier's (nodes, targets, classes) fractions, stored as counts before 1.4."""
    values: Floats = tree.tree_.value
    if not is_older_than(1, 4):
        return values
    totals = values.sum(axis=2, keepdims=True)
    return values / np.where(totals == 0, 1, totals)


def get_link_name(model: Any) -> str:
    """Return the class name of a booster's link. GradientBoosting has link objects from 1.4."""
    if hasattr(model._loss, "link"):
        return type(model._loss.link).__name__
    if not hasattr(model, "classes_"):
        return "IdentityLink"
    if model.loss == "exponential":
        return "HalfLogitLink"
    return "LogitLink" if model.n_classes_ == 2 else "MultinomialLogit"


def get_boosting_score_count(model: Any) -> int:
    """Return the number of raw scores that a GradientBoosting model allocates."""
    return int(model._loss.K if is_older_than(1, 4) else model.n_trees_per_iteration_)


def takes_raw_categories() -> bool:
    """Return whether HistGradientBoosting takes a category as its own code, as before 1.4."""
    return is_older_than(1, 4)


def order_columns(is_categorical: Bools) -> Ints:
    """Return HistGradientBoosting's inputs in its trees' order: categorical first, from 1.4."""
    if takes_raw_categories():
        return np.arange(len(is_categorical))
    return np.argsort(~is_categorical, kind="stable")


def get_class_strategy(model: Any) -> str:
    """Return "ovr" or "multinomial" if a linear classifier's parameters select one of them."""
    strategy = str(getattr(model, "multi_class", "auto"))  # a parameter before 1.8
    solvers = ("liblinear", "newton-cholesky") if is_older_than(1, 6) else ("liblinear",)
    is_implied = strategy != "multinomial" and getattr(model, "solver", None) in solvers
    return "ovr" if is_implied else strategy


def compute_votes(model: Any, tree: Any, weight: float) -> Floats:
    """Return what each node of an AdaBoost member adds to each class's score (nodes, classes)."""
    class_count, fractions = len(model.classes_), read_class_fractions(tree)[:, 0]
    if getattr(model, "algorithm", None) == "SAMME.R":  # the default before 1.6
        logarithms = np.log(np.maximum(fractions, np.finfo(np.float64).eps))
        return (class_count - 1) * (logarithms - logarithms.mean(axis=1, keepdims=True))
    is_chosen = tree.classes_[fractions.argmax(axis=1), np.newaxis] == model.classes_
    penalty = 0 if is_older_than(1, 3, 1) else -1 / max(class_count - 1, 1)
    return weight * np.where(is_chosen, 1.0, penalty)


def calibrates_logits() -> bool:
    """Return whether calibrators, except the isotonic, take logits, as from 1.10."""
    return hasattr(import_module("sklearn.calibration"), "_ensure_logits")
