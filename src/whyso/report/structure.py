"""The model's structure: segments of rows with similar explanations, and interactions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.methods.rules.segment_tree import TARGET_FEATURE_COUNT, TreeSegment, partition_by_tree
from whyso.methods.strength.compute import MIN_SAMPLE_ROWS, compute_interaction_strength
from whyso.methods.strength.result import InteractionStrength
from whyso.models.reference_context import CacheKey
from whyso.report.code_columns import holds_codes
from whyso.report.findings import Feature
from whyso.report.source import ReportSource
from whyso.stats.ranking import rank_descending

_MAX_DRIVERS = 3
_MIN_DRIVER = 0.25  # relative to a segment's largest mean contribution
_PAIRED_FEATURE_COUNT = 5
_MAX_PAIRED_ROWS = 300
_MIN_PAIR_SIZE = 0.04  # in standard deviations of the scores
# Model rows for interactions: for each row that the model's cost allows to explain, and in all.
_PREDICTIONS_PER_ROW, _MAX_PREDICTIONS = 500, 2_000_000


class Segment(NamedTuple):
    leaf: TreeSegment
    output: int  # the class that it favours most, or its most unusual target
    drivers: dict[Feature, float]  # the largest mean contributions to that output's score


@dataclass(frozen=True, eq=False)
class Structure:
    segments: list[Segment]  # in descending order of their mean for `contrast_output`
    contrast_output: int  # where the segments differ most
    interaction_output: int
    interactions: InteractionStrength | None  # of that output's score
    pairs: list[tuple[Feature, ...]]  # those that clearly interact, the strongest first


def measure_structure(source: ReportSource) -> Structure:
    """Return the segments of `Explainer.segments(method="tree")`, and Friedman's H².

    Unlike that method's rules, these name only columns whose values may be shown.
    """
    explained, formatter = source.analysis.explained, source.formatter
    shapley, top = explained.values, explained.find_top_features(TARGET_FEATURE_COUNT)
    columns = [column for index in top for column in source.privacy.find_public_columns(index)]
    leaves = partition_by_tree(shapley, explained.responses, top, columns, min_rows=MIN_GROUP_ROWS)
    scales = 1.0 if formatter.is_multiclass else formatter.stds + np.finfo(float).tiny
    segments, contrast_output = [], 0
    if leaves:
        ranges = np.ptp([leaf.predictions for leaf in leaves], axis=0) / scales
        contrast_output = int(ranges.round(9).argmax())
    for index in rank_descending([leaf.predictions[contrast_output] for leaf in leaves]):
        excess = (leaves[index].predictions - explained.mean_response) / scales
        output = int((excess if formatter.is_multiclass else abs(excess)).round(9).argmax())
        means = leaves[index].contributions[:, output]
        order = rank_descending(abs(means))[:_MAX_DRIVERS]
        order = order[abs(means[order]) > _MIN_DRIVER * abs(means).max()]
        drivers = {source.get_feature(j): float(means[j]) for j in order}
        segments.append(Segment(_list_codes(source, leaves[index]), output, drivers))

    output = find_main_output(source)
    key = CacheKey("main interactions", (explained.max_rows,))
    strength, pairs = source.context.get_cached(key, lambda: _measure_interactions(source)), []
    if strength is not None:
        strength, features = source.relabel_result(strength, output), source.context.features
        stderrs = 0.0 if strength.pair_size_stderr is None else strength.pair_size_stderr
        min_size = _MIN_PAIR_SIZE * shapley.take_output(output).prediction.std()
        is_clear = strength.pair_sizes > np.maximum(2 * stderrs, min_size)
        names = [strength.pairs[k] for k in rank_descending(strength.pair_sizes) if is_clear[k]]
        pairs = [tuple(source.get_feature(features.find_index(n)) for n in pair) for pair in names]
    return Structure(segments, contrast_output, output, strength, pairs)


def _list_codes(source: ReportSource, leaf: TreeSegment) -> TreeSegment:
    """Return `leaf` with each range of integer codes replaced by the codes that lie in it."""
    conditions, names = [], source.context.reference.names
    for condition, column in zip(leaf.conditions, leaf.columns, strict=True):
        above, at_most, values = condition.above, condition.at_most, column.distinct.values
        is_range = above is not None or at_most is not None
        if is_range and holds_codes(source.analysis, names.index(condition.column)):
            values = values if above is None else values[values > above]
            values = values if at_most is None else values[values <= at_most]
            condition = replace(condition, levels=tuple(values.tolist()))
        conditions.append(condition)
    return replace(leaf, conditions=tuple(conditions))


def find_main_output(source: ReportSource) -> int:
    """Return the class with the largest total importance, or else the first output."""
    totals = source.analysis.importance.compute_by_output().sum(axis=0)
    return int(totals.argmax()) if source.formatter.is_multiclass else 0


def _measure_interactions(source: ReportSource) -> InteractionStrength | None:
    """Return H² on the score scale, where a link such as the logit adds no interaction."""
    context, explained = source.context, source.analysis.explained
    names = [context.features.names[j] for j in explained.find_top_features(_PAIRED_FEATURE_COUNT)]
    if len(names) < 2 or np.count_nonzero(context.weights) < MIN_SAMPLE_ROWS:
        return None
    budget = min(_PREDICTIONS_PER_ROW * explained.max_rows, _MAX_PREDICTIONS)
    row_count = isqrt(budget // (len(context.model.get_used_columns()) + 2 * _PAIRED_FEATURE_COUNT))
    row_count = int(np.clip(row_count, MIN_SAMPLE_ROWS, _MAX_PAIRED_ROWS))
    return compute_interaction_strength(context, names, row_count, "score")
