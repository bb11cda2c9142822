"""Predictions with columns replaced, for a sum of lookup tables of one or two columns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.kernels.lookup import add_pair_scores
from whyso.models.additive import AdditivePredictor
from whyso.models.lookup.packing import PackedTables
from whyso.models.outputs import OutputView
from whyso.models.permutation_games import PermutationGames
from whyso.models.predictive_model import PredictiveModel
from whyso.models.probe import ColumnIndices, GridBatch, PerturbationPredictor
from whyso.models.reference_context import ReferenceContext
from whyso.stats.hashing import compute_row_seeds


class ColumnTables(NamedTuple):
    """A model's tables, where each binning depends on one of the user's columns."""

    singles: PackedTables
    pairs: PackedTables
    intercept: Floats
    sources: Ints  # the column of each binning


class LookupPredictor(AdditivePredictor):
    """Adds the changes of the pair tables to those of the one-column terms."""

    def __init__(
        self,
        model: PredictiveModel,
        rows: Table,
        context: ReferenceContext,
        tables: ColumnTables,
        bins: Array,
    ) -> None:
        singles, self._pairs, intercept, self._sources = tables
        self._bins, columns = bins, model.get_used_columns()
        terms = np.zeros((len(intercept), len(columns), len(rows)))
        singles.add_to_slots(bins, np.searchsorted(columns, self._sources[singles.binnings]), terms)
        super().__init__(model, rows, context, lambda _: terms, intercept)
        self._raw += self._pairs.sum_entries(bins)
        self._pair_columns = self._sources[self._pairs.binnings]

    def hash_rows(self, columns: ColumnIndices) -> Array:
        return compute_row_seeds(self._bins[np.isin(self._sources, columns)], 0)

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        assert isinstance(replacement_rows, LookupPredictor)
        arguments = row_indices, replacement_rows, replacement_indices, keep_mask
        raw, is_kept = super().predict_masked(*arguments, "raw"), np.asarray(keep_mask.all(axis=0))
        changed = np.flatnonzero(~is_kept[self._pair_columns].all(axis=1))
        if len(changed):
            binnings = np.unique(self._pairs.binnings[changed])
            bins = np.empty((len(self._bins), len(row_indices)), np.uint32)
            for index in binnings:
                bins[index] = self._bins[index].take(row_indices)
            old = self._pairs.sum_entries(bins, changed)
            for index in binnings[~is_kept[self._sources[binnings]]]:
                new_bins = replacement_rows._bins[index].take(replacement_indices)
                bins[index] = np.where(keep_mask[:, self._sources[index]], bins[index], new_bins)
            raw += (self._pairs.sum_entries(bins, changed) - old).T
        return self.model.outputs.compute_view(raw, view)

    def iter_grid_predictions(
        self, columns: ColumnIndices, grid: PerturbationPredictor, view: OutputView
    ) -> Iterator[GridBatch]:
        assert isinstance(grid, LookupPredictor)
        is_replaced = np.isin(self._sources, columns)
        changed = np.flatnonzero(is_replaced[self._pairs.binnings].any(axis=1))
        for rows, raw in super().iter_grid_predictions(columns, grid, "raw"):
            bins = np.ascontiguousarray(self._bins[:, rows])
            raw -= self._pairs.sum_entries(bins, changed).T[:, None]
            for index in changed.tolist():
                (first, second), entries = self._pairs.tables[index]
                if not is_replaced[second]:
                    first, second, entries = second, first, entries.swapaxes(1, 2)
                if is_replaced[first]:
                    raw += entries[:, grid._bins[first], grid._bins[second]].T
                else:
                    on_grid = np.moveaxis(entries[:, :, grid._bins[second]], 0, -1)
                    raw += on_grid.take(bins[first], axis=0)
            predictions = self.model.outputs.compute_view(raw.reshape(-1, raw.shape[2]), view)
            yield rows, predictions.reshape(*raw.shape[:2], -1)

    def predict_coalitions(
        self, games: PermutationGames, reference: PerturbationPredictor
    ) -> Floats:
        assert isinstance(reference, LookupPredictor)
        raw, pairs = super().predict_coalitions(games, reference), self._pairs
        if not pairs.tables:
            return raw
        indices = games.row_indices, games.reference_indices, games.permutations, games.starts
        bins = self._bins_by_row, reference._bins_by_row
        tables = pairs.records, games.column_players[self._pair_columns].astype(np.uint32)
        player_count = games.permutations.shape[1]
        buffers = np.empty(player_count, np.uint32), np.empty((player_count, 2))
        for entries, out in zip(pairs.entries, raw, strict=True):
            add_pair_scores(*indices, *bins, *tables, entries, *buffers, out.reshape(2, -1))
        return raw

    @cached_property
    def _bins_by_row(self) -> Array:
        return np.ascontiguousarray(self._bins.T)
