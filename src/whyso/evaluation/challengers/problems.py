"""Each task as a weighted regression, so that a challenger needs to know only a few losses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats
from whyso.evaluation.metrics.outcomes import EvaluationSet
from whyso.stats.quantiles import compute_quantiles

MAX_LOG_RATIO = 20.0  # of a prediction to the mean, so that an outlier cannot overflow


@dataclass(frozen=True, eq=False)
class Problem:
    """One target of the training rows that have a positive weight.

    Attributes:
        targets: Class indices if `class_count` is positive, and else numbers.
        quantile: The level to estimate, in place of the mean.
        variance_power: The Tweedie power of the loss. A positive one implies a log link.
    """

    targets: Array
    weights: Floats
    class_count: int = 0
    quantile: float | None = None
    variance_power: float = 0.0

    @property
    def baseline(self) -> float:
        """The best constant prediction of numeric targets."""
        if self.quantile is None:
            return float(np.average(self.targets, weights=self.weights))
        return float(compute_quantiles(self.targets, self.quantile, self.weights))


# Fits a problem, and returns the test rows' predictions: rows × classes, or one for each row.
Solver: TypeAlias = Callable[[Problem], Floats]


def predict_targets(solve: Solver, train: EvaluationSet, test: EvaluationSet) -> list[Floats]:
    """Fit each evaluated target, and return predictions for `test` in the form of `get_scores`.

    Raises ValueError, with a clause that completes a sentence, if there is nothing to fit.
    """
    scores = [np.empty(0)] * test.y_true.shape[1]
    for target in test.target_indices.tolist():
        if np.ptp(train.y_true[train.weights > 0, target]) == 0:
            raise ValueError("the reference rows all have the same outcome")
        problem = _create_problem(train, target)
        if problem.variance_power and not problem.baseline:
            raise ValueError("the reference rows have no event")
        scores[target] = solve(problem)
        if test.exposure is not None:
            scores[target] = scores[target] * test.exposure
        elif test.event_bounds is not None and not (test.task and test.task.predicts_hazard):
            scores[target] = 1 / scores[target]
    return scores


def _create_problem(train: EvaluationSet, target: int) -> Problem:
    is_used, task = train.weights > 0, train.task
    targets, weights = train.y_true[is_used, target], train.weights[is_used]
    weights = weights / weights.mean()
    if train.classes is not None:
        return Problem(targets, weights, class_count=len(train.classes[target]))
    if train.event_bounds is not None:
        # A constant hazard has the likelihood of a Poisson count, with the time as its exposure.
        lower, upper = train.event_bounds[is_used].T
        times = np.where(np.isinf(upper), lower, (lower + upper) / 2)
        times = np.maximum(times / times.mean(), 1e-6)
        return Problem(np.isfinite(upper) / times, weights * times, variance_power=1.0)
    if train.exposure is not None:
        targets, weights = targets / train.exposure[is_used], weights * train.exposure[is_used]
    if task and task.quantiles:
        return Problem(targets, weights, quantile=task.quantiles[target])
    if task and task.name == "ranking":
        targets = pd.Series(targets).rank().to_numpy()
    return Problem(targets, weights, variance_power=train.variance_power)
