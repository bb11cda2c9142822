"""Whether the `comparison` and `drift` that a user passes describe the report's own model."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.context import Context
from whyso.monitoring.baseline import get_unweighted_context
from whyso.monitoring.result import DriftResult
from whyso.validation.model_comparison.outputs import explain_other_class
from whyso.validation.model_comparison.pairing import ROLES
from whyso.validation.model_comparison.result import ModelComparisonResult

_RTOL = 1e-4  # of the scores' standard deviation; single-precision sums differ by less


def _predict_scores(context: Context) -> tuple[Floats, Floats, Floats]:
    """Return the reference's scores, and each output's weighted mean and standard deviation."""
    scores = context.get_perturbation_predictor(context.reference).predict("score")
    means = context.weights @ scores
    return scores, means, np.sqrt(context.weights @ (scores - means) ** 2)


def _is_close(values: Floats, expected: Floats, stds: Floats) -> bool:
    values, tolerance = np.atleast_1d(values), _RTOL * (stds + np.abs(expected) / 10)
    return values.shape == expected.shape and bool((abs(values - expected) <= tolerance).all())


def find_own_roles(context: Context, comparison: ModelComparisonResult) -> tuple[str, ...]:
    """Return the roles of the compared models whose scores are those of `context` on its data."""
    roles = _match_roles(context, comparison)
    if not roles and len(context.model.classes or ()) == 2:  # a comparison may switch the class
        return _match_roles(explain_other_class(context), comparison)
    return roles


def _match_roles(context: Context, comparison: ModelComparisonResult) -> tuple[str, ...]:
    scores, means, stds = _predict_scores(context)

    def has_same_scores(values: ShapleyValues) -> bool:
        if not _is_close(values.base, means, stds):
            return False
        # Least-squares models share their mean, so each explained score must occur too.
        explained, ordered = values.expand_outputs(values.prediction)[:, 0], np.sort(scores[:, 0])
        tolerance = _RTOL * (stds[0] + np.abs(explained) / 10)
        starts, stops = np.searchsorted(ordered, [explained - tolerance, explained + tolerance])
        return bool((starts < stops).all() or not stds[0])

    pairs = zip(ROLES, comparison.explanations, strict=True)
    return tuple(role for role, values in pairs if has_same_scores(values))


def has_same_reference(context: Context, drift: DriftResult) -> bool:
    """Return whether the drift was measured from the scores of `context` on its data."""

    def has_same_moments(candidate: Context) -> bool:
        _, means, stds = _predict_scores(candidate)
        is_same_mean = _is_close(drift.reference_score, means, stds)
        return is_same_mean and (not stds.all() or _is_close(drift.score_std, stds, stds))

    # Rows with weights of their own are compared with the unweighted reference.
    return has_same_moments(context) or has_same_moments(get_unweighted_context(context))
