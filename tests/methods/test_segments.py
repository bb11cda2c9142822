from itertools import product

import numpy as np
import pandas as pd
import pytest
from local_cases import (
    create_mixed_table,
    create_route_explainers,
    create_weighted_and_repeated,
    match_conditions,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from special_value_cases import create_explainer

import whyso
from whyso.methods.rules.segment_tree import partition_by_tree
from whyso.methods.shapley.reference_values import explain_reference
from whyso.report.source import create_source
from whyso.report.structure import measure_structure

pytestmark = pytest.mark.filterwarnings("error")

METHODS = ["cluster", "tree"]
TABLE = create_mixed_table(150)[["amount", "rooms", "town", "flag"]]


def predict_segmented(t):
    """Two of its four groups have the same prediction, for different reasons."""
    return 5.0 * t["town"].isin(["Ayr", "Cork"]) + 5.0 * (t["rooms"] > 3) + 0.1 * t["amount"]


@pytest.mark.parametrize("options", [{}, {"method": "tree", "count": 4}])
def test_synthetic_segments_are_recovered_and_described(options):
    explainer = whyso.Explainer(predict_segmented, TABLE)
    segments = explainer.segments(**options)
    true_labels = 2 * TABLE["town"].isin(["Ayr", "Cork"]) + (TABLE["rooms"] > 3)
    assert (
        adjusted_rand_score(true_labels, segments.segment_of_row) == 1 and segments.separation > 0.9
    )
    assert {c.text for c in segments.conditions[0]} == {"rooms > 3", "town is Ayr or Cork"}
    assert all(set(drivers) == {"rooms", "town"} for drivers in segments.drivers)
    assert_allclose([segments.precision, segments.coverage], 1)
    assert_array_equal(segments.sizes, np.bincount(segments.segment_of_row))
    assert_allclose(
        segments.prediction, predict_segmented(TABLE).groupby(segments.segment_of_row).mean()
    )
    values = explainer.shap().to_frame()
    assert_allclose(segments.values, values.groupby(segments.segment_of_row).mean(), atol=1e-9)


def test_precision_and_coverage_are_those_of_the_description():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=list("abc"))
    segments = whyso.Explainer(LinearRegression().fit(data, data.sum(axis=1)), data).segments(
        count=5
    )
    assert segments.exact and len(segments) == 5 and segments.coverage.min() < 1
    for segment, conditions in enumerate(segments.conditions):
        is_match, inside = match_conditions(data, conditions), segments.segment_of_row == segment
        assert segments.precision[segment] == pytest.approx(inside[is_match].mean())
        assert segments.coverage[segment] == pytest.approx(is_match[inside].mean())


@pytest.mark.parametrize("method", METHODS)
def test_row_sampling_is_deterministic_and_reported(method):
    data = np.random.default_rng(0).normal(size=(260, 2))
    explainer = whyso.Explainer(lambda x: 3.0 * (x[:, 0] > 0) + 0.1 * x[:, 1], data)
    segments = explainer.segments(method=method)
    assert segments.sizes.sum() == segments.cap == 200 and "a sample of 200 rows" in repr(segments)
    assert_array_equal(segments.segment_of_row, explainer.segments(method=method).segment_of_row)
    assert not segments.exact and segments.stderr[:, 1].all()
    assert explainer.segments(method=method, max_rows=40).sizes.sum() == 40


@pytest.mark.parametrize("max_rows", [None, 50])
def test_integer_weights_equal_repeated_rows(max_rows):
    explainers = create_weighted_and_repeated(predict_segmented)[1:]
    weighted, repeated = (e.segments(max_rows=max_rows) for e in explainers)
    assert weighted.descriptions == repeated.descriptions
    assert_allclose(weighted.shares, repeated.shares)
    assert_allclose(weighted.prediction, repeated.prediction)


@pytest.mark.parametrize(
    ("kind", "method"),
    # The tree method weights a bare function's outputs as separate targets, even if they sum to 1.
    [*product(["regression", "binary", "targets"], METHODS), ("classes", "cluster")],
)
def test_tree_and_black_box_backends_agree(kind, method):
    explainers = create_route_explainers(kind, groups={"home": ["rooms", "town"]})[1:]
    converted, black_box = (
        explainer.segments(method=method, max_rows=60) for explainer in explainers
    )
    assert_array_equal(converted.segment_of_row, black_box.segment_of_row)
    assert converted.descriptions == black_box.descriptions
    assert_allclose(converted.values, black_box.values, atol=1e-8)


def test_constant_model_has_one_segment():
    explainer = whyso.Explainer(lambda t: np.full(len(t), 0.1), TABLE)
    for method in METHODS:
        segments = explainer.segments(method=method)
        assert segments.descriptions == ("all rows",) and segments.drivers == [[]]
    with pytest.raises(ValueError, match="`count` is 2"):
        explainer.segments(count=2)


@pytest.mark.parametrize(
    "options", [{"count": 0}, {"count": 99}, {"max_rows": 1}, {"method": "forest"}]
)
def test_invalid_option_is_named_in_the_error(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        whyso.Explainer(predict_segmented, TABLE).segments(**options)


def create_rare_level_explainer():
    table = TABLE.assign(town=TABLE["town"].mask(TABLE.index < 8, [f"t{k}" for k in TABLE.index]))

    def predict(rows):
        return predict_segmented(rows) + 30.0 * rows["town"].str.startswith("t", na=False)

    return table, whyso.Explainer(predict, table)


def test_tree_conditions_select_exactly_their_rows_with_pooled_levels():
    table, explainer = create_rare_level_explainer()
    segments = explainer.segments(method="tree")
    assert segments.descriptions[0] == "town is a rare value" and segments.sizes[0] == 8
    for index, conditions in enumerate(segments.conditions):
        assert_array_equal(match_conditions(table, conditions), segments.segment_of_row == index)


def test_tree_uses_only_the_given_columns_and_respects_min_rows():
    explained = explain_reference(create_rare_level_explainer()[1]._context, None)
    arguments = explained.values, explained.responses, [0, 1, 2]
    segments = partition_by_tree(*arguments, [1], min_rows=20)
    assert {c.column for segment in segments for c in segment.conditions} == {"rooms"}
    assert min(len(segment.row_indices) for segment in segments) >= 20
    assert partition_by_tree(*arguments, [1], min_rows=100) == []


@pytest.mark.parametrize("case", ["rare levels", "special values", "classes", "targets"])
def test_tree_method_equals_the_reports_segments(case):
    if case == "special values":
        explainer = create_explainer(150)
    elif case == "rare levels":
        explainer = create_rare_level_explainer()[1]
    else:
        explainer = create_route_explainers(case)[1]
    structure = measure_structure(create_source(explainer._context, max_rows=120))
    expected = sorted((s.leaf for s in structure.segments), key=lambda leaf: -leaf.predictions[0])
    segments = explainer.segments(method="tree", max_rows=120)
    assert len(segments) == len(expected) > 1
    for index, segment in enumerate(expected):
        assert [c.text for c in segments.conditions[index]] == [c.text for c in segment.conditions]
        assert segments.shares[index] == pytest.approx(segment.share)
        assert_allclose(segments.prediction[index], segment.predictions.squeeze())
        assert_allclose(segments.values[index], segment.contributions.squeeze(), atol=1e-12)
