"""The largest decrease of a sum of leaves as one variable rises, with a bound on it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Ints, compute_start_offsets
from whyso.kernels.box_search import BoxIndex, Workspace, improve_point, search_regions
from whyso.kernels.boxes import index_boxes, list_leaf_pairs
from whyso.models.cells.leaves import Leaves, Space, compute_word_starts, pack_states, unpack_states

ROUNDING_TOLERANCE = 1e-13  # of a sum in float64, relative to the sum of its terms' magnitudes
MAX_PAIR_TESTS = 1_000_000_000
MAX_PAIRED_LEAVES = 256  # in a tree; a larger one is bounded before and after the rise separately
MAX_PAIRS = 500_000
MAX_INDEX_WORDS = 2**25
MAX_REGION_VALUES = 2**24
NODE_BATCH = 2_000  # Ctrl-C takes effect between batches
NODE_OVERHEAD = 2_000  # in the unit of `max_work`


class Maximum(NamedTuple):
    """The best point that a search found, and a bound on every point."""

    value: float  # at least the search's `floor`
    bound: float  # equal to `value` if the search was complete
    states: list[Bools] | None  # for each variable, a mask; any choice gives `value`
    rise: tuple[int, int] | None = None  # the changed variable's state before and after


def maximize_boxes(
    leaves: Leaves, state_counts: Ints, reach: Ints, floor: float, max_work: float
) -> tuple[Maximum, Ints | None]:
    """Return the maximum of the sum of `leaves` if it is above `floor`, and its point.

    `reach` is as in `BoxIndex`. `max_work` is about the number of word operations.
    """
    order = np.lexsort([-leaves.values, leaves.trees])
    boxes = np.ascontiguousarray(leaves.boxes[order])
    values, ranges = leaves.values[order], leaves.tree_ranges
    word_starts, state_starts = (
        compute_word_starts(state_counts),
        compute_start_offsets(state_counts),
    )
    variable_count, word_count = len(state_counts), -(-len(values) // 64)
    root_bound = float(values[ranges[:, 0]].sum())
    index_words = (2 * state_starts[-1] + 64 * variable_count) * word_count
    if root_bound <= floor or not 0 < index_words <= MAX_INDEX_WORDS:
        return Maximum(floor, max(root_bound, floor), None), None
    unions = np.zeros((2 * state_starts[-1], word_count), np.int64)
    hulls = np.empty((len(values), variable_count, 2), np.int32)
    index_boxes(boxes, word_starts, state_starts, unions, hulls)
    group_starts = np.append(ranges[:, 0], len(values))
    index = BoxIndex(values, group_starts, state_starts, unions, hulls, reach)

    node_cost = NODE_OVERHEAD + variable_count * (word_count + 4 * len(ranges)) + state_starts[-1]
    max_nodes = int(np.clip(max_work // node_cost, 1, MAX_REGION_VALUES // variable_count))
    work = _allocate_workspace(index, max_nodes, floor)
    counts, bound = np.zeros(2, np.int64), root_bound
    for node_limit in [*range(1, max_nodes, NODE_BATCH), max_nodes]:
        previous_value, bound = work.best_value[0], search_regions(index, work, counts, node_limit)
        if not counts[1]:
            break
        if work.best_value[0] > previous_value:
            work.point[:] = work.best_point
            improve_point(index, work)
    value = float(work.best_value[0])
    if value <= floor:
        return Maximum(floor, bound, None), None
    point = work.best_point
    rows = unions[state_starts[:-1] + state_starts[1:] + point]
    holds_point = unpack_states(np.bitwise_and.reduce(rows)[np.newaxis], len(values))[0]
    cell = np.bitwise_and.reduce(boxes[holds_point])[np.newaxis]
    states = [
        unpack_states(cell[:, word_starts[v] : word_starts[v + 1]], count)[0]
        for v, count in enumerate(state_counts.tolist())
    ]
    return Maximum(value, max(bound, value), states), point


def _allocate_workspace(index: BoxIndex, max_nodes: int, floor: float) -> Workspace:
    state_counts = np.diff(index.state_starts)
    regions = np.zeros((max_nodes, len(state_counts), 2), np.int32)
    regions[0, :, 1] = state_counts - 1
    return Workspace(
        alive=np.empty(index.unions.shape[1], np.int64),
        scratch=np.empty(index.unions.shape[1], np.int64),
        tops=np.empty(len(index.group_starts) - 1, np.int64),
        losses=np.empty((2, state_counts.max())),
        point=np.zeros(len(state_counts), np.int64),
        best_point=np.zeros(len(state_counts), np.int64),
        best_value=np.array([floor]),
        regions=regions,
        splits=np.zeros((max_nodes, 2), np.int32),
        bounds=np.empty(max_nodes),
        heap=np.empty(max_nodes, np.int64),
    )


class RiseSearch:
    """Searches for a decrease of the sum of `leaves`, as `variable` rises through `states`."""

    def __init__(self, leaves: Leaves, space: Space, variable: int, states: Ints) -> None:
        self.space, self._variable, self._states = space, variable, states
        words = space.get_words(variable)
        # A tree that does not tell these states apart adds the same before and after.
        tested = pack_states(np.isin(np.arange(space.state_counts[variable]), states)[np.newaxis])
        tested_states = leaves.boxes[:, words] & tested
        is_reached, is_split = tested_states.any(axis=1), (tested_states != tested).any(axis=1)
        leaves = leaves.take(
            is_reached & np.isin(leaves.trees, leaves.trees[is_reached & is_split])
        )
        self._masks = unpack_states(leaves.boxes[:, words], space.state_counts[variable])[:, states]
        self._leaves = leaves._replace(boxes=np.delete(leaves.boxes, words, axis=1))
        self._state_counts = np.delete(space.state_counts, variable)
        magnitudes = np.maximum.reduceat(np.abs(leaves.values), leaves.tree_ranges[:, 0])
        self.tolerance = ROUNDING_TOLERANCE * float(magnitudes.sum())

    @cached_property
    def are_trees_monotone(self) -> bool:
        """Whether no single tree ever decreases, which is so for a model with constraints."""
        ranges = self._leaves.tree_ranges
        is_affordable = np.square(np.diff(ranges)).sum() <= MAX_PAIR_TESTS
        return (
            bool(is_affordable)
            and self._list_pairs(ranges, self.create_reach(1), 0.0, 0) is not None
        )

    def create_reach(self, max_steps: int | None) -> Ints:
        """Return the `reach` of rises by up to `max_steps` states, or by any number."""
        last = len(self._states) - 1
        return np.minimum(np.arange(last + 1) + (max_steps or last), last)

    def search(self, reach: Ints, max_work: float) -> Maximum:
        """Return the largest decrease from a state to a later one within its `reach`."""
        floor = self.tolerance
        if self.are_trees_monotone:
            return Maximum(floor, floor, None)
        state_counts = np.append([len(reach)] * 2, self._state_counts)
        maximum, point = maximize_boxes(
            self._pair_leaves(reach), state_counts, reach, floor, max_work
        )
        if maximum.states is None or point is None:
            return maximum
        states = maximum.states[2:]
        states.insert(self._variable, np.ones(self.space.state_counts[self._variable], bool))
        before, after = self._states[point[:2]].tolist()
        return maximum._replace(states=states, rise=(before, after))

    def _list_pairs(
        self, ranges: Ints, reach: Ints, min_decrease: float, max_count: int
    ) -> Ints | None:
        """Return the pairs of `list_leaf_pairs`, or None if there are over `max_count`."""
        # A row in a leaf that holds every state stays there, so only the others need tests.
        trees = self._leaves.trees
        is_listed, is_split = np.isin(trees, trees[ranges[:, 0]]), ~self._masks.all(axis=1)
        split = np.flatnonzero(is_split)
        masks = self._masks[split]
        last_states = len(reach) - 1 - masks[:, ::-1].argmax(axis=1)
        spans = np.column_stack([masks.argmax(axis=1), last_states, reach[last_states]])
        pairs = np.empty((max_count, 2), np.int64)
        count = list_leaf_pairs(
            np.ascontiguousarray(self._leaves.boxes[split]),
            compute_word_starts(self._state_counts),
            self._leaves.values[split],
            split.searchsorted(ranges),
            spans,
            min_decrease,
            pairs,
        )
        if count < 0:
            return None
        unsplit = np.flatnonzero(is_listed & ~is_split & (min_decrease < 0))
        listed = np.vstack([split[pairs[:count]], np.column_stack([unsplit, unsplit])])
        return listed[np.argsort(trees[listed[:, 0]], kind="stable")]

    def _pair_leaves(self, reach: Ints) -> Leaves:
        """Return the decrease as leaves, whose first two variables are the two states."""
        (boxes, values, trees), ranges = self._leaves, self._leaves.tree_ranges
        sizes = np.diff(ranges)[:, 0]
        is_paired = sizes <= MAX_PAIRED_LEAVES
        pairs = self._list_pairs(ranges[is_paired], reach, -np.inf, MAX_PAIRS)
        if pairs is None:
            pairs, is_paired = np.zeros((0, 2), np.int64), np.zeros_like(is_paired)
        before, after = pairs.T
        single = np.flatnonzero(~np.repeat(is_paired, sizes))
        masks = pack_states(self._masks)
        all_states = pack_states(np.ones((1, len(reach)), bool)).repeat(len(single), axis=0)
        tree_count = trees[-1] + 1
        return Leaves(
            np.block(
                [
                    [masks[before], masks[after], boxes[before] & boxes[after]],
                    [masks[single], all_states, boxes[single]],
                    [all_states, masks[single], boxes[single]],
                ]
            ),
            np.concatenate([values[before] - values[after], values[single], -values[single]]),
            np.concatenate(
                [trees[before], trees[single] + tree_count, trees[single] + 2 * tree_count]
            ),
        )
