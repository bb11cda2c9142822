"""Observed outcomes, with intervals, beside the mean prediction of the same rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from whyso.data.arrays import Array
from whyso.data.grid import Grid
from whyso.plots import canvas, changes, column_axis, curves, points, ticks
from whyso.text.layout import shorten_text

_LEGEND = "Observed, with 95% interval", "Model, same rows"
_OBSERVED_STYLE: dict[str, Any] = {"color": canvas.BLACK, "marker": "o", "ms": 4, "ls": "none"}
_PREDICTED_STYLE: dict[str, Any] = {"color": canvas.BLUE, "marker": "D", "ms": 6, "mfc": "none"}


def draw_observed_curve(
    grid: Grid, centers: Array, table: pd.DataFrame, label: str, as_percent: bool
) -> Axes:
    """Return a plot over the same x axis as the effect curve of `grid`.

    `table` has `label`, `predicted`, `observed`, `low` and `high`, for the intervals at `centers`
    and then for the missing and special values.
    """
    ax = canvas.prepare_axes(None, changes.HEIGHT_INCHES)
    curves.set_grid_axis(ax, grid)
    strips = column_axis.add_strips(ax, table["label"][len(centers) :].tolist())
    x = points.to_coordinates(replace(grid.points, values=centers))
    ax.plot(x, table["predicted"][: len(x)], color=canvas.BLUE, linewidth=1.2)
    x = np.concatenate([x, *(strip(0.0) for strip in strips)])
    ax.vlines(x, table["low"], table["high"], color=canvas.BLACK, linewidth=1)
    _draw_markers(ax, (x, table["observed"]), (x, table["predicted"]))
    ticks.set_number_ticks(ax.yaxis, as_percent=as_percent)
    canvas.label_axis(ax.yaxis, label)
    return ax


def draw_observed_levels(table: pd.DataFrame, label: str, as_percent: bool) -> Axes:
    """Return a row for each level in `table`, which is as in `draw_observed_curve`."""
    names = [shorten_text(name, changes.MAX_LEVEL_WIDTH) for name in table["label"]]
    ax = changes.prepare_levels(names, 0.2)
    rows = np.arange(len(names))
    ax.hlines(rows, table["low"], table["high"], color=canvas.BLACK, linewidth=1)
    _draw_markers(ax, (table["observed"], rows), (table["predicted"], rows))
    return canvas.finalize_rows(ax, label, (), as_percent)


def _draw_markers(ax: Axes, observed: Sequence[Array], predicted: Sequence[Array]) -> None:
    handles = [
        *ax.plot(*observed, **_OBSERVED_STYLE),
        *ax.plot(*predicted, **_PREDICTED_STYLE, linestyle="none"),
    ]
    canvas.add_legend(ax, handles, _LEGEND, column_count=2)
