"""Detecting categories whose codes differ from those in training, in a model without their labels.

There are two kinds of evidence. A split on a code beyond a column's last level proves that the
column lacks some training levels. And the covers show how frequent each code was in training, so
that other codes may fit them better. Rows from another population change those frequencies too,
so an order counts only if it removes a misfit that is far larger than the other columns'.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.covers import CoverModel, Misfit, NodeVisits
from whyso.models.representation import TreeEnsembleSpec
from whyso.stats.ranking import rank_descending

TREE_COUNT, SEARCH_ROUND_COUNT = 32, 2
MAX_LEVELS, MAX_SPARE_CODES, MAX_NODES, MAX_GAP_INDICES, MAX_SWAPS = 1024, 64, 64, 64, 16
MIN_SEARCH_Z_SCORE, MIN_Z_SCORE = 3.0, 6.0
NOISE_MARGIN = 2.0  # on the expected chi-square, which small nodes and the training sample raise
# Other codes must remove this effect size, leave at most the maximum, and divide it by the ratio.
MIN_EFFECT_SIZE, MAX_REMAINING_EFFECT_SIZE, MIN_GAIN_RATIO = 0.01, 0.045, 5.0
# Beyond this effect size in the other columns, the rows are from another population.
MAX_SHIFT, MIN_SHIFTED_GAIN_RATIO = 0.01, 15.0
# Sorted order is one alternative and not the best of many, so a smaller gain is decisive.
MIN_SORTED_LEVELS, MIN_SORTED_GAIN_RATIO = 4, 3.0
REMEDY = (
    "Give the column all of its training categories in their training order, with "
    "pd.Categorical(values, categories=...)."
)


@dataclass(frozen=True, eq=False)
class CodedInput:
    """A categorical input that a tree model reads by the table's own codes."""

    name: Hashable
    categorical: pd.Categorical
    columns: Ints  # of the spec
    code_count: int  # one more than the largest code that any split lists

    @property
    def level_count(self) -> int:
        return len(self.categorical.categories)

    @property
    def min_training_count(self) -> int:
        """The number of levels in training is at least this, since a split has two sides."""
        return max(self.code_count, 1 if self.categorical.isna().any() else 2)

    @property
    def spare_count(self) -> int:
        """The number of codes to search beyond those of the levels."""
        return min(max(self.code_count - self.level_count, 1), MAX_SPARE_CODES)

    @property
    def lacks_levels(self) -> bool:
        return self.level_count < self.min_training_count

    @property
    def identity_codes(self) -> Ints:
        """Each level's own code, followed by the spare codes."""
        return np.arange(self.level_count + self.spare_count)

    @cached_property
    def sorted_codes(self) -> Ints:
        """Each level's code under `astype("category")`, followed by the spare codes."""
        codes, levels = self.identity_codes, self.categorical.categories
        codes[: len(levels)] = pd.Categorical(levels.to_numpy()).codes
        return codes

    def list_gap_codes(self, width: int) -> Ints:
        """Return the codes (candidates × codes) if `width` adjacent levels are absent."""
        codes, count = self.identity_codes, min(self.level_count, MAX_GAP_INDICES)
        starts = np.linspace(0, self.level_count - 1, count).astype(np.intp)
        return np.array([np.append(codes[:k], np.roll(codes[k:], -width)) for k in starts])


def list_coded_inputs(trees: TreeEnsembleSpec, table: Table) -> list[CodedInput]:
    """Return the inputs in `table` that `trees` split on by the table's own codes."""
    if not (indices := trees.encode.find_coded_inputs(table)):
        return []
    assert isinstance(table, FrameTable)
    inputs = np.arange(len(table.names)) if trees.inputs is None else trees.inputs
    code_counts = np.zeros(len(inputs), np.int64)
    if trees.category_set is not None:
        nodes = np.flatnonzero(trees.category_set >= 0)
        set_counts = np.zeros(len(trees.set_starts) - 1, np.int64)
        set_indices = np.repeat(np.arange(len(set_counts)), np.diff(trees.set_starts))
        np.maximum.at(set_counts, set_indices, trees.set_members + 1)
        np.maximum.at(code_counts, trees.column[nodes], set_counts[trees.category_set[nodes]])
    is_used = np.bincount(trees.column[trees.left >= 0], minlength=len(inputs)) > 0
    return [
        CodedInput(table.names[j], table.arrays[j], columns, int(code_counts[columns].max()))
        for j in indices
        if len(columns := np.flatnonzero((inputs == j) & is_used))
        and len(table.arrays[j].categories)
    ]


class LevelSplits:
    """The weight of each level at the largest splits on an input that have no other above them.

    The rows that reach those splits are the same under any codes, so no candidate needs routing.
    """

    def __init__(self, model: CoverModel, visits: NodeVisits, coded: CodedInput) -> None:
        is_candidate = model.find_topmost_splits(coded.columns)
        is_candidate &= np.isin(model.columns, coded.columns)
        entries = np.flatnonzero(is_candidate[visits.nodes])
        totals = np.bincount(visits.nodes[entries], visits.weights[entries], len(is_candidate))
        nodes = rank_descending(totals)[: min(MAX_NODES, np.count_nonzero(totals))]
        node_indices = np.full(len(totals), -1)
        node_indices[nodes] = np.arange(len(nodes))
        entries = entries[node_indices[visits.nodes[entries]] >= 0]
        self._rows, self._row_weights = visits.rows[entries], visits.weights[entries]
        self.coded, self.node_count = coded, len(nodes)
        self._model, self._nodes, self._totals = model, nodes, totals[nodes]
        # Both are codes × nodes, with a last row for missing values, whose code is -1.
        values = np.append(coded.identity_codes, np.nan)
        self._weights = np.zeros((len(values), len(nodes)))
        self._goes_left = model.compute_directions(
            np.tile(nodes, len(values)), values.repeat(len(nodes))
        ).reshape(self._weights.shape)
        self._entries = coded.categorical.codes[self._rows], node_indices[visits.nodes[entries]]
        np.add.at(self._weights, self._entries, self._row_weights)

    def _sum_left_weights(self, codes: Ints) -> Floats:
        missing = self._weights[-1] * self._goes_left[-1]
        present = np.einsum("ln,...ln->...n", self._weights[:-1], self._goes_left[codes])
        return np.asarray(present + missing)

    def _sum_chi_squares(self, left_weights: Floats) -> Array:
        chi_squares = self._model.compute_chi_squares(self._nodes, left_weights, self._totals)
        return np.asarray(chi_squares.sum(axis=-1))

    def compute_costs(self, codes: Ints) -> Array:
        """Return the chi-square under `codes`, which may have a leading axis of candidates."""
        return self._sum_chi_squares(self._sum_left_weights(codes))

    def compute_given_effect_size(self) -> float:
        chi_square = float(self.compute_costs(self.coded.identity_codes))
        return Misfit(chi_square, self.node_count, float(self._totals.sum())).effect_size

    def compute_z_score(self, codes: Ints) -> float:
        """Return by how many standard errors the given codes misfit in the direction of `codes`.

        The errors are summed by row, since many trees repeat the same split.
        """
        fractions = self._model.left_fractions[self._nodes]
        change = self._sum_left_weights(self.coded.identity_codes) - self._sum_left_weights(codes)
        slopes = change / self._totals / (fractions * (1 - fractions) + 0.01)
        residuals = (slopes * (self._goes_left - fractions))[self._entries] * self._row_weights
        sums = np.bincount(self._rows, residuals)
        return float(sums.sum() / max(np.linalg.norm(sums), 1e-300))

    def search_codes(self) -> Ints:
        """Return each level's code in a significantly better order, or else its own."""
        coded, identity = self.coded, self.coded.identity_codes
        given_cost = self.compute_costs(identity)
        if given_cost <= 2 * self.node_count + 10:
            return identity
        # A listed level without rows was probably filtered out, so no other may take its code.
        is_listed = identity < coded.level_count
        is_fixed = is_listed & ~np.isin(identity, coded.categorical.codes)
        reversed_codes = np.append(identity[is_listed][::-1], identity[~is_listed])
        gaps = coded.list_gap_codes(1)
        starts = np.vstack([identity, reversed_codes, gaps, np.argsort(gaps, axis=1)])
        starts = starts[(starts == identity)[:, is_fixed].all(axis=1)]
        codes = self._swap_codes(starts[self.compute_costs(starts).argmin()], is_fixed)
        sorted_cost = self.compute_costs(coded.sorted_codes)
        if sorted_cost < max(given_cost / MIN_SORTED_GAIN_RATIO, self.compute_costs(codes)):
            codes = coded.sorted_codes
        return codes if self.compute_z_score(codes) > MIN_SEARCH_Z_SCORE else identity

    def _swap_codes(self, codes: Ints, is_fixed: Bools) -> Ints:
        """Return `codes` after greedy swaps, each of which includes a frequent level."""
        weights, movable = self._weights[:-1], np.flatnonzero(~is_fixed)
        frequent = movable[rank_descending(weights[movable].sum(axis=1))[:MAX_SWAPS]]
        differences = weights[frequent, np.newaxis] - weights[movable]
        for _ in range(MAX_SWAPS):
            goes_left, left_weights = 1.0 * self._goes_left[codes], self._sum_left_weights(codes)
            changes = differences * (goes_left[movable] - goes_left[frequent, np.newaxis])
            costs = self._sum_chi_squares(left_weights + changes)
            first, second = np.unravel_index(costs.argmin(), costs.shape)
            if costs[first, second] > 0.97 * self._sum_chi_squares(left_weights) - 1:
                break
            pair = np.array([frequent[first], movable[second]])
            codes[pair] = codes[pair[::-1]]
        return codes


class Recoding(NamedTuple):
    """The best codes of one input, and the effect sizes with the best codes in all others."""

    splits: LevelSplits
    codes: Ints
    before: float  # of the input, under its given codes
    after: float  # of the input, under `codes`
    shift: float  # of all other inputs

    @property
    def is_decisive(self) -> bool:
        """Whether `codes` repair a misfit that another population does not explain."""
        splits, coded = self.splits, self.splits.coded
        if splits.compute_z_score(self.codes) < MIN_Z_SCORE:
            return False
        gain = self.before - MIN_EFFECT_SIZE
        min_ratio = MIN_GAIN_RATIO if self.shift < MAX_SHIFT else MIN_SHIFTED_GAIN_RATIO
        is_repaired = self.after < MAX_REMAINING_EFFECT_SIZE
        return (is_repaired and gain > min_ratio * max(self.after, self.shift)) or (
            np.array_equal(self.codes, coded.sorted_codes)
            and coded.level_count >= MIN_SORTED_LEVELS
            and self.after < min(gain / MIN_SORTED_GAIN_RATIO, self.shift)
        )

    @property
    def lacks_only_last_levels(self) -> bool:
        """Whether the given codes of an input that lacks levels fit better than shifted ones."""
        splits, coded = self.splits, self.splits.coded
        if 2 * coded.level_count <= coded.min_training_count:  # the frequencies then show nothing
            return False
        shifted = np.vstack([coded.list_gap_codes(width) for width in {1, coded.spare_count}])
        cost = splits.compute_costs(coded.identity_codes)
        is_best_shift = cost < splits.compute_costs(shifted).min()
        fits = self.before < MIN_EFFECT_SIZE or cost <= 2 * splits.compute_costs(self.codes)
        return bool(is_best_shift and fits)


def _iter_recodings(
    trees: TreeEnsembleSpec, inputs: list[CodedInput], values: Floats
) -> Iterator[Recoding]:
    """Yield each input's best codes. `values` are the encoded rows (spec columns × rows)."""
    model, values = CoverModel(trees, TREE_COUNT), values.copy()
    best = [coded.identity_codes for coded in inputs]
    # Wrong codes in one input also distort the rows that reach the splits on the others.
    for round_index in range(SEARCH_ROUND_COUNT + 1):
        visits = model.reweight_by_score(model.route_rows(values))
        all_splits = [LevelSplits(model, visits, coded) for coded in inputs]
        if round_index == 0:
            initial_effects = [splits.compute_given_effect_size() for splits in all_splits]
        if round_index == SEARCH_ROUND_COUNT:
            break
        previous, best = best, [splits.search_codes() for splits in all_splits]
        if all(map(np.array_equal, previous, best)):
            break
        for coded, codes in zip(inputs, best, strict=True):
            values[coded.columns] = np.append(codes, np.nan)[coded.categorical.codes]
    misfits = model.compute_column_misfits(visits)
    misfits[:, 1] *= NOISE_MARGIN
    for coded, splits, codes, initial in zip(
        inputs, all_splits, best, initial_effects, strict=True
    ):
        is_input = np.isin(np.arange(len(misfits)), coded.columns)
        after, shift = (Misfit(*misfits[m].sum(axis=0)).effect_size for m in (is_input, ~is_input))
        before = min(initial, splits.compute_given_effect_size())  # the weights favour either
        yield Recoding(splits, codes, before, after, shift)


def describe_wrong_codes(
    trees: TreeEnsembleSpec, inputs: list[CodedInput], values: Floats
) -> str | None:
    """Return why the codes of one of `inputs` are not those of training; None without evidence."""
    searched = [coded for coded in inputs if coded.level_count <= MAX_LEVELS]
    recodings = {entry.splits.coded: entry for entry in _iter_recodings(trees, searched, values)}
    for coded in inputs:
        if coded.lacks_levels and not (
            coded in recodings and recodings[coded].lacks_only_last_levels
        ):
            return (
                f"The model knows the categories of {coded.name!r} only by code. It was fitted on "
                f"at least {coded.min_training_count} and `data` lists {coded.level_count}, so "
                f"their codes may have shifted. {REMEDY}"
            )
    for coded, recoding in sorted(recodings.items(), key=lambda item: -item[1].before):
        if recoding.is_decisive:
            # A searched order is not quoted, since levels of equal frequency may be confused in it.
            is_sorted = np.array_equal(recoding.codes, coded.sorted_codes)
            hint = ": sorted categories fit better" if is_sorted else ""
            return (
                f"The model knows the categories of {coded.name!r} only by code, and its trees "
                f"show other codes than those in `data`{hint}. {REMEDY}"
            )
    return None
