"""How far the sum of one column's linear terms can fall as the column rises."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Array, Bools, Floats
from whyso.models.cells.curves import compute_window_minima, locate_largest_drop
from whyso.models.cells.linear_terms import LinearTerms

_RADII = np.append(0, 10.0 ** np.arange(41))  # of the values around the observed ones


def bound_drop(traced: LinearTerms, max_step: float) -> float:
    """Return a bound on the terms' drop from any value to a higher one, up to `max_step` away."""
    bound, terms = _bound_any_drop(traced), traced.terms
    if np.isinf(max_step):
        return bound
    stops, totals = traced.values.searchsorted(traced.values + max_step, "right"), terms.sum(axis=0)
    if traced.is_straight:
        return min(bound, float((totals - compute_window_minima(totals, stops)).max()))
    highs = np.maximum(terms[:, :-1], terms[:, 1:]).sum(axis=0)
    lows = np.minimum(terms[:, :-1], terms[:, 1:]).sum(axis=0)
    return min(
        bound, float((highs - compute_window_minima(lows, stops[1:].clip(max=len(lows)))).max())
    )


def _bound_any_drop(traced: LinearTerms) -> float:
    """Within an interval the terms may change in any order. A jump changes them all at once."""
    changes = np.diff(traced.terms)
    totals, tolerances = (
        changes.sum(axis=0),
        np.maximum(traced.tolerances[:-1], traced.tolerances[1:]),
    )
    for array in changes, totals:
        array[np.abs(array) <= tolerances] = 0
    gains = np.where(traced.is_jump, totals.clip(0), changes.clip(0).sum(axis=0))
    losses = np.where(traced.is_jump, (-totals).clip(0), (-changes).clip(0).sum(axis=0))
    bound = drawdown = 0.0
    for gain, loss in zip(gains.tolist(), losses.tolist(), strict=True):
        bound, drawdown = max(bound, drawdown + loss), max(drawdown - gain, 0) + loss
    return bound


def list_falling_pairs(traced: LinearTerms, max_step: float) -> list[Array]:
    """Return two values near the observed ones between which the terms drop, if there are any.

    The pair with the largest drop follows, if that is larger.
    """
    largest, pair = _find_pair(traced, np.ones(len(traced.values), bool), max_step)
    for radius in _RADII if largest else ():
        size, nearer = _find_pair(traced, traced.distances <= radius, max_step)
        if size:
            return [nearer] if size >= (1 - 1e-6) * largest else [nearer, pair]
    return [pair] if largest else []


def _find_pair(traced: LinearTerms, mask: Bools, max_step: float) -> tuple[float, Array]:
    """Return the largest drop among the values in `mask`, or 0 for rounding, and its two values."""
    if not mask.any():
        return 0.0, traced.values[:0]
    values, tolerances = traced.values[mask], traced.tolerances[mask]
    totals: Floats = traced.terms[:, mask].sum(axis=0)
    if np.isinf(max_step):
        start, end = locate_largest_drop(totals)
    else:
        stops = values.searchsorted(values + max_step, "right")
        start = int((totals - compute_window_minima(totals, stops)).argmax())
        end = start + int(totals[start : stops[start]].argmin())
    size = float(totals[start] - totals[end])
    return size * (size > tolerances[[start, end]].max()), values[[start, end]]
