"""The lowest and highest possible score, and the largest change that one column can make."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from whyso.data.table import Column
from whyso.diagnostics.proofs.arguments import require_one_output, resolve_bounds
from whyso.diagnostics.proofs.extremes_result import Extreme, LargestChange, PredictionRange
from whyso.diagnostics.proofs.grids import create_grid, create_rise, predict_grid
from whyso.diagnostics.proofs.scope import (
    EXTREME_MAGNITUDE,
    Scope,
    create_scope,
    ignore_probe_warnings,
    list_linear_columns,
)
from whyso.models.cells.curves import find_first_largest
from whyso.models.cells.domains import Domain, Rise
from whyso.models.cells.edits import Edit
from whyso.models.cells.extremes import ComponentMaximum
from whyso.models.cells.prover import DETAIL_FRACTION, Prover, merge_evidence
from whyso.models.context import Context
from whyso.results.selection import find_column, get_column_label

_PURPOSE = "The search is of one output"


@ignore_probe_warnings()
def find_prediction_range(
    context: Context, bounds: Any, max_rows: int | None, budget: int | None
) -> PredictionRange:
    """Return both extremes within `bounds`. See `Explainer.find_prediction_range`."""
    if len(context.model.outputs) > 1:
        require_one_output(context, _PURPOSE)
    domains = dict.fromkeys(list_linear_columns(context), Domain())
    scope = create_scope(context, domains | resolve_bounds(context, bounds), max_rows, budget)
    lowest, highest = (_find_extreme_score(scope, sign) for sign in (-1.0, 1.0))
    outputs = context.model.outputs
    units = outputs.format_unit(scope.scale), outputs.format_unit("response")
    return PredictionRange(lowest, highest, *units, is_bounded=bool(bounds))


def _find_extreme_score(scope: Scope, sign: float) -> Extreme:
    maxima_by_model = [
        [ComponentMaximum(cells, c, sign, scope.max_work) for c in cells.components]
        for cells in scope.cell_models
    ]
    edits = [maximum.edit for maxima in maxima_by_model for maximum in maxima]
    if len(scope.row_indices):
        scores = sign * scope.get_predictor(scope.rows).predict(scope.scale)[:, 0]
        edits.append(Edit(int(scope.row_indices[scores.argmax()]), {}))
    scored = [
        (e, sign * s[0][0]) for e, s in zip(edits, scope.score_edits(edits), strict=True) if s
    ]
    if not scored:
        raise ValueError("The model rejects every row that was tried within `bounds`. Widen them.")
    edits, values = [edit for edit, _ in scored], np.array([value for _, value in scored])
    batches = [scope.cells.finder.create_rows(*batch) for batch in scope.split_edits(edits)]
    gains = [
        np.hstack([sum(maximum.bound_gains(rows) for maximum in maxima) for rows in batches])
        for maxima in maxima_by_model
    ]
    limit = float((values + gains).min(axis=1).max())  # each row gives a bound on each cell model
    is_open = np.abs(values) >= EXTREME_MAGNITUDE  # a slope over an open range has no maximum
    best = int(np.where(is_open & ~is_open.all(), -np.inf, values).argmax())
    bound = sign * (np.inf if is_open.any() else max(limit, values[best]))
    if scope.context.model.outputs.is_probability_on(scope.scale):
        bound = float(np.clip(bound, 0, 1))
    unproved_reason = next(
        filter(None, (m.unproved_reason for maxima in maxima_by_model for m in maxima)), None
    )
    return _create_extreme(scope, edits[best], sign * values[best], bound, unproved_reason)


def _create_extreme(
    scope: Scope, edit: Edit, value: float, bound: float, unproved_reason: str | None
) -> Extreme:
    predictions = scope.context.model.predict(scope.cells.finder.create_rows(edit), "response")
    bound = bound if abs(bound) < EXTREME_MAGNITUDE else bound * np.inf
    return Extreme(
        float(value), float(bound), scope.to_frame(edit), predictions[:, 0], unproved_reason
    )


@ignore_probe_warnings()
def find_largest_change(
    context: Context,
    feature: Hashable,
    step: float | None,
    bounds: Any,
    max_rows: int | None,
    budget: int | None,
) -> LargestChange:
    """Return the largest change of the score. See `Explainer.find_largest_change`."""
    if len(context.model.outputs) > 1:
        require_one_output(context, _PURPOSE)
    index, domains = find_column(context, feature), resolve_bounds(context, bounds)
    if index in context.declaration.offset_columns:
        context = context.get_deployed()
    domain = domains.setdefault(index, Domain())
    rise = Rise(index, 1.0, domain.low, domain.high, includes_missing=True)
    if step is not None:
        step = _validate_step(context.reference.get_column(index), step)
        rise, domains[index] = create_rise(context, index, domain)
        rise = rise._replace(max_step=step)
    scope = create_scope(context, domains, max_rows, budget)
    provers = [
        Prover(cells, rise._replace(sign=sign))
        for cells in scope.cell_models
        for sign in (1.0, -1.0)
    ]
    max_work = scope.max_work / DETAIL_FRACTION / 2
    evidence = merge_evidence([prover.search(True, max_work) for prover in provers])
    edits = [*_scan_changes(scope, rise, provers[0].tested_values), *evidence.pairs]
    value, edit = _select_largest(scope, edits, index)
    bound = max(value, scope.limit_bound(evidence.bound))
    return LargestChange(
        _create_extreme(scope, edit, value, bound, evidence.unproved_reason),
        feature=context.reference.names[index],
        label=get_column_label(context, index),
        step=step,
        unit=context.model.outputs.format_unit(scope.scale),
        response_unit=context.model.outputs.format_unit("response"),
    )


def _validate_step(column: Column, step: Any) -> float:
    if column.kind != "number":
        raise ValueError(f"`step` needs a numeric column, and {column.name!r} is not. Omit it.")
    number = column.to_number(step)
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < np.inf:
        raise ValueError(f"`step` is {step!r}. Pass a positive number.")
    return float(number)


def _scan_changes(scope: Scope, rise: Rise, states: Column) -> list[Edit]:
    """Return the pair with the largest change among the reference rows, if there are any."""
    index, finder = rise.column_index, scope.cells.finder
    grid = create_grid(scope, rise, states)
    if not len(scope.row_indices) or len(grid.values) < 2:
        return []
    is_stepped = np.isfinite(rise.max_step)
    if is_stepped:
        ends = replace(grid, values=np.minimum(grid.values + rise.max_step, rise.high))
        is_allowed = finder.domains[index].contains(ends) & ~np.isin(ends.values, rise.excluded)
        is_allowed[is_allowed] = scope.mask_accepted(index, ends.values[is_allowed])
        points = np.append(grid.values, np.where(is_allowed, ends.values, grid.values))
        grid = replace(grid, values=points)
    largest, pairs = 0.0, []
    for indices, scores in predict_grid(scope, scope.rows, rise, grid):
        if is_stepped:
            starts = np.abs(np.subtract(*np.hsplit(scores, 2))).argmax(axis=1)
            chosen = np.column_stack([starts, starts + len(grid.values) // 2])
        else:
            chosen = np.sort(np.column_stack([scores.argmin(axis=1), scores.argmax(axis=1)]))
        sizes = np.abs(np.diff(np.take_along_axis(scores, chosen, axis=1)))[:, 0]
        if find_first_largest(np.array([largest, sizes.max()])):
            row, largest = find_first_largest(sizes), sizes.max()
            pairs = [Edit(int(scope.row_indices[indices][row]), {index: grid.values[chosen[row]]})]
    return pairs


def _select_largest(scope: Scope, edits: Sequence[Edit], index: int) -> tuple[float, Edit]:
    """Return the largest change and its pair; by default, a row and its copy."""
    base, column = scope.cells.base_row, scope.cells.finder.columns[index]
    current = base.values.get(index, column.values[[base.row_index]])
    candidates = [(0.0, base._replace(values={**base.values, index: current.repeat(2)}))]
    for edit, scores in zip(edits, scope.score_edits(edits), strict=True):
        if scores and (size := float(np.ptp(scores[0]))) < EXTREME_MAGNITUDE:
            candidates.append((size, edit))
    return candidates[find_first_largest(np.array([size for size, _ in candidates]))]
