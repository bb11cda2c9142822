"""Heat maps: of interactions between features, and of mean contributions in groups of rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.plots.ticks import set_number_ticks
from whyso.text.layout import FONT_SIZE, format_aligned_number, shorten_text, wrap_text

_COLORMAP = LinearSegmentedColormap.from_list("sizes", ["#F4F7FA", canvas.BLUE, "#06304F"])
_MAX_WIDTH = 40  # characters


def draw_heatmap(
    labels: Sequence[str],
    pairs: Floats,
    colorbar_label: str,
    *,
    signed: bool = False,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a heat map of the lower triangle of `pairs` (labels × labels): each pair once."""
    size = len(labels) - 1
    triangle = np.ma.masked_where(~np.tri(size, dtype=bool), pairs[1:, :-1])
    limit = float(np.abs(triangle).max()) or 1.0
    norm = Normalize(-limit if signed else 0.0, limit)
    mappable = ScalarMappable(norm, canvas.DIVERGING_COLORMAP if signed else _COLORMAP)

    extra_height = 1.2 + 0.15 * len(notes) + 0.3 * max(5 - size, 0)
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels[1:]], extra_height)
    ax.grid(False)
    edges = np.arange(size + 1) - 0.5
    ax.pcolormesh(edges, edges, triangle, cmap=mappable.cmap, norm=norm, edgecolor="white", lw=1)
    names = [shorten_text(label, 22) for label in labels[:-1]]
    rotation, font_size = 45 if size <= 12 else 90, min(FONT_SIZE, 190 / size)
    style = canvas.ROTATED | canvas.NO_MATH
    ax.set_xticks(range(size), names, rotation=rotation, va="center", fontsize=font_size, **style)
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(axis="x", length=0, pad=6)
    set_number_ticks(canvas.add_colorbar(ax, mappable, colorbar_label))
    canvas.add_footnote(ax, notes)
    return ax


def draw_profiles(
    groups: Sequence[tuple[str, Sequence[str]]],
    features: Sequence[str],
    values: Floats,
    axis_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a heat map of `values` (groups × features). A group is a heading and conditions."""
    texts = ["\n".join(wrap_text(line, _MAX_WIDTH) for line in lines) for _, lines in groups]
    max_lines = max(text.count("\n") + 1 for text in texts)
    height = 0.9 + 0.17 * len(notes) + (0.15 * max_lines - 0.05) * max(len(groups), 2)
    ax = canvas.prepare_rows(ax, [""] * len(groups), height)
    for row, ((heading, _), text) in enumerate(zip(groups, texts, strict=True)):
        offset = 5 * text.count("\n")  # points above the row's middle, which centres both texts
        add_label = partial(canvas.add_text, ax, anchor=(0, row), ha="right", size=8.5)
        heading = shorten_text(heading, _MAX_WIDTH)
        add_label(heading, offset=(-6, offset + 1), va="bottom", weight="bold")
        add_label(text, offset=(-6, offset - 1), va="top")
    ax.tick_params(axis="x", length=0, pad=4)
    ax.grid(False)
    ax.spines["bottom"].set_visible(False)
    largest = float(np.abs(values).max()) or 1.0
    x, y = (np.arange(size + 1) - 0.5 for size in (len(features), len(groups)))
    # The darkest colours stay unused, so that dark text is legible on every cell.
    norm = Normalize(-1.3 * largest, 1.3 * largest)
    ax.pcolormesh(x, y, values, cmap=canvas.DIVERGING_COLORMAP, norm=norm, ec="white", lw=2)
    for (row, column), value in np.ndenumerate(values):
        text = format_aligned_number(value, largest, signed=True)
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=canvas.BLACK)
    names = [shorten_text(feature, 22) for feature in features]
    style = canvas.ROTATED | canvas.NO_MATH
    ax.set_xticks(range(len(names)), names, rotation=35, size=8.5, **style)
    canvas.label_axis(ax.xaxis, axis_label)
    canvas.add_footnote(ax, notes)
    return ax
