"""New rows beside the reference: their distributions, the shift's parts, and series by period."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.plots.bars import draw_whiskered_bars
from whyso.plots.ticks import set_number_ticks
from whyso.stats.bootstrap import Z_95
from whyso.text.format import format_percent
from whyso.text.layout import format_estimates, shorten_text, wrap_text

MAX_PERIOD_TICKS, MAX_MARKED_PERIODS = 8, 24


def draw_fraction_pairs(
    labels: Sequence[str],
    fractions: Floats,
    axis_label: str,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return two bars for each label. `fractions` (2 × labels) has the reference's first."""
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.3 + 0.15 * len(notes))
    rows = np.arange(len(labels))
    handles = [
        ax.barh(rows + offset, widths, 0.36, color=color)[0]
        for widths, offset, color in zip(
            fractions, (-0.19, 0.19), (canvas.GREY, canvas.BLUE), strict=True
        )
    ]
    canvas.add_legend(ax, handles, ["Reference", "New rows"])
    canvas.add_row_values(ax, [" → ".join(map(format_percent, pair)) for pair in fractions.T])
    return canvas.finalize_rows(ax, axis_label, notes, as_percent=True)


def draw_shift_parts(
    labels: Sequence[str],
    values: Floats,
    stderr: Floats,
    axis_label: str,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each label and one for their sum, whose `stderr` is the last."""
    notes = [*notes, "Whiskers are 95% intervals."]
    names, total = [*map(wrap_text, labels), "Whole shift"], np.append(values, values.sum())
    colors = [*canvas.get_sign_colors(values), canvas.GREY]
    ax = draw_whiskered_bars(names, total, Z_95 * stderr, colors, notes, ax)
    canvas.add_row_values(ax, format_estimates(total, signed=True), bold_rows=[len(names) - 1])
    return canvas.finalize_rows(ax, axis_label, notes)


def draw_series(
    periods: Sequence[str],
    series: Mapping[str, Floats],
    axis_label: str,
    *,
    interval: Floats | None = None,
    level: float | None = None,
    level_label: str = "",
    as_percent: bool = False,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a line for each series. `interval` (2 × periods) is the first one's.

    A horizontal line marks `level`, which the legend lists if it has a `level_label`.
    """
    notes = [*notes, *["The band is a 95% interval."] * (interval is not None)]
    ax = canvas.prepare_axes(ax, 3.3 + 0.15 * len(notes))
    x, marker = np.arange(len(periods)), 4 if len(periods) <= MAX_MARKED_PERIODS else 2
    handles: list[Artist] = []
    names = list(series)
    for values, color in zip(series.values(), (canvas.BLACK, *canvas.PALETTE), strict=False):
        width = 1.2 if handles else 1.8
        handles += ax.plot(x, values, "o-", color=color, markersize=marker, linewidth=width)
    if level is not None:
        line = ax.axhline(level, **canvas.BASELINE_STYLE, linestyle="--" if level_label else "-")
        handles, names = (
            handles + [line] * bool(level_label),
            names + [level_label] * bool(level_label),
        )
    if interval is not None:
        low, high = ax.get_ylim()
        ax.fill_between(x, *interval, color=canvas.LIGHT_GREY, linewidth=0)
        # The interval of a small period must not flatten the lines.
        widths = (interval[1] - interval[0])[np.isfinite(interval).all(axis=0)]
        margin = float(np.median(widths)) / 2 if len(widths) else 0.0
        ax.set_ylim(max(ax.get_ylim()[0], low - margin), min(ax.get_ylim()[1], high + margin))
    ticks = x[::-1][:: -(-len(x) // MAX_PERIOD_TICKS)]  # the last period always has one
    texts = [shorten_text(periods[k], 14) for k in ticks]
    ax.set_xticks(ticks, texts, rotation=35, **canvas.ROTATED, **canvas.NO_MATH)
    ax.set_xlim(-0.5, len(x) - 0.5)
    set_number_ticks(ax.yaxis, as_percent=as_percent)
    canvas.label_axis(ax.yaxis, axis_label)
    canvas.label_axis(ax.xaxis, "Period")
    canvas.add_legend(ax, handles, names)
    canvas.add_footnote(ax, notes)
    return ax
