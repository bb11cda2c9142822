"""Whether other contributions, or any within bounds, keep the reasons that some rows were given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group, take_by_row
from whyso.decisions.reasons import ranking
from whyso.decisions.reasons.codes import RowCodes
from whyso.decisions.reasons.contributions import AdverseScorer, Contributions

STABLE_RANKS = 4


@dataclass(frozen=True, eq=False)
class CitedReasons:
    """Some rows' reasons, and the settings that decide whether a resample keeps them.

    Attributes:
        features: Each reason's feature (rows × ranks).
        skipped: Each row's features that take no rank, as in `Totals`.
        codes: The codes by which contributions are summed, if any.
        min_contribution: The policy's; it does not apply to a row's first reason.
    """

    features: Ints
    skipped: Ints
    codes: RowCodes | None
    min_contribution: float

    def take(self, rows: Ints | slice, features: Ints | None = None) -> CitedReasons:
        """Return the reasons of some rows, or the `features` of those rows in their place."""
        features = self.features[rows] if features is None else features
        codes = self.codes and self.codes.take(rows)
        return CitedReasons(features, self.skipped[rows], codes, self.min_contribution)

    def clear_skipped(self, contributions: Contributions, fill: float = 0.0) -> Contributions:
        if not self.skipped.size:
            return contributions
        values, is_skipped = contributions.values.copy(order="K"), self.skipped >= 0
        values[is_skipped.nonzero()[0], self.skipped[is_skipped]] = fill
        return replace(contributions, values=values)

    def find_kept(self, scorer: AdverseScorer, contributions: Contributions) -> Bools:
        """Return whether each reason is adverse, and in the first `STABLE_RANKS` ranks."""
        contributions, cited = self._sum_contributions(contributions), self._get_columns()
        top = ranking.select_largest(contributions.values, STABLE_RANKS, scorer)
        values = take_by_row(contributions.values, top)
        is_reason = values > ranking.compute_rounding_tolerance(contributions, scorer)
        is_reason[:, 1:] &= values[:, 1:] >= self.min_contribution
        is_kept = np.zeros(cited.shape, bool)
        for at_rank in np.where(is_reason, top, -1).T:
            is_kept |= cited == at_rank[:, np.newaxis]
        return is_kept

    def find_certainly_kept(self, low: Floats, high: Floats, atol: float) -> Bools:
        """Return where `find_kept` is true for all contributions from `low` to `high`.

        The bounds come from `sum_bounds`. The result is ranks × cases × rows.
        """
        cited = self._read_cited(low)
        worst_rank = _count_true(high[:, np.newaxis] >= cited)  # from 1
        return np.asarray((worst_rank <= self._get_max_ranks(cited)) & (cited > atol))

    def find_certainly_lost(self, low: Floats, high: Floats) -> Bools:
        """Return where `find_kept` is false for all contributions from `low` to `high`."""
        cited = self._read_cited(high)
        higher_count = _count_true(low[:, np.newaxis] > cited)
        return np.asarray((higher_count >= self._get_max_ranks(cited)) | (cited <= 0))

    def sum_bounds(self, bounds: Floats) -> Floats:
        """Return `bounds` (features × cases × rows) as they are ranked; this may modify them."""
        if self.skipped.size:
            is_skipped = self.skipped >= 0
            bounds[self.skipped[is_skipped], :, is_skipped.nonzero()[0]] = 0.0
        if self.codes is None:
            return bounds
        size = bounds[0].size
        offsets = size * self.codes.indices.T[:, np.newaxis].astype(np.intp)
        slots = offsets + np.arange(size).reshape(bounds.shape[1:])
        sums = sum_by_group(slots.ravel(), bounds.ravel(), self.codes.count * size)
        return sums.reshape(-1, *bounds.shape[1:])

    def _get_max_ranks(self, values: Floats) -> Ints | int:
        """Return the last rank at which each of the positive `values` is still a reason."""
        if not self.min_contribution:
            return STABLE_RANKS
        return np.where(values >= self.min_contribution, STABLE_RANKS, 1)

    def _sum_contributions(self, contributions: Contributions) -> Contributions:
        """Return the contributions that are ranked: by code if there are codes."""
        contributions = self.clear_skipped(contributions)
        return contributions if self.codes is None else self.codes.sum_contributions(contributions)

    def _get_columns(self) -> Ints:
        """Return each reason's column in the result of `_sum_contributions`."""
        return self.features if self.codes is None else self.codes.get_codes(self.features)

    def _read_cited(self, bounds: Floats) -> Floats:
        """Return each reason's entry of `bounds` (ranks × cases × rows)."""
        cited = bounds[self._get_columns().T, :, np.arange(bounds.shape[2])]
        return np.ascontiguousarray(cited.swapaxes(1, 2))


def _count_true(mask: Bools) -> Ints:
    """Return the sum over the first axis, in the narrowest dtype, which is the fastest."""
    dtype = np.uint8 if len(mask) < 2**8 else np.int32
    return np.asarray(np.add.reduce(mask.view(np.uint8), axis=0, dtype=dtype))
