"""Alternative models' impact ratios against their performance."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Bools, Floats
from whyso.plots import canvas
from whyso.plots.ticks import set_number_ticks

_MIN_LABEL_DISTANCE = 0.04  # as a fraction of each axis


def draw_frontier(
    points: Floats,
    is_frontier: Bools,
    is_confirmed: Bools,
    original: tuple[float, float],
    threshold: float,
    axis_labels: tuple[str, str],
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a scatter plot of `points` (4 × candidates: performance, ratio and its interval)."""
    ax, (x, y, low, high) = canvas.prepare_axes(ax, 4.4), points
    order = np.flatnonzero(is_frontier)[np.argsort(-x[is_frontier], kind="stable")]
    ax.plot(x[order], y[order], color=canvas.BLUE, linewidth=0.8, alpha=0.4)
    ax.vlines(x[order], low[order], high[order], color=canvas.BLUE, linewidth=1.0)
    ax.axhline(threshold, color=canvas.BLACK, linewidth=0.9, linestyle="--")
    handles = {
        "The model, refitted": ax.scatter(
            *original, 36, marker="D", color=canvas.VERMILION, zorder=4
        )
    }
    for label, mask, face, edge in (
        ("Frontier, confirmed", is_confirmed, canvas.BLUE, canvas.BLUE),
        ("Frontier, unconfirmed", is_frontier & ~is_confirmed, "white", canvas.BLUE),
        ("Other candidate", ~is_frontier, canvas.GREY, "none"),
    ):
        if mask.any():
            handles[label] = ax.scatter(x[mask], y[mask], 26, color=face, edgecolors=edge, zorder=3)
    ax.margins(0.07)
    scaled = np.column_stack([x / np.ptp(ax.get_xlim()), y / np.ptp(ax.get_ylim())])
    labelled: list[int] = []
    for index in order[np.isfinite(y[order])].tolist():
        if (np.abs(scaled[labelled] - scaled[index]).max(axis=1) > _MIN_LABEL_DISTANCE).all():
            canvas.add_text(ax, str(index), (x[index], y[index]), (4, 3), ax.transData, size=8)
            labelled.append(index)
    canvas.add_legend(ax, list(handles.values()), list(handles))
    for axis, label in zip((ax.xaxis, ax.yaxis), axis_labels, strict=True):
        set_number_ticks(axis)
        canvas.label_axis(axis, label)
    canvas.add_footnote(ax, notes)
    return ax
