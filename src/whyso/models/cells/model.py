"""A model's components, with the states of their columns and their leaves as boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from whyso.data.arrays import Bools, Ints
from whyso.data.table import Column, Table
from whyso.models.cells.domains import Domain
from whyso.models.cells.edits import Edit
from whyso.models.cells.leaves import Leaves, Space
from whyso.models.cells.parts import Component, PiecewisePart
from whyso.models.cells.states import StateFinder

MAX_BOX_WORDS = 2**25


class CellModel:
    """Some `components` over the `domains` of their columns; other columns may take any value.

    A column whose states may not cover its domain is *relaxed* for a bound: each of its bin columns
    then varies freely, which includes every real input.
    """

    def __init__(
        self,
        components: Sequence[Component],
        reference: Table,
        domains: Mapping[int, Domain],
        row_indices: Ints,
        columns: Mapping[int, Column],
        keeps_dtypes: bool = False,
    ) -> None:
        """Rows that searches return resemble the reference rows at `row_indices`, if any.

        `columns` replace the reference's own, so that they can have further levels. With
        `keeps_dtypes`, a narrow column takes only values that its dtype stores; see `precision`.
        """
        self.components = components
        self._row_indices = row_indices if len(row_indices) else np.zeros(1, np.intp)
        parts = list(dict.fromkeys(part for c in components for part, _ in c.piecewise))
        self._sources = {part: set(part.list_source_columns().tolist()) for part in parts}
        self.limit: str | None = None  # why no leaves are searched
        if reference.is_sparse:
            self.limit = "`data` is sparse"
        elif _estimate_words(parts) > MAX_BOX_WORDS:
            self.limit = "the model has too many leaves and thresholds to search"
        self.parts = [] if self.limit else parts
        self.finder = StateFinder(self.parts, reference, domains, columns, keeps_dtypes)
        self._leaves: dict[tuple[Component, frozenset[int]], tuple[Space, Leaves]] = {}

    def is_binned(self, component: Component, column_index: int) -> bool:
        """Return whether the component's leaves depend on the column."""
        return not self.limit and any(
            column_index in self._sources[p] for p, _ in component.piecewise
        )

    def is_piecewise(self, column_index: int) -> bool:
        """Return whether the score is constant within each of the column's states."""
        return not any(
            self.find_unproved_reason(component, column_index)
            or any(column_index in model.get_used_columns() for model, _ in component.linear)
            for component in self.components
        )

    def find_unproved_reason(
        self, component: Component, column_index: int, is_open: bool = True
    ) -> str | None:
        """Return why no search of the component's leaves can cover a column's every value.

        With `is_open` false, the column takes no value outside its states.
        """
        if column_index in component.opaque_columns:
            return component.opaque_columns[column_index]
        if not any(column_index in self._sources[part] for part, _ in component.piecewise):
            return None
        if column_index in self.finder.mixed_columns:
            return "the model combines it with another column"
        return self.limit or (self.finder.states[column_index].unproved_reason if is_open else None)

    def select_tied_columns(self, is_relaxed: bool) -> frozenset[int]:
        """Return the columns that are variables of a search."""
        return frozenset(
            j for j, s in self.finder.states.items() if not (is_relaxed and s.unproved_reason)
        )

    def get_leaves(self, component: Component, tied: frozenset[int]) -> tuple[Space, Leaves]:
        """Return the cached space with the `tied` columns, and the component's leaves in it."""
        if (component, tied) not in self._leaves:
            space = self.finder.create_space(tied)
            leaves = [part.create_leaves(space, weights) for part, weights in component.piecewise]
            self._leaves[component, tied] = space, Leaves.concatenate(leaves, space)
        return self._leaves[component, tied]

    @cached_property
    def _reference_states(self) -> dict[int, Ints]:
        states, columns = self.finder.states, self.finder.columns
        return {j: states[j].locate_values(columns[j])[self._row_indices] for j in states}

    @cached_property
    def base_row(self) -> Edit:
        """A row within the domains."""
        masks = {index: np.ones(len(states), bool) for index, states in self.finder.states.items()}
        return self._find_nearest_row({j: mask for j, mask in masks.items() if len(mask)})

    def find_row(self, space: Space, masks: Sequence[Bools]) -> Edit | None:
        """Return a row within `masks`, which are of the space's variables, if one is known."""
        allowed = self.finder.project_masks(space, masks)
        return self._find_nearest_row(allowed) if all(map(np.any, allowed.values())) else None

    def _find_nearest_row(self, masks: Mapping[int, Bools]) -> Edit:
        """Return the reference row that needs the fewest changes, with those changes."""
        change_counts = np.zeros(len(self._row_indices))
        for index, mask in masks.items():
            if not mask.all():
                change_counts += ~np.append(mask, False)[self._reference_states[index]]
        nearest, values = int(change_counts.argmin()), {}
        row_index = int(self._row_indices[nearest])
        for index, mask in masks.items():
            state, allowed = self._reference_states[index][nearest], np.flatnonzero(mask)
            if state not in allowed and not (mask.all() and self._is_inside(index, row_index)):
                chosen = allowed[np.abs(allowed - state).argmin()]
                values[index] = self.finder.states[index].column.values[[chosen]]
        return Edit(row_index, values)

    def _is_inside(self, column_index: int, row_index: int) -> bool:
        """Return whether a reference value is in its domain, which its states may only sample."""
        column = self.finder.columns[column_index]
        value = replace(column, values=column.values[[row_index]])
        return bool(self.finder.domains[column_index].contains(value)[0])


def _estimate_words(parts: Sequence[PiecewisePart]) -> int:
    word_count = sum(int((-(-part.bin_counts // 64)).sum()) for part in parts)
    return word_count * sum(part.leaf_count for part in parts)
