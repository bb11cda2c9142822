"""Histograms of several samples, stacked on a shared x axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.plots.ticks import set_number_ticks
from whyso.text.layout import format_estimates, wrap_text

_BASELINE, _HEIGHT = 0.38, 0.8  # in rows; the y axis points down
_MAX_BINS = 40


def draw_histograms(
    samples: Mapping[str, Floats],
    axis_label: str,
    *,
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a histogram for each sample, scaled to the same height, with a line at its mean."""
    notes = ["Line and figure: the mean.", *notes]
    finite = [values[np.isfinite(values)] for values in samples.values()]
    ax = canvas.prepare_rows(ax, [wrap_text(name) for name in samples], 0.9 + 0.15 * len(notes))
    pooled = np.concatenate(finite)
    is_integer = len(pooled) > 0 and not (pooled % 1).any() and np.ptp(pooled) < _MAX_BINS
    if is_integer:
        edges = np.arange(pooled.min() - 0.5, pooled.max() + 1)
    else:
        bin_count = int(np.clip(2 * np.sqrt(max(map(len, finite))), 8, _MAX_BINS))
        edges = np.histogram_bin_edges(pooled, bin_count)
    means = np.array([values.mean() if len(values) else np.nan for values in finite])
    for row, values in enumerate(finite):
        counts, baseline = np.histogram(values, edges)[0], row + _BASELINE
        tops = baseline - _HEIGHT * counts / counts.max(initial=1)
        ax.stairs(tops, edges, baseline=baseline, fill=True, color=canvas.PALETTE[4])
        ax.hlines(baseline, edges[0], edges[-1], color=canvas.GREY, linewidth=0.6)
        ax.vlines(means[row], baseline, baseline - _HEIGHT, color=canvas.BLACK, linewidth=1)
    canvas.add_row_values(ax, format_estimates(means))
    set_number_ticks(ax.xaxis, integer=bool(is_integer))
    canvas.label_axis(ax.xaxis, axis_label)
    canvas.add_footnote(ax, notes)
    return ax
