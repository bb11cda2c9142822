"""Score points: offset + factor × log of the good odds, where factor = PDO / ln 2."""

from __future__ import annotations

import math

import numpy as np

from whyso.data.arrays import Floats
from whyso.decisions.decision import Decision
from whyso.decisions.reasons.contributions import AdverseScorer, compute_log_odds
from whyso.models.reference_context import CacheKey

MAX_LOG_ODDS = 12.0  # beyond which a probability has too few digits to test
LINEARITY_ATOL = 1e-6  # in log-odds


def compute_scores(decision: Decision, predictions: Floats) -> Floats | None:
    """Return each row's score in points, from its probability; None unless the policy has `pdo`."""
    policy = decision.policy
    if policy is None or policy.pdo is None:
        return None
    assert policy.base_points is not None and policy.base_odds is not None
    good_log_odds = -decision.sign * compute_log_odds(predictions)
    factor = policy.pdo / math.log(2)
    return policy.base_points + factor * (good_log_odds - math.log(policy.base_odds))


def get_points_per_unit(decision: Decision, scorer: AdverseScorer) -> float | None:
    """Return the points that one unit of contribution costs; None unless the policy has `pdo`.

    It is NaN unless the log-odds are linear in the score that the contributions add up to.
    """
    if decision.policy is None or decision.policy.pdo is None:
        return None
    key = CacheKey("log-odds slope", (decision.response_index, scorer.output_index))
    slope = scorer.context.get_cached(key, lambda: _measure_slope(decision, scorer))
    return slope * decision.policy.pdo / math.log(2)


def _measure_slope(decision: Decision, scorer: AdverseScorer) -> float:
    """Return the absolute slope of the log-odds in the scorer's score, or NaN if it varies."""
    if scorer.is_softmax:
        return 1.0
    predictor = scorer.context.get_perturbation_predictor(scorer.context.reference)
    scores = predictor.predict(scorer.scale)[:, scorer.output_index]
    log_odds = compute_log_odds(predictor.predict("all")[:, decision.response_index])
    is_testable = np.abs(log_odds) < MAX_LOG_ODDS
    scores, log_odds = scores[is_testable], log_odds[is_testable]
    if len(np.unique(scores)) < 2:
        return math.nan
    line = np.polynomial.Polynomial.fit(scores, log_odds, 1)
    # A black box may return probabilities in float32.
    rounding = np.finfo(np.float32).eps * (1 + np.exp(np.abs(log_odds)))
    is_linear = (np.abs(line(scores) - log_odds) <= LINEARITY_ATOL + 4 * rounding).all()
    return abs(float(line.deriv()(0.0))) if is_linear else math.nan
