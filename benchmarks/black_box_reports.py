"""The model rows of a black box's report beside the release's, and whether that report is right.

Its importances are compared with those of many more rows, each at a larger budget. Its estimate of
its own cost is read from a standard error stream that is no terminal.
"""

import contextlib
import io
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fitted import load_encoded_census
from model_rows import REFERENCE_ROWS, fit_black_boxes
from release import RELEASE, call_in_release
from timing import create_row, is_quick

import whyso

TARGET_RATIO = 10.0
TRUTH_ROWS, TRUTH_BUDGET = 1000, 2000
MAX_Z_SCORE = 3.0


def write_report(model, explainer):
    """Return the report's model rows, and what it printed to stderr."""
    model.row_count = 0
    with TemporaryDirectory() as directory, contextlib.redirect_stderr(io.StringIO()) as log:
        explainer.report(Path(directory, "report.html"))
    return model.row_count, log.getvalue()


def count_report_rows(model, reference, target):
    return write_report(model, whyso.Explainer(model, reference, target))[0]


def compute_expected_importance(model, reference):
    """Return the mean absolute Shapley values of many rows, and their standard errors."""
    explainer = whyso.Explainer(model, reference, seed=1)
    magnitudes = np.abs(explainer.shap(reference[:TRUTH_ROWS], budget=TRUTH_BUDGET).values)
    variances = magnitudes.var(axis=0) * (1 / TRUTH_ROWS - 1 / len(reference))
    return magnitudes.mean(axis=0), np.sqrt(variances)


def check_report(name, model, reference, target):
    from whyso.audit import Analysis  # which the release lacks

    explainer = whyso.Explainer(model, reference, target)
    row_count, log = write_report(model, explainer)
    importance = Analysis(explainer._context).importance
    values, stderr = importance.values, importance.stderr
    expected, expected_stderr = compute_expected_importance(model, reference)
    shared_count = len(np.intersect1d(np.argsort(-values)[:5], np.argsort(-expected)[:5]))
    yield create_row(f"{name}, top five", 5, shared_count, "in a large run's", 1, "features")
    z_score = np.max(np.abs(values - expected) / np.hypot(stderr, expected_stderr))
    yield create_row(f"{name}, worst importance", z_score, MAX_Z_SCORE, "limit", 1, "stderr")
    if estimate := re.search(r"for roughly ([\d,]+) predictions", log):  # a short report has none
        announced = int(estimate[1].replace(",", ""))
        yield create_row(f"{name}, estimate", row_count, announced, "announced", 0.5, "model rows")
    release_count = call_in_release(partial(count_report_rows, model, reference, target))
    counts = row_count, release_count
    yield create_row(f"{name}, report", *counts, RELEASE, TARGET_RATIO, "model rows")


def run_benchmarks(threads):
    """Model rows do not depend on `threads`."""
    census, target = load_encoded_census()
    table, models = fit_black_boxes(census, target)
    reference, target = table[:REFERENCE_ROWS], np.asarray(target)[:REFERENCE_ROWS]
    for name in ["neural net"] if is_quick() else models:
        yield from check_report(f"Census, {name}", models[name], reference, target)
