"""A small regression tree that accepts any kind of column, and is read back as conditions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, sum_by_group
from whyso.kernels.split_search import allocate_buffers, find_best_split
from whyso.methods.rules.conditions import CodedColumn, Condition, format_rule
from whyso.stats.ranking import rank_descending

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_LEAF_FRACTION = 0.002  # of the total weight
_MIN_LEVEL_COUNT = 3
_MAX_INDICATOR_LEVELS = 4
_MAX_ORDERINGS = 8
_QUANTA_PER_STD, _QUANTA_PER_WEIGHT = 2**12, 2**8


@dataclass(frozen=True)
class Node:
    """A node of a rule tree. A tree is a sequence of its nodes in preorder.

    Attributes:
        depth: The number of splits from the root.
        split_text: The condition that leads here from the parent, abbreviated.
        conditions: All conditions that lead here, one for each column.
        rule: Those conditions in words.
        is_leaf: Whether the node has no children.
        share: The fraction of the rows' weight that reaches it.
        value: The mean of each target over the training rows that reach it.
    """

    depth: int
    split_text: str
    conditions: tuple[Condition, ...]
    is_leaf: bool
    share: float
    value: tuple[float, ...]

    @property
    def rule(self) -> str:
        return format_rule(self.conditions)


class _Input(NamedTuple):
    """An ordering of a column's codes, in which the tree looks for a threshold."""

    column_index: int
    code_bins: Array  # each code's bin; `bin_count` if it can go to either side, as missing does
    bin_count: int


@dataclass(eq=False)
class _Branch:
    """A node while the tree grows, with its best split and that split's fall in squared error."""

    depth: int
    rows: Ints
    gain: float = 0.0
    column_index: int = -1
    left_codes: Bools | None = None
    children: tuple[_Branch, ...] = ()


class RuleTree:
    """A regression tree fitted to `targets` (rows × targets). Zero-weight rows only get a leaf.

    The leaf whose split lowers the squared error most is split first. `weights` count observations:
    levels with very few are treated as one. Unless `has_common_unit`, each target is standardised
    separately.
    """

    def __init__(
        self,
        columns: Sequence[CodedColumn],
        targets: Floats,
        weights: Floats,
        max_leaves: int,
        max_depth: int | None = None,
        has_common_unit: bool = True,
        min_leaf_fraction: float = MIN_LEAF_FRACTION,
    ) -> None:
        self._columns, self._targets, self._weights = columns, targets, weights
        quantized = _quantize_targets(targets, weights, has_common_unit)
        search = _SplitSearch(columns, quantized, weights, min_leaf_fraction)
        self._root = _Branch(0, np.arange(len(targets)))
        leaves, new_leaves = [self._root], [self._root]
        while len(leaves) < max_leaves:
            for leaf in new_leaves:
                if leaf.depth != max_depth:
                    search.set_best_split(leaf)
            best = max(leaves, key=lambda leaf: leaf.gain)
            if best.left_codes is None:
                break
            is_left = best.left_codes.take(columns[best.column_index].codes.take(best.rows))
            sides = best.rows.compress(is_left), best.rows.compress(~is_left)
            new_leaves = [_Branch(best.depth + 1, rows) for rows in sides]
            best.children = tuple(new_leaves)
            leaves = [leaf for leaf in leaves if leaf is not best] + new_leaves

    def predict_targets(self) -> Floats:
        """Return the mean targets of each row's leaf (rows × targets)."""
        predictions = np.empty_like(self._targets)
        for branch, _ in self._traverse_branches():
            if not branch.children:
                predictions[branch.rows] = self._compute_mean(branch.rows)
        return predictions

    def get_used_columns(self) -> list[int]:
        """Return the index in `columns` of each split's column."""
        return [branch.column_index for branch, _ in self._traverse_branches() if branch.children]

    def iter_nodes(self, weights: Floats) -> Iterator[tuple[Node, Ints]]:
        """Yield each node in preorder, with its share of `weights`, and its rows' indices."""
        path: list[dict[int, tuple[Bools, Condition]]] = []  # each depth's tests, by column index
        for branch, step in self._traverse_branches():
            tests, text, rows = {}, "all rows", branch.rows
            if step is not None:
                (index, allowed), tests = step, path[branch.depth - 1].copy()
                allowed = allowed & tests[index][0] if index in tests else allowed
                tests[index] = allowed, self._columns[index].create_condition(allowed)
                text = tests[index][1].brief_text
            path[branch.depth :] = [tests]
            conditions = tuple(condition for _, condition in tests.values())
            share, value = float(weights[rows].sum()), tuple(self._compute_mean(rows).tolist())
            yield Node(branch.depth, text, conditions, not branch.children, share, value), rows

    def _compute_mean(self, rows: Ints) -> Floats:
        weights = self._weights[rows]
        return np.asarray(weights @ self._targets.take(rows, axis=0) / weights.sum())

    def _traverse_branches(self) -> Iterator[tuple[_Branch, tuple[int, Bools] | None]]:
        """Yield each branch in preorder, with the column index and codes that lead to it."""
        stack: list[tuple[_Branch, tuple[int, Bools] | None]] = [(self._root, None)]
        while stack:
            branch, step = stack.pop()
            yield branch, step
            if branch.children:
                assert branch.left_codes is not None
                (left, right), index = branch.children, branch.column_index
                stack += [(right, (index, ~branch.left_codes)), (left, (index, branch.left_codes))]


class _SplitSearch:
    """Finds splits of the rows that have weight, for `targets` that are whole numbers."""

    def __init__(
        self, columns: Sequence[CodedColumn], targets: Floats, weights: Floats, min_fraction: float
    ) -> None:
        self._inputs = [
            _Input(index, code_bins.astype(np.uint32), bin_count)
            for index, column in enumerate(columns)
            for code_bins, bin_count in _create_orderings(column, targets, weights)
        ]
        self._bins = np.empty((len(self._inputs), len(targets)), np.uint32)
        for row_bins, (index, code_bins, _) in zip(self._bins, self._inputs, strict=True):
            row_bins[:] = code_bins.take(columns[index].codes)
        self._bin_counts = np.array([item.bin_count for item in self._inputs], np.int64)
        self._buffers = allocate_buffers(self._bin_counts.max(initial=0))
        self._weights = np.ceil(weights * _QUANTA_PER_WEIGHT - 1e-6).clip(1) * (weights > 0)
        self._weighted_targets = np.ascontiguousarray(targets.T) * self._weights
        self._min_weight = min_fraction * self._weights.sum()
        self._min_gain = self._weights.sum() * targets.shape[1]  # the quantization's own error

    def set_best_split(self, branch: _Branch) -> None:
        """Store the best split of `branch` in it, if any is worth making."""
        rows = branch.rows.compress(self._weights[branch.rows] > 0)
        gain, input_index, last_bin, is_missing_left = find_best_split(
            self._bins,
            self._bin_counts,
            rows.astype(np.uint32),
            self._weights[rows],
            self._weighted_targets.take(rows, axis=1),
            self._min_weight,
            self._buffers,
        )
        if gain >= self._min_gain:
            branch.column_index, code_bins, bin_count = self._inputs[input_index]
            branch.left_codes = np.where(
                code_bins < bin_count, code_bins <= last_bin, is_missing_left
            )
            branch.gain = gain


def draw_tree(
    nodes: Sequence[Node], unit: str, notes: list[str], ax: Axes | None, marked: Node | None = None
) -> Axes:
    """Draw a tree's first target as an outline, with the leaf `marked` in bold; return the axes."""
    from whyso.plots.outline import draw_tree_outline

    shown = nodes[1:] or nodes
    splits = [(max(node.depth - 1, 0), node.split_text) for node in shown]
    values = np.array([node.value[0] if node.is_leaf else np.nan for node in shown])
    shares, mean = np.array([node.share for node in shown]), nodes[0].value[0]
    index = None if marked is None else shown.index(marked)
    return draw_tree_outline(
        splits, values, shares, mean, unit, bold_index=index, notes=notes, ax=ax
    )


def _quantize_targets(targets: Floats, weights: Floats, has_common_unit: bool) -> Floats:
    """Return standardised targets as integers, so that rounding errors decide no split."""
    centred = targets - weights @ targets / weights.sum()
    std = np.sqrt(weights @ centred**2 / weights.sum())
    std = np.maximum(std, 1e-9 * np.abs(targets).max(axis=0) + np.finfo(float).tiny)
    return np.round(centred / (std.max() if has_common_unit else std) * _QUANTA_PER_STD)


def _create_orderings(
    column: CodedColumn, targets: Floats, weights: Floats
) -> Iterator[tuple[Array, int]]:
    """Yield the `code_bins` and `bin_count` of each `_Input` of the column."""
    codes = np.arange(column.code_count)
    if column.distinct.kind != "category":
        yield np.minimum(codes, column.value_count), column.value_count
        # Special values follow missing ones in that split, so each can also be split off alone.
        for code in codes[column.value_count :] if column.special_values else ():
            yield codes == code, 2
        return
    # The best binary split of levels is a threshold in their order by mean target.
    counts = sum_by_group(column.codes, weights, column.code_count)
    is_rare = counts < _MIN_LEVEL_COUNT - 1e-6
    for target in targets.T[: 1 if column.code_count <= 2 else _MAX_ORDERINGS]:
        sums = sum_by_group(column.codes, weights * target, column.code_count)
        means = np.where(is_rare, 0.0, sums / np.maximum(counts, 1))
        distinct_means, ranks = np.unique(means.round(3), return_inverse=True)
        yield ranks, len(distinct_means)
    # Deeper in the tree the order may differ, so frequent levels can also be split off alone.
    for code in rank_descending(counts, 1e-6)[:_MAX_INDICATOR_LEVELS]:
        if not is_rare[code]:
            yield codes == code, 2
