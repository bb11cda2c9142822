"""The statistics that compare one period's totals with the reference's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr

from whyso.data.arrays import Floats
from whyso.monitoring.accumulator import PeriodSummary
from whyso.monitoring.baseline import Baseline
from whyso.monitoring.totals import PeriodTotals, ScoreTotals
from whyso.stats.distribution_shift import (
    compute_fraction_p_values,
    compute_psi,
    compute_shift_p_value,
)
from whyso.stats.unit_change import BINS_PER_DECADE, UnitChange, find_unit_change

OUTLIER_BINS = BINS_PER_DECADE // 2  # about 3 times the reference's largest magnitude


@dataclass(frozen=True, eq=False)
class Comparison:
    """New rows against the reference. A statistic of scores is NaN if no row has a score."""

    baseline: Baseline
    summary: PeriodSummary

    @property
    def totals(self) -> PeriodTotals:
        return self.summary.totals

    @property
    def row_count(self) -> int:
        return int(self.totals.columns.row_count)

    @property
    def scored_count(self) -> int:
        return int(self.totals.scores.row_count)

    def divide_by_scored_count(self, sums: Floats | float) -> Floats:
        """Return sums over the scored rows as means."""
        return np.asarray(sums) / (self.scored_count or np.nan)

    def get_fractions(self, column_index: int) -> tuple[Floats, Floats]:
        """Return the fraction in each of a column's bins: of the reference, and of the new rows."""
        bins = self.baseline.get_bin_slice(column_index)
        new = self.totals.columns.bin_counts[bins] / self.row_count
        return self.baseline.columns.bin_counts[bins], new

    @cached_property
    def column_psi(self) -> Floats:
        indices = range(len(self.baseline.bins))
        return np.array([compute_psi(*self.get_fractions(index)) for index in indices])

    @cached_property
    def feature_psi(self) -> Floats:
        """For a group, the largest of its columns'. NaN if the reference has only placeholders."""
        context = self.baseline.context
        psi, column_psi = np.full(len(context.features), np.nan), self.column_psi.copy()
        column_psi[list(context.placeholder_columns)] = np.nan
        np.fmax.at(psi, context.features.column_to_feature, column_psi)
        return psi

    def get_expected_fractions(self, column_index: int) -> Floats:
        return self.baseline.expected_fractions[self.baseline.get_bin_slice(column_index)]

    def test_column(self, column_index: int) -> float:
        """Return the p-value that a column has the reference's fraction in each bin."""
        expected = self.get_expected_fractions(column_index)
        new = self.get_fractions(column_index)[1]
        ordered_count = self.baseline.bins[column_index].ordered_count
        return compute_shift_p_value(
            expected, self.baseline.size, new, self.row_count, ordered_count
        )

    def test_fraction(self, reference: Floats | float, new: Floats | float) -> Floats:
        """Return the p-value that a fraction of all new rows equals that of the reference."""
        return compute_fraction_p_values(reference, self.baseline.size, new, self.row_count)

    def _get_magnitudes(self, column_index: int) -> tuple[Floats, Floats]:
        row = self.baseline.used_columns[column_index]
        return self.baseline.columns.magnitudes[row], self.totals.columns.magnitudes[row]

    def measure_outliers(self, column_index: int) -> float:
        """Return the fraction of rows far beyond the reference's range, which deciles miss."""
        reference, new = (counts[:-1] for counts in self._get_magnitudes(column_index))
        if not reference.any():
            return 0.0
        return float(new[np.flatnonzero(reference)[-1] + OUTLIER_BINS :].sum() / self.row_count)

    def find_unit_change(self, column_index: int) -> UnitChange | None:
        reference, new = self._get_magnitudes(column_index)
        return find_unit_change(reference, new, self.baseline.size * reference[:-1].sum())

    @cached_property
    def score_shift(self) -> Floats:
        """The difference in mean score, for each output."""
        return self.divide_by_scored_count(self.totals.scores.sums)

    @cached_property
    def score_fractions(self) -> Floats:
        return self.divide_by_scored_count(self.totals.scores.bin_counts)

    @cached_property
    def score_psi(self) -> Floats:
        pairs = zip(self.baseline.scores.bin_counts, self.score_fractions, strict=True)
        return np.array([compute_psi(*pair) if self.scored_count else np.nan for pair in pairs])

    @cached_property
    def chance_psi(self) -> Floats:
        """The mean `score_psi` of rows from the reference's population."""
        degrees = np.count_nonzero(self.baseline.scores.bin_counts, axis=1) - 1
        return np.asarray(degrees * (self.divide_by_scored_count(1.0) + 1 / self.baseline.size))

    @cached_property
    def score_stderr(self) -> Floats:
        """The standard error of `score_shift` from the choice of both sets of rows."""
        reference = self.baseline.score_stds**2
        variance = self.divide_by_scored_count(self.totals.scores.squares) - self.score_shift**2
        variance = np.maximum(variance, reference)  # a few rows understate a skewed score's
        return np.asarray(
            np.sqrt(self.divide_by_scored_count(variance) + reference / self.baseline.size)
        )

    def test_score_mean(self) -> Floats:
        """Return each output's p-value that the mean score is unchanged."""
        degrees = max(min(self.scored_count, self.baseline.size) - 1, 1)
        return np.asarray(2 * stdtr(degrees, -np.abs(self.score_shift) / self.score_stderr))

    def test_score_deciles(self, reference: ScoreTotals, size: float) -> Floats:
        """Return each output's p-value that the scores have the distribution of `reference`."""
        pairs = zip(reference.bin_counts, self.score_fractions, strict=True)
        count = self.scored_count
        return np.array([compute_shift_p_value(a, size, b, count, len(a)) for a, b in pairs])

    @cached_property
    def values(self) -> Floats:
        """Each feature's part of `score_shift` (outputs × features).

        Exchanging a row and a reference row negates their Shapley values, so the reference's own
        mean values are exactly 0.
        """
        return self.divide_by_scored_count(self.summary.value_sums)

    @cached_property
    def stderr(self) -> Floats | None:
        squares = self.summary.error_squares
        return None if squares is None else self.divide_by_scored_count(np.sqrt(squares))

    @cached_property
    def chance_stderr(self) -> Floats:
        """The standard error of `values` as a difference between two populations."""
        means, squares = self.totals.values.means[:2]
        reference = self.baseline.values.means[1]
        variance = (
            self.divide_by_scored_count(np.maximum(squares - means**2, 0))
            + reference / self.baseline.size
        )
        return np.asarray(np.sqrt(variance + (0 if self.stderr is None else self.stderr**2)))

    @cached_property
    def _distances(self) -> Floats:
        """A lower bound on the Wasserstein distance between the two sets of Shapley values."""
        differences = self.totals.values.means - self.baseline.values.means
        floors = np.concatenate([differences[:1], differences[2:]])  # the first is at −infinity
        return np.asarray(np.abs(np.diff(floors, axis=0, append=0)).sum(axis=0))

    @cached_property
    def effects(self) -> Floats:
        """How far each feature's contributions moved, in the score's standard deviations.

        Unlike `values`, movements in opposite directions do not cancel. Of several outputs, the
        one with the largest effect counts.
        """
        return np.asarray((self._distances / self.baseline.score_stds[:, np.newaxis]).max(axis=0))

    @cached_property
    def excess_effects(self) -> Floats:
        """`effects`, less what chance alone gives; 0 if no row has a score."""
        if not self.scored_count:
            return np.zeros(len(self.effects))
        noise = np.sqrt(1 / self.totals.values.size + 1 / self.baseline.values.size)
        excess = self._distances - noise * self.baseline.segment_stds
        return np.asarray((excess / self.baseline.score_stds[:, np.newaxis]).max(axis=0).clip(0))
