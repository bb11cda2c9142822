"""LIME beside the lime package, at 5,000 neighbours a row.

The two define their neighbours differently, so their values cannot be equal, only correlated.
They are compared on the categories, where both draw real values. lime's weight sets the row's level
against the others; times their fraction of rows, it is a contribution against the whole reference.
"""

import numpy as np
from fitted import fit_booster, load_encoded_census
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import create_row, time_call

import whyso
from whyso.datasets import load_census

SAMPLES = 5000
MIN_CORRELATION = 0.5


def run_lime(predict, table, row_count, categories):
    data = table.to_numpy()
    explainer = LimeTabularExplainer(data, categorical_features=categories, random_state=0)
    values = np.zeros((row_count, data.shape[1]))
    for row in range(row_count):
        explanation = explainer.explain_instance(data[row], predict, num_samples=SAMPLES)
        for feature, weight in explanation.as_map()[1]:
            values[row, feature] = weight
    return values


def compare_with_lime(name, model, predict, row_count, threads, target_ratio):
    table = load_encoded_census()[0]
    categories = np.flatnonzero(load_census()[0].dtypes == "category").tolist()

    def run_whyso():
        explainer = whyso.Explainer(model, table, threads=threads)
        return explainer.lime(table[:row_count], samples=SAMPLES).values

    run_whyso()  # warm-up: loads the kernels
    seconds, values = time_call(run_whyso)
    peer_seconds, weights = time_call(lambda: run_lime(predict, table, row_count, categories))
    data = table.to_numpy()
    peer_values = weights * [(data != row).mean(axis=0) for row in data[:row_count]]
    correlation = np.corrcoef(values[:, categories].ravel(), peer_values[:, categories].ravel())[
        0, 1
    ]
    if not correlation >= MIN_CORRELATION:
        raise AssertionError(f"{name}: whyso and lime have a correlation of {correlation:.2f}")
    return create_row(
        f"LIME of {row_count} rows, {name}", seconds, peer_seconds, "lime", target_ratio
    )


def run_benchmarks(threads):
    table, target = load_encoded_census()
    boosted = fit_booster("XGBoost", threads)
    yield compare_with_lime("XGBoost", boosted, boosted.predict_proba, 100, threads, 10)

    forest = RandomForestClassifier(random_state=0, n_jobs=threads)
    pipeline = make_pipeline(StandardScaler(), forest).fit(table.to_numpy(), target)
    yield compare_with_lime(
        "forest in a Pipeline", pipeline, pipeline.predict_proba, 100, threads, 5
    )

    def predict_black_box(rows):
        return boosted.predict_proba(rows)[:, 1]

    yield compare_with_lime("black box", predict_black_box, boosted.predict_proba, 100, threads, 1)
