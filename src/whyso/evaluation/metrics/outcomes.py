"""The rows on which a model is evaluated, with their targets matched to its outputs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats, Ints
from whyso.evaluation.predictions import Classes, Predictions, get_target_classes
from whyso.models.adapters.class_labels import are_class_indices
from whyso.models.context import Context, mark_known_outcomes
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.models.tasks import Task
from whyso.stats.metrics import ComparablePairs, compute_ranks
from whyso.text.format import format_list

_TIMES_HINT = (
    "Pass one column of survival times that is negative where censored, two columns of lower and "
    "upper bounds, or a column of times and a boolean column that marks events."
)


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The evaluation rows, with their targets and weights.

    Attributes:
        context: The deployed model's context.
        predictor: Predicts the rows.
        weights: Of the rows; they sum to 1.
        y_true: The targets (rows × targets): numbers, or indices in `classes`.
        classes: Each target's classes; None for numeric targets.
        target_indices: The evaluated targets: all, unless `output` selects one of several.
        has_probabilities: Whether the responses are class probabilities.
        on_holdout: Whether the rows are the holdout, and not the reference.
        task: The task, with the parameters that its metrics need.
        exposure: The factor in each row's prediction, if the model has one.
        event_bounds: For survival, each time's bounds (rows × 2); the upper is inf if censored.
    """

    context: Context
    predictor: PerturbationPredictor
    weights: Floats
    y_true: Array
    classes: Classes | None
    target_indices: Ints
    has_probabilities: bool
    on_holdout: bool
    task: Task | None = None
    exposure: Floats | None = None
    event_bounds: Floats | None = None

    @property
    def variance_power(self) -> float:
        """The Tweedie power of the deviance that fits the task; 0 is squared error."""
        return self.task.variance_power if self.task else 0.0

    @property
    def predicts_mean(self) -> bool:
        """Whether the predictions are known to estimate the targets' means or probabilities."""
        if self.task is None:
            return self.has_probabilities or self.exposure is not None
        return self.task.predicts_mean and (self.classes is None or self.has_probabilities)

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions.from_predictor(self.context, self.predictor, self.classes)

    @cached_property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    @cached_property
    def sklearn_targets(self) -> Array:
        """The evaluated targets as scikit-learn takes them: labels, and 1-D for one target."""
        if self.classes is None:
            return squeeze_column(self.y_true[:, self.target_indices])
        return self.decode_classes(self.y_true)

    def decode_classes(self, class_indices: Ints) -> Array:
        """Return the labels of `class_indices` (rows × targets), shaped like `sklearn_targets`."""
        assert self.classes is not None
        labels = [np.array(self.classes[k])[class_indices[:, k]] for k in self.target_indices]
        return squeeze_column(np.column_stack(labels))


def squeeze_column(matrix: Array) -> Array:
    """Return a one-column `matrix` as a vector, and any other unchanged."""
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix


class KnownOutcomes(NamedTuple):
    """A context whose holdout lacks the rows that have no outcome yet."""

    context: Context
    row_indices: Ints | None = None  # in the whole holdout; None if no row was left out
    unknown_count: int = 0


def select_known_outcomes(context: Context) -> KnownOutcomes:
    """Return the cached selection. With no known outcome that has weight, it keeps every row."""

    def select_rows() -> KnownOutcomes:
        if (holdout := context.holdout) is None:
            return KnownOutcomes(context)
        is_known = mark_known_outcomes(holdout.target)
        if is_known.all() or not holdout.weights[is_known].any():
            return KnownOutcomes(context)
        indices = np.flatnonzero(is_known)
        known = context.replace_fields(holdout=holdout.take(indices))
        return KnownOutcomes(known, indices, len(is_known) - len(indices))

    return context.get_cached(CacheKey("known outcomes"), select_rows)


def create_evaluation_set(context: Context, as_classes: bool | None = None) -> EvaluationSet:
    """Return the holdout as the evaluation set, or else the reference.

    `as_classes` sets whether a model without classes is treated as a classifier. By default a
    function is, if its predictions lie in [0, 1] and the targets are 0 and 1. Raises ValueError if
    the targets are missing or do not match the model's outputs.
    """
    context = context.get_deployed()
    on_holdout = context.holdout is not None
    if context.holdout is not None:
        (rows, target, weights), argument = context.holdout, "holdout"
    elif context.target is not None:
        rows, target, argument = context.reference, context.target, "target"
        weights = context.weights
    else:
        raise ValueError(
            "Measuring the model's loss needs outcomes, but there is no `target` or `holdout`. "
            "Build Explainer(model, X, y), or better, add holdout=(X_test, y_test)."
        )
    if missing_count := int(target.isna().any(axis=1).sum()):
        advice = "Pass rows with outcomes" if missing_count == len(target) else "Drop those rows"
        raise ValueError(f"`{argument}` lacks the outcome of {missing_count:,} rows. {advice}.")

    predictor = context.get_perturbation_predictor(rows)
    outputs, task = context.model.outputs, context.task
    classes, has_probabilities = get_target_classes(context), outputs.is_probability
    if classes is None:
        if as_classes is None and context.declaration.task is not None:
            as_classes = context.declaration.task == "classification"
        classes, has_probabilities = _infer_classes(predictor, target, as_classes)
    target_count = outputs.response_count if classes is None else len(classes)
    task_name = task.name if task and classes is None else None
    event_bounds = None
    if task_name == "survival":
        event_bounds = read_event_bounds(target, argument)
        if target.shape[1] == 2:  # convert to one column, negative where censored
            times = event_bounds[:, 0]
            target = pd.DataFrame(np.where(np.isinf(event_bounds[:, 1]), -times, times))
    elif task_name == "quantile" and target.shape[1] == 1:  # all levels have the same target
        target = target.iloc[:, [0] * target_count]
    if target.shape[1] != target_count:
        raise ValueError(
            f"`{argument}` has outcomes for {target.shape[1]:,} targets, but the model predicts "
            f"{target_count:,}. Pass one column for each, in the model's order."
        )
    if classes is None:
        y_true = _read_numeric_targets(target, argument)
    else:
        encoded = [_encode_labels(target.iloc[:, k], c, argument) for k, c in enumerate(classes)]
        y_true = np.column_stack(encoded)
    has_one_response_each = target_count == outputs.response_count
    indices = outputs.response_indices if has_one_response_each else np.arange(target_count)
    eval_set = EvaluationSet(
        context, predictor, weights, y_true, classes, indices, has_probabilities, on_holdout
    )
    is_proportional = classes is None and task_name not in ("ranking", "survival")
    exposure = context.model.compute_exposure(rows) if is_proportional else None
    eval_set = replace(eval_set, exposure=exposure, event_bounds=event_bounds)
    return replace(eval_set, task=task and _complete_task(task, eval_set))


def _complete_task(task: Task, eval_set: EvaluationSet) -> Task:
    """Return the task with the parameters that its metrics need, as far as the targets allow.

    A deviance needs targets in its domain. If a survival model does not declare whether it predicts
    a hazard or a time, the direction that is concordant with the targets is assumed.
    """
    if task.name == "count":
        minimum, power = eval_set.y_true.min(), task.variance_power
        power = 0.0 if minimum < 0 else 1.5 if minimum == 0 and power >= 2 else power
        return replace(task, variance_power=power)
    if task.quantiles and len(task.quantiles) != eval_set.y_true.shape[1]:
        shared_level = task.quantiles if len(task.quantiles) == 1 else ()
        return replace(task, quantiles=shared_level * eval_set.y_true.shape[1])
    if eval_set.event_bounds is not None and task.predicts_hazard is None:
        ranks = compute_ranks(eval_set.predictor.predict("all")[:, 0])
        pairs = ComparablePairs(*eval_set.event_bounds.T)
        is_hazard = pairs.compute_concordance(ranks, eval_set.weights) < 0.5
        return replace(task, predicts_hazard=is_hazard)
    return task


def _infer_classes(
    predictor: PerturbationPredictor, target: pd.DataFrame, as_classes: bool | None
) -> tuple[Classes | None, bool]:
    """Return classes 0, 1, ... or None, and whether the responses are their probabilities."""
    responses = predictor.predict("all")
    width, in_unit_range = responses.shape[1], bool(responses.min() >= 0 and responses.max() <= 1)
    if target.shape[1] == 1 < width and in_unit_range and np.allclose(responses.sum(axis=1), 1):
        return [tuple(range(width))], True
    if as_classes is None:
        as_classes = predictor.model.is_function and in_unit_range
    if as_classes and set(pd.unique(target.to_numpy().ravel())) <= {0, 1}:
        return [(0, 1)] * width, in_unit_range
    return None, False


def _read_numeric_targets(target: pd.DataFrame, argument: str) -> Floats:
    try:
        values: Floats = target.to_numpy(dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{argument}` has outcomes such as {format_list(target.iloc[:, 0].unique(), 3)}, but "
            "the model predicts numbers and names no classes. Pass numbers, with classes as 0, 1, "
            "..."
        ) from error
    if not np.isfinite(values).all():
        raise ValueError(f"`{argument}` has infinite outcomes. Drop those rows.")
    return values


def _encode_labels(labels: pd.Series, classes: tuple[Hashable, ...], argument: str) -> Ints:
    """Return each label's index in `classes`."""
    codes, distinct = pd.factorize(labels)
    if unknown := [label for label in distinct.tolist() if label not in classes]:
        remedy = ", or pass their labels in that order as `classes`" * are_class_indices(classes)
        raise ValueError(
            f"`{argument}` has the outcomes {format_list(unknown)}, which are not among the "
            f"model's classes, {format_list(classes)}. Encode them as they were when it was "
            f"fitted{remedy}."
        )
    return np.array([classes.index(label) for label in distinct.tolist()])[codes]


def read_event_bounds(target: pd.DataFrame, argument: str) -> Floats:
    """Return each event time's lower and upper bound (rows × 2); the upper is inf if censored."""
    try:
        columns = target.to_numpy(dtype=np.float64).T
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{argument}` has non-numeric survival times. {_TIMES_HINT}") from error
    is_indicator = np.isin(columns, (0, 1)).all(axis=1)
    if len(columns) == 1:  # XGBoost's and CatBoost's Cox objectives
        lower, upper = np.abs(columns[0]), np.where(columns[0] > 0, columns[0], np.inf)
    elif len(columns) == 2 and is_indicator.sum() == 1:
        lower = columns[~is_indicator][0]
        upper = np.where(columns[is_indicator][0] == 1, lower, np.inf)
    elif len(columns) == 2:  # CatBoost's AFT objective writes -1 for an open end
        lower, upper = np.maximum(columns[0], 0), np.where(columns[1] < 0, np.inf, columns[1])
    else:
        raise ValueError(f"`{argument}` has {len(columns):,} columns of times. {_TIMES_HINT}")
    if not (np.isfinite(lower) & (lower <= upper)).all():
        raise ValueError(
            f"`{argument}` has a lower bound that is infinite or above its upper bound. "
            + _TIMES_HINT
        )
    return np.column_stack([lower, upper])
