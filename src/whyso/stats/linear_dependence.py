"""Numeric columns that are nearly a weighted sum of a few others, as a total is of its parts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats

MIN_CORRELATION = 0.99  # between a column and its least-squares fit
MAX_RELATIVE_ERROR = 0.15  # of that fit in absolute terms, which one outlier cannot satisfy
MIN_COEFFICIENT = 0.1  # of a part, between standardised columns
MAX_PART_COUNT = 6
_RIDGE = 1e-3


class WeightedSum(NamedTuple):
    total: int
    parts: list[int]
    correlation: float


def find_weighted_sums(values: Floats, weights: Floats) -> list[WeightedSum]:
    """Return each column of `values` (columns × rows) that two or more others nearly determine.

    Every column must vary. A value that is not finite counts as its column's mean.
    """
    is_finite = np.isfinite(values)
    scaled = np.where(is_finite, values, 0.0)
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)  # so that squares cannot overflow
    scaled = is_finite * (scaled - (scaled @ weights / (is_finite @ weights))[:, np.newaxis])
    scaled /= np.sqrt(np.square(scaled) @ weights)[:, np.newaxis]
    correlations = (scaled * weights) @ scaled.T
    precision = np.linalg.inv(correlations + _RIDGE * np.eye(len(values)))
    sums = []
    for total in np.flatnonzero(np.diag(precision) * (1 - MIN_CORRELATION**2) > 0.5).tolist():
        is_part = np.abs(precision[total]) >= MIN_COEFFICIENT * precision[total, total]
        parts = [index for index in np.flatnonzero(is_part).tolist() if index != total]
        # One close column is a near copy, which needs no other part.
        if not 2 <= len(parts) <= MAX_PART_COUNT or np.abs(correlations[total, parts]).max() > 0.95:
            continue
        gram = correlations[np.ix_(parts, parts)]
        slopes = np.linalg.lstsq(gram, correlations[parts, total], rcond=None)[0]
        errors = scaled[total] - slopes @ scaled[parts]
        correlation = float(np.sqrt(max(1 - np.square(errors) @ weights, 0.0)))
        relative_error = np.abs(errors) @ weights / (np.abs(scaled[total]) @ weights)
        if correlation >= MIN_CORRELATION and relative_error <= MAX_RELATIVE_ERROR:
            sums.append((bool((slopes < 0).any()), WeightedSum(total, parts, correlation)))
    # A total, which adds its parts, is easier to read than the same relation solved for one part.
    return [weighted_sum for _, weighted_sum in sorted(sums)]
