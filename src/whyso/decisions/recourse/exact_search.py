"""Finding a row's nearest plan among all allowed values, or proving that it has none.

The kernel lists candidates, and the user's model decides those within rounding of the cutoff.
"""

from __future__ import annotations

from itertools import combinations
from math import comb

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.decisions.recourse.action_states import ActionStates, RowModel
from whyso.decisions.recourse.actions import CandidateActions
from whyso.decisions.recourse.components import ComponentTree
from whyso.decisions.recourse.plans import RowPlans, compute_overlap_factors
from whyso.kernels.plan_regions import RowRules, RowStates, Workspace
from whyso.kernels.plan_search import Candidates, search_column_sets
from whyso.models.cells.leaves import pack_states
from whyso.models.cells.linear_terms import UnprovableError

MAX_COLUMN_SETS = 50_000
MAX_CANDIDATES = 2**14
# The total work, and that for one set of columns, in each pass. A unit is about one word operation.
# The short pass finds an upper bound, which spares the long one most of its sets.
NEAREST_PASSES = (2_000_000, 100_000), (100_000_000, 100_000_000)
ALTERNATIVE_PASSES = (2_000_000, 100_000), (8_000_000, 2_000_000)


class SearchSpace:
    """What the searches of all rows share. Raises `UnprovableError` if none would be valid.

    Attributes:
        column_sets: Each set of up to `max_changes` indices of constraints, padded with −1.
    """

    def __init__(self, actions: CandidateActions, tree: ComponentTree, max_changes: int) -> None:
        slots = range(len(actions.constraints))
        sizes = range(1, max_changes + 1)
        if sum(comb(len(slots), size) for size in sizes) > MAX_COLUMN_SETS:
            raise UnprovableError("there are too many sets of changeable columns")
        if actions.plausibility.has_overlapping_encodings:
            raise UnprovableError("a changeable column is in two one-hot encodings")
        sets = [(*s, *[-1] * (max_changes - k)) for k in sizes for s in combinations(slots, k)]
        self.column_sets = np.array(sets, np.int64)
        self.states = ActionStates(actions, tree, max_changes)


class ExactSearch:
    """The search for one row.

    Attributes:
        is_proved: Whether no plan is nearer than the first that was found; or none exists.
        is_truncated: Whether a search for any of the plans reached its work limit.
    """

    def __init__(self, space: SearchSpace, plans: RowPlans, model: RowModel) -> None:
        self._sets, self._plans, self._model = space.column_sets, plans, model
        states, max_changes = space.states, space.column_sets.shape[1]
        distances = np.where(plans.is_allowed, plans.distances[:-1], np.inf)
        nearest = np.minimum.reduceat(distances, states.first_actions)
        is_nearest = distances == nearest.repeat(
            np.diff(states.first_actions, append=len(distances))
        )
        nearest_actions = np.flatnonzero(is_nearest)
        by_bit = np.full(64 * states.word_starts[-1], np.inf)
        by_bit[states.bit_indices] = nearest
        self._actions = np.full(len(by_bit) + 1, -1)  # the nearest in each state, then for state −1
        self._actions[states.bit_indices] = nearest_actions[
            nearest_actions.searchsorted(states.first_actions)
        ]
        self._states = RowStates(states.word_starts, pack_states(np.isfinite([by_bit]))[0], by_bit)
        self._rules = plans.actions.plausibility.create_rules(
            plans.encoded_row, states.select_by_bit
        )
        self._workspace = _allocate_workspace(model, self._states, max_changes)
        self._lower_bounds = np.zeros(len(self._sets))
        self._candidates = Candidates(
            np.empty((MAX_CANDIDATES, max_changes), np.int64),
            np.empty(MAX_CANDIDATES, np.int64),
            np.empty(MAX_CANDIDATES),
            np.empty(MAX_CANDIDATES, bool),
            np.zeros(1, np.int64),
        )
        self._is_rejected = np.zeros(MAX_CANDIDATES, bool)
        self.is_proved, self.is_truncated = False, False

    def find_plans(self, count: int) -> Ints:
        """Return up to `count` plans, each on a different set of columns, the nearest first."""
        factors = np.ones(len(self._sets))
        self.is_proved, best = self._find_nearest(factors)
        self.is_truncated, selected = not self.is_proved, list[int]()
        while best is not None:
            selected.append(best)
            if len(selected) == count or not self.is_proved:
                break
            set_indices = self._candidates.set_indices[selected]
            factors = compute_overlap_factors(self._sets, set_indices)
            is_complete = self._search(self._rules, factors, ALTERNATIVE_PASSES)
            self.is_truncated |= not is_complete
            best = self._select_best(factors)
        selected.sort(key=self._candidates.distances.item)
        return self._get_plans(np.array(selected, int))

    def _find_nearest(self, factors: Floats) -> tuple[bool, int | None]:
        """Return whether the search was complete, and the nearest solution's index, if any.

        A first search without the plausibility rules shows whether they decide the result.
        """
        relaxed = self._rules._replace(
            compatible=np.full_like(self._rules.compatible, -1),
            is_valid_step=np.ones_like(self._rules.is_valid_step),
        )
        is_complete = self._search(relaxed, factors, NEAREST_PASSES)
        best = self._select_best(factors, ignores_rules=True)
        indices = np.arange(self._candidates.length[0])
        self._is_rejected[indices] |= self._plans.find_implausible(self._get_plans(indices))
        # Beyond the nearest plan, one may have been skipped for an implausible subset of it.
        distance = np.inf if best is None else self._candidates.distances[best]
        np.minimum(self._lower_bounds, distance if is_complete else 0, out=self._lower_bounds)
        self._workspace.is_sufficient[:] = 0
        is_implausible = best is not None and bool(self._is_rejected[best])
        self._plans.has_implausible |= is_implausible
        if is_complete and not is_implausible:
            return True, best
        return self._search(self._rules, factors, NEAREST_PASSES), self._select_best(factors)

    def _search(
        self, rules: RowRules, factors: Floats, passes: tuple[tuple[int, int], ...]
    ) -> bool:
        """List the candidates that could cost least. Return whether none was missed."""
        arguments = *self._model, self._states, rules, self._workspace, self._sets, factors
        for limits in passes:
            costs = self._compute_costs(factors)
            max_cost = costs[self._candidates.is_certain[: len(costs)]].min(initial=np.inf)
            if search_column_sets(
                *arguments, self._lower_bounds, max_cost, *limits, self._candidates
            ):
                return True
        return False

    def _compute_costs(self, factors: Floats) -> Floats:
        """Return each candidate's distance times its factor; infinite if it was rejected."""
        listed = slice(self._candidates.length[0])
        costs = self._candidates.distances[listed] * factors[self._candidates.set_indices[listed]]
        return np.where(self._is_rejected[listed], np.inf, costs)

    def _select_best(self, factors: Floats, ignores_rules: bool = False) -> int | None:
        """Return the index of the solution of least cost, after deciding cheaper candidates."""
        costs = self._compute_costs(factors)
        is_certain = self._candidates.is_certain[: len(costs)]
        uncertain = np.flatnonzero(costs < costs[is_certain].min(initial=np.inf))
        if len(uncertain):
            is_solution = self._plans.mask_minimal_solutions(
                self._get_plans(uncertain), ignores_rules
            )
            is_certain[uncertain[is_solution]] = True
            costs[uncertain[~is_solution]] = np.inf
            self._is_rejected[uncertain[~is_solution]] = True
        costs[~is_certain] = np.inf
        return int(costs.argmin()) if np.isfinite(costs).any() else None

    def _get_plans(self, indices: Ints) -> Ints:
        return np.sort(self._actions[self._candidates.states[indices]], axis=1)


def _allocate_workspace(model: RowModel, states: RowStates, max_changes: int) -> Workspace:
    word_count, leaf_count = len(states.is_allowed), len(model.leaves.values)
    component_count = len(model.score.constants)
    level_count = max_changes * (64 * word_count).bit_length() + 3  # each split halves a range
    return Workspace(
        regions=np.empty((level_count, 2, word_count), np.int64),
        has_sibling=np.empty(level_count, bool),
        leaf_lists=np.empty((level_count, leaf_count), np.uint32),
        leaf_counts=np.empty(level_count, np.int64),
        constants=np.empty((level_count, component_count)),
        partial_masks=np.empty(leaf_count, np.int64),
        ranges=np.empty((max_changes, 2), np.int64),
        min_distances=np.empty(max_changes),
        bin_masks=np.empty(len(states.word_starts), np.int64),
        split_weights=np.empty(max_changes),
        profiles=np.empty((component_count, 64 * word_count)),
        maxima=np.empty((max_changes, component_count)),
        bounds=np.empty(component_count),
        totals=np.empty((2, component_count)),
        subplan_totals=np.empty((2**max_changes, component_count)),
        subplan_columns=np.empty(max_changes, np.int64),
        point=np.empty(max_changes, np.int64),
        scratch=np.empty(word_count, np.int64),
        is_sufficient=np.zeros(word_count, np.int64),
        work_done=np.zeros(1, np.int64),
    )
