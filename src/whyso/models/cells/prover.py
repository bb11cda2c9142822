"""Bounds on how far a model's score can fall as one column rises, and inputs at which it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Ints
from whyso.data.table import Column
from whyso.models.cells.domains import MAX_MAGNITUDE, Rise
from whyso.models.cells.edits import Edit
from whyso.models.cells.linear_bounds import bound_drop, list_falling_pairs
from whyso.models.cells.linear_terms import UnprovableError, trace_linear_terms
from whyso.models.cells.model import CellModel
from whyso.models.cells.parts import Component
from whyso.models.cells.search import Maximum, RiseSearch

DETAIL_FRACTION = 0.02  # of the work, for the largest violation, which does not decide the status


class Evidence(NamedTuple):
    """A `bound` on any violation, why it is infinite if so, and `pairs` of two rows each."""

    bound: float
    unproved_reason: str | None = None
    pairs: Sequence[Edit] = ()


def merge_evidence(items: Sequence[Evidence]) -> Evidence:
    """Return the evidence on the union of several searches' inputs."""
    unproved_reason = next(filter(None, (item.unproved_reason for item in items)), None)
    pairs = [pair for item in items for pair in item.pairs]
    return Evidence(max(item.bound for item in items), unproved_reason, pairs)


class Prover:
    """Searches a model for violations of one `rise`."""

    def __init__(self, cells: CellModel, rise: Rise) -> None:
        self._cells, self._rise = cells, rise
        self._states = cells.finder.states[rise.column_index]
        self._searches: dict[tuple[Component, frozenset[int]], RiseSearch] = {}

    @cached_property
    def _tested_states(self) -> Ints:
        states, rise = self._states, self._rise
        if rise.includes_missing:
            return np.arange(len(states))
        if states.column.kind != "number":
            return np.arange(len(states.lows))
        lows, highs, codes = (
            np.array(v, np.float32) for v in (states.lows, states.highs, rise.excluded)
        )
        is_excluded = np.isin(lows, codes) & (lows == highs)  # a model may compare in float32
        return np.flatnonzero(
            (states.lows >= rise.low) & (states.highs <= rise.high) & ~is_excluded
        )

    @property
    def tested_values(self) -> Column:
        """A value of each tested state, ascending."""
        return replace(self._states.column, values=self._states.column.values[self._tested_states])

    @cached_property
    def are_parts_monotone(self) -> bool:
        """Whether each tree and linear term is monotone by itself, which needs no search."""
        for component in self._cells.components:
            if self._find_unproved_reason(component) or self._linear_evidence[component].bound:
                return False
            if self._has_search(component) and not self._get_search(component).are_trees_monotone:
                return False
        return True

    @cached_property
    def _linear_evidence(self) -> dict[Component, Evidence]:
        return {component: self._bound_linear(component) for component in self._cells.components}

    def search(self, is_violated: bool, max_work: float) -> Evidence:
        """Return a bound over all inputs, and the worst pairs of rows that were found."""
        bound, unproved_reason, pairs = 0.0, None, []
        for component in self._cells.components:
            linear = self._linear_evidence[component]
            piecewise = self._search_piecewise(component, is_violated, max_work)
            unproved_reason = (
                unproved_reason or self._find_unproved_reason(component) or linear.unproved_reason
            )
            bound += component.convert_bound(linear.bound + piecewise.bound)
            pairs += [*linear.pairs, *piecewise.pairs]
        return Evidence(np.inf if unproved_reason else bound, unproved_reason, pairs)

    def _find_unproved_reason(self, component: Component) -> str | None:
        is_ordinal = self._states.column.kind == "category"  # then its levels are all its values
        return self._cells.find_unproved_reason(component, self._rise.column_index, not is_ordinal)

    def _has_search(self, component: Component) -> bool:
        return (
            self._cells.is_binned(component, self._rise.column_index)
            and len(self._tested_states) > 1
        )

    def _get_search(self, component: Component, is_relaxed: bool = True) -> RiseSearch:
        """Return the search of the states; if `is_relaxed`, also of any values outside them."""
        index = self._rise.column_index
        tied = self._cells.select_tied_columns(is_relaxed) | {index}
        if (component, tied) not in self._searches:
            space, leaves = self._cells.get_leaves(component, tied)
            leaves = leaves._replace(values=self._rise.sign * leaves.values)
            search = RiseSearch(leaves, space, sorted(tied).index(index), self._tested_states)
            self._searches[component, tied] = search
        return self._searches[component, tied]

    def _search_piecewise(
        self, component: Component, is_violated: bool, max_work: float
    ) -> Evidence:
        if not self._has_search(component) or self._get_search(component).are_trees_monotone:
            return Evidence(0.0)
        tolerance, pairs = self._get_search(component).tolerance, list[Edit]()
        stages = [(1, max_work)] * (not is_violated) + [(None, DETAIL_FRACTION * max_work)]
        for max_steps, work in stages:
            relaxed = self._get_search(component)
            maximum = relaxed.search(self._limit_reach(relaxed, max_steps), work)
            if maximum.bound <= tolerance:  # any violation includes one between adjacent states
                return Evidence(0.0)
            pair = self._create_pair(relaxed, maximum)
            if pair is None and (tied := self._get_search(component, False)) is not relaxed:
                pair = self._create_pair(
                    tied, tied.search(self._limit_reach(tied, max_steps), work)
                )
            pairs += [pair] if pair else []
        return Evidence(maximum.bound, None, pairs)

    def _limit_reach(self, search: RiseSearch, max_steps: int | None) -> Ints:
        reach, states, tested = search.create_reach(max_steps), self._states, self._tested_states
        if np.isinf(self._rise.max_step):
            return reach
        ends = states.highs[tested] + self._rise.max_step
        return np.minimum(reach, states.lows[tested].searchsorted(ends, "right") - 1)

    def _create_pair(self, search: RiseSearch, maximum: Maximum) -> Edit | None:
        if maximum.states is None or not (
            edit := self._cells.find_row(search.space, maximum.states)
        ):
            return None
        assert maximum.rise is not None
        states, (before, after), step = self._states, maximum.rise, self._rise.max_step
        values = states.column.values[[before, after]]
        if np.isfinite(step) and values[1] - values[0] > step:
            round_values = partial(self._cells.finder.round_values, self._rise.column_index)
            values[0] = round_values(np.minimum(values[1] - step, states.highs[before]))
            values[1] = round_values(np.maximum(values[0] + step, states.lows[after]))
            if values[1] - values[0] > step * (1 + 1e-9):
                return None
        return edit._replace(values={**edit.values, self._rise.column_index: values})

    def _bound_linear(self, component: Component) -> Evidence:
        rise = self._rise
        try:
            traced = trace_linear_terms(self._cells, component, rise.column_index, rise)
        except UnprovableError as error:
            return Evidence(np.inf, str(error))
        if traced is None or len(traced.values) < 2:
            return Evidence(0.0)
        traced, base = traced._replace(terms=rise.sign * traced.terms), self._cells.base_row
        if not (bound := bound_drop(traced, rise.max_step)):
            return Evidence(0.0)
        pairs = list_falling_pairs(traced, rise.max_step)
        # Over an open range, the largest drop only reflects where the range was cut off.
        pairs = pairs[:1] if bound > MAX_MAGNITUDE**0.5 else pairs
        edits = [base._replace(values={**base.values, rise.column_index: pair}) for pair in pairs]
        return Evidence(bound, None, edits)
