"""Rewriting lookup tables so that their entries are interventional Shapley values.

For a table f of two columns, and a reference row (A, B), let

    m = E f(A, B),   u(a) = E f(a, B) − m,   v(b) = E f(A, b) − m,   r = f − u − v − m.

The first column's Shapley value is u + r / 2 and the second's is v + r / 2. In the matrix of
interaction values, u and v are on the diagonal, and r / 2 is on each side of it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from whyso.data.arrays import Floats
from whyso.models.lookup.spec import LookupTable


def decompose_tables(
    tables: Sequence[LookupTable], weights: Sequence[Floats], score_count: int
) -> tuple[list[LookupTable], Floats]:
    """Return a table of main effects for each binning, then r / 2 for each pair; and the mean sum.

    `weights` has, for each table, the reference's weight in each of its entries.
    """
    effects: dict[int, Floats] = {}
    interactions, total = [], np.zeros(score_count)

    def add_main_effect(binning: int, entries: Floats, bin_weights: Floats) -> Floats:
        origin = entries[:, [bin_weights.argmax()]]
        mean = (entries - origin) @ bin_weights
        effects[binning] = effects.get(binning, 0.0) + ((entries - origin) - mean[:, None])
        return np.asarray(origin[:, 0] + mean)

    # Entries are taken relative to the most frequent one, so that the values of a column that is
    # constant in the reference are exactly 0.
    for (binnings, entries), joint in zip(tables, weights, strict=True):
        if len(binnings) == 1:
            total += add_main_effect(binnings[0], entries, joint)
            continue
        first_weights, second_weights = joint.sum(axis=1), joint.sum(axis=0)
        second_effect = entries[:, first_weights.argmax()]
        residual = entries - second_effect[:, None]
        first_effect = residual[:, :, second_weights.argmax()].copy()
        residual -= first_effect[:, :, None]
        total += add_main_effect(binnings[0], first_effect, first_weights)
        total += add_main_effect(binnings[1], second_effect, second_weights)

        mean = residual.reshape(len(total), -1) @ joint.ravel()
        first_effect = residual @ second_weights - mean[:, None]
        second_effect = first_weights @ residual - mean[:, None]
        effects[binnings[0]] += first_effect
        effects[binnings[1]] += second_effect
        total += mean
        residual -= (first_effect + mean[:, None])[:, :, None] + second_effect[:, None]
        interactions.append(LookupTable(binnings, residual / 2))
    main_effects = [LookupTable((binning,), entries) for binning, entries in effects.items()]
    return main_effects + interactions, total
