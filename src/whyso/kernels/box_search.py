"""The maximum of a sum of piecewise constant functions, by best-first branch and bound.

Each function is a *group* of disjoint boxes (see `boxes`), in descending order of value. A *region*
is a range of states for each variable. Its bound adds each group's first box that meets it. The
search splits the region with the highest bound where those boxes disagree most, and scores one
point of each region, so it always has both a best point and a bound.

With `reach`, the first two variables are one column's state before and after a rise: the second
lies above the first, and is at most its `reach`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel
from whyso.kernels.vectors import find_lowest_bit

MAX_SWEEPS = 8
IMBALANCE_WEIGHT = 0.05  # of a split's larger side, beside its smaller


class BoxIndex(NamedTuple):
    values: Array  # of each box
    group_starts: Array  # groups + 1
    state_starts: Array  # variables + 1
    unions: Array  # from `index_boxes`
    hulls: Array  # likewise
    reach: Array  # non-decreasing, for each state of the first variable; empty without a pair


class Workspace(NamedTuple):
    alive: Array  # a bit for each box
    scratch: Array  # likewise
    tops: Array  # for each group
    losses: Array  # 2 × the largest number of states
    point: Array  # for each variable
    best_point: Array  # likewise
    best_value: Array  # one float; only points above its initial value are recorded
    regions: Array  # nodes × variables × 2
    splits: Array  # nodes × 2: the variable, and the last state of its lower half
    bounds: Array  # for each node
    heap: Array  # likewise


@helper
def _get_state_row(index: BoxIndex, variable: int, state: int) -> int:
    return index.state_starts[variable] + index.state_starts[variable + 1] + state


@helper
def _sum_first_boxes(index: BoxIndex, first: Array, second: Array, tops: Array) -> float:
    """Return the sum of each group's first box that is in both bitsets, and store those boxes."""
    total = 0.0
    for group in range(len(tops)):
        start, stop = index.group_starts[group], index.group_starts[group + 1]
        word = start >> 6
        bits = first[word] & second[word] & -1 << (start & 63)
        while not bits and (word + 1) << 6 < stop:
            word += 1
            bits = first[word] & second[word]
        if not bits or (word << 6) + find_lowest_bit(bits) >= stop:
            return -np.inf
        tops[group] = (word << 6) + find_lowest_bit(bits)
        total += index.values[tops[group]]
    return total


@helper
def _intersect_states(index: BoxIndex, point: Array, skipped: int, alive: Array) -> None:
    """Set `alive` to the boxes that hold `point` in every variable but `skipped`."""
    for word in range(len(alive)):
        alive[word] = -1
    for variable in range(len(point)):
        if variable != skipped:
            row = index.unions[_get_state_row(index, variable, point[variable])]
            for word in range(len(alive)):
                alive[word] &= row[word]


@helper
def _intersect_region(index: BoxIndex, region: Array, alive: Array, union: Array) -> None:
    """Set `alive` to the boxes that meet `region`."""
    for word in range(len(alive)):
        alive[word] = -1
    for variable in range(len(region)):
        state_count = index.state_starts[variable + 1] - index.state_starts[variable]
        low, high = region[variable, 0] + state_count, region[variable, 1] + 1 + state_count
        if high - low == state_count:
            continue
        tree = index.unions[2 * index.state_starts[variable] :]
        for word in range(len(alive)):
            union[word] = 0
        while low < high:
            if low & 1 or high & 1:
                first, second = low if low & 1 else high - 1, high - 1 if high & 1 else low
                for word in range(len(alive)):
                    union[word] |= tree[first, word] | tree[second, word]
            low, high = (low + 1) >> 1, high >> 1
        for word in range(len(alive)):
            alive[word] &= union[word]


@helper
def _narrow_pair(reach: Array, region: Array) -> bool:
    """Drop the pair's states that have no partner. Return False if none remain."""
    region[0, 1] = min(region[0, 1], region[1, 1] - 1)
    if region[0, 0] > region[0, 1]:
        return False
    region[1, 0] = max(region[1, 0], region[0, 0] + 1)
    region[1, 1] = min(region[1, 1], reach[region[0, 1]])
    while region[0, 0] <= region[0, 1] and reach[region[0, 0]] < region[1, 0]:
        region[0, 0] += 1
    return region[0, 0] <= region[0, 1] and region[1, 0] <= region[1, 1]


@helper
def _choose_split(index: BoxIndex, work: Workspace, region: Array, split: Array) -> float:
    """Store the split that most lowers both halves' bounds, and the point in most top boxes.

    Returns the split's merit, which is 0 if the top boxes' hulls all meet.
    """
    best_merit = 0.0
    for variable in range(len(region)):
        low, high = region[variable, 0], region[variable, 1]
        starting, ending = work.losses[0], work.losses[1]
        work.point[variable] = low
        if low == high:
            continue
        for state in range(low, high + 1):
            starting[state] = ending[state] = 0.0
        above = 0.0  # the weight of the boxes that lie wholly above a state
        for group in range(len(work.tops)):
            top = work.tops[group]
            weight = index.values[top] - index.values[index.group_starts[group + 1] - 1]
            starting[max(index.hulls[top, variable, 0], low)] += weight
            ending[min(index.hulls[top, variable, 1], high)] += weight
            above += weight
        below, least_loss = 0.0, np.inf
        for state in range(low, high + 1):
            above -= starting[state]
            if above + below < least_loss:
                work.point[variable], least_loss = state, above + below
            below += ending[state]
            merit = min(above, below) + IMBALANCE_WEIGHT * max(above, below)
            if state < high and min(above, below) > 1e-9 * max(above, below) and merit > best_merit:
                split[0], split[1], best_merit = variable, state, merit
    return best_merit


@helper
def _record_point(work: Workspace, value: float) -> None:
    if value > work.best_value[0]:
        work.best_value[0] = value
        for variable in range(len(work.point)):
            work.best_point[variable] = work.point[variable]


@helper
def _evaluate_region(index: BoxIndex, work: Workspace, node: int) -> float:
    """Return a node's bound, and store its split; or -inf if it can hold no better point."""
    region, split, point, reach = work.regions[node], work.splits[node], work.point, index.reach
    if len(reach) and not _narrow_pair(reach, region):
        return -np.inf
    _intersect_region(index, region, work.alive, work.scratch)
    bound = _sum_first_boxes(index, work.alive, work.alive, work.tops)
    if bound <= work.best_value[0]:
        return -np.inf
    if len(reach) and region[0, 0] < region[0, 1] and reach[region[0, 0]] < region[1, 1]:
        split[0], split[1] = 0, (region[0, 0] + region[0, 1]) // 2
        return bound
    has_split = _choose_split(index, work, region, split) > 0
    if len(reach):
        point[1] = max(point[1], point[0] + 1)
    _intersect_states(index, point, -1, work.alive)
    for group in range(0 if has_split else len(work.tops)):
        top = work.tops[group]
        if not work.alive[top >> 6] >> (top & 63) & 1:  # the point lies in a gap of this box
            for variable in range(len(point)):
                row = index.unions[_get_state_row(index, variable, point[variable])]
                if not row[top >> 6] >> (top & 63) & 1:
                    split[0], split[1] = variable, min(point[variable], region[variable, 1] - 1)
            has_split = True
            break
    _record_point(work, _sum_first_boxes(index, work.alive, work.alive, work.tops))
    return bound if has_split else -np.inf


@helper
def _push_node(work: Workspace, heap_size: int, node: int) -> None:
    heap, slot = work.heap, heap_size
    while slot and work.bounds[heap[(slot - 1) >> 1]] <= work.bounds[node]:
        heap[slot], slot = heap[(slot - 1) >> 1], (slot - 1) >> 1
    heap[slot] = node


@helper
def _pop_node(work: Workspace, heap_size: int) -> None:
    """Remove the first node, which leaves `heap_size`."""
    heap, bounds, slot, child = work.heap, work.bounds, 0, 1
    while child < heap_size:
        child += child + 1 < heap_size and bounds[heap[child + 1]] > bounds[heap[child]]
        if bounds[heap[child]] <= bounds[heap[heap_size]]:
            break
        heap[slot], slot, child = heap[child], child, 2 * child + 1
    heap[slot] = heap[heap_size]


@kernel
def search_regions(index: BoxIndex, work: Workspace, counts: Array, max_nodes: int) -> float:
    """Continue the search until it has created `max_nodes` nodes, and return its upper bound.

    `counts` holds the numbers of nodes and of heap entries. At first both are 0, and the first of
    `work.regions` is the whole region. The search is complete once the heap is empty.
    """
    node_count, heap_size = counts[0], counts[1]
    parent, child_count = -1, 1 if node_count == 0 else 0
    while True:
        for side in range(child_count):
            if parent >= 0:
                region = work.regions[node_count]
                for variable in range(len(region)):
                    region[variable, 0] = work.regions[parent, variable, 0]
                    region[variable, 1] = work.regions[parent, variable, 1]
                region[work.splits[parent, 0], 1 - side] = work.splits[parent, 1] + side
            work.bounds[node_count] = _evaluate_region(index, work, node_count)
            if work.bounds[node_count] > -np.inf:
                _push_node(work, heap_size, node_count)
                heap_size += 1
            node_count += 1
        if heap_size and work.bounds[work.heap[0]] <= work.best_value[0]:
            heap_size = 0
        if not heap_size or node_count + 2 > max_nodes:
            break
        parent, child_count, heap_size = work.heap[0], 2, heap_size - 1
        _pop_node(work, heap_size)
    counts[0], counts[1] = node_count, heap_size
    return work.bounds[work.heap[0]] if heap_size else work.best_value[0]


@kernel
def improve_point(index: BoxIndex, work: Workspace) -> None:
    """Improve `work.point` by coordinate ascent, and record it if it becomes the best."""
    point, reach, value = work.point, index.reach, -np.inf
    for _ in range(MAX_SWEEPS):
        previous = value
        for variable in range(len(point)):
            _intersect_states(index, point, variable, work.alive)
            for state in range(index.state_starts[variable + 1] - index.state_starts[variable]):
                if len(reach) and variable < 2:
                    before, after = (state, point[1]) if variable == 0 else (point[0], state)
                    if not before < after <= reach[before]:
                        continue
                row = index.unions[_get_state_row(index, variable, state)]
                total = _sum_first_boxes(index, work.alive, row, work.tops)
                if total > value:
                    point[variable], value = state, total
        if value <= previous:
            break
    _record_point(work, value)
