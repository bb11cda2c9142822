"""What holds for the results of all methods: the output axis, and plain data."""

import pickle
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from local_cases import create_route_explainers
from numpy.testing import assert_allclose, assert_array_equal

import whyso
from whyso.data.table import Table
from whyso.methods.special_values import SpecialValueDetector

CALLS = {
    "shap": lambda ex, rows: ex.shap(rows),
    "interactions": lambda ex, rows: ex.interactions(rows),
    "importance": lambda ex, rows: ex.shap(rows).importance(),
    "curve": lambda ex, rows: ex.ale("amount", grid=4),
    "surface": lambda ex, rows: ex.pdp(("amount", "town"), grid=4),
    "ice": lambda ex, rows: ex.ice("amount", rows, grid=4),
    "lime": lambda ex, rows: ex.lime(rows, samples=200, surrogate="tree"),
    "what_if": lambda ex, rows: ex.what_if("amount"),
    "strength": lambda ex, rows: ex.interaction_strength(max_rows=20),
    "surrogate": lambda ex, rows: ex.surrogate(leaves=4),
    "segments": lambda ex, rows: ex.segments(method="tree", count=4, max_rows=60),
}


@pytest.fixture(scope="module")
def results():
    table, explainer, _ = create_route_explainers("classes")
    return {name: call(explainer, table[:2]) for name, call in CALLS.items()}


@pytest.mark.parametrize("name", CALLS)
def test_select_removes_the_output_axis_from_every_array(name, results):
    result = results[name]
    selected = result.select(output=2)
    assert (selected.outputs, selected.units) == (None, (result.units[2],))
    for field in fields(result):
        array = getattr(result, field.name)
        if isinstance(array, np.ndarray):  # no other axis in these results ends with length 3
            expected = array[..., 2] if array.shape[-1] == 3 else array
            assert_array_equal(getattr(selected, field.name), expected, field.name)
    assert selected.unit in repr(selected) and selected.plot().figure
    assert len(selected.to_frame())


def test_select_keeps_one_output_of_tree_nodes(results):
    surrogate, lime = results["surrogate"], results["lime"]
    assert_allclose([n.value[0] for n in surrogate.select(output=2).leaves], surrogate.values[:, 2])
    assert lime.select(output=2).trees == tuple((trees[2],) for trees in lime.trees)


def iter_leaf_values(value):
    if is_dataclass(value) and not isinstance(value, Table):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_leaf_values(item)
    else:
        yield value


@pytest.mark.parametrize("name", CALLS)
def test_result_holds_only_plain_data_and_the_lazy_special_values(name, results):
    plain = np.ndarray | np.generic | pd.Index | Table | str | int | float | None
    for value in iter_leaf_values(results[name]):
        assert isinstance(value, plain | SpecialValueDetector)
    for value in iter_leaf_values(pickle.loads(pickle.dumps(results[name]))):
        assert isinstance(value, plain)


@pytest.mark.parametrize("method", ["shap", "interactions", "lime", "ice"])
def test_reference_weights_apply_only_to_the_reference_rows(method):
    data, weights = np.array([[0.0, 0], [4, 0], [0, 4]]), [0.6, 0.3, 0.1]
    explainer = whyso.Explainer(lambda x: x.sum(axis=1), data, weights=weights)
    arguments = [0] if method == "ice" else []
    for rows, expected in (None, weights), (data.copy(), weights), (data[::-1], 1 / 3):
        result = getattr(explainer, method)(*arguments, rows)
        assert_allclose(result.weights if method == "ice" else result.shares, expected)
