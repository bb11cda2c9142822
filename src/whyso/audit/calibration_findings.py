"""The findings of `model_quality` on calibration: of the level, and of binned probabilities."""

from __future__ import annotations

from typing import Any

from whyso.audit.check import Threshold, Thresholds
from whyso.audit.finding import Finding
from whyso.audit.level_causes import LostExposure, describe_class_weights
from whyso.audit.phrases import describe_level_error, list_likely_causes, quote_column
from whyso.evaluation.calibration import (
    DEFAULT_TOLERANCE,
    Level,
    LevelTolerance,
    measure_calibration,
)
from whyso.models.context import Context

# By code: `details["cause"]`, the summary for readers, and the message's template.
CALIBRATION_TEXTS_BY_CODE = {
    "class_weights": (
        "level",
        "Class weights or resampling distort the model’s probabilities. Correct them to the real "
        "class rates, or refit without.",
        "{error} {evidence} Correct its probabilities to the real class rates, or refit it without "
        "weights or resampling. Until then, do not read them as real rates.",
    ),
    "lost_exposure": (
        "exposure",
        "The predictions leave out an exposure that the table has. Pass that column as the "
        "exposure or offset; the audit names it.",
        "{feature} acts as an {argument} that the model is not given: {evidence}. Pass it as "
        "`{argument}`, and refit the model if it was fitted without it.",
    ),
    "miscalibrated": (
        "calibration",
        "The predicted chances are out of line with the real rates. Recalibrate the model.",
        "The model ranks rows better than chance, but its probabilities are off by {gap:points} on "
        "average. Recalibrate it before reading them, or changes in them, as real rates.",
    ),
}
CALIBRATION_THRESHOLDS = {
    "max_level_ratio": Threshold(
        DEFAULT_TOLERANCE.max_level_ratio, "Error of the mean prediction, as a factor", 1
    ),
    "max_level_shift": Threshold(
        DEFAULT_TOLERANCE.max_level_shift, "That error, in the outcomes' standard deviations", 0
    ),
    "max_coverage_ratio": Threshold(
        DEFAULT_TOLERANCE.max_coverage_ratio, "Error of a quantile's coverage, in odds", 1
    ),
    "level_significance": Threshold(
        DEFAULT_TOLERANCE.level_significance, "Significance level of those errors", 1e-9, 1
    ),
    "max_calibration_gap": Threshold(0.08, "Mean error of binned probabilities", 1e-6, 1),
    "max_rare_class_gap": Threshold(0.5, "That error, over the rarer class's rate", 1e-6),
}


def get_level_tolerance(thresholds: Thresholds) -> LevelTolerance:
    return LevelTolerance(*(thresholds[name] for name in LevelTolerance._fields))


def check_calibration(context: Context, thresholds: Thresholds) -> Finding | None:
    """Return the finding for the worst class; None if the model gives no probabilities."""
    max_gap, max_ratio = thresholds["max_calibration_gap"], thresholds["max_rare_class_gap"]
    results = [
        (result, min(max_gap, max_ratio * min(result.observed, 1 - result.observed)))
        for result in measure_calibration(context)
    ]
    if not results:
        return None
    worst, limit = max(results, key=lambda pair: pair[0].interval[0] / pair[1])
    cause, _, template = CALIBRATION_TEXTS_BY_CODE["miscalibrated"]
    return Finding(
        "warn" if worst.interval[0] > limit else "pass",
        template,
        measure="mean gap between predicted and observed rates",
        figure=worst.error,
        interval=worst.interval,
        threshold=limit,
        details={
            "cause": cause,
            "class": worst.label,
            "predicted": worst.predicted,
            "observed": worst.observed,
        },
        code="miscalibrated",
        parameters={"gap": worst.error},
    )


def create_level_warning(context: Context, level: Level) -> Finding:
    """Return the warning for an error of level or coverage, with its cause if that is known."""
    error, is_coverage = describe_level_error(context, level), level.kind == "coverage"
    if is_coverage:
        advice = "Do not read the predictions as that quantile until the model is refitted."
    elif level.on_holdout:
        advice = "Recalibrate the model, or check how the holdout's population differs."
    else:
        advice = (
            f"The likely causes are {list_likely_causes(context, level)}. Until that is settled, "
            "do not read the predictions as real rates or amounts."
        )
    cause = "coverage" if is_coverage else "level"
    code, template, parameters = f"{cause}_error", f"{error.template} {advice}", error.parameters
    if evidence := describe_class_weights(context, level):
        code, parameters = "class_weights", {"error": error, "evidence": evidence}
        template = CALIBRATION_TEXTS_BY_CODE[code][2]
    measure = "mean prediction less mean outcome"
    return Finding(
        "warn",
        template,
        measure="coverage less the quantile level" if is_coverage else measure,
        figure=level.difference,
        interval=level.interval,
        threshold=level.tolerance if level.difference > 0 else -level.tolerance,
        details={
            "cause": cause,
            "sample": "holdout" if level.on_holdout else "data",
            "predicted": level.predicted,
            "observed": level.observed,
            "rows": level.row_count,
            **({"class": level.label} if level.kind == "probability" else {}),
        },
        code=code,
        parameters=parameters,
    )


def create_exposure_warning(
    context: Context, exposure: LostExposure, error: Level | None
) -> Finding:
    """Return the warning that names a lost exposure, with any `error` that it explains."""
    cause, _, template = CALIBRATION_TEXTS_BY_CODE["lost_exposure"]
    feature, details = quote_column(context, exposure.column_index), {"cause": cause}
    evidence = "the outcomes are about proportional to it, beyond what the model predicts"
    argument = "offset" if exposure.is_offset else "exposure"
    parameters: dict[str, Any] = {"feature": feature, "argument": argument}
    if error and exposure.restores_level:
        evidence = "with it, the mean prediction matches the outcomes"
        template, parameters["error"] = (
            f"{template} {{error}}",
            describe_level_error(context, error),
        )
        details["sample"] = "holdout" if error.on_holdout else "data"
    return Finding(
        "warn",
        template,
        (feature.name,),
        "elasticity of the outcomes to the exposure",
        exposure.elasticity,
        threshold=1.0,
        details=details,
        code="lost_exposure",
        parameters={**parameters, "evidence": evidence},
    )
