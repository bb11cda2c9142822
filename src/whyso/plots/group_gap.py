"""Groups' rates and impact ratios with their intervals, and one group's gap split by feature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from whyso.data.arrays import Bools, Floats
from whyso.plots import canvas
from whyso.text.format import format_count
from whyso.text.layout import format_estimates, wrap_text

ERROR_LABELS = "Good, but declined", "Bad, but approved"
PROBABILITY_NOTE = "Groups are probabilities, so each line spans two estimates."
_MARKERS = "osD"
_FEATURE_COLOR, _PROXY_COLOR = canvas.PALETTE[4], canvas.VERMILION


def draw_group_rates(
    labels: Sequence[str],
    series: Mapping[str, Floats],
    axis_label: str,
    as_percent: bool,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a dot plot of groups. Each series is 3 × groups: a value and its interval's ends."""
    notes = ["Lines are 95% intervals.", *notes]
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.5 + 0.18 * len(notes))
    handles = []
    for k, (values, low, high) in enumerate(series.values()):
        rows = np.arange(len(labels)) + 0.24 * (k - (len(series) - 1) / 2)
        ax.hlines(rows, low, high, color=canvas.PALETTE[k], linewidth=1.2)
        handles += ax.plot(values, rows, _MARKERS[k], color=canvas.PALETTE[k], markersize=4)
    for row in range(0, len(labels), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=canvas.GREY, alpha=0.08, linewidth=0)
    canvas.add_legend(ax, handles, list(series))
    return canvas.finalize_rows(ax, axis_label, notes, as_percent)


def draw_error_rates(
    labels: Sequence[str],
    false_declines: Floats,
    false_approvals: Floats,
    ax: Axes | None = None,
    *,
    notes: Sequence[str] = (),
) -> Axes:
    """Return `draw_group_rates` of both kinds of error."""
    series = dict(zip(ERROR_LABELS, (false_declines, false_approvals), strict=True))
    return draw_group_rates(
        labels, series, "Share of the group’s rows with that outcome", True, notes=notes, ax=ax
    )


def draw_impact_ratios(
    labels: Sequence[str],
    ratios: Floats,
    baseline: str,
    threshold: float,
    ax: Axes | None = None,
    *,
    weighted_ratios: Floats | None = None,
) -> Axes:
    """Return a dot plot of `ratios` (3 × groups: a value and its interval) against `threshold`.

    With group probabilities, `weighted_ratios` are the second estimate that each interval covers.
    """
    notes = [f"Lines are 95% intervals. Dashed: the customary {threshold}."]
    notes += [PROBABILITY_NOTE] * (weighted_ratios is not None)
    ax = canvas.prepare_rows(ax, [wrap_text(label) for label in labels], 0.5 * len(notes))
    (values, low, high), rows = ratios, np.arange(len(labels))
    colors = [canvas.VERMILION if end < threshold else canvas.BLUE for end in high]
    ax.hlines(rows, low, high, color=colors, linewidth=1.4)
    ax.scatter(values, rows, s=22, color=colors, zorder=3, clip_on=False)
    if weighted_ratios is not None:
        ax.scatter(weighted_ratios, rows, s=22, color="white", edgecolors=colors, zorder=2.5)
        handles = [
            Line2D([], [], color=canvas.BLACK, marker="o", ms=5, mfc=fill, linestyle="")
            for fill in (canvas.BLACK, "white")
        ]
        canvas.add_legend(ax, handles, ["By regression", "Weighted by probability"])
    ax.axvline(1, **canvas.BASELINE_STYLE)
    ax.axvline(threshold, color=canvas.BLACK, linewidth=0.9, linestyle="--")
    # One tiny group's interval must not compress all the others.
    ax.set_xlim(0, 1.05 * min(np.nanmax([1, *high]), 1.5 * np.nanmax([1, *values])))
    return canvas.finalize_rows(ax, f"Approval rate, as a ratio to that of {baseline}", notes)


def draw_gap_decomposition(
    labels: Sequence[str],
    values: Floats,
    stderr: Floats | None,
    is_proxy: Bools,
    other_values: Floats,
    axis_label: str,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
    has_probabilities: bool = False,
) -> Axes:
    """Return a bar for each label, one for the sum of the omitted `other_values`, and a total."""
    names = list(map(wrap_text, labels))
    colors = [_PROXY_COLOR if flag else _FEATURE_COLOR for flag in is_proxy]
    if len(other_values):
        names.append(format_count(len(other_values), "other feature"))
        colors.append(canvas.GREY)
        values = np.append(values, other_values.sum())
    names, values = [*names, "Whole gap"], np.append(values, values.sum())
    ax = canvas.prepare_rows(ax, names, 0.4 + 0.15 * len(notes))
    ax.use_sticky_edges = False
    ax.barh(range(len(names)), values, 0.62, color=[*colors, canvas.BLACK])
    ax.axvline(0, **canvas.BASELINE_STYLE)
    if is_proxy.any():
        proxy_label = "A proxy: it tells the two groups apart"
        proxy_label = "A possible proxy" if has_probabilities else proxy_label
        canvas.add_legend(ax, [Patch(color=_PROXY_COLOR)], [proxy_label])
    if stderr is not None:
        stderr = np.append(stderr, [np.nan, 0] if len(other_values) else [0])
    texts = format_estimates(values, stderr, signed=True)
    canvas.add_row_values(ax, texts, bold_rows=[len(names) - 1])
    return canvas.finalize_rows(ax, axis_label, notes)
