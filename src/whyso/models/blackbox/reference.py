"""The deduplicated reference, and byte codes that show on which players two rows differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints, sum_by_group
from whyso.data.table import Table
from whyso.models.batched_predictor import BatchedPredictor
from whyso.models.reference_context import ReferenceContext
from whyso.models.sampling import quantize_outputs, sort_by_output
from whyso.stats.hashing import compute_row_seeds

# A player's values are coded by their frequency rank. All rarer values get this code, which equals
# no value: a missed equality wastes a few model rows, and changes no result.
RARE_CODE = 255
# Takes row indices, reference indices, and which values come from the row (rows × columns).
MixedPredictor: TypeAlias = Callable[[Ints, Ints, Bools], Floats]


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Rows to explain."""

    table: Table
    codes: Array  # rows × players, uint8
    seeds: Array  # each depends only on the context's seed and the row's values
    outputs: Floats  # rows × outputs
    predict_mixed: MixedPredictor | None = None  # takes indices in the whole reference table

    def __len__(self) -> int:
        return len(self.outputs)


class CodedReference:
    """The distinct reference rows of nonzero weight, sorted by the model's output.

    Attributes:
        players: The feature of each player: all features, except those known to be unused.
        player_columns: The columns of each player.
        column_players: The player of each column. Unused columns get one past the last player,
            which is in no coalition.
        table_indices: The index in `table` of each distinct row.
        outputs: Distinct rows × outputs.
        base: The weighted mean of `outputs`.
        argmin: For each output, the row with its lowest value; `argmax` has the highest.
        codes: Distinct rows × players.
    """

    def __init__(self, context: ReferenceContext, predict: BatchedPredictor) -> None:
        self.table, self.predict, self.seed = context.reference, predict, context.seed
        used = np.sort(predict.model.get_used_columns())
        self.players, self.player_columns, self.column_players = context.group_players(used)

        weighted = np.flatnonzero(context.weights)
        keys = _combine_hashes(self._hash_players(self.table), len(self.table))[weighted]
        _, first, duplicate_ids = np.unique(keys, return_index=True, return_inverse=True)
        distinct = weighted[first]
        parts = np.array_split(distinct, -(-len(distinct) // predict.max_rows))
        outputs = np.concatenate([predict(self.table.take(part)) for part in parts])
        quantized, order = quantize_outputs(outputs), sort_by_output(outputs)

        self.table_indices: Ints = distinct[order]
        self.weights: Floats = sum_by_group(duplicate_ids, context.weights[weighted])[order]
        self.outputs: Floats = outputs[order]
        self.base: Floats = self.weights @ self.outputs
        self.argmin, self.argmax = quantized[order].argmin(axis=0), quantized[order].argmax(axis=0)
        self._cumulative_weights = np.cumsum(self.weights)
        self._common_hashes: list[Array] = []
        self.codes = np.empty((len(self), len(self.players)), np.uint8)
        for player, hashes in enumerate(self._hash_players(self.table)):
            values, counts = np.unique(hashes[self.table_indices], return_counts=True)
            self._common_hashes.append(values[np.argsort(-counts, kind="stable")[:RARE_CODE]])
            self.codes[:, player] = self._encode_hashes(hashes[self.table_indices], player)
        self._max_nonzero_codes = int(np.count_nonzero(self.codes, axis=1).max())

    def __len__(self) -> int:
        return len(self.weights)

    def find_quantile_rows(self, quantiles: Floats) -> Ints:
        """Return the rows at these quantiles of the cumulative weight."""
        indices = np.searchsorted(self._cumulative_weights, quantiles, side="right")
        return np.minimum(indices, len(self) - 1)

    def encode_rows(self, table: Table, outputs: Floats) -> CodedRows:
        """Return `table` with its codes and seeds. `outputs` is the model's predictions for it."""
        codes = np.empty((len(table), len(self.players)), np.uint8)
        unused = np.flatnonzero(self.column_players == len(self.players)).tolist()
        keys = _combine_hashes((table.hash_values([j])[0] for j in unused), len(table))
        for player, hashes in enumerate(self._hash_players(table)):
            codes[:, player] = self._encode_hashes(hashes, player)
            keys = _combine_hashes([keys, hashes], len(table))
        return CodedRows(table, codes, compute_row_seeds(keys[np.newaxis], self.seed), outputs)

    def take_rows(self, indices: Ints) -> CodedRows:
        """Return some of the distinct rows as rows to explain, without calling the model."""
        table = self.table.take(self.table_indices[indices])
        return CodedRows(table, self.codes[indices], indices, self.outputs[indices])

    def compare_codes(self, codes: Array, indices: Ints | slice = slice(None)) -> Bools:
        """Return where `codes` differ from the reference rows `indices` (games × players)."""
        return (codes != self.codes[indices]) | (codes == RARE_CODE)

    def get_max_sizes(self, codes: Array) -> Ints:
        """Return, for each row of `codes`, an upper bound on the players in any of its games."""
        # Code 0 is the most frequent value, so the bound is tight for sparse tables too.
        sizes = np.count_nonzero(codes, axis=-1) + self._max_nonzero_codes
        return np.minimum(sizes, len(self.players))

    def get_ordered_values(self, player: int) -> Array | None:
        """Return each distinct row's number or date; None for a category or a group of columns."""
        first, *others = self.player_columns[player]
        column = self.table.get_column(first)
        return None if others or column.kind == "category" else column.values[self.table_indices]

    def bin_player(self, player: int, bin_count: int) -> Array:
        """Return each distinct row's quantile bin for `player`. A frequent value has its own."""
        weights = self.weights
        if (values := self.get_ordered_values(player)) is not None:
            ranks = pd.factorize(values, sort=True)[0] + 1
        else:  # the reference is sorted by output, so this ranks the levels by their outputs
            codes = self.codes[:, player]
            mean_quantiles = sum_by_group(codes, self._cumulative_weights * weights)
            mean_quantiles /= np.maximum(sum_by_group(codes, weights), np.finfo(float).tiny)
            ranks = np.argsort(np.argsort(mean_quantiles.round(9), kind="stable"))[codes]
        widths = np.minimum(sum_by_group(ranks, weights), 1 / bin_count)
        midpoints = (np.cumsum(widths) - widths / 2) / widths.sum()
        return np.minimum(midpoints * bin_count + 1e-9, bin_count - 1).astype(np.uint8)[ranks]

    def compute_tolerance(self, outputs: Floats) -> Floats:
        """Return the largest effect that rounding alone can cause, in the shape of `outputs`.

        Equal rows can get different last digits at different indices of one matrix product.
        """
        magnitude = np.abs(outputs) + self.weights @ np.abs(self.outputs)
        with np.errstate(over="ignore"):
            is_float32 = (self.outputs.astype(np.float32) == self.outputs).all(axis=0)
        # Integers pass that test too, so the deviation caps the tolerance below any real step.
        mean_deviation = self.weights @ np.abs(self.outputs - self.base)
        float32_error = np.finfo(np.float32).eps * np.minimum(magnitude, 16 * mean_deviation)
        return np.maximum(64 * np.finfo(np.float64).eps * magnitude, is_float32 * float32_error)

    def _hash_players(self, table: Table) -> Iterator[Array]:
        """Yield a hash of each row's values for one player at a time, to bound the memory."""
        for columns in self.player_columns:
            yield _combine_hashes((table.hash_values([j])[0] for j in columns), len(table))

    def _encode_hashes(self, hashes: Array, player: int) -> Array:
        common = self._common_hashes[player]
        order = np.argsort(common)
        nearest = order[np.minimum(np.searchsorted(common[order], hashes), len(common) - 1)]
        return np.where(common[nearest] == hashes, nearest, RARE_CODE)


def _combine_hashes(hash_arrays: Iterable[Array], row_count: int) -> Array:
    combined = np.zeros(row_count, np.uint64)
    for hashes in hash_arrays:
        combined = compute_row_seeds((combined ^ hashes)[np.newaxis], 0)
    return combined
