"""Sensitivity of the predictions to one column, and the diagnosis of a flat what-if curve.

Sensitivities and ranges are in standard deviations of the predictions, averaged over outputs.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.methods.effects.pdp import compute_partial_dependence
from whyso.methods.special_values import read_ordinary_values
from whyso.methods.what_if.compute import WhatIf
from whyso.methods.what_if.perturbations import (
    ColumnPerturber,
    Substitution,
    find_level_rows,
    substitute_level,
    substitute_perturbation,
)
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import get_subsampled_context
from whyso.stats.sampling import sample_systematic, select_spaced_indices

CAUSE_ZEROS = "mostly zeros"
CAUSE_CANCELLATION = "effects that cancel"
CAUSE_NO_THRESHOLD = "steps that cross no threshold"
CAUSE_SATURATION = "saturation"
CAUSE_MISSING = "missing values"

DIAGNOSIS_ROWS = 1000
PERMUTATION_COUNT, INFLUENCE_PERMUTATION_COUNT = 2, 12
MAX_ZERO_FRACTION = 0.5
MAX_MISSING_FRACTION = 0.4  # of the permutation sensitivity; it is 0.5 if only missingness matters
MAX_FLAT_RATIO = 0.3  # a what-if's range, divided by the permutation sensitivity
MIN_NET_FRACTION = 0.5  # the mean curve's range, divided by the mean range of the rows' curves
MIN_SIGN_DOMINANCE = 0.8  # |mean|, divided by the mean absolute value
MIN_JUMP_FRACTION = 1 / 3  # of a curve's range
_ZOOM_COUNT, _ZOOM_POINTS, _ZOOM_ROWS = 4, 17, 100


def compute_prediction_std(context: Context, scale: Scale = "response") -> Floats:
    """Return the standard deviation of each output's predictions; inf where they are constant."""
    predictions = context.get_perturbation_predictor(context.reference).predict(scale)
    std = np.sqrt(context.weights @ (predictions - context.weights @ predictions) ** 2)
    return np.where(std > 1e-9 * np.abs(predictions).max(axis=0), std, np.inf)


def compute_permutation_sensitivity(
    context: Context, column: int, scale: Scale = "response"
) -> Floats:
    """Return each row's mean absolute change in prediction when `column` is permuted."""
    return np.asarray(_permute_column(context, column, scale, PERMUTATION_COUNT)[1].mean(axis=0))


def compute_sensitivity_influence(context: Context, column: int) -> Floats:
    """Return each row's influence on the mean permutation sensitivity, for its standard error.

    A row counts both as the recipient of values and as the source of its value. Each row is a
    source equally often, so the assignment of an extreme value to a recipient adds no error.
    """
    sources, changes = _permute_column(context, column, "response", INFLUENCE_PERMUTATION_COUNT)
    weights = np.broadcast_to(context.weights, changes.shape)
    source_weights, deviations = (
        sum_by_group(sources.ravel(), values.ravel(), len(context.weights))
        for values in (weights, weights * (changes - changes.mean(axis=0)))
    )
    as_source = deviations / np.maximum(source_weights, np.finfo(float).tiny)
    influence = as_source + (changes - as_source[sources])[:PERMUTATION_COUNT].mean(axis=0)
    return np.asarray(influence - context.weights @ influence)


def _permute_column(context: Context, column: int, scale: Scale, count: int) -> tuple[Ints, Floats]:
    """Return each value's source row, and the absolute change in prediction (`count` × rows)."""

    def compute_changes() -> tuple[Ints, Floats]:
        predictor = context.get_perturbation_predictor(context.reference)
        rng = context.create_rng("swaps")
        sample = sample_systematic(context.weights, len(predictor), rng)
        sources = np.array([rng.permutation(sample) for _ in range(count)])
        permuted = predictor.predict_replaced([column], predictor, sources, scale)
        changes = permuted - predictor.predict(scale)
        return sources, (np.abs(changes) / compute_prediction_std(context, scale)).mean(axis=2)

    return context.get_cached(CacheKey("permutations", (column, scale, count)), compute_changes)


def diagnose_flat_response(context: Context, column: int, what_if: WhatIf) -> str | None:
    """Return the cause of a flat what-if curve, or None if no cause applies.

    The caller decides whether the curve is flat. At most `DIAGNOSIS_ROWS` rows are examined.
    """
    sample = get_subsampled_context(context, DIAGNOSIS_ROWS)
    is_unknown = read_ordinary_values(sample, column).missing_mask  # missing or special
    row_sensitivity = compute_permutation_sensitivity(sample, column)
    sensitivity = sample.weights @ row_sensitivity
    if not sensitivity or not sample.weights[~is_unknown].any():
        return None
    if is_zero_dominated(context, column, what_if):
        return CAUSE_ZEROS
    from_unknown = (sample.weights * is_unknown) @ row_sensitivity
    if from_unknown > MAX_MISSING_FRACTION * sensitivity:
        is_missing = sample.reference.get_column(column).missing_mask
        from_missing = (sample.weights * is_missing) @ row_sensitivity
        return CAUSE_MISSING if from_missing > from_unknown / 2 else None

    net, gross = _compute_ranges(sample, column, what_if, "response")
    if gross >= MAX_FLAT_RATIO * sensitivity:
        return CAUSE_CANCELLATION if net < MIN_NET_FRACTION * gross else None
    if not context.model.outputs.has_identity_link:
        on_score = compute_permutation_sensitivity(sample, column, "score")
        score_range = _compute_ranges(sample, column, what_if, "score")[0]
        if score_range >= MAX_FLAT_RATIO * (sample.weights @ on_score) > 0:
            return CAUSE_SATURATION
    if what_if.by == "level":
        return None
    return CAUSE_NO_THRESHOLD if _has_jump(sample, column, what_if) else CAUSE_SATURATION


def is_zero_dominated(context: Context, column: int, what_if: WhatIf) -> bool:
    """Return whether `what_if` scales a column that is mostly 0, which scaling cannot change."""
    return what_if.by == "scale" and compute_zero_fraction(context, column) > MAX_ZERO_FRACTION


def compute_zero_fraction(context: Context, column: int) -> float:
    """Return the fraction of the reference's weight at which `column` is 0."""
    return float(context.weights[read_ordinary_values(context, column).values == 0].sum())


def has_dominant_sign(context: Context, column: int) -> bool:
    """Return whether one sign dominates `column`. If none does, scaling leaves its mean at 0."""
    values = read_ordinary_values(context, column).values
    weighted = context.weights * np.nan_to_num(values, posinf=0, neginf=0)
    return bool(abs(weighted.sum()) >= MIN_SIGN_DOMINANCE * np.abs(weighted).sum())


def compute_range_influence(context: Context, column: int, what_if: WhatIf) -> Floats:
    """Return each row's influence on the range of a what-if's mean curve, for its standard error.

    For a level, the range is per row that is changed to the level.
    """
    weights, means = context.weights, what_if.values.reshape(len(what_if.steps), -1)
    outputs, mask = np.arange(means.shape[1]), np.ones(len(weights), bool)
    if what_if.by == "level":
        original = context.reference.get_column(column)
        level_code = original.values[find_level_rows(original, weights)[what_if.level]]
        mask = ~read_ordinary_values(context, column).missing_mask & (original.values != level_code)
        ranges = _compute_level_changes(context, column, what_if.level, "response")
        ranges = ranges * np.sign(means[-1] - means[0])
    else:
        ends, inverse = np.unique([means.argmax(axis=0), means.argmin(axis=0)], return_inverse=True)
        steps = what_if.steps[ends]
        changes = _compute_step_changes(context, column, what_if.by, steps, "response")
        highest, lowest = inverse.reshape(2, -1)
        ranges = (changes[highest, :, outputs] - changes[lowest, :, outputs]).T
    by_row = (ranges / compute_prediction_std(context)).mean(axis=1)
    mask_weight = weights @ mask or 1.0
    return np.asarray(mask * (by_row - (weights * mask) @ by_row / mask_weight) / mask_weight)


def _compute_ranges(
    context: Context, column: int, what_if: WhatIf, scale: Scale
) -> tuple[float, float]:
    """Return the range of the mean what-if curve, and the mean range of the rows' curves."""
    if what_if.by == "level":
        changes = _compute_level_changes(context, column, what_if.level, scale)[np.newaxis]
    else:
        changes = _compute_step_changes(context, column, what_if.by, what_if.steps, scale)
    curves = np.concatenate([0 * changes[:1], changes]) / compute_prediction_std(context, scale)
    net, gross = np.ptp(context.weights @ curves, axis=0), context.weights @ np.ptp(curves, axis=0)
    return float(net.mean()), float(gross.mean())


def _compute_step_changes(
    context: Context, column: int, by: str, steps: Floats, scale: Scale
) -> Floats:
    """Return the prediction changes as `column` is scaled or shifted (steps × rows × outputs)."""
    perturber = ColumnPerturber(context, column)
    changes = np.zeros((len(steps), len(context.reference), len(context.model.outputs)))
    for change, step in zip(changes, steps, strict=True):
        perturbation = perturber.perturb_column(by, step)
        if len(perturbation.row_indices):
            substitution = substitute_perturbation(context, column, perturber, perturbation, by)
            change[:] = _compute_row_changes(context, substitution, scale)
    return changes


def _compute_level_changes(context: Context, column: int, level: Hashable, scale: Scale) -> Floats:
    """Return the changes in prediction if each row had `level` (rows × outputs)."""
    original = context.reference.get_column(column)
    source = find_level_rows(original, context.weights).get(level)
    if source is None:
        return np.zeros((len(context.reference), len(context.model.outputs)))
    rows = np.flatnonzero((original.values != original.values[source]) & (context.weights > 0))
    return _compute_row_changes(context, substitute_level(context, column, rows, source), scale)


def _compute_row_changes(context: Context, substitution: Substitution, scale: Scale) -> Floats:
    """Return each reference row's mean change in prediction (rows × outputs)."""
    columns, rows, weights, replacements, indices = substitution
    predictor = context.get_perturbation_predictor(context.reference)
    changes = np.zeros(predictor.predict(scale).shape)
    if len(rows):
        keep_mask = replacements.create_keep_mask(columns)
        replacement_rows = context.get_perturbation_predictor(replacements)
        perturbed = predictor.predict_masked(rows, replacement_rows, indices, keep_mask, scale)
        fractions = (weights / context.weights[rows])[:, np.newaxis]
        np.add.at(changes, rows, (perturbed - predictor.predict(scale)[rows]) * fractions)
    return changes


def _has_jump(context: Context, column: int, what_if: WhatIf) -> bool:
    """Return whether the partial dependence has a discontinuity.

    The grid is refined repeatedly around the largest step. A jump keeps its size; a slope does not.
    """
    sample, name = get_subsampled_context(context, _ZOOM_ROWS), context.reference.names[column]
    values = read_ordinary_values(context, column).values
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 2:
        return False
    is_integer = ColumnPerturber(context, column).is_integer
    curves: list[Floats] = []
    for _ in range(_ZOOM_COUNT):
        grid = values[select_spaced_indices(len(values), _ZOOM_POINTS)]
        curve: Any = compute_partial_dependence(sample, name, grid, "response")
        curves.append(curve.values.reshape(len(grid), -1) / compute_prediction_std(context))
        step_sizes = np.abs(np.diff(curves[-1], axis=0)).sum(axis=1)
        low, high = grid[step_sizes.argmax() :][:2]
        if what_if.by == "scale":
            values = np.linspace(low, high, _ZOOM_POINTS)
            values = np.unique(values.round()) if is_integer else values
        else:  # codes and dates may have no values in between
            values = values[(values >= low) & (values <= high)]
    return bool(step_sizes.max() > MIN_JUMP_FRACTION * np.ptp(curves[0], axis=0).sum())
