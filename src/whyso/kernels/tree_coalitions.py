"""Raw scores of small trees on every coalition of many games (see `permutation_games`).

Along a permutation, a split follows one of the game's rows before its player's rank, and the other
row from that rank on. So the coalitions that reach a node are an interval of steps, and a child's
interval is its parent's with one end clipped to that rank. The intervals of 64 games fill a vector.

A game reaches only a few leaves of a tree. Each adds its value at the start of its interval and
subtracts it at the end, and a cumulative sum then gives the scores. The cost does not grow with the
number of players.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, allocate_aligned_zeros
from whyso.kernels.bit_parallel import (
    BLOCK_ROWS,
    BooleanCircuit,
    Masks,
    Subcircuit,
    allocate_masks,
    evaluate_splits,
)
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.vectors import (
    LANES,
    compare_le,
    count_bits,
    fill_lanes,
    find_lowest_bit,
    load_vector,
    select_max,
    select_min,
    store_vector,
)

PAIR = 2 * LANES  # the length of two vectors
_LANES, _PAIR = np.uint64(LANES), np.uint64(PAIR)


class CoalitionTrees(NamedTuple):
    circuit: BooleanCircuit
    all_trees: Subcircuit
    first_score: Array  # of each tree
    values: Array  # width × leaves + 1
    leaf_nodes: Array  # each leaf's node, counted from its root
    split_players: Array


class CoalitionSample(NamedTuple):
    """Games, on each array's last axis. `ranks` and `counts` have one type, and are padded."""

    row_bins: Array
    reference_bins: Array
    ranks: Array  # of each player in the permutation; `no_rank` if it is not in the game
    no_rank: int  # all bits of that type
    counts: Array  # of forward coalitions
    starts: Array  # games + 1: the index of the first forward coalition


class CoalitionBuffers(NamedTuple):
    row_masks: Masks
    reference_masks: Masks
    directions: Array  # splits × the reference row and the explained row × LANES; all bits if left
    intervals: Array  # flat: nodes × the first step and the one after the last × LANES
    events: Array  # 2 × (leaves × LANES + 1), int64; all zero between calls
    deltas: Array  # scores × ((steps + 1) × LANES); all zero between calls


def allocate_buffers(circuit: BooleanCircuit, ranks: Array, score_count: int) -> CoalitionBuffers:
    """Return the working arrays for a sample that has these `ranks` (players + 1 × games)."""
    split_count, leaf_count = len(circuit.term_starts) - 1, int(np.diff(circuit.leaf_starts).max())
    return CoalitionBuffers(
        allocate_masks(circuit),
        allocate_masks(circuit),
        allocate_aligned_zeros(split_count * PAIR, ranks.dtype).reshape(-1, 2, LANES),
        allocate_aligned_zeros(2 * leaf_count * PAIR, ranks.dtype),
        np.zeros((2, leaf_count * LANES + 1), np.int64),
        np.zeros((score_count, len(ranks) * LANES)),
    )


@kernel
def add_coalition_scores(
    trees: CoalitionTrees, sample: CoalitionSample, buffers: CoalitionBuffers, out: Array
) -> None:
    """Add the scores of all forward coalitions, and then all reverse ones, to `out`."""
    row_masks, reference_masks, directions, intervals, events, deltas = buffers
    circuit, all_trees, game_count = trees.circuit, trees.all_trees, len(sample.starts) - 1
    for first_game in range(0, game_count, LANES):
        word = first_game % BLOCK_ROWS // LANES
        inputs = (sample.reference_bins, reference_masks), (sample.row_bins, row_masks)
        for side, (bins, masks) in enumerate(inputs):
            if word == 0:
                count = min(BLOCK_ROWS, game_count - first_game)
                evaluate_splits(circuit, all_trees, bins, first_game, count, masks)
            for split in range(len(directions)):
                is_left = fill_lanes(masks.splits[split, word], sample.no_rank)
                store_vector(directions, split * PAIR + side * LANES, is_left)
        store_vector(intervals, 0, 0)
        store_vector(intervals, LANES, load_vector(sample.counts, first_game))
        for side in range(2):
            for tree in range(len(trees.first_score)):
                _fill_intervals(trees, tree, sample, first_game, side, directions, intervals)
                _add_leaf_deltas(trees, tree, intervals, events, deltas)
            for k in range(len(out)):
                target = out[k, side * (out.shape[1] // 2) :]
                for lane in range(min(LANES, game_count - first_game)):
                    start, total = sample.starts[first_game + lane], 0.0
                    step_count = sample.starts[first_game + lane + 1] - start
                    for step in range(step_count):
                        total += deltas[k, step * LANES + lane]
                        target[start + step] += total
                        deltas[k, step * LANES + lane] = 0.0
                    deltas[k, step_count * LANES + lane] = 0.0


@helper
def _fill_intervals(
    trees: CoalitionTrees,
    tree: int,
    sample: CoalitionSample,
    first_game: int,
    side: int,
    directions: Array,
    intervals: Array,
) -> None:
    """Fill the intervals of a tree's nodes. A split follows row `side` before its player's rank."""
    circuit = trees.circuit
    for gate in circuit.gates[circuit.gate_starts[tree] : circuit.gate_starts[tree + 1]]:
        split, parent, right = to_int64(gate[0]), to_int64(gate[1]) * PAIR, to_int64(gate[2]) * PAIR
        offset = trees.split_players[gate[0]] * sample.ranks.shape[1] + first_game
        rank = load_vector(sample.ranks, offset)
        start, stop = load_vector(intervals, parent), load_vector(intervals, parent + LANES)
        right_start = rank & load_vector(directions, split * PAIR + side * LANES)
        is_left_after = load_vector(directions, split * PAIR + (1 - side) * LANES)
        right_stop = rank | is_left_after ^ sample.no_rank
        store_vector(intervals, parent + PAIR, select_max(start, rank ^ right_start))
        store_vector(intervals, parent + PAIR + LANES, select_min(stop, rank | is_left_after))
        store_vector(intervals, right, select_max(start, right_start))
        store_vector(intervals, right + LANES, select_min(stop, right_stop))


@helper
def _add_leaf_deltas(
    trees: CoalitionTrees, tree: int, intervals: Array, events: Array, deltas: Array
) -> None:
    """Add each leaf's values to `deltas` at the start of its intervals, and subtract at the end.

    One loop covers all leaves' intervals, since the end of a loop for each would be mispredicted.
    At the index of a leaf's first interval, `events` has the mask of its games and the increment
    of the leaf's number. Indices are unsigned, so that numba does not test them for wrapping.
    """
    first_leaf, last_leaf = trees.circuit.leaf_starts[tree], trees.circuit.leaf_starts[tree + 1]
    nodes, masks, increments = trees.leaf_nodes[first_leaf:last_leaf], events[0], events[1]
    for k in range(len(trees.values)):
        count = np.uint64(0)
        for node in nodes:
            offset = to_int64(node) * PAIR
            stops = load_vector(intervals, offset + LANES)
            games = ~compare_le(stops, load_vector(intervals, offset))
            masks[count] = games
            count += np.uint64(count_bits(games))
            increments[count] += 1
        out, values = deltas[trees.first_score[tree] + k], trees.values[k, first_leaf:]
        leaf, games = np.uint64(0), 0
        for event in range(count):
            games = games & games - 1 | masks[event]
            leaf += np.uint64(increments[event])
            masks[event] = increments[event] = 0
            lane = np.uint64(find_lowest_bit(games))
            index, value = nodes[leaf] * _PAIR + lane, values[leaf]
            start, stop = intervals[index], intervals[index + _LANES]
            out[start * _LANES + lane] += value
            out[stop * _LANES + lane] -= value
        increments[count] = 0
