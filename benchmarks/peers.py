"""The peers' Shapley values, and time estimates for peers that would take too long."""

import os
import signal
from contextlib import contextmanager

import catboost
import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from scipy import sparse
from timing import time_call
from woodelf import WoodelfExplainer

SHAP_REFERENCE_ROWS = 100  # its default; whyso and Woodelf use the whole reference
PEER_SECONDS = 0.5


def split_final_step(model, rows):
    """Return the final estimator and its input: peers explain a Pipeline's encoded columns."""
    return (model[-1], model[:-1].transform(rows)) if hasattr(model, "steps") else (model, rows)


def to_dense(rows):
    return rows.toarray() if sparse.issparse(rows) else rows


def get_native_contributions(model, rows, reference=None):
    """Return the model library's own values, without the base. Only CatBoost takes `reference`."""
    model, rows = split_final_step(model, rows)
    if isinstance(model, xgboost.XGBModel):
        values = model.get_booster().predict(xgboost.DMatrix(rows), pred_contribs=True)
    elif isinstance(model, lightgbm.LGBMModel):
        values = to_dense(model.predict(rows, pred_contrib=True))
    else:
        options = {"thread_count": int(os.environ["OMP_NUM_THREADS"])}
        if reference is not None:
            options["reference_data"] = _create_pool(model, reference[:SHAP_REFERENCE_ROWS])
        values = model.get_feature_importance(_create_pool(model, rows), "ShapValues", **options)
    return np.moveaxis(values[..., :-1], -1, 1)


def _create_pool(model, rows):
    labels = np.arange(len(rows)) % 2  # required with a reference, but unused
    return catboost.Pool(rows, labels, cat_features=model.get_cat_feature_indices())


def has_categories(model, rows):
    return "category" in map(str, getattr(split_final_step(model, rows[:1])[1], "dtypes", []))


def has_native_contributions(model):
    final = model[-1] if hasattr(model, "steps") else model
    return isinstance(final, xgboost.XGBModel | lightgbm.LGBMModel | catboost.CatBoost)


def create_shap_explainer(model, reference=None, training_rows=None):
    """Return a function that explains rows with shap's experimental, and fastest, algorithms.

    Without `reference`, its values are path-dependent. shap leaves a booster's to the booster's own
    library, unless it counts the `training_rows` in each node itself.
    """
    final, options = model[-1] if hasattr(model, "steps") else model, {}
    if reference is not None:
        reference = split_final_step(model, reference[:SHAP_REFERENCE_ROWS])[1]
        if hasattr(final, "coef_"):
            return shap.LinearExplainer(final, reference).shap_values
        options = {"data": to_dense(reference)}
    elif training_rows is not None:
        inputs = to_dense(split_final_step(model, training_rows)[1])
        masker = shap.maskers.Independent(inputs, max_samples=len(inputs))
        options = {"data": masker, "feature_perturbation": "tree_path_dependent"}
    explainer = shap.TreeExplainer(final, **options, enable_experimental=True)
    return lambda rows: explainer.shap_values(
        to_dense(split_final_step(model, rows)[1]), check_additivity=False
    )


def create_permutation_explainer(model, reference):
    """Return a function that explains rows as a black box, since shap's trees refuse categories."""
    dtypes = {name: dtype for name, dtype in reference.dtypes.items() if dtype == "category"}

    def encode_rows(rows):
        return rows.assign(**{name: rows[name].cat.codes for name in dtypes}).to_numpy(float)

    def predict_score(codes):
        rows = pd.DataFrame(codes, columns=reference.columns)
        for name, dtype in dtypes.items():
            rows[name] = pd.Categorical.from_codes(rows[name].astype(int), dtype=dtype)
        return model.predict(rows, raw_score=True)

    explainer = shap.PermutationExplainer(
        predict_score, encode_rows(reference[:SHAP_REFERENCE_ROWS])
    )
    one_permutation = 2 * reference.shape[1] + 1  # its minimum
    return lambda rows: explainer(encode_rows(rows), max_evals=one_permutation, silent=True).values


def run_woodelf(model, reference, rows):
    if isinstance(rows, np.ndarray):  # it takes only frames
        rows, reference = (
            None if a is None else pd.DataFrame(a).add_prefix("f") for a in (rows, reference)
        )
    return WoodelfExplainer(model, reference).shap_values(rows)


def estimate_seconds(explain, rows):
    """Return the seconds for all `rows`, extrapolated from two smaller runs if they are slow."""
    total, size = rows.shape[0], 16
    previous_seconds, _ = time_call(lambda: explain(rows[:size]), 0)
    while 4 * size < total:
        size *= 4
        seconds, _ = time_call(lambda size=size: explain(rows[:size]), 0)
        if seconds - previous_seconds > PEER_SECONDS:
            return seconds + (seconds - previous_seconds) / (size - size // 4) * (total - size)
        previous_seconds = seconds
    return time_call(lambda: explain(rows), PEER_SECONDS)[0]


@contextmanager
def enforce_timeout(seconds):
    def raise_timeout(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
