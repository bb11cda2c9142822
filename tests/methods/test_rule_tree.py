"""The regression tree behind all rules, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from library_versions import has_version
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from whyso.data.distinct_values import rank_distinct_values
from whyso.data.table import Column
from whyso.methods.rules.conditions import CodedColumn
from whyso.methods.rules.tree import RuleTree


@pytest.mark.parametrize("seed", range(12))
def test_the_leaves_are_those_of_scikit_learns_tree(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(600, 4)).round(seed % 3)
    targets = np.column_stack([values[:, 0] * values[:, 1] + values[:, 2], values[:, 3] ** 2])
    targets = (targets + rng.normal(size=targets.shape))[:, : 1 + seed % 2]
    has_missing = seed % 4 > 1 and has_version("sklearn", "1.4.1")  # 1.3 splits NaN wrongly
    values[(rng.random(values.shape) < 0.3) & (values > -1) & has_missing] = np.nan
    weights = rng.integers(0, 4, len(values)).astype(float)
    columns = [
        CodedColumn.from_column(Column(j, "number", column), str(j), weights)
        for j, column in enumerate(values.T)
    ]
    max_leaves, max_depth, is_used = 3 + seed, [None, 3][seed > 8], weights > 0
    tree = RuleTree(columns, targets, weights, max_leaves, max_depth, min_leaf_fraction=0.03)
    expected = DecisionTreeRegressor(
        max_leaf_nodes=max_leaves, max_depth=max_depth, min_weight_fraction_leaf=0.03
    ).fit(values[is_used], targets[is_used], weights[is_used])
    predictions = expected.predict(values[is_used]).reshape(is_used.sum(), -1)
    assert_allclose(tree.predict_targets()[is_used], predictions)


@pytest.mark.parametrize(
    "levels",
    [
        [-3.0, 0.0, -0.0, 7.0],
        [0.5, 1.0, 2.0],
        [1.0, 1e9],
        [2.0**63, 2.0**63],
        [-np.inf, 0.0, np.inf],
        np.int8([-100, 0, 100]),
        pd.date_range("2020", periods=3).to_numpy().astype("M8[s]"),
        np.arange(5000) / 7,
    ],
)
@pytest.mark.filterwarnings("error")
def test_distinct_values_equal_numpys(levels):
    values = np.random.default_rng(0).choice(levels, 3000)
    distinct, ranks = rank_distinct_values(values)
    expected, expected_ranks = np.unique(values, return_inverse=True)
    assert_array_equal(distinct, expected, strict=True)
    assert_array_equal(ranks, expected_ranks)
