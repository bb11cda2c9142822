"""Screening gives the stability that explaining every row for every resample gives."""

import numpy as np
import pytest
from decision_cases import create_applicants
from sklearn.ensemble import HistGradientBoostingClassifier

from whyso import Explainer, ReasonPolicy
from whyso.decisions.reasons import compute, screening, stability

TABLE, OUTCOME = create_applicants(1500)
TABLE = TABLE.assign(g=TABLE.a * TABLE.b, b=TABLE.b.round().where(TABLE.a > -1))
MODEL = HistGradientBoostingClassifier(max_iter=15, max_depth=4).fit(TABLE, OUTCOME)
EXPLAINER = Explainer(MODEL, TABLE[:1000], threads=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"top": 6},
        {"against": "near_cutoff", "near": 0.5},
        {"codes": {"a": "R1", "b": {"missing": "R1"}, "e": "R2", "f": "R2"}},
        {"min_contribution": 0.2},
    ],
)
def test_screening_saves_work_and_changes_no_result(settings, monkeypatch):
    policy, fractions = ReasonPolicy(adverse="bad", cutoff=0.5, **settings), []

    def leave_undecided(*arguments):
        lost_counts, is_undecided = screening.screen_resamples(*arguments)
        fractions.append(is_undecided.mean())
        return screening.Screening(np.zeros_like(lost_counts), np.ones_like(is_undecided))

    monkeypatch.setattr(screening, "MAX_ESTIMATED_ROWS", len(TABLE))
    actual = EXPLAINER.reasons(TABLE[1000:], policy=policy, resamples=8)
    position = actual.positions[actual.stability.argmin()]
    alone = EXPLAINER.reasons(TABLE[1000:].iloc[[position]], policy=policy, resamples=8)
    np.testing.assert_array_equal(alone.stability, actual.stability[actual.positions == position])

    monkeypatch.setattr(screening, "MAX_ESTIMATED_ROWS", 0)
    without_estimates = EXPLAINER.reasons(TABLE[1000:], policy=policy, resamples=8)
    np.testing.assert_array_equal(without_estimates.stability, actual.stability)

    monkeypatch.setattr(compute, "screen_resamples", leave_undecided)
    expected = EXPLAINER.reasons(TABLE[1000:], policy=policy, resamples=8)
    np.testing.assert_array_equal(actual.stability, expected.stability)
    assert expected.stability.min() < 1 and 0 < fractions[0] < 0.5


def test_resamples_on_separate_threads_give_the_same_stability(monkeypatch):
    options = {"adverse": "bad", "cutoff": 0.5, "resamples": 8}
    monkeypatch.setattr(screening, "MAX_ESTIMATED_ROWS", 0)
    expected = EXPLAINER.reasons(TABLE[1000:], **options).stability
    monkeypatch.setattr(stability, "MIN_PARALLEL_ROWS", 1)
    actual = Explainer(MODEL, TABLE[:1000], threads=3).reasons(TABLE[1000:], **options).stability
    np.testing.assert_array_equal(actual, expected)
    assert expected.min() < 1
