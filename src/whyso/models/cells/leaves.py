"""The variables of a search, and a model's leaves as boxes of their states."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, compute_start_offsets


def pack_states(masks: Bools) -> Ints:
    """Return boolean masks (boxes × states) as int64 words (boxes × words)."""
    padded = np.pad(masks, [(0, 0), (0, -masks.shape[1] % 64)])
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.int64)


def unpack_states(words: Ints, state_count: int) -> Bools:
    """Return the inverse of `pack_states`."""
    bytes_ = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(bytes_, axis=1, count=state_count, bitorder="little").view(bool)


def compute_word_starts(state_counts: Ints) -> Ints:
    return compute_start_offsets(-(-state_counts // 64))


@dataclass(frozen=True, eq=False)
class Space:
    """Independent variables. Each is a column of the user's, or a bin column that is left free.

    Attributes:
        state_counts: For each variable.
        columns: Each variable's column of the reference; -1 for a free bin column.
        bin_columns: For each part, the variable of each of its bin columns, and that bin column's
            bin in each of the variable's states.
    """

    state_counts: Ints
    columns: Ints
    bin_columns: Mapping[Hashable, tuple[Ints, Sequence[Array]]]

    @cached_property
    def word_starts(self) -> Ints:
        return compute_word_starts(self.state_counts)

    @cached_property
    def full_box(self) -> Ints:
        words = [pack_states(np.ones((1, count), bool))[0] for count in self.state_counts]
        return np.concatenate([np.zeros(0, np.int64), *words])

    def get_words(self, variable: int) -> slice:
        return slice(*self.word_starts[variable : variable + 2])


class Leaves(NamedTuple):
    """Trees as lists of leaves. The leaves of one tree are adjacent, and partition the space."""

    boxes: Ints  # leaves × words
    values: Floats
    trees: Ints  # ascending

    @classmethod
    def concatenate(cls, items: Sequence[Leaves], space: Space) -> Leaves:
        """Return the trees of all `items`, without the leaves that hold no point."""
        offsets = compute_start_offsets([item.trees.max(initial=-1) + 1 for item in items])
        boxes = np.vstack([space.full_box[np.newaxis][:0], *(item.boxes for item in items)])
        values = np.concatenate([[], *(item.values for item in items)])
        trees = [item.trees + offset for item, offset in zip(items, offsets, strict=False)]
        leaves = cls(boxes, values, np.concatenate([offsets[:0], *trees]))
        if not boxes.size:
            return leaves
        has_states = np.bitwise_or.reduceat(boxes, space.word_starts[:-1], axis=1)
        return leaves.take(np.asarray(has_states.all(axis=1)))

    def take(self, mask: Bools) -> Leaves:
        return self if mask.all() else Leaves(self.boxes[mask], self.values[mask], self.trees[mask])

    @property
    def tree_ranges(self) -> Ints:
        """The first leaf of each tree, and the one after its last (trees × 2)."""
        starts = np.flatnonzero(np.diff(self.trees, prepend=-1, append=-1))
        return np.column_stack([starts[:-1], starts[1:]])
