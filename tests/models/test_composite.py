"""Ensembles and calibrated models, against enumeration with their own predictions."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from composite_cases import (
    BAGGED,
    CALIBRATION_METHODS,
    CASES,
    CLASSIFIERS,
    LGB,
    TARGETS,
    XGB,
    X,
    fit_case,
    predict_response,
)
from oracles import enumerate_shapley_values
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from xgboost import XGBClassifier

from whyso import Explainer
from whyso.datasets import load_census

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
REFERENCE, ROWS = X[:24], X[100:102]
LARGE_REFERENCE = pd.concat([X] * 34) + np.random.default_rng(0).normal(size=(20_400, 5)) / 100


@cache
def load_numeric_census():
    rows, target = load_census()
    codes = {name: pd.factorize(rows[name])[0] for name in rows.select_dtypes(exclude="number")}
    return rows.assign(**codes), np.unique(target, return_inverse=True)[1]


@pytest.mark.parametrize("name", CASES)
def test_response_values_and_curves_match_the_models_own_predictions(name):
    model = fit_case(name)
    explainer = pickle.loads(pickle.dumps(Explainer(model, REFERENCE)))
    expected = enumerate_shapley_values(lambda t: predict_response(model, t), ROWS, REFERENCE)
    exact = explainer.shap(ROWS, scale="response")
    assert exact.exact and exact.note is None and exact.route != "black box"
    np.testing.assert_allclose(exact.values, expected, atol=2e-5)

    sampled = explainer.shap(ROWS, scale="response", exact=False, budget=40_000)
    assert (
        np.abs(sampled.values - expected) <= 5 * (0 if sampled.exact else sampled.stderr) + 2e-5
    ).all()
    assert np.linalg.norm(sampled.values - expected) < 0.05 * np.linalg.norm(expected)
    totals = sampled.base + sampled.values.sum(axis=1)
    np.testing.assert_allclose(totals, predict_response(model, ROWS), atol=2e-5)

    grid = [-1.0, 0.3, 2.0]
    responses = predict_response(model, pd.concat([REFERENCE.assign(a=value) for value in grid]))
    expected = [part.mean(axis=0) for part in np.split(responses, len(grid))]
    curve = explainer.pdp("a", grid=grid, scale="response")
    np.testing.assert_allclose(curve.values, expected, atol=2e-5)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[2]])
def test_sums_and_single_calibrated_members_are_exact_against_a_large_reference(name):
    result = Explainer(fit_case(name), LARGE_REFERENCE).shap(ROWS)
    assert result.exact and result.route != "black box"


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
def test_calibrated_score_is_the_members_margin(method):
    model = fit_case(f"frozen xgb, {method}, binary")
    member = getattr(model.estimator, "estimator", model.estimator)  # inside any FrozenEstimator
    result, bare = Explainer(model, X).shap(ROWS), Explainer(member, X).shap(ROWS)
    assert result.unit == f"uncalibrated {bare.unit}"
    np.testing.assert_array_equal(result.values, bare.values)
    np.testing.assert_allclose(result.probability, model.predict_proba(ROWS)[:, 1], atol=2e-5)


class SquaredLogisticRegression(LogisticRegression):
    """Its probabilities ignore its margin, which a calibrator may take."""

    def predict_proba(self, rows):
        return super().predict_proba(rows**2)


@pytest.mark.parametrize(
    "member",
    [BAGGED, SquaredLogisticRegression(), CalibratedClassifierCV(XGB, cv=2, ensemble=False)],
)
def test_a_calibrated_probability_is_monotone_in_the_explained_score(member):
    model = CalibratedClassifierCV(member, cv=2, ensemble=False).fit(X, TARGETS["binary"])
    result = Explainer(model, X[:8]).shap(X[:50])
    changes = np.diff(model.predict_proba(X[:50])[np.argsort(result.prediction), 1])
    assert (changes > -1e-6).all() or (changes < 1e-6).all()
    assert result.unit.count("uncalibrated") <= 1


def test_calibrated_reasons_use_the_calibrated_cutoff():
    model = fit_case("frozen xgb, isotonic, binary")
    probabilities = model.predict_proba(X)[:, 1]
    cutoff = float(np.sort(probabilities)[300])  # on a plateau, which many rows share
    reasons = Explainer(model, X).reasons(X, adverse=1, cutoff=cutoff)
    np.testing.assert_array_equal(reasons.declined, probabilities >= cutoff)


@pytest.mark.parametrize("fold_count", [1, 3])
def test_float32_rounding_on_isotonic_ramps_is_no_mismatch(fold_count):
    rows, target = load_numeric_census()
    rows, target = rows[:9000], target[:9000]
    member = XGBClassifier(n_estimators=60, max_depth=4, n_jobs=1)
    model = CalibratedClassifierCV(member, method="isotonic", cv=3, ensemble=fold_count > 1)
    probabilities = model.fit(rows, target).predict_proba(rows)[:, 1]
    explainer = Explainer(model, rows, predictions=probabilities)
    assert explainer.audit(checks=["adds_up"], max_rows=100).status == "pass"
    context = explainer._context
    errors = np.abs(context.model.predict(context.reference, "response")[:, 0] - probabilities)
    assert (errors <= context.model.bound_errors(context.reference, "response")[:, 0]).all()
    worst = rows.iloc[[errors.argmax()]]
    for cutoff, is_declined in (
        (probabilities[errors.argmax()], True),
        (probabilities[errors.argmax()] + 1e-6, False),
    ):
        assert explainer.reasons(worst, adverse=1, cutoff=cutoff).declined[0] == is_declined


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(XGB, cv=2),
        CalibratedClassifierCV(ensemble.VotingClassifier([("xgb", XGB)], voting="soft"), cv=2),
        ensemble.BaggingClassifier(XGB, 2, random_state=0),
        clone(LGB).set_params(linear_tree=True),
    ],
    ids=["calibrated", "nested", "bagged", "linear leaves"],
)
def test_swapped_columns_of_an_ensemble_fitted_on_arrays_are_refused(model):
    rows, target = load_numeric_census()
    rows, target = rows[:3000], target[:3000]
    model = clone(model).fit(rows.to_numpy(), target)
    names = list(rows)
    first, second = names.index("age"), names.index("capital_gain")
    names[first], names[second] = names[second], names[first]
    assert Explainer(model, rows).shap(rows[:1]).route == "composite"
    with pytest.raises(ValueError, match="another order"):
        Explainer(model, rows[names])


def test_interactions_sum_to_the_sampled_shapley_values():
    explainer = Explainer(fit_case("soft voting, binary"), X)
    matrix = explainer.interactions(ROWS, exact=False)
    values = explainer.shap(ROWS, exact=False).values
    np.testing.assert_allclose(matrix.values.sum(axis=2), values, atol=1e-12)


def test_path_values_of_a_sum_of_trees_are_the_sum_of_its_members():
    model = fit_case("one booster for each target")
    expected = [
        Explainer(member, X).shap(ROWS, method="path").values for member in model.estimators_
    ]
    actual = Explainer(model, X).shap(ROWS, method="path").values
    np.testing.assert_allclose(actual, np.stack(expected, axis=-1), atol=1e-12)
    with pytest.raises(ValueError, match="not such a sum"):
        Explainer(fit_case("soft voting, binary"), X).shap(ROWS, method="path")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ensemble.VotingClassifier(CLASSIFIERS), "counts its members' votes"),
        (
            ensemble.VotingClassifier(
                [("xgb", XGB), ("knn", KNeighborsClassifier())], voting="soft"
            ),
            "cannot convert KNeighborsClassifier",
        ),
        (ensemble.StackingClassifier(CLASSIFIERS, XGB, cv=2), "is not linear"),
        (CalibratedClassifierCV(SVC(), cv=2, ensemble=False), "cannot convert SVC"),
    ],
)
def test_other_ensembles_are_black_boxes_with_a_reason(model, cause):
    model.fit(X, TARGETS["binary"])
    result = Explainer(model, X[:8]).shap(ROWS, scale="response")
    assert result.route == "black box" and cause in result.note
    expected = enumerate_shapley_values(lambda t: predict_response(model, t), ROWS, X[:8])
    np.testing.assert_allclose(result.values, expected, atol=1e-5)


def test_a_calibrated_model_refuses_an_offset():
    with pytest.raises(ValueError, match="calibrates its member's score"):
        Explainer(fit_case("frozen xgb, sigmoid, binary"), X.assign(shift=0.1), offset="shift")
