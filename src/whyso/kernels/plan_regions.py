"""Bounds on one row's score and distance over a region of changes, for `plan_search`.

Each changeable column has *states* (see `boxes`), and state `s` is bit `s % 64` of word `s // 64`.
One set of changed columns is searched at a time. A *region* is a mask of their states.

The score is a tree of *components*. Each is a sum of leaves and of one-column terms, and adds a
non-decreasing link of that sum to its parent. In a region, a leaf that excludes states of only one
column is added to that column's *profile*, which is exact. The other leaves of a tree are bounded
by their maximum. A state is removed if it is too far, implausible, or too low in the profile.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, to_int64
from whyso.kernels.vectors import find_lowest_bit

UPPER, LOWER = 0, 1  # the sides of a bound on the library's own, rounded score
PROFILE_WEIGHT = 0.25  # of a profile's range in the choice of a split, beside an inexact tree's
NODE_WORK = 200


class RowLeaves(NamedTuple):
    """The leaves that some plan can reach. Those of one tree are adjacent."""

    boxes: Array  # leaves × words
    values: Array
    trees: Array
    components: Array
    is_required: Array  # leaves × columns: whether the leaf excludes the row's own value
    required_counts: Array


class RowScore(NamedTuple):
    constants: Array  # for each component
    terms: Array  # components × states
    tolerances: Array  # for each component
    parents: Array  # for each component; lower than its own index
    link_tables: Array  # sides × components after the first × points of `s / (1 + |s|)`
    thresholds: Array  # for each side


class RowStates(NamedTuple):
    word_starts: Array  # columns + 1
    is_allowed: Array  # a bit for each state
    distances: Array  # for each state


class RowRules(NamedTuple):
    """The plausibility rules. A column's bins are below 64; the last column is all fixed ones."""

    state_bins: Array
    own_bins: Array  # for each column
    bin_starts: Array  # each column's first row in `compatible`
    compatible: Array  # bins × columns: a bit for each bin that is no rare pair with this one
    encodings: Array  # each column's one-hot encoding, or -1
    dummy_steps: Array  # for each state
    is_valid_step: Array  # encodings × total steps, of which negative ones count from the end


class Workspace(NamedTuple):
    regions: Array  # levels × 2 × words: a region, and its pending sibling
    has_sibling: Array  # for each level
    leaf_lists: Array  # levels × leaves: the leaves of the trees that are not yet constant
    leaf_counts: Array  # for each level
    constants: Array  # levels × components
    partial_masks: Array  # for each leaf in a list: the slots whose states it partly excludes
    ranges: Array  # slots × 2: the first and last state of each changed column
    min_distances: Array  # for each slot
    bin_masks: Array  # for each column
    split_weights: Array  # for each slot
    profiles: Array  # components × states
    maxima: Array  # slots × components
    bounds: Array  # for each component, without its profiles
    totals: Array  # 2 × components
    subplan_totals: Array  # subsets of the slots × components
    subplan_columns: Array  # for each slot
    point: Array  # likewise
    scratch: Array  # a region
    is_sufficient: Array  # a bit for each state that is a solution alone
    work_done: Array  # one integer


@helper
def apply_links(score: RowScore, totals: Array, side: int) -> float:
    """Return one side of the bound on the root, given each component's `totals`, which change."""
    sign, last = 1 - 2 * side, score.link_tables.shape[2] - 1
    for component in range(len(totals) - 1, 0, -1):
        total = totals[component] + sign * score.tolerances[component]
        index = to_int64((total / (1 + abs(total)) + 1) / 2 * last) + (side == UPPER)
        link_value = score.link_tables[side, component - 1, min(max(index, 0), last)]
        totals[score.parents[component]] += link_value
    return totals[0] + sign * score.tolerances[0]


@helper
def _breaks_encoding(rules: RowRules, columns: Array, ranges: Array) -> bool:
    for column in columns:
        encoding, total, is_decided = rules.encodings[column], 0, True
        if encoding >= 0:
            for slot in range(len(columns)):
                if rules.encodings[columns[slot]] == encoding:
                    total += rules.dummy_steps[ranges[slot, 0]]
                    is_decided &= ranges[slot, 0] == ranges[slot, 1]
            if is_decided and not rules.is_valid_step[encoding, total]:
                return True
    return False


@helper
def restrict_states(
    states: RowStates, rules: RowRules, work: Workspace, columns: Array, region: Array, limit: float
) -> bool:
    """Remove states that are implausible or at `limit` or beyond. Return False if none is left.

    Sets `work.ranges` and `work.min_distances`.
    """
    for column in range(len(work.bin_masks)):
        work.bin_masks[column] = 1 << rules.own_bins[column]
    for is_filtering in range(2):
        total = 0.0
        for slot in range(len(columns) * is_filtering):
            total += work.min_distances[slot]
        for slot in range(len(columns)):
            column, valid_bins, max_distance = columns[slot], -1, np.inf
            if is_filtering:
                max_distance, bins = (
                    limit - (total - work.min_distances[slot]),
                    work.bin_masks[column],
                )
                while bins:
                    bin_ = find_lowest_bit(bins)
                    bins &= bins - 1
                    compatible = rules.compatible[rules.bin_starts[column] + bin_]
                    for other in range(len(compatible)):
                        if not compatible[other] & work.bin_masks[other]:
                            valid_bins &= ~(1 << bin_)
            first, last, nearest, bin_mask = -1, -1, np.inf, 0
            for word in range(states.word_starts[column], states.word_starts[column + 1]):
                bits = region[word]
                while bits:
                    state = 64 * word + find_lowest_bit(bits)
                    bits &= bits - 1
                    distance, bin_bit = states.distances[state], 1 << rules.state_bins[state]
                    if distance < max_distance and valid_bins & bin_bit:
                        first, last = state if first < 0 else first, state
                        nearest, bin_mask = min(nearest, distance), bin_mask | bin_bit
                    else:
                        region[word] &= ~(1 << (state & 63))
            if first < 0:
                return False
            work.work_done[0] += last - first + len(work.bin_masks)
            work.ranges[slot, 0], work.ranges[slot, 1] = first, last
            total += nearest - work.min_distances[slot] if is_filtering else 0.0
            work.min_distances[slot], work.bin_masks[column] = nearest, bin_mask
    return not _breaks_encoding(rules, columns, work.ranges)


@helper
def _add_to_profile(profile: Array, box: Array, first: int, last: int, value: float) -> None:
    """Add `value` to the states of `box`, in a `profile` that is stored as its differences."""
    carry = 0
    for word in range(first >> 6, (last >> 6) + 1):
        bits = box[word] & (-1 << (first & 63)) if word == first >> 6 else box[word]
        changes, carry = bits ^ (bits << 1 | carry), bits >> 63 & 1
        while changes:
            bit = find_lowest_bit(changes)
            changes &= changes - 1
            if 64 * word + bit <= last:
                profile[64 * word + bit] += value if bits >> bit & 1 else -value


@helper
def bound_leaves(
    leaves: RowLeaves, score: RowScore, work: Workspace, slot_count: int, level: int
) -> None:
    """Set the profiles and bounds of the region at `level`, and the leaves of the next level."""
    region, ranges, constants = work.regions[level, 0], work.ranges, work.constants[level + 1]
    source, target = work.leaf_lists[level], work.leaf_lists[level + 1]
    for component in range(len(constants)):
        constants[component], work.bounds[component] = work.constants[level, component], 0.0
        for slot in range(slot_count):
            work.split_weights[slot] = 0.0
            for state in range(ranges[slot, 0], ranges[slot, 1] + 1):
                work.profiles[component, state] = 0.0
    index, target_count, source_count = 0, 0, work.leaf_counts[level]
    while index < source_count:
        tree, component = leaves.trees[source[index]], leaves.components[source[index]]
        start, highest, lowest, inexact_slots = target_count, -np.inf, np.inf, 0
        while index < source_count and leaves.trees[source[index]] == tree:
            leaf, is_reached, partial = source[index], True, 0
            index += 1
            for slot in range(slot_count):
                included, excluded = 0, 0
                for word in range(ranges[slot, 0] >> 6, (ranges[slot, 1] >> 6) + 1):
                    included |= region[word] & leaves.boxes[leaf, word]
                    excluded |= region[word] & ~leaves.boxes[leaf, word]
                is_reached &= included != 0
                partial |= to_int64(excluded != 0) << slot
            if is_reached:
                target[target_count], work.partial_masks[target_count] = leaf, partial
                target_count += 1
                if partial & (partial - 1):
                    value, inexact_slots = leaves.values[leaf], inexact_slots | partial
                    highest, lowest = max(highest, value), min(lowest, value)
        if target_count == start + 1:
            constants[component] += leaves.values[target[start]]
            target_count = start
            continue
        if inexact_slots:
            work.bounds[component] += highest
            for slot in range(slot_count):
                work.split_weights[slot] += (inexact_slots >> slot & 1) * (highest - lowest)
        for position in range(start, target_count):
            leaf, partial = target[position], work.partial_masks[position]
            if not partial & (partial - 1):
                slot = find_lowest_bit(partial)
                value = leaves.values[leaf] - (highest if inexact_slots else 0.0)
                profile, box = work.profiles[component], leaves.boxes[leaf]
                _add_to_profile(profile, box, ranges[slot, 0], ranges[slot, 1], value)
    work.leaf_counts[level + 1] = target_count
    work.work_done[0] += NODE_WORK + source_count * (slot_count + 2)
    for component in range(len(constants)):
        work.bounds[component] += constants[component]
        for slot in range(slot_count):
            total = 0.0
            for state in range(ranges[slot, 0], ranges[slot, 1] + 1):
                total += work.profiles[component, state]
                work.profiles[component, state] = total + score.terms[component, state]


@helper
def remove_low_states(
    score: RowScore, work: Workspace, slot_count: int, region: Array, side: int
) -> bool:
    """Remove the states whose bound is below the threshold. Return whether there were any."""
    totals, has_removed = work.totals[0], False
    for component in range(len(totals)):
        totals[component] = work.bounds[component]
        for slot in range(slot_count):
            highest = -np.inf
            for state in range(work.ranges[slot, 0], work.ranges[slot, 1] + 1):
                if region[state >> 6] >> (state & 63) & 1:
                    highest = max(highest, work.profiles[component, state])
            work.maxima[slot, component] = highest
            totals[component] += highest
    for slot in range(slot_count):
        first, last, changed = work.ranges[slot, 0], work.ranges[slot, 1], work.totals[1]
        work.work_done[0] += (last - first + 1) * len(totals)
        for state in range(first, last + 1):
            if region[state >> 6] >> (state & 63) & 1:
                for component in range(len(totals)):
                    loss = work.maxima[slot, component] - work.profiles[component, state]
                    changed[component] = totals[component] - loss
                if apply_links(score, changed, side) < score.thresholds[side]:
                    region[state >> 6] &= ~(1 << (state & 63))
                    has_removed = True
    return has_removed


@helper
def split_region(states: RowStates, work: Workspace, slot_count: int, level: int) -> None:
    """Put the halves of the region at `level` on the next level, with the nearer one first."""
    region, children, best_slot, best_weight = (
        work.regions[level, 0],
        work.regions[level + 1],
        -1,
        -1.0,
    )
    for slot in range(slot_count):
        first, last = work.ranges[slot, 0], work.ranges[slot, 1]
        weight = work.split_weights[slot]
        for component in range(len(work.bounds)):
            lowest = min(work.profiles[component, first], work.profiles[component, last])
            weight += PROFILE_WEIGHT * max(work.maxima[slot, component] - lowest, 0.0)
        if first < last and weight > best_weight:
            best_slot, best_weight = slot, weight
    for word in range(len(region)):
        children[0, word] = children[1, word] = region[word]
    work.has_sibling[level + 1] = best_slot >= 0
    if best_slot >= 0:
        first, last = work.ranges[best_slot, 0], work.ranges[best_slot, 1]
        middle, nearest = (first + last) // 2, first
        for state in range(first, last + 1):
            is_included = region[state >> 6] >> (state & 63) & 1
            if is_included and states.distances[state] < states.distances[nearest]:
                nearest = state
        for state in range(first, last + 1):
            child = to_int64((state <= middle) == (nearest <= middle))
            children[child, state >> 6] &= ~(1 << (state & 63))
