"""The mean prediction against the size of a change to one column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Bools, Floats
from whyso.plots import canvas, ticks
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_step


def draw_what_if_curves(
    steps: Floats,
    curves: Floats,
    series: Sequence[str],
    is_hollow: Bools,
    by: str,
    axis_labels: tuple[str, str],
    *,
    min_range: float,
    as_percent: bool,
    is_last_dashed: bool,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a line for each series in `curves` (steps × series).

    `by` is the kind of step, as in `what_if`. The y axis covers at least `min_range`.
    """
    if len(series) > len(canvas.PALETTE):
        kept = np.sort(rank_descending(np.ptp(curves, axis=0))[: len(canvas.PALETTE)])
        notes = [f"The {len(kept)} of {len(series):,} outputs that move most.", *notes]
        curves, series = curves[:, kept], [series[k] for k in kept]
    ax = canvas.prepare_axes(ax, 3.4 + 0.15 * len(notes) + 0.3 * (len(series) > 1))
    order = np.argsort(steps, kind="stable")
    steps, curves, is_hollow = steps[order], curves[order], is_hollow[order]
    lines = []
    for k, (curve, color) in enumerate(zip(curves.T, canvas.PALETTE, strict=False)):
        style = "--" if is_last_dashed and k == len(series) - 1 else "-"
        lines += ax.plot(steps, curve, style, color=color, linewidth=1.6)
        fills = ["white" if hollow else color for hollow in is_hollow]
        ax.scatter(steps, curve, 20, facecolor=fills, edgecolor=color, zorder=3, clip_on=False)
    if len(series) > 1:
        canvas.add_legend(ax, lines, series)

    neutral_step = float(by == "scale")
    if steps[0] < neutral_step < steps[-1]:
        ax.axvline(neutral_step, **canvas.BASELINE_STYLE)
    set_y_range(ax, curves, min_range, as_percent)
    ticks.set_number_ticks(ax.xaxis)
    ax.xaxis.set_major_formatter(lambda step, _: format_step(by, step))
    canvas.label_axis(ax.xaxis, axis_labels[0])
    canvas.label_axis(ax.yaxis, axis_labels[1])
    canvas.add_footnote(ax, notes)
    return ax


def set_y_range(ax: Axes, means: Floats, min_range: float, as_percent: bool) -> None:
    """Fit the y axis to `means`, with at least `min_range` so that a trivial effect looks flat."""
    low, high = means.min(), means.max()
    margin = max(0.06 * (high - low), (min_range - (high - low)) / 2) or 0.01 * (abs(high) or 1)
    low, high = low - margin, high + margin
    ax.set_ylim((max(low, 0), min(high, 1)) if as_percent else (low, high))
    ticks.set_number_ticks(ax.yaxis, as_percent=as_percent)
