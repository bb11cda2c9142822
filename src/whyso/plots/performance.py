"""ROC curves, calibration and outcome rates by score band, and outcome rates over cutoffs.

Each `series` maps a sample's label to its rows of values. The last sample is the one to judge by,
and is drawn in colour over the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.plots.ticks import set_number_ticks
from whyso.text.format import format_number
from whyso.text.prose import capitalize_first

_HEIGHT_INCHES = 3.6
_BAND_LABEL = "Score band, from the lowest predictions"
_MAX_LABELLED_BANDS = 12
_LIFT_MARGIN = 0.12  # of the bars' range, for the row of lifts
_GUIDE_STYLE: dict[str, Any] = {**canvas.BASELINE_STYLE, "linestyle": (0, (4, 3))}


def draw_roc(series: Mapping[str, Floats], outcome: str, ax: Axes | None = None) -> Axes:
    """Return ROC curves. Each series is the false and the true positive rates."""
    ax = canvas.prepare_axes(ax, _HEIGHT_INCHES)
    ax.plot([0, 1], [0, 1], **_GUIDE_STYLE)
    handles = [
        ax.plot(*rates, color=color, linewidth=1.6)[0] for color, rates in _assign_colors(series)
    ]
    labels = "False positive rate", f"True positive rate for {outcome}"
    return _finalize_axes(ax, dict(zip(series, handles, strict=True)), labels, (True, True))


def draw_calibration(
    series: Mapping[str, Floats], unit: str, as_percent: bool, ax: Axes | None = None
) -> Axes:
    """Return observed against predicted. Each series is those two, `low`, `high` and `is_error`."""
    ax = canvas.prepare_axes(ax, _HEIGHT_INCHES)
    legend = _draw_intervals(ax, series)
    predicted = np.concatenate([values[0] for values in series.values()])
    ends = [np.nanmin(predicted), np.nanmax(predicted)]
    legend["Perfect"] = ax.plot(ends, ends, **_GUIDE_STYLE)[0]
    return _finalize_axes(ax, legend, (f"Predicted {unit}", f"Observed {unit}"), (as_percent,) * 2)


def draw_coverage(series: Mapping[str, Floats], quantile: float, ax: Axes | None = None) -> Axes:
    """Return a quantile's coverage by band. The series are as in `draw_calibration`, by band."""
    ax = canvas.prepare_axes(ax, _HEIGHT_INCHES)
    legend = _draw_intervals(ax, series)
    legend["Quantile"] = ax.axhline(quantile, **_GUIDE_STYLE)
    _finalize_axes(ax, legend, (_BAND_LABEL, "Outcomes at or below the prediction"), (False, True))
    set_number_ticks(ax.xaxis, integer=True)
    return ax


def draw_band_rates(
    series: Mapping[str, Floats],
    mean: float,
    has_lift: bool,
    unit: str,
    as_percent: bool,
    ax: Axes | None = None,
) -> Axes:
    """Return bars of outcome rates, with their ratios to `mean`. Each series is bands and rates."""
    ax, width = canvas.prepare_axes(ax, _HEIGHT_INCHES), 0.8 / len(series)
    legend: dict[str, Any] = {}
    for k, (label, (color, (bands, rates))) in enumerate(
        zip(series, _assign_colors(series), strict=True)
    ):
        centers = bands + width * (k - (len(series) - 1) / 2)
        legend[label] = ax.bar(centers, np.nan_to_num(rates), width, color=color)
    legend["All rows"] = ax.axhline(mean, **_GUIDE_STYLE)
    is_labelled = len(bands) <= _MAX_LABELLED_BANDS
    if has_lift and is_labelled:
        _draw_lifts(ax, bands, rates / mean)
    _finalize_axes(ax, legend, (_BAND_LABEL, capitalize_first(unit)), (False, as_percent))
    if is_labelled:
        ax.set_xticks(np.sort(bands))
    return ax


def _draw_lifts(ax: Axes, bands: Floats, lifts: Floats) -> None:
    """Write each band's lift in one row above the tallest bar, clear of every bar and line."""
    ax.margins(y=_LIFT_MARGIN)
    style = {"ha": "center", "va": "top", "size": 8, "color": canvas.BLUE}
    background = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 1}
    for band, lift in zip(bands, lifts, strict=True):
        if not np.isnan(lift):
            text, coordinates = f"{lift:.{int(lift < 9.95)}f}×", ax.get_xaxis_transform()
            canvas.add_text(ax, text, (band, 1), (0, -4), coordinates, bbox=background, **style)


def draw_cutoffs(
    series: Mapping[str, Floats], unit: str, as_percent: bool, ax: Axes | None = None
) -> Axes:
    """Return the approved rows' outcome rate against the decline rate.

    Each series is the decline rates, the outcome rates, the cutoffs and whether each is chosen.
    """
    ax, legend = canvas.prepare_axes(ax, _HEIGHT_INCHES), {}
    for label, (color, values) in zip(series, _assign_colors(series), strict=True):
        legend[label] = ax.plot(*values[:2], "o-", color=color, linewidth=1.4, markersize=3)[0]
    is_rising = np.nansum(np.diff(values[0]) * np.diff(values[1])) > 0
    for index, (decline_rate, rate, cutoff, is_chosen) in enumerate(values.T):
        if is_chosen:
            label = f"Cutoff {format_number(cutoff, 6)}"
            legend[label] = ax.plot(decline_rate, rate, "o", color=canvas.VERMILION)[0]
        elif index % 3 == 0 and not np.isnan(rate):
            text = format_number(cutoff, 6)
            style = {"ha": "right" if is_rising else "left", "size": 8, "alpha": 0.75}
            canvas.add_text(ax, text, (decline_rate, rate), (0, 6), "data", **style)
    ax.margins(0.1)
    labels = (
        "Share of rows declined (labels are cutoffs)",
        f"{capitalize_first(unit)} among the approved",
    )
    return _finalize_axes(ax, legend, labels, (True, as_percent))


def _assign_colors(series: Mapping[str, Floats]) -> Iterator[tuple[str, Floats]]:
    colors = [canvas.GREY] * (len(series) - 1) + [canvas.BLUE]
    return zip(colors, series.values(), strict=True)


def _draw_intervals(ax: Axes, series: Mapping[str, Floats]) -> dict[str, Any]:
    """Draw each series, and the last one's intervals and errors. Return the legend's entries."""
    legend = {}
    for label, (color, values) in zip(series, _assign_colors(series), strict=True):
        legend[label] = ax.plot(*values[:2], "o-", color=color, linewidth=1, markersize=4)[0]
    x, y, low, high, is_error = values
    ax.vlines(x, low, high, color=canvas.BLUE, linewidth=1.2)
    if is_error.any():
        legend["Miscalibrated"] = ax.plot(
            x[is_error > 0], y[is_error > 0], "o", color=canvas.VERMILION
        )[0]
    return legend


def _finalize_axes(
    ax: Axes, legend: Mapping[str, Any], labels: tuple[str, str], as_percent: tuple[bool, ...]
) -> Axes:
    for axis, label, is_percent in zip((ax.xaxis, ax.yaxis), labels, as_percent, strict=True):
        set_number_ticks(axis, as_percent=is_percent)
        canvas.label_axis(axis, label)
    canvas.add_legend(ax, list(legend.values()), list(legend))
    return ax
