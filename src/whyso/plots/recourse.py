"""A row's prediction before and after each suggested change, beside the cutoff."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.text.layout import wrap_text


def draw_suggestions(
    changes: Sequence[Sequence[str]],
    predictions: Floats,
    texts: Sequence[str],
    cutoff: float,
    axis_label: str,
    as_percent: bool,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a marker for each entry, of which the first is the unchanged row.

    An entry has a list of `changes`, one of `predictions`, and that prediction's text in `texts`.
    """
    # Every entry is as tall as the longest label, or else the labels would shrink to fit.
    entries = [[first, *(f"and {line}" for line in others)] for first, *others in changes]
    labels = ["\n".join(wrap_text(line, 34, max_lines=3) for line in entry) for entry in entries]
    max_lines = max(label.count("\n") + 1 for label in labels)
    extra_height = 0.2 + 0.25 * len(notes) + 0.17 * max(max_lines - 1.5, 0) * len(changes)
    is_new_figure = ax is None
    ax = canvas.prepare_rows(ax, labels, extra_height)
    if is_new_figure:
        ax.tick_params(axis="y", labelsize=9)
    rows = np.arange(len(changes))
    ax.hlines(rows[1:], predictions[0], predictions[1:], color=canvas.GREY, linewidth=1)
    ax.plot(predictions[:1], rows[:1], "X", color=canvas.VERMILION, markersize=8, zorder=3)
    ax.plot(predictions[1:], rows[1:], "o", color=canvas.BLUE, zorder=3)
    line = ax.axvline(cutoff, color=canvas.BLACK, linewidth=1, linestyle="--")
    ax.margins(x=0.12)
    canvas.add_legend(ax, [line], ["Cutoff"])
    canvas.add_row_values(ax, texts)
    return canvas.finalize_rows(ax, axis_label, notes, as_percent)
