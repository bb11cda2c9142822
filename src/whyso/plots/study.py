"""Ranks and response curves across the samples of a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats, Ints
from whyso.plots import canvas
from whyso.plots.what_if import set_y_range
from whyso.text.format import format_number
from whyso.text.layout import FONT_SIZE, wrap_text, wrap_text_evenly

_MARKERS = "osD^vP"  # so that colour is not the only encoding
_MAX_SIZE_TICKS, _MAX_PART_TICKS = 4, 5
_MAX_COLUMNS = 3


def draw_rank_chart(
    names: Sequence[str],
    sizes: Sequence[int],
    size_ranks: Ints,
    part_ranks: Ints,
    *,
    max_rank: int,
    axis_label: str,
    ax: Axes | None = None,
) -> Axes:
    """Return a bump chart of ranks: nested samples on the left, disjoint parts on the right.

    `size_ranks` and `part_ranks` are samples × names. Ranks past `max_rank` share the bottom line.
    """
    line_count = min(len(names), len(canvas.PALETTE))
    notes = [f"The first {line_count} of {len(names)}."] if line_count < len(names) else []
    ax = canvas.prepare_axes(ax, 3.0 + 0.17 * line_count)
    size_x = np.linspace(0, 7, len(sizes)) if len(sizes) > 1 else np.array([3.5])
    part_x = np.linspace(9, 13, len(part_ranks))
    handles = []
    for k in range(line_count):
        style: dict[str, Any] = {"color": canvas.PALETTE[k], "marker": _MARKERS[k], "markersize": 5}
        handles += ax.plot(size_x, size_ranks[:, k].clip(max=max_rank + 1), linewidth=1.6, **style)
        ax.plot(part_x, part_ranks[:, k].clip(max=max_rank + 1), ":", linewidth=1, **style)
    if line_count:
        canvas.add_legend(ax, handles, names[:line_count])
    else:
        notes.append("No feature contributes.")

    drawn_ranks = np.vstack([size_ranks, part_ranks])[:, :line_count]
    last_rank = min(int(drawn_ranks.max(initial=2)), max_rank + 1)
    ranks = range(last_rank, 0, -(1 + last_rank // 13))
    ax.set_yticks(ranks, [f"{rank}+" if rank > max_rank else str(rank) for rank in ranks])
    ax.set_ylim(last_rank + 0.5, 0.5)
    size_ticks = _select_tick_indices(len(sizes), _MAX_SIZE_TICKS)
    part_ticks = _select_tick_indices(len(part_ranks), _MAX_PART_TICKS)
    ax.set_xticks(
        [*size_x[size_ticks], *part_x[part_ticks]],
        [*(format_number(sizes[j]) for j in size_ticks), *(str(j + 1) for j in part_ticks)],
    )
    ax.set_xticks([*size_x, *part_x], minor=True)
    ax.set_xlim(-0.5, 13.5)
    ax.axvline(8.1, **canvas.BASELINE_STYLE)
    for x, label in (3.5, "Rows fitted on"), (11, "Subsample"):
        style = {"ha": "center", "va": "top", "size": FONT_SIZE}
        canvas.add_text(ax, label, (x, 0), (0, -22), ax.get_xaxis_transform(), **style)
    canvas.label_axis(ax.yaxis, axis_label)
    ax.set_xlabel(" ", labelpad=8)  # keeps a footnote below those two labels
    canvas.add_footnote(ax, notes)
    return ax


def _select_tick_indices(count: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices below `count`, including the last."""
    return list(range(count - 1, -1, -ceil(count / max_count)))[::-1]


def draw_response_panels(
    steps: Floats,
    means: Mapping[str, Floats],
    ticks: Mapping[float, str],
    axis_labels: tuple[str, str],
    *,
    min_range: float,
    as_percent: bool,
    ax: Axes | None = None,
) -> Axes:
    """Draw a panel for each model, and return the first panel.

    Each of `means` is samples × steps, with the full sample first. `ticks` maps steps to labels.
    """
    column_count = min(len(means), _MAX_COLUMNS)
    row_count = ceil(len(means) / column_count)
    axes = canvas.prepare_panels(ax, (6.4, 1.1 + 1.9 * row_count), len(means), column_count)
    all_means = np.concatenate(list(means.values()))
    for k, (panel, (name, curves)) in enumerate(zip(axes, means.items(), strict=True)):
        part_lines = panel.plot(steps, curves[1:].T, color=canvas.PALETTE[1], linewidth=0.9)
        full_lines = panel.plot(steps, curves[0], color=canvas.BLUE, linewidth=2)
        for step in list(ticks)[1:-1]:
            panel.axvline(step, color=canvas.LIGHT_GREY, linewidth=0.8, zorder=0.8)
        title = wrap_text(name, 15 * _MAX_COLUMNS // column_count)
        panel.set_title(title, fontsize=9, **canvas.NO_MATH)
        panel.set_xticks(list(ticks), list(ticks.values()), fontsize=8.5)
        panel.margins(x=0.16)
        set_y_range(panel, all_means, min_range, as_percent)
        panel.tick_params(labelleft=k % column_count == 0)
    label = wrap_text_evenly(axis_labels[1], 24, max_lines=3)
    axes[0].set_ylabel(label, fontsize=FONT_SIZE, **canvas.NO_MATH)
    last_row = axes[(row_count - 1) * column_count :]
    canvas.label_axis(last_row[(len(last_row) - 1) // 2].xaxis, axis_labels[0])
    entries = [full_lines[0], part_lines[0]], ["Whole sample", "Subsamples"]
    style: dict[str, Any] = {"frameon": False, "fontsize": 8.5}
    if ax is None:
        axes[0].figure.legend(*entries, loc="outside upper right", ncols=2, **style)
    else:
        axes[-1].legend(*entries, **style)
    return axes[0]
