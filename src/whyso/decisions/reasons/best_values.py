"""Features at which a row already has the best ordinary value.

Such a feature still has an adverse Shapley value if the reference's missing or special values score
better. The row cannot improve on it, so it is skipped as a reason.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.special_values import locate_codes, mask_codes
from whyso.data.table import Table
from whyso.decisions.reasons.adverse_curve import get_adverse_curve
from whyso.decisions.reasons.contributions import AdverseScorer
from whyso.methods.special_values import find_special_values, read_ordinary_values
from whyso.models.reference_context import CacheKey

MAX_GAIN_FRACTION = 0.5  # of the contribution, that another value may gain for the row


@dataclass(frozen=True, eq=False)
class BestValues:
    """Finds best values. `scorer` has the whole reference, even if the reasons use a part of it."""

    scorer: AdverseScorer
    allows_skipping: bool = True

    def can_skip_feature(self, feature: int) -> bool:
        """Return whether a missing or special value of the feature can beat the best one."""
        scorer = self.scorer
        return self.allows_skipping and scorer.context.get_cached(
            CacheKey("can skip", (feature, scorer.outcome)),
            lambda: any(map(self._has_better_unknown, self._get_columns(feature))),
        )

    def has_effect(self, feature: int) -> bool:
        """Return whether the feature's ordinary values differ in their mean score."""
        curves = (get_adverse_curve(self.scorer, column) for column in self._get_columns(feature))
        return any(curve is not None and not curve.is_flat for curve in curves)

    def match_rows(self, feature: int, members: Table, include_adjacent: bool = False) -> Bools:
        """Return which rows have a best value, on average, in each of the feature's columns.

        `members` holds those columns. Some of a group's may be missing or special instead, where
        that scores no worse. `include_adjacent` is as in `AdverseCurve.match_best`.
        """
        is_best, has_ordinary = np.ones(len(members), bool), np.zeros(len(members), bool)
        for member, column_index in enumerate(self._get_columns(feature)):
            curve = get_adverse_curve(self.scorer, column_index) if is_best.any() else None
            if curve is None:
                continue
            column = members.get_column(member)
            values = column.values if column.kind == "number" else None
            codes = find_special_values(self.scorer.context, column_index, values)
            ordinary = mask_codes(column, codes)
            is_match = curve.match_best(ordinary, include_adjacent)
            if len(members.names) > 1:
                is_harmless = curve.unknown_means <= curve.mean_scores.min() + curve.tolerance
                kinds = locate_codes(column, find_special_values(self.scorer.context, column_index))
                is_match |= is_harmless[kinds] & (column.missing_mask | (kinds >= 0))
            is_best &= is_match
            has_ordinary |= ~ordinary.missing_mask
        return is_best & has_ordinary

    def find_skipped(self, feature: int, rows: Table, indices: Ints, contributions: Floats) -> Ints:
        """Return the `indices` of those `rows` for which the feature is skipped as a reason.

        Each row's own curve must confirm the mean curve, since an interaction can reverse it.
        """
        columns = self._get_columns(feature)
        members = rows.select(columns).take(indices)
        candidates = np.flatnonzero(self.match_rows(feature, members, True) & (contributions > 0))
        if not len(candidates):
            return candidates
        table, gains = rows.take(indices[candidates]), np.zeros(len(candidates))
        for column_index in columns:
            if (curve := get_adverse_curve(self.scorer, column_index)) is not None:
                excess = self.scorer.compute_excess(table, column_index, curve.replacement_rows)
                gains += excess.max(axis=1).clip(0)
        is_best = self.match_rows(feature, members.take(candidates))
        max_gains = is_best * MAX_GAIN_FRACTION * contributions[candidates] + self.scorer.tolerance
        return indices[candidates[gains <= max_gains]]

    def _get_columns(self, feature: int) -> list[int]:
        return list(self.scorer.context.features.get_columns(feature).tolist())

    def _has_better_unknown(self, column_index: int) -> bool:
        if not read_ordinary_values(self.scorer.context, column_index).missing_mask.any():
            return False
        curve = get_adverse_curve(self.scorer, column_index)
        return curve is not None and curve.has_better_unknown
