"""Moves of single rows against an expected direction, on the response scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Thresholds
from whyso.audit.checks.direction.responses import OrderedResponse, sort_grid
from whyso.data.arrays import Floats, Ints
from whyso.data.table import Column, Table
from whyso.diagnostics.proofs.monotonicity_result import ColumnMonotonicity
from whyso.methods.effects.axes import GridAxis, create_axis
from whyso.models.building import validate_rows
from whyso.models.cells.curves import locate_largest_drop, measure_drops
from whyso.models.context import Context
from whyso.stats.monotone_segments import MonotoneSegment

MIN_MOVE_STD = 1e-4  # for libraries that predict in single precision
GRID_POINTS = 32  # for a model that has no proof, whose own grid has a point between all its splits


class Counterexample(NamedTuple):
    """One row's curve, and its largest move against the expectation."""

    response: OrderedResponse
    segment: MonotoneSegment
    row_index: int | None  # among the tested rows; None for an input that the search constructed

    @property
    def size(self) -> float:
        return abs(self.segment.change)


@dataclass(frozen=True)
class RowViolations:
    """Each tested row's largest move against the expectation, as the column rises.

    Sizes and curves are in standard deviations of the predictions.
    """

    sizes: Floats
    weights: Floats
    grid: Column  # ascending
    mean_curve: Floats
    mean_range: float  # of a row's curve
    tolerance: float
    max_fraction: float  # of the rows, whose violation may exceed `tolerance`
    worst_row: Counterexample
    worst_input: Counterexample  # the larger of that and the proof's worst case

    @property
    def fraction(self) -> float:
        """The weighted fraction of rows whose violation exceeds `tolerance`."""
        return round(float(self.weights @ (self.sizes > self.tolerance)), 12)


def measure_violations(
    analysis: Analysis,
    response: OrderedResponse,
    direction: str,
    proof: ColumnMonotonicity | None,
    thresholds: Thresholds,
) -> RowViolations:
    """Return the violations of the sampled rows, and of the worst case that `proof` found."""
    context, index = analysis.sampled.context, response.column_index
    worst_case = None
    if proof is not None and proof.worst_case is not None:
        worst_case = validate_rows(proof.worst_case, context)
    if proof is None or len(proof.grid.values) < 2:
        axis = create_axis(context, index, None, GRID_POINTS)
    else:
        grid = proof.grid
        if worst_case is not None and grid.kind == "number":  # a long grid is a subsample
            ends = worst_case.get_column(index).values
            grid = replace(grid, values=np.union1d(grid.values, ends))
        values = list(map(grid.get_value, range(len(grid.values))))
        axis = create_axis(analysis.context, index, values, GRID_POINTS)
    order, sign = sort_grid(axis.grid), 1.0 if direction == "up" else -1.0
    response = replace(response, points=list(map(axis.grid.points.get_value, order.tolist())))

    # The proof's grid also has numbers that no row of an integer column can hold.
    all_points = row_points = np.arange(len(order))
    if context.reference.get_dtype(index).kind in "iu" and proof is not None:
        is_whole = axis.grid.points.values[order] % 1 == 0
        row_points = all_points[is_whole] if is_whole.any() else all_points[:1]

    def scan_rows(
        rows: Table, has_weight: Floats, points: Ints
    ) -> tuple[Floats, Floats, Counterexample]:
        curves = _predict_curves(context, rows, index, axis) / response.std
        signed = sign * curves[:, points]
        sizes = measure_drops(signed).max(axis=1)
        sizes[(sizes < MIN_MOVE_STD) | (has_weight == 0)] = 0.0
        row = int(sizes.argmax())
        start, end = points[locate_largest_drop(signed[row])].tolist()
        segment = MonotoneSegment(start, end, -sign * float(sizes[row]), 0.0)
        curve = replace(response, values=curves[row], stderr=0 * curves[row])
        return curves, sizes, Counterexample(curve, segment, row)

    weights = context.weights
    curves, sizes, worst_row = scan_rows(context.reference, weights, row_points)
    worst_input = worst_row
    if worst_case is not None:
        counterexample = scan_rows(worst_case, np.ones(2), all_points)[2]
        if counterexample.size > worst_row.size + MIN_MOVE_STD:
            worst_input = counterexample._replace(row_index=None)

    mean_range = float(weights @ np.ptp(curves, axis=1))
    tolerance = min(max(mean_range / 2, thresholds["min_violation"]), thresholds["row_violation"])
    limits = [
        (tolerance, thresholds["max_row_fraction"]),
        (2 * tolerance, thresholds["max_severe_row_fraction"]),
    ]
    limit = next((each for each in limits if weights @ (sizes > each[0]) > each[1]), limits[0])
    grid = replace(axis.grid.points, values=axis.grid.points.values[order])
    return RowViolations(
        sizes, weights, grid, weights @ curves, mean_range, *limit, worst_row, worst_input
    )


def _predict_curves(context: Context, rows: Table, column_index: int, axis: GridAxis) -> Floats:
    """Return each row's response at each ordered point of `axis` (rows × points)."""
    order = sort_grid(axis.grid)
    curves = np.empty((len(rows), len(order)))
    grid = context.get_perturbation_predictor(axis.replacement_rows.take(order))
    batches = context.get_perturbation_predictor(rows).iter_grid_predictions
    for indices, predictions in batches([column_index], grid, "response"):
        curves[indices] = predictions[..., 0]
    return curves
