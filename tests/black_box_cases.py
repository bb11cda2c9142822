"""Models, tables and assertions that the tests of the black-box backend share."""

import numpy as np
import pytest

VALUES_AND_INTERACTIONS = pytest.mark.parametrize(
    "interactions", [False, True], ids=["values", "interactions"]
)
ALL_ESTIMATORS = pytest.mark.parametrize(
    "options",
    [{}, {"exact": False, "budget": 1600}, {"exact": False, "budget": 12_000}],
    ids=["exact", "some reference rows", "all reference rows"],
)


class RandomFunction:
    """Third-order products and a ridge of every order, which records each call's row count."""

    def __init__(self, column_count, seed=0, output_count=1):
        rng = np.random.default_rng(seed)
        self.triples = [rng.choice(column_count, 3, replace=False) for _ in range(column_count)]
        self.coefficients = rng.normal(size=(column_count, output_count)) / 2
        self.slopes = rng.normal(size=(column_count, output_count))
        self.call_sizes = []

    def __call__(self, table):
        x = np.tanh(np.nan_to_num(np.asarray(table, dtype=float), nan=0.7))
        self.call_sizes.append(len(x))
        products = np.column_stack([x[:, i] * x[:, j] * x[:, k] for i, j, k in self.triples])
        ridge = x @ self.slopes
        outputs = products @ self.coefficients + ridge + 2 * np.sin(ridge / 2 + 1)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def create_matrix(row_count, column_count, seed=0):
    """Return normal columns with some NaN. The first two are rounded to few distinct values."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(row_count, column_count))
    table[:, :2] = table[:, :2].round()
    table[rng.random(table.shape) < 0.05] = np.nan
    return table


def explain_rows(explainer, rows, interactions, **options):
    return (explainer.interactions if interactions else explainer.shap)(rows, **options)


def sum_attributions(result, interactions):
    return result.base + result.values.sum(axis=(1, 2) if interactions else 1)


def assert_within_errors(result, exact, tolerance=1e-10):
    margin = 0 if result.exact else 5 * result.stderr
    np.testing.assert_array_less(np.abs(result.values - exact), margin + tolerance)
