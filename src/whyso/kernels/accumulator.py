"""Output slots, and the accumulator to which Shapley kernels add their results.

For Shapley values, slot i is player i. For interaction values, the slots are the lower triangle of
the players × players matrix, in row-major order. An off-diagonal slot holds the whole interaction
of its pair. A diagonal slot holds the main effect: the player's Shapley value minus half of each of
its interactions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import helper, kernel


class Accumulator(NamedTuple):
    """A view of a larger result. Slot s of row r is `array[slot_indices[s], first_row + r]`."""

    array: Array
    slot_indices: Array
    first_row: int

    def skip_rows(self, row_count: int) -> Accumulator:
        """Return a view of the same array that starts `row_count` rows later."""
        return self._replace(first_row=self.first_row + row_count)


def create_accumulator(slot_count: int, row_count: int) -> Accumulator:
    return Accumulator(np.zeros((slot_count, row_count)), np.arange(slot_count), 0)


def count_slots(player_count: Any, interactions: bool) -> Any:
    """Return the number of slots for `player_count`, which is an integer or an array of them."""
    return player_count * (player_count + 1) // 2 if interactions else player_count


@helper
def get_slot(player: int, other_player: int, interactions: bool) -> int:
    """Return the slot of a pair of players; without `interactions`, the slot of `player`."""
    if not interactions:
        return player
    low, high = min(player, other_player), max(player, other_player)
    return (high * (high + 1) >> 1) + low


@helper
def add_to_slot(accumulator: Accumulator, slot: int, first_row: int, values: Array) -> None:
    """Add `values` to one slot of consecutive rows."""
    target = accumulator.array[accumulator.slot_indices[slot], accumulator.first_row + first_row :]
    for row in range(len(values)):
        target[row] += values[row]


@kernel
def add_to_slots(accumulator: Accumulator, values: Array) -> None:
    """Add `values` (slots × rows) to the accumulator."""
    for slot in range(len(values)):
        add_to_slot(accumulator, slot, 0, values[slot])


@kernel
def sum_slots(accumulator: Accumulator, totals: Array) -> None:
    """Add the sum of each row's slots to `totals` (rows)."""
    for index in accumulator.slot_indices:
        values = accumulator.array[index, accumulator.first_row :]
        for row in range(len(totals)):
            totals[row] += values[row]


@kernel
def unpack_interactions(accumulator: Accumulator, features: Array, matrices: Array) -> None:
    """Write each row's slots to a symmetric matrix, with half of an interaction on each side.

    `matrices` is rows × features × features, and `features` maps each player to its index there.
    """
    for row in range(len(matrices)):
        for i in range(len(features)):
            for k in range(len(features)):
                index = accumulator.slot_indices[get_slot(i, k, True)]
                value = accumulator.array[index, accumulator.first_row + row]
                matrices[row, features[i], features[k]] = value if i == k else value / 2
