"""The candidate actions, and a row's prediction after some of them.

An action sets one column to one value, and is identified by its index. A plan is a set of actions
on different columns. Arrays of plans are plans × actions, each ascending, with −1 for no action.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.decision import Decision
from whyso.decisions.recourse.constraints import ColumnConstraint
from whyso.decisions.recourse.plausibility import MAX_BATCH_VALUES, PlausibilityFilter
from whyso.models.cells.precision import promote_dtypes
from whyso.models.probe import PerturbationPredictor
from whyso.runtime.threads import split_range


class CandidateActions:
    """Every action that the constraints allow.

    Attributes:
        decision: The rule that a plan must satisfy.
        constraints: One for each changeable column, in the order of the actions.
        plausibility: The filter for plans of these actions.
        columns: Each action's column index, followed by −1, so that action −1 has column −1.
        table: Row k has action k's value in that action's column.
        rows: The rows that plans apply to. They and `table` have the dtypes of their combinations,
            in which the model's steps compute.
    """

    def __init__(
        self, decision: Decision, constraints: list[ColumnConstraint], rows: Table
    ) -> None:
        self.decision, self.constraints = decision, constraints
        self.plausibility = PlausibilityFilter(decision.context, constraints)
        columns = np.repeat([c.index for c in constraints], [len(c.values) for c in constraints])
        self.columns = np.append(columns, -1)
        row_indices = np.concatenate([constraint.row_indices for constraint in constraints])
        table = decision.context.reference.take(np.maximum(row_indices, 0))
        new_values = np.concatenate([constraint.values for constraint in constraints])
        for index in np.unique(columns[row_indices < 0]).tolist():
            column = table.get_column(index)
            values = np.where(columns == index, new_values, column.values)
            table = table.with_column(index, replace(column, values=values))
        self.table, self.rows = promote_dtypes(table, rows), promote_dtypes(rows, table)

    @cached_property
    def _replacements(self) -> PerturbationPredictor:
        return self.decision.context.get_perturbation_predictor(self.table)

    def apply_plans(self, rows: Table, row_indices: Ints, plans: Ints) -> Table:
        """Return the rows at `row_indices`, each after the corresponding plan."""
        table, replacements = rows.take(row_indices), self.table
        for actions in plans.T:
            indices, keep_mask = np.maximum(actions, 0), self._create_keep_mask(actions)
            table = table.combine_rows(np.arange(len(table)), replacements, indices, keep_mask)
        return table

    def predict_plans(self, row: Table, plans: Ints) -> Floats:
        """Return the prediction for one `row` after each plan."""
        batches = split_range(len(plans), max(MAX_BATCH_VALUES // len(row.names), 256))
        return np.concatenate([self._predict_batch(row, plans[batch]) for batch in batches])

    def _predict_batch(self, row: Table, plans: Ints) -> Floats:
        def apply_to_row(selected: Ints) -> Table:
            return self.apply_plans(row, np.zeros(len(selected), int), selected)

        # Plans that differ only in their last action share the work on their prefix.
        prefixes, last = plans[:, :-1], plans[:, -1]
        _, firsts, inverse = np.unique(hash_sets(prefixes), return_index=True, return_inverse=True)
        predictor = self.decision.context.get_perturbation_predictor(apply_to_row(prefixes[firsts]))
        keep_mask = self._create_keep_mask(last)
        responses = predictor.predict_masked(inverse, self._replacements, last, keep_mask, "all")
        return self.decision.resolve_borderline(responses, lambda k: apply_to_row(plans[k]))

    def _create_keep_mask(self, actions: Ints) -> Bools:
        """Return which columns each action leaves unchanged (actions × columns)."""
        all_columns = np.arange(len(self.table.names))
        return np.asarray(self.columns[actions, np.newaxis] != all_columns)


def hash_sets(sets: Ints) -> Ints:
    """Return a hash of each row of `sets` that ignores the order of its entries, and any −1."""
    mixed = (sets + 1).astype(np.uint64)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return np.asarray(mixed.sum(axis=1, dtype=np.uint64))
