import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from local_cases import (
    compute_linear_terms,
    create_mixed_table,
    create_route_explainers,
    create_weighted_and_repeated,
    match_conditions,
    predict_linear,
    predict_nonlinear,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import whyso

pytestmark = pytest.mark.filterwarnings("error")

TABLE = create_mixed_table()
CENTRED = compute_linear_terms(TABLE) - compute_linear_terms(TABLE).mean(axis=0)


@pytest.mark.parametrize("width", [0.2, 1, 5])
def test_a_linear_model_is_recovered_from_strings_dates_and_missing_values(width):
    result = whyso.Explainer(predict_linear, TABLE).lime(TABLE[:12], width=width, samples=1000)
    assert_allclose(result.values, CENTRED[:12], atol=1e-9)
    assert_allclose(result.base, predict_linear(TABLE).mean())
    assert_allclose(result.prediction, predict_linear(TABLE[:12]))
    assert_allclose([result.fidelity, result.stability], 1)
    assert result.stderr.max() < 1e-9 and result.width == width and not result.exact


def test_top_keeps_the_largest_contributions_and_the_rest_is_the_remainder():
    result = whyso.Explainer(predict_linear, TABLE).lime(TABLE[:12], top=3, samples=1000)
    kept = np.abs(CENTRED[:12]) >= np.sort(np.abs(CENTRED[:12]))[:, [-3]]
    assert_allclose(result.values, CENTRED[:12] * kept, atol=1e-9)
    assert_allclose(result.remainder, (CENTRED[:12] * ~kept).sum(axis=1), atol=1e-9)
    assert (result.fidelity < 0.99).all()


def test_a_group_gets_the_sum_of_its_columns():
    explainer = whyso.Explainer(predict_linear, TABLE, groups={"home": ["rooms", "town"]})
    result = explainer.lime(TABLE[:5], samples=1000).to_frame()
    assert_allclose(result["home"], CENTRED[:5, 2:4].sum(axis=1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_class_of_a_logistic_model_is_recovered_on_the_score_scale(container):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.5)
    model = LogisticRegression().fit(data, data[:, :3].argmax(axis=1))
    result = whyso.Explainer(model, container(data)).lime(container(data[:3]), scale="score")
    assert_allclose(result.values, (data[:3] - data.mean(0))[..., None] * model.coef_.T, atol=1e-9)
    assert result.fidelity.shape == (3, 3) and result.to_frame()[2].shape == (3, 4)


@pytest.mark.parametrize("width", [0.4, 1.0])
def test_stderr_is_calibrated_against_the_enumerated_neighbourhood(width):
    def predict(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + x[:, 0] ** 2

    data = np.random.default_rng(0).normal(size=(60, 4))
    expected, share = np.zeros((3, 4)), width / (1 + width)
    for row, kept in product(range(3), map(np.array, product([False, True], repeat=4))):
        probabilities = np.where(kept, 1 - share, share)
        mean = predict(np.where(kept, data[row], data)).mean()
        expected[row] += np.where(kept, 1, -1) * probabilities.prod() / probabilities * mean
    runs = [whyso.Explainer(predict, data, seed=s).lime(data[:3], width=width) for s in range(40)]
    scores = np.array([(run.values - expected) / run.stderr for run in runs])
    assert 0.8 < scores.std() < 1.2 and np.abs(scores.mean(axis=0)).max() < 0.7


def test_stability_predicts_feature_agreement_across_seeds():
    data = np.random.default_rng(0).normal(size=(300, 12))

    def predict(x):
        return np.sin(x).sum(axis=1) + 3 * x[:, 0] * x[:, 1] * x[:, 2]

    runs = [
        whyso.Explainer(predict, data, seed=s).lime(data[:20], 4, samples=600) for s in range(8)
    ]
    signs = np.sign([run.values for run in runs])
    agreement = ((signs == np.roll(signs, 1, axis=0)) & (signs != 0)).sum(axis=2).mean() / 4
    assert agreement < 0.9
    assert np.mean([run.stability for run in runs]) == pytest.approx(agreement, abs=0.1)


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
def test_a_feature_that_an_output_ignores_gets_exactly_zero(surrogate):
    explainer = whyso.Explainer(
        lambda t: np.column_stack([predict_nonlinear(t), t["spare"] ** 2]), TABLE
    )
    values = explainer.lime(TABLE[:3], samples=600, surrogate=surrogate).values
    assert not values[:, [4, 6, 7], 0].any() and not values[:, :7, 1].any()
    assert values[:, 7, 1].all() and values[:, 1, 0].all()


def test_a_linear_model_of_mostly_zero_columns_is_recovered():
    data, slopes = np.eye(200, 30), np.arange(30.0)
    result = whyso.Explainer(lambda x: x @ slopes, data).lime(data[-1:], top=30)
    assert_allclose(result.values[0], -slopes / 200, atol=1e-10)


def test_feature_with_only_a_local_effect_is_detected():
    data = np.random.default_rng(0).normal(size=(200, 5))
    explainer = whyso.Explainer(lambda x: (x[:, :3] > 9).all(axis=1) * x[:, 3], data)
    values = explainer.lime(np.full((1, 5), 10.0)).values[0]
    assert values[3] == pytest.approx(10 / 8, rel=0.15) and values[4] == 0


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
def test_a_constant_model_has_no_contributions(surrogate):
    explainer = whyso.Explainer(lambda t: np.full(len(t), 0.1), TABLE)
    result = explainer.lime(TABLE[:1], samples=200, surrogate=surrogate)
    assert not result.values.any() and result.fidelity[0] == 1
    assert "R² 1.00" in repr(result) and result.plot().figure


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
def test_a_result_depends_on_the_seed_and_the_row_but_not_on_batch_order_or_threads(surrogate):
    options = {"samples": 500, "surrogate": surrogate}
    explainer = whyso.Explainer(predict_nonlinear, TABLE, threads=1)
    batch = explainer.lime(TABLE[:4], **options)
    for other in (
        explainer,
        pickle.loads(pickle.dumps(whyso.Explainer(predict_nonlinear, TABLE, threads=2))),
    ):
        alone = other.lime(TABLE[2:3], **options)
        for field in ("values", "stderr", "fidelity", "stability"):
            assert_allclose(getattr(alone, field)[0], getattr(batch, field)[2], atol=1e-10)
    reseeded = whyso.Explainer(predict_nonlinear, TABLE, seed=1).lime(TABLE[:4], **options)
    assert not np.allclose(reseeded.values, batch.values)
    pd.testing.assert_frame_equal(TABLE, create_mixed_table())


def test_integer_weights_equal_repeated_rows():
    table, *explainers = create_weighted_and_repeated(predict_nonlinear)
    assert_allclose(*(e.lime(table[:3], samples=500).values for e in explainers), atol=1e-10)


def test_means_over_the_reference_follow_its_weights():
    data, weights = np.array([[0.0, 0], [4, 0], [0, 4]]), [6, 3, 1]
    result = whyso.Explainer(lambda x: x.sum(axis=1), data, weights=weights).lime(samples=200)
    expected = np.average(abs(data - np.average(data, 0, weights)), 0, weights)
    assert_allclose([bar.get_width() for bar in result.plot().patches], expected)
    assert_allclose(whyso.compare(result, result).shares[0], expected / expected.sum())


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
@pytest.mark.parametrize("kind", ["regression", "binary", "classes", "targets"])
def test_tree_and_black_box_backends_agree(kind, surrogate):
    table, *explainers = create_route_explainers(kind)
    converted, black_box = (e.lime(table[:2], samples=500, surrogate=surrogate) for e in explainers)
    for field in ("values", "stderr", "fidelity", "base"):
        assert_allclose(getattr(converted, field), getattr(black_box, field), atol=1e-8)
    assert_array_equal(converted.values == 0, black_box.values == 0)


def test_tree_surrogate_recovers_a_local_rule_that_the_row_satisfies():
    def predict(t):
        return 4.0 * ((t["rooms"] > 3) & t["town"].isin(["Ayr", "Cork"]))

    row = TABLE[predict(TABLE) > 0][:1]
    explainer = whyso.Explainer(predict, TABLE)
    tree, line = explainer.lime(row, surrogate="tree"), explainer.lime(row)
    leaf = tree.trees[0][0].leaf
    assert {c.text for c in leaf.conditions} == {"rooms > 3", "town is Ayr or Cork"}
    assert match_conditions(row, leaf.conditions).all() and leaf.value == (4.0,)
    assert tree.fidelity[0] == 1 > line.fidelity[0]
    assert_allclose(tree.values, line.values, atol=1e-10)
    assert np.count_nonzero(explainer.lime(row, top=1, surrogate="tree").values) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"top": 0},
        {"width": 0},
        {"width": float("nan")},
        {"width": "wide"},
        {"width": 1e-4},
        {"samples": 10},
        {"samples": 10**9},
        {"surrogate": "forest"},
        {"scale": "odds"},
    ],
)
def test_invalid_option_is_named_in_the_error(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        whyso.Explainer(predict_linear, TABLE).lime(TABLE[:1], **options)
