"""Sentences about the model's performance, and whether it justifies the model's complexity."""

from __future__ import annotations

from whyso.evaluation.challengers import MAX_CHALLENGER_COLUMNS, ChallengerResult
from whyso.evaluation.metrics import task_metrics
from whyso.report.data import ReportData
from whyso.report.narrative import trust
from whyso.report.quality import Quality
from whyso.text.format import format_count, format_probability_change
from whyso.text.prose import format_metric, format_name, format_prose_percent, join_sentences
from whyso.validation.performance.compute import RANKING_NOTE, describe_unknown_outcomes

SLIGHT_LEAD, CLEAR_LEAD = 0.02, 0.06  # as fractions of the range from chance to a perfect score
_CHANCE_DESCRIPTIONS = {
    task_metrics.R2: "no better than always predicting the average",
    task_metrics.DEVIANCE_EXPLAINED: "no better than one rate for every row",
    task_metrics.PINBALL_SKILL: "no better than one quantile for every row",
}
_PAIR_QUESTIONS = {
    "binary": "has the outcome",
    "multiclass": "belongs to a given class",
    "survival": "has the event first",
    "ranking": "has the higher outcome",
    "continuous": "has the higher outcome",
}


def describe_accuracy(data: ReportData) -> str:
    """Return the performance for the summary, without technical terms."""
    if isinstance(quality := data.quality, str):
        return f"How well it predicts is unknown, because {quality}."
    origin = "held out from training" if quality.is_unseen else "that it may have been trained on"
    opening = f"On {format_count(quality.performance.row_count, 'row')} {origin}"
    if quality.performance.verdict == "reversed":
        return f"{opening}, it ranks the outcomes in reverse."
    if data.audit.has_no_skill:
        return f"{opening}, it predicts no better than chance, so what it has learned is noise."
    text = f"{opening}, {_describe_skill(data, quality)}"
    if quality.mean_absolute_error is None:
        return f"{text}."
    error = data.formatter.format_change(quality.mean_absolute_error, 0)
    link = ", and" if quality.primary.metric is task_metrics.R2 else ". It"
    return f"{text}{link} misses by {error} on average."


def _describe_skill(data: ReportData, quality: Quality) -> str:
    """Return a clause that says what the primary metric's value means."""
    metric, fraction = quality.primary.metric, _format_skill(quality, quality.primary.value)
    if metric is task_metrics.LORENZ_GINI:
        return f"its ranking of the rows gets {fraction} of the way from guessing to perfect"
    if metric.is_rank_based:
        rows = "consecutive rows" if metric is task_metrics.CONSECUTIVE_CONCORDANCE else "rows"
        question = f"which of two {rows} {_PAIR_QUESTIONS[quality.target_kind]}"
        return f"it can tell {question} {fraction} of the time; guessing would manage 50%"
    if quality.primary.value <= 0:
        return "it predicts no better than one fixed figure would"
    if metric is task_metrics.PINBALL_SKILL:
        return f"its errors as a quantile are {fraction} smaller than those of one fixed figure"
    outcomes = "outcomes, on average" if len(data.formatter.names) > 1 else "outcome"
    return f"it accounts for {fraction} of the variation in the {outcomes}"


def _format_skill(quality: Quality, value: float) -> str:
    """Return a metric's value as a percentage, with a decimal if the challenger's is close."""
    challenger = quality.challenger
    fraction = (1 + value) / 2 if quality.primary.metric is task_metrics.GINI else max(value, 0.0)
    lead = 1.0 if challenger is None else _normalize_lead(quality, challenger.difference)
    if abs(lead) < CLEAR_LEAD and fraction < 0.999:
        return f"{fraction:.1%}"
    return format_prose_percent(min(fraction, 1.0))


def _normalize_lead(quality: Quality, difference: float) -> float:
    return difference / (1 - quality.primary.metric.chance_level)


def describe_comparison(data: ReportData) -> str:
    """Return the best challenger's result for the summary; "" if there is no fair comparison."""
    quality = data.quality
    if isinstance(quality, str) or (challenger := quality.challenger) is None:
        return ""
    if _is_comparison_invalid(data, quality):
        return ""
    skill, lead = _format_skill(quality, challenger.value), _describe_lead(quality, challenger)
    return f"The best challenger, {_name_challenger(challenger)}, reaches {skill}, {lead}."


def _name_challenger(challenger: ChallengerResult) -> str:
    article = {"linear": "a ", "additive": "an "}.get(challenger.kind, "")
    return article + format_name(challenger.name)


def _is_comparison_invalid(data: ReportData, quality: Quality) -> bool:
    is_reversed = quality.performance.verdict == "reversed"
    return is_reversed or data.audit.has_no_skill or bool(data.audit.find_leaks(certain=True))


def _describe_lead(quality: Quality, challenger: ChallengerResult) -> str:
    """Return a clause with the conclusion from the model's lead over the challenger."""
    lead = _normalize_lead(quality, challenger.difference)
    low, high = (round(end, 3) for end in challenger.interval)  # as they are printed
    if not quality.is_unseen:
        if low > 0:
            return "but only a test on new rows could show that the gap is real"
        if high < 0:
            return "so the challenger is ahead even on these rows"
        return "so even on these rows the model has no clear edge"
    if quality.is_simple or not (challenger.is_simple or low > 0):  # complexity is not the issue
        result = "is ahead of it" if low > 0 else "trails it" if high < 0 else "has no clear edge"
        return f"so this model {result}"
    if low > 0:
        size = "clear" if lead >= CLEAR_LEAD else "modest"
        size = "real but small" if lead < SLIGHT_LEAD else size
        return f"so the extra complexity buys a {size} gain"
    if high < 0:
        return f"so the simpler model is {'slightly ' * (-lead < SLIGHT_LEAD)}better"
    if _normalize_lead(quality, high) < SLIGHT_LEAD:
        return f"so the extra complexity buys {'next to ' * (lead > 0)}nothing"
    return "but these rows are too few to tell the two apart"


def describe_quality(data: ReportData) -> list[str]:
    """Return paragraphs on the metrics and the calibration; none if unknown."""
    if isinstance(quality := data.quality, str):
        return []
    metrics = " ".join([*_describe_estimates(quality), *_list_caveats(data, quality)])
    return [metrics, _describe_calibration(data)]


def _describe_estimates(quality: Quality) -> list[str]:
    performance, sentences = quality.performance, []
    rows = format_count(performance.row_count, "held-out row" if performance.on_holdout else "row")
    for estimate in quality.estimates:
        metric, (low, high) = estimate.metric, map(format_metric, estimate.interval)
        value = f"{metric.label} is {format_metric(estimate.value)}"
        is_primary = estimate is quality.primary
        subject = f"The model’s {value} on the {rows}" if is_primary else f"Its {value}"
        sentences.append(
            f"{subject} (95% interval {low} to {high}), on a scale where {metric.chance_level:g} "
            f"is {_CHANCE_DESCRIPTIONS.get(metric, 'guessing')} and 1 is perfect."
        )
    return sentences


def _describe_calibration(data: ReportData) -> str:
    """Return sentences on the overall level, and on a miscalibration that the audit found."""
    level = data.level and data.level.description.text
    if data.level and data.level.level.is_per_unit:
        level = f"{level} These averages weight each row by its exposure."
    errors = [f.details["calibration_gap"] for f in data.audit if "calibration_gap" in f.details]
    is_miscalibrated = errors and data.audit.find_by_code("miscalibrated")
    if data.formatter.level_error or data.audit.has_no_skill or not is_miscalibrated:
        return level or ""
    error = format_probability_change(errors[0])
    sentence = f"Its chances miss the real rates by {error} on average, so they are not rates."
    return join_sentences(level, sentence)


def _list_caveats(data: ReportData, quality: Quality) -> list[str]:
    caveats = [RANKING_NOTE] * (quality.target_kind == "ranking")
    if not quality.is_unseen:
        caveats.append(
            "The model may have been trained on these rows, in which case the figure flatters it."
        )
    if leaks := data.audit.find_leaks():
        caveats.append(
            f"If the outcome leaks in through {trust.join_labels(leaks)}, as the audit suspects, "
            "the model will do worse than this in use."
        )
    if quality.repeated_count:
        rows = format_count(quality.repeated_count, "held-out row")
        caveats.append(f"That leaves out {rows} found in the reference too.")
    if quality.unknown_count:
        caveats.append(describe_unknown_outcomes(quality.unknown_count))
    return caveats + [
        f"On the reference rows it scores {format_metric(finding.details['on_data'])}, so it has "
        "memorised those, or the held-out rows are of another population."
        for finding in data.audit.find_by_code("overfitting")
        if "on_data" in finding.details
    ]


def describe_challengers(data: ReportData) -> list[str]:
    """Return paragraphs on how the challengers were fitted, and on the best of them."""
    if isinstance(quality := data.quality, str):
        return []
    fitted = [challenger for challenger in quality.challengers if challenger.kind != "custom"]
    if fitted:
        columns = "the columns that the model uses"
        if quality.used_column_count > MAX_CHALLENGER_COLUMNS:
            columns = f"the model’s {MAX_CHALLENGER_COLUMNS} most important columns"
        method = (
            f"As challengers, {' and '.join(map(_name_challenger, fitted))} were fitted to "
            f"{fitted[0].training_row_count:,} rows and {columns}, without tuning. The scorecard "
            "gives points to each band of each column, and adds them up."
        )
    else:
        method = (
            f"No plain model was fitted for comparison, because {quality.no_challenger_reason}."
        )
    if quality.challenger is None:
        return [method]
    return [method, _describe_best_challenger(data, quality, quality.challenger)]


def format_lead(quality: Quality, challenger: ChallengerResult) -> tuple[str, str]:
    """Return the model's lead, as the difference of the printed values, and its 95% interval."""
    lead = round(quality.primary.value, 3) - round(challenger.value, 3)
    low, high = (format_metric(end, signed=True) for end in challenger.interval)
    return format_metric(lead, signed=True), f"{low} to {high}"


def _describe_best_challenger(
    data: ReportData, quality: Quality, challenger: ChallengerResult
) -> str:
    lead, interval = format_lead(quality, challenger)
    text = (
        f"The best challenger is {_name_challenger(challenger)}. Its "
        f"{quality.primary.metric.label} is {format_metric(challenger.value)} on the same rows as "
        f"the model, a difference of {lead} for the model (95% interval {interval})"
    )
    if _is_comparison_invalid(data, quality):
        return f"{text}. The comparison means little until the audit’s failure is dealt with."
    text += f", {_describe_lead(quality, challenger)}."
    if quality.is_unseen:
        return text
    return (
        f"{text} A flexible model gains more than a plain one from being scored on its own "
        "training rows, so this comparison can count against complexity, but never for it."
    )
