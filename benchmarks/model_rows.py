"""The predictions ("model rows") that a black box's Shapley values take, beside the release.

Both explain the same rows at their default settings, with several seeds. The variance between the
seeds scales each count to an error of 2.5%. The set-up, which all rows share, is not counted.
"""

import warnings
from functools import partial

import numpy as np
from composite import create_wide_table
from fitted import load_encoded_census
from release import RELEASE, call_in_release
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import assert_agreement, create_row, is_quick

import whyso

REFERENCE_ROWS, TRAINING_ROWS, EXPLAINED_ROWS = 5000, 500, 12
SEEDS = range(3)
TARGET_RATIO = 2.0


class CountingModel:
    """A fitted estimator as a function that counts the rows that it predicts."""

    def __init__(self, estimator):
        self.estimator, self.row_count = estimator, 0

    def __call__(self, table):
        self.row_count += len(table)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(table)[:, 1]
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(table)
        return self.estimator.predict(table)


def fit_black_boxes(table, target):
    """Return the scaled table and the models by name. No model saw the first rows of the table."""
    table, target = StandardScaler().fit_transform(np.ascontiguousarray(table)), np.asarray(target)
    rest = table[REFERENCE_ROWS:], target[REFERENCE_ROWS:]
    sample = [array[:TRAINING_ROWS] for array in rest]
    with warnings.catch_warnings(action="ignore"):  # of a short training run
        estimators = {
            "neural net": MLPClassifier((64, 32), max_iter=20, random_state=0).fit(*rest),
            "SVC": SVC().fit(*sample),
            "nearest neighbours": KNeighborsClassifier(15, algorithm="brute").fit(*sample),
        }
    return table, {name: CountingModel(estimator) for name, estimator in estimators.items()}


def count_model_rows(model, table):
    """Return the mean values over the seeds, and the model rows for one row at 2.5% error."""
    values, counts = [], []
    for seed in SEEDS:
        explainer = whyso.Explainer(model, table[:REFERENCE_ROWS], seed=seed, threads=1)
        explainer.shap(table[-1:])
        model.row_count = 0
        values.append(np.array(explainer.shap(table[-EXPLAINED_ROWS:]).values))
        counts.append(model.row_count / EXPLAINED_ROWS)
    mean = np.mean(values, axis=0)
    variance = np.var(values, axis=0, ddof=1).sum() / np.sum(mean**2)
    return mean, np.mean(counts) * variance / 0.025**2


def run_benchmarks(threads):
    """Model rows do not depend on `threads`."""
    tables = {"Census": load_encoded_census, "27 features": create_wide_table}
    for table_name in list(tables)[: 1 if is_quick() else None]:
        table, models = fit_black_boxes(*tables[table_name]())
        for model_name, model in models.items():
            name, count = f"{table_name}, {model_name}", partial(count_model_rows, model, table)
            (values, row_count), (expected, release_count) = count(), call_in_release(count)
            assert_agreement(name, values, expected, 0.05)
            yield create_row(name, row_count, release_count, RELEASE, TARGET_RATIO, "model rows")
