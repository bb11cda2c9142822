"""What all plots share: their axes, colours, labels, legends and footnotes."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from math import ceil
from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from whyso.data.arrays import Floats
from whyso.plots.ticks import set_number_ticks
from whyso.text.layout import FONT_SIZE, measure_width, wrap_text, wrap_text_evenly

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION = "#0072B2", "#D55E00"
PALETTE = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", VERMILION)
GREY, LIGHT_GREY, BLACK = "#8C939B", "#8C939B38", "#22272E"
DIVERGING_COLORMAP = LinearSegmentedColormap.from_list("signs", [BLUE, "#F4F4F4", VERMILION])

BASELINE_STYLE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 0.8}
NO_MATH: dict[str, Any] = {"parse_math": False, "usetex": False}  # else "$1 to $2" is a formula
ROTATED: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"}  # for slanted tick labels

_WIDTH_INCHES = 6.4
_ROW_INCHES = 0.34  # two lines of text
_NOTEBOOK_DPI = 144


class NotebookAxes(Axes):
    """Axes that display their figure when they end a notebook cell, without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        figure: Any = self.figure
        image = BytesIO()
        figure.savefig(image, format="png", dpi=_NOTEBOOK_DPI)
        return image.getvalue(), {"width": round(96 * figure.get_figwidth())}


def prepare_axes(ax: Axes | None, height: float, grid: Literal["x", "y"] | None = "y") -> Axes:
    """Return `ax` in whyso's style, or if it is None, new axes `height` inches tall."""
    if ax is None:
        figure = Figure((_WIDTH_INCHES, height), layout="constrained")
        ax = figure.add_subplot(axes_class=NotebookAxes)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(which="both", labelsize=FONT_SIZE, color=GREY)
    ax.tick_params(axis="y", length=0, left=False)
    ax.set_axisbelow(True)
    ax.grid(False)
    if grid:
        ax.grid(axis=grid, color=LIGHT_GREY, linewidth=0.6)
    return ax


def prepare_panels(
    ax: Axes | None, figure_size: tuple[float, float], panel_count: int, column_count: int
) -> list[Axes]:
    """Return a grid of panels: on a new figure, or in place of `ax`, which is then hidden."""
    shape = ceil(panel_count / column_count), column_count
    if ax is None:
        figure: Any = Figure(figure_size, layout="constrained")
        grid = figure.add_gridspec(*shape)
    elif (subplot_spec := ax.get_subplotspec()) is None:
        raise ValueError("`ax` must be a subplot, so that it can be divided into panels.")
    else:
        figure, grid = ax.figure, subplot_spec.subgridspec(*shape)
        ax.set_visible(False)
    panels = [figure.add_subplot(grid[k], axes_class=NotebookAxes) for k in range(panel_count)]
    return [prepare_axes(panel, 0) for panel in panels]


def prepare_rows(ax: Axes | None, labels: Sequence[str], extra_height: float = 0.0) -> Axes:
    """Return axes with a row for each label, from the top down. `extra_height` is in inches."""
    ax = prepare_axes(ax, 1.05 + extra_height + _ROW_INCHES * max(len(labels), 2), grid="x")
    line_count = max((label.count("\n") + 1 for label in labels), default=1)
    font_size = min(FONT_SIZE, _get_row_height(ax, len(labels)) / (1.15 * line_count))
    ax.set_yticks(range(len(labels)), labels, fontsize=font_size, linespacing=1.1, **NO_MATH)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def finalize_rows(ax: Axes, label: str, notes: Sequence[str], as_percent: bool = False) -> Axes:
    """Return `ax` with ticks and `label` on its x axis, and `notes` below them."""
    set_number_ticks(ax.xaxis, as_percent=as_percent)
    label_axis(ax.xaxis, label)
    add_footnote(ax, notes)
    return ax


def get_sign_colors(values: Floats) -> list[str]:
    return [VERMILION if value > 0 else BLUE for value in values]


def _get_row_height(ax: Axes, row_count: int) -> float:
    """Return a row's height in points. whyso sizes its own figures; the user's may be shorter."""
    if isinstance(ax, NotebookAxes):
        return 72 * _ROW_INCHES
    return 72 * ax.bbox.height / ax.figure.dpi / (row_count + 0.2)


def add_text(
    ax: Axes, text: str, anchor: Any, offset: Any, coordinates: Any = None, **style: Any
) -> None:
    """Draw plain `text` at `offset` points from `anchor`, which may lie outside the axes.

    By default the anchor's `coordinates` are a fraction of the axes in x, and data in y.
    """
    style |= {"textcoords": "offset points", "annotation_clip": False, **NO_MATH}
    ax.annotate(text, anchor, offset, coordinates or ax.get_yaxis_transform(), **style)


def add_row_values(ax: Axes, texts: Sequence[str], bold_rows: Sequence[int] = ()) -> None:
    """Write a text for each row to the right of the axes, where no bar can overlap it."""
    font_size = min(FONT_SIZE, _get_row_height(ax, len(texts)) / 1.15)
    for row, text in enumerate(texts):
        weight = "bold" if row in bold_rows else "normal"
        add_text(ax, text, (1, row), (6, 0), va="center", size=font_size, weight=weight)


def label_axis(axis: Any, text: str) -> None:
    axis.set_label_text(wrap_text_evenly(text, 34, max_lines=4), fontsize=FONT_SIZE, **NO_MATH)


def add_footnote(ax: Axes, notes: Sequence[str]) -> None:
    """Write `notes` in small type below the x axis's label, on at most two lines each."""
    if notes:
        text = "\n".join(wrap_text(note, 60) for note in notes)
        coordinates = ax.transAxes, ax.xaxis.label
        add_text(ax, text, (1, 0), (0, -5), coordinates, ha="right", va="top", size=8, alpha=0.75)


def add_legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Sequence[str],
    title: str = "",
    column_count: int | None = None,
) -> None:
    """Draw a legend above the axes, by default in as many columns as its longest label allows."""
    labels = [wrap_text(label, 44, max_lines=1) for label in labels]
    legend = ax.legend(
        handles,
        ["-"] * len(labels),  # matplotlib may skip a label that starts with an underscore
        title=wrap_text(title, 44, max_lines=1),
        title_fontsize=8.5,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=column_count or max(1, 52 // (max(map(measure_width, labels)) + 5)),
        frameon=False,
        fontsize=8.5,
        borderaxespad=0,
        handlelength=1.0,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **NO_MATH)
    legend.get_title().set(**NO_MATH)


def add_colorbar(ax: Axes, mappable: ScalarMappable, label: str) -> Any:
    """Draw a colour bar to the right of the axes and their row values, and return its y axis."""
    padding_inches = 0.65 if ax.texts else 0.1
    transform = ax.transAxes + ScaledTranslation(padding_inches, 0, ax.figure.dpi_scale_trans)
    inset = ax.inset_axes((1, 0.1, 0.03, 0.8), transform=transform)
    colorbar: Any = ax.figure.colorbar(mappable, cax=inset)
    colorbar.outline.set_visible(False)
    inset.tick_params(labelsize=8, length=0)
    colorbar.set_label(wrap_text_evenly(label, 26, max_lines=4), fontsize=8.5, **NO_MATH)
    return inset.yaxis


def draw_message(text: str, notes: Sequence[str] = (), ax: Axes | None = None) -> Axes:
    """Return blank axes with `text` and `notes` at their centre."""
    ax = prepare_axes(ax, 0.8 + 0.3 * len(notes))
    ax.set_axis_off()
    lines = "\n".join(wrap_text(line, 60) for line in (text, *notes))
    ax.text(0.5, 0.5, lines, ha="center", va="center", size=FONT_SIZE, **NO_MATH)
    return ax
