"""Raw scores of trees of any size, for plain rows and over a grid of replacement values.

All rows descend a tree together. Each split partitions the indices of the rows that reach it, as in
quicksort, so there is no unpredictable branch for each row. If some columns of the rows are
replaced, and their old leaves are known, only the rows that fail a split above that leaf descend.

For partial dependence and ICE curves, some columns take each value of a grid in turn. The rows then
descend with a mask of up to 64 grid points. A split on a replaced column divides the points, and
any other split divides the rows. The result is a difference array: a leaf adds its value where a
run of its points begins and subtracts it where the run ends, so the scores are cumulative sums
along the grid.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import create_record_dtype, helper, kernel, to_int64
from whyso.kernels.nodes import PackedForest
from whyso.kernels.splits import compute_left_mask, create_lane_mask, is_left
from whyso.kernels.vectors import LANES, find_lowest_bit

# A node to visit. Its rows are `buffers[buffer, start:end]`; `points` is a mask of grid points.
FRAME = create_record_dtype("node", "start", "end", "buffer")
GRID_FRAME = create_record_dtype("node", "buffer", "start", "end", "points")


@kernel
def add_leaf_values(
    forest: PackedForest,
    trees: Array,
    first_score: Array,
    values: Array,
    bins: Array,
    first_row: int,
    buffers: Array,
    stack: Array,
    scores: Array,
) -> None:
    """Add the `values` (nodes × width) of the leaves that rows reach to `scores` (scores × rows).

    `buffers` (2 × rows) holds row indices, and `stack` has a `FRAME` for each level.
    """
    for tree in trees:
        for row in range(scores.shape[1]):
            buffers[0, row] = row
        out = scores[first_score[tree] :]
        _traverse_tree(forest, tree, values, bins, first_row, buffers, scores.shape[1], stack, out)


class KnownLeaves(NamedTuple):
    """Perturbed row i is row `row_indices[i]`, with some columns from grid point `points[i]`."""

    leaves: Array  # trees × unperturbed rows: the node that each reaches
    row_indices: Array
    is_replaced: Array  # for each bin column
    grid_bins: Array  # of at most 64 points
    points: Array


@kernel
def add_perturbed_leaf_values(
    forest: PackedForest,
    first_score: Array,
    values: Array,
    bins: Array,
    known: KnownLeaves,
    masks: Array,
    buffers: Array,
    stack: Array,
    scores: Array,
) -> None:
    """Do `add_leaf_values` for all trees, but traverse only with the rows that leave their leaf.

    `masks` is a working array with an int64 for each node of the largest tree.
    """
    for tree in range(len(first_score)):
        root, leaves, out = (
            forest.tree_starts[tree],
            known.leaves[tree],
            scores[first_score[tree] :],
        )
        _mask_grid_points(forest, tree, known.is_replaced, known.grid_bins, 0, -1, masks)
        moved_count = 0
        for row in range(scores.shape[1]):
            leaf = leaves[known.row_indices[row]]
            stays = masks[np.uint64(leaf - root)] >> known.points[row] & 1
            buffers[0, np.uint64(moved_count)] = row
            moved_count += 1 - stays
            for k in range(values.shape[1]):
                out[k, row] += stays * values[leaf, k]
        _traverse_tree(forest, tree, values, bins, 0, buffers, moved_count, stack, out)


@helper
def _traverse_tree(
    forest: PackedForest,
    tree: int,
    values: Array,
    bins: Array,
    first_row: int,
    buffers: Array,
    row_count: int,
    stack: Array,
    scores: Array,
) -> None:
    """Add to `scores` the values of the leaves that the rows `buffers[0, :row_count]` reach."""
    index, start, end, buffer, stack_size = forest.tree_starts[tree], 0, row_count, 0, 0
    while True:
        node, rows = forest.nodes[index], buffers[buffer, start:end]
        if node.right:
            buffer = 1 - buffer
            column, out = bins[node.column, first_row:], buffers[buffer, start:end]
            middle = start + _partition_rows(node.rule, forest.bitsets, column, rows, out)
            frame = stack[stack_size]
            frame.node, frame.start, frame.end, frame.buffer = node.right, middle, end, buffer
            stack_size += middle < end
            index, end = index + 1, middle
            if start < end:
                continue
        else:
            for k in range(values.shape[1]):
                value, score = values[index, k], scores[k]
                for row in rows:
                    score[row] += value
        if stack_size == 0:
            break
        stack_size -= 1
        frame = stack[stack_size]
        index, start, end, buffer = frame.node, frame.start, frame.end, frame.buffer


@helper
def _partition_rows(rule: int, bitsets: Array, column: Array, rows: Array, out: Array) -> int:
    """Copy `rows` to `out` without branching, those that go left first. Return their count."""
    left_count = 0
    for i in range(len(rows)):
        row = rows[i]
        out[np.uint64(left_count)] = out[np.uint64(len(rows) - 1 - i + left_count)] = row
        left_count += is_left(to_int64(rule), bitsets, column[row])
    return left_count


@kernel
def add_grid_deltas(
    forest: PackedForest,
    trees: Array,
    first_score: Array,
    values: Array,
    is_replaced: Array,
    grid_bins: Array,
    grid_start: int,
    bins: Array,
    first_row: int,
    buffers: Array,
    stack: Array,
    deltas: Array,
) -> None:
    """Add each score's change from the previous grid point to `deltas` (scores × grid × rows).

    `is_replaced` marks the bin columns that are read from `grid_bins`. `buffers` (levels × rows)
    holds row indices, and `stack` has a `GRID_FRAME` for each level, and one more.
    """
    point_count, row_count = deltas.shape[1:]
    for row in range(row_count):
        buffers[0, row] = row
    for tree in trees:
        for first_point in range(0, point_count, LANES):
            points = create_lane_mask(point_count - first_point)
            top = _push_frame(stack, 0, forest.tree_starts[tree], 0, 0, row_count, points)
            while top:
                top -= 1
                frame = stack[top]
                index, buffer, start, end = frame.node, frame.buffer, frame.start, frame.end
                node, points, rows = forest.nodes[index], frame.points, buffers[buffer, start:end]
                right = to_int64(node.right)
                if right == 0:
                    for k in range(values.shape[1]):
                        score_deltas = deltas[first_score[tree] + k, first_point:]
                        _add_run_deltas(values[index, k], points, rows, score_deltas)
                elif is_replaced[node.column]:
                    point = grid_start + first_point
                    left = compute_left_mask(node, forest.bitsets, grid_bins, point)
                    top = _push_frame(stack, top, right, buffer, start, end, points & ~left)
                    top = _push_frame(stack, top, index + 1, buffer, start, end, points & left)
                else:
                    column, out = bins[node.column, first_row:], buffers[buffer + 1, start:end]
                    middle = start + _partition_rows(node.rule, forest.bitsets, column, rows, out)
                    top = _push_frame(stack, top, right, buffer + 1, middle, end, points)
                    top = _push_frame(stack, top, index + 1, buffer + 1, start, middle, points)


@helper
def _push_frame(
    stack: Array, top: int, node: int, buffer: int, start: int, end: int, points: int
) -> int:
    """Push a frame unless it has no rows or no points. Return the new top of the stack."""
    frame = stack[top]
    frame.node, frame.buffer, frame.start, frame.end = node, buffer, start, end
    frame.points = points
    return top + ((start < end) & (points != 0))


@helper
def _add_run_deltas(value: float, points: int, rows: Array, deltas: Array) -> None:
    """Add `value` to `deltas` (grid × rows) where a run of `points` begins; subtract it after."""
    boundaries = points ^ (points << 1) if value != 0 else 0
    while boundaries and find_lowest_bit(boundaries) < len(deltas):
        point_deltas = deltas[find_lowest_bit(boundaries)]
        for row in rows:
            point_deltas[row] += value
        boundaries, value = boundaries & (boundaries - 1), -value
    if points < 0 and value != 0 and len(deltas) > LANES:  # a run that includes the last lane
        for row in rows:
            deltas[LANES, row] += value


@kernel
def add_grid_means(
    forest: PackedForest,
    values: Array,
    is_replaced: Array,
    grid_bins: Array,
    masks: Array,
    means: Array,
) -> None:
    """Add each leaf's value to `means` at the grid points that pass its splits on replaced columns.

    This is partial dependence if `values` (nodes) is weighted by the fraction of the reference that
    passes the leaf's other splits. `masks` is as in `add_perturbed_leaf_values`.
    """
    for first_point in range(0, len(means), LANES):
        all_points = create_lane_mask(len(means) - first_point)
        for tree, root in enumerate(forest.tree_starts[:-1]):
            _mask_grid_points(forest, tree, is_replaced, grid_bins, first_point, all_points, masks)
            for index in range(root, forest.tree_starts[tree + 1]):
                points = 0 if forest.nodes[index].right else masks[index - root]
                while points:
                    means[first_point + find_lowest_bit(points)] += values[index]
                    points &= points - 1


@helper
def _mask_grid_points(
    forest: PackedForest,
    tree: int,
    is_replaced: Array,
    grid_bins: Array,
    first_point: int,
    points: int,
    masks: Array,
) -> None:
    """Store for each node of `tree` the `points` that pass its path's replaced splits."""
    root, masks[0] = forest.tree_starts[tree], points
    for index, node in enumerate(forest.nodes[root : forest.tree_starts[tree + 1]]):
        if node.right:
            left, right = index + 1, node.right - root
            masks[left] = masks[right] = masks[index]
            if is_replaced[node.column]:
                masks[left] &= compute_left_mask(node, forest.bitsets, grid_bins, first_point)
                masks[right] ^= masks[left]
