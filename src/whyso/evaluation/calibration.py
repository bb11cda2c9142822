"""Calibration: of the mean prediction (its level), of binned probabilities, and of quantiles."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from whyso.data.arrays import Bools, Floats, sum_by_group
from whyso.data.bins import compute_bin_means
from whyso.data.table import Column
from whyso.evaluation.estimates import MIN_ROWS
from whyso.evaluation.metrics.outcomes import create_evaluation_set, select_known_outcomes
from whyso.evaluation.metrics.samples import OutputSample, split_outputs
from whyso.evaluation.performance import CERTAIN_Z
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.bootstrap import Z_95, compute_normal_interval

CALIBRATION_BINS = 10


class LevelTolerance(NamedTuple):
    """The thresholds from which an error of level is material and significant."""

    max_level_ratio: float = 1.2  # of odds for a probability, and of means for outcomes of one sign
    max_level_shift: float = 0.2  # of a mean, in standard deviations of the outcomes
    max_coverage_ratio: float = 1.5  # of odds: 0.9 against 0.857 or 0.931
    level_significance: float = 0.01  # two-sided, shared between the outputs


DEFAULT_TOLERANCE = LevelTolerance()


@dataclass(frozen=True)
class Level:
    """One output's mean prediction beside its mean outcome.

    Attributes:
        kind: For "coverage", `predicted` is the quantile level, and `observed` the fraction of
            outcomes that the predictions cover.
        output: The index among the model's responses. Of two classes, it is the explained one's.
        predicted: Per unit of exposure, where the model has one; so is `observed`.
        stderr: Of `observed - predicted`, from the choice of rows.
        tolerance: The size from which that difference is material.
        is_error: Whether it is both material and significant.
    """

    kind: Literal["probability", "mean", "coverage"]
    output: int
    label: Hashable  # the class, if there is one
    predicted: float
    observed: float
    stderr: float
    tolerance: float
    is_error: bool
    row_count: int
    on_holdout: bool
    is_per_unit: bool

    @property
    def difference(self) -> float:
        """Positive where the model predicts too much: too high a mean, or too high a quantile."""
        excess = self.predicted - self.observed
        return -excess if self.kind == "coverage" else excess

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `difference`."""
        return compute_normal_interval(self.difference, self.stderr)


def find_level_error(context: Context, limits: LevelTolerance = DEFAULT_TOLERANCE) -> Level | None:
    """Return the largest error of level on `data` itself; text must then quote no level.

    Returns:
        None if the level is sound, if there are no usable outcomes, if the model is not known to
        predict a mean, or if the holdout shows that the error is particular to `data`.
    """

    def find_error() -> Level | None:
        try:
            level = select_worst_level(measure_levels(get_data_context(context), limits))
        except ValueError:  # no usable outcomes
            return None
        if level is None or not level.is_error or level.kind == "coverage":
            return None
        return None if _is_refuted_by_holdout(context, level, limits) else level

    return context.get_cached(CacheKey("level error", limits), find_error)


def get_data_context(context: Context) -> Context:
    """Return the context that judges the model on `data`, whether or not there is a holdout."""
    if context.holdout is None:
        return context
    key = CacheKey("without holdout")
    return context.get_cached(key, lambda: context.replace_fields(holdout=None))


def _is_refuted_by_holdout(context: Context, error: Level, limits: LevelTolerance) -> bool:
    """Return whether the level is clearly sound on the holdout.

    That happens if `data` is a balanced sample, and the model was corrected for the class rates.
    """
    known = select_known_outcomes(context).context
    try:
        levels = [] if context.holdout is None else measure_levels(known, limits)
    except ValueError:
        return False
    return any(
        abs(level.difference) < level.tolerance
        and abs(level.difference - error.difference) > CERTAIN_Z * level.stderr
        for level in levels
        if level.output == error.output
    )


def select_worst_level(levels: list[Level]) -> Level | None:
    """Return the largest error in units of its tolerance, or else the largest difference."""
    return max(levels, key=lambda v: (v.is_error, abs(v.difference) / v.tolerance), default=None)


def measure_levels(context: Context, limits: LevelTolerance) -> list[Level]:
    """Return each output's level on the judged rows; none if the task gives it no meaning.

    Raises ValueError if there are no usable outcomes.
    """
    return context.get_cached(CacheKey("levels", limits), lambda: _measure_levels(context, limits))


def _measure_levels(context: Context, limits: LevelTolerance) -> list[Level]:
    from scipy.special import ndtri

    outcomes = create_evaluation_set(context)
    has_quantiles = bool(outcomes.task and outcomes.task.quantiles)
    row_count = int(np.count_nonzero(outcomes.weights))
    if not (outcomes.predicts_mean or has_quantiles) or row_count < MIN_ROWS:
        return []
    samples = [orient_to_explained_class(sample) for sample in split_outputs(outcomes)]
    critical_value = -float(ndtri(limits.level_significance / 2 / len(samples)))
    if outcomes.on_holdout:  # a sound model's level also has the sampling error of its own rows
        critical_value *= np.sqrt(1 + min(row_count / len(context.reference), 1))
    levels = []
    for sample in samples:
        kind: Literal["probability", "mean", "coverage"] = "mean"
        compare = _compare_means
        if has_quantiles:
            kind, compare = "coverage", _compare_coverage
        elif outcomes.has_probabilities:
            kind, compare = "probability", _compare_probabilities
        predicted, observed, stderr, tolerance = compare(sample, outcomes.weights, limits)
        tolerance = max(tolerance, 1e-6 * abs(observed), np.finfo(float).eps)
        margin = critical_value * stderr
        if kind == "probability":
            margin *= _compute_skew_factor(predicted, observed)
        is_error = bool(abs(observed - predicted) > max(tolerance, margin))
        values = predicted, observed, stderr, tolerance, is_error
        is_per_unit = kind == "mean" and outcomes.exposure is not None
        rows = row_count, outcomes.on_holdout, is_per_unit
        levels.append(Level(kind, sample.output, sample.label, *values, *rows))
    return levels


def orient_to_explained_class(sample: OutputSample) -> OutputSample:
    """Return the sample of the first of two classes if `output` chose that, and else `sample`."""
    outputs, classes = sample.eval_set.context.model.outputs, sample.eval_set.classes
    if classes is None or outputs.response_count != 2 or len(classes) > 1:
        return sample
    return sample.select_first_class() if outputs.response_indices.tolist() == [0] else sample


# Each of these three returns `Level.predicted`, `observed`, `stderr` and `tolerance`.
def _compare_probabilities(
    sample: OutputSample, weights: Floats, limits: LevelTolerance
) -> tuple[float, ...]:
    predicted, observed = float(weights @ sample.predicted), float(weights @ sample.observed)
    # The binomial variance alone would be too small for an overconfident model.
    binomial = np.square(weights) @ (sample.predicted * (1 - sample.predicted))
    variance = max(float(binomial), _compute_residual_variance(sample, weights))
    tolerance = _compute_odds_tolerance(predicted, observed, limits.max_level_ratio)
    return predicted, observed, float(np.sqrt(variance)), tolerance


def _compute_skew_factor(predicted: float, observed: float) -> float:
    """Return the factor of `stderr` that makes the test approximate the likelihood ratio test.

    That has the binomial variance a third of the way from `predicted` to `observed`. The larger of
    their own variances, which `stderr` has, would hide a tripled rate of a rare class.
    """
    rates = np.clip([predicted, observed, (2 * predicted + observed) / 3], 1e-12, 1 - 1e-12)
    variances = rates * (1 - rates)
    return float(np.sqrt(variances[2] / variances.max()))


def _compare_means(
    sample: OutputSample, weights: Floats, limits: LevelTolerance
) -> tuple[float, ...]:
    exposure = float(weights @ sample.exposure)
    predicted, observed = float(weights @ sample.predicted), float(weights @ sample.observed)
    variance = _compute_residual_variance(sample, weights)
    if predicted > 0 and (sample.observed.min() >= 0 or sample.eval_set.exposure is not None):
        variance = min(variance, _compute_ratio_variance(sample, weights, observed / predicted))
    tolerance = compute_mean_tolerance(sample, predicted / exposure, observed / exposure, limits)
    if sample.observed.min() >= 0 and predicted > 0:
        # A sample that misses the rare, large outcomes understates their variance too.
        exponent = 1 if sample.eval_set.variance_power == 1 else 2
        variance *= max(predicted / observed, 1.0) ** exponent if observed else np.inf
    values = predicted, observed, float(np.sqrt(variance))
    return *(value / exposure for value in values), float(tolerance)


def compute_mean_tolerance(
    sample: OutputSample, predicted: ArrayLike, observed: ArrayLike, limits: LevelTolerance
) -> Floats:
    """Return the size from which a difference of two means per unit of exposure is material."""
    weights = sample.weights
    std = np.sqrt(weights @ (sample.observed - weights @ sample.observed) ** 2)
    shift = limits.max_level_shift * std / (weights @ sample.exposure)
    relative = np.minimum(
        (limits.max_level_ratio - 1) * np.minimum(predicted, observed), shift or np.inf
    )
    return np.where((sample.observed.min() >= 0) & np.greater(predicted, 0), relative, shift)


def _compare_coverage(
    sample: OutputSample, weights: Floats, limits: LevelTolerance
) -> tuple[float, ...]:
    """Where outcomes tie, a right quantile covers at least its level, and strictly at most that."""
    assert sample.quantile is not None
    quantile, (is_below, is_covered) = sample.quantile, classify_coverage(sample)
    observed = float(np.clip(quantile, weights @ is_below, weights @ is_covered))
    stderr = float(np.sqrt(quantile * (1 - quantile) * np.square(weights).sum()))
    tolerance = _compute_odds_tolerance(quantile, observed, limits.max_coverage_ratio)
    return quantile, observed, stderr, tolerance


def classify_coverage(sample: OutputSample) -> tuple[Bools, Bools]:
    """Return masks of the outcomes below the prediction, and at or below it.

    A prediction is first rounded to the nearest outcome that occurs, which may be discrete.
    """
    values = np.unique(sample.observed)
    nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, sample.predicted)]
    return sample.observed < nearest, sample.observed <= nearest


def _compute_residual_variance(sample: OutputSample, weights: Floats) -> float:
    """Return the variance of the mean residual, clustered by entity in a panel."""
    residuals = sample.observed - sample.predicted
    return float(
        np.square(_sum_by_entity(sample, weights * (residuals - weights @ residuals))).sum()
    )


def _compute_ratio_variance(sample: OutputSample, weights: Floats, ratio: float) -> float:
    """Return the jackknife variance of `ratio`, actual over expected, in the outcomes' units.

    An error by a factor gives the rows with large predictions large residuals, which
    `_compute_residual_variance` counts as noise. Without such an error, the two converge.
    """
    residuals = _sum_by_entity(sample, weights * (sample.observed - ratio * sample.predicted))
    totals = _sum_by_entity(sample, weights * sample.predicted)
    remaining = 1 - totals / totals.sum()
    return float(np.square(residuals / remaining).sum()) if remaining.min() > 0 else np.inf


def _sum_by_entity(sample: OutputSample, terms: Floats) -> Floats:
    entity_ids = sample.entity_ids
    return terms if entity_ids is None else sum_by_group(entity_ids, terms)


def _compute_odds_tolerance(predicted: float, observed: float, ratio: float) -> float:
    """Return the change of `predicted`, toward `observed`, that changes its odds by `ratio`."""
    factor = ratio if observed > predicted else 1 / ratio
    return abs(factor * predicted / (1 + (factor - 1) * predicted) - predicted)


@dataclass(frozen=True)
class Calibration:
    """How far one class's predicted probabilities lie from its observed rates."""

    label: Hashable
    error: float  # the expected calibration error, over bins of the prediction
    interval: tuple[float, float]  # 95%; its lower end allows for the bias from sampling noise
    predicted: float
    observed: float


def measure_calibration(context: Context) -> list[Calibration]:
    """Return a result for each observed class, or the second of two, if there are probabilities."""
    outcomes = create_evaluation_set(context)
    if not (outcomes.has_probabilities and outcomes.predicts_mean):
        return []
    return [_compute_calibration(sample, outcomes.weights) for sample in split_outputs(outcomes)]


def _compute_calibration(sample: OutputSample, weights: Floats) -> Calibration:
    errors = sample.observed - sample.predicted
    column = Column(sample.label, "number", sample.predicted)
    bins = compute_bin_means(column, errors, weights, CALIBRATION_BINS)
    error = float(bins.fractions @ np.abs(bins.means))
    squares = np.square(weights * (errors - bins.means[bins.bin_indices]))
    variances = np.bincount(bins.bin_indices + 1, squares)[1:]
    bias = float(np.sqrt(2 / np.pi * variances).sum())
    margin = Z_95 * float(np.sqrt(variances.sum()))
    interval = max(error - bias - margin, 0.0), error + margin
    means = float(weights @ sample.predicted), float(weights @ sample.observed)
    return Calibration(sample.label, error, interval, *means)
