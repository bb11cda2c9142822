"""Well-fitted models of well-behaved tables, on which the audit should raise nothing."""

import numpy as np
import pandas as pd
import xgboost
from library_versions import has_version
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyso

KINDS = ("logistic", "booster", "xgboost", "forest", "regression")
ROWS, HOLDOUT_ROWS = 6000, 3000


def create_table(seed, row_count=ROWS + HOLDOUT_ROWS):
    """Return six correlated numbers and a category, and a score that is monotone in each number."""
    rng = np.random.default_rng([seed, 1])
    normal = rng.normal(size=(row_count, 6)) + 0.4 * rng.normal(size=(row_count, 1))
    frame = pd.DataFrame(50 + 10 * normal, columns=list("abcdef"))
    frame["b"] = 1000 * np.exp(0.5 * normal[:, 1])
    codes = rng.choice(4, row_count, p=[0.4, 0.3, 0.2, 0.1])
    frame["region"] = pd.Categorical.from_codes(codes, ["north", "south", "east", "west"])
    slopes = np.array([1.2, 0.9, 0.6, 0.4, 0.2, 0]) * rng.uniform(0.8, 1.2, 6)
    slopes *= rng.choice([-1, 1], 6)
    return frame, normal @ slopes + rng.normal(0, 0.4, 4)[codes] - 1


def draw_targets(seed, score, kind="booster"):
    rng = np.random.default_rng([seed, 2])
    if kind == "regression":
        return pd.Series(100 + 10 * (score + rng.normal(size=len(score))), name="price")
    return pd.Series((rng.random(len(score)) < expit(score)).astype(int), name="default")


def create_estimator(kind, seed):
    categories = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["region"]), remainder=StandardScaler()
    )
    boosting = {"max_iter": 60, "max_depth": 3, "random_state": seed}

    def create_booster(booster_class):
        booster = booster_class(**boosting)  # it reads category columns by default from 1.6
        return booster if has_version("sklearn", "1.6") else make_pipeline(categories, booster)

    return {
        "logistic": lambda: make_pipeline(categories, LogisticRegression()),
        "booster": lambda: create_booster(HistGradientBoostingClassifier),
        "regression": lambda: create_booster(HistGradientBoostingRegressor),
        "xgboost": lambda: xgboost.XGBClassifier(
            n_estimators=60,
            max_depth=3,
            learning_rate=0.1,
            enable_categorical=True,
            tree_method="hist",
            n_jobs=1,
        ),
        "forest": lambda: make_pipeline(
            categories, RandomForestClassifier(40, min_samples_leaf=15, random_state=seed)
        ),
    }[kind]()


def fit_explainer(model, frame, target, seed, holdout_size=HOLDOUT_ROWS):
    """Fit `model` on all but the last `holdout_size` rows, and return its Explainer."""
    train = frame[:-holdout_size], target[:-holdout_size]
    holdout = frame[-holdout_size:], target[-holdout_size:]
    return whyso.Explainer(model.fit(*train), *train, holdout=holdout, seed=seed, threads=1)


def create_explainer(seed, kind=None):
    kind = kind or KINDS[seed % len(KINDS)]
    frame, score = create_table(seed)
    return fit_explainer(create_estimator(kind, seed), frame, draw_targets(seed, score, kind), seed)
