"""Predicted against observed in groups of rows, such as score bands, with a test for each.

Probabilities and the coverage of quantiles get the exact binomial test, non-negative counts and
amounts a Poisson test scaled to their dispersion, and other means a t-test. Weights and repeated
entities reduce the number of rows to an effective one.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints, sum_by_group
from whyso.evaluation.calibration import (
    DEFAULT_TOLERANCE,
    LevelTolerance,
    classify_coverage,
    compute_mean_tolerance,
)
from whyso.evaluation.metrics.samples import OutputSample
from whyso.stats.bands import BAND_COUNT, assign_bands, compute_band_edges
from whyso.stats.metrics import compute_mean

LevelKind: TypeAlias = Literal["probability", "mean", "coverage", "untested"]
TAIL = 0.025  # of a 95% interval
MIN_RELATIVE_DIFFERENCE = 0.1  # of the smaller of the outcomes' overall mean and standard deviation
WINSORISED_QUANTILE = 0.95  # of the weights


class _TestResult(NamedTuple):
    low: Floats
    high: Floats
    p_values: Floats  # two-sided


class _Groups:
    """Weighted sums over the rows of each group."""

    def __init__(self, sample: OutputSample, indices: Ints, count: int) -> None:
        self.indices, self.count, self.weights = indices, count, sample.weights
        self.row_counts = sum_by_group(indices, self.weights > 0, count)
        self.totals = sum_by_group(indices, self.weights, count)
        self._cells = None
        if sample.entity_ids is not None:
            self._cells = np.unique(sample.entity_ids * count + indices, return_inverse=True)

    def sum_values(self, values: Array) -> Floats:
        return sum_by_group(self.indices, self.weights * values, self.count)

    def sum_squares(self, values: Array | float) -> Floats:
        """Return the variance of `sum_values`, for `values` of mean 0, clustered by entity."""
        terms, indices = self.weights * values, self.indices
        if self._cells is not None:
            terms, indices = sum_by_group(self._cells[1], terms), self._cells[0] % self.count
        return sum_by_group(indices, terms**2, self.count)

    def compute_kish_sizes(self) -> Floats:
        return self.totals**2 / sum_by_group(self.indices, self.weights**2, self.count)


def get_level_kind(sample: OutputSample) -> LevelKind:
    """Return what the predictions claim; "untested" if they only rank, or estimate no mean."""
    eval_set = sample.eval_set
    if sample.quantile is not None:
        return "coverage"
    if eval_set.classes is not None:
        return "probability" if eval_set.has_probabilities else "untested"
    return "mean" if eval_set.task is None or eval_set.predicts_mean else "untested"


def get_outcome_totals(sample: OutputSample) -> tuple[Floats, Floats]:
    """Return each row's outcome and exposure; for survival, its event and its time at risk."""
    if sample.event_bounds is None:
        return sample.observed, sample.exposure
    lower, upper = sample.event_bounds.T
    has_event = np.isfinite(upper)
    return has_event.astype(float), np.where(has_event, (lower + upper) / 2, lower)


def compute_sample_edges(sample: OutputSample, band_count: int = BAND_COUNT) -> Floats:
    """Return the edges of bands of equal exposure, in the predictions per unit of it."""
    rates = sample.predicted / sample.exposure
    return compute_band_edges(rates, sample.weights * sample.exposure, band_count)


def tabulate_bands(
    sample: OutputSample,
    edges: Floats,
    limits: LevelTolerance = DEFAULT_TOLERANCE,
    table_count: int = 1,
) -> pd.DataFrame:
    """Return `tabulate_levels` by band, after `band` (from 1), `score_from` and `score_to`.

    A band is an error only if its whole interval is materially off: on a large table, the worst of
    ten bands of a sound model is often significantly, but slightly, off.
    """
    bands = assign_bands(sample.predicted / sample.exposure, edges)
    table = tabulate_levels(sample, bands, len(edges) + 1, limits, table_count, is_strict=True)
    bounds = {"score_from": np.append(-np.inf, edges), "score_to": np.append(edges, np.inf)}
    return pd.concat(
        [pd.DataFrame({"band": np.arange(1, len(table) + 1), **bounds}), table], axis=1
    )


def tabulate_levels(
    sample: OutputSample,
    group_indices: Ints,
    group_count: int,
    limits: LevelTolerance = DEFAULT_TOLERANCE,
    table_count: int = 1,
    is_strict: bool = False,
) -> pd.DataFrame:
    """Return the mean prediction beside the mean outcome, with a row for each group.

    The columns are `row_count`; `share`, of the weight times the exposure; `predicted` and
    `observed`, per unit of exposure; `low` and `high`, the 95% interval of `observed`;
    `difference` and `ratio`, of observed to predicted; `p_value`; `adjusted_p_value`, by Holm's
    method, and Bonferroni's over `table_count` such tables; `is_material`, by `limits`, at
    `observed` or if `is_strict` at the nearer end of its interval; and `is_error`, if the
    difference is both material and significant.

    For a quantile, `predicted` is its level and `observed` its coverage. For survival, `observed`
    is the events per unit of time. Where the kind of level is "untested", the columns from
    `difference` on are NaN or False. An empty group has NaN.
    """
    groups, kind = _Groups(sample, group_indices, group_count), get_level_kind(sample)
    with np.errstate(divide="ignore", invalid="ignore"):
        exposures = groups.sum_values(sample.exposure)
        predicted = groups.sum_values(sample.predicted) / exposures
        observed = groups.sum_values(sample.observed) / exposures
        if sample.quantile is not None:
            is_below, is_covered = classify_coverage(sample)
            predicted = np.where(groups.totals > 0, sample.quantile, np.nan)
            bounds = (groups.sum_values(mask) / groups.totals for mask in (is_below, is_covered))
            observed = np.clip(predicted, *bounds)
            test = _test_rates(sample, groups, is_covered.astype(float), predicted, observed)
        elif sample.eval_set.classes is not None:
            test = _test_rates(sample, groups, sample.observed, predicted, observed)
        elif sample.event_bounds is not None:
            events, times = map(groups.sum_values, get_outcome_totals(sample))
            observed = events / times
            units = groups.totals / groups.compute_kish_sizes() / times
            test = _test_counts(observed, observed, units)
        elif _has_grades(sample):
            test = _test_grades(sample, groups, observed)
        else:
            test = _test_means(sample, groups, predicted, observed, kind == "mean")
        claimed = np.full(group_count, np.nan) if kind == "untested" else predicted
        ratios = np.where((claimed > 0) & (observed >= 0), observed / claimed, np.nan)
    p_values = np.where(np.isnan(claimed), np.nan, test.p_values)
    nearest = np.clip(claimed, test.low, test.high) if is_strict else observed
    is_material = _is_material(sample, claimed, nearest, limits)
    adjusted = np.minimum(adjust_p_values(p_values) * table_count, 1.0)
    return pd.DataFrame(
        {
            "row_count": groups.row_counts.astype(np.int64),
            "share": exposures / (exposures.sum() or 1.0),
            "predicted": predicted,
            "observed": observed,
            "low": test.low,
            "high": test.high,
            "difference": observed - claimed,
            "ratio": ratios,
            "p_value": p_values,
            "adjusted_p_value": adjusted,
            "is_material": is_material,
            "is_error": is_material & (adjusted < limits.level_significance),
        }
    )


def adjust_p_values(p_values: Floats) -> Floats:
    """Return Holm's adjustment for multiple tests. NaN stays NaN, and counts as no test."""
    order, test_count = np.argsort(p_values), np.count_nonzero(~np.isnan(p_values))
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * (test_count - np.arange(len(order))))
    return np.minimum(adjusted, 1.0)


def _test_rates(
    sample: OutputSample, groups: _Groups, events: Floats, predicted: Floats, observed: Floats
) -> _TestResult:
    """Return the exact binomial test, on Korn and Graubard's effective number of rows."""
    from scipy.special import betainc, betaincinv

    def compute_effective_sizes(groups: _Groups) -> Floats:
        rates = groups.sum_values(events) / groups.totals
        variances = groups.sum_squares(events - rates[groups.indices]) / groups.totals**2
        return np.where(rates * (1 - rates) > 1e-12, rates * (1 - rates) / variances, np.nan)

    # A group with few events cannot estimate its own design effect, so that of all rows bounds it.
    pooled = _Groups(sample, np.zeros_like(groups.indices), 1)
    efficiency = np.nan_to_num(compute_effective_sizes(pooled) / pooled.compute_kish_sizes(), nan=1)
    sizes = np.fmin(compute_effective_sizes(groups), efficiency * groups.compute_kish_sizes())
    hits, misses = sizes * observed, sizes * np.maximum(1 - observed, 0)
    has_no_hit, has_no_miss, predicted = hits < 1e-9, misses < 1e-9, predicted.clip(0, 1)
    upper_tails = np.where(has_no_hit, 1.0, betainc(hits, misses + 1, predicted))
    lower_tails = np.where(has_no_miss, 1.0, betainc(misses, hits + 1, 1 - predicted))
    return _TestResult(
        np.where(has_no_hit, 0.0, betaincinv(hits, misses + 1, TAIL)),
        np.where(has_no_miss, 1.0, betaincinv(hits + 1, misses, 1 - TAIL)),
        np.minimum(2 * np.minimum(lower_tails, upper_tails), 1.0),
    )


def _has_grades(sample: OutputSample) -> bool:
    """Return whether the outcomes are a ranking's relevance grades, which are bounded."""
    task = sample.eval_set.task
    return bool(task and task.name == "ranking" and np.ptp(sample.eval_set.y_true))


def _test_grades(sample: OutputSample, groups: _Groups, observed: Floats) -> _TestResult:
    """Return `_test_rates` of the grades scaled to [0, 1], so intervals stay in their range."""
    minimum, width = sample.eval_set.y_true.min(), np.ptp(sample.eval_set.y_true)
    rates = ((observed - minimum) / width).clip(0, 1)
    low, high, p_values = _test_rates(
        sample, groups, (sample.observed - minimum) / width, rates, rates
    )
    return _TestResult(minimum + width * low, minimum + width * high, p_values)


def _test_counts(predicted: Floats, observed: Floats, units: Floats) -> _TestResult:
    """Return the exact Poisson test, for totals that are counted in multiples of `units`."""
    from scipy.special import gammainc, gammaincc, gammaincinv

    counts, expected = observed / units, predicted / units
    upper_tails = np.where(counts == 0, 1.0, gammainc(counts, expected))
    return _TestResult(
        np.where(counts == 0, 0.0, gammaincinv(counts, TAIL) * units),
        gammaincinv(counts + 1, 1 - TAIL) * units,
        np.minimum(2 * np.minimum(gammaincc(counts + 1, expected), upper_tails), 1.0),
    )


def _test_means(
    sample: OutputSample, groups: _Groups, predicted: Floats, observed: Floats, is_mean: bool
) -> _TestResult:
    """Return the scaled Poisson test for non-negative outcomes and predictions, else a t-test."""
    from scipy.special import stdtr, stdtrit

    exposures, sizes = groups.sum_values(sample.exposure), groups.compute_kish_sizes()
    fitted = sample.predicted if is_mean else predicted[groups.indices] * sample.exposure
    residuals = sample.observed - fitted - (observed - predicted)[groups.indices] * sample.exposure
    residuals = np.where(sample.weights > 0, residuals, 0.0)
    variances = groups.sum_squares(residuals) / exposures**2 * sizes / (sizes - 1)
    variances = np.maximum(variances, (1e-9 * observed) ** 2)  # rounding is no evidence
    variances[groups.row_counts < 2] = np.nan
    margins = stdtrit(sizes - 1, 1 - TAIL) * np.sqrt(variances)
    p_values = 2 * stdtr(sizes - 1, -np.abs(observed - predicted) / np.sqrt(variances))
    t_test = _TestResult(observed - margins, observed + margins, p_values)
    if not is_mean or not sample.observed.any() or sample.observed.min() < 0:
        return t_test
    # A group that misses the rare, large outcomes understates its variance, so the dispersion of
    # all rows bounds it.
    scales = sample.predicted.clip(0) ** (sample.eval_set.variance_power / 2)
    dispersion = _estimate_dispersion(groups, residuals, scales)
    pooled = dispersion * groups.sum_squares(scales) / exposures**2
    units = np.maximum(np.where(observed > 0, variances / observed, 0.0), pooled / predicted)
    poisson_test = _test_counts(predicted, observed, units)
    return _TestResult(*np.where(predicted > 0, poisson_test, t_test))


def _estimate_dispersion(groups: _Groups, residuals: Floats, scales: Floats) -> float:
    """Return the variance of `residuals` over the square of `scales`, pooled over all groups.

    A few rows with most of the weight are near their groups' means, and so understate it. The
    estimate with winsorised weights is therefore a lower bound.
    """
    weights = groups.weights
    max_weight = np.quantile(weights[weights > 0], WINSORISED_QUANTILE)
    return max(
        float(groups.sum_squares(residuals * k).sum() / groups.sum_squares(scales * k).sum())
        for k in (1.0, max_weight / np.maximum(weights, max_weight))
    )


def _compute_min_difference(sample: OutputSample) -> float:
    """Return the least material difference, so that 0.1% against 0.2% is none at a rate of 20%."""
    if sample.quantile is not None or not sample.row_count:
        return 0.0
    weights, observed = sample.weights, sample.observed
    mean = compute_mean(observed, weights)
    scales = [np.sqrt(compute_mean((observed - mean) ** 2, weights))]
    if observed.min() >= 0:
        scales += [mean] if sample.eval_set.classes is None else [mean, 1 - mean]
    return float(MIN_RELATIVE_DIFFERENCE * min(scales) / compute_mean(sample.exposure, weights))


def _is_material(
    sample: OutputSample, predicted: Floats, observed: Floats, limits: LevelTolerance
) -> Bools:
    differences = np.abs(observed - predicted)
    if sample.quantile is None and sample.eval_set.classes is None:
        tolerances = compute_mean_tolerance(sample, predicted, observed, limits)
        is_large = differences > np.maximum(tolerances, 1e-6 * np.abs(observed))
    else:
        max_ratio = limits.max_level_ratio if sample.quantile is None else limits.max_coverage_ratio
        odds = observed * (1 - predicted), predicted * (1 - observed)
        is_large = np.maximum(*odds) > max_ratio * np.minimum(*odds)
    return np.asarray(is_large & (differences > _compute_min_difference(sample)))
