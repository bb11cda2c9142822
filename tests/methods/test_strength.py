"""H² statistics, against closed forms and brute force."""

import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from perturbation_cases import KINDS, create_mixed_table, fit_case, predict_mixed, predict_response
from plot_assertions import assert_valid_layout
from scipy import sparse

from whyso import Explainer

FIELDS = ["total", "values", "pair_values", "pair_sizes"]


def predict_polynomial(x):
    return x[:, 0] + 2 * x[:, 0] * x[:, 1] + 3 * x[:, 0] * x[:, 1] * x[:, 2] + x[:, 3]


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_independent_signs_give_the_closed_form(wrap):
    x = wrap(np.array(list(product([-1.0, 1.0], repeat=5))))
    explainer = Explainer(lambda x: predict_polynomial(sparse.csr_array(x).toarray()), x)
    result = explainer.interaction_strength()
    assert result.exact and result.rows == 32 and result.total == pytest.approx(13 / 15)
    assert_allclose(result.values, np.array([13, 13, 9, 0, 0]) / 15)
    assert result.pairs == [("x0", "x1"), ("x0", "x2"), ("x1", "x2")]
    assert_allclose(result.pair_values, [4 / 5, 0, 0])
    assert_allclose(result.pair_sizes, [2, 0, 0])


def test_an_additive_model_gets_zero_however_its_features_correlate():
    x = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1)
    explainer = Explainer(lambda x: np.exp(x[:, 0]) + x[:, 1] ** 2, x)
    result = explainer.interaction_strength(features=["x0", "x1", "x2"], max_rows=50)
    assert not any(np.any(getattr(result, name)) for name in FIELDS)
    assert explainer.interaction_strength(max_rows=50).to_frame("pairs").empty


def compute_brute_force_h2(predict, table, features):
    def compute_dependence(columns):
        row_indices, other = np.indices((len(table), len(table))).reshape(2, -1)
        rows = table.iloc[other].assign(
            **{name: table[name].array[row_indices] for name in columns}
        )
        means = predict(rows).reshape(len(table), len(table), -1).mean(axis=1)
        return (means - means.mean(axis=0)).squeeze()

    predictions, main_effects = (
        compute_dependence(table.columns),
        [compute_dependence(columns) for columns in features],
    )
    others = [compute_dependence(table.columns.difference(columns)) for columns in features]
    both = compute_dependence(features[0] + features[-1])
    joint = (both - main_effects[0] - main_effects[-1]).var(axis=0)
    by_feature = [
        (predictions - a - b).var(axis=0) for a, b in zip(main_effects, others, strict=True)
    ]
    total = (predictions - sum(main_effects)).var(axis=0)
    return (
        total / predictions.var(axis=0),
        by_feature / predictions.var(axis=0),
        [joint / both.var(axis=0)],
        [joint**0.5],
    )


@pytest.mark.parametrize("kind", [*KINDS, "mixed"])
def test_weights_and_groups_give_brute_force_on_repeated_rows(kind):
    model, table = (predict_mixed, create_mixed_table()) if kind == "mixed" else fit_case(kind)[:2]
    table, counts = table[:40], np.random.default_rng(0).integers(0, 3, 40)
    names = list(table.columns)
    explainer = Explainer(model, table, weights=counts, groups={"last": names[-2:]})
    result = explainer.interaction_strength(features=[names[0], "last"])
    expected = compute_brute_force_h2(
        model if kind == "mixed" else lambda rows: predict_response(model, rows),
        table.loc[table.index.repeat(counts)],
        [*([name] for name in names[:-2]), names[-2:]],
    )
    for name, values in zip(FIELDS, expected, strict=True):
        assert_allclose(getattr(result, name), values, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_converted_model_equals_the_black_box_on_a_sample(kind):
    model, table, _ = fit_case(kind)
    result = Explainer(model, table).interaction_strength(max_rows=30)
    black_box = Explainer(lambda rows: predict_response(model, rows), table).interaction_strength(
        max_rows=30
    )
    result = pickle.loads(pickle.dumps(result))
    assert "30 of 120 rows" in repr(result) and not result.exact
    for table_kind in ("features", "pairs"):
        assert result.to_frame(table_kind).index.equals(black_box.to_frame(table_kind).index)
        assert_allclose(result.to_frame(table_kind), black_box.to_frame(table_kind), atol=1e-4)
        if kind in ("regression", "multiclass"):
            assert_valid_layout(result.plot(kind=table_kind))


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_cover_the_value_on_all_rows(weighted):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(-1, 2, (600, 4)), rng.exponential(size=600) if weighted else None

    def estimate_statistics(seed, rows):
        explainer = Explainer(predict_polynomial, x, weights=weights, seed=seed)
        result = explainer.interaction_strength(features=["x0", "x1"], max_rows=rows)
        pair = result.to_frame("pairs").to_numpy().reshape(2, 2)
        return np.vstack([[result.total, result.total_stderr or 0], result.to_frame()[:3], pair]).T

    expected = estimate_statistics(0, 600)[0]
    values, errors = np.stack([estimate_statistics(seed, 120) for seed in range(80)], axis=1)
    assert 0.89 < np.mean(np.abs(values - expected) < 2 * errors) < 0.99


def test_a_feature_that_never_varies_in_the_sample_has_an_unknown_error():
    x = np.column_stack([np.arange(5000.0), np.arange(5000) == 0])
    result = Explainer(lambda x: x[:, 0] * x[:, 1], x).interaction_strength(max_rows=20)
    assert np.isnan(result.stderr[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "x0"}, "needs two"),
        ({"features": ["x0", "y"]}, "no feature 'y'"),
        ({"max_rows": 3}, "from 20 up"),
        ({"max_rows": 10**5}, "`max_rows` of at most"),
        ({"scale": "odds"}, "`scale` is 'odds'"),
    ],
)
def test_invalid_argument_raises_with_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Explainer(predict_polynomial, np.ones((10**5, 4))).interaction_strength(**options)
