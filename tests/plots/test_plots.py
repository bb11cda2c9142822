import pickle
from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from plot_assertions import LONG_NAMES, assert_valid_layout, get_plot_text
from records import MARKUP_NAMES, create_mixed_frame, create_mixed_result, create_result
from scipy import sparse

from whyso.plots.points import MAX_POINTS
from whyso.text.layout import format_estimates

pytestmark = pytest.mark.filterwarnings("error")

MIXED = create_mixed_result()

CLASSES = ("cat", "dog", "eel")


def sample_normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def get_row_labels(ax):
    return [label.get_text().replace("\n", " ") for label in ax.get_yticklabels()]


def get_points(ax):
    return next(c for c in ax.collections if isinstance(c, PathCollection)).get_offsets()


def generate_plots(names, unit):
    frame = pd.DataFrame(sample_normal(40, 5) * 1e5, columns=names)
    frame[names[1]] = np.resize(names, 40)
    values = create_result(
        frame, sample_normal(40, 5) * 1e5, unit=unit, stderr=np.full((40, 5), 3e3)
    )
    classes = create_result(frame, sample_normal(40, 5, 5), classes=tuple(names), unit=unit)
    pairs = create_result(frame, sample_normal(40, 5, 5), unit=unit)
    yield values.plot()
    yield values[0].plot()
    yield values.plot(kind="beeswarm")
    yield values.plot(feature=names[0], by=names[1])
    yield values.plot(feature=names[1], by=names[0])
    yield classes.plot()
    yield pairs.plot()


@pytest.mark.parametrize(("names", "inches"), [(MARKUP_NAMES, 6.4), (LONG_NAMES, 5.2)])
def test_special_names_are_escaped_without_clipping_or_overlap(names, inches):
    for ax in generate_plots(names, "log-odds of $5 to $6^{"):
        ax.figure.set_figwidth(inches)
        assert_valid_layout(ax)
        assert "$5 to $6^{" in " ".join(
            text.get_text().replace("\n", " ") for text in ax.figure.findobj(matplotlib.text.Text)
        )


def test_long_names_that_differ_at_the_end_stay_distinct():
    assert (
        len(
            set(
                get_row_labels(
                    create_result(
                        pd.DataFrame(sample_normal(3, 5), columns=LONG_NAMES), sample_normal(3, 5)
                    ).plot()
                )
            )
        )
        == 5
    )


@pytest.mark.parametrize("feature", MIXED.features)
def test_dependence_plot_shows_every_row_for_every_column_type(feature):
    ax = MIXED.plot(feature=feature, by=feature)
    x, y = get_points(ax).T
    (left, right), (bottom, top) = ax.get_xlim(), sorted(ax.get_ylim())
    assert np.sum((left <= x) & (x <= right) & (bottom <= y) & (y <= top)) == len(MIXED)
    assert sorted(MIXED.to_frame()[feature]) in (sorted(x), sorted(y))
    ticks = [*ax.get_xticklabels(minor=True), *ax.get_yticklabels()]
    assert ("missing" in [tick.get_text() for tick in ticks]) == create_mixed_frame()[
        feature
    ].hasnans
    assert_valid_layout(ax)


def test_rendered_figure_is_not_blank_and_rcparams_are_unchanged():
    before = dict(matplotlib.rcParams.copy())
    for ax in (MIXED.plot(), MIXED[0].plot()):
        saved = BytesIO()
        pickle.loads(pickle.dumps(ax)).figure.savefig(saved)
        for image in (saved.getvalue(), ax._repr_png_()[0]):
            assert (imread(BytesIO(image))[..., :3].min(axis=2) < 0.7).mean() > 0.03
    assert dict(matplotlib.rcParams.copy()) == before


def test_a_notebook_shows_the_axes_as_an_image():
    formatters = pytest.importorskip("IPython.core.formatters")
    shown, _ = formatters.DisplayFormatter().format(MIXED[0].plot())
    assert "image/png" in shown


@pytest.mark.parametrize("kind", ["importance", "beeswarm", "dependence"])
def test_plots_use_the_axes_they_are_given_and_no_others(kind):
    given, other = Figure((12, 3), layout="constrained").subplots(1, 2)
    assert MIXED.plot(given, kind=kind) is given
    assert given.has_data() and not other.has_data()
    assert_valid_layout(given)


def test_importance_bars_are_the_largest_means_in_order():
    means = MIXED.to_frame().abs().mean().nlargest(4)
    ax = MIXED.plot(top=4)
    assert get_row_labels(ax) == list(means.index)
    assert_allclose([bar.get_width() for bar in ax.patches], means)
    assert "The top 4 of 13 features" in get_plot_text(ax)


def test_a_waterfall_runs_from_the_base_to_the_prediction():
    row = pd.DataFrame({"a": [1.5], "b": ["x"], "c": [None], "d": [4], "e": [5]})
    ends = {"base_probability": 0.25, "probability": np.array([0.9])}
    result = create_result(
        row, [[1, -4, 2, 0.25, 0.5]], base=10, stderr=np.full((1, 5), 0.1), **ends
    )
    ax = result.plot(top=3)
    steps = ["b = x", "c = missing", "a = 1.5", "2 other features"]
    assert get_row_labels(ax) == ["Baseline (25%)", *steps, "Prediction (90%)"]
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert bars == [(10, -4), (6, 2), (8, 1), (9, 0.75)]
    whiskers = ax.containers[-1].lines[2][0].get_segments()
    assert_allclose([line[:, 0] for line in whiskers], [[5.8, 6.2], [7.8, 8.2], [8.8, 9.2]])
    assert {"−4.0 ± 0.1", "+0.75 ± ?"} < {text.get_text() for text in ax.texts}


@pytest.mark.parametrize(("total", "shown"), [(1e-17, "0%"), (-1e-17, "0%"), (1e-6, "<0.1%")])
def test_rounding_errors_do_not_change_a_probability_label(total, shown):
    result = create_result(np.eye(1), [[-0.5]], probability=np.array([total]))
    assert get_row_labels(result.plot())[-1] == f"Prediction ({shown})"


def test_a_waterfall_never_names_a_feature_that_contributes_nothing():
    row = pd.DataFrame({"id": ["secret"], "a": [1]})
    assert get_row_labels(create_result(row, [[0, 1]]).plot())[1:-1] == ["a = 1", "1 other feature"]
    assert get_row_labels(create_result(row, [[0, 0]]).plot())[1:-1] == ["2 other features"]


def test_classes_are_never_drawn_as_interactions():
    # As many classes as features: the shape alone cannot tell the two apart.
    values = sample_normal(30, 3, 3) * [1, 1, 5]
    result = create_result(
        pd.DataFrame(sample_normal(30, 3), columns=list("abc")), values, classes=CLASSES
    )
    ax = result.plot()
    assert not ax.findobj(QuadMesh)
    assert tuple(text.get_text() for text in ax.get_legend().get_texts()) == CLASSES
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(np.abs(values).mean(0).sum())
    for row in range(3):
        predicted = CLASSES[result.probability[row].argmax()]
        assert result.plot(row=row).get_xlabel() == f"score of {predicted}"
    assert result.plot(row=0, output="dog").get_xlabel() == "score of dog"
    swarm = result.plot(kind="beeswarm")
    assert_allclose(np.sort(get_points(swarm)[:, 0]), np.sort(values[..., 2], axis=None))
    assert "score of eel" in get_plot_text(swarm)


def test_targets_in_different_units_count_equally():
    values = np.array([[[3e6, 0.0], [1e6, 2.0]]] * 2)
    ax = create_result(np.eye(2), values, outputs=("price", "rooms")).plot()
    assert get_row_labels(ax) == ["x1", "x0"]
    assert_allclose([bar.get_width() for bar in ax.patches], [0.125, 0.375, 0.5, 0])


def test_classes_beyond_the_palette_are_pooled():
    ax = create_result(np.eye(4), sample_normal(4, 4, 30), classes=tuple(range(30))).plot()
    assert ax.get_legend().get_texts()[-1].get_text() == "25 others"


def test_heat_map_sums_both_entries_of_each_pair():
    interactions = np.array([[9.0, -1, 0], [-1, 9, 3], [0, 3, 9]])
    result = create_result(np.eye(3), [interactions, -2 * interactions, 0 * interactions])
    for ax, expected in ((result.plot(), [6, 2, 0]), (result.plot(row=0), [6, -2, 0])):
        assert get_row_labels(ax) == ["x2", "x0"]
        assert [label.get_text() for label in ax.get_xticklabels()] == ["x1", "x2"]
        assert_allclose(ax.collections[0].get_array().compressed(), expected)


def test_levels_are_ranked_by_their_means_and_rare_ones_can_be_pooled():
    means = MIXED.to_frame()["levels"].groupby(create_mixed_frame()["levels"], observed=True).mean()
    ax = MIXED.plot(feature="levels")
    assert get_row_labels(ax) == list(means.sort_values(ascending=False).index)
    assert_allclose(ax.lines[-1].get_xdata(), means.sort_values(ascending=False))
    assert get_row_labels(MIXED.plot(feature="levels", top=10))[-1] == "36 other levels"


def test_a_rare_level_with_large_contributions_is_not_pooled():
    frame = pd.DataFrame({"town": [*"abcde" * 20, "rare"]})
    ax = create_result(frame, [[0.01]] * 100 + [[5.0]]).plot(feature="town", top=3)
    assert get_row_labels(ax) == ["rare", "a", "4 other levels"]


def test_only_a_heavy_tail_gets_a_log_scale():
    scales = {name: MIXED.plot(feature=name).get_xscale() for name in ("tail", "number", "narrow")}
    assert scales == {"tail": "symlog", "number": "linear", "narrow": "linear"}


def test_line_is_a_weighted_mean_and_zero_weight_rows_are_omitted():
    weights = np.array([0.1, 0.3, 0.6, 0.0])
    result = create_result(
        np.array([[0.0], [0], [1], [50]]), [[4], [8], [1], [99]], weights=weights
    )
    ax = result.plot(kind="dependence")
    assert_allclose(ax.lines[-1].get_xydata(), [[0, 7], [1, 1]])
    assert sorted(get_points(ax)[:, 1]) == [1, 4, 8]


def test_group_is_drawn_against_its_most_correlated_column():
    frame = pd.DataFrame(sample_normal(200, 3), columns=["noise", "signal", "other"])
    result = create_result(frame, frame[["signal", "other"]], groups={"both": ["noise", "signal"]})
    assert result.plot(feature="both").get_xlabel() == "signal"
    assert result.plot(feature="noise").get_xlabel() == "noise"


@pytest.mark.parametrize("kind", ["beeswarm", "dependence"])
def test_many_rows_are_sampled_deterministically_with_a_note(kind):
    result = create_result(sample_normal(200_000, 1), sample_normal(200_000, 1))
    first, second = result.plot(kind=kind), result.plot(kind=kind)
    assert len(get_points(first)) == MAX_POINTS
    assert_array_equal(get_points(first), get_points(second))
    assert "3,000 of the 200,000 rows" in get_plot_text(first)


def test_features_beyond_top_are_pooled():
    result = create_result(sparse.eye(5, 90_000).tocsr(), sample_normal(5, 90_000))
    assert get_row_labels(result[0].plot())[-2] == "89,990 other features"
    assert len(get_row_labels(result.plot(kind="beeswarm"))) == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "Choose from 'importance'"),
        ({"kind": "waterfall"}, "Pass its position as `row`"),
        ({"kind": "beeswarm", "feature": "flag"}, "`feature` does not apply"),
        ({"feature": "numbr"}, "Did you mean 'number'"),
        ({"top": 0}, "`top` is 0"),
        ({"output": "dog"}, "only one output"),
        ({"ax": "beeswarm"}, "kind="),
    ],
)
def test_invalid_options_raise_with_the_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MIXED.plot(**options)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.12345, 0.023, "+0.12 ± 0.02"),
        (0.12345, 0.096, "+0.1 ± 0.1"),
        (-1.23456, 0.0004, "−1.2346 ± 0.0004"),
        (12345.6, 230.0, "+12,300 ± 200"),
        (-0.004, 0.1, "0.0 ± 0.1"),
        (3.217e-7, 2.1e-8, "+3.2e-07 ± 2e-08"),
        (0.5, 1e-12, "+0.5 ± 1e-12"),
    ],
)
def test_estimate_is_rounded_to_the_first_digit_of_its_stderr(value, error, text):
    assert format_estimates(np.array([value]), np.array([error]), signed=True) == [text]
