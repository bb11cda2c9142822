"""Predictions and exact interventional Shapley values of leaves that hold linear models.

For one explained row and one reference row, a leaf's players are kept, replaced or passed by both
rows, as in `leaf_game`. Every coalition that reaches the leaf has the explained row's terms for
the kept players, and the reference row's for the replaced ones. A player that both rows pass adds
the difference between their terms if it is in the coalition, so that difference is the value of a
leaf game with one more kept player.

These values are linear in the reference row's terms. So reference rows that fail the same
conditions, or have the same *pattern*, are summed first. Bit `p` of a pattern is set if the row
fails the condition of the leaf's player `p`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.leaf_game import BOTH_KEPT, KEPT, REPLACED

MAX_PLAYERS = 63
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Splits(NamedTuple):
    """The arrays of the same names in `TreeEnsembleSpec`."""

    column: Ints
    threshold: Floats
    missing_left: Bools
    category_set: Ints
    set_starts: Ints
    set_members: Ints  # sorted within each set


class Leaf(NamedTuple):
    """One leaf, with a *step* for each split on its path and a *term* for each coefficient."""

    features: Ints  # of each player
    step_splits: Ints  # rows of the matrix of directions
    step_directions: Bools  # True for left
    step_players: Ints
    term_columns: Ints
    term_coefficients: Floats
    term_players: Ints
    constant: float


@helper
def _is_left(splits: Splits, node: int, value: float) -> bool:
    if np.isnan(value):
        return bool(splits.missing_left[node])
    index = splits.category_set[node]
    if index < 0:
        return bool(value <= splits.threshold[node])
    start, stop = splits.set_starts[index], splits.set_starts[index + 1]
    while start < stop:
        middle = (start + stop) >> 1
        if splits.set_members[middle] == value:
            return True
        if splits.set_members[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return False


@kernel
def add_scores(
    splits: Splits,
    children: Ints,
    roots: Ints,
    score_indices: Ints,
    constants: Floats,
    term_starts: Ints,
    term_columns: Ints,
    term_coefficients: Floats,
    values: Floats,
    scores: Floats,
) -> None:
    """Add the models of the leaves that `values` (rows × columns) reach to `scores`.

    `children` (nodes × 2) has the right child, then the left. A model with a missing input adds 0.
    """
    for tree, root in enumerate(roots):
        for row in range(len(values)):
            node = root
            while children[node, 0] >= 0:
                is_left = _is_left(splits, node, values[row, splits.column[node]])
                node = root + children[node, to_int64(is_left)]
            total, is_complete = constants[node], True
            for term in range(term_starts[node], term_starts[node + 1]):
                value = values[row, term_columns[term]]
                total += term_coefficients[term] * value
                is_complete &= not np.isnan(value)
            scores[row, score_indices[tree]] += total if is_complete else 0.0


@kernel
def fill_directions(splits: Splits, nodes: Ints, values: Floats, directions: Bools) -> None:
    """Fill `directions` (nodes × rows) with whether `values` (columns × rows) go left."""
    for index, node in enumerate(nodes):
        column = splits.column[node]
        for row in range(values.shape[1]):
            directions[index, row] = _is_left(splits, node, values[column, row])


@helper
def _fill_patterns(leaf: Leaf, directions: Bools, patterns: Ints) -> None:
    for row in range(len(patterns)):
        patterns[row] = 0
    for step, split in enumerate(leaf.step_splits):
        direction, player = leaf.step_directions[step], leaf.step_players[step]
        for row in range(len(patterns)):
            patterns[row] |= to_int64(directions[split, row] != direction) << player


@kernel
def sum_reference(
    leaf: Leaf,
    directions: Bools,
    values: Floats,
    weights: Floats,
    slots: Ints,
    row_groups: Ints,
    patterns: Ints,
    sums: Floats,
) -> int:
    """Fill `patterns` with the reference's distinct ones, and return their number.

    Each row of `sums` gets a pattern's weighted sum of each player's terms, then its total weight.
    `slots` is a hash table whose size is a power of 2, and `row_groups` is a working array.
    """
    _fill_patterns(leaf, directions, row_groups)
    for slot in range(len(slots)):
        slots[slot] = -1
    count, player_count = 0, len(leaf.features)
    for row, pattern in enumerate(row_groups):
        slot = to_int64(np.uint64(pattern) * _HASH_MULTIPLIER >> np.uint64(32)) & len(slots) - 1
        while slots[slot] >= 0 and patterns[slots[slot]] != pattern:
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot], patterns[count] = count, pattern
            for player in range(player_count + 1):
                sums[count, player] = 0.0
            count += 1
        group = row_groups[row] = slots[slot]
        sums[group, player_count] += weights[row]
        for term, column in enumerate(leaf.term_columns):
            product = weights[row] * leaf.term_coefficients[term] * values[column, row]
            sums[group, leaf.term_players[term]] += product
    return count


@kernel
def add_leaf_values(
    leaf: Leaf,
    directions: Bools,
    values: Floats,
    patterns: Ints,
    sums: Floats,
    shapley_weights: Floats,
    row_patterns: Ints,
    terms: Floats,
    out: Array,
) -> None:
    """Add the leaf's values to `out`, given the results of `sum_reference`.

    `out` is rows × features × features for interactions, and else rows × features × 1.
    `row_patterns` (rows) and `terms` (players) are working arrays.
    """
    _fill_patterns(leaf, directions, row_patterns)
    player_count, has_pairs = len(leaf.features), out.shape[2] > 1
    for row, replaced in enumerate(row_patterns):
        replaced_count = 0
        for player in range(player_count):
            terms[player] = 0.0
            replaced_count += replaced >> player & 1
        for term, column in enumerate(leaf.term_columns):
            terms[leaf.term_players[term]] += leaf.term_coefficients[term] * values[column, row]
        for group, kept in enumerate(patterns):
            if kept & replaced:
                continue
            # A term of a player that fails its condition may be NaN, and is never read.
            weight, kept_count, difference_sum = sums[group, player_count], 0, 0.0
            value = weight * leaf.constant
            for player in range(player_count):
                if kept >> player & 1:
                    value, kept_count = value + weight * terms[player], kept_count + 1
                    continue
                value += sums[group, player]
                if not replaced >> player & 1:
                    difference_sum += weight * terms[player] - sums[group, player]
            table = shapley_weights[:, replaced_count]
            for player, feature in enumerate(leaf.features):
                role = REPLACED if replaced >> player & 1 else KEPT
                is_passed = not (kept | replaced) >> player & 1
                # The value of the leaf game itself, and of those with one more kept player.
                first = 0.0 if is_passed else value
                second = (
                    weight * terms[player] - sums[group, player] if is_passed else difference_sum
                )
                main = first * table[role, kept_count] + second * table[role, kept_count + 1]
                out[row, feature, feature if has_pairs else 0] += main
                for other in range(player_count if has_pairs else 0):
                    if other == player or not (kept | replaced) >> other & 1:
                        continue
                    pair = BOTH_KEPT + role + (replaced >> other & 1)
                    both = first * table[pair, kept_count] + second * table[pair, kept_count + 1]
                    out[row, feature, leaf.features[other]] += both / 2
                    if is_passed:
                        out[row, leaf.features[other], feature] += both / 2
