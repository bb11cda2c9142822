"""The allowed values as states, and the model as boxes of those states.

A state is a run of one column's actions that neither the model nor the plausibility rules tell
apart. Every allowed value goes through the model's own steps and casts, so the states cover all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, compute_start_offsets, concatenate_ranges
from whyso.data.table import Table
from whyso.decisions.recourse.actions import CandidateActions
from whyso.decisions.recourse.components import ComponentTree, ScoreComponent
from whyso.kernels.plan_regions import RowLeaves, RowScore
from whyso.models.cells.leaves import Leaves, Space, compute_word_starts
from whyso.models.cells.linear_terms import UnprovableError
from whyso.models.cells.model import MAX_BOX_WORDS
from whyso.models.cells.parts import PiecewisePart
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.runtime.threads import split_range

BATCH_ROWS = 64  # one word of a box has a bit for each
SUM_RTOL = 1e-12  # of the search's own sums, relative to the magnitudes of their terms
MIXED_COLUMNS = "the model combines a changeable column with another"


class RowModel(NamedTuple):
    """The model as a function of one row's changeable columns."""

    leaves: RowLeaves
    score: RowScore


class ActionStates:
    """The states of `actions`. Raises `UnprovableError` if no search of them would be valid.

    Attributes:
        first_actions: The first action of each state.
        bit_indices: Each state's bit in a box, where each column starts a new word.
        word_starts: Each column's first word, then the number of words.
    """

    def __init__(self, actions: CandidateActions, tree: ComponentTree, max_changes: int) -> None:
        self._tree, self._max_changes = tree, max_changes
        self._columns = np.array([constraint.index for constraint in actions.constraints])
        action_slots = self._columns.searchsorted(actions.columns[:-1])
        self._slots = {part: self._trace_bin_columns(part) for part in tree.parts}
        terms = np.zeros((len(tree.components), len(action_slots)))
        self._tolerances = np.zeros(len(terms))
        for index, component in enumerate(tree.components):
            by_slot = self._compute_terms(component, actions.table)
            terms[index] = by_slot[action_slots, np.arange(len(action_slots))]
            errors = [_bound_rounding(m, w, actions.table).max() for m, w in component.linear]
            self._tolerances[index] = max_changes * sum(errors)

        is_first = actions.plausibility.mask_rule_changes()
        is_first[1:] |= (terms[:, 1:] != terms[:, :-1]).any(axis=0)
        bins = {part: part.bin_rows(actions.table) for part in tree.parts}
        for part, slots in self._slots.items():
            for bin_column in np.flatnonzero(slots < len(self._columns)):
                is_same_column = action_slots[1:] == slots[bin_column]
                is_first[1:] |= is_same_column & (np.diff(bins[part][bin_column]) != 0)
        self.first_actions = np.flatnonzero(is_first)
        state_counts = np.bincount(action_slots[is_first])
        self.word_starts = compute_word_starts(state_counts)
        first_bits = np.repeat(64 * self.word_starts[:-1], state_counts)
        self.bit_indices = first_bits + concatenate_ranges(state_counts)

        leaf_count = sum(part.leaf_count for c in tree.components for part, _ in c.piecewise)
        if leaf_count * (self.word_starts[-1] + len(self._columns) + 1) > MAX_BOX_WORDS:
            raise UnprovableError("the model has too many leaves and thresholds to search")
        self._terms = self.select_by_bit(terms)
        self._bins = {part: self.select_by_bit(part_bins) for part, part_bins in bins.items()}

    def select_by_bit(self, by_action: Array) -> Array:
        """Return the value of each bit's state, or 0, given each action's along the last axis."""
        by_bit = np.zeros((*by_action.shape[:-1], 64 * self.word_starts[-1]), by_action.dtype)
        by_bit[..., self.bit_indices] = by_action[..., self.first_actions]
        return by_bit

    def iter_row_models(self, rows: Table) -> Iterator[RowModel]:
        """Yield the model of each of `rows`."""
        word_counts = np.diff(self.word_starts)
        current_words = self.word_starts[1:] + np.arange(len(self._columns))
        for _, batch in rows.iter_batches(BATCH_ROWS):
            leaves, components = self._create_leaves(batch)
            current_masks, row_masks = leaves.boxes[:, current_words], leaves.boxes[:, -1].copy()
            boxes = np.delete(leaves.boxes, [*current_words, -1], axis=1)
            sums = [self._sum_fixed_terms(c, batch) for c in self._tree.components]
            constants, tolerances, current_terms = map(np.stack, zip(*sums, strict=True))
            for row in range(len(batch)):
                indices = np.flatnonzero(row_masks >> row & 1)
                is_required: Bools = current_masks[indices] >> row & 1 == 0
                counts = is_required.sum(axis=1)
                has_states = np.bitwise_or.reduceat(boxes[indices], self.word_starts[:-1], axis=1)
                is_reached = (counts <= self._max_changes) & (~is_required | (has_states != 0)).all(
                    1
                )
                indices = indices[is_reached]
                row_leaves = RowLeaves(
                    np.ascontiguousarray(boxes[indices]),
                    leaves.values[indices],
                    leaves.trees[indices],
                    components[indices],
                    np.ascontiguousarray(is_required[is_reached]),
                    counts[is_reached],
                )
                terms = self._terms - current_terms[:, :, row].repeat(64 * word_counts, axis=1)
                magnitudes = np.bincount(row_leaves.components, abs(row_leaves.values), len(terms))
                magnitudes = magnitudes + np.abs(constants[:, row]) + np.abs(terms).max(axis=1)
                score = RowScore(
                    constants[:, row].copy(),
                    np.ascontiguousarray(terms),
                    tolerances[:, row] + self._tolerances + SUM_RTOL * magnitudes,
                    self._tree.parents,
                    self._tree.link_tables,
                    self._tree.thresholds,
                )
                yield RowModel(row_leaves, score)

    def _find_slot(self, inputs: ModelInputs, input_indices: Ints) -> int:
        """Return the index of the changeable column behind some inputs, or their count if none."""
        sources = inputs.get_source_columns(input_indices)
        slots = np.flatnonzero((self._columns[:, np.newaxis] == sources).any(axis=1))
        if len(slots) and len(sources) > 1:
            raise UnprovableError(MIXED_COLUMNS)
        return int(slots[0]) if len(slots) else len(self._columns)

    def _trace_bin_columns(self, part: PiecewisePart) -> Ints:
        """Return `_find_slot` of each bin column."""
        combined_slot = self._find_slot(part.inputs, part.combined_inputs)
        slots = [
            self._find_slot(part.inputs, indices) if indices[0] >= 0 else combined_slot
            for indices in part.input_indices[:, np.newaxis]
        ]
        return np.array(slots, np.int64)

    def _compute_terms(self, component: ScoreComponent, rows: Table) -> Floats:
        """Return each changeable column's linear terms and offsets (columns × rows)."""
        terms = np.zeros((len(self._columns), len(rows)))
        for model, weights in component.linear:
            for column in np.intersect1d(self._columns, model.get_used_columns()).tolist():
                inputs = model.find_inputs(column)
                slot = self._find_slot(model.inputs, inputs)
                for row_slice in split_range(len(rows), model.inputs.compute_batch_size(1)):
                    batch = rows.slice_rows(row_slice)
                    terms[slot, row_slice] += model.compute_input_terms(batch, inputs, weights).sum(
                        0
                    )
        for term, slopes in component.offsets:
            terms += (self._columns[:, None] == term.columns) @ (
                term.compute_offsets(rows) * slopes
            ).T
        return terms

    def _sum_fixed_terms(
        self, component: ScoreComponent, rows: Table
    ) -> tuple[Floats, Floats, Floats]:
        """Return each row's sum without leaves or children, its tolerance, and its terms."""
        constants, tolerances = np.full(len(rows), component.constant), np.zeros(len(rows))
        for part, weights in component.piecewise:
            assert isinstance(part.model, ConvertedModel)
            tolerances += _bound_rounding(part.model, weights, rows)
        for model, weights in component.linear:
            constants += model.predict_raw(rows) @ weights
            tolerances += _bound_rounding(model, weights, rows)
        for term, slopes in component.offsets:
            constants += term.compute_offsets(rows) @ slopes
        return constants, tolerances, self._compute_terms(component, rows)

    def _create_leaves(self, rows: Table) -> tuple[Leaves, Ints]:
        """Return all components' leaves, and the component of each.

        After its states, each changeable column has a word for its current value in each of `rows`.
        A last word is for those rows' other columns.
        """
        bit_starts, bin_columns = 64 * self.word_starts, {}
        for part, slots in self._slots.items():
            current_bins = part.bin_rows(rows)[:, np.arange(BATCH_ROWS) % len(rows)]
            bins = [
                np.append(
                    state_bins[slice(*bit_starts[[slot, min(slot + 1, len(self._columns))]])],
                    current,
                )
                for slot, state_bins, current in zip(
                    slots, self._bins[part], current_bins, strict=True
                )
            ]
            bin_columns[part] = slots, bins
        state_counts = np.append(np.diff(bit_starts), 0) + BATCH_ROWS
        space = Space(state_counts, np.append(self._columns, -1), bin_columns)  # type: ignore[arg-type]
        items = [
            (index, part.create_leaves(space, weights))
            for index, component in enumerate(self._tree.components)
            for part, weights in component.piecewise
        ]
        leaves = Leaves.concatenate([item for _, item in items], space)
        tree_starts = compute_start_offsets([item.trees[-1] + 1 for _, item in items])
        components = np.array([index for index, _ in items], np.int64)
        return leaves, components[tree_starts.searchsorted(leaves.trees, "right") - 1]


def _bound_rounding(model: ConvertedModel, weights: Floats, rows: Table) -> Floats:
    """Return a bound on the library's rounding error in each row's raw scores times `weights`."""
    tolerances = np.broadcast_to(model.compute_tolerance(rows), (len(rows), len(weights)))
    return np.asarray(tolerances @ np.abs(weights))
