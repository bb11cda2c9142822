"""A row is declined exactly when the user's own comparison says so."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from decision_cases import OUTCOME, RISK, SCORECARD, TABLE
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from whyso import Explainer


def get_declined(explainer, rows, adverse, cutoff):
    return explainer.reasons(rows, adverse, cutoff, resamples=0).declined


@pytest.mark.parametrize("adverse", [0, 1])
def test_float32_model_is_compared_with_the_cutoff_in_float32(adverse):
    model = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(TABLE, OUTCOME == "bad")
    explainer, probabilities = (
        Explainer(model, TABLE, threads=1),
        model.predict_proba(TABLE)[:, adverse],
    )
    for value in np.sort(probabilities)[20::60]:
        above = np.nextafter(value, np.float32(1))
        for cutoff in value, float(value), float(str(value)), above, np.float64(str(value)):
            assert_array_equal(
                get_declined(explainer, TABLE, adverse, cutoff), probabilities >= cutoff
            )


def test_forest_vote_equal_to_the_cutoff_is_declined():
    model = RandomForestClassifier(10, random_state=0).fit(TABLE, OUTCOME)
    explainer, probabilities = Explainer(model, TABLE, threads=1), model.predict_proba(TABLE)[:, 0]
    for cutoff in 0.1, 0.3, 0.7, 0.9, np.nextafter(0.9, 1), 1:
        assert (np.abs(probabilities - cutoff) < 1e-9).any()
        assert_array_equal(get_declined(explainer, TABLE, "bad", cutoff), probabilities >= cutoff)


def test_row_at_the_cutoff_is_declined_in_any_batch():
    explainer = Explainer(SCORECARD, TABLE)
    for row in np.argsort(RISK)[30::8]:
        single_row = TABLE[row : row + 1]
        for cutoff in RISK[row], SCORECARD.predict_proba(single_row)[0, 0]:
            assert get_declined(explainer, single_row, "bad", cutoff).all()
            assert get_declined(explainer, TABLE, "bad", cutoff)[row]
        assert not get_declined(explainer, single_row, "bad", RISK[row] + 1e-13).any()


def test_regression_is_declined_at_or_beyond_the_cutoff():
    table = pd.DataFrame({"a": np.arange(9.0)})
    explainer = Explainer(lambda rows: 2 * rows["a"], table)
    assert_array_equal(get_declined(explainer, table, "high", 10), table.a >= 5)
    assert_array_equal(get_declined(explainer, table, "low", 10), table.a <= 5)


@pytest.mark.parametrize(
    ("model", "adverse", "cutoff", "message"),
    [
        (SCORECARD, None, 0.5, "`adverse` is None.*'bad', 'good'"),
        (SCORECARD, "high", 0.5, "`adverse` is 'high'.*'bad', 'good'"),
        (SCORECARD, 1, 0.5, "`adverse` is 1"),
        (SCORECARD, ["bad"], 0.5, "`adverse` is"),
        (SCORECARD, "bad", None, "`cutoff` is None"),
        (SCORECARD, "bad", np.nan, "`cutoff` is nan"),
        (SCORECARD, "bad", 30, "no probability"),
        (LinearSVC().fit(TABLE, OUTCOME), "bad", 0.5, "gives none"),
        (LinearRegression().fit(TABLE, TABLE.a), 1, 0.5, '"high" or "low"'),
        (LinearRegression().fit(TABLE, TABLE[["a", "b"]]), "high", 0.5, "output="),
    ],
)
def test_invalid_adverse_or_cutoff_raises(model, adverse, cutoff, message):
    with pytest.raises(ValueError, match=message):
        Explainer(model, TABLE).reasons(TABLE, adverse, cutoff)


def test_model_refitted_after_construction_raises():
    model = LogisticRegression().fit(TABLE, OUTCOME)
    explainer = Explainer(model, TABLE)
    model.fit(TABLE, OUTCOME[::-1])
    with pytest.raises(ValueError, match="Build a new Explainer"):
        explainer.reasons(TABLE, "bad", 0.5)
