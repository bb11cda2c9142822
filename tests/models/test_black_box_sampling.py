"""Black-box sampling: bias, standard errors, repeatability and cost."""

import pickle
import threading
import time
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from black_box_cases import (
    ALL_ESTIMATORS,
    VALUES_AND_INTERACTIONS,
    RandomFunction,
    assert_within_errors,
    create_matrix,
    explain_rows,
    sum_attributions,
)
from oracles import (
    compute_game_interactions,
    compute_game_values,
    compute_relative_error,
    enumerate_shapley_values,
)

from whyso import Explainer
from whyso.models.blackbox.balanced import BalancedDesign, get_balanced_design, list_balanced_costs
from whyso.models.blackbox.designs import AntitheticPermutation, Enumeration
from whyso.stats.bootstrap import Z_95


@pytest.mark.parametrize(
    ("design", "interactions"),
    [
        (design_class(size, interactions), interactions)
        for design_class in (AntitheticPermutation, Enumeration)
        for size in (2, 3, 5)
        for interactions in (False, True)
    ]
    + [
        (get_balanced_design(size, cost), False)
        for size, cost in [(5, 10), (6, 14), (6, 26), (7, 40)]
    ],
)
def test_a_design_is_exact_on_average_over_all_permutations(design, interactions):
    game = np.append(0, np.random.default_rng(0).normal(size=2**design.size - 1))
    coalitions, estimates = slice(0, design.cost), []
    members, weights = design.get_members(coalitions), design.get_weights(coalitions)
    for permutation in map(np.array, permutations(range(design.size))):
        values = weights @ game[2**permutation @ members] + design.full_weights * game[-1]
        assert values.sum() == pytest.approx(game[-1])
        inverse = np.argsort(permutation)
        estimates.append(
            values.reshape(design.size, -1)[inverse][:, inverse]
            if interactions
            else values[inverse]
        )
    exact = compute_game_interactions(game) if interactions else compute_game_values(game)
    np.testing.assert_allclose(np.mean(estimates, axis=0), exact, atol=1e-10)


@pytest.mark.parametrize("size", [9, 14, 40])
def test_a_balanced_design_has_less_error_than_permutations_of_equal_cost(size):
    def compute_scaled_error(design):
        rng, coalitions, errors = np.random.default_rng(0), slice(0, design.cost), []
        for triple in (rng.choice(size, 3, replace=False) for _ in range(200)):
            unanimity = design.get_members(coalitions)[triple].all(axis=0)
            values = design.get_weights(coalitions) @ unanimity + design.full_weights
            errors.append(values - np.isin(np.arange(size), triple) / 3)
        return np.mean(np.square(errors)) * design.cost

    design = get_balanced_design(size, int(list_balanced_costs(np.array([size]))[0, 3]))
    assert isinstance(design, BalancedDesign)
    assert compute_scaled_error(design) < 0.6 * compute_scaled_error(
        AntitheticPermutation(size, False)
    )


@ALL_ESTIMATORS
def test_small_effects_are_not_rounded_to_zero(options):
    data, slopes = np.random.default_rng(0).normal(size=(100, 9)), 10.0 ** -np.arange(9)
    result = Explainer(lambda x: x @ slopes, data).shap(data[:3], **options)
    exact = (data[:3] - data.mean(axis=0)) * slopes
    assert result.values.all()
    assert_within_errors(result, exact, 1e-12)


@pytest.mark.parametrize("budget", [1500, 12_000])
def test_a_feature_that_is_active_only_in_the_explained_row_gets_its_value(budget):
    inner, data, row = RandomFunction(9), create_matrix(100, 10), np.full((1, 10), 9.0)

    def predict(x):
        return inner(x[:, :9]) + 5 * (x[:, 9] > 8)

    assert Explainer(predict, data).shap(row, budget=budget).values[0, 9] == pytest.approx(5)


def test_efficiency_holds_when_the_sample_misses_the_only_nonzero_row():
    data = np.random.default_rng(0).normal(size=(5000, 12))
    data[0, 3] = 100
    result = Explainer(lambda x: 1.0 * (x[:, 3] > 50), data).shap(data[1:6], budget=400)
    np.testing.assert_allclose(result.values, np.tile(np.eye(12)[3] / -5000, (5, 1)), atol=1e-12)
    assert result.stderr[:, 3].all()


@pytest.mark.parametrize(
    ("interactions", "row_count", "budget"),
    [
        (False, 400, 256),
        (False, 400, 3000),
        (False, 30, 2500),
        (False, 1, 300),
        (True, 400, 8000),
        (True, 20, 9000),
    ],
)
def test_estimates_are_unbiased_and_intervals_cover(interactions, row_count, budget):
    model, data, row = RandomFunction(9), create_matrix(row_count, 9), create_matrix(1, 9, 1)
    model_with_label, copies = lambda x: model(x[:, :9]), 300
    # Rows that differ only in a column that the model ignores have equal exact values, and
    # independent errors.
    rows = np.column_stack([row.repeat(copies, axis=0), np.arange(copies)])
    explainer = Explainer(model_with_label, np.c_[data, np.zeros(row_count)], groups={"g": [8, 9]})
    result = explain_rows(explainer, rows, interactions, exact=False, budget=budget)
    errors = result.values - enumerate_shapley_values(model, row, data, interactions=interactions)
    sampled = errors.std(axis=0) > 1e-9
    assert sampled.mean() > 0.5

    assert np.all(np.abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / copies**0.5 + 1e-9)
    assert 0.92 < np.mean((np.abs(errors) <= Z_95 * result.stderr)[:, sampled]) < 0.98
    max_ratio = 1.5 if budget <= 300 else 1.3  # the smallest budgets leave few degrees of freedom
    assert 0.9 < np.sqrt(np.mean(result.stderr**2) / np.mean(errors**2)) < max_ratio
    assert abs(np.sum(errors[1:] * errors[:-1])) < 0.15 * np.sum(errors**2)
    np.testing.assert_allclose(sum_attributions(result, interactions), model(row)[0], atol=1e-10)


@VALUES_AND_INTERACTIONS
def test_the_default_budget_keeps_the_error_under_three_percent(interactions):
    model, data = RandomFunction(9), create_matrix(1000, 9)
    result = explain_rows(Explainer(model, data), data[:4], interactions, exact=False)
    exact = enumerate_shapley_values(model, data[:4], data, interactions=interactions)
    assert not result.exact
    assert compute_relative_error(result.values, exact) < 0.03


def test_sampled_interactions_are_symmetric_and_sum_to_the_values():
    explainer, rows = Explainer(RandomFunction(8), create_matrix(300, 8)), create_matrix(2, 8, 1)
    matrix = explainer.interactions(rows, exact=False).values
    np.testing.assert_allclose(matrix, matrix.transpose(0, 2, 1), atol=1e-12)
    np.testing.assert_allclose(
        matrix.sum(axis=2), explainer.shap(rows, exact=False).values, atol=1e-12
    )


@pytest.mark.parametrize(
    ("interactions", "budget"), [(False, None), (False, 900), (False, 9000), (True, 9000)]
)
def test_a_row_does_not_depend_on_its_batch(interactions, budget):
    model, data, rows = RandomFunction(12), create_matrix(100, 12), create_matrix(6, 12, 1)

    def compute_result(explainer, rows):
        result = explain_rows(explainer, rows, interactions, exact=False, budget=budget)
        return np.stack([result.values, result.stderr], axis=1)

    used = Explainer(model, data, threads=2)
    together = compute_result(used, rows)
    np.testing.assert_allclose(compute_result(used, rows[::-1])[::-1], together, atol=1e-10)
    np.testing.assert_allclose(
        compute_result(pickle.loads(pickle.dumps(used)), rows), together, atol=1e-10
    )
    alone = compute_result(Explainer(model, data, threads=1), rows[4:5])
    np.testing.assert_allclose(alone, together[4:5], atol=1e-10)
    assert not np.allclose(
        compute_result(Explainer(model, data, seed=1), rows), together, atol=1e-6
    )


def test_rounding_errors_in_predictions_do_not_change_the_sample():
    inner, data = RandomFunction(9), create_matrix(300, 9)
    rng = np.random.default_rng(0)

    def predict(x):
        return inner(x).round() * (1 + 2e-16 * rng.integers(-1, 2, len(x)))

    one, other = (Explainer(predict, data).shap(data[:3], budget=2000).values for _ in range(2))
    np.testing.assert_allclose(one, other, atol=1e-10)


@pytest.mark.parametrize(
    ("interactions", "row_count", "budget"),
    [(False, 500, 352), (False, 500, 5000), (False, 40, 5000), (False, 2, 700), (True, 40, 30_000)],
)
def test_the_budget_is_respected_and_mostly_used(interactions, row_count, budget):
    model = RandomFunction(12)
    explainer = Explainer(model, create_matrix(row_count, 12))
    explain_rows(
        explainer, create_matrix(1, 12, 1), interactions, budget=budget
    )  # reads the reference, once
    for seed in range(2, 6):
        model.call_sizes.clear()
        explain_rows(explainer, create_matrix(1, 12, seed), interactions, budget=budget)
        # The first call checks that the model is unchanged; the second is the prediction.
    assert 0.7 * budget < sum(model.call_sizes[2:]) <= budget


@pytest.mark.parametrize(("interactions", "min_budget"), [(False, 352), (True, 4576)])
def test_too_small_a_budget_names_the_minimum(interactions, min_budget):
    explainer, row = Explainer(RandomFunction(12), create_matrix(100, 12)), create_matrix(1, 12, 1)
    with pytest.raises(ValueError, match=f"`budget` is .* at least {min_budget:,} model rows"):
        explain_rows(explainer, row, interactions, budget=min_budget - 1)
    assert explain_rows(explainer, row, interactions, budget=min_budget).stderr.any()


def test_small_games_are_batched_and_run_on_the_calling_thread():
    inner, threads = RandomFunction(4), set()

    def predict(x):
        threads.add(threading.get_ident())
        return inner(x)

    Explainer(predict, create_matrix(20, 4), threads=4).shap(create_matrix(2000, 4, 1))
    assert threads == {threading.get_ident()}
    assert len(inner.call_sizes) < 30


def test_a_slow_model_gets_small_batches():
    inner = RandomFunction(20)

    def predict(x):
        time.sleep(len(x) / 5000)
        return inner(x)

    Explainer(predict, create_matrix(50, 20)).shap(create_matrix(1, 20, 1), budget=7000)
    assert max(inner.call_sizes) <= 2500


def test_memory_does_not_grow_with_the_budget():
    data = np.random.default_rng(0).normal(size=(20_000, 30))
    explainer = Explainer(lambda x: np.abs(x[:, :4].sum(axis=1)), data)
    tracemalloc.start()
    try:
        explainer.shap(data[:1], budget=1_200_000)  # 290 MB of model rows
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * 2**20
