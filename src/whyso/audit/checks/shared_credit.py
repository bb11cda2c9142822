"""Collinearity: features with the same information split its credit, so each looks too small."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.phrases import get_feature_names, quote_features
from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.special_values import mask_codes
from whyso.evaluation.association_sample import (
    estimate_association_interval,
    get_association_sample,
    select_association_columns,
)
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.stats.association import BinnedColumn, bin_column, compute_associations
from whyso.stats.linear_dependence import WeightedSum, find_weighted_sums
from whyso.stats.ranking import rank_descending

NEARLY_CONSTANT_FRACTION = 0.95  # of the rows, in one bin
MIN_ROWS = 30
MAX_PAIRS = 10_000
MAX_SUMMED_COLUMNS, ROWS_PER_SUMMED_COLUMN = 100, 20

_NOT_COLLINEAR = (
    "No two features that matter carry nearly the same information, and none is a weighted sum of "
    "a few others."
)
_COLLINEAR = "{features} carry nearly the same information, and "
_SPLIT = "split {importance:percent} of all importance between them"
_GROUP_ADVICE = ". Read them as one feature, by putting them in a group, or "
_WEIGHTED_SUM = "{total} is nearly a weighted sum of {parts}, and they"


@dataclass(frozen=True)
class _AssociationGraph:
    features: Ints  # the feature index of each node
    association: Floats  # nodes × nodes: how well the first predicts the second
    pairs: dict[tuple[int, int], tuple[BinnedColumn, BinnedColumn]]  # each association's columns
    counts: dict[str, int]
    threshold: float

    def measure_strongest(self, context: Context, mask: Bools) -> dict[str, Any]:
        """Return a finding's numeric fields for the strongest association within `mask`."""
        association = self.association * mask
        first, second = divmod(int(association.argmax()), len(association))
        interval = None
        if association.any() and (pair := self.pairs.get((first, second))):
            interval = estimate_association_interval(context, pair, _compute_forward_association)
        return {
            "measure": "strongest association, from 0 to 1",
            "figure": float(association.max()),
            "interval": interval,
            "threshold": self.threshold,
        }


def _compute_forward_association(
    first: BinnedColumn, second: BinnedColumn, weights: Floats
) -> float:
    return compute_associations(first, second, weights)[0]


def check_collinearity(analysis: Analysis, thresholds: Thresholds) -> Iterator[Finding]:
    context, min_importance = analysis.context, thresholds["min_importance"]
    if len(context.features) < 2:
        message = "There is only one feature, so no other can share its credit."
        raise CheckNotApplicable("one_feature", message)
    if (row_count := len(get_association_sample(context)[0])) < MIN_ROWS:
        template = "Comparing features takes at least {min_rows} rows, and there are {rows}."
        raise CheckNotApplicable("too_few_rows", template, min_rows=MIN_ROWS, rows=row_count)
    graph = _build_graph(analysis, thresholds)
    importance = analysis.relative_importance[graph.features]
    cluster_ids, sums = _find_clusters(graph, importance), _find_sums(analysis, graph)
    for total, parts, _ in sums:
        merged_ids = cluster_ids[[total, *parts]]
        cluster_ids[np.isin(cluster_ids, merged_ids)] = merged_ids[0]
    cluster_importance = np.bincount(cluster_ids, importance)
    is_flagged = (np.bincount(cluster_ids) > 1) & (cluster_importance >= min_importance)
    for cluster in filter(is_flagged.__getitem__, rank_descending(cluster_importance)):
        finding = _create_warning(analysis, graph, cluster_ids == cluster)
        weighted_sum = next((each for each in sums if cluster_ids[each.total] == cluster), None)
        yield _describe_sum(context, graph, finding, weighted_sum) if weighted_sum else finding
    if not is_flagged.any():
        is_important = importance[:, np.newaxis] + importance >= min_importance
        fields = graph.measure_strongest(context, is_important)
        details = {"groups": {}, **graph.counts}
        yield Finding("pass", _NOT_COLLINEAR, details=details, code="not_collinear", **fields)


def _build_graph(analysis: Analysis, thresholds: Thresholds) -> _AssociationGraph:
    """Return each pair of features' strongest association, over their columns, both ways."""
    context, importance = analysis.context, analysis.relative_importance
    rows, weights = get_association_sample(context)
    columns = select_association_columns(context, importance)
    threshold = thresholds["max_association"]
    features, nodes = np.unique(context.features.column_to_feature[columns], return_inverse=True)
    binned = [bin_column(rows.get_column(j), weights) for j in columns.tolist()]
    # Any column that is missing in the same few rows fully predicts a nearly constant one.
    is_trivial = np.array([each.bin_weights.max() > NEARLY_CONSTANT_FRACTION for each in binned])
    is_trivial &= importance[features[nodes]] < thresholds["min_importance"] / 2
    association, pairs = np.zeros((len(features), len(features))), {}
    leading_count = min(len(columns), MAX_PAIRS // len(columns))
    for first, second in combinations(range(len(columns)), 2):
        if first >= leading_count:
            break
        if nodes[first] == nodes[second]:
            continue
        values = compute_associations(binned[first], binned[second], weights)
        for source, target, value in (first, second, values[0]), (second, first, values[1]):
            edge = int(nodes[source]), int(nodes[target])
            if (not is_trivial[target] or min(values) >= threshold) and value > association[edge]:
                association[edge], pairs[edge] = value, (binned[source], binned[target])
    counts = {"rows": len(rows), "columns": len(columns), "leading_columns": leading_count}
    return _AssociationGraph(features, association, pairs, counts, threshold)


def _find_sums(analysis: Analysis, graph: _AssociationGraph) -> list[WeightedSum]:
    """Return the weighted sums among contributing numeric columns, by node index.

    Binary columns are left out, since those of one category always add up to 1.
    """
    context, importance = analysis.context, analysis.relative_importance
    rows, weights = get_association_sample(context)
    columns, values = [], []
    max_count = min(MAX_SUMMED_COLUMNS, len(rows) // ROWS_PER_SUMMED_COLUMN)
    for index in select_association_columns(context, importance)[:max_count].tolist():
        column = mask_codes(rows.get_column(index), find_special_values(context, index))
        feature_index = context.features.column_to_feature[index]
        is_amount = column.kind == "number" and importance[feature_index]
        if is_amount and len(np.unique(column.values[np.isfinite(column.values)])) > 2:
            columns.append(index)
            values.append(column.values)
    if len(columns) < 3:
        return []
    nodes = np.searchsorted(graph.features, context.features.column_to_feature[columns]).tolist()
    return [
        WeightedSum(nodes[total], part_nodes, correlation)
        for total, parts, correlation in find_weighted_sums(np.array(values), weights)
        if correlation >= graph.threshold
        if (part_nodes := sorted({nodes[part] for part in parts} - {nodes[total]}))
    ]


def _find_clusters(graph: _AssociationGraph, importance: Floats) -> Ints:
    """Return each node's cluster: a strongly connected component, plus its best outside predictor.

    Two features that both predict a third, such as a shared missing indicator, need not be alike.
    """
    from scipy.sparse.csgraph import connected_components

    is_linked = graph.association >= graph.threshold
    component_count, component_ids = connected_components(is_linked, connection="strong")
    is_joined = component_ids[:, np.newaxis] == component_ids
    for component in range(component_count):
        is_member = component_ids == component
        incoming = (graph.association[:, is_member] * is_linked[:, is_member]).max(1) * ~is_member
        if incoming.any():
            is_joined[np.lexsort((importance, incoming.round(6)))[-1], is_member] = True
    return np.asarray(connected_components(is_joined, directed=False)[1])


def _create_warning(analysis: Analysis, graph: _AssociationGraph, is_member: Bools) -> Finding:
    """Return the finding for one cluster, with a group that `Explainer(groups=)` accepts."""
    context, members = analysis.context, graph.features[is_member]
    members = members[rank_descending(analysis.relative_importance[members])]
    features, importance = quote_features(context, members), analysis.relative_importance[members]
    labels, names = [feature.text for feature in features], context.reference.names
    group_name = " + ".join(labels) if len(labels) <= 3 else f"{labels[0]} and related"
    while group_name in names or group_name in context.features.names:
        group_name += " (group)"
    effect = _SPLIT
    if not importance[1]:
        effect = "the credit that {first} gets could as well belong to "
        effect += "the other" if len(labels) == 2 else "another of them"
    columns = [names[c] for j in members for c in context.features.get_columns(j)]
    return Finding(
        "warn",
        f"{_COLLINEAR}{effect}{_GROUP_ADVICE}keep only one.",
        get_feature_names(context, members),
        details={"groups": {group_name: columns}, "shares": importance.tolist(), **graph.counts},
        code="collinear",
        parameters={"features": features, "first": features[0], "importance": importance.sum()},
        **graph.measure_strongest(context, np.outer(is_member, is_member)),
    )


def _describe_sum(
    context: Context, graph: _AssociationGraph, finding: Finding, weighted_sum: WeightedSum
) -> Finding:
    """Return a cluster's finding, restated for the weighted sum that joins the cluster."""
    nodes = [weighted_sum.total, *weighted_sum.parts]
    total, *parts = quote_features(context, graph.features[nodes])
    related_count = len(finding.features) - 1 - len(parts)
    related = ", with {related:count related feature}," * bool(related_count)
    importance = finding.parameters["importance"]
    return finding.with_message(
        f"{_WEIGHTED_SUM}{related} {_SPLIT}{_GROUP_ADVICE}drop one.",
        {"total": total, "parts": parts, "related": related_count, "importance": importance},
        figure=weighted_sum.correlation,
        interval=None,
        details={**finding.details, "total": total.name},
        code="weighted_sum",
    )


CHECK = Check(
    "shared_credit",
    "Which features carry the same information and split the credit?",
    check_collinearity,
    thresholds={
        "max_association": Threshold(0.9, "Association of two features, from 0 to 1", 0.01, 1),
        "min_importance": Threshold(0.02, "Their joint share of importance", 0, 1),
    },
    kind="note",
    affects=["cases"],
    summary={"weighted_sum": "Some features overlap, as a total does with its parts: {features}."},
    caveat="",
    trust_text=True,
)
