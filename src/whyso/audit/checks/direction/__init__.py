"""Monotonicity: where a response reverses, or goes against the user's expectation."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks.direction.expectations import evaluate_expectations, get_repair
from whyso.audit.checks.direction.responses import (
    OrderedResponse,
    describe_measure,
    measure_responses,
)
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.parameters import Phrase
from whyso.audit.ranking import require_effects, select_leading_columns
from whyso.diagnostics.proofs.arguments import is_ordered
from whyso.methods.nominal_columns import is_nominal
from whyso.stats.monotone_segments import MonotoneSegment

MAX_COLUMNS = 12

REVERSAL = (
    "The {response} {verb} by {change} as {feature} goes from {start} to {at}, then {second_verb} "
    "by {second_change} from there to {until}"
)
REVERSAL_WITHOUT_FIGURES = "As {feature} increases, the {response} {verb} and then {second_verb}"
_MORE_REVERSALS = ", and it turns {more_turns:count more time}"
_ADVICE = ". If that turn makes no sense for {feature}, constrain the model to one direction"
_CODES_ADVICE = ", or make it a category if its numbers are only codes"
_NO_REVERSAL = ", no turn exceeds {max_reversal:percent} of the predictions' standard deviation"


class Reversal(NamedTuple):
    response: OrderedResponse
    before: MonotoneSegment
    after: MonotoneSegment

    @property
    def smaller_segment(self) -> MonotoneSegment:
        return min(self.before, self.after, key=lambda segment: abs(segment.change))

    @property
    def size(self) -> float:
        return abs(self.smaller_segment.change)


def check_directions(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    context, results = analysis.context, evaluate_expectations(analysis, thresholds)
    require_effects(analysis)
    expected_columns = {result.column_index for result in results}
    curves = [
        responses
        for index in select_leading_columns(analysis, thresholds["min_importance"], MAX_COLUMNS)
        if index not in expected_columns and is_ordered(context, index)
        if not is_nominal(context, index)
        if (responses := measure_responses(analysis.sampled, index))
    ]
    expectations, max_reversal = [result.finding for result in results], thresholds["max_reversal"]
    if not curves and all(finding.status == "skipped" for finding in expectations):
        message = "No important feature has values in an order, so none has a direction to test."
        raise CheckNotApplicable("no_ordered_feature", message)
    flagged = sorted((f for f in expectations if f.is_raised), key=lambda f: f.status != "fail")
    proved = [finding for finding in expectations if finding.code == "expectation_proved"]
    if (repair := get_repair(analysis, thresholds)) is not None:
        first, cost = flagged[0], repair.cost and repair.cost._asdict()
        flagged[0] = first.with_message(
            first.template + " {repair}",
            {**first.parameters, "repair": repair.description},
            details={**first.details, "repair": cost},
        )
    flagged += filter(None, (_check_reversals(analysis, each, max_reversal) for each in curves))
    if flagged:
        return flagged + proved

    sentences = ["{expectations:sentences}"] * bool(expectations)
    if curves:
        columns = "{columns:count " + "other " * bool(expectations) + "leading ordered column}"
        exception = ", except for a class between two others" * (len(curves[0]) > 2)
        plural = "s" * (len(curves) > 1)
        sentences.append(f"On the average curve{plural} of {columns}{_NO_REVERSAL}{exception}.")
    reversals = filter(None, (_find_largest_reversal(responses, 0.0) for responses in curves))
    finding = Finding(
        "pass",
        " ".join(sentences),
        tuple(feature for finding in expectations for feature in finding.features),
        describe_measure(analysis, "largest reversal"),
        max((reversal.size for reversal in reversals), default=0.0),
        threshold=max_reversal,
        details={"proved": [each.features[0] for each in proved]},
        code="no_reversal",
        parameters={
            "expectations": [Phrase(each.template, each.parameters) for each in expectations],
            "columns": len(curves),
            "max_reversal": max_reversal,
        },
    )
    return [finding]


def _find_largest_reversal(responses: list[OrderedResponse], min_change: float) -> Reversal | None:
    reversals = [
        Reversal(response, *pair)
        for response in responses
        for pair in pairwise(response.find_segments(min_change))
    ]
    return max(reversals, key=lambda reversal: reversal.size, default=None)


def _check_reversals(
    analysis: Analysis, responses: list[OrderedResponse], max_reversal: float
) -> Finding | None:
    """Return a warning for the largest reversal among one column's responses, if there is one."""
    reversal = _find_largest_reversal(responses, max_reversal)
    # Along a scale of classes the middle ones must rise and fall, while those at its ends do not.
    has_monotone = any(len(response.find_segments(max_reversal)) == 1 for response in responses)
    if reversal is None or (analysis.shapley_values.has_classes and has_monotone):
        return None
    (response, before, after), context = reversal, analysis.context
    # A plateau between the two segments joins the first, so that the reversal has one location.
    change = float(response.values[after.start] - response.values[before.start])
    parameters = response.describe_segment(context, after)
    parameters |= {
        "second_verb": parameters["verb"],
        "second_change": parameters["change"],
        **response.describe_change(context, replace(before, change=change)),
        "start": response.quote_point(context, before.start),
        "more_turns": len(response.find_segments(max_reversal)) - 2,
    }
    are_numbers = all(isinstance(value, float) for value in response.points)
    may_be_codes = are_numbers and bool((np.diff(response.points) == 1).all())
    more_reversals = _MORE_REVERSALS * bool(parameters["more_turns"])
    at, until = response.points[after.start], response.points[after.end]
    return response.create_finding(
        analysis,
        "warn",
        f"{REVERSAL}{more_reversals}{_ADVICE}{_CODES_ADVICE * may_be_codes}.",
        reversal.smaller_segment,
        {"at": at, "until": until, "turns": after.direction},
        threshold=max_reversal,
        code="reversal",
        parameters=parameters,
    )


CHECK = Check(
    "direction",
    "Does a feature's effect turn round, or go against what is expected?",
    check_directions,
    thresholds={
        "max_reversal": Threshold(0.2, "Reversal, in standard deviations of the predictions", 0),
        "min_importance": Threshold(0.02, "Share of importance from which a curve is tested", 0, 1),
        "max_curve_violation": Threshold(
            0.1, "Move of the average curve against `expect`, in standard deviations", 0
        ),
        "row_violation": Threshold(
            0.2, "Move of one row against `expect` that counts, likewise", 0
        ),
        "min_violation": Threshold(0.03, "Floor to which both shrink for a weak feature", 0),
        "max_row_fraction": Threshold(0.05, "Share of rows that move against `expect`", 0, 1),
        "max_severe_row_fraction": Threshold(0.005, "Share of rows that move twice as far", 0, 1),
        "max_rare_violation": Threshold(
            0.5, "Move of any one input against `expect`, in standard deviations", 0
        ),
    },
    kind={"reversal": "note"},
    summary={
        "reversal": "The effect of {features} is not all one way.",
        "curve_against_expectation": "The response to {features} goes against what was expected. "
        "Constrain the model, or justify the exception.",
        "rows_against_expectation": "The response to {features} goes against what was expected "
        "for some rows. Constrain the model, or justify the exception.",
        "rare_counterexample": "The response to {features} can go far against what was expected, "
        "though rarely. Constrain the model, or justify the exception.",
    },
    trust_text=True,
)
