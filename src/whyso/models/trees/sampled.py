"""Sampled interventional values of trees too deep for tables (see `kernels.sampled_traversal`)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from whyso.data.arrays import Array, Floats, Ints
from whyso.kernels.accumulator import Accumulator, add_to_slots, count_slots
from whyso.kernels.leaf_game import compute_shapley_weights
from whyso.kernels.nodes import sum_split_effects
from whyso.kernels.sampled_traversal import (
    INDIRECT,
    Game,
    ShuffledReference,
    add_sampled_values,
    allocate_workspace,
)
from whyso.kernels.vectors import FLOAT_LANES, LANES
from whyso.models.reference_context import ReferenceContext
from whyso.models.trees.engine import Batch, Costs, Engine, Task
from whyso.models.trees.ensemble import Ensemble
from whyso.models.trees.scoring import Scorer

MIN_SAMPLE_SIZE = 2  # for each tree, so that its variance can be estimated
NODE_SECONDS = 40e-9  # for one node and one block of pairs


def shuffle_reference(scorer: Scorer, context: ReferenceContext) -> ShuffledReference:
    """Return the binned reference in random order, without its rows of zero weight.

    A row of large weight is split into several lighter copies, so that no one draw can dominate.
    """
    weights = context.weights
    copies = np.ceil(weights * np.count_nonzero(weights) - 1e-9).astype(np.int64)
    copies[weights > 0] = np.maximum(copies[weights > 0], 1)
    order = context.create_rng("pool").permutation(np.repeat(np.arange(len(weights)), copies))
    sources = np.resize(order, len(order) + LANES)  # repeats the first rows after the last
    rows = scorer.ensemble.binning.allocate_rows(len(sources))
    for row_slice, batch in scorer.binner.iter_batches(context.reference, context):
        indices = np.flatnonzero((sources >= row_slice.start) & (sources < row_slice.stop))
        for shuffled, original in zip(rows, batch.rows, strict=True):
            shuffled[:, indices] = original[:, sources[indices] - row_slice.start]
    return ShuffledReference(rows, weights[sources] / copies[sources] * len(order), len(order))


class DeepTrees:
    """The trees of one output that must be sampled, and all that is independent of the budget.

    Attributes:
        base: The exact mean of their sum over the reference.
        exact_budget: The budget at which every tree is evaluated against every reference row.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        trees: Ints,
        values: Floats,
        reference: ShuffledReference,
        base: float,
    ) -> None:
        self.ensemble, self.trees, self.values, self.reference = ensemble, trees, values, reference
        self.base, self.exact_budget = base, reference.row_count * len(trees)
        weights = ensemble.compute_node_probabilities()
        mean, square = (ensemble.reduce_by_tree(np.add, weights * values**k)[trees] for k in (1, 2))
        std = np.sqrt(np.maximum(square - mean**2, 0))
        self._allocation = std / std.sum() if std.any() else np.full(len(trees), 1 / len(trees))

    @cached_property
    def player_columns(self) -> Ints:
        """For each used feature, the one bin column that its thresholds split, or `INDIRECT`."""
        ensemble, binning, nodes = self.ensemble, self.ensemble.binning, self.ensemble.forest.nodes
        column_players = np.full(len(binning.spec_columns), -1)
        column_players[binning.split_columns] = nodes["player"][~ensemble.is_leaf]
        players, columns, counts = np.unique(column_players, return_index=True, return_counts=True)
        is_direct = (players >= 0) & (counts == 1)
        player_columns = np.full(len(ensemble.used_features), INDIRECT)
        player_columns[players[is_direct]] = columns[is_direct]
        player_columns[nodes["player"][(nodes["rule"] < 0) & (nodes["player"] >= 0)]] = INDIRECT
        player_columns[binning.combinations.parts["player"]] = INDIRECT
        return player_columns

    @cached_property
    def split_effects(self) -> Floats:
        """For each used feature, the RMS effect of its splits over their trees' budget fractions.

        A split's effect is the difference between the mean values of its two subtrees.
        """
        ensemble, sums = self.ensemble, np.zeros((len(self.ensemble.used_features) + 1, 2))
        sum_split_effects(
            ensemble.forest,
            self.trees,
            1 / np.maximum(self._allocation, 1e-3 / len(self.trees)),
            ensemble.cover_fractions,
            ensemble.compute_node_probabilities(),
            self.values.copy(),
            sums,
        )
        # Splits on combinations count for every feature in any combination.
        sums[np.unique(ensemble.binning.combinations.parts["player"])] += sums[-1]
        weight, total = sums[:-1].T
        return np.sqrt(np.divide(total, weight, out=np.zeros_like(total), where=weight > 0))

    def allocate_budget(self, budget: int) -> Array:
        """Return each tree's sample size, in proportion to its standard deviation (Neyman)."""
        if budget >= self.exact_budget:
            return np.full(len(self.trees), self.reference.row_count)
        sample_sizes = np.maximum(np.round(budget * self._allocation), MIN_SAMPLE_SIZE)
        return np.minimum(sample_sizes, self.reference.row_count).astype(np.int64)


class SampledEngine(Engine):
    def __init__(self, deep: DeepTrees, budget: int, interactions: bool) -> None:
        self.deep, self._interactions = deep, interactions
        sizes = self._sample_sizes = deep.allocate_budget(budget)
        self.base, self.budget = deep.base, int(sizes.sum())
        self.is_exact = bool((sizes == deep.reference.row_count).all())
        ensemble, records = deep.ensemble, deep.ensemble.binning.combinations.records
        # A traversal forks at most once for each level, or for each part of a combination there.
        max_parts = int(np.max(records["end_part"] - records["first_part"], initial=0))
        self._max_forks = ensemble.max_depth * (1 + max_parts)
        max_features = min(self._max_forks, len(ensemble.used_features))
        weights = compute_shapley_weights(max_features, interactions)
        self._shapley_weights = np.ascontiguousarray(np.moveaxis(weights, 0, -1))
        visits = (ensemble.node_counts * np.where(ensemble.has_combinations, 4, 1))[deep.trees]
        seconds = 1e-9 * np.sqrt(visits) * (10 + 5 * sizes) * (4 if interactions else 1)
        self._costs = Costs(seconds, NODE_SECONDS * int(visits.sum()))

    @cached_property
    def stderr_floor(self) -> Floats:
        """For each slot, what one more draw could add by diverging at a split that none did.

        Adding this in quadrature keeps a rare feature's standard error from being 0 by chance.
        """
        correction = np.sqrt(1 - self.budget / self.deep.exact_budget)
        floors = self.deep.split_effects / self.budget * correction
        if not self._interactions:
            return floors
        high, low = np.tril_indices(len(floors))
        return np.minimum(floors[high], floors[low]) * np.where(high == low, 1, 0.5)

    def estimate_costs(self, row_count: int) -> Costs:
        return self._costs

    def add_values(self, batch: Batch, task: Task, accumulator: Accumulator) -> None:
        """`accumulator` has three sets of slots: estimates, variances and covariances."""
        deep, feature_count = self.deep, len(self.deep.ensemble.used_features)
        slot_count = count_slots(feature_count, self._interactions)
        out = np.zeros((3, task.row_count, slot_count))
        game = Game(
            deep.ensemble.forest,
            deep.ensemble.binning.combinations,
            deep.player_columns,
            deep.values,
            self._shapley_weights,
            self._interactions,
            batch.rows,
            deep.reference,
        )
        trees, sizes = deep.trees[task.units], self._sample_sizes[task.units]
        max_pairs = task.row_count * int(sizes.max(initial=0) + FLOAT_LANES)
        work = allocate_workspace(game, self._max_forks, slot_count, max_pairs)
        add_sampled_values(game, trees, sizes, task.rows.start, batch.seeds, work, out)
        moments = np.ascontiguousarray(out.swapaxes(1, 2))
        add_to_slots(accumulator, moments.reshape(3 * slot_count, -1))
