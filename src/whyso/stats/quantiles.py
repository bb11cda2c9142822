"""Weighted quantiles, which NumPy has only from 2.0."""

from typing import Any

import numpy as np

from whyso.data.arrays import Floats


def compute_quantiles(values: Floats, levels: Any, weights: Floats | None) -> Floats:
    """Return the smallest values at which the rows' cumulative weight reaches each of `levels`.

    The shape is that of `levels`, followed by that of one row of `values`.
    """
    if weights is None:
        return np.asarray(np.quantile(values, levels, axis=0, method="inverted_cdf"))
    columns = np.reshape(values, (len(values), -1))[weights > 0].T
    positive_weights = weights[weights > 0]
    quantiles = np.empty((np.size(levels), len(columns)))
    for index, column in enumerate(columns):
        order = np.argsort(column)
        totals = np.cumsum(positive_weights[order], dtype=np.float64)
        quantiles[:, index] = column[order[np.searchsorted(totals / totals[-1], np.ravel(levels))]]
    quantiles[:, np.isnan(columns).any(axis=1)] = np.nan
    return quantiles.reshape(np.shape(levels) + np.shape(values)[1:])
