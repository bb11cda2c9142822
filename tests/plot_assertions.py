"""Assertions on the layout and the text of a plot."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

LONG_NAMES = [f"a_very_long_name_for_the_customer's_total_balance_in_month_{k}" for k in range(5)]


def get_text_boxes(ax):
    """Render the figure, and return the bounding box of each text that is drawn."""
    canvas, drawn = FigureCanvasAgg(ax.figure), {}
    with patch.object(Text, "draw", lambda text, _: drawn.setdefault(text)):  # glyphs are slow
        canvas.draw()
    ax.figure.set_layout_engine("none")
    texts = [text for text in drawn if text.get_visible() and text.get_text()]
    return {text: text.get_window_extent(canvas.get_renderer()) for text in texts}


def get_plot_text(ax):
    """Return all the text that is drawn on the figure, on one line."""
    return " ".join(text.get_text().replace("\n", " ") for text in get_text_boxes(ax))


def assert_valid_layout(ax):
    """Assert that no text is clipped by the figure, and that no two texts overlap."""
    boxes = get_text_boxes(ax)
    figure_box = ax.figure.bbox.padded(1)
    assert len(boxes) > 2
    for text, box in boxes.items():
        assert figure_box.contains(*box.min) and figure_box.contains(*box.max), f"{text} is clipped"
    axis_aligned = [text for text in boxes if text.get_rotation() % 90 == 0]
    for a, b in combinations(axis_aligned, 2):
        assert not boxes[a].padded(-1).overlaps(boxes[b].padded(-1)), f"{a} overlaps {b}"
