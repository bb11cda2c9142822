"""Proxy detection: how well each feature alone distinguishes each group from the baseline."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from whyso.data.arrays import Floats
from whyso.decisions.group_gap.groups import Groups
from whyso.models.context import Context
from whyso.runtime.progress import Progress
from whyso.stats.association import BinnedColumn, bin_column, compute_explained_fraction

ROWS_PER_BIN = 16
SIGNIFICANCE_LEVEL = 0.001
_TWO_GROUPS = BinnedColumn(np.arange(2), np.full(2, 0.5), 0)


def compute_group_associations(context: Context, groups: Groups, baseline: int) -> Floats:
    """Return each feature's association with each group versus `baseline` (groups × features).

    The two groups get equal weight, so that a small group's proxies are detected. A feature takes
    the maximum over its columns that the model uses, and is NaN if there are none. With
    probabilities, a group's distribution of a column is the regression's estimate.
    """
    associations = np.full((len(groups), len(context.features)), np.nan)
    within = groups.weights / groups.sum_groups(groups.weights)[groups.codes]
    sizes, used = groups.compute_pair_sizes(baseline), context.model.get_used_columns()
    membership = BinnedColumn(groups.codes, np.full(len(groups), 1 / len(groups)), 0)
    with Progress("Proxies", len(used)) as progress:
        for index in used.tolist():
            column = context.reference.get_column(index)
            feature = context.features.column_to_feature[index]
            column = replace(column, values=column.values[groups.row_indices])
            binned = bin_column(column, within / len(groups))
            joint = binned.compute_crosstab(membership, within / 2) @ groups.correction.T
            for code in set(range(len(groups))) - {baseline}:
                pair = joint[:, [code, baseline]]
                value = _compute_association(pair, binned.ordered_count, sizes[code])
                associations[code, feature] = np.fmax(associations[code, feature], value)
            progress.advance(1)
    return associations


def _compute_association(joint: Floats, ordered_count: int, effective_size: float) -> float:
    """Return the association in `joint` (bins × 2 groups), or 0 if it is not significant."""
    max_bins = max(int(effective_size // ROWS_PER_BIN), 2)
    if ordered_count > max_bins and joint[:ordered_count].any():
        bin_weights = joint[:ordered_count].sum(axis=1)
        midranks = (np.cumsum(bin_weights) - bin_weights / 2) / bin_weights.sum()
        starts = np.flatnonzero(np.diff(np.floor(midranks * max_bins), prepend=-1))
        joint = np.vstack([np.add.reduceat(joint[:ordered_count], starts), joint[ordered_count:]])
    if (joint < 0).any():  # the regression on probabilities can give a negative fraction
        joint = np.maximum(joint, 0) / (2 * np.maximum(joint, 0).sum(axis=0))
    joint = joint[joint.any(axis=1)]
    explained, dof = compute_explained_fraction(joint, _TWO_GROUPS, effective_size), len(joint) - 1
    # Under independence, the unadjusted fraction times the sample size is chi-squared.
    critical = chdtri(max(dof, 1), SIGNIFICANCE_LEVEL) - dof
    return explained**0.5 if explained * (effective_size - len(joint)) > critical else 0.0
