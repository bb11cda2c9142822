"""Finding the exact floats at which a piecewise constant function of one column changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from numbers import Real

import numpy as np

from whyso.data.arrays import Array, Floats, Ints

PROBE_ROWS = 4096  # in one round of bisection, which divides each interval as finely as fits


def select_numbers(points: Iterable[object]) -> Floats:
    """Return the ascending numbers among `points`, without an encoder's level for NaN."""
    numbers = np.array([point for point in points if isinstance(point, Real)], float)
    return np.sort(numbers[~np.isnan(numbers)])


def surround_breakpoints(breakpoints: Iterable[object], low: float, high: float) -> Floats:
    """Return `low`, `high`, each breakpoint between them with its neighbours, and the midpoints.

    A step that rounds its input changes near a breakpoint, on either side of which is a midpoint.
    """
    points = np.unique(np.append(select_numbers(breakpoints), [low, high]).clip(low, high))
    neighbours = np.nextafter(points[1:], -np.inf), np.nextafter(points[:-1], np.inf)
    return np.unique(np.concatenate([points, *neighbours, points[1:] / 2 + points[:-1] / 2]))


def bisect_columns(
    seeds: Mapping[int, Floats],
    compute_signatures: Callable[[Mapping[int, Floats]], Mapping[int, Array]],
) -> dict[int, tuple[Floats, Floats]]:
    """Return, by column, the first and last number of each range with one signature.

    `seeds` are ascending, and between two of them equal signatures must be contiguous.
    `compute_signatures` returns a row for each of some columns' values.
    """
    # Each row is an ascending run of points, whose intervals may hide a change of signature.
    runs = {index: to_ordinals(values)[np.newaxis] for index, values in seeds.items()}
    last_values: dict[int, list[Ints]] = {index: [] for index in seeds}
    while runs:
        values = {index: from_ordinals(points.ravel()) for index, points in runs.items()}
        for index, signatures in compute_signatures(values).items():
            points = runs.pop(index)
            signatures = signatures.reshape(*points.shape, -1)
            has_change = (signatures[:, 1:] != signatures[:, :-1]).any(axis=2)
            lows, highs = points[:, :-1][has_change], points[:, 1:][has_change]
            last_values[index].append(lows[is_exact := lows + 1 == highs])
            if not is_exact.all():
                runs[index] = _subdivide(lows[~is_exact], highs[~is_exact])
    ranges = {}
    for index, parts in last_values.items():
        ends, (low, high) = np.sort(np.concatenate(parts)), seeds[index][[0, -1]]
        firsts, lasts = from_ordinals(ends + 1), from_ordinals(ends)
        ranges[index] = np.append(low, firsts), np.append(lasts, high)
    return ranges


def to_ordinals(values: Floats) -> Ints:
    """Return integers in the order of `values`, which are consecutive for adjacent floats."""
    return np.sign(values).astype(np.int64) * np.abs(values).view(np.int64)


def from_ordinals(ordinals: Ints) -> Floats:
    return np.copysign(np.abs(ordinals).view(np.float64), ordinals)


def _subdivide(lows: Ints, highs: Ints) -> Ints:
    """Return evenly spaced integers from each low to its high (intervals × points)."""
    count = int(np.clip(PROBE_ROWS // len(lows), 4, 256))
    widths = highs.view(np.uint64) - lows.view(np.uint64)  # may exceed int64
    steps = (
        np.arange(count + 1, dtype=np.uint64) * (widths // np.uint64(count) + np.uint64(1))[:, None]
    )
    return (lows.view(np.uint64)[:, None] + np.minimum(steps, widths[:, None])).view(np.int64)
