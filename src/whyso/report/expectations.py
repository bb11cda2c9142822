"""The results of `expect` for the page, after the privacy filter."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyso.audit.checks.direction.expectations import (
    ExpectationResult,
    evaluate_expectations,
    get_repair,
)
from whyso.audit.checks.direction.repair import Repair
from whyso.audit.finding import Status
from whyso.audit.parameters import DataValue, map_parameters
from whyso.data.arrays import Floats
from whyso.data.identifiers import MIN_GROUP_ROWS
from whyso.data.table import Column
from whyso.report.effects import RARE_FRACTION
from whyso.report.source import ReportSource
from whyso.results.selection import get_column_label


class CounterexampleCurves(NamedTuple):
    grid: Column
    mean: Floats
    row: Floats
    pair: list[int]  # the indices in `grid` between which the row moves the wrong way


class ShownCounterexample(NamedTuple):
    """One row's move against the expectation. None of its other values is included."""

    start: str
    end: str
    change: float
    is_real_row: bool
    curves: CounterexampleCurves | None  # None if the page has no cases, or an end is private


class Expectation(NamedTuple):
    label: str | None  # None for an unused column
    direction: str
    status: Status
    code: str  # of its finding
    proof: str
    row_fraction: float | None  # that goes against `direction`
    max_row_change: float | None  # against `direction`, in any single row
    counterexample: ShownCounterexample | None


def summarize_expectations(source: ReportSource, has_cases: bool) -> list[Expectation]:
    """Return each direction in `expect` with its result."""
    expectations = []
    for result in evaluate_expectations(source.analysis, source.plan.direction_thresholds):
        index, finding = result.column_index, result.finding
        name, label = source.context.reference.names[index], get_column_label(source.context, index)
        public_label = source.privacy.find_public_label(name, label)
        is_shown = public_label is not None and not source.privacy.is_identifier(index)
        expectations.append(
            Expectation(
                public_label,
                result.direction,
                finding.status,
                finding.code,
                result.proof,
                finding.details.get("row_fraction"),
                finding.details.get("largest_move"),
                _show_counterexample(source, result, has_cases) if is_shown else None,
            )
        )
    return expectations


def summarize_repair(source: ReportSource) -> Repair | None:
    """Return the repair of the broken expectations, with any library's error redacted."""
    repair = get_repair(source.analysis, source.plan.direction_thresholds)
    return repair and repair._replace(
        description=map_parameters(source.privacy.redact_parameter, repair.description)
    )


def _show_counterexample(
    source: ReportSource, result: ExpectationResult, has_cases: bool
) -> ShownCounterexample | None:
    if result.counterexample is None or result.violations is None:
        return None
    response, segment, row_index = result.counterexample
    pair = [segment.start, segment.end]
    ends = [source.privacy.redact_parameter(response.quote_point(source.context, k)) for k in pair]
    curves = None
    if has_cases and all(isinstance(end, DataValue) for end in ends):
        grid = result.violations.grid
        kept = np.union1d(_find_public_points(source, result.column_index, grid), pair)
        curves = CounterexampleCurves(
            replace(grid, values=grid.values[kept]),
            result.violations.mean_curve[kept] * response.std,
            response.values[kept] * response.std,
            np.searchsorted(kept, pair).tolist(),
        )
    change = segment.change * response.std
    return ShownCounterexample(ends[0].text, ends[1].text, change, row_index is not None, curves)


def _find_public_points(source: ReportSource, column_index: int, grid: Column) -> np.ndarray:
    """Return the indices of the points that have enough rows at or beyond them, on both sides."""
    if grid.kind == "category":
        return np.arange(len(grid.values))
    values = source.context.reference.get_column(column_index).values
    values = np.sort(values[source.analysis.get_valid_mask(column_index)])
    below = np.searchsorted(values, grid.values, "right")
    above = len(values) - np.searchsorted(values, grid.values, "left")
    min_count = max(MIN_GROUP_ROWS, RARE_FRACTION * len(values))
    return np.flatnonzero(np.minimum(below, above) >= min_count)
