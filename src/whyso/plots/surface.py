"""A prediction as a function of two columns: a heat map, with the density of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from whyso.data.arrays import Floats, Ints
from whyso.data.grid import Grid
from whyso.plots import canvas, points
from whyso.plots.ticks import set_number_ticks
from whyso.stats.bootstrap import Z_95
from whyso.text.layout import shorten_text

_MAX_NUMBER_TICKS, _MAX_LEVEL_TICKS = 11, 51


def draw_surface(
    grids: Sequence[Grid],
    values: Floats,
    stderr: Floats | None,
    fractions: Floats,
    label: str,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a heat map of `values` (first grid × second grid), with the first grid on the x axis.

    `fractions` holds each cell's fraction of rows. Values with `stderr` are coloured by their sign.
    """
    x_means, y_means = values.mean(axis=1), values.mean(axis=0)
    orders = grids[0].get_sort_order(x_means), grids[1].get_sort_order(y_means)
    indices = np.ix_(*orders)
    values, fractions = values[indices].T, fractions[indices].T
    notes = ["A cell for each pair of values. Dots: rows. Greyed: no rows.", *notes]
    height = max(3.0, 0.16 * min(len(grids[1]), _MAX_LEVEL_TICKS)) + 0.15 * len(notes)
    ax = canvas.prepare_axes(ax, 1.5 + height, grid=None)

    # Only cells with rows set the colour range, which extrapolated values would stretch.
    supported = values[fractions > 0] if fractions.any() else values
    if stderr is None:
        mappable = ScalarMappable(Normalize(supported.min(), supported.max()), points.COLORMAP)
    else:
        limit = float(np.abs(supported).max()) or 1.0
        mappable = ScalarMappable(Normalize(-limit, limit), canvas.DIVERGING_COLORMAP)
    set_number_ticks(canvas.add_colorbar(ax, mappable, label))
    rgba = mappable.to_rgba(values)
    rgba[fractions == 0, :3] = 0.62 + 0.25 * rgba[fractions == 0, :3]
    ax.pcolormesh(*(np.arange(len(grid) + 1) - 0.5 for grid in grids), rgba)

    y, x = np.nonzero(fractions)
    max_area = min(9.0, 150 / max(fractions.shape)) ** 2
    areas = np.maximum(max_area * fractions[y, x] / (fractions.max() or 1.0), 1.5)
    face_colors: Any = "white"
    if stderr is not None:
        is_significant = np.abs(values[y, x]) > Z_95 * stderr[indices].T[y, x]
        face_colors = np.where(is_significant, canvas.BLACK, "white")
        areas = np.maximum(areas, min(7.0, max_area))
        notes.insert(1, "Filled dots: the 95% interval excludes zero.")
    ax.scatter(x, y, areas, facecolors=face_colors, edgecolors=canvas.BLACK, linewidths=0.3)

    rotation = 45 if len(grids[0]) <= 20 else 90
    _label_cells(ax.xaxis, grids[0], orders[0], rotation=rotation, va="center", **canvas.ROTATED)
    _label_cells(ax.yaxis, grids[1], orders[1])
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(axis="x", length=0, pad=6)
    canvas.add_footnote(ax, notes)
    return ax


def _label_cells(axis: Any, grid: Grid, order: Ints, **style: Any) -> None:
    max_count = _MAX_LEVEL_TICKS if grid.points.kind == "category" else _MAX_NUMBER_TICKS
    ticks = np.arange(len(grid))[:: -len(grid) // max_count][::-1]  # from the end: "missing"
    ticks = np.union1d(ticks, np.flatnonzero(grid.is_special[order]))
    labels = grid.format_points()
    labels = [shorten_text(labels[k], 20) for k in order[ticks]]
    font_size = min(8.5, (250 if axis.axis_name == "x" else 450) / len(ticks))
    axis.set_ticks(ticks, labels, fontsize=font_size, **style, **canvas.NO_MATH)
    canvas.label_axis(axis, grid.label)
