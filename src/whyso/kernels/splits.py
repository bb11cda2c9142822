"""Binned rows, and the split rule that every kernel applies to them.

As in histogram boosting, a value is replaced by its bin: 1 plus the number of its column's *cuts*
(distinct thresholds) below it. Bin 0 is for missing values. A split then compares 16-bit integers,
for 64 rows at once. `bins` is a uint16 array (bin columns × rows) with 64 rows of padding, so that
a vector can be loaded at any row.

A split is a bin column and a `rule`:

- `rule >= 0` is a threshold: twice the last bin that goes left, plus 1 if missing values go right.
- `rule < 0` is a category set that starts at `bitsets[~rule]`: first its number of 64-bit words,
  then those words, with a bit set for each bin that goes left.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.vectors import (
    FLOAT_LANES,
    LANES,
    compare_le,
    compare_lt,
    count_bits,
    find_lowest_bit,
    load_vector,
)

SEARCH_BLOCK_ROWS = 1024


class BinnedRows(NamedTuple):
    bins: Array  # bin columns × rows
    codes: Array  # code columns × rows, int64: the inputs of `combinations`


def compute_split_ids(nodes: Array) -> Array:
    """Return an int64 for each node that packs its column and rule, so equal splits are equal."""
    return nodes["column"].astype(np.int64) << 32 | nodes["rule"].astype(np.uint32)


@helper
def is_left(rule: int, bitsets: Array, bin_: int) -> Any:
    """Return whether `rule` sends one bin left."""
    if rule >= 0:
        first_bin = rule & 1
        return np.uint16(bin_ - first_bin) <= np.uint16((rule >> 1) - first_bin)
    return bitsets[np.uint32(~rule + 1 + (bin_ >> 6))] >> (bin_ & 63) & 1 != 0


@helper
def compute_left_mask(node: Any, bitsets: Array, bins: Array, first_row: int) -> int:
    """Return the mask of the 64 rows from `first_row` that go left at `node`."""
    offset = to_int64(node.column) * bins.shape[1] + first_row
    return apply_rule(to_int64(node.rule), bitsets, bins, offset)


@helper
def apply_rule(rule: int, bitsets: Array, bins: Array, offset: int) -> int:
    """Return the mask of the 64 bins from a flat `offset` that `rule` sends left."""
    if rule >= 0:
        first_bin = rule & 1
        return compare_le(load_vector(bins, offset) - first_bin, (rule >> 1) - first_bin)
    mask = 0
    if bitsets[~rule] == 1:  # one word needs no lookup, so this loop vectorises
        word = bitsets[~rule + 1]
        for lane in range(LANES):
            mask |= (word >> (bins.flat[np.uint64(offset + lane)] & 63) & 1) << lane
    else:
        for lane in range(LANES):
            mask |= to_int64(is_left(rule, bitsets, bins.flat[np.uint64(offset + lane)])) << lane
    return mask


@helper
def create_lane_mask(lane_count: int) -> int:
    """Return the mask of the first `lane_count` lanes, or of all 64 if it is larger."""
    return -1 if lane_count >= LANES else (1 << lane_count) - 1


@kernel
def bin_values(
    values: Array, sources: Array, cuts: Array, cut_starts: Array, bins: Array, first_row: int
) -> None:
    """Write the bins of `values` (columns × rows) to the zeroed `bins`, from `first_row` on.

    Bin column c reads `values[sources[c]]`, and is skipped if its source is -1. Its cuts start at
    `cut_starts[c]`, padded with infinities to a power of two and to at least one vector.
    """
    for column in range(len(sources)):
        if sources[column] < 0:
            continue
        source, column_bins = values[sources[column]], bins[column, first_row:]
        column_cuts = cuts[cut_starts[column] : cut_starts[column + 1]]
        for start in range(0, len(source), SEARCH_BLOCK_ROWS):
            block, ranks = source[start : start + SEARCH_BLOCK_ROWS], column_bins[start:]
            # All rows take each binary search step together, which hides the latency of the loads.
            # A shift, unlike a product, is never compiled into a branch.
            first_step = find_lowest_bit(len(column_cuts)) - 1
            for step in range(first_step, find_lowest_bit(FLOAT_LANES) - 1, -1):
                pivots = column_cuts[(1 << step) - 1 :]
                for row in range(len(block)):
                    ranks[row] += to_int64(pivots[ranks[row]] < block[row]) << step
            for row in range(len(block)):  # one vector comparison replaces the last three steps
                value, rank = block[row], to_int64(ranks[row])
                lower_count = count_bits(compare_lt(load_vector(column_cuts, rank), value))
                ranks[row] = (rank + 1 + lower_count) * (value == value)


@kernel
def combine_binned_rows(
    original: Array,
    row_indices: Array,
    replacement: Array,
    replacement_indices: Array,
    keep_mask: Array,
    sources: Array,
    columns: Array,
    out: Array,
) -> None:
    """Fill `columns` of `out` with bins, or codes, that are gathered from two arrays of them.

    Row i of column c is `original[c, row_indices[i]]` if `keep_mask[sources[c], i]`, and otherwise
    `replacement[c, replacement_indices[i]]`. The last axis of `keep_mask` may have length 1.
    """
    for column in columns:
        is_kept, combined = keep_mask[sources[column]], out[column]
        kept, replaced = original[column], replacement[column]
        if len(is_kept) < len(row_indices):
            source, indices = (kept, row_indices) if is_kept[0] else (replaced, replacement_indices)
            for i in range(len(row_indices)):
                combined[i] = source[indices[i]]
        else:
            for i in range(len(row_indices)):
                other = replaced[replacement_indices[i]]
                combined[i] = other + is_kept[i] * (kept[row_indices[i]] - other)
