"""The nearest change to one row whose score reaches a threshold, by depth-first branch and bound.

A *plan* gives a state to each of a set of columns. It is a *solution* if it is plausible and
reaches the threshold, and *minimal* if no subset of it is a solution. The search restricts and
splits a region (see `plan_regions`) until one plan is left, whose distance then limits the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel, to_int64
from whyso.kernels.plan_regions import (
    LOWER,
    NODE_WORK,
    UPPER,
    RowLeaves,
    RowRules,
    RowScore,
    RowStates,
    Workspace,
    apply_links,
    bound_leaves,
    remove_low_states,
    restrict_states,
    split_region,
)

MAX_PROPAGATIONS = 3


class Candidates(NamedTuple):
    """Plans that may be solutions. An uncertain one, or a subset of it, is at the threshold."""

    states: Array  # candidates × slots, padded with -1
    set_indices: Array
    distances: Array
    is_certain: Array
    length: Array  # one integer


@helper
def _reaches_threshold(score: RowScore, totals: Array, scratch: Array, side: int) -> bool:
    for component in range(len(totals)):
        scratch[component] = totals[component]
    return apply_links(score, scratch, side) >= score.thresholds[side]


@helper
def _start_search(
    leaves: RowLeaves, score: RowScore, states: RowStates, work: Workspace, columns: Array
) -> None:
    """Fill level 0 with all the states of `columns`, and the leaves that need no other change."""
    for word in range(len(states.is_allowed)):
        redundant = work.is_sufficient[word] if len(columns) > 1 else 0
        work.regions[0, 0, word] = states.is_allowed[word] & ~redundant
    for component in range(len(score.constants)):
        work.constants[0, component] = score.constants[component]
    leaf_count = 0
    for leaf in range(len(leaves.values)):
        met_count = 0
        for column in columns:
            met_count += leaves.is_required[leaf, column]
        work.leaf_lists[0, leaf_count] = leaf
        leaf_count += met_count == leaves.required_counts[leaf]
    work.leaf_counts[0], work.has_sibling[0] = leaf_count, False
    work.work_done[0] += NODE_WORK + len(leaves.values)


@helper
def _sum_subplans(leaves: RowLeaves, score: RowScore, work: Workspace, columns: Array) -> None:
    """Set the components' totals after each subset of the changes in `work.point`."""
    totals = work.subplan_totals
    for subset in range(1 << len(columns)):
        for component in range(totals.shape[1]):
            totals[subset, component] = score.constants[component]
            for slot in range(len(columns)):
                if subset >> slot & 1:
                    totals[subset, component] += score.terms[component, work.point[slot]]
    for leaf in range(len(leaves.values)):
        required, included, met_count = 0, 0, 0
        for slot in range(len(columns)):
            state, is_required = work.point[slot], leaves.is_required[leaf, columns[slot]]
            included |= (leaves.boxes[leaf, state >> 6] >> (state & 63) & 1) << slot
            required |= to_int64(is_required) << slot
            met_count += is_required
        if met_count == leaves.required_counts[leaf] and not required & ~included:
            optional = extra = included & ~required
            while True:
                totals[required | extra, leaves.components[leaf]] += leaves.values[leaf]
                if not extra:
                    break
                extra = (extra - 1) & optional
    work.work_done[0] += len(leaves.values) * (len(columns) + 2)


@helper
def _classify_point(
    score: RowScore, states: RowStates, rules: RowRules, work: Workspace, columns: Array
) -> int:
    """Return 1 if `work.point` is a minimal solution, -1 if not, and 0 if that is uncertain."""
    full_set, verdict = (1 << len(columns)) - 1, 1
    for subset in range(1, full_set + 1):
        totals = work.subplan_totals[subset]
        is_solution = _reaches_threshold(score, totals, work.totals[0], UPPER)
        if is_solution:
            slot_count = 0
            for word in range(len(work.scratch)):
                work.scratch[word] = 0
            for slot in range(len(columns)):
                if subset >> slot & 1:
                    work.scratch[work.point[slot] >> 6] = 1 << (work.point[slot] & 63)
                    work.subplan_columns[slot_count] = columns[slot]
                    slot_count += 1
            changed = work.subplan_columns[:slot_count]
            is_solution = restrict_states(states, rules, work, changed, work.scratch, np.inf)
        if is_solution and not _reaches_threshold(score, totals, work.totals[0], LOWER):
            verdict = 0
        elif is_solution != (subset == full_set):
            return -1
    return verdict


@helper
def _mark_sufficient_states(score: RowScore, work: Workspace, region: Array) -> None:
    """Mark the states of a one-column `region` that are certain solutions."""
    totals = work.totals[0]
    for state in range(work.ranges[0, 0], work.ranges[0, 1] + 1):
        for component in range(len(totals)):
            totals[component] = work.bounds[component] + work.profiles[component, state]
        if apply_links(score, totals, LOWER) >= score.thresholds[LOWER]:
            work.is_sufficient[state >> 6] |= region[state >> 6] & 1 << (state & 63)


@kernel
def search_column_sets(
    leaves: RowLeaves,
    score: RowScore,
    states: RowStates,
    rules: RowRules,
    work: Workspace,
    column_sets: Array,
    factors: Array,
    lower_bounds: Array,
    max_cost: float,
    max_work: int,
    max_set_work: int,
    candidates: Candidates,
) -> bool:
    """Append `candidates` up to the minimal solution of least cost. Return whether none is missed.

    `column_sets` are padded with -1, and ascend in size. A cost is a distance times its set's entry
    in `factors`, and must be below `max_cost`. A set has no unlisted solution nearer than its entry
    in `lower_bounds`, which rises when its search completes.
    """
    is_complete, work.work_done[0] = True, 0
    for set_index in range(len(column_sets)):
        slot_count, factor = 0, factors[set_index]
        for column in column_sets[set_index]:
            slot_count += column >= 0
        is_needed = factor < np.inf and lower_bounds[set_index] * factor < max_cost
        if not is_needed and slot_count > 1:  # a single column still has sufficient states to mark
            continue
        columns, level = column_sets[set_index, :slot_count], 0
        limit = max_cost / factor if is_needed else 0.0
        stop_work = min(work.work_done[0] + max_set_work, max_work)
        if work.work_done[0] >= stop_work:
            return False
        _start_search(leaves, score, states, work, columns)
        while level >= 0 and work.work_done[0] < stop_work:
            region, is_point, is_open = work.regions[level, 0], True, True
            is_single_root = slot_count == 1 and level == 0
            for step in range(MAX_PROPAGATIONS + 1):
                step_limit = np.inf if is_single_root and step == 0 else limit
                is_open = restrict_states(states, rules, work, columns, region, step_limit)
                if not is_open or step == MAX_PROPAGATIONS:
                    break
                if step == 0:
                    for slot in range(slot_count):
                        is_point &= work.ranges[slot, 0] == work.ranges[slot, 1]
                    bound_leaves(leaves, score, work, slot_count, level)
                    if is_single_root:  # one column's profile is exact
                        _mark_sufficient_states(score, work, region)
                if not remove_low_states(score, work, slot_count, region, UPPER):
                    break
            if is_open and not is_point:
                split_region(states, work, slot_count, level)
                level += 1
                continue
            distance = 0.0
            for slot in range(slot_count * is_open):
                work.point[slot] = work.ranges[slot, 0]
                distance += states.distances[work.point[slot]]
            if is_open and distance < limit:
                _sum_subplans(leaves, score, work, columns)
                verdict, index = (
                    _classify_point(score, states, rules, work, columns),
                    candidates.length[0],
                )
                if verdict >= 0:
                    if index == len(candidates.distances):
                        return False
                    for slot in range(candidates.states.shape[1]):
                        candidates.states[index, slot] = (
                            work.point[slot] if slot < slot_count else -1
                        )
                    candidates.set_indices[index], candidates.distances[index] = set_index, distance
                    candidates.is_certain[index], candidates.length[0] = verdict > 0, index + 1
                if verdict > 0:
                    limit, max_cost = distance, distance * factor
            while level >= 0 and not work.has_sibling[level]:
                level -= 1
            if level >= 0:
                work.has_sibling[level] = False
                for word in range(work.regions.shape[2]):
                    work.regions[level, 0, word] = work.regions[level, 1, word]
        if is_needed and level < 0:
            lower_bounds[set_index] = limit
        is_complete &= level < 0 or not is_needed
    return is_complete
