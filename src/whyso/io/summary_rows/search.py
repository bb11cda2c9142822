"""Finding the rows of a numeric table that are sums or means of its other rows.

A match counts by its evidence: −log₂ of the probability that an ordinary row comes as close. That
probability is the larger of two estimates: the match's precision relative to the column's scale,
and the fraction of other rows with such a value. So round or common values give little evidence.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints

MIN_EVIDENCE = 14.0  # bits, after those for the number of rows that could have matched
MIN_LINK_EVIDENCE = 3.0  # for one subtotal in a chain of them
MIN_MEAN_LINK_EVIDENCE = 6.0
MISMATCH_PENALTY = 5.0  # for a column that is neither sum nor mean, such as a weighted mean
LABEL_EVIDENCE = 4.0
EDGE_ROW_COUNT = 3  # at each end, where a summary is expected
MIN_SINGLE_ADDENDS = 5  # in the group of a table's only subtotal
MAX_EQUAL_ROWS = 128  # at the start of a chain; more are constant data, not groups of one row

_RELATIVE_ERROR = 1e-6  # of sums in single precision


@dataclass(frozen=True)
class RowDigest:
    """A table in which runs of rows that are not candidates may each be reduced to one entry."""

    sums: Floats  # entries × columns, with 0 for missing
    counts: Floats  # of the values that are present
    row_numbers: Ints  # 0 for a run
    has_unusual_label: Bools  # a label is blank or unique in a column where that is rare
    has_recurring_labels: Bools  # it has labels, and all of them recur


def find_summary_rows(digest: RowDigest) -> tuple[list[int], bool]:
    """Return the row numbers of totals, subtotals and means, and whether any is a subtotal."""
    if not digest.sums.size or np.count_nonzero(digest.row_numbers) < 3:
        return [], False
    scorer = _MatchScorer(digest)
    indices = np.arange(len(digest.sums))
    # A subtotal follows its group or precedes it, and a grand total may come before the first.
    orders = [order[start:] for order in (indices, indices[::-1]) for start in range(2)]
    evidence, subtotals = max(_find_chain(scorer, order) for order in orders)
    subtotals = subtotals if evidence >= MIN_EVIDENCE else []
    summaries = list(subtotals)
    while (index := _find_grand_total(scorer, np.delete(indices, summaries))) is not None:
        summaries.append(index)
    return sorted(digest.row_numbers[summaries].tolist()), len(subtotals) > 1


def _find_grand_total(scorer: _MatchScorer, indices: Ints) -> int | None:
    """Return the entry that is the sum or the mean of all others in `indices`, if there is one."""
    sums, counts = scorer.digest.sums[indices], scorer.digest.counts[indices]
    other_sums, other_counts = sums.sum(axis=0) - sums, counts.sum(axis=0) - counts
    distances = np.minimum(np.arange(len(indices)), np.arange(len(indices))[::-1])
    is_edge = distances < EDGE_ROW_COUNT
    penalties = np.where(is_edge, 0, np.log2(counts.sum(axis=0).max() + 1))
    # Beside a row of means, the others' sum is too large by one mean.
    without_mean = other_sums * (1 - 1 / np.maximum(other_counts, 1)), other_counts - 1
    # The middle of a regular series, such as a repayment schedule, is the mean of the rest.
    tolerances = 4 * scorer.roundings[indices[1:-1]]
    is_midpoint = np.zeros(len(indices), bool)
    is_midpoint[1:-1] = (np.abs(np.diff(sums, 2, axis=0)) <= tolerances).all(axis=1)
    for totals, total_counts in (other_sums, other_counts), without_mean:
        evidence, is_mean = scorer.score_rows(indices, totals, total_counts, is_edge)
        evidence[is_mean & scorer.digest.has_recurring_labels[indices]] = -np.inf  # an imputed row
        evidence[is_mean & is_midpoint] = -np.inf
        if len(indices) > 2 and (evidence - penalties).max() >= MIN_EVIDENCE:
            return int(indices[np.argmax(evidence - penalties)])
    return None


def _find_chain(scorer: _MatchScorer, order: Ints) -> tuple[float, list[int]]:
    """Return the evidence for, and the entries of, subtotals that each follow their group."""
    digest = scorer.digest
    leading = digest.sums[order[:MAX_EQUAL_ROWS]]
    if len(leading) == MAX_EQUAL_ROWS and (leading == leading[0]).all():
        return 0.0, []
    links: list[int] = []
    evidences: list[float] = []
    # The sums and counts of the data rows so far, and where each enclosing group began.
    running = np.zeros((2, digest.sums.shape[1]))
    group_starts = [running]
    start, total_evidence = 0, 0.0
    while (link := _find_link(scorer, order[start:], start // max(len(links), 1))) is not None:
        length, evidence, is_mean = link
        group = order[start : start + length]
        previous = running
        running = running + np.stack([digest.sums[group].sum(0), digest.counts[group].sum(0)])
        links.append(int(order[start + length]))
        evidences.append(evidence)
        if not is_mean and (running - previous)[1].max() >= MIN_SINGLE_ADDENDS:
            total_evidence = max(total_evidence, evidence)
        start += length + 1
        while start < len(order):  # the group's mean, or the total of several groups, may follow
            totals = running - np.array([previous, *group_starts])
            repeated = np.full(len(totals), order[start])
            if scorer.score_rows(repeated, totals[:, 0], totals[:, 1])[0].max() < MIN_EVIDENCE:
                break
            links.append(int(order[start]))
            group_starts.append(running)
            start += 1
    # Subtotals go on to the end, or to where rows are no longer kept. Random matches stop early.
    remaining_count = np.argmin(np.append(digest.row_numbers[order[start:]], 0) > 0)
    is_complete = remaining_count <= EDGE_ROW_COUNT or remaining_count <= start / max(len(links), 1)
    is_repeated = np.count_nonzero(evidences) > 1 and np.mean(evidences) >= MIN_MEAN_LINK_EVIDENCE
    is_single_total = total_evidence >= 2 * MIN_EVIDENCE and (is_repeated or all(evidences))
    is_confirmed = (is_complete and is_repeated) or is_single_total
    return (sum(evidences), links) if is_confirmed else (0.0, [])


def _find_link(
    scorer: _MatchScorer, order: Ints, mean_length: int
) -> tuple[int, float, bool] | None:
    """Return the length of the group at the start of `order`, its evidence, and if it is a mean."""
    window = max(64, 4 * mean_length)
    while len(order) > 1:
        indices = order[:window]
        sums = np.cumsum(scorer.digest.sums[indices[:-1]], axis=0)
        counts = np.cumsum(scorer.digest.counts[indices[:-1]], axis=0)
        evidence, is_mean = scorer.score_rows(indices[1:], sums, counts, neighbours=indices[:-1])
        evidence -= np.log2(np.arange(len(evidence)) + 1) + 2
        if evidence[best := int(np.argmax(evidence))] >= MIN_LINK_EVIDENCE:
            return best + 1, float(evidence[best]), bool(is_mean[best])
        if scorer.is_copy(indices[1], indices[0]):  # the subtotal of one row gives no evidence
            return 1, 0.0, True
        if window >= len(order):
            break
        window *= 16
    return None


class _MatchScorer:
    """Computes the evidence, in bits, that entries of `digest` are sums or means."""

    def __init__(self, digest: RowDigest) -> None:
        self.digest = digest
        self._is_present = (digest.counts > 0) & (digest.row_numbers > 0)[:, None]
        self._resolutions = _find_resolutions(digest.sums)
        columns = zip(digest.sums.T, self._is_present.T, strict=True)
        self._sorted = [np.sort(values[is_present]) for values, is_present in columns]
        self._scales, self._steps = np.zeros((2, len(self._sorted)))
        for j, values in enumerate(self._sorted):
            if values.any():
                self._scales[j] = np.ptp(values[[len(values) // 5, len(values) * 4 // 5]])
                is_counted = self._is_present[:, j] & (digest.sums[:, j] != 0)
                self._steps[j] = np.quantile(self._resolutions[is_counted, j], 0.25, method="lower")
        floors = _RELATIVE_ERROR * np.abs(digest.sums)
        self.roundings = np.minimum(self._resolutions, 1) / 2 + floors
        self._widths = np.maximum(np.minimum(self._resolutions, self._steps), floors)

    def is_copy(self, index: int, original: int) -> bool:
        """Return whether an entry has a number, and each of them is that of `original`."""
        is_present, sums = self._is_present[index], self.digest.sums
        return bool(sums[index].any() and (sums[index] == sums[original])[is_present].all())

    def score_rows(
        self,
        indices: Ints,
        totals: Floats,
        counts: Floats,
        is_edge: Bools | bool = False,
        neighbours: Ints | None = None,
    ) -> tuple[Floats, Bools]:
        """Return the evidence that each entry summarizes rows with these `totals` and `counts`.

        Also returns which entries hold only means. The evidence is −inf where nothing matches.
        In sorted or panel data, adjacent rows are alike. So a match counts only as far as it is
        closer than the entry in `neighbours`.
        """
        values, is_present = self.digest.sums[indices], self._is_present[indices] & (counts > 0)
        counts = np.maximum(counts, 1)
        # The addends may be rounded for display, and their total not.
        drifts = np.minimum(self._steps, 1) * np.minimum(counts / 2, np.sqrt(counts))
        sum_errors, mean_errors = np.abs(values - totals), np.abs(values - totals / counts)
        is_mean = is_present & (mean_errors <= self.roundings[indices] + drifts / counts)
        is_sum = is_present & (sum_errors <= self.roundings[indices] + drifts) & ~is_mean
        mismatch_counts = (is_present & ~is_sum & ~is_mean).sum(axis=1)
        may_be_means = mismatch_counts <= is_edge * is_mean.sum(axis=1) // 4
        is_candidate = is_sum.any(axis=1) | (is_mean.any(axis=1) & may_be_means)
        rows = np.flatnonzero(is_candidate & (counts.max(axis=1) > 1))
        evidence, are_means = np.full(len(indices), -np.inf), np.zeros(len(indices), bool)
        if len(rows):
            errors = np.where(is_sum[rows], sum_errors[rows], mean_errors[rows])
            bits, rarity = self._measure_matches(indices[rows], errors, is_sum[rows])
            if neighbours is not None:
                distances = np.abs(values[rows] - self.digest.sums[neighbours[rows]])
                widths = np.maximum(2 * errors, self._widths[indices[rows]])
                bits = np.minimum(bits, np.log2(np.maximum(2 * distances / (widths + 1e-300), 1)))
                rarity *= distances > 0
            bits *= is_sum[rows] | is_mean[rows]
            are_means[rows] = ~(is_sum[rows] & (bits + rarity >= 3)).any(axis=1)
            evidence[rows] = bits.sum(axis=1) + rarity.max(axis=1)
            evidence[rows] += LABEL_EVIDENCE * self.digest.has_unusual_label[indices[rows]]
            evidence -= MISMATCH_PENALTY * mismatch_counts
            evidence[are_means & ~may_be_means] = -np.inf
        return evidence, are_means

    def _measure_matches(
        self, indices: Ints, errors: Floats, is_sum: Bools
    ) -> tuple[Floats, Floats]:
        """Return in bits the closeness of each match, and the rarity of each sum's magnitude."""
        values = self.digest.sums[indices]
        widths = np.maximum(2 * errors, self._widths[indices])
        scales = np.where(is_sum, np.maximum(self._scales, np.abs(values)), self._scales)
        probabilities, tail_fractions = np.ones((2, *values.shape))
        np.divide(widths, scales, out=probabilities, where=scales > widths)
        for j, column in enumerate(self._sorted):
            value, width, row_count = values[:, j], widths[:, j], max(len(column), 1)
            near_counts = _count_between(column, value - width / 2, value + width / 2)
            # Imputation repeats a mean exactly, whereas a summary states it once.
            equal_counts = _count_between(column, value, value)
            is_imputed = (equal_counts > 1) & (self._resolutions[indices, j] < self._steps[j])
            fractions = np.where(is_imputed, 1, (near_counts - 1) / row_count)
            probabilities[:, j] = np.maximum(probabilities[:, j], fractions)
            magnitude = abs(value)
            inner_counts = column.searchsorted(magnitude) - column.searchsorted(-magnitude, "right")
            tail_fractions[:, j] = np.clip(1 - inner_counts / row_count, 1 / row_count, 1)
        # A copy of another column adds no evidence.
        is_repeated = np.tril(values[:, :, None] == values[:, None, :], -1).any(axis=2)
        bits = -np.log2(np.maximum(probabilities, _RELATIVE_ERROR)) * ~is_repeated
        return bits, -np.log2(tail_fractions) * is_sum


def _count_between(sorted_values: Floats, low: Floats, high: Floats) -> Ints:
    return sorted_values.searchsorted(high, "right") - sorted_values.searchsorted(low)


def _find_resolutions(values: Floats) -> Floats:
    """Return the largest power of ten, up to 10⁴, of which each value is a multiple; or 0."""
    resolutions = np.zeros(values.shape)
    for step in 10.0 ** np.arange(-6, 5):
        multiples = values / step
        resolutions[np.abs(multiples - np.rint(multiples)) <= 1e-13 * np.abs(multiples)] = step
    return resolutions
