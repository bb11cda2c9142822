"""Sampling rows in proportion to their weights, or at evenly spaced indices."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats, Ints


def sample_systematic(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` ascending indices, at equal steps of cumulative weight (systematic sampling).

    An index can repeat only if it has over 1/`count` of the total weight.
    """
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])


def sample_row_indices(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` row indices, by systematic sampling of the rows in a random order."""
    order = rng.permutation(len(weights))
    return order[sample_systematic(weights[order], count, rng)]


def sample_row_weights(weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return each row's fraction of a sample of `count` rows; 0 for a row that is not drawn."""
    return np.bincount(sample_row_indices(weights, count, rng), minlength=len(weights)) / count


def select_spaced_indices(size: int, max_count: int) -> Ints:
    """Return up to `max_count` evenly spaced indices from 0 to `size - 1`, both included."""
    return np.linspace(0, size - 1, min(max_count, size)).round().astype(np.intp)


def infer_frequency_weights(weights: Floats) -> Floats:
    """Return small integer counts proportional to the positive `weights`; ones if none exist."""
    ratios = weights / weights.min()
    for min_count in range(1, 11 if ratios.max() < 1e6 else 1):
        counts = np.round(min_count * ratios)
        if np.allclose(min_count * ratios, counts, rtol=1e-12, atol=0):
            return counts
    return np.ones(len(weights))


def compute_effective_row_count(weights: Floats) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
