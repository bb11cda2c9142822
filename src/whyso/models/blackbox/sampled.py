"""Unbiased estimates with standard errors, from the games that `plans` selects."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.models.attribution import AttributionOptions
from whyso.models.blackbox.control_variates import ControlVariates, enforce_efficiency
from whyso.models.blackbox.designs import compute_permutation_cost
from whyso.models.blackbox.games import (
    Games,
    concatenate_games,
    count_slots,
    draw_games,
    evaluate_games,
    get_max_games,
    solve_games,
)
from whyso.models.blackbox.plans import Plan, Planner
from whyso.models.blackbox.reference import CodedReference, CodedRows
from whyso.models.blackbox.surrogate import Surrogate
from whyso.models.sampling import estimate_stratified_variance
from whyso.runtime.progress import Progress

MAX_BATCH_COST = 2**20  # in model rows
SCREENING_GAMES = 16


class Sample(NamedTuple):
    plans: list[Plan]
    games: Games  # of all `plans`, in order
    values: Floats  # games × slots × outputs


class Sampler:
    """Estimates values against one reference.

    It first screens the players in a few games between reference rows. That steers the sampling,
    and causes no bias. An ignored player shows no effect, and a rarely used one may show none.
    """

    def __init__(self, reference: CodedReference, rng: np.random.Generator) -> None:
        self.reference = reference
        effects = _screen_players(reference, rng)
        totals = effects.sum(axis=0)  # players × outputs, as are the next two
        self.importance = totals / np.maximum(totals.sum(axis=0), np.finfo(float).tiny)
        self._typical_effects = totals / np.maximum(np.count_nonzero(effects, axis=0), 1)

    @cached_property
    def _control_variates(self) -> ControlVariates:
        return ControlVariates(self.reference)

    def estimate_values(
        self, rows: CodedRows, budgets: Ints, interactions: bool, surrogate: Surrogate | None = None
    ) -> tuple[Floats, Floats]:
        """Return estimates and their variances (rows × slots × outputs).

        The rows of an interaction matrix sum to 0: its diagonal lacks the Shapley values. A
        `surrogate` applies only without `interactions`.
        """
        with closing(self.iter_samples(rows, budgets, interactions)) as samples:
            return self.combine_samples(rows, samples, interactions, surrogate)

    def iter_samples(
        self, rows: CodedRows, budgets: Ints, interactions: bool
    ) -> Generator[Sample, None, None]:
        """Yield the evaluated games of `rows`, in batches. Only this step calls the model."""
        reference, player_count = self.reference, len(self.reference.players)
        planner = Planner(reference, (self.importance == 0).any(axis=1), interactions)
        plans = (plan for row, n in enumerate(budgets) for plan in planner.iter_plans(rows, row, n))
        with Progress(AttributionOptions(interactions).title, len(rows)) as progress:
            for batch in _iter_batches(plans, get_max_games(reference, interactions)):
                games = concatenate_games([plan.games for plan in batch])
                on_progress = games.create_callback(progress, sum(plan.fraction for plan in batch))
                values = evaluate_games(games, rows, reference, interactions, on_progress)
                if interactions:
                    shape = len(games), player_count, player_count, values.shape[2]
                    values[:, :: player_count + 1] -= values.reshape(shape).sum(axis=2)
                yield Sample(batch, games, values)

    def combine_samples(
        self,
        rows: CodedRows,
        samples: Iterable[Sample],
        interactions: bool,
        surrogate: Surrogate | None = None,
    ) -> tuple[Floats, Floats]:
        """Return the result of `estimate_values`, given that of `iter_samples`."""
        reference = self.reference
        shape = (len(rows), count_slots(reference, interactions), len(reference.base))
        values, function = surrogate.explain_rows(rows) if surrogate else (np.zeros(shape), None)
        variances, totals = np.zeros(shape), rows.outputs - reference.base - values.sum(axis=1)
        for plans, games, game_values in samples:
            residuals = game_values
            if function:
                residuals = game_values - solve_games(games, function, reference, False)
            starts = np.cumsum([0, *(len(plan.games) for plan in plans)])
            for plan, part in zip(plans, map(slice, starts[:-1], starts[1:]), strict=True):
                total = None if interactions else totals[plan.row]
                has_effect = np.asarray(game_values[part].any(axis=0))
                value, variance = self._combine_games(plan, residuals[part], total, has_effect)
                values[plan.row] += plan.fraction * value
                variances[plan.row] += plan.fraction**2 * variance
        return values, variances

    def _combine_games(
        self, plan: Plan, values: Floats, total: Floats | None, has_effect: Bools
    ) -> tuple[Floats, Floats]:
        """Return one plan's estimate and its variance (slots × outputs), from its games' `values`.

        `total` is what Shapley values must sum to; it is None for interactions. `has_effect` marks
        the slots in which the model itself has a nonzero value in some game.
        """
        count, typical = 2 * plan.stratum_count, self._typical_effects
        replicates = values[:count].reshape(2, plan.stratum_count, *values.shape[1:])
        variance = np.zeros(values.shape[1:])
        if total is not None and not plan.is_census:
            # A player with no effect in this sample may well have had one in one more game.
            stderr_floor = ~has_effect * typical / count
            indices = plan.games.reference_indices[:count].reshape(2, plan.stratum_count)
            adjusted = self._control_variates.adjust_values(replicates, indices)
            replicates, variance = enforce_efficiency(*adjusted, total, self.importance)
            variance += stderr_floor**2
        elif not plan.is_census:
            typical_pairs = np.minimum(typical[:, None], typical).reshape(variance.shape) / 2
            is_inactive = np.abs(replicates).max(axis=(0, 1)) < 1e-9 * typical_pairs
            variance += (is_inactive * typical_pairs / count) ** 2
        enumerated = np.tensordot(plan.weights[count:], values[count:], 1)
        if not count:
            return enumerated, variance
        replicates = replicates * plan.weights[:count].reshape(2, plan.stratum_count, 1, 1)
        value = replicates.sum(axis=(0, 1)) / 2 + enumerated
        return value, variance + estimate_stratified_variance(replicates[0] - replicates[1], 0)


def _screen_players(reference: CodedReference, rng: np.random.Generator) -> Floats:
    """Return absolute effects (games × players × outputs), with rounding noise set to 0."""
    codes = reference.codes
    counts = np.count_nonzero(codes, axis=0)  # of rows without the player's most frequent value
    sparse = [j for j in np.argsort(counts, kind="stable") if 0 < 4 * counts[j] < len(codes)]
    sparse_rows = [rng.choice(np.flatnonzero(codes[:, j])) for j in sparse[:SCREENING_GAMES]]
    sample = np.array([*rng.permutation(len(codes))[:SCREENING_GAMES], *sparse_rows])
    # A game between the extreme rows ensures an effect on every output that varies at all.
    rows = reference.take_rows(np.concatenate([sample, reference.argmax]))
    references = np.concatenate([np.roll(sample, 1), reference.argmin])

    differs = reference.compare_codes(rows.codes, references)
    costs = compute_permutation_cost(differs.sum(axis=1), interactions=False)
    games = draw_games(np.arange(len(rows)), references, differs, costs, rng)
    effects = np.abs(evaluate_games(games, rows, reference, interactions=False))
    return effects * (effects > 16 * reference.compute_tolerance(rows.outputs)[:, None])


def _iter_batches(plans: Iterable[Plan], max_games: int) -> Iterator[list[Plan]]:
    batch: list[Plan] = []
    game_count = cost = 0
    for plan in plans:
        if batch and (game_count + len(plan.games) > max_games or cost > MAX_BATCH_COST):
            yield batch
            batch, game_count, cost = [], 0, 0
        batch.append(plan)
        game_count += len(plan.games)
        cost += int(plan.games.costs.sum())
    yield batch
