"""The Shapley values of one leaf, for one explained row and one reference row.

Interventional TreeSHAP is a sum of these games over leaves and reference rows. Merge the splits on
the leaf's path into one *condition* for each player. A coalition takes its members' values from the
explained row, and the other players' values from the reference row. Each player is one of:

- *kept*: only the explained row passes its condition, so it must be in the coalition;
- *replaced*: only the reference row passes, so it must be outside the coalition;
- a dummy, if both rows pass. If neither passes, no coalition reaches the leaf.

With a kept and b replaced players, a kept one gets (a − 1)! b! / (a + b)! of the leaf's value and a
replaced one gets −a! (b − 1)! / (a + b)!. Interaction values also depend only on a and b, so one
small table of weights serves all leaves.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from whyso.data.arrays import Floats

# The roles of a player, then those of a pair of players.
KEPT, REPLACED, BOTH_KEPT, MIXED, BOTH_REPLACED = range(5)


@lru_cache(maxsize=16)
def compute_shapley_weights(max_players: int, interactions: bool) -> Floats:
    """Return the weights of a leaf's value, indexed by role, replaced count and kept count.

    With `interactions`, the weights of `KEPT` and `REPLACED` are those of the main effects.
    """
    a = np.arange(max_players + 1)
    b = a[:, None]
    # beta[b + 2, a + 2] = a! b! / (a + b + 1)!, after two rows and columns of zeros.
    beta = np.pad(np.cumprod(np.where(b == 0, 1, b) / (a + b + 1), axis=0), (2, 0))

    weights = np.empty((5, max_players + 1, max_players + 1))
    weights[KEPT] = beta[2:, 1:-1]
    weights[REPLACED] = -beta[1:-1, 2:]
    weights[BOTH_KEPT] = beta[2:, :-2]
    weights[MIXED] = -beta[1:-1, 1:-1]
    weights[BOTH_REPLACED] = beta[:-2, 2:]
    if interactions:
        weights[KEPT] -= ((a - 1) * weights[BOTH_KEPT] + b * weights[MIXED]) / 2
        weights[REPLACED] -= ((b - 1) * weights[BOTH_REPLACED] + a * weights[MIXED]) / 2
    return weights
