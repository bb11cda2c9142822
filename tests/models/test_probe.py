"""Predictions with columns replaced, in every backend, against the model's own."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import create_dataset, fit_random_model
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from whyso import Explainer
from whyso.data.table import Column
from whyso.data.validation import validate_table


def create_case(name):
    """Return a model, its table, and its library's function for all its responses."""
    if isinstance(name, int):
        model, table = fit_random_model(name)
        return model, table, lambda rows: model.predict(rows)[:, None]
    table, target = create_dataset(0)
    classes = np.digitize(target, [-0.5, 0.5])
    steps = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder=SimpleImputer(add_indicator=True)
    )
    if name == "combinations":
        table["other"] = pd.Categorical(np.arange(len(table)) % 5).rename_categories(list("vwxyz"))
        model = catboost.CatBoostClassifier(
            250,
            cat_features=["kind", "other"],
            max_ctr_complexity=3,
            depth=4,
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        )
        classes = classes > 0
    else:
        model = {
            "multiclass": lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
            "forest": make_pipeline(steps, RandomForestClassifier(4, random_state=0)),
            "linear": make_pipeline(steps, LogisticRegression()),
            "function": lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        }[name]
    model.fit(table, classes)
    return model.predict_proba if name == "function" else model, table, model.predict_proba


@pytest.fixture(
    scope="module", params=[*range(5), "multiclass", "forest", "linear", "function", "combinations"]
)
def fitted_case(request):
    model, table, predict = create_case(request.param)
    table = pd.concat([table, table[:40]], ignore_index=True)
    weights = np.random.default_rng(0).exponential(size=len(table))
    return Explainer(model, table, weights=weights)._context, table, predict


def replace_columns(table, columns, replacements):
    return table.assign(**{name: replacements[name].array for name in table.columns[columns]})


@pytest.mark.parametrize("columns", [[0], [5], [2, 5]])
def test_replaced_columns_equal_the_models_predictions(fitted_case, columns):
    context, table, predict = fitted_case
    replacement_indices = np.random.default_rng(0).integers(len(table), size=(4, len(table)))
    predictor = context.get_perturbation_predictor(context.reference)
    expected = [
        predict(replace_columns(table, columns, table.iloc[indices]))
        for indices in replacement_indices
    ]
    assert_allclose(
        predictor.predict_replaced(columns, predictor, replacement_indices, "all"),
        expected,
        atol=5e-6,
    )


@pytest.mark.parametrize(
    ("columns", "point_count"), [([0], 1), ([1], 64), ([5], 9), ([2, 5], 130), ([3], 600)]
)
def test_grid_predictions_and_their_mean_equal_the_models(fitted_case, columns, point_count):
    context, table, predict = fitted_case
    predictor, grid = (
        context.get_perturbation_predictor(context.reference),
        context.get_perturbation_predictor(
            context.reference.take(np.arange(point_count) % len(table))
        ),
    )
    stacked = table.iloc[np.repeat(np.arange(len(table)), point_count)]
    replacements = table.iloc[np.tile(np.arange(point_count) % len(table), len(table))]
    expected = predict(replace_columns(stacked, columns, replacements)).reshape(
        len(table), point_count, -1
    )
    actual = np.full(expected.shape, np.nan)
    for rows, part in predictor.iter_grid_predictions(columns, grid, "all"):
        actual[rows] = part
    assert_allclose(actual, expected, atol=5e-6)

    weights, outputs = context.weights, context.model.outputs
    means = predictor.average_grid_predictions(columns, grid, weights, "response")
    assert_allclose(
        means, np.tensordot(weights, expected, 1)[:, outputs.response_indices], atol=5e-6
    )
    by_rows = predictor.average_grid_predictions(columns, grid, weights.copy(), "score")
    assert_allclose(
        predictor.average_grid_predictions(columns, grid, weights, "score"), by_rows, atol=1e-10
    )


def test_masked_rows_equal_the_models_predictions(fitted_case):
    context, table, predict = fitted_case
    rng = np.random.default_rng(0)
    row_indices, replacement_indices = rng.integers(len(table), size=(2, 3000))
    keep_mask = rng.random((3000, table.shape[1])) < 0.5
    mixed = {
        c: table[c].array[np.where(keep_mask[:, j], row_indices, replacement_indices)]
        for j, c in enumerate(table)
    }
    predictor = context.get_perturbation_predictor(context.reference)
    assert_allclose(
        predictor.predict_masked(row_indices, predictor, replacement_indices, keep_mask, "all"),
        predict(pd.DataFrame(mixed)),
        atol=5e-6,
    )


@pytest.mark.parametrize("library", ["CatBoost", "LightGBM", "forest"])
def test_rescoring_only_affected_trees_equals_the_models_predictions(library):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 6, (3000, 12))).add_prefix("x")
    classes = (table["x0"] * table["x1"] + table.sum(axis=1) + rng.normal(size=3000)) // 4 % 3
    model = {
        "CatBoost": catboost.CatBoostClassifier(
            210, depth=3, cat_features=["x0", "x1"], verbose=0, allow_writing_files=False
        ),
        "LightGBM": lightgbm.LGBMClassifier(num_leaves=4, n_estimators=20, verbose=-1),
        "forest": RandomForestClassifier(10, max_leaf_nodes=4, random_state=0),
    }[library].fit(table, classes)
    context = Explainer(model, table, threads=2)._context
    predictor, row_indices = (
        context.get_perturbation_predictor(context.reference),
        np.tile(np.arange(700, 2500), 2),
    )
    for column in range(12):
        replacement_indices, keep_mask = (
            rng.integers(3000, size=len(row_indices)),
            np.arange(12)[np.newaxis] != column,
        )
        replacement_indices[:100] = row_indices[:100]
        actual = predictor.predict_masked(
            row_indices, predictor, replacement_indices, keep_mask, "all"
        )
        mixed = replace_columns(table.iloc[row_indices], [column], table.iloc[replacement_indices])
        assert_allclose(actual, model.predict_proba(mixed), atol=1e-10)
        assert_array_equal(actual[:100], predictor.predict("all")[row_indices[:100]])


@pytest.mark.parametrize("name", ["small trees", "mixed sizes", "large trees", "single leaves"])
def test_steps_equal_the_models_predictions(name):
    table, target = create_dataset(1, 1500)
    table["a"] += np.random.default_rng(0).normal(size=len(table)) / 8  # for many thresholds
    table["unused"], classes = 0.0, np.digitize(target, [-0.5, 0.5])
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=SimpleImputer())
    model = {
        "small trees": lightgbm.LGBMClassifier(n_estimators=10, verbose=-1),
        "mixed sizes": make_pipeline(encoder, RandomForestClassifier(1, random_state=0)),
        "large trees": make_pipeline(encoder, RandomForestClassifier(3, random_state=0)),
        "single leaves": make_pipeline(encoder, RandomForestClassifier(2, min_samples_leaf=999)),
    }[name].fit(table, classes)
    if name == "mixed sizes":
        model[-1].set_params(n_estimators=4, max_depth=5, warm_start=True)
        model.fit(table, classes)
    context, rng = Explainer(model, table, threads=2)._context, np.random.default_rng(0)
    is_small = context.model.scorer.is_small
    assert (is_small.all(), is_small.mean() > 0.5) == {
        "mixed sizes": (False, True),
        "large trees": (False, False),
    }.get(name, (True, True))
    predictor = context.get_perturbation_predictor(context.reference)
    for columns, point_count in ([0], 64), ([0], 200), ([5], 9), ([2, 5], 30), ([6], 2):
        grid = context.get_perturbation_predictor(context.reference.take(slice(point_count)))
        rows = rng.integers(len(table), size=1100)
        # Sorted points give blocks in which some steps change no split.
        points = np.sort(rng.integers(point_count, size=(3, len(rows))))[[0, 0, 1, 2]]
        mixed = replace_columns(table.iloc[np.tile(rows, 4)], columns, table.iloc[points.ravel()])
        actual = predictor.predict_steps(columns, rows, grid, points, "all")
        assert_allclose(actual, model.predict_proba(mixed).reshape(4, -1, 3), atol=1e-10)
        assert_array_equal(actual[0], actual[1])


def test_a_new_column_keeps_its_dtype():
    frame = pd.DataFrame(
        {
            "whole": [1, 2],
            "nullable": pd.array([None, 2], "Int32"),
            "single": np.float32([0.1, np.nan]),
            "flag": [True, False],
            "maybe": pd.array([True, None], "boolean"),
            "text": ["é", None],
            "thing": pd.Series(["b", "a"], dtype=object),
            "level": pd.Categorical(["z", None], ["z", "y"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", None]),
            "moment": pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize("Europe/Paris"),
        }
    )
    table = validate_table(frame)
    for j in range(frame.shape[1]):
        old = table.get_column(j)
        table = table.with_column(j, Column(old.name, old.kind, old.values[::-1], old.levels))
    pd.testing.assert_frame_equal(table.to_native(), frame[::-1].reset_index(drop=True))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_matrix_widens_only_for_values_that_need_it(container):
    table = validate_table(container([[1, 0], [3, 4]]))
    integral, fractional = (
        table.with_column(0, Column("x0", "number", np.array([0, v]))) for v in (2.0, 0.5)
    )
    assert integral.to_native().dtype == table.to_native().dtype
    assert_allclose(fractional.to_numbers([0, 1]), [[0, 0.5], [0, 4]])


def test_the_grid_mean_of_a_group_with_a_combination_equals_the_models():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 5, (600, 2))
    table = pd.DataFrame(codes, columns=["a", "b"]).astype(str)
    model = catboost.CatBoostRegressor(
        250, cat_features=["a", "b"], verbose=0, allow_writing_files=False
    )
    model.fit(table, rng.normal(size=(5, 5))[codes[:, 0], codes[:, 1]])
    context = Explainer(model, table, groups={"both": ["a", "b"]})._context
    predictor, grid = (
        context.get_perturbation_predictor(context.reference),
        context.get_perturbation_predictor(context.reference.take(slice(9))),
    )
    means = predictor.average_grid_predictions([0, 1], grid, context.weights, "score")
    assert_allclose(means[:, 0], model.predict(table[:9]), atol=1e-9)
