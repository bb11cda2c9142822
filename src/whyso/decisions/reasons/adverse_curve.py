"""Partial dependence of the adverse score, which gives a reason's direction and the best values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.data.cells import encode_as_floats, encode_like_reference
from whyso.data.special_values import locate_codes, mask_codes
from whyso.data.table import Column, Table
from whyso.decisions.reasons.contributions import AdverseScorer
from whyso.methods.special_values import find_special_values
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import sample_distinct_rows
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import select_spaced_indices

QUANTILE_POINTS = 32
DISTINCT_POINTS = 24  # further ones, so that a frequent value cannot hide the rest of the column
MAX_COMPLETE_POINTS = 64  # a column with at most this many values has a point for each
MAX_LEVELS = 64
MIN_LEVEL_FRACTION = 0.02  # of the average level's weight
SAMPLE_ROWS = 32
NEAR_BEST_FRACTION = 0.25  # of the curve's range
MEAN_RTOL = 1e-12  # a value this near the column's mean is on neither side of it
_BATCH_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class AdverseCurve:
    """Scores of sample rows at some ordinary values, and at each missing or special value."""

    column: Column  # the reference's kind and levels, without its values
    points: Floats  # ascending, as `encode_as_floats` gives them
    point_weights: Floats  # they sum to 1
    replacement_rows: Table  # a row for each point
    scores: Floats  # sample rows × points
    # Sample rows × (each code, then missing); NaN for one that the reference lacks.
    unknown_scores: Floats
    unknown_weights: Floats  # of the reference
    row_weights: Floats
    mean_value: float
    tolerance: float

    @cached_property
    def mean_scores(self) -> Floats:
        return self.row_weights @ self.scores

    @cached_property
    def unknown_means(self) -> Floats:
        return self.row_weights @ self.unknown_scores

    @cached_property
    def overall_mean(self) -> float:
        """The mean over the whole reference, with its missing and special values."""
        mean, occurs = self.point_weights @ self.mean_scores, self.unknown_weights > 0
        return float(mean + self.unknown_weights[occurs] @ (self.unknown_means[occurs] - mean))

    @cached_property
    def is_flat(self) -> bool:
        return bool(np.ptp(self.mean_scores) <= self.tolerance)

    @cached_property
    def is_monotone(self) -> bool:
        """Whether every sample row's score moves in one and the same direction."""
        steps = np.diff(self.scores)
        return bool((steps >= -self.tolerance).all() or (steps <= self.tolerance).all())

    @cached_property
    def is_best(self) -> Bools:
        """Which points have the lowest mean score.

        An end of the range that scores only slightly worse counts too: without a monotone
        constraint, a count of 0 often scores a little worse than a count of 1.
        """
        mean_scores, tolerance = self.mean_scores, self.tolerance
        is_best = mean_scores <= mean_scores.min() + tolerance
        if self.column.kind == "category":
            return is_best
        # The end's adverse contribution must come mostly from missing and special values.
        mean = float(self.point_weights @ mean_scores)
        unknown_gain = mean - self.overall_mean
        near_best = mean_scores.min() + NEAR_BEST_FRACTION * np.ptp(mean_scores)
        limit = min(near_best, mean + max(unknown_gain, 0.0))
        for direction in 1, -1:
            from_end = mean_scores[::direction]
            if from_end[0] <= limit:
                is_level = np.abs(from_end - from_end[0]) <= tolerance
                is_best[::direction] |= np.logical_and.accumulate(is_level)
        return is_best

    @cached_property
    def has_better_unknown(self) -> bool:
        """Whether a missing or special value scores as well as a best one, for some sample row."""
        best_scores = self.scores[:, self.is_best].max(axis=1, keepdims=True)
        return bool((self.unknown_scores <= best_scores + self.tolerance).any())

    def match_best(self, column: Column, include_adjacent: bool = False) -> Bools:
        """Return which values are best points, or lie between two or beyond one at an end.

        `include_adjacent` adds those between a best point and the next point, which may be best.
        """
        values = encode_like_reference(column, self.column)
        if column.kind == "category":
            return np.isin(values, self.points[self.is_best])
        is_best = np.zeros(len(values), bool)
        for low, high in self._best_intervals[include_adjacent]:
            is_best |= (values >= low) & (values <= high)
        return is_best

    @cached_property
    def _best_intervals(self) -> dict[bool, list[tuple[float, float]]]:
        """The closed intervals of best values, for each value of `include_adjacent`."""
        bounds = np.concatenate([[-np.inf], self.points, [np.inf]])
        edges = np.flatnonzero(np.diff(self.is_best, prepend=False, append=False))
        narrow, wide = [], []
        for start, stop in edges.reshape(-1, 2).tolist():
            low, high = np.nextafter(bounds[[start, stop + 1]], [np.inf, -np.inf])
            wide.append((low, high))
            is_first, is_last = start == 0, stop == len(self.points)
            narrow.append(
                (low if is_first else bounds[start + 1], high if is_last else bounds[stop])
            )
        return {False: narrow, True: wide}

    @cached_property
    def direction_scores(self) -> Floats:
        """`score_directions` of the points, by the mean curve."""
        return self.score_directions(
            self.points, self.mean_scores[:, np.newaxis] - self.mean_scores
        )

    def score_directions(self, values: Floats, excess: Floats) -> Floats:
        """Return each value's mean `excess` over lower points, minus that over higher points."""
        signs = np.sign(values[:, np.newaxis] - self.points)
        return np.asarray((signs * excess) @ self.point_weights)


def get_adverse_curve(scorer: AdverseScorer, column_index: int) -> AdverseCurve | None:
    """Return the column's curve over the scorer's reference; None without an ordinary value."""
    key = CacheKey("adverse curve", (column_index, scorer.outcome))
    return scorer.context.get_cached(key, lambda: _measure_curve(scorer, column_index))


def _measure_curve(scorer: AdverseScorer, column_index: int) -> AdverseCurve | None:
    context, reference = scorer.context, scorer.context.reference
    column, codes = reference.get_column(column_index), find_special_values(context, column_index)
    ordinary = mask_codes(column, codes)
    values = encode_as_floats(ordinary)
    known = np.flatnonzero(np.isfinite(values) & (context.weights > 0))
    if not len(known):
        return None
    known = known[np.argsort(values[known])]
    weights = context.weights[known] / context.weights[known].sum()
    select_points = _select_levels if column.kind == "category" else _select_points
    indices, point_weights = select_points(values[known], weights)

    unknown = np.flatnonzero(ordinary.missing_mask & (context.weights > 0))
    kinds = locate_codes(replace(column, values=column.values[unknown]), codes) % (len(codes) + 1)
    occurring, first_indices = np.unique(kinds, return_index=True)
    replacement_rows = reference.take(np.append(known[indices], unknown[first_indices]))

    def prepare_sample() -> tuple[PerturbationPredictor, Floats]:
        sample = sample_distinct_rows(context, SAMPLE_ROWS)
        sampled_rows = reference.take(sample.row_indices)
        return context.get_perturbation_predictor(sampled_rows), sample.weights

    rows, row_weights = context.get_cached(CacheKey("adverse curve rows"), prepare_sample)
    scores = scorer.compute_curves(rows, column_index, replacement_rows)
    unknown_scores = np.full((len(rows), len(codes) + 1), np.nan)
    unknown_scores[:, occurring] = scores[:, len(indices) :]
    return AdverseCurve(
        column=replace(column, values=column.values[:0].copy()),
        points=values[known[indices]],
        point_weights=point_weights,
        replacement_rows=replacement_rows.take(slice(len(indices))),
        scores=scores[:, : len(indices)],
        unknown_scores=unknown_scores,
        unknown_weights=sum_by_group(kinds, context.weights[unknown], len(codes) + 1),
        row_weights=row_weights,
        mean_value=float(weights @ values[known]),
        tolerance=scorer.tolerance,
    )


def _select_points(values: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Return the indices of some distinct sorted `values`, and the weight that each represents."""
    fractions = (np.arange(QUANTILE_POINTS) + 0.5) / QUANTILE_POINTS
    quantiles = np.searchsorted(np.cumsum(weights), fractions - 1e-9)
    starts = np.flatnonzero(np.append(True, values[1:] > values[:-1]))
    if len(starts) > MAX_COMPLETE_POINTS:
        starts = starts[select_spaced_indices(len(starts), DISTINCT_POINTS)]
    indices = np.append(quantiles, starts)
    _, first_indices, inverse = np.unique(values[indices], return_index=True, return_inverse=True)
    counts = np.bincount(inverse[:QUANTILE_POINTS], minlength=len(first_indices))
    return indices[first_indices], counts / QUANTILE_POINTS


def _select_levels(values: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Return an index in the sorted `values` for each frequent level, and its weight."""
    starts = np.flatnonzero(np.append(True, values[1:] > values[:-1]))
    level_weights = np.add.reduceat(weights, starts)
    indices = np.sort(rank_descending(level_weights, 1e-12)[:MAX_LEVELS])
    indices = indices[level_weights[indices] * len(starts) >= MIN_LEVEL_FRACTION]
    return starts[indices], level_weights[indices] / level_weights[indices].sum()


def find_adverse_directions(
    scorer: AdverseScorer, column: int, values: Floats, rows: Table, row_indices: Ints
) -> Ints:
    """Return −1 for each value that is adverse for being low, 1 for high, and 0 if undetermined.

    `rows` hold the `values` at `row_indices`. The reference's mean cannot decide this: where risk
    rises with the logarithm of debt, a debt below the mean can be a reason, and "debt is low" would
    be false. So the direction comes from the column's curve.
    """
    curve = get_adverse_curve(scorer, column)
    if curve is None:
        return np.zeros(len(values), np.int8)
    points, mean_scores, weights = curve.points, curve.mean_scores, curve.point_weights
    by_mean = _compute_signs(values - curve.mean_value, MEAN_RTOL * abs(curve.mean_value))

    if curve.is_flat:  # the column matters only to rows unlike the sample, so use their own curves
        inside = np.flatnonzero((values >= points[0]) & (values <= points[-1]))
        for start in range(0, len(inside), _BATCH_ROWS):
            batch = inside[start : start + _BATCH_ROWS]
            table = rows.take(row_indices[batch])
            excess = scorer.compute_excess(table, column, curve.replacement_rows)
            scores = curve.score_directions(values[batch], excess)
            by_mean[batch] = _compute_signs(scores, curve.tolerance)
        return by_mean

    by_curve = _compute_signs(np.interp(values, points, curve.direction_scores), curve.tolerance)
    directions = np.where(by_curve == 0, by_mean, by_curve)
    disputed = np.flatnonzero(directions != by_mean)
    if not len(disputed):
        return directions
    at = values[disputed]
    is_certain = np.where(directions[disputed] > 0, at > points[0], at < points[-1])
    if not curve.is_monotone:  # a value that is harmless on average harms only some rows
        overall_mean = min(float(weights @ mean_scores), curve.overall_mean)
        is_certain &= np.interp(at, points, mean_scores) > overall_mean
    directions[disputed[~is_certain]] = 0
    return directions


def _compute_signs(values: Floats, tolerance: float) -> Ints:
    return (values > tolerance).astype(np.int8) - (values < -tolerance)
