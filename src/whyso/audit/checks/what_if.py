"""Whether a feature's importance matches the response of the mean prediction to changing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import Finding
from whyso.audit.parameters import DataValue, FeatureReference, Phrase
from whyso.audit.phrases import describe_output, describe_sample, quote_change
from whyso.audit.ranking import require_effects, select_leading_columns
from whyso.data.arrays import Floats, sum_by_group
from whyso.diagnostics.sensitivity import (
    CAUSE_CANCELLATION,
    CAUSE_MISSING,
    CAUSE_NO_THRESHOLD,
    CAUSE_SATURATION,
    CAUSE_ZEROS,
    MAX_FLAT_RATIO,
    compute_permutation_sensitivity,
    compute_prediction_std,
    compute_range_influence,
    compute_sensitivity_influence,
    compute_zero_fraction,
    diagnose_flat_response,
    has_dominant_sign,
    is_zero_dominated,
)
from whyso.methods.what_if.compute import WhatIf, compute_what_if
from whyso.methods.what_if.perturbations import FACTORS, SHIFTS, ColumnPerturber
from whyso.models.context import Context
from whyso.models.reference_sample import get_subsampled_context
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_value

MAX_IMPORTANT_COLUMNS, MAX_MINOR_COLUMNS = 8, 60
MIN_SENSITIVITY = 0.05  # to a permutation, in standard deviations of the predictions
SCREENING_ROWS = 500  # on which minor columns are tried first
MAX_LEVELS = 3

_CONSISTENT = (
    "Of {important:count important column} tried, none leaves the average prediction flat when it "
    "is changed"
)
_RARE_VALUES = (
    "{feature} ranks low, yet {perturbation} moves the average prediction over a range of "
    "{movement}, because the model reacts strongly to values that few rows have today"
)
_RARE_VALUES_ADVICE = ". Check that response, and watch for such values in new data."
_SPECIAL_CODES = (
    ". These steps leave the special codes in {special:percent} of rows as they are, so read its "
    "curve."
)
_CAUSES = {
    CAUSE_ZEROS: "it is zero in {zeros:percent} of rows, and scaling leaves a zero as it is. Read "
    "its curve instead, which shows what happens when it is not zero.",
    CAUSE_CANCELLATION: "it raises some rows' predictions and lowers others'. Look at single "
    "rows' curves, not at the average.",
    CAUSE_NO_THRESHOLD: "the model reacts at a threshold that these steps take few rows "
    "across. Read its curve to find the threshold.",
    CAUSE_SATURATION: "most rows lie where its effect has levelled off. Read its curve to see "
    "where it still matters.",
    CAUSE_MISSING: "it is missing in {missing:percent} of rows, and these steps leave a missing "
    "value as it is. Compare the rows that lack it with the others.",
}


@dataclass(frozen=True, eq=False)
class ColumnResponse:
    """One column's what-if, with its range in standard deviations of the predictions."""

    column_index: int
    result: WhatIf
    movement: float

    @property
    def changed_fraction(self) -> float:
        """The fraction of rows that are changed. A level is switched in only some."""
        return float(self.result.switched.max() or 1.0) if self.result.by == "level" else 1.0

    @property
    def movement_per_row(self) -> float:
        return self.movement / self.changed_fraction


def check_what_ifs(analysis: Analysis, thresholds: Thresholds) -> Iterator[Finding]:
    require_effects(analysis)
    context, sampled = analysis.context, analysis.sampled
    columns = select_leading_columns(analysis, thresholds["min_importance"], MAX_IMPORTANT_COLUMNS)
    margins, limits = {}, {}
    for index in columns:
        sensitivity = _compute_mean_sensitivity(sampled.context, index)
        if sensitivity >= MIN_SENSITIVITY and (response := measure_response(sampled, index)):
            has_zeros = is_zero_dominated(context, index, response.result)
            limit_name = "min_movement_with_zeros" if has_zeros else "min_movement"
            limits[response] = thresholds[limit_name]
            margins[response] = response.movement_per_row / sensitivity / limits[response]
    flat = [response for response in margins if margins[response] < 1]
    for response in flat:
        yield _create_flat_warning(analysis, response, limits[response])

    max_movement = thresholds["max_minor_movement"]
    minor = _select_minor_columns(analysis, thresholds["max_minor_importance"])
    screening = Analysis(get_subsampled_context(sampled.context, SCREENING_ROWS))
    tried = minor[:MAX_MINOR_COLUMNS]
    candidates = [j for j in tried if _estimate_movement(screening, j) > max_movement / 2]
    responses = filter(None, (measure_response(sampled, index) for index in candidates))
    if sensitive := [response for response in responses if response.movement > max_movement]:
        sensitive.sort(key=lambda response: -response.movement)
        yield _create_rare_values_warning(analysis, sensitive, max_movement)
    elif not flat:
        closest = min(margins, key=margins.__getitem__, default=None)
        subset = "{tried:,} tried among " * (len(tried) < len(minor))
        clause = f"; of {subset}" + "{minor:count minor column}, none moves it far"
        yield Finding(
            "pass",
            f"{_CONSISTENT}{clause * bool(tried)}.",
            details={"rows": len(sampled.context.reference)},
            code="consistent_what_ifs",
            parameters={"important": len(margins), "tried": len(tried), "minor": len(minor)},
            **(estimate_ratio(analysis, closest, limits[closest]) if closest else {}),
        )


def _select_minor_columns(analysis: Analysis, max_importance: float) -> list[int]:
    """Return the used columns below `max_importance`, the most important first."""
    used = analysis.context.model.get_used_columns()
    importance = analysis.relative_importance[analysis.context.features.column_to_feature[used]]
    # Among very many features even the first has a small fraction of the importance.
    limit = min(max_importance, analysis.relative_importance.max() / 10)
    return [int(used[k]) for k in rank_descending(importance) if importance[k] < limit]


def _estimate_movement(screening: Analysis, column_index: int) -> float:
    """Return the movement between the outermost steps.

    It is 0 for a category, since doubling a level moves the mean by no more than its importance.
    """
    context, column = screening.context, screening.context.reference.get_column(column_index)
    if column.kind == "category" or not screening.get_valid_mask(column_index).any():
        return 0.0

    def compute_ends(by: str) -> WhatIf:
        steps = FACTORS if by == "scale" else SHIFTS
        ends = steps[[0, len(steps) // 2, -1]].tolist()
        return compute_what_if(context, column.name, None, ends, by, "response")

    result = _perturb_column(context, column_index, compute_ends)
    return float(_compute_ranges(context, result).mean())


def measure_response(sampled: Analysis, index: int) -> ColumnResponse | None:
    """Return a column's what-if, or a category's strongest; None if it has no value to change."""
    context, is_valid = sampled.context, sampled.get_valid_mask(index)
    column = context.reference.get_column(index)
    if not is_valid.any():
        return None
    if column.kind == "category":
        sensitivities = context.weights * compute_permutation_sensitivity(context, index)
        effects = sum_by_group(column.values[is_valid], sensitivities[is_valid])
        codes = [code for code in rank_descending(effects)[:MAX_LEVELS] if effects[code] > 0]
        results = [sampled.get_what_if(index, column.levels[code]) for code in codes]
    else:
        results = [_perturb_column(context, index, lambda by: sampled.get_what_if(index, by=by))]
    responses = [
        ColumnResponse(index, r, float(_compute_ranges(context, r).mean())) for r in results
    ]
    return max(responses, key=lambda response: response.movement_per_row, default=None)


def _perturb_column(context: Context, index: int, compute: Callable[[str], WhatIf]) -> WhatIf:
    """Return the what-if by scaling if that suits the column and the model, or else by quantile."""
    can_scale = ColumnPerturber(context, index).choose_mode() == "scale"
    if can_scale and has_dominant_sign(context, index):
        with suppress(ValueError):  # a model may refuse values that it has not seen
            return compute("scale")
    return compute("quantile")


def _compute_ranges(context: Context, result: WhatIf) -> Floats:
    """Return the range of each output's mean, in standard deviations of the predictions."""
    ranges = np.ptp(result.expand_outputs(result.values), axis=0)
    return np.asarray(ranges / compute_prediction_std(context))


def _compute_mean_sensitivity(sample: Context, column_index: int) -> float:
    return float(sample.weights @ compute_permutation_sensitivity(sample, column_index))


def _compute_interval(sample: Context, value: float, influences: Floats) -> tuple[float, float]:
    return compute_normal_interval(value, float(np.linalg.norm(sample.weights * influences)), 0.0)


def estimate_ratio(analysis: Analysis, response: ColumnResponse, limit: float) -> dict[str, Any]:
    """Return a finding's numeric fields for the ratio of movement to permutation sensitivity."""
    sample, index = analysis.sampled.context, response.column_index
    sensitivity = _compute_mean_sensitivity(sample, index)
    ratio = response.movement_per_row / sensitivity
    influences = compute_range_influence(sample, index, response.result)
    influences = influences - ratio * compute_sensitivity_influence(sample, index)
    return {
        "measure": "movement of the mean, as a share of a typical row's when the value is swapped, "
        + describe_sample(analysis),
        "figure": ratio,
        "interval": _compute_interval(sample, ratio, influences / sensitivity),
        "threshold": limit,
    }


def _create_flat_warning(analysis: Analysis, response: ColumnResponse, limit: float) -> Finding:
    context, result, index = analysis.context, response.result, response.column_index
    if cause := diagnose_flat_response(context, index, result):
        explanation = f", because {_CAUSES[cause]}"
    else:
        explanation = _SPECIAL_CODES if result.special_share else ". Read its curve."
    effect = "does not move the average prediction"
    if response.movement:
        effect = "moves the average prediction over a range of only {movement}"
    return Finding(
        "warn",
        "{feature} is important, yet {perturbation} " + effect + explanation,
        (result.feature,),
        details={"cause": cause, "by": result.by, "level": result.level, "mismatch": "flat"},
        code="flat_what_if",
        parameters={
            **_describe_what_if(analysis, result),
            "zeros": compute_zero_fraction(context, index) if result.by == "scale" else 0.0,
            "missing": float(context.weights @ context.reference.get_column(index).missing_mask),
            "special": result.special_share,
        },
        **estimate_ratio(analysis, response, limit),
    )


def _create_rare_values_warning(
    analysis: Analysis, responses: list[ColumnResponse], max_movement: float
) -> Finding:
    sample, (first, *others), result = analysis.sampled.context, responses, responses[0].result
    influences = compute_range_influence(sample, first.column_index, result)
    influences = influences * first.changed_fraction
    return Finding(
        "warn",
        _RARE_VALUES + "; the same goes for {others}" * bool(others) + _RARE_VALUES_ADVICE,
        tuple(response.result.feature for response in responses),
        "movement of the mean, in standard deviations of the predictions, "
        + describe_sample(analysis),
        first.movement,
        _compute_interval(sample, first.movement, influences),
        max_movement,
        {"cause": "rare values", "by": result.by, "level": result.level, "mismatch": "moves"},
        code="rare_values",
        parameters={
            **_describe_what_if(analysis, result),
            "others": [_quote_column(response.result) for response in others],
        },
    )


def _quote_column(result: WhatIf) -> FeatureReference:
    return FeatureReference(result.label, result.feature, describes_values=True)


def _describe_what_if(analysis: Analysis, result: WhatIf) -> dict[str, Any]:
    """Return the parameters `feature`, `perturbation` and `movement` (the largest output's)."""
    level = DataValue(format_value(result.level), result.feature, result.level)
    perturbations = {
        "level": Phrase("making {level} more common", {"level": level}),
        "scale": "taking it from half to one and a half times its value",
        "quantile": "shifting it up or down by a quarter of the rows",
    }
    context, means = analysis.sampled.context, result.expand_outputs(result.values)
    output_index = int(_compute_ranges(context, result).argmax())
    movement: Any = quote_change(context, float(np.ptp(means[:, output_index])), output_index)
    if result.outputs is not None:
        parameters = {"change": movement, "response": describe_output(context, output_index)}
        movement = Phrase("{change} (in the {response})", parameters)
    feature, perturbation = _quote_column(result), perturbations[result.by]
    return {"feature": feature, "perturbation": perturbation, "movement": movement}


CHECK = Check(
    "what_if",
    "Do important features move predictions when changed, and unimportant ones not?",
    check_what_ifs,
    thresholds={
        "min_importance": Threshold(0.05, "Share of importance of an important column", 0, 1),
        "min_movement": Threshold(
            MAX_FLAT_RATIO, "Its movement of the mean, over that of a swap", 1e-6
        ),
        # A linear effect gives 1 or more, until zeros halve it.
        "min_movement_with_zeros": Threshold(0.8, "That ratio, if most values are zero", 1e-6),
        "max_minor_importance": Threshold(0.02, "Share of importance of a minor column", 0, 1),
        "max_minor_movement": Threshold(0.5, "Its movement of the mean, in standard deviations", 0),
    },
    kind="note",
    summary={
        "flat_what_if": "What-if figures understate the importance of {features}.",
        "rare_values": "The model reacts strongly to rare values of {features}.",
    },
    trust_text=True,
)
