"""Exact and sampled black-box values, against brute force and closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
from oracles import enumerate_shapley_values
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPRegressor

from whyso import Explainer


@VALUES_AND_INTERACTIONS
@pytest.mark.parametrize(("column_count", "output_count"), [(3, 1), (6, 1), (7, 3)])
def test_few_features_are_exact(column_count, output_count, interactions):
    model, data, rows = (
        RandomFunction(column_count, column_count, output_count),
        create_matrix(40, column_count),
        create_matrix(3, column_count, 1),
    )
    data[20:30], rows[0] = data[:10], data[5]
    result = explain_rows(Explainer(model, data), rows, interactions)
    assert result.exact and result.stderr is None
    np.testing.assert_allclose(
        result.values,
        enumerate_shapley_values(model, rows, data, interactions=interactions),
        atol=1e-11,
    )
    np.testing.assert_allclose(result.base, model(data).mean(axis=0))


@pytest.mark.parametrize(("column_count", "row_count"), [(10, 200), (4, 30_000), (16, 2)])
def test_small_problems_are_exact_by_default(column_count, row_count):
    model, data = (
        RandomFunction(column_count),
        np.random.default_rng(0).normal(size=(row_count + 1, column_count)),
    )
    result = Explainer(model, data[1:]).shap(data[:1])
    assert result.exact
    np.testing.assert_allclose(
        result.values, enumerate_shapley_values(model, data[:1], data[1:]), atol=1e-10
    )


def test_duplicate_rows_and_equal_values_cost_no_model_rows():
    model, data = RandomFunction(12), np.zeros((5000, 12))
    data[:, :3] = np.random.default_rng(0).integers(2, size=(5000, 3))
    assert Explainer(model, data).shap(data[:1]).exact
    assert sum(model.call_sizes[-3:]) < 30


@VALUES_AND_INTERACTIONS
@pytest.mark.parametrize("options", [{}, {"exact": False}, {"exact": False, "budget": 100}])
def test_a_single_feature_gets_the_prediction_minus_the_base(options, interactions):
    data = np.random.default_rng(0).normal(size=(500, 1))
    result = explain_rows(
        Explainer(lambda x: x[:, 0] ** 2, data), data[:3], interactions, **options
    )
    np.testing.assert_allclose(result.values.ravel(), data[:3, 0] ** 2 - np.mean(data**2))


@VALUES_AND_INTERACTIONS
@ALL_ESTIMATORS
def test_groups_and_weights_agree_with_brute_force(options, interactions):
    model, data, rows = (
        RandomFunction(10, output_count=2),
        create_matrix(150, 10),
        create_matrix(2, 10, 1),
    )
    weights = np.random.default_rng(0).exponential(size=150) * (np.arange(150) % 5 > 0)
    groups = [[0, 4, 9], [1], [2, 3], [5], [6], [7], [8]]
    explainer = Explainer(model, data, groups={"a": groups[0], "b": groups[2]}, weights=weights)
    result = explain_rows(explainer, rows, interactions, **options)
    exact = enumerate_shapley_values(model, rows, data, groups, weights, interactions)
    assert_within_errors(result, exact)
    np.testing.assert_allclose(result.base, np.average(model(data), 0, weights))
    np.testing.assert_allclose(sum_attributions(result, interactions), model(rows), atol=1e-10)


@ALL_ESTIMATORS
def test_integer_weights_equal_repeated_rows(options):
    model, data, rows = RandomFunction(8), create_matrix(120, 8), create_matrix(2, 8, 1)
    counts = np.random.default_rng(0).integers(4, size=120)

    def compute_values(data, weights=None):
        return Explainer(model, data, weights=weights).shap(rows, **options).values

    np.testing.assert_allclose(compute_values(data, np.ones(120)), compute_values(data), atol=1e-10)
    np.testing.assert_allclose(
        compute_values(data, counts), compute_values(data.repeat(counts, 0)), atol=1e-10
    )


@VALUES_AND_INTERACTIONS
@pytest.mark.parametrize("budget", [None, 2600, 12_000])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_an_ignored_feature_gets_exactly_zero(precision, budget, interactions):
    inner, data = RandomFunction(7), create_matrix(101, 9)

    def predict(x):
        # Column 8 is never read, and the second output ignores column 7 too.
        shared = inner(x[:, :7])
        return np.column_stack([shared * np.nan_to_num(x[:, 7]), shared]).astype(precision)

    result = explain_rows(Explainer(predict, data), data[:4], interactions, budget=budget)
    for array in [result.values] + ([result.stderr] if budget else []):
        assert not array[:, 8].any() and not array[:, 7, ..., 1].any()
        assert array[:, 7, ..., 0].any()


def test_interchangeable_features_get_equal_values():
    half = create_matrix(20, 5)
    data, inner = np.vstack([half, half[:, [0, 1, 2, 4, 3]]]), RandomFunction(5)
    explainer = Explainer(lambda x: inner(x) * inner(x[:, [0, 1, 2, 4, 3]]), data)
    values = explainer.shap(np.array([[0.5, 1, -1, 2, 2]])).values[0]
    assert values[3] == pytest.approx(values[4]) and values[3] != pytest.approx(values[2])


@VALUES_AND_INTERACTIONS
def test_values_of_a_sum_are_the_sum_of_values(interactions):
    first, second, data = RandomFunction(6, 1), RandomFunction(6, 2), create_matrix(30, 6)
    one, other, both = (
        explain_rows(Explainer(model, data), data[:3], interactions).values
        for model in (first, second, lambda x: first(x) + second(x))
    )
    np.testing.assert_allclose(one + other, both, atol=1e-11)


def test_exact_true_enumerates_or_raises_before_enumerating():
    model, data = RandomFunction(14), np.random.default_rng(0).normal(size=(41, 14))
    explainer = Explainer(model, data[1:])
    assert not explainer.shap(data[:1]).exact
    result = explainer.shap(data[:1], exact=True)
    np.testing.assert_allclose(
        result.values, enumerate_shapley_values(model, data[:1], data[1:]), atol=1e-10
    )

    model = RandomFunction(80)
    with pytest.raises(ValueError, match="exact=True cannot finish: 80 features"):
        Explainer(model, create_matrix(50, 80)).shap(exact=True)
    assert sum(model.call_sizes) < 1000


@ALL_ESTIMATORS
def test_saturated_probabilities_agree_with_brute_force(options):
    inner, data = RandomFunction(8), create_matrix(100, 8)

    def predict(x):
        return expit(1e9 * inner(x))

    result = Explainer(predict, data).shap(data[:3], **options)
    exact = enumerate_shapley_values(predict, data[:3], data)
    assert_within_errors(result, exact)
    np.testing.assert_allclose(sum_attributions(result, False), predict(data[:3]), atol=1e-10)


@VALUES_AND_INTERACTIONS
@ALL_ESTIMATORS
def test_a_constant_model_gives_zeros(options, interactions):
    data = create_matrix(100, 6)
    result = explain_rows(
        Explainer(lambda x: np.full(len(x), 0.1), data), data[:2], interactions, **options
    )
    assert not result.values.any() and (result.exact or not result.stderr.any())


@ALL_ESTIMATORS
def test_sparse_tables_agree_with_dense_ones(options):
    model, dense = RandomFunction(9), np.nan_to_num(create_matrix(200, 9))
    dense[np.abs(dense) < 0.8] = 0
    data = sparse.csr_array(dense)
    result = Explainer(lambda x: model(x.toarray()), data).shap(data[:3], **options)
    exact = enumerate_shapley_values(model, dense[:3], dense)
    assert_within_errors(result, exact)


def test_a_wide_sparse_table_costs_only_its_nonzero_values():
    data = sparse.csr_array(sparse.random(200, 400, density=0.01, random_state=0))
    slopes = np.random.default_rng(0).normal(size=400)
    result = Explainer(lambda x: x @ slopes, data).shap(data[:2], budget=10_000)
    np.testing.assert_allclose(
        result.values, (data[:2].toarray() - data.mean(0)) * slopes, atol=1e-10
    )


def create_mixed_frame(row_count=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count)),
            "visits": pd.array(rng.choice([1, 2, 5, None], row_count), "Int64"),
            "town": pd.array(rng.choice(["Ayr", "Bath", "Cork", None], row_count), "string"),
            "grade": pd.Categorical(rng.choice(["a", "b", None], row_count), ["b", "a", "z"]),
            "member": rng.random(row_count) < 0.5,
            "agreed": pd.array(rng.choice([True, False, None], row_count), "boolean"),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
        }
    )


def predict_mixed_frame(frame):
    def to_indicator(series):
        return series.fillna(False).to_numpy(dtype=float)

    size = frame["amount"].fillna(2).to_numpy() + frame["visits"].astype(float).fillna(0).to_numpy()
    town_effect = to_indicator(frame["town"] == "Ayr") - 2 * to_indicator(frame["town"].isna())
    member_effect = to_indicator(frame["grade"] == "a") + to_indicator(
        frame["member"]
    ) * to_indicator(frame["agreed"])
    return size * town_effect * member_effect + np.sin(
        size + member_effect + frame["joined"].dt.month.to_numpy()
    )


@ALL_ESTIMATORS
@pytest.mark.parametrize(
    ("convert", "get_schema"),
    [
        (pd.DataFrame, lambda frame: frame.dtypes.to_dict()),
        (pl.from_pandas, lambda frame: frame.schema),
        (pa.Table.from_pandas, lambda table: (table.column_names, table.schema.types)),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_the_model_receives_the_original_container_and_dtypes(convert, get_schema, options):
    frame = create_mixed_frame()
    data = convert(frame)

    def predict(table):
        assert type(table) is type(data) and get_schema(table) == get_schema(data)
        return predict_mixed_frame(table if isinstance(table, pd.DataFrame) else table.to_pandas())

    result = Explainer(predict, data).shap(data[:2], **options)
    exact = enumerate_shapley_values(predict_mixed_frame, frame[:2], frame)
    assert_within_errors(result, exact)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unused_columns_do_not_prevent_enumeration():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 40))).add_prefix("c")
    used = ["c30", "c2", "c7", "c11"]
    net = MLPRegressor(hidden_layer_sizes=8, max_iter=5, random_state=0)
    net.fit(frame[used], frame["c2"])
    result = Explainer(net, frame).interactions(frame[:2])
    exact = np.zeros((2, 40, 40))
    exact[np.ix_([0, 1], [30, 2, 7, 11], [30, 2, 7, 11])] = enumerate_shapley_values(
        net.predict, frame[used][:2], frame[used], interactions=True
    )
    assert result.exact
    np.testing.assert_allclose(result.values, exact, atol=1e-11)


@ALL_ESTIMATORS
def test_boosted_trees_are_explained_in_probability(options):
    data = np.nan_to_num(create_matrix(200, 8))
    booster = GradientBoostingClassifier(n_estimators=15, random_state=0)
    booster.fit(data, RandomFunction(8)(data) > 1)
    one, two = (
        Explainer(booster, data, threads=threads).shap(data[:8], scale="response", **options)
        for threads in (1, 2)
    )
    exact = enumerate_shapley_values(lambda x: booster.predict_proba(x)[:, 1], data[:8], data)
    assert_within_errors(one, exact, 1e-6)
    np.testing.assert_allclose(two.values, one.values, atol=1e-12)


@VALUES_AND_INTERACTIONS
@ALL_ESTIMATORS
def test_a_booster_without_splits_gives_zeros(options, interactions):
    data = np.nan_to_num(create_matrix(30, 4))
    booster = GradientBoostingClassifier(n_estimators=2, min_samples_split=100)
    explainer = Explainer(booster.fit(data, data[:, 2] > 0), data)
    result = explain_rows(explainer, data[:2], interactions, scale="response", **options)
    assert result.values.shape[:2] == (2, 4) and not result.values.any()


@pytest.mark.parametrize(
    ("predict_mixed", "message"),
    [
        (lambda x: np.where(x[:, 0] == x[:, 1], 0.0, np.nan), "NaN or infinity"),
        (lambda x: np.zeros(len(x) - 1), "returned shape"),
        (lambda x: np.zeros((len(x), 2, 2)), "returned shape"),
    ],
)
def test_invalid_predictions_for_mixed_rows_raise_an_error(predict_mixed, message):
    data = np.arange(10.0)[:, None].repeat(3, axis=1)

    def predict(x):
        return x[:, 0] if np.array_equal(x[:, 0], x[:, 1]) else predict_mixed(x)

    with pytest.raises(ValueError, match=f"`model` .*{message}"):
        Explainer(predict, data).shap(data[:1])
