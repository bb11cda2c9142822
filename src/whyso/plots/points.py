"""Scatter plots: sampling the rows to draw, beeswarm offsets, coordinates and colours."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Column
from whyso.plots.canvas import GREY

MAX_POINTS = 3_000

# Viridis without its lightest yellow, which is invisible on white.
COLORMAP = ListedColormap(colormaps["viridis"](np.linspace(0, 0.92, 128))).with_extremes(bad=GREY)


def sample_points(weights: Floats) -> tuple[Ints, list[str]]:
    """Return the indices of at most `MAX_POINTS` rows to draw, and a note if they are a sample."""
    rows = np.flatnonzero(weights > 0)
    if len(rows) <= MAX_POINTS:
        return rows, []
    # The smallest of these keys are a weighted sample without replacement. The seed is fixed.
    keys = np.random.default_rng(0).exponential(size=len(rows)) / weights[rows]
    sample = np.sort(rows[np.argpartition(keys, MAX_POINTS)[:MAX_POINTS]])
    return sample, [f"Points: a sample of {MAX_POINTS:,} of the {len(rows):,} rows."]


def compute_swarm_offsets(values: Floats, axis_range: float) -> Floats:
    """Return an offset within ±0.38 for each of `values`, wider where they are denser."""
    if len(values) == 0:
        return values
    bins = np.round((values - values.min()) / (axis_range or 1.0) * 100).astype(np.intp)
    order = np.lexsort((np.random.default_rng(0).random(len(values)), bins))
    counts = np.bincount(bins)
    rank_in_bin = np.empty(len(values))
    rank_in_bin[order] = np.arange(len(values)) - (np.cumsum(counts) - counts)[bins[order]]
    half_widths = 0.38 * np.sqrt(counts[bins] / counts.max(initial=12))
    return (2 * (rank_in_bin + 0.5) / counts[bins] - 1) * half_widths


def draw_points(ax: Axes, x: Floats, y: Floats, colors: Any, dense_alpha: float = 0.8) -> None:
    """Draw a scatter plot. From 300 points, they are smaller, rasterized and of `dense_alpha`."""
    is_dense = len(x) >= 300
    size, alpha = (7, dense_alpha) if is_dense else (16, 0.8)
    marker = "8" if is_dense else "o"  # so small an octagon looks round, and is drawn faster
    ax.scatter(
        x, y, size, marker=marker, color=colors, alpha=alpha, linewidths=0, rasterized=is_dense
    )


def to_coordinates(column: Column) -> Floats:
    """Return a numeric or date column as matplotlib coordinates, with NaN for missing values."""
    return np.asarray(dates.date2num(column.values)) if column.kind == "date" else column.values
