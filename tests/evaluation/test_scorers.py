"""scikit-learn scorers as metrics, against direct calls of their functions."""

import pytest
from decision_cases import OUTCOME, RISK, SCORECARD, TABLE
from sklearn import metrics

from whyso import Explainer

LABELS = SCORECARD.predict(TABLE)


def compute_baseline(scorer, output):
    explainer = Explainer(SCORECARD, TABLE, OUTCOME, output=output)
    return explainer.permutation_importance(scorer, repeats=1).baseline


@pytest.mark.parametrize(("output", "probabilities"), [("bad", RISK), ("good", 1 - RISK)])
def test_scorer_keeps_its_options_and_takes_the_explained_class(output, probabilities):
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2, greater_is_better=False)
    before = repr(scorer)
    expected = -metrics.fbeta_score(OUTCOME, LABELS, beta=2, pos_label=output)
    assert compute_baseline(scorer, output) == pytest.approx(expected)
    assert repr(scorer) == before
    expected = metrics.average_precision_score(output == OUTCOME, probabilities)
    assert compute_baseline("average_precision", output) == pytest.approx(expected)


def test_explicit_pos_label_is_not_replaced():
    scorer = metrics.make_scorer(metrics.recall_score, pos_label="good")
    expected = metrics.recall_score(OUTCOME, LABELS, pos_label="good")
    assert compute_baseline(scorer, "bad") == pytest.approx(expected)
