"""Small models whose every cell can be enumerated."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from library_versions import has_version
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor

NUMBERS = ["a", "b", "c"]
LEVELS = pd.CategoricalDtype(list("pqrs"))
# Training values are integers, so each threshold is a multiple of 0.5, and these hit every cell.
GRID = np.array([-99, *np.arange(-0.25, 4.3, 0.25), 99])
XGBOOST = {
    "n_estimators": 6,
    "max_depth": 3,
    "enable_categorical": True,
    "tree_method": "hist",
    "n_jobs": 1,
}
LIGHTGBM = {"n_estimators": 6, "num_leaves": 6, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
LIGHTGBM |= {"min_data_per_group": 3, "max_cat_to_onehot": 1, "min_data_in_bin": 1}


def create_table(seed, has_missing=True, row_count=200):
    """Return rows and a target that rises with `a`, falls with `b`, and is noisy."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(5, size=(row_count, 3)) * 1.0, columns=NUMBERS)
    X["level"] = pd.Categorical.from_codes(rng.integers(4, size=row_count), dtype=LEVELS)
    y = 2 * X["a"] - X["b"] * X["level"].isin(["p", "r"]) + rng.normal(0, 1 + seed % 3, row_count)
    if has_missing:
        X[NUMBERS] = X[NUMBERS].mask(rng.random((row_count, 3)) < 0.1)
    return X, y.to_numpy()


def predict_product(predict, axes):
    """Return the predictions on the product of each column's values, with an axis for each."""
    rows = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    rows = rows[[*NUMBERS, "level"]].astype({"level": LEVELS})
    return np.asarray(predict(rows), float).reshape(list(map(len, axes.values())))


def enumerate_cells(predict, output=Ellipsis):
    """Return one output of every cell (a × b × c × level). Each number is missing last."""
    axes = dict.fromkeys(NUMBERS, (*GRID, np.nan)) | {"level": LEVELS.categories}
    return predict_product(lambda rows: np.transpose(predict(rows))[output], axes)


def measure_violation(cells, column, sign):
    """Return the largest violation among the predictions of `enumerate_cells`."""
    scores = sign * np.moveaxis(cells, NUMBERS.index(column), 0)[:-1]
    return (np.maximum.accumulate(scores) - scores).max()


def assert_valid_counterexample(result, predict, sign):
    for pair in result.counterexample, result.worst_case:
        assert [name for name in pair if pair[name].nunique(dropna=False) > 1] == [result.feature]
        assert pair[result.feature][0] < pair[result.feature][1]
        assert sign * np.diff(predict(pair))[0] < 0
    assert -sign * np.diff(predict(result.worst_case))[0] == pytest.approx(
        result.max_violation, abs=1e-5
    )


def encode(*number_steps, **options):
    numbers = make_pipeline(*number_steps) if number_steps else "passthrough"
    return make_column_transformer((OneHotEncoder(), ["level"]), (numbers, NUMBERS), **options)


def drop_level():
    return make_column_transformer(("passthrough", NUMBERS))


def create_forest_pipeline(forest):
    imputers = [] if has_version("sklearn", "1.4") else [SimpleImputer(strategy="median")]
    return make_pipeline(drop_level(), *imputers, forest)


def create_histogram_model(model_class, **options):
    """Return a model that splits `level` as a category, which before 1.4 needs codes."""
    if has_version("sklearn", "1.4"):
        return model_class(categorical_features="from_dtype", **options)
    steps = make_column_transformer(("passthrough", NUMBERS), (OrdinalEncoder(), ["level"]))
    return make_pipeline(steps, model_class(categorical_features=[3], **options))


# By name: a model, and whether whyso knows all its inputs.
MODELS = {
    "xgboost": (lambda: xgboost.XGBRegressor(**XGBOOST), False),
    "xgboost, sparse": (
        lambda: make_pipeline(encode(sparse_threshold=1), xgboost.XGBRegressor(**XGBOOST)),
        False,
    ),
    "lightgbm": (lambda: lightgbm.LGBMRegressor(**LIGHTGBM), False),
    "lightgbm, zero is missing": (
        lambda: make_pipeline(
            drop_level(), lightgbm.LGBMRegressor(zero_as_missing=True, **LIGHTGBM)
        ),
        True,
    ),
    "catboost": (
        lambda: CatBoostRegressor(
            6,
            depth=3,
            cat_features=["level"],
            one_hot_max_size=9,
            verbose=0,
            allow_writing_files=False,
        ),
        False,
    ),
    "histogram": (
        lambda: create_histogram_model(
            HistGradientBoostingRegressor, max_iter=6, max_depth=3, min_samples_leaf=3
        ),
        False,
    ),
    "forest": (
        lambda: create_forest_pipeline(RandomForestRegressor(4, max_depth=3, random_state=0)),
        True,
    ),
    "imputed and scaled": (
        lambda: make_pipeline(
            encode(SimpleImputer(add_indicator=True), StandardScaler()),
            GradientBoostingRegressor(n_estimators=6, random_state=0),
        ),
        True,
    ),
    "vote": (
        lambda: make_pipeline(
            drop_level(),
            VotingRegressor(
                [("a", DecisionTreeRegressor(max_depth=4)), ("b", xgboost.XGBRegressor(**XGBOOST))]
            ),
        ),
        True,
    ),
}
