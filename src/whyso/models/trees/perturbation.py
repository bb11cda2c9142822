"""Predictions with columns replaced, on bins: Pipeline steps run once, and no table is rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.kernels.bit_parallel import BLOCK_ROWS
from whyso.kernels.predict import KnownLeaves, add_grid_means
from whyso.kernels.splits import BinnedRows, combine_binned_rows
from whyso.kernels.vectors import LANES
from whyso.models.outputs import OutputView
from whyso.models.permutation_games import PermutationGames
from whyso.models.predictive_model import PredictiveModel
from whyso.models.probe import ColumnIndices, GridBatch, PerturbationPredictor, ProgressCallback
from whyso.models.reference_context import ReferenceContext
from whyso.models.trees.bit_parallel import StepPlan
from whyso.models.trees.engine import TASK_SECONDS, Batch, Task, plan_tasks
from whyso.models.trees.engine_selection import EngineSelector
from whyso.models.trees.scoring import MIN_CIRCUIT_ROWS, Scorer, TreeSubset
from whyso.models.trees.tables import TableEngine
from whyso.runtime.threads import get_usable_threads, map_ordered, run_tasks, split_range
from whyso.stats.hashing import compute_row_seeds

CPU_CACHE_FLOATS = 2**16
MAX_TASK_FLOATS = 2**22
MAX_CACHED_LEAVES = 2**24  # trees × rows
MAX_RESCORING_COST = 0.8  # relative to scoring all trees; above it, all trees are scored


class _Rescoring(NamedTuple):
    """The trees to evaluate for perturbed rows, and the scores that their sums update."""

    trees: TreeSubset
    baseline: Floats  # the offsets; or with `old_sums`, raw scores × the rows from `first_row` on
    old_sums: Floats | None = None  # of `trees`, for the same unperturbed rows
    first_row: int = 0

    def predict_raw(self, bins: Array, row_indices: Ints, _: Ints) -> Floats:
        """Return the raw scores (scores × rows) of `bins`, which perturb these original rows."""
        sums = self.trees.sum_scores(bins, slice(0, len(row_indices)), threads=1)
        if self.old_sums is None:
            return sums + self.baseline
        indices = row_indices - self.first_row
        return sums - self.old_sums[:, indices] + self.baseline[:, indices]


class _LeafRescoring(NamedTuple):
    """Like `_Rescoring` for all trees, but a row that stays in its leaf is not traversed again."""

    scorer: Scorer
    leaves: Array  # trees × unperturbed rows
    is_replaced: Bools
    grid_bins: Array

    @property
    def trees(self) -> TreeSubset:
        return self.scorer.all_trees

    def predict_raw(self, bins: Array, row_indices: Ints, points: Ints) -> Floats:
        known = KnownLeaves(self.leaves, row_indices, self.is_replaced, self.grid_bins, points)
        return self.scorer.predict_raw_perturbed(bins, known)


class TreePerturbationPredictor(PerturbationPredictor):
    """Needs each encoded column to depend on one column of `rows`, which `sources` gives."""

    def __init__(
        self,
        model: PredictiveModel,
        rows: Table,
        context: ReferenceContext,
        scorer: Scorer,
        get_selectors: Callable[[], list[EngineSelector]],
        sources: Ints,
    ) -> None:
        super().__init__(model, rows, context)
        self._scorer, self._get_selectors, self._sources = scorer, get_selectors, sources
        self.is_thread_safe = True
        self._bin_sources, self._code_sources = scorer.ensemble.binning.map_encoded_columns(sources)
        self._batch: Batch | None = None
        self._last_plan: tuple[tuple[int, ...], StepPlan] | None = None

    @property
    def batch(self) -> Batch:
        """All columns of the rows, binned on first use."""
        if self._batch is None:
            self._batch = self._scorer.binner.get_batch(self.rows, self.context)
        return self._batch

    def _predict(self, view: OutputView) -> Floats:
        return self.model.outputs.compute_view(self._raw_scores.T, view)

    @cached_property
    def _raw_scores(self) -> Floats:
        return self._scorer.predict_raw(self.batch, self.context.threads)

    def hash_rows(self, columns: ColumnIndices) -> Array:
        bins, codes = self._bin_replaced_columns(self.rows.create_keep_mask(columns))
        (bin_mask, code_mask), rows = self._mask_columns(columns), slice(len(self))
        keys = np.vstack([bins[np.flatnonzero(bin_mask), rows], codes[code_mask, rows]])
        return keys[0] if len(keys) == 1 else compute_row_seeds(keys, 0)

    def _mask_columns(self, columns: ColumnIndices) -> tuple[Bools, Bools]:
        """Return the masks of the bin columns and code columns that are derived from `columns`."""
        is_selected = np.append(~self.rows.create_keep_mask(columns)[0], False)  # for source -1
        return is_selected[self._bin_sources], is_selected[self._code_sources]

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        assert isinstance(replacement_rows, TreePerturbationPredictor)
        other = replacement_rows._bin_replaced_columns(keep_mask)
        rescoring = self._plan_rescoring(row_indices, keep_mask)
        return self._rescore(rescoring, row_indices, other, replacement_indices, keep_mask, view)

    def _rescore(
        self,
        rescoring: _Rescoring | _LeafRescoring,
        row_indices: Ints,
        other: BinnedRows,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        """Return `predict_masked` for the replacement rows' bins, `other`, by `rescoring`."""
        binning, threads = self._scorer.ensemble.binning, get_usable_threads(self.context.threads)
        original = self.batch.rows
        predictions = np.empty((len(row_indices), self._get_width(view)))

        def predict_slice(row_slice: slice) -> None:
            rows, other_rows = (
                row_indices[row_slice].astype(np.uint32),
                replacement_indices[row_slice].astype(np.uint32),
            )
            is_kept = np.array(
                (keep_mask[row_slice] if len(keep_mask) > 1 else keep_mask).T, order="C"
            )
            mixed = binning.allocate_rows(len(rows))
            inputs = original.bins, rows, other.bins, other_rows, is_kept
            combine_binned_rows(*inputs, self._bin_sources, rescoring.trees.bin_columns, mixed.bins)
            if code_count := len(self._code_sources):
                inputs = original.codes, rows, other.codes, other_rows, is_kept
                combine_binned_rows(*inputs, self._code_sources, np.arange(code_count), mixed.codes)
                binning.fill_combinations(mixed, slice(0, len(rows)))
            raw = rescoring.predict_raw(mixed.bins, rows, other_rows)
            predictions[row_slice] = self.model.outputs.compute_view(raw.T, view)

        task_rows = TASK_SECONDS / max(rescoring.trees.row_seconds, 1e-9)
        thread_rows = max(-(-len(row_indices) // threads), 2048)
        max_rows = int(min(self._scorer.binner.max_batch_rows, task_rows, thread_rows))
        run_tasks(predict_slice, split_range(len(row_indices), max_rows), threads)
        return predictions

    def predict_steps(
        self,
        columns: ColumnIndices,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        view: OutputView,
    ) -> Floats:
        assert isinstance(replacement_rows, TreePerturbationPredictor)
        scorer, (is_replaced, code_mask) = self._scorer, self._mask_columns(columns)
        arguments = columns, row_indices, replacement_rows, replacement_indices
        if not code_mask.any() and len(row_indices) >= MIN_CIRCUIT_ROWS:
            if scorer.is_small.mean() >= 0.5:
                return self._predict_circuit_steps(*arguments, is_replaced, view)
            leaf_count = len(scorer.is_small) * len(self)
            if len(replacement_rows) <= LANES and leaf_count <= MAX_CACHED_LEAVES:
                return self._predict_leaf_steps(*arguments, is_replaced, view)
        return super().predict_steps(*arguments, view)

    def _predict_leaf_steps(
        self,
        columns: ColumnIndices,
        row_indices: Ints,
        grid: TreePerturbationPredictor,
        points: Ints,
        is_replaced: Bools,
        view: OutputView,
    ) -> Floats:
        """Return `predict_steps` for a few replacement rows, from each row's cached leaves."""
        keep_mask = self.rows.create_keep_mask(columns)
        other = grid._bin_replaced_columns(keep_mask)
        rescoring = _LeafRescoring(self._scorer, self._leaves, is_replaced, other.bins)
        # A row's steps are adjacent, so threads get equal work even if the steps' costs differ.
        rows = row_indices.repeat(len(points))
        predictions = self._rescore(rescoring, rows, other, points.T.ravel(), keep_mask, view)
        return predictions.reshape(*points.T.shape, -1).swapaxes(0, 1)

    @cached_property
    def _leaves(self) -> Array:
        return self._scorer.find_leaves(self.batch, self.context.threads)

    def _predict_circuit_steps(
        self,
        columns: ColumnIndices,
        row_indices: Ints,
        replacement_rows: TreePerturbationPredictor,
        replacement_indices: Ints,
        is_replaced: Bools,
        view: OutputView,
    ) -> Floats:
        """Return `predict_steps`, evaluating a small tree only at steps that cross its splits."""
        scorer, threads = self._scorer, self.context.threads
        key, cached = tuple(columns), self._last_plan
        if cached is None or cached[0] != key:
            trees = scorer.ensemble.find_trees(is_replaced)
            cached = self._last_plan = key, scorer.bit_parallel.prepare_steps(trees, is_replaced)
        plan, keep_mask = cached[1], self.rows.create_keep_mask(columns)
        bins, other = self.batch.rows.bins, replacement_rows._bin_replaced_columns(keep_mask)
        original = bins, row_indices.astype(np.uint32)[np.newaxis]
        replacement = other.bins, replacement_indices.astype(np.uint32, order="C")
        raw = np.empty((len(scorer.ensemble.offset), *replacement_indices.shape))
        raw[:, 0] = self._raw_scores.take(row_indices, axis=1)

        def fill_entries(task: Task) -> None:
            scorer.bit_parallel.fill_step_scores(plan, original, replacement, task.rows, raw)

        seconds = np.array([5e-10 * len(plan.trees) * len(replacement_indices)])
        run_tasks(fill_entries, plan_tasks(seconds, len(row_indices), threads, True), threads)
        scores = raw.reshape(len(raw), -1)
        if not scorer.is_small.all():
            rows = np.tile(row_indices, len(replacement_indices))
            indices = replacement_indices.ravel()
            changed = self._find_changes(columns, rows, replacement_rows, indices)
            rescoring = _Rescoring(scorer.large_trees, np.zeros((len(raw), 1)))
            rows, indices = rows[changed], indices[changed]
            sums = self._rescore(rescoring, rows, other, indices, keep_mask, "raw").T
            scores[:, changed] += sums - self._large_tree_sums[:, rows]
        return self.model.outputs.compute_view(scores.T, view).reshape(*raw.shape[1:], -1)

    @cached_property
    def _large_tree_sums(self) -> Floats:
        bins, rows = self.batch.rows.bins, slice(0, len(self))
        return self._scorer.large_trees.sum_scores(bins, rows, self.context.threads)

    def predict_coalitions(
        self, games: PermutationGames, reference: PerturbationPredictor
    ) -> Floats:
        assert isinstance(reference, TreePerturbationPredictor)
        scorer, binning = self._scorer, self._scorer.ensemble.binning
        if len(self._code_sources) or not scorer.is_small.all():
            return super().predict_coalitions(games, reference)
        bins = []
        for rows, indices in (self, games.row_indices), (reference, games.reference_indices):
            bins.append(binning.allocate_rows(len(indices)).bins)
            source = rows.batch.rows.bins, indices.astype(np.uint32)
            columns = np.arange(len(self._bin_sources))
            combine_binned_rows(
                *source, *source, np.ones((1, 1), bool), 0 * columns, columns, bins[-1]
            )
        raw = np.empty((len(scorer.ensemble.offset), 2 * games.coalition_count))
        raw[:] = scorer.ensemble.offset[:, np.newaxis]
        players = games.column_players[self._bin_sources]
        scorer.bit_parallel.add_coalition_scores(games, players, bins[0], bins[1], raw)
        return raw

    def _plan_rescoring(self, row_indices: Ints, keep_mask: Bools) -> _Rescoring:
        """Return only the trees that split on a replaced column if that is faster, else all."""
        scorer, ensemble = self._scorer, self._scorer.ensemble
        if len(keep_mask) == 1 and len(row_indices) >= MIN_CIRCUIT_ROWS:
            is_replaced, code_mask = self._mask_columns(np.flatnonzero(~keep_mask[0]))
            is_replaced[ensemble.binning.combination_columns] = code_mask.any()
            affected = TreeSubset(scorer, ensemble.find_trees(is_replaced))
            rows = slice(int(row_indices.min()), int(row_indices.max()) + 1)
            passes = 1 + (rows.stop - rows.start) / len(row_indices)
            if affected.row_seconds * passes < MAX_RESCORING_COST * scorer.all_trees.row_seconds:
                old_sums = affected.sum_scores(self.batch.rows.bins, rows, self.context.threads)
                return _Rescoring(affected, self._raw_scores[:, rows], old_sums, rows.start)
        return _Rescoring(scorer.all_trees, ensemble.offset[:, np.newaxis])

    def _bin_replaced_columns(self, keep_mask: Bools) -> BinnedRows:
        """Return bins of these rows that are valid at least where `keep_mask` is False."""
        is_cached = self._batch is not None or self.rows is self.context.reference
        if is_cached or len(keep_mask) > 1 or len(self._code_sources):
            return self.batch.rows
        is_required = ~keep_mask[0][self._sources]
        return self._scorer.binner.bin_rows(self.rows, self.context.threads, is_required).rows

    def iter_grid_predictions(
        self, columns: ColumnIndices, grid: PerturbationPredictor, view: OutputView
    ) -> Iterator[GridBatch]:
        assert isinstance(grid, TreePerturbationPredictor)
        is_replaced, code_mask = self._mask_columns(columns)
        if code_mask.any():
            yield from super().iter_grid_predictions(columns, grid, view)
            return
        scorer, batch, points, row_count = self._scorer, self.batch, grid.batch, len(self)
        score_count, threads = len(scorer.ensemble.offset), get_usable_threads(self.context.threads)

        def predict_slice(row_slice: slice) -> GridBatch:
            raw = scorer.predict_raw_grid(is_replaced, points, batch, row_slice)
            predictions = self.model.outputs.compute_view(raw.reshape(score_count, -1).T, view)
            return row_slice, predictions.reshape(*raw.shape[1:], -1).swapaxes(0, 1)

        # Small trees are fastest on rows that fit in the CPU cache, and deep ones on many rows.
        row_floats = score_count * len(grid)
        ideal_rows = max(CPU_CACHE_FLOATS // row_floats, int(scorer.ensemble.node_counts.max()))
        task_rows = int(TASK_SECONDS / (scorer.all_trees.row_seconds * np.sqrt(len(grid))))
        block_count = max(min(ideal_rows, task_rows, -(-row_count // threads)) // BLOCK_ROWS, 1)
        step = min(block_count * BLOCK_ROWS, max(MAX_TASK_FLOATS // row_floats, 1))
        slices = [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]
        yield from map_ordered(predict_slice, slices, threads)

    def average_grid_predictions(
        self,
        columns: ColumnIndices,
        grid: PerturbationPredictor,
        weights: Floats,
        view: OutputView,
        advance: ProgressCallback = None,
    ) -> Floats:
        """On the score scale, the reference's failure counts give the mean without its rows."""
        assert isinstance(grid, TreePerturbationPredictor)
        context, ensemble = self.context, self._scorer.ensemble
        column_features = context.features.column_to_feature
        features = np.unique(column_features[np.asarray(columns, np.intp)])
        is_linear = view == "score" or (view == "response" and self.model.outputs.has_identity_link)
        is_reference = self.rows is context.reference and weights is context.weights
        has_whole_groups = np.isin(column_features, features).sum() == len(columns)
        is_replaced, code_mask = self._mask_columns(columns)
        can_use_counts = is_linear and is_reference and has_whole_groups and not code_mask.any()
        if not (can_use_counts and self._uses_only_tables):
            return super().average_grid_predictions(columns, grid, weights, view, advance)

        selectors = self._get_selectors()
        means, grid_bins = np.empty((len(selectors), len(grid))), grid.batch.rows.bins
        masks = np.empty(ensemble.node_counts.max(), np.int64)
        for selector, mean in zip(selectors, means, strict=True):
            mean[:] = selector.constant
            for engine in selector.get_interventional_engines(context, False, False)[0]:
                assert isinstance(engine, TableEngine)
                values = engine.compute_expected_values(np.isin(ensemble.used_features, features))
                add_grid_means(ensemble.forest, values, is_replaced, grid_bins, masks, mean)
        if advance:
            advance(1.0)
        return means.T

    @cached_property
    def _uses_only_tables(self) -> bool:
        row_count = len(self.context.reference)
        return all(selector.can_use_only_tables(row_count) for selector in self._get_selectors())
