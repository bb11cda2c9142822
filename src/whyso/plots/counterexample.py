"""What a search over all inputs found: a counterexample, or values beside their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.plots import canvas, column_axis, points, ticks
from whyso.text.format import format_value
from whyso.text.layout import shorten_text
from whyso.text.prose import capitalize_first


def draw_counterexample(
    grid: Column,
    label: str,
    unit: str,
    curves: tuple[Floats, Floats | None],
    marked: tuple[Column | None, Floats | None],
    note: str,
    ax: Axes | None = None,
) -> Axes:
    """Return the mean's and the row's `curves` over `grid`, and the `marked` values and scores."""
    if len(grid.values) < 2:
        return canvas.draw_message(note, ax=ax)
    ax, x = canvas.prepare_axes(ax, 4.0), _to_coordinates(grid)
    (mean_scores, row_scores), (pair, pair_scores) = curves, marked
    handles = ax.plot(x, mean_scores, color=canvas.GREY, linewidth=2)
    labels = ["Mean of the rows"]
    if pair is not None and row_scores is not None and pair_scores is not None:
        handles += ax.plot(x, row_scores, color=canvas.BLUE, linewidth=1.5)
        handles += ax.plot(_to_coordinates(pair), pair_scores, "o--", color=canvas.VERMILION)
        labels += ["One row", "Violation"]
        x = np.append(x, _to_coordinates(pair))
    if grid.kind == "category":
        texts = [shorten_text(format_value(grid.levels[code]), 14) for code in grid.values]
        ax.set_xticks(grid.values, texts, rotation=30, ha="right", **canvas.NO_MATH)
        canvas.label_axis(ax.xaxis, label)
    else:
        column_axis.set_column_axis(ax, replace(grid, name=label), x)
    ticks.set_number_ticks(ax.yaxis)
    canvas.label_axis(ax.yaxis, capitalize_first(unit))
    canvas.add_legend(ax, handles, labels)
    canvas.add_footnote(ax, [note])
    return ax


def draw_bounded_values(
    labels: Sequence[str], values: Floats, bounds: Floats, unit: str, ax: Axes | None = None
) -> Axes:
    """Return a marker for each value, with a line to its bound where that is finite."""
    ax, rows = canvas.prepare_rows(ax, labels, 0.5), np.arange(len(labels))
    ends = np.where(np.isfinite(bounds), bounds, np.nan)
    ax.hlines(rows, values, ends, color=canvas.GREY, linewidth=1)
    handles = ax.plot(values, rows, "o", color=canvas.BLUE, zorder=3)
    handles += ax.plot(ends, rows, "|", color=canvas.BLACK, markersize=14)
    canvas.add_legend(ax, handles, ["Found", "Bound"])
    notes = ["A value without a line has no bound."] * bool(np.isnan(ends).any())
    return canvas.finalize_rows(ax, capitalize_first(unit), notes)


def _to_coordinates(column: Column) -> Floats:
    is_category = column.kind == "category"
    return column.values.astype(float) if is_category else points.to_coordinates(column)
