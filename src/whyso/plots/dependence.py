"""A dependence plot: a feature's contribution against its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.data.bins import compute_bin_means
from whyso.data.special_values import CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column
from whyso.plots import canvas, column_axis, points, ticks
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_percent
from whyso.text.layout import shorten_text, wrap_text

MAX_PLOT_LEVELS = 50
_MAX_LINE_BINS = 24
_MEAN_STYLE: dict[str, Any] = {
    "color": canvas.BLACK,
    "marker": "D",
    "ms": 5,
    "mec": "white",
    "ls": "",
}


def draw_dependence(
    column: Column,
    values: Floats,
    weights: Floats,
    unit: str,
    *,
    codes: CodeLabels | None = None,
    by: Column | None = None,
    by_codes: CodeLabels | None = None,
    max_levels: int = MAX_PLOT_LEVELS,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return points for a sample of the rows, coloured by the column `by`, and means over all rows.

    The columns' names are the labels. `codes` and `by_codes` are their special values.
    """
    sample, sample_notes = points.sample_points(weights)
    notes = [*sample_notes, *notes]
    extra_height = 0.15 * len(notes) + (0.5 if by is not None and by.kind == "category" else 0.0)
    if column.kind == "category":
        ax, x, y = _draw_levels(column, values, weights, sample, max_levels, extra_height, ax)
        canvas.label_axis(ax.xaxis, f"Contribution of {shorten_text(str(column.name))} to {unit}")
        notes = ["Diamonds: means. Percentages: each level's share of rows.", *notes]
    else:
        ax = canvas.prepare_axes(ax, 3.5 + extra_height)
        x, y = _draw_numeric(ax, column, codes or {}, values, weights, sample), values[sample]
        canvas.label_axis(ax.yaxis, f"Contribution to {unit}")
        notes = ["Line: the mean over rows with similar values.", *notes]
    if by is None:
        points.draw_points(ax, x, y, canvas.BLUE, dense_alpha=0.35)
    else:
        by = replace(by, values=by.values[sample])
        without_codes = mask_codes(by, by_codes or {})
        points.draw_points(ax, x, y, _assign_colors(without_codes, ax))
        if by.kind != "category" and without_codes.missing_mask.any():
            has_codes = (without_codes.missing_mask != by.missing_mask).any()
            suffix = " or has a special value" if has_codes else ""
            notes = [*notes, f"Grey: {by.name} is missing{suffix}."]
    canvas.add_footnote(ax, notes)
    return ax


def _draw_levels(
    column: Column,
    values: Floats,
    weights: Floats,
    sample: Ints,
    max_levels: int,
    extra_height: float,
    ax: Axes | None,
) -> tuple[Axes, Floats, Floats]:
    """Draw a row for each level by descending mean, then the pooled levels and the missing values.

    Return the axes, and the x and y coordinates of the rows in `sample`.
    """
    bins = compute_bin_means(column, values, weights, max_levels)
    is_last = [k in (bins.other_index, bins.missing_index) for k in range(len(bins.labels))]
    order = rank_descending(np.where(is_last, -np.inf, bins.means))
    ax = canvas.prepare_rows(ax, [wrap_text(bins.labels[k]) for k in order], 0.3 + extra_height)
    ax.axvline(0, **canvas.BASELINE_STYLE)
    ax.plot(bins.means[order], np.arange(len(order)), **_MEAN_STYLE)
    canvas.add_row_values(ax, [format_percent(fraction) for fraction in bins.fractions[order]])
    ticks.set_number_ticks(ax.xaxis)
    x, y = values[sample], np.empty(len(sample))
    for row, k in enumerate(order):
        is_member = bins.bin_indices[sample] == k
        y[is_member] = row + points.compute_swarm_offsets(x[is_member], float(np.ptp(x)))
    return ax, x, y


def _draw_numeric(
    ax: Axes, column: Column, codes: CodeLabels, values: Floats, weights: Floats, sample: Ints
) -> Floats:
    """Draw the binned means and both axes, and return the x coordinates of the rows in `sample`."""
    code_indices, is_missing = locate_codes(column, codes), column.missing_mask
    column = mask_codes(column, codes)
    coordinates = points.to_coordinates(column)
    is_finite = np.isfinite(coordinates) & (weights > 0)
    ax.axhline(0, **canvas.BASELINE_STYLE)
    ticks.set_number_ticks(ax.yaxis)
    column_axis.set_column_axis(ax, column, coordinates[is_finite])

    if is_finite.any():
        bin_count = int(np.clip(is_finite.sum() // 5, 2, _MAX_LINE_BINS))
        bins = compute_bin_means(column, values, weights * is_finite, bin_count)
        bin_indices, row_weights = bins.bin_indices[is_finite], weights[is_finite]
        sums = sum_by_group(bin_indices, row_weights * coordinates[is_finite])
        centers = sums / sum_by_group(bin_indices, row_weights)
        ax.plot(centers, bins.means, color=canvas.BLACK, linewidth=1.4, marker=".", markersize=4)

    masks = {"−∞": coordinates == -np.inf, "∞": coordinates == np.inf}
    coded = [(label, code_indices == index) for index, label in enumerate(codes.values())]
    for label, rows in [*coded, ("missing", is_missing)]:
        masks[label] = masks.get(label, False) | rows
    masks = {label: rows for label, rows in masks.items() if weights[rows].any()}
    x, y = coordinates[sample], values[sample]
    x = _jitter_points(x, y) if ax.get_xscale() == "linear" else x
    for strip, rows in zip(column_axis.add_strips(ax, list(masks)), masks.values(), strict=True):
        is_member = rows[sample]
        x[is_member] = strip(points.compute_swarm_offsets(y[is_member], float(np.ptp(y))))
        ax.plot(strip(0.0), np.average(values[rows], weights=weights[rows]), **_MEAN_STYLE)
    return x


def _jitter_points(x: Floats, y: Floats) -> Floats:
    """Return `x` with beeswarm offsets, if it has so few values that points would overlap."""
    distinct = np.unique(x[np.isfinite(x)])
    if 1 < len(distinct) <= 20:
        max_offset = min(0.7 * np.diff(distinct).min(), 0.09 * np.ptp(distinct))
        for rows in x == distinct[:, np.newaxis]:
            x[rows] += max_offset * points.compute_swarm_offsets(y[rows], float(np.ptp(y)))
    return x


def _assign_colors(by: Column, ax: Axes) -> Any:
    """Draw a legend or a colour bar for the column `by`, and return each point's colour."""
    ones = np.ones(len(by.values))
    coordinates = np.nan * ones if by.kind == "category" else points.to_coordinates(by)
    if not np.isfinite(coordinates).any():
        bins = compute_bin_means(by, ones, ones, len(canvas.PALETTE) - 1)
        colors = [
            canvas.GREY if k == bins.other_index else canvas.PALETTE[k]
            for k in range(len(bins.labels))
        ]
        handles = [Line2D([], [], color=color, marker="o", linestyle="") for color in colors]
        canvas.add_legend(ax, handles, bins.labels, str(by.name))
        return to_rgba_array(colors)[bins.bin_indices]
    finite = coordinates[np.isfinite(coordinates)]
    low, high = np.quantile(finite, [0.02, 0.98])
    norm = Normalize(*((low, high) if low < high else (finite.min(), finite.max())))
    axis = canvas.add_colorbar(ax, ScalarMappable(norm, points.COLORMAP), str(by.name))
    (ticks.set_date_ticks if by.kind == "date" else ticks.set_number_ticks)(axis)
    return points.COLORMAP(norm(coordinates))
