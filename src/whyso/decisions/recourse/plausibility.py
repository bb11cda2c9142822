"""Detecting pairs of values that rarely co-occur in the reference, such as "Wife" and "Male".

A row is also implausible if a one-hot encoding has two levels set, or none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.cells import encode_as_floats, encode_like_reference
from whyso.data.special_values import CodeLabels, mask_codes
from whyso.data.table import Column, Table
from whyso.decisions.recourse.constraints import RARE_FRACTION, ColumnConstraint
from whyso.evaluation.association_sample import MAX_COLUMNS, get_association_sample
from whyso.kernels.plan_regions import RowRules
from whyso.methods.one_hot import find_one_hot
from whyso.methods.special_values import find_special_values
from whyso.models.cells.leaves import pack_states
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.runtime.threads import split_range
from whyso.stats.association import BinnedColumn, bin_column

MAX_BINS, MAX_LEVELS = 8, 30
MIN_EXPECTED_ROWS = 10  # with fewer, a pair can be absent at random
MAX_BATCH_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class _ColumnBinner:
    """Bins one column. Bin ids run through all columns from 1; 0 is plausible with any value."""

    index: int
    column: Column  # special values are in the bin of missing ones
    codes: CodeLabels
    binned: BinnedColumn
    bin_ids: slice

    def assign_bins(self, numbers: Floats) -> Ints:
        """Return the bin id of each numerically encoded value; 0 if the sample has no such bin."""
        observed, rows = np.unique(encode_as_floats(self.column), return_index=True)  # NaN is last
        matches = np.minimum(observed.searchsorted(numbers), len(observed) - 1)
        if self.column.kind == "category":
            is_seen = observed[matches] == numbers
        else:
            matches = np.maximum(matches - (np.isnan(observed[matches]) & ~np.isnan(numbers)), 0)
            is_seen = ~np.isnan(observed[matches]) & ~np.isnan(numbers)
        is_seen |= np.isnan(observed[matches]) & np.isnan(numbers)
        return np.where(is_seen, self.bin_ids.start + self.binned.bin_indices[rows[matches]], 0)


class PlausibilityFilter:
    """Detects implausible plans of the `CandidateActions` that have the same `constraints`."""

    def __init__(self, context: Context, constraints: list[ColumnConstraint]) -> None:
        _, weights = get_association_sample(context)
        indices = [constraint.index for constraint in constraints]
        others = [j for j in context.model.get_used_columns().tolist() if j not in indices]
        binners, bin_count = list[_ColumnBinner](), 1
        for index in [*indices, *others][:MAX_COLUMNS]:
            key = CacheKey("plausibility bins", (index,))
            column, codes, binned = context.get_cached(key, partial(_bin_sample, context, index))
            bin_ids = slice(bin_count, bin_count + len(binned.bin_weights))
            binners.append(_ColumnBinner(index, column, codes, binned, bin_ids))
            bin_count = bin_ids.stop

        changeable, fixed = binners[: len(indices)], binners[len(indices) :]
        effective_size = 1 / np.square(weights).sum()
        self._is_rare = np.zeros((changeable[-1].bin_ids.stop, bin_count), bool)
        for first in changeable:
            for second in (binner for binner in binners if binner is not first):
                expected = np.outer(first.binned.bin_weights, second.binned.bin_weights)
                joint = first.binned.compute_crosstab(second.binned, weights)
                is_rare = joint <= RARE_FRACTION * expected
                is_rare &= expected * effective_size >= MIN_EXPECTED_ROWS
                self._is_rare[first.bin_ids, second.bin_ids] = is_rare
        self._binners = changeable + [b for b in fixed if self._is_rare[:, b.bin_ids].any()]
        # For each action: its new bin, and its column's index in `_binners`.
        new_bins = [b.assign_bins(c.values) for b, c in zip(changeable, constraints, strict=True)]
        self._action_bins = np.concatenate(new_bins)
        self._action_slots = np.repeat(range(len(new_bins)), list(map(len, new_bins)))

        encodings = filter(None, (find_one_hot(context, index) for index in indices))
        self._encodings = list({tuple(each.columns): each for each in encodings}.values())
        # Encodings × (actions, then −1 for none): the change in the number of dummies that are set.
        self._dummy_steps = np.zeros((len(self._encodings), len(self._action_bins) + 1), int)
        self._column_encodings = np.full(len(constraints), -1)
        for k, (steps, encoding) in enumerate(zip(self._dummy_steps, self._encodings, strict=True)):
            for slot, constraint in enumerate(constraints):
                if constraint.index in encoding.columns:
                    is_set = _is_set(replace(constraint.column, values=constraint.values))
                    steps[:-1][self._action_slots == slot] = np.where(is_set, 1, -1)
                    self._column_encodings[slot] = k

    def encode_rows(self, rows: Table) -> Ints:
        """Return each row's bin in each relevant column, then its count of 1s in each encoding."""
        bins = []
        for binner in self._binners:
            column = mask_codes(rows.get_column(binner.index), binner.codes)
            bins.append(binner.assign_bins(encode_like_reference(column, binner.column)))
        counts = [
            np.sum([_is_set(rows.get_column(index)) for index in encoding.columns.tolist()], axis=0)
            for encoding in self._encodings
        ]
        return np.column_stack([*bins, *counts])

    def find_implausible(self, encoded_row: Ints, plans: Ints) -> Bools:
        """Return a mask of the `plans` that break a one-hot encoding or create a rare pair.

        `encoded_row` is from `encode_rows`. Two columns that are already a rare pair are exempt.
        """
        mask = np.zeros(len(plans), bool)
        bins, set_counts = np.split(encoded_row, [len(self._binners)])
        for k, steps in enumerate(self._dummy_steps):
            mask |= self._breaks_encoding(k, set_counts[k], steps[plans].sum(axis=1))
        for batch in split_range(len(plans), max(MAX_BATCH_VALUES // len(bins), 1)):
            plan_indices, steps = np.nonzero(plans[batch] >= 0)
            actions = plans[batch][plan_indices, steps]
            slots, new_bins = self._action_slots[actions], self._action_bins[actions]
            after = np.tile(bins, (len(mask[batch]), 1))
            after[plan_indices, slots] = new_bins
            is_rare = self._is_rare[new_bins[:, np.newaxis], after[plan_indices]]
            is_rare &= ~self._is_rare[bins[slots, np.newaxis], bins]
            mask[batch][plan_indices[is_rare.any(axis=1)]] = True
        return mask

    @property
    def has_overlapping_encodings(self) -> bool:
        return bool(((self._dummy_steps != 0).sum(axis=0) > 1).any())

    def mask_rule_changes(self) -> Bools:
        """Return a mask of the actions that the rules tell apart from the previous action."""
        keys = np.vstack([self._action_slots, self._action_bins, self._dummy_steps[:, :-1]])
        return np.append(True, np.diff(keys).any(axis=0))

    def create_rules(self, encoded_row: Ints, select_by_bit: Callable[[Array], Array]) -> RowRules:
        """Return `find_implausible` in the kernel's form, where each column has its own bin 0."""
        bins, set_counts = np.split(encoded_row, [len(self._binners)])
        column_count = len(self._column_encodings)
        bin_ids, slots, bin_starts, compatible = self._bin_pairs
        is_exempt = self._is_rare[bins[:column_count, np.newaxis], bins][slots]
        is_rare = self._is_rare[bin_ids[:, np.newaxis], bins] & ~is_exempt
        compatible = np.where(is_exempt[:, :column_count], -1, compatible)
        first_ids = bin_ids[bin_starts + 1] - 1
        steps = np.roll(np.arange(-column_count, column_count + 1), -column_count)
        is_broken = [self._breaks_encoding(k, count, steps) for k, count in enumerate(set_counts)]
        return RowRules(
            select_by_bit(np.maximum(self._action_bins - first_ids[self._action_slots], 0)),
            np.append(np.maximum(bins[:column_count] - first_ids, 0), 0),
            bin_starts,
            np.ascontiguousarray(
                np.column_stack([compatible, ~is_rare[:, column_count:].any(axis=1)])
            ),
            self._column_encodings,
            select_by_bit(self._dummy_steps[:, :-1].sum(axis=0)),
            ~np.array(is_broken, bool).reshape(-1, len(steps)),
        )

    @cached_property
    def _bin_pairs(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The bin id and column of each row of `compatible`; `bin_starts`; and its masks."""
        changeable = self._binners[: len(self._column_encodings)]
        ids = [np.r_[0, binner.bin_ids] for binner in changeable]
        bin_ids, sizes = np.concatenate(ids), list(map(len, ids))
        masks = [pack_states(~self._is_rare[bin_ids[:, np.newaxis], other]) for other in ids]
        slots = np.repeat(np.arange(len(ids)), sizes)
        return bin_ids, slots, np.cumsum(sizes) - sizes, np.hstack(masks)

    def _breaks_encoding(self, index: int, set_count: int, steps: Ints) -> Bools:
        """Return which `steps` in the number of set dummies break the encoding at `index`."""
        counts = set_count + steps
        return np.asarray(
            (steps != 0) & ((counts > 1) | (counts < self._encodings[index].is_complete))
        )


def _bin_sample(context: Context, index: int) -> tuple[Column, CodeLabels, BinnedColumn]:
    """Return a column of the association sample without its special values, those, and its bins."""
    table, weights = get_association_sample(context)
    column = table.get_column(index)
    codes = find_special_values(context, index) if column.kind == "number" else {}
    column = mask_codes(column, codes)
    return column, codes, bin_column(column, weights, MAX_BINS, MAX_LEVELS)


def _is_set(dummy: Column) -> Bools:
    """Return which values of a 0/1 or boolean column are 1."""
    if dummy.kind != "category":
        return np.asarray(dummy.values == 1)
    return np.array([*(level == 1 for level in dummy.levels), False])[dummy.values.astype(int)]
