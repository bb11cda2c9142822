"""The model's skill, level, calibration and overfitting on rows that it never saw.

An explanation of a model that cannot beat chance on new rows explains noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from whyso.audit.analysis import Analysis
from whyso.audit.calibration_findings import (
    CALIBRATION_TEXTS_BY_CODE,
    CALIBRATION_THRESHOLDS,
    check_calibration,
    create_exposure_warning,
    create_level_warning,
    get_level_tolerance,
)
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks.holdout_inputs import get_holdout_faults
from whyso.audit.finding import CheckNotApplicable, Finding, Status
from whyso.audit.level_causes import find_lost_exposure
from whyso.audit.overfitting import diagnose_overfitting
from whyso.audit.parameters import ErrorText, Phrase, Quantity
from whyso.audit.phrases import (
    describe_response,
    describe_sound_level,
)
from whyso.evaluation.calibration import (
    Level,
    find_level_error,
    measure_levels,
    select_worst_level,
)
from whyso.evaluation.holdout import (
    MIN_SHARED_FRACTION,
    HoldoutReview,
    review_holdout,
)
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.performance import MetricEstimate, Performance, measure_performance
from whyso.models.context import Context
from whyso.text.format import format_number

_MINIMUM_NAMES = {
    task_metrics.GINI: "min_gini",
    task_metrics.LORENZ_GINI: "min_lorenz_gini",
    task_metrics.CONSECUTIVE_CONCORDANCE: "min_concordance",
    task_metrics.CONCORDANCE: "min_concordance",
    task_metrics.R2: "min_r2",
    task_metrics.DEVIANCE_EXPLAINED: "min_deviance_explained",
    task_metrics.PINBALL_SKILL: "min_pinball_skill",
}

# By code: `details["cause"]`, the summary for readers, and the message's template.
_TEXTS_BY_CODE = {
    "no_skill": (
        "chance",
        "The model predicts no better than chance. Do not use it.",
        "The model does no better than chance ({scores}), so its explanations describe noise. "
        "Improve the model before explaining it.",
    ),
    "reversed_ranking": (
        "reversed",
        "The model ranks the outcomes in reverse. Check how the outcomes are coded.",
        "The model ranks the outcomes in reverse ({scores}). Check that the outcomes are coded as "
        "they were in training.",
    ),
    "seen_rows": (
        "seen rows",
        "The model has not been tested on rows that it never saw. Pass a holdout of such rows.",
        "The model scores {scores}, since {reason}; one that only memorised its rows can score as "
        "well. Pass a holdout of {unit} that the model never saw.",
    ),
    "small_holdout": (
        "few rows",
        "Too few rows were held out to show that the model beats chance. Hold out more.",
        "There are too few rows to tell whether the model beats chance ({scores}). Pass a larger "
        "holdout.",
    ),
    "slight_skill": (
        "slight",
        "The model may be only slightly better than chance. Improve it, or hold out more rows.",
        "The model beats chance, but perhaps only slightly ({scores}), so much of its explanation "
        "may be noise. Improve the model, or pass a larger holdout.",
    ),
    "below_minimum": (
        "minimum",
        "The model is not shown to reach the performance that was required. Improve it, or hold "
        "out more rows.",
        "The model beats chance ({scores}), but its {metric} is not clearly above the required "
        "{minimum:number}. Improve the model, or pass a larger holdout.",
    ),
    "output_without_skill": (
        "outputs",
        "Some of the model’s outputs are no better than chance. Do not use those.",
        "The model beats chance overall, but not in the {responses} ({score}). That part of its "
        "explanation describes noise, so do not use it.",
    ),
    "overfitting": (
        "overfitting",
        "The model follows its own data too closely, which harms it on held-out rows. "
        "Regularise it, or fit it on more rows.",
        "The model scores {data_score} on the data, but {holdout_score:number} on {rows:,} "
        "held-out rows. {harm} Regularise the model, or fit it on more rows.",
    ),
    "excess_loss": (
        "loss",
        "The model ranks rows, but its figures miss by more than one fixed figure would. "
        "Recalibrate it.",
        "The model ranks rows better than chance ({score}), but its predictions miss the outcomes "
        "by more than one fixed figure would ({loss}).",
    ),
    **CALIBRATION_TEXTS_BY_CODE,
}
_OVERFITTING_HARMS = {
    "memorised": "Either it has mostly memorised the data, and its explanations of those rows "
    "describe that memory, or the holdout is of another population.",
    "overconfident": "There its predictions are too extreme: their calibration slope is "
    "{slope:.2f}, where 1 is right.",
    "beaten": "There an untuned challenger ({challenger}) does clearly better.",
    "collapsed": "So much of its fit is lost that it does no better there than an untuned "
    "challenger ({challenger}).",
}
_SEEN_ROWS_REASONS = {
    "no holdout": "there is no holdout",
    "repeated": "{repeated:percent} of the holdout repeats rows of the data",
    "unlearnable": "a simple model finds no pattern at all in these rows",
    "entities": "{shared:percent} of the holdout is of customers, or other entities, that the data "
    "has too, and a simple model finds no pattern across them",
}
_BEATS_CHANCE = "The model beats chance ({scores}), so there is a pattern to explain."
_SHARED_ENTITIES = (
    " Of those rows, {shared:percent} are of customers, or other entities, that the data has too, "
    "so it may do worse on new ones."
)
_CALIBRATED = (
    " Within bands of the prediction, predicted and observed rates differ by {gap:points} on "
    "average, chance included."
)
_NO_SKILL_CAVEAT = "The model predicts no better than chance, so a single prediction means little."
NO_SKILL_CODES = ("no_skill", "reversed_ranking", "output_without_skill")


def check_model_quality(analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    context, tolerance = analysis.context, get_level_tolerance(thresholds)
    if context.target is None and context.holdout is None:
        message = "There are no outcomes to judge the model by. Pass a holdout, with outcomes."
        raise CheckNotApplicable("no_outcomes", message)
    data_error = find_level_error(context, tolerance)
    try:
        review = review_holdout(context)
        performance = measure_performance(review.context)
    except ValueError as error:
        if data_error:
            return [create_level_warning(context, data_error)]
        text = str(error).removesuffix(" Choose another `metric`.")  # it may quote outcomes
        reason = ErrorText(text, "The outcomes that were supplied could not be used.")
        template = "The model's performance cannot be measured. {reason}"
        raise CheckNotApplicable("unusable_outcomes", template, reason=reason) from error

    judged, is_unseen = review.context, review.caveat is None
    level = data_error or select_worst_level(measure_levels(judged, tolerance))
    findings, calibration = [_check_skill(review, performance, thresholds)], None
    has_skill = findings[0].status != "fail"
    level_error = level if level and level.is_error else None
    if exposure := find_lost_exposure(judged, level_error is not None):
        findings.append(create_exposure_warning(context, exposure, level_error))
    if level_error and (data_error or has_skill) and not (exposure and exposure.restores_level):
        findings.append(create_level_warning(context, level_error))
    if is_unseen and has_skill:
        calibration = check_calibration(judged, thresholds)
        findings += _check_outputs(judged, performance)
        findings += _check_overfitting(judged, performance, thresholds)
    if not any(finding.is_raised for finding in findings):  # any fault above would cause these too
        findings += [calibration] if calibration else _check_loss(judged, performance, thresholds)

    details = {
        "rows": performance.row_count,
        "on_holdout": is_unseen,
        "repeated_rows": review.repeated_count,
        **({"rows_without_outcome": review.unknown_count} if review.unknown_count else {}),
        **({"calibration_gap": calibration.figure} if calibration else {}),
    }
    flagged = [finding for finding in findings if finding.is_raised]
    findings = flagged or [_complete_pass(judged, findings[0], level, calibration)]
    return [replace(finding, details={**details, **finding.details}) for finding in findings]


def _check_skill(
    review: HoldoutReview, performance: Performance, thresholds: Thresholds
) -> Finding:
    """Return the verdict on whether the model beats chance, and reaches each metric's minimum."""
    context, headline, verdict = review.context, performance.primary_estimate, performance.verdict
    parameters: dict[str, Any] = {"scores": _describe_scores(review, performance)}
    minimums = [(e, thresholds[_MINIMUM_NAMES[e.metric]]) for e in performance.estimates]

    def create_finding(status: Status, code: str, suffix: str = "", **extra: Any) -> Finding:
        finding = _create_finding(status, code, headline, parameters | extra, suffix)
        return replace(finding, threshold=thresholds[_MINIMUM_NAMES[headline.metric]])

    if verdict == "chance":
        return create_finding("fail", "no_skill")
    if verdict == "reversed":
        may_be_hazard = context.task is None and headline.metric is not task_metrics.GINI
        advice = ""
        if context.task is None or context.declaration.task is not None:
            advice = " If more points mean less risk, as in a scorecard, negate the score."
        advice += " If the model predicts a hazard, set its task to survival." * may_be_hazard
        return create_finding("warn" if may_be_hazard else "fail", "reversed_ranking", advice)
    if review.caveat is not None:
        fractions = {"repeated": review.repeated_fraction, "shared": review.shared_fraction}
        reason = Phrase(_SEEN_ROWS_REASONS[review.caveat], fractions)
        unit = "entities" if review.caveat == "entities" else "rows"
        return create_finding("warn", "seen_rows", reason=reason, unit=unit)
    if verdict == "undecided":
        return create_finding("warn", "small_holdout")
    if not any(_is_useful(estimate, minimum) for estimate, minimum in minimums):
        return create_finding("warn", "slight_skill")
    for estimate, minimum in minimums:  # no other metric makes up for a minimum that was raised
        if minimum > estimate.metric.min_useful and estimate.interval[0] <= minimum:
            parameters |= {"metric": estimate.metric.label, "minimum": minimum}
            finding = _create_finding("warn", "below_minimum", estimate, parameters)
            return replace(finding, threshold=minimum)
    suffix = _SHARED_ENTITIES * (review.shared_fraction >= MIN_SHARED_FRACTION)
    return create_finding("pass", "beats_chance", suffix, shared=review.shared_fraction)


def _is_useful(estimate: MetricEstimate, minimum: float) -> bool:
    """Return whether the estimate is clearly above its metric's default minimum, or a lower one."""
    metric = replace(estimate.metric, min_useful=min(minimum, estimate.metric.min_useful))
    return replace(estimate, metric=metric).verdict == "useful"


def _describe_scores(review: HoldoutReview, performance: Performance) -> Phrase:
    """Return the headline estimate, the task's main metric and its loss, with their rows."""
    estimates = [performance.primary_estimate, performance.estimates[0], performance.loss]
    if performance.verdict == "chance":
        estimates.append(next(e for e in performance.estimates if e.verdict == "chance"))
    scores = {e.metric.label: _quote_estimate(e) for e in estimates if e}
    template = ", ".join("{" + label + "}" for label in scores)
    if review.caveat is not None:
        return Phrase(f"{template}, possibly measured on training data", scores)
    template += " on {rows:,} held-out rows"
    counts = {"rows": performance.row_count, "repeated": review.repeated_count}
    omissions = ["{repeated:,} found in the data too"] * bool(review.repeated_count)
    if review.unknown_count:
        omissions.append("{unknown:,} with no known outcome")
        counts["unknown"] = review.unknown_count
    template += f", leaving out {' and '.join(omissions)}" * bool(omissions)
    return Phrase(template, {**scores, **counts})


def _quote_estimate(estimate: MetricEstimate) -> Quantity:
    text = f"{estimate.metric.label} {format_number(round(estimate.value, 3))}"
    return Quantity(text, estimate.value)


def _check_outputs(context: Context, performance: Performance) -> Iterator[Finding]:
    """Yield a finding if the mean over classes or targets hides one that is at chance.

    Quantile levels are exempt: where only the variance depends on features, the median is constant.
    """
    verdicts = performance.output_verdicts
    explained = context.model.outputs.response_indices.tolist()
    if len(verdicts) < 2 or (context.task and context.task.name == "quantile"):
        return
    if noisy := [output for output in explained if verdicts.get(output) in ("chance", "reversed")]:
        estimate = performance.primary_estimate.by_output[performance.outputs.index(noisy[0])]
        responses = [describe_response(context, output) for output in noisy]
        yield _create_finding(
            "fail" if len(noisy) == len(explained) else "warn",
            "output_without_skill",
            estimate,
            {"responses": responses, "score": _quote_estimate(estimate)},
            outputs=[context.model.outputs.names[explained.index(output)] for output in noisy],
        )


def _check_overfitting(
    context: Context, performance: Performance, thresholds: Thresholds
) -> Iterator[Finding]:
    overfitting = diagnose_overfitting(context, performance, thresholds)
    if overfitting is None or any(fault.cause != "shift" for fault in get_holdout_faults(context)):
        return  # a broken column of the holdout would cause the same drop
    harm, data, holdout, slope, challenger = overfitting
    parameters = {
        "data_score": _quote_estimate(data),
        "holdout_score": round(holdout.value, 3),
        "rows": performance.row_count,
        "harm": Phrase(_OVERFITTING_HARMS[harm], {"slope": slope, "challenger": challenger}),
    }
    details: dict[str, Any] = {"harm": harm}
    if holdout is performance.primary_estimate:  # the report quotes it beside that metric
        details["on_data"] = data.value
    finding = _create_finding("warn", "overfitting", holdout, parameters, "", **details)
    yield replace(finding, threshold=data.value)


def _check_loss(
    context: Context, performance: Performance, thresholds: Thresholds
) -> Iterator[Finding]:
    """Yield a warning if predictions rank the outcomes, but have a higher loss than a constant."""
    loss, task, min_skill = performance.loss, context.task, -thresholds["max_excess_loss"]
    if loss is None or loss.interval[1] >= min_skill:
        return
    if task and task.name == "regression" and not task.predicts_mean:  # R² is not its loss
        return
    advice = " Simplify or recalibrate it before reading them as amounts."
    if task is None:
        advice = (
            " If they are not meant to be means, state the model's task; or else recalibrate it."
        )
    score = _quote_estimate(performance.primary_estimate)
    parameters = {"score": score, "loss": _quote_estimate(loss)}
    finding = _create_finding("warn", "excess_loss", loss, parameters, advice)
    yield replace(finding, threshold=min_skill)


def _complete_pass(
    context: Context, finding: Finding, level: Level | None, calibration: Finding | None
) -> Finding:
    """Return the passing finding, with what else was tested and what was not."""
    template, parameters, details = finding.template, dict(finding.parameters), {}
    if level:
        template += " {level}"
        parameters["level"] = describe_sound_level(context, level)
        details = {"predicted": level.predicted, "observed": level.observed}
    elif context.task is None:
        template += " Its level was not tested, because its task is not known."
    elif context.task.name == "quantile" and not context.task.quantiles:
        template += " Its coverage was not tested, because its quantile level is not known."
    elif context.task.name == "ranking":
        template += " Rows were compared without their queries, which are not known."
    if calibration:
        template += _CALIBRATED
        parameters |= calibration.parameters
    return finding.with_message(template, parameters, details=details)


def _create_finding(
    status: Status,
    code: str,
    estimate: MetricEstimate,
    parameters: dict[str, Any],
    suffix: str = "",
    **details: Any,
) -> Finding:
    """Return a finding about `estimate`, with the template for `code` followed by `suffix`."""
    cause, _, template = _TEXTS_BY_CODE.get(code, ("", "", _BEATS_CHANCE))
    return Finding(
        status,
        template + suffix,
        measure=estimate.metric.label,
        figure=estimate.value,
        interval=estimate.interval,
        threshold=estimate.metric.min_useful,
        details={"cause": cause, **details} if cause else details,
        code=code,
        parameters=parameters,
    )


CHECK = Check(
    "model_quality",
    "Does the model beat chance, at the right level, on rows that it never saw?",
    check_model_quality,
    thresholds={
        **{
            name: Threshold(metric.min_useful, f"Required {metric.label}", metric.chance_level, 1)
            for metric, name in _MINIMUM_NAMES.items()
        },
        **CALIBRATION_THRESHOLDS,
        "min_retained": Threshold(0.5, "Share of the score on `data` that the holdout keeps", 0, 1),
        "max_drop": Threshold(0.25, "Drop from `data` to the holdout, as a correlation", 0, 1),
        "min_slope": Threshold(0.8, "Calibration slope of a model with such a drop", 0, 1),
        "max_shortfall": Threshold(0.1, "Its shortfall from a challenger's skill", 0, 0.99),
        "max_error_ratio": Threshold(3, "Or its distance from 1, over a challenger's", 1),
        "min_retained_behind": Threshold(0.6, "`min_retained`, if a challenger is ahead", 0, 1),
        "max_excess_loss": Threshold(0.01, "Loss above a constant prediction's, relative to it", 0),
    },
    affects=["model"],
    summary={code: summary for code, (_, summary, _) in _TEXTS_BY_CODE.items()},
    caveat=dict.fromkeys(NO_SKILL_CODES, _NO_SKILL_CAVEAT),
    trust_text=True,
)
