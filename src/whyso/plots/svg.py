"""Rendering a plot as SVG, for a page that has many.

matplotlib's constrained layout measures every artist twice, and its labels measure the ticks again
on each use. A plot with one subplot is laid out here instead, from one measurement of its text.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache
from io import StringIO
from threading import Lock
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox, ScaledTranslation

from whyso.runtime.garbage import defer_garbage_collection

_POINTS_PER_INCH = 72
_IMAGE_DPI = 170  # of points that are too many to draw as shapes
_PADDING = 3.0  # points, around the figure
_TICK_OVERHANG = 12.0  # points, that are kept free for the labels at the ends of the x axis
_MIN_AXES_FRACTION = 0.15  # of the figure's width and height
_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts, which cover every script
    "svg.hashsalt": "whyso",  # the same page on every run
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}
_STYLE_LOCK = Lock()  # matplotlib reads these from global settings alone
_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])  # None omits each


def render_svg(plot: Callable[[], Axes], width: float) -> str:
    """Return the SVG of the figure that `plot` draws, `width` inches wide, in the default style."""
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        with defer_garbage_collection():
            return _draw_figure(plot(), width)


def _draw_figure(ax: Axes, width: float) -> str:
    figure: Any = ax.figure
    FigureCanvasSVG(figure)
    height, output = figure.get_figheight(), StringIO()
    figure.set_figwidth(width)
    figure.set_dpi(_POINTS_PER_INCH)
    size = _POINTS_PER_INCH * width, _POINTS_PER_INCH * height
    vectors = _Renderer(*size, output, image_dpi=_IMAGE_DPI, metadata=_METADATA)
    renderer: Any = MixedModeRenderer(figure, width, height, _IMAGE_DPI, vectors)
    if _has_plain_layout(ax):
        _fit_axes(ax, renderer)
    figure.draw(renderer)
    renderer.finalize()
    return output.getvalue()


class _Renderer(RendererSVG):
    """Shares its measurements of text between figures, which repeat most of their labels."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _measure_text(s, prop.copy(), ismath)


@lru_cache(maxsize=2048)
def _measure_text(text: str, font: FontProperties, is_math: Any) -> Any:
    return text_to_path.get_text_width_height_descent(text, font, is_math)


def _has_plain_layout(ax: Axes) -> bool:
    """Return whether `ax` is its figure's only subplot, with its labels at the left and bottom."""
    figure: Any = ax.figure
    positions = ax.xaxis.get_label_position(), ax.yaxis.get_label_position()
    titles = ax.get_title("left"), ax.get_title("center"), ax.get_title("right")
    has_titles = figure.texts or figure.legends or any(titles)
    is_plain = ax.axison and ax.get_aspect() == "auto" and positions == ("bottom", "left")
    return bool(figure.axes == [ax] and is_plain and not has_titles)


def _fit_axes(ax: Axes, renderer: Any) -> None:
    """Size `ax` so that its text fills the figure, unless that would leave it too little room."""
    figure: Any = ax.figure
    inner, outer = ax.bbox.frozen(), figure.bbox
    boxes = [inner.padded(_TICK_OVERHANG, 0)]
    boxes += [_pin_label(ax, axis, renderer) for axis in (ax.xaxis, ax.yaxis)]
    artists = [*ax.texts, *ax.child_axes, *filter(None, [ax.get_legend()])]
    boxes += filter(None, (artist.get_tightbbox(renderer) for artist in artists))
    margins = inner.get_points() - Bbox.union(boxes).padded(_PADDING).get_points()
    position = Bbox(outer.get_points() + margins).transformed(figure.transFigure.inverted())
    if min(position.size) >= _MIN_AXES_FRACTION:
        figure.set_layout_engine("none")
        ax.set_position(position)


def _pin_label(ax: Axes, axis: Any, renderer: Any) -> Bbox:
    """Fix an axis's label beyond its tick labels, and return their extent, with that of `ax`."""
    along, across = (0, 1) if axis is ax.xaxis else (1, 0)
    low, high = sorted(axis.get_view_interval())
    boxes = [
        label.get_window_extent(renderer)
        for label in axis.get_ticklabels(which="both")
        if label.get_text() and low <= label.get_position()[along] <= high
    ]
    corners = Bbox.union([ax.bbox, *boxes]).get_points().copy()
    anchor, offset = np.zeros(2), np.zeros(2)
    anchor[along], offset[across] = 0.5, corners[0, across] - ax.bbox.p0[across] - axis.labelpad
    x_inches, y_inches = offset / _POINTS_PER_INCH
    shift = ScaledTranslation(x_inches, y_inches, ax.figure.dpi_scale_trans)
    axis.set_label_coords(*anchor, ax.transAxes + shift)
    if axis.label.get_text():  # only its thickness counts, since no margin would fit its length
        corners[0, across] = axis.label.get_window_extent(renderer).p0[across]
    return Bbox(corners)
