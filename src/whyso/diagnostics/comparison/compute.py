"""Comparing two explanations: of two models, two periods or two methods."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats, Ints
from whyso.diagnostics.comparison.result import AGREEMENT_METRICS, Agreement, Comparison
from whyso.methods.lime.compute import Lime
from whyso.methods.permutation.compute import PermutationImportance
from whyso.methods.shapley.values import ShapleyValues
from whyso.results.explanation import RowValues
from whyso.results.importance import Importance
from whyso.runtime.threads import split_range
from whyso.stats import agreement, averaging
from whyso.text.format import format_list, format_number

ComparableResult: TypeAlias = ShapleyValues | Lime | Importance | PermutationImportance

MIN_TREND_CORRELATION = 0.5  # between a column's rank and its contribution
_BLOCK_VALUES = 2**18


def compare_results(
    first: ComparableResult,
    second: ComparableResult,
    top: int,
    names: tuple[str, str],
    notes: Sequence[str],
) -> Comparison:
    """Return the agreement of two results, with features matched by name; see `whyso.compare`."""
    require_common_feature(first, second)
    fields = vars(measure_agreement(first, second, top, names, notes))
    if not (isinstance(first, RowValues) and isinstance(second, RowValues)):
        return Comparison(**fields, by_row=None)
    by_row = compare_rows(first, second, fields["features"], fields["top"])
    if by_row is None and not _has_same_rows(first, second):
        fields["notes"] = (*_describe_row_difference(first, second), *fields["notes"])
    return Comparison(**fields, by_row=by_row)


def require_common_feature(first: ComparableResult, second: ComparableResult) -> None:
    """Raise ValueError if no feature has the same name in both results."""
    if set(first.features).isdisjoint(second.features):
        raise ValueError(
            f"The two explanations have no feature in common: {format_list(first.features, 3)}, "
            f"against {format_list(second.features, 3)}. Features are matched by name."
        )


def measure_agreement(
    first: ComparableResult,
    second: ComparableResult,
    top: int,
    names: tuple[str, str],
    notes: Sequence[str],
    signs: Sequence[int] = (1, 1),
) -> Agreement:
    """Return the agreement of two results' importances and directions over all their rows.

    `signs` has −1 for a result whose model's prediction falls as the explained score rises.
    """
    labels = {**_get_labels(first), **_get_labels(second)}
    features = list(labels)
    fractions, directions = np.zeros((2, 2, len(features)))
    noise = 0.0  # two standard errors of a difference between two `fractions`
    has_directions = all(isinstance(r, RowValues) and r.outputs is None for r in (first, second))
    for side, result in enumerate((first, second)):
        indices, (importance, stderr) = (
            _locate_features(result, features),
            _compute_importance(result),
        )
        total = importance.sum() or 1.0
        fractions[side, indices] = importance / total
        noise = max(noise, float(2 * np.sqrt(2) * np.nan_to_num(stderr).max() / total))
        if has_directions and isinstance(result, RowValues):
            directions[side, indices] = signs[side] * _compute_directions(result)

    top, pair, sign_agreement = min(top, len(features)), (fractions[0], fractions[1]), np.nan
    if has_directions:
        a, b = directions * fractions
        sign_agreement = float(agreement.compute_sign_agreement(a, b, top, noise=noise))
    is_material = np.logical_and(*(v > agreement.compute_tie_margin(v, noise=noise) for v in pair))
    is_reversed = is_material & (directions.prod(axis=0) < 0)
    is_moved = agreement.find_displaced_features(*pair, top, noise=noise)
    return Agreement(
        names=names,
        features=features,
        labels=tuple(labels.values()),
        shares=fractions,
        directions=directions,
        top=top,
        top_overlap=float(agreement.compute_top_overlap(*pair, top, noise=noise)),
        rank_agreement=float(agreement.compute_rank_agreement(*pair, top, noise=noise)),
        sign_agreement=sign_agreement,
        rank_correlation=float(agreement.compute_rank_correlation(*pair, noise=noise)),
        cosine=float(agreement.compute_cosine_similarity(*pair)),
        moved=tuple(features[j] for j in np.flatnonzero(is_moved)),
        reversed=tuple(features[j] for j in np.flatnonzero(is_reversed)),
        notes=(*notes, *_describe_differences(first, second, features)),
    )


def _locate_features(result: ComparableResult | RowValues, features: Sequence[Hashable]) -> Ints:
    """Return the index in `features` of each of the result's features."""
    index_by_feature = {feature: index for index, feature in enumerate(features)}
    return np.array([index_by_feature[feature] for feature in result.features])


def _get_labels(result: ComparableResult) -> dict[Hashable, str]:
    labels = result.feature_groups.labels if isinstance(result, RowValues) else result.labels
    return dict(zip(result.features, labels, strict=True))


def _compute_importance(result: ComparableResult) -> tuple[Floats, Floats]:
    """Return each feature's importance over all outputs, and its standard error."""
    if isinstance(result, PermutationImportance):
        return result.values.clip(0), result.stderr
    if isinstance(result, Lime):
        magnitudes = averaging.compute_mean_absolute(result.values, result.shares)
        return result.expand_outputs(magnitudes).sum(axis=1), np.zeros(1)
    if isinstance(result, ShapleyValues) and result.exact and result.outputs is None:
        return result.compute_mean_magnitudes(), np.zeros(1)  # `importance()` also sorts the rows
    importance = result.importance() if isinstance(result, ShapleyValues) else result
    overall = importance.sum_outputs()
    if importance.stderr is None or not overall.any():
        return overall, np.zeros(1)
    stderr = importance.expand_outputs(importance.stderr).sum(axis=1)
    return overall, stderr * overall.sum() / importance.values.sum()


def _compute_directions(result: RowValues) -> Floats:
    """Return the sign of each feature's trend; 0 for a group, a category, or no clear trend."""
    directions, weights = np.zeros(len(result.feature_groups)), result.shares
    column_indices = result.get_column_indices()
    for feature in np.flatnonzero(column_indices >= 0).tolist():
        if not (values := result.values[:, feature].copy()).any():
            continue
        column = result.rows.get_column(column_indices[feature])
        mask = ~column.missing_mask & (weights > 0)
        if column.kind != "category" and mask.sum() > 1:
            rows = slice(None) if mask.all() else mask
            directions[feature] = _find_trend(column.values[rows], values[rows], weights[rows])
    return directions


def _find_trend(column_values: Array, contributions: Floats, weights: Floats) -> float:
    """Return the sign of the contributions' correlation with the column's ranks, if it is clear."""
    codes = pd.factorize(column_values, sort=True)[0]
    counts = np.bincount(codes)
    if len(counts) == 1:
        return 0.0
    pair = np.array([(np.cumsum(counts) - counts / 2)[codes], contributions])
    pair -= np.einsum("ar,r->a", pair, weights)[:, np.newaxis] / weights.sum()
    (variance, covariance), (_, other) = np.einsum("ar,br->ab", pair * weights, pair)
    has_trend = abs(covariance) > MIN_TREND_CORRELATION * np.sqrt(variance * other) > 0
    return float(np.sign(covariance) * has_trend)


def compare_rows(
    first: RowValues, second: RowValues, features: Sequence[Hashable], top: int
) -> pd.DataFrame | None:
    """Return each row's metrics, averaged over outputs; None unless rows and outputs are equal."""
    if first.outputs != second.outputs or not _has_same_rows(first, second):
        return None
    row_size, blocks = len(features) * len(first.units), []
    for rows in split_range(len(first), max(1, _BLOCK_VALUES // row_size)):
        a, a_noise = _normalize_rows(first, features, rows)
        b, b_noise = _normalize_rows(second, features, rows)
        noise = np.maximum(a_noise, b_noise)
        metrics = [
            agreement.compute_top_overlap(np.abs(a), np.abs(b), top, noise=noise),
            agreement.compute_rank_agreement(np.abs(a), np.abs(b), top, noise=noise),
            agreement.compute_sign_agreement(a, b, top, noise=noise),
            agreement.compute_rank_correlation(a, b, noise=noise),
            agreement.compute_cosine_similarity(a, b),
        ]
        blocks.append(np.mean(metrics, axis=-1).T)
    return pd.DataFrame(np.vstack(blocks), first.rows.index, list(AGREEMENT_METRICS))


def _normalize_rows(
    result: RowValues, features: Sequence[Hashable], rows: slice
) -> tuple[Floats, Floats]:
    """Return unit-norm values (rows × outputs × features), and the noise in their differences."""
    values = result.expand_outputs(result.values[rows]).swapaxes(1, 2)
    norms = np.maximum(np.linalg.norm(values, axis=-1), np.finfo(float).tiny)
    normalized = np.zeros((*norms.shape, len(features)))
    normalized[..., _locate_features(result, features)] = values / norms[..., np.newaxis]
    if result.stderr is None:
        return normalized, np.zeros(norms.shape)
    stderr = result.expand_outputs(result.stderr[rows]).max(axis=1)
    return normalized, np.minimum(2 * np.sqrt(2) * stderr, norms) / norms


def _has_same_rows(first: RowValues, second: RowValues) -> bool:
    """Return whether the common columns have equal values. Two periods can have equal indexes."""
    common = [name for name in first.rows.names if name in second.rows.names]
    one, other = (r.rows.select([r.rows.names.index(n) for n in common]) for r in (first, second))
    return bool(common) and one.has_same_rows(other)


def _describe_row_difference(first: RowValues, second: RowValues) -> list[str]:
    """Return sentences on how far the mean prediction differs between two sets of rows."""
    means = [np.atleast_1d(result.shares @ result.prediction) for result in (first, second)]
    text = "They explain different rows"
    if first.units == second.units:
        index = int(np.abs(means[1] - means[0]).argmax())
        before, after = (format_number(mean[index]) for mean in means)
        text += f": the mean {first.units[index]} is {before} in one and {after} in the other"
    return [
        f"{text}. Importance can agree while predictions shift: `Explainer.detect_drift` finds "
        "what changed."
    ]


def _describe_differences(
    first: ComparableResult, second: ComparableResult, features: Sequence[Hashable]
) -> list[str]:
    notes = []
    if first.unit != second.unit:
        notes.append(f"Their units differ: {first.unit}, and {second.unit}.")
    common = set(first.features) & set(second.features)
    if unmatched := [feature for feature in features if feature not in common]:
        notes.append(f"Only one has {format_list(unmatched)}, counted as 0 in the other.")
    return notes
