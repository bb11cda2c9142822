import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import FrozenInstanceError, replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from records import MARKUP_NAMES, create_mixed_frame, create_mixed_result, create_result
from scipy import sparse

from whyso.stats.bootstrap import Z_95

CLASSES = ("cat", "dog", "eel")
FRAME = pd.DataFrame(
    {"size": [1.0, 2, 3, 4], "town": ["a", "b", "a", None], "age": [9, 8, 7, 6]}, index=list("wxyz")
)


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def create_every_kind():
    values = create_result(
        FRAME, draw_normal(4, 3), stderr=np.full((4, 3), 0.1), note="it is a function"
    )
    classes = create_result(FRAME, draw_normal(4, 3, 3), classes=CLASSES, note="it is a function")
    pairs = create_result(FRAME, draw_normal(4, 3, 3), note="it is a function")
    class_pairs = create_result(
        FRAME, draw_normal(4, 3, 3, 3), classes=CLASSES, note="it is a function"
    )
    results = [values, values[0], classes, classes[0], pairs, class_pairs]
    return [*results, *(result.importance() for result in results)]


@pytest.mark.parametrize("result", create_every_kind())
def test_result_is_frozen_and_picklable_and_has_a_repr(result):
    with pytest.raises(FrozenInstanceError):
        result.unit = "other"
    with pytest.raises(ValueError, match="read-only"):
        result.values[0] = 1
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).to_frame(), result.to_frame())
    for text in (repr(result), result._repr_html_()):
        assert result.unit in text
        assert ("Exact" if result.exact else "standard error") in text
        assert "black box, because it is a function" in text


def test_repr_states_the_relative_error():
    result = create_result(FRAME, np.full((4, 3), 2.0), stderr=np.full((4, 3), 0.05))
    assert "standard error 2.5%" in repr(result)


def test_reprs_escape_markup_and_control_characters():
    frame = pd.DataFrame([["<b>\x1b[2J"] * len(MARKUP_NAMES)], columns=MARKUP_NAMES)
    result = create_result(frame, draw_normal(1, len(MARKUP_NAMES)), unit="<i>")
    for shown in (result, result.importance()):
        html = shown._repr_html_()
        assert "&lt;script&gt;" in html
        assert not any(tag in html for tag in ("<script>", "<b>", "<i>"))
        assert "größe Ωμέγα" in repr(shown)
        assert "\x1b" not in repr(shown)


def test_frame_keeps_the_input_index_and_column_names():
    values = draw_normal(4, 3)
    frame = create_result(FRAME, values).to_frame()
    pd.testing.assert_frame_equal(frame, pd.DataFrame(values, FRAME.index, FRAME.columns))
    frame.iloc[0, 0] = 99.0  # the frame is the user's to edit


def test_frame_has_separate_output_and_feature_levels():
    values = draw_normal(4, 3, 3)
    result = create_result(FRAME, values, classes=CLASSES)
    assert result.to_frame()["dog"].loc["y", "age"] == values[2, 2, 1]
    assert result.importance().to_frame()["importance"].loc["size", "eel"] == pytest.approx(
        np.abs(values[:, 0, 2]).mean()
    )
    assert create_result(FRAME, values).to_frame().loc[("x", "age"), "size"] == values[1, 2, 0]
    both = draw_normal(4, 3, 3, 3)
    frame = create_result(FRAME, both, classes=CLASSES).to_frame()
    assert frame["eel"].loc[("x", "size"), "town"] == both[1, 0, 1, 2]


@pytest.mark.parametrize(
    ("rows", "indices"),
    [(1, [1]), (-1, [3]), (slice(1, 3), [1, 2]), ([3, 0], [3, 0]), (FRAME["age"] < 8, [2, 3])],
)
def test_select_indexes_every_field_consistently(rows, indices):
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    result = create_result(
        FRAME,
        draw_normal(4, 3, 3),
        classes=CLASSES,
        stderr=draw_normal(4, 3, 3) ** 2,
        weights=weights,
    )
    part = result.select(rows, output="dog")
    assert_array_equal(part.values, result.values[indices, :, 1])
    assert_array_equal(part.stderr, result.stderr[indices, :, 1])
    assert_array_equal(part.probability, result.probability[indices, 1])
    assert_allclose(part.base + part.values.sum(axis=1), part.prediction)
    assert_allclose(part.weights, weights[indices] / weights[indices].sum())
    assert list(part.to_frame().index) == list(FRAME.index[indices])
    assert (part.unit, part.outputs) == ("score of dog", None)


def test_integer_classes_are_selected_by_label():
    result = create_result(FRAME, draw_normal(4, 3, 3), classes=(1, 2, 3))
    assert_array_equal(result.select(output=1).values, result.values[..., 0])
    with pytest.raises(ValueError, match="Choose from 1, 2, 3"):
        result.select(output=0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("size", "by position"),
        (4, "no row 4"),
        ([], "no rows"),
        (slice(9, None), "no rows"),
        ([True], "1 values for 4 rows"),
        ((FRAME["age"] < 8)[::-1], "row labels"),
    ],
)
def test_invalid_row_selection_raises_with_its_cause(rows, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        create_result(FRAME, draw_normal(4, 3))[rows]


def test_importance_is_the_mean_absolute_value_by_position_name_and_label():
    values = draw_normal(4, 3)
    importance = create_result(FRAME, values, labels={"age": "Age"}).importance()
    assert_allclose(np.asarray(importance), np.abs(values).mean(axis=0))
    assert importance.features == list(FRAME.columns)
    assert importance["age"] == importance["Age"] == importance.values[2]
    assert importance.exact and importance.stderr is None
    with pytest.raises(KeyError, match="Did you mean 'size'"):
        importance["sise"]


@pytest.mark.parametrize("by", ["feature", "level"])
def test_integer_weights_equal_repeated_rows(by):
    values, stderr, counts = (
        draw_normal(4, 3),
        draw_normal(4, 3, seed=1) ** 2,
        np.array([3, 1, 5, 2]),
    )
    rows = np.repeat(np.arange(4), counts)
    weighted = create_result(
        FRAME, values, stderr=stderr, weights=counts / counts.sum()
    ).importance(by)
    repeated = create_result(FRAME.iloc[rows], values[rows], stderr=stderr[rows]).importance(by)
    assert_allclose(weighted.values, repeated.values)
    assert_allclose(weighted.stderr, repeated.stderr)
    assert_array_equal(weighted.spread, repeated.spread)


def test_level_importance_is_the_scaled_difference_of_means():
    result, frame = create_mixed_result(), create_mixed_frame()
    importance, values = result.importance(by="level"), result.to_frame()
    for name in ("text", "flag", "maybe", "levels"):
        for level in [*frame[name].dropna().unique(), *([None] * frame[name].hasnans)]:
            has_level = (
                frame[name].isna() if level is None else (frame[name] == level).fillna(False)
            )
            difference = values[name][has_level].mean() - values[name][~has_level].mean()
            expected = 2 * has_level.mean() * (1 - has_level.mean()) * abs(difference)
            assert importance[name, level] == pytest.approx(expected)
    assert importance["number"] == pytest.approx(values["number"].abs().mean())


def test_levels_are_scored_for_each_output():
    result = create_result(
        FRAME, draw_normal(4, 3, 3), classes=CLASSES, stderr=draw_normal(4, 3, 3, seed=1) ** 2
    )
    together = result.importance("level").select(output="eel")
    alone = result.select(output="eel").importance("level")
    assert_allclose(together.to_frame(), alone.to_frame())


def test_pair_importance_sums_both_symmetric_entries():
    values = np.tile([[5.0, -1, 0], [-1, 5, 2], [0, 2, 5]], (4, 1, 1))
    importance = create_result(FRAME, values).importance()
    expected = {("size", "town"): 2, ("size", "age"): 0, ("town", "age"): 4}
    assert dict(zip(importance.features, importance.values, strict=True)) == expected


@pytest.mark.parametrize("by", ["feature", "level"])
@pytest.mark.parametrize(("distinct", "copies"), [(6, 1), (6, 50), (600, 1)])
def test_importance_stderr_has_nominal_coverage_and_is_tight(by, distinct, copies):
    # Features from pure noise, which |·| biases most, to values that dwarf their noise.
    magnitudes = np.array([0, 0.5, 1, 3, 100, 1])
    true_values = draw_normal(distinct, 6) * magnitudes
    stderr = np.random.default_rng(1).uniform(0.5, 1.5, true_values.shape)
    rows = np.tile(np.arange(distinct), copies)
    frame = pd.DataFrame(true_values[rows]).add_prefix("x").assign(x5=(rows % 3).astype(str))
    exact = create_result(frame, true_values[rows])
    expected = exact.importance(by).values
    errors, stated_errors = [], []
    for seed in range(2, 302):
        noisy = true_values + stderr * draw_normal(distinct, 6, seed=seed)
        importance = replace(exact, values=noisy[rows], stderr=stderr[rows]).importance(by)
        errors.append(importance.values - expected)
        stated_errors.append(importance.stderr)
    errors, stated_errors = np.abs(errors), np.array(stated_errors)
    assert (errors <= Z_95 * stated_errors).mean(axis=0).min() > 0.91
    assert (stated_errors.mean(axis=0) < 3.5 * np.sqrt((errors**2).mean(axis=0))).all()


def measure_peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_summaries_do_not_copy_a_large_result():
    values = np.ones((400, 90_000))
    result = replace(create_result(sparse.eye(400, 90_000).tocsr(), values[:1]), values=values)
    assert (
        measure_peak_bytes(lambda: (result.importance("level"), repr(result))) < values.nbytes / 4
    )


@pytest.fixture
def shap():
    matplotlib.use("agg")
    yield pytest.importorskip("shap")
    sys.modules["matplotlib.pyplot"].close("all")


def collect_plot_text(shap, plot, explanation):
    pyplot = sys.modules["matplotlib.pyplot"]
    pyplot.close("all")
    getattr(shap.plots, plot)(explanation, show=False)
    return " ".join(text.get_text() for text in pyplot.gcf().findobj(matplotlib.text.Text))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_multiclass", [False, True])
def test_shap_plots_show_categories_groups_and_outputs(shap, is_multiclass):
    frame = create_mixed_frame(60)[["number", "nullable", "maybe", "date", "tiny", "tail"]]
    frame = frame.assign(town=["north", "south", None] * 20)
    values = draw_normal(60, 6, 3) if is_multiclass else draw_normal(60, 6)
    result = create_result(
        frame, values, groups={"both": ["tiny", "tail"]}, classes=CLASSES if is_multiclass else None
    )
    explanation = result.to_shap()
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), result.prediction)
    if is_multiclass:
        explanation = explanation[:, :, "dog"]
        assert_array_equal(explanation.values, result.to_shap("dog").values)
    assert "both" in collect_plot_text(shap, "bar", explanation)
    assert "town" in collect_plot_text(shap, "beeswarm", explanation)
    assert "south = town" in collect_plot_text(shap, "waterfall", explanation[1])
    assert "north" in collect_plot_text(shap, "scatter", explanation[:, "town"])
    for name in ("nullable", "date", "both"):
        assert name in collect_plot_text(shap, "scatter", explanation[:, name])


def test_to_shap_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ModuleNotFoundError, match="pip install shap"):
        create_result(FRAME, draw_normal(4, 3)).to_shap()


def test_plotting_imports_are_lazy_and_exclude_pyplot():
    code = """
import sys, numpy as np, whyso
result = whyso.Explainer(lambda x: x[:, 0] * x[:, 1], np.eye(3)).shap()
repr(result), result.importance().to_frame()
assert not {"matplotlib", "jinja2", "shap"} & set(sys.modules)
result.plot(kind="beeswarm")._repr_png_()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
