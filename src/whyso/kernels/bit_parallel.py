"""Raw scores of trees of up to 256 leaves, with one bit for each row: 512 rows in a vector.

The trees are evaluated as a Boolean circuit on masks of rows, with no branch that depends on data:

1. A *cut* is the mask of the rows whose bin in one column is at most some limit. A column with few
   cuts compares its bins with each limit. In a *dense* column, which has many, each row sets its
   bit in the first cut that includes it, and a running OR passes the bit to the later cuts.
2. Any split is the XOR of a few cuts, one at each bin where the direction changes.
3. An inner node is a *gate*. The rows that reach it, AND its split, reach the left child, and the
   remainder reach the right child.
4. A row's leaf number starts at 0, and each right turn flips fixed bits of it. So each bit of the
   leaf numbers is the XOR of the masks of some right children.

Only the last step, which gathers the leaves' values, works row by row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, allocate_aligned_zeros
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.splits import create_lane_mask
from whyso.kernels.vectors import (
    LANES,
    compare_le,
    fill_lanes,
    find_lowest_bit,
    load_vector,
    store_vector,
)

WORDS = 8  # int64 words in a mask of rows
BLOCK_ROWS = WORDS * LANES
LEAF_BITS = 8  # a leaf's number is a byte
GROUP_SIZE = 4  # trees whose values are gathered in one loop


class BooleanCircuit(NamedTuple):
    cuts: Array  # rows of a bin column and a limit
    cut_starts: Array  # bin columns + 1
    first_cuts: Array  # for each bin of each column, the first cut whose limit is not below it
    bin_starts: Array  # bin columns + 1, in `first_cuts`
    terms: Array  # the cuts whose XOR is each distinct split
    term_starts: Array  # splits + 1
    gates: Array  # rows of a split, a node and its right child; nodes count from their root
    gate_starts: Array  # trees + 1
    flips: Array  # for each tree and bit of the leaf number, the right children that flip it
    flip_starts: Array  # trees × LEAF_BITS + 1
    leaf_starts: Array  # trees + 1


class Subcircuit(NamedTuple):
    """Some trees, and the indices of the splits and cuts that they need."""

    groups: Array  # rows of a first score and GROUP_SIZE trees that add to it, padded with -1
    splits: Array
    dense_columns: Array  # in ascending order
    cuts: Array  # of the other columns


class Masks(NamedTuple):
    cuts: Array
    splits: Array
    nodes: Array  # the rows that reach each node of one tree
    leaf_bits: Array
    leaf_numbers: Array  # GROUP_SIZE × BLOCK_ROWS, uint8


def allocate_masks(circuit: BooleanCircuit) -> Masks:
    ends = np.cumsum([len(circuit.cuts) + 1, len(circuit.term_starts), 2 << LEAF_BITS, LEAF_BITS])
    buffer = allocate_aligned_zeros(ends[-1] * WORDS, np.int64).reshape(-1, WORDS)
    cuts, splits, nodes, leaf_bits = np.split(buffer, ends[:-1])
    return Masks(cuts, splits, nodes, leaf_bits, np.zeros((GROUP_SIZE, BLOCK_ROWS), np.uint8))


@kernel
def add_circuit_scores(
    circuit: BooleanCircuit,
    subcircuit: Subcircuit,
    values: Array,
    bins: Array,
    first_row: int,
    masks: Masks,
    scores: Array,
) -> None:
    """Add the `values` (width × leaves + 1) of the leaves reached to `scores` (scores × rows)."""
    for start in range(0, scores.shape[1], BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, scores.shape[1] - start)
        evaluate_splits(circuit, subcircuit, bins, first_row + start, row_count, masks)
        _add_leaf_values(circuit, subcircuit, values, masks, scores, start, row_count)


@helper
def _add_leaf_values(
    circuit: BooleanCircuit,
    subcircuit: Subcircuit,
    values: Array,
    masks: Masks,
    scores: Array,
    start: int,
    row_count: int,
) -> None:
    """Add the leaves that `masks.splits` lead to, to `row_count` columns of `scores`."""
    for group in subcircuit.groups:
        for i in range(GROUP_SIZE):
            find_leaves(circuit, group[1 + i], masks, masks.leaf_numbers[i])
        for k in range(len(values)):
            # Tree -1 selects the last start, which is that of a padding leaf of value 0.
            a = values[k, circuit.leaf_starts[group[1]] :]
            b = values[k, circuit.leaf_starts[group[2]] :]
            c = values[k, circuit.leaf_starts[group[3]] :]
            d = values[k, circuit.leaf_starts[group[4]] :]
            out, leaf = scores[group[0] + k, start:], masks.leaf_numbers
            for i in range(row_count):
                out[i] += (a[leaf[0, i]] + b[leaf[1, i]]) + (c[leaf[2, i]] + d[leaf[3, i]])


@kernel
def add_circuit_grid_deltas(
    circuit: BooleanCircuit,
    all_trees: Subcircuit,
    first_score: Array,
    values: Array,
    is_replaced: Array,
    grid_bins: Array,
    first_point: int,
    bins: Array,
    first_row: int,
    grid_masks: Masks,
    masks: Masks,
    deltas: Array,
) -> None:
    """Add each score's change from the previous grid point to `deltas` (scores × grid × rows).

    `is_replaced` marks the splits that read `grid_bins`. A tree is evaluated again only at the
    points where one of those changes direction. The grid has at most `BLOCK_ROWS` points.
    """
    point_count, row_count = deltas.shape[1:]
    evaluate_splits(circuit, all_trees, grid_bins, first_point, point_count, grid_masks)
    for start in range(0, row_count, BLOCK_ROWS):
        block_size = min(BLOCK_ROWS, row_count - start)
        evaluate_splits(circuit, all_trees, bins, first_row + start, block_size, masks)
        for tree in range(len(first_score)):
            splits = circuit.gates[circuit.gate_starts[tree] : circuit.gate_starts[tree + 1], 0]
            buffer = 0
            for word in range(-(-point_count // LANES)):
                changes = _find_changes(splits, is_replaced, grid_masks.splits, word)
                changes &= create_lane_mask(point_count - word * LANES)
                while changes:
                    lane, buffer = find_lowest_bit(changes), 1 - buffer
                    changes &= changes - 1
                    for split in splits:
                        if is_replaced[split]:
                            is_left = grid_masks.splits[split, word] >> lane & 1
                            store_vector(masks.splits[split], 0, -is_left)
                    point = word * LANES + lane
                    new, old = masks.leaf_numbers[buffer], masks.leaf_numbers[1 - buffer]
                    find_leaves(circuit, tree, masks, new)
                    for k in range(len(values)):
                        leaves = values[k, circuit.leaf_starts[tree] :]
                        out = deltas[first_score[tree] + k, point, start:]
                        for row in range(block_size):
                            out[row] += leaves[new[row]] - (leaves[old[row]] if point else 0.0)


@helper
def _find_changes(splits: Array, is_replaced: Array, grid_splits: Array, word: int) -> int:
    """Return the mask of 64 grid points at which a replaced split differs from the point before."""
    changes = to_int64(word == 0)  # the first point always counts
    for split in splits:
        if is_replaced[split]:
            left = grid_splits[split, word]
            changes |= left ^ (left << 1 | grid_splits[split, max(word - 1, 0)] >> 63 & 1)
    return changes


@helper
def evaluate_splits(
    circuit: BooleanCircuit, subset: Subcircuit, bins: Array, start: int, count: int, masks: Masks
) -> None:
    """Fill `masks.cuts` and `masks.splits` of `subset`, for `count` rows from row `start`."""
    for column in subset.dense_columns:
        _fill_dense_cuts(circuit, column, bins[column, start:], -(-count // LANES), masks.cuts)
    for cut in subset.cuts:
        offset, limit = to_int64(circuit.cuts[cut, 0]) * bins.shape[1] + start, circuit.cuts[cut, 1]
        for word in range(-(-count // LANES)):
            masks.cuts[cut, word] = compare_le(load_vector(bins, offset + word * LANES), limit)
    for split in subset.splits:
        terms = circuit.terms[circuit.term_starts[split] : circuit.term_starts[split + 1]]
        _store_xor(masks.cuts, terms, masks.splits[split])


@helper
def _fill_dense_cuts(
    circuit: BooleanCircuit, column: int, bins: Array, word_count: int, cuts: Array
) -> None:
    """Fill a column's `cuts`. Rows above its last limit overwrite the next column's first cut."""
    first, end = circuit.cut_starts[column], circuit.cut_starts[column + 1]
    first_cuts = circuit.first_cuts[circuit.bin_starts[column] :]
    for cut in range(first, end):
        store_vector(cuts, cut * WORDS, 0)
    for lane in range(LANES):  # consecutive writes go to different words, so none waits for another
        for word in range(word_count):
            cuts[first_cuts[bins[np.uint64(word * LANES + lane)]], word] |= 1 << lane
    rows = fill_lanes(0, 0)
    for cut in range(first, end):
        rows |= load_vector(cuts, cut * WORDS)
        store_vector(cuts, cut * WORDS, rows)


@helper
def _store_xor(masks: Array, indices: Array, out: Array) -> None:
    result = fill_lanes(0, 0)
    for i in indices:
        result = result ^ load_vector(masks, to_int64(i) * WORDS)
    store_vector(out, 0, result)


@helper
def find_leaves(circuit: BooleanCircuit, tree: int, masks: Masks, out: Array) -> None:
    """Write each row's leaf number in `tree` to `out`; zeros if `tree` is -1."""
    bit_count = 0
    if tree >= 0:
        store_vector(masks.nodes, 0, -1)
        for gate in circuit.gates[circuit.gate_starts[tree] : circuit.gate_starts[tree + 1]]:
            offset = to_int64(gate[1]) * WORDS
            parent = load_vector(masks.nodes, offset)
            left = parent & load_vector(masks.splits, to_int64(gate[0]) * WORDS)
            store_vector(masks.nodes, offset + WORDS, left)
            store_vector(masks.nodes, to_int64(gate[2]) * WORDS, parent ^ left)
        starts = circuit.flip_starts[tree * LEAF_BITS :]
        while bit_count < LEAF_BITS and starts[bit_count] < starts[bit_count + 1]:
            flips = circuit.flips[starts[bit_count] : starts[bit_count + 1]]
            _store_xor(masks.nodes, flips, masks.leaf_bits[bit_count])
            bit_count += 1
    for word in range(WORDS):
        numbers = fill_lanes(0, np.uint8(0))
        for bit in range(bit_count):
            numbers += fill_lanes(masks.leaf_bits[bit, word], np.uint8(1 << bit))
        store_vector(out, word * LANES, numbers)
