"""Exact values: every coalition, against every distinct reference row."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.models.attribution import AttributionOptions
from whyso.models.blackbox.designs import compute_enumeration_cost
from whyso.models.blackbox.games import Games, count_slots, evaluate_games, get_max_games
from whyso.models.blackbox.reference import CodedReference, CodedRows
from whyso.models.sampling import TARGET_ERROR
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range

# In model rows. The first two are for one explained row, and the last for a call with exact=True.
MAX_TYPICAL_COST = 2**19
MAX_WORST_COST = 2**23
MAX_TOTAL_COST = 2**31
TYPICAL_ROWS = 32


def is_affordable(
    reference: CodedReference, options: AttributionOptions, max_cost: float = MAX_TYPICAL_COST
) -> bool:
    """Return whether to enumerate by default. It never depends on the explained rows.

    `max_cost` is in model rows for each explained row, at the default target error.
    """
    worst_cost = len(reference) * compute_enumeration_cost(len(reference.players))
    if options.budget is not None:
        return bool(worst_cost <= options.budget)
    max_cost *= (TARGET_ERROR / options.target_error) ** 2  # as a sample's cost
    if not max_cost < worst_cost <= MAX_WORST_COST:
        return bool(worst_cost <= max_cost)
    return estimate_typical_cost(reference) <= max_cost


def estimate_typical_cost(reference: CodedReference) -> float:
    """Return the mean model rows that enumeration takes for one reference row."""
    rows = take_typical_rows(reference)
    return float(np.mean([_compute_row_cost(codes, reference) for codes in rows.codes]))


def take_typical_rows(reference: CodedReference) -> CodedRows:
    """Return reference rows at evenly spaced quantiles of the model's output."""
    quantiles = (np.arange(TYPICAL_ROWS) + 0.5) / TYPICAL_ROWS
    return reference.take_rows(reference.find_quantile_rows(quantiles))


def require_feasible(rows: CodedRows, reference: CodedReference) -> None:
    """Raise ValueError if enumerating `rows` needs more than `MAX_TOTAL_COST` model rows."""
    max_game_costs = compute_enumeration_cost(reference.get_max_sizes(rows.codes))
    if len(reference) * max_game_costs.sum() < MAX_TOTAL_COST:
        return
    total_cost = 0.0
    for codes in rows.codes:
        total_cost += _compute_row_cost(codes, reference)
        if total_cost > MAX_TOTAL_COST:
            raise ValueError(
                f"exact=True cannot finish: {len(reference.players):,} features, {len(rows):,} "
                f"`rows` and {len(reference):,} distinct reference rows need more than "
                f"{MAX_TOTAL_COST:,} model rows. Leave `exact` out for an estimate with standard "
                "errors, merge features with `groups`, or pass fewer `rows` or less `data`."
            )


def enumerate_values(
    rows: CodedRows, reference: CodedReference, options: AttributionOptions
) -> Floats:
    """Return the exact values (rows × slots × outputs)."""
    interactions, game_count = options.interactions, len(rows) * len(reference)
    values = np.zeros((len(rows), count_slots(reference, interactions), len(reference.base)))
    with Progress(options.title, game_count) as progress:
        for part in split_range(game_count, get_max_games(reference, interactions)):
            explained, references = np.divmod(np.arange(part.start, part.stop), len(reference))
            differs = reference.compare_codes(rows.codes[explained], references)
            sizes, permutations = differs.sum(axis=1), np.argsort(~differs, axis=1, kind="stable")
            games = Games(explained, references, permutations, sizes, 2**sizes - 2 + (sizes == 0))
            on_progress = games.create_callback(progress, len(games))
            game_values = evaluate_games(games, rows, reference, interactions, on_progress)
            game_values *= reference.weights[references, None, None]
            starts = np.flatnonzero(np.diff(explained, prepend=-1))
            values[explained[starts]] += np.add.reduceat(game_values, starts)
    return values


def _compute_row_cost(codes: Array, reference: CodedReference) -> float:
    return float(compute_enumeration_cost(reference.compare_codes(codes).sum(axis=1)).sum())
