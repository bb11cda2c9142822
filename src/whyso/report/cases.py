"""Single predictions: which rows to show, their contributions, and the reasons for a decline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from whyso.data.arrays import Floats, sum_by_group
from whyso.data.special_values import MISSING_LABEL, get_code_label
from whyso.data.table import Table
from whyso.decisions.decision import Decision
from whyso.decisions.policy import list_entry_values
from whyso.decisions.reasons.codes import get_reason_codes
from whyso.decisions.reasons.compute import find_reasons
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.methods.shapley.values import ShapleyValues
from whyso.methods.special_values import find_column_codes, read_ordinary_values
from whyso.models.attribution import AttributionOptions
from whyso.models.building import validate_rows
from whyso.models.context import Context
from whyso.report.code_columns import holds_codes
from whyso.report.findings import Feature
from whyso.report.source import ReportSource
from whyso.stats.ranking import rank_descending
from whyso.text.format import are_years, format_value
from whyso.text.prose import add_thousands_separators, format_name, quote_name

MAX_REQUESTED_ROWS = 40
MAX_CONTRIBUTIONS = 7
MIN_STABILITY = 0.8  # of a reason, below which it is marked
_MAX_OUTPUTS = 3
_QUANTILES = 0.05, 0.5, 0.95  # of the low, typical and high cases
_BORDERLINE_MARGIN = 0.1  # between the two highest probabilities

# A heading, an index among the explained rows, and an output.
_Candidate: TypeAlias = tuple[str, int, int | None]


class SelectedRow(NamedTuple):
    heading: str
    row: Table
    output: int | None = None  # by default, the likeliest class or the first target


class Contribution(NamedTuple):
    feature: Feature
    value: str | None  # the row's value; None for a group or an identifier
    is_level: bool  # whether `value` is a level, an integer code, or the label of a special value
    change: float


class Reason(NamedTuple):
    feature: Feature
    text: str
    value: str | None  # if `text` does not state it
    is_unstable: bool  # whether another reference might displace it
    is_tied: bool
    code: str | None = None  # if the policy gives one
    points: float | None = None  # that the reason costs
    is_protected: bool = False


class CaseDecision(NamedTuple):
    prediction: float  # that the cutoff applies to
    is_declined: bool
    reasons: list[Reason]
    is_fallback: bool  # whether the reasons compare the row with approved rows near the cutoff
    skipped: list[Feature]  # adverse features that are not reasons, since their value is the best
    score: float | None = None  # in the policy's points


@dataclass(frozen=True, eq=False)
class Case:
    """One row's explanation, for one output, on the response scale."""

    heading: str
    output: int
    predictions: Floats  # for each output
    lower_fraction: float  # of the reference, whose prediction is below this row's
    higher_fraction: float
    base: float
    contributions: list[Contribution]  # the largest, in descending order of magnitude
    other_count: int  # the number of further contributing features
    other_change: float  # the sum of their contributions
    max_stderr: float  # of any contribution
    decision: CaseDecision | None


def validate_requested_rows(context: Context, rows: Any) -> list[SelectedRow]:
    """Return the rows of a table, or of a mapping from headings to rows, without index labels."""
    if rows is None:
        return []
    if isinstance(rows, Mapping) and not any(name in rows for name in context.reference.names):
        selected = [SelectedRow(format_name(k), validate_rows(v, context)) for k, v in rows.items()]
        row_count = len(selected)
    else:
        table = validate_rows(rows, context)
        row_count, indices = len(table), range(len(table))[:MAX_REQUESTED_ROWS]
        selected = [
            SelectedRow(f"Requested case {k + 1}", table.take(slice(k, k + 1))) for k in indices
        ]
    for heading, row, _ in selected:
        if len(row) != 1:
            raise ValueError(f"`rows` gives {heading!r} {len(row):,} rows. Give each heading one.")
    if row_count > MAX_REQUESTED_ROWS:
        raise ValueError(
            f"`rows` has {row_count:,} rows, and a report shows at most {MAX_REQUESTED_ROWS}. Pass "
            "fewer, or use `reasons` or `shap` for them all."
        )
    return selected


def select_representative_rows(
    source: ReportSource, decision: Decision | None
) -> list[SelectedRow]:
    """Return typical, extreme and borderline rows, among those that were explained."""
    iter_typical = _iter_by_class if source.formatter.is_multiclass else _iter_by_quantile
    selected: dict[tuple[int, int | None], SelectedRow] = {}
    for heading, index, output in (*iter_typical(source), *_iter_borderline(source, decision)):
        row = source.analysis.shapley_values.rows.take(slice(index, index + 1))
        selected.setdefault((index, output), SelectedRow(heading, row, output))
    return list(selected.values())


def _iter_by_quantile(source: ReportSource) -> Iterator[_Candidate]:
    explained, output_count = source.analysis.explained, len(source.formatter.names)
    for k in range(min(output_count, _MAX_OUTPUTS)):
        # The score orders rows whose predictions tie, as predicted labels do.
        order = np.lexsort([explained.values.take_output(k).prediction, explained.responses[:, k]])
        cumulative_weights = np.cumsum(explained.values.shares[order])
        low, median, high = order[np.searchsorted(cumulative_weights, _QUANTILES)].tolist()
        if output_count == 1:
            yield "A typical prediction", median, k
        yield f"A high prediction{source.formatter.format_suffix(k)}", high, k
        yield f"A low prediction{source.formatter.format_suffix(k)}", low, k


def _iter_by_class(source: ReportSource) -> Iterator[_Candidate]:
    probabilities = source.analysis.explained.responses
    predicted = probabilities.argmax(axis=1)
    fractions = sum_by_group(predicted, source.analysis.shapley_values.shares)
    for k in rank_descending(fractions)[: min(_MAX_OUTPUTS, np.count_nonzero(fractions))]:
        indices = np.flatnonzero(predicted == k)
        median = indices[np.argsort(probabilities[indices, k], kind="stable")[len(indices) // 2]]
        yield f"A typical case of {source.formatter.names[k]}", int(median), int(k)


def _iter_borderline(source: ReportSource, decision: Decision | None) -> Iterator[_Candidate]:
    """Yield the narrowest decline, or else a row whose top two classes nearly tie."""
    explained, formatter = source.analysis.explained, source.formatter
    if decision is not None:
        is_declined, predictions = decision.classify_rows(source.context.reference)
        excess = np.where(is_declined, decision.compute_excess(predictions), np.inf)
        if np.isfinite((excess := excess[explained.row_indices]).min()):
            yield "A narrow decline", int(excess.argmin()), find_decision_output(source, decision)
    elif formatter.is_multiclass or (formatter.is_percent and len(formatter.names) == 1):
        probabilities = explained.responses
        if not formatter.is_multiclass:
            probabilities = np.hstack([probabilities, 1 - probabilities])
        margins = np.ptp(np.sort(probabilities, axis=1)[:, -2:], axis=1)
        if margins[index := int(margins.argmin())] <= _BORDERLINE_MARGIN:
            yield "A borderline prediction", index, int(explained.responses[index].argmax())


def find_decision_output(source: ReportSource, decision: Decision | None) -> int | None:
    """Return the index of the explained output that `decision` reads, if there is one."""
    indices = source.formatter.outputs.response_indices.tolist()
    return (
        indices.index(decision.response_index)
        if decision and decision.response_index in indices
        else None
    )


def explain_case(source: ReportSource, selected: SelectedRow, decision: Decision | None) -> Case:
    """Return one row's contributions, and its outcome under any `decision`."""
    context, (heading, row, output) = source.context, selected
    predictions = context.model.predict(row, "response")[0]
    output = find_decision_output(source, decision) if output is None else output
    if output is None:
        output = int(predictions.argmax()) if source.formatter.is_multiclass else 0
    options = AttributionOptions(scale="response")
    shapley = compute_shapley_values(context, row, options).take_output(output)
    indices = [index for index, _ in shapley.find_top_contributors(MAX_CONTRIBUTIONS)]
    others = np.delete(shapley.values[0], indices)
    magnitude = max(abs(shapley.base), np.abs(shapley.values).max())
    responses = context.get_perturbation_predictor(context.reference).predict("response")
    differences = responses[:, output] - predictions[output]
    tolerance = 1e-6 * source.formatter.stds[output]
    return Case(
        heading,
        output,
        predictions,
        lower_fraction=float(context.weights @ (differences < -tolerance)),
        higher_fraction=float(context.weights @ (differences > tolerance)),
        base=float(shapley.base),
        contributions=[_get_contribution(source, shapley, index) for index in indices],
        other_count=int(np.sum(np.abs(others) > 1e-12 * magnitude)),
        other_change=float(others.sum()),
        max_stderr=0.0 if shapley.stderr is None else float(shapley.stderr.max()),
        decision=None if decision is None else _decide_case(source, shapley, decision),
    )


def _get_contribution(source: ReportSource, shapley: ShapleyValues, index: int) -> Contribution:
    feature, change = source.get_feature(index), float(shapley.values[0, index])
    context, column_index = source.context, int(shapley.get_column_indices()[index])
    if column_index < 0 or source.privacy.is_identifier(column_index):
        return Contribution(feature, None, False, change)
    column = shapley.rows.get_column(column_index)
    codes = find_column_codes(context, column_index, shapley.rows)
    if (label := get_code_label(column.get_value(0), codes)) is not None:
        return Contribution(feature, label, label != MISSING_LABEL, change)
    text = format_value(column.get_value(0))
    is_number = column.kind == "number"
    if is_number and holds_codes(source.analysis, column_index):
        return Contribution(feature, text, not column.missing_mask[0], change)
    if is_number and not are_years(read_ordinary_values(context, column_index).values):
        text = add_thousands_separators(text)
    is_level = column.kind == "category" and not column.missing_mask[0]
    return Contribution(feature, text, is_level, change)


def _decide_case(source: ReportSource, shapley: ShapleyValues, decision: Decision) -> CaseDecision:
    policy = decision.policy
    result = find_reasons(decision.context, shapley.rows, decision.definition)
    wording = {} if policy is None else get_reason_codes(decision.context, policy).wording
    reasons, records = [], result.to_frame().to_dict("records")
    for k, (index, record) in enumerate(zip(result.feature_indices.tolist(), records, strict=True)):
        if not record["rank"]:
            continue
        feature, value, is_level, _ = _get_contribution(source, shapley, index)
        text = str(record["text"])
        if (value is None or is_level) and text not in list_entry_values(wording.get(index, {})):
            text = f"{feature.label} is {'unfavourable' if value is None else quote_name(value)}"
        value = value if record["state"] in ("low", "high") and not is_level else None
        if value is not None and text in list_entry_values(wording.get(index, {})):
            value = f"{feature.label} at {value}"
        flags = record["stability"] < MIN_STABILITY, record["tied"]
        points = record["points"] if np.isfinite(record.get("points", np.nan)) else None
        reasons.append(
            Reason(feature, text, value, *flags, result.get_code(k), points, record["protected"])
        )
    prediction, is_declined = float(result.prediction[0]), bool(result.declined[0])
    skipped = list(map(source.get_feature, result.get_skipped(0)))
    is_near = bool(result.fallback.any()) or (is_declined and result.against == "near_cutoff")
    score = None if result.score is None else float(result.score[0])
    return CaseDecision(prediction, is_declined, reasons, is_near, skipped, score)
