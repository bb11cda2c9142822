"""Exact interventional values of symmetric trees that split on combinations (see `combinations`).

Such a split belongs to several players, so a leaf's game (see `leaf_game`) does not describe it.
But a symmetric tree has one split for each level, and so few players that its coalitions can be
enumerated. Level i sets bit i of the leaf index. A player is *combined* if it has a part in one of
the tree's combinations. A coalition of the combined players divides the levels into three kinds:

- *kept*: all its players are in the coalition, so the explained row sets its bit;
- *mixed*: some are. Its key is the sum of two *partial keys*, one from each row;
- the others, whose bits the reference row sets.

Of a reference row, only its partial keys and those other bits matter. The rows that share them
collapse into one weighted *entry*. Explained rows that share their own partial keys form a *group*,
and one pass over the entries gives the group's distribution over leaves. The uncombined players
then only replace bits of those leaves, so all their coalitions share that pass.

Before either step, the rows that a tree cannot tell apart collapse into one *pattern*. Rows are
compared by 64-bit hashes, as CatBoost compares combinations.

A coalition with many entries has few groups, which recur from call to call. A direct-mapped cache
holds their distributions, so a call with one row skips most of the entries.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.accumulator import Accumulator, get_slot
from whyso.kernels.combinations import (
    Combinations,
    get_hash_table,
    get_part_range,
    hash_key,
    lookup_bin,
)
from whyso.kernels.compiling import create_record_dtype, helper, kernel, to_int64
from whyso.kernels.splits import BinnedRows, is_left
from whyso.kernels.vectors import (
    FLOAT_LANES,
    count_bits,
    find_lowest_bit,
    load_vector,
    store_vector,
)

MAX_DEPTH = 12
MAX_PLAYERS = 12
HASH_MULTIPLIER = 0x2545F4914F6CDD1D

TREE = create_record_dtype("depth", "player_count", "combined_count")
# `players` is a mask over the tree's players. `combination` is negative for a plain split.
LEVEL = create_record_dtype("column", "rule", "combination", "players")
# The counts are the reference's; its groups share their partial keys. The last two are level masks.
COALITION = create_record_dtype("entry_count", "pattern_count", "group_count", "kept", "mixed")
# A tree's first index in each array of a `Summary`, in the order of its fields.
START = create_record_dtype("coalition", "entry", "key", "key_index")
# The cache has an item for each entry. A line starts with a group's hash and its number of reached
# leaves. Each further item holds one of those leaves and its weight.
CACHE_ITEM = np.dtype([("key", "i8"), ("value", "f8")])


class SymmetricTrees(NamedTuple):
    records: Array  # of TREE
    levels: Array  # trees × `MAX_DEPTH`, of LEVEL
    players: Array  # trees × `MAX_PLAYERS`; the combined ones are first
    combinations: Combinations
    bitsets: Array


class Summary(NamedTuple):
    """The reference's entries for each coalition of each tree's combined players, in order."""

    coalitions: Array  # of COALITION
    key_counts: Array  # coalitions × `MAX_DEPTH`: the distinct partial keys of each mixed level
    weights: Array  # for each entry; positive
    leaves: Array  # for each entry, the bits that its reference rows set
    keys: Array  # for each mixed level, its distinct partial keys
    key_indices: Array  # for each mixed level, each entry's index among those


class Game(NamedTuple):
    """What the values of one output need, besides the trees and the rows."""

    summary: Summary
    starts: Array  # of START
    leaf_values: Array
    leaf_starts: Array  # for each tree
    shapley_weights: Array  # row 2**n + c: each slot's weight for coalition c of n players
    interactions: bool


class Groups(NamedTuple):
    indices: Array  # the group of each item
    first_items: Array  # of each group


class Workspace(NamedTuple):
    """For grouping rows. `leaves` and `hashes` have exactly one item for each row."""

    leaves: Array
    hashes: Array
    keys: Array
    rows: Array
    weights: Array
    patterns: Groups
    groups: Groups
    buckets: Array
    is_selected: Array  # for each of the ensemble's players


class Scratch(NamedTuple):
    """For computing values. `width` is the number of slots, padded to whole vectors."""

    kept_levels: Array  # for each coalition of all the tree's players
    key_bits: Array  # for each partial key of a level
    entry_leaves: Array
    leaf_weights: Array  # zeros between uses
    distribution: Array  # of CACHE_ITEM: each reached leaf, with its kept bits 0, and its weight
    leaf_groups: Array  # for each leaf, the last group for which `leaf_slots` was computed
    leaf_slots: Array  # leaves × width
    pattern_slots: Array  # patterns × width


def allocate_summary(coalition_count: int, entry_count: int) -> Summary:
    """Return uninitialised arrays for one tree."""
    return Summary(
        np.empty(coalition_count, COALITION),
        np.empty((coalition_count, MAX_DEPTH), np.int32),
        np.empty(entry_count),
        np.empty(entry_count, np.uint16),
        np.empty(entry_count * MAX_DEPTH, np.int64),
        np.empty(entry_count * MAX_DEPTH, np.uint32),
    )


def allocate_workspace(row_count: int, player_count: int) -> Workspace:
    hashes, keys = np.empty((2, row_count), np.int64)
    leaves, rows, *groups = np.empty((6, row_count), np.uint32)
    buckets, is_selected = np.empty(8 * row_count + 2, np.uint32), np.zeros(player_count, bool)
    patterns, weights = Groups(*groups[:2]), np.empty(row_count)
    return Workspace(
        leaves, hashes, keys, rows, weights, patterns, Groups(*groups[2:]), buckets, is_selected
    )


def allocate_scratch(row_count: int, entry_count: int, depth: int, width: int) -> Scratch:
    return Scratch(
        np.empty(1 << MAX_PLAYERS, np.int64),
        np.empty(entry_count, np.uint16),
        np.empty(entry_count, np.uint16),
        np.zeros(1 << depth),
        np.empty((1 << depth) + 1, CACHE_ITEM),
        np.empty(1 << depth, np.int64),
        np.empty(width << depth),
        np.empty(width * row_count),
    )


@kernel  # so that it is compiled once, not inlined at each use
def _group_keys(keys: Array, buckets: Array, out: Groups) -> int:
    """Number the distinct `keys` in order of appearance, and return their count."""
    bits, group_count = 1, 0
    while 1 << bits < 4 * len(keys):
        bits += 1
    for i in range(1 << bits):
        buckets[i] = 0  # otherwise 1 plus the index of a group's first item
    for i in range(len(keys)):
        bucket = np.uint64(hash_key(keys[i], bits))
        while buckets[bucket] and keys[np.uint32(buckets[bucket] - 1)] != keys[i]:
            bucket = np.uint64((to_int64(bucket) + 1) & ((1 << bits) - 1))
        if buckets[bucket]:
            out.indices[i] = out.indices[np.uint32(buckets[bucket] - 1)]
        else:
            buckets[bucket], out.indices[i], out.first_items[group_count] = i + 1, group_count, i
            group_count += 1
    return group_count


@helper
def _find_patterns(
    trees: SymmetricTrees, tree: int, rows: BinnedRows, first_row: int, work: Workspace
) -> int:
    """Fill `work.leaves` and `work.patterns` from `first_row` on. Return the pattern count."""
    leaves, hashes, combinations = work.leaves, work.hashes, trees.combinations
    for row in range(len(leaves)):
        leaves[row] = hashes[row] = 0
    for i in range(trees.records[tree].depth):
        level = trees.levels[tree, i]
        bins, rule = rows.bins[level.column, first_row:], level.rule
        for row in range(len(leaves)):
            leaves[row] |= to_int64(not is_left(rule, trees.bitsets, bins[row])) << i
        if level.combination >= 0:
            for part in combinations.parts[get_part_range(combinations, level.combination)]:
                codes = rows.codes[part.code_column, first_row:]
                for row in range(len(hashes)):
                    hashes[row] = (hashes[row] + codes[row]) * HASH_MULTIPLIER
    for row in range(len(hashes)):
        hashes[row] += leaves[row]
    return to_int64(_group_keys(hashes, work.buckets, work.patterns))


@helper
def _mask_levels(trees: SymmetricTrees, tree: int, coalition: int) -> tuple[int, int]:
    """Return the masks of the kept levels and of the mixed levels."""
    kept = mixed = 0
    for i in range(trees.records[tree].depth):
        players = trees.levels[tree, i].players
        kept |= to_int64(players & coalition == players) << i
        mixed |= to_int64(0 != players & coalition != players) << i
    return kept, mixed


@helper
def _select_players(trees: SymmetricTrees, tree: int, players: int, is_selected: Array) -> None:
    for i in range(trees.records[tree].combined_count):
        is_selected[trees.players[tree, i]] = players >> i & 1


@helper
def _sum_parts(
    combinations: Combinations, index: int, codes: Array, rows: Array, work: Workspace
) -> None:
    """Fill `work.keys` with the partial keys of `rows`, over the selected players' parts."""
    keys = work.keys
    for i in range(len(rows)):
        keys[i] = 0
    for part in combinations.parts[get_part_range(combinations, index)]:
        if work.is_selected[part.player]:
            part_codes, multiplier = codes[part.code_column], part.multiplier
            for i in range(len(rows)):
                keys[i] += multiplier * part_codes[rows[i]]


@helper
def _hash_partial_keys(
    trees: SymmetricTrees, tree: int, mixed: int, codes: Array, rows: Array, work: Workspace
) -> None:
    """Fill `work.hashes` with a hash of each row's partial keys at the `mixed` levels."""
    hashes = work.hashes
    for i in range(len(rows)):
        hashes[i] = 0
    while mixed:
        level = trees.levels[tree, find_lowest_bit(mixed)]
        mixed &= mixed - 1
        _sum_parts(trees.combinations, level.combination, codes, rows, work)
        for i in range(len(rows)):
            hashes[i] = (hashes[i] + work.keys[i]) * HASH_MULTIPLIER


@kernel
def summarize_reference(
    trees: SymmetricTrees,
    tree: int,
    reference: BinnedRows,
    weights: Array,
    work: Workspace,
    out: Summary,
) -> tuple[int, int, int]:
    """Write one tree's summary to `out`, and return its counts of entries, keys and key indices.

    If the entries do not fit in `out`, the first count exceeds its capacity.
    """
    pattern_count = _find_patterns(trees, tree, reference, 0, work)
    for pattern in range(pattern_count):
        work.weights[pattern] = 0
    for row in range(len(weights)):
        work.weights[work.patterns.indices[row]] += weights[row]
    pattern_rows, weighted_count = work.patterns.first_items, 0
    for pattern in range(pattern_count):  # drops the patterns of weight 0
        weight = work.weights[weighted_count] = work.weights[pattern]
        pattern_rows[weighted_count] = pattern_rows[pattern]
        weighted_count += weight > 0
    pattern_rows, groups, hashes = pattern_rows[:weighted_count], work.groups, work.hashes

    first_entry = first_key = first_index = 0
    for coalition in range(1 << trees.records[tree].combined_count):
        kept, mixed = _mask_levels(trees, tree, coalition)
        _select_players(trees, tree, ~coalition, work.is_selected)
        _hash_partial_keys(trees, tree, mixed, reference.codes, pattern_rows, work)
        for i in range(weighted_count):
            hashes[i] += work.leaves[pattern_rows[i]] & ~(kept | mixed)
        entry_count = _group_keys(hashes[:weighted_count], work.buckets, groups)
        if first_entry + entry_count > len(out.weights):
            return first_entry + entry_count, 0, 0

        entry_rows = work.rows[:entry_count]
        entry_weights, entry_leaves = out.weights[first_entry:], out.leaves[first_entry:]
        for entry in range(entry_count):
            entry_rows[entry] = pattern_rows[groups.first_items[entry]]
            entry_weights[entry] = 0
            entry_leaves[entry] = work.leaves[entry_rows[entry]] & ~(kept | mixed)
            work.keys[entry] = hashes[groups.first_items[entry]] - entry_leaves[entry]
        for i in range(weighted_count):
            entry_weights[groups.indices[i]] += work.weights[i]
        record, keys = out.coalitions[coalition], work.keys[:entry_count]
        record.entry_count, record.pattern_count = entry_count, weighted_count
        record.group_count = _group_keys(keys, work.buckets, groups)
        record.kept, record.mixed = kept, mixed
        first_entry += entry_count

        for i in range(MAX_DEPTH):
            key_count = 0
            if mixed >> i & 1:
                index = trees.levels[tree, i].combination
                _sum_parts(trees.combinations, index, reference.codes, entry_rows, work)
                key_groups = Groups(out.key_indices[first_index:], groups.first_items)
                key_count = _group_keys(keys, work.buckets, key_groups)
                for k in range(key_count):
                    out.keys[first_key + k] = keys[groups.first_items[k]]
                first_key, first_index = first_key + key_count, first_index + entry_count
            out.key_counts[coalition, i] = key_count
    return first_entry, first_key, first_index


@helper
def _distribute_entries(
    trees: SymmetricTrees,
    tree: int,
    summary: Summary,
    starts: tuple[int, int, int, int],
    codes: Array,
    rows: Array,
    work: Workspace,
    scratch: Scratch,
) -> int:
    """Fill `scratch.distribution` for the one row in `rows`, and return its length.

    `starts` holds the coalition's first index in each array of `summary`, as `START` does.
    """
    coalition, first_entry, first_key, first_index = starts
    record, combinations = summary.coalitions[coalition], trees.combinations
    entry_count, mixed, leaves = record.entry_count, record.mixed, summary.leaves[first_entry:]
    while mixed:
        i = find_lowest_bit(mixed)
        mixed &= mixed - 1
        level, key_count = trees.levels[tree, i], summary.key_counts[coalition, i]
        _sum_parts(combinations, level.combination, codes, rows, work)
        table, rule = get_hash_table(combinations, level.combination), level.rule
        row_key, keys = work.keys[0], summary.keys[first_key:]
        for k in range(key_count):
            bin_ = lookup_bin(combinations.buckets, table, row_key + keys[k])
            scratch.key_bits[k] = to_int64(not is_left(rule, trees.bitsets, bin_)) << i
        key_indices = summary.key_indices[first_index:]
        for entry in range(entry_count):
            scratch.entry_leaves[entry] = leaves[entry] | scratch.key_bits[key_indices[entry]]
        leaves = scratch.entry_leaves
        first_key, first_index = first_key + key_count, first_index + entry_count
    weights, distribution, length = summary.weights[first_entry:], scratch.distribution, 0
    for entry in range(entry_count):
        leaf = distribution[np.uint64(length)].key = leaves[entry]
        length += scratch.leaf_weights[leaf] == 0
        scratch.leaf_weights[leaf] += weights[entry]
    for i in range(length):
        distribution[i].value = scratch.leaf_weights[distribution[i].key]
        scratch.leaf_weights[distribution[i].key] = 0
    return length


@helper
def _find_cache_line(cache: Array, first_entry: int, record: Any, depth: int, key: int) -> int:
    """Return the index of the line for the group with hash `key`, or -1 if there are no lines."""
    line_length = 1 + (1 << depth - count_bits(record.kept))
    if len(cache) == 0 or record.entry_count < line_length:
        return -1
    line = hash_key(key, 31) * (record.entry_count // line_length) >> 31
    return to_int64(first_entry + line * line_length)


@helper
def _add_vectors(
    source: Array, source_index: int, factor: float, out: Array, out_index: int, width: int
) -> None:
    """Add `factor` times one item of `width` floats in `source` to one in `out`."""
    offset = 0
    while offset < width:
        addend = load_vector(source, source_index * width + offset) * factor
        target = out_index * width + offset
        store_vector(out, target, load_vector(out, target) + addend)
        offset += FLOAT_LANES


@helper
def _solve_leaf(
    game: Game,
    tree: int,
    record: Any,
    coalition: int,
    bits: int,
    distribution: Array,
    scratch: Scratch,
) -> None:
    """Fill `scratch.leaf_slots[bits]`, over `coalition` with every set of uncombined players."""
    values, width = game.leaf_values[game.leaf_starts[tree] :], game.shapley_weights.shape[1]
    for offset in range(0, width, FLOAT_LANES):
        store_vector(scratch.leaf_slots, bits * width + offset, 0.0)
    while coalition < 1 << record.player_count:
        kept, mean = scratch.kept_levels[np.uint64(coalition)], 0.0
        for i in range(len(distribution)):
            leaf = distribution[i].key & ~kept | bits & kept
            mean += distribution[i].value * values[np.uint64(leaf)]
        index = (1 << record.player_count) + coalition
        _add_vectors(game.shapley_weights, index, mean, scratch.leaf_slots, bits, width)
        coalition += 1 << record.combined_count


@helper
def _link_groups(groups: Groups, item_count: int) -> None:
    """Replace each of `groups.indices` with the next item of its group, or 0 after the last."""
    links = groups.indices
    for item in range(item_count):
        first = groups.first_items[links[item]]
        links[item] = links[first]
        links[first] = item * (first != item)


@helper
def _add_coalition_values(
    trees: SymmetricTrees,
    tree: int,
    game: Game,
    starts: tuple[int, int, int, int],
    codes: Array,
    pattern_rows: Array,
    cache: Array,
    work: Workspace,
    scratch: Scratch,
) -> None:
    """Add to `scratch.pattern_slots` the terms of the coalition that `starts` locates."""
    tree_record, record = trees.records[tree], game.summary.coalitions[starts[0]]
    coalition, width = starts[0] - game.starts[tree].coalition, game.shapley_weights.shape[1]
    _select_players(trees, tree, coalition, work.is_selected)
    _hash_partial_keys(trees, tree, record.mixed, codes, pattern_rows, work)
    group_count = _group_keys(work.hashes[: len(pattern_rows)], work.buckets, work.groups)
    _link_groups(work.groups, len(pattern_rows))
    for leaf in range(1 << tree_record.depth):
        scratch.leaf_groups[leaf] = -1
    uncombined = (1 << tree_record.player_count) - (1 << tree_record.combined_count)
    row_levels = scratch.kept_levels[coalition | uncombined]

    for group in range(group_count):
        pattern = to_int64(work.groups.first_items[group])
        key = work.hashes[pattern]
        line = _find_cache_line(cache, starts[1], record, tree_record.depth, key)
        if line >= 0 and cache[line].value > 0 and cache[line].key == key:
            distribution = cache[line + 1 : line + 1 + int(cache[line].value)]
        else:
            rows = pattern_rows[pattern : pattern + 1]
            length = _distribute_entries(
                trees, tree, game.summary, starts, codes, rows, work, scratch
            )
            distribution = scratch.distribution[:length]
            if line >= 0:
                cache[line].key, cache[line].value = key, length
                for i in range(length):
                    cache[line + 1 + i] = distribution[i]
        while True:
            bits = work.leaves[work.patterns.first_items[np.uint64(pattern)]] & row_levels
            if scratch.leaf_groups[np.uint64(bits)] != group:
                scratch.leaf_groups[np.uint64(bits)] = group
                _solve_leaf(game, tree, tree_record, coalition, bits, distribution, scratch)
            _add_vectors(scratch.leaf_slots, bits, 1.0, scratch.pattern_slots, pattern, width)
            pattern = to_int64(work.groups.indices[np.uint64(pattern)])
            if pattern == 0:
                break


@kernel
def add_symmetric_values(
    trees: SymmetricTrees,
    tree_range: tuple[int, int],
    game: Game,
    rows: BinnedRows,
    first_row: int,
    cache: Array,
    work: Workspace,
    scratch: Scratch,
    accumulator: Accumulator,
) -> None:
    """Add the values of the trees in `tree_range`, for as many rows as `work` has.

    `cache` is empty, or starts as zeros. No other thread may use its items for these trees.
    """
    summary, width = game.summary, game.shapley_weights.shape[1]
    for tree in range(tree_range[0], tree_range[1]):
        record, start = trees.records[tree], game.starts[tree]
        pattern_rows = work.rows[: _find_patterns(trees, tree, rows, first_row, work)]
        for pattern in range(len(pattern_rows)):
            pattern_rows[pattern] = first_row + work.patterns.first_items[pattern]
        for i in range(len(pattern_rows) * width):
            scratch.pattern_slots[i] = 0
        for coalition in range(1 << record.player_count):
            scratch.kept_levels[coalition] = _mask_levels(trees, tree, coalition)[0]

        first_entry, first_key, first_index = start.entry, start.key, start.key_index
        for index in range(start.coalition, start.coalition + (1 << record.combined_count)):
            starts = index, first_entry, first_key, first_index
            _add_coalition_values(
                trees, tree, game, starts, rows.codes, pattern_rows, cache, work, scratch
            )
            entry_count = summary.coalitions[index].entry_count
            first_entry += entry_count
            first_index += entry_count * count_bits(summary.coalitions[index].mixed)
            for i in range(record.depth):
                first_key += summary.key_counts[index, i]

        for i in range(record.player_count):
            for k in range(0 if game.interactions else i, i + 1):
                slot = get_slot(trees.players[tree, i], trees.players[tree, k], game.interactions)
                target = accumulator.array[accumulator.slot_indices[slot], accumulator.first_row :]
                source = scratch.pattern_slots[get_slot(i, k, game.interactions) :]
                for row in range(len(work.leaves)):
                    target[row] += source[np.uint64(work.patterns.indices[row] * width)]
