"""Tables and models of many shapes, unlike the Census ones that the other suites use."""

import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from fitted import encode_categories
from joblib import Memory
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from whyso.datasets import load_ames

ROWS = 10_000


class FittedCase(NamedTuple):
    model: Any
    table: Any
    target: Any


def make_numeric(features=20, rows=ROWS, classes=2):
    """Return correlated columns, and a target with decaying, nonlinear and interacting effects."""
    rng = np.random.default_rng(features)
    values = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))
    slopes = np.random.default_rng(0).normal(size=(features, classes))
    scores = np.tanh(values) @ (slopes * 3 / np.sqrt(1 + np.arange(features))[:, np.newaxis])
    scores[:, 0] += values[:, 0] * values[:, 1] + np.sin(2 * values[:, 2]) * values[:, 3]
    target = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame(values).add_prefix("x"), target


def make_categorical(level_counts):
    table, target = make_numeric(10)
    rng = np.random.default_rng(1)
    for k, count in enumerate(level_counts):
        noisy = table.pop(f"x{k}") + rng.normal(0, 0.3, len(table))
        codes = rng.permutation(count)[pd.qcut(noisy, count, labels=False)]
        table[f"c{k}"] = pd.Categorical.from_codes(codes, [f"level {n}" for n in range(count)])
    return table, target


def make_sparse():
    table, _ = make_numeric(1000)
    values = table.where(table > 2, 0.0).to_numpy()
    scores = values @ np.random.default_rng(0).normal(size=1000)
    return sparse.csr_matrix(values), (scores > np.median(scores)).astype(int)


def load_encoded_ames():
    table, price = load_ames()
    return encode_categories(table), price


def add_one_hot_encoder(model):
    encoder = OneHotEncoder(sparse_output=False), make_column_selector(dtype_include="category")
    return make_pipeline(make_column_transformer(encoder, remainder=StandardScaler()), model)


def create_lightgbm(**options):
    return LGBMClassifier(verbose=-1, **options)


def create_catboost(**options):
    return CatBoostClassifier(iterations=300, verbose=0, allow_writing_files=False, **options)


CASES = {
    "XGBoost, 20 features": lambda: (XGBClassifier(), make_numeric()),
    "XGBoost, 5 features": lambda: (XGBClassifier(), make_numeric(5)),
    "LightGBM, Ames": lambda: (LGBMRegressor(verbose=-1), load_encoded_ames()),
    "XGBoost, 1,000 features": lambda: (XGBClassifier(max_bin=32), make_numeric(1000)),
    "LightGBM, 1,000 sparse features": lambda: (create_lightgbm(), make_sparse()),
    "XGBoost, stumps": lambda: (XGBClassifier(n_estimators=500, max_depth=1), make_numeric()),
    "XGBoost, depth 12": lambda: (XGBClassifier(max_depth=12), make_numeric()),
    "LightGBM, 255 leaves": lambda: (create_lightgbm(num_leaves=255), make_numeric(80)),
    "XGBoost, 2,000 trees": lambda: (
        XGBClassifier(n_estimators=2000, max_depth=4, learning_rate=0.03),
        make_numeric(),
    ),
    "XGBoost, 10 classes": lambda: (XGBClassifier(n_estimators=40), make_numeric(classes=10)),
    "LightGBM, 3,000 levels": lambda: (
        create_lightgbm(min_data_per_group=3, cat_smooth=1),
        make_categorical([3000, 50]),
    ),
    "CatBoost, numbers": lambda: (create_catboost(), make_numeric()),
    "CatBoost, categories": lambda: (
        create_catboost(cat_features=["c0", "c1", "c2"]),
        make_categorical([200, 12, 5]),
    ),
    "scikit-learn booster": lambda: (
        HistGradientBoostingClassifier(random_state=0),
        make_numeric(),
    ),
    "Random forest": lambda: (
        RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
        make_numeric(),
    ),
    "XGBoost in a Pipeline": lambda: (
        add_one_hot_encoder(XGBClassifier()),
        make_categorical([30, 12, 5]),
    ),
    "Logistic regression": lambda: (LogisticRegression(), make_numeric(80)),
}


# WHYSO_BENCH_CACHE may name a directory that keeps the fitted models between runs.
@Memory(os.environ.get("WHYSO_BENCH_CACHE"), verbose=0).cache
def fit_case(name):
    model, (table, target) = CASES[name]()
    return FittedCase(model.fit(table, target), table, target)
