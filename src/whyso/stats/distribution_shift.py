"""The population stability index (PSI), and tests of whether two binned samples differ."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import chdtrc, xlogy

from whyso.data.arrays import Floats

EMPTY_BIN_FRACTION = 1e-4  # replaces 0 in the PSI's logarithm


def compute_psi(reference: Floats, new: Floats) -> float:
    """Return Σ (new − reference) · ln(new / reference), for the fractions of rows in each bin.

    A bin that is empty on one side gets `EMPTY_BIN_FRACTION` there, or the other side's fraction
    if that is smaller.
    """
    is_used = (reference > 0) | (new > 0)
    reference, new = reference[is_used], new[is_used]
    floor = np.minimum(np.maximum(reference, new), EMPTY_BIN_FRACTION)
    reference, new = np.where(reference > 0, reference, floor), np.where(new > 0, new, floor)
    return float((new - reference) @ np.log(new / reference))


def compute_fraction_p_values(
    reference: Any, reference_size: float, new: Any, new_size: float
) -> Floats:
    """Return the two-sided p-value that each pair of fractions has one population value.

    This is the G-test with Yates's correction. It follows Fisher's exact test far into the tail,
    even for empty cells, and takes the fractional sizes of weighted samples.
    """
    reference, new = np.clip(reference, 0, 1), np.clip(new, 0, 1)
    total = reference_size + new_size
    pooled = (reference * reference_size + new * new_size) / total
    excess = np.abs(new - pooled) * new_size
    excess = np.sign(new - pooled) * np.maximum(excess - 0.5, 0)
    statistic = np.zeros(np.shape(pooled))
    for size, sign in (new_size, 1), (reference_size, -1):
        for fraction, direction in (pooled, sign), (1 - pooled, -sign):
            expected = np.maximum(fraction * size, np.finfo(float).tiny)
            observed = np.maximum(expected + direction * excess, 0)
            statistic += 2 * xlogy(observed, observed / expected)
    return np.asarray(chdtrc(1, np.maximum(statistic, 0)))


def compute_shift_p_value(
    reference: Floats, reference_size: float, new: Floats, new_size: float, ordered_count: int = 0
) -> float:
    """Return the p-value that two samples, as fractions in bins, come from one population.

    It is Bonferroni's bound over each bin, and over each prefix of the first `ordered_count` bins.
    Unlike a chi-square test of all bins, it holds where bins are nearly empty.
    """
    reference, new = (np.append(f, np.cumsum(f[:ordered_count])[1:-2]) for f in (reference, new))
    is_used = (reference > 0) | (new > 0)
    p_values = compute_fraction_p_values(reference[is_used], reference_size, new[is_used], new_size)
    return float(min(p_values.min(initial=1.0) * max(len(p_values), 1), 1.0))
