"""The exact tree algorithms against enumeration."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_game_interactions, compute_game_values, enumerate_shapley_values
from random_models import create_dataset, fit_random_model
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.models.trees import binning

FLOAT32_TOLERANCE = {"atol": 5e-6}  # XGBoost sums its leaves in float32


def compute_path_game(forest, row, groups):
    """Return each coalition's expected prediction when other features follow the covers."""

    def compute_expectation(tree, node, coalition):
        left, right, column = (
            tree.children_left[node],
            tree.children_right[node],
            tree.feature[node],
        )
        if left < 0:
            return tree.value[node, 0, 0]
        if column in coalition:
            value = np.float32(row[column])
            goes_left = (
                tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            )
            return compute_expectation(tree, left if goes_left else right, coalition)
        covers = tree.weighted_n_node_samples[[left, right]]
        return np.average(
            [
                compute_expectation(tree, left, coalition),
                compute_expectation(tree, right, coalition),
            ],
            weights=covers,
        )

    coalitions = [
        {j for player, columns in enumerate(groups) if mask >> player & 1 for j in columns}
        for mask in range(2 ** len(groups))
    ]
    return np.array(
        [
            np.mean([compute_expectation(e.tree_, 0, c) for e in forest.estimators_])
            for c in coalitions
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_values_and_interactions_equal_enumeration(seed):
    model, table = fit_random_model(seed)
    reference, rows = table[:120], table[200:203]
    explainer = Explainer(model, reference)
    values, interactions = explainer.shap(rows), explainer.interactions(rows)
    assert (values.route, values.exact, interactions.exact) == ("trees", True, True)
    assert_allclose(
        values.values, enumerate_shapley_values(model.predict, rows, reference), **FLOAT32_TOLERANCE
    )
    assert_allclose(
        interactions.values,
        enumerate_shapley_values(model.predict, rows, reference, interactions=True),
        **FLOAT32_TOLERANCE,
    )


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_weights_equal_enumeration(seed):
    model, table = fit_random_model(seed)
    reference, rows = table[:80], table[200:203]
    weights = np.random.default_rng(seed).exponential(size=80).round(1)
    explainer = Explainer(model, reference, groups={"g": ["a", "d", "kind"]}, weights=weights)
    players = [[0, 3, 5], [1], [2], [4]]
    assert explainer.shap(rows).features == ["g", "b", "c", "e"]
    for explain, interactions in (explainer.shap, False), (explainer.interactions, True):
        expected = enumerate_shapley_values(
            model.predict, rows, reference, players, weights, interactions
        )
        assert_allclose(explain(rows).values, expected, **FLOAT32_TOLERANCE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("batch", [2, 300], ids=["traversal", "tables"])
def test_path_values_equal_enumeration(seed, batch):
    table, target = create_dataset(seed, categorical=False)
    target = np.maximum(target, 0) if seed > 1 else target  # leaves of value 0 are skipped
    forest = RandomForestRegressor(2, max_depth=3 + 2 * seed, random_state=seed).fit(table, target)
    groups = [[0, 3], [1], [2], [4], [5]] if seed % 2 else [[j] for j in range(6)]
    explainer = Explainer(forest, table, groups={"g": ["a", "d"]} if seed % 2 else None)
    values = explainer.shap(table[:batch], method="path")
    interactions = explainer.interactions(table[:batch], method="path")
    for i, row in enumerate(table.to_numpy()[:2]):
        game = compute_path_game(forest, row, groups)
        assert_allclose(values.base, game[0], atol=1e-12)
        assert_allclose(values.values[i], compute_game_values(game), atol=1e-12)
        assert_allclose(interactions.values[i], compute_game_interactions(game), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["interventional", "path"])
def test_values_and_interactions_satisfy_efficiency(seed, method):
    model, table = fit_random_model(seed)
    explainer = Explainer(model, table)
    result = explainer.shap(method=method)
    assert_allclose(
        result.base + result.values.sum(axis=1), model.predict(table), **FLOAT32_TOLERANCE
    )
    interactions = explainer.interactions(method=method).values
    assert_allclose(interactions.sum(axis=2), result.values, atol=1e-12)
    assert_array_equal(interactions, interactions.transpose(0, 2, 1))
    if method == "interventional":
        assert_allclose(result.base, model.predict(table).mean(), **FLOAT32_TOLERANCE)


@pytest.mark.parametrize("method", ["interventional", "path"])
def test_symmetric_features_get_equal_values(method):
    grid = np.indices((2, 2, 2, 3)).reshape(4, -1).T.astype(float)
    tree = DecisionTreeRegressor().fit(grid, grid[:, :3].prod(axis=1))
    values = Explainer(tree, grid).shap([1, 1, 1, 2], method=method).values[0]
    assert_allclose(values, [7 / 24, 7 / 24, 7 / 24, 0], atol=1e-15)


@pytest.mark.parametrize("options", [{}, {"method": "path"}, {"exact": False, "budget": 50}])
def test_dummy_features_get_exactly_zero(options):
    table, target = create_dataset(0, categorical=False)
    forest = RandomForestRegressor(5, random_state=0).fit(table.assign(c=0.0), target)
    explainer = Explainer(forest, table.assign(never_seen=np.arange(300)))
    assert not explainer.shap(**options).values[:, [2, 6]].any()
    assert not explainer.interactions(**options).values[:, [2, 6]].any()


@pytest.mark.parametrize("method", ["interventional", "path"])
def test_forest_values_are_the_mean_of_tree_values(method):
    table, target = create_dataset(1, categorical=False)
    table = table.to_numpy()
    forest = RandomForestRegressor(4, random_state=0).fit(table, target)
    tree_values = [Explainer(tree, table).shap(method=method).values for tree in forest.estimators_]
    expected = Explainer(forest, table).shap(method=method).values
    assert_allclose(expected, np.mean(tree_values, axis=0), atol=1e-12)


@pytest.mark.parametrize("method", ["interventional", "path"])
def test_values_do_not_depend_on_batch_call_order_or_threads(method, monkeypatch):
    table, target = create_dataset(3, row_count=5000)
    model = lightgbm.LGBMRegressor(n_estimators=30, verbose=-1).fit(table, target)
    expected = Explainer(model, table, threads=1).shap(method=method)
    monkeypatch.setattr(binning, "MAX_BATCH_ROWS", 700)
    explainer = Explainer(model, table, threads=3)
    for rows in slice(7, 8), slice(0, 65), slice(None), slice(9, 10), slice(None, None, -1):
        part = explainer.shap(table[rows], method=method)
        assert_allclose(part.values, expected.values[rows], atol=1e-12)
        assert part.base == pytest.approx(expected.base, abs=1e-12)


def test_integer_weights_equal_repeated_rows_and_unit_weights_equal_none():
    model, table = fit_random_model(4)
    counts = np.random.default_rng(0).integers(0, 4, len(table))

    def compute_values(reference, weights=None):
        return Explainer(model, reference, weights=weights).shap(table[:20]).values

    assert_allclose(
        compute_values(table, counts),
        compute_values(table.loc[table.index.repeat(counts)]),
        atol=1e-12,
    )
    assert_allclose(compute_values(table, np.ones(len(table))), compute_values(table), atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_converted_predictions_equal_the_librarys_for_small_and_large_batches(seed):
    model, table = fit_random_model(seed)
    large_table, _ = create_dataset(seed + 100, 1500, table["kind"].dtype == "category")
    context = Explainer(model, large_table)._context
    for rows in slice(None), slice(0, 1), slice(3, 70):
        actual = context.model.predict_raw(context.reference.take(rows))[:, 0]
        assert_allclose(actual, model.predict(large_table[rows]), **FLOAT32_TOLERANCE)
    assert context.model.backend == "trees"


def test_splits_on_hundreds_of_levels_equal_enumeration():
    rng = np.random.default_rng(0)
    table, _ = create_dataset(0, row_count=4000)
    level = rng.integers(0, 200, 4000)
    table["kind"] = level
    table["kind"] = table["kind"].astype("category")
    target = rng.normal(size=200)[level] * table["a"].fillna(0)
    model = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, tree_method="hist").fit(
        table, target
    )
    explainer = Explainer(model, table)
    context = explainer._context
    assert_allclose(
        context.model.predict_raw(context.reference)[:, 0],
        model.predict(table),
        **FLOAT32_TOLERANCE,
    )
    expected = enumerate_shapley_values(model.predict, table[:1], table)
    assert_allclose(explainer.shap(table[:1]).values, expected, **FLOAT32_TOLERANCE)


def fit_chain_tree(length):
    """Return a tree that splits off one row on a new column at each level, with its data."""
    table = np.vstack([np.eye(length), np.zeros(length)])
    target = np.append(np.linspace(2, 1, length), 0)
    tree = DecisionTreeRegressor(random_state=0).fit(
        table, target, sample_weight=np.append(np.ones(length), 1e4)
    )
    assert tree.get_depth() == length
    return tree, table, target


@pytest.mark.parametrize("length", [20, 32, 33, 120])
def test_deep_paths_of_distinct_features_equal_the_closed_form(length):
    tree, table, target = fit_chain_tree(length)
    explainer = Explainer(tree, table[-1:])
    # Against zeros, the first marked column in the tree's order decides: a closed form.
    order = tree.tree_.feature[tree.tree_.feature >= 0]
    gains = target[order] / np.arange(1, length + 1)
    losses = np.append(np.cumsum((gains / np.maximum(np.arange(length), 1))[::-1])[::-1][1:], 0)
    result = explainer.shap(np.ones(length))
    assert result.exact
    assert_allclose(result.values[0, order], gains - losses, atol=1e-12)

    rows = np.vstack([table, np.ones(length)])
    for method in "path", "interventional":
        result = Explainer(tree, table).shap(rows, method=method)
        assert_allclose(result.base + result.values.sum(axis=1), tree.predict(rows), atol=1e-10)
    interactions = explainer.interactions(rows[-2:], method="path").values
    assert_allclose(
        interactions.sum(axis=2), explainer.shap(rows[-2:], method="path").values, atol=1e-10
    )


@pytest.mark.parametrize("length", [7, 12, 16, 17])
def test_table_values_of_long_paths_equal_the_traversal_kernel(length):
    """Up to 16 players, the rows share one subset-sum transform. Above, each scans the counts."""
    tree, _, _ = fit_chain_tree(length)
    rows = (np.random.default_rng(0).random((20_000, length)) < 0.3).astype(float)
    explainer = Explainer(tree, rows[:400])
    for explain, batch in (explainer.shap, rows), (explainer.interactions, rows[:6000]):
        traversed = explain(batch[-20:], exact=False, budget=400)  # every reference row
        assert_allclose(explain(batch).values[-20:], traversed.values, atol=1e-12)


@pytest.mark.parametrize("method_name", ["shap", "interactions"])
def test_a_constant_feature_gets_exactly_zero(method_name):
    table, target = create_dataset(0, row_count=3000, categorical=False)
    model = xgboost.XGBRegressor(n_estimators=10).fit(table, target)
    values = getattr(Explainer(model, table.assign(b=0.1)), method_name)().values
    assert values[:, 0].any()
    assert not values[:, 1].any()


@pytest.mark.parametrize("feature_count", [20, 300])
def test_many_panels_on_several_threads_give_the_librarys_values(feature_count):
    """Threads divide the panels of a narrow table, and the rows of a wide one."""
    table = np.random.default_rng(0).normal(size=(4000, feature_count))
    model = lightgbm.LGBMRegressor(n_estimators=60, verbose=-1).fit(table, np.sin(table).sum(1))
    expected = model.predict(table[::40], pred_contrib=True)[:, :-1]
    explainer = Explainer(model, table, threads=3)
    for _ in range(5):  # later calls cache their tables
        assert_allclose(explainer.shap(method="path").values[::40], expected, atol=1e-10)


def test_node_and_threshold_counts_may_exceed_uint16():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.permutation(70_000), np.zeros(70_000)]).astype(float)
    tree = DecisionTreeRegressor(splitter="random", random_state=0).fit(
        table, rng.normal(size=70_000)
    )
    assert tree.tree_.node_count == 139_999
    for method in "path", "interventional":
        result = Explainer(tree, table).shap(table[:200], method=method)
        assert result.route == "trees"
        assert_allclose(result.values[:, 0], tree.predict(table[:200]) - result.base, atol=1e-10)


def test_column_indices_may_exceed_uint16():
    rng = np.random.default_rng(0)
    signal = rng.random((200, 3)).round(1)
    table = sparse.hstack(
        [signal[:, :1], sparse.csr_array((200, 89_997)), signal[:, 1:]], format="csr"
    )
    model = GradientBoostingRegressor(n_estimators=3).fit(table, signal.prod(axis=1))

    def predict(x):
        return model.predict(
            sparse.hstack([x[:, :1], sparse.csr_array((len(x), 89_997)), x[:, 1:]]).tocsr()
        )

    values = Explainer(model, table).shap(table[:2]).values
    assert_allclose(
        values[:, [0, -2, -1]], enumerate_shapley_values(predict, signal[:2], signal), atol=1e-12
    )
    assert not values[:, 1:-2].any()


@pytest.mark.parametrize("batch", [5, 300])
def test_zero_cover_preserves_efficiency(batch):
    table, target = create_dataset(0, categorical=False)
    tree = DecisionTreeRegressor(max_depth=6, random_state=0).fit(table, target)
    tree.tree_.weighted_n_node_samples[2::3] = 0
    result = Explainer(tree, table).shap(table[:batch], method="path")
    assert_allclose(
        result.base + result.values.sum(axis=1), tree.predict(table[:batch]), atol=1e-12
    )


def test_a_model_with_no_splits_gives_zeros():
    table, _ = create_dataset(0, categorical=False)
    explainer = Explainer(RandomForestRegressor(3).fit(table, np.full(300, 2.5)), table)
    for result in explainer.shap(), explainer.interactions(), explainer.shap(method="path"):
        assert result.base == pytest.approx(2.5)
        assert result.exact
        assert not result.values.any()


def test_an_unknown_storage_layout_falls_back_to_the_black_box():
    table, target = create_dataset(0, categorical=False)
    model = GradientBoostingRegressor(n_estimators=2).fit(table.fillna(0), target)
    model._raw_predict = lambda rows: rows[:, :1]
    del model.init_
    result = Explainer(model, table.fillna(0)[:20]).shap()
    assert result.route == "black box"
    assert "unknown way" in result.note
    assert_allclose(result.values[:, 0], table["a"].fillna(0)[:20] - result.base, atol=1e-12)


def test_a_conversion_with_wrong_predictions_falls_back_to_the_black_box():
    table, target = create_dataset(0, categorical=False)
    table = table[["a", "b", "c"]]
    model = DecisionTreeRegressor(max_depth=4).fit(table, target)
    model._validate_X_predict = lambda rows, _: np.asarray(rows, np.float32) * np.float32(2)
    result = Explainer(model, table).shap(table[:2])
    assert result.route == "black box"
    assert "differs from its own predictions" in result.note
    assert_allclose(
        result.values, enumerate_shapley_values(model.predict, table[:2], table), atol=1e-12
    )
