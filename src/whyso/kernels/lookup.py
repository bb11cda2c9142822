"""Sums of lookup tables of one or two binned columns.

`bins` is binnings × rows, uint32. The entries of all tables are in one flat array, and a `TABLE`
record locates a table: its entry for a row is at `start + bins[first] * stride + bins[second]`. A
table of one column has a `second` of -1, and its entry is at `start + bins[first]`.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.kernels.compiling import create_record_dtype, kernel

TABLE = create_record_dtype("start", "first", "second", "stride")
BLOCK_ROWS = 1024  # so that a block of every column stays in the processor's cache


def build_search_tree(cuts: Floats) -> Floats:
    """Return sorted `cuts` as a complete binary tree, padded with NaN.

    The root is at index 1, and the children of node `i` are at `2 i` and `2 i + 1`.
    """
    depth = len(cuts).bit_length()
    padded = np.full(2**depth, np.nan)
    padded[1 : len(cuts) + 1] = cuts
    levels = [padded[2**height :: 2 ** (height + 1)] for height in reversed(range(depth))]
    return np.concatenate([[np.nan], *levels])


@kernel
def fill_interval_bins(values: Array, tree: Array, missing_bin: int, out: Array) -> None:
    """Write the number of cuts in `tree` that are at most each value, or `missing_bin` for NaN.

    The searches of a block advance together, without branches, so that their loads overlap.
    """
    for start in range(0, len(values), BLOCK_ROWS):
        block, nodes = values[start : start + BLOCK_ROWS], out[start : start + BLOCK_ROWS]
        for row in range(len(block)):
            nodes[row] = 1
        level_size = 1
        while level_size < len(tree):
            for row in range(len(block)):
                node = nodes[row]
                nodes[row] = np.uint32(2) * node + np.uint32(tree[node] <= block[row])
            level_size *= 2
        for row in range(len(block)):
            nodes[row] = missing_bin if np.isnan(block[row]) else nodes[row] - level_size


@kernel
def add_entries(
    bins: Array, tables: Array, entries: Array, slots: Array, first_row: int, out: Array
) -> None:
    """Add each table's entries to `out` (slots × rows), from its column `first_row` on.

    `slots` (tables × 2) has the slots of `out` that a table adds to. The second may be -1, and is
    ignored for a table of one column.
    """
    for start in range(0, bins.shape[1], BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, bins.shape[1])
        for index, table in enumerate(tables):
            values, stride = entries[table.start :], np.uint64(table.stride)
            first, sums = bins[table.first][start:stop], out[slots[index, 0]][first_row + start :]
            if table.second < 0:
                for row in range(len(first)):
                    sums[row] += values[first[row]]
                continue
            second = bins[table.second][start:stop]
            if slots[index, 1] < 0:
                for row in range(len(first)):
                    sums[row] += values[first[row] * stride + second[row]]
                continue
            other_sums = out[slots[index, 1]][first_row + start :]
            for row in range(len(first)):
                value = values[first[row] * stride + second[row]]
                sums[row] += value
                other_sums[row] += value


@kernel
def add_weights(bins: Array, tables: Array, weights: Array, out: Array) -> None:
    """Add each row's weight to its entry of each table, in the flat array `out`."""
    for table in tables:
        sums, first, stride = out[table.start :], bins[table.first], np.uint64(table.stride)
        if table.second < 0:
            for row in range(len(weights)):
                sums[first[row]] += weights[row]
        else:
            second = bins[table.second]
            for row in range(len(weights)):
                sums[first[row] * stride + second[row]] += weights[row]


@kernel
def add_pair_scores(
    row_indices: Array,
    reference_indices: Array,
    permutations: Array,
    starts: Array,
    row_bins: Array,
    reference_bins: Array,
    tables: Array,
    table_players: Array,
    entries: Array,
    ranks: Array,
    changes: Array,
    out: Array,
) -> None:
    """Add the changes of two-column tables to the coalitions of `kernels.permutation_games`.

    `out` (2 × coalitions) gains each forward coalition's change from the reference row, and each
    reverse one's from the explained row. Here the bins are rows × binnings. `table_players` is
    tables × 2, uint32. `ranks` (players) and `changes` (players × 2) are working arrays.
    """
    for game in range(len(row_indices)):
        count = starts[game + 1] - starts[game]
        if count == 0:
            continue
        bins, other_bins = row_bins[row_indices[game]], reference_bins[reference_indices[game]]
        for player in range(len(ranks)):
            ranks[player] = count  # after every proper coalition
        for rank in range(count):
            ranks[permutations[game, rank]] = rank
        for player in range(len(ranks)):
            changes[player, 0] = changes[player, 1] = 0.0
        for index in range(len(tables)):
            table = tables[index]
            first, second = np.uint64(table.first), np.uint64(table.second)
            start, stride = np.uint64(table.start), np.uint64(table.stride)
            own_row, other_row = start + bins[first] * stride, start + other_bins[first] * stride
            own, own_first = entries[own_row + bins[second]], entries[own_row + other_bins[second]]
            own_second = entries[other_row + bins[second]]
            other = entries[other_row + other_bins[second]]
            player, second_player = table_players[index, 0], table_players[index, 1]
            # A player's change is its mean over both orders, plus or minus half the interaction.
            total, difference = own - other, own_first - own_second
            sign = 2.0 * (ranks[player] > ranks[second_player]) - 1.0
            interaction = sign * (own + other - own_first - own_second)
            changes[player, 0] += total + difference
            changes[player, 1] += interaction
            changes[second_player, 0] += total - difference
            changes[second_player, 1] -= interaction
        means = interactions = 0.0
        for rank in range(count):
            means += changes[permutations[game, rank], 0] / 2
            interactions += changes[permutations[game, rank], 1] / 2
            out[0, starts[game] + rank] += interactions + means
            out[1, starts[game] + rank] += interactions - means
