"""Broken columns in the holdout. They spoil its figures, and may be broken in production too."""

from __future__ import annotations

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.phrases import quote_column
from whyso.diagnostics.input_faults import (
    DEFAULT_INPUT_TOLERANCE,
    MAX_COLUMNS,
    MIN_ROWS,
    InputFault,
    InputTolerance,
    find_input_faults,
)
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.sampling import compute_effective_row_count
from whyso.text.format import format_number

_MEASURE = "movement of the predictions, in standard deviations"
# By cause: the code, the summary for readers, and the message's template.
_TEXTS_BY_CAUSE = {
    "missing": (
        "missing_values",
        "In the holdout, values of {features} have gone missing. Restore them.",
        "{feature} is missing in {after:percent} of the holdout, against {before:percent} of the "
        "data, and the model relies on it. Restore its values, and audit again.",
    ),
    "constant": (
        "constant_column",
        "The holdout is stuck at one value of {features}. Restore the real values.",
        "{feature} is {value} in {after:percent} of the holdout, against {before:percent} of the "
        "data, and the model relies on it. Restore its values, and audit again. If the holdout was "
        "chosen by that value, it tests the model for no other.",
    ),
    "unit": (
        "unit_change",
        "The holdout seems to have another unit for {features}. Convert it.",
        "In the holdout, values of {feature} are about {factor} times those of the data, as if in "
        "another unit. Convert them, and audit again.",
    ),
    "swapped": (
        "swapped_columns",
        "In the holdout, {features} seem to be swapped. Check the order of its columns.",
        "In the holdout, {feature} has values like those of {partner} in the data, and the "
        "reverse. Check the order of its columns, and audit again.",
    ),
    "shift": (
        "holdout_shift",
        "The holdout differs from the data in {features}, so the charts may not describe it.",
        "The holdout has other values of {feature} than the data: their shares differ by up to "
        "{distance:points}. The charts describe the data, and the performance the holdout.",
    ),
}
BROKEN_INPUT_CODES = tuple(t[0] for cause, t in _TEXTS_BY_CAUSE.items() if cause != "shift")
_SOUND = (
    "No column that the model relies on{scope} is missing, stuck, in another unit or swapped in "
    "the holdout."
)


def get_holdout_faults(
    context: Context, tolerance: InputTolerance = DEFAULT_INPUT_TOLERANCE
) -> list[InputFault]:
    """Return the cached faults of the holdout's columns."""
    assert context.holdout is not None
    rows, _, weights = context.holdout
    key = CacheKey("holdout faults", tolerance)
    return context.get_cached(key, lambda: find_input_faults(context, rows, weights, tolerance))


def check_holdout_inputs(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    context, tolerance = analysis.context, InputTolerance(**thresholds)
    if context.holdout is None:
        raise CheckNotApplicable("no_holdout", "There is no holdout to compare with the data.")
    weights = context.weights, context.holdout.weights
    if round(min(map(compute_effective_row_count, weights)), 6) < MIN_ROWS:
        message = "Comparing the holdout with the data takes {rows} rows of each."
        raise CheckNotApplicable("too_few_rows", message, rows=MIN_ROWS)
    faults = get_holdout_faults(context, tolerance)
    is_capped = len(context.model.get_used_columns()) > MAX_COLUMNS
    passed = Finding(
        "pass",
        _SOUND,
        measure="columns that differ",
        figure=0.0,
        threshold=1.0,
        code="sound_inputs",
        parameters={"scope": f", of the first {MAX_COLUMNS}," * is_capped},
    )
    return [_create_finding(context, fault, tolerance) for fault in faults] or [passed]


def _create_finding(context: Context, fault: InputFault, tolerance: InputTolerance) -> Finding:
    code, _, template = _TEXTS_BY_CAUSE[fault.cause]
    references = [quote_column(context, index) for index in fault.columns]
    before, after = fault.fractions
    parameters: dict[str, dict[str, object]] = {
        "missing": {"before": before, "after": after},
        # A value other than 0 could be private.
        "constant": {
            "before": before,
            "after": after,
            "value": "one value" if fault.value else "0",
        },
        "unit": {"factor": format_number(fault.value, 3)},
        "swapped": {"partner": references[-1]},
        "shift": {"distance": fault.value},
    }
    return Finding(
        "warn",
        template,
        tuple(reference.name for reference in references),
        _MEASURE,
        fault.movement,
        threshold=tolerance.min_movement,
        details={"cause": fault.cause},
        code=code,
        parameters={"feature": references[0], **parameters[fault.cause]},
    )


CHECK = Check(
    "holdout_inputs",
    "Do the holdout's columns arrive as they do in the data?",
    check_holdout_inputs,
    thresholds={
        name: Threshold(getattr(DEFAULT_INPUT_TOLERANCE, name), *definition)
        for name, definition in {
            "max_lost_fraction": ("Share of a column's values that become missing or 0", 0, 1),
            "max_distance": ("Distance between a column's two distributions", 0, 1),
            "min_movement": ("Its effect on predictions, in standard deviations", 0, 100),
        }.items()
    },
    kind={"holdout_shift": "note"},
    summary={code: summary for code, summary, _ in _TEXTS_BY_CAUSE.values()},
    trust_text=True,
)
