"""What the stability checks share: preconditions, the comparison of rankings, and row samples."""

from __future__ import annotations

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.finding import CheckNotApplicable
from whyso.data.arrays import Bools, Floats, Ints
from whyso.stats.agreement import compute_tie_margin, find_top_features
from whyso.stats.sampling import sample_row_indices

TOP_RANK_COUNT = 5  # the ranks that readers act on


def require_effects(analysis: Analysis) -> None:
    if not analysis.relative_importance.any():
        message = "No feature moves the model's prediction on these rows, so nothing is tested."
        raise CheckNotApplicable("no_effects", message)


def require_rows(analysis: Analysis) -> None:
    if len(analysis.shapley_values) < 2:
        message = "One row says nothing of how rows vary. Pass data with more rows."
        raise CheckNotApplicable("too_few_rows", message)


def require_ranking(analysis: Analysis) -> None:
    if len(analysis.context.features) < 2:
        message = "There is only one feature, so there is no ranking to test."
        raise CheckNotApplicable("one_feature", message)
    require_effects(analysis)


def find_reordered(first: Floats, second: Floats, tie_tolerance: float) -> Bools:
    """Return a mask of the features in each pair that two importance vectors order differently.

    A pair counts if it includes a top feature of either vector, and nearly ties in neither.
    """
    is_top = [find_top_features(v, TOP_RANK_COUNT, 0.0)[1] & (v > 0) for v in (first, second)]
    top_indices = np.flatnonzero(np.logical_or(*is_top))
    first_leads, second_leads = (v[top_indices, np.newaxis] - v for v in (first, second))
    is_reversed = first_leads * second_leads < 0
    is_reversed &= np.abs(first_leads) > compute_tie_margin(first, tie_tolerance)
    is_reversed &= np.abs(second_leads) > compute_tie_margin(second, tie_tolerance)
    is_reordered: Bools = np.asarray(is_reversed.any(axis=0))
    is_reordered[top_indices] |= is_reversed.any(axis=1)
    return is_reordered


def select_leading_columns(analysis: Analysis, min_importance: float, max_count: int) -> list[int]:
    """Return the column indices of the features with that relative importance, highest first."""
    return [
        int(column_index)
        for feature in analysis.explained.find_top_features(max_count)
        if analysis.relative_importance[feature] >= min_importance
        for column_index in analysis.context.features.get_columns(feature)
    ][:max_count]


def sample_explained_rows(analysis: Analysis, max_count: int) -> Ints:
    """Return up to `max_count` indices into the explained rows, drawn by weight."""
    weights, rng = analysis.shapley_values.shares, analysis.context.create_rng("checked rows")
    return sample_row_indices(weights, min(max_count, len(weights)), rng)
