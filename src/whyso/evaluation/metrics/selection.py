"""Resolving a `metric` argument: a built-in formula, a scikit-learn scorer, or a loss function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.outcomes import EvaluationSet, create_evaluation_set
from whyso.evaluation.metrics.samples import get_scores, split_outputs
from whyso.evaluation.predictions import Predictions, get_estimator_classes
from whyso.models.context import Context
from whyso.stats import metrics
from whyso.text.format import suggest_name


class Formula(NamedTuple):
    """A built-in metric, with the kind of predictions that it requires."""

    label: str
    compute: Callable[..., float]
    requires: Literal["numbers", "quantiles", "probabilities", "ranks", "labels"]
    higher_is_better: bool = False
    takes_sample: bool = False  # an `OutputSample`, instead of `y_true` and predictions


FORMULAS = {
    "log_loss": Formula("log loss", metrics.compute_log_loss, "probabilities"),
    "brier": Formula("Brier score", metrics.compute_brier_score, "probabilities"),
    "auc": Formula("AUC", metrics.compute_auc, "ranks", True),
    "gini": Formula("Gini", metrics.compute_gini, "ranks", True),
    "accuracy": Formula("accuracy", metrics.compute_accuracy, "labels", True),
    "squared_error": Formula("mean squared error", metrics.compute_mse, "numbers"),
    "rmse": Formula("root mean squared error", metrics.compute_rmse, "numbers"),
    "absolute_error": Formula("mean absolute error", metrics.compute_mae, "numbers"),
    "r2": Formula("R²", metrics.compute_r2_score, "numbers", True),
    "deviance": Formula("mean deviance", task_metrics.compute_deviance, "numbers", False, True),
    "pinball_loss": Formula(
        "pinball loss", task_metrics.compute_pinball_loss, "quantiles", False, True
    ),
    "concordance": Formula("concordance", task_metrics.compute_concordance, "numbers", True, True),
    "lorenz_gini": Formula("Lorenz Gini", task_metrics.compute_lorenz_gini, "numbers", True, True),
}
ALIASES = {
    "mse": "squared_error",
    "mae": "absolute_error",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "roc_auc": "auc",
    "neg_mean_squared_error": "squared_error",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "absolute_error",
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric bound to an evaluation set. Only a built-in one is known to be thread-safe."""

    label: str
    higher_is_better: bool
    eval_set: EvaluationSet
    compute: Callable[[EvaluationSet, Predictions], Any]
    is_builtin: bool = False

    def __call__(self, predictions: Predictions) -> float:
        """Return the metric of `predictions` for the evaluation rows, with its usual sign."""
        value = self.compute(self.eval_set, predictions)
        if np.ndim(value) or not isinstance(value, int | float | np.number | np.ndarray):
            raise TypeError(f"`metric` ({self.label}) must return one number for all the rows.")
        if not np.isfinite(value):
            raise ValueError(f"`metric` ({self.label}) is {value} on these rows. Choose another.")
        return float(value)


def resolve_metric(context: Context, metric: str | Callable[..., Any] | None = None) -> Metric:
    """Return the metric for a built-in or scikit-learn name, a scorer, or a loss function.

    The default is the loss of the model's task.
    """
    if metric is None:
        eval_set = create_evaluation_set(context)
        return _bind_formula(FORMULAS[task_metrics.select_default_metric(eval_set)], eval_set)
    if isinstance(metric, str) and (formula := FORMULAS.get(ALIASES.get(metric, metric))):
        eval_set = create_evaluation_set(context, formula.requires not in ("numbers", "quantiles"))
        if formula.requires == "numbers" and eval_set.classes and metric.startswith(("neg_", "r2")):
            return _bind_external(metric, eval_set)  # scikit-learn treats the classes as numbers
        return _bind_formula(formula, eval_set)
    if not (isinstance(metric, str) or callable(metric)):
        raise TypeError(
            f"`metric` is {metric!r}. Pass one name, a scikit-learn scorer, or a function "
            "(outcomes, predictions) -> loss."
        )
    return _bind_external(metric, create_evaluation_set(context))


def _bind_formula(formula: Formula, eval_set: EvaluationSet) -> Metric:
    """Return the built-in metric. Raises ValueError if the model lacks what it requires."""
    is_classifier = eval_set.classes is not None
    # A model without `classes_` has predicted labels only through its probabilities.
    has_labels = eval_set.has_probabilities or get_estimator_classes(eval_set.context) is not None
    is_available = {
        "numbers": not is_classifier,
        "quantiles": not is_classifier and bool(eval_set.task and eval_set.task.quantiles),
        "probabilities": eval_set.has_probabilities,
        "ranks": is_classifier,
        "labels": is_classifier and has_labels,
    }
    if not is_available[formula.requires]:
        requirement = {
            "numbers": "a regression",
            "quantiles": "a quantile objective",
            "probabilities": "probabilities",
        }.get(formula.requires, "classes")
        usable = [name for name, other in FORMULAS.items() if is_available[other.requires]]
        raise ValueError(
            f"`metric` ({formula.label}) needs {requirement}, unlike this model and its outcomes. "
            f"Choose from {', '.join(map(repr, usable))}."
        )
    compute = partial(_evaluate_formula, formula)
    return Metric(formula.label, formula.higher_is_better, eval_set, compute, is_builtin=True)


def _evaluate_formula(formula: Formula, eval_set: EvaluationSet, predictions: Predictions) -> float:
    """Return the formula's mean over the evaluated targets or outputs."""
    y_true, weights, targets = eval_set.y_true, eval_set.weights, eval_set.target_indices
    if formula.requires == "labels":
        return formula.compute(y_true[:, targets], predictions.class_indices[:, targets], weights)
    scores = get_scores(eval_set, predictions)
    if formula.takes_sample:
        values = [formula.compute(sample, weights) for sample in split_outputs(eval_set, scores)]
    else:
        values = [formula.compute(y_true[:, k], scores[k], weights) for k in targets]
    return sum(values) / len(values)


def _bind_external(metric: str | Callable[..., Any], eval_set: EvaluationSet) -> Metric:
    """Return the metric for a scikit-learn name, a scorer or a function."""
    from sklearn.metrics import get_scorer, get_scorer_names

    from whyso.evaluation.metrics import scorers

    if isinstance(metric, str):
        if metric not in get_scorer_names():
            known = [*FORMULAS, *get_scorer_names()]
            raise ValueError(f"There is no `metric` {metric!r}. {suggest_name(metric, known)}")
        return Metric(metric, True, eval_set, partial(scorers.call_scorer, get_scorer(metric)))
    function, options = scorers.unpack_scorer(metric)
    function = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", "<unnamed>")
    if scorers.is_scorer(metric):
        label = "score" if name.startswith("<") else name
        label = label if options.get("greater_is_better", True) else f"negated {label}"
        return Metric(label, True, eval_set, partial(scorers.call_scorer, metric))
    # scikit-learn's naming convention shows which of its functions are scores, and not losses.
    is_sklearn = getattr(function, "__module__", "").startswith("sklearn.")
    is_score = is_sklearn and name.endswith(("_score", "_corrcoef"))
    label = "loss" if name.startswith("<") else name
    return Metric(label, is_score, eval_set, partial(scorers.call_function, metric))
