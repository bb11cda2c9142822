"""Real outcomes by group: their means, the model's calibration, and the decision's error rates."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats
from whyso.decisions.decision import Decision
from whyso.decisions.group_gap.groups import Groups, Rates
from whyso.evaluation.metrics.outcomes import EvaluationSet, create_evaluation_set
from whyso.evaluation.predictions import encode_as_outputs
from whyso.models.context import Context, Holdout, mark_known_outcomes
from whyso.results.output_axis import squeeze_output_axis

MIN_KNOWN_RATIO = 0.5  # of the declined rows' fraction with an outcome to the approved rows'


class Outcomes(NamedTuple):
    """A sample's rows, and the evaluation set of those whose outcome `is_known`."""

    sample: Holdout
    is_known: Bools
    eval_set: EvaluationSet

    def encode_targets(self, response_index: int | None = None) -> Floats:
        """Return rows × explained outputs, or rows × 1 for one response; 0 where unknown."""
        eval_set, indices = self.eval_set, None
        if response_index is not None:
            indices = np.array([response_index])
        known = encode_as_outputs(eval_set.context, eval_set.y_true, eval_set.classes, indices)
        targets = np.zeros((len(self.is_known), known.shape[1]))
        targets[self.is_known] = known
        return targets


def create_sample_context(context: Context, sample: Holdout) -> Context:
    """Return the context of the same model with `sample` as its reference, and no holdout."""
    rows, target, weights = sample
    return context.replace_fields(reference=rows, weights=weights, target=target, holdout=None)


def create_outcomes(context: Context, sample: Holdout) -> Outcomes:
    """Return the outcomes of `sample`, which must have some. Raises ValueError if unusable."""
    is_known = mark_known_outcomes(sample.target)
    labelled = sample if is_known.all() else sample.take(np.flatnonzero(is_known))
    return Outcomes(
        sample, is_known, create_evaluation_set(create_sample_context(context, labelled))
    )


def read_outcomes(context: Context, sample: Holdout) -> tuple[Outcomes | None, str | None]:
    """Return the outcomes of `sample`, or None if they have no mean, and a note on omissions."""
    if not sample.weights[mark_known_outcomes(sample.target)].any():
        return None, "No row's outcome is known."
    try:
        outcomes = create_outcomes(context, sample)
    except ValueError as error:
        return None, f"Real outcomes are left out: {error}"
    if outcomes.eval_set.event_bounds is not None:
        return None, "Real outcomes are left out: censored times have no mean."
    missing_count = np.count_nonzero(~outcomes.is_known)
    note = f"Real outcomes leave out the {missing_count:,} rows that lack one."
    return outcomes, note if missing_count else None


def squeeze_rates(rates: Rates) -> Rates:
    return Rates(*map(squeeze_output_axis, astuple(rates)))


def measure_errors(
    context: Context, outcomes: Outcomes, groups: Groups, decision: Decision | None
) -> dict[str, Any]:
    """Return the fields of `GroupGap` that compare predictions and decisions with `outcomes`.

    A further key, "error_note", says why the error rates would mislead, if they are left out.
    """
    eval_set, is_known, rows = outcomes.eval_set, outcomes.is_known, outcomes.sample.rows
    fields: dict[str, Any] = {"judged_rows": groups.count_rows(is_known)}
    if eval_set.predicts_mean:
        predicted = context.get_perturbation_predictor(rows).predict("response")
        # A small group may have no event, and then its residuals understate the variance.
        variances = np.abs(predicted) if eval_set.variance_power == 1 else None
        variances = predicted * (1 - predicted) if eval_set.has_probabilities else variances
        errors = predicted - outcomes.encode_targets()
        exposure = context.model.compute_exposure(rows)
        rates = groups.compute_unit_rates(errors, exposure, is_known, variances)
        fields["calibration_error"] = squeeze_rates(rates)
    if decision is None or not (eval_set.classes is not None or decision.is_probability):
        return fields
    targets = outcomes.encode_targets(decision.response_index)[:, 0]
    if not np.isin(targets, (0, 1)).all():
        return fields
    is_adverse = (targets == 1) ^ decision.is_complement ^ (decision.sign < 0)
    is_declined, weights = decision.classify_rows(rows)[0], outcomes.sample.weights
    # If few declined rows have an outcome, hardly any false decline can be observed.
    known_declined, known_approved = (weights @ (is_known & m) for m in (is_declined, ~is_declined))
    if known_declined * (weights @ ~is_declined) < MIN_KNOWN_RATIO * known_approved * (
        weights @ is_declined
    ):
        note = "Error rates are left out, since outcomes are known mainly for approved rows."
        return fields | {"error_note": note}
    declines = is_declined[:, np.newaxis].astype(float)
    false_declines = groups.compute_rates(declines, True, is_known & ~is_adverse)
    false_approvals = groups.compute_rates(1 - declines, True, is_known & is_adverse)
    return fields | {
        "false_declines": squeeze_rates(false_declines),
        "false_approvals": squeeze_rates(false_approvals),
        "adverse_rows": groups.count_rows(is_known & is_adverse),
    }
