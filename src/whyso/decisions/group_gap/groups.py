"""Weighted rows in groups, and group means and their ratios with confidence intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.influence import Linearization, linearize_roc_area
from whyso.stats.sampling import sample_systematic

UPPER_QUANTILE = 0.975
MAX_SAMPLED_GROUP_ROWS, MAX_SAMPLED_ROWS = 2_000, 20_000
# Of a cross-fitted score's AUC. Each fold trains the other's classifier, which at most doubles it.
CROSS_FIT_VARIANCE_FACTOR = 2.0


@dataclass(frozen=True, eq=False)
class Rates:
    """Each group's mean, with its 95% interval. NaN where a group has too few known values.

    Attributes:
        values: The means.
        low: The intervals' lower ends.
        high: Their upper ends.
    """

    values: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Groups:
    """An entry for each row that has weight and a group. A group may have no entry.

    Arguments named `values` or `mask` cover all of the table's rows.
    """

    count: int
    row_indices: Ints  # each entry's row in the table
    codes: Ints  # each entry's group index
    weights: Floats
    entity_ids: Ints | None = field(default=None, kw_only=True)  # of each row, in a panel

    def __len__(self) -> int:
        return self.count

    @property
    def correction(self) -> Floats:
        """The matrix (groups × groups) that maps the entries' weighted means to the estimates."""
        return np.eye(self.count)

    def sum_groups(self, values: Floats) -> Floats:
        return sum_by_group(self.codes, values, len(self))

    def count_rows(self, mask: Bools | None = None) -> Ints:
        """Return each group's number of rows, among those in `mask`."""
        codes = self.codes if mask is None else self.codes[mask[self.row_indices]]
        return np.bincount(codes, minlength=self.count)

    def compute_effective_sizes(self, weights: Floats) -> Floats:
        """Return Kish's effective sample size of each group; NaN for a group without weight."""
        squares = self.sum_groups(weights**2)
        return self.sum_groups(weights) ** 2 / np.where(squares > 0, squares, np.nan)

    def compute_pair_sizes(self, baseline: int) -> Floats:
        """Return the effective size of each group and `baseline` together, at equal weights."""
        sizes = self.compute_effective_sizes(self.weights)
        return 4 / (1 / sizes + 1 / sizes[baseline])

    def sample_group(self, code: int, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Return the row indices and normalised weights of a group, or of `count` draws from it."""
        indices = np.flatnonzero(self.codes == code)
        if count >= len(indices):
            return self.row_indices[indices], self.weights[indices] / self.weights[indices].sum()
        indices = rng.permutation(indices)
        draws = sample_systematic(self.weights[indices], count, rng)
        drawn, repeat_counts = np.unique(draws, return_counts=True)
        return self.row_indices[indices[drawn]], repeat_counts / count

    def sample_rows(self, codes: Sequence[int], rng: np.random.Generator) -> tuple[Ints, Groups]:
        """Return the ascending indices of a sample of the groups `codes`, and its own groups."""
        count = min(MAX_SAMPLED_ROWS // len(codes), MAX_SAMPLED_GROUP_ROWS)
        indices, weights = zip(*(self.sample_group(k, count, rng) for k in codes), strict=True)
        row_indices, entries = np.unique(np.concatenate(indices), return_inverse=True)
        entry_codes = np.repeat(codes, list(map(len, indices)))
        sample = Groups(self.count, entries, entry_codes, np.concatenate(weights))
        return row_indices, sample

    def get_members(self, code: int) -> tuple[Ints, Floats]:
        """Return the indices of the rows that may be in a group, and their weights in it."""
        is_member = self.codes == code
        return self.row_indices[is_member], self.weights[is_member]

    def stack_pair(self, code: int, baseline: int) -> tuple[Ints, Bools, Floats]:
        """Return the members of `baseline` and then of `code`, as two classes of equal weight.

        The arrays are their row indices, a mask of the members of `code`, and their weights.
        """
        indices, weights = zip(self.get_members(baseline), self.get_members(code), strict=True)
        is_member = np.repeat([False, True], list(map(len, indices)))
        halves = [part / (2 * part.sum() or 1.0) for part in weights]
        return np.concatenate(indices), is_member, np.concatenate(halves)

    def compute_roc_area(self, ranks: Ints, code: int, baseline: int, unit_ids: Ints) -> Rates:
        """Return the AUC of a group against `baseline`, from each row's rank of cross-fitted score.

        Rows with the same entry in `unit_ids` are one observation in the interval.
        """
        indices, is_member, weights = self.stack_pair(code, baseline)
        area = linearize_roc_area(is_member, ranks[indices], weights)
        stderr = area.compute_stderr(weights, unit_ids[indices]) * CROSS_FIT_VARIANCE_FACTOR**0.5
        return Rates(*np.array([area.value, *compute_normal_interval(area.value, stderr, 0, 1)]))

    def compute_weighted_means(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Return the weighted means (groups × outputs) of `values`, without `correction`."""
        return self._average_entries(
            values[self.row_indices], self.weights if weights is None else weights
        )

    def compute_rates(
        self,
        values: Floats,
        is_binary: bool,
        mask: Bools | None = None,
        min_variances: Floats | None = None,
    ) -> Rates:
        """Return the group means of `values` (rows × outputs), over the rows in `mask`.

        The intervals are Wilson's if `is_binary`. Otherwise they are Student's, with a variance of
        at least the group's mean of `min_variances` (rows × outputs).
        """
        weights = self.weights if mask is None else self.weights * mask[self.row_indices]
        means = self.compute_weighted_means(values, weights)
        sizes = self.compute_effective_sizes(weights)[:, np.newaxis]
        if self.entity_ids is not None:
            sizes = sizes / self._estimate_design_effects(values, means, weights)
        if is_binary:
            means, shrinkage = np.clip(means, 0, 1), ndtri(UPPER_QUANTILE) ** 2 / sizes
            center = (means + shrinkage / 2) / (1 + shrinkage)
            radius = np.sqrt(shrinkage * means * (1 - means) + shrinkage**2 / 4) / (1 + shrinkage)
            low, high = np.clip(center - radius, 0, means), np.clip(center + radius, means, 1)
            return Rates(means, low, high)
        dof = np.where(sizes > 1 + 1e-9, sizes - 1, np.nan)
        variances = self._average_entries(
            (values[self.row_indices] - means[self.codes]) ** 2, weights
        )
        if min_variances is not None:
            variances = np.maximum(variances, self.compute_weighted_means(min_variances, weights))
        radius = stdtrit(dof, UPPER_QUANTILE) * np.sqrt(variances / dof)
        return Rates(means, means - radius, means + radius)

    def compute_unit_rates(
        self,
        totals: Floats,
        exposure: Floats | None,
        mask: Bools | None = None,
        min_variances: Floats | None = None,
    ) -> Rates:
        """Return each group's mean of `totals` (rows × outputs) over its mean `exposure`.

        The interval is that of the mean residual from the ratio, by the delta method. Without
        `exposure`, this is `compute_rates`.
        """
        compute_means = partial(self.compute_rates, is_binary=False, mask=mask)
        if exposure is None:
            return compute_means(totals, min_variances=min_variances)
        exposure = exposure[:, np.newaxis]
        mean_exposures = compute_means(exposure).values
        mean_exposures = np.where(mean_exposures > 0, mean_exposures, np.nan)
        ratios = compute_means(totals).values / mean_exposures
        low, high = np.empty((2, *ratios.shape))
        for code, ratio in enumerate(np.nan_to_num(ratios)):
            residuals = compute_means(totals - ratio * exposure, min_variances=min_variances)
            low[code], high[code] = residuals.low[code], residuals.high[code]
        return Rates(ratios, ratios + low / mean_exposures, ratios + high / mean_exposures)

    def compute_ratios(self, events: Floats, baseline: int) -> Rates:
        """Return each group's rate of `events` (0 or 1 for each row) over that of `baseline`.

        The interval combines the two Wilson intervals, by the method of variance estimates recovery
        (MOVER), which allows a rate of 0 or 1. All ratios are NaN if the baseline's rate is 0.
        """
        rates = Groups.compute_rates(self, events[:, np.newaxis], True)
        rate, low, high = np.array(astuple(rates))[..., 0]
        if not rate[baseline] > 0:
            return Rates(*np.full((3, self.count), np.nan))
        product, lower, upper = (
            rate * rate[baseline],
            low * (2 * rate - low),
            high * (2 * rate - high),
        )
        with np.errstate(invalid="ignore"):
            ratio_low = lower / (product + np.sqrt(product**2 - lower * upper[baseline]))
        ratio_high = (product + np.sqrt(product**2 - upper * lower[baseline])) / lower[baseline]
        ratios = np.array([rate / rate[baseline], np.where(rate == 0, 0, ratio_low), ratio_high])
        ratios[:, baseline] = 1.0
        return Rates(*ratios)

    def linearize_mean(self, values: Floats, code: int) -> Linearization:
        """Return a group's mean of `values`, with each row's influence at the table's weights."""
        is_member = self.codes == code
        indices, weights = self.row_indices[is_member], self.weights[is_member]
        influences = np.zeros(len(values))
        if not len(indices):
            return Linearization(np.nan, influences)
        mean = float(np.average(values[indices], weights=weights))
        influences[indices] = (values[indices] - mean) / weights.sum()
        return Linearization(mean, influences)

    def _estimate_design_effects(self, values: Floats, means: Floats, weights: Floats) -> Floats:
        """Return the factor (groups × outputs) by which entities inflate the variance of `means`.

        It is the cluster-robust variance over that of independent rows, from 1 up to its value for
        perfectly correlated rows. That maximum also applies if a group's values are all equal.
        """
        assert self.entity_ids is not None
        keys = self.entity_ids[self.row_indices] * self.count + self.codes
        cluster_keys, cluster_ids = np.unique(keys, return_inverse=True)

        def compute_variance_ratios(residuals: Floats) -> Floats:
            terms = weights * residuals
            squares = sum_by_group(cluster_ids, terms) ** 2
            clustered = sum_by_group(cluster_keys % self.count, squares, self.count)
            independent = self.sum_groups(terms**2)
            return clustered / np.where(independent > 0, independent, np.nan)

        maxima = compute_variance_ratios(np.ones(len(weights)))
        residuals = values[self.row_indices] - means[self.codes]
        effects = np.column_stack(list(map(compute_variance_ratios, residuals.T)))
        return np.fmax(np.fmin(effects, maxima[:, np.newaxis]), 1.0)

    def _average_entries(self, entries: Floats, weights: Floats) -> Floats:
        """Return the group means of `entries` (entries × outputs); NaN for an empty group."""
        totals = self.sum_groups(weights)
        weights = weights / np.maximum(totals, np.finfo(float).tiny)[self.codes]
        means = np.column_stack([self.sum_groups(weights * column) for column in entries.T])
        return np.where(totals[:, np.newaxis] > 0, means, np.nan)


def create_label_groups(codes: Ints, weights: Floats, count: int) -> Groups:
    """Return the groups of rows with these `codes`, where -1 is no group, and `weights`."""
    indices = np.flatnonzero((weights > 0) & (codes >= 0))
    return Groups(count, indices, codes[indices], weights[indices])
