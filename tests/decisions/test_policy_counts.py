"""Comparisons and drift count the codes on the notices, not the features behind them."""

import numpy as np
import pytest
from decision_cases import OUTCOME, SCORECARD, TABLE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import whyso

CODES = {"a": "R1", "b": "R2", "c": "R1", "d": "R2", "e": "R3"}
POLICY = whyso.ReasonPolicy(adverse="bad", cutoff=0.6, codes=CODES)
CHAMPION = whyso.Explainer(SCORECARD, TABLE, OUTCOME, output="bad")


def compute_code_fractions(explainer, rows):
    """Return, for each feature of `CODES`, the fraction of the notices that have its code."""
    frame = explainer.reasons(rows, policy=POLICY, resamples=0).to_frame()
    return frame.code.value_counts()[list(CODES.values())] / frame.row.nunique()


@pytest.mark.parametrize("decline_rate", [None, "champion"])
def test_a_comparison_counts_codes(decline_rate):
    columns = list(TABLE.columns.drop("a"))
    model = LogisticRegression().fit(TABLE[columns], OUTCOME)
    challenger = whyso.Explainer(model, TABLE, OUTCOME, output="bad")
    result = whyso.compare(CHAMPION, challenger, policy=POLICY, decline_rate=decline_rate)
    frequencies, changes = result.reason_frequencies, result.reason_changes
    assert_allclose(frequencies.champion[list(CODES)], compute_code_fractions(CHAMPION, TABLE))

    # With a cutoff of 0, every row has a notice.
    policy = whyso.ReasonPolicy(adverse="bad", cutoff=0.0, codes=CODES)
    first, second = (
        explainer.reasons(TABLE.loc[changes.index], policy=policy, resamples=0)
        .to_frame()
        .groupby("row")
        .code
        for explainer in (CHAMPION, challenger)
    )
    assert_array_equal(changes.changed, first.agg(set) != second.agg(set))
    assert_array_equal(changes.first_changed, first.first() != second.first())


def test_drift_counts_codes():
    rows = TABLE.assign(c=np.asarray(TABLE.c)[::-1] * 3)
    reasons = CHAMPION.detect_drift(rows, policy=POLICY).reasons.loc[list(CODES)]
    assert_allclose(reasons.reference, compute_code_fractions(CHAMPION, TABLE))
    assert_allclose(reasons.new, compute_code_fractions(CHAMPION, rows))
