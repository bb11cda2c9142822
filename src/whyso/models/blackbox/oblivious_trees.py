"""Gradient boosting of oblivious trees on binned players, with exact Shapley values.

An oblivious tree has one split for each level, so a leaf index is one bit for each split. A
coalition's leaf takes its members' bits from the explained row and the rest from the reference row.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Array, Floats, Ints
from whyso.models.blackbox.designs import get_enumeration_design

TREE_COUNT, DEPTH = 150, 6
LEAF_COUNT = 2**DEPTH
LEARNING_RATE = 0.2
PENALTY = 4.0  # the ridge penalty of a leaf value, in rows
SPLIT_ROWS, SPLIT_PLAYERS = 2048, 16  # the sample from which one tree's splits are chosen


@dataclass(frozen=True, eq=False)
class ObliviousTree:
    players: Ints  # of each split, from the lowest bit of a leaf index to the highest
    thresholds: list[int]  # a bit is set where the player's bin exceeds the threshold
    leaf_values: Floats  # outputs × leaves

    def find_leaves(self, bins: Array) -> Array:
        """Return each row's leaf index, given `bins` (players × rows, uint8)."""
        leaves = np.zeros(bins.shape[1], np.uint8)
        for player, threshold in zip(self.players[::-1], self.thresholds[::-1], strict=True):
            leaves += leaves
            leaves += (bins[player] > threshold).view(np.uint8)
        return leaves

    def tabulate_shapley_values(self, reference_bins: Array, weights: Floats) -> Floats:
        """Return the values against the reference (leaves × distinct `players` × outputs)."""
        distinct, indices = np.unique(self.players, return_inverse=True)
        player_masks = np.bincount(indices, 2 ** np.arange(DEPTH)).astype(np.uint8)
        design, coalitions = get_enumeration_design(len(distinct), False), 2 ** len(distinct)
        all_coalitions = slice(-1, coalitions - 1)  # from the empty coalition to the full one
        masks = (player_masks @ design.get_members(all_coalitions))[:, None, None]
        leaves = np.arange(LEAF_COUNT, dtype=np.uint8)
        leaf_weights = np.bincount(self.find_leaves(reference_bins), weights, LEAF_COUNT)
        mixed_leaves = (leaves[:, None] & masks) | (leaves & ~masks)
        games = self.leaf_values.take(mixed_leaves, axis=1) @ leaf_weights
        return np.asarray((design.get_weights(all_coalitions) @ games).T)


def predict_trees(trees: list[ObliviousTree], bins: Array) -> Floats:
    """Return the sum of the trees' outputs (rows × outputs) for `bins` (players × rows)."""
    outputs = np.zeros((len(trees[0].leaf_values), bins.shape[1]))
    for tree in trees:
        outputs += tree.leaf_values.take(tree.find_leaves(bins), axis=1)
    return outputs.T


def fit_trees(
    bins: Array, targets: Floats, importance: Floats, rng: np.random.Generator
) -> list[ObliviousTree]:
    """Return trees that predict `targets` (rows × outputs) up to a constant, by least squares.

    Players are candidates for a tree in proportion to `importance`, which must be positive.
    """
    residuals = np.ascontiguousarray((targets - targets.mean(axis=0)).T)
    trees, tree_leaves = [], []
    for index in range(TREE_COUNT):
        rows = rng.integers(bins.shape[1], size=SPLIT_ROWS)
        candidates = np.argsort(rng.exponential(size=len(bins)) / importance)[:SPLIT_PLAYERS]
        sample = bins[candidates].take(rows, axis=1), residuals[index % len(residuals), rows]
        players, thresholds = _choose_splits(*sample)
        tree = ObliviousTree(
            candidates[players], thresholds, np.zeros((len(residuals), LEAF_COUNT))
        )
        trees.append(tree)
        tree_leaves.append(tree.find_leaves(bins))
        _update_leaves(tree, tree_leaves[-1], residuals)
    for tree, leaves in zip(trees, tree_leaves, strict=True):  # further passes overfit
        _update_leaves(tree, leaves, residuals)
    return trees


def _update_leaves(tree: ObliviousTree, leaves: Array, residuals: Floats) -> None:
    """Move the tree's leaf values toward the means of `residuals`, and update those in place."""
    leaves = leaves.astype(np.intp)
    sums = np.array([np.bincount(leaves, residual, LEAF_COUNT) for residual in residuals])
    steps = LEARNING_RATE * sums / (np.bincount(leaves, minlength=LEAF_COUNT) + PENALTY)
    tree.leaf_values[:] += steps
    residuals -= steps.take(leaves, axis=1)


def _choose_splits(bins: Array, residuals: Floats) -> tuple[list[int], list[int]]:
    """Return each level's player and threshold, chosen greedily to reduce the squared error."""
    bin_count = int(bins.max()) + 1
    cell_count = len(bins) * bin_count
    cells = bins + bin_count * np.arange(len(bins))[:, None]
    repeated = np.tile(residuals, len(bins))
    players, thresholds = [], []
    for level in range(DEPTH):
        sums, counts = (
            np.bincount(cells.ravel(), weights, cell_count << level)
            .reshape(-1, len(bins), bin_count)
            .cumsum(axis=2)
            for weights in (repeated, None)
        )
        gains = sums**2 / (counts + PENALTY)
        gains += (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + PENALTY)
        totals = gains.sum(axis=0).ravel()
        # The first of nearly equal gains is taken, so that rounding errors break no tie.
        player, threshold = divmod(int(np.argmax(totals >= (1 - 1e-9) * totals.max())), bin_count)
        players.append(player)
        thresholds.append(threshold)
        cells += (bins[player] > threshold) * (cell_count << level)
    return players, thresholds
