"""Allocating one row's budget: the reference rows of its games, and the design of each game.

A plan is a stratified sample with two independent games, or *replicates*, in each stratum. The
differences between replicates give standard errors that assume nothing about the model.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.models.blackbox.balanced import list_balanced_costs
from whyso.models.blackbox.designs import compute_enumeration_cost, compute_permutation_cost
from whyso.models.blackbox.games import Games, draw_games, get_max_games
from whyso.models.blackbox.reference import CodedReference, CodedRows

MIN_STRATA = 8


@dataclass(frozen=True, eq=False)
class Plan:
    row: int
    fraction: float  # the plan's weight in the row's estimate
    games: Games  # each stratum's first replicate, then each second, then the enumerated games
    weights: Floats  # of each game, in the estimate from its replicate
    stratum_count: int
    is_census: bool  # whether it has a game against every reference row


def compute_min_budgets(reference: CodedReference, codes: Array, interactions: bool) -> Ints:
    """Return, for each row of `codes`, the smallest budget that is sure to give an estimate."""
    sizes = reference.get_max_sizes(codes)
    sampled = 2 * MIN_STRATA * np.maximum(_compute_min_costs(sizes, interactions), 2)
    enumerated = len(reference) * np.maximum(compute_enumeration_cost(sizes), 1)
    return np.minimum(sampled, enumerated).astype(np.int64)


class Planner:
    """`is_inactive` marks the players that some output of the model may ignore.

    A balanced design spreads its noise over all players, so a game with an inactive player uses a
    permutation design, which gives an ignored player exactly 0.
    """

    def __init__(self, reference: CodedReference, is_inactive: Bools, interactions: bool) -> None:
        self._reference, self._is_inactive = reference, is_inactive
        self._interactions = interactions
        self._max_games = max(get_max_games(reference, interactions), 4 * MIN_STRATA)
        sizes = np.arange(len(reference.players) + 1)  # these index the next three arrays
        self._enumeration_costs = compute_enumeration_cost(sizes)
        self._min_costs = _compute_min_costs(sizes, interactions)
        self._costs = self._min_costs[:, None] if interactions else list_balanced_costs(sizes)

    def iter_plans(self, rows: CodedRows, row: int, budget: int) -> Iterator[Plan]:
        """Yield one plan for `row`, or several independent ones if one needs too much memory."""
        rng = np.random.default_rng([int(rows.seeds[row]), self._interactions])
        game_cost = self._min_costs[self._reference.get_max_sizes(rows.codes[row])]
        plan_count = -(-budget // (self._max_games * max(int(game_cost), 2)))
        for _ in range(plan_count):
            arguments = rows, row, budget // plan_count, rng
            census = self._plan_census(*arguments)
            yield Plan(row, 1 / plan_count, *(census or self._plan_sample(*arguments)))

    def _plan_sample(
        self, rows: CodedRows, row: int, budget: int, rng: np.random.Generator
    ) -> tuple[Games, Floats, int, bool]:
        """Return `Plan` fields for two reference rows from each of many strata of equal weight."""
        reference = self._reference
        # Many cheap games beat a few costly ones. But the smallest balanced design costs a quarter
        # more than a permutation design, and has half its variance.
        max_costs = self._costs[reference.get_max_sizes(rows.codes[row])]
        game_cost = max_costs[0 if self._interactions or self._is_inactive.any() else 1]
        stratum_count = max(budget // (2 * max(int(game_cost), 2)), MIN_STRATA)
        quantiles = (np.arange(stratum_count) + rng.random((2, stratum_count))) / stratum_count
        indices = reference.find_quantile_rows(quantiles.ravel())
        differs = reference.compare_codes(rows.codes[row], indices)
        sizes, max_cost = differs.sum(axis=1), budget // (2 * stratum_count)
        costs = self._choose_costs(max_cost, sizes, differs @ self._is_inactive)
        exact_costs = self._enumeration_costs[sizes]
        costs = np.where(exact_costs <= max_cost, exact_costs, costs)
        games = draw_games(np.full(len(indices), row), indices, differs, costs, rng)
        return games, np.full(len(indices), 1 / stratum_count), stratum_count, False

    def _plan_census(
        self, rows: CodedRows, row: int, budget: int, rng: np.random.Generator
    ) -> tuple[Games, Floats, int, bool] | None:
        """Return `Plan` fields that cover every reference row, or None if that exceeds `budget`."""
        reference = self._reference
        if len(reference) > min(budget, self._max_games):
            return None
        differs = reference.compare_codes(rows.codes[row])
        sizes, has_inactive = differs.sum(axis=1), differs @ self._is_inactive
        exact_costs = self._enumeration_costs[sizes]
        fractions = _compute_budget_fractions(rows.outputs[row], reference, sizes)
        min_costs = np.maximum(self._min_costs[sizes], 1)

        def allocate_budget(target: float) -> tuple[Array, Array, float]:
            """Return each reference row's game cost and strata (0 if enumerated), and the total."""
            max_costs = target * fractions / 2
            # Enumeration removes all error, so it may take somewhat more than its fraction.
            is_sampled = exact_costs > 2 * np.maximum(1.5 * max_costs, min_costs)
            # Where few reference rows are sampled, each needs several strata of cheaper games.
            min_strata = np.ceil(2 * MIN_STRATA * fractions / ((fractions @ is_sampled) or 1.0))
            costs = self._choose_costs(max_costs / min_strata, sizes, has_inactive)
            strata = np.maximum(max_costs // np.maximum(costs, 1), 1) * is_sampled
            costs = np.where(strata == 0, exact_costs, costs)
            return costs, strata, float(costs @ np.maximum(2 * strata, 1))

        if exact_costs.sum() <= budget:
            costs, strata = exact_costs, np.zeros(len(reference))
        else:  # bisect for the largest target whose total cost is within the budget
            low, high = budget / 3, 4.0 * budget
            if allocate_budget(low)[2] > budget:
                return None
            for _ in range(8):
                middle = (low * high) ** 0.5
                fits = allocate_budget(middle)[2] <= budget
                low, high = (middle, high) if fits else (low, middle)
            costs, strata, _ = allocate_budget(low)

        replicate = np.repeat(np.arange(len(reference)), strata.astype(np.intp))
        indices = np.concatenate([replicate, replicate, np.flatnonzero(strata == 0)])
        explained = np.full(len(indices), row)
        games = draw_games(explained, indices, differs[indices], costs[indices], rng)
        return games, (reference.weights / np.maximum(strata, 1))[indices], len(replicate), True

    def _choose_costs(self, max_costs: Floats | int, sizes: Ints, has_inactive: Bools) -> Ints:
        """Return the cost of each game's largest design within `max_costs`, or of its smallest."""
        costs = self._costs[sizes]
        fits = (costs <= np.reshape(max_costs, (-1, 1))) & ~has_inactive[:, None]
        return np.maximum((costs * fits).max(axis=1), self._min_costs[sizes])


def _compute_min_costs(sizes: Ints, interactions: bool) -> Ints:
    permutation_costs = compute_permutation_cost(sizes, interactions)
    return np.minimum(permutation_costs, compute_enumeration_cost(sizes)).astype(np.int64)


def _compute_budget_fractions(outputs: Floats, reference: CodedReference, sizes: Ints) -> Floats:
    """Return each reference row's fraction of the budget, which grows with its likely error.

    Games with more players, or with a larger difference in output, tend to have larger errors.
    """
    distances = np.linalg.norm(outputs - reference.outputs, axis=1)
    distances /= (reference.weights @ distances) or 1.0
    # With jitter, the games step up to a larger design one by one, which fills the budget.
    jitter = 1 + 0.2 * (np.arange(len(reference)) * 0.618034 % 1)
    fractions = reference.weights * (sizes + 1) * (1 + 0.5 * np.sqrt(distances)) * jitter
    return fractions / fractions.sum()
