"""The largest drop along a curve: a value minus a later, lower one."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats, Ints

TIE_TOLERANCE = 1e-9  # relative


def measure_drops(curves: Floats) -> Floats:
    """Return how far each point lies below the highest earlier one, along the last axis."""
    return np.maximum.accumulate(curves, axis=-1) - curves


def locate_largest_drop(curve: Floats) -> list[int]:
    """Return the indices at which the largest drop starts and ends, as close together as can be."""
    end = int(measure_drops(curve).argmax())
    return [end - int(curve[end::-1].argmax()), end]


def find_first_largest(sizes: Floats) -> int:
    """Return the index of the first size that is the largest but for rounding.

    In an additive model all rows tie, and rounding would favour the one with an extreme score.
    """
    return int((sizes >= (1 - TIE_TOLERANCE) * sizes.max()).argmax())


def compute_window_minima(curve: Floats, stops: Ints) -> Floats:
    """Return the minimum of `curve[i : stops[i]]` for each `i`. No window may be empty."""
    edges = np.column_stack([np.arange(len(stops)), stops]).ravel()
    return np.minimum.reduceat(np.append(curve, np.inf), edges)[::2]
