"""Subsampling the reference rows, for methods whose cost grows with their number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.hashing import hash_rows
from whyso.stats.sampling import infer_frequency_weights, sample_row_weights, sample_systematic


@dataclass(frozen=True, eq=False)
class RowSample:
    """Distinct rows in a seeded order, so that weights and repeated rows give the same sample."""

    row_indices: Ints  # in the reference
    weights: Floats  # they sum to 1
    counts: Ints  # the number of observations, or draws, that each row represents
    is_capped: bool
    sample_indices: Ints  # each reference row's index in the sample, or -1

    def expand_labels(self, labels: Ints) -> Ints:
        """Return a label for each reference row from those of the sample; -1 if not sampled."""
        return np.append(labels, -1)[self.sample_indices]


def sample_distinct_rows(context: Context, max_rows: int) -> RowSample:
    """Return every distinct row with a positive weight, or `max_rows` draws if there are more."""
    reference, rng = context.reference, context.create_rng("row sample")
    hashes = hash_rows(reference, range(len(reference.names)), int(rng.integers(2**63)))
    rows = np.flatnonzero(context.weights)
    _, distinct, duplicate_ids = np.unique(hashes[rows], return_index=True, return_inverse=True)
    weights = sum_by_group(duplicate_ids, context.weights[rows])
    counts = sum_by_group(duplicate_ids, infer_frequency_weights(context.weights[rows])).astype(
        np.int64
    )
    is_capped = len(distinct) > max_rows
    if is_capped:
        counts = np.bincount(sample_systematic(weights, max_rows, rng), minlength=len(weights))
        weights = counts / max_rows
    kept = counts > 0
    sample_indices = np.full(len(reference), -1)
    sample_indices[rows] = np.where(kept, np.cumsum(kept) - 1, -1)[duplicate_ids]
    return RowSample(rows[distinct[kept]], weights[kept], counts[kept], is_capped, sample_indices)


def subsample_reference(context: Context, max_rows: int, purpose: str) -> tuple[Ints, Floats]:
    """Return the indices and weights of the weighted reference rows, or of `max_rows` draws.

    Rows are drawn by weight only if there are more than `max_rows`. `purpose` seeds the draw.
    """
    weights = context.weights
    if np.count_nonzero(weights) > max_rows:
        weights = sample_row_weights(weights, max_rows, context.create_rng(purpose))
    row_indices = np.flatnonzero(weights)
    return row_indices, weights[row_indices]


def get_subsampled_context(context: Context, max_rows: int) -> Context:
    """Return a cached context with `max_rows` reference rows, drawn by weight, if it has more."""
    if len(context.reference) <= max_rows:
        return context

    def create_context() -> Context:
        rows, weights = subsample_reference(context, max_rows, "response rows")
        target = None if context.target is None else context.target.iloc[rows]
        reference = context.reference.take(rows)
        return context.replace_fields(reference=reference, weights=weights, target=target)

    return context.get_cached(CacheKey("subsampled context", (max_rows,)), create_context)
