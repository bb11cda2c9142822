"""Group means from each row's probabilities of membership, such as those of BISG.

Both estimators assume calibrated probabilities. For a value Y, true group G and probabilities P:

- The probability-weighted mean is consistent if Y is independent of G given P. If G itself matters,
  it shrinks a difference between groups toward zero.
- The least-squares regression of Y on P is consistent if Y is independent of P given G. If P itself
  matters in the direction of the difference, as a neighbourhood may, it overstates the difference.

The estimate is the regression's. An interval spans both estimators' intervals, so it also covers
the cases between the two assumptions.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.decisions.group_gap.groups import (
    CROSS_FIT_VARIANCE_FACTOR,
    Groups,
    Rates,
    create_label_groups,
)
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.influence import Linearization

MAX_LEVERAGE = 0.999
MAX_SAMPLED_ROWS = 8_000


@dataclass(frozen=True, eq=False)
class ProbabilityGroups(Groups):
    """Groups in which a row has an entry for each positive probability, weighted by it."""

    probabilities: Floats  # rows × groups
    row_weights: Floats

    @property
    def correction(self) -> Floats:
        return np.asarray(self._inverse_gram * self.sum_groups(self.weights))

    def count_rows(self, mask: Bools | None = None) -> Ints:
        """Return the expected row counts, rounded so that they sum to the number of rows."""
        is_counted = (self.row_weights > 0) & (True if mask is None else mask)
        ends = np.cumsum(self.probabilities[is_counted].sum(axis=0)).round().astype(np.intp)
        return np.diff(ends, prepend=0)

    def compute_pair_sizes(self, baseline: int) -> Floats:
        """Return the sample sizes at which labels would give the regression's precision."""
        contrasts = self.probabilities @ (self._inverse_gram - self._inverse_gram[baseline]).T
        variances = self.row_weights**2 @ contrasts**2
        return np.asarray(4 / np.where(variances > 0, variances, np.nan))

    def sample_rows(self, codes: Sequence[int], rng: np.random.Generator) -> tuple[Ints, Groups]:
        """Return one sample for all groups, since each row is in every group by its probability."""
        rows = create_label_groups(np.zeros(len(self.row_weights), np.intp), self.row_weights, 1)
        indices, weights = rows.sample_group(0, MAX_SAMPLED_ROWS, rng)
        order = np.argsort(indices)
        probabilities = self.probabilities[indices[order]]
        return indices[order], create_probability_groups(probabilities, weights[order], self.count)

    def get_members(self, code: int) -> tuple[Ints, Floats]:
        """Return all rows. The regression also weights those whose probability is 0."""
        return np.arange(len(self.row_weights)), self.probabilities[:, code] * self.row_weights

    def compute_roc_area(self, ranks: Ints, code: int, baseline: int, unit_ids: Ints) -> Rates:
        """Return the regression's AUC of a group against `baseline`, and the spanning interval.

        The AUC is linear in each group's distribution of `ranks`, so the regression corrects it as
        it does a mean.
        """
        totals, estimates = self.row_weights @ self.probabilities, []
        for linearize, coefficients in (
            (self.linearize_mean, self._inverse_gram),
            (super().linearize_mean, np.diag(1 / np.where(totals > 0, totals, np.inf))),
        ):
            # Each group's distribution is a weighting of all rows; the regression's is signed.
            signed = self.row_weights * (coefficients[[code, baseline]] @ self.probabilities.T)
            masses = [sum_by_group(ranks, weights) for weights in signed]
            below_member, below_baseline = ((np.cumsum(m) - m / 2)[ranks] for m in masses)
            area = linearize(below_baseline, code).subtract(linearize(below_member, baseline))
            value = float(signed[0] @ below_baseline)
            stderr = area.compute_stderr(self.row_weights, unit_ids)
            stderr *= CROSS_FIT_VARIANCE_FACTOR**0.5
            estimates.append(np.clip([value, *compute_normal_interval(value, stderr)], 0, 1))
        return _span_intervals(estimates[0], Rates(*estimates[1]))

    def compute_rates(
        self,
        values: Floats,
        is_binary: bool,
        mask: Bools | None = None,
        min_variances: Floats | None = None,
    ) -> Rates:
        """Return the regression's means over `mask`, with intervals that span both estimators."""
        weighted = super().compute_rates(values, is_binary, mask, min_variances)
        included = np.ones(len(values)) if mask is None else mask.astype(float)
        regressed = np.full((3, *weighted.values.shape), np.nan)
        for code in range(self.count):
            fraction = self.linearize_mean(included, code)
            for k in range(values.shape[1] if fraction.value > 0 else 0):
                mean = self.linearize_mean(included * values[:, k], code).divide(fraction)
                regressed[:, code, k] = self._compute_interval(mean)
        return _span_intervals(np.clip(regressed, 0, 1) if is_binary else regressed, weighted)

    def compute_ratios(self, events: Floats, baseline: int) -> Rates:
        """Return the regression's ratios, with intervals that span both estimators."""
        regressed = np.full((3, self.count), np.nan)
        denominator = self.linearize_mean(events, baseline)
        for code in range(self.count if denominator.value > 0 else 0):
            rate = self.linearize_mean(events, code)
            regressed[:, code] = self._compute_interval(rate.divide(denominator))
            regressed[0, code] = np.clip(rate.value, 0, 1) / min(denominator.value, 1)
        return _span_intervals(np.maximum(regressed, 0), super().compute_ratios(events, baseline))

    def linearize_mean(self, values: Floats, code: int) -> Linearization:
        """Return a group's regression coefficient, with jackknife (HC3) influences."""
        if not self.row_weights @ self.probabilities[:, code]:
            return Linearization(np.nan, np.zeros(len(values)))
        coefficients = self._inverse_gram @ ((self.row_weights * values) @ self.probabilities)
        residuals = (values - self.probabilities @ coefficients) / (1 - self._leverages)
        influences = (self.probabilities @ self._inverse_gram[code]) * residuals
        return Linearization(float(coefficients[code]), influences)

    @cached_property
    def _inverse_gram(self) -> Floats:
        gram = (self.probabilities.T * self.row_weights) @ self.probabilities
        return np.asarray(np.linalg.pinv(gram, hermitian=True), np.float64)

    @cached_property
    def _leverages(self) -> Floats:
        forms = ((self.probabilities @ self._inverse_gram) * self.probabilities).sum(axis=1)
        return np.asarray(np.minimum(forms * self.row_weights, MAX_LEVERAGE))

    def _compute_interval(self, statistic: Linearization) -> tuple[float, float, float]:
        """Return the statistic's value, and the ends of its 95% normal interval."""
        stderr = statistic.compute_stderr(self.row_weights, self.entity_ids)
        return statistic.value, *compute_normal_interval(statistic.value, stderr)


def _span_intervals(regressed: Floats, weighted: Rates) -> Rates:
    """Return the values of `regressed` (values, low, high), with the hull of both intervals."""
    ends = np.array([*regressed, *astuple(weighted)])
    return Rates(regressed[0], ends.min(axis=0), ends.max(axis=0))


def create_probability_groups(
    probabilities: Floats, weights: Floats, count: int
) -> ProbabilityGroups:
    """Return the groups of rows with these `probabilities` (rows × groups) and `weights`."""
    joint = probabilities * weights[:, np.newaxis]
    indices, codes = np.nonzero(joint)
    entries = indices, codes, joint[indices, codes]
    return ProbabilityGroups(count, *entries, probabilities, weights)
