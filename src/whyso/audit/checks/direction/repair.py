"""What it costs to constrain the model to the expected directions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from whyso.audit.parameters import ErrorText, Phrase, Quantity
from whyso.diagnostics.repair import refit_with_constraints
from whyso.evaluation.estimates import estimate_metric
from whyso.evaluation.holdout import review_holdout
from whyso.evaluation.performance import get_scored_rows, measure_performance
from whyso.evaluation.row_splits import split_reference
from whyso.models.context import Context, Holdout, mark_known_outcomes
from whyso.models.reference_sample import get_subsampled_context
from whyso.text.prose import format_metric

MAX_TRAINING_ROWS = 50_000
HELD_OUT_FRACTION = 0.3  # of `data`, if there is no holdout that the model never saw

_REPAIR = (
    "A refit with monotone constraints is proved to meet {scope}. It changes the "
    "{metric} by {change} (95% interval {low} to {high}) on {test_rows:count held-out row}, "
    "against a refit without them on the same {training_rows:count row}. To make it, use "
    "refit_with_constraints or whyso repair."
)
_NO_OUTCOMES = "The cost of a repair was not measured, since `data` came without its outcomes."
_FEW_ROWS = (
    "The cost of a repair was not measured, since {test_rows:count held-out row} and "
    "{training_rows:count training row} are too few to show it."
)
_FAILURE = "The model could not be refitted with monotone constraints."


class RepairCost(NamedTuple):
    """The constrained refit's metric minus that of an unconstrained one, on held-out rows."""

    metric: str  # its label
    change: float
    interval: tuple[float, float]  # 95%
    training_row_count: int
    test_row_count: int


class Repair(NamedTuple):
    cost: RepairCost | None
    description: Phrase  # of the cost, or of why it is unknown


def evaluate_repair(context: Context, expect: Mapping[Hashable, str]) -> Repair:
    """Return the cost of the constraints in `expect`.

    The model itself is no fair baseline, since it may have been fitted on more rows than `data`.
    """
    if context.target is None:
        return Repair(None, Phrase(_NO_OUTCOMES))
    offsets = [context.reference.names[j] for j in context.declaration.offset_columns]
    fitted = {name: direction for name, direction in expect.items() if name not in offsets}
    try:
        training = get_subsampled_context(_hold_out_rows(context.get_deployed()), MAX_TRAINING_ROWS)
        constrained = refit_with_constraints(training, fitted or expect)
        baseline = refit_with_constraints(training)
        metric = measure_performance(review_holdout(context).context).primary_estimate.metric
        rows = get_scored_rows(constrained)
        is_constant = not len(baseline.get_per_unit().model.get_used_columns())
        estimate = estimate_metric(rows, metric, get_scored_rows(baseline))
    except ValueError as error:  # its message may quote any value or column
        reason = ErrorText(f"No repair was measured. {error}", _FAILURE)
        return Repair(None, Phrase("{reason}", {"reason": reason}))
    counts = int(np.count_nonzero(training.weights)), rows.row_count
    scope = "every expectation" + " but that of the offset" * (len(fitted) < len(expect))
    labels = {"training_rows": counts[0], "test_rows": counts[1]}
    if not estimate.has_enough_rows or is_constant:
        return Repair(None, Phrase(_FEW_ROWS, labels))
    cost = RepairCost(metric.label, estimate.value, estimate.interval, *counts)
    values = zip(("change", "low", "high"), (cost.change, *cost.interval), strict=True)
    parameters = {name: Quantity(format_metric(v, signed=True), v) for name, v in values}
    return Repair(
        cost, Phrase(_REPAIR, {**parameters, **labels, "metric": cost.metric, "scope": scope})
    )


def _hold_out_rows(context: Context) -> Context:
    """Return a context whose holdout has no row of its reference."""
    review = review_holdout(context)
    if review.caveat not in ("no holdout", "repeated"):
        return review.context
    target = context.target
    assert target is not None
    is_labelled = mark_known_outcomes(target, context.weights)
    fractions, rng = (1 - HELD_OUT_FRACTION, HELD_OUT_FRACTION), context.create_rng("repair")
    data = Holdout(context.reference, target, context.weights)
    (reference, outcomes, weights), holdout = (
        data.take(indices[is_labelled[indices]])
        for indices in split_reference(context, is_labelled, fractions, rng)
    )
    return context.replace_fields(
        reference=reference, target=outcomes, weights=weights, holdout=holdout
    )
