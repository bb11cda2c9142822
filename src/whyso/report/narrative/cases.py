"""Sentences about one prediction. Each function returns "" if it has nothing to say."""

from __future__ import annotations

from whyso.decisions.reasons.texts import NO_REASON_TEXT
from whyso.report.cases import Case, Contribution
from whyso.report.data import ReportData
from whyso.report.narrative import summary, trust
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number, format_probability, join_words, quote_if_ambiguous
from whyso.text.prose import format_name, format_prose_percent, quote_name

_MIN_CONTRIBUTION = 0.1  # relative to the largest
_MEDIAN_MARGIN = 0.05  # of the rows, on either side of the median


def describe_prediction(data: ReportData, case: Case) -> str:
    """Return sentences that compare the prediction with the reference's."""
    formatter, k = data.formatter, case.output
    prediction, mean, name = case.predictions[k], data.mean_predictions[k], formatter.names[k]
    if formatter.predicts_labels:
        verb, comparison = ("is", "like") if prediction else ("is not", "unlike")
        fraction = format_probability(mean)
        return f"This row {verb} classed as {name}, {comparison} {fraction} of all rows."
    noun = f"predicted chance of {name}" if formatter.is_percent else formatter.format_noun(k)
    if formatter.level_error:
        change = formatter.format_change(prediction - mean, k).removesuffix(" of the average")
        comparison = f"{change} {'above' if prediction >= mean else 'below'} the average"
    else:
        texts = (formatter.format_prediction(value, k) for value in (prediction, mean))
        comparison = ", against an average of ".join(texts)
    sentence = f"For this row, the {noun} is {comparison}."
    if formatter.is_multiclass and not formatter.level_error:
        first, second = rank_descending(case.predictions)[:2]
        other, role = (second, "runner-up") if first == k else (first, "likeliest class")
        probability = formatter.format_prediction(case.predictions[other], other)
        return f"{sentence} The {role} is {formatter.names[other]}, at {probability}."
    if (majority := max(case.lower_fraction, case.higher_fraction)) <= 0.5 + _MEDIAN_MARGIN:
        return f"{sentence} That puts it in the middle of all predictions."
    side = "higher" if case.lower_fraction > case.higher_fraction else "lower"
    return f"{sentence} That is {side} than {format_prose_percent(majority)} of predictions."


def describe_contributions(data: ReportData, case: Case) -> str:
    """Return a sentence on the largest contributions, and one on those that oppose them."""
    if not case.contributions:
        return "No feature moves this prediction from the average."
    min_change = _MIN_CONTRIBUTION * abs(case.contributions[0].change)
    is_above = case.predictions[case.output] >= case.base
    material = [c for c in case.contributions if abs(c.change) >= min_change]
    supporting = [c for c in material if (c.change > 0) == is_above][:3]
    opposing = [c for c in material if (c.change > 0) != is_above][:2]
    texts = [
        _format_contribution(data, case, c, k > 0) for k, c in enumerate(supporting + opposing)
    ]
    verb, opposite_verb = ("raised", "lowered") if is_above else ("lowered", "raised")
    sentences, count = [], len(supporting)
    if supporting:
        sentences.append(f"The prediction is {verb} most by {join_words(texts[:count])}.")
    if opposing:
        subject = "It" if supporting else "The prediction"
        sentences.append(f"{subject} is {opposite_verb} by {join_words(texts[count:])}.")
    return " ".join(sentences)


def _format_contribution(data: ReportData, case: Case, item: Contribution, brief: bool) -> str:
    feature, value, is_level, change = item
    change_text = data.formatter.format_change(change, case.output, brief, signed=True)
    label = quote_if_ambiguous(feature.label)
    if value is None:
        return f"{label} ({change_text})"
    if is_level or value == "missing":
        return f"{label} being {quote_name(value) if is_level else value} ({change_text})"
    return f"{label} at {format_name(value)} ({change_text})"


def describe_decision(data: ReportData, case: Case) -> str:
    """Return sentences on the decision, which introduce `list_reasons`."""
    if (decision := case.decision) is None or data.rule is None:
        return ""
    condition = summary.format_decline_condition(data, data.rule)
    if data.rule.is_probability and abs(decision.prediction - case.predictions[case.output]) > 1e-4:
        condition += f" (here it is {format_probability(decision.prediction)})"
    score = "" if decision.score is None else f" It gets {_format_points(decision.score)}."
    if not decision.is_declined:
        return f"The row is approved: rows are declined only when {condition}.{score}"
    text = f"The row is declined, because {condition}.{score}"
    if not decision.reasons:
        return f"{text} {NO_REASON_TEXT}"
    if labels := join_words([feature.label for feature in decision.skipped]):
        text += (
            f" It already has the best possible value of {labels}, which counts against it only "
            "because rows without an ordinary value score better, and so is no reason."
        )
    basis = ", compared with approved rows near the cutoff," if decision.is_fallback else ""
    noun, verb = ("reasons", "are") if len(decision.reasons) > 1 else ("reason", "is")
    return f"{text} The principal {noun}{basis} {verb}:"


def list_reasons(case: Case) -> list[str]:
    lines = []
    for reason in case.decision.reasons if case.decision else ():
        text = reason.text if reason.code is None else f"{reason.code}: {reason.text}"
        cost = None if reason.points is None else f"costs {_format_points(reason.points)}"
        remarks = [reason.value, cost, "protected" * reason.is_protected]
        remarks += ["tied in rank" * reason.is_tied, "a close call" * reason.is_unstable]
        lines.append(f"{text} ({'; '.join(filter(None, remarks))})" if any(remarks) else text)
    return lines


def _format_points(points: float) -> str:
    return f"{format_number(round(points, 1), 6)} score points"


def list_caveats(data: ReportData, case: Case) -> list[str]:
    """Return a sentence for each flagged finding that affects this explanation."""
    audit, caveats = data.audit, []
    if failures := audit.find_failures("values"):
        return trust.render_caveats(data, failures)
    if data.formatter.level_error:
        caveats.append("The model’s level is far from that of the outcomes, so none is quoted.")
    caveats += trust.render_caveats(data, audit.find_failures("model"))
    cited = [contribution.feature for contribution in case.contributions[:3]]
    cited += [reason.feature for reason in case.decision.reasons] if case.decision else []
    if leaks := set(audit.find_leaks()).intersection(cited):
        caveats.append(f"The outcome may be leaking in through {trust.join_labels(leaks)}.")
    elif audit.find_leaks(certain=True):
        caveats.append("The outcome appears to leak into this model.")
    caveats += trust.render_caveats(data, audit.find_by_aspect("values", "explanation"))
    if feature := next(filter(audit.find_correlated, cited), None):
        labels = trust.join_labels([feature, *audit.find_correlated(feature)])
        caveats.append(f"Read {labels} together, since they say much the same thing.")
    caveats += trust.render_caveats(data, audit.find_by_aspect("cases"))
    return list(dict.fromkeys(caveats))
