import pickle

import numpy as np
import pandas as pd
import pytest
from local_cases import create_route_explainers
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plot_assertions import LONG_NAMES, assert_valid_layout, get_plot_text
from records import MARKUP_NAMES
from sklearn.linear_model import LinearRegression

import whyso

pytestmark = pytest.mark.filterwarnings("error")


def generate_results(explainer, table):
    yield explainer.lime(table[:1], samples=400)
    yield explainer.lime(table[:3], samples=400)
    yield explainer.lime(table[:1], samples=400, surrogate="tree")
    yield explainer.surrogate()
    yield explainer.segments(count=4)


@pytest.mark.parametrize("names", [MARKUP_NAMES, LONG_NAMES])
def test_special_names_are_escaped_without_clipping_or_overlap(names):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 5)) * 1e5, columns=names)
    explainer = whyso.Explainer(LinearRegression().fit(table, table.sum(axis=1)), table)
    for result in generate_results(explainer, table):
        assert_valid_layout(result.plot())
        assert "<script" not in result._repr_html_()


def test_a_pickled_result_draws_the_chosen_class_on_the_users_axes():
    table, explainer, _ = create_route_explainers("classes")
    for result in generate_results(explainer, table):
        copy, ax = pickle.loads(pickle.dumps(result)), Figure().add_subplot()
        assert copy.plot(ax, output=2) is ax
        assert "probability of class 2" in get_plot_text(ax)
        assert repr(copy) == repr(result) and copy.to_frame().equals(result.to_frame())


def test_a_lime_plot_shows_the_rows_values_the_width_and_the_fidelity():
    table, explainer, _ = create_route_explainers("regression")
    result = explainer.lime(table[:3], width=0.25, samples=400)
    ax, values = result.plot(row=1), result.values[1]
    expected = sorted(values[values != 0], key=abs, reverse=True)
    assert_allclose([bar.get_width() for bar in ax.patches], expected)
    text = get_plot_text(ax)
    assert (
        "Width 0.25: 400 neighbours change 20%" in text and f"R² {result.fidelity[1]:.2f}" in text
    )


def test_a_surrogates_bars_end_at_its_leaves_values():
    result = create_route_explainers("regression")[1].surrogate()
    assert_allclose([bar.get_x() + bar.get_width() for bar in result.plot().patches], result.values)
