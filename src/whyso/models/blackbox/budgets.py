"""The sampling budget: how many model rows each explained row is given, and the pilot run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Ints
from whyso.models.attribution import AttributionOptions
from whyso.models.blackbox.plans import compute_min_budgets
from whyso.models.blackbox.reference import CodedReference, CodedRows
from whyso.models.blackbox.sampled import Sampler
from whyso.models.blackbox.surrogate import TRAINING_ROWS, Surrogate, select_players
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.sampling import TARGET_ERROR, compute_budget_factor, sample_pilot_rows

PILOT_ROWS = 16
# Multiples of the minimum budget. The default's floor leaves enough strata for reliable errors.
PILOT_MULTIPLE, BLACK_BOX_PILOT_MULTIPLE = 8, 4
MIN_DEFAULT_MULTIPLE, MIN_COARSE_MULTIPLE = 8, 2
MAX_DEFAULT_BUDGET = 2**18
MAX_CHEAP_MODEL_BUDGET = 2**20
# A surrogate is fitted if the default budget would exceed the first and the reference the second,
# and kept if it divides the variance by the third.
MIN_SURROGATE_BUDGET, MIN_SURROGATE_REFERENCE_ROWS, MIN_SURROGATE_GAIN = 6000, 200, 1.3


class Pilot(NamedTuple):
    budget: float  # that meets `TARGET_ERROR`, without the floor and the cap
    min_budget: float  # the mean over the pilot's rows
    surrogate: Surrogate | None = None


def split_budget(
    rows: CodedRows, reference: CodedReference, options: AttributionOptions
) -> tuple[Ints, Ints]:
    """Return each row's parts of `options.budget` for Shapley values and for interactions."""
    assert options.budget is not None
    for_values = compute_min_budgets(reference, rows.codes, False)
    for_interactions = compute_min_budgets(reference, rows.codes, True) * options.interactions
    spare = options.budget - for_values - for_interactions
    if spare.min() < 0:
        raise ValueError(
            f"`budget` is {options.budget:,}, but an estimate with standard errors for "
            f"{len(reference.players):,} features takes at least {options.budget - spare.min():,} "
            "model rows for each row. Raise it, leave it out, or merge features with `groups`."
        )
    for_interactions += spare * 3 // 4 * options.interactions
    return options.budget - for_interactions, for_interactions


def get_default_budgets(
    rows: CodedRows,
    context: ReferenceContext,
    sampler: Sampler,
    interactions: bool,
    target_error: float,
) -> Ints:
    """Return each row's budget for Shapley values, or its additional budget for interactions."""
    pilot, factor = _get_pilot(context, sampler, interactions), (TARGET_ERROR / target_error) ** 2
    floor = pilot.min_budget * max(MIN_DEFAULT_MULTIPLE * factor, MIN_COARSE_MULTIPLE)
    max_budget = _get_max_budget(sampler.reference)
    budget = int(np.clip(min(pilot.budget, max_budget) * factor, floor, max_budget))
    return np.maximum(budget, compute_min_budgets(sampler.reference, rows.codes, interactions))


def get_surrogate(
    context: ReferenceContext, sampler: Sampler, options: AttributionOptions
) -> Surrogate | None:
    """Return the control variate for Shapley values; None if it does not pay.

    A `budget` under the model rows of the fit skips both the pilot run and the fit.
    """
    if (options.budget or TRAINING_ROWS) < TRAINING_ROWS or not _allows_surrogate(sampler):
        return None
    return _get_pilot(context, sampler, False).surrogate


def _allows_surrogate(sampler: Sampler) -> bool:
    reference = sampler.reference
    return (
        reference.predict.model.backend == "black box"
        and len(reference) > MIN_SURROGATE_REFERENCE_ROWS
        and len(select_players(sampler.importance)) > 0
    )


def _get_max_budget(reference: CodedReference) -> int:
    is_cheap = reference.predict.model.is_cheap_to_call
    return MAX_CHEAP_MODEL_BUDGET if is_cheap else MAX_DEFAULT_BUDGET


def _get_pilot(context: ReferenceContext, sampler: Sampler, interactions: bool) -> Pilot:
    key = CacheKey("black box pilot", (sampler.reference.predict.view, interactions))
    return context.get_cached(key, lambda: _run_pilot(context, sampler, interactions))


def _run_pilot(context: ReferenceContext, sampler: Sampler, interactions: bool) -> Pilot:
    """Return the budget that meets the target error on reference rows, and a surrogate if any."""
    reference, table = sampler.reference, sample_pilot_rows(context, PILOT_ROWS)
    max_budget = _get_max_budget(reference)
    rows = reference.encode_rows(table, reference.predict(table))

    def scale_budgets(interactions: bool, multiple: int) -> Ints:
        minimum = compute_min_budgets(reference, rows.codes, interactions)
        return np.maximum(np.minimum(multiple * minimum, max_budget // PILOT_ROWS), minimum)

    min_budget = float(scale_budgets(interactions, 1).mean())
    if min_budget * MIN_DEFAULT_MULTIPLE >= max_budget:
        return Pilot(max_budget, min_budget)
    may_fit = not interactions and _allows_surrogate(sampler)
    budgets = scale_budgets(False, BLACK_BOX_PILOT_MULTIPLE if may_fit else PILOT_MULTIPLE)
    samples = list(sampler.iter_samples(rows, budgets, False))
    values, variances = sampler.combine_samples(rows, samples, False)
    if interactions:
        shapley_values, budgets = values, scale_budgets(True, PILOT_MULTIPLE // 4)
        values, variances = sampler.estimate_values(rows, budgets, True)
        values[:, :: len(reference.players) + 1] += shapley_values
    budget = float(budgets.mean() * compute_budget_factor(values, np.sqrt(variances)))
    if not may_fit or budget <= max(MIN_SURROGATE_BUDGET, min_budget * MIN_DEFAULT_MULTIPLE):
        return Pilot(budget, min_budget)

    surrogate = Surrogate(reference, sampler.importance, context.create_rng("surrogate"))
    noise = float(sampler.combine_samples(rows, samples, False, surrogate)[1].sum())
    if noise * MIN_SURROGATE_GAIN >= variances.sum():
        return Pilot(budget, min_budget)
    # The size of the values differs so much between rows that the pilot's few estimate it poorly.
    signal = len(rows) * surrogate.estimate_mean_square()
    return Pilot(budgets.mean() * noise / (signal * TARGET_ERROR**2), min_budget, surrogate)
