"""Changes from the mean prediction, within axis limits that several plots share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.data.grid import Grid
from whyso.plots import canvas, curves, ticks
from whyso.plots.what_if import draw_what_if_curves
from whyso.text.format import format_percent
from whyso.text.layout import format_aligned_number, shorten_text

Limits = tuple[float, float]

HOLLOW_MARKER_FRACTION = 0.1  # of rows, above which a step's marker is hollow
HEIGHT_INCHES = 3.0
MAX_LEVEL_WIDTH = 22  # of a level's label


def draw_change_curve(
    grid: Grid, changes: Floats, label: str, limits: Limits, notes: Sequence[str]
) -> Axes:
    """Return a curve of `changes` over a number or a date, above a histogram of the data."""
    ax = canvas.prepare_axes(None, HEIGHT_INCHES + 0.14 * len(notes))
    lines = curves.CurveData(grid, changes[:, np.newaxis], label, has_baseline=True)
    curves.draw_along_x(ax, lines)
    low, high = limits
    ax.set_ylim(low - 0.14 * (high - low), high)
    ticks.set_number_ticks(ax.yaxis, (low, np.inf))
    canvas.label_axis(ax.yaxis, label)
    canvas.add_footnote(ax, notes)
    return ax


def prepare_levels(labels: Sequence[str], extra_height: float) -> Axes:
    """Return axes with a row for each one-line label. `extra_height` is in inches."""
    height = 1.15 + extra_height + 0.25 * max(len(labels), 3)
    return canvas.prepare_rows(canvas.prepare_axes(None, height), labels)


def draw_level_changes(
    grid: Grid, changes: Floats, label: str, limits: Limits, notes: Sequence[str]
) -> Axes:
    """Return a bar for each level, labelled with its percentage of rows."""
    levels = zip(grid.format_points(), grid.fractions, strict=True)
    names = [
        f"{shorten_text(level, MAX_LEVEL_WIDTH)} ({format_percent(round(fraction, 12))})"
        for level, fraction in levels
    ]
    ax = prepare_levels(names, 0.14 * len(notes))
    ax.barh(range(len(names)), changes, 0.62, color=canvas.get_sign_colors(changes))
    ax.axvline(0, **canvas.BASELINE_STYLE)
    ax.set_xlim(*limits)
    largest = 10 * np.abs(changes).max()  # so that the means get two significant digits
    texts = [format_aligned_number(change, largest, signed=True) for change in changes]
    canvas.add_row_values(ax, texts)
    return canvas.finalize_rows(ax, label, notes)


def draw_step_changes(
    steps: Floats,
    changes: Floats,
    outside: Floats,
    by: str,
    labels: tuple[str, str],
    limits: Limits,
    notes: Sequence[str] = (),
) -> Axes:
    """Return a what-if curve. `outside` is each step's fraction of rows that are out of range."""
    is_hollow = outside > HOLLOW_MARKER_FRACTION
    if is_hollow.any():
        fraction = f"{HOLLOW_MARKER_FRACTION:.0%}"
        notes = [f"Hollow: over {fraction} of rows leave the range in the data.", *notes]
    ax = draw_what_if_curves(
        steps,
        changes[:, np.newaxis],
        [""],
        is_hollow,
        by,
        labels,
        min_range=0.0,
        as_percent=False,
        is_last_dashed=False,
        notes=notes,
        ax=canvas.prepare_axes(None, HEIGHT_INCHES - 0.1 + 0.2 * len(notes)),
    )
    ax.axhline(0, **canvas.BASELINE_STYLE)
    ax.set_ylim(*limits)
    return ax
