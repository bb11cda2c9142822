"""The reference, reduced to the weighted fraction of it that has each failure set at each leaf.

That histogram is all that the leaf's Shapley values need of the reference (see `table_plan`).
Reference weights are summed by table entry first, so the work for each leaf grows with the number
of distinct patterns and not with the number of rows.

Path-dependent TreeSHAP is the special case of a reference that passes each condition independently,
with its cover fraction as the probability. So the same tables serve both methods.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.table_entries import (
    Entries,
    choose_hash_bits,
    clear_buckets,
    find_entries,
    find_failure_sets,
    find_or_insert,
    init_tables,
    list_patterns,
)
from whyso.kernels.table_plan import (
    Leaves,
    TablePlan,
    get_cluster_range,
    get_condition_range,
    iter_leaves,
)

# Consecutive rows often share an entry, so several sums for each break the dependency chain.
PARTIAL_SUMS = 4


class FailureCounts(NamedTuple):
    starts: Array  # leaves + 1: the range of the last two arrays that is reserved for each leaf
    lengths: Array  # the number of distinct failure sets at each leaf
    failure_sets: Array  # uint32 masks of conditions, with 64 items of padding
    fractions: Array  # of the reference's weight, for each failure set


@kernel
def count_reference(
    plan: TablePlan,
    panel_range: tuple[int, int],
    bins: Array,
    weights: Array,
    entries: Entries,
    totals: Array,
    buckets: Array,
    counts: FailureCounts,
) -> None:
    """Add a batch of weighted reference rows to `counts`, for the leaves of some panels.

    The working arrays are `totals` (`PARTIAL_SUMS` for each entry) and `buckets` (a hash table).
    """
    for panel in range(*panel_range):
        clusters = plan.panel_clusters[get_cluster_range(plan, panel)]
        init_tables(plan, clusters, len(weights), False, entries)
        find_entries(plan, clusters, bins, 0, len(weights), entries)
        for i in range(len(clusters)):
            patterns = entries.patterns[list_patterns(entries.tables[i], entries)]
            _sum_weights(entries.row_entries[i], weights, len(patterns), totals)
            for leaf in iter_leaves(plan.clusters, clusters[i]):
                conditions = plan.leaves.conditions[get_condition_range(plan.leaves, leaf)]
                find_failure_sets(conditions, patterns, entries.failure_sets)
                _add_to_leaf(leaf, entries.failure_sets, totals[: len(patterns)], buckets, counts)


@helper
def _sum_weights(row_entries: Array, weights: Array, entry_count: int, totals: Array) -> None:
    """Write the total weight of each entry's rows to `totals[:entry_count]`."""
    for index in range(entry_count * PARTIAL_SUMS):
        totals[index] = 0.0
    unrolled_count = len(weights) // PARTIAL_SUMS * PARTIAL_SUMS
    for start in range(0, unrolled_count, PARTIAL_SUMS):
        for k in range(PARTIAL_SUMS):
            row = np.uint64(start + k)
            totals[np.uint64(to_int64(row_entries[row]) * PARTIAL_SUMS + k)] += weights[row]
    for tail_row in range(unrolled_count, len(weights)):
        totals[to_int64(row_entries[tail_row]) * PARTIAL_SUMS] += weights[tail_row]
    for entry in range(entry_count):
        weight = 0.0
        for k in range(PARTIAL_SUMS):
            weight += totals[np.uint64(entry * PARTIAL_SUMS + k)]
        totals[entry] = weight


@helper
def _add_to_leaf(
    leaf: int, failure_sets: Array, totals: Array, buckets: Array, counts: FailureCounts
) -> None:
    """Merge each entry's failure set and total weight into the leaf's histogram."""
    start, length = counts.starts[leaf], counts.lengths[leaf]
    keys, fractions = counts.failure_sets[start:], counts.fractions[start:]
    hash_bits = choose_hash_bits(min(counts.starts[leaf + 1] - start, length + len(totals)))
    clear_buckets(buckets, hash_bits)
    for i in range(length):
        find_or_insert(to_int64(keys[i]), keys, i, buckets, hash_bits)
    for entry in range(len(totals)):
        if totals[entry] > 0:
            i = find_or_insert(to_int64(failure_sets[entry]), keys, length, buckets, hash_bits)
            fractions[i] += totals[entry]
            length = max(length, i + 1)
    counts.lengths[leaf] = length


@kernel
def count_covers(leaves: Leaves, counts: FailureCounts) -> None:
    """Fill `counts` with the probability of every failure set, for path-dependent values."""
    for leaf in range(len(counts.lengths)):
        start = counts.starts[leaf]
        failure_sets, fractions = counts.failure_sets[start:], counts.fractions[start:]
        failure_sets[0], fractions[0], length = 0, 1.0, 1
        for condition in leaves.conditions[get_condition_range(leaves, leaf)]:
            for i in range(length):
                failure_sets[length + i] = length + i
                fractions[length + i] = fractions[i] * (1 - condition.cover)
                fractions[i] *= condition.cover
            length *= 2
        counts.lengths[leaf] = length


@kernel
def sum_pass_rates(leaves: Leaves, counts: FailureCounts, is_ignored: Array, out: Array) -> None:
    """Write to `out` (nodes) the fraction of the reference that passes each leaf's conditions.

    `is_ignored` marks the players whose conditions do not count.
    """
    for leaf in range(len(counts.lengths)):
        conditions, ignored = leaves.conditions[get_condition_range(leaves, leaf)], 0
        for i in range(len(conditions)):
            ignored |= to_int64(is_ignored[conditions[i].player]) << i
        rate = 0.0
        for i in range(counts.starts[leaf], counts.starts[leaf] + counts.lengths[leaf]):
            rate += counts.fractions[i] * (to_int64(counts.failure_sets[i]) & ~ignored == 0)
        out[leaves.records[leaf].node] = rate
