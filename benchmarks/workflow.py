"""The calls of `workflow_calls.py` that no other suite times, each beside its nearest peer."""

from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from fairlearn import metrics as fairness
from peers import get_native_contributions
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from timing import create_row, time_call
from workflow_calls import (
    CANDIDATE_COUNT,
    EXPECT,
    RULE,
    TRUTH_REPEATS,
    create_calls,
    create_portfolio,
)

ROW_COUNTS = 3_000, 30_000
RESAMPLE_COUNT = 100
MIN_SECONDS = 0.5


def bootstrap_metrics(portfolio):
    probabilities = portfolio.model.predict_proba(portfolio.table)[:, 1]
    calibration_curve(portfolio.target, probabilities, n_bins=10, strategy="quantile")
    for rows in np.random.default_rng(0).integers(
        len(probabilities), size=(RESAMPLE_COUNT, len(probabilities))
    ):
        target, predictions = portfolio.target[rows], probabilities[rows]
        for metric in metrics.roc_auc_score, metrics.brier_score_loss, metrics.log_loss:
            metric(target, predictions)
        ks_2samp(predictions[target == 1], predictions[target == 0], method="asymp")


def compare_groups(portfolio):
    rates = fairness.selection_rate, fairness.false_positive_rate, fairness.false_negative_rate
    frame = fairness.MetricFrame(
        metrics={rate.__name__: rate for rate in rates},
        y_true=portfolio.target,
        y_pred=portfolio.model.predict_proba(portfolio.table)[:, 1] >= RULE["cutoff"],
        sensitive_features=portfolio.groups,
    )
    values = pd.DataFrame(get_native_contributions(portfolio.model, portfolio.table))
    return frame.ratio(), values.groupby(portfolio.groups).mean()


def create_peers(portfolio, directory):
    """Return, by whyso's call: the peer's name, its function, and the target ratio or None."""
    model, table, target = portfolio.model, portfolio.table, portfolio.target
    signs = {name: 1 if direction == "up" else -1 for name, direction in EXPECT.items()}
    constrained = clone(model).set_params(monotone_constraints=signs)
    values = get_native_contributions(model, table).astype(float)
    paths = directory / "model.joblib", directory / "values.joblib"

    def fit_and_explain(count, row_count):
        for _ in range(count):
            get_native_contributions(
                clone(model).fit(table[:row_count], target[:row_count]), table[: len(table) // 5]
            )

    return {
        "evaluate_performance": (
            f"scikit-learn, {RESAMPLE_COUNT} resamples",
            lambda: bootstrap_metrics(portfolio),
            2,
        ),
        "group_gap": (
            "Fairlearn and XGBoost's contributions",
            lambda: compare_groups(portfolio),
            2,
        ),
        "refit_with_constraints": ("the fit alone", lambda: constrained.fit(table, target), 0.5),
        "search_alternatives": (
            "its fits and their contributions",
            lambda: fit_and_explain(CANDIDATE_COUNT + 2, len(table) // 2),
            0.5,
        ),
        "truth_test": (
            "a fit and its contributions",
            lambda: fit_and_explain(TRUTH_REPEATS, len(table)),
            0.5,
        ),
        "save_bundle": ("joblib", lambda: joblib.dump((model, table), paths[0]), None),
        "load_bundle": ("joblib", lambda: joblib.load(paths[0]), None),
        "save_result": ("joblib", lambda: joblib.dump((values, table), paths[1]), None),
        "load_result": ("joblib", lambda: joblib.load(paths[1]), None),
    }


def run_benchmarks(threads):
    with TemporaryDirectory() as directory_name:
        for row_count in ROW_COUNTS:
            portfolio, directory = create_portfolio(row_count, threads), Path(directory_name)
            calls = create_calls(portfolio, threads, directory)
            for name, (peer_name, peer, ratio) in create_peers(portfolio, directory).items():
                if row_count == ROW_COUNTS[0]:
                    calls[name]()  # warm-up: imports, and loads the kernels
                times = [time_call(function, MIN_SECONDS)[0] for function in (calls[name], peer)]
                yield create_row(f"`{name}`, {row_count:,} rows", *times, peer_name, ratio)
