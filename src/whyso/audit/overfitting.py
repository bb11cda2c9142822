"""Overfitting that does harm on the holdout.

A forest fits its training rows by construction, so a drop from `data` to the holdout is no fault
by itself. It is one if the model also loses most of its skill, is overconfident, or falls behind a
simple challenger.
"""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

from whyso.audit.check import Thresholds
from whyso.evaluation.calibration import get_data_context
from whyso.evaluation.challengers import ChallengerResult, evaluate_default_challengers
from whyso.evaluation.estimates import estimate_metric
from whyso.evaluation.holdout import find_overfitting
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.performance import (
    LIKELY_Z,
    MetricEstimate,
    Performance,
    get_scored_rows,
    judge_metric,
)
from whyso.models.context import Context
from whyso.stats.bootstrap import Z_95
from whyso.validation.performance.calibration import assess_calibration

MIN_LOG_LOSS_RATIO = 2.0  # of the holdout to `data`, which is a drop even if the Gini holds
MAX_MEMORISED_RATIO = 1 / 3  # of the distances from a perfect score, on `data` and on the holdout


class Overfitting(NamedTuple):
    """One metric on `data` and on the holdout, and the harm that comes with the drop."""

    harm: Literal["memorised", "overconfident", "beaten", "collapsed"]
    data: MetricEstimate
    holdout: MetricEstimate
    slope: float | None = None  # the calibration slope, if overconfident; a mean over outputs
    challenger: str | None = None  # its name, if beaten or collapsed


def diagnose_overfitting(
    context: Context, performance: Performance, thresholds: Thresholds
) -> Overfitting | None:
    """Return the first harm that applies; None if there is none, or `data` has no outcomes."""
    primary = performance.primary_estimate
    limits = thresholds["min_retained"], thresholds["max_drop"]
    if performance.verdict != "undecided" and (fit := find_overfitting(context, primary, *limits)):
        return Overfitting("memorised", fit, primary)
    holdouts = {e.metric: e for e in (primary, performance.estimates[0]) if e.has_enough_rows}
    try:
        rows = get_scored_rows(get_data_context(context))
        pairs = [(judge_metric(rows, metric), holdout) for metric, holdout in holdouts.items()]
    except ValueError:
        return None
    drops = [(data, holdout) for data, holdout in pairs if data.interval[0] > holdout.interval[1]]
    if drops or (pairs and _has_higher_log_loss(context)):
        summary, min_slope = assess_calibration(context).summary, thresholds["min_slope"]
        slope = float(summary["slope"].mean())
        if slope < min_slope and summary["slope_high"].mean() < (1 + min_slope) / 2:
            return Overfitting("overconfident", *(drops or pairs)[0], slope=slope)
    for data, holdout in pairs:
        if overfitting := _compare_with_challengers(context, data, holdout, thresholds):
            return overfitting
    return None


def _has_higher_log_loss(context: Context) -> bool:
    samples = get_scored_rows(get_data_context(context)), get_scored_rows(context)
    if not samples[0].eval_set.has_probabilities:
        return False
    data, holdout = (estimate_metric(rows, task_metrics.LOG_LOSS).value for rows in samples)
    return holdout > MIN_LOG_LOSS_RATIO * data


def _compare_with_challengers(
    context: Context, data: MetricEstimate, holdout: MetricEstimate, thresholds: Thresholds
) -> Overfitting | None:
    """Return the harm if the model leads the challengers on `data`, and trails one on the holdout.

    The model is "beaten" if its shortfall is material and significant. After a collapse from `data`
    to the holdout, any shortfall counts.
    """
    chance_level = holdout.metric.chance_level
    min_value = min(
        chance_level + (holdout.value - chance_level) / (1 - thresholds["max_shortfall"]),
        1 - (1 - holdout.value) / thresholds["max_error_ratio"],
    )
    has_collapsed = _has_collapsed(data, holdout, thresholds)
    if not has_collapsed and data.value <= max(min_value, holdout.interval[1]):
        return None  # so that no challenger is fitted
    evaluate = partial(
        evaluate_default_challengers,
        metric=holdout.metric,
        columns=context.model.get_used_columns(),
    )
    try:
        best = max(evaluate(context), key=lambda result: result.value)
        is_beaten = best.value > min_value and _is_significant(best)
        if best.value >= data.value or not (is_beaten or (has_collapsed and best.difference < 0)):
            return None
        is_memorising = 1 - data.value <= MAX_MEMORISED_RATIO * (1 - holdout.value)
        if not is_memorising and any(
            r.interval[0] <= 0 for r in evaluate(get_data_context(context))
        ):
            return None  # it fits `data` no better than a challenger does, so it may underfit
    except ValueError:
        return None
    return Overfitting("beaten" if is_beaten else "collapsed", data, holdout, challenger=best.name)


def _has_collapsed(data: MetricEstimate, holdout: MetricEstimate, thresholds: Thresholds) -> bool:
    """Return whether the drop is significant, and at the point estimates large as a correlation."""
    metric = holdout.metric
    fitted, retained = (
        metric.to_correlation(max(estimate.value, metric.chance_level))
        for estimate in (data, holdout)
    )
    return (
        data.interval[0] > holdout.interval[1]
        and retained < thresholds["min_retained_behind"] * fitted
        and fitted - retained > thresholds["max_drop"]
    )


def _is_significant(result: ChallengerResult) -> bool:
    """Return whether the challenger's lead is significant, allowing for there being two."""
    return -result.difference > LIKELY_Z * (result.interval[1] - result.difference) / Z_95
