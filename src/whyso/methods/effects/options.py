"""Dispatch on the user's `feature` and `grid`: one curve, a surface, or every column's curve."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, sum_by_group
from whyso.methods.effects.axes import GridAxis, create_axis
from whyso.methods.effects.result import Curve, Curves, Surface
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import find_column
from whyso.runtime.progress import Progress

MAX_CURVES = 5_000
MAX_PAIR_POINTS = 40_000


def map_effects(
    context: Context,
    feature: Any,
    grid: Any,
    sizes: tuple[int, int],
    title: str,
    compute: Callable[[list[GridAxis], Callable[[float], None]], Curve | Surface],
) -> Curve | Surface | Curves:
    """Return `compute(axes, advance)` for a column or a pair, or for each if `feature` is None.

    `sizes` are the default numbers of points of a curve and of each side of a surface. `compute`
    calls `advance` with each fraction of its work that it completes, which is shown under `title`.
    """
    names = context.reference.names
    if feature is not None:
        if isinstance(feature, list) or (isinstance(feature, tuple) and feature not in names):
            axes = _create_pair_axes(context, feature, grid, sizes[1])
        else:
            axes = [create_axis(context, find_column(context, feature), grid, sizes[0])]
        with Progress(title, 1) as progress:
            return compute(axes, progress.advance)

    if len(names) > MAX_CURVES:
        raise ValueError(
            f"`data` has {len(names):,} columns, and the limit is {MAX_CURVES:,} curves at once. "
            "Pass a `feature`."
        )
    if isinstance(grid, Mapping):
        grids = {find_column(context, name): values for name, values in grid.items()}
    elif grid is None or isinstance(grid, int | np.integer):
        grids = dict.fromkeys(range(len(names)), grid)
    else:
        raise ValueError(
            "Without a `feature`, `grid` is a number of points, or a dict from columns to grids."
        )
    curves: dict[Any, Any] = {}
    with Progress(title, len(names)) as progress:

        def compute_curve(index: int) -> Curve | Surface:
            axis = create_axis(context, index, grids.get(index), sizes[0])
            return compute([axis], progress.advance)

        for index, curve in enumerate(context.map_parallel(compute_curve, range(len(names)))):
            curves[names[index]] = curve
            progress.advance(0)  # displays the progress of other threads
    return Curves(curves)


def _create_pair_axes(context: Context, features: Any, grid: Any, size: int) -> list[GridAxis]:
    indices = [find_column(context, feature) for feature in features]
    if len(indices) != 2 or indices[0] == indices[1]:
        raise ValueError(
            f"`feature` is {features!r}. Pass one column, two different ones, or none for all."
        )
    if grid is None or isinstance(grid, int | np.integer):
        grid = grid, grid
    if not isinstance(grid, tuple | list | np.ndarray) or len(grid) != 2:
        raise ValueError("For a pair, `grid` is a number of points, or one grid for each column.")
    axes = [create_axis(context, j, points, size) for j, points in zip(indices, grid, strict=True)]
    if len(axes[0].grid) * len(axes[1].grid) > MAX_PAIR_POINTS:
        raise ValueError(
            f"`grid` has {len(axes[0].grid):,} × {len(axes[1].grid):,} points, and the limit is "
            f"{MAX_PAIR_POINTS:,}. Pass fewer."
        )
    return axes


def get_effect_fields(
    context: Context, method: str, axes: list[GridAxis], scale: Scale, values: Floats
) -> dict[str, Any]:
    """Return the fields of an exact `Effect`. `values` ends in the output axis."""
    return {
        "method": method,
        "grids": tuple(axis.grid for axis in axes),
        "values": squeeze_output_axis(values),
        "stderr": None,
        "scale": scale,
        "is_probability": context.model.outputs.is_probability_on(scale),
        **get_unit_fields(context, scale),
    }


def create_effect(
    context: Context,
    method: str,
    axes: list[GridAxis],
    scale: Scale,
    values: Floats,
    stderr: Floats | None = None,
) -> Curve | Surface:
    """Return a `Curve` for one axis, or a `Surface` with the reference's weight in each cell."""
    fields = get_effect_fields(context, method, axes, scale, values)
    fields["stderr"] = squeeze_output_axis(stderr)
    if len(axes) == 1:
        return Curve(**fields)
    shape = len(axes[0].grid) + 1, len(axes[1].grid) + 1  # index 0 is for rows off the grid
    cells = (axes[0].nearest_points + 1) * shape[1] + axes[1].nearest_points + 1
    shares = sum_by_group(cells, context.weights, shape[0] * shape[1]).reshape(shape)[1:, 1:]
    return Surface(shares=shares, **fields)
