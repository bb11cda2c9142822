"""Tick locators and formatters for numbers, percentages and dates."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib import dates, ticker

from whyso.text.format import format_number
from whyso.text.layout import FONT_SIZE

Bounds = tuple[float, float]
_UNBOUNDED = (-math.inf, math.inf)
_SUFFIXES = {1: "k", 2: "M", 3: "B", 4: "T"}  # by power of 1,000
# By the smallest unit in which ticks differ, from years to seconds.
_DATE_FORMATS = ["%Y", "%Y-%m", "%Y-%m-%d", *["%H:%M\n%Y-%m-%d"] * 2, "%H:%M:%S\n%Y-%m-%d"]


def set_number_ticks(
    axis: Any, bounds: Bounds = _UNBOUNDED, *, integer: bool = False, as_percent: bool = False
) -> None:
    """Put ticks at round numbers within `bounds`, or at powers of ten on a symlog axis."""
    options: dict[str, Any] = {"integer": integer, "min_n_ticks": 1 if integer else 4}
    locator: ticker.Locator = ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], **options)
    if axis.get_scale() == "symlog":
        locator = ticker.SymmetricalLogLocator(axis.get_transform())
    axis.set_major_locator(_VisibleLocator(locator, bounds))
    axis.set_major_formatter(partial(_format_tick, axis, as_percent))
    axis.set_minor_locator(ticker.NullLocator())


def set_date_ticks(axis: Any, bounds: Bounds = _UNBOUNDED) -> None:
    """Put ticks at round dates within `bounds`, each labelled with its year."""
    locator = dates.AutoDateLocator(minticks=3, maxticks=9)
    formats = {"formats": _DATE_FORMATS, "zero_formats": _DATE_FORMATS, "show_offset": False}
    axis.set_major_locator(_VisibleLocator(locator, bounds))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, **formats))


def _format_tick(axis: Any, as_percent: bool, value: float, _index: int | None) -> str:
    """Return a tick's complete value, such as "250k": readers overlook an axis offset or factor."""
    low, high = sorted(axis.get_view_interval())
    value = value if abs(value) > 1e-14 * (high - low) else 0.0  # a rounding error at zero
    if as_percent:
        return f"{format_number(100 * value, 12)}%"
    is_wide = 1e4 <= max(-low, high) < 1e3 * (high - low)
    power = math.floor(math.log10(abs(value)) / 3) if is_wide and value else 0
    if power in _SUFFIXES:
        return format_number(value / 1000**power, 12) + _SUFFIXES[power]
    return format_number(value, 14).replace(",", "")  # most four-digit ticks are years


class _VisibleLocator(ticker.Locator):
    """The ticks of a matplotlib locator within `bounds`, thinned until their labels fit.

    matplotlib assumes that a label is at most three times as wide as it is tall.
    """

    axis: Any

    def __init__(self, locator: ticker.Locator, bounds: Bounds) -> None:
        self._locator, self._bounds = locator, bounds

    def __call__(self) -> Any:
        self._locator.set_axis(self.axis)
        low, high = np.clip(sorted(self.axis.get_view_interval()), *self._bounds)
        ticks = np.array([tick for tick in self._locator() if low <= tick <= high])
        if len(ticks) < 2:
            return ticks
        is_vertical = self.axis.axis_name == "y"
        lines = "\n".join(self.axis.get_major_formatter().format_ticks(ticks)).splitlines()
        ems = 1.5 * len(lines) / len(ticks) if is_vertical else 0.64 * max(map(len, lines)) + 0.8
        pixels = self.axis.axes.transData.transform(np.column_stack([ticks, ticks]))
        spacing = np.abs(np.diff(pixels[:, int(is_vertical)])).min() * 72 / self.axis.figure.dpi
        stride = math.ceil(ems * FONT_SIZE / max(spacing, 1.0))
        return ticks[np.abs(ticks).argmin() % stride :: stride]  # keeps the tick nearest to zero
