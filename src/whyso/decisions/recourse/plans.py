"""One row's plans: their distances, which of them are solutions, and a diverse choice of those."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.decisions.recourse.actions import CandidateActions, hash_sets


class RowPlans:
    """Evaluates the plans of one row. A solution is a plausible plan that crosses the cutoff.

    Attributes:
        values: The row's value for each constraint.
        encoded_row: The row, from `PlausibilityFilter.encode_rows`.
        is_allowed: For each action, whether the row may take it.
        distances: For each action, followed by 0 for action −1.
        has_implausible: Whether a plan crossed the cutoff but was rejected as implausible.
    """

    def __init__(
        self, actions: CandidateActions, index: int, values: Floats, encoded_row: Ints
    ) -> None:
        self.actions, self.values, self.encoded_row = actions, values, encoded_row
        self._row_slice = slice(index, index + 1)
        pairs = zip(actions.constraints, values, strict=True)
        masks, distances = zip(*(c.compute_distances(value) for c, value in pairs), strict=True)
        self.is_allowed, self.distances = np.concatenate(masks), np.concatenate([*distances, [0.0]])
        self.has_implausible = False

    def sum_distances(self, plans: Ints) -> Floats:
        return np.asarray(self.distances[plans].sum(axis=1))

    def find_implausible(self, plans: Ints) -> Bools:
        return self.actions.plausibility.find_implausible(self.encoded_row, plans)

    def compute_excess(self, plans: Ints, ignores_rules: bool = False) -> Floats:
        """Return each plan's excess over the cutoff; negative if it crosses.

        An implausible plan that crosses gets 0, so that a further action can make it plausible.
        """
        predictions = self.actions.predict_plans(self.actions.rows.take(self._row_slice), plans)
        excess = self.actions.decision.compute_excess(predictions)
        if not ignores_rules:
            crossing = np.flatnonzero(excess < 0)
            is_implausible = self.find_implausible(plans[crossing])
            excess[crossing[is_implausible]] = 0.0
            self.has_implausible |= bool(is_implausible.any())
        return excess

    def mask_minimal_solutions(self, plans: Ints, ignores_rules: bool) -> Bools:
        """Return a mask of the `plans` that are solutions, and have no subset that is one.

        With `ignores_rules`, a plan itself may be implausible.
        """
        is_minimal = self.compute_excess(plans, ignores_rules) < 0
        indices, width = np.flatnonzero(is_minimal), plans.shape[1]
        masks = [
            np.isin(np.arange(width), subset)
            for size in range(1, width)
            for subset in combinations(range(width), size)
        ]
        if len(indices) and masks:
            subplans = np.sort(np.where(masks, plans[indices, np.newaxis], -1), axis=2)
            is_proper = (subplans != plans[indices, np.newaxis]).any(axis=2) & (
                subplans[..., -1] >= 0
            )
            if is_proper.any():
                plan_indices = indices[np.nonzero(is_proper)[0]]
                is_minimal[plan_indices[self.compute_excess(subplans[is_proper]) < 0]] = False
        return is_minimal

    def select_diverse(self, plans: Ints, count: int) -> Ints:
        """Return `count` plans, chosen greedily by distance with a penalty for reused columns."""
        plans = np.sort(plans[np.argsort(self.sum_distances(plans), kind="stable")], axis=1)
        plans = plans[find_distinct_sets(self.actions.columns[plans])]
        distances, columns = self.sum_distances(plans), self.actions.columns[plans]
        selected = list[int]()
        for _ in range(min(count, len(plans))):
            selected.append(int((distances * compute_overlap_factors(columns, selected)).argmin()))
        return plans[sorted(selected)]


def compute_overlap_factors(column_sets: Ints, selected: Sequence[int] | Ints) -> Floats:
    """Return 1 plus each set's fraction of columns in the `selected` sets; for those, infinity."""
    indices, is_column = np.asarray(selected, int), column_sets >= 0
    is_reused = np.isin(column_sets, column_sets[indices]) & is_column
    factors = 1 + is_reused.sum(axis=1) / is_column.sum(axis=1)
    factors[indices] = np.inf
    return np.asarray(factors)


def find_distinct_sets(sets: Ints) -> Ints:
    """Return the ascending indices of the first occurrence of each set."""
    return np.sort(np.unique(hash_sets(sets), return_index=True)[1])
