"""The Shapley values of one leaf against the whole reference, for a leaf value of 1.

Every condition that the explained row fails makes its player *replaced* (see `leaf_game`). A
reference row contributes only if it passes all of those, and the players that it fails are *kept*.
So the values are a weighted sum over the reference's failure sets (see `table_counts`) that are
disjoint from the explained row's. There are two ways to compute it:

- `solve_by_scan` tests every failure set, 64 at once. It suits few rows or few sets.
- `solve_by_subset_sums` suits many rows. With a kept and b replaced players, each Shapley weight
  is a beta function: the integral over [0, 1] of tᵃ(1 − t)ᵇ, with the exponents lowered by up to 2.
  For each set A of players, let F[A] be the sum of weight × tᵃ over the failure sets within A, at
  eight Gauss–Legendre points. One subset-sum (zeta) transform gives F for all A. A row that passes
  exactly A then needs F[A], and for a player j in A the terms that contain j: F[A] − F[A − {j}].

Sets of players are bit masks over the leaf's conditions, and the slots of `out` number the players
in that order too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.kernels.accumulator import get_slot
from whyso.kernels.compiling import helper, to_int64
from whyso.kernels.leaf_game import BOTH_KEPT, BOTH_REPLACED, KEPT, MIXED, REPLACED
from whyso.kernels.splits import create_lane_mask
from whyso.kernels.table_counts import FailureCounts
from whyso.kernels.vectors import (
    FLOAT_LANES,
    LANES,
    compare_le,
    count_bits,
    fill_lanes,
    find_lowest_bit,
    load_vector,
    store_vector,
    sum_lanes,
)

MAX_SUBSET_PLAYERS = 2 * FLOAT_LANES  # n quadrature points are exact for 2n players
POWERS = BOTH_REPLACED + 1  # the index of the powers of t in `INTEGRANDS`


@helper
def solve_by_scan(
    counts: FailureCounts,
    leaf: int,
    player_count: int,
    replaced: int,
    weights: Array,
    interactions: bool,
    pair_sums: Array,
    out: Array,
) -> None:
    """Write the leaf's slots to `out`, for a row that fails the set `replaced`.

    `weights` comes from `compute_shapley_weights`. `pair_sums` is a working array, with a row for
    each player's `BOTH_KEPT` interactions and one more for the `MIXED` ones.
    """
    for offset in range(0, player_count, FLOAT_LANES):
        store_vector(out, offset, 0.0)
        for i in range(player_count + 1 if interactions else 0):
            store_vector(pair_sums[i], offset, 0.0)
    b, start, length = count_bits(replaced), counts.starts[leaf], counts.lengths[leaf]
    replaced_sum = both_replaced_sum = 0.0
    for block in range(start, start + length, LANES):
        disjoint = compare_le(load_vector(counts.failure_sets, block) & replaced, 0)
        disjoint &= create_lane_mask(start + length - block)
        while disjoint:
            index = np.uint64(block + find_lowest_bit(disjoint))
            disjoint &= disjoint - 1
            kept, fraction = to_int64(counts.failure_sets[index]), counts.fractions[index]
            a = count_bits(kept)
            replaced_sum += fraction * weights[REPLACED, b, a]
            _add_masked(out, player_count, kept, fraction * weights[KEPT, b, a])
            if interactions:
                both_replaced_sum += fraction * weights[BOTH_REPLACED, b, a]
                mixed_value = fraction * weights[MIXED, b, a]
                _add_masked(pair_sums[player_count], player_count, kept, mixed_value)
                remaining = kept
                while remaining:
                    i = find_lowest_bit(remaining)
                    remaining &= remaining - 1
                    _add_masked(pair_sums[i], i, kept, fraction * weights[BOTH_KEPT, b, a])
    _add_masked(out, player_count, replaced, replaced_sum)
    if interactions:
        _expand_interactions(player_count, replaced, both_replaced_sum, pair_sums, out)


@helper
def _add_masked(sums: Array, length: int, mask: int, value: float) -> None:
    """Add `value` to the items of `sums` that `mask` marks, in whole vectors up to `length`."""
    offset = 0
    while offset < length:
        store_vector(sums, offset, load_vector(sums, offset) + fill_lanes(mask >> offset, value))
        offset += FLOAT_LANES


@helper
def _expand_interactions(
    player_count: int, replaced: int, both_replaced: float, pair_sums: Array, out: Array
) -> None:
    """Expand `out` in place from main effects to all slots, backwards so that none is lost."""
    mixed = pair_sums[player_count]
    for i in range(player_count - 1, -1, -1):
        slots = out[get_slot(i, 0, True) :]
        slots[i] = out[i]
        for k in range(i):
            if replaced >> i & 1:
                slots[k] = both_replaced if replaced >> k & 1 else mixed[k]
            else:
                slots[k] = mixed[i] if replaced >> k & 1 else pair_sums[i, k]


def _compute_integrands() -> Floats:
    """Return what multiplies F, by role, replaced count and point. `POWERS` indexes tᵃ by a."""
    points, weights = np.polynomial.legendre.leggauss(FLOAT_LANES)
    t, counts = (points + 1) / 2, np.arange(MAX_SUBSET_PLAYERS + 1)[:, np.newaxis]
    table = np.empty((POWERS + 1, MAX_SUBSET_PLAYERS + 1, FLOAT_LANES))
    roles = (KEPT, 1, 0), (REPLACED, 0, 1), (BOTH_KEPT, 2, 0), (MIXED, 1, 1), (BOTH_REPLACED, 0, 2)
    for role, kept, replaced in roles:
        table[role] = (-1) ** replaced * weights / 2 * (1 - t) ** (counts - replaced) / t**kept
    table[POWERS] = t**counts
    return table


INTEGRANDS = _compute_integrands()


@helper
def sum_subsets(counts: FailureCounts, leaf: int, player_count: int, sums: Array) -> None:
    """Fill `sums` with F: one vector for each set of the leaf's players."""
    size = FLOAT_LANES << player_count
    for offset in range(0, size, FLOAT_LANES):
        store_vector(sums, offset, 0.0)
    for index in range(counts.starts[leaf], counts.starts[leaf] + counts.lengths[leaf]):
        kept, fraction = to_int64(counts.failure_sets[index]), counts.fractions[index]
        store_vector(sums, kept * FLOAT_LANES, _load_integrand(POWERS, kept) * fraction)
    for player in range(player_count):
        step = FLOAT_LANES << player
        for i in range(0, size >> 1, FLOAT_LANES):
            low = i + (i & -step)  # the offset of each set without the player, in turn
            store_vector(sums, low + step, load_vector(sums, low + step) + load_vector(sums, low))


@helper
def solve_by_subset_sums(
    sums: Array, player_count: int, replaced: int, interactions: bool, out: Array
) -> None:
    """Write the leaf's slots to `out`, for a row that fails the set `replaced`."""
    passed = ((1 << player_count) - 1) ^ replaced
    all_terms, integrand = load_vector(sums, passed * FLOAT_LANES), _load_integrand(KEPT, replaced)
    loss = sum_lanes(all_terms * _load_integrand(REPLACED, replaced))
    for i in range(player_count):
        gain = sum_lanes(_load_terms(sums, passed, i) * integrand)  # 0 for a replaced player
        out[np.uint64(get_slot(i, i, interactions))] = gain + loss * (replaced >> i & 1)
    if not interactions:
        return
    both_replaced = sum_lanes(all_terms * _load_integrand(BOTH_REPLACED, replaced))
    for i in range(player_count):
        for k in range(i):
            is_replaced = replaced >> i & 1, replaced >> k & 1
            if is_replaced[0] & is_replaced[1]:
                value = both_replaced
            elif is_replaced[0] | is_replaced[1]:
                terms = _load_terms(sums, passed, k if is_replaced[0] else i)
                value = sum_lanes(terms * _load_integrand(MIXED, replaced))
            else:
                terms = _load_terms(sums, passed, i) - _load_terms(sums, passed ^ 1 << k, i)
                value = sum_lanes(terms * _load_integrand(BOTH_KEPT, replaced))
            out[get_slot(i, k, True)] = value
            out[get_slot(i, i, True)] -= value / 2
            out[get_slot(k, k, True)] -= value / 2


@helper
def _load_terms(sums: Array, players: int, player: int) -> Any:
    """Return the terms of F[`players`] that contain `player`."""
    others = players & ~(1 << player)
    return load_vector(sums, players * FLOAT_LANES) - load_vector(sums, others * FLOAT_LANES)


@helper
def _load_integrand(role: int, players: int) -> Any:
    index = role * (MAX_SUBSET_PLAYERS + 1) + count_bits(players)
    return load_vector(INTEGRANDS, index * FLOAT_LANES)
