"""The linear challenger: an untuned, ridge-penalised regression for the task."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.evaluation import estimators
from whyso.evaluation.challengers.problems import MAX_LOG_RATIO, Problem, Solver
from whyso.evaluation.metrics.outcomes import EvaluationSet

RIDGE_PENALTY = 1.0  # on the summed loss, as in the linear and logistic challengers
SMOOTHING = 0.02  # of the pinball loss's kink, in mean absolute deviations of the outcomes
MAX_ITERATIONS = 300


def name_linear_regression(eval_set: EvaluationSet) -> str:
    """Return the name of the regression that fits the task, such as "logistic regression"."""
    task, power = eval_set.task, eval_set.variance_power
    if eval_set.classes is not None:
        return "logistic regression"
    if eval_set.event_bounds is not None:
        return "exponential survival regression"
    if task and task.quantiles:
        return "linear quantile regression"
    return {0.0: "linear", 1.0: "Poisson", 2.0: "gamma"}.get(power, "Tweedie") + " regression"


def create_linear_solver(rows: Table, test_rows: Table, has_classes: bool, seed: int) -> Solver:
    """Return a solver that fits `rows`, with levels one-hot encoded and numbers standardised."""
    frame = rows.to_pandas()
    pipeline = estimators.create_linear_pipeline(frame, has_classes, seed)
    inputs = pipeline["prepare"].fit_transform(frame)
    test_inputs = pipeline["prepare"].transform(test_rows.to_pandas())
    return partial(_solve_problem, pipeline["model"], inputs, test_inputs)


def _solve_problem(model: Any, inputs: Floats, test_inputs: Floats, problem: Problem) -> Floats:
    """`model` is the logistic or the ridge regression."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if problem.quantile is not None:
            return _predict_quantile(inputs, test_inputs, problem)
        if problem.variance_power:
            return _predict_glm(inputs, test_inputs, problem)
        model.fit(inputs, problem.targets, sample_weight=problem.weights)
    if not problem.class_count:
        return np.asarray(model.predict(test_inputs))
    probabilities = np.zeros((len(test_inputs), problem.class_count))
    probabilities[:, model.classes_] = model.predict_proba(test_inputs)
    return probabilities


def _predict_glm(inputs: Floats, test_inputs: Floats, problem: Problem) -> Floats:
    """Return the predictions of a Tweedie regression with a log link."""
    from sklearn.linear_model import TweedieRegressor

    mean, power = problem.baseline, problem.variance_power
    # The penalty is that of the unscaled outcomes for counts, whose variance is their mean.
    effective_count = problem.weights.sum() * (min(mean, 1.0) if power == 1 else 1.0)
    model = TweedieRegressor(
        power=max(power, 1), alpha=RIDGE_PENALTY / effective_count, max_iter=MAX_ITERATIONS
    ).fit(inputs, problem.targets / mean, sample_weight=problem.weights)
    scores = test_inputs @ model.coef_ + model.intercept_
    return np.asarray(mean * np.exp(scores.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)))


def _predict_quantile(inputs: Floats, test_inputs: Floats, problem: Problem) -> Floats:
    """Return the predictions of a linear quantile regression.

    It minimises a smoothed pinball loss, since scikit-learn's linear program is slow at this size.
    """
    from scipy.optimize import minimize

    y_true, weights, quantile = problem.targets, problem.weights, problem.quantile
    assert quantile is not None
    start = problem.baseline
    scale = np.average(np.abs(y_true - start), weights=weights)
    scaled = (y_true - start) / scale

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        slopes = parameters[1:]
        errors = scaled - parameters[0] - inputs @ slopes
        magnitudes = np.hypot(errors, SMOOTHING)
        loss = weights @ (magnitudes / 2 + (quantile - 0.5) * errors)
        derivatives = weights * (errors / magnitudes / 2 + quantile - 0.5)
        gradient = np.append(-derivatives.sum(), RIDGE_PENALTY * slopes - derivatives @ inputs)
        return loss + RIDGE_PENALTY * slopes @ slopes / 2, gradient

    initial, options = np.zeros(inputs.shape[1] + 1), {"maxiter": MAX_ITERATIONS}
    fit = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start + scale * (fit.x[0] + test_inputs @ fit.x[1:]))
