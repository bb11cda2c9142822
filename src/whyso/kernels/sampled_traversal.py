"""Interventional TreeSHAP for trees of any depth, against a sample of the reference for each tree.

A *pair* is an explained row and a reference row. Where they diverge on an undecided player, the
pair *forks*: it visits one child with the player kept, and the other with the player replaced. Each
leaf that a pair reaches is a `leaf_game`.

One depth-first traversal serves a block of thousands of pairs. Each node filters its list of pairs
into those of its children, so the work is in long loops with no branch that depends on a pair. A
pair has a *cell* for each player, with the explained row's bin and the reference row's. Deciding
the player copies one over the other, so that the pair cannot fork on it again. A player with
several columns, category sets or combinations is *indirect*: its cells hold the roles `KEPT` and
`REPLACED` in place of bins.

A leaf does not loop over its players. It adds its weighted value to two running totals for each
pair, one for kept players and one for replaced ones. A fork credits its player with the growth of
the first total while it is kept, and of the second while it is replaced.

The reference is shuffled once. For each tree, an explained row reads consecutive rows of it from a
random offset, which samples without replacement and lets errors cancel between trees. The variance
within each *window* of up to 64 of those rows gives the standard errors.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.accumulator import get_slot
from whyso.kernels.combinations import Combinations, get_hash_table, get_part_range, lookup_bin
from whyso.kernels.compiling import create_record_dtype, helper, kernel, to_int64
from whyso.kernels.index_lists import GROUP_SIZE, append_selected, compare_gathered
from whyso.kernels.leaf_game import BOTH_KEPT, KEPT, REPLACED
from whyso.kernels.nodes import PackedForest
from whyso.kernels.splits import BinnedRows, is_left
from whyso.kernels.vectors import (
    FLOAT_LANES,
    LANES,
    fill_lanes,
    load_vector,
    store_vector,
    sum_lanes,
)

MAX_BLOCK_PAIRS = 2**14  # twice a pair's index must fit in a uint16
MAX_BLOCK_VALUES = 2**18  # pairs × slots, and a quarter of pairs × levels; they should stay cached
INDIRECT = -1
ESTIMATE, VARIANCE, COVARIANCE = range(3)

# A split, or a part of a combination, on the current path. Its right child is `node`, from the part
# of index `part` on. `right_count` pairs go there; it is -1 once they have.
FRAME = create_record_dtype("node", "part", "right_count", "player", "fork_count", "credit_index")
# `size` reference rows from `start`, for the explained `row`. Its first pair is `first_pair`.
WINDOW = create_record_dtype("row", "start", "size", "first_pair")


class ShuffledReference(NamedTuple):
    """Its first 64 rows are repeated after the last one, so that a window can wrap around."""

    rows: BinnedRows
    weights: Array  # their mean is 1
    row_count: int  # without the repeated rows


class Game(NamedTuple):
    forest: PackedForest
    combinations: Combinations
    player_columns: Array  # each player's bin column, or INDIRECT
    values: Array  # for each node
    weights: Array  # `compute_shapley_weights`, with the role as the last axis
    interactions: bool
    rows: BinnedRows
    reference: ShuffledReference


class Workspace(NamedTuple):
    """An axis of *roles* has two items for each pair: at 2 × pair + `KEPT`, and + `REPLACED`."""

    stack: Array  # of FRAME
    windows: Array  # of WINDOW
    lists: Array  # of 2 × pair: the root's, then for each level its right child's and its forks'
    saved_cells: Array  # levels × forks: the item of its cell that each fork has overwritten
    cells: Array  # (players + 1) × roles; the last is scratch, with 1 for a role that goes left
    is_loaded: Array  # for each player, whether its cells hold this block's pairs
    sources: Array  # roles: the index of the explained row, and of the reference row
    role_counts: Array  # roles: the number of players
    totals: Array  # roles
    decisions: Array  # pairs × forks, for interactions: 2 × player + role
    credits: Array  # active slots × pairs; a slot is active once the block has credited it
    credit_indices: Array  # for each slot, its index in `credits`, or -1
    active_slots: Array  # the inverse of `credit_indices`
    active_count: Array  # one item
    pair_sums: Array  # for each pair of a window, its weighted sum over all slots


def allocate_workspace(game: Game, max_forks: int, slot_count: int, max_pairs: int) -> Workspace:
    """Return the working arrays for blocks of at most about `max_pairs` pairs."""
    limit = min(max_pairs, MAX_BLOCK_PAIRS, MAX_BLOCK_VALUES // max(slot_count, max_forks // 4))
    pair_count = LANES * (limit // LANES + 1) + FLOAT_LANES  # not a power of two: cache conflicts
    player_count = len(game.player_columns)
    return Workspace(
        np.empty(max_forks + 1, FRAME),
        np.empty(pair_count // FLOAT_LANES, WINDOW),
        np.zeros((2 * max_forks + 3, pair_count + GROUP_SIZE), np.uint16),
        np.empty((max_forks + 1, pair_count), np.uint16),
        np.empty((player_count + 1, 2 * pair_count), np.uint16),
        np.empty(player_count, np.bool_),
        np.empty(2 * pair_count, np.uint32),
        np.zeros(2 * pair_count, np.uint32),
        np.empty(2 * pair_count),
        np.empty((pair_count, game.weights.shape[1] if game.interactions else 0), np.int32),
        np.zeros((slot_count, pair_count)),
        np.full(slot_count, -1),
        np.empty(slot_count, np.int64),
        np.zeros(1, np.int64),
        np.empty(LANES),
    )


@kernel
def add_sampled_values(
    game: Game,
    trees: Array,
    sample_sizes: Array,
    first_row: int,
    seeds: Array,
    work: Workspace,
    out: Array,
) -> None:
    """Add estimates, variances, and covariances with the row's sum to `out` (3 × rows × slots).

    `sample_sizes` has the number of reference rows for each of `trees`, and `seeds` a seed for each
    row.
    """
    reference_size = game.reference.row_count
    for i in range(len(trees)):
        sample_size, row_windows = sample_sizes[i], -(-sample_sizes[i] // LANES)
        stride = FLOAT_LANES * -(-sample_size // (row_windows * FLOAT_LANES))
        window_count = out.shape[1] * row_windows
        block_count = -(-window_count // (work.credits.shape[1] // stride))
        block_windows, start = -(-window_count // block_count), 0
        for first in range(0, window_count, block_windows):
            windows = work.windows[: min(block_windows, window_count - first)]
            for k in range(len(windows)):
                window, (row, index) = windows[k], divmod(first + k, row_windows)
                if index == 0:
                    start = _draw_integer(reference_size, seeds[first_row + row], trees[i])
                window.row, window.start, window.first_pair = first_row + row, start, k * stride
                window.size = (sample_size + index) // row_windows
                start = (start + window.size) % reference_size
            _traverse_tree(game, game.forest.tree_starts[trees[i]], windows, work)
            for window in windows:
                _reduce_window(game.reference, window, sample_size, work, out, first_row)
            for slot in work.active_slots[: work.active_count[0]]:
                work.credit_indices[slot] = -1
            work.active_count[0] = 0


@helper
def _draw_integer(limit: int, seed: int, stream: int) -> int:
    """Return a pseudorandom integer below `limit`: SplitMix64's output number `stream`."""
    z = np.uint64(seed) + np.uint64(stream + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return to_int64((z ^ (z >> np.uint64(31))) % np.uint64(limit))


@helper
def _traverse_tree(game: Game, root: int, windows: Array, work: Workspace) -> None:
    """Add one tree's Shapley values to `work.credits`, for the pairs of `windows`.

    The current node's list is the first `count` items of `work.lists[list_index]`.
    """
    nodes, combinations = game.forest.nodes, game.combinations
    index, part_index, depth, list_index, count = root, 0, 0, 0, _list_pairs(windows, work)
    while True:
        node = nodes[np.uint64(index)]
        while node.right and count:
            frame, pairs = work.stack[np.uint64(depth)], work.lists[np.uint64(list_index)][:count]
            player, rule = to_int64(node.player), to_int64(node.rule)
            left, frame.node, split = index + 1, node.right, (work.cells[-1], 1, 1)
            part = combinations.records[~player].first_part + part_index if player < 0 else 0
            is_part = player < 0 and part < combinations.records[~player].end_part
            if is_part:  # decide each player of a combination in turn, staying at this node
                player, left, frame.node = combinations.parts[part].player, index, index
            frame.player = player
            frame.part = part_index = part_index + 1 if is_part else 0
            if player >= 0 and not work.is_loaded[np.uint64(player)]:
                _load_cells(game, player, windows, work)
            if is_part:
                _evaluate_part(game, combinations.parts[part], pairs, work)
            elif player < 0:
                _evaluate_combination(game, node, pairs, work)
            elif game.player_columns[np.uint64(player)] == INDIRECT:
                _evaluate_split(game, node, pairs, work)
            else:
                split = work.cells[np.uint64(player)], rule & 1, rule >> 1
            count = _filter_pairs(split, list_index, count, depth, work)
            if frame.fork_count:
                _start_forks(split, depth, game.interactions, work)
            index, node, depth = left, nodes[np.uint64(left)], depth + 1

        value = game.values[np.uint64(index)]
        if value != 0:  # most leaves of a classification forest are 0
            pairs = work.lists[np.uint64(list_index)][:count]
            _add_leaf(value, game.weights, pairs, work)
            if game.interactions:
                _add_interactions(value, game.weights, pairs, work)

        while depth and work.stack[np.uint64(depth - 1)].right_count < 0:
            depth -= 1
            if work.stack[np.uint64(depth)].fork_count:
                _finish_forks(depth, work)
        if depth == 0:
            return
        frame = work.stack[np.uint64(depth - 1)]
        if frame.fork_count:
            _switch_forks(depth - 1, game.interactions, work)
        index, part_index = frame.node, frame.part
        list_index, count, frame.right_count = 2 * depth - 1, frame.right_count, -1


@helper
def _list_pairs(windows: Array, work: Workspace) -> int:
    """Write the pairs of `windows` to the root's list, reset their state and return their count."""
    count = 0
    for window in windows:
        for i in range(window.size):
            pair = np.uint32(2 * (window.first_pair + i))
            work.lists[0, np.uint64(count + i)] = pair
            work.sources[pair + KEPT], work.sources[pair + REPLACED] = window.row, window.start + i
            work.totals[pair + KEPT] = work.totals[pair + REPLACED] = 0.0
        count += window.size
    for player in range(len(work.is_loaded)):
        work.is_loaded[player] = False
    return count


@helper
def _load_cells(game: Game, player: int, windows: Array, work: Workspace) -> None:
    work.is_loaded[player], column = True, game.player_columns[player]
    for window in windows:
        cells = work.cells[player, 2 * window.first_pair :]
        if column == INDIRECT:
            for i in range(window.size):
                cells[2 * i + KEPT], cells[2 * i + REPLACED] = KEPT, REPLACED
        else:
            row_bin = game.rows.bins[column, window.row]
            reference_bins = game.reference.rows.bins[column, window.start :]
            for i in range(window.size):
                cells[2 * i + KEPT], cells[2 * i + REPLACED] = row_bin, reference_bins[i]


@helper
def _evaluate_split(game: Game, node: Any, pairs: Array, work: Workspace) -> None:
    """Write whether each role of an indirect player goes left to the scratch cells of `pairs`."""
    goes_left, cells, rule = work.cells[-1], work.cells[node.player], to_int64(node.rule)
    row_bins, reference_bins = game.rows.bins[node.column], game.reference.rows.bins[node.column]
    for pair in pairs:
        kept = is_left(rule, game.forest.bitsets, row_bins[work.sources[pair + KEPT]])
        replaced = is_left(rule, game.forest.bitsets, reference_bins[work.sources[pair + REPLACED]])
        flags = kept << KEPT | replaced << REPLACED
        goes_left[pair + KEPT] = flags >> cells[pair + KEPT] & 1
        goes_left[pair + REPLACED] = flags >> cells[pair + REPLACED] & 1


@helper
def _evaluate_part(game: Game, part: Any, pairs: Array, work: Workspace) -> None:
    """Like `_evaluate_split`, but all of `pairs` go left, and fork if their codes differ."""
    goes_left, cells = work.cells[-1], work.cells[part.player]
    row_codes = game.rows.codes[part.code_column]
    reference_codes = game.reference.rows.codes[part.code_column]
    for pair in pairs:
        code = row_codes[work.sources[pair + KEPT]]
        is_equal = code == reference_codes[work.sources[pair + REPLACED]]
        goes_left[pair + KEPT] = True
        goes_left[pair + REPLACED] = is_equal | (cells[pair + KEPT] == cells[pair + REPLACED])


@helper
def _evaluate_combination(game: Game, node: Any, pairs: Array, work: Workspace) -> None:
    """Like `_evaluate_split`, once each part of a combination is decided or has equal codes."""
    goes_left, combinations, index = work.cells[-1], game.combinations, ~to_int64(node.player)
    parts = combinations.parts[get_part_range(combinations, index)]
    table = get_hash_table(combinations, index)
    for pair in pairs:
        key = 0
        for part in parts:
            code = game.rows.codes[part.code_column, work.sources[pair + KEPT]]
            other = game.reference.rows.codes[part.code_column, work.sources[pair + REPLACED]]
            key += part.multiplier * (code + work.cells[part.player, pair + KEPT] * (other - code))
        bin_ = lookup_bin(combinations.buckets, table, key)
        goes_left[pair + KEPT] = is_left(to_int64(node.rule), game.forest.bitsets, bin_)
        goes_left[pair + REPLACED] = goes_left[pair + KEPT]


@helper
def _filter_pairs(split: Any, list_index: int, count: int, depth: int, work: Workspace) -> int:
    """Filter a list in place to the pairs that go left, and return their count.

    `split` holds cells, and the first and last bin that go left. The pairs that go right, and those
    that go both ways, are written to the lists of `depth`.
    """
    (cells, first_bin, last_bin), lists = split, work.lists
    start, right_start = list_index * lists.shape[1], (2 * depth + 1) * lists.shape[1]
    fork_start = right_start + lists.shape[1]
    left_end, right_end, fork_end = start, right_start, fork_start
    for offset in range(start, start + count, GROUP_SIZE):
        kept, replaced = compare_gathered(cells, lists, offset, first_bin, last_bin)
        lanes = (1 << min(start + count - offset, GROUP_SIZE)) - 1
        right_end = append_selected(lists, offset, ~(kept & replaced) & lanes, right_end)
        fork_end = append_selected(lists, offset, (kept ^ replaced) & lanes, fork_end)
        left_end = append_selected(lists, offset, (kept | replaced) & lanes, left_end)
    frame = work.stack[np.uint64(depth)]
    frame.right_count, frame.fork_count = right_end - right_start, fork_end - fork_start
    return left_end - start


@helper
def _activate_slot(slot: int, work: Workspace) -> int:
    """Return the index of `slot` in `work.credits`, assigning the next one if it has none."""
    if work.credit_indices[slot] < 0:
        work.credit_indices[slot] = work.active_count[0]
        work.active_slots[work.active_count[0]] = slot
        work.active_count[0] += 1
    return work.credit_indices[slot]


@helper
def _start_forks(split: Any, depth: int, interactions: bool, work: Workspace) -> None:
    """Give each fork's player the role that goes left, and add that role to the fork's item."""
    frame, saved = work.stack[np.uint64(depth)], work.saved_cells[np.uint64(depth)]
    forks = work.lists[np.uint64(2 * depth + 2)]
    frame.credit_index = _activate_slot(get_slot(frame.player, frame.player, interactions), work)
    cells, credits = (
        work.cells[np.uint64(frame.player)],
        work.credits[np.uint64(frame.credit_index)],
    )
    split_cells, first_bin, last_bin = split
    for i in range(frame.fork_count):
        role = forks[i] + (
            np.uint16(split_cells[forks[i] + KEPT] - first_bin) > np.uint16(last_bin - first_bin)
        )
        forks[i], saved[i] = role, cells[role ^ 1]
        cells[role ^ 1] = cells[role]
        work.role_counts[role] += 1
        credits[role >> 1] -= work.totals[role]
    if interactions:
        for role in forks[: frame.fork_count]:
            last = np.uint32(work.role_counts[role] + work.role_counts[role ^ 1] - 1)
            work.decisions[role >> 1, last] = 2 * frame.player + (role & 1)


@helper
def _switch_forks(depth: int, interactions: bool, work: Workspace) -> None:
    """Give each fork's player the role that goes right."""
    frame, saved = work.stack[np.uint64(depth)], work.saved_cells[np.uint64(depth)]
    forks = work.lists[np.uint64(2 * depth + 2)]
    cells, credits = (
        work.cells[np.uint64(frame.player)],
        work.credits[np.uint64(frame.credit_index)],
    )
    for i in range(frame.fork_count):
        role, cell = forks[i], saved[i]
        saved[i] = cells[role]
        cells[role] = cells[role ^ 1] = cell
        work.role_counts[role] -= 1
        work.role_counts[role ^ 1] += 1
        credits[role >> 1] += work.totals[role] - work.totals[role ^ 1]
    if interactions:
        for role in forks[: frame.fork_count]:
            last = np.uint32(work.role_counts[role] + work.role_counts[role ^ 1] - 1)
            work.decisions[role >> 1, last] ^= 1


@helper
def _finish_forks(depth: int, work: Workspace) -> None:
    """Make each fork's player undecided again."""
    frame, saved = work.stack[np.uint64(depth)], work.saved_cells[np.uint64(depth)]
    forks = work.lists[np.uint64(2 * depth + 2)]
    cells, credits = (
        work.cells[np.uint64(frame.player)],
        work.credits[np.uint64(frame.credit_index)],
    )
    for i in range(frame.fork_count):
        role = forks[i]
        cells[role] = saved[i]
        work.role_counts[role ^ 1] -= 1
        credits[role >> 1] += work.totals[role ^ 1]


@helper
def _add_leaf(value: float, weights: Array, pairs: Array, work: Workspace) -> None:
    """Add a leaf's value, times the Shapley weights, to the running totals of `pairs`."""
    for pair in pairs:
        kept, replaced = work.role_counts[pair + KEPT], work.role_counts[pair + REPLACED]
        work.totals[pair + KEPT] += value * weights[replaced, kept, KEPT]
        work.totals[pair + REPLACED] += value * weights[replaced, kept, REPLACED]


@helper
def _add_interactions(value: float, weights: Array, pairs: Array, work: Workspace) -> None:
    """Credit a leaf's interaction values to each two players that one of `pairs` has decided."""
    for pair in pairs:
        kept, replaced = work.role_counts[pair + KEPT], work.role_counts[pair + REPLACED]
        decisions = work.decisions[pair >> 1]
        for i in range(to_int64(kept + replaced)):
            for k in range(i):
                role = BOTH_KEPT + (decisions[i] & 1) + (decisions[k] & 1)
                index = _activate_slot(get_slot(decisions[i] >> 1, decisions[k] >> 1, True), work)
                work.credits[index, pair >> 1] += value * weights[replaced, kept, role]


@helper
def _reduce_window(
    reference: ShuffledReference,
    window: Any,
    sample_size: int,
    work: Workspace,
    out: Array,
    first_row: int,
) -> None:
    """Add the moments of a window's credits to `out`, and reset those credits."""
    size, row, first_pair = window.size, window.row - first_row, window.first_pair
    offsets, active_count = range(0, size, FLOAT_LANES), work.active_count[0]
    mean_sum = 0.0
    for offset in offsets:
        pair_sums = fill_lanes(0, 0.0)
        for index in range(active_count):
            pair_sums += load_vector(work.credits[index], first_pair + offset)
        pair_sums = pair_sums * load_vector(reference.weights, window.start + offset)
        store_vector(work.pair_sums, offset, pair_sums)
        mean_sum += sum_lanes(pair_sums) / size

    # The first factor is the finite population correction: the whole reference leaves no error.
    scale = (1 - sample_size / reference.row_count) * size / max(size - 1, 1) / sample_size**2
    for index in range(active_count):
        sums = squares = products = fill_lanes(0, 0.0)
        for offset in offsets:
            weights = load_vector(reference.weights, window.start + offset)
            credit = load_vector(work.credits[index], first_pair + offset) * weights
            sums += credit
            squares += credit * credit
            products += credit * load_vector(work.pair_sums, offset)
            store_vector(work.credits[index], first_pair + offset, 0.0)
        slot, total = work.active_slots[index], sum_lanes(sums)
        out[ESTIMATE, row, slot] += total / sample_size
        out[VARIANCE, row, slot] += scale * max(sum_lanes(squares) - total**2 / size, 0.0)
        out[COVARIANCE, row, slot] += scale * (sum_lanes(products) - total * mean_sum)
