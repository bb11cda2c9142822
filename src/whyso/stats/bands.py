"""Score bands: edges from one set of rows, which also divide any other."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.stats.ranking import round_predictions

BAND_COUNT = 10


def compute_band_edges(scores: Floats, weights: Floats, band_count: int = BAND_COUNT) -> Floats:
    """Return the ascending upper edges of all bands but the last, for bands of about equal weight.

    Equal scores share a band, so there may be fewer than `band_count`.
    """
    has_weight = weights > 0
    distinct, inverse = np.unique(round_predictions(scores[has_weight]), return_inverse=True)
    totals = sum_by_group(inverse, weights[has_weight])
    midranks = (np.cumsum(totals) - totals / 2) / totals.sum()
    bands = np.minimum(np.floor(midranks * band_count + 1e-9), band_count - 1)
    return np.asarray(distinct[:-1][np.diff(bands) > 0])


def assign_bands(scores: Floats, edges: Floats) -> Ints:
    """Return each score's band, from 0 to `len(edges)`. A band includes its upper edge."""
    return np.searchsorted(edges, round_predictions(scores))
