"""The difference in score against enumeration, and the reasons against `Explainer.reasons`."""

import numpy as np
import pandas as pd
import pytest
from comparison_cases import (
    HOLDOUT,
    RULE,
    WEIGHTS,
    X,
    Y,
    compare_on_holdout,
    create_explainer,
    fit_model,
    predict_default,
)
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from oracles import compute_relative_error, enumerate_shapley_values
from scipy.special import logit
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBRegressor

import whyso
from whyso.models.converted_model import ConvertedModel
from whyso.report.attachments import find_own_roles

SMALL = {"data": X[:40], "target": Y[:40]}


def subtract_log_odds(table, champion=("linear", "abcdef"), challenger=("booster", "abcdef")):
    before, after = (logit(predict_default(k, table, c)) for k, c in (champion, challenger))
    return after - before


def test_different_columns_count_as_zero_in_the_other_model():
    champion, challenger = ("linear", "dab"), ("booster", "abce")
    explainers = (create_explainer(*model, **SMALL) for model in (champion, challenger))
    difference = whyso.compare(*explainers).score_difference
    table = X[:40][difference.features]

    def predict(rows):
        return subtract_log_odds(rows, champion, challenger)

    assert difference.features == list("dabce") and difference.exact
    assert_allclose(
        difference.values[:3], enumerate_shapley_values(predict, table[:3], table), 0, 1e-9
    )
    assert_allclose(difference.base + difference.values.sum(axis=1), predict(table), 0, 1e-9)
    assert_allclose(difference.prediction, predict(table), 0, 1e-9)
    assert difference.plot(row=0).figure and difference.plot(feature="e").figure


def test_overlapping_groups_become_one_player():
    champion = create_explainer("linear", groups={"ad": ["a", "d"]}, **SMALL)
    challenger = create_explainer("booster", groups={"de": ["d", "e"]}, **SMALL)
    difference = whyso.compare(champion, challenger).score_difference
    assert difference.features == ["ad + de", "b", "c", "f"]
    expected = enumerate_shapley_values(
        subtract_log_odds, X[:3], X[:40], [[0, 3, 4], [1], [2], [5]]
    )
    assert_allclose(difference.values[:3], expected, 0, 1e-9)


def test_a_forest_and_a_booster_are_subtracted_as_probabilities():
    result = whyso.compare(*(create_explainer(kind, **SMALL) for kind in ("forest", "booster")))

    def predict(rows):
        return predict_default("booster", rows) - predict_default("forest", rows)

    difference = result.score_difference
    assert (difference.scale, difference.unit) == (
        "response",
        "change in probability of default = 1",
    )
    assert "explained as the change in probability" in repr(result)
    expected = enumerate_shapley_values(predict, X[:5], X[:40])
    assert compute_relative_error(difference.values[:5], expected) <= (
        1e-9 if difference.exact else 0.1
    )
    assert_allclose(difference.base + difference.values.sum(axis=1), predict(X[:40]), 0, 1e-9)


def test_values_through_a_link_cover_a_stated_sample_by_default(monkeypatch):
    monkeypatch.setattr("whyso.validation.model_comparison.compute.MAX_LINKED_ROWS", 10)
    explainers = [create_explainer(kind, **SMALL) for kind in ("forest", "linear")]
    result = whyso.compare(*explainers, **RULE)
    rows = result.score_difference.rows.to_pandas()
    expected = predict_default("linear", rows) - predict_default("forest", rows)
    assert_allclose(result.score_difference.prediction, expected, 0, 1e-9)
    assert "a sample of 10 rows" in repr(result) and result.explained_row_count == 40
    assert len(whyso.compare(*explainers, max_rows=40).score_difference) == 40


def test_different_weights_give_way_to_the_champions():
    weights = WEIGHTS[:40] + 1
    champion = create_explainer("linear", weights=weights, **SMALL)
    result = whyso.compare(champion, create_explainer("booster", **SMALL))
    expected = enumerate_shapley_values(subtract_log_odds, X[:3], X[:40], weights=weights)
    assert_allclose(result.score_difference.values[:3], expected, 0, 1e-9)
    assert_allclose(result.score_difference.weights, weights / weights.sum())
    assert "The weights of the data differ" in repr(result)


def test_different_data_give_way_to_the_shared_holdout():
    rows, target = HOLDOUT[0][:40], HOLDOUT[1][:40]
    champion = create_explainer("linear", holdout=(rows, target))
    challenger = create_explainer("booster", data=X[:99] + 1, target=Y[:99], holdout=(rows, target))
    result = whyso.compare(champion, challenger, **RULE)
    expected = enumerate_shapley_values(subtract_log_odds, rows[:3], rows)
    assert_allclose(result.score_difference.values[:3], expected, 0, 1e-9)
    assert (result.sample, result.explained_sample, result.by_row) == ("holdout", "holdout", None)
    assert_reasons_match(result, (champion, challenger), rows, RULE)


def test_a_sample_explains_the_same_rows_in_both_models():
    champion = create_explainer("linear", seed=1)
    result = whyso.compare(champion, create_explainer("booster"), max_rows=30)
    difference = result.score_difference
    assert len(difference) == result.explained_row_count == 30
    assert_allclose(difference.prediction, subtract_log_odds(difference.rows.to_pandas()), 0, 1e-9)


def test_causes_average_the_difference_towards_a_decline():
    explainers = [create_explainer(kind) for kind in ("linear", "booster")]
    values = explainers[1].shap().to_frame() - explainers[0].shap().to_frame()
    before, after = (predict_default(kind, X) <= 0.6 for kind in ("linear", "booster"))
    causes = whyso.compare(*explainers, adverse=0, cutoff=0.4).causes
    assert causes["share"].is_monotonic_decreasing
    assert_allclose(causes["mean_absolute"], values.abs().mean()[causes.index])
    assert_allclose(causes["newly_declined"], -values[after & ~before].mean()[causes.index])
    assert_allclose(causes["newly_approved"], -values[before & ~after].mean()[causes.index])


def test_classes_are_matched_by_label_and_a_common_softmax_term_causes_nothing():
    labels = np.array(["x", "y", "z"])[X[list("abc")].to_numpy().argmax(axis=1)]
    model, shifted = (LogisticRegression().fit(X, labels) for _ in range(2))
    shifted.coef_[:, 3] += 5
    booster = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(X, labels)
    champion, same, challenger = (whyso.Explainer(m, X, labels) for m in (model, shifted, booster))
    assert not whyso.compare(champion, same).causes["share"].any()
    rule = {"adverse": "y", "cutoff": 0.3}
    result = whyso.compare(champion, challenger, **rule)
    assert result.score_difference.outputs == ("x", "y", "z")
    assert_allclose(
        result.score_difference.values, challenger.shap().values - champion.shap().values
    )
    assert_reasons_match(result, (champion, challenger), X, rule)
    single = whyso.compare(*(whyso.Explainer(m, X[:30], output="y") for m in (model, shifted)))
    assert single.score_difference.scale == "response"
    assert_allclose(single.score_difference.prediction, 0, 0, 1e-12)


def test_a_function_of_probabilities_is_matched_with_the_second_class():
    function = whyso.Explainer(lambda rows: predict_default("linear", rows), X[:40], Y[:40])
    result = whyso.compare(function, create_explainer("linear", **SMALL), **RULE)
    assert_allclose(result.score_difference.prediction, 0, 0, 1e-12)
    assert result.verdict == "undecided" and result.swap_set["row_count"][1:3].sum() == 0


@pytest.mark.parametrize("model", [LinearSVC(), LinearRegression()])
def test_scores_without_a_common_unit_are_ranked_and_not_subtracted(model):
    result = whyso.compare(whyso.Explainer(model.fit(X, Y), X, Y), create_explainer("booster"))
    assert result.score_difference is None and "no common unit" in repr(result)
    assert result.performance["metric"].tolist() == ["auc", "gini", "ks"]
    assert result.migration["champion_band"].max() == 10


def assert_reasons_match(result, explainers, rows, rule):
    frames = [ex.reasons(rows, resamples=0, **rule).to_frame() for ex in explainers]
    before, after = (frame.groupby("position")["feature"].agg(list) for frame in frames)
    both, changes = before.index.intersection(after.index), result.reason_changes
    assert changes["position"].tolist() == both.tolist() and changes["changed"].any()
    assert changes["changed"].tolist() == [set(before[k]) != set(after[k]) for k in both]
    assert changes["first_changed"].tolist() == [before[k][0] != after[k][0] for k in both]
    assert changes["challenger_1"].tolist() == [after[k][0] for k in both]
    for role, frame in zip(["champion", "challenger"], frames, strict=True):
        for column, cited in (role, frame), (f"{role}_first", frame[frame["rank"] == 1]):
            expected = cited["feature"].value_counts() / frame["position"].nunique()
            actual = result.reason_frequencies[column]
            assert_allclose(actual, expected.reindex(actual.index, fill_value=0))
            assert actual.sum() == pytest.approx(expected.sum())


@pytest.mark.parametrize("rule", [RULE, {"adverse": 0, "cutoff": 0.02}])  # the second falls back
def test_reasons_are_those_of_each_explainer(rule):
    explainers = [
        create_explainer("linear", groups={"ef": ["e", "f"]}),
        create_explainer("booster"),
    ]
    assert_reasons_match(whyso.compare(*explainers, **rule), explainers, X, rule)


def test_no_row_is_explained_twice(monkeypatch):
    explainers, row_counts = (
        [create_explainer(k, holdout=HOLDOUT) for k in ("linear", "booster")],
        [],
    )
    compute_attribution = ConvertedModel.compute_attribution

    def count_rows(model, rows, *arguments):
        row_counts.append(len(rows))
        return compute_attribution(model, rows, *arguments)

    monkeypatch.setattr(ConvertedModel, "compute_attribution", count_rows)
    whyso.compare(*explainers, adverse=1, cutoff=0.6, max_rows=len(X))
    assert row_counts == [len(X), len(X)]


def test_agreement_is_that_of_the_two_explanations():
    result = compare_on_holdout()
    expected = whyso.compare(*(create_explainer(kind).shap() for kind in ("linear", "booster")))
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(result.by_row, expected.by_row)
    assert whyso.compare(
        first=create_explainer("linear"), second=whyso.Explainer(fit_model("linear"), X)
    ).cosine == pytest.approx(1)


def test_the_result_does_not_depend_on_the_thread_count():
    models = map(fit_model, ("linear", "booster"))
    explainers = (whyso.Explainer(model, X, Y, holdout=HOLDOUT, threads=3) for model in models)
    actual, expected = whyso.compare(*explainers, **RULE), compare_on_holdout()
    assert repr(actual) == repr(expected) and actual.caveats == expected.caveats
    for name in "performance", "swap_set", "populations", "causes", "reason_changes":
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name), rtol=1e-9)


@pytest.mark.parametrize("labels", [("good", "bad"), (0, 1)])
def test_models_with_opposite_class_orders_explain_one_class(labels):
    rows, is_bad = X[:300], np.asarray(Y[:300])
    target = np.array(["good", "bad"])[is_bad]
    first, second = (LogisticRegression(C=c).fit(rows, y) for c, y in [(1, is_bad), (0.01, target)])
    champion = whyso.Explainer(first, rows, np.array(labels)[is_bad], classes=labels)
    challenger = whyso.Explainer(second, rows, target)
    result = whyso.compare(champion, challenger)
    assert find_own_roles(challenger._context, result) == ("challenger",)
    expected = -second.decision_function(rows) - first.decision_function(rows)
    assert_allclose(result.score_difference.prediction, expected, atol=1e-9)
    assert not result.reversed


def test_one_regression_under_two_target_transforms_has_no_difference_or_opposite_direction():
    table = X[:40]
    target = 100 + 9 * table["a"] - 7 * table["b"]
    transforms = (
        {"transformer": StandardScaler()},
        {"func": np.negative, "inverse_func": np.negative},
    )
    models = [TransformedTargetRegressor(LinearRegression(), **options) for options in transforms]
    result = whyso.compare(*(whyso.Explainer(m.fit(table, target), table, target) for m in models))
    assert (result.reversed, result.sign_agreement) == ((), 1)
    assert_allclose(result.score_difference.values, 0, atol=1e-9)


def test_a_log_target_or_a_hazard_is_not_subtracted_from_an_amount():
    table = X[:40]
    target = np.exp(table["a"])
    cases = [
        (LinearRegression(), target),
        (LinearRegression(), np.log(target)),
        (XGBRegressor(objective="survival:cox", n_estimators=2), target),
    ]
    champion, *challengers = (whyso.Explainer(m.fit(table, y), table, y) for m, y in cases)
    for challenger in challengers:
        assert whyso.compare(champion, challenger).score_difference is None
