"""Raw scores of small trees as a few columns of each row take a sequence of values, its *steps*.

This is the circuit of `bit_parallel`, evaluated incrementally. At each step, only the splits on the
replaced columns are evaluated again; then only the trees in which such a split changed for some row
of the block; and only the rows that reach another leaf are updated. If a block's rows have similar
values, and the steps are short, most trees are skipped.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, allocate_aligned_zeros
from whyso.kernels.bit_parallel import (
    BLOCK_ROWS,
    WORDS,
    BooleanCircuit,
    Masks,
    Subcircuit,
    allocate_masks,
    evaluate_splits,
    find_leaves,
)
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.vectors import LANES, compare_le, find_lowest_bit, load_vector, store_vector


class BinSource(NamedTuple):
    """At step s, entry i reads `bins[column, indices[s, i]]` for each of `columns`."""

    bins: Array
    indices: Array  # uint32
    columns: Array
    subcircuit: Subcircuit  # the splits on `columns` that are needed


class StepBuffers(NamedTuple):
    block_bins: Array  # bin columns × BLOCK_ROWS
    masks: Masks
    previous_masks: Masks  # `masks`, with the splits as they were before this step
    is_changed: Array  # for each split, whether this step changed it
    leaf_numbers: Array  # trees × BLOCK_ROWS, before this step
    has_leaf_numbers: Array  # for each tree


def allocate_buffers(circuit: BooleanCircuit, tree_count: int) -> StepBuffers:
    masks = allocate_masks(circuit)
    splits = allocate_aligned_zeros(masks.splits.size, np.int64).reshape(masks.splits.shape)
    return StepBuffers(
        np.empty((len(circuit.cut_starts) - 1, BLOCK_ROWS), np.uint16),
        masks,
        masks._replace(splits=splits),
        np.zeros(len(splits), bool),
        np.empty((tree_count, BLOCK_ROWS), np.uint8),
        np.empty(tree_count, bool),
    )


@kernel
def fill_step_scores(
    circuit: BooleanCircuit,
    trees: Array,
    first_score: Array,
    values: Array,
    original: BinSource,
    replacement: BinSource,
    first_entry: int,
    end_entry: int,
    buffers: StepBuffers,
    scores: Array,
) -> None:
    """Fill a range of entries of `scores` (scores × steps × entries), as `trees` change them.

    On entry, step 0 holds the scores of the `original` rows, whose source has a single step.
    """
    block_bins, masks, previous_masks, is_changed, leaf_numbers, has_leaf_numbers = buffers
    for start in range(first_entry, end_entry, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end_entry - start)
        for step in range(-1, scores.shape[1]):  # one loop for both sources compiles faster
            source = original if step < 0 else replacement
            _gather_block(source, source.indices[max(step, 0), start : start + count], block_bins)
            evaluate_splits(circuit, source.subcircuit, block_bins, 0, BLOCK_ROWS, masks)
            if step < 0:
                for i in range(len(trees)):
                    has_leaf_numbers[i] = False
            else:
                for score in scores:
                    before, after = score[max(step - 1, 0), start:], score[step, start:]
                    for i in range(count):
                        after[i] = before[i]
                for split in source.subcircuit.splits:
                    difference = 0
                    for word in range(WORDS):
                        difference |= masks.splits[split, word] ^ previous_masks.splits[split, word]
                    is_changed[split] = difference != 0
                for i, tree in enumerate(trees):
                    if not _has_changed_split(circuit, tree, is_changed):
                        continue
                    old, new = leaf_numbers[i], masks.leaf_numbers[0]
                    for is_new in range(to_int64(has_leaf_numbers[i]), 2):
                        side = masks if is_new else previous_masks
                        find_leaves(circuit, tree, side, new if is_new else old)
                    for k in range(len(values)):
                        out = scores[first_score[tree] + k, step, start:]
                        _add_changes(values[k, circuit.leaf_starts[tree] :], old, new, out)
                    for offset in range(0, BLOCK_ROWS, LANES):
                        store_vector(old, offset, load_vector(new, offset))
                    has_leaf_numbers[i] = True
            for split in source.subcircuit.splits:
                offset = split * WORDS
                store_vector(previous_masks.splits, offset, load_vector(masks.splits, offset))


@helper
def _gather_block(source: BinSource, indices: Array, block_bins: Array) -> None:
    """Copy the bins of rows `indices`. The rest of the block gets bin 0, so it never changes."""
    for column in source.columns:
        bins, out = source.bins[column], block_bins[column]
        for i in range(len(indices)):
            out[i] = bins[indices[i]]
        for i in range(len(indices), BLOCK_ROWS):
            out[i] = 0


@helper
def _has_changed_split(circuit: BooleanCircuit, tree: int, is_changed: Array) -> bool:
    has_changed = False
    for gate in circuit.gates[circuit.gate_starts[tree] : circuit.gate_starts[tree + 1]]:
        has_changed |= is_changed[gate[0]]
    return has_changed


@helper
def _add_changes(leaf_values: Array, old: Array, new: Array, out: Array) -> None:
    """Add the change in value to each row of `out` whose leaf number differs."""
    for offset in range(0, BLOCK_ROWS, LANES):
        changed = ~compare_le(load_vector(old, offset) ^ load_vector(new, offset), 0)
        while changed:
            row = np.uint64(offset + find_lowest_bit(changed))
            out[row] += leaf_values[new[row]] - leaf_values[old[row]]
            changed &= changed - 1
