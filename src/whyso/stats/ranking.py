"""Ordering values, with ties that survive rounding errors."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from whyso.data.arrays import Floats, Ints

TIE_DECIMALS = 12  # a forest's tied votes stay tied, in whatever order its trees are summed


def round_predictions(predictions: Floats) -> Floats:
    """Return `predictions` with rounded mantissas, so that rows in the same leaves are equal."""
    mantissas, exponents = np.frexp(predictions)
    return np.asarray(np.ldexp(mantissas.round(TIE_DECIMALS), exponents))


def rank_descending(values: ArrayLike, tolerance: float = 0.0) -> Ints:
    """Return the indices that sort `values` from high to low, along the last axis.

    Ties keep their order, and NaN comes last. With `tolerance`, values are first rounded to its
    multiples, so that a rounding error decides no order.
    """
    keys = np.asarray(values, np.float64)
    return np.argsort(-(np.round(keys / tolerance) if tolerance else keys), kind="stable")
