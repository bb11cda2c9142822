"""The distance between two samples of a column, and pairs of columns that are swapped."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from whyso.data.arrays import Floats
from whyso.stats.ranking import rank_descending
from whyso.stats.sampling import select_spaced_indices

QUANTILE_COUNT = 41
MIN_GAIN = 30.0  # the fall in misfit from exchanging two columns, on a chi-square scale
MAX_REMAINING_FRACTION = 0.5  # of that misfit
# After the exchange, each distance must be under this many of its standard units, or this value.
MAX_NOISE_DISTANCE, MAX_DISTANCE = 2.0, 0.2
# Nearly equal columns are also compared by their difference, which an exchange negates.
MIN_CLOSE_CORRELATION, MAX_CLOSE_PAIRS = 0.8, 200
MIN_DIFFERENCE_DISTANCE = 3.0  # in standard units; chance exceeds it once in 30 million


def compute_distance(reference: Floats, new: Floats, is_ordered: bool) -> float:
    """Return the largest difference in the fraction of values up to a value, or else equal to one.

    The first is the Kolmogorov-Smirnov distance. NaN counts as the highest value.
    """
    distinct, codes = np.unique(np.append(reference, new), return_inverse=True)
    first, second = (
        np.bincount(part, minlength=len(distinct)) / len(part)
        for part in np.split(codes, [len(reference)])
    )
    return float(np.abs(np.cumsum(first - second) if is_ordered else first - second).max())


def find_swapped_pairs(
    reference: Floats, reference_size: float, new: Floats, new_size: float
) -> list[tuple[int, int]]:
    """Return disjoint pairs of columns of `new` that fit `reference` far better if exchanged.

    Both are columns × rows, and the sizes are their effective row counts. The misfit covers each
    column's distribution, and its rank correlations with the others, which tell apart columns of
    one distribution. Nearly equal columns share those too, but not the sign of their difference.
    """
    size = 1 / (1 / reference_size + 1 / new_size)
    distances = _compute_cross_distances(reference, new)
    old_correlations, new_correlations = map(_compute_rank_correlations, (reference, new))
    # Entry (i, j) compares new column i with reference column j, without their mutual correlation.
    straight = np.square(new_correlations - old_correlations)
    straight = straight.sum(axis=1, keepdims=True) - straight
    crossed = np.add.outer(
        *(np.square(r).sum(axis=1) for r in (new_correlations, old_correlations))
    )
    crossed -= 2 * new_correlations @ old_correlations + new_correlations**2 + old_correlations**2
    before = size * (straight + 4 * np.diag(distances)[:, np.newaxis] ** 2)
    after = size * (crossed + 4 * distances**2)

    fits = distances < max(MAX_NOISE_DISTANCE / np.sqrt(size), MAX_DISTANCE)
    fits &= fits.T
    improves = after < before
    before, after = before + before.T, after + after.T
    is_swapped = fits & improves & improves.T & (before - after > MIN_GAIN)
    is_swapped &= after < MAX_REMAINING_FRACTION * before
    is_close = fits & (old_correlations > MIN_CLOSE_CORRELATION) & (after < before + MIN_GAIN)
    close_pairs = np.argwhere(np.triu(is_close, 1))
    gains = (before - after)[tuple(close_pairs.T)]
    for first, second in close_pairs[rank_descending(gains)[:MAX_CLOSE_PAIRS]]:
        closeness = old_correlations[[first, second]].min(axis=0)
        columns = [first, second, *([closeness.argmax()] if closeness.max() > 0 else [])]
        is_swapped[first, second] |= _are_differences_swapped(
            reference[columns], new[columns], size
        )
    candidates = np.argwhere(np.triu(is_swapped, 1)).tolist()
    pairs: list[tuple[int, int]] = []
    for first, second in sorted(candidates, key=lambda pair: (after - before)[tuple(pair)]):
        if not any(first in pair or second in pair for pair in pairs):
            pairs.append((first, second))
    return pairs


def _are_differences_swapped(reference: Floats, new: Floats, size: float) -> bool:
    """Return whether the columns' differences fit `reference` only if the first two are exchanged.

    A shift of one of the two can also negate their difference. A third column rules that out.
    """

    def compute_difference_distance(values: Floats, first: int, second: int) -> float:
        with np.errstate(invalid="ignore"):  # infinite values
            differences = reference[first] - reference[second], values[first] - values[second]
        return compute_distance(*differences, True)

    distance = compute_difference_distance(new, 0, 1)
    if distance < max(MIN_DIFFERENCE_DISTANCE / np.sqrt(size), MAX_DISTANCE):
        return False
    exchanged = new[[1, 0, *range(2, len(new))]]
    pairs = combinations(range(len(new)), 2)
    remaining = max(compute_difference_distance(exchanged, *pair) for pair in pairs)
    return bool(
        remaining < min(MAX_NOISE_DISTANCE / np.sqrt(size), MAX_REMAINING_FRACTION * distance)
    )


def _compute_cross_distances(reference: Floats, new: Floats) -> Floats:
    """Return the distance of each new column from each reference column, at its quantiles."""
    reference, new = np.sort(reference), np.sort(new)
    quantiles = reference[:, select_spaced_indices(reference.shape[1], QUANTILE_COUNT)]

    def compute_fractions(values: Floats, points: Floats) -> Floats:
        counts = [np.searchsorted(values, points, "left"), np.searchsorted(values, points, "right")]
        return np.concatenate(counts, axis=-1) / len(values)

    expected = np.array(list(map(compute_fractions, reference, quantiles)))
    return np.array([np.abs(compute_fractions(v, quantiles) - expected).max(axis=1) for v in new])


def _compute_rank_correlations(values: Floats) -> Floats:
    """Return Spearman's correlations, with 0 on the diagonal and for a constant column."""
    ranks = rankdata(np.nan_to_num(values, nan=np.inf), axis=1) - (values.shape[1] + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), np.finfo(float).tiny)
    correlations: Floats = ranks @ ranks.T
    np.fill_diagonal(correlations, 0)
    return correlations
