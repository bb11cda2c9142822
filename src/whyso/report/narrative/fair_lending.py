"""Sentences on each protected attribute."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.decisions.group_gap import findings
from whyso.decisions.group_gap.groups import Rates
from whyso.report.data import ReportData
from whyso.report.fair_lending import Comparison, ProtectedAttribute, ProtectedInput
from whyso.stats.bootstrap import Z_95
from whyso.text.format import (
    format_count,
    format_number,
    format_probability_change,
    format_rate,
    join_words,
)
from whyso.text.prose import join_sentences

_CAVEAT = (
    "These figures describe the model and these rows. They show neither a cause nor unfairness"
)
_ERROR_SUBJECTS = {
    "false_declines": "Of rows with a good outcome, the share declined",
    "false_approvals": "Of rows with the adverse outcome, the share approved",
}
_SAMPLE_SENTENCES = {
    "holdout": "These figures are of the holdout.",
    "data": "These figures are of the reference rows, and are optimistic if the model saw those.",
}


def introduce_section(data: ReportData) -> str:
    """Return the definition of the impact ratio, or why there is none."""
    if data.rule is None:
        return "No cutoff was given, so scores are compared, and approval rates are not."
    return "A group’s adverse impact ratio is its approval rate over that of the baseline group."


def describe_limits(data: ReportData) -> str:
    """Return the caveat on all figures, and with a cutoff on the impact ratio's threshold."""
    custom = ", and 0.8 is a custom that settles no legal question" * (data.rule is not None)
    return f"{_CAVEAT}{custom}."


def summarize_attributes(data: ReportData) -> str:
    """Return sentences for the first screen on direct use and on low ratios; "" if neither."""
    used = [label for a in data.protected for label in (entry.label for entry in a.inputs)]
    low = [a.label for a in data.protected if a.comparison and has_low_ratio(a.comparison)]
    sentences = []
    if used := list(dict.fromkeys(used)):
        sentences.append(f"The model uses protected information directly: {join_words(used)}.")
    if low:
        sentences.append(
            f"Split by {join_words(low)}, a group’s approval rate is under 0.8 of the baseline’s."
        )
    closing = "See Fair lending, below, which the audit’s verdict does not cover."
    return join_sentences(*sentences, closing * bool(sentences))


def has_low_ratio(comparison: Comparison) -> bool:
    impact = comparison.rates.get("adverse_impact_ratio")
    return impact is not None and bool((impact.high < findings.CUSTOMARY_RATIO).any())


def describe_attributes(data: ReportData) -> list[str]:
    """Return the paragraphs of the narrative; none without attributes."""
    paragraphs = []
    for attribute in data.protected:
        paragraphs.append(join_sentences(*describe_inputs(attribute), describe_groups(attribute)))
        if (comparison := attribute.comparison) is not None:
            gap = describe_gap(data, attribute, comparison)
            paragraphs += [
                describe_impact(comparison),
                describe_errors(data, attribute, comparison),
            ]
            paragraphs.append(f"{gap} {describe_proxies(attribute, comparison)}")
    return [introduce_section(data), *paragraphs, describe_limits(data)] if paragraphs else []


def describe_inputs(attribute: ProtectedAttribute) -> list[str]:
    """Return whether the model uses the attribute, and then the most that each column can do."""
    labels = [entry.label for entry in attribute.inputs]
    if not labels:
        if attribute.has_probabilities:
            return ["The model does not use the groups’ probabilities."]
        return [f"The model does not use {attribute.label} itself."]
    opening = f"The model uses {attribute.label} itself."
    if labels != [attribute.label]:
        opening = f"The model uses {attribute.label} directly, through {join_words(labels)}."
    return [opening, *filter(None, map(_describe_change, attribute.inputs))]


def _describe_change(entry: ProtectedInput) -> str:
    if not entry.largest_change or entry.bound is None:
        return ""
    scope = ", within its range in the data," * entry.is_within_range
    opening = f"Changing {entry.label} alone{scope} moves the {entry.unit} by"
    size = format_number(entry.largest_change)
    if entry.is_exact:
        return f"{opening} up to {size}, whatever the other values are."
    limit = (
        f"by at most {format_number(entry.bound)} for any"
        if math.isfinite(entry.bound)
        else "may move it more for another"
    )
    return f"{opening} {size} for one row, and {limit}."


def describe_groups(attribute: ProtectedAttribute) -> str:
    """Return how the groups are known, and which are left out; "" if there is nothing to say."""
    count = format_count(attribute.withheld_count, "group")
    return join_sentences(
        findings.PROBABILITY_NOTE * attribute.has_probabilities,
        f"The figures leave out {count} of under {MIN_GROUP_ROWS} rows."
        * bool(attribute.withheld_count),
        "Too few groups remain to be compared." * (attribute.comparison is None),
    )


def describe_impact(comparison: Comparison) -> str:
    """Return the approval rates of the focus and the baseline, and each ratio's side of 0.8."""
    if (declined := comparison.rates.get("declined")) is None:
        return ""
    names, base, focus = comparison.quoted_names, comparison.baseline, comparison.focus
    impact, others = comparison.rates["adverse_impact_ratio"], _list_others(comparison)
    return join_sentences(
        f"The approval rate is {format_rate(1 - declined.values[focus])} for {names[focus]} and "
        f"{format_rate(1 - declined.values[base])} for {names[base]}.",
        *findings.describe_impact(impact, names, base, others),
        *findings.describe_weighted_impact(comparison.weighted_impact_ratio, names, others),
    )


def describe_errors(data: ReportData, attribute: ProtectedAttribute, comparison: Comparison) -> str:
    """Return the error rates of the focus and the baseline, and the clearest calibration error."""
    names, pair, sentences = comparison.quoted_names, [comparison.focus, comparison.baseline], []
    for key, subject in _ERROR_SUBJECTS.items():
        rates = comparison.rates.get(key)
        if rates is not None and np.isfinite(rates.values[pair]).all():
            texts = (f"{format_rate(rates.values[code])} for {names[code]}" for code in pair)
            overlap = "; their intervals overlap" * bool(
                rates.low[pair].max() <= rates.high[pair].min()
            )
            sentences.append(f"{subject} is {' and '.join(texts)}{overlap}.")
    errors = comparison.rates.get("calibration_error")
    if errors is not None and np.isfinite(errors.low).any():
        sentences.append(_describe_calibration(data, attribute.output, errors, names))
    if not sentences or comparison.judged_sample is None:
        return ""
    return join_sentences(*sentences, _SAMPLE_SENTENCES[comparison.judged_sample])


def _describe_calibration(
    data: ReportData, output: int, errors: Rates, names: Sequence[str]
) -> str:
    """Return a sentence on the clearest error, at a 5% level that is shared between the groups."""
    radii = np.abs(errors.values - np.where(errors.values > 0, errors.low, errors.high))
    z_scores = np.nan_to_num(Z_95 * np.abs(errors.values) / np.maximum(radii, 1e-12))
    code = int(z_scores.argmax())
    formatter = data.formatter
    subject = f"average prediction{formatter.format_suffix(output)}{formatter.exposure_suffix}"
    if z_scores[code] <= -ndtri(0.025 / np.isfinite(radii).sum()):
        return f"No group’s {subject} is clearly off its average outcome."
    value = errors.values[code]
    size = format_probability_change(value) if formatter.is_percent else format_number(abs(value))
    side = "above" if value > 0 else "below"
    return f"For {names[code]}, the {subject} is {size} {side} the average outcome."


def describe_gap(data: ReportData, attribute: ProtectedAttribute, comparison: Comparison) -> str:
    """Return the focus's gap in mean score, and the features that add most to it."""
    gap, names = comparison.gaps[comparison.focus], comparison.quoted_names
    subject = f"The average {attribute.unit} for {names[comparison.focus]}"
    if not gap:
        return f"{subject} equals that for {names[comparison.baseline]}."
    difference = f"{format_number(abs(gap))} {'above' if gap > 0 else 'below'}"
    sentence = f"{subject} is {difference} that for {names[comparison.baseline]}."
    leading = [part.feature for part in comparison.contributions if part.value * gap > 0][:3]
    if not leading or data.audit.find_failures("values"):
        return sentence
    verb = "parts of that come" if leading[1:] else "part of that comes"
    return f"{sentence} The largest {verb} from {join_words(leading)}."


def describe_proxies(attribute: ProtectedAttribute, comparison: Comparison) -> str:
    areas, names = comparison.rates.get("predictability"), comparison.quoted_names
    compared = names, comparison.baseline, _list_others(comparison)
    flags = bool(attribute.inputs), attribute.has_probabilities
    return " ".join(findings.describe_proxies(comparison.proxies, areas, *compared, *flags))


def _list_others(comparison: Comparison) -> list[int]:
    return [code for code in range(len(comparison.quoted_names)) if code != comparison.baseline]
