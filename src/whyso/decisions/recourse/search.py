"""Choosing each row's search: the exact one where the model allows it, and else the beam search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.cells import encode_like_reference
from whyso.data.special_values import SpecialValues, mask_codes
from whyso.data.table import Table
from whyso.decisions.decision import Decision
from whyso.decisions.recourse.actions import CandidateActions
from whyso.decisions.recourse.beam_search import BeamSearch
from whyso.decisions.recourse.components import ComponentTree
from whyso.decisions.recourse.constraints import ColumnConstraint
from whyso.decisions.recourse.exact_search import ExactSearch, SearchSpace
from whyso.decisions.recourse.plans import RowPlans
from whyso.models.cells.linear_terms import UnprovableError

MAX_ACTION_VALUES = 2**25  # allowed values × columns or model inputs, in an exact search


class RowResult(NamedTuple):
    plans: Ints  # the nearest first
    distances: Floats
    is_proved: bool  # whether no plan is nearer than the first; or none exists
    has_implausible: bool


class RecourseSearch:
    """Finds plans of up to `max_changes` of the `actions`, for each of some `rows`.

    Attributes:
        fallback_reason: A clause that says why no row gets the exact search; None if all do.
    """

    def __init__(
        self, decision: Decision, constraints: list[ColumnConstraint], rows: Table, max_changes: int
    ) -> None:
        self._rows, self._max_changes, self._space = rows, max_changes, None
        action_count = sum(len(constraint.values) for constraint in constraints)
        self.fallback_reason: str | None = None
        try:
            tree = ComponentTree(decision)
            widths = [len(decision.context.reference.names), len(tree.components)]
            widths += [part.inputs.input_count for part in tree.parts]
            if action_count * max(widths) > MAX_ACTION_VALUES:
                raise UnprovableError("there are too many allowed values for so wide a table")
            self.actions = CandidateActions(decision, constraints, rows)
            self._space = SearchSpace(self.actions, tree, max_changes)
        except UnprovableError as error:
            self.fallback_reason = str(error)
            sampled = [constraint.subsample_values() for constraint in constraints]
            self.actions = CandidateActions(decision, sampled, rows)

    def iter_results(self, codes: SpecialValues, count: int) -> Iterator[RowResult]:
        """Yield up to `count` plans for each row. `codes` are the columns' special values."""
        actions, rows, space = self.actions, self._rows, self._space
        columns = [
            (mask_codes(rows.get_column(c.index), codes[c.index]), c) for c in actions.constraints
        ]
        values = np.column_stack([encode_like_reference(column, c.column) for column, c in columns])
        encoded = actions.plausibility.encode_rows(rows)
        models = space.states.iter_row_models(actions.rows) if space else iter(())
        for index in range(len(rows)):
            row_plans = RowPlans(actions, index, values[index], encoded[index])
            plans, is_proved, needs_beam = np.empty((0, self._max_changes), int), False, True
            if space:
                exact = ExactSearch(space, row_plans, next(models))
                plans, is_proved = exact.find_plans(count), exact.is_proved
                needs_beam = not is_proved or (exact.is_truncated and len(plans) < count)
            if needs_beam:
                beam = BeamSearch(row_plans)
                plans = np.vstack([plans, beam.find_plans(count, self._max_changes)])
                plans, is_proved = (
                    row_plans.select_diverse(plans, count),
                    is_proved or beam.is_exhaustive,
                )
            yield RowResult(
                plans, row_plans.sum_distances(plans), is_proved, row_plans.has_implausible
            )
