"""The surrogate control variate: exact values, bias, coverage, repeatability and cost."""

import pickle

import numpy as np
import pandas as pd
import pytest
from black_box_cases import RandomFunction, assert_within_errors, create_matrix
from oracles import compute_relative_error, enumerate_shapley_values
from scipy.special import expit

from whyso import Explainer
from whyso.methods.shapley.reference_values import explain_reference
from whyso.models.blackbox import budgets
from whyso.models.blackbox.oblivious_trees import fit_trees, predict_trees
from whyso.models.blackbox.surrogate import TRAINING_BATCH_ROWS, TRAINING_ROWS
from whyso.stats.bootstrap import Z_95


class GatedModel:
    """A probability with threshold interactions of 8 columns. It ignores any further ones."""

    def __init__(self):
        self.call_sizes = []

    def __call__(self, table):
        x = np.nan_to_num(np.asarray(table, dtype=float), nan=0.7).T
        self.call_sizes.append(x.shape[1])
        gates = 4 * np.sign(x[0] - 0.5) * (x[2] > 0) * np.sign(x[3]) + 2 * np.sign(x[4]) * x[5]
        return expit(gates + x[1] + 0.5 * (x[6] + x[7]))


def has_fitted_surrogate(model):
    return model.call_sizes.count(TRAINING_BATCH_ROWS) >= TRAINING_ROWS // TRAINING_BATCH_ROWS


@pytest.fixture(scope="module")
def data():
    return create_matrix(400, 9)


@pytest.fixture(scope="module")
def model():
    return GatedModel()


@pytest.fixture(scope="module")
def explainer(model, data):
    explainer = Explainer(model, data, threads=1)
    explainer.shap(data[:1], exact=False)
    assert has_fitted_surrogate(model)
    return explainer


def test_tabulated_tree_values_agree_with_enumeration():
    rng = np.random.default_rng(0)
    bins, weights = rng.integers(5, size=(7, 60)).astype(np.uint8), rng.dirichlet(np.ones(60))
    trees = fit_trees(bins, rng.normal(size=(60, 2)), np.ones(7), rng)[:12]
    values = np.zeros((3, 7, 2))
    for tree in trees:
        table = tree.tabulate_shapley_values(bins, weights)
        values[:, np.unique(tree.players)] += table[tree.find_leaves(bins[:, :3])]
    expected = enumerate_shapley_values(
        lambda rows: predict_trees(trees, rows.T), bins.T[:3], bins.T, weights=weights
    )
    np.testing.assert_allclose(values, expected, atol=1e-12)


def test_estimates_are_unbiased_and_intervals_cover(explainer, model, data):
    distinct, copies = create_matrix(4, 9, 1), 50
    # Rows that differ only in the ignored column have equal exact values, and independent errors.
    rows = distinct.repeat(copies, axis=0)
    rows[:, 8] = np.arange(len(rows))
    result = explainer.shap(rows, exact=False)
    expected = enumerate_shapley_values(model, distinct, data).repeat(copies, axis=0)
    assert not result.values[:, 8].any()
    assert not result.stderr[:, 8].any()
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), model(rows), atol=1e-10)

    errors, stderr = (result.values - expected)[:, :8], result.stderr[:, :8]
    by_row = errors.reshape(len(distinct), copies, 8)
    assert np.all(np.abs(by_row.mean(axis=1)) <= 4 * by_row.std(axis=1) / copies**0.5)
    assert 0.93 < np.mean(np.abs(errors) <= Z_95 * stderr) < 0.975
    assert 0.9 < np.sqrt(np.mean(stderr**2) / np.mean(errors**2)) < 1.15


def test_the_default_takes_under_half_of_the_model_rows_at_equal_error(
    explainer, model, data, monkeypatch
):
    rows = create_matrix(20, 9, 2)
    expected = enumerate_shapley_values(model, rows, data)
    model.call_sizes.clear()
    error = compute_relative_error(explainer.shap(rows, exact=False).values, expected)
    budget = 2 * sum(model.call_sizes) // len(rows)
    monkeypatch.setattr(budgets, "TRAINING_ROWS", budget + 1)
    without_surrogate = explainer.shap(rows, exact=False, budget=budget)
    assert error < min(0.03, compute_relative_error(without_surrogate.values, expected))


def test_a_row_depends_on_neither_its_batch_nor_earlier_calls(explainer, data):
    rows = create_matrix(5, 9, 3)
    together = explainer.shap(rows, exact=False)
    alone = pickle.loads(pickle.dumps(explainer)).shap(rows[3:4], exact=False)
    np.testing.assert_allclose(alone.values, together.values[3:4], atol=1e-10)
    np.testing.assert_allclose(alone.stderr, together.stderr[3:4], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"budget": 5000}, False),
        ({"budget": 20_000, "exact": False}, True),
        ({"budget": 20_000}, True),
    ],
)
def test_a_budget_fits_a_surrogate_only_if_it_is_large(data, options, expected):
    model = GatedModel()
    Explainer(model, data).shap(data[:1], **options)
    assert has_fitted_surrogate(model) == expected


def test_a_model_with_little_sampling_error_gets_no_surrogate(data):
    model = GatedModel()

    def predict(x):
        model(x)
        return np.tanh(np.nan_to_num(x)) @ np.where(np.arange(9) == 3, 1.0, 0.01)

    Explainer(predict, data).shap(data[:1], exact=False)
    assert not has_fitted_surrogate(model)


def test_levels_dates_groups_weights_and_several_outputs_agree_with_enumeration():
    def create_frame(row_count, seed):
        matrix = create_matrix(row_count, 8, seed)
        frame = pd.DataFrame(matrix, columns=list("abcdefgh"))
        frame["a"] = frame["a"].map(lambda value: f"level {value}")
        frame["c"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["c"].round(2), "D")
        return frame

    inner, other = GatedModel(), RandomFunction(8)

    def predict(frame):
        days = (frame["c"] - pd.Timestamp("2020-01-01")) / pd.Timedelta(days=1)
        x = frame.assign(a=frame["a"].isin(["level 1.0", "level -2.0"]), c=days).to_numpy(float)
        return np.column_stack([inner(x), other(x) / 50])

    data, rows = create_frame(300, 0), create_frame(3, 1)
    rows.loc[0, "a"], rows.loc[1, "d"] = "an unseen level", 1e6
    weights = np.random.default_rng(0).integers(4, size=len(data))
    explainer = Explainer(predict, data, weights=weights, groups={"gh": ["g", "h"]})
    result = explainer.shap(rows, exact=False)
    assert has_fitted_surrogate(inner)
    groups = [[0], [1], [2], [3], [4], [5], [6, 7]]
    assert_within_errors(result, enumerate_shapley_values(predict, rows, data, groups, weights))


def test_a_sampled_reference_has_coarser_values_and_importances_within_their_errors(
    explainer, model, data
):
    explained = explain_reference(explainer._context, 30)
    expected = enumerate_shapley_values(model, data[explained.row_indices], data)
    assert 0.03 < compute_relative_error(explained.values.values, expected) < 0.1
    importance = explained.values.importance()
    errors = importance.values - explained.values.shares @ np.abs(expected)
    assert np.all(np.abs(errors) <= 3 * importance.stderr + 1e-12)
