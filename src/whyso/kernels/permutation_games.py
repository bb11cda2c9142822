"""Sampled games between an explained row and a reference row, each with an antithetic permutation.

A game's *size* is the number of players on which its two rows differ. Its forward coalition `k`
takes the first `k` players of the permutation from the explained row, and the reverse coalition `k`
takes all the others. Only the `size - 1` proper coalitions of each direction are stored: those of
game `g` begin at `starts[g]`.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@helper
def _draw_uniform(state: int) -> float:
    """Return the number in [0, 1) that SplitMix64 generates from a uint64 `state`."""
    bits = (state ^ state >> np.uint64(30)) * _MULTIPLIERS[0]
    bits = (bits ^ bits >> np.uint64(27)) * _MULTIPLIERS[1]
    return to_int64((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@kernel
def draw_games(
    seeds: Array,
    row_codes: Array,
    reference_codes: Array,
    cumulative_weights: Array,
    cell_starts: Array,
    reference_indices: Array,
    permutations: Array,
    sizes: Array,
) -> None:
    """Fill the last three arrays with two games for each row and each cell, in that order.

    The cells divide `cumulative_weights`, which ends in 1, into equal intervals. `cell_starts`
    (cells + 1) has the reference row at each boundary. Codes are rows × players.
    """
    cell_count, game = len(cell_starts) - 1, 0
    for row in range(len(seeds)):
        state, codes = seeds[row], row_codes[row]
        for draw in range(2 * cell_count):
            cell, state = draw // 2, state + _INCREMENT
            fraction, first, last = _draw_uniform(state), cell_starts[cell], cell_starts[cell + 1]
            quantile = (cell + fraction) / cell_count
            index = first + to_int64(fraction * (last - first))  # exact for equal weights
            while index < last and cumulative_weights[index] <= quantile:
                index += 1
            while index > first and cumulative_weights[index - 1] > quantile:
                index -= 1

            permutation, other_codes, size = permutations[game], reference_codes[index], 0
            for player in range(len(codes)):
                permutation[size] = player
                size += codes[player] != other_codes[player]
            for i in range(1, size):
                state += _INCREMENT
                j = to_int64(_draw_uniform(state) * (i + 1))
                permutation[i], permutation[j] = permutation[j], permutation[i]
            reference_indices[game], sizes[game] = index, size
            game += 1


@kernel
def fill_ranks(permutations: Array, sizes: Array, games: Array, ranks: Array) -> None:
    """Write each player's index in the permutation of `games[i]` to `ranks[player, i]`."""
    for i, game in enumerate(games):
        for rank in range(sizes[game]):
            ranks[permutations[game, rank], i] = rank


@kernel
def fill_additive_scores(
    row_indices: Array,
    reference_indices: Array,
    permutations: Array,
    starts: Array,
    row_terms: Array,
    reference_terms: Array,
    row_scores: Array,
    reference_scores: Array,
    out: Array,
) -> None:
    """Write one raw score of each coalition to `out` (2 × coalitions).

    The score is a constant plus a row's terms (rows × players).
    """
    for game in range(len(row_indices)):
        row, other = row_indices[game], reference_indices[game]
        terms, other_terms, change = row_terms[row], reference_terms[other], 0.0
        for coalition in range(starts[game], starts[game + 1]):
            player = permutations[game, coalition - starts[game]]
            change += terms[player] - other_terms[player]
            out[0, coalition] = reference_scores[other] + change
            out[1, coalition] = row_scores[row] - change


@kernel
def fill_marginals(
    permutations: Array,
    sizes: Array,
    starts: Array,
    weights: Array,
    differences: Array,
    totals: Array,
    out: Array,
) -> None:
    """Write each player's mean marginal contribution in the two directions, weighted, to `out`.

    `differences` (values × coalitions) is each forward coalition's value minus the reverse one's,
    and `totals` (values × games) the explained row's minus the reference row's. `out` (values ×
    games × players) must be zero.
    """
    for k in range(len(out)):
        for game in range(len(sizes)):
            previous, size, marginals = -totals[k, game], sizes[game], out[k, game]
            for rank in range(size):
                current = (
                    differences[k, starts[game] + rank] if rank < size - 1 else totals[k, game]
                )
                marginals[permutations[game, rank]] = (current - previous) * weights[game] / 2
                previous = current
