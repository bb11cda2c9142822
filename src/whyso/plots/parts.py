"""Values drawn on the input itself: highlighted words, and an overlay on an image."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_hex, to_rgba
from matplotlib.patches import Rectangle

from whyso.data.arrays import Array, Floats
from whyso.plots import canvas
from whyso.text.format import replace_control_characters
from whyso.text.layout import measure_width, shorten_text

LINE_WIDTH, MAX_LINES = 60, 40  # in characters, and lines
_MAX_OPACITY = 0.7
_GLYPH_WIDTH = 0.602  # of DejaVu Sans Mono, in units of its size
_HIGHLIGHTS = LinearSegmentedColormap.from_list(
    "highlights",
    [
        (position, to_rgba(color, opacity * _MAX_OPACITY))
        for position, color, opacity in [
            (0, canvas.BLUE, 1),
            (0.5, canvas.BLUE, 0),
            (0.5, canvas.VERMILION, 0),
            (1, canvas.VERMILION, 1),
        ]
    ],
    N=255,
)


def get_highlight_color(value: float, limit: float) -> str:
    """Return a translucent colour for `value`, which is strongest at ±`limit`."""
    return to_hex(_HIGHLIGHTS(0.5 + value / (2 * limit or 1)), keep_alpha=True)


def draw_highlighted_text(
    pieces: Sequence[tuple[str, float | None]], unit: str, notes: Sequence[str], ax: Axes | None
) -> Axes:
    """Return the pieces as running text. Those that have a value are highlighted."""
    limit, placed = max(abs(value or 0.0) for _, value in pieces), []
    line = column = 0
    for piece, value in pieces:
        for token in re.findall(r"\n|[^\S\n]+|\S+", piece):
            token = " " if token.isspace() and token != "\n" else token
            width = min(measure_width(token), LINE_WIDTH)
            can_break = token != " " and (value is not None or width > 1)  # not before punctuation
            if token == "\n" or (can_break and column + width > LINE_WIDTH):
                line, column = line + 1, 0
            if token != "\n":
                placed.append((token, value, line, column, width))
                column += width
    line_count = min(line + 1, MAX_LINES)
    notes = [*notes, *[f"Only the first {MAX_LINES} lines are shown."] * (line >= MAX_LINES)]
    row_count = max(line_count, 7)  # which leaves room for the colour bar
    ax = _prepare_blank_axes(ax, 0.5 + 0.14 * len(notes) + 0.24 * row_count, limit, unit, notes)
    ax.set(xlim=(0, LINE_WIDTH + 2), ylim=(row_count - 0.5, -0.5))
    size = 72 * ax.bbox.width / ax.figure.dpi / (LINE_WIDTH + 2) / _GLYPH_WIDTH
    style = {"family": "DejaVu Sans Mono", "size": size, "va": "center", **canvas.NO_MATH}
    for token, value, line, column, width in placed:
        if line < line_count and not token.isspace():
            text = shorten_text(replace_control_characters(token), LINE_WIDTH)
            ax.text(column + width / 2, line, text, ha="center", in_layout=False, **style)
        if line < line_count and value is not None:
            color = get_highlight_color(value, limit)
            ax.add_patch(Rectangle((column - 0.2, line - 0.42), width + 0.4, 0.84, fc=color))
    return ax


def draw_overlay(
    image: Array, pixel_values: Floats, unit: str, notes: Sequence[str], ax: Axes | None
) -> Axes:
    """Return `image` in grey, under a colour for each pixel's value."""
    limit, channels = float(np.abs(pixel_values).max()), np.atleast_3d(image)
    grey = channels[..., : 3 if channels.shape[2] >= 3 else 1].mean(axis=2)
    ax = _prepare_blank_axes(ax, 4.6, limit, unit, notes)
    ax.imshow(grey, cmap="gray", alpha=0.6, interpolation="nearest")
    ax.imshow(pixel_values, cmap=_HIGHLIGHTS, norm=_create_norm(limit), interpolation="nearest")
    return ax


def _create_norm(limit: float) -> Normalize:
    return Normalize(-(limit or 1), limit or 1)


def _prepare_blank_axes(
    ax: Axes | None, height: float, limit: float, unit: str, notes: Sequence[str]
) -> Axes:
    """Return axes without ticks, which have the colour bar and the notes."""
    ax = canvas.prepare_axes(ax, height, grid=None)
    ax.set(xticks=[], yticks=[])
    ax.spines["bottom"].set_visible(False)
    colors = ScalarMappable(_create_norm(limit), _HIGHLIGHTS)
    canvas.add_colorbar(ax, colors, f"Contribution to {unit}")
    canvas.add_footnote(ax, notes)
    return ax
