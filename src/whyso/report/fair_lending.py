"""The figures of each protected attribute, after the privacy filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.decisions.decision import Decision
from whyso.decisions.group_gap.compute import compare_groups, select_baseline
from whyso.decisions.group_gap.decomposition import DEFAULT_MIN_GROUP_DRAWS
from whyso.decisions.group_gap.encodings import find_group_columns
from whyso.decisions.group_gap.findings import HIDDEN_PROXY_NOTE
from whyso.decisions.group_gap.groups import Rates
from whyso.decisions.group_gap.membership import (
    Membership,
    holds_probabilities,
    resolve_membership,
)
from whyso.decisions.group_gap.result import GroupGap
from whyso.decisions.sample_columns import is_name_list
from whyso.diagnostics.identifiers import affects_predictions
from whyso.diagnostics.proofs.extremes import find_largest_change
from whyso.evaluation.holdout import review_holdout
from whyso.models.context import Context
from whyso.report.source import ReportSource
from whyso.report.structure import find_main_output
from whyso.results.output_axis import expand_output_axis
from whyso.results.selection import get_column_label
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_value
from whyso.text.prose import format_name, quote_name

MAX_SEARCHED_INPUTS = 6
MAX_CONTRIBUTIONS = 8


class ProtectedInput(NamedTuple):
    """A used column that holds the group, and the largest change of the score that it can make."""

    label: str
    largest_change: float | None = None  # None if it was not searched for
    bound: float | None = None  # that no change exceeds; infinite if none is proved
    is_exact: bool = False
    is_within_range: bool = False  # whether the column was kept to its range in the reference
    unit: str | None = None


class Contribution(NamedTuple):
    feature: str
    value: float
    stderr: float | None
    is_proxy: bool | None  # None where probabilities leave it open


class Comparison(NamedTuple):
    """The groups' figures, with one entry for each of `names`. Scores are of one output."""

    names: Sequence[str]
    baseline: int
    focus: int  # the group whose gap is decomposed
    row_counts: Sequence[int]
    gaps: Floats
    rates: dict[str, Rates]  # by the name of their field in `GroupGap`, if they were measured
    weighted_impact_ratio: Floats | None  # the second estimate, with group probabilities
    judged_sample: str | None
    contributions: Sequence[Contribution]
    other_contributions: Floats  # of the remaining features
    proxies: Sequence[str]

    @property
    def quoted_names(self) -> list[str]:
        return list(map(quote_name, self.names))

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each group, with every figure and its interval."""
        columns: dict[str, Any] = {"group": self.names, "rows": self.row_counts, "gap": self.gaps}
        for name, rates in self.rates.items():
            columns |= dict(zip((name, f"{name}_low", f"{name}_high"), astuple(rates), strict=True))
        if self.weighted_impact_ratio is not None:
            columns["weighted_impact_ratio"] = self.weighted_impact_ratio
        return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class ProtectedAttribute:
    label: str
    inputs: Sequence[ProtectedInput]
    comparison: Comparison | None  # None unless two groups are large enough to be shown
    withheld_count: int  # of groups
    has_probabilities: bool
    output: int
    unit: str  # of the score


def resolve_protected(context: Context, protected: Any) -> list[Membership]:
    """Return a membership for each attribute. Raises ValueError for one that identifies rows.

    A list holds several attributes, unless it has a value for each row or names probabilities.
    """
    if protected is None or (isinstance(protected, list | tuple) and not protected):
        return []
    is_several = isinstance(protected, list) and len(protected) != len(context.reference)
    if is_name_list(context, protected):
        is_several = not holds_probabilities(context, protected, "protected")
    memberships = [
        resolve_membership(context, by, "protected", bins_numbers=True)
        for by in (protected if is_several else [protected])
    ]
    for membership in memberships:
        if membership.is_identifier:
            raise ValueError(
                f"`protected` ({membership.label}) identifies rows or customers, whose values stay "
                "out of a report. Pass a coarser column, or use group_gap."
            )
    return memberships


def measure_attribute(
    source: ReportSource, membership: Membership, decision: Decision | None
) -> ProtectedAttribute:
    """Return the attribute's figures, without any group or rate of very few rows."""
    context, output = source.context.get_deployed(), find_main_output(source)
    membership = replace(membership, column_indices=tuple(find_group_columns(context, membership)))
    inputs = _measure_inputs(source, membership.column_indices)
    row_counts = membership.create_groups(context.weights).count_rows()
    is_shown = (row_counts >= MIN_GROUP_ROWS) | membership.has_probabilities
    comparison = None
    if is_shown.sum() >= 2:
        shown = membership if is_shown.all() else membership.select_groups(is_shown)
        comparison = _compare_groups(source, shown, decision, output)
    unit = source.formatter.outputs.format_units("score")[output]
    fields = comparison, int((~is_shown).sum()), membership.has_probabilities, output, unit
    return ProtectedAttribute(format_name(membership.label), inputs, *fields)


def _measure_inputs(source: ReportSource, columns: Sequence[int]) -> list[ProtectedInput]:
    """Return those of `columns` that are known to change some prediction."""
    context, inputs = source.context, list[ProtectedInput]()
    for index in np.intersect1d(context.model.get_used_columns(), np.array(columns, int)).tolist():
        name = context.reference.names[index]
        label = format_name(source.privacy.mask_label(name, get_column_label(context, index)))
        entry = ProtectedInput(label)
        if len(inputs) < MAX_SEARCHED_INPUTS and len(context.model.outputs) == 1:
            column, bounds = context.reference.get_column(index), None
            # Over an open range, the change that a slope can make has no maximum.
            if column.kind == "number" and np.isfinite(column.values).all():
                bounds = {name: (column.values.min(), column.values.max())}
            largest = find_largest_change(context, name, None, bounds, None, None).largest
            figures = largest.value, largest.bound, largest.is_exact, bounds is not None
            entry = ProtectedInput(label, *figures, source.formatter.outputs.format_unit("score"))
        if entry.largest_change or affects_predictions(context, index):
            inputs.append(entry)
    return inputs


def _compare_groups(
    source: ReportSource, membership: Membership, decision: Decision | None, output: int
) -> Comparison:
    context, membership = _select_judged_rows(source, membership)
    groups = membership.create_groups(context.weights)
    declines = (
        None if decision is None else decision.classify_rows(context.reference)[0].astype(float)
    )
    baseline = select_baseline(membership, groups, declines)
    max_rows = max(source.analysis.explained.max_rows, DEFAULT_MIN_GROUP_DRAWS * len(groups))
    result = compare_groups(context, membership, decision, baseline, max_rows)
    others = [code for code in rank_descending(result.shares).tolist() if code != baseline]
    impact = result.get_impact_rates()
    # The focus is the group that certainly loses the most approvals, or else the largest.
    losses = (
        np.zeros(len(groups)) if impact is None else result.shares * np.fmax(1 - impact.high, 0)
    )
    focus = min(others, key=lambda code: (membership.is_missing[code], -losses[code]))
    values = expand_output_axis(result.values, result.outputs)[focus, :, output]
    stderr = result.stderr
    stderr = (
        None if stderr is None else expand_output_axis(stderr, result.outputs)[focus, :, output]
    )
    order = [j for j in rank_descending(np.abs(values)).tolist() if values[j]]
    named = [j for j in order if source.privacy.contributes[j]][:MAX_CONTRIBUTIONS]
    contributions = [
        Contribution(
            source.get_feature(j).label,
            float(values[j]),
            None if stderr is None else float(stderr[j]),
            bool(result.proxy_mask[focus, j]) or (None if result.has_probabilities else False),
        )
        for j in named
    ]
    weighted = result.weighted_impact_ratio
    if weighted is not None:
        weighted = np.where(result.rows >= MIN_GROUP_ROWS, weighted, np.nan)
    return Comparison(
        names=[format_name(format_value(name)) for name in result.groups],
        baseline=baseline,
        focus=focus,
        row_counts=result.rows.tolist(),
        gaps=expand_output_axis(result.gap, result.outputs)[:, output],
        rates=_filter_rates(result, output),
        weighted_impact_ratio=weighted,
        judged_sample=result.judged_sample,
        contributions=contributions,
        other_contributions=values[[j for j in order if j not in named]],
        proxies=[
            source.get_feature(j).label
            for j in result.rank_proxies()
            if source.privacy.contributes[j]
        ],
    )


def _select_judged_rows(source: ReportSource, membership: Membership) -> tuple[Context, Membership]:
    """Return the context and the membership, without holdout rows that repeat `data`."""
    try:
        review = review_holdout(source.context)
    except ValueError:  # the holdout's outcomes are unusable, or some are missing
        return source.context, membership
    if review.row_indices is not None:
        membership = membership.select_holdout_rows(review.row_indices)
    return review.context, membership


def _filter_rates(result: GroupGap, output: int) -> dict[str, Rates]:
    """Return the measured rates of `output`, with NaN for those of very few rows."""
    zeros = np.zeros_like(result.rows)
    judged = zeros if result.judged_rows is None else result.judged_rows
    adverse = zeros if result.adverse_rows is None else result.adverse_rows
    candidates = {
        "declined": (result.declined, result.rows),
        "adverse_impact_ratio": (result.get_impact_rates(), result.rows),
        "false_declines": (result.false_declines, judged - adverse),
        "false_approvals": (result.false_approvals, adverse),
        "calibration_error": (result.calibration_error, judged),
        "predictability": (result.predictability, result.rows),
    }

    def mask_rates(rates: Rates, is_shown: Bools) -> Rates:
        stacked = np.array(astuple(rates))
        stacked = stacked[..., output] if stacked.ndim > 2 else stacked
        return Rates(*np.where(is_shown, stacked, np.nan))

    return {
        name: mask_rates(rates, row_counts >= MIN_GROUP_ROWS)
        for name, (rates, row_counts) in candidates.items()
        if rates is not None
    }


def convert_attribute(attribute: ProtectedAttribute) -> dict[str, Any]:
    """Return the attribute's entry in the report's JSON."""
    record = {
        "label": attribute.label,
        "inputs": [entry._asdict() for entry in attribute.inputs],
        "has_probabilities": attribute.has_probabilities,
        "withheld_group_count": attribute.withheld_count,
        "output": attribute.output,
        "unit": attribute.unit,
    }
    if (comparison := attribute.comparison) is None:
        return record | {"comparison": None}
    return record | {
        "comparison": {
            "baseline": comparison.names[comparison.baseline],
            "judged_sample": comparison.judged_sample,
            "groups": comparison.to_frame().to_dict("records"),
            "proxies": comparison.proxies,
            "proxy_note": HIDDEN_PROXY_NOTE if attribute.has_probabilities else None,
            "decomposed_group": comparison.names[comparison.focus],
            "contributions": [entry._asdict() for entry in comparison.contributions],
            "other_contribution": comparison.other_contributions.sum(),
        }
    }
