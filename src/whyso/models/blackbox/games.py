"""Evaluating games: predicting the coalitions of each game's design, and solving for its values.

A *slot* is one output of a game: a player, or an item of the flat players × players matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.models.blackbox.balanced import get_balanced_design
from whyso.models.blackbox.designs import (
    Design,
    compute_enumeration_cost,
    compute_permutation_cost,
    get_enumeration_design,
    get_permutation_design,
)
from whyso.models.blackbox.reference import CodedReference, CodedRows, MixedPredictor
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered, split_range

MAX_BATCH_VALUES = 2**22  # the floats held for one batch of games


@dataclass(frozen=True, eq=False)
class Games:
    row_indices: Ints  # into the explained rows
    reference_indices: Ints  # into the CodedReference
    permutations: Ints  # games × players: those that differ, in the design's order, then the rest
    sizes: Ints  # the number of players that differ
    costs: Ints  # in model rows; with the size, this identifies the design

    def __len__(self) -> int:
        return len(self.row_indices)

    def create_callback(self, progress: Progress, amount: float) -> Callable[[int], None]:
        """Return a function of model rows that advances `progress`, by `amount` for all games."""
        total_cost = max(int(self.costs.sum()), 1)
        return lambda model_rows: progress.advance(amount * model_rows / total_cost)


class GameFunction(NamedTuple):
    """The function that gives coalitions their values. All its outputs are rows × outputs."""

    row_outputs: Floats
    reference_outputs: Floats
    predict_mixed: MixedPredictor


def draw_games(
    rows: Ints, references: Ints, differs: Bools, costs: Array, rng: np.random.Generator
) -> Games:
    """Return games in which the players that `differs` marks are in random order."""
    permutations = np.argsort(rng.random(differs.shape) - differs, axis=1)
    return Games(rows, references, permutations, differs.sum(axis=1), costs.astype(np.int64))


def concatenate_games(parts: Sequence[Games]) -> Games:
    names = [field.name for field in fields(Games)]
    return Games(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Some coalitions of one design, in some of the games that use it."""

    design: Design
    games: Ints
    coalitions: slice

    def __len__(self) -> int:
        return len(self.games) * (self.coalitions.stop - self.coalitions.start)


def count_slots(reference: CodedReference, interactions: bool) -> int:
    return len(reference.players) ** (2 if interactions else 1)


def get_max_games(reference: CodedReference, interactions: bool) -> int:
    """Return how many games one call to `evaluate_games` may hold in memory."""
    game_size = (count_slots(reference, interactions) + 4) * len(reference.base)
    return max(MAX_BATCH_VALUES // game_size, 1)


def evaluate_games(
    games: Games,
    rows: CodedRows,
    reference: CodedReference,
    interactions: bool,
    on_progress: Callable[[int], None] | None = None,
) -> Floats:
    """Return each game's values (games × slots × outputs). `on_progress` receives model rows."""
    predict = reference.predict
    # One thread reports each model call, and several threads each batch of calls.
    is_by_call = predict.threads == 1 and rows.predict_mixed is None
    on_call, on_batch = (on_progress, None) if is_by_call else (None, on_progress)

    def predict_mixed(row_indices: Ints, reference_indices: Ints, keep_mask: Bools) -> Floats:
        replacements = reference.table_indices[reference_indices]
        if rows.predict_mixed is not None:
            return rows.predict_mixed(row_indices, replacements, keep_mask)
        mixed = rows.table.combine_rows(row_indices, reference.table, replacements, keep_mask)
        return predict(mixed, on_call)

    function = GameFunction(rows.outputs, reference.outputs, predict_mixed)
    return solve_games(games, function, reference, interactions, on_batch)


def solve_games(
    games: Games,
    function: GameFunction,
    reference: CodedReference,
    interactions: bool,
    on_batch: Callable[[int], None] | None = None,
) -> Floats:
    """Return the values of `function` in each game. `on_batch` receives coalition counts."""
    player_count, predict = len(reference.players), reference.predict
    values = np.zeros((len(games), count_slots(reference, interactions), len(reference.base)))
    inverse_permutations = np.full((len(games), player_count + 1), player_count)
    np.put_along_axis(inverse_permutations, games.permutations, np.arange(player_count), axis=1)
    empty_values = function.reference_outputs[games.reference_indices]

    def add_values(design: Design, indices: Ints, design_values: Floats) -> None:
        slots = games.permutations[indices, : design.size]
        if interactions:
            slots = (slots[:, :, None] * player_count + slots[:, None, :]).reshape(len(indices), -1)
        values[indices[:, None], slots] += design_values

    def evaluate_batch(batch: list[_Chunk]) -> list[Floats]:
        indices = np.concatenate([np.repeat(c.games, len(c) // len(c.games)) for c in batch])
        masks = [_mask_columns(chunk, inverse_permutations, reference) for chunk in batch]
        keep_mask = np.concatenate(masks, axis=1).T
        predictions = function.predict_mixed(
            games.row_indices[indices], games.reference_indices[indices], keep_mask
        )
        ends = np.cumsum([len(chunk) for chunk in batch])
        coalition_values = np.split(predictions - empty_values[indices], ends[:-1])
        return list(map(_solve_chunk, batch, coalition_values))

    chunks = []
    for design, indices in _group_by_design(games, interactions):
        full_values = function.row_outputs[games.row_indices[indices]] - empty_values[indices]
        add_values(design, indices, design.full_weights[:, None] * full_values[:, None, :])
        chunks += _split_chunks(design, indices, predict.max_rows)
    batches = _pack_batches(chunks, predict.max_rows)
    results = map_ordered(evaluate_batch, batches, predict.threads)
    for batch, batch_values in zip(batches, results, strict=True):
        for chunk, chunk_values in zip(batch, batch_values, strict=True):
            add_values(chunk.design, chunk.games, chunk_values)
        if on_batch:
            on_batch(sum(map(len, batch)))
    return values


def _group_by_design(games: Games, interactions: bool) -> Iterator[tuple[Design, Ints]]:
    """Yield each design with the indices of its games. Games without players are skipped."""
    order = np.lexsort((games.costs, games.sizes))
    changes = np.diff(games.costs[order]) | np.diff(games.sizes[order])
    for indices in np.split(order, np.flatnonzero(changes) + 1):
        size, cost = int(games.sizes[indices[0]]), int(games.costs[indices[0]])
        if size == 0:
            continue
        if cost == compute_enumeration_cost(size):
            yield get_enumeration_design(size, interactions), indices
        elif cost == compute_permutation_cost(size, interactions):
            yield get_permutation_design(size, interactions), indices
        else:
            yield get_balanced_design(size, cost), indices


def _split_chunks(design: Design, games: Ints, max_rows: int) -> list[_Chunk]:
    # Many games in a chunk share the work of creating its coalitions and their weights.
    memory_limit = MAX_BATCH_VALUES // len(design.full_weights)
    max_coalitions = min(max_rows, max(max_rows // len(games), 1024), memory_limit)
    return [
        _Chunk(design, games[part], coalitions)
        for coalitions in split_range(design.cost, max(max_coalitions, 64))
        for part in split_range(len(games), max_rows // (coalitions.stop - coalitions.start))
    ]


def _pack_batches(chunks: list[_Chunk], max_rows: int) -> list[list[_Chunk]]:
    """Return consecutive `chunks` in batches of at most `max_rows` model rows."""
    batches: list[list[_Chunk]] = []
    free_rows = 0
    for chunk in chunks:
        if len(chunk) > free_rows:
            batches.append([])
            free_rows = max_rows
        batches[-1].append(chunk)
        free_rows -= len(chunk)
    return batches


def _mask_columns(chunk: _Chunk, inverse_permutations: Ints, reference: CodedReference) -> Bools:
    """Return which values come from the explained row (columns × model rows)."""
    members = chunk.design.get_members(chunk.coalitions)
    members = np.vstack([members, np.zeros_like(members[:1])])  # for players outside the game
    indices = inverse_permutations[chunk.games].T[reference.column_players]
    return members[np.minimum(indices, chunk.design.size)].reshape(len(indices), -1)


def _solve_chunk(chunk: _Chunk, coalition_values: Floats) -> Floats:
    """Return what the chunk's coalitions add to each game (games × design slots × outputs)."""
    game_count, output_count = len(chunk.games), coalition_values.shape[1]
    by_coalition = coalition_values.reshape(game_count, -1, output_count).transpose(1, 0, 2)
    weights = chunk.design.get_weights(chunk.coalitions)
    values = weights @ by_coalition.reshape(-1, game_count * output_count)
    return values.reshape(-1, game_count, output_count).transpose(1, 0, 2)
