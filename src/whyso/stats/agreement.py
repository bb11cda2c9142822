"""Agreement between two explanations.

The metrics take two arrays with features on the last axis, and return one value for each row: 1 for
full agreement. Pass absolute values to compare importance, and signed values to compare direction.

Two values of one explanation are a near-tie if they differ by less than its tie margin: `tie` times
its largest absolute value, plus `noise`. The order of a near-tie never counts as disagreement.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from whyso.data.arrays import Bools, Floats

TIE_RTOL = 0.05


def compute_tie_margin(values: Floats, tie: float = TIE_RTOL, noise: ArrayLike = 0.0) -> Floats:
    """Return each row's tie margin (rows × 1). `noise` is a scalar, or has a value for each row."""
    return np.asarray(tie * np.abs(values).max(axis=-1) + noise)[..., np.newaxis]


def find_top_features(
    values: Floats, top: int, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> tuple[Bools, Bools]:
    """Return masks of the features certainly among the `top` largest, and possibly among them."""
    if top >= values.shape[-1]:
        return np.ones(values.shape, bool), np.ones(values.shape, bool)
    ranked, tolerance = -np.sort(-values, axis=-1), compute_tie_margin(values, tie, noise)
    return values > ranked[..., [top]] + tolerance, values >= ranked[..., [top - 1]] - tolerance


def find_displaced_features(
    first: Floats, second: Floats, top: int, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> Bools:
    """Return a mask of the features certainly in one `top` and certainly not in the other."""
    certain, possible = find_top_features(first, top, tie, noise)
    other_certain, other_possible = find_top_features(second, top, tie, noise)
    return (certain & ~other_possible) | (other_certain & ~possible)


def compute_top_overlap(
    first: Floats, second: Floats, top: int, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> Floats:
    """Return the largest fraction of common `top` features that the near-ties allow."""
    top = min(top, first.shape[-1])
    certain, possible = find_top_features(first, top, tie, noise)
    other_certain, other_possible = find_top_features(second, top, tie, noise)
    # A feature that is certainly in one top occupies a rank there, even without a match.
    upper_bounds = [
        (possible & other_possible).sum(axis=-1),
        top - (certain & ~other_possible).sum(axis=-1),
        top - (other_certain & ~possible).sum(axis=-1),
        2 * top - (certain | other_certain).sum(axis=-1),
    ]
    return np.asarray(np.minimum.reduce(upper_bounds) / top)


def compute_rank_agreement(
    first: Floats, second: Floats, top: int, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> Floats:
    """Return the fraction of `top` ranks that one feature has, or nearly ties for, in both."""
    both = [(v, -np.sort(-v, axis=-1), compute_tie_margin(v, tie, noise)) for v in (first, second)]
    has_rank_in_both = [
        np.logical_and(*(np.abs(v - ranked[..., [rank]]) <= atol for v, ranked, atol in both))
        for rank in range(min(top, first.shape[-1]))
    ]
    return np.asarray(np.mean([mask.any(axis=-1) for mask in has_rank_in_both], axis=0))


def compute_sign_agreement(
    first: Floats, second: Floats, top: int, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> Floats:
    """Return the fraction of features, in either `top` by magnitude, without opposite signs.

    A value within the tie margin of 0 has no sign.
    """
    magnitudes = np.abs(first), np.abs(second)
    is_top = np.logical_or(*(find_top_features(m, top, 0.0)[1] & (m > 0) for m in magnitudes))
    has_sign = np.logical_and(*(m > compute_tie_margin(m, tie, noise) for m in magnitudes))
    opposite_count = (is_top & has_sign & (first * second < 0)).sum(axis=-1)
    return np.asarray(1 - opposite_count / np.maximum(is_top.sum(axis=-1), 1))


def compute_rank_correlation(
    first: Floats, second: Floats, tie: float = TIE_RTOL, noise: ArrayLike = 0.0
) -> Floats:
    """Return Spearman's correlation, from ranks that ignore pairs that nearly tie in either array.

    With `tie=0` it is the standard coefficient, except that it is 0 if one array is constant.
    """
    first, second = np.broadcast_arrays(first, second)
    atol, other_atol = compute_tie_margin(first, tie, noise), compute_tie_margin(second, tie, noise)
    order = np.argsort(-np.abs(first))
    both = np.array([np.take_along_axis(values, order, -1) for values in (first, second)])
    ranks = np.zeros(both.shape)
    # Compare each feature with the smaller ones. Those within half a margin of 0 are all tied.
    for k in range((2 * np.abs(first) >= atol).sum(axis=-1).max(initial=0)):
        diffs = both[..., k + 1 :] - both[..., [k]]
        signs = np.sign(diffs) * ((np.abs(diffs[0]) >= atol) & (np.abs(diffs[1]) >= other_atol))
        ranks[..., k + 1 :] += signs
        ranks[..., k] -= signs.sum(axis=-1)
    return compute_cosine_similarity(*ranks)


def compute_cosine_similarity(first: Floats, second: Floats) -> Floats:
    """Return the cosine similarity: 1 if both vectors are zero, and 0 if only one is."""
    norm, other_norm = np.linalg.norm(first, axis=-1), np.linalg.norm(second, axis=-1)
    product = np.einsum("...f,...f->...", first, second)
    similarity = product / np.maximum(norm * other_norm, np.finfo(float).tiny)
    return np.where((norm == 0) & (other_norm == 0), 1.0, similarity.clip(-1, 1))
