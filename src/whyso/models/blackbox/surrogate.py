"""A control variate that all explained rows share: a booster that approximates the black box.

Shapley values are linear, so the model's equal the surrogate's, which are exact, plus those of the
residual, which are sampled with less variance. The fit is independent of every explained row's
sample, so a poor fit causes no bias.
"""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.blackbox.games import GameFunction
from whyso.models.blackbox.oblivious_trees import fit_trees, predict_trees
from whyso.models.blackbox.reference import RARE_CODE, CodedReference, CodedRows

TRAINING_ROWS = 2**14
TRAINING_BATCH_ROWS = 1024
SIGNAL_ROWS = 512
BIN_COUNT = 32
MAX_PLAYERS, MAX_OUTPUTS = 100, 10


def select_players(importance: Floats) -> Ints:
    """Return the players that a surrogate may use, given `importance` (players × outputs).

    A player that any output may ignore is excluded, so that its value stays exactly 0. The result
    is empty if there are too many outputs.
    """
    is_active = (importance > 0).all(axis=1) & (importance.shape[1] <= MAX_OUTPUTS)
    order = np.argsort(-importance.sum(axis=1).round(9), kind="stable")
    return np.sort(order[is_active[order]][:MAX_PLAYERS])


class Surrogate:
    """Boosted trees, fitted to the model's predictions for mixtures of two reference rows."""

    def __init__(
        self, reference: CodedReference, importance: Floats, rng: np.random.Generator
    ) -> None:
        """`importance` (players × outputs) must give `select_players` at least one player."""
        self._reference, self._players = reference, select_players(importance)
        self._binners = [_PlayerBinner(reference, player) for player in self._players]
        indices = reference.table_indices
        self._reference_bins = self._encode_bins(reference.table, indices, reference.codes)
        bins, targets = self._create_training_set(rng)
        self._trees = fit_trees(bins, targets, importance[self._players].sum(axis=1), rng)
        self._reference_outputs = predict_trees(self._trees, self._reference_bins)
        self._tables = [
            tree.tabulate_shapley_values(self._reference_bins, reference.weights)
            for tree in self._trees
        ]

    def estimate_mean_square(self) -> float:
        """Return the mean over the reference of a row's sum of squared Shapley values."""
        indices = self._reference.find_quantile_rows((np.arange(SIGNAL_ROWS) + 0.5) / SIGNAL_ROWS)
        values = self._compute_values(self._reference_bins.take(indices, axis=1))
        return float(np.sum(values**2)) / SIGNAL_ROWS

    def explain_rows(self, rows: CodedRows) -> tuple[Floats, GameFunction]:
        """Return exact Shapley values (rows × players × outputs), and the surrogate's games."""
        bins = self._encode_bins(rows.table, slice(None), rows.codes)

        def predict_mixed(row_indices: Ints, reference_indices: Ints, keep_mask: Bools) -> Floats:
            mixed = self._mix_bins(bins.take(row_indices, axis=1), reference_indices, keep_mask)
            return predict_trees(self._trees, mixed)

        outputs = predict_trees(self._trees, bins), self._reference_outputs
        return self._compute_values(bins), GameFunction(*outputs, predict_mixed)

    def _compute_values(self, bins: Array) -> Floats:
        values = np.zeros((bins.shape[1], len(self._reference.players), len(self._reference.base)))
        for tree, table in zip(self._trees, self._tables, strict=True):
            values[:, self._players[np.unique(tree.players)]] += table[tree.find_leaves(bins)]
        return values

    def _create_training_set(self, rng: np.random.Generator) -> tuple[Array, Floats]:
        """Return the bins and predictions of random coalitions, all sizes being equally likely."""
        reference, predict = self._reference, self._reference.predict
        bins, targets = [], []
        # The batch size is fixed, because it can change a prediction's last digits, and so a split.
        for _ in range(TRAINING_ROWS // TRAINING_BATCH_ROWS):
            first, second = reference.find_quantile_rows(rng.random((2, TRAINING_BATCH_ROWS)))
            members = rng.random((len(reference.players) + 1, len(first))) < rng.random(len(first))
            keep_mask, indices = members[reference.column_players].T, reference.table_indices
            table = reference.table
            mixed = table.combine_rows(indices[first], table, indices[second], keep_mask)
            targets.append(predict.model.predict(mixed, predict.view))
            bins.append(self._mix_bins(self._reference_bins.take(first, axis=1), second, keep_mask))
        return np.hstack(bins), np.vstack(targets)

    def _mix_bins(self, bins: Array, reference_indices: Ints, keep_mask: Bools) -> Array:
        """Return `bins` (players × rows) where `keep_mask` is set, and else the reference's."""
        columns = [self._reference.player_columns[player][0] for player in self._players]
        replacements = self._reference_bins.take(reference_indices, axis=1)
        return np.asarray(replacements ^ (replacements ^ bins) * keep_mask.T[columns])

    def _encode_bins(self, table: Table, indices: Ints | slice, codes: Array) -> Array:
        """Return the bins (players × rows) of the rows `indices` of `table`, which have `codes`."""
        return np.array([binner.encode_rows(table, indices, codes) for binner in self._binners])


class _PlayerBinner:
    """Extends the reference's bins of one player to any rows: by value, or else by code."""

    def __init__(self, reference: CodedReference, player: int) -> None:
        self._player, self._column_index = player, reference.player_columns[player][0]
        bins = reference.bin_player(player, BIN_COUNT)
        values = reference.get_ordered_values(player)
        self._edges: Array | None = None
        self._code_bins = np.zeros(RARE_CODE + 1, np.uint8)
        if values is None:
            self._code_bins[reference.codes[:, player]] = bins
        else:
            self._edges = np.unique([np.fmin.reduce(values[bins == b]) for b in np.unique(bins)])

    def encode_rows(self, table: Table, indices: Ints | slice, codes: Array) -> Array:
        if self._edges is None:
            return np.asarray(self._code_bins[codes[:, self._player]])
        values = table.get_column(self._column_index).values[indices]
        bins = np.searchsorted(self._edges, values, side="right")
        return np.where(np.isnan(values), 0, bins).astype(np.uint8)
