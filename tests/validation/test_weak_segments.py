"""Weak segments and calibration tests on simulated outcomes, whose true means are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from whyso.models.building import build_context
from whyso.validation.performance.calibration import assess_calibration
from whyso.validation.performance.outputs import Orientation
from whyso.validation.performance.segments import find_weak_segments

PREDICTIONS = {"classification": expit, "count": np.exp, "regression": np.asarray}


def create_context(task, distort, seed=0, row_count=4000):
    """Return the context of a model whose score is `a − 1`, where the truth is `distort` of it."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    rows["region"] = rng.choice(list("NSEW"), row_count)
    rows["customer_id"] = np.arange(row_count)
    is_north = (rows["region"] == "N").to_numpy()
    means = PREDICTIONS[task](distort(rows["a"].to_numpy() - 1, is_north))
    if task == "regression":  # noisier in the north, which is no fault
        target = means + rng.normal(size=row_count) * (1 + 2 * is_north)
    else:
        target = rng.poisson(means) if task == "count" else (rng.random(row_count) < means) * 1
    return build_context(lambda X: PREDICTIONS[task](X["a"] - 1), rows, target, task=task)


@pytest.mark.parametrize("task", PREDICTIONS)
def test_a_true_model_has_no_weak_segment_or_band(task):
    for seed in range(3):
        context = create_context(task, lambda score, _: score, seed)
        assert find_weak_segments(context) == []
        assert not assess_calibration(context).bands["is_error"].any()


@pytest.mark.parametrize("task", PREDICTIONS)
def test_a_shifted_segment_is_named(task):
    context = create_context(task, lambda score, is_north: score + 1.5 * is_north)
    segment = find_weak_segments(context)[0]
    assert (segment.rule, segment.problem) == ("region is N", "too_low")
    is_north = context.reference.to_pandas()["region"] == "N"
    assert segment.observed == pytest.approx(context.target[is_north].mean().item())
    assert segment.row_count == is_north.sum()


def test_the_other_class_has_the_opposite_problem():
    context = create_context("classification", lambda score, is_north: score + 1.5 * is_north)
    segment, opposite = (
        find_weak_segments(context, orientation=Orientation(0, sign))[0] for sign in (1, -1)
    )
    assert (opposite.rule, opposite.problem) == (segment.rule, "too_high")
    assert opposite.observed == pytest.approx(1 - segment.observed)


def test_a_segment_without_signal_is_overconfident():
    context = create_context(
        "classification", lambda score, is_north: np.where(is_north, -0.83, score)
    )
    segment = find_weak_segments(context)[0]
    assert (segment.rule, segment.problem) == ("region is N", "overconfident")
    assert abs(segment.slope) < 0.2


@pytest.mark.parametrize("task", PREDICTIONS)
def test_an_error_of_all_rows_is_left_to_calibration(task):
    context = create_context(task, lambda score, _: 0.5 * score + 0.5)
    assert find_weak_segments(context) == []
    summary = assess_calibration(context).summary.iloc[0]
    assert summary["error_band_count"] >= 5
    assert summary["slope"] == pytest.approx(0.5, abs=0.1)


def test_few_rows_are_not_searched():
    assert find_weak_segments(create_context("count", lambda s, _: s, row_count=150)) is None
