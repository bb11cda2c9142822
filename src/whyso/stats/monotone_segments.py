"""Splitting a curve into increasing and decreasing segments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MIN_Z_SCORE = 3.0  # stricter than a 95% test, since a curve has many pairs of points


@dataclass(frozen=True)
class MonotoneSegment:
    """A part of a curve that only increases or only decreases, apart from immaterial changes."""

    start: Any  # the grid value where it starts
    end: Any  # and where it ends
    change: float  # negative if decreasing
    stderr: float

    @property
    def direction(self) -> str:
        return "up" if self.change > 0 else "down"


def find_reversals(
    grid: ArrayLike, values: ArrayLike, min_change: float, stderr: ArrayLike | None = None
) -> list[MonotoneSegment]:
    """Return the monotone segments after the first. Each starts at a peak or a trough."""
    return find_monotone_segments(grid, values, min_change, stderr)[1:]


def find_monotone_segments(
    grid: ArrayLike, values: ArrayLike, min_change: float, stderr: ArrayLike | None = None
) -> list[MonotoneSegment]:
    """Return one output's curve as alternating increasing and decreasing segments.

    Each changes by over `min_change`, and by over `MIN_Z_SCORE` standard errors. Smaller
    fluctuations belong to the surrounding segment. Missing `grid` values are ignored.
    """
    grid = np.asarray(grid)
    order = np.flatnonzero(~pd.isna(grid))
    order = order[np.argsort(grid[order], kind="stable")]
    grid, curve = grid[order], np.asarray(values, float)[order]
    stderrs = np.zeros(len(grid)) if stderr is None else np.asarray(stderr, float)[order]

    def is_material(start: int, end: int) -> bool:
        change, error = abs(curve[end] - curve[start]), np.hypot(stderrs[start], stderrs[end])
        return bool(change > min_change and change > MIN_Z_SCORE * error)

    segments: list[list[int]] = []
    for point in range(1, len(grid)):
        if segments:
            start, end = segments[-1]
            if (curve[point] - curve[end]) * (curve[end] - curve[start]) > 0:
                segments[-1][1] = point
                continue
        # Start at the point that differs most from this one, or the last of several such.
        sign = np.sign(curve[segments[-1][0]] - curve[segments[-1][1]]) if segments else 0
        starts = [
            start
            for start in range(segments[-1][1] if segments else 0, point)
            if sign * (curve[point] - curve[start]) >= 0 and is_material(start, point)
        ]
        if starts:
            segments.append([max(starts, key=lambda s: (abs(curve[point] - curve[s]), s)), point])
    return [
        MonotoneSegment(
            grid[a], grid[b], float(curve[b] - curve[a]), float(np.hypot(*stderrs[[a, b]]))
        )
        for a, b in segments
    ]
