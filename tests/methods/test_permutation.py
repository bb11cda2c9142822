"""Permutation importance and its metrics, against scikit-learn and brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from library_versions import requires
from numpy.testing import assert_allclose, assert_array_equal
from perturbation_cases import KINDS, create_mixed_table, fit_case, predict_mixed, predict_response
from plot_assertions import assert_valid_layout, get_plot_text
from scipy import sparse
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from whyso import Explainer

SCORERS = {
    "regression": [
        *("neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"),
        *("r2", "explained_variance"),
    ],
    "binary": ["neg_log_loss", "accuracy", "f1_macro"],
    "linear": ["roc_auc", "roc_auc_ovr"],
    "multiclass": ["neg_log_loss", "neg_brier_score", "accuracy", "neg_mean_squared_error"],
    "targets": ["r2", "neg_root_mean_squared_error", "explained_variance"],
    "labels": ["accuracy", "roc_auc", "f1_macro", "average_precision"],
    "margin": ["accuracy", "roc_auc"],
    "threshold": ["accuracy", "balanced_accuracy", "roc_auc"],
}
# The versions of scikit-learn from which its own scorer takes such a model.
MIN_VERSIONS = {
    ("multiclass", "neg_brier_score"): "1.7",
    ("labels", "roc_auc"): "1.4",
    ("labels", "average_precision"): "1.4",
}
SCORER_CASES = [
    pytest.param(kind, name, marks=requires("sklearn", MIN_VERSIONS.get((kind, name), "1.3")))
    for kind, names in SCORERS.items()
    for name in names
]


def record_shuffles(table, repeats, **options):
    """Return each repeat's shuffled row indices, as a model of the row number receives them."""
    row_numbers = np.zeros((len(table), 1)) + np.arange(len(table))[:, None]
    calls = []

    def record_predictions(outcomes, predictions, sample_weight=None):
        calls.append(predictions.astype(int))
        return 0.0

    Explainer(lambda x: x[:, 0], row_numbers, row_numbers, **options).permutation_importance(
        record_predictions, repeats
    )
    return calls[1:]


def shuffle_columns(table, columns, indices):
    return table.assign(**{name: table[name].array[indices] for name in columns})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("kind", "name"), SCORER_CASES)
def test_loss_increase_equals_the_scikit_learn_scorer(kind, name, weighted):
    model, table, target = fit_case(kind)
    weights = np.random.default_rng(0).integers(0, 4, len(table)) if weighted else None
    groups = {"a": ["a"], "both": ["e", "kind"]}
    explainer = Explainer(model, table, target, weights=weights, groups=groups)
    result, scorer = explainer.permutation_importance(name, 3), metrics.get_scorer(name)
    before = scorer(model, table, target, sample_weight=weights)
    assert abs(result.baseline) == pytest.approx(abs(before), abs=1e-6)
    for feature, columns in groups.items():
        after = [
            scorer(model, shuffle_columns(table, columns, indices), target, sample_weight=weights)
            for indices in record_shuffles(table, 3, weights=weights)
        ]
        increases = result.by_repeat[result.features.index(feature)]
        assert_allclose(increases, before - np.array(after), atol=1e-5)


def test_the_mean_agrees_with_scikit_learns():
    model, table, target = fit_case("linear")
    result = Explainer(model, table, target).permutation_importance(repeats=200)
    peer = permutation_importance(
        model, table, target, scoring="neg_log_loss", n_repeats=30, random_state=0
    )
    assert (
        np.abs(result.values - peer.importances_mean) < 4 * result.stderr * (230 / 30) ** 0.5
    ).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_the_mean_over_all_shuffles_of_repeated_rows(weighted):
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(60, 3)), rng.integers(0, 5, 60) if weighted else None

    def predict(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + x[:, 0]

    y = predict(x) + rng.normal(size=60)
    rows, targets = (np.repeat(a, 1 if counts is None else counts, axis=0) for a in (x, y))
    row_indices, replacement_indices = np.indices((len(rows), len(rows))).reshape(2, -1)
    combined_rows = [
        np.where(np.arange(3) == j, rows[replacement_indices], rows[row_indices]) for j in range(3)
    ]
    expected = np.array([np.mean((predict(h) - targets[row_indices]) ** 2) for h in combined_rows])
    expected -= np.mean((predict(rows) - targets) ** 2)

    results = [
        Explainer(predict, x, y, weights=counts, seed=s).permutation_importance()
        for s in range(200)
    ]
    values, (low, high) = (
        np.array([f.values for f in results]),
        np.stack([f.interval() for f in results], 1),
    )
    assert (np.abs(values.mean(axis=0) - expected) < 4 * values.std(axis=0) / 200**0.5).all()
    assert 0.91 < np.mean((low <= expected) & (expected <= high)) < 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_converted_model_equals_the_black_box(kind):
    model, table, target = fit_case(kind)
    indices = np.unique(target, return_inverse=True)[1].reshape(target.shape)
    codes = indices if hasattr(model, "classes_") else target
    result = Explainer(model, table, target).permutation_importance()
    black_box = Explainer(
        lambda rows: predict_response(model, rows), table, codes
    ).permutation_importance()
    assert result.unit == black_box.unit
    assert_allclose(result.by_repeat, black_box.by_repeat, atol=1e-5)


def test_metric_functions_and_scorers_give_the_loss_increase():
    model, table, target = fit_case("binary")
    explainer = Explainer(model, table, target)

    def compute_values(metric):
        return explainer.permutation_importance(metric).values

    auc = compute_values("auc")
    assert auc.max() > 0.05
    assert_allclose(compute_values("gini"), 2 * auc)
    # Unrounded, scikit-learn breaks a forest's tied votes by their rounding errors.
    assert_allclose(
        compute_values(lambda y, p: -metrics.roc_auc_score(y, p.round(12))), auc, atol=1e-12
    )
    assert_allclose(compute_values(metrics.roc_auc_score), auc, atol=2e-3)
    assert_allclose(compute_values(metrics.log_loss), compute_values(None))
    assert_allclose(
        compute_values(lambda y, p: np.mean(((y == "late") - p) ** 2)), compute_values("brier")
    )
    errors = metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False)
    assert_allclose(compute_values(errors), compute_values("accuracy"), atol=1e-12)
    assert_allclose(
        compute_values(lambda estimator, x, y: estimator.score(x, y)),
        compute_values(errors),
        atol=1e-12,
    )


def test_the_holdout_is_used_and_its_absence_is_stated():
    model, table, target = fit_case("regression")
    on_holdout = Explainer(model, table, holdout=(table[:50], target[:50])).permutation_importance()
    plain = Explainer(model, table[:50], target[:50]).permutation_importance()
    assert_array_equal(on_holdout.values, plain.values)
    assert "50 holdout rows" in repr(on_holdout) and "training" not in repr(on_holdout)
    for text in (repr(plain), plain._repr_html_(), get_plot_text(plain.plot())):
        assert "possibly measured on training data" in text
    assert_valid_layout(plain.plot())


def test_one_of_several_targets_can_be_chosen():
    model, table, target = fit_case("targets")
    result = Explainer(model, table, target, output=1).permutation_importance()
    alone = Explainer(lambda rows: model.predict(rows)[:, 1], table, target[:, 1])
    assert_allclose(result.values, alone.permutation_importance().values)


def test_any_column_is_shuffled_and_an_ignored_one_gets_zero():
    table = create_mixed_table().assign(idle=np.arange(60.0))
    target = predict_mixed(table)
    result = Explainer(predict_mixed, table, target).permutation_importance(repeats=20)
    assert (result["idle"], result.stderr[-1]) == (0, 0)
    indices = record_shuffles(table, 20)
    for name in table.columns[:-1]:
        errors = [predict_mixed(shuffle_columns(table, [name], d)) - target for d in indices]
        assert result[name] == pytest.approx(np.mean(np.square(errors)))
    ones = Explainer(predict_mixed, table, target, weights=np.ones(60), threads=1)
    again = pickle.loads(pickle.dumps(ones.permutation_importance(repeats=20)))
    pd.testing.assert_frame_equal(again.to_frame(), result.to_frame())


def test_implicit_sparse_entries_are_shuffled_as_missing():
    x = sparse.random(200, 3, 0.5, "csr", random_state=0)
    y = x.toarray() @ [1, 2, 0]
    model = xgboost.XGBRegressor(n_estimators=5).fit(x, y)
    dense = np.where(x.toarray() == 0, np.nan, x.toarray())
    result = Explainer(model, x, y).permutation_importance()
    black_box = Explainer(lambda rows: model.predict(rows), dense, y).permutation_importance()
    assert_allclose(result.values, black_box.values, atol=1e-6)


def test_one_repeat_has_an_unknown_error_and_negative_bars_are_shown():
    x = np.arange(40.0).reshape(-1, 1)
    result = Explainer(lambda x: -x[:, 0], x, x).permutation_importance(repeats=1)
    assert np.isnan(result.stderr).all() and result.plot().get_xlim()[0] < result.values[0] < 0


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda y: None, {}, "no `target` or `holdout`"),
        (lambda y: y == "late", {}, "not among the model's classes, 'early', 'late'"),
        (lambda y: [None] * len(y), {}, "`target` lacks the outcome of"),
        (lambda y: np.c_[y, y], {}, "for 2 targets"),
        (lambda y: ["late"] * len(y), {"metric": "auc"}, "one class"),
        (lambda y: y, {"metric": "log_los"}, "Did you mean 'log_loss'"),
        (lambda y: y, {"metric": "rmse"}, "needs a regression"),
        (lambda y: y, {"metric": ["auc"]}, "Pass one name"),
        (lambda y: y, {"metric": lambda y, p: p}, "one number"),
        (lambda y: y, {"metric": lambda y, p: np.nan}, "is nan"),
        (lambda y: y, {"metric": metrics.accuracy_score}, "make_scorer"),
        (lambda y: y, {"repeats": 0}, "`repeats` is 0"),
    ],
)
def test_invalid_argument_raises_with_its_cause(change, options, message):
    model, table, target = fit_case("linear")
    with pytest.raises((ValueError, TypeError), match=message):
        Explainer(model, table, change(target)).permutation_importance(**options)


def test_weights_are_never_dropped_silently():
    model, table, target = fit_case("regression")
    explainer = Explainer(model, table, target, weights=np.arange(len(table)))
    with pytest.raises(ValueError, match="takes no `sample_weight`"):
        explainer.permutation_importance(lambda y, p: 0.0)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(10, random_state=0),
        xgboost.XGBClassifier(n_estimators=6, max_depth=2),
    ],
    ids=["forest", "booster"],
)
@pytest.mark.parametrize("loss", [metrics.brier_score_loss, metrics.average_precision_score])
def test_custom_metrics_receive_the_ties_and_bounds_of_native_predictions(model, loss):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(4000, 30))
    table[:, 1:8] = table[:, [0]] + 0.01 * rng.normal(size=(4000, 7))
    model.fit(table, (table[:, 0] + (table[:, 9] > 2) > 0) * 1)
    target = (table[:, 0] > 0) ^ (rng.random(4000) < 0.2)
    actual, expected = (
        Explainer(each, table, target * 1).permutation_importance(loss, 2).values
        for each in (model, lambda rows: model.predict_proba(rows)[:, 1])
    )
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("on_holdout", [False, True])
def test_rows_without_an_outcome_are_left_out_and_counted(on_holdout):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(200, 3)), rng.integers(1, 4, 200)
    target, is_known = rows.sum(axis=1), rng.random(200) < 0.8

    def compute_importance(rows, target, weights):
        options = {"holdout": (rows, target)} if on_holdout else {"weights": weights}
        data = (rows[:50] + 1,) if on_holdout else (rows, target)
        return Explainer(lambda x: x[:, 0] + x[:, 1], *data, **options).permutation_importance()

    actual = compute_importance(rows, np.where(is_known, target, np.nan), weights)
    expected = compute_importance(rows[is_known], target[is_known], weights[is_known])
    assert_allclose(actual.by_repeat, expected.by_repeat)
    assert (actual.rows, actual.on_holdout) == (is_known.sum(), on_holdout)
    note = f"leave out {(~is_known).sum()} rows with no known outcome"
    assert note in repr(actual) and note in get_plot_text(actual.plot())
    assert expected.rows_without_outcome == 0 and "leave out" not in repr(expected)
