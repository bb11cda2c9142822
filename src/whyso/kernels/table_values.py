"""Filling the lookup tables of `table_plan`, and summing each row's entries.

An entry holds the Shapley values of all leaves of one cluster, for one pattern. For each panel, the
kernel finds the rows' entries, fills them, and sums one entry from each table for every row. Those
sums are transposed in 8 × 8 blocks, because the result is stored slot by slot.

The mode says how long tables last. `TRANSIENT` ones serve one batch, and may be sparse. For
repeated calls, `FILL_CACHE` fills dense tables for all panels once, and `USE_CACHE` reads them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, allocate_aligned_empty
from whyso.kernels.accumulator import Accumulator, add_to_slot, count_slots, get_slot
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.leaf_values import (
    MAX_SUBSET_PLAYERS,
    solve_by_scan,
    solve_by_subset_sums,
    sum_subsets,
)
from whyso.kernels.table_counts import FailureCounts
from whyso.kernels.table_entries import (
    Entries,
    find_entries,
    find_failure_sets,
    init_tables,
    list_patterns,
)
from whyso.kernels.table_plan import (
    MAX_CLUSTER_BITS,
    MAX_LEAF_PLAYERS,
    TablePlan,
    get_cluster_range,
    get_condition_range,
    iter_leaves,
    pad_width,
)
from whyso.kernels.vectors import (
    FLOAT_LANES,
    fill_lanes,
    load_vector,
    store_vector,
    transpose_block,
)

TRANSIENT, FILL_CACHE, USE_CACHE = range(3)
BLOCK_ROWS = 256  # are summed together before they are added to the result
SCAN_OVERHEAD = 16  # the cost of starting `solve_by_scan`, in failure sets scanned


class Game(NamedTuple):
    counts: FailureCounts
    node_values: Array
    shapley_weights: Array
    interactions: bool


class Tables(NamedTuple):
    mode: int
    values: Array  # entries × the panel's padded width, flat; a cache holds all panels
    panel_starts: Array  # offsets into `values`


class Workspace(NamedTuple):
    slot_columns: Array  # the table column of each output slot, in the current panel
    leaf_columns: Array  # the table column of each of one leaf's slots
    leaf_slots: Array  # one leaf's values, for one failure set
    set_values: Array  # one leaf's table entry for each of its possible failure sets
    subset_sums: Array  # for `solve_by_subset_sums`
    pair_sums: Array  # for `solve_by_scan`
    row_sums: Array  # 8 rows × 8 columns
    column_sums: Array  # 8 columns × BLOCK_ROWS


def allocate_workspace(slot_count: int, max_width: int, max_players: int) -> Workspace:
    max_leaf_slots = count_slots(MAX_LEAF_PLAYERS, True) + FLOAT_LANES
    return Workspace(
        np.empty(slot_count, np.uint32),
        np.empty(max_leaf_slots, np.uint32),
        np.empty(max_leaf_slots),
        allocate_aligned_empty(max_width << MAX_CLUSTER_BITS),
        allocate_aligned_empty(FLOAT_LANES << min(max_players, MAX_SUBSET_PLAYERS)),
        np.empty((MAX_LEAF_PLAYERS + 1, MAX_LEAF_PLAYERS)),
        allocate_aligned_empty(FLOAT_LANES**2),
        allocate_aligned_empty(FLOAT_LANES * BLOCK_ROWS).reshape(FLOAT_LANES, BLOCK_ROWS),
    )


@kernel
def add_table_values(
    plan: TablePlan,
    panel_range: tuple[int, int],
    game: Game,
    bins: Array,
    first_row: int,
    row_count: int,
    entries: Entries,
    work: Workspace,
    tables: Tables,
    accumulator: Accumulator,
) -> None:
    """Add the Shapley values of some panels to `accumulator`, for `row_count` rows of `bins`."""
    for panel in range(*panel_range):
        clusters = plan.panel_clusters[get_cluster_range(plan, panel)]
        slots = plan.panel_slots[plan.slot_starts[panel] : plan.slot_starts[panel + 1]]
        width, values = pad_width(len(slots)), tables.values[tables.panel_starts[panel] :]
        init_tables(plan, clusters, row_count, tables.mode != TRANSIENT, entries)
        find_entries(plan, clusters, bins, first_row, row_count, entries)
        if tables.mode != USE_CACHE:
            for column in range(len(slots)):
                work.slot_columns[slots[column]] = column
            for i in range(len(clusters)):
                table = values[entries.tables[i].start * width :]
                entry_range = list_patterns(entries.tables[i], entries)
                _fill_table(plan, clusters[i], game, entries, entry_range, table, width, work)
        for start in range(0, row_count, BLOCK_ROWS):
            count = min(BLOCK_ROWS, row_count - start)
            for column in range(0, len(slots), FLOAT_LANES):
                _sum_entries(entries, len(clusters), start, count, values[column:], width, work)
                for i in range(min(FLOAT_LANES, len(slots) - column)):
                    add_to_slot(accumulator, slots[column + i], start, work.column_sums[i, :count])


@helper
def _sum_entries(
    entries: Entries,
    table_count: int,
    first_row: int,
    row_count: int,
    values: Array,
    width: int,
    work: Workspace,
) -> None:
    """Fill `work.column_sums` with each row's sum of entries, in 8 columns of `values`."""
    for start in range(0, row_count, FLOAT_LANES):
        for lane in range(0, FLOAT_LANES, 4):  # the sums of four rows fit in the registers
            a = b = c = d = fill_lanes(0, 0.0)
            row = np.uint64(first_row + start + lane)
            for i in range(table_count):
                offset, row_entries = entries.tables[i].start * width, entries.row_entries[i]
                a += load_vector(values, offset + to_int64(row_entries[row]) * width)
                b += load_vector(values, offset + to_int64(row_entries[row + np.uint64(1)]) * width)
                c += load_vector(values, offset + to_int64(row_entries[row + np.uint64(2)]) * width)
                d += load_vector(values, offset + to_int64(row_entries[row + np.uint64(3)]) * width)
            store_vector(work.row_sums, lane * FLOAT_LANES, a)
            store_vector(work.row_sums, (lane + 1) * FLOAT_LANES, b)
            store_vector(work.row_sums, (lane + 2) * FLOAT_LANES, c)
            store_vector(work.row_sums, (lane + 3) * FLOAT_LANES, d)
        transpose_block(work.row_sums, 0, work.column_sums, start, BLOCK_ROWS)


@helper
def _fill_table(
    plan: TablePlan,
    cluster: int,
    game: Game,
    entries: Entries,
    entry_range: slice,
    table: Array,
    width: int,
    work: Workspace,
) -> None:
    """Fill a cluster's `table` (entries × `width`, flat), for the patterns in `entry_range`."""
    patterns, failure_sets = entries.patterns[entry_range], entries.failure_sets
    _clear_floats(table, len(patterns) * width)
    for leaf in iter_leaves(plan.clusters, cluster):
        conditions = plan.leaves.conditions[get_condition_range(plan.leaves, leaf)]
        value, set_count = game.node_values[plan.leaves.records[leaf].node], 1 << len(conditions)
        if value == 0:
            continue
        # With fewer possible failure sets than patterns, each set is solved once and then copied.
        is_by_set = set_count < len(patterns) and len(conditions) <= MAX_CLUSTER_BITS
        if is_by_set:
            _clear_floats(work.set_values, set_count * width)
            for i in range(set_count):
                failure_sets[i] = i
        else:
            find_failure_sets(conditions, patterns, failure_sets)
        count, out = (set_count, work.set_values) if is_by_set else (len(patterns), table)
        _add_leaf(game, leaf, conditions, value, failure_sets[:count], out, width, work)
        if is_by_set:
            find_failure_sets(conditions, patterns, failure_sets)
            for column in range(0, width, FLOAT_LANES):
                for entry in range(len(patterns)):
                    offset, failed = entry * width + column, to_int64(failure_sets[entry])
                    addend = load_vector(work.set_values, failed * width + column)
                    store_vector(table, offset, load_vector(table, offset) + addend)


@helper
def _clear_floats(array: Array, length: int) -> None:
    for offset in range(0, length, FLOAT_LANES):
        store_vector(array, offset, 0.0)


@helper
def _add_leaf(
    game: Game,
    leaf: int,
    conditions: Array,
    value: float,
    failure_sets: Array,
    table: Array,
    width: int,
    work: Workspace,
) -> None:
    """Add the leaf's Shapley values for each of `failure_sets` to that entry of `table`."""
    counts, _, weights, interactions = game
    player_count, slot_count, out = len(conditions), 0, work.leaf_slots
    for i in range(player_count):
        for k in range(0 if interactions else i, i + 1):
            slot = get_slot(conditions[i].player, conditions[k].player, interactions)
            work.leaf_columns[slot_count] = work.slot_columns[np.uint64(slot)]
            slot_count += 1
    scan_cost = len(failure_sets) * (SCAN_OVERHEAD + counts.lengths[leaf])
    uses_subsets = player_count <= MAX_SUBSET_PLAYERS and player_count << player_count < scan_cost
    if uses_subsets:
        sum_subsets(counts, leaf, player_count, work.subset_sums)
    for entry in range(len(failure_sets)):
        replaced = to_int64(failure_sets[entry])
        if uses_subsets:
            solve_by_subset_sums(work.subset_sums, player_count, replaced, interactions, out)
        else:
            solve_by_scan(
                counts, leaf, player_count, replaced, weights, interactions, work.pair_sums, out
            )
        entry_values = table[entry * width :]
        for i in range(slot_count):
            entry_values[work.leaf_columns[i]] += value * out[i]
