"""Sentences about a feature's effect curve and its what-if response."""

from __future__ import annotations

import math

import numpy as np

from whyso.diagnostics import sensitivity
from whyso.plots.points import to_coordinates
from whyso.report.data import ReportData
from whyso.report.effects import MAJOR_SHARE, MATERIAL_CHANGE, Effect, MissingContrast
from whyso.report.findings import Feature
from whyso.report.narrative import trust
from whyso.stats.monotone_segments import MonotoneSegment
from whyso.text.format import (
    are_years,
    format_number,
    format_percent,
    format_value,
    quote_if_ambiguous,
)
from whyso.text.prose import capitalize_first, join_sentences, quote_name

INTRODUCTION = (
    "These are the main features, each with its share of what moves the predictions. An effect is "
    "the average change when that one feature changes and the others stay as they are."
)
MAX_FLAT_RANGE = 0.02  # in standard deviations of the predictions
_DOMINANT_SHARE = 2 / 3  # of an effect, from which missing values are described first
_STEEP_CHANGE, _STEEP_WIDTH = 2 / 3, 1 / 3  # of a segment's change, and of its width
_MIN_SCALED_FRACTION = 0.5  # of the rows, below which a what-if understates the feature
_FLAT_CAUSES = {
    sensitivity.CAUSE_ZEROS: "most rows hold a zero, which scaling leaves as it is",
    sensitivity.CAUSE_CANCELLATION: "rises for some rows cancel falls for others",
    sensitivity.CAUSE_NO_THRESHOLD: "few rows cross the thresholds at which the model reacts",
    sensitivity.CAUSE_SATURATION: "most rows lie where the effect has levelled off",
}


def describe_sample(data: ReportData) -> str:
    """Return a sentence on the rows that effects use; "" if they use all."""
    used, total = data.rows.effects, data.rows.reference
    sentence = f"Effects come from {used:,} of the {total:,} rows, drawn at random."
    return sentence if used < total else ""


def describe_feature(data: ReportData, feature: Feature) -> list[str]:
    """Return a paragraph on the feature's curve, and any on its what-if and on the outcomes."""
    if (effect := data.effects[feature]) is None:
        return [
            f"The values of {feature.label} identify customers or rows, so they are not shown. A "
            "model that leans on such a column may have memorised its rows."
        ]
    sentences = [describe_curve(data, effect)]
    if _find_dominant_missing(data, effect):
        sentences.append("That is most of its effect.")
        if len(effect.segments) in (1, 2):
            sentences.append(_describe_segments(data, effect, brief=True))
    sentences.append(_describe_steep_part(data, effect))
    if feature.column_count > 1:
        columns = f"Of the {feature.column_count:,} columns in {feature.label}"
        sentences.insert(0, f"{columns}, {effect.label} tracks the group’s contribution best.")
    curve = join_sentences(*sentences, *_describe_missing(data, effect))
    texts = curve, _describe_what_if(data, feature, effect), describe_observed(data, effect)
    return list(filter(None, texts))


def is_flat(data: ReportData, effect: Effect) -> bool:
    return bool(np.ptp(effect.changes) <= MAX_FLAT_RANGE * data.formatter.stds[effect.output])


def _find_dominant_missing(data: ReportData, effect: Effect) -> MissingContrast | None:
    """Return the contrast of a missing or special value, if such values make most of the effect."""
    contrast = None if is_flat(data, effect) else effect.missing_contrast
    return contrast if contrast and contrast.share >= _DOMINANT_SHARE else None


def describe_direction(data: ReportData, feature: Feature) -> str:
    """Return a short phrase to print under the feature's name; "" if it has no effect shown."""
    if (effect := data.effects.get(feature)) is None:
        return ""
    formatter, segments = data.formatter, effect.segments
    suffix = formatter.format_suffix(effect.output)
    is_probability = formatter.is_percent and not formatter.predicts_labels
    subject = ("chance" if is_probability else "prediction") + suffix
    if trust.is_averaged_out(data, feature):
        return "Depends on other features"
    if is_flat(data, effect):
        return "No one direction"
    contrast, missing = effect.missing_contrast, ""
    if contrast and contrast.share >= MAJOR_SHARE:
        side = "higher" if contrast.difference > 0 else "lower"
        missing = f"{side} when {effect.point_labels[contrast.point_index]}"
    if _find_dominant_missing(data, effect):
        return capitalize_first(f"{subject} is {missing}")
    if not segments:
        highest = effect.point_labels[int(effect.changes.argmax())]
        where = "when missing" if highest == format_value(None) else f"for {highest}"
        phrase = f"{'high' if effect.hides_extremes else 'highest'} {where}"
        return capitalize_first(f"{subject} is {phrase}" if suffix else phrase)
    return "; ".join(filter(None, [_describe_shape(data, effect, subject), missing]))


def _describe_shape(data: ReportData, effect: Effect, subject: str) -> str:
    """Return a short phrase on a curve that has at least one segment."""
    segments, first, points = effect.segments, effect.segments[0], effect.point_labels
    side = "higher" if first.change > 0 else "lower"
    if np.sum(~effect.grid.points.missing_mask) == 2:  # such as a flag, whose values may be codes
        return f"{capitalize_first(subject)} is {side} at {points[1]} than at {points[0]}"
    if len(segments) == 1 and trust.has_direction_finding(data, effect):
        return f"{capitalize_first(subject)} mostly {_get_verb(first)} with it"
    if len(segments) == 1:
        adjective = "Later" if effect.grid.points.kind == "date" else "Higher"
        return f"{adjective} value, {side} {subject}"
    if len(segments) == 2:
        verb = "peaks" if first.change > 0 else "is lowest"
        return f"{capitalize_first(subject)} {verb} near {points[first.end]}"
    return "Up and down, with no steady direction"


def describe_curve(data: ReportData, effect: Effect, brief: bool = False) -> str:
    """Return one sentence with the curve's shape and size."""
    label, points, segments = quote_if_ambiguous(effect.label), effect.point_labels, effect.segments
    noun = data.formatter.format_noun(effect.output)
    if is_flat(data, effect):
        return (
            f"Over its usual values, {label} hardly moves the {noun} on average; it matters "
            "through rare values, or together with other features."
        )
    if contrast := _find_dominant_missing(data, effect):
        index, difference, _ = contrast
        change, ends = _format_difference(data, effect, index, -difference, "{} against {}")
        others = "has a value" if points[index] == format_value(None) else "has an ordinary value"
        return (
            f"The {noun} is {change} {'higher' if difference > 0 else 'lower'} when {label} is "
            f"{points[index]}, as in {format_percent(effect.grid.fractions[index])} of rows, than "
            f"when it {others}{ends}."
        )
    if len(segments) in (1, 2):
        return _describe_segments(data, effect, brief)
    high, low = int(effect.changes.argmax()), int(effect.changes.argmin())
    change, ends = _format_difference(data, effect, high, -np.ptp(effect.changes), "{} against {}")
    opening = "Rarer values aside, the" if effect.hides_extremes else "The"
    verb = "follows no steady direction, but is" if segments else "is"
    return (
        f"{opening} {noun} {verb} {change} higher when {label} is {points[high]} than when it "
        f"is {points[low]}{ends}."
    )


def _describe_segments(data: ReportData, effect: Effect, brief: bool) -> str:
    """Return one sentence on a curve of one or two segments."""
    points, first, last = effect.point_labels, effect.segments[0], effect.segments[-1]
    change, ends = _format_difference(data, effect, first.start, first.change, "from {} to {}")
    text = (
        f"As {quote_if_ambiguous(effect.label)} goes from {points[first.start]} to "
        f"{points[first.end]}, the {data.formatter.format_noun(effect.output)} "
        f"{_get_verb(first)} by {change}{ends}"
    )
    if len(effect.segments) == 2:
        change = data.formatter.format_change(last.change, effect.output, brief=True)
        interval = f"from {points[last.start]} to {points[last.end]}"
        return f"{text}; {interval}, it {_get_verb(last)} by {change}."
    if len(effect.raw_segments) > 1:
        return f"{text}, though not steadily."
    fraction_after = effect.grid.fractions[~effect.grid.points.missing_mask][first.end + 1 :].sum()
    has_plateau = (
        fraction_after > 0.1 and not brief and not trust.has_direction_finding(data, effect)
    )
    return f"{text}, and changes little after that." if has_plateau else f"{text}."


def _get_verb(segment: MonotoneSegment) -> str:
    return "rises" if segment.change > 0 else "falls"


def _format_difference(
    data: ReportData, effect: Effect, start: int, change: float, template: str
) -> tuple[str, str]:
    """Return the size of a `change` from the point `start`, and its ends in brackets if known."""
    formatter, k = data.formatter, effect.output
    if effect.means is not None and not formatter.level_error:
        a, b, difference = formatter.format_pair(
            effect.means[start], effect.means[start] + change, k
        )
        if a != b:
            return difference, f" ({template.format(a, b)})"
    return formatter.format_change(change, k), ""


def _describe_steep_part(data: ReportData, effect: Effect) -> str:
    """Return a sentence on the narrowest interval that holds most of a monotone curve's change."""
    if len(effect.segments) != 1 or is_flat(data, effect):
        return ""
    segment = effect.segments[0]
    indices = slice(segment.start, segment.end + 1)
    x, y = to_coordinates(effect.grid.points)[indices], effect.changes[indices] / segment.change
    is_enough = np.triu(y - y[:, np.newaxis] >= _STEEP_CHANGE, 1)
    widths = np.where(is_enough, x - x[:, np.newaxis], np.inf)
    ends = np.unravel_index(widths.argmin(), widths.shape)
    if widths[ends] > _STEEP_WIDTH * (x[-1] - x[0]):
        return ""
    start, end = (effect.point_labels[indices][index] for index in ends)
    return f"Most of the {_get_verb(segment)[:-1]} comes between {start} and {end}."


def _describe_missing(data: ReportData, effect: Effect) -> list[str]:
    """Return a sentence for each missing or special value that has a material effect."""
    grid, changes = effect.grid, effect.changes
    is_material = np.abs(changes) >= MATERIAL_CHANGE * np.ptp(changes)
    if contrast := effect.missing_contrast:
        is_material[contrast.point_index] |= contrast.share >= MAJOR_SHARE
    if dominant := _find_dominant_missing(data, effect):
        is_material[dominant.point_index] = False  # `describe_curve` has it
    elif not effect.segments:
        return []
    return [
        f"Where it is {effect.point_labels[j]}, as in {format_percent(grid.fractions[j])} of rows, "
        f"the prediction is {data.formatter.format_change(changes[j], effect.output, brief=True)} "
        f"{'above' if changes[j] > 0 else 'below'} average."
        for j in np.flatnonzero(grid.points.missing_mask & is_material)
    ]


def describe_observed(data: ReportData, effect: Effect) -> str:
    """Return a sentence on where the outcomes differ from the predictions; "" without outcomes."""
    if (observed := effect.observed) is None:
        return ""
    table = observed.table
    if not (error_count := int(table["is_error"].sum())):
        return "No group of rows shows a clear and material gap between model and outcome."
    gaps = table["row_count"] * (table["observed"] - table["predicted"]).abs() * table["is_error"]
    worst = table.iloc[index := int(gaps.argmax())]
    point_index = observed.point_indices[index]
    value = worst["label"] if point_index < 0 else effect.point_labels[point_index]
    predicted, outcome, _ = data.formatter.format_pair(
        worst.predicted, worst.observed, effect.output
    )
    count = f", the largest of {error_count} material gaps" if error_count > 1 else ""
    return (
        f"For the {worst.row_count:,} {'held-out ' * observed.on_holdout}rows where it is {value}, "
        f"the model predicts {predicted} and the outcome is {outcome}{count}."
    )


def _format_shifted_means(effect: Effect) -> list[str]:
    """Return the column's three means, with the digits that the shifts between them need."""
    means, points = effect.shifted_means, effect.grid.points
    if points.kind == "date":
        return list(map(format_value, means))
    decimal_count = 1 - math.floor(math.log10(means[-1] - means[0] or 1.0))
    texts = [format_number(round(mean, max(decimal_count, 0)), 12) for mean in means]
    return [text.replace(",", "") for text in texts] if are_years(points.values) else texts


def _describe_what_if(data: ReportData, feature: Feature, effect: Effect) -> str:
    if (what_if := effect.what_if) is None:
        return ""
    average = "the average prediction" + data.formatter.format_suffix(effect.output, "for")
    down, up = (
        f"{'rise' if change > 0 else 'fall'} by "
        + data.formatter.format_change(change, effect.output, brief=True)
        if abs(change) > MAX_FLAT_RANGE / 4 * what_if.spread
        else "barely move"
        for change in what_if.values[[0, -1]] - what_if.base
    )
    if (before := what_if.level_share) is not None:
        level = format_value(what_if.level)
        rows = f"rows with {quote_name(level)}" if effect.has_levels else f"rows at {level}"
        after = round(min(before + what_if.switched[-1], 1.0), 12)
        growth = f"from {format_percent(before)} to {format_percent(after)}"
        text = f"If the share of {rows} grew {growth}, {average} would {up}."
    elif down == up == "barely move":
        text = f"Shifting every row’s value up or down would barely move {average}."
    elif what_if.by == "quantile":
        low, current, high = _format_shifted_means(effect)
        text = (
            f"If its values shifted up, from an average of {current} to {high}, {average} would "
            f"{up}; if down to {low}, it would {down}."
        )
    else:
        text = f"If every row’s value were 50% higher, {average} would {up}; if 50% lower, it "
        text += f"would {down}."
    if before is None and what_if.special_share:
        text += (
            f" The {format_percent(what_if.special_share)} of rows with a special value keep it."
        )
    findings = data.audit.find_by_code("flat_what_if", feature=feature)
    causes = [_FLAT_CAUSES.get(finding.details.get("cause", "")) for finding in findings]
    if what_if.by == "scale" and (fraction := what_if.switched.max()) < _MIN_SCALED_FRACTION:
        causes.append(f"only {format_percent(fraction)} of rows have a value that scaling changes")
    cause = next(filter(None, causes), None)
    return f"{text} That understates the feature, because {cause}." if cause else text
