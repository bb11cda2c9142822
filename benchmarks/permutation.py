"""Permutation importance beside scikit-learn's, by log loss with five repeats on Census."""

import fitted
import numpy as np
import timing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whyso import Explainer
from whyso.datasets import load_census

REPEATS = 5
PIPELINE_ROWS = 10_000


def compare_with_sklearn(name, model, table, target, threads, target_ratio):
    def run_whyso():
        explainer = Explainer(model, table, target, threads=threads)
        return explainer.permutation_importance(repeats=REPEATS)

    def run_sklearn():
        return permutation_importance(
            model, table, target, scoring="neg_log_loss", n_repeats=REPEATS, random_state=0
        )

    run_whyso()  # warm-up: loads the kernels
    seconds, importance = timing.time_call(run_whyso)
    peer_seconds, peer = timing.time_call(run_sklearn)
    # The shuffles differ, so the two agree only to within their errors.
    error = np.hypot(importance.stderr, peer.importances_std / np.sqrt(REPEATS - 1))
    if not (np.abs(importance.values - peer.importances_mean) <= 6 * error + 1e-6).all():
        raise AssertionError(f"{name}: whyso and scikit-learn differ")
    return timing.create_row(name, seconds, peer_seconds, "scikit-learn", target_ratio)


def create_pipeline(model, numeric_transformer):
    categories = make_column_selector(dtype_include="category")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((encoder, categories), remainder=numeric_transformer), model
    )


def run_benchmarks(threads):
    name = "Permutation importance"
    booster = fitted.fit_booster("XGBoost", threads)
    yield compare_with_sklearn(
        f"{name}, XGBoost", booster, *fitted.load_encoded_census(), threads, 10
    )

    table, target = load_census()
    rows = table[:PIPELINE_ROWS], target[:PIPELINE_ROWS]
    forest = create_pipeline(RandomForestClassifier(random_state=0, n_jobs=threads), "passthrough")
    sample_name = f"{name}, {PIPELINE_ROWS:,} rows"
    forest.fit(table, target)
    yield compare_with_sklearn(
        f"{sample_name}, random forest in a Pipeline", forest, *rows, threads, 5
    )

    network = MLPClassifier(early_stopping=True, random_state=0)
    network = create_pipeline(network, StandardScaler()).fit(*rows)
    yield compare_with_sklearn(
        f"{sample_name}, neural network (black box)", network, *rows, threads, 2
    )
