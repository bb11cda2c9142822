"""Whether the explanation depends on which rows are in the reference (the background data).

Shapley values are a weighted mean over reference rows. So the values against each of a few blocks
of rows give those against any reweighting of the blocks, and resamples cost no model calls.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.parameters import Quantity
from whyso.audit.phrases import get_feature_names, quote_features
from whyso.audit.ranking import (
    find_reordered,
    require_ranking,
    sample_explained_rows,
)
from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.models.reference_sample import get_subsampled_context
from whyso.models.reweighting import create_reweighted_context
from whyso.stats.agreement import TIE_RTOL, find_displaced_features
from whyso.stats.bootstrap import compute_normal_interval, draw_bootstrap_weights
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import compute_effective_row_count

MAX_REASONS = 4
BLOCK_COUNT, RESAMPLE_COUNT = 12, 100
MIN_ROWS, MAX_ROWS, MAX_REFERENCE_ROWS = 4, 200, 1200
# A black box with a large reference is tested on these rows first, and on more only if the changes
# exceed this fraction of the threshold.
SCREENING_ROWS, SCREENING_MARGIN = 8, 0.25
TREE_SCREENING_ROWS = 40  # the same for trees, whose rows cost less
NOISE_FACTOR = 1.5  # above 1, since the sampling variance is itself an estimate
_BUDGET_PER_FEATURE = 64
# The minimum budget of one row against one block, and the total budget of all rows and blocks.
_CHEAP_BUDGETS, _COSTLY_BUDGETS = (2048, 5_000_000), (512, 400_000)

_OPENING = "Comparing against another sample like these {reference_rows:,} rows would "
_UNSTABLE_REASONS = "change the {subject} of {reasons:percent} of rows"
_UNSTABLE_RANKS = "reorder the top features {ranks:percent} of the time"
_ADVICE = ", most often through {features}. Pass data with more rows"
_STABLE = (
    "change the {subject} of {reasons:percent} of the {rows:,} rows tested, and reorder the top "
    "features {ranks:percent} of the time. Near-ties, within {tie_tolerance} of the largest "
    "value, may swap more often."
)


def check_reference(analysis: Analysis, thresholds: Thresholds) -> Finding:
    require_ranking(analysis)
    context, tie_tolerance = analysis.context, thresholds["tie_tolerance"]
    reference_count = int(np.count_nonzero(context.weights))
    min_budget, total_budget = _CHEAP_BUDGETS if context.model.is_cheap_to_call else _COSTLY_BUDGETS
    budget = max(min_budget, _BUDGET_PER_FEATURE * len(context.features))
    max_rows = total_budget // (budget * min(BLOCK_COUNT, reference_count))
    max_rows = int(np.clip(max_rows, MIN_ROWS, MAX_ROWS))
    top = min(MAX_REASONS, len(context.features) // 2)
    find_changes = partial(_find_changes, analysis, budget, top, tie_tolerance)
    is_large = compute_effective_row_count(context.weights) > MAX_REFERENCE_ROWS
    screening_rows = {"black box": SCREENING_ROWS, "trees": TREE_SCREENING_ROWS}.get(
        context.model.backend, max_rows
    )
    is_screened = is_large and screening_rows < max_rows
    masks = find_changes(screening_rows if is_screened else max_rows)
    limit = SCREENING_MARGIN * thresholds["max_changed_fraction"]
    if is_screened and any(mask.any(axis=2).mean() > limit for mask in masks.values()):
        masks = find_changes(max_rows)
    row_count = masks["reasons"].shape[1]
    fractions = {name: float(mask.any(axis=2).mean()) for name, mask in masks.items()}

    worst = max(fractions, key=fractions.__getitem__)
    is_flagged = fractions[worst] > thresholds["max_changed_fraction"]
    rates = masks[worst].mean(axis=(0, 1))
    features = [j for j in rank_descending(rates) if is_flagged and rates[j] > rates.max() / 2]
    subject = "top reason" if top == 1 else f"top {top} reasons"
    measure = f"share of {row_count:,} rows whose {subject} change"
    template = _UNSTABLE_REASONS
    if worst == "ranks":
        measure, template = "share of resamples that reorder the top features", _UNSTABLE_RANKS
    template += _ADVICE
    template += ", or spread the weights more evenly." if np.ptp(context.weights) else "."
    is_changed = np.asarray(masks[worst].any(axis=2))
    # The standard error covers the choice of both the resamples and the rows.
    variance = sum(m.var() / len(m) for m in (is_changed.mean(axis=0), is_changed.mean(axis=1)))
    details = {**fractions, "rows": row_count}
    return Finding(
        "warn" if is_flagged else "pass",
        _OPENING + (template if is_flagged else _STABLE),
        get_feature_names(context, features),
        measure,
        fractions[worst],
        compute_normal_interval(fractions[worst], np.sqrt(variance), 0.0, 1.0),
        thresholds["max_changed_fraction"],
        details,
        code="unstable_reference" if is_flagged else "stable_reference",
        parameters={
            **details,
            "reference_rows": reference_count,
            "subject": subject,
            "features": quote_features(context, features),
            "tie_tolerance": Quantity(f"{100 * tie_tolerance:g}%", tie_tolerance),
        },
    )


def _find_changes(
    analysis: Analysis, budget: int, top: int, tie_tolerance: float, max_rows: int
) -> dict[str, Bools]:
    """Return masks of the features that change rank in each resample, on up to `max_rows` rows."""
    context = analysis.context
    shapley = analysis.shapley_values[sample_explained_rows(analysis, max_rows)]
    block_weights, shifts = _compute_block_shifts(context, shapley.rows, budget)

    magnitudes = analysis.compute_magnitudes(shapley.values)
    importance = analysis.importance.sum_outputs()
    rng, reason_changes, rank_changes = context.create_rng("reference"), [], []
    for _ in range(RESAMPLE_COUNT):
        shift = np.tensordot(draw_bootstrap_weights(block_weights, rng), shifts, 1)
        resampled = analysis.compute_magnitudes(shapley.values + shift)
        reason_changes.append(find_displaced_features(magnitudes, resampled, top, tie_tolerance))
        resampled_importance = importance + (resampled - magnitudes).mean(axis=0)
        rank_changes.append([find_reordered(importance, resampled_importance, tie_tolerance)])
    # Each is resamples × rows × features, where the ranking counts as one row.
    return {"reasons": np.array(reason_changes), "ranks": np.array(rank_changes)}


def _compute_block_shifts(context: Context, rows: Table, budget: int) -> tuple[Floats, Floats]:
    """Return each block's weight, and its shift of the Shapley values (blocks × their shape)."""
    sample = get_subsampled_context(context, MAX_REFERENCE_ROWS)
    order = context.create_rng("reference blocks").permutation(np.flatnonzero(sample.weights))
    if len(order) < 2:
        message = "The reference amounts to one row, which cannot be resampled. Pass more rows."
        raise CheckNotApplicable("too_few_rows", message)
    blocks = np.array_split(order, min(BLOCK_COUNT, len(order)))
    block_weights = np.array([sample.weights[block].sum() for block in blocks])
    shifts = _look_up_shifts(sample, rows, blocks)
    if shifts is None:
        shifts = _sample_shifts(sample, rows, blocks, block_weights, budget)
    # A mean over the whole reference varies less than one over a sample of it.
    sample_size, full_size = (compute_effective_row_count(c.weights) for c in (sample, context))
    return block_weights, shifts * np.sqrt(sample_size / full_size)


def _look_up_shifts(sample: Context, rows: Table, blocks: list[Ints]) -> Floats | None:
    """Return the blocks' shifts from the trees' lookup tables, or None if the model has none."""

    def create_block_context(index: int) -> Context:
        weights = np.zeros_like(sample.weights)
        weights[blocks[index]] = sample.weights[blocks[index]]
        return create_reweighted_context(sample, weights / weights.sum(), ("block", index))

    contexts = map(create_block_context, range(len(blocks)))
    estimate_shifts = sample.model.create_shift_estimator(sample, contexts, len(blocks))
    return None if estimate_shifts is None else estimate_shifts(rows)[0].transpose(1, 2, 0)


def _sample_shifts(
    sample: Context, rows: Table, blocks: list[Ints], block_weights: Floats, budget: int
) -> Floats:
    """Return the blocks' shifts from sampled values, shrunk to remove the sampling variance."""
    values, variances = [], []
    for block, block_weight in zip(blocks, block_weights, strict=True):
        reference, weights = sample.reference.take(block), sample.weights[block] / block_weight
        block_context = sample.replace_fields(reference=reference, weights=weights, target=None)
        # Exact values would plan the trees' tables anew for each block, which takes far longer.
        options = AttributionOptions(exact=False, budget=budget)
        shapley = compute_shapley_values(block_context, rows, options)
        values.append(shapley.values)
        stderr = shapley.stderr
        variances.append(np.zeros_like(shapley.values) if stderr is None else stderr**2)
    shifts = np.array(values) - np.tensordot(block_weights, values, 1)

    # Blocks also differ by the sampling error of the values, which is no fault of the reference.
    total, noise = (np.tensordot(block_weights**2, a, 1).sum(0) for a in (shifts**2, variances))
    signal = np.maximum(total - NOISE_FACTOR * noise, 0.0) / np.where(total > 0, total, 1.0)
    return np.asarray(shifts * np.sqrt(signal))


CHECK = Check(
    "reference",
    "Would ranks, or a row's top reasons, change with other rows to compare against?",
    check_reference,
    thresholds={
        "max_changed_fraction": Threshold(0.1, "Share of reasons or rankings that change", 0, 1),
        "tie_tolerance": Threshold(TIE_RTOL, "Near-tie, relative to the largest value", 0, 1),
    },
    kind="note",
    affects=["ranking", "cases"],
    summary="With another sample of rows, the ranking of {features} could change.",
    caveat="Another sample of rows could change the order of the features.",
    trust_text=True,
)
