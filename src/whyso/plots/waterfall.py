"""A waterfall plot, from the baseline to one prediction."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.plots import canvas
from whyso.text.format import format_probability
from whyso.text.layout import format_aligned_number, format_estimates, format_name_and_value


def draw_waterfall(
    features: Sequence[tuple[str, str | None]],
    values: Floats,
    base: float,
    unit: str,
    *,
    stderr: Floats | None = None,
    probabilities: tuple[float | None, float | None] = (None, None),
    base_label: str = "Baseline",
    notes: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Return a bar for each of `features`, which are pairs of a name and the row's value.

    `probabilities` are those of the baseline and the prediction. `base_label` names the former.
    """
    first, last = (
        name if probability is None else f"{name} ({format_probability(probability)})"
        for name, probability in zip((base_label, "Prediction"), probabilities, strict=True)
    )
    errors = np.zeros(len(values)) if stderr is None else stderr
    is_sampled = errors > 0
    if is_sampled.any():
        notes = ["Sampled: ± is one standard error, and whiskers are two.", *notes]
    labels = [first, *(format_name_and_value(*feature) for feature in features), last]
    ax = canvas.prepare_rows(ax, labels, 0.15 * len(notes))
    end_rows = (0, len(labels) - 1)
    for row in end_rows:
        ax.get_yticklabels()[row].set_fontweight("bold")

    totals = base + np.append(0.0, np.cumsum(values))
    rows = np.arange(1, len(values) + 1)
    ax.use_sticky_edges = False
    ax.vlines(totals, np.arange(len(totals)), np.arange(len(totals)) + 1, canvas.GREY, lw=0.8)
    ax.barh(rows, values, 0.62, totals[:-1], color=canvas.get_sign_colors(values), zorder=2)
    ax.plot(totals[[0, -1]], end_rows, "o", color=canvas.BLACK, markersize=6, mec="white")
    if is_sampled.any():
        x, y = totals[1:][is_sampled], rows[is_sampled]
        ax.errorbar(x, y, xerr=2 * errors[is_sampled], fmt="none", ecolor=canvas.BLACK)

    largest = np.abs(values).max() or abs(base)
    before, after = (format_aligned_number(total, largest) for total in totals[[0, -1]])
    texts = [before, *format_estimates(values, stderr, signed=True), after]
    canvas.add_row_values(ax, texts, bold_rows=end_rows)
    return canvas.finalize_rows(ax, unit, notes)
