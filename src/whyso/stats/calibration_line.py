"""The calibration line: a regression of the outcomes on the predictions, on their link scale."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from whyso.data.arrays import Floats
from whyso.stats.influence import Linearization
from whyso.stats.metrics import compute_mean

Link: TypeAlias = Literal["logit", "log", "identity"]
MIN_PREDICTION = 1e-6  # of a probability, or relative to the mean rate; a forest can predict 0
MAX_ITERATIONS, TOLERANCE = 50, 1e-9
MAX_STEP = 2.0  # of a coefficient of standardised scores, on a logarithmic scale


class CalibrationLine(NamedTuple):
    """The fitted line. A slope below 1 means that the predictions are too extreme."""

    slope: Linearization
    score_std: float  # of the predictions, on the link scale
    fitted: Floats  # each row's recalibrated prediction per unit of exposure


def apply_link(rates: Floats, link: Link) -> Floats:
    """Return predictions on the link scale, kept away from where that is infinite."""
    if link == "logit":
        rates = rates.clip(MIN_PREDICTION, 1 - MIN_PREDICTION)
        return np.asarray(np.log(rates / (1 - rates)))
    if link == "log":
        return np.asarray(np.log(rates.clip(MIN_PREDICTION * (np.abs(rates).mean() or 1.0))))
    return rates


def fit_calibration_line(
    observed: Floats, rates: Floats, exposure: Floats, weights: Floats, link: Link
) -> CalibrationLine | None:
    """Return a logistic, Poisson or linear regression on the predicted `rates`, by Newton's method.

    `weights` sum to 1. Returns None if the predictions are constant, or separate the outcomes.
    """
    from scipy.special import expit

    scores = apply_link(rates, link)
    deviations = scores - compute_mean(scores, weights)
    std = float(np.sqrt(compute_mean(deviations**2, weights)))
    if not std > 1e-9 * np.abs(scores).max():
        return None
    inputs, totals = deviations / std, weights * exposure
    mean = compute_mean(observed, weights) / totals.sum()
    coefficients = np.array([apply_link(np.array([mean]), link)[0], 0.0])
    for _ in range(MAX_ITERATIONS):
        line = coefficients[0] + coefficients[1] * inputs
        fitted = {"logit": expit, "log": np.exp, "identity": np.asarray}[link](
            line if link == "identity" else line.clip(-200, 200)
        )
        curvatures = totals * {"logit": fitted * (1 - fitted), "log": fitted, "identity": 1.0}[link]
        residuals = observed - fitted * exposure
        center = compute_mean(inputs, curvatures) / max(curvatures.sum(), np.finfo(float).tiny)
        information = compute_mean((inputs - center) ** 2, curvatures)
        if not information > 0:
            return None
        influences = residuals * (inputs - center) / information
        slope_step = compute_mean(influences, weights)
        step = [
            compute_mean(residuals, weights) / curvatures.sum() - center * slope_step,
            slope_step,
        ]
        size = np.abs(step).max()
        if size <= TOLERANCE * (np.abs(coefficients).max() if link == "identity" else 1.0):
            slope = Linearization(float(coefficients[1]) / std, influences / std)
            return CalibrationLine(slope, std, fitted)
        coefficients += np.array(step) / (1.0 if link == "identity" else max(size / MAX_STEP, 1.0))
    return None
