"""Predictions with columns replaced, for a model that adds one term for each column."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.outputs import OutputView
from whyso.models.permutation_games import PermutationGames
from whyso.models.predictive_model import PredictiveModel
from whyso.models.probe import MAX_GRID_VALUES, ColumnIndices, GridBatch, PerturbationPredictor
from whyso.models.reference_context import ReferenceContext
from whyso.runtime.threads import raise_if_cancelled, split_range

MAX_TERM_VALUES = 2**26  # rows × columns × raw scores; a larger table has its rows rebuilt instead


class AdditivePredictor(PerturbationPredictor):
    """Looks up terms, so that Pipeline steps run once and no table is rebuilt.

    The raw scores are `intercept` plus the sum of `compute_terms(rows)`, which has the shape
    (raw scores × the model's used columns × rows).
    """

    def __init__(
        self,
        model: PredictiveModel,
        rows: Table,
        context: ReferenceContext,
        compute_terms: Callable[[Table], Floats],
        intercept: Floats,
    ) -> None:
        super().__init__(model, rows, context)
        self.is_thread_safe = True
        self._terms, self._columns = compute_terms(rows), model.get_used_columns()
        self._player_terms: dict[bytes, Floats] = {}
        self._raw = self._terms.sum(axis=1) + intercept[:, np.newaxis]

    def _predict(self, view: OutputView) -> Floats:
        return self.model.outputs.compute_view(self._raw.T, view)

    def _select_terms(self, columns: ColumnIndices) -> Floats:
        return self._terms[:, np.isin(self._columns, columns)]

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        assert isinstance(replacement_rows, AdditivePredictor)
        raise_if_cancelled()
        raw = self._raw.take(row_indices, axis=1)
        for index in np.flatnonzero(~keep_mask[:, self._columns].all(axis=0)):
            changes = replacement_rows._terms[:, index].take(replacement_indices, axis=1)
            changes -= self._terms[:, index].take(row_indices, axis=1)
            raw += changes * ~keep_mask[:, self._columns[index]]
        return self.model.outputs.compute_view(raw.T, view)

    def iter_grid_predictions(
        self, columns: ColumnIndices, grid: PerturbationPredictor, view: OutputView
    ) -> Iterator[GridBatch]:
        assert isinstance(grid, AdditivePredictor)
        old, new = self._select_terms(columns).sum(axis=1), grid._select_terms(columns).sum(axis=1)
        for rows in split_range(len(self), MAX_GRID_VALUES // new.size):
            raw = new[:, None] - old[:, rows, None] + self._raw[:, rows, None]
            predictions = self.model.outputs.compute_view(raw.reshape(len(raw), -1).T, view)
            yield rows, predictions.reshape(*raw.shape[1:], -1)

    def predict_coalitions(
        self, games: PermutationGames, reference: PerturbationPredictor
    ) -> Floats:
        from whyso.kernels.permutation_games import fill_additive_scores

        assert isinstance(reference, AdditivePredictor)
        indices = games.row_indices, games.reference_indices, games.permutations, games.starts
        terms, other_terms = self._get_player_terms(games), reference._get_player_terms(games)
        raw = np.empty((len(self._raw), 2, games.coalition_count))
        for k, out in enumerate(raw):
            scores = self._raw[k], reference._raw[k]
            fill_additive_scores(*indices, terms[k], other_terms[k], *scores, out)
        return raw.reshape(len(raw), -1)

    def _get_player_terms(self, games: PermutationGames) -> Floats:
        """Return the sum of each player's terms (raw scores × rows × players)."""
        key = games.column_players.tobytes()
        if key not in self._player_terms:
            sums = np.zeros((len(self._raw), games.permutations.shape[1], len(self)))
            for index, player in enumerate(games.column_players[self._columns]):
                sums[:, player] += self._terms[:, index]
            self._player_terms[key] = np.ascontiguousarray(sums.swapaxes(1, 2))
        return self._player_terms[key]
