"""Exact values by table lookup, for paths with few features (see `kernels.table_plan`)."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np

from whyso.data.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    allocate_aligned_empty,
    compute_start_offsets,
    concatenate_ranges,
)
from whyso.kernels import table_counts, table_plan, table_rows, table_values
from whyso.kernels.accumulator import Accumulator, count_slots, create_accumulator
from whyso.kernels.leaf_game import compute_shapley_weights
from whyso.kernels.leaf_values import MAX_SUBSET_PLAYERS
from whyso.kernels.splits import compute_split_ids
from whyso.kernels.table_counts import PARTIAL_SUMS, FailureCounts
from whyso.kernels.table_entries import MAX_BATCH_ROWS, Entries, allocate_entries
from whyso.kernels.table_plan import MAX_LEAF_PLAYERS, Clusters, Leaves, Panels, TablePlan
from whyso.kernels.table_values import FILL_CACHE, SCAN_OVERHEAD, TRANSIENT, USE_CACHE, Game, Tables
from whyso.kernels.vectors import FLOAT_LANES, LANES
from whyso.models.trees.engine import Batch, Costs, Engine, Task, plan_tasks
from whyso.models.trees.ensemble import Ensemble
from whyso.runtime.threads import run_tasks

MAX_FAILURE_SETS = 2**25  # over all leaves; each takes 12 bytes
MAX_PANEL_FLOATS = 2**16  # a panel's tables should stay in the processor's cache


def select_table_trees(ensemble: Ensemble, trees: Ints, max_sets: int, max_features: int) -> Ints:
    """Return those of `trees` whose failure counts fit in memory together.

    A leaf has at most `max_sets` failure sets. Trees with a combination, or with more than
    `max_features` features on one path, are excluded.
    """
    is_eligible = (ensemble.max_feature_counts <= max_features) & ~ensemble.has_combinations
    trees = trees[is_eligible[trees]]
    sets = np.minimum(1 << np.minimum(ensemble.path_feature_counts, MAX_LEAF_PLAYERS), max_sets)
    sizes = ensemble.reduce_by_tree(np.add, sets * ensemble.is_leaf)[trees]
    # Take the smallest first. But a few trees of a deep forest would cost more than they save.
    order = np.argsort(sizes, kind="stable")
    fits = np.cumsum(sizes[order]) <= MAX_FAILURE_SETS
    if 4 * fits.sum() < len(trees):
        fits &= sizes[order] <= MAX_FAILURE_SETS / len(trees)
    return np.sort(trees[order[fits]])


class Layout:
    """The leaves and clusters of some trees. It does not depend on the reference or the output."""

    def __init__(self, ensemble: Ensemble, trees: Ints) -> None:
        self.ensemble = ensemble
        forest, depths, covers = ensemble.forest, ensemble.depths, ensemble.cover_fractions
        leaf_nodes = np.flatnonzero(ensemble.mask_nodes(trees) & ensemble.is_leaf)
        leaves = self.leaves = Leaves(
            np.zeros(len(leaf_nodes) + 1, table_plan.LEAF),
            np.zeros(ensemble.path_feature_counts[leaf_nodes].sum(), table_plan.CONDITION),
        )
        edges = np.empty(depths[leaf_nodes].sum(), table_plan.EDGE)
        path = np.empty(ensemble.max_depth + 1, np.int64)
        table_plan.trace_leaves(forest, trees, depths, covers, path, leaves, edges)

        split_ids = compute_split_ids(forest.nodes)
        records = np.zeros(len(leaf_nodes) + 1, table_plan.CLUSTER)
        out = Clusters(records, np.empty(len(edges), table_plan.TEST))
        buffer = np.empty(2 * len(path) + table_plan.MAX_CLUSTER_BITS + 1, np.int64)
        count = table_plan.build_clusters(split_ids, leaves, edges, buffer, out)
        self.clusters = Clusters(records[: count + 1], out.tests[: records[count]["first_test"]])
        self._panels: dict[bool, PanelLayout] = {}

    def get_panels(self, interactions: bool) -> PanelLayout:
        if interactions not in self._panels:
            self._panels[interactions] = PanelLayout(self, interactions)
        return self._panels[interactions]

    def count_covers(self) -> FailureCounts:
        """Return the failure counts for path-dependent values."""
        counts = self._allocate_counts(2**MAX_LEAF_PLAYERS)
        table_counts.count_covers(self.leaves, counts)
        return counts

    def count_reference(
        self, batches: Iterable[tuple[Batch, Floats]], row_count: int, threads: int
    ) -> FailureCounts:
        """Return the failure counts of `row_count` reference rows, given in weighted `batches`."""
        panels, counts = self.get_panels(interactions=False), self._allocate_counts(row_count)
        row_seconds = 1.5e-9 * panels.cluster_counts

        def count_panels(batch: Batch, weights: Floats, task: Task) -> None:
            entry_counts = panels.count_entries(batch.row_count)[task.units]
            entries = panels.allocate_entries(entry_counts, batch.row_count)
            totals = np.empty(PARTIAL_SUMS * len(entries.patterns))
            buckets = np.empty(4 * np.diff(counts.starts).max(), np.int32)
            panel_range, bins = (task.units.start, task.units.stop), batch.rows.bins
            table_counts.count_reference(
                panels.plan, panel_range, bins, weights, entries, totals, buckets, counts
            )

        for batch, weights in batches:
            tasks = plan_tasks(row_seconds * batch.row_count, 1, threads, split_rows=False)
            run_tasks(partial(count_panels, batch, weights), tasks, threads)
        return _compact_counts(counts)

    def _allocate_counts(self, max_sets: int) -> FailureCounts:
        capacities = np.minimum(1 << np.diff(self.leaves.records["first_condition"]), max_sets)
        starts, lengths = compute_start_offsets(capacities), np.zeros(len(capacities), np.int64)
        failure_sets = np.zeros(starts[-1] + LANES, np.uint32)
        return FailureCounts(starts, lengths, failure_sets, np.zeros(starts[-1]))


def _compact_counts(counts: FailureCounts) -> FailureCounts:
    """Return `counts` without its unused capacity, if that is at least half of it."""
    starts, lengths, failure_sets, fractions = counts
    if 2 * lengths.sum() > starts[-1]:
        return counts
    used = np.repeat(starts[:-1], lengths) + concatenate_ranges(lengths)
    padded_sets = np.pad(failure_sets[used], (0, LANES))
    return FailureCounts(compute_start_offsets(lengths), lengths, padded_sets, fractions[used])


class PanelLayout:
    """The panels of a `Layout`, for Shapley values or for interactions, and their tables' sizes.

    Attributes:
        widths: The floats in one table entry of each panel.
        dense_entry_counts: The entries of each panel if all its tables are dense.
        dense_starts: Where each panel's dense tables begin in one flat array, and then its length.
    """

    def __init__(self, layout: Layout, interactions: bool) -> None:
        leaves, clusters, ensemble = layout.leaves, layout.clusters, layout.ensemble
        self.slot_count = count_slots(len(ensemble.used_features), interactions)
        max_slots = int(np.sum(count_slots(clusters.records["bit_count"], interactions)))
        panels = Panels(
            np.zeros(len(clusters.records) - 1, table_plan.PANEL),
            np.empty(len(clusters.records) - 1, np.int64),
            np.empty((max_slots, 2), np.int64),
        )
        panel_count, total_slots = table_plan.build_panels(
            leaves,
            clusters,
            interactions,
            MAX_PANEL_FLOATS,
            np.zeros(self.slot_count, table_plan.SLOT_USAGE),
            np.empty(count_slots(MAX_LEAF_PLAYERS, interactions), np.int64),
            np.empty(table_plan.OPEN_PANELS, np.int64),
            panels,
        )
        slot_panels, slots = panels.slots[:total_slots].T
        slot_counts = panels.records["slot_count"][:panel_count]
        self.cluster_counts = panels.records["cluster_count"][:panel_count].copy()
        self.plan = TablePlan(
            leaves,
            clusters,
            np.argsort(panels.cluster_panels, kind="stable"),
            compute_start_offsets(self.cluster_counts),
            slots[np.argsort(slot_panels, kind="stable")].astype(np.uint32),
            compute_start_offsets(slot_counts),
            ensemble.forest.bitsets,
        )
        self.widths = table_plan.pad_width(slot_counts)
        self.dense_entry_counts = self.count_entries(2**MAX_LEAF_PLAYERS)
        self.dense_starts = compute_start_offsets(self.widths * self.dense_entry_counts)

    def sum_by_panel(self, cluster_values: Array) -> Array:
        plan = self.plan
        return np.add.reduceat(cluster_values[plan.panel_clusters], plan.cluster_starts[:-1])

    def count_entries(self, row_count: int) -> Ints:
        """Return the maximum number of entries that each panel needs for `row_count` rows."""
        pattern_counts = 1 << self.plan.clusters.records["bit_count"]
        return self.sum_by_panel(np.minimum(pattern_counts, row_count))

    def allocate_entries(self, entry_counts: Ints, row_count: int) -> Entries:
        return allocate_entries(self.cluster_counts.max(), int(entry_counts.max()), row_count)

    def can_cache(self, cache_capacity: int) -> bool:
        """Return whether dense tables for all panels fit in `cache_capacity` floats."""
        can_index = self.dense_entry_counts.max() <= MAX_BATCH_ROWS
        return bool(can_index and self.dense_starts[-1] <= cache_capacity)


class TableEngine(Engine):
    """Its units are panels. `counts` decides between interventional and path-dependent values."""

    def __init__(
        self, layout: Layout, counts: FailureCounts, values: Floats, interactions: bool
    ) -> None:
        panels = self._panels = layout.get_panels(interactions)
        self.plan = panels.plan
        weights = compute_shapley_weights(MAX_LEAF_PLAYERS, interactions)
        self.game = Game(counts, values, weights, interactions)
        self._feature_counts = np.diff(layout.leaves.records["first_condition"])
        self._batch_count = 0
        self._cache: Tables | None = None
        self._seconds = 1e-9 * (panels.cluster_counts + 2) * (0.5 + panels.widths / FLOAT_LANES)
        is_ignored = np.zeros(len(layout.ensemble.used_features), bool)
        self.base = float(self.compute_expected_values(is_ignored).sum())

    def compute_expected_values(self, is_ignored: Bools) -> Floats:
        """Return each node's value times the fraction of the reference that reaches it.

        Splits on the used features that `is_ignored` marks let every row pass.
        """
        rates = np.zeros(len(self.game.node_values))
        table_counts.sum_pass_rates(self.plan.leaves, self.game.counts, is_ignored, rates)
        return rates * self.game.node_values

    def estimate_costs(self, row_count: int) -> Costs:
        if self._cache is not None:
            return Costs(self._seconds)
        set_counts, interactions = self.game.counts.lengths, self.game.interactions
        leaf_seconds = estimate_fill_time(self._feature_counts, set_counts, row_count, interactions)
        first_leaves = self.plan.clusters.records["first_leaf"][:-1]
        fill_seconds = self._panels.sum_by_panel(np.add.reduceat(leaf_seconds, first_leaves))
        return Costs(self._seconds + fill_seconds / row_count, float(fill_seconds.sum()))

    def prepare_batch(self, cache_capacity: int, threads: int) -> None:
        """Cache dense tables at the third batch, which suggests many more, as in a service."""
        self._batch_count += 1
        if self._batch_count != 3 or not self._panels.can_cache(cache_capacity):
            return
        starts, no_rows = self._panels.dense_starts, np.zeros((1, LANES), np.uint16)
        tables = Tables(FILL_CACHE, allocate_aligned_empty(starts[-1]), starts)

        def fill_panels(task: Task) -> None:
            task = task._replace(rows=slice(0, 0))
            self._run_kernel(tables, no_rows, task, create_accumulator(1, 1))

        seconds = self.estimate_costs(MAX_BATCH_ROWS).seconds * MAX_BATCH_ROWS
        run_tasks(fill_panels, plan_tasks(seconds, 1, threads, split_rows=False), threads)
        self._cache = tables._replace(mode=USE_CACHE)

    @property
    def has_cache(self) -> bool:
        return self._cache is not None

    def add_cached_values(self, batch: Batch, accumulator: Accumulator) -> None:
        """Add the values of a batch of few rows to `accumulator`. It requires `has_cache`."""
        work = np.empty(len(self.plan.panel_clusters), np.int64), np.empty(FLOAT_LANES)
        table_rows.add_cached_values(
            self.plan, self._cache, batch.rows.bins, batch.row_count, *work, accumulator
        )

    def add_values(self, batch: Batch, task: Task, accumulator: Accumulator) -> None:
        self._run_kernel(self._cache, batch.rows.bins, task, accumulator)

    def _run_kernel(
        self, tables: Tables | None, bins: Array, task: Task, accumulator: Accumulator
    ) -> None:
        """Run `task` on dense `tables`, or on transient ones if that is None."""
        panels, entry_counts = self._panels, self._panels.dense_entry_counts
        if tables is None:
            entry_counts = panels.count_entries(task.row_count)
            buffer = allocate_aligned_empty(int((entry_counts * panels.widths)[task.units].max()))
            tables = Tables(TRANSIENT, buffer, np.zeros_like(panels.dense_starts))
        max_width, max_features = int(panels.widths.max()), self._feature_counts.max()
        table_values.add_table_values(
            panels.plan,
            (task.units.start, task.units.stop),
            self.game,
            bins,
            task.rows.start,
            task.row_count,
            panels.allocate_entries(entry_counts[task.units], task.row_count),
            table_values.allocate_workspace(panels.slot_count, max_width, max_features),
            tables,
            accumulator,
        )


def estimate_fill_time(
    feature_counts: Array, set_counts: Array, row_count: int, interactions: bool
) -> Floats:
    """Return the seconds to add each leaf to the table entries that `row_count` rows need.

    `feature_counts` and `set_counts` hold each leaf's number of features and of failure sets.
    """
    possible = 2.0**feature_counts
    entry_counts = 1 / (1 / possible + 5 / row_count)  # real rows have only some of the patterns
    scanning = entry_counts * 0.5 * (SCAN_OVERHEAD + set_counts)
    can_sum = feature_counts <= MAX_SUBSET_PLAYERS
    summing = np.where(can_sum, 0.5 * feature_counts * possible, np.inf)
    solving = entry_counts * (4 + 2 * feature_counts) * (feature_counts / 2 if interactions else 1)
    return np.asarray(1e-9 * (min(row_count, 400) + np.minimum(scanning, summing) + solving))
