"""The traversal kernels across blocks, quadrature passes and kinds of player."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import enumerate_shapley_values
from random_models import create_dataset
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.kernels import path_traversal, sampled_traversal


def test_path_values_of_short_and_long_paths_equal_lightgbms(monkeypatch):
    """Paths of over 16 features take further passes, and the rows take several blocks."""
    monkeypatch.setattr(path_traversal, "MAX_BLOCK_ROWS", 24)
    rng = np.random.default_rng(0)
    table = pd.DataFrame((rng.random((3000, 22)) < 0.06) * rng.random((3000, 22))).add_prefix("x")
    level = rng.integers(9, size=len(table))
    target = table.max(axis=1) * (1 + level % 3)
    table = table.mask(rng.random(table.shape) < 0.02).assign(level=pd.Categorical(level))
    options = {"num_leaves": 120, "min_child_samples": 2, "n_jobs": 1, "verbose": -1}
    model = lightgbm.LGBMRegressor(n_estimators=3, **options).fit(table, target)
    splits = model.booster_.trees_to_dataframe().set_index("node_index")
    node, features = splits["node_depth"].idxmax(), set()
    while pd.notna(node := splits.loc[node, "parent_index"]):
        features.add(splits.loc[node, "split_feature"])
    assert len(features) > 16
    assert "level" in set(splits["split_feature"])

    explainer, rows = Explainer(model, table), table[:70]
    expected = model.predict(rows, pred_contrib=True)[:, :-1]
    values = explainer.shap(rows, method="path").values
    assert_allclose(values, expected, atol=1e-7)  # LightGBM's values lose digits on long paths
    interactions = explainer.interactions(rows, method="path").values
    assert_allclose(interactions.sum(axis=2), values, atol=1e-12)
    alone = explainer.interactions(rows[-1:], method="path").values
    assert_allclose(interactions[-1:], alone, atol=1e-12)


def test_path_values_below_a_node_without_cover_equal_the_closed_form():
    table = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
    tree = DecisionTreeRegressor(random_state=0).fit(table, [0, 1, 10, 14])
    tree.tree_.weighted_n_node_samples[4:] = 0  # all nodes of x0 = 1, which then split evenly
    # For the last row, the coalitions {}, {x0}, {x1} and {x0, x1} are worth 0.5, 12, 1 and 14.
    values = Explainer(tree, table).shap(table[-1:], method="path").values
    assert_allclose(values, [[12.25, 1.25]], atol=1e-12)


@pytest.mark.parametrize("interactions", [False, True])
def test_sampled_values_do_not_depend_on_the_block_size(interactions, monkeypatch):
    """One player is a group, some split on category sets, and a row's windows span blocks."""
    table, target = create_dataset(0)
    options = {"min_child_samples": 3, "min_data_per_group": 3, "n_jobs": 1, "verbose": -1}
    model = lightgbm.LGBMRegressor(n_estimators=3, **options).fit(table, target)
    reference, rows = table[:150], table[250:255]
    explainer = Explainer(model, reference, groups={"g": ["a", "d"]})
    explain = explainer.interactions if interactions else explainer.shap
    one_block = explain(rows, exact=False, budget=250)
    monkeypatch.setattr(sampled_traversal, "MAX_BLOCK_PAIRS", 100)
    many_blocks = explain(rows, exact=False, budget=250)
    assert_allclose(many_blocks.values, one_block.values, atol=1e-12)
    assert_allclose(many_blocks.stderr, one_block.stderr, atol=1e-12)

    players = [[0, 3], *([j] for j in range(1, table.shape[1]) if j != 3)]
    expected = enumerate_shapley_values(model.predict, rows, reference, players, None, interactions)
    assert_allclose(explain(rows, exact=False, budget=10**6).values, expected, atol=1e-10)
