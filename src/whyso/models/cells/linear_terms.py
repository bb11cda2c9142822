"""What one column adds to a component's linear parts, at enough values to bound it everywhere.

Each term is monotone between its breakpoints. Terms that are piecewise polynomial are added up
first, and their sum is monotone between its knots and turning points.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from whyso.data.arrays import Array, Bools, Floats
from whyso.models.cells.bisection import surround_breakpoints
from whyso.models.cells.domains import MAX_MAGNITUDE, Rise
from whyso.models.cells.edits import mask_accepted
from whyso.models.cells.model import CellModel
from whyso.models.cells.parts import Component
from whyso.models.cells.search import ROUNDING_TOLERANCE
from whyso.models.cells.states import REJECTED_NUMBERS, UNKNOWN_ORDER
from whyso.stats.sampling import select_spaced_indices

MAX_OBSERVED_VALUES = 64
MAX_DEGREE = 8
STEP_GRID_POINTS = 2048  # for a curved term, whose change over a step is bounded cell by cell
_POWERS_OF_TEN = np.outer([-1, 1], 10.0 ** np.arange(-6, 31)).ravel()


class UnprovableError(Exception):
    """No bound is known. The message is a clause that gives the reason."""


class LinearTerms(NamedTuple):
    """Each term is monotone between adjacent `values`, or has no input there if `is_jump`."""

    values: Array  # ascending, then the missing value if it was asked for and is accepted
    terms: Floats  # terms × values
    is_jump: Bools  # for each interval
    tolerances: Floats  # for each value; a smaller change of a term is rounding
    distances: Floats  # from each value to the nearest observed one, relative to their range
    is_straight: bool  # whether the terms' sum is a straight line between adjacent values


def trace_linear_terms(
    cells: CellModel, component: Component, column_index: int, rise: Rise
) -> LinearTerms | None:
    """Return the terms over the values of `rise`; None if no linear part reads the column."""
    states, domain = cells.finder.states[column_index], cells.finder.domains[column_index]
    rise = rise._replace(low=max(rise.low, domain.low), high=min(rise.high, domain.high))
    models = [(m, weights, m.find_inputs(column_index)) for m, weights in component.linear]
    if not (models := [item for item in models if len(item[2])]) or rise.low > rise.high:
        return None
    if any(len(model.inputs.get_source_columns(inputs)) > 1 for model, _, inputs in models):
        raise UnprovableError("the model combines it with another column")

    def compute_terms(points: Array) -> Floats:
        base = cells.base_row
        rows = cells.finder.create_rows(base._replace(values={**base.values, column_index: points}))
        return np.vstack([m.compute_input_terms(rows, i, weights) for m, weights, i in models])

    values, missing = np.split(states.column.values, [len(states.lows)])
    missing = missing[: int(rise.includes_missing)]
    missing = missing[mask_accepted(compute_terms, missing)]
    if states.column.kind == "category" or domain.values is not None:
        if states.column.kind == "number":
            is_tested = (values >= rise.low) & (values <= rise.high)
            values = np.setdiff1d(values[is_tested], rise.excluded)
        values = np.append(values[mask_accepted(compute_terms, values)], missing)
        if not len(values):
            raise UnprovableError(REJECTED_NUMBERS)
        terms, zeros = compute_terms(values), np.zeros(len(values))
        tolerances = ROUNDING_TOLERANCE * np.abs(terms).sum(axis=0)
        return LinearTerms(values, terms, np.ones(len(values) - 1, bool), tolerances, zeros, True)

    if states.column.kind == "date":
        raise UnprovableError(UNKNOWN_ORDER)
    knots: set[Hashable] = set()
    degrees = []  # -1 for a term that is only monotone
    for model, _, inputs in models:
        for input_index in inputs.tolist():
            pieces = model.inputs.get_pieces(input_index)
            if pieces is None or pieces.degree > MAX_DEGREE:
                points, degree = model.inputs.get_breakpoints(input_index), -1
            else:
                points, degree = pieces
            if points is None:
                raise UnprovableError(UNKNOWN_ORDER)
            knots.update(points)
            degrees.append(degree)
    observed = cells.finder.columns[column_index].values
    try:
        with np.errstate(all="ignore"):
            return _trace_numbers(compute_terms, rise, knots, degrees, observed, missing)
    except (TypeError, ValueError):
        raise UnprovableError(REJECTED_NUMBERS) from None


def _trace_numbers(
    compute_terms: Callable[[Floats], Floats],
    rise: Rise,
    knots: set[Hashable],
    degrees: Sequence[int],
    observed: Floats,
    missing: Floats,
) -> LinearTerms:
    def select_tested(*arrays: Floats) -> Floats:
        points = np.concatenate(arrays)
        return np.setdiff1d(points[(points >= rise.low) & (points <= rise.high)], rise.excluded)

    observed = select_tested(observed)
    if not len(observed):
        observed = np.clip([0.0], rise.low, rise.high)
    observed = observed[select_spaced_indices(len(observed), MAX_OBSERVED_VALUES)]
    values = surround_breakpoints([*knots, *rise.excluded], rise.low, rise.high)
    values = select_tested(values, observed)
    is_polynomial = np.array(degrees) >= 0
    is_straight = bool(is_polynomial.all()) and max(degrees) <= 1
    if np.isfinite(step := rise.max_step):
        starts = values - step
        shifted = [values + step, starts, np.nextafter(starts, np.inf)]
        values = select_tested(
            values, *shifted, *[] if is_straight else _list_grids(rise, observed)
        )
    values = select_tested(values, _POWERS_OF_TEN)
    if max(degrees) > 1:
        values = select_tested(
            values,
            _find_turning_points(
                lambda points: compute_terms(points)[is_polynomial].sum(axis=0),
                values,
                max(degrees),
            ),
        )
    is_jump = np.append(_mask_jumps(values), np.ones(len(missing), bool))
    distances = np.abs(values[:, np.newaxis] - observed).min(axis=1) / (np.ptp(observed) or 1)
    values, distances = np.append(values, missing), np.append(distances, np.zeros(len(missing)))
    terms = compute_terms(values)
    magnitudes = np.abs(terms).sum(axis=0)
    tolerances = ROUNDING_TOLERANCE * magnitudes.clip(magnitudes[distances == 0].max(initial=0))
    terms = np.vstack([terms[is_polynomial].sum(axis=0), terms[~is_polynomial]])
    return LinearTerms(values, terms, is_jump, tolerances, distances, is_straight)


def _mask_jumps(values: Floats) -> Bools:
    """Return whether each interval holds no number but an excluded one."""
    return np.asarray(np.nextafter(np.nextafter(values[:-1], np.inf), np.inf) >= values[1:])


def _list_grids(rise: Rise, observed: Floats) -> list[Floats]:
    magnitudes = np.geomspace(1e-6, MAX_MAGNITUDE, STEP_GRID_POINTS)
    ranges = [(rise.low, rise.high), (float(observed[0]), float(observed[-1]))]
    return [magnitudes, -magnitudes, *(np.linspace(*ends, STEP_GRID_POINTS) for ends in ranges)]


def _find_turning_points(
    function: Callable[[Floats], Floats], edges: Floats, degree: int
) -> Floats:
    """Return points that include each extremum of a `function` that is polynomial between `edges`.

    It is interpolated on each interval separately, so the precision suits that interval's scale.
    """
    is_wide = ~_mask_jumps(edges)
    if not is_wide.any():
        return np.zeros(0)
    centres, radii = (edges[:-1] / 2 + edges[1:] / 2)[is_wide], np.diff(edges)[is_wide] / 2
    nodes = chebyshev.chebpts1(degree + 1)
    samples = function((centres + np.outer(nodes, radii)).ravel()).reshape(len(nodes), -1)
    slopes = chebyshev.chebder(chebyshev.chebfit(nodes, samples, degree)).T
    # A slope has no root if its constant coefficient outweighs the others.
    can_turn = 2 * np.abs(slopes[:, 0]) < np.abs(slopes).sum(axis=1)
    points = [np.zeros(0)]
    for slope, centre, radius in zip(
        slopes[can_turn], centres[can_turn], radii[can_turn], strict=True
    ):
        roots = chebyshev.chebroots(chebyshev.chebtrim(slope, 1e-12 * np.abs(slope).max())).real
        points.append(centre + radius * roots[np.abs(roots) < 1])
    return np.concatenate(points)
