"""Segments as the leaves of a small regression tree that is fitted to Shapley values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.methods.rules.conditions import CodedColumn, Condition
from whyso.methods.rules.tree import RuleTree
from whyso.methods.shapley.values import ShapleyValues

DEFAULT_MAX_SEGMENTS, DEFAULT_MIN_ROWS = 5, 5
TARGET_FEATURE_COUNT = 8  # how many of the most important features callers should pass
MAX_CONDITIONS = 3
MAX_COLUMNS = 24
MAX_LEVELS = 40  # a rule that lists more is unreadable
RARE_LEVELS = "a rare value"  # the last level of a column whose rare levels were pooled


@dataclass(frozen=True, eq=False)
class TreeSegment:
    """A leaf. Its conditions select exactly its rows, so readers can check every mean from them."""

    conditions: tuple[Condition, ...]
    columns: tuple[CodedColumn, ...]  # one for each condition
    row_indices: Ints  # among the explained rows
    share: float  # of their weight
    predictions: Floats  # the mean response, for each output
    contributions: Floats  # the mean Shapley values (features × outputs)


def partition_by_tree(
    result: ShapleyValues,
    responses: Floats,
    feature_indices: Sequence[int],
    column_indices: Sequence[int],
    max_count: int = DEFAULT_MAX_SEGMENTS,
    min_rows: int = DEFAULT_MIN_ROWS,
) -> list[TreeSegment]:
    """Return 2 to `max_count` segments, or none if every tree has a leaf of under `min_rows` rows.

    Args:
        result: Shapley values. Their weights and special values apply.
        responses: The model's response for those rows (rows × outputs).
        feature_indices: The features whose contributions the tree fits.
        column_indices: The columns that rules may name, of which the first `MAX_COLUMNS` are used.
        max_count: The maximum number of segments.
        min_rows: The minimum number of rows in a segment, and in a level that a rule names. Rarer
            levels are pooled as `RARE_LEVELS`, so that no rule discloses a few people's value.
    """
    weights, values = result.shares, result.expand_outputs(result.values)
    columns = [encode_column(result, index) for index in column_indices[:MAX_COLUMNS]]
    columns = [pool_rare_levels(column, min_rows) for column in columns]
    columns = [c for c in columns if c.distinct.kind != "category" or c.code_count <= MAX_LEVELS]
    columns_by_name = {column.distinct.name: column for column in columns}
    targets = values[:, feature_indices]
    if result.outputs is not None and not result.has_classes:  # each target counts equally
        targets = targets / (np.abs(targets).mean(axis=(0, 1)) + np.finfo(float).tiny)
    targets = targets.reshape(len(weights), -1)
    for leaf_count in range(max_count, 1, -1) if columns else ():
        tree = RuleTree(columns, targets, weights * len(weights), leaf_count, MAX_CONDITIONS)
        leaves = [(node, rows) for node, rows in tree.iter_nodes(weights) if node.is_leaf]
        if len(leaves) > 1 and min(len(rows) for _, rows in leaves) >= min_rows:
            return [
                TreeSegment(
                    node.conditions,
                    tuple(columns_by_name[condition.column] for condition in node.conditions),
                    rows,
                    node.share,
                    weights[rows] @ responses[rows] / node.share,
                    np.tensordot(weights[rows], values[rows], 1) / node.share,
                )
                for node, rows in leaves
            ]
    return []


def encode_column(result: ShapleyValues, index: int) -> CodedColumn:
    """Return a column of the explained rows, with their weights and its special values."""
    codes = result.get_codes(index)
    return CodedColumn.from_table(result.rows, index, result.feature_groups, result.shares, codes)


def pool_rare_levels(column: CodedColumn, min_rows: int) -> CodedColumn:
    """Return `column` with its levels of under `min_rows` rows merged into one."""
    is_rare = np.bincount(column.codes, minlength=column.code_count)[:-1] < min_rows
    if column.distinct.kind != "category" or not is_rare.any():
        return column
    levels = (
        *(column.distinct.get_value(int(code)) for code in np.flatnonzero(~is_rare)),
        RARE_LEVELS,
    )
    new_codes = np.append(np.where(is_rare, len(levels) - 1, np.cumsum(~is_rare) - 1), len(levels))
    distinct = replace(column.distinct, values=np.arange(len(levels)), levels=levels)
    codes = new_codes[column.codes].astype(column.codes.dtype)
    return CodedColumn(column.label, distinct, codes, sum_by_group(new_codes, column.code_weights))
