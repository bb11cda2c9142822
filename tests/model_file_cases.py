"""Small fitted models, and the files that their libraries save them in."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from library_versions import has_version
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": np.where(_rng.random(240) < 0.1, np.nan, _rng.normal(size=240)),
        "age": _rng.integers(18, 80, 240),
        "job": pd.Categorical(_rng.choice(list("fedcba"), 240), list("fedcba")),
        "debt ratio": _rng.random(240),
        "home": pd.Categorical(_rng.choice(["rent", "own"], 240)),
    }
)
NUMBERS = X[["income", "age", "debt ratio"]].fillna(0)
REGRESSION_TARGET = (
    NUMBERS["income"] * X["job"].isin(["a", "e"]) + X["age"] / 40 + (X["home"] == "own")
)
REGRESSION_TARGET += X["job"].cat.codes % 3 + _rng.normal(size=240) / 2
BINARY_TARGET, GRADE = (
    (REGRESSION_TARGET.median() < REGRESSION_TARGET).astype(int),
    pd.qcut(REGRESSION_TARGET, 3, labels=False),
)
# Before 1.4, scikit-learn takes categories only as codes.
HISTOGRAM_INPUTS = (
    X if has_version("sklearn", "1.4") else X.assign(job=X.job.cat.codes, home=X.home.cat.codes)
)
CLASS_LABELS = np.array(["poor", "fair", "good"])[GRADE]
SMALL_MODEL_OPTIONS = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
NOISE = _rng.integers(0, 2, 80)


def _fit_xgboost(class_name, target, **options):
    options = (
        SMALL_MODEL_OPTIONS
        | {"enable_categorical": True, "tree_method": "hist", "n_jobs": 1}
        | options
    )
    return getattr(xgboost, class_name)(**options).fit(X, target), X


def _fit_stopped_xgboost():
    model = xgboost.XGBClassifier(
        max_depth=2, early_stopping_rounds=3, enable_categorical=True, tree_method="hist"
    )
    model.fit(X, BINARY_TARGET, eval_set=[(X[:80], BINARY_TARGET[:80] | NOISE)], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return model, X


def _fit_lightgbm(class_name, target, **options):
    options = (
        SMALL_MODEL_OPTIONS | {"verbose": -1, "min_data_per_group": 5, "cat_smooth": 1} | options
    )
    return getattr(lightgbm, class_name)(**options).fit(X, target), X


def _fit_stopped_lightgbm():
    model = lightgbm.LGBMClassifier(max_depth=2, verbose=-1, learning_rate=0.3)
    stop = lightgbm.early_stopping(3, verbose=False)
    model.fit(X, BINARY_TARGET, eval_set=[(X[:80], BINARY_TARGET[:80] | NOISE)], callbacks=[stop])
    return model, X


def _fit_catboost(class_name, target, data=X, fit=None, **options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    categories = list(data.select_dtypes("category"))
    model = getattr(catboost, class_name)(
        cat_features=categories, **SMALL_MODEL_OPTIONS | quiet | options
    )
    return model.fit(data, target, **fit or {}), data


def _fit_pipeline():
    steps = make_column_transformer(
        (OneHotEncoder(), ["job", "home"]), (SimpleImputer(), ["income", "debt ratio"])
    )
    return make_pipeline(steps, LogisticRegression()).fit(X, CLASS_LABELS), X


MODELS = {
    "xgboost binary": lambda: _fit_xgboost("XGBClassifier", BINARY_TARGET),
    "xgboost multiclass": lambda: _fit_xgboost("XGBClassifier", GRADE),
    "xgboost stopped": _fit_stopped_xgboost,
    "xgboost booster": lambda: (_fit_stopped_xgboost()[0].get_booster(), X),
    "xgboost poisson": lambda: _fit_xgboost("XGBRegressor", GRADE, objective="count:poisson"),
    "xgboost dart": lambda: _fit_xgboost(
        "XGBRegressor", REGRESSION_TARGET, booster="dart", rate_drop=0.5
    ),
    "xgboost forest": lambda: _fit_xgboost("XGBRFClassifier", GRADE),
    "xgboost pruned": lambda: (
        xgboost.XGBRegressor(tree_method="exact", gamma=6, **SMALL_MODEL_OPTIONS).fit(
            NUMBERS, REGRESSION_TARGET
        ),
        NUMBERS,
    ),
    "xgboost vector": lambda: (
        xgboost.XGBRegressor(multi_strategy="multi_output_tree", **SMALL_MODEL_OPTIONS).fit(
            NUMBERS, np.c_[REGRESSION_TARGET, BINARY_TARGET]
        ),
        NUMBERS,
    ),
    "xgboost ranker": lambda: (
        xgboost.XGBRanker(**SMALL_MODEL_OPTIONS).fit(
            NUMBERS, BINARY_TARGET, qid=np.arange(240) // 10
        ),
        NUMBERS,
    ),
    "xgboost linear": lambda: (
        xgboost.XGBRegressor(booster="gblinear", n_estimators=3).fit(NUMBERS, REGRESSION_TARGET),
        NUMBERS,
    ),
    "lightgbm binary": lambda: _fit_lightgbm("LGBMClassifier", BINARY_TARGET),
    "lightgbm multiclass": lambda: _fit_lightgbm("LGBMClassifier", GRADE),
    "lightgbm stopped": _fit_stopped_lightgbm,
    "lightgbm tweedie": lambda: _fit_lightgbm("LGBMRegressor", GRADE, objective="tweedie"),
    "lightgbm linear": lambda: _fit_lightgbm("LGBMRegressor", REGRESSION_TARGET, linear_tree=True),
    "lightgbm stump": lambda: _fit_lightgbm(
        "LGBMRegressor", REGRESSION_TARGET, min_child_samples=200
    ),
    "lightgbm forest": lambda: _fit_lightgbm(
        "LGBMRegressor", REGRESSION_TARGET, boosting_type="rf", subsample=0.7, subsample_freq=1
    ),
    "catboost binary": lambda: _fit_catboost("CatBoostClassifier", BINARY_TARGET),
    "catboost multiclass": lambda: _fit_catboost("CatBoostClassifier", CLASS_LABELS),
    "catboost stopped": lambda: _fit_catboost(
        "CatBoostClassifier",
        BINARY_TARGET,
        fit={"eval_set": (X[:80], BINARY_TARGET[:80] | NOISE), "early_stopping_rounds": 2},
        n_estimators=50,
        learning_rate=0.5,
    ),
    "catboost poisson": lambda: _fit_catboost(
        "CatBoostRegressor", GRADE, NUMBERS, objective="Poisson"
    ),
    "catboost lossguide": lambda: _fit_catboost(
        "CatBoostRegressor", REGRESSION_TARGET, grow_policy="Lossguide"
    ),
    "catboost ranker": lambda: _fit_catboost(
        "CatBoostRanker", BINARY_TARGET, NUMBERS, fit={"group_id": np.arange(240) // 10}
    ),
    "skops pipeline": _fit_pipeline,
    "skops forest": lambda: (
        ensemble.RandomForestClassifier(**SMALL_MODEL_OPTIONS).fit(NUMBERS, CLASS_LABELS),
        NUMBERS,
    ),
    "skops boosting": lambda: (
        ensemble.GradientBoostingClassifier(**SMALL_MODEL_OPTIONS).fit(NUMBERS, BINARY_TARGET),
        NUMBERS,
    ),
    "skops isolation": lambda: (
        ensemble.IsolationForest(
            n_estimators=3, max_features=2, max_samples=16, random_state=0
        ).fit(NUMBERS),
        NUMBERS,
    ),
    "skops histogram": lambda: (
        ensemble.HistGradientBoostingClassifier(
            max_iter=3, max_depth=3, categorical_features=[2, 4]
        ).fit(HISTOGRAM_INPUTS, BINARY_TARGET),
        HISTOGRAM_INPUTS,
    ),
}
SUFFIXES = {
    "xgboost": ["json", "ubj"],
    "lightgbm": ["txt"],
    "catboost": ["cbm", "json"],
    "skops": ["skops"],
}
FILES = [f"{name}.{suffix}" for name in MODELS for suffix in SUFFIXES[name.split()[0]]]


@cache
def _fit_model(name):
    return MODELS[name]()


def get_fitted_case(name):
    """Return the model of `name`, with or without a suffix, and its training table."""
    return _fit_model(name.partition(".")[0])


@cache
def serialize_case(name):
    """Return the bytes of one of `FILES`."""
    model, _ = get_fitted_case(name)
    with TemporaryDirectory() as directory:
        path = Path(directory, name)
        if name.startswith("skops"):
            skops.io.dump(model, path)
        elif name.startswith("catboost"):
            model.save_model(str(path), format=path.suffix[1:])
        else:
            getattr(model, "booster_", model).save_model(path)
        return path.read_bytes()
