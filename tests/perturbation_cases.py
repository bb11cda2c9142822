"""Models of each kind on one small table, for the methods that change a column."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from library_versions import (
    create_threshold_classifier,
)
from random_models import create_dataset
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

KINDS = ["regression", "binary", "multiclass", "targets", "labels", "linear"]


@cache
def fit_case(kind):
    """Return a fitted model, its table and its targets."""
    table, continuous = create_dataset(0, row_count=120)
    labels = np.where(continuous > 0.2, "late", "early")
    model, target = {
        "regression": (
            xgboost.XGBRegressor(n_estimators=6, enable_categorical=True, tree_method="hist"),
            continuous,
        ),
        "binary": (RandomForestClassifier(6, min_samples_leaf=2, random_state=0), labels),
        "multiclass": (
            lightgbm.LGBMClassifier(n_estimators=6, min_child_samples=4, verbose=-1),
            np.digitize(continuous, [-0.5, 0.5]) * 10,
        ),
        "targets": (RandomForestRegressor(3, random_state=0), np.c_[continuous, continuous**2]),
        "labels": (
            RandomForestClassifier(5, random_state=0),
            np.c_[continuous > 0, continuous > 1] * 1,
        ),
        "linear": (LogisticRegression(), labels),
        "margin": (LinearSVC(), labels),
        "threshold": (LogisticRegression(), labels),
    }[kind]
    if kind == "threshold":
        model = create_threshold_classifier(model, 0.3)
    if kind not in ("regression", "multiclass"):
        steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=SimpleImputer())
        model = make_pipeline(steps, model)
    return model.fit(table, target), table, target


def predict_response(model, rows):
    """Return the explained outputs, from the model's native predict methods."""
    if not hasattr(model, "predict_proba"):
        return model.predict(rows).astype(float)
    probabilities = model.predict_proba(rows)
    if isinstance(probabilities, list):
        return np.column_stack(
            [target_probabilities[:, 1] for target_probabilities in probabilities]
        )
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def create_mixed_table(rows=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "whole": rng.integers(0, 200, rows),
            "nullable": pd.array(rng.integers(0, 200, rows), "Int64"),
            "single": rng.exponential(size=rows).astype("float32"),
            "flag": rng.random(rows) < 0.3,
            "day": pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(rng.permutation(rows), "D"),
            "text": rng.choice(["größe", "$1 to $2", "c"], rows),
            "kind": pd.Categorical(rng.choice(["p", "q", "r"], rows)),
        }
    )
    table.loc[:4, ["nullable", "single", "day", "text", "kind"]] = None
    return table


def predict_mixed(rows):
    """Return predictions that depend on every column of the mixed table."""
    amounts = rows.whole / 100 + rows.nullable.fillna(0).astype(float) / 100 + rows.single.fillna(0)
    levels = 1.0 * rows.flag + (rows.text == "c") + (rows.kind == "q")
    return (amounts * levels + rows.day.dt.day.fillna(0) / 30).to_numpy(float)
