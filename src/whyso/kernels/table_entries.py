"""Each row's entry in each lookup table of a panel (see `table_plan`).

A cluster's split tests run on 64 rows at once, and set the bits of each row's pattern. A cluster
with few possible patterns has a *dense* table, in which the pattern is the entry's index. Any other
has a *sparse* table, with entries only for the patterns that occur in the batch. A hash table with
linear probing assigns those entries.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.combinations import hash_key
from whyso.kernels.compiling import create_record_dtype, helper, to_int64
from whyso.kernels.splits import compute_left_mask
from whyso.kernels.table_plan import TablePlan
from whyso.kernels.vectors import LANES, compare_le, fill_lanes, load_vector, store_vector

MAX_BATCH_ROWS = 2**16  # an entry's index is a uint16
HALF_BITS = 16  # a pattern is computed as two uint16 halves
BLOCK_ROWS = 1024  # their bins stay in the L1 cache while a panel's clusters test them
DENSE_ROWS_PER_ENTRY = 4  # from this ratio, filling unused entries is cheaper than hashing
# `start` is the index of a table's first entry in its panel. `hash_bits` is -1 for a dense table.
TABLE = create_record_dtype("start", "entry_count", "hash_bits")


class Entries(NamedTuple):
    tables: Array  # a TABLE for each cluster of one panel
    patterns: Array  # the pattern of each entry
    buckets: Array  # the hash tables, four buckets to an entry; each holds an entry or -1
    high_halves: Array  # of the patterns of one block of rows
    failure_sets: Array  # at one leaf, for each entry of one table
    row_entries: Array  # tables × rows, counted from each table's start


def allocate_entries(table_count: int, entry_count: int, row_count: int) -> Entries:
    # A stride of an odd number of vectors avoids cache conflicts between the tables.
    stride = LANES * (-(-row_count // LANES) | 1)
    return Entries(
        np.empty(table_count, TABLE),
        np.empty(entry_count, np.uint32),
        np.empty(4 * entry_count, np.int32),
        np.empty(BLOCK_ROWS, np.uint16),
        np.empty(entry_count, np.uint32),
        np.empty((table_count, stride), np.uint16),
    )


@helper
def init_tables(
    plan: TablePlan, clusters: Array, row_count: int, force_dense: bool, entries: Entries
) -> None:
    """Lay out a dense table or an empty sparse one for each of a panel's `clusters`."""
    start = 0
    for i in range(len(clusters)):
        table, pattern_count = entries.tables[i], 1 << plan.clusters.records[clusters[i]].bit_count
        table.start = start
        if force_dense or pattern_count * DENSE_ROWS_PER_ENTRY <= row_count:
            table.entry_count, table.hash_bits = pattern_count, -1
            start += pattern_count
        else:
            table.entry_count, table.hash_bits = 0, choose_hash_bits(min(pattern_count, row_count))
            clear_buckets(entries.buckets[4 * start :], table.hash_bits)
            start += min(pattern_count, row_count)


@helper
def list_patterns(table: Any, entries: Entries) -> slice:
    """Return the table's range of `entries.patterns`, after filling it if the table is dense."""
    if table.hash_bits < 0:
        patterns = entries.patterns[table.start :]
        for pattern in range(table.entry_count):
            patterns[pattern] = pattern
    return slice(table.start, table.start + table.entry_count)


@helper
def choose_hash_bits(capacity: int) -> int:
    """Return log2 of a bucket count from 2 × `capacity` up to, but not including, 4 × that."""
    hash_bits = 1
    while 1 << hash_bits < 2 * capacity:
        hash_bits += 1
    return hash_bits


@helper
def clear_buckets(buckets: Array, hash_bits: int) -> None:
    for bucket in range(1 << hash_bits):
        buckets[bucket] = -1


@helper
def find_or_insert(key: int, keys: Array, key_count: int, buckets: Array, hash_bits: int) -> int:
    """Return the index of `key` in `keys`, or `key_count` after inserting it there."""
    bucket = hash_key(key, hash_bits)
    while True:
        index = buckets[np.uint64(bucket)]
        if index < 0:
            buckets[bucket], keys[key_count] = key_count, key
            return key_count
        if keys[np.uint32(index)] == key:
            return index
        bucket = (bucket + 1) & ((1 << hash_bits) - 1)


@helper
def find_entries(
    plan: TablePlan, clusters: Array, bins: Array, first_row: int, row_count: int, entries: Entries
) -> None:
    """Fill `entries.row_entries` for `row_count` rows, padded to a vector with valid entries."""
    records = plan.clusters.records
    for start in range(0, row_count, BLOCK_ROWS):
        block_size = min(BLOCK_ROWS, row_count - start)
        for i in range(len(clusters)):
            cluster, next_cluster = records[clusters[i]], records[clusters[i] + 1]
            tests = plan.clusters.tests[cluster.first_test : next_cluster.first_test]
            table, out = entries.tables[i], entries.row_entries[i, start:]
            for half in range(1 + (cluster.bit_count > HALF_BITS)):
                patterns = entries.high_halves if half else out
                _test_rows(tests, half, plan.bitsets, bins, first_row + start, block_size, patterns)
            if table.hash_bits >= 0:
                _assign_entries(table, cluster.bit_count, block_size, out, entries)


@helper
def _test_rows(
    tests: Array, half: int, bitsets: Array, bins: Array, first_row: int, row_count: int, out: Array
) -> None:
    """Write the low (0) or high (1) `half` of each row's pattern to `out`."""
    for row in range(0, row_count, LANES):
        store_vector(out, row, 0)
    for test in tests:
        if test.bit // HALF_BITS != half:
            continue
        bit, column = np.uint16(1 << test.bit % HALF_BITS), bins[test.column, first_row:]
        if test.rule >= 0:
            low, span = test.low, test.span
            for row in range(0, row_count, LANES):
                mask = compare_le(load_vector(column, row) - low, span)
                store_vector(out, row, load_vector(out, row) | fill_lanes(mask, bit))
        else:
            for row in range(0, row_count, LANES):
                mask = compute_left_mask(test, bitsets, bins, first_row + row) ^ test.flip
                store_vector(out, row, load_vector(out, row) | fill_lanes(mask, bit))


@helper
def _assign_entries(
    table: Any, bit_count: int, row_count: int, out: Array, entries: Entries
) -> None:
    """Replace the patterns in `out` by their entries in a sparse table, adding any new ones."""
    keys, buckets = entries.patterns[table.start :], entries.buckets[4 * table.start :]
    entry_count = table.entry_count
    if bit_count <= min(table.hash_bits, HALF_BITS):  # a bucket for each pattern needs no branch
        for row in range(row_count):
            pattern = out[row]
            existing = buckets[pattern]
            entry = entry_count if existing < 0 else existing
            buckets[pattern], keys[np.uint32(entry)], out[row] = entry, pattern, entry
            entry_count += existing < 0
    else:
        for row in range(row_count):
            high = to_int64(entries.high_halves[row]) << HALF_BITS if bit_count > HALF_BITS else 0
            entry = find_or_insert(high | out[row], keys, entry_count, buckets, table.hash_bits)
            out[row], entry_count = entry, max(entry_count, entry + 1)
    table.entry_count = entry_count
    for row in range(row_count, -(-row_count // LANES) * LANES):
        out[row] = 0


@helper
def find_failure_sets(conditions: Array, patterns: Array, out: Array) -> None:
    """Write to `out` the mask of a leaf's `conditions` that each pattern fails."""
    for entry in range(len(patterns)):
        out[entry] = 0
    for i in range(len(conditions)):
        one_bits, bit = conditions[i].one_bits, np.uint32(1 << i)
        tested = np.uint32(conditions[i].zero_bits | one_bits)
        # If a bit must be both zero and one, every pattern fails.
        expected = np.uint32(~tested if conditions[i].zero_bits & one_bits else one_bits)
        for entry in range(len(patterns)):
            out[entry] |= bit if np.uint32(patterns[entry] & tested) != expected else np.uint32(0)
