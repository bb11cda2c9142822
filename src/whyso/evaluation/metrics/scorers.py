"""Calling external metrics: scikit-learn scorers, and functions of targets and predictions."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from whyso.data.arrays import Array
from whyso.evaluation.metrics.outcomes import EvaluationSet, squeeze_column
from whyso.evaluation.predictions import Predictions
from whyso.stats.ranking import round_predictions


def is_scorer(metric: Any) -> bool:
    """Return whether `metric` is called as `(estimator, X, y)`, and not as `(y_true, y_pred)`."""
    return list(signature(metric).parameters)[:1] == ["estimator"]


def unpack_scorer(metric: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return the function and options from which `make_scorer` built `metric`, or `(metric, {})`.

    scikit-learn has no public accessor for these, so this module reads private attributes.
    """
    if not hasattr(metric, "_score_func"):
        return metric, {}
    return metric._score_func, {"greater_is_better": metric._sign > 0} | metric._kwargs


def _set_positive_label(scorer: Any, label: Any) -> Any:
    """Return a copy of a scorer from `make_scorer`, with `label` as its `pos_label`."""
    scorer = copy(scorer)
    scorer._kwargs = scorer._kwargs | {"pos_label": label}
    return scorer


def call_scorer(
    scorer: Callable[..., Any], eval_set: EvaluationSet, predictions: Predictions
) -> Any:
    """Return the scorer's value. One from `make_scorer` reuses `predictions`; others predict."""
    weighting = _create_weight_argument(scorer, eval_set)
    function, options = unpack_scorer(scorer)
    if function is not scorer:
        if _needs_positive_label(function, options, eval_set):
            explained_class = eval_set.context.model.outputs.names[0]
            scorer = _set_positive_label(scorer, explained_class)
        estimator = (_Regressor if eval_set.classes is None else _Classifier)(eval_set, predictions)
        return scorer(estimator, None, eval_set.sklearn_targets, **weighting)
    model = predictions.context.model
    if not model.predictor.is_estimator_output:
        raise ValueError(
            "`metric` calls the estimator itself, which leaves out `offset` and `exposure`. Pass "
            "a function (outcomes, predictions), or a scorer from sklearn.metrics.make_scorer."
        )
    inputs = model.to_estimator_input(predictions.get_rows())
    target = model.to_estimator_target(eval_set.sklearn_targets)
    return scorer(model.estimator, inputs, target, **weighting)


def _needs_positive_label(function: Any, options: dict[str, Any], eval_set: EvaluationSet) -> bool:
    """Return whether a binary scorer, such as recall, takes a `pos_label` that is not yet set."""
    classes, has_labels = eval_set.classes, eval_set.context.model.classes is not None
    is_binary = classes is not None and len(classes) == 1 and len(classes[0]) == 2
    is_unset = "pos_label" in signature(function).parameters and "pos_label" not in options
    return is_binary and has_labels and is_unset and options.get("average", "binary") == "binary"


def call_function(
    function: Callable[..., Any], eval_set: EvaluationSet, predictions: Predictions
) -> Any:
    """Return `function(y_true, y_pred)`, with probabilities as `y_pred` if the model has them."""
    if eval_set.classes is None:
        y_pred = _Regressor(eval_set, predictions).predict(None)
    elif eval_set.has_probabilities:
        y_pred = _Classifier(eval_set, predictions).predict_proba(None)
        if len(eval_set.target_indices) == 1 and y_pred.shape[1] == 2:
            y_pred = y_pred[:, 1]
    else:
        y_pred = _Classifier(eval_set, predictions).predict(None)
    weighting = _create_weight_argument(function, eval_set)
    try:
        return function(eval_set.sklearn_targets.copy(), y_pred, **weighting)
    except (TypeError, ValueError) as error:
        error.add_note(
            "A `metric` function is called as (outcomes, predictions), with a classifier's "
            "probabilities. For one that takes labels, pass sklearn.metrics.make_scorer(function)."
        )
        raise


def _create_weight_argument(metric: Any, eval_set: EvaluationSet) -> dict[str, Any]:
    """Return the `sample_weight` keyword argument, with mean 1; empty for equal weights."""
    if not eval_set.is_weighted:
        return {}
    if "sample_weight" not in signature(unpack_scorer(metric)[0]).parameters:
        raise ValueError(
            "The rows have `weights`, but `metric` takes no `sample_weight`. Give it that "
            "argument, or choose another metric."
        )
    return {"sample_weight": eval_set.weights * len(eval_set.weights)}


class _PrecomputedEstimator(BaseEstimator):
    """An estimator whose methods ignore their input, and return the given `predictions`."""

    def __init__(self, eval_set: EvaluationSet, predictions: Predictions) -> None:
        self.eval_set, self.predictions = eval_set, predictions

    def __repr__(self) -> str:
        return self.predictions.context.model.name


class _Regressor(RegressorMixin, _PrecomputedEstimator):
    def predict(self, rows: None) -> Array:
        responses = self.predictions.responses[:, self.eval_set.target_indices]
        return squeeze_column(round_predictions(responses))


def _has_margins(estimator: _PrecomputedEstimator) -> bool:
    return hasattr(estimator.predictions.context.model.estimator, "decision_function")


class _Classifier(ClassifierMixin, _PrecomputedEstimator):
    @property
    def classes_(self) -> Array:
        classes, targets = self.eval_set.classes, self.eval_set.target_indices
        assert classes is not None
        if len(targets) == 1:
            return np.array(classes[targets[0]])
        return np.tile([0, 1], (len(targets), 1))  # scikit-learn reads this as multilabel

    def predict(self, rows: None) -> Array:
        return self.eval_set.decode_classes(self.predictions.class_indices)

    @available_if(lambda self: self.eval_set.has_probabilities)
    def predict_proba(self, rows: None) -> Array:
        targets = self.eval_set.target_indices
        by_target = [round_predictions(self.predictions.probabilities[k]) for k in targets]
        return by_target[0] if len(targets) == 1 else np.column_stack([p[:, 1] for p in by_target])

    @available_if(_has_margins)
    def decision_function(self, rows: None) -> Array:
        margins, targets = round_predictions(self.predictions.margins), self.eval_set.target_indices
        return squeeze_column(margins[:, targets] if self.eval_set.y_true.shape[1] > 1 else margins)
