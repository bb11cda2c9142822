"""Raw scores of binned rows, by the bit-parallel kernel where it is faster, else by traversal."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.kernels.bit_parallel import BLOCK_ROWS, Subcircuit
from whyso.kernels.predict import (
    FRAME,
    GRID_FRAME,
    KnownLeaves,
    add_grid_deltas,
    add_leaf_values,
    add_perturbed_leaf_values,
)
from whyso.models.trees.binning import Binner
from whyso.models.trees.bit_parallel import MAX_NODES, BinsFrom, BitParallelPredictor
from whyso.models.trees.engine import Batch, Task, plan_tasks
from whyso.models.trees.ensemble import Ensemble
from whyso.runtime.threads import map_ordered, run_tasks, split_range

MIN_CIRCUIT_ROWS = 1024  # for fewer, building the circuit costs more than it saves
MAX_UNPLANNED_ROWS = 4  # for so few, dividing the work into tasks costs more than the work
MAX_CACHED_FLOATS = 2**24  # for the lookup tables that all outputs' engines keep between calls


class Scorer:
    """Predicts with an ensemble.

    Attributes:
        cache_capacity: The floats that the engine of each explained output may cache.
        is_small: For each tree, whether the bit-parallel kernel can evaluate it.
        traversal_seconds: For each tree, the estimated time to traverse it with one row.
    """

    def __init__(self, ensemble: Ensemble, binner: Binner, output_count: int) -> None:
        self.ensemble, self.binner = ensemble, binner
        self.cache_capacity = MAX_CACHED_FLOATS // output_count
        self.is_small = ensemble.node_counts <= MAX_NODES
        self.traversal_seconds = 1e-9 * (1 + ensemble.reduce_by_tree(np.maximum, ensemble.depths))
        self.all_trees = TreeSubset(self, np.ones(len(ensemble.node_counts), bool))
        self.large_trees = TreeSubset(self, ~self.is_small)

    def predict_raw(self, batch: Batch, threads: int) -> Floats:
        """Return the raw scores (scores × rows)."""
        bins, rows, ensemble = batch.rows.bins, slice(0, batch.row_count), self.ensemble
        if 0 < batch.row_count <= MAX_UNPLANNED_ROWS:
            trees = np.arange(len(self.is_small)), ensemble.first_score, ensemble.values
            scores = self._sum_leaves((bins, 0), *trees, (len(ensemble.offset), batch.row_count))
        else:
            scores = self.all_trees.sum_scores(bins, rows, threads)
        scores += self.ensemble.offset[:, np.newaxis]
        return scores

    def sum_leaf_values(self, batch: Batch, trees: Ints, values: Floats, threads: int) -> Floats:
        """Return each row's sum of `values` (nodes) over the leaves that it reaches in `trees`."""
        sums, first_score = np.zeros((1, batch.row_count)), np.zeros_like(self.ensemble.first_score)
        rows = batch.rows.bins, 0
        self.traverse_trees(rows, trees, first_score, values.reshape(-1, 1), sums, threads)
        return sums[0]

    def find_leaves(self, batch: Batch, threads: int) -> Array:
        """Return the node that each row reaches in each tree (trees × rows, uint32)."""
        leaves = np.empty((len(self.is_small), batch.row_count), np.uint32)
        nodes = np.arange(len(self.ensemble.values), dtype=np.float64)

        def fill_tree(tree: int) -> None:
            leaves[tree] = self.sum_leaf_values(batch, np.array([tree]), nodes, threads=1)

        run_tasks(fill_tree, range(len(leaves)), threads)
        return leaves

    def predict_raw_perturbed(self, bins: Array, known: KnownLeaves) -> Floats:
        """Return the raw scores (scores × rows) of `bins`, which hold the rows of `known`."""
        ensemble, row_count = self.ensemble, len(known.row_indices)
        scores = np.zeros((len(ensemble.offset), row_count))
        add_perturbed_leaf_values(
            ensemble.forest,
            ensemble.first_score,
            ensemble.values,
            bins,
            known,
            np.empty(ensemble.node_counts.max(), np.int64),
            np.empty((2, row_count), np.uint32),
            np.empty(ensemble.max_depth + 1, FRAME),
            scores,
        )
        return scores + ensemble.offset[:, np.newaxis]

    def predict_raw_grid(
        self, is_replaced: Bools, grid: Batch, batch: Batch, rows: slice
    ) -> Floats:
        """Return raw scores (scores × grid × rows), with the marked bin columns from `grid`."""
        ensemble, row_count = self.ensemble, rows.stop - rows.start
        in_circuit = self.is_small & (row_count * 8 >= BLOCK_ROWS)
        parts = []
        for points in split_range(grid.row_count, BLOCK_ROWS):
            deltas = np.zeros((len(ensemble.offset), points.stop - points.start, row_count))
            deltas[:, 0] = ensemble.offset[:, None]
            grid_bins, row_bins = (grid.rows.bins, points.start), (batch.rows.bins, rows.start)
            if in_circuit.any():
                self.bit_parallel.add_grid_deltas(is_replaced, grid_bins, row_bins, deltas)
            if not in_circuit.all():
                add_grid_deltas(
                    ensemble.forest,
                    np.flatnonzero(~in_circuit),
                    ensemble.first_score,
                    ensemble.values,
                    is_replaced,
                    *grid_bins,
                    *row_bins,
                    np.empty((ensemble.max_depth + 1, row_count), np.uint32),
                    np.empty(ensemble.max_depth + 2, GRID_FRAME),
                    deltas,
                )
            for point in range(1, deltas.shape[1]):  # faster than cumsum along this axis
                deltas[:, point] += deltas[:, point - 1]
            parts.append(deltas)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    @cached_property
    def bit_parallel(self) -> BitParallelPredictor:
        return BitParallelPredictor(self.ensemble, np.flatnonzero(self.is_small))

    def traverse_trees(
        self,
        rows: BinsFrom,
        trees: Ints,
        first_score: Ints,
        values: Floats,
        out: Floats,
        threads: int,
    ) -> None:
        """Add the `values` (nodes × width) of the leaves reached to `out` (scores × rows)."""

        def score_task(task: Task) -> Floats:
            task_rows, shape = (rows[0], rows[1] + task.rows.start), (len(out), task.row_count)
            return self._sum_leaves(task_rows, trees[task.units], first_score, values, shape)

        tasks = plan_tasks(self.traversal_seconds[trees], out.shape[1], threads, split_rows=False)
        for task, scores in zip(tasks, map_ordered(score_task, tasks, threads), strict=True):
            out[:, task.rows] += scores

    def _sum_leaves(
        self, rows: BinsFrom, trees: Ints, first_score: Ints, values: Floats, shape: tuple[int, int]
    ) -> Floats:
        """Return the sums of the `values` of the leaves reached, with `shape` (scores × rows)."""
        scores, buffers = np.zeros(shape), np.empty((2, shape[1]), np.uint32)
        stack, forest = np.empty(self.ensemble.max_depth + 1, FRAME), self.ensemble.forest
        add_leaf_values(forest, trees, first_score, values, *rows, buffers, stack, scores)
        return scores


class TreeSubset:
    """The trees that `tree_mask` marks. `row_seconds` estimates their time for one row."""

    def __init__(self, scorer: Scorer, tree_mask: Bools) -> None:
        self._scorer, self._tree_mask = scorer, tree_mask
        self.row_seconds = float(scorer.traversal_seconds[tree_mask].sum())

    @cached_property
    def bin_columns(self) -> Ints:
        return self._scorer.ensemble.find_bin_columns(self._tree_mask)

    def sum_scores(self, bins: Array, rows: slice, threads: int) -> Floats:
        """Return what these trees add to the raw scores (scores × rows)."""
        scorer, ensemble, row_count = self._scorer, self._scorer.ensemble, rows.stop - rows.start
        scores = np.zeros((len(ensemble.offset), row_count))
        in_circuit = self._tree_mask & scorer.is_small & (row_count >= MIN_CIRCUIT_ROWS)
        if in_circuit.any():
            predictor, subcircuit = scorer.bit_parallel, self._subcircuit

            def score_task(task: Task) -> None:
                part = np.zeros((len(scores), task.row_count))
                predictor.add_scores(subcircuit, (bins, rows.start + task.rows.start), part)
                scores[:, task.rows] = part

            seconds = np.array([1e-9 * in_circuit.sum()])
            run_tasks(score_task, plan_tasks(seconds, row_count, threads, split_rows=True), threads)
        if len(trees := np.flatnonzero(self._tree_mask & ~in_circuit)):
            first_score, values = ensemble.first_score, ensemble.values
            scorer.traverse_trees((bins, rows.start), trees, first_score, values, scores, threads)
        return scores

    @cached_property
    def _subcircuit(self) -> Subcircuit:
        return self._scorer.bit_parallel.select_trees(self._tree_mask)
