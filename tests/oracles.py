"""Brute-force oracles that share no code with whyso."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def compute_coalition_values(predict, row, reference, groups=None, weights=None):
    """Return the mean of the model's `predict` for every coalition, indexed by its bit mask.

    `row` is a one-row frame or array, and `groups` lists each player's column indices.
    """
    row_count, column_count = reference.shape
    groups = [[j] for j in range(column_count)] if groups is None else groups
    masks = np.arange(2 ** len(groups))
    sources = np.tile(np.arange(row_count), (column_count, len(masks)))
    for player, columns in enumerate(groups):
        sources[np.ix_(columns, np.repeat(masks >> player & 1, row_count) == 1)] = row_count
    if isinstance(reference, pd.DataFrame):
        stacked = pd.concat([reference, row], ignore_index=True)
        mixed = pd.DataFrame(
            {c: stacked[c].take(sources[j]).reset_index(drop=True) for j, c in enumerate(stacked)}
        )
    else:
        mixed = np.take_along_axis(np.vstack([reference, row]), sources.T, axis=0)
    outputs = np.asarray(predict(mixed), dtype=float)
    return np.average(outputs.reshape(len(masks), row_count, *outputs.shape[1:]), 1, weights)


def compute_game_values(game):
    """Return the Shapley values of `game`, which holds each coalition's value by bit mask."""
    player_count = len(game).bit_length() - 1
    values = np.zeros((player_count, *game.shape[1:]))
    for mask in range(len(game) - 1):
        size = mask.bit_count()
        weight = factorial(size) * factorial(player_count - size - 1) / factorial(player_count)
        for i in range(player_count):
            if not mask >> i & 1:
                values[i] += weight * (game[mask | 1 << i] - game[mask])
    return values


def compute_game_interactions(game):
    """Return half the Shapley interaction index off the diagonal, and main effects on it."""
    player_count = len(game).bit_length() - 1
    matrix = np.zeros((player_count, player_count, *game.shape[1:]))
    for i, k in combinations(range(player_count), 2):
        a, b = 1 << i, 1 << k
        for mask in range(len(game)):
            if not mask & (a | b):
                size = mask.bit_count()
                weight = (
                    factorial(size)
                    * factorial(player_count - size - 2)
                    / factorial(player_count - 1)
                )
                change = game[mask | a | b] - game[mask | a] - game[mask | b] + game[mask]
                matrix[i, k] += weight * change / 2
        matrix[k, i] = matrix[i, k]
    matrix[np.diag_indices(player_count)] = compute_game_values(game) - matrix.sum(axis=1)
    return matrix


def enumerate_shapley_values(
    predict, rows, reference, groups=None, weights=None, interactions=False
):
    """Return each row's interventional Shapley values, or interaction values, by enumeration."""
    solve = compute_game_interactions if interactions else compute_game_values
    return np.array(
        [
            solve(compute_coalition_values(predict, rows[i : i + 1], reference, groups, weights))
            for i in range(len(rows))
        ]
    )


def compute_relative_error(estimate, exact):
    return np.sqrt(np.mean((estimate - exact) ** 2) / np.mean(exact**2))


def predict_from_spec(spec, table):
    """Return the raw scores of a converted tree ensemble, by its documented rules alone."""

    def read_column(column):
        combination = spec.combinations.get(column)
        if combination is None:
            return spec.encode(table, np.array([column]))[0]
        parts = spec.encode(table, combination.parts).astype(np.int64).view(np.uint64)
        lookup = dict(zip(combination.keys.tolist(), combination.values, strict=True))
        keys = (combination.multipliers[:, None] * parts).sum(axis=0)
        return np.array([lookup.get(key, combination.default) for key in keys.tolist()])

    columns = {column: read_column(column) for column in set(spec.column[spec.left >= 0].tolist())}
    scores = np.tile(spec.offset, (len(table), 1)).astype(float)
    for root, first_score in zip(spec.starts[:-1], spec.first_score, strict=True):
        stack = [(root, np.arange(len(table)))]
        while stack:
            node, rows = stack.pop()
            if spec.left[node] < 0:
                scores[rows, first_score : first_score + spec.value.shape[1]] += spec.value[node]
            elif len(rows):
                values = columns[spec.column[node]][rows]
                set_index = -1 if spec.category_set is None else spec.category_set[node]
                if set_index >= 0:
                    members = spec.set_members[slice(*spec.set_starts[set_index : set_index + 2])]
                    left = np.isin(values, members)
                else:
                    left = values <= spec.threshold[node]
                left = np.where(np.isnan(values), spec.missing_left[node], left)
                stack.append((root + spec.left[node], rows[left]))
                stack.append((root + spec.right[node], rows[~left]))
    return scores
