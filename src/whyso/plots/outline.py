"""A small tree as an indented outline, with a bar for each leaf."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, ScaledTranslation, blended_transform_factory

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.text.format import format_percent
from whyso.text.layout import format_aligned_number, measure_width, wrap_text

_MAX_WIDTH = 46  # characters, with the indent
_CHARACTER_POINTS = 5.2
_FONT_SIZE = 8.5


def draw_tree_outline(
    nodes: Sequence[tuple[int, str]],
    values: Floats,
    fractions: Floats,
    mean: float,
    unit: str,
    *,
    bold_index: int | None = None,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return an outline of `nodes`, each a depth and a condition, in preorder.

    `values` is NaN for a node that is not a leaf. `bold_index` selects a node to set in bold.
    """
    population = "rows" if bold_index is None else "neighbours; the row's own leaf is in bold"
    notes = [f"Bars start at the mean. Brackets: the share of {population}.", *notes]
    ax = canvas.prepare_rows(ax, [""] * len(nodes), 0.17 * len(notes) + 0.15)
    depths = [depth for depth, _ in nodes]
    indent = min(2.5, 18 / max(*depths, 1))
    texts = [wrap_text(text, int(_MAX_WIDTH - indent * depth)) for depth, text in nodes]
    indents = indent * np.array(depths)
    widths = [max(map(measure_width, text.split("\n"))) for text in texts]
    starts = _CHARACTER_POINTS * (indents - max(indents + widths)) - 8

    # x is in points from the axes' left edge, and y in rows.
    points = Affine2D().scale(1 / 72) + ax.figure.dpi_scale_trans
    corner = ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
    transform = blended_transform_factory(points + corner, ax.transData)
    font_size = min(_FONT_SIZE, float(ax.get_yticklabels()[0].get_fontsize()))
    style = {"va": "center", "size": font_size, "linespacing": 1.1}
    for row, text in enumerate(texts):
        weight = "bold" if row == bold_index else "normal"
        canvas.add_text(ax, text, (0, row), (starts[row], 0), weight=weight, **style)
        if depths[row]:
            parent = max(k for k in range(row) if depths[k] < depths[row])
            x = [starts[parent] + 3, starts[parent] + 3, starts[row] - 3]
            y = [parent + (0.45 if "\n" in texts[parent] else 0.28), row, row]
            elbow = Line2D(x, y, color=canvas.GREY, lw=0.7, transform=transform, clip_on=False)
            ax.add_artist(elbow).set_in_layout(False)

    leaves = np.flatnonzero(~np.isnan(values))
    colors = canvas.get_sign_colors(values[leaves] - mean)
    ax.use_sticky_edges = False
    ax.barh(leaves, values[leaves] - mean, 0.62, mean, color=colors, zorder=2)
    ax.hlines(leaves, 0, 1, canvas.LIGHT_GREY, lw=0.6, transform=ax.get_yaxis_transform())
    ax.axvline(mean, **canvas.BASELINE_STYLE)
    row_values, largest = [""] * len(nodes), np.nanmax(np.abs(values))
    for row in leaves.tolist():
        value_text = format_aligned_number(values[row], largest)
        row_values[row] = f"{value_text} ({format_percent(fractions[row])})"
    canvas.add_row_values(ax, row_values, bold_rows=[] if bold_index is None else [bold_index])
    return canvas.finalize_rows(ax, unit, notes)
