"""Shapley values of a few rows, one row at a time, from the plan of `table_plan`.

`table_values` tests 64 rows at once and needs several working arrays, which dominates the time of a
call for one row. Here a row's pattern is computed with scalar tests.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.accumulator import Accumulator
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.leaf_game import KEPT, REPLACED
from whyso.kernels.splits import create_lane_mask, is_left
from whyso.kernels.table_plan import (
    TablePlan,
    get_cluster_range,
    get_condition_range,
    iter_leaves,
    pad_width,
)
from whyso.kernels.table_values import Game, Tables
from whyso.kernels.vectors import (
    FLOAT_LANES,
    LANES,
    compare_le,
    count_bits,
    fill_lanes,
    find_lowest_bit,
    load_integers,
    load_vector,
    store_vector,
)

WEIGHTING_LANES = 3 * FLOAT_LANES
FRACTION_STRIDE = 32  # one cache line


@helper
def _compute_pattern(plan: TablePlan, cluster: int, bins: Array, row: int) -> int:
    records, pattern = plan.clusters.records, 0
    for index in range(records[cluster].first_test, records[cluster + 1].first_test):
        test = plan.clusters.tests[np.uint64(index)]
        bin_ = bins[test.column, np.uint64(row)]
        if test.rule >= 0:
            is_set = np.uint16(bin_ - test.low) <= test.span
        else:
            is_set = is_left(test.rule, plan.bitsets, bin_) != (test.flip != 0)
        pattern |= to_int64(is_set) << test.bit
    return pattern


@kernel
def add_cached_values(
    plan: TablePlan,
    tables: Tables,
    bins: Array,
    row_count: int,
    offsets: Array,
    sums: Array,
    accumulator: Accumulator,
) -> None:
    """Add each row's entries of the cached `tables` to `accumulator`.

    The additions have the same order as in `add_table_values`. The working arrays are `offsets`
    (clusters) and `sums` (one vector).
    """
    records, out = plan.clusters.records, accumulator.array
    for row in range(row_count):
        # With all patterns known first, the entries' cache misses overlap.
        for cluster in range(len(records) - 1):
            offsets[cluster] = _compute_pattern(plan, cluster, bins, row)
        for panel in range(len(plan.slot_starts) - 1):
            clusters = plan.panel_clusters[get_cluster_range(plan, panel)]
            slots = plan.panel_slots[plan.slot_starts[panel] : plan.slot_starts[panel + 1]]
            width = pad_width(len(slots))
            for column in range(0, len(slots), FLOAT_LANES):
                start, total = tables.panel_starts[panel] + column, fill_lanes(0, 0.0)
                for cluster in clusters:
                    total += load_vector(tables.values, start + offsets[cluster] * width)
                    start += width << records[cluster].bit_count
                store_vector(sums, 0, total)
                for i in range(min(FLOAT_LANES, len(slots) - column)):
                    index = accumulator.slot_indices[slots[column + i]]
                    out[index, accumulator.first_row + row] += sums[i]


@kernel
def add_reweighted_values(
    plan: TablePlan, game: Game, fractions: Array, bins: Array, row: int, out: Array
) -> float:
    """Add one row's Shapley values for `WEIGHTING_LANES` sets of fractions to `out`.

    `fractions` (failure sets × `FRACTION_STRIDE`) replaces `game.counts.fractions`. It is int16,
    since reading it takes most of the time. `out` is players × `WEIGHTING_LANES`. Each leaf is
    solved as in `solve_by_scan`. Return a bound on how far a value can move if each fraction
    moves by 1.
    """
    counts, weights, sensitivity = game.counts, game.shapley_weights, 0.0
    for cluster in range(len(plan.clusters.records) - 1):
        pattern = _compute_pattern(plan, cluster, bins, row)
        for leaf in iter_leaves(plan.clusters, cluster):
            conditions, replaced = plan.leaves.conditions[get_condition_range(plan.leaves, leaf)], 0
            for i in range(len(conditions)):
                violated = pattern & conditions[i].zero_bits | ~pattern & conditions[i].one_bits
                replaced |= to_int64(violated != 0) << i
            value, b = game.node_values[plan.leaves.records[leaf].node], count_bits(replaced)
            start, end = counts.starts[leaf], counts.starts[leaf] + counts.lengths[leaf]
            first = second = third = fill_lanes(0, 0.0)  # the replaced players' value
            kept_total = replaced_total = 0.0
            for block in range(start, end, LANES):
                disjoint = compare_le(load_vector(counts.failure_sets, block) & replaced, 0)
                disjoint &= create_lane_mask(end - block)
                while disjoint:
                    index = block + find_lowest_bit(disjoint)
                    disjoint &= disjoint - 1
                    kept = to_int64(counts.failure_sets[np.uint64(index)])
                    x, y, z = _load_fractions(fractions, index * FRACTION_STRIDE)
                    a = count_bits(kept)
                    gain, loss = weights[KEPT, b, a], weights[REPLACED, b, a]
                    _add_to_players(out, conditions, kept, (x, y, z), value * gain)
                    first, second, third = first + x * loss, second + y * loss, third + z * loss
                    kept_total, replaced_total = kept_total + gain, replaced_total - loss
            _add_to_players(out, conditions, replaced, (first, second, third), value)
            sensitivity += abs(value) * max(kept_total, replaced_total)
    return sensitivity


@helper
def _load_fractions(fractions: Array, offset: int) -> tuple[Any, Any, Any]:
    return (
        load_integers(fractions, offset),
        load_integers(fractions, offset + FLOAT_LANES),
        load_integers(fractions, offset + 2 * FLOAT_LANES),
    )


@helper
def _add_to_players(out: Array, conditions: Array, mask: int, vectors: Any, factor: float) -> None:
    """Add `factor` times three `vectors` to the row of `out` of each player that `mask` marks."""
    while mask:
        offset = conditions[np.uint64(find_lowest_bit(mask))].player * WEIGHTING_LANES
        for vector in vectors:
            store_vector(out, offset, load_vector(out, offset) + vector * factor)
            offset += FLOAT_LANES
        mask &= mask - 1
