"""Individual conditional expectation (ICE) curves, and their mean, the partial dependence."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from whyso.data.table import Table
from whyso.methods.effects import options
from whyso.methods.effects.axes import GridAxis, create_axis, create_grid_rows
from whyso.methods.effects.result import Curve, Curves, Ice, Surface
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.selection import check_scale, find_column
from whyso.runtime.progress import Progress

CURVE_POINTS, SURFACE_POINTS = 50, 20
MAX_ICE_BYTES = 4 * 2**30


def compute_partial_dependence(
    context: Context, feature: Any, grid: Any, scale: Scale
) -> Curve | Surface | Curves:
    """Return the partial dependence on one column, on a pair, or on each if `feature` is None."""
    check_scale(scale)

    def compute_effect(axes: list[GridAxis], advance: Callable[[float], None]) -> Curve | Surface:
        predictor = context.get_perturbation_predictor(context.reference)
        grid_rows = context.get_perturbation_predictor(create_grid_rows(axes))
        columns = [axis.column_index for axis in axes]
        means = predictor.average_grid_predictions(
            columns, grid_rows, context.weights, scale, advance
        )
        values = means.reshape(*(len(axis.grid) for axis in axes), -1)
        return options.create_effect(context, "pdp", axes, scale, values)

    sizes = CURVE_POINTS, SURFACE_POINTS
    return options.map_effects(context, feature, grid, sizes, "Partial dependence", compute_effect)


def compute_ice(
    context: Context,
    feature: Hashable,
    rows: Table,
    grid: Any,
    scale: Scale,
    centred: bool,
    *,
    is_reference: bool = False,
) -> Ice:
    """Return each row's prediction at each grid value of `feature`.

    `is_reference` states that `rows` are the context's reference, whose weights the mean then uses.
    """
    check_scale(scale)
    axis = create_axis(context, find_column(context, feature), grid, CURVE_POINTS)
    shape = len(rows), len(axis.grid), len(context.model.outputs)
    if (byte_count := 8 * math.prod(shape)) > MAX_ICE_BYTES:
        raise ValueError(
            f"{shape[0]:,} curves of {shape[1]:,} points need {byte_count / 2**30:,.1f} GB, and "
            f"the limit is {MAX_ICE_BYTES // 2**30} GB. Pass fewer `rows`, or a smaller `grid`."
        )
    values, first_point = np.empty(shape), axis.grid.get_sort_order()[:1]
    batches = context.get_perturbation_predictor(rows).iter_grid_predictions(
        [axis.column_index], context.get_perturbation_predictor(axis.replacement_rows), scale
    )
    with Progress("Individual curves", len(rows)) as progress:
        for row_indices, curves in batches:
            values[row_indices] = curves - curves[:, first_point] if centred else curves
            progress.advance(len(curves))
    weights = context.weights if is_reference else np.full(len(rows), 1 / len(rows))
    fields = options.get_effect_fields(context, "ice", [axis], scale, values)
    return Ice(index=rows.index, weights=weights, centred=bool(centred), **fields)
