"""Plots of two models on the same rows: rates with intervals, and moves between bands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Rectangle

from whyso.data.arrays import Floats
from whyso.plots import canvas

_COLORMAP = LinearSegmentedColormap.from_list("fractions", ["#F4F7FA", "#56B4E9"])
_MAX_LABELLED_BANDS = 12


def draw_intervals(
    labels: Sequence[str],
    values: Floats,
    interval: Floats | None,
    texts: Sequence[str],
    axis_label: str,
    *,
    as_percent: bool = False,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar and a text for each label, and a whisker from `interval` (2 × labels)."""
    ax = canvas.prepare_rows(ax, labels, 0.3 + 0.15 * len(notes))
    rows = np.arange(len(labels))
    ax.barh(rows, np.nan_to_num(values), height=0.62, color=canvas.PALETTE[4])
    if interval is not None:
        ax.hlines(rows, interval[0], interval[1], color=canvas.BLACK, linewidth=1.2)
    canvas.add_row_values(ax, texts)
    return canvas.finalize_rows(ax, axis_label, notes, as_percent)


def draw_transitions(
    fractions: Floats,
    row_label: str,
    column_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a heat map of `fractions` (from band × to band), with the diagonal outlined."""
    row_count, column_count = fractions.shape
    ax = canvas.prepare_axes(ax, 1.2 + 0.15 * len(notes) + 0.3 * np.clip(row_count, 4, 12), None)
    x, y = (np.arange(count + 1) + 0.5 for count in (column_count, row_count))
    norm = Normalize(0, fractions.max())
    ax.pcolormesh(x, y, fractions, cmap=_COLORMAP, norm=norm, edgecolor="white", lw=1)
    if max(fractions.shape) <= _MAX_LABELLED_BANDS:
        ax.set_xticks(range(1, column_count + 1))
        ax.set_yticks(range(1, row_count + 1))
        for row, column in np.argwhere(fractions > 0):
            percent = 100 * fractions[row, column]
            text = "<1" if percent < 0.5 else f"{percent:.0f}"
            ax.text(column + 1, row + 1, text, ha="center", va="center", size=8, color=canvas.BLACK)
    for band in range(row_count if row_count == column_count else 0):
        ax.add_patch(Rectangle((band + 0.5, band + 0.5), 1, 1, fill=False, ec=canvas.GREY, lw=0.8))
    ax.set_ylim(row_count + 0.55, 0.45)
    ax.set_xlim(0.45, column_count + 0.55)
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0)
    canvas.label_axis(ax.yaxis, row_label)
    canvas.label_axis(ax.xaxis, column_label)
    canvas.add_footnote(ax, notes)
    return ax
