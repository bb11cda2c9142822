"""Exact values of symmetric trees that split on combinations (see `kernels.symmetric_trees`)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from threading import Lock
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Floats, Ints, compute_start_offsets, concatenate_ranges
from whyso.kernels import symmetric_trees as kernels
from whyso.kernels.accumulator import Accumulator, count_slots
from whyso.kernels.leaf_game import (
    BOTH_KEPT,
    BOTH_REPLACED,
    KEPT,
    MIXED,
    REPLACED,
    compute_shapley_weights,
)
from whyso.kernels.splits import compute_split_ids
from whyso.kernels.symmetric_trees import MAX_DEPTH, MAX_PLAYERS, Summary, SymmetricTrees
from whyso.kernels.vectors import FLOAT_LANES
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.trees.engine import Batch, Costs, Engine, Task, plan_tasks
from whyso.models.trees.ensemble import Ensemble
from whyso.models.trees.scoring import Scorer
from whyso.runtime.threads import map_ordered

MAX_ENTRIES = 2**24  # over all trees; each takes about 36 bytes, with the cache
MAX_TREE_ENTRIES = 2**20
MAX_MEAN_SECONDS = 8e-6  # for one tree and one row: about what sampling takes
TYPICAL_BATCH_ROWS = 2**14  # the batch size at which that time is estimated
ROW_SECONDS = 15e-9  # to find one row's pattern in one tree, and add its values
PATTERN_SECONDS = 15e-9  # to group one pattern for one coalition


class Layout(NamedTuple):
    """Some symmetric trees. It does not depend on the reference or the output."""

    indices: Ints  # in the ensemble, ascending
    trees: SymmetricTrees

    def select_trees(self, positions: Ints) -> Layout:
        records, levels, players = (array[positions] for array in self.trees[:3])
        selected = self.trees._replace(records=records, levels=levels, players=players)
        return Layout(self.indices[positions], selected)


def _create_layout(ensemble: Ensemble, trees: Ints) -> Layout:
    """Return those of `trees` that are symmetric, have a combination, and are small enough."""
    forest, binning = ensemble.forest, ensemble.binning
    roots, depths = forest.tree_starts[:-1], ensemble.reduce_by_tree(np.maximum, ensemble.depths)
    # In preorder, a tree's first nodes are the leftmost one of each level.
    leftmost = np.repeat(roots, ensemble.node_counts) + ensemble.depths
    split_ids = np.where(ensemble.is_leaf, -1, compute_split_ids(forest.nodes))
    is_symmetric = ensemble.reduce_by_tree(np.logical_and, split_ids == split_ids[leftmost])
    trees = trees[(is_symmetric & ensemble.has_combinations & (depths <= MAX_DEPTH))[trees]]

    members = [
        set(binning.get_parts(index)["player"].tolist())
        for index in range(len(binning.combination_columns))
    ]
    records = np.zeros(len(trees), kernels.TREE)
    levels = np.zeros((len(trees), MAX_DEPTH), kernels.LEVEL)
    players = np.zeros((len(trees), MAX_PLAYERS), np.int64)
    for i, (root, depth) in enumerate(zip(roots[trees], depths[trees], strict=True)):
        splits = forest.nodes[root : root + depth][::-1].tolist()  # the root sets the highest bit
        owners = [members[~player] if player < 0 else {player} for _, _, player, _ in splits]
        combined = set().union(*(owner for owner in owners if len(owner) > 1))
        order = sorted(combined) + sorted(set().union(*owners) - combined)
        records[i] = depth, len(order), len(combined)
        if len(order) <= MAX_PLAYERS:
            players[i, : len(order)] = order
            levels[i, :depth] = [
                (column, rule, ~player, sum(1 << order.index(member) for member in owner))
                for (_, column, player, rule), owner in zip(splits, owners, strict=True)
            ]
    packed = SymmetricTrees(records, levels, players, binning.combinations, forest.bitsets)
    return Layout(trees, packed).select_trees(
        np.flatnonzero(records["player_count"] <= MAX_PLAYERS)
    )


class ReferenceSummary:
    """The reference's entries for the trees of `layout`, which all outputs share.

    Attributes:
        arrays: The summaries of all its trees, concatenated.
        starts: Of `kernels.START`, for each tree.
    """

    def __init__(self, layout: Layout, summaries: list[Summary]) -> None:
        self.layout = layout
        self.arrays = Summary(
            *(np.concatenate(parts, dtype=parts[0].dtype) for parts in zip(*summaries, strict=True))
        )
        lengths = [
            (len(item.coalitions), len(item.weights), len(item.keys), len(item.key_indices))
            for item in summaries
        ]
        self.starts = (np.cumsum(lengths, axis=0) - lengths).view(kernels.START)[:, 0]
        self._cache = np.zeros(len(self.arrays.weights), kernels.CACHE_ITEM)
        self._cache_locks = [Lock() for _ in summaries]
        self._item_counts, self._item_seconds = self._estimate_items()

    def _estimate_items(self) -> tuple[Ints, Floats]:
        """Return the counts and unit times (3 × coalitions) of patterns, groups and entries."""
        # A coalition's groups of explained rows resemble its complement's groups of reference rows.
        records, coalitions = self.layout.trees.records, self.arrays.coalitions
        counts, first = 1 << records["combined_count"], self.starts["coalition"]
        complements = coalitions[
            np.repeat(2 * first + counts - 1, counts) - np.arange(counts.sum())
        ]
        entry_counts, key_counts = coalitions["entry_count"], self.arrays.key_counts
        passes = 2 + np.count_nonzero(key_counts, axis=1)
        kept_counts = sum(coalitions["kept"] >> level & 1 for level in range(MAX_DEPTH))
        leaf_counts = np.repeat(1 << records["depth"], counts) >> kept_counts
        mean_counts = np.repeat(1 << records["player_count"] - records["combined_count"], counts)
        item_counts = np.stack(
            [coalitions["pattern_count"], complements["group_count"], complements["entry_count"]]
        )
        item_seconds = np.stack(
            [
                np.full(len(coalitions), PATTERN_SECONDS),
                1e-9 * (passes * (15 + entry_counts) + 8 * key_counts.sum(axis=1)),
                1e-9 * mean_counts * (10 + np.minimum(leaf_counts, entry_counts)),
            ]
        )
        return item_counts, item_seconds

    @contextmanager
    def lock_cache(self, trees: slice) -> Iterator[Array]:
        """Yield the cache for exclusive use by `trees`, or an empty one if any is in use."""
        locks = self._cache_locks[trees]
        acquired = [lock for lock in locks if lock.acquire(False)]
        try:
            yield self._cache if len(acquired) == len(locks) else self._cache[:0]
        finally:
            for lock in acquired:
                lock.release()

    def estimate_shared_seconds(self, row_count: int) -> Floats:
        """Return each tree's time for the patterns and groups of `row_count` rows."""
        seconds = (np.minimum(self._item_counts, row_count) * self._item_seconds).sum(axis=0)
        return np.add.reduceat(seconds, self.starts["coalition"])


def get_summary(scorer: Scorer, context: ReferenceContext, trees: Ints) -> ReferenceSummary | None:
    """Return the summary for those of `trees` that this method explains faster than sampling."""
    if not scorer.ensemble.has_combinations[trees].any():
        return None

    def create_summary() -> ReferenceSummary | None:
        key = CacheKey("symmetric layout", (trees.tobytes(),), depends_on_weights=False)
        layout = context.get_cached(key, lambda: _create_layout(scorer.ensemble, trees))
        summaries = _summarize_trees(layout, scorer, context) if len(layout.indices) else {}

        def select_trees(positions: Ints) -> ReferenceSummary | None:
            selected = [summaries[position] for position in positions]
            return ReferenceSummary(layout.select_trees(positions), selected) if selected else None

        positions = np.fromiter(summaries, np.int64)
        if (summary := select_trees(positions)) is None:
            return None
        row_count = min(len(context.reference), TYPICAL_BATCH_ROWS)
        seconds = summary.estimate_shared_seconds(row_count) / row_count
        order = np.argsort(seconds, kind="stable")
        fits = np.cumsum(seconds[order] - MAX_MEAN_SECONDS) <= 0
        return summary if fits.all() else select_trees(np.sort(positions[order[fits]]))

    key = CacheKey("symmetric summary", (trees.tobytes(),), retain=True)
    return context.get_cached(key, create_summary)


def _summarize_trees(
    layout: Layout, scorer: Scorer, context: ReferenceContext
) -> dict[int, Summary]:
    """Return the summaries that fit in memory, by their trees' position in `layout`."""
    reference = scorer.binner.get_batch(context.reference, context)
    row_count, weights = reference.row_count, context.weights.copy()
    coalition_counts = 1 << layout.trees.records["combined_count"]

    def summarize_task(task: Task) -> list[Summary | None]:
        work = kernels.allocate_workspace(row_count, len(scorer.ensemble.used_features))
        max_coalitions = int(coalition_counts.max())
        capacity = min(max_coalitions * row_count, MAX_TREE_ENTRIES)
        out = kernels.allocate_summary(max_coalitions, capacity)
        summaries: list[Summary | None] = []
        for tree in range(task.units.start, task.units.stop):
            entry_count, *key_counts = kernels.summarize_reference(
                layout.trees, tree, reference.rows, weights, work, out
            )
            lengths = *[coalition_counts[tree]] * 2, entry_count, entry_count, *key_counts
            arrays = (array[:length].copy() for array, length in zip(out, lengths, strict=True))
            summaries.append(Summary(*arrays) if entry_count <= capacity else None)
        return summaries

    seconds = row_count * (ROW_SECONDS + PATTERN_SECONDS * coalition_counts)
    tasks = plan_tasks(seconds, 1, context.threads, split_rows=False)
    results = chain.from_iterable(map_ordered(summarize_task, tasks, context.threads))
    summaries, entry_count = {}, 0
    for position, summary in enumerate(results):
        # A tree that does not fit counts too, which bounds the time that is spent on such trees.
        entry_count += MAX_TREE_ENTRIES if summary is None else len(summary.weights)
        if entry_count > MAX_ENTRIES:
            break
        if summary is not None:
            summaries[position] = summary
    return summaries


@lru_cache(maxsize=4)
def _compute_coalition_weights(max_players: int, interactions: bool) -> Floats:
    """Return the weight of coalition c of n players in each slot, at index 2**n + c.

    A game is a sum of leaf games, one for each coalition: its members kept, the others replaced.
    """
    weights = compute_shapley_weights(max_players, interactions)
    width = -(-count_slots(max_players, interactions) // FLOAT_LANES) * FLOAT_LANES
    table = np.zeros((2 << max_players, width))
    for count in range(1, max_players + 1):
        is_kept = np.arange(1 << count)[:, np.newaxis] >> np.arange(count) & 1
        roles = np.where(is_kept, KEPT, REPLACED)
        if interactions:
            high, low = np.tril_indices(count)
            pair_roles = np.array([BOTH_REPLACED, MIXED, BOTH_KEPT])
            pairs = pair_roles[is_kept[:, high] + is_kept[:, low]]
            roles = np.where(high == low, roles[:, high], pairs)
        sizes = is_kept.sum(axis=1, keepdims=True)
        table[1 << count : 2 << count, : roles.shape[1]] = weights[roles, count - sizes, sizes]
    return table


class SymmetricEngine(Engine):
    """Its units are the trees of `summary`."""

    def __init__(
        self, ensemble: Ensemble, summary: ReferenceSummary, values: Floats, interactions: bool
    ) -> None:
        self._summary, self._feature_count = summary, len(ensemble.used_features)
        records, arrays, starts = summary.layout.trees.records, summary.arrays, summary.starts
        leaf_values = values[ensemble.mask_nodes(summary.layout.indices) & ensemble.is_leaf]
        leaf_starts = compute_start_offsets(1 << records["depth"])
        weights = _compute_coalition_weights(int(records["player_count"].max()), interactions)
        self._game = kernels.Game(arrays, starts, leaf_values, leaf_starts, weights, interactions)
        entry_counts = arrays.coalitions["entry_count"]
        self._scratch_sizes = int(entry_counts.max()), int(records["depth"].max()), weights.shape[1]
        # The entries of a tree's first coalition, the empty one, are the reference's leaves.
        counts = entry_counts[starts["coalition"]]
        entries = np.repeat(starts["entry"], counts) + concatenate_ranges(counts)
        leaves = np.repeat(leaf_starts[:-1], counts) + arrays.leaves[entries]
        self.base = float(np.sum(arrays.weights[entries] * leaf_values[leaves]))

    def estimate_costs(self, row_count: int) -> Costs:
        seconds = self._summary.estimate_shared_seconds(row_count)
        return Costs(ROW_SECONDS + seconds / row_count, float(seconds.sum()))

    def add_values(self, batch: Batch, task: Task, accumulator: Accumulator) -> None:
        with self._summary.lock_cache(task.units) as cache:
            kernels.add_symmetric_values(
                self._summary.layout.trees,
                (task.units.start, task.units.stop),
                self._game,
                batch.rows,
                task.rows.start,
                cache,
                kernels.allocate_workspace(task.row_count, self._feature_count),
                kernels.allocate_scratch(task.row_count, *self._scratch_sizes),
                accumulator,
            )
