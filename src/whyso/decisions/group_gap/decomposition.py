"""Each group's mean Shapley values, from all of its rows or from a stratified sample."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.decisions.group_gap.groups import Groups
from whyso.methods.shapley.compute import choose_max_rows
from whyso.methods.shapley.sample_means import MIN_DRAWS, Sampling, estimate_means
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context

DEFAULT_MIN_GROUP_DRAWS = 20


def decompose_gaps(
    context: Context, groups: Groups, baseline: int, max_rows: int | None
) -> tuple[Floats, Floats | None, int]:
    """Return each feature's part of each gap, the parts' errors, and the explained row count.

    The parts (groups × features × outputs) sum to the group's mean score minus that of `baseline`.
    The errors are None if the parts are exact.
    """
    means, stderr, row_count = _compute_mean_contributions(context, groups, max_rows)
    contrasts = groups.correction - groups.correction[baseline]
    stderr = None if stderr is None else np.sqrt(np.tensordot(contrasts**2, stderr**2, 1))
    return np.tensordot(contrasts, means, 1), stderr, row_count


def _compute_mean_contributions(
    context: Context, groups: Groups, max_rows: int | None
) -> tuple[Floats, Floats | None, int]:
    """Return weighted mean Shapley values, their errors or None, and the explained row count.

    With the base value, they sum to each whole group's weighted mean score.
    """
    predictor = context.get_perturbation_predictor(context.reference)
    scores = groups.compute_weighted_means(predictor.predict("score"))
    budget, sizes = choose_max_rows(context, max_rows), np.bincount(groups.codes)
    if max_rows is None:
        budget = max(budget, DEFAULT_MIN_GROUP_DRAWS * len(groups))
    elif budget < (minimum := np.minimum(sizes, MIN_DRAWS).sum()):
        raise ValueError(
            f"`max_rows` is {max_rows}, too few for {len(groups)} groups. Pass at least {minimum}."
        )
    # With probabilities, a row has an entry in several groups, and is explained once.
    is_complete = budget >= np.count_nonzero(context.weights)
    counts = sizes if is_complete else _allocate_draws(budget, sizes)
    samples = [
        groups.sample_group(code, count, context.create_rng(f"rows of group {code}"))
        for code, count in enumerate(counts)
    ]
    row_indices = np.unique(np.concatenate([indices for indices, _ in samples]))
    sampled_rows = context.reference.take(row_indices)
    shapley = context.model.compute_attribution(sampled_rows, context, AttributionOptions())

    means, errors = np.zeros((2, len(scores.T), len(groups), len(context.features)))
    for k, code in np.ndindex(means.shape[:2]):
        rows, weights = np.searchsorted(row_indices, samples[code][0]), samples[code][1]
        sampling = None
        if counts[code] < sizes[code]:
            is_unweighted = np.ptp(groups.weights[groups.codes == code]) == 0
            correction = 1 - is_unweighted * counts[code] / sizes[code]
            total = float(scores[code, k] - shapley.base[k])
            sampling = Sampling(total, int(counts[code]), correction)
        row_stderr = None if shapley.stderr is None else shapley.stderr[k, rows]
        means[k, code], errors[k, code] = estimate_means(
            shapley.values[k, rows], row_stderr, weights, sampling
        )
    is_exact = shapley.stderr is None and (counts == sizes).all()
    stderr = None if is_exact else np.moveaxis(errors, 0, -1)
    return np.moveaxis(means, 0, -1), stderr, len(row_indices)


def _allocate_draws(budget: int, sizes: Ints) -> Ints:
    """Return equal draw counts for the groups, each capped at its size, within `budget`."""
    counts = np.zeros_like(sizes)
    for allocated, code in enumerate(np.argsort(sizes, kind="stable")):
        counts[code] = min(sizes[code], (budget - counts.sum()) // (len(sizes) - allocated))
    return counts
