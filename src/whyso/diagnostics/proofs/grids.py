"""The values through which one column is moved, and real rows' scores at those values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.special_values import mask_codes
from whyso.data.table import Column, Table
from whyso.diagnostics.proofs.scope import EXTREME_MAGNITUDE, Scope
from whyso.methods.special_values import find_special_values
from whyso.models.cells.domains import MAX_MAGNITUDE, Domain, Rise
from whyso.models.cells.edits import Edit
from whyso.models.context import Context
from whyso.stats.sampling import select_spaced_indices

MAX_GRID_POINTS, MAX_SAMPLED_POINTS = 512, 64


def create_rise(context: Context, index: int, domain: Domain) -> tuple[Rise, Domain]:
    """Return the tested range, which ends at the regular values where a code lies beyond them."""
    column, low, high = context.reference.get_column(index), domain.low, domain.high
    codes = find_special_values(context, index) if column.kind == "number" else {}
    regular = mask_codes(column, codes)
    if codes and len(values := regular.values[~regular.missing_mask]):
        first, last = float(values.min()), float(values.max())
        low = first if low <= min(codes) < first <= high else low
        high = last if high >= max(codes) > last >= low else high
    rise = Rise(index, 1.0, low, high, tuple(codes))
    ends = [end for end in (low, high) if abs(end) < MAX_MAGNITUDE]
    return rise, replace(domain, edges=(*codes, *ends) if codes else ())


def create_grid(scope: Scope, rise: Rise, states: Column) -> Column:
    """Return a value of each state, and observed values if the score varies within a state."""
    index, values, finder = rise.column_index, states.values, scope.cells.finder
    if states.kind == "number" and not scope.cells.is_piecewise(index):
        observed = finder.columns[index].values[
            finder.domains[index].contains(finder.columns[index])
        ]
        distinct = np.setdiff1d(
            observed[(observed >= rise.low) & (observed <= rise.high)], rise.excluded
        )
        ends = [end for end in (rise.low, rise.high) if abs(end) < EXTREME_MAGNITUDE]
        ends = ends if finder.domains[index].values is None else []
        sample = distinct[select_spaced_indices(len(distinct), MAX_SAMPLED_POINTS)]
        values = np.unique(np.concatenate([values, sample, np.setdiff1d(ends, rise.excluded)]))
    values = values[select_spaced_indices(len(values), MAX_GRID_POINTS)]
    if any(c.linear or c.opaque_columns for c in scope.cells.components):
        values = values[scope.mask_accepted(index, values)]  # only piecewise parts were asked
    return replace(states, values=values)


def predict_grid(
    scope: Scope, rows: Table, rise: Rise, grid: Column
) -> Iterator[tuple[Any, Floats]]:
    """Yield batches of row indices, each with those rows' scores (rows × grid points)."""
    context, index = scope.context, rise.column_index
    points = scope.cells.finder.create_rows(Edit(0, {index: grid.values}))
    batches = scope.get_predictor(rows).iter_grid_predictions
    for indices, scores in batches(
        [index], context.get_perturbation_predictor(points), scope.scale
    ):
        yield indices, scores[..., 0]
