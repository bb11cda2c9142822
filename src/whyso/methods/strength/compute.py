"""Friedman and Popescu's H² statistics: the share of prediction variance due to interactions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import combinations
from math import comb, isqrt
from typing import Any

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.methods.strength.result import InteractionStrength
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import check_scale
from whyso.runtime.progress import Progress

MAX_PAIRED_FEATURES = 6
DEFAULT_ROW_RANGE = (100, 500)
DEFAULT_PREDICTIONS = 2**25
MAX_PREDICTIONS = 2 * 10**10
MIN_SAMPLE_ROWS = 20
FOLD_COUNT = 25
ROUNDING_RTOL = 1e-11


def compute_interaction_strength(
    context: Context, features: Sequence[Hashable] | None, max_rows: int | None, scale: Scale
) -> InteractionStrength:
    """Return H² in total, for each feature, and for each pair of `features`.

    If `features` is None, the pairs are those among the features with the largest H².
    """
    check_scale(scale)
    groups, output_count = context.features, len(context.model.outputs)
    requested = None if features is None else _find_features(context, features)
    paired_count = min(MAX_PAIRED_FEATURES, len(groups)) if requested is None else len(requested)
    pair_count = comb(paired_count, 2)
    size = _choose_sample_size(context, len(groups) + pair_count, max_rows)
    sample = _JackknifeSample(context, size, scale)
    used = np.unique(groups.column_to_feature[context.model.get_used_columns()]).tolist()

    # Each estimate is a value and its standard error, for each output.
    feature_h2 = np.zeros((len(groups), 2, output_count))
    predictions, residuals = sample.predictions, sample.predictions.copy()
    main_effects: dict[int, Floats] = {}
    with Progress("Measuring interactions", len(used) + pair_count) as progress:
        for index in used:
            main, others = sample.compute_dependence(groups.get_columns(index))
            residuals -= main
            feature_h2[index] = sample.estimate_ratio(predictions - main - others, predictions)
            if sample.is_constant_only_in_sample(groups.get_columns(index)):
                feature_h2[index, 1] = np.nan
            if feature_h2[index, 0].any() if requested is None else index in requested:
                main_effects[index] = main
            if requested is None and len(main_effects) > MAX_PAIRED_FEATURES:
                del main_effects[min(main_effects, key=lambda j: round(feature_h2[j, 0].sum(), 9))]
            progress.advance(1)

        pairs = list(combinations(sorted(main_effects) if requested is None else requested, 2))
        pair_h2, pair_std = np.zeros((2, len(pairs), 2, output_count))
        for k, (a, b) in enumerate(pairs):
            if a in main_effects and b in main_effects:
                joint, _ = sample.compute_dependence(np.append(*map(groups.get_columns, (a, b))))
                interaction = joint - main_effects[a] - main_effects[b]
                pair_h2[k] = sample.estimate_ratio(interaction, joint)
                pair_std[k] = sample.estimate_statistic(sample.compute_variance(interaction) ** 0.5)
                if np.isnan(feature_h2[[a, b], 1]).any():
                    pair_h2[k, 1] = pair_std[k, 1] = np.nan
            progress.advance(1)

    def get_stderr(estimates: Floats) -> Any:
        return None if sample.is_exact else squeeze_output_axis(estimates[..., 1, :])

    total_h2 = sample.estimate_ratio(residuals, predictions)
    return InteractionStrength(
        features=list(groups.names),
        labels=groups.labels,
        total=squeeze_output_axis(total_h2[0]),
        total_stderr=get_stderr(total_h2),
        values=squeeze_output_axis(feature_h2[:, 0]),
        stderr=get_stderr(feature_h2),
        pairs=[(groups.names[a], groups.names[b]) for a, b in pairs],
        pair_values=squeeze_output_axis(pair_h2[:, 0]),
        pair_stderr=get_stderr(pair_h2),
        pair_sizes=squeeze_output_axis(pair_std[:, 0]),
        pair_size_stderr=get_stderr(pair_std),
        rows=size,
        reference_rows=int(np.count_nonzero(context.weights)),
        **get_unit_fields(context, scale),
    )


def _find_features(context: Context, features: Sequence[Hashable]) -> list[int]:
    """Return the distinct indices of `features`, of which a pair needs two."""
    names = [features] if np.isscalar(features) else features
    indices = list(dict.fromkeys(map(context.features.find_index, names)))
    if len(indices) == 1:
        raise ValueError("`features` names one feature, but a pair needs two. List at least two.")
    return indices


def _choose_sample_size(context: Context, function_count: int, max_rows: int | None) -> int:
    """Return the number of rows n. Each partial dependence function costs up to n² predictions."""
    if max_rows is None:
        max_rows = int(np.clip(isqrt(DEFAULT_PREDICTIONS // function_count), *DEFAULT_ROW_RANGE))
    available = int(np.count_nonzero(context.weights))
    size = min(validate_integer("max_rows", max_rows, min(MIN_SAMPLE_ROWS, available)), available)
    if function_count * size**2 > MAX_PREDICTIONS:
        raise ValueError(
            f"{function_count:,} features and pairs on {size:,} rows could take over "
            f"{MAX_PREDICTIONS:,} predictions. Pass `max_rows` of at most "
            f"{isqrt(MAX_PREDICTIONS // function_count):,}, or fewer `features`."
        )
    return size


class _JackknifeSample:
    """Reference rows, on which functions are centred arrays (replicates × rows × outputs).

    Replicate 0 uses the whole sample. Each other one leaves out a fold, both from the rows at which
    a partial dependence function is evaluated and from the rows that it averages over.
    """

    def __init__(self, context: Context, size: int, scale: Scale) -> None:
        self._context, self._scale = context, scale
        rows = np.flatnonzero(context.weights)
        weights = context.weights[rows]
        self.is_exact = len(rows) <= size
        self._unsampled_fraction = 1.0  # the finite population correction
        if self.is_exact:
            self._weights = weights[np.newaxis]
        else:
            rng = context.create_rng("interaction strength")
            if np.ptp(weights) == 0:
                self._unsampled_fraction = 1 - size / len(rows)
                rows = rng.choice(rows, size, replace=False)
            else:
                rows = rng.choice(rows, size, p=weights)
            fold_count = min(FOLD_COUNT, size)
            is_kept = np.arange(size) % fold_count != np.arange(-1, fold_count)[:, np.newaxis]
            self._weights = is_kept / is_kept.sum(axis=1, keepdims=True)
        self._predictor = context.get_perturbation_predictor(context.reference.take(rows))
        predictions = self._predictor.predict(scale)
        self._rounding_variance = (ROUNDING_RTOL * np.abs(predictions).max(axis=0)) ** 2
        self.predictions = self._subtract_mean(predictions[np.newaxis])

    def compute_dependence(self, columns: Ints) -> tuple[Floats, Floats]:
        """Return the partial dependence on `columns`, and that on all the other columns."""
        predictor, weights = self._predictor, self._weights
        hashes = predictor.hash_rows(columns)
        _, points, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        grid = self._context.get_perturbation_predictor(predictor.rows.take(points))
        point_weights = np.array([sum_by_group(inverse, replicate) for replicate in weights])
        on_columns = np.zeros((len(weights), len(points), self.predictions.shape[2]))
        on_others = np.empty_like(self.predictions)
        for rows, predictions in predictor.iter_grid_predictions(columns, grid, self._scale):
            on_columns += np.tensordot(weights[:, rows], predictions, (1, 0))
            on_others[:, rows] = np.tensordot(point_weights, predictions, (1, 1))
        return self._subtract_mean(on_columns[:, inverse]), self._subtract_mean(on_others)

    def is_constant_only_in_sample(self, columns: Ints) -> bool:
        """Return whether `columns` vary in the reference but not here, so no error is known."""
        if self.is_exact or np.ptp(self._predictor.hash_rows(columns)):
            return False
        reference = self._context.get_perturbation_predictor(self._context.reference)
        hashes = reference.hash_rows(columns)
        return bool(np.ptp(hashes[self._context.weights > 0]))

    def compute_variance(self, function: Floats) -> Floats:
        """Return the variance (replicates × outputs), or 0 where it is only rounding error."""
        variance = np.einsum("fr,frk,frk->fk", self._weights, function, function)
        return np.where(variance > self._rounding_variance, variance, 0.0)

    def estimate_statistic(self, replicates: Floats) -> Floats:
        """Return a statistic and its jackknife standard error (2 × outputs)."""
        if self.is_exact:
            return np.array([replicates[0], np.zeros_like(replicates[0])])
        variance = self._unsampled_fraction * (len(replicates) - 2) * replicates[1:].var(axis=0)
        return np.array([replicates[0], np.sqrt(variance)])

    def estimate_ratio(self, part: Floats, total: Floats) -> Floats:
        """Return the variance of `part` over that of `total`, and its error (2 × outputs).

        An interaction may be confined to a few rows that the sample missed, so the error also
        counts one unseen row in which `part` equals the standard deviation of `total`.
        """
        dividend, divisor = self.compute_variance(part), self.compute_variance(total)
        ratios = np.divide(dividend, divisor, out=np.zeros_like(dividend), where=divisor > 0)
        ratio, stderr = self.estimate_statistic(ratios)
        unseen = (ratio > 0) * np.sqrt(self._unsampled_fraction) / len(self._predictor)
        return np.array([ratio, np.hypot(stderr, 0.0 if self.is_exact else unseen)])

    def _subtract_mean(self, function: Floats) -> Floats:
        return function - self._weights[:, np.newaxis] @ function
