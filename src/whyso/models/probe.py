"""Predicting rows in which some columns are replaced by values from other rows.

Every method except Shapley values is built on these operations. The implementations here need
only predictions; a converted model may override them with faster ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.batched_predictor import BatchedPredictor
from whyso.models.outputs import OutputView
from whyso.models.permutation_games import PermutationGames
from whyso.models.predictive_model import PredictiveModel
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.runtime.threads import run_tasks, split_range
from whyso.stats.hashing import compute_row_seeds

ColumnIndices: TypeAlias = Sequence[int] | Ints
# Row indices, and the predictions of those rows (rows × grid points × outputs).
GridBatch: TypeAlias = tuple[Ints | slice, Floats]
# Called with each fraction of the work that is completed.
ProgressCallback: TypeAlias = Callable[[float], None] | None

MAX_GRID_VALUES = 2**20  # in one batch
MAX_MASK_VALUES = 2**24
MAX_DEDUPLICATED_COLUMNS = 256


class PerturbationPredictor:
    """Predicts perturbations of `rows`.

    Replacement rows and grids are also instances of this class, for the same model and columns,
    so that a backend encodes each table only once.

    Attributes:
        is_thread_safe: Whether perturbed predictions call none of the user's objects.
    """

    def __init__(self, model: PredictiveModel, rows: Table, context: ReferenceContext) -> None:
        self.model, self.rows, self.context = model, rows, context
        self.is_thread_safe = model.is_cheap_to_call
        self._predictions: dict[OutputView, Floats] = {}
        self._last_hashes: tuple[tuple[int, ...], Array] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def predict(self, view: OutputView) -> Floats:
        """Return the cached, read-only predictions of the unperturbed rows (rows × outputs)."""
        if view not in self._predictions:
            self._predictions[view] = self._predict(view)
            self._predictions[view].flags.writeable = False
        return self._predictions[view]

    def _predict(self, view: OutputView) -> Floats:
        return self._get_batched_predictor(view)(self.rows)

    def _get_batched_predictor(self, view: OutputView) -> BatchedPredictor:
        key = CacheKey("batched predictor", (view,))
        return self.context.get_cached(
            key, lambda: BatchedPredictor(self.model, self.context, view)
        )

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        """Return the predictions (combined rows × outputs) of rows that each combine two rows.

        Combined row i takes the columns where `keep_mask[i]` is True from row `row_indices[i]`,
        and the others from row `replacement_indices[i]` of `replacement_rows`. `keep_mask` is
        combined rows × columns, or 1 × columns if it is the same for all.
        """
        predict = self._get_batched_predictor(view)
        mask = np.broadcast_to(keep_mask, (len(row_indices), keep_mask.shape[1]))
        predictions = np.empty((len(row_indices), self._get_width(view)))

        def predict_batch(batch: slice) -> None:
            combined = self.rows.combine_rows(
                row_indices[batch], replacement_rows.rows, replacement_indices[batch], mask[batch]
            )
            predictions[batch] = predict(combined)

        # Unlike a plain loop, this stops when the enclosing task is cancelled.
        run_tasks(predict_batch, split_range(len(row_indices), predict.max_rows), threads=1)
        return predictions

    def predict_coalitions(
        self, games: PermutationGames, reference: PerturbationPredictor
    ) -> Floats:
        """Return raw scores (scores × coalitions): the forward coalitions, then the reverse."""
        raw = np.empty((self._get_width("raw"), 2, games.coalition_count))
        game_values = 2 * int(games.sizes.max()) * len(games.column_players)
        for part in split_range(len(games.sizes), MAX_MASK_VALUES // max(game_values, 1)):
            indices, keep_mask = games.list_coalitions(part)
            rows, replacements = games.row_indices[indices], games.reference_indices[indices]
            scores = self.predict_masked(rows, reference, replacements, keep_mask, "raw")
            coalitions = slice(games.starts[part.start], games.starts[part.stop])
            raw[..., coalitions] = scores.T.reshape(len(raw), 2, len(indices) // 2)
        return raw.reshape(len(raw), -1)

    def hash_rows(self, columns: ColumnIndices) -> Array:
        """Return an integer for each row, equal where the model reads `columns` identically."""
        used_columns = np.intersect1d(columns, self.model.get_used_columns())
        return compute_row_seeds(self.rows.hash_values(used_columns), 0)

    def predict_replaced(
        self,
        columns: ColumnIndices,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        view: OutputView,
    ) -> Floats:
        """Return the predictions (rows × outputs) with `columns` taken from replacement rows.

        `replacement_indices` has an entry for each row. Any leading axes are in the result too.
        """
        hashes = self.hash_rows(columns)
        new_hashes = hashes if replacement_rows is self else replacement_rows.hash_rows(columns)
        changed = np.nonzero(new_hashes[replacement_indices] != hashes)
        shape = (*replacement_indices.shape, self._get_width(view))
        predictions = np.array(np.broadcast_to(self.predict(view), shape))
        indices, mask = replacement_indices[changed], self.rows.create_keep_mask(columns)
        predictions[changed] = self.predict_masked(
            changed[-1], replacement_rows, indices, mask, view
        )
        return predictions

    def predict_steps(
        self,
        columns: ColumnIndices,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        view: OutputView,
    ) -> Floats:
        """Return the predictions (steps × entries × outputs) as `columns` take a series of values.

        At step s, entry i is row `row_indices[i]` with `columns` from the replacement row
        `replacement_indices[s, i]`. Trees are fastest if consecutive entries have similar values,
        and if each step is near the one before, or for the first, near the row's own value.
        """
        keep_mask, shape = self.rows.create_keep_mask(columns), (*replacement_indices.shape, -1)
        rows, indices = np.tile(row_indices, len(replacement_indices)), replacement_indices.ravel()
        changed = self._find_changes(columns, rows, replacement_rows, indices)
        # Predicting the unperturbed rows, once for all calls, pays only if enough keep their value.
        if len(rows) - len(changed) > 0.75 * min(len(self), len(row_indices)):
            predictions = self.predict(view)[rows]
            predictions[changed] = self.predict_masked(
                rows[changed], replacement_rows, indices[changed], keep_mask, view
            )
        else:
            predictions = self.predict_masked(rows, replacement_rows, indices, keep_mask, view)
        return predictions.reshape(shape)

    def _find_changes(
        self,
        columns: ColumnIndices,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
    ) -> Ints:
        """Return the indices of the pairs of rows whose `columns` the model reads differently."""
        key, cached = tuple(columns), self._last_hashes
        if cached is None or cached[0] != key:  # consecutive batches replace the same columns
            cached = self._last_hashes = key, self.hash_rows(columns)
        new_hashes = replacement_rows.hash_rows(columns)
        return np.flatnonzero(new_hashes[replacement_indices] != cached[1][row_indices])

    def iter_grid_predictions(
        self, columns: ColumnIndices, grid: PerturbationPredictor, view: OutputView
    ) -> Iterator[GridBatch]:
        """Yield, in bounded batches, each row's predictions with `columns` from each grid row."""
        _, points, point_ids = np.unique(
            grid.hash_rows(columns), return_index=True, return_inverse=True
        )
        distinct_rows, duplicate_ids = self._deduplicate_rows(columns)
        order, mask = np.argsort(duplicate_ids, kind="stable"), self.rows.create_keep_mask(columns)
        max_rows = max(1, MAX_GRID_VALUES // (len(grid) * self._get_width(view)))
        for batch in split_range(len(distinct_rows), min(max_rows, max(1, 2**16 // len(points)))):
            rows = distinct_rows[batch]
            tiled_points = np.tile(points, len(rows))
            predictions = self.predict_masked(
                rows.repeat(len(points)), grid, tiled_points, mask, view
            )
            predictions = predictions.reshape(len(rows), len(points), -1)[:, point_ids]
            start, stop = np.searchsorted(duplicate_ids, [batch.start, batch.stop], sorter=order)
            for part in split_range(stop - start, max_rows):
                row_indices = order[start:stop][part]
                yield row_indices, predictions[duplicate_ids[row_indices] - batch.start]

    def average_grid_predictions(
        self,
        columns: ColumnIndices,
        grid: PerturbationPredictor,
        weights: Floats,
        view: OutputView,
        advance: ProgressCallback = None,
    ) -> Floats:
        """Return the partial dependence: the weighted sum over rows (grid points × outputs)."""
        means = np.zeros((len(grid), self._get_width(view)))
        for rows, predictions in self.iter_grid_predictions(columns, grid, view):
            means += np.einsum("r,rgk->gk", weights[rows], predictions)
            if advance:
                advance(len(predictions) / len(self))
        return means

    def _deduplicate_rows(self, ignored_columns: ColumnIndices) -> tuple[Ints, Ints]:
        """Group rows that agree on all other columns. Return a row of each, and each row's id."""
        used_columns = self.model.get_used_columns()
        if len(used_columns) > MAX_DEDUPLICATED_COLUMNS:
            return np.arange(len(self)), np.arange(len(self))
        hashes = self._hash_sums - self._sum_hashes(np.intersect1d(ignored_columns, used_columns))
        return np.unique(hashes, return_index=True, return_inverse=True)[1:]

    @cached_property
    def _hash_sums(self) -> Array:
        return self._sum_hashes(self.model.get_used_columns())

    def _sum_hashes(self, columns: Ints) -> Array:
        """Return an additive hash of each row, from which a column's hash can be subtracted."""
        total = np.zeros(len(self), np.uint64)
        for column in columns.tolist():
            total += compute_row_seeds(self.rows.hash_values([column]), column)
        return total

    def _get_width(self, view: OutputView) -> int:
        return self.model.outputs.get_width(view)
