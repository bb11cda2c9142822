"""Rows with a high score, and a bound on how much higher any input can score."""

from __future__ import annotations

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models.cells.domains import Rise
from whyso.models.cells.linear_terms import UnprovableError, trace_linear_terms
from whyso.models.cells.model import CellModel
from whyso.models.cells.parts import Component
from whyso.models.cells.search import maximize_boxes


class ComponentMaximum:
    """The maximum of one component times `sign`, over the cell model's domains.

    Attributes:
        edit: The best row that was found.
        unproved_reason: Why there is no bound, as a clause; otherwise None.
    """

    def __init__(
        self, cells: CellModel, component: Component, sign: float, max_work: float
    ) -> None:
        self._cells, self._component, self._sign = cells, component, sign
        self.edit, self._bound = cells.base_row, 0.0
        self.unproved_reason = next(iter(component.opaque_columns.values()), None)
        if component.piecewise:
            self._maximize_leaves(max_work)
        for index in sorted({j for model, _ in component.linear for j in model.get_used_columns()}):
            try:
                self._maximize_terms(int(index))
            except UnprovableError as error:
                self.unproved_reason = self.unproved_reason or str(error)

    def _maximize_leaves(self, max_work: float) -> None:
        cells = self._cells
        if cells.limit:
            self.unproved_reason = cells.limit
            return
        for is_relaxed in True, False:
            space, leaves = cells.get_leaves(self._component, cells.select_tied_columns(is_relaxed))
            signed, reach = (
                leaves._replace(values=self._sign * leaves.values),
                np.zeros(0, np.int64),
            )
            maximum = maximize_boxes(signed, space.state_counts, reach, -np.inf, max_work)[0]
            self._bound += is_relaxed * maximum.bound
            if maximum.states is not None and (edit := cells.find_row(space, maximum.states)):
                self.edit = edit
                return

    def _maximize_terms(self, index: int) -> None:
        domain = self._cells.finder.domains[index]
        rise = Rise(index, self._sign, domain.low, domain.high, includes_missing=True)
        traced = trace_linear_terms(self._cells, self._component, index, rise)
        if traced is None:
            return
        terms = self._sign * traced.terms
        between = np.maximum(terms[:, :-1], terms[:, 1:]).sum(axis=0)[~traced.is_jump]
        self._bound += max(terms.sum(axis=0).max(), between.max(initial=-np.inf))
        if not self._cells.is_binned(self._component, index):
            totals = terms.sum(axis=0)
            is_best = totals >= totals.max() - traced.tolerances[totals.argmax()]
            best = traced.values[[np.where(is_best, traced.distances, np.inf).argmin()]]
            self.edit = self.edit._replace(values={**self.edit.values, index: best})

    def bound_gains(self, rows: Table) -> Floats:
        """Return, for each row, a bound on how much this component could add to its score."""
        if self.unproved_reason:
            return np.full(len(rows), np.inf)
        values = sum(part.predict(rows, weights) for part, weights in self._component.piecewise)
        for model, weights in self._component.linear:
            inputs = np.unique(
                np.concatenate([[], *map(model.find_inputs, model.get_used_columns())])
            )
            values = values + model.compute_input_terms(rows, inputs.astype(np.intp), weights).sum(
                axis=0
            )
        gains = np.maximum(self._bound - self._sign * np.broadcast_to(values, len(rows)), 0)
        return np.array(list(map(self._component.convert_bound, gains)))
