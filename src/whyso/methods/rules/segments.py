"""Segments: groups of rows with similar Shapley values, from k-means or from a decision tree."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score

from whyso.data.arguments import validate_choice, validate_integer
from whyso.data.arrays import Bools, Floats, Ints
from whyso.methods.rules import segment_tree
from whyso.methods.rules.conditions import CodedColumn, Condition, format_rule
from whyso.methods.rules.segment_tree import MAX_CONDITIONS
from whyso.methods.rules.segments_result import Segments
from whyso.methods.rules.tree import Node, RuleTree
from whyso.methods.shapley.compute import choose_max_rows, compute_shapley_values
from whyso.methods.shapley.reference_values import explain_reference
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.models.predictive_model import MAX_CONCURRENT_TASKS
from whyso.models.reference_sample import RowSample, sample_distinct_rows
from whyso.results.output_axis import get_unit_fields, has_common_unit, squeeze_output_axis
from whyso.runtime.forks import make_fork_safe
from whyso.runtime.threads import map_ordered
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import sample_systematic

MAX_SEGMENTS = 30
MAX_DEFAULT_CLUSTERS = 8
_SILHOUETTE_ROWS = 1500
_PREVIEW_ROWS = 200
_DESCRIBING_FEATURE_COUNT = 6
_CONDITION_PENALTY = 0.02  # in F1 score


class _Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    precision: float = 1.0
    coverage: float = 1.0


class _Partition(NamedTuple):
    shapley: ShapleyValues  # with the explained rows' weights
    responses: Floats  # explained rows × outputs
    labels: Ints  # each explained row's index in `rules`
    reference_labels: Ints  # the same for each reference row; −1 if it was not explained
    rules: list[_Rule]
    separation: float
    is_sampled: bool


def find_segments(
    context: Context, method: str, count: int | None, max_rows: int | None
) -> Segments:
    """Return segments of the reference. The options are those of `Explainer.segments`."""
    validate_choice("method", method, ("cluster", "tree"))
    if count is not None and validate_integer("count", count, 1) > MAX_SEGMENTS:
        raise ValueError(f"`count` is {count}, too many to read. Pass at most {MAX_SEGMENTS}.")
    max_rows = choose_max_rows(context, max_rows)
    partition = (_find_clusters if method == "cluster" else _find_leaves)(context, count, max_rows)
    shapley, responses = partition.shapley, partition.responses
    members, shares = _compute_membership(partition.labels, shapley.shares)
    order = np.lexsort((-shares.round(12), -(members @ responses[:, 0]).astype(np.float32)))
    members, shares = members[order], shares[order]
    conditions, precision, coverage = zip(*(partition.rules[k] for k in order), strict=True)

    values = shapley.expand_outputs(shapley.values)
    means = np.tensordot(members, values, 1)
    variance = np.zeros_like(means)
    if shapley.stderr is not None:  # rows may share draws, so their errors need not cancel
        variance += np.tensordot(members, shapley.expand_outputs(shapley.stderr), 1) ** 2
    if partition.is_sampled:
        within = np.maximum(np.tensordot(members, values**2, 1) - means**2, 0.0)
        variance += within / np.maximum(max_rows * shares - 1, 1)[:, None, None]
    is_exact = shapley.exact and not partition.is_sampled
    return Segments(
        method=method,
        values=squeeze_output_axis(means),
        stderr=None if is_exact else squeeze_output_axis(np.sqrt(variance)),
        shares=shares,
        prediction=squeeze_output_axis(members @ responses),
        descriptions=tuple(map(format_rule, conditions)),
        conditions=conditions,
        precision=np.array(precision),
        coverage=np.array(coverage),
        segment_of_row=np.append(np.argsort(order), -1)[partition.reference_labels],
        separation=partition.separation,
        cap=max_rows,
        is_capped=partition.is_sampled,
        prediction_units=context.model.outputs.format_units("response"),
        feature_groups=context.features,
        **get_unit_fields(context, "score"),
    )


def _find_leaves(context: Context, count: int | None, max_rows: int) -> _Partition:
    """Return the leaves of a tree on the most important features, or one segment of all rows."""
    explained, reference = explain_reference(context, max_rows), context.reference
    shapley, responses = explained.values, explained.responses
    features = explained.find_top_features(segment_tree.TARGET_FEATURE_COUNT)
    used = set(context.model.get_used_columns().tolist())
    columns = [j for f in features for j in context.features.get_columns(f).tolist() if j in used]
    count = count or segment_tree.DEFAULT_MAX_SEGMENTS
    leaves = segment_tree.partition_by_tree(shapley, responses, features, columns, count)

    def list_rare_levels(condition: Condition, column: CodedColumn) -> Condition:
        if not condition.levels or condition.levels[-1] is not segment_tree.RARE_LEVELS:
            return condition
        levels = reference.get_column(reference.names.index(condition.column)).levels
        rare = (level for level in levels if level not in column.distinct.levels)
        return replace(condition, levels=(*condition.levels[:-1], *rare))

    labels, reference_labels = np.zeros(len(shapley), np.intp), np.full(len(reference), -1)
    for label, leaf in enumerate(leaves):
        labels[leaf.row_indices] = label
    reference_labels[explained.row_indices] = labels
    rules = [_Rule(tuple(map(list_rare_levels, leaf.conditions, leaf.columns))) for leaf in leaves]
    rng = context.create_rng("segments")
    drawn = sample_systematic(shapley.shares, min(_SILHOUETTE_ROWS, len(shapley)), rng)
    points = _standardize_values(context, shapley, responses)[drawn].reshape(len(drawn), -1)
    separation = _compute_silhouette(pairwise_distances(points), labels[drawn])
    rules, is_sampled = rules or [_Rule(())], explained.is_sampled
    return _Partition(shapley, responses, labels, reference_labels, rules, separation, is_sampled)


def _find_clusters(context: Context, count: int | None, max_rows: int) -> _Partition:
    """Return k-means clusters of the Shapley values, each with the rule that best describes it."""
    sample, features = sample_distinct_rows(context, max_rows), context.features
    rows = context.reference.take(sample.row_indices)
    shapley = compute_shapley_values(context, rows, AttributionOptions())
    shapley = replace(shapley, weights=sample.weights)
    responses = context.model.predict(rows, "response")
    points = _standardize_values(context, shapley, responses)
    labels, separation = _cluster_points(context, points.reshape(len(rows), -1), sample, count)

    # Rules use the features whose contributions differ most between the clusters.
    members, shares = _compute_membership(labels, sample.weights)
    variances = np.einsum("s,sfk->f", shares, np.tensordot(members, points, 1) ** 2)
    top = rank_descending(variances, 1e-9)[: _DESCRIBING_FEATURE_COUNT + len(shares)]
    is_describing = np.isin(features.column_to_feature, top[variances[top] > 1e-9])
    indices = np.flatnonzero(is_describing).tolist()
    columns = [segment_tree.encode_column(shapley, index) for index in indices]
    find_rule = partial(_find_best_rule, columns, sample)
    rules = list(map_ordered(find_rule, list(members > 0), context.threads, MAX_CONCURRENT_TASKS))
    reference_labels, is_sampled = sample.expand_labels(labels), sample.is_capped
    return _Partition(shapley, responses, labels, reference_labels, rules, separation, is_sampled)


def _compute_membership(labels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's weight within each segment (segments × rows), and each segment's weight."""
    members = (labels == np.unique(labels)[:, None]) * weights
    shares = members.sum(axis=1)
    return members / shares[:, None], shares


def _standardize_values(context: Context, shapley: ShapleyValues, responses: Floats) -> Floats:
    """Return centred, scaled values (rows × features × outputs). Separate targets count equally."""
    values = shapley.expand_outputs(shapley.values)
    centred = values - np.tensordot(shapley.shares, values, 1)
    std = np.sqrt(np.einsum("r,rfk,rfk->k", shapley.shares, centred, centred))
    std = np.maximum(std, 1e-6 * np.abs(values).max(axis=(0, 1)) + np.finfo(float).tiny)
    return centred / (std.max() if has_common_unit(context, responses) else std)


def _compute_silhouette(distances: Floats, labels: Ints) -> float:
    """Return the mean silhouette: 0 for a single segment, and 1 if each row is its own."""
    if not 1 < (label_count := len(np.unique(labels))) < len(labels):
        return float(label_count > 1)
    return float(silhouette_score(distances, labels, metric="precomputed"))


def _cluster_points(
    context: Context, points: Floats, sample: RowSample, count: int | None
) -> tuple[Ints, float]:
    """Return each point's k-means cluster, numbered from 0, and the clusters' mean silhouette."""
    if points.any():  # on a wide table, most features never contribute
        points = points.compress(points.any(axis=0), axis=1)
    rng = context.create_rng("segments")
    seed = int(rng.integers(2**31))
    drawn = sample_systematic(sample.weights, min(_SILHOUETTE_ROWS, int(sample.counts.sum())), rng)
    distances = pairwise_distances(points[drawn])

    @make_fork_safe
    def fit_labels(size: int, rows: Ints | slice, weights: Floats | None = None) -> Ints:
        kmeans = KMeans(size, n_init=5, random_state=seed).fit(points[rows], sample_weight=weights)
        return np.unique(kmeans.labels_, return_inverse=True)[1]

    if count is None:
        sizes = range(2, _count_distinct(points[drawn], MAX_DEFAULT_CLUSTERS) + 1)
        scores = {k: round(_compute_silhouette(distances, fit_labels(k, drawn)), 6) for k in sizes}
        count = max(scores, key=scores.__getitem__, default=1)
    elif count > (distinct_count := _count_distinct(points, count)):
        raise ValueError(
            f"`count` is {count}, but the number of distinct explanations among the rows is only "
            f"{distinct_count}. Pass at most that."
        )
    labels = fit_labels(count, slice(None), sample.weights)
    return labels, _compute_silhouette(distances, labels[drawn])


def _count_distinct(points: Floats, max_count: int) -> int:
    """Return the number of points that differ beyond rounding error, up to `max_count`."""
    if (
        len(points) > _PREVIEW_ROWS
        and _count_distinct(points[:_PREVIEW_ROWS], max_count) == max_count
    ):
        return max_count
    count = 0
    while len(points) and count < max_count:
        points, count = points[np.abs(points - points[0]).max(axis=1) > 1e-4], count + 1
    return count


def _find_best_rule(columns: list[CodedColumn], sample: RowSample, is_member: Bools) -> _Rule:
    """Return the short rule with the highest penalised F1 score for membership in a cluster."""
    counts, member_weights = sample.weights * sample.counts.sum(), sample.weights * is_member
    tree = RuleTree(columns, is_member[:, None].astype(float), counts, 12, MAX_CONDITIONS + 1)
    total = float(member_weights.sum())
    candidates = [
        (node, float(member_weights[rows].sum()))
        for node, rows in tree.iter_nodes(sample.weights)
        if len(node.conditions) <= MAX_CONDITIONS
    ]

    def score_candidate(candidate: tuple[Node, float]) -> float:
        node, hits = candidate
        return round(2 * hits / (node.share + total) - _CONDITION_PENALTY * len(node.conditions), 9)

    node, hits = max(candidates, key=score_candidate)
    return _Rule(node.conditions, min(hits / node.share, 1.0), min(hits / total, 1.0))
