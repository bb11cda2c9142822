"""The reference near the cutoff, and bootstrap resamples of a reference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.decisions.decision import Decision
from whyso.decisions.reasons.contributions import AdverseScorer
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import RowSample, sample_distinct_rows
from whyso.models.reweighting import create_reweighted_context

BATCH_VALUES = 2**20
MAX_CACHED_DRAWS = 2**25


def split_batches(rows: Table, context: Context) -> Iterator[tuple[slice, Table]]:
    """Yield slices and batches of `rows` that have about `BATCH_VALUES` Shapley values each."""
    values_per_row = len(context.features) * len(context.model.outputs)
    return rows.iter_batches(max(BATCH_VALUES // values_per_row, 256))


def has_approved(decision: Decision) -> bool:
    """Return whether any reference row with weight is approved."""
    context = decision.context
    return bool(context.weights[~decision.classify_rows(context.reference)[0]].any())


def restrict_near_cutoff(decision: Decision, scorer: AdverseScorer, near: float) -> AdverseScorer:
    """Return `scorer` against the fraction `near` of approved reference rows nearest the cutoff.

    Rows that tie with the last are included. If no row is approved, declined rows are used.
    """
    context = scorer.context

    def create_context() -> Context:
        is_declined, predictions = decision.classify_rows(context.reference)
        is_approved = ~is_declined & (context.weights > 0)
        eligible = np.flatnonzero(is_approved if is_approved.any() else context.weights)
        distances = np.abs(decision.compute_excess(predictions[eligible]))
        order = np.argsort(distances)
        cumulative = np.cumsum(context.weights[eligible[order]])
        last = order[np.searchsorted(cumulative, near * cumulative[-1] * (1 - 1e-9))]
        indices = eligible[distances <= distances[last] + 1e-12 * abs(predictions[eligible[last]])]
        rows, weights = context.reference.take(indices), context.weights[indices]
        return context.replace_fields(reference=rows, weights=weights / weights.sum(), target=None)

    key = decision.response_index, decision.is_complement, decision.sign, decision.threshold, near
    return replace(scorer, context=context.get_latest_cached("near cutoff", key, create_context))


def get_distinct_rows(context: Context) -> RowSample:
    """Return every distinct reference row that has weight."""
    find_distinct_rows = partial(sample_distinct_rows, context, len(context.reference))
    return context.get_cached(CacheKey("rows to resample"), find_distinct_rows)


def draw_resample_weights(context: Context, index: int) -> Floats:
    """Return the weights of bootstrap resample `index`. Integer weights act as repeated rows."""
    size, distinct = len(context.reference), get_distinct_rows(context)

    def draw_counts() -> Ints:
        total = distinct.counts.sum()
        counts = context.create_rng(f"resample {index}").multinomial(total, distinct.counts / total)
        return counts.astype(np.min_scalar_type(counts.max()))

    # Cached, since drawing is most of the work of a call for a few rows.
    key, is_cached = CacheKey("resample", (index,)), (index + 1) * size <= MAX_CACHED_DRAWS
    counts = context.get_cached(key, draw_counts) if is_cached else draw_counts()
    weights = np.zeros(size)
    weights[distinct.row_indices] = counts * distinct.weights / distinct.counts
    return weights / weights.sum()


def create_resampled_scorer(scorer: AdverseScorer, index: int) -> AdverseScorer:
    """Return `scorer` against bootstrap resample `index` of its reference."""
    weights = draw_resample_weights(scorer.context, index)
    return replace(scorer, context=create_reweighted_context(scorer.context, weights, index))
