"""The full Census report, audit included. It has no peer, so it is compared with a time limit."""

import tempfile
from pathlib import Path

from fitted import load_encoded_census
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from timing import create_row, time_call

import whyso


def run_benchmarks(threads):
    X, X_test, y, y_test = train_test_split(*load_encoded_census(), random_state=0)
    models = {
        "LightGBM": (LGBMClassifier(n_estimators=200, n_jobs=threads, verbose=-1), 20),
        "default random forest": (RandomForestClassifier(random_state=0, n_jobs=threads), 60),
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, (model, limit) in models.items():
            model.fit(X, y)

            def write_report(size=None, model=model, **options):
                holdout = X_test[:size], y_test[:size]
                explainer = whyso.Explainer(
                    model, X[:size], y[:size], holdout=holdout, threads=threads
                )
                return explainer.report(Path(directory) / "report.html", **options)

            write_report(200, top=1, max_rows=20, cases=False)  # warm-up: loads the kernels
            seconds, _ = time_call(write_report)
            yield create_row(f"Census report with audit, {name}", seconds, limit, "the limit", 1)
