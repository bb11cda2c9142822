"""Drift of a million rows, beside their Shapley values and two peers; and `whyso monitor`'s memory.

`--drift-python` takes the Python of an environment that has Evidently and NannyML, which need
pandas 2. The peers get the scores ready-made, and compute no Shapley values.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xgboost
from streaming import LAUNCHER_SCRIPT
from timing import create_row, time_call

import whyso

ROW_COUNT, CAPPED_ROWS, FILE_LENGTHS = 1_000_000, 20_000, (1_000_000, 4_000_000)
MAX_GROWTH = 1.15  # of the peak memory, from the shorter file to the longer


def draw_rows(table, row_count):
    indices = np.random.default_rng(0).integers(len(table), size=row_count)
    return table.iloc[indices].reset_index(drop=True)


def time_peers(python, directory):
    """Return the name and the seconds of the faster peer."""
    script = Path(__file__).with_name("drift_peers.py")
    times = json.loads(subprocess.check_output([python, script, directory]).splitlines()[-1])
    print("Peers' wall and CPU seconds:", times, file=sys.stderr)
    name = min(times, key=times.get)
    return name, times[name][0]


def measure_peak_megabytes(directory, threads):
    files = [
        "new.parquet",
        "--model",
        "model.ubj",
        "--reference",
        "old.parquet",
        "--out",
        "out.json",
    ]
    options = ["--target", "income", "--period", "month", "--threads", str(threads)]
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, "-m", "whyso", "monitor"]
    peak = subprocess.check_output([*command, *files, *options], cwd=directory)
    return int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_benchmarks(threads):
    X, y = whyso.datasets.load_census()
    options = {"n_estimators": 100, "max_depth": 4, "enable_categorical": True, "n_jobs": threads}
    model = xgboost.XGBClassifier(**options).fit(X, y)
    explainer = whyso.Explainer(model, X, y, threads=threads)
    reference = X.assign(income=y, month=X.index % 12, score=model.predict(X, output_margin=True))
    table = draw_rows(reference, ROW_COUNT)
    rows = table[X.columns]
    explainer.detect_drift(rows[:1000], adverse=1, cutoff=0.5)  # loads the kernels and the baseline

    shapley_seconds, values = time_call(lambda: explainer.shap(rows))
    seconds, drift = time_call(lambda: explainer.detect_drift(rows))
    np.testing.assert_allclose(drift.values, values.values.mean(axis=0), atol=1e-9)
    name = f"Drift of {ROW_COUNT:,} rows"
    yield create_row(name, seconds, shapley_seconds, "their Shapley values", 0.5)
    for label, arguments in {
        "with 12 periods": {"period": table["month"]},
        "with declines and reasons": {"adverse": 1, "cutoff": 0.5},
        "with outcomes": {"target": table["income"]},
    }.items():
        other_seconds = time_call(lambda a=arguments: explainer.detect_drift(rows, **a))[0]
        yield create_row(
            f"{name}, {label}", other_seconds, shapley_seconds, "their Shapley values", 0.5
        )

    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if peer_python := os.environ.get("WHYSO_BENCHMARK_DRIFT_PYTHON"):
            reference[[*X, "score"]].to_parquet(directory / "old.parquet")
            table[[*X, "score"]].to_parquet(directory / "new.parquet")
            peer_name, peer_seconds = time_peers(peer_python, directory)
            yield create_row(name, seconds, peer_seconds, peer_name, 10)
            capped = time_call(lambda: explainer.detect_drift(rows, max_rows=CAPPED_ROWS))[0]
            yield create_row(
                f"{name}, {CAPPED_ROWS:,} explained", capped, peer_seconds, peer_name, 10
            )

        model.save_model(directory / "model.ubj")
        reference.to_parquet(directory / "old.parquet")
        peaks = []
        for length in FILE_LENGTHS:
            draw_rows(reference, length).to_parquet(
                directory / "new.parquet", row_group_size=250_000
            )
            peaks.append(measure_peak_megabytes(directory, threads))
        name = f"`whyso monitor` with outcomes, {FILE_LENGTHS[1]:,} rows, peak memory"
        yield create_row(
            name, peaks[1], peaks[0], f"{FILE_LENGTHS[0]:,} rows", 1 / MAX_GROWTH, "MB"
        )
