"""The steps that connect the grid points of an ALE curve, and the rows that belong to each step.

Points that have no natural order are connected by the similarity of their rows in other columns.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from whyso.data.arrays import Array, Floats, Ints, concatenate_ranges, sum_by_group
from whyso.methods.effects.axes import GridAxis, count_distinct_values, select_quantile_indices
from whyso.methods.special_values import read_ordinary_values
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.ranking import rank_descending

MAX_BORROWED_ROWS = 2**24
MAX_COMPARED_COLUMNS = 100
_BIN_COUNT = 32


@dataclass(frozen=True, eq=False)
class Membership:
    """A sparse assignment of reference rows to the cells of an array of `shape`.

    Row `rows[i]` belongs to the flat index `cells[i]` with the multiplier `values[i]`.
    """

    shape: tuple[int, ...]
    cells: Ints
    rows: Ints
    values: Floats

    @classmethod
    def from_assignments(cls, size: int, *assignments: tuple[Ints, Floats | float]) -> Membership:
        """Return the union of `assignments`: each has every row's cell (or −1) and multiplier."""
        entries = []
        for cells, values in assignments:
            rows = np.flatnonzero((cells >= 0) & (values != 0))
            selection = slice(None) if len(rows) == len(cells) else rows
            values = np.broadcast_to(values, cells.shape)
            entries.append((cells[selection], rows, values[selection]))
        return cls((size,), *map(np.concatenate, zip(*entries, strict=True)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def join_cells(self, other: Membership) -> Membership:
        """Return the membership in pairs of cells: the inner join with `other` on the row."""
        left, right = _join_indices(self.rows, other.rows)
        cells = self.cells[left] * other.size + other.cells[right]
        values = self.values[left] * other.values[right]
        return Membership(self.shape + other.shape, cells, self.rows[left], values)

    def find_nearest_nonempty(self) -> Ints:
        """Return the flat index of each cell's nearest cell with rows, which may be itself."""
        is_empty = np.bincount(self.cells, minlength=self.size).reshape(self.shape) == 0
        if is_empty.all() or not is_empty.any():
            return np.arange(self.size)
        nearest = ndimage.distance_transform_edt(
            is_empty, return_distances=False, return_indices=True
        )
        return np.ravel(np.ravel_multi_index(nearest, self.shape))

    def fill_empty_cells(self) -> Membership:
        """Return a membership in which each empty cell has the rows of the nearest nonempty one."""
        nearest = self.find_nearest_nonempty()
        sources = nearest[nearest != np.arange(self.size)]
        if not len(sources):
            return self
        if (row_count := np.bincount(self.cells)[sources].sum()) > MAX_BORROWED_ROWS:
            raise ValueError(
                f"`grid` leaves {len(sources):,} intervals empty. They would borrow {row_count:,} "
                f"rows, and the limit is {MAX_BORROWED_ROWS:,}. Pass a coarser one."
            )
        cells, entries = _join_indices(nearest, self.cells)
        return Membership(self.shape, cells, self.rows[entries], self.values[entries])


def _join_indices(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Return all index pairs (i, j) with `left[i] == right[j]`, as two arrays."""
    order = np.argsort(right, kind="stable")
    starts, ends = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = ends - starts
    left_indices = np.repeat(np.arange(len(left)), counts)
    return left_indices, order[starts[left_indices] + concatenate_ranges(counts)]


@dataclass(frozen=True, eq=False)
class StepGraph:
    """A tree whose nodes are grid points and whose edges are steps."""

    ends: Ints  # 2 × steps: each step's start point and end point
    paths: Floats  # points × steps: 1 for the steps on the path from the first point
    step_rows: Membership
    point_rows: Membership  # a row between two points is split, so that sums interpolate


def create_steps(context: Context, axis: GridAxis) -> StepGraph:
    """Return a chain through the ordinary values, with a branch to missing and each special value.

    A branch starts from the point whose rows are most similar.
    """
    points, order = axis.grid.points, axis.grid.get_sort_order()
    values = axis.grid.get_values() if axis.grid.special_points else points.values
    if len(np.unique(values)) < len(order):
        raise ValueError(f"`grid` for column {points.name!r} repeats a value. Pass each once.")
    chain = order[~points.missing_mask[order]]
    starts, stops = chain[:-1], chain[1:]
    outgoing, incoming = np.full((2, len(order) + 1), -1)  # the last entry is for rows off the grid
    outgoing[starts] = incoming[stops] = np.arange(len(starts))
    row_steps = [outgoing[axis.lower_points]]
    if points.kind == "category":
        row_steps.append(incoming[axis.lower_points])
    if 0 < len(chain) < len(order):
        leaves = order[len(chain) :]
        for leaf, distances in zip(leaves, _compute_distances(context, axis, leaves), strict=True):
            root = chain[np.argmin(np.where(axis.grid.fractions > 0, distances, np.inf)[chain])]
            row_steps.append(np.where(np.isin(axis.nearest_points, [root, leaf]), len(starts), -1))
            starts, stops = np.append(starts, root), np.append(stops, leaf)

    paths = np.zeros((len(order), len(starts)))
    for step, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        paths[stop] = paths[start]
        paths[stop, step] = 1.0
    step_rows = Membership.from_assignments(len(starts), *((steps, 1.0) for steps in row_steps))
    point_rows = Membership.from_assignments(
        len(order), (axis.lower_points, 1 - axis.fraction), (axis.upper_points, axis.fraction)
    )
    return StepGraph(np.array([starts, stops]), paths, step_rows.fill_empty_cells(), point_rows)


def order_levels(context: Context, axis: GridAxis) -> GridAxis:
    """Return `axis` with its levels sorted by classical multidimensional scaling, missing last."""
    levels = np.flatnonzero(~axis.grid.points.missing_mask)
    if len(levels) > 2:
        squares = _compute_distances(context, axis, levels)[:, levels] ** 2
        centring = np.eye(len(levels)) - 1 / len(levels)
        eigenvalues, eigenvectors = np.linalg.eigh(-centring @ squares @ centring)
        coordinates = (eigenvectors[:, -1] * np.sqrt(max(eigenvalues[-1], 0.0))).round(6)
        sign = np.sign(coordinates[np.argmax(coordinates != 0)])  # an eigenvector's is arbitrary
        levels = levels[rank_descending(sign * coordinates)]
    order = np.append(levels, np.flatnonzero(axis.grid.points.missing_mask))
    inverse = np.append(np.argsort(order), -1)
    grid, rows = replace(axis.grid.take(order), is_ordered=True), axis.replacement_rows.take(order)
    points = axis.lower_points, axis.upper_points, axis.nearest_points
    lower, upper, nearest = map(inverse.take, points)
    return GridAxis(grid, axis.column_index, rows, lower, upper, nearest, axis.fraction)


def _compute_distances(context: Context, axis: GridAxis, origins: Ints) -> Floats:
    """Return the distances between the rows at grid points (`origins` × all points).

    Each other numeric or date column adds the Kolmogorov–Smirnov distance between the two points'
    rows, and each categorical column adds their total variation distance.
    """
    others = np.delete(np.arange(len(context.reference.names)), axis.column_index)
    point_count, width = len(axis.grid), _BIN_COUNT + 1
    offsets = (axis.nearest_points + 1) * width
    distances = np.zeros((len(origins), point_count))
    for index in others[:: max(1, -(-len(others) // MAX_COMPARED_COLUMNS))].tolist():
        key = CacheKey("similarity bins", (index,))
        bins, is_category = context.get_cached(key, partial(_bin_column, context, index))
        weights = sum_by_group(offsets + bins, context.weights, (point_count + 1) * width)[width:]
        histograms = weights.reshape(-1, width) / np.maximum(axis.grid.fractions, 1e-300)[:, None]
        for totals, origin in zip(distances, origins, strict=True):
            delta = histograms - histograms[origin]
            totals += abs(delta).sum(1) / 2 if is_category else abs(delta.cumsum(1)).max(1)
    return distances.round(9)  # so that rounding errors in the weights break no tie


def _bin_column(context: Context, column_index: int) -> tuple[Array, bool]:
    """Return each row's bin, with missing in the last, and whether the column is categorical."""
    column = read_ordinary_values(context, column_index)
    _, weights, _, inverse = count_distinct_values(column, context.weights)
    if column.kind == "category":
        bins = np.minimum(np.argsort(rank_descending(weights, 1e-12)), _BIN_COUNT - 1)
    else:
        edges = select_quantile_indices(weights, _BIN_COUNT)
        bins = np.searchsorted(edges, np.arange(len(weights)))
    value_bins = np.append(bins, [_BIN_COUNT] * 2).astype(np.int8)
    return value_bins.take(inverse), column.kind == "category"
