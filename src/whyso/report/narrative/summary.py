"""The summary in five or six sentences, and the decision rule."""

from __future__ import annotations

import math

from whyso.report.data import ReportData, RuleSummary
from whyso.report.effects import Effect
from whyso.report.findings import Feature
from whyso.report.narrative import effects, quality, trust
from whyso.stats.ranking import rank_descending
from whyso.text.format import (
    format_count,
    format_number,
    format_percent,
    format_probability,
    join_words,
    quote_if_ambiguous,
)
from whyso.text.prose import format_name, join_sentences

_SENTENCE_COUNT = 5  # effects fill the summary up to this
_NAMED_CAUSES = {
    "class_weights": "The likely cause is class weights or resampling",
    "lost_exposure": "The likely cause is an exposure or offset that was not passed",
}
_MAX_MEANS = 4
_MIN_THIRD_SHARE = 0.03  # of the total importance, for the third feature to be named
_DOMINANCE_RATIO = 2.0  # of the first feature's importance to the second's
_MAJORITY_SHARE = 0.5  # of the total importance, above which a feature outweighs all the others
_TIE_RTOL = 0.03


def summarize_model(data: ReportData) -> list[str]:
    """Return two paragraphs: what the model predicts and how well, and what drives it."""
    sentences = [_describe_task(data), quality.describe_accuracy(data)]
    sentences += filter(None, [_describe_leaks(data), quality.describe_comparison(data)])
    main_effects = _describe_main_effects(data)[: max(_SENTENCE_COUNT - 1 - len(sentences), 1)]
    return [" ".join(sentences), join_sentences(_describe_ranking(data), *main_effects)]


def _describe_main_effects(data: ReportData) -> list[str]:
    """Return a sentence for each effect that no finding puts in doubt."""
    if data.features and data.audit.is_explanation_invalid:
        return ["The features’ effects are left out, since they would only mislead."]
    if data.audit.find_leaks(certain=True):
        return ["Until the leak is removed, these drivers say little about the outcome itself."]
    reliable = (e for feature, e in data.effects.items() if e and _is_reliable(data, feature, e))
    return [effects.describe_curve(data, effect, brief=True) for effect in reliable]


def _is_reliable(data: ReportData, feature: Feature, effect: Effect) -> bool:
    return not (
        (effect.means is not None and data.audit.find_by_code("extrapolation", feature=feature))
        or (effect.has_levels and effect.grid.fractions.sum() < 0.5)
        or data.audit.find_by_aspect("curve", feature=feature)
        or feature in data.audit.find_leaks()
        or effects.is_flat(data, effect)
    )


def _describe_task(data: ReportData) -> str:
    """Return sentences on what the model predicts, and on its mean prediction."""
    formatter, means = data.formatter, data.mean_predictions
    rows = format_count(data.rows.reference, "weighted row" if data.rows.is_weighted else "row")
    opening = f"The model predicts {formatter.task}"
    if formatter.level_error and data.level:
        error = data.level.description.text.replace("The model", "It", 1)
        causes = f"The likely causes are {data.level.likely_causes}"
        for code, cause in _NAMED_CAUSES.items():
            causes = cause if data.audit.find_by_code(code) else causes
        return f"{opening}. {error} {causes}, so no level is quoted here."
    order = rank_descending(means).tolist() if formatter.is_multiclass else range(len(means))
    texts = {k: formatter.format_prediction(means[k], k) for k in order[:_MAX_MEANS]}
    preposition = "as" if formatter.predicts_labels else "for"
    names = list(map(quote_if_ambiguous, formatter.names))
    listed = join_words([f"{text} {preposition} {names[k]}" for k, text in texts.items()])
    if formatter.predicts_labels:
        opening = "The model gives verdicts, not chances:"
        if len(means) == 1:
            return f"{opening} it classes {texts[0]} of {rows} as {formatter.names[0]}."
        return f"{opening} of {rows}, it classes {listed}."
    if len(means) == 1:
        return f"{opening}; across {rows}, its average prediction is {texts[0]}."
    verb = "are" if len(means) <= _MAX_MEANS else "include"
    return f"{opening}; its averages over {rows} {verb} {listed}."


def _describe_leaks(data: ReportData) -> str:
    if leaks := data.audit.find_leaks(certain=True):
        return (
            "That figure cannot be trusted: the outcome appears to leak into the model through "
            f"{trust.join_labels(leaks)}, which may not be known when a decision is made."
        )
    if leaks := data.audit.find_leaks():
        labels = trust.join_labels(leaks)
        return f"That figure may be too good, since the outcome may be leaking in through {labels}."
    return ""


def _describe_ranking(data: ReportData) -> str:
    """Return a sentence on the two or three most important features."""
    if failures := data.audit.find_failures("values"):
        return join_sentences(*trust.render_caveats(data, failures))
    if not data.features:
        return "No feature moves the prediction of any row explained here."
    top = [*data.features[:2], *(f for f in data.features[2:3] if f.share >= _MIN_THIRD_SHARE)]
    label_of = {feature: quote_if_ambiguous(feature.label) for feature in top}
    labels = list(label_of.values())
    if len(top) == 1:
        return f"The model relies on {labels[0]} alone."
    first, second = top[:2]
    total = format_probability(sum(feature.share for feature in top))
    ending = f"together they account for {total} of what moves its predictions"
    if len(top) == data.contributing_count:
        ending = "no other feature counts"
    is_unstable = [bool(data.audit.find_by_aspect("ranking", feature=feature)) for feature in top]
    is_dominant = first.share >= _DOMINANCE_RATIO * second.share and not is_unstable[0]
    correlated = [feature for feature in top if feature in data.audit.find_correlated(first)]
    tolerance = max(2 * math.hypot(first.relative_stderr, second.relative_stderr), _TIE_RTOL)
    if any(is_unstable[:2]) and not is_dominant:
        ranking = f"{join_words(labels)}, in no firm order"
    elif correlated:
        ranking = f"{labels[0]} and {label_of[correlated[0]]}, which say much the same thing"
        ranking += "".join(f", and on {label_of[f]}" for f in top[1:] if f != correlated[0])
    elif is_dominant:
        others = join_words([f"{label_of[f]} ({format_percent(f.share)})" for f in top[1:]])
        degree = "above all" if first.share > _MAJORITY_SHARE else "most"
        return (
            f"The model relies {degree} on {labels[0]}, which accounts for "
            f"{format_percent(first.share)} of what moves its predictions, far ahead of {others}."
        )
    elif 1 - second.share / first.share <= tolerance:
        ranking = f"{labels[0]} and {labels[1]}, about equally"
        ranking += "".join(f", then on {label}" for label in labels[2:])
    else:
        ranking = f"{labels[0]}, followed by {join_words(labels[1:])}"
        ranking += ", in no firm order" if is_unstable[-1] else ""
    return f"The model relies most on {ranking}; {ending}."


def format_decline_condition(data: ReportData, rule: RuleSummary) -> str:
    """Return the clause that completes "a row is declined when"."""
    subject = "chance of the adverse outcome"
    if rule.exposure_unit is not None:
        subject = f"predicted {format_name(rule.exposure_unit)}, for the row’s own exposure,"
    elif rule.output is not None:
        subject = data.formatter.format_noun(rule.output)
    factor, unit = (100, "%") if rule.is_probability else (1, "")
    side = "more" if rule.declines_high else "less"
    cutoff = format_number(factor * rule.cutoff, 6) + unit
    condition = f"{side} than {cutoff}" if rule.approves_at_cutoff else f"{cutoff} or {side}"
    return f"the {subject} is {condition}"


def describe_declines(data: ReportData) -> str:
    """Return a sentence with the rule and the fraction of rows declined; "" without a rule."""
    if data.rule is None or data.declined_fraction is None:
        return ""
    return (
        f"A row is declined when {format_decline_condition(data, data.rule)}, which is true of "
        f"{format_probability(data.declined_fraction)} of the "
        f"{format_count(data.rows.reference, 'row')}."
    )
