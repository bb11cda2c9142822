import numpy as np
import pandas as pd
import pytest
from plot_assertions import assert_valid_layout

from whyso.data.table import Column
from whyso.plots.canvas import prepare_axes
from whyso.plots.column_axis import add_strips, set_column_axis
from whyso.plots.points import to_coordinates
from whyso.plots.ticks import set_number_ticks

pytestmark = pytest.mark.filterwarnings("error")


def create_column_axes(values):
    values = np.asarray(values)
    column = Column("x", "date" if values.dtype.kind == "M" else "number", values)
    ax = prepare_axes(None, 2)
    set_column_axis(ax, column, to_coordinates(column))
    return ax


def get_tick_labels(ax):
    ax.figure.draw_without_rendering()
    return [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ([1990, 2000], ["1990", "2000"]),
        ([0, 5e3, 1e4], ["0", "5k", "10k"]),
        ([-5e8, 1.5e9], ["−500M", "1.5B"]),
        ([-93.675, -93.65], ["−93.675", "−93.65"]),
        ([-0.1, 1e-17, 0.1 + 0.2], ["−0.1", "0", "0.3"]),
        ([0, 2e-10], ["0", "2e-10"]),
        ([1e6, 1e6 + 0.2], ["1000000", "1000000.2"]),
    ],
)
def test_tick_labels_are_complete_values(ticks, expected):
    ax = prepare_axes(None, 2)
    ax.set_xlim(ticks[0], ticks[-1])
    set_number_ticks(ax.xaxis)
    assert ax.xaxis.get_major_formatter().format_ticks(ticks) == expected


@pytest.mark.parametrize("inches", [2.7, 6.4])
@pytest.mark.parametrize("bounds", [(1e6, 1e6 + 1), (0, 1e-9), (-0.03, 0.04), (0, 3e17)], ids=str)
def test_long_labels_do_not_overlap_and_equal_their_ticks(bounds, inches):
    ax = create_column_axes(np.linspace(*bounds, 7))
    ax.figure.set_figwidth(inches)
    values = [float(label.replace("−", "-")) for label in get_tick_labels(ax)]
    assert len(values) >= 2
    assert values == pytest.approx(ax.get_xticks(), rel=1e-12, abs=1e-12 * np.ptp(bounds))
    assert_valid_layout(ax)


@pytest.mark.parametrize("duration", ["0s", "40s", "30h", "25D", "900D", "20000D"])
def test_date_labels_equal_their_ticks(duration):
    start = pd.Timestamp("2020-03-05")
    ax = create_column_axes(pd.DatetimeIndex([start, start + pd.Timedelta(duration)]))
    labels = [" ".join(reversed(label.splitlines())) for label in get_tick_labels(ax)]
    days = (pd.to_datetime(labels) - pd.Timestamp(0)) / pd.Timedelta("1D")
    assert labels and list(days) == pytest.approx(ax.get_xticks(), abs=1e-8)
    assert_valid_layout(ax)


def test_no_tick_lies_in_the_strip_of_missing_values():
    ax = create_column_axes(np.linspace(0, 100, 9))
    (strip,) = add_strips(ax, ["missing"])
    assert get_tick_labels(ax)[-1] == "100" and strip(-0.6) > 100
