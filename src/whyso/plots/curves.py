"""A prediction as a function of one column, alone or in a grid of panels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from whyso.data.arrays import Floats, Ints
from whyso.data.grid import Grid
from whyso.data.table import Column
from whyso.plots import canvas, column_axis, points, ticks
from whyso.plots.dependence import MAX_PLOT_LEVELS
from whyso.stats.bootstrap import Z_95
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_percent
from whyso.text.layout import FONT_SIZE, shorten_text, wrap_text

MAX_ICE_CURVES = 100
RARE_FRACTION = 0.01  # of rows, in a level or in a tail
_FADED_ALPHA = 0.3
_HISTOGRAM_MARGIN = 0.2  # below the curves, as a fraction of their range
_HISTOGRAM_HEIGHT = 0.12  # as a fraction of the axes
_MAX_PANEL_LEVELS = 8
_PANEL_INCHES = 2.7, 2.1
_LEVEL_INCHES = 0.9  # for rotated level labels


@dataclass(frozen=True, eq=False)
class CurveData:
    """The curves of one column."""

    grid: Grid
    values: Floats  # grid × series
    label: str
    stderr: Floats | None = None
    series: Sequence[str] = ()
    ice_values: Floats | None = None  # rows × grid: ICE curves, of which `values` is the mean
    has_baseline: bool = False  # whether to draw a baseline at zero

    @property
    def colors(self) -> tuple[str, ...]:
        """One for each series that is drawn."""
        palette = canvas.PALETTE if self.ice_values is None else (canvas.BLACK,)
        return palette[: self.values.shape[1]]

    @property
    def notes(self) -> list[str]:
        notes = [] if self.stderr is None else ["Bands and whiskers: 95% intervals."]
        if len(self.series) > len(canvas.PALETTE):
            notes.append(f"The first {len(canvas.PALETTE)} of {len(self.series):,} outputs.")
        return notes

    def add_legend(self, ax: Axes) -> None:
        if self.series:
            handles = [Line2D([], [], color=color, linewidth=2) for color in self.colors]
            canvas.add_legend(ax, handles, self.series[: len(canvas.PALETTE)])


def sample_ice_rows(weights: Floats) -> tuple[Ints, str]:
    """Return the indices of the rows whose ICE curves are drawn, by a fixed seed, and a note."""
    rows = np.flatnonzero(weights)
    if len(rows) <= MAX_ICE_CURVES:
        return rows, f"Blue: {format_count(len(rows), 'row')}. Black: the mean."
    sample = np.random.default_rng(0).choice(len(weights), MAX_ICE_CURVES, replace=False, p=weights)
    return sample, f"Blue: {MAX_ICE_CURVES} of {len(rows):,} rows. Black: the mean of all."


def draw_effect_curve(lines: CurveData, notes: Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Return a plot of `lines`: a curve over a number or date, or a row for each level."""
    notes = [*lines.notes, *notes]
    extra_height = 0.15 * len(notes) + (0.3 if lines.series else 0.0)
    if lines.grid.points.kind == "category":
        indices, labels = _select_levels(lines, MAX_PLOT_LEVELS), lines.grid.format_points()
        ax = canvas.prepare_rows(ax, [wrap_text(labels[k]) for k in indices], 0.3 + extra_height)
        _draw_markers(ax, lines, indices, np.arange(len(indices)), transpose=True, connect=True)
        if lines.has_baseline:
            ax.axvline(0, **canvas.BASELINE_STYLE)
        canvas.add_row_values(ax, list(map(format_percent, lines.grid.fractions[indices])))
        ticks.set_number_ticks(ax.xaxis)
        canvas.label_axis(ax.xaxis, lines.label)
        canvas.label_axis(ax.yaxis, _format_level_title(lines.grid, indices))
        notes.insert(0, "Percentages: share of rows. Faded: under 1%.")
    else:
        ax = canvas.prepare_axes(ax, 3.5 + extra_height)
        draw_along_x(ax, lines)
        set_shared_y_limits([ax])
        canvas.label_axis(ax.yaxis, lines.label)
        notes.insert(0, "Grey bars: the rows. Faded: beyond their middle 98%.")
    lines.add_legend(ax)
    canvas.add_footnote(ax, notes)
    return ax


def draw_along_x(ax: Axes, lines: CurveData) -> None:
    """Draw `lines` above a histogram, with the column on the x axis even if it is categorical."""
    ticks.set_number_ticks(ax.yaxis)
    if lines.has_baseline:
        ax.axhline(0, **canvas.BASELINE_STYLE)
    grid = lines.grid
    if grid.points.kind != "category":
        _draw_numeric(ax, lines)
        return
    indices, labels = _select_levels(lines, _MAX_PANEL_LEVELS), grid.format_points()
    x = np.arange(len(indices), dtype=np.float64)
    _draw_markers(ax, lines, indices, x, connect=True)
    _draw_histogram(ax, x - 0.35, x + 0.35, grid.fractions[indices])
    labels = [shorten_text(labels[k], 20) for k in indices]
    ax.set_xticks(x, labels, size=8, rotation=55, **canvas.ROTATED, **canvas.NO_MATH)
    ax.set_xlim(-0.6, len(indices) - 0.4)
    canvas.label_axis(ax.xaxis, _format_level_title(grid, indices))


def set_shared_y_limits(axes: Sequence[Axes]) -> None:
    """Give `axes` the same y limits, with an unticked margin below for the histogram."""
    low, high = min(ax.dataLim.y0 for ax in axes), max(ax.dataLim.y1 for ax in axes)
    magnitude = max(abs(low), abs(high))
    is_flat = high - low <= 1e-9 * magnitude  # apart from rounding errors
    y_range = (0.2 * magnitude or 1.0) if is_flat else high - low
    for ax in axes:
        ax.set_ylim(low - _HISTOGRAM_MARGIN * y_range, low + 1.05 * y_range)
        ticks.set_number_ticks(ax.yaxis, (low - 0.05 * y_range, np.inf))


def _select_levels(lines: CurveData, max_count: int) -> Ints:
    """Return the most frequent levels' indices: in their own order, or else by descending value."""
    order = lines.grid.get_sort_order(-lines.values[:, 0])
    return order[np.isin(order, rank_descending(lines.grid.fractions)[:max_count])]


def _format_level_title(grid: Grid, indices: Ints) -> str:
    if len(indices) == len(grid):
        return grid.label
    return f"{shorten_text(grid.label, 20)} ({len(indices)} of {len(grid):,})"


def _draw_markers(
    ax: Axes,
    lines: CurveData,
    indices: Ints,
    x: Any,
    transpose: bool = False,
    connect: bool = False,
) -> None:
    """Draw the grid points `indices` at `x`. With `connect`, a line joins each row's ICE values."""

    def to_coordinates(values: Floats) -> tuple[Any, Any]:
        xs, ys = np.broadcast_arrays(x, values)
        return (ys, xs) if transpose else (xs, ys)

    if lines.ice_values is not None:
        xs, ys = to_coordinates(lines.ice_values[:, indices])
        alpha = _get_ice_alpha(lines.ice_values)
        if connect and len(indices) > 1:
            _add_lines(ax, np.stack([xs, ys], -1), canvas.BLUE, alpha, 0.7)
        else:
            ax.scatter(xs, ys, 8, color=canvas.BLUE, alpha=alpha, linewidths=0)
    alphas = np.where(lines.grid.fractions[indices] < RARE_FRACTION, _FADED_ALPHA, 1.0)
    for k, color in enumerate(lines.colors):
        values, colors = lines.values[indices, k], [to_rgba(color, alpha) for alpha in alphas]
        if lines.stderr is not None:
            margin = Z_95 * lines.stderr[indices, k]
            draw_whiskers = ax.hlines if transpose else ax.vlines
            draw_whiskers(x, values - margin, values + margin, colors=colors, linewidth=1.2)
        ax.scatter(*to_coordinates(values), s=30, color=colors, linewidths=0, zorder=3)


def set_grid_axis(ax: Axes, grid: Grid) -> tuple[Floats, Floats, Floats]:
    """Set the x axis for the numbers or dates of `grid`.

    Return the coordinates of its ordinary points, ascending; of its quantiles; and of the
    quantiles that lie within those points.
    """
    x = np.sort(points.to_coordinates(grid.points)[~grid.points.missing_mask])
    quantiles = points.to_coordinates(Column(grid.label, grid.points.kind, grid.quantiles))
    visible = quantiles[(quantiles >= x[0]) & (quantiles <= x[-1])] if len(x) else x
    column_axis.set_column_axis(ax, grid.points, np.concatenate([x, visible]))
    return x, quantiles, visible


def _draw_numeric(ax: Axes, lines: CurveData) -> None:
    """Draw the curves of a number or date, with strips for its missing and special values."""
    grid, order = lines.grid, lines.grid.get_sort_order()
    is_missing = grid.points.missing_mask[order]
    indices, missing = order[~is_missing], order[is_missing]
    x, quantiles, visible = set_grid_axis(ax, grid)
    scale = ax.xaxis.get_transform()

    is_line = len(np.unique(x)) > 1
    if is_line:
        _draw_lines(ax, lines, indices, x, quantiles)
    has_few_values = len(np.union1d(x, visible)) == len(x) <= 12
    if len(x) and (has_few_values or not is_line):
        _draw_markers(ax, lines, indices, x)

    start, end = scale.transform(np.array(ax.get_xlim()))
    centers, width, counts = _compute_histogram(scale.transform(visible), end - start)
    fractions = counts / max(len(quantiles), 1) * (1 - grid.fractions[missing].sum())
    if len(missing):
        labels = grid.format_points()
        strips = column_axis.add_strips(ax, [labels[index] for index in missing])
        strip_centers = np.concatenate([strip(0.0) for strip in strips])
        _draw_markers(ax, lines, missing, strip_centers)
        centers = np.append(centers, scale.transform(strip_centers))
        fractions = np.append(fractions, grid.fractions[missing])
    lefts, rights = (scale.inverted().transform(centers + side * width) for side in (-0.45, 0.45))
    _draw_histogram(ax, lefts, rights, fractions)


def _draw_lines(ax: Axes, lines: CurveData, indices: Ints, x: Floats, quantiles: Floats) -> None:
    """Draw the curves, faded in the tails of `quantiles`. Segments are straight on any scale."""
    low, high = np.inf, np.inf
    if len(quantiles):
        low, high = np.quantile(quantiles, [RARE_FRACTION, 1 - RARE_FRACTION])
    knots = np.union1d(x, np.clip([low, high], x[0], x[-1]))
    opacity = np.where((knots[:-1] >= low) & (knots[1:] <= high), 1.0, _FADED_ALPHA)
    runs = np.split(np.arange(len(opacity)), np.flatnonzero(np.diff(opacity)) + 1)
    transform = ax.xaxis.get_transform().transform

    def draw_curves(curves: Floats, color: str, alpha: float, width: float) -> None:
        ys = np.array([np.interp(transform(knots), transform(x), y) for y in curves])
        paths = np.stack(np.broadcast_arrays(knots, ys), -1)
        for run in runs:
            _add_lines(ax, paths[:, run[0] : run[-1] + 2], color, alpha * opacity[run[0]], width)

    if lines.ice_values is not None:
        alpha = _get_ice_alpha(lines.ice_values)
        draw_curves(lines.ice_values[:, indices], canvas.BLUE, alpha, 0.7)
    for k, color in enumerate(lines.colors):
        values = lines.values[indices, k]
        if lines.stderr is not None:
            margin = Z_95 * lines.stderr[indices, k]
            ax.fill_between(x, values - margin, values + margin, color=color, alpha=0.15, lw=0)
        draw_curves(values[np.newaxis], color, 1.0, 2.0)


def _compute_histogram(x: Floats, axis_range: float) -> tuple[Floats, float, Any]:
    """Return the bins' centres, width and counts. Up to 30 distinct values get a bin each."""
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) <= 30:
        spacing = np.diff(distinct).min(initial=axis_range / 16)
        return distinct, max(spacing, axis_range / 100), counts
    # Bins that hold unequal numbers of integers would alias, so the width is a multiple of this.
    spacing = np.diff(distinct).min()
    width = spacing * np.ceil(np.ptp(distinct) / 40 / spacing)
    counts = np.bincount(((x - distinct[0] + spacing / 2) / width).astype(np.intp))
    return distinct[0] - spacing / 2 + width * (np.arange(len(counts)) + 0.5), width, counts


def _draw_histogram(ax: Axes, lefts: Floats, rights: Floats, fractions: Floats) -> None:
    if fractions.any():
        heights = _HISTOGRAM_HEIGHT * fractions / fractions.max()
        heights = np.where(fractions > 0, np.maximum(heights, 0.006), 0.0)
        corners = [
            [(left, 0), (left, height), (right, height), (right, 0)]
            for left, right, height in zip(lefts, rights, heights, strict=True)
        ]
        # One artist draws much faster than the dozens of `ax.bar`.
        transform = ax.get_xaxis_transform()
        bars = PolyCollection(corners, color=canvas.GREY, alpha=0.55, lw=0, transform=transform)
        ax.add_collection(bars, autolim=False)


def _get_ice_alpha(rows: Floats) -> float:
    return float(np.clip(2 / np.sqrt(len(rows)), 0.2, 0.9))


def _add_lines(ax: Axes, paths: Floats, color: str, alpha: float, width: float) -> None:
    ax.add_collection(LineCollection(list(paths), colors=color, alpha=alpha, linewidths=width))
    ax.update_datalim(paths.reshape(-1, 2))


def draw_panels(
    curves: Sequence[CurveData], same_scale: bool, notes: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """Draw a panel for each of `curves` in place of `ax`, and return the first panel."""
    column_count = 2 if len(curves) == 4 else min(len(curves), 3)
    level_rows = {
        k // column_count for k, c in enumerate(curves) if c.grid.points.kind == "category"
    }
    row_count = ceil(len(curves) / column_count)
    height = 0.9 + _PANEL_INCHES[1] * row_count + _LEVEL_INCHES * len(level_rows)
    figure_size = 1.0 + _PANEL_INCHES[0] * max(column_count, 2), height
    axes = canvas.prepare_panels(ax, figure_size, len(curves), column_count)
    for k, (panel, lines) in enumerate(zip(axes, curves, strict=True)):
        draw_along_x(panel, lines)
        panel.xaxis.label.set_text(wrap_text(panel.get_xlabel().replace("\n", " "), 30))
        if k % column_count == 0:
            label = wrap_text(lines.label, 20, max_lines=3)
            panel.set_ylabel(label, size=FONT_SIZE, **canvas.NO_MATH)
        elif same_scale:
            panel.tick_params(labelleft=False)
    for group in [axes] if same_scale else [[panel] for panel in axes]:
        set_shared_y_limits(group)
    curves[0].add_legend(axes[column_count - 1])
    scale_note = "One vertical scale for all." if same_scale else "Each panel has its own scale."
    notes = ["Grey bars: the rows. Faded: few rows.", scale_note, *curves[0].notes, *notes]
    canvas.add_footnote(axes[-1], notes)
    return axes[0]
