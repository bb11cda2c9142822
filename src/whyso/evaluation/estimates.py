"""Metrics with 95% intervals, for any rows, and paired differences between two models.

Weights are sampling weights: integers give the values of repeated rows, but each row, or each
entity of a panel, is one observation in the standard errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from whyso.data.arrays import sum_by_group
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows
from whyso.evaluation.metrics.task_metrics import ReportedMetric
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.influence import Linearization, average_linearizations

MIN_ROWS, MIN_EVENTS = 30, 5


@dataclass(frozen=True)
class Estimate:
    """A metric, or a difference in it: the mean over outputs. It is NaN where undefined.

    Attributes:
        interval: The 95% interval.
        has_enough_rows: Whether there are enough rows and events for the interval to be trusted.
        by_output: The estimate for each response index; empty for a joint metric.
    """

    metric: ReportedMetric
    value: float
    stderr: float
    interval: tuple[float, float]
    has_enough_rows: bool
    by_output: dict[int, Estimate] = field(default_factory=dict)


def estimate_metrics(
    rows: ScoredRows,
    metrics: Sequence[ReportedMetric] | None = None,
    baseline: ScoredRows | None = None,
) -> dict[str, Estimate]:
    """Return the task's reported metrics, or `metrics`, by name. An undefined one is NaN.

    With `baseline`, which is another model's scores for the same rows, each estimate is the paired
    difference: that of `rows` minus that of `baseline`.
    """
    estimates = {}
    for metric in metrics or task_metrics.select_reported_metrics(rows.eval_set):
        try:
            estimates[metric.name] = estimate_metric(rows, metric, baseline)
        except UndefinedMetricError:
            estimates[metric.name] = _create_undefined(metric)
    return estimates


def compare_metric(
    rows: ScoredRows, metric: ReportedMetric, baseline: ScoredRows
) -> tuple[Estimate, Estimate, Estimate]:
    """Return the estimates of `baseline`, of `rows`, and of their paired difference.

    All three are NaN if the metric is undefined for either model.
    """
    try:
        first, second = _linearize_metric(baseline, metric), _linearize_metric(rows, metric)
    except UndefinedMetricError:
        return (_create_undefined(metric),) * 3
    return (
        _create_estimate(baseline, metric, first, None),
        _create_estimate(rows, metric, second, None),
        _create_estimate(rows, metric, second, first),
    )


def _create_undefined(metric: ReportedMetric) -> Estimate:
    return Estimate(metric, np.nan, np.nan, (np.nan, np.nan), False)


class UndefinedMetricError(ValueError):
    """The outcomes give a metric no value, as one class does the AUC."""


def estimate_metric(
    rows: ScoredRows, metric: ReportedMetric, baseline: ScoredRows | None = None
) -> Estimate:
    """Return one estimate of `estimate_metrics`. Raises UndefinedMetricError if it has no value."""
    statistics = _linearize_metric(rows, metric)
    baseline_statistics = None if baseline is None else _linearize_metric(baseline, metric)
    return _create_estimate(rows, metric, statistics, baseline_statistics)


def _create_estimate(
    rows: ScoredRows,
    metric: ReportedMetric,
    statistics: list[Linearization],
    baseline: list[Linearization] | None,
) -> Estimate:
    """Return the estimate from each output's `statistics`, minus those of any `baseline`."""
    if baseline is not None:
        pairs = zip(statistics, baseline, strict=True)
        statistics = [first.subtract(second) for first, second in pairs]

    def create_estimate(
        statistic: Linearization, has_events: bool, by_output: dict[int, Estimate]
    ) -> Estimate:
        stderr = statistic.compute_stderr(rows.weights, rows.entity_ids)
        if baseline is None:
            interval = _compute_interval(metric, statistic.value, stderr)
        else:
            interval = compute_normal_interval(statistic.value, stderr)
        has_enough_rows = has_events and rows.row_count >= MIN_ROWS
        return Estimate(metric, statistic.value, stderr, interval, has_enough_rows, by_output)

    has_events = [_count_events(metric, sample) >= MIN_EVENTS for sample in rows.samples]
    by_output = {}
    if not metric.is_joint:
        for sample, statistic, flag in zip(rows.samples, statistics, has_events, strict=True):
            by_output[sample.output] = create_estimate(statistic, flag, {})
    return create_estimate(average_linearizations(statistics), any(has_events), by_output)


def _compute_interval(metric: ReportedMetric, value: float, stderr: float) -> tuple[float, float]:
    """Return the 95% interval: normal, with corrections that matter where events are few."""
    from scipy.special import expit, logit

    low, high = compute_normal_interval(value, stderr, metric.minimum, metric.maximum)
    if metric is task_metrics.KS:  # a maximum over cutoffs, whose bias falls as events^(−2/3)
        return max(low - stderr ** (4 / 3), 0.0), high
    width = metric.maximum - metric.minimum
    if metric in (task_metrics.AUC, task_metrics.GINI):  # normal in the logit of the AUC
        area = (value - metric.minimum) / width
        if 0 < area < 1:
            ends = compute_normal_interval(logit(area), stderr / width / (area * (1 - area)))
            low, high = (metric.minimum + width * expit(ends)).tolist()
    return low, high


def _linearize_metric(rows: ScoredRows, metric: ReportedMetric) -> list[Linearization]:
    """Return the statistic of each output, or the only one of a joint metric."""
    if not rows.row_count:
        raise UndefinedMetricError(f"The {metric.label} is undefined, since no row has weight.")
    try:
        statistics = list(map(metric.linearize, [rows] if metric.is_joint else rows.samples))
    except ValueError as error:
        raise UndefinedMetricError(str(error)) from error
    if not np.isfinite([statistic.value for statistic in statistics]).all():
        raise UndefinedMetricError(f"The {metric.label} is not finite on these rows.")
    return statistics


def _count_events(metric: ReportedMetric, sample: OutputSample) -> float:
    """Return the number of rows that the metric effectively rests on.

    That is the uncensored rows, or those outside the commonest outcome. A few huge outcomes can
    dominate the Lorenz Gini, which then rests on fewer.
    """
    weights = sample.weights
    is_counted = weights > 0
    if sample.event_bounds is not None:
        return float(np.isfinite(sample.event_bounds[is_counted, 1]).sum())
    if metric is task_metrics.LORENZ_GINI:
        deviations = weights * (sample.observed - sample.compute_baseline(weights))
        # With k equal, rare events, the Kish size of the deviations is about 4k.
        return float(np.abs(deviations).sum() ** 2 / np.square(deviations).sum() / 4)
    return float(is_counted.sum() - sum_by_group(sample.observed_ranks, is_counted).max())
