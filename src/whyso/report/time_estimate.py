"""One early estimate of the time that a black box's report takes. No result depends on it."""

from __future__ import annotations

import sys
import time

from whyso.audit import Analysis, has_cached_findings
from whyso.methods.shapley.reference_values import plan_reference_values
from whyso.models.attribution import AttributionOptions
from whyso.models.blackbox import estimate_row_cost
from whyso.text.format import format_count

MIN_ANNOUNCED_SECONDS = 10
_RENDERING_SECONDS = 4
_REPRESENTATIVE_CASES, _DECLINED_CASES = 4, 2
# Typical model rows: of curves and what-ifs, for each sampled row of each leading feature; of the
# other checks, with a small or a large reference; and of one case's reasons, as a multiple of the
# budget, and their stability.
_EFFECT_COST, _LEADING_FEATURES = 28, 8
_SMALL_REFERENCE_COST, _LARGE_REFERENCE_COST, _MAX_SMALL_REFERENCE_ROWS = 450_000, 170_000, 1200
_REASON_MULTIPLE, _STABILITY_COST = 3, 3000


def announce_time(analysis: Analysis, requested_count: int | None, has_rule: bool) -> None:
    """Print the estimate to stderr, if the model is a black box and the report takes long.

    `requested_count` is the number of requested cases, or None if the page has no cases.
    """
    if analysis.context.model.backend != "black box" or has_cached_findings(analysis):
        return
    start_time = time.monotonic()
    row_count, row_seconds = estimate_report_cost(analysis, requested_count, has_rule)
    seconds = time.monotonic() - start_time + row_count * row_seconds + _RENDERING_SECONDS
    if seconds > MIN_ANNOUNCED_SECONDS:
        print(
            f"whyso: this report takes about {format_duration(seconds)}, for roughly "
            f"{float(f'{row_count:.1g}'):,.0f} predictions by the model.",
            file=sys.stderr,
            flush=True,
        )


def estimate_report_cost(
    analysis: Analysis, requested_count: int | None, has_rule: bool
) -> tuple[float, float]:
    """Return the model rows that follow the pilot run, and the measured seconds for each."""
    context, reference_count = analysis.context, len(analysis.context.reference)
    max_rows, _, options = plan_reference_values(context, analysis.max_rows)
    row_cost = estimate_row_cost(context.model, context, options)
    row_count = min(max_rows, reference_count) * row_cost.model_rows
    feature_count = min(len(context.features), _LEADING_FEATURES)
    row_count += _EFFECT_COST * feature_count * len(analysis.sampled.context.reference)
    is_small = reference_count <= _MAX_SMALL_REFERENCE_ROWS
    row_count += _SMALL_REFERENCE_COST if is_small else _LARGE_REFERENCE_COST
    if requested_count is not None:
        case_options = AttributionOptions(scale="response")
        case_rows = estimate_row_cost(context.model, context, case_options).model_rows
        row_count += (_REPRESENTATIVE_CASES + requested_count) * case_rows
        declined_count = has_rule * (_DECLINED_CASES + requested_count / 2)
        row_count += declined_count * (_REASON_MULTIPLE * case_rows + _STABILITY_COST)
    return row_count, row_cost.seconds_per_model_row


def format_duration(seconds: float) -> str:
    """Return a rounded duration, such as "40 seconds", "3 minutes" or "2 hours"."""
    if seconds < 90:
        return format_count(10 * round(seconds / 10), "second")
    if seconds < 90 * 60:
        return format_count(round(seconds / 60), "minute")
    return format_count(round(seconds / 3600), "hour")
