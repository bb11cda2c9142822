"""The directions in `expect`: proved, or else tested on average and on single rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Thresholds
from whyso.audit.checks.direction.repair import Repair, evaluate_repair
from whyso.audit.checks.direction.responses import (
    SEGMENT_TEMPLATE,
    OrderedResponse,
    measure_responses,
)
from whyso.audit.checks.direction.violations import (
    Counterexample,
    RowViolations,
    measure_violations,
)
from whyso.audit.finding import Finding
from whyso.audit.phrases import describe_sample, quote_change, quote_column
from whyso.diagnostics.proofs.arguments import resolve_expectations
from whyso.diagnostics.proofs.monotonicity import verify_monotonicity
from whyso.diagnostics.proofs.monotonicity_result import ColumnMonotonicity, Status
from whyso.methods.special_values import find_special_values
from whyso.models.reference_context import CacheKey
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.hashing import hash_rows
from whyso.stats.sampling import compute_effective_row_count

SEARCH_ROW_COUNT = 200  # from which the search starts; the audit scans its own sample afterwards

_UNTESTED = "The direction of {feature} was not tested, since it has under two values."
_PROVED = "Proved for every possible input: as {feature} rises, the prediction never {verb}"
_CURVE_VIOLATION = (
    f"The {SEGMENT_TEMPLATE}, "
    "where you expect it to {expected}. Check the column's coding and the features that overlap "
    "it, or constrain the model to that direction."
)
_ROW_VIOLATION = (
    "For {fraction:percent} of the {rows:,} rows tested, the prediction {verb} by over {tolerance} "
    "somewhere as {feature} rises, where you expect it to {expected}; the average curve hides that."
    f" For one row, the {SEGMENT_TEMPLATE}."
)
_RARE_VIOLATION = (
    f"For {{example}}, the {SEGMENT_TEMPLATE}, where you expect it to {{expected}}. That is rare: "
    "it {verb} by over {tolerance} for {fraction:percent} of the {rows:,} rows tested."
)
_MINOR_VIOLATION = (
    "As {feature} rises, the prediction {verb} by over {tolerance} for {fraction:percent} of the "
    "{rows:,} rows tested. The largest move found is {change}, for {example}."
)
_NO_VIOLATION = "As {feature} rises, the prediction {verb} for none of the {rows:,} rows tested"
_NO_RESPONSE = "The prediction hardly responds to {feature} in either direction"
_NO_PROOF = {"undecided": ", which is no proof.", "violated": ", but it can for other inputs."}


@dataclass(frozen=True)
class ExpectationResult:
    """One column's result. The finding is "skipped" if the column has under two values."""

    column_index: int
    direction: str
    finding: Finding
    proof: Status = "undecided"
    violations: RowViolations | None = None  # None if it is proved or skipped
    counterexample: Counterexample | None = None  # the one that a raised finding quotes


def evaluate_expectations(analysis: Analysis, thresholds: Thresholds) -> list[ExpectationResult]:
    """Return the cached result of each expectation, in the order of `expect`."""
    directions = resolve_expectations(analysis.context, analysis.expect).items()
    return analysis.context.get_cached(
        CacheKey("expectations", (*directions, *thresholds.items())),
        lambda: [_check_expectation(analysis, *item, thresholds) for item in directions],
    )


def get_repair(analysis: Analysis, thresholds: Thresholds) -> Repair | None:
    """Return the cached repair of all the expectations; None unless one has a raised finding."""
    context, results = analysis.context, evaluate_expectations(analysis, thresholds)
    if not any(result.finding.is_raised for result in results):
        return None
    expect = {context.reference.names[each.column_index]: each.direction for each in results}
    key = CacheKey("repair", tuple(expect.items()))
    return context.get_cached(key, lambda: evaluate_repair(context, expect))


def _check_expectation(
    analysis: Analysis, column_index: int, direction: str, thresholds: Thresholds
) -> ExpectationResult:
    if column_index in analysis.context.declaration.offset_columns:  # a per-unit model ignores it
        analysis = replace(analysis, context=analysis.context.get_deployed())
    context = analysis.context
    name = context.reference.names[column_index]
    if not (responses := measure_responses(analysis.sampled, column_index)):
        parameters = {"feature": quote_column(context, column_index, describes_values=True)}
        finding = Finding("skipped", _UNTESTED, (name,), code="constant", parameters=parameters)
        return ExpectationResult(column_index, direction, finding)
    response, proof = responses[0], None
    if context.model.backend != "black box":
        proof = verify_monotonicity(
            context, {name: direction}, None, SEARCH_ROW_COUNT, None
        ).columns[0]
        if proof.status == "proved":
            finding = _describe_proof(analysis, response, proof, thresholds)
            return ExpectationResult(column_index, direction, finding, "proved")

    violations = measure_violations(analysis, response, direction, proof, thresholds)
    sizes, status = violations.sizes, "undecided" if proof is None else proof.status
    status = "violated" if sizes.any() else status
    failure = _check_curve(analysis, response, direction, thresholds)
    is_common = failure is not None or violations.fraction > violations.max_fraction
    is_row_severe = violations.worst_row.size > thresholds["max_rare_violation"]
    example = violations.worst_row if is_common or is_row_severe else violations.worst_input
    finding = failure or _check_rows(analysis, violations, example, direction, status, thresholds)
    details = {
        **finding.details,
        "proof": status,
        "row_fraction": violations.fraction,
        "largest_move": violations.worst_row.size * response.std,
        "rows": len(sizes),
    }
    shown = example if finding.is_raised and example.size else None
    finding = replace(finding, details=details)
    return ExpectationResult(column_index, direction, finding, status, violations, shown)


def _describe_proof(
    analysis: Analysis, response: OrderedResponse, proof: ColumnMonotonicity, thresholds: Thresholds
) -> Finding:
    template = _PROVED
    if find_special_values(analysis.context, response.column_index):
        template += ", special codes aside"
    if np.ptp(response.values) <= thresholds["min_violation"]:
        template += ", though on average it hardly responds at all"
    return Finding(
        "pass",
        f"{template}.",
        (proof.feature,),
        details={"proof": "proved", "row_fraction": 0.0, "largest_move": 0.0},
        code="expectation_proved",
        parameters={
            "feature": quote_column(analysis.context, response.column_index),
            "verb": "falls" if proof.direction == "up" else "rises",
        },
    )


def _check_curve(
    analysis: Analysis, response: OrderedResponse, direction: str, thresholds: Thresholds
) -> Finding | None:
    """Return a failure if the average curve has a segment against `direction`."""
    tolerance = max(float(np.ptp(response.values)) / 2, thresholds["min_violation"])
    tolerance = min(tolerance, thresholds["max_curve_violation"])
    contrary = [s for s in response.find_segments(tolerance) if s.direction != direction]
    if not contrary:
        return None
    worst = max(contrary, key=lambda segment: abs(segment.change))
    parameters = response.describe_segment(analysis.context, worst)
    return response.create_finding(
        analysis,
        "fail",
        _CURVE_VIOLATION,
        worst,
        {"at": parameters["at"].value, "until": parameters["until"].value, "expected": direction},
        threshold=tolerance,
        code="curve_against_expectation",
        parameters=parameters | {"expected": "rise" if direction == "up" else "fall"},
    )


def _check_rows(
    analysis: Analysis,
    violations: RowViolations,
    example: Counterexample,
    direction: str,
    proof: Status,
    thresholds: Thresholds,
) -> Finding:
    """Return a warning if violations are common or one is large, and otherwise a pass."""
    context, (curve, segment, row_index), fraction = analysis.context, example, violations.fraction
    expected, verb = ("rise", "falls") if direction == "up" else ("fall", "rises")
    parameters = curve.describe_segment(context, segment)
    parameters |= {
        "verb": verb,
        "expected": expected,
        "fraction": fraction,
        "rows": len(violations.sizes),
        "tolerance": quote_change(context, violations.tolerance * curve.std, curve.output_index),
        "example": "a possible input" if row_index is None else "one row",
    }
    if fraction > violations.max_fraction:
        code, template = "rows_against_expectation", _ROW_VIOLATION
    elif example.size > thresholds["max_rare_violation"]:
        code, template = "rare_counterexample", _RARE_VIOLATION
    elif example.size:
        code, template = "expectation_met", _MINOR_VIOLATION
    else:
        is_flat = violations.mean_range <= thresholds["min_violation"]
        code = "expectation_met"
        template = (_NO_RESPONSE if is_flat else _NO_VIOLATION) + _NO_PROOF[proof]
    is_flagged = code != "expectation_met"
    has_row = is_flagged and row_index is not None
    details = {
        "at": parameters["at"].value,
        "until": parameters["until"].value,
        "expected": direction,
        "example_row": _find_row(analysis, row_index or 0) if has_row else None,
    }
    if code == "rare_counterexample":
        threshold = thresholds["max_rare_violation"]
        fields = {"threshold": threshold, "code": code, "parameters": parameters}
        return curve.create_finding(analysis, "warn", template, segment, details, **fields)
    stderr = np.sqrt(fraction * (1 - fraction) / compute_effective_row_count(violations.weights))
    return Finding(
        "warn" if is_flagged else "pass",
        template,
        (parameters["feature"].name,),
        f"share of rows that move against expectation, {describe_sample(analysis)}",
        fraction,
        compute_normal_interval(fraction, stderr, 0.0, 1.0) if stderr else None,
        violations.max_fraction,
        details | {"output": context.model.outputs.names[0]},
        code=code,
        parameters=parameters,
    )


def _find_row(analysis: Analysis, sampled_index: int) -> int:
    """Return the index in `data` of a row that equals a sampled one in every used column."""
    context, sample = analysis.context, analysis.sampled.context
    if sample is context:
        return sampled_index
    columns = context.model.get_used_columns().tolist()
    row_hash = hash_rows(sample.reference.take(slice(sampled_index, sampled_index + 1)), columns)
    return int(np.argmax(hash_rows(context.reference, columns) == row_hash))
