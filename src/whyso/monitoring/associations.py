"""Finding columns that lost their association with the others, as after a wrong join.

Such a column keeps its distribution, and so does not show in any PSI.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.data.table import Table
from whyso.models.reference_context import CacheKey
from whyso.monitoring.baseline import Baseline

MAX_COLUMNS = 20  # the most important ones
MIN_IMPORTANCE = 1e-6  # leaves out unused columns, which a page must not name
MIN_CORRELATION = 0.25  # in the reference
MAX_REMAINING_FRACTION = 0.3  # of it, for an association to count as lost


class LostAssociation(NamedTuple):
    """A column, and the one that it was most correlated with."""

    column: int
    partner: int
    before: float
    after: float
    is_ambiguous: bool  # whether the partner could be the faulty one


@dataclass(frozen=True, eq=False)
class _Associations:
    """Rank correlations in the reference. Levels are ranked by their mean Shapley value."""

    columns: Ints
    encodings: list[Floats]  # each bin's standardised mid-rank
    correlations: Floats  # columns × columns
    variances: Floats  # of one row's term in a correlation


def find_lost_associations(
    baseline: Baseline, rows: Table, stable_columns: Ints, significance: float
) -> list[LostAssociation]:
    """Return the `stable_columns` that lost every strong correlation with the others of them."""
    key = CacheKey("drift associations", (baseline.analysis.max_rows,))
    reference = baseline.context.get_cached(key, lambda: _measure_reference(baseline))
    is_stable, before = np.isin(reference.columns, stable_columns), reference.correlations
    is_strong = (np.abs(before) >= MIN_CORRELATION) & np.outer(is_stable, is_stable)
    np.fill_diagonal(is_strong, False)
    if not is_strong.any():
        return []
    encoded = _encode_rows(baseline, reference.columns, reference.encodings, rows)
    after = encoded @ encoded.T / len(rows)
    stderr = np.sqrt(reference.variances * (1 / len(rows) + 1 / baseline.values.size))
    z_scores = np.sign(before) * (before - after) / np.maximum(stderr, 1e-9)
    remains = is_strong & (np.abs(after) > MAX_REMAINING_FRACTION * np.abs(before))
    is_lost = is_strong & ~remains & (ndtr(-z_scores) < significance / is_strong.sum())
    is_suspect = is_lost.any(axis=1) & ~remains.any(axis=1)
    associations = []
    for j in sorted(np.flatnonzero(is_suspect), key=lambda j: -is_lost[j].sum()):
        if is_lost[j].any():
            k = np.abs(before[j] * is_lost[j]).argmax()
            column, partner = reference.columns[[j, k]].tolist()
            is_ambiguous = bool(is_suspect[k] and is_lost[j].sum() == 1)
            sizes = float(abs(before[j, k])), float(np.sign(before[j, k]) * after[j, k])
            associations.append(LostAssociation(column, partner, *sizes, is_ambiguous))
            is_lost[j] = is_lost[:, j] = False  # this column accounts for them
    return associations


def _measure_reference(baseline: Baseline) -> _Associations:
    explained, features = baseline.analysis.explained.values, baseline.context.features
    used, weights = np.array(list(baseline.used_columns), np.intp), explained.shares
    importance = baseline.importance[features.column_to_feature[used]]
    ranking = np.argsort(-importance, kind="stable")[:MAX_COLUMNS]
    columns, encodings = used[ranking[importance[ranking] > MIN_IMPORTANCE]], []
    for index in columns.tolist():
        bins = baseline.bins[index]
        indices = bins.assign_rows(explained.rows.get_column(index))
        totals, order = sum_by_group(indices, weights, len(bins)), np.arange(len(bins))
        if not bins.ordered_count:
            values = baseline.attribution.values[-1, :, features.column_to_feature[index]]
            means = sum_by_group(indices, weights * values, len(bins)) / np.where(totals, totals, 1)
            order = np.argsort(means, kind="stable")
        ranks = np.empty(len(bins))
        ranks[order] = np.cumsum(totals[order]) - totals[order] / 2 - 0.5
        encodings.append(ranks / np.sqrt(totals @ ranks**2 + 1e-12))
    encoded = _encode_rows(baseline, columns, encodings, explained.rows)
    correlations = (encoded * weights) @ encoded.T
    variances = (encoded**2 * weights) @ encoded.T**2 - correlations**2
    return _Associations(columns, encodings, correlations, np.maximum(variances, 1.0))


def _encode_rows(baseline: Baseline, columns: Ints, encodings: list[Floats], rows: Table) -> Floats:
    """Return the encoded values (columns × rows)."""
    encoded = np.empty((len(columns), len(rows)))
    for values, index, encoding in zip(encoded, columns.tolist(), encodings, strict=True):
        values[:] = encoding[baseline.bins[index].assign_rows(rows.get_column(index))]
    return encoded
