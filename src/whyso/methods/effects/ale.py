"""Accumulated local effects (Apley and Zhu, 2020), with standard errors from a jackknife over rows.

The first axis of the arrays here indexes jackknife replicates: all rows, and then all but each
fold in turn. Every stage runs on each replicate, so the errors cover accumulation and centring too.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints, sum_by_group
from whyso.methods.effects import options
from whyso.methods.effects.axes import GridAxis, create_grid_rows
from whyso.methods.effects.result import Curve, Curves, Surface
from whyso.methods.effects.steps import Membership, StepGraph, create_steps, order_levels
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.reference_context import CacheKey
from whyso.results.selection import check_scale
from whyso.runtime.threads import split_range
from whyso.text.format import format_list

CURVE_EDGES, SURFACE_EDGES = 21, 11
FOLD_COUNT = 100
_BATCH_SIZE = 2**17


def compute_ale(
    context: Context, feature: Any, grid: Any, scale: Scale
) -> Curve | Surface | Curves:
    """Return the ALE of one column, of a pair, or of each column if `feature` is None."""
    check_scale(scale)

    def compute_effect(axes: list[GridAxis], advance: Callable[[float], None]) -> Curve | Surface:
        axes = [axis if axis.grid.is_ordered else order_levels(context, axis) for axis in axes]
        graphs = [create_steps(context, axis) for axis in axes]
        step_rows, point_rows = graphs[0].step_rows, graphs[0].point_rows
        if len(axes) == 2:
            step_rows = step_rows.join_cells(graphs[1].step_rows)
            point_rows = point_rows.join_cells(graphs[1].point_rows)
        if not len(point_rows.rows) or (step_rows.size and not len(step_rows.rows)):
            raise ValueError(
                "No row of `data` lies on the `grid` of "
                f"{format_list(a.grid.feature for a in axes)}, and local effects need some. Pass "
                "values that span the data."
            )
        changes = _compute_mean_changes(context, axes, graphs, step_rows, scale, advance)
        if len(axes) == 1:
            effects = graphs[0].paths @ changes
        else:
            # An empty cell copies its neighbour, since predicting there would extrapolate.
            flat = changes.reshape(len(changes), step_rows.size, changes.shape[-1])
            changes = flat[:, step_rows.find_nearest_nonempty()].reshape(changes.shape)
            effects = _accumulate_interaction(context, changes, *graphs)
        effects -= _compute_mean(context, effects, point_rows, tuple(range(1, effects.ndim - 1)))
        # A single row gives no estimate of the variance, so its error is NaN.
        stderr = np.sqrt((len(effects) - 2 or np.nan) * effects[1:].var(axis=0))
        return options.create_effect(context, "ale", axes, scale, effects[0], stderr)

    sizes = CURVE_EDGES, SURFACE_EDGES
    return options.map_effects(context, feature, grid, sizes, "Local effects", compute_effect)


def _compute_mean_changes(
    context: Context,
    axes: list[GridAxis],
    graphs: list[StepGraph],
    step_rows: Membership,
    scale: Scale,
    advance: Callable[[float], None],
) -> Floats:
    """Return the mean difference over each step, or second difference over each pair of steps.

    The shape is replicates × steps (× steps) × outputs.
    """
    predictor = context.get_perturbation_predictor(context.reference)
    grid_rows = context.get_perturbation_predictor(create_grid_rows(axes))
    columns, shape = [axis.column_index for axis in axes], [len(axis.grid) for axis in axes]
    # A finite difference adds or subtracts the prediction at each corner of a step.
    sides = list(product((0, 1), repeat=len(axes)))
    signs = np.array([(-1.0) ** side.count(0) for side in sides])
    ends = ([graph.ends[end] for graph, end in zip(graphs, side, strict=True)] for side in sides)
    corners = np.array([np.ravel_multi_index(np.ix_(*end), shape).ravel() for end in ends])
    # Each row visits its corners from the nearer end of its step, so a cell has two routes.
    routes = np.stack([corners, corners[::-1]], axis=-1).reshape(len(corners), -1)
    route_signs = np.tile([1.0, signs[0]], step_rows.size)
    first_ends = np.unravel_index(corners[0], shape)[0]

    def sum_changes(batch: slice) -> Floats:
        cells, rows = step_rows.cells[batch], step_rows.rows[batch]
        route_ids = 2 * cells + (axes[0].nearest_points[rows] != first_ends[cells])
        order = np.argsort(route_ids.astype(np.min_scalar_type(routes.shape[1])), kind="stable")
        cells, rows, route_ids = cells[order], rows[order], route_ids[order]
        points = routes.take(route_ids, axis=1)
        predictions = predictor.predict_steps(columns, rows, grid_rows, points, scale)
        changes = np.einsum("c,crk->kr", signs, predictions) * route_signs[route_ids]
        by_output = (Membership(step_rows.shape, cells, rows, change) for change in changes)
        return np.stack([_sum_cells(context, members) for members in by_output], axis=-1)

    sums = np.zeros((1 + _get_folds(context)[1], *step_rows.shape, len(context.model.outputs)))
    batches = split_range(len(step_rows.rows), _BATCH_SIZE)
    for batch, batch_sums in zip(batches, context.map_parallel(sum_changes, batches), strict=True):
        sums += batch_sums
        advance((batch.stop - batch.start) / len(step_rows.rows))
    # A step whose rows are all in one fold is 0 without that fold, so all of it counts as error.
    return _divide_by_weights(sums, _sum_cells(context, step_rows)[..., np.newaxis])


def _accumulate_interaction(
    context: Context, changes: Floats, first: StepGraph, second: StepGraph
) -> Floats:
    """Return the second differences accumulated along both columns, minus both main effects."""
    along_first = np.einsum("ps,fstk->fptk", first.paths, changes, optimize=True)
    along_second = second.paths @ changes
    first_rows = first.step_rows.join_cells(second.point_rows)
    second_rows = first.point_rows.join_cells(second.step_rows)
    along_second -= _compute_mean(context, along_second, first_rows, (2,))
    second_changes = _compute_mean(context, along_first, second_rows, (1,))
    along_both = np.einsum("ps,fsqk->fpqk", first.paths, along_second, optimize=True)
    return np.asarray(along_both - second.paths @ second_changes)


def _get_folds(context: Context) -> tuple[Ints, int]:
    """Return each reference row's jackknife fold, and the number of folds."""

    def assign_folds() -> tuple[Ints, int]:
        rows = context.create_rng("folds").permutation(np.flatnonzero(context.weights))
        folds = np.zeros(len(context.weights), np.intp)
        folds[rows] = np.arange(len(rows)) % FOLD_COUNT
        return folds, min(FOLD_COUNT, len(rows))

    return context.get_cached(CacheKey("jackknife folds"), assign_folds)


def _sum_cells(context: Context, members: Membership) -> Floats:
    """Return the weighted sum of `members.values` in each cell (replicates × `members.shape`)."""
    folds, fold_count = _get_folds(context)
    cells = folds[members.rows] * members.size + members.cells
    weighted_values = context.weights[members.rows] * members.values
    sums = sum_by_group(cells, weighted_values, fold_count * members.size)
    sums = sums.reshape(fold_count, *members.shape)
    total = sums.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - sums], dtype=np.float64)


def _compute_mean(
    context: Context, values: Floats, members: Membership, axes: tuple[int, ...]
) -> Floats:
    """Return the mean of `values` over `axes`, which are kept, weighted by each cell's rows."""
    weights = _sum_cells(context, members)[..., np.newaxis]
    sums = (values * weights).sum(axes, keepdims=True)
    return _divide_by_weights(sums, weights.sum(axes, keepdims=True))


def _divide_by_weights(sums: Floats, weights: Floats) -> Floats:
    return np.asarray(np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 0))
