"""The status of each audit check."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes

from whyso.plots import canvas
from whyso.text.layout import wrap_text

# The marker and its x coordinate also encode the status, so colour is never needed.
_MARKERS = {
    "skipped": ("_", canvas.GREY),
    "pass": ("o", canvas.BLUE),
    "note": ("s", canvas.GREY),
    "warn": ("^", canvas.PALETTE[1]),
    "fail": ("X", canvas.VERMILION),
}


def draw_statuses(
    labels: Sequence[str], values: Sequence[str], remarks: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Return a row for each label, with a marker for its status in `values` and its remark."""
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels])
    for row, status in enumerate(values):
        marker, color = _MARKERS[status]
        ax.plot(list(_MARKERS).index(status), row, marker, color=color, markersize=9)
    ax.set_xticks(range(len(_MARKERS)), list(_MARKERS))
    ax.set_xlim(-0.5, len(_MARKERS) - 0.5)
    canvas.add_row_values(ax, [wrap_text(remark) for remark in remarks])
    return ax
