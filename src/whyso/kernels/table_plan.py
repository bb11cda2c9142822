"""Exact Shapley values by table lookup: the method, and the plan of the tables.

A leaf has one *condition* for each distinct player on its path (see `leaf_game`). A row affects the
leaf's Shapley values only through its *failure set*: the conditions that it fails. A shallow leaf
has few such sets, so their values can be computed once and looked up for each row. The time is then
linear in explained rows plus reference rows, where interventional TreeSHAP takes their product.

1. This module groups consecutive leaves of a tree into *clusters*. A few bits, the row's *pattern*,
   determine its failure set at every leaf of a cluster: one bit for each player on the path that
   the leaves share, and one for each distinct split below it. Each cluster has one lookup table.
2. It also groups clusters with similar players into *panels*. The tables of a panel have the same
   columns (output slots), so a row's values are a vector sum of one entry from each table.
3. `table_entries` computes each row's patterns, and from them its table entries.
4. `table_counts` reduces the reference to the frequency of each failure set at each leaf.
5. `table_values` fills the entries, with `leaf_values`, and sums them for each row.

The records of leaves and clusters hold `first_*` offsets into flat arrays. Each range ends where
the next record's begins, so both arrays end with a sentinel record.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.accumulator import get_slot
from whyso.kernels.compiling import create_record_dtype, helper, kernel, shared_helper, to_int64
from whyso.kernels.nodes import PackedForest
from whyso.kernels.vectors import FLOAT_LANES

MAX_LEAF_PLAYERS = 32  # a failure set is a uint32
MAX_CLUSTER_BITS = 9  # only a cluster of one leaf may have a longer pattern
TYPICAL_ENTRY_COUNT = 2**10  # real rows seldom have more distinct patterns in one cluster
MAX_PANEL_CLUSTERS = 32
OPEN_PANELS = 64  # a cluster may join any of this many most recent panels

# `shared_depth` counts the edges shared with the previous leaf's path; -1 for a tree's first leaf.
LEAF = create_record_dtype("node", "first_edge", "first_condition", "shared_depth")
EDGE = create_record_dtype("node", "is_right", "condition")  # `condition` counts within the leaf
# A row passes a condition if its pattern has none of the `zero_bits` and all of the `one_bits`.
# `cover` is the product of the cover fractions of the condition's edges.
CONDITION = np.dtype([("player", "i8"), ("zero_bits", "u4"), ("one_bits", "u4"), ("cover", "f8")])
CLUSTER = create_record_dtype("first_leaf", "first_test", "bit_count")
# A test sets `bit` in the pattern of a row that goes left or, if `flip` is -1, right. For a
# threshold, those are the bins from `low` to `low + span` inclusive, modulo 2**16.
TEST = np.dtype(
    [("column", "u4"), ("rule", "i4"), ("low", "u2"), ("span", "u2"), ("flip", "i2"), ("bit", "i2")]
)
PANEL = create_record_dtype("cluster_count", "slot_count", "entry_count")
# Bit i of `panel_mask` is set if panel number `last_panel - i` has this slot.
SLOT_USAGE = create_record_dtype("panel_mask", "last_panel", "last_cluster")


class Leaves(NamedTuple):
    records: Array  # of LEAF
    conditions: Array  # of CONDITION; for each leaf, in the order of first appearance on its path


class Clusters(NamedTuple):
    records: Array  # of CLUSTER
    tests: Array  # of TEST


class Panels(NamedTuple):
    records: Array  # of PANEL
    cluster_panels: Array  # the panel of each cluster
    slots: Array  # rows of a panel and one of its slots


class TablePlan(NamedTuple):
    leaves: Leaves
    clusters: Clusters
    panel_clusters: Array  # cluster indices, sorted by panel
    cluster_starts: Array  # panels + 1: offsets into `panel_clusters`
    panel_slots: Array  # the output slot of each table column, sorted by panel
    slot_starts: Array  # panels + 1: offsets into `panel_slots`
    bitsets: Array


@helper
def get_condition_range(leaves: Leaves, leaf: int) -> slice:
    return slice(leaves.records[leaf].first_condition, leaves.records[leaf + 1].first_condition)


@helper
def _get_edge_range(leaves: Leaves, leaf: int) -> slice:
    return slice(leaves.records[leaf].first_edge, leaves.records[leaf + 1].first_edge)


@helper
def iter_leaves(clusters: Clusters, cluster: int) -> range:
    return range(clusters.records[cluster].first_leaf, clusters.records[cluster + 1].first_leaf)


@helper
def get_cluster_range(plan: TablePlan, panel: int) -> slice:
    return slice(plan.cluster_starts[panel], plan.cluster_starts[panel + 1])


@shared_helper
def pad_width(slot_count: Any) -> Any:
    """Return `slot_count`, an integer or an array of them, rounded up to whole vectors."""
    return -(-slot_count // FLOAT_LANES) * FLOAT_LANES


@kernel
def trace_leaves(
    forest: PackedForest,
    trees: Array,
    depths: Array,
    cover_fractions: Array,
    path: Array,
    leaves: Leaves,
    edges: Array,
) -> None:
    """Fill `leaves` and `edges` with each leaf's conditions and path. Every tree needs a split."""
    nodes, conditions, leaf, edge_count, condition_count = forest.nodes, leaves.conditions, 0, 0, 0
    for tree in trees:
        shared_depth = -1
        for node in range(forest.tree_starts[tree], forest.tree_starts[tree + 1]):
            path[depths[node]] = node
            if nodes[node].right:
                continue
            record = leaves.records[leaf]
            record.node, record.shared_depth = node, shared_depth
            record.first_edge, record.first_condition = edge_count, condition_count
            for level in range(depths[node]):
                player, index = nodes[path[level]].player, record.first_condition
                while index < condition_count and conditions[index].player != player:
                    index += 1
                if index == condition_count:
                    conditions[index].player, conditions[index].cover = player, 1.0
                    condition_count += 1
                conditions[index].cover *= cover_fractions[path[level + 1]]
                edge = edges[edge_count]
                edge.node, edge.condition = path[level], index - record.first_condition
                edge.is_right = path[level + 1] != path[level] + 1
                edge_count += 1
            leaf += 1
            shared_depth = depths[min(node + 1, len(depths) - 1)] - 1
    sentinel = leaves.records[leaf]
    sentinel.first_edge, sentinel.first_condition = edge_count, condition_count


@kernel
def build_clusters(
    split_ids: Array, leaves: Leaves, edges: Array, splits: Array, clusters: Clusters
) -> int:
    """Group consecutive leaves while their pattern stays short. Return the number of clusters.

    It also sets the bits of each condition. `split_ids` comes from `compute_split_ids`, and
    `splits` is a working array for the ids of one cluster.
    """
    cluster_count, test, first_leaf = 0, 0, 0
    while first_leaf < len(leaves.records) - 1:
        end_leaf, shared_depth = _grow_cluster(split_ids, leaves, edges, first_leaf, splits)
        shared_path = edges[_get_edge_range(leaves, first_leaf)][:shared_depth]
        shared_bits = _count_conditions(shared_path)
        cluster = clusters.records[cluster_count]
        cluster.first_leaf, cluster.first_test = first_leaf, test
        for edge in shared_path:
            _set_test(clusters.tests[test], split_ids[edge.node], edge.is_right - 1, edge.condition)
            test += 1

        split_count = 0
        for leaf in range(first_leaf, end_leaf):
            conditions = leaves.conditions[leaves.records[leaf].first_condition :]
            for bit in range(shared_bits):
                conditions[bit].zero_bits = 1 << bit
            for edge in edges[_get_edge_range(leaves, leaf)][shared_depth:]:
                index = _find_or_append(split_ids[edge.node], splits, split_count)
                split_count = max(split_count, index + 1)
                conditions[edge.condition].zero_bits |= edge.is_right << (shared_bits + index)
                conditions[edge.condition].one_bits |= (1 - edge.is_right) << (shared_bits + index)
        for index in range(split_count):
            _set_test(clusters.tests[test], splits[index], 0, shared_bits + index)
            test += 1
        cluster.bit_count = shared_bits + split_count
        cluster_count, first_leaf = cluster_count + 1, end_leaf
    sentinel = clusters.records[cluster_count]
    sentinel.first_leaf, sentinel.first_test = first_leaf, test
    return cluster_count


@helper
def _set_test(test: Any, split_id: int, flip: int, bit: int) -> None:
    test.column, test.rule, test.flip, test.bit = split_id >> 32, split_id, flip, bit
    first, last = split_id & 1, to_int64(test.rule) >> 1  # the bins that go left
    test.low, test.span = (last + 1, first - last - 2) if flip else (first, last - first)


@helper
def _grow_cluster(
    split_ids: Array, leaves: Leaves, edges: Array, first_leaf: int, splits: Array
) -> tuple[int, int]:
    """Return the end of the longest run of leaves that fits, and the depth of their shared path."""
    first_path = edges[_get_edge_range(leaves, first_leaf)]
    leaf, shared_depth, count = first_leaf + 1, len(first_path), 0
    while leaf < len(leaves.records) - 1 and leaves.records[leaf].shared_depth >= 0:
        new_depth = min(shared_depth, leaves.records[leaf].shared_depth)
        for edge in first_path[new_depth:shared_depth]:
            count = max(count, _find_or_append(split_ids[edge.node], splits, count) + 1)
        for edge in edges[_get_edge_range(leaves, leaf)][leaves.records[leaf].shared_depth :]:
            count = max(count, _find_or_append(split_ids[edge.node], splits, count) + 1)
        if _count_conditions(first_path[:new_depth]) + count > MAX_CLUSTER_BITS:
            break
        leaf, shared_depth = leaf + 1, new_depth
    return leaf, shared_depth


@helper
def _count_conditions(path: Array) -> int:
    count = 0
    for edge in path:
        count = max(count, edge.condition + 1)
    return count


@helper
def _find_or_append(item: int, items: Array, count: int) -> int:
    """Return the index of `item` in `items[:count]`, or `count` after appending it there."""
    items[count] = item
    index = 0
    while items[index] != item:
        index += 1
    return index


@kernel
def build_panels(
    leaves: Leaves,
    clusters: Clusters,
    interactions: bool,
    max_floats: int,
    usage: Array,
    buffer: Array,
    overlaps: Array,
    panels: Panels,
) -> tuple[int, int]:
    """Assign each cluster greedily to the panel where it adds the least cost for each row.

    Return the number of panels, and the number of rows written to `panels.slots`. `max_floats`
    bounds the typical size of a panel's tables. The working arrays are `usage` (a zeroed
    `SLOT_USAGE` for each slot), `buffer` (one cluster's slots) and `overlaps` (`OPEN_PANELS`).
    """
    panel_count, total_slots = 0, 0
    for cluster in range(len(clusters.records) - 1):
        slots = buffer[: _list_slots(leaves, clusters, cluster, interactions, usage, buffer)]
        for age in range(OPEN_PANELS):
            overlaps[age] = 0
        for slot in slots:
            mask = _get_panel_mask(usage[slot], panel_count - 1)
            for age in range(OPEN_PANELS):
                overlaps[age] += mask >> age & 1

        entry_count = min(1 << clusters.records[cluster].bit_count, TYPICAL_ENTRY_COUNT)
        best_panel, min_cost = panel_count, _estimate_row_cost(1, len(slots))
        for age in range(min(panel_count, OPEN_PANELS)):
            panel = panels.records[panel_count - 1 - age]
            width = panel.slot_count + len(slots) - overlaps[age]
            cost = _estimate_row_cost(panel.cluster_count + 1, width)
            cost -= _estimate_row_cost(panel.cluster_count, panel.slot_count)
            fits = (panel.entry_count + entry_count) * pad_width(width) <= max_floats
            if (cost < min_cost) & fits & (panel.cluster_count < MAX_PANEL_CLUSTERS):
                best_panel, min_cost = panel_count - 1 - age, cost

        panel_count, panel = max(panel_count, best_panel + 1), panels.records[best_panel]
        panels.cluster_panels[cluster] = best_panel
        panel.cluster_count += 1
        panel.entry_count += entry_count
        last_panel = panel_count - 1
        for slot in slots:
            mask, bit = _get_panel_mask(usage[slot], last_panel), 1 << (last_panel - best_panel)
            usage[slot].panel_mask, usage[slot].last_panel = mask | bit, last_panel
            if not mask & bit:
                panels.slots[total_slots, 0], panels.slots[total_slots, 1] = best_panel, slot
                panel.slot_count, total_slots = panel.slot_count + 1, total_slots + 1
    return panel_count, total_slots


@helper
def _get_panel_mask(usage: Any, last_panel: int) -> int:
    """Return the mask of the open panels that have a slot, counted back from `last_panel`."""
    shift = last_panel - usage.last_panel
    return usage.panel_mask << shift if 0 <= shift < OPEN_PANELS else 0


@helper
def _estimate_row_cost(cluster_count: int, slot_count: int) -> int:
    """Return the half cycles that a panel takes to sum one row's entries and write its slots."""
    return (5 * cluster_count + 4) * pad_width(slot_count) // FLOAT_LANES + 3 * slot_count // 2 + 4


@helper
def _list_slots(
    leaves: Leaves, clusters: Clusters, cluster: int, interactions: bool, usage: Array, out: Array
) -> int:
    """Write the distinct output slots of a cluster's leaves to `out`, and return their count."""
    slot_count = 0
    for leaf in iter_leaves(clusters, cluster):
        conditions = leaves.conditions[get_condition_range(leaves, leaf)]
        for i in range(len(conditions)):
            for k in range(0 if interactions else i, i + 1):
                slot = get_slot(conditions[i].player, conditions[k].player, interactions)
                if usage[slot].last_cluster != cluster + 1:
                    usage[slot].last_cluster, out[slot_count] = cluster + 1, slot
                    slot_count += 1
    return slot_count
