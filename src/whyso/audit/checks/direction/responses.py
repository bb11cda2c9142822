"""The model's average response along an ordered column, and phrases for its monotone segments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.finding import Finding, Status
from whyso.audit.parameters import DataValue
from whyso.audit.phrases import describe_output, describe_sample, quote_change, quote_column
from whyso.data.arrays import Floats, Ints
from whyso.data.grid import Grid
from whyso.diagnostics.proofs.arguments import is_boolean
from whyso.diagnostics.sensitivity import compute_prediction_std
from whyso.methods.effects.ale import CURVE_EDGES
from whyso.methods.effects.pdp import compute_partial_dependence
from whyso.methods.effects.result import Curve
from whyso.models.context import Context
from whyso.stats.bootstrap import compute_normal_interval
from whyso.stats.monotone_segments import MonotoneSegment, find_monotone_segments
from whyso.text.format import are_years, format_number, format_value

SEGMENT_TEMPLATE = "{response} {verb} by {change} as {feature} goes from {at} to {until}"


@dataclass(frozen=True)
class OrderedResponse:
    """One output's curve along an ordered column."""

    column_index: int
    output_index: int
    points: list[Any]  # the column's values, in ascending order
    values: Floats  # in standard deviations of the predictions, as `stderr` is
    stderr: Floats
    std: float

    def find_segments(self, min_change: float) -> list[MonotoneSegment]:
        """Return the monotone segments, between indices of `points`."""
        indices = np.arange(len(self.points))
        return find_monotone_segments(indices, self.values, min_change, self.stderr)

    def quote_point(self, context: Context, index: int) -> DataValue:
        """Return one of `points`. The column's range decides whether it is formatted as a year."""
        value, ends = self.points[index], [self.points[0], self.points[-1]]
        is_amount = all(isinstance(end, float) for end in ends) and not are_years(ends)
        text = format_number(value, 4) if is_amount else format_value(value)
        return DataValue(text, context.reference.names[self.column_index], value)

    def describe_change(self, context: Context, segment: MonotoneSegment) -> dict[str, Any]:
        """Return the parameters `verb` and `change`."""
        change = quote_change(context, segment.change * self.std, self.output_index)
        return {"verb": "rises" if segment.change > 0 else "falls", "change": change}

    def describe_segment(self, context: Context, segment: MonotoneSegment) -> dict[str, Any]:
        """Return the parameters of `SEGMENT_TEMPLATE`."""
        return {
            "response": describe_output(context, self.output_index),
            **self.describe_change(context, segment),
            "feature": quote_column(context, self.column_index, describes_values=True),
            "at": self.quote_point(context, segment.start),
            "until": self.quote_point(context, segment.end),
        }

    def create_finding(
        self,
        analysis: Analysis,
        status: Status,
        template: str,
        segment: MonotoneSegment,
        details: dict[str, Any],
        **fields: Any,
    ) -> Finding:
        """Return a finding whose figure is the segment's absolute change."""
        context, size = analysis.context, abs(segment.change)
        subject = "move against expectation" if "expected" in details else "reversal"
        return Finding(
            status,
            template,
            (context.reference.names[self.column_index],),
            describe_measure(analysis, subject),
            size,
            compute_normal_interval(size, segment.stderr) if segment.stderr else None,
            details={**details, "output": context.model.outputs.names[self.output_index]},
            **fields,
        )


def describe_measure(analysis: Analysis, subject: str) -> str:
    return f"{subject}, in standard deviations of the predictions, {describe_sample(analysis)}"


def sort_grid(grid: Grid) -> Ints:
    """Return the indices of the points that have a rank in the column's order, from the lowest."""
    points = grid.points
    indices = np.flatnonzero(~points.missing_mask)
    keys = points.values[indices]
    if points.kind == "category" and is_boolean(points):
        keys = np.array(points.levels)[keys]
    return indices[np.argsort(keys)]


def measure_responses(sampled: Analysis, column_index: int) -> list[OrderedResponse]:
    """Return each output's local effects; none if the column has under two values."""
    context = sampled.context
    column = context.reference.get_column(column_index)
    if len(np.unique(column.values[sampled.get_valid_mask(column_index)])) < 2:
        return []
    curve = sampled.get_ale(column_index)
    if curve.exceeds_probability_range:
        pdp = compute_partial_dependence(context, column.name, CURVE_EDGES, "response")
        curve = cast(Curve, pdp)
    order = sort_grid(curve.grids[0])
    values = curve.expand_outputs(curve.values)[order]
    stderr = 0 * values if curve.exact else curve.expand_outputs(curve.stderr)[order]
    points = [curve.grids[0].points.get_value(index) for index in order.tolist()]
    return [
        OrderedResponse(column_index, k, points, values[:, k] / std, stderr[:, k] / std, float(std))
        for k, std in enumerate(compute_prediction_std(context))
    ]
