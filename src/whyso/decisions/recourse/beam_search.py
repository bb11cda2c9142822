"""Searching for one row's nearest plans that cross the cutoff, from predictions alone.

Plans grow by one action at a time. The search is exhaustive while the plans of one size are few.
After that it is a beam search, whose best plans are then minimised: no action in them can be
removed or made smaller.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, concatenate_ranges
from whyso.decisions.recourse.actions import hash_sets
from whyso.decisions.recourse.plans import RowPlans, find_distinct_sets

MAX_EXHAUSTIVE_PLANS = 2**16  # of one size
BEAM_PLANS = 2**14
BEAM_VALUES = 8  # of a column, in each direction


class BeamSearch:
    """The search for one row.

    Attributes:
        is_exhaustive: Whether every allowed plan was evaluated.
    """

    def __init__(self, plans: RowPlans) -> None:
        self._plans, self._columns, self._distances = plans, plans.actions.columns, plans.distances
        constraints = plans.actions.constraints
        is_sampled = np.concatenate(
            [constraint.mask_sampled_values() for constraint in constraints]
        )
        self._allowed = np.flatnonzero(plans.is_allowed & is_sampled)
        pairs = zip(constraints, plans.values, strict=True)
        is_up = np.concatenate([c.is_ordered & (c.values > value) for c, value in pairs])
        self._directions = 2 * self._columns[:-1] + is_up  # an id for a column and a direction
        self.is_exhaustive = bool(is_sampled.all()) and not any(c.is_thinned for c in constraints)

    def find_plans(self, count: int, max_changes: int) -> Ints:
        """Return up to `count` plans, each on a different set of columns, the nearest first."""
        solutions, is_complete = np.empty((0, max_changes), int), True
        plans: Ints = self._allowed[:, np.newaxis]
        extensions = shortlist = plans[:, 0]
        for size in range(1, max_changes + 1):
            if not len(plans):
                break
            excess, padding = self._plans.compute_excess(plans), [(0, 0), (max_changes - size, 0)]
            padded = np.pad(plans[excess < 0], padding, constant_values=-1)
            solutions = np.vstack([solutions, padded])
            plans, excess = plans[excess >= 0], excess[excess >= 0]
            if size == max_changes or not len(plans):
                break
            if size == 1:  # an action that suffices alone makes any other one redundant
                extensions = plans[:, 0]
                width = BEAM_VALUES * len(np.unique(self._directions[extensions]))
                shortlist = self._select_beam(plans, excess, width)[:, 0]
            # Actions are sorted by column, so extending by later columns reaches each set once.
            starts = self._columns[extensions].searchsorted(self._columns[plans[:, -1]], "right")
            option_counts = len(extensions) - starts
            is_complete &= bool(option_counts.sum() <= MAX_EXHAUSTIVE_PLANS)
            if is_complete:
                indices = np.repeat(starts, option_counts) + concatenate_ranges(option_counts)
                plans = np.column_stack([plans.repeat(option_counts, axis=0), extensions[indices]])
            else:
                beam = self._select_beam(plans, excess, max(BEAM_PLANS // len(shortlist), 16))
                plans = self._extend_plans(beam, shortlist)
            plans = plans[~_contains_solution(plans, solutions)]

        self.is_exhaustive &= is_complete
        if not is_complete and len(solutions):
            solutions = self._minimize_plans(self._plans.select_diverse(solutions, 2 * count))
        return self._plans.select_diverse(solutions, count)

    def _select_beam(self, plans: Ints, excess: Floats, width: int) -> Ints:
        """Return up to `width` plans: the best for each set of directions and each distance bin."""
        keys, distances = hash_sets(self._directions[plans]), self._plans.sum_distances(plans)
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        bins, bin_count = np.empty(len(plans), int), max(width // len(sizes), 1)
        by_distance = np.lexsort((distances, groups))
        bins[by_distance] = concatenate_ranges(sizes) * bin_count // sizes.repeat(sizes)
        # Ties go to the farthest plan, which is the likeliest to interact with another action.
        order = np.lexsort((-distances, excess))
        firsts = np.unique((groups * bin_count + bins)[order], return_index=True)[1]
        return plans[order[np.sort(firsts)[:width]]]

    def _extend_plans(self, beam: Ints, actions: Ints) -> Ints:
        """Return the distinct plans that add one of `actions`, on a new column, to a beam plan."""
        plans = np.column_stack([beam.repeat(len(actions), axis=0), np.tile(actions, len(beam))])
        columns = self._columns[plans]
        plans = plans[(columns[:, :-1] != columns[:, -1:]).all(axis=1)]
        return plans[find_distinct_sets(plans)]

    def _minimize_plans(self, plans: Ints) -> Ints:
        """Return `plans`, each replaced by its nearest crossing reduction until it has none."""
        plans, pending = plans.copy(), list(range(len(plans)))
        while pending:
            reductions = [self._list_reductions(plans[k]) for k in pending]
            ends = np.cumsum(list(map(len, reductions)))[:-1]
            masks = np.split(self._plans.compute_excess(np.vstack(reductions)) < 0, ends)
            improved = []
            for k, candidates, crosses in zip(pending, reductions, masks, strict=True):
                if len(better := candidates[1:][crosses[1:]]):
                    plans[k] = np.sort(better[self._plans.sum_distances(better).argmin()])
                    improved.append(k)
            pending = improved
        return plans

    def _list_reductions(self, plan: Ints) -> Ints:
        """Return `plan` itself, then its subsets, then the plans with one action made smaller."""
        actions = plan[plan >= 0].tolist()
        plans = [
            np.array([[-1] * (len(plan) - size) + list(subset)])
            for size in range(len(actions), 0, -1)
            for subset in combinations(actions, size)
        ]
        for action in actions:
            is_same_column = self._columns[self._allowed] == self._columns[action]
            is_smaller = self._distances[self._allowed] < self._distances[action]
            smaller, rest = self._allowed[is_same_column & is_smaller], plan[plan != action]
            plans.append(np.column_stack([np.tile(rest, (len(smaller), 1)), smaller]))
        return np.vstack(plans)


def _contains_solution(plans: Ints, solutions: Ints) -> Bools:
    """Return a mask of the `plans` that have a proper subset among the `solutions`."""
    known, mask = hash_sets(solutions), np.zeros(len(plans), bool)
    for size in range(2, plans.shape[1]):  # an action that crosses alone is never added
        for subset in combinations(range(plans.shape[1]), size):
            mask |= np.isin(hash_sets(plans[:, subset]), known)
    return mask
