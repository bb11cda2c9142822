"""Whether the estimator recovers synthetic effects that are planted in the user's own table."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks.refit import convert_refit_error
from whyso.audit.finding import Finding
from whyso.audit.parameters import FeatureReference
from whyso.diagnostics.truth.compute import TruthTest, run_truth_test
from whyso.evaluation.refitting import RefitError
from whyso.stats.agreement import compute_cosine_similarity

MIN_CONFOUNDING_COSINE = 0.7  # between a feature's false credit and another's planted effect
_REPEAT_COUNT, _T_95 = 3, 4.303  # Student's t for a 95% interval from so few repeats

_OPENING = "Refitted on {rows:,} rows with known effects, the model recovers "
_RECOVERED = (
    "about {recovery:percent} or more of the effect planted in each important feature. Effects of "
    "other shapes were not tested."
)
_FALSE_CREDIT = (
    "Given no effect at all, it is still credited with {false_credit:percent} of a typical one, "
)
_CONFOUNDED = "taken from {confounders}. Add rows, or group it with {confounders}."
_UNEXPLAINED = "by chance or for features that it resembles. Add rows, or group it with those."
_ADVICE = " Until then, do not read its contributions as facts about the world."


def check_recovery(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    try:
        test = run_truth_test(analysis.context, _REPEAT_COUNT)
    except RefitError as error:
        raise convert_refit_error(error) from error
    order = test.rank_by_recovery()
    min_importance = min(thresholds["min_importance"], test.shares[order].max())
    judged = order[test.shares[order] >= min_importance]
    is_flagged = test.values[judged] < thresholds["min_recovery"]
    is_flagged |= test.false_credit[judged] >= thresholds["max_false_credit"]
    if is_flagged.any():
        return [_create_warning(test, int(feature), thresholds) for feature in judged[is_flagged]]
    fields = _get_fields(test, int(judged[0]), thresholds)
    template, parameters = _OPENING + _RECOVERED, fields["details"]
    return [Finding("pass", template, code="recovered", parameters=parameters, **fields)]


def _create_warning(test: TruthTest, feature: int, thresholds: Thresholds) -> Finding:
    recovery, fields = test.values[feature], _get_fields(test, feature, thresholds)
    cause, features = "More rows or a more flexible model may help.", [feature]
    if has_false_credit := test.false_credit[feature] >= thresholds["max_false_credit"]:
        features += _find_confounding_features(test, feature)
        cause = _FALSE_CREDIT + (_CONFOUNDED if features[1:] else _UNEXPLAINED)
    references = [FeatureReference(test.labels[j], test.features[j]) for j in features]
    extent = "{recovery:percent}" if recovery > 0 else "none"
    return Finding(
        "fail" if recovery < thresholds["fail_recovery"] else "warn",
        _OPENING + extent + " of the effect of {feature}. " + cause + _ADVICE,
        tuple(reference.name for reference in references),
        code="false_credit" if has_false_credit else "low_recovery",
        parameters={**fields["details"], "feature": references[0], "confounders": references[1:]},
        **fields,
    )


def _find_confounding_features(test: TruthTest, feature: int) -> list[int]:
    """Return the features whose planted effects this one's credit follows when it has no effect.

    A model may favour one of two near copies, so that only the favourite shows false credit.
    """
    has_no_effect = ~test.planted[..., feature].any(axis=1)
    credit = test.found[has_no_effect, :, feature].ravel()
    effects = test.planted[has_no_effect].reshape(len(credit), -1).T
    similarities = compute_cosine_similarity(credit, effects)
    return np.flatnonzero(np.abs(similarities) >= MIN_CONFOUNDING_COSINE).tolist()


def _get_fields(test: TruthTest, feature: int, thresholds: Thresholds) -> dict[str, Any]:
    """Return a finding's numeric fields: of the recovery, unless only the false credit is high."""
    assert test.stderr is not None
    recovery, half_width = float(test.values[feature]), _T_95 * float(test.stderr[feature])
    credit = None if np.isnan(test.false_credit[feature]) else float(test.false_credit[feature])
    details = {"recovery": recovery, "false_credit": credit, "rows": test.rows}
    max_credit = thresholds["max_false_credit"]
    if recovery >= thresholds["min_recovery"] and credit is not None and credit >= max_credit:
        measure = "credit when it has no effect, as a share of a typical effect"
        return {"measure": measure, "figure": credit, "threshold": max_credit, "details": details}
    return {
        "measure": test.unit,
        "figure": recovery,
        "interval": (recovery - half_width, min(recovery + half_width, 1.0)),
        "threshold": thresholds["min_recovery"],
        "details": details,
    }


CHECK = Check(
    "truth",
    "Would this kind of model, on these features, recover known effects?",
    check_recovery,
    thresholds={
        "min_recovery": Threshold(0.6, "Share of a planted effect that is recovered", 0, 1),
        "fail_recovery": Threshold(
            0.3, "That share, below which a warning becomes a failure", 0, 1
        ),
        "max_false_credit": Threshold(0.35, "Credit without an effect, over a typical effect", 0),
        "min_importance": Threshold(0.05, "Share of importance from which a feature counts", 0, 1),
    },
    kind="note",
    trust_text=True,
)
