"""Small, plausible changes that would take a declined row across the cutoff."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Bools, Ints
from whyso.data.cells import has_only_numbers
from whyso.data.special_values import SpecialValues
from whyso.data.table import Table
from whyso.decisions.decision import Decision, create_decision
from whyso.decisions.policy import DeclineRule
from whyso.decisions.recourse.constraints import (
    ColumnConstraint,
    extend_to_bounds,
    parse_constraints,
)
from whyso.decisions.recourse.result import Recourse
from whyso.decisions.recourse.search import RecourseSearch
from whyso.methods.one_hot import find_one_hot
from whyso.methods.special_values import find_column_codes
from whyso.models.context import Context
from whyso.results.selection import get_column_label
from whyso.runtime.progress import Progress

MAX_DECLINED_ROWS = 10_000
MAX_PLAN_SIZE = 6


def find_recourse(
    context: Context,
    rows: Table,
    rule: DeclineRule,
    changeable: Any,
    count: int = 3,
    max_changes: int = 3,
) -> Recourse:
    """Return suggestions for each declined row; see `Explainer.recourse` for the arguments."""
    count = validate_integer("count", count, 1)
    constraints = parse_constraints(context, changeable)
    plan_size = min(validate_integer("max_changes", max_changes, 1), len(constraints))
    if plan_size > MAX_PLAN_SIZE:
        raise ValueError(f"`max_changes` is {max_changes}. Pass at most {MAX_PLAN_SIZE}.")
    decision = create_decision(context, rule)
    is_declined, predictions = decision.classify_rows(rows)
    declined = np.flatnonzero(is_declined)
    if len(declined) > MAX_DECLINED_ROWS:
        raise ValueError(
            f"{len(declined):,} of `rows` are declined, and recourse searches for at most "
            f"{MAX_DECLINED_ROWS:,} in one call. Pass them in batches."
        )

    # A column that the model ignores has no actions, unless another dummy's change may need it.
    used = decision.context.model.get_used_columns()
    constraints = [
        c
        for c in constraints
        if len(c.values) and (c.index in used or find_one_hot(context, c.index))
    ]
    is_exhaustive, has_implausible = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    plan_rows, distances = list[int](), list[float]()
    plans_by_row: list[Ints] = [np.empty((0, plan_size), int)]
    codes = {c.index: find_column_codes(context, c.index, rows) for c in constraints}
    fallback_reason = None
    if constraints and len(declined):
        search = RecourseSearch(decision, constraints, rows.take(declined), plan_size)
        fallback_reason = search.fallback_reason
        results = search.iter_results(codes, count)
        with Progress("Recourse", len(declined)) as progress:
            for row_index, result in zip(declined.tolist(), results, strict=True):
                is_exhaustive[row_index] = result.is_proved
                has_implausible[row_index] = result.has_implausible
                plan_rows += [row_index] * len(result.plans)
                plans_by_row.append(result.plans)
                distances += result.distances.tolist()
                progress.advance(1)

    row_indices, plans = np.array(plan_rows, int), np.vstack(plans_by_row)
    after, new_predictions, changed_columns = rows.take(row_indices), np.empty(0), plans
    if len(plans):  # the user's estimator confirms every suggestion
        after = search.actions.apply_plans(rows, row_indices, plans)
        expected = decision.select_predictions(decision.context.model.predict(after, "all"))
        new_predictions = decision.rescore_rows(after, expected)
        changed_columns = search.actions.columns[plans]
    is_confirmed = decision.compute_excess(new_predictions) < 0
    is_exhaustive[row_indices[~is_confirmed]] = False
    infeasible = np.setdiff1d(np.flatnonzero(is_declined & is_exhaustive), row_indices)
    is_exhaustive[infeasible] = ~_mask_feasible_within_bounds(
        context, decision, constraints, plan_size, rows.take(infeasible), codes
    )
    kept = np.flatnonzero(is_confirmed)
    return Recourse(
        index=rows.index,
        declined=is_declined,
        prediction=predictions,
        exhaustive=is_exhaustive,
        met_clash=has_implausible,
        positions=row_indices[kept],
        new_prediction=new_predictions[kept],
        distances=np.array(distances)[kept],
        changed_columns=changed_columns[kept],
        before=rows.take(row_indices[kept]),
        after=after.take(kept),
        labels={c.index: get_column_label(context, c.index) for c in constraints},
        holds_only_numbers=has_only_numbers(context.reference),
        max_changes=plan_size,
        cutoff=decision.cutoff,
        rule=decision.rule,
        unit=decision.unit,
        is_probability=decision.is_probability,
        special_values=codes,
        fallback_reason=fallback_reason,
    )


def _mask_feasible_within_bounds(
    context: Context,
    decision: Decision,
    constraints: list[ColumnConstraint],
    plan_size: int,
    rows: Table,
    codes: SpecialValues,
) -> Bools:
    """Return a mask of the `rows` that cross with values between the data's range and the bounds.

    Such values are never suggested, but the user allowed them, so those rows are not infeasible.
    """
    is_feasible = np.zeros(len(rows), bool)
    extended = [extend_to_bounds(context, c) for c in constraints] if len(rows) else []
    if sum(len(c.values) for c in extended) > sum(len(c.values) for c in constraints):
        # A step may reject numbers that it was not fitted on, as a one-hot encoder does.
        with suppress(ValueError), np.errstate(all="ignore"):
            results = RecourseSearch(decision, extended, rows, plan_size).iter_results(codes, 1)
            for index, result in enumerate(results):
                is_feasible[index] = len(result.plans) > 0
    return is_feasible
