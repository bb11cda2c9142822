"""Sentences about interactions and segments. Each function returns "" if there are none."""

from __future__ import annotations

import numpy as np

from whyso.methods.rules.conditions import CodedColumn, Condition
from whyso.methods.rules.segment_tree import RARE_LEVELS, TreeSegment
from whyso.report.data import ReportData
from whyso.stats.ranking import rank_descending
from whyso.text.format import (
    are_years,
    format_percent,
    format_value,
    quote_if_ambiguous,
)
from whyso.text.prose import format_name, quote_name

MAX_ADDITIVE_H2 = 0.02  # below which a model is called additive
_MAX_PAIRS = 2
_MAX_PROSE_LEVELS = 6


def describe_interactions(data: ReportData) -> str:
    if data.structure is None or data.structure.interactions is None:
        return ""
    total, output = data.structure.interactions.total, data.structure.interaction_output
    score = "score" + data.formatter.format_suffix(output, "for")
    if total < MAX_ADDITIVE_H2:
        return (
            "The model adds up its features’ effects almost independently: what one contributes "
            f"to its {score} hardly depends on the others."
        )
    text = (
        f"About {format_percent(min(total, 1.0))} of the variation in the model’s {score} comes "
        "from features acting together, where the effect of one depends on another."
    )
    pairs = [
        " with ".join(quote_if_ambiguous(feature.label) for feature in pair)
        for pair in data.structure.pairs[:_MAX_PAIRS]
    ]
    if not pairs:
        return f"{text} No pair of the main features stands out."
    strongest = ", followed by ".join(pairs)
    return f"{text} Among the main features, the strongest pairing is {strongest}."


def describe_contrast(data: ReportData) -> str:
    """Return sentences on the segments with the highest and the lowest mean prediction."""
    if data.structure is None or not data.structure.segments:
        return ""
    formatter, k = data.formatter, data.structure.contrast_output
    first, last = (data.structure.segments[index].leaf for index in (0, -1))
    highest, lowest = "highest", "lowest"
    if not formatter.level_error:
        highest += f", at {formatter.format_prediction(first.predictions[k], k)} on average,"
        lowest += f", at {formatter.format_prediction(last.predictions[k], k)},"
    return (
        f"The {formatter.format_noun(k)} is {highest} in the {format_percent(first.share)} of rows "
        f"where {format_rule(first)}. It is {lowest} in the {format_percent(last.share)} where "
        f"{format_rule(last)}."
    )


def format_rule(leaf: TreeSegment) -> str:
    """Return a segment's conditions as one clause, with long lists of levels shortened."""
    *clauses, last = format_conditions(leaf, _MAX_PROSE_LEVELS)
    if any(", " in clause or " or " in clause or " but " in clause for clause in clauses):
        return "; ".join(clauses) + f"{';' if len(clauses) > 1 else ','} and {last}"
    return " and ".join(filter(None, [", ".join(clauses), last]))


def format_conditions(leaf: TreeSegment, max_levels: int | None = None) -> list[str]:
    """Return a clause for each of a segment's conditions."""
    return [
        f"{quote_if_ambiguous(format_name(column.label))} is "
        + _format_condition(condition, column, max_levels)
        for condition, column in zip(leaf.conditions, leaf.columns, strict=True)
    ]


def _format_condition(condition: Condition, column: CodedColumn, max_levels: int | None) -> str:
    values = [column.distinct.get_value(code) for code in range(column.value_count)]
    above, at_most = condition.above, condition.at_most
    if condition.levels is not None:  # list those in or those out, whichever are fewer
        is_special = [code in condition.special_values for code, _ in column.special_values]
        is_included = np.array(
            [*(v in condition.levels for v in values), *is_special, condition.missing]
        )
        codes = rank_descending(column.code_weights, 1e-12)
        codes = codes[(codes < len(values)) | (column.code_weights[codes] > 0)]
        is_negated = bool(is_included[codes].mean() > 0.5)
        labels = [v if v is RARE_LEVELS else quote_name(format_value(v)) for v in values]
        labels += [quote_name(label) for _, label in column.special_values] + [format_value(None)]
        listed = [labels[code] for code in codes if is_included[code] != is_negated]
        if max_levels is not None and len(listed) > max_levels:
            listed[max_levels - 1 :] = [f"any of {len(listed) - max_levels + 1:,} others"]
        return "not " * is_negated + " or ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))
    if above is None and at_most is None:
        return condition.text.removeprefix(f"{column.label} is ")
    inside = [
        v for v in values if (above is None or v > above) and (at_most is None or v <= at_most)
    ]
    bounds = {"": inside[0]} if len(inside) == 1 else {"above ": above, "at most ": at_most}
    texts = [prefix + _format_bound(v, column) for prefix, v in bounds.items() if v is not None]
    return " but ".join(texts) + column.format_exceptions(condition)


def _format_bound(value: object, column: CodedColumn) -> str:
    """Return `value` without rounding, so that a rule holds as printed."""
    if column.distinct.kind != "number" or isinstance(value, bool):
        return format_value(value)
    separator = "" if are_years(column.distinct.values) else ","
    return f"{value:{separator}}".removesuffix(".0").replace("-", "−")
