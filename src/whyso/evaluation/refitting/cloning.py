"""Seeded clones of an estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from whyso.text.format import get_first_line

# A repaired estimator's attribute: a plain list of the indices of its dropped training columns.
DROPPED_ATTRIBUTE = "whyso_dropped_columns"


class RefitError(ValueError):
    """The model cannot be refitted. The message gives the cause and the remedy, for users."""


def is_repaired(estimator: Any) -> bool:
    return DROPPED_ATTRIBUTE in getattr(estimator, "__dict__", ())


def clone_estimator(estimator: Any, seed: int) -> Any:
    """Return an unfitted clone, with `seed` for each `random_state` that is None."""
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise RefitError(
            f"The model ({type(estimator).__name__}) cannot be cloned and refitted. Pass an "
            "estimator with scikit-learn's fit and get_params, such as XGBClassifier."
        )
    clone = _clone_parameter(estimator)
    unseeded = [
        name
        for name, value in clone.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else clone


def _clone_parameter(value: Any) -> Any:
    """Return a clone of an estimator or of a parameter value, for CatBoost too."""
    from sklearn.base import clone

    try:
        return clone(value, safe=False)
    except RuntimeError:  # CatBoost copies its lists, such as `cat_features`, which clone forbids
        if isinstance(value, list | tuple):
            return type(value)(map(_clone_parameter, value))
        parameters = value.get_params(deep=False)
        return type(value)(**{name: _clone_parameter(item) for name, item in parameters.items()})


def fit_clone(
    estimator: Any, fit: Callable[[Any], object], row_count: int, seed: int, threads: int
) -> Any:
    """Return a seeded clone of `estimator`, after `fit(clone)` has run on at most `threads` cores.

    Raises `RefitError`, which names `row_count`, if it cannot be cloned or fitted.
    """
    if is_repaired(estimator) and getattr(estimator, DROPPED_ATTRIBUTE):
        raise RefitError(
            "The model was refitted with `drop`, and a plain clone of it would use those features "
            "again. Pass the original model, and a table without them."
        )
    clone = clone_estimator(estimator, seed)
    try:
        with threadpool_limits(threads):
            fit(clone)
    except Exception as error:  # each library has its own error types
        raise RefitError(
            f"A clone of the model ({type(estimator).__name__}) could not be fitted on "
            f"{row_count:,} rows with fit(X, y) alone: {get_first_line(error)}"
        ) from error
    return clone
