"""Two causes of wrong predictions that can be named: class weights, and a lost exposure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from whyso.data.arrays import Floats
from whyso.evaluation.calibration import Level, get_data_context
from whyso.evaluation.estimates import MIN_ROWS
from whyso.evaluation.metrics.samples import OutputSample
from whyso.evaluation.performance import CERTAIN_Z, get_scored_rows
from whyso.models.context import Context
from whyso.stats.metrics import compute_tweedie_deviance

WEIGHT_PARAMETERS = (
    "class_weight",
    "class_weights",
    "auto_class_weights",
    "scale_pos_weight",
    "is_unbalance",
)
_UNSET_VALUES = "None", "False", "1", "1.0"
MAX_BALANCED_ERROR = 0.35  # the level's error on balanced classes, over that on the real ones
MAX_CANDIDATE_COLUMNS = 100
MAX_RESTORED_RATIO = 1.1  # of actual and expected, once the predictions include the exposure
ELASTICITY_RANGE = 0.6, 1.4  # of the outcome to a column that counts as proportional to it
MIN_DEVIANCE_GAIN = 0.02
MIN_DISTINCT_VALUES = 5
MAX_OFFSET = 20.0


def describe_class_weights(context: Context, error: Level) -> str:
    """Return a sentence of evidence that class weights cause an error of level; "" if none."""
    if error.kind != "probability" or error.on_holdout:
        return ""
    if name := _find_weight_parameter(context):
        return f"It was fitted with class weights (`{name}`)."
    if _fits_balanced_classes(context, error):
        return (
            "Its level would be right if the classes were equally common, as if it was fitted so."
        )
    return ""


def _find_weight_parameter(context: Context) -> str | None:
    """Return the name of the estimator's parameter that weights the classes, if one is set."""
    get_parameters = getattr(context.model.estimator, "get_params", dict)
    for path, value in get_parameters().items():
        name = path.rpartition("__")[2]
        if name in WEIGHT_PARAMETERS and str(value) not in _UNSET_VALUES:
            return str(name)
    return None


def _fits_balanced_classes(context: Context, error: Level) -> bool:
    """Return whether an error of level on `data` goes once every class has the same weight.

    A model that was fitted on balanced classes has the right level for those.
    """
    rows = get_scored_rows(get_data_context(context))
    if rows.eval_set.y_true.shape[1] != 1:
        return False
    labels = rows.eval_set.y_true[:, 0]
    rates = np.bincount(labels, rows.weights)
    if (class_count := np.count_nonzero(rates)) < 2:
        return False
    weights = rows.weights / np.where(rates > 0, rates, 1)[labels] / class_count
    sample = next((s for s in rows.samples if s.output == error.output), rows.samples[0])
    real, balanced = (
        abs(logit(np.clip(w @ sample.predicted, 0, 1)) - logit(w @ sample.observed))
        for w in (rows.weights, weights)
    )
    return bool(np.isfinite(real) and balanced < MAX_BALANCED_ERROR * real)


class LostExposure(NamedTuple):
    """An unused column that the outcomes are proportional to, or to whose exponential they are."""

    column_index: int
    is_offset: bool  # whether it is the exponential
    elasticity: float
    restores_level: bool  # whether the predictions times the exposure have the outcomes' mean


def find_lost_exposure(context: Context, has_level_error: bool) -> LostExposure | None:
    """Return the unused column that best acts as an exposure on the judged rows, if any.

    Either it restores a wrong level, or a count's residuals are proportional to it.
    """
    is_count = context.task is not None and context.task.name == "count"
    if context.declaration.offset_columns or not (has_level_error or is_count):
        return None
    rows = get_scored_rows(context)
    if rows.eval_set.classes is not None or not rows.eval_set.predicts_mean:
        return None
    sample, results = rows.samples[0], []
    is_positive = sample.observed.min() >= 0 and sample.predicted.min() >= 0
    if len(rows.samples) > 1 or rows.row_count < MIN_ROWS or not is_positive:
        return None
    actual, base_deviance = sample.weights @ sample.observed, _compute_deviance(sample, 1.0)
    for index, is_offset, exposure in _list_candidates(context, sample):
        with np.errstate(all="ignore"):  # a column that is no exposure may give no estimate
            elasticity, stderr = _estimate_elasticity(sample, exposure)
            ratio = actual / (sample.weights @ (sample.predicted * exposure))
            deviance = _compute_deviance(sample, exposure)
        restores_level = has_level_error and abs(np.log(ratio)) < np.log(MAX_RESTORED_RATIO)
        is_proportional = (
            is_count
            and not is_offset
            and ELASTICITY_RANGE[0] < elasticity < ELASTICITY_RANGE[1]
            and deviance < (1 - MIN_DEVIANCE_GAIN) * base_deviance
        )
        if elasticity > CERTAIN_Z * stderr and (restores_level or is_proportional):
            results.append(
                (deviance, LostExposure(index, is_offset, elasticity, bool(restores_level)))
            )
    return min(results)[1] if results else None


def _list_candidates(context: Context, sample: OutputSample) -> Iterator[tuple[int, bool, Floats]]:
    """Yield each unused numeric column's index, whether it is an offset, and the exposure."""
    rows = sample.eval_set.predictor.rows
    unused = np.setdiff1d(np.arange(len(rows.names)), context.model.get_used_columns())
    for index in unused[:MAX_CANDIDATE_COLUMNS].tolist():
        values = (column := rows.get_column(index)).values
        if column.kind != "number" or not np.isfinite(values).all():
            continue
        if len(np.unique(values)) >= MIN_DISTINCT_VALUES:
            if values.min() > 0:
                yield index, False, values
            if np.abs(values).max() < MAX_OFFSET:
                yield index, True, np.exp(values)


def _scale_predictions(sample: OutputSample, factors: Floats | float) -> Floats:
    """Return the predictions times `factors`, rescaled to the outcomes' mean."""
    predicted = sample.predicted * factors
    total = max(float(sample.weights @ predicted), np.finfo(float).tiny)
    return np.asarray(predicted * ((sample.weights @ sample.observed) / total))


def _compute_deviance(sample: OutputSample, exposure: Floats | float) -> float:
    predicted = _scale_predictions(sample, exposure)
    return compute_tweedie_deviance(sample.observed, predicted, sample.weights, 1)


def _estimate_elasticity(sample: OutputSample, exposure: Floats) -> tuple[float, float]:
    """Return the power of `exposure` that best scales the predictions, and its standard error.

    This is a Poisson regression on its logarithm, by Newton's method, with the sandwich variance.
    """
    weights, logarithms, power = sample.weights, np.log(exposure), 0.5
    for _ in range(8):
        predicted = _scale_predictions(sample, np.exp(power * (logarithms - logarithms.mean())))
        centred = logarithms - (weights * predicted) @ logarithms / (weights @ predicted)
        scores = weights * (sample.observed - predicted) * centred
        information = (weights * predicted) @ centred**2
        power += float(np.clip(scores.sum() / information, -0.5, 0.5))
    return power, float(np.linalg.norm(scores) / information)
