"""Compiling trees of up to 256 leaves to the Boolean circuit of `kernels.bit_parallel`."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from whyso.data.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_start_offsets,
    concatenate_ranges,
)
from whyso.kernels import circuit_steps
from whyso.kernels.bit_parallel import (
    GROUP_SIZE,
    LEAF_BITS,
    BooleanCircuit,
    Subcircuit,
    add_circuit_grid_deltas,
    add_circuit_scores,
    allocate_masks,
)
from whyso.kernels.splits import compute_split_ids
from whyso.kernels.tree_coalitions import (
    CoalitionSample,
    CoalitionTrees,
    add_coalition_scores,
    allocate_buffers,
)
from whyso.kernels.vectors import LANES
from whyso.models.permutation_games import PermutationGames
from whyso.models.trees.ensemble import Ensemble

BinsFrom: TypeAlias = tuple[Array, int]  # bins, and the first row to read
IndexedBins: TypeAlias = tuple[Array, Array]  # bins, and the rows to read (steps × entries, uint32)
MAX_NODES = (2 << LEAF_BITS) - 1
MIN_DENSE_CUTS = 32  # from so many in a column, one pass over its rows is faster than comparisons


class StepPlan(NamedTuple):
    """The trees that a replacement affects, with the bin columns and splits that they read."""

    trees: Ints  # in the circuit
    original: tuple[Ints, Subcircuit]  # all of those
    replaced: tuple[Ints, Subcircuit]  # those that each step changes


class BitParallelPredictor:
    """Predicts with `trees`, each of which has at most `MAX_NODES` nodes."""

    def __init__(self, ensemble: Ensemble, trees: Ints) -> None:
        node_mask, sizes = ensemble.mask_nodes(trees), ensemble.node_counts[trees]
        nodes, is_leaf = ensemble.forest.nodes[node_mask], ensemble.is_leaf[node_mask]
        roots, node_trees = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(trees)), sizes)
        gates = np.flatnonzero(~is_leaf)
        gate_trees, split_ids = node_trees[gates], compute_split_ids(nodes[gates])
        right = nodes["right"][gates] - ensemble.forest.tree_starts[trees][gate_trees]
        _, first_gates, gate_splits = np.unique(split_ids, return_index=True, return_inverse=True)
        splits = nodes[gates[first_gates]]

        # A right turn changes the number of the leftmost leaf that a row can still reach.
        leaves_before = np.cumsum(is_leaf) - is_leaf
        leftmost_leaf = leaves_before - leaves_before[roots][node_trees]
        flipped = leftmost_leaf[gates] ^ leftmost_leaf[roots[gate_trees] + right]
        flip_gates, bits = np.nonzero(flipped[:, None] >> np.arange(LEAF_BITS) & 1)
        bit_planes = gate_trees[flip_gates] * LEAF_BITS + bits

        cuts, terms, term_starts = _decompose_splits(splits, ensemble.forest.bitsets)
        self._circuit = BooleanCircuit(
            cuts,
            *_index_cuts(cuts, ensemble.binning.bin_counts),
            terms,
            term_starts,
            np.column_stack([gate_splits, gates - roots[gate_trees], right]).astype(np.uint32),
            _compute_group_starts(gate_trees, len(trees)),
            right[flip_gates][np.argsort(bit_planes, kind="stable")].astype(np.uint32),
            _compute_group_starts(bit_planes, len(trees) * LEAF_BITS),
            _compute_group_starts(node_trees[is_leaf], len(trees)),
        )
        self._trees, self._split_columns = trees, splits["column"].copy()
        self._first_score = ensemble.first_score[trees]
        self._leaf_nodes = (np.arange(len(nodes)) - roots[node_trees])[is_leaf].astype(np.uint32)
        leaf_values = ensemble.values[node_mask][is_leaf]
        self._values = np.ascontiguousarray(np.pad(leaf_values, ((0, 1), (0, 0))).T)
        self._all_trees = self.select_trees(np.ones(len(ensemble.node_counts), bool))

    def select_trees(self, tree_mask: Bools) -> Subcircuit:
        """Return the part of the circuit for `tree_mask`, which covers the whole ensemble."""
        circuit, tree_mask = self._circuit, tree_mask[self._trees]
        splits = np.zeros(len(self._split_columns), bool)
        splits[circuit.gates[tree_mask.repeat(np.diff(circuit.gate_starts)), 0]] = True
        groups = _group_trees(np.flatnonzero(tree_mask), self._first_score[tree_mask])
        return self._select_splits(groups, splits)

    def _select_splits(self, groups: Array, split_mask: Bools) -> Subcircuit:
        circuit, columns = self._circuit, self._circuit.cuts[:, 0]
        cuts = np.zeros(len(columns), bool)
        cuts[circuit.terms[split_mask.repeat(np.diff(circuit.term_starts))]] = True
        is_dense = np.bincount(columns, cuts) >= MIN_DENSE_CUTS
        masks = split_mask, is_dense, cuts & ~is_dense[columns]
        return Subcircuit(groups, *map(np.flatnonzero, masks))

    def prepare_steps(self, tree_mask: Bools, is_replaced: Bools) -> StepPlan:
        """Return the plan for replacing some bin columns, which only `tree_mask` splits on."""
        subcircuit = self.select_trees(tree_mask)
        columns = np.flatnonzero(np.bincount(self._split_columns[subcircuit.splits]))
        return StepPlan(
            np.flatnonzero(tree_mask[self._trees]),
            (columns, subcircuit),
            (
                np.flatnonzero(is_replaced),
                self._select_splits(subcircuit.groups, is_replaced[self._split_columns]),
            ),
        )

    def fill_step_scores(
        self,
        plan: StepPlan,
        original: IndexedBins,
        replacement: IndexedBins,
        entries: slice,
        scores: Floats,
    ) -> None:
        """Fill `entries` of `scores` (scores × steps × entries), whose step 0 is unperturbed."""
        circuit_steps.fill_step_scores(
            self._circuit,
            plan.trees,
            self._first_score,
            self._values,
            circuit_steps.BinSource(*original, *plan.original),
            circuit_steps.BinSource(*replacement, *plan.replaced),
            entries.start,
            entries.stop,
            circuit_steps.allocate_buffers(self._circuit, len(plan.trees)),
            scores,
        )

    def add_scores(self, subcircuit: Subcircuit, rows: BinsFrom, scores: Floats) -> None:
        """Add the values of the subcircuit's trees to `scores` (scores × rows)."""
        masks = allocate_masks(self._circuit)
        add_circuit_scores(self._circuit, subcircuit, self._values, *rows, masks, scores)

    def add_coalition_scores(
        self,
        games: PermutationGames,
        column_players: Ints,
        row_bins: Array,
        reference_bins: Array,
        out: Floats,
    ) -> None:
        """Add the scores of the `games`, whose two rows the bins hold, to `out`.

        `column_players` has each bin column's player, and `out` is as in `predict_coalitions`.
        """
        game_count = len(games.sizes)
        ranks = games.compute_ranks(np.arange(game_count), game_count + LANES)
        counts = np.pad(np.diff(games.starts).astype(ranks.dtype), (0, LANES))
        no_rank = ~ranks.dtype.type(0)
        sample = CoalitionSample(row_bins, reference_bins, ranks, no_rank, counts, games.starts)
        trees = CoalitionTrees(
            self._circuit,
            self._all_trees,
            self._first_score,
            self._values,
            self._leaf_nodes,
            column_players[self._split_columns],
        )
        buffers = allocate_buffers(self._circuit, ranks, len(out))
        add_coalition_scores(trees, sample, buffers, out)

    def add_grid_deltas(
        self, is_replaced: Bools, grid: BinsFrom, rows: BinsFrom, out: Floats
    ) -> None:
        """Add each score's change from the previous grid point to `out` (scores × grid × rows)."""
        model = self._circuit, self._all_trees, self._first_score, self._values
        masks = allocate_masks(self._circuit), allocate_masks(self._circuit)
        add_circuit_grid_deltas(*model, is_replaced[self._split_columns], *grid, *rows, *masks, out)


def _compute_group_starts(groups: Ints, group_count: int) -> Ints:
    """Return where each group begins once items are sorted by group, and then the item count."""
    return compute_start_offsets(np.bincount(groups, minlength=group_count))


def _decompose_splits(splits: Array, bitsets: Array) -> tuple[Array, Array, Ints]:
    """Return the `cuts`, `terms` and `term_starts` that restate each split as an XOR of cuts."""
    rules = splits["rule"].astype(np.int64)
    numeric, categorical = np.flatnonzero(rules >= 0), np.flatnonzero(rules < 0)
    missing_right = numeric[rules[numeric] & 1 == 1]

    word_counts = bitsets[~rules[categorical]]
    word_splits, word_indices = np.repeat(categorical, word_counts), concatenate_ranges(word_counts)
    words = bitsets[~rules[word_splits] + 1 + word_indices]
    bits = np.unpackbits(words.astype("<i8").view(np.uint8), bitorder="little").reshape(-1, 64)
    next_bits = np.roll(bits, -1)
    next_bits[np.cumsum(word_counts) - 1, -1] = 0  # no bin follows a set's last
    word, bit = np.nonzero(bits != next_bits)

    term_splits = np.concatenate([numeric, missing_right, word_splits[word]])
    limits = [rules[numeric] >> 1, np.zeros_like(missing_right), 64 * word_indices[word] + bit]
    keys = splits["column"][term_splits].astype(np.int64) << 16 | np.concatenate(limits)
    cuts, terms = np.unique(keys, return_inverse=True)
    return (
        np.column_stack([cuts >> 16, cuts & 0xFFFF]).astype(np.uint32),
        terms[np.argsort(term_splits, kind="stable")].astype(np.uint32),
        _compute_group_starts(term_splits, len(splits)),
    )


def _index_cuts(cuts: Array, bin_counts: Ints) -> tuple[Ints, Array, Ints]:
    """Return the `cut_starts`, `first_cuts` and `bin_starts` of the sorted `cuts`."""
    columns, bin_starts = cuts[:, 0].astype(np.intp), compute_start_offsets(bin_counts)
    cuts_before = _compute_group_starts(bin_starts[columns] + cuts[:, 1], bin_starts[-1])
    return cuts_before[bin_starts], cuts_before.astype(np.uint32), bin_starts


def _group_trees(trees: Ints, first_score: Ints) -> Array:
    """Return rows of a first score and `GROUP_SIZE` trees that add to it, padded with -1."""
    groups = [np.empty((0, 1 + GROUP_SIZE), np.int64)]
    for score in np.unique(first_score):
        members = trees[first_score == score]
        padded = np.append(members, np.full(-len(members) % GROUP_SIZE, -1)).reshape(-1, GROUP_SIZE)
        groups.append(np.column_stack([np.full(len(padded), score), padded]))
    return np.vstack(groups)
