"""The values that a search allows each column, without those that the model's steps reject."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats
from whyso.data.table import Column, Table
from whyso.models.cells.bisection import from_ordinals, surround_breakpoints, to_ordinals
from whyso.models.cells.edits import Edit, apply_edits, mask_accepted
from whyso.models.cells.parts import Component
from whyso.models.inputs import ModelInputs

MAX_MAGNITUDE = 1e30  # of a number that proofs cover; after scaling, it still fits a float32
MAX_PROBES = 256  # of a column; each rejected one takes a call of the model's steps


@dataclass(frozen=True, eq=False)
class Domain:
    """The values that one column may take.

    Attributes:
        values: If given, the only allowed ones, as in `Column.values`.
        edges: Numbers that get a state of their own.
    """

    low: float = -MAX_MAGNITUDE
    high: float = MAX_MAGNITUDE
    allows_missing: bool = True
    values: Array | None = None
    edges: tuple[float, ...] = ()

    def contains(self, column: Column) -> Bools:
        if self.values is not None:
            is_allowed = np.isin(column.values, self.values)
        elif column.kind == "number":
            is_allowed = (column.values >= self.low) & (column.values <= self.high)
        else:
            is_allowed = ~column.missing_mask
        return np.where(column.missing_mask, self.allows_missing, is_allowed)


class Rise(NamedTuple):
    """One column's allowed values, which are tested in ascending order.

    Attributes:
        sign: 1 if the score must not fall, and -1 if it must not rise.
        low, high: The range of a number.
        excluded: Numbers that are labels, and have no order.
        max_step: The largest rise of a number.
        includes_missing: Whether the missing value is tested too, as if it were the highest.
    """

    column_index: int
    sign: float
    low: float
    high: float
    excluded: tuple[float, ...] = ()
    max_step: float = np.inf
    includes_missing: bool = False


def restrict_domains(
    components: Sequence[Component], reference: Table, domains: Mapping[int, Domain]
) -> dict[int, Domain]:
    """Return `domains` without rejected numbers, where the rest are one range or a finite list.

    Between a step's breakpoints the accepted numbers are contiguous, so a few probes locate them.
    """
    evaluators: dict[ModelInputs, Callable[[Table], object]] = {}
    for component in components:
        evaluators |= {part.inputs: part.bin_rows for part, _ in component.piecewise}
        evaluators |= {model.inputs: model.predict_raw for model, _ in component.linear}
    evaluators = {inputs: call for inputs, call in evaluators.items() if inputs.has_steps}
    knots = _collect_knots(list(evaluators))
    columns = {j: reference.get_column(j) for j in domains if knots.get(j) is not None}
    probes = {}
    for index, column in columns.items():
        domain = domains[index]
        if column.kind == "number" and domain.values is None:
            points = surround_breakpoints(knots[index] or (), domain.low, domain.high)
            typical = np.array([-1.0, 1.0, np.nan_to_num(column.values[0])])
            probes[index] = np.union1d(points, typical.clip(domain.low, domain.high))

    def evaluate(values: Mapping[int, Floats]) -> None:
        rows = apply_edits(reference, columns, [Edit(0, values)])
        for call in evaluators.values():
            call(rows)

    indices, restricted = np.array(list(probes), int), dict(domains)
    is_open = mask_accepted(lambda some: evaluate({j: probes[j] for j in some}), indices)
    for index in indices[~is_open].tolist():
        if len(probes[index]) <= MAX_PROBES:
            restricted[index] = _restrict_domain(
                domains[index],
                probes[index],
                set(knots[index] or ()),
                lambda values, j=index: evaluate({j: values}),  # type: ignore[misc]
            )
    return restricted


def _collect_knots(steps: Sequence[ModelInputs]) -> dict[int, set[Hashable] | None]:
    """Return the knots of all inputs by their source column; None if any input's are unknown."""
    knots: dict[int, set[Hashable] | None] = {}
    for inputs in steps:
        for input_index in range(inputs.input_count):
            pieces = inputs.get_pieces(input_index)
            points = pieces.knots if pieces else inputs.get_breakpoints(input_index)
            for source in inputs.get_source_columns(np.array([input_index])).tolist():
                if points is None:
                    knots[source] = None
                elif (known := knots.setdefault(source, set())) is not None:
                    known.update(points)
    return knots


def _restrict_domain(
    domain: Domain, probes: Floats, knots: set[Hashable], evaluate: Callable[[Floats], object]
) -> Domain:
    accepted = np.flatnonzero(mask_accepted(evaluate, probes))
    if not len(accepted):
        return domain
    if knots.issuperset(probes[accepted].tolist()):
        return replace(domain, values=probes[accepted])
    first, last = accepted[[0, -1]]
    if last - first + 1 > len(accepted):
        return domain
    low = _find_last_accepted(evaluate, probes[[first, max(first - 1, 0)]])
    high = _find_last_accepted(evaluate, probes[[last, min(last + 1, len(probes) - 1)]])
    return replace(domain, low=low, high=high)


def _find_last_accepted(evaluate: Callable[[Floats], object], ends: Floats) -> float:
    """Return the last accepted number from the first of `ends` towards the second, by bisection."""
    inside, outside = to_ordinals(ends).tolist()
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        is_accepted = mask_accepted(evaluate, from_ordinals(np.array([middle])))[0]
        inside, outside = (middle, outside) if is_accepted else (inside, middle)
    return float(from_ordinals(np.array([inside]))[0])
