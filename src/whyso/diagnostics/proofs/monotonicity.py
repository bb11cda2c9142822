"""`Explainer.verify_monotonicity`: scan real rows, search all inputs, and confirm on the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Column
from whyso.diagnostics.proofs.arguments import resolve_bounds, resolve_expectations
from whyso.diagnostics.proofs.grids import create_grid, create_rise, predict_grid
from whyso.diagnostics.proofs.monotonicity_result import ColumnMonotonicity, Monotonicity, Status
from whyso.diagnostics.proofs.scope import (
    EXTREME_MAGNITUDE,
    Scope,
    create_scope,
    ignore_probe_warnings,
)
from whyso.models.cells.curves import find_first_largest, locate_largest_drop, measure_drops
from whyso.models.cells.domains import MAX_MAGNITUDE, Domain, Rise
from whyso.models.cells.edits import Edit
from whyso.models.cells.prover import Evidence, Prover, merge_evidence
from whyso.models.context import Context
from whyso.results.selection import get_column_label
from whyso.runtime.progress import Progress

PLOT_ROW_COUNT = 100  # are scanned for the plot of a column that needs no search


class _Violation(NamedTuple):
    size: float
    pair: Edit
    scores: Floats


class _Scan(NamedTuple):
    decreases: Floats  # each row's largest
    mean_scores: Floats
    worst_pair: Edit | None


class _Search(NamedTuple):
    rise: Rise
    grid: Column
    scan: _Scan
    evidence: Evidence
    real_pair: Edit | None  # the counterexample, if a reference row has one

    @property
    def pairs(self) -> list[Edit]:
        return [*filter(None, [self.real_pair, self.scan.worst_pair]), *self.evidence.pairs]


@ignore_probe_warnings()
def verify_monotonicity(
    context: Context, expect: Any, bounds: Any, max_rows: int | None, budget: int | None
) -> Monotonicity:
    """Return the result for each column in `expect`. See `Explainer.verify_monotonicity`."""
    directions, domains = resolve_expectations(context, expect), resolve_bounds(context, bounds)
    if not directions:
        raise ValueError('`expect` is empty. Name some columns, as in {"int_rate": "up"}.')
    if directions.keys() & set(context.declaration.offset_columns):
        context = context.get_deployed()  # a model per unit of exposure ignores that column
    rises = []
    for index, direction in directions.items():
        rise, domains[index] = create_rise(context, index, domains.get(index, Domain()))
        rises.append(rise._replace(sign=1.0 if direction == "up" else -1.0))
    scope, searches = create_scope(context, domains, max_rows, budget), []
    with Progress("Verifying monotonicity", len(rises)) as progress:
        for search in context.map_parallel(lambda rise: _search_column(scope, rise), rises):
            searches.append(search)
            progress.advance(1)
    scored = iter(scope.score_edits([pair for search in searches for pair in search.pairs]))
    results = []
    for search in searches:
        confirmed = [_confirm_pair(scope, search.rise, pair, next(scored)) for pair in search.pairs]
        results.append(_create_result(scope, search, list(filter(None, confirmed))))
    return Monotonicity(tuple(results), is_bounded=bool(bounds))


def _search_column(scope: Scope, rise: Rise) -> _Search:
    provers = [Prover(cells, rise) for cells in scope.cell_models]
    grid = create_grid(scope, rise, provers[0].tested_values)
    if all(prover.are_parts_monotone for prover in provers):
        scan = _scan_rows(scope, rise, grid, PLOT_ROW_COUNT)
        return _Search(rise, grid, scan, Evidence(0.0), scan.worst_pair)
    scan = _scan_rows(scope, rise, grid, len(scope.row_indices))
    evidence = [prover.search(scan.worst_pair is not None, scope.max_work) for prover in provers]
    real_pair = scan.worst_pair and _select_real_pair(scope, rise, grid, scan.worst_pair)
    return _Search(rise, grid, scan, merge_evidence(evidence), real_pair)


def _select_real_pair(scope: Scope, rise: Rise, grid: Column, worst: Edit) -> Edit:
    """Return `worst`, or where a link is flat for that pair, the worst pair by response."""
    model = scope.context.model
    if scope.scale == "response" or model.outputs.has_identity_link:
        return worst
    if np.ptp(model.predict(scope.cells.finder.create_rows(worst), "response")):
        return worst
    by_response = _scan_rows(replace(scope, scale="response"), rise, grid, len(scope.row_indices))
    return by_response.worst_pair or worst


def _scan_rows(scope: Scope, rise: Rise, grid: Column, max_rows: int) -> _Scan:
    """Return each of the first `max_rows` rows' largest decrease along the grid."""
    weights, worst = scope.weights[:max_rows], None
    decreases, means = np.zeros(len(weights)), np.zeros(len(grid.values))
    if not len(weights) or len(grid.values) < 2:
        return _Scan(decreases, means + np.nan, None)
    rows = scope.rows.slice_rows(slice(0, len(weights)))
    for indices, scores in predict_grid(scope, rows, rise, grid):
        means += np.einsum("r,rg->g", weights[indices], scores) / weights.sum()
        signed = rise.sign * scores
        sizes = measure_drops(signed).max(axis=1)
        sizes[sizes <= scope.compute_tolerance(scores)] = 0
        if find_first_largest(np.array([decreases.max(), sizes.max()])):
            row = find_first_largest(sizes)
            values = grid.values[locate_largest_drop(signed[row])]
            worst = Edit(
                int(scope.row_indices[:max_rows][indices][row]), {rise.column_index: values}
            )
        decreases[indices] = sizes
    return _Scan(decreases, means, worst)


def _confirm_pair(
    scope: Scope, rise: Rise, pair: Edit, scores: tuple[Floats, Floats] | None
) -> _Violation | None:
    """Return the violation if the user's own model shows it too, and else None."""
    if scores is None:
        return None
    converted, native = (rise.sign * values for values in scores)
    size = float(converted[0] - converted[1])
    is_confirmed = size > scope.compute_tolerance(converted) and native[0] > native[1]
    return _Violation(size, pair, scores[1]) if is_confirmed else None


def _get_tested_range(scope: Scope, rise: Rise) -> tuple[float, float]:
    domain = scope.cell_models[-1].finder.domains[rise.column_index]
    ends = [domain.low, domain.high] if domain.values is None else domain.values
    low = max(rise.low, float(np.min(ends, initial=MAX_MAGNITUDE)))
    high = min(rise.high, float(np.max(ends, initial=-MAX_MAGNITUDE)))
    return low if low > -MAX_MAGNITUDE else -np.inf, high if high < MAX_MAGNITUDE else np.inf


def _create_result(
    scope: Scope, search: _Search, violations: Sequence[_Violation]
) -> ColumnMonotonicity:
    rise, grid, scan, (bound, unproved_reason, _), real_pair = search
    context, index = scope.context, rise.column_index
    real = next((v for v in violations if v.pair is real_pair), None)
    # An open range makes a wrong slope's violation arbitrarily large, which says nothing.
    violations = [v for v in violations if v.size < EXTREME_MAGNITUDE] or violations
    largest = max(violations, key=lambda violation: violation.size, default=None)
    status: Status = "violated" if violations else "undecided" if bound else "proved"
    max_violation, shown = largest.size if largest else 0.0, real or largest
    row_scores, pair = None, None
    if shown is not None:
        rows = scope.cells.finder.create_rows(shown.pair).take(slice(0, 1))
        row_scores = next(predict_grid(scope, rows, rise, grid))[1][0]
        pair = replace(grid, values=shown.pair.values[index])
    reason = unproved_reason or "the search found no violation, and could not rule one out"
    return ColumnMonotonicity(
        feature=context.reference.names[index],
        label=get_column_label(context, index),
        direction="up" if rise.sign > 0 else "down",
        status=status,
        reason=reason if status == "undecided" else None,
        unit=context.model.outputs.format_unit(scope.scale),
        tested_range=_get_tested_range(scope, rise) if grid.kind == "number" else None,
        max_violation=max_violation,
        violation_bound=max(scope.limit_bound(bound), max_violation),
        violation_share=float(scope.weights[: len(scan.decreases)] @ (scan.decreases > 0))
        if real
        else 0.0,
        row_count=len(scope.row_indices),
        counterexample=shown and scope.to_frame(shown.pair),
        counterexample_scores=shown and shown.scores,
        is_real_row=real is not None,
        worst_case=largest and scope.to_frame(largest.pair),
        grid=grid,
        mean_scores=scan.mean_scores,
        row_scores=row_scores,
        pair=pair,
    )
