"""A numeric or date column on the x axis, with strips for its missing and special values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.plots import canvas, ticks
from whyso.text.format import format_value
from whyso.text.layout import shorten_text, wrap_text

_STRIP_WIDTH = 0.3  # as a fraction of the axis, with the padding before the strip
_MAX_STRIPS_WIDTH = 0.7  # for all strips together
_MAX_HORIZONTAL_LABEL = 7  # characters
_MAX_WORD_LENGTH = 12  # of a single strip's label, above which a word is split


def set_column_axis(ax: Axes, column: Column, x: Floats) -> None:
    """Set the scale, limits, ticks and label of the x axis, for the finite coordinates `x`."""
    low, high = (x.min(), x.max()) if len(x) else (0.0, 0.0)
    threshold = _find_symlog_threshold(x) if column.kind == "number" else None
    if threshold:
        ax.set_xscale("symlog", linthresh=threshold, linscale=0.5)
    transform = ax.xaxis.get_transform()
    ends = transform.transform(np.array([low, high]))
    margin = 0.04 * (ends[1] - ends[0]) or max(1.0, 1e-6 * abs(low))
    limits = tuple(transform.inverted().transform(ends + np.array([-margin, margin])))
    ax.set_xlim(*limits)
    if not len(x):
        ax.set_xticks([])
    elif low == high:
        is_date = column.kind == "date"
        value = pd.Timestamp(dates.num2date(low)).tz_localize(None) if is_date else float(low)
        ax.set_xticks([low], [format_value(value)])
    elif column.kind == "number" and len(np.unique(x)) == 2:
        ax.set_xticks([low, high], [format_value(float(value)) for value in (low, high)])
    elif column.kind == "date":
        ticks.set_date_ticks(ax.xaxis, limits)
    else:
        ticks.set_number_ticks(ax.xaxis, limits, integer=bool(np.all(x == np.round(x))))
    canvas.label_axis(ax.xaxis, f"{column.name}{' (log scale)' if threshold else ''}")


def _find_symlog_threshold(x: Floats) -> float | None:
    """Return a symlog scale's `linthresh` if `x` has a heavy tail, and else None."""
    magnitudes = np.abs(x[x != 0])
    if len(magnitudes) < 10:
        return None
    low, median, high = np.quantile(magnitudes, [0.02, 0.5, 0.8])
    if magnitudes.max() < 5 * high or magnitudes.max() < 12 * median:
        return None
    return 10.0 ** math.floor(math.log10(low))


def add_strips(ax: Axes, names: Sequence[str]) -> list[Callable[[Any], Floats]]:
    """Extend the x axis with a shaded strip for each of `names`.

    Return a function for each strip, which maps offsets within ±0.6 to x coordinates in it.
    """
    if not names:
        return []
    transform = ax.xaxis.get_transform()
    start, end = transform.transform(np.array(ax.get_xlim()))
    width = min(_STRIP_WIDTH, _MAX_STRIPS_WIDTH / len(names)) * (end - start)

    def to_coordinates(strip_index: int, offsets: Any) -> Floats:
        steps = strip_index + 0.7 + 0.5 * np.atleast_1d(offsets)
        return np.asarray(transform.inverted().transform(end + width * steps))

    strips = [partial(to_coordinates, index) for index in range(len(names))]
    for strip in strips:
        ax.axvspan(*strip([-0.6, 0.6]), color=canvas.LIGHT_GREY, linewidth=0, zorder=0)
    style, labels = dict(canvas.NO_MATH), [shorten_text(name, 24) for name in names]
    if len(names) == 1:
        longest_word = max(map(len, names[0].split()), default=0)
        line_width = int(np.clip(longest_word, _MAX_HORIZONTAL_LABEL + 2, _MAX_WORD_LENGTH))
        labels = [wrap_text(names[0], line_width, max_lines=3)]
    elif len(names) > 3 or max(map(len, names)) > _MAX_HORIZONTAL_LABEL:
        style.update(canvas.ROTATED, rotation=45, size=8)
    ax.set_xticks([strip(0.0)[0] for strip in strips], labels, minor=True, **style)
    ax.set_xlim(right=strips[-1](0.6)[0])
    return list(strips)
