"""Plots with a bar or a pair of markers for each label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_percent
from whyso.text.layout import format_estimates, format_name_and_value, wrap_text


def draw_bars(
    labels: Sequence[str],
    values: Floats,
    axis_label: str,
    *,
    whiskers: Floats | None = None,
    stderr: Floats | None = None,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each label. `whiskers` (2 × labels) holds the ends of a whisker on each."""
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.15 * len(notes))
    rows = np.arange(len(labels))
    ax.barh(rows, values, height=0.62, color=canvas.PALETTE[4])
    if whiskers is not None:
        ax.hlines(rows, whiskers[0], whiskers[1], color=canvas.BLACK, linewidth=1)
    canvas.add_row_values(ax, format_estimates(values, stderr))
    ax.set_xlim(left=np.nanmin(values, initial=0))
    return canvas.finalize_rows(ax, axis_label, notes)


def draw_stacked_bars(
    labels: Sequence[str],
    values: Floats,
    series: Sequence[str],
    axis_label: str,
    *,
    as_percent: bool = False,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each label, with a segment for each series. `values` is labels × series."""
    colors = list(canvas.PALETTE[: len(series)])
    if len(series) > len(colors):
        order = rank_descending(values.sum(axis=0))
        kept, pooled = np.sort(order[: len(colors) - 1]), order[len(colors) - 1 :]
        values = np.column_stack([values[:, kept], values[:, pooled].sum(axis=1)])
        series = [*(series[k] for k in kept), f"{len(pooled):,} others"]
        colors[-1] = canvas.GREY
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.4 + 0.15 * len(notes))
    starts = np.cumsum(values, axis=1) - values
    stacks = [
        ax.barh(range(len(labels)), widths, 0.62, start, color=color, edgecolor="white", lw=0.5)
        for widths, start, color in zip(values.T, starts.T, colors, strict=True)
    ]
    canvas.add_legend(ax, [stack[0] for stack in stacks], series)
    totals = values.sum(axis=1)
    canvas.add_row_values(
        ax, [format_percent(v) for v in totals] if as_percent else format_estimates(totals)
    )
    ax.set_xlim(left=0)
    return canvas.finalize_rows(ax, axis_label, notes, as_percent)


def draw_estimates(
    labels: Sequence[str],
    values: Floats,
    stderr: Floats | None,
    interval: Floats | None,
    axis_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each label, with a whisker between the ends in `interval` (2 × labels)."""
    ends = np.append(values, [] if interval is None else interval)
    low, high = np.nanmin(ends, initial=0), np.nanmax(ends, initial=0)
    margin = 0.04 * (high - low) or 1.0
    ax = draw_bars(labels, values, axis_label, whiskers=interval, stderr=stderr, notes=notes, ax=ax)
    ax.set_xlim(low - margin if low < 0 else 0, high + margin)
    if low < 0:
        ax.axvline(0, **canvas.BASELINE_STYLE)
    return ax


def draw_signed_bars(
    features: Sequence[tuple[str, str | None]],
    values: Floats,
    stderr: Floats,
    axis_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each of `features`, which are pairs of a name and the row's value."""
    notes = [*notes, "Sampled: ± is one standard error, and whiskers are two."]
    labels = [format_name_and_value(*feature) for feature in features]
    ax = draw_whiskered_bars(labels, values, 2 * stderr, canvas.get_sign_colors(values), notes, ax)
    visible_stderr = np.where(stderr > 1e-9 * np.abs(values).max(), stderr, 0.0)
    canvas.add_row_values(ax, format_estimates(values, visible_stderr, signed=True))
    return canvas.finalize_rows(ax, axis_label, notes)


def draw_whiskered_bars(
    labels: Sequence[str],
    values: Floats,
    half_widths: Floats,
    colors: Sequence[str],
    notes: Sequence[str],
    ax: Axes | None,
) -> Axes:
    """Return bars on both sides of 0, with space for `notes`. The caller finalizes the rows."""
    ax, rows = canvas.prepare_rows(ax, labels, 0.15 * len(notes)), np.arange(len(labels))
    ax.use_sticky_edges = False
    ax.barh(rows, values, 0.62, color=colors)
    ax.hlines(rows, values - half_widths, values + half_widths, color=canvas.BLACK, linewidth=1.2)
    ax.axvline(0, **canvas.BASELINE_STYLE)
    return ax


def draw_dumbbells(
    labels: Sequence[str],
    fractions: Floats,
    series: Sequence[str],
    axis_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a dumbbell plot of `fractions` (2 × labels), on a percentage axis."""
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.4 + 0.15 * len(notes))
    rows = np.arange(len(labels))
    ax.hlines(rows, fractions[0], fractions[1], color=canvas.GREY, linewidth=1.5)
    handles = [
        ax.plot(x, rows, marker, color=color, markersize=size, clip_on=False)[0]
        for x, marker, color, size in zip(fractions, "oD", canvas.PALETTE, (8, 5), strict=False)
    ]
    canvas.add_legend(ax, handles, series)
    ax.set_xlim(0, 1.06 * fractions.max() or 1.0)
    return canvas.finalize_rows(ax, axis_label, notes, as_percent=True)
