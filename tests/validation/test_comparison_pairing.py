"""Rows are paired only if they are the same, and different rows never read as no change."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from comparison_cases import HOLDOUT, RULE, X, Y, create_explainer, predict_default
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import whyso
from whyso.data.validation import validate_table
from whyso.text.format import format_rate
from whyso.validation.model_comparison.pairing import match_rows

PAIRED_FIELDS = "performance swap_set migration score_difference reason_changes by_row"
RESCALED = X.assign(d=X.d / 1000)


@pytest.mark.parametrize("later", [RESCALED, HOLDOUT[0][-len(X) :].set_axis(X.index), HOLDOUT[0]])
def test_one_model_on_two_periods_reports_the_shift(later):
    challenger = create_explainer("booster", data=later, target=None)
    result = whyso.compare(create_explainer("booster"), challenger, **RULE)
    assert all(getattr(result, name) is None for name in PAIRED_FIELDS.split())
    predictions = [predict_default("booster", table) for table in (X, later)]
    rates = [np.mean(values >= 0.4) for values in predictions]
    assert_allclose(result.populations["mean_prediction"], list(map(np.mean, predictions)))
    assert_allclose(result.populations["decline_rate"], rates)
    _, first, second, *_ = repr(result).splitlines()
    assert (
        f"decline rate from {rates[0]:.1%} to {rates[1]:.1%}" in first and "detect_drift" in second
    )
    assert "They share" not in repr(result)
    assert ("differ only in 'd'" in repr(result)) == (later is RESCALED)


def test_different_holdouts_are_reported_and_not_paired():
    later = HOLDOUT[0].assign(a=HOLDOUT[0].a + 1), HOLDOUT[1]
    result = whyso.compare(
        *(create_explainer("linear", holdout=h) for h in (HOLDOUT, later)), **RULE
    )
    assert result.sample == "data"
    assert repr(result).splitlines()[1].startswith("The rows of the holdout differ")


def test_values_of_two_periods_state_their_mean_predictions():
    explainer = create_explainer("linear")
    values = [explainer.shap(table) for table in (X, X.assign(a=X.a + 1))]
    note = whyso.compare(*values).notes[0]
    assert f"{values[1].prediction.mean():.3g}" in note and "detect_drift" in note


def test_same_rows_pairs_columns_that_are_coded_differently():
    model = LogisticRegression(C=1e9).fit(RESCALED, Y)
    champion, challenger = create_explainer("booster"), whyso.Explainer(model, RESCALED, Y)
    result = whyso.compare(champion, challenger, same_rows=True, **RULE)
    declined = predict_default("booster", X) >= 0.4, model.predict_proba(RESCALED)[:, 1] >= 0.4
    assert_allclose(result.swap_set["row_count"], pd.crosstab(*declined).to_numpy().ravel())
    disjoint = create_explainer("linear", "ab"), create_explainer("linear", "cd")
    assert whyso.compare(*disjoint, same_rows=True).score_difference.features == list("abcd")
    with pytest.raises(ValueError, match="400 rows and the challenger's has 9"):
        whyso.compare(champion, create_explainer("linear", data=X[:9], target=None), same_rows=True)
    with pytest.raises(ValueError, match="`decline_rate` needs rows"):
        whyso.compare(champion, challenger, adverse=1, decline_rate=0.3)


def test_shuffled_rows_are_matched_by_label():
    def shuffle_rows(table, target):
        rows = table.sample(frac=1, random_state=0)
        return rows, target[rows.index]

    champion = create_explainer("linear", holdout=HOLDOUT)
    expected, actual = (
        whyso.compare(
            champion, create_explainer("booster", "abcdef", *data, holdout=holdout), **RULE
        )
        for data, holdout in (((X, Y), HOLDOUT), (shuffle_rows(X, Y), shuffle_rows(*HOLDOUT)))
    )
    for name in "performance", "swap_set", "causes", "reason_changes":
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))


def test_columns_agree_across_containers_dtypes_and_codes():
    grade = pd.Categorical(["b", "a", None, "b"], ["b", "a"])
    dates = pd.to_datetime(["2024-01-01", None, "2024-01-02", "2024-01-03"])
    table = pd.DataFrame({"amount": [0.1, np.nan, 0.3, 1e300], "grade": grade, "opened": dates})

    def is_matched(other, first=table):
        return match_rows(validate_table(first), validate_table(other))[0] is not None

    assert is_matched(table.assign(grade=grade.codes)) and is_matched(
        table.astype({"grade": object})
    )
    assert is_matched(table[:3].astype({"amount": "float32"}), table[:3])
    assert is_matched(pl.from_pandas(table)) and is_matched(table.set_axis(list("wxyz")))
    assert not is_matched(table.assign(grade=[0, 1, -1, 1]))
    assert not is_matched(table.assign(grade=["a", "b", None, "a"]))
    assert not is_matched(table.assign(amount=table.amount.fillna(0)))
    assert not is_matched(table.assign(amount=table.amount * (1 + 1e-6)))
    assert not is_matched(table.assign(opened=dates + pd.Timedelta(days=1)))


def test_a_wider_sparse_matrix_stays_sparse():
    matrix = sparse.csr_matrix(X.to_numpy().clip(0))
    tables = matrix[:, :3], matrix
    models = [LogisticRegression().fit(table, Y) for table in tables]
    difference = whyso.compare(*map(whyso.Explainer, models, tables)).score_difference
    before, after = map(LogisticRegression.decision_function, models, tables)
    assert_allclose(difference.base + difference.values.sum(axis=1), after - before)
    assert difference.rows.is_sparse


@pytest.mark.parametrize(("other", "rule"), [(1 - Y, {}), (1 - Y, RULE), (Y + 1, RULE)])
def test_a_label_that_means_opposite_outcomes_is_refused(other, rule):
    rows = X[["a"]]
    explainers = [whyso.Explainer(LogisticRegression().fit(rows, y), rows, y) for y in (Y, other)]
    with pytest.raises(ValueError, match="one label means different outcomes"):
        whyso.compare(*explainers, **rule)


def test_unused_features_are_no_agreement_and_all_rows_are_100_percent():
    models = (LogisticRegression().fit(X[names], Y) for names in (["a"], ["a", "b", "d"]))
    explainers = [whyso.Explainer(model, X[model.feature_names_in_], Y) for model in models]
    text = repr(whyso.compare(*explainers, adverse=1, decline_rate=0.7))
    assert "uses 1 feature and the challenger 3, with 1 in common" in text
    assert ">99.9%" not in text and format_rate(np.full(10, 0.1).cumsum()[-1]) == "100.0%"
