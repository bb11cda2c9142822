"""Data and assertions shared by the tests of the XGBoost and LightGBM adapters."""

import pickle
import re

import numpy as np
import pandas as pd
from oracles import predict_from_spec

from whyso.data.validation import validate_table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter

ROW_COUNT = 400
MANY_LEVELS = [f"level {k}" for k in range(70)]


def create_numeric_data(seed=0):
    """Return four columns, some with zeros and NaN, and a signal with a third-order interaction."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, 4))
    X[:, 1] = rng.integers(-2, 3, ROW_COUNT)
    X[rng.random(ROW_COUNT) < 0.2, 2] = 0
    signal = X[:, 0] + (X[:, 1] == 0) + X[:, 0] * X[:, 2] * X[:, 3] + X[:, 2] - (X[:, 3] > 0)
    is_missing = rng.random(ROW_COUNT) < 0.15
    X[is_missing, 2] = np.nan
    return X, signal + 2 * is_missing + rng.normal(0, 0.3, ROW_COUNT)


def create_targets(signal):
    pair = np.column_stack([signal, np.cos(signal), -(signal**2)])
    return {
        "real": signal,
        "positive": np.exp(signal / 3),
        "share": 1 / (1 + np.exp(-signal)),
        "binary": (signal > 0.8).astype(int),
        "classes": np.digitize(signal, [-0.5, 1.2]),
        "several": pair,
        "labels": (pair > np.median(pair, axis=0)).astype(int),
    }


def create_mixed_frame(seed=0, towns=("Oslo", "Bern", "Rome", "Graz")):
    """Return a frame with string, high-cardinality and integer categories, and its target."""
    rng = np.random.default_rng(seed)
    levels = {"home town": list(towns), "job": MANY_LEVELS, "zone": [300, 5, -1, 70]}
    X = pd.DataFrame({"net pay": rng.normal(size=ROW_COUNT)})
    y = X["net pay"].to_numpy()
    for name, labels in levels.items():
        codes = rng.integers(-1, len(labels), ROW_COUNT)
        X[name] = pd.Categorical.from_codes(codes, labels)
        y = y + rng.normal(size=len(labels) + 1)[codes] * (1 + (X["net pay"].to_numpy() > 0))
    return X, y


def change_levels(X, change):
    """Return `X` with the same labels under the categories that `change` returns."""
    columns = X.select_dtypes("category")
    return X.assign(**{c: X[c].cat.set_categories(change(X[c].cat.categories)) for c in columns})


def create_boundary_rows(trees, X):
    """Return `X`, and rows with one value on a threshold, one ulp from it, or special."""
    rng = np.random.default_rng(0)
    splits = trees.left >= 0
    columns = trees.column[splits] if trees.inputs is None else trees.inputs[trees.column[splits]]
    special = [np.nan, 0.0, -0.0, 1e-36, -1e-36, -0.5, -1, 1.5, 1e10, 1e300, np.inf, -np.inf]
    blocks = [X]
    for j in range(X.shape[1]):
        thresholds = np.unique(trees.threshold[splits][columns == j])
        with np.errstate(over="ignore"):
            near = [thresholds, thresholds.astype(np.float32)]
            near += [np.nextafter(v, v.dtype.type(end)) for v in near for end in (-np.inf, np.inf)]
        values = np.repeat(np.concatenate([*near, special]), 6)
        block = X[rng.integers(len(X), size=len(values))]
        block[:, j] = values
        blocks.append(block)
    return np.vstack(blocks)


def select_inputs(adapter: ModelAdapter, X):
    table = validate_table(X)
    return table.select(list(adapter.locate_inputs(table)))


def assert_adapter_matches(model, X, raw, response=None):
    """Assert that the converted trees, the link and the adapter give `raw` and `response`."""
    adapter: ModelAdapter = pickle.loads(pickle.dumps(create_adapter(model)))
    table = select_inputs(adapter, X)
    trees = pickle.loads(pickle.dumps(adapter.convert()))

    def assert_close(actual, expected):
        actual, expected = (np.reshape(a, (len(table), -1)) for a in (actual, expected))
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, 100 * trees.precision, 100 * trees.precision)

    scores = predict_from_spec(trees, table)
    assert_close(scores, raw)
    assert_close(adapter.predict_raw(table), raw)
    if response is not None:
        assert_close(adapter.link.inverse_link(scores), response)
        assert_close(adapter.predict_response(table), response)
    return trees


def expand_binary(positive):
    return np.column_stack([1 - positive, positive])


def format_test_id(value):
    """Return a test id without a function's address, which would differ between workers."""
    return re.sub(r" at 0x\w+", "", str(value))
