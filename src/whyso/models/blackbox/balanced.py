"""Designs with less variance for their cost than permutations have, and still exactly unbiased.

Shapley values depend only on the differences between coalitions and their complements. A balanced
design evaluates nearly orthogonal coalitions of every size, each with its complement. Its weights
are the best linear estimator (kriging) for games whose effects decay with their order. They meet
one constraint for each coalition size: averaged over permutations, that size has the same weight as
in the Shapley value. The prior on the game affects only the variance; the constraints remove bias.
"""

from __future__ import annotations

from functools import lru_cache
from math import comb

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.models.blackbox.designs import (
    Design,
    compute_enumeration_cost,
    compute_permutation_cost,
    get_permutation_design,
)

RELATIVE_COSTS = np.array([1, 1.25, 1.5, 2, 2.5, 3.25, 4.5, 6, 8, 11])  # 1 is a permutation design
MAX_PLAYERS = 100  # these two limits keep the time to build a design to a fraction of a second
MAX_COALITIONS = 500
SWEEP_COUNT = 10
PRIOR_ORDER = 1.5  # the mean number of players in an effect


class BalancedDesign(Design):
    def __init__(self, members: Bools, weights: Floats) -> None:
        """`members` (coalitions × players) omits complements; `weights` is as `_solve_weights`."""
        self.size, self.cost = members.shape[1], 2 * len(members)
        self.full_weights = weights[0]
        self._members = np.vstack([members, ~members]).T.copy()
        self._weights = np.vstack([weights[1:], -weights[1:]]).T

    def get_members(self, coalitions: slice) -> Bools:
        return self._members[:, coalitions]

    def get_weights(self, coalitions: slice) -> Floats:
        return self._weights[:, coalitions]


def list_balanced_costs(sizes: Ints) -> Ints:
    """Return the available costs for each game size, ascending (sizes × `RELATIVE_COSTS`)."""
    base_costs = compute_permutation_cost(sizes, interactions=False)[:, None]
    costs = 2 * np.ceil(base_costs * RELATIVE_COSTS / 2).astype(np.int64)
    max_costs = np.minimum(compute_enumeration_cost(sizes) / 2, MAX_COALITIONS)
    is_available = (costs <= max_costs[:, None]) & (sizes <= MAX_PLAYERS)[:, None]
    return np.maximum.accumulate(np.where(is_available, costs, base_costs), axis=1)


@lru_cache(maxsize=256)
def get_balanced_design(size: int, cost: int) -> Design:
    """Return a balanced design, or a permutation design if no unbiased weights exist."""
    members = _choose_coalitions(size, _choose_coalition_sizes(size, cost // 2))
    if (weights := _solve_weights(members)) is None:
        return get_permutation_design(size, False)
    return BalancedDesign(members, weights)


def _choose_coalition_sizes(size: int, count: int) -> Ints:
    """Return `count` sizes of at most `size` / 2, each equally often while it has coalitions."""
    candidates = np.arange(1, size // 2 + 1)
    multiplicities = np.where(2 * candidates == size, 1, 2)  # a complement adds another size
    counts = np.array([min(comb(size, s), 2 * count) for s in candidates.tolist()])
    counts = counts * multiplicities // 2
    sizes, ranks = np.repeat(candidates, counts), np.concatenate([np.arange(n) for n in counts])
    # The golden ratio spreads an incomplete last round over small and large sizes.
    rounds, tie_breaks = ranks // multiplicities[sizes - 1], ranks % 2 + sizes * 0.618034 % 1
    return sizes[np.lexsort((tie_breaks, rounds))[:count]]


def _choose_coalitions(size: int, sizes: Ints) -> Bools:
    """Return coalitions of `sizes` (coalitions × players), decorrelated by greedy swaps."""
    rng = np.random.default_rng(size)
    members = (rng.random((len(sizes), size)).argsort(axis=1) < sizes[:, None]).astype(float)
    weights = np.where(2 * sizes == size, 1, 2) / np.bincount(sizes)[sizes]
    variances = sizes * (size - sizes) / size
    for row in np.tile(np.arange(len(sizes)), SWEEP_COUNT):
        inside, outside = np.flatnonzero(members[row]), np.flatnonzero(members[row] == 0)
        inside = rng.permutation(inside)[:8]
        overlap = members @ members[row] - sizes * sizes[row] / size
        # A swap changes the overlap with each other coalition by -1, 0 or 1.
        squares = (overlap + np.array([[-1], [0], [1]])) ** 2 / (variances * variances[row])
        down, same, up = weights * (squares + 3 * squares**2) * (np.arange(len(sizes)) != row)
        leaving, joining = members[:, inside].T, members[:, outside]
        change = (leaving * (down - same)) @ (1 - joining) + ((1 - leaving) * (up - same)) @ joining
        change = change.round(9)  # so that rounding errors break no tie
        removed, added = np.unravel_index(change.argmin(), change.shape)
        if change[removed, added] <= 0:
            members[row, [inside[removed], outside[added]]] = 0, 1
    return members.astype(bool)


def _solve_weights(members: Bools) -> Floats | None:
    """Return weights (1 + coalitions × players), or None if the constraints cannot be met.

    The first row is for the full coalition; the others for each coalition minus its complement.
    """
    size = members.shape[1]
    members = np.vstack([np.ones(size, bool), members])
    signs, count = np.where(members, 1.0, -1.0), len(members)
    covariance, cross_covariance = _compute_prior_covariances(signs)
    system = np.block([[covariance, signs], [signs.T, np.zeros((size, size))]])
    inverse = np.linalg.pinv(system, rcond=1e-12, hermitian=True)
    free = inverse[:count, :count]  # spans the changes that keep additive games exact
    weights = free @ cross_covariance + inverse[:count, count:]

    sizes = np.arange(1, size // 2 + 1)
    has_size = (members.sum(axis=1) == sizes[:, None]).astype(float)
    centred = signs - signs.mean(axis=1, keepdims=True)

    def compute_bias(weights: Floats) -> Floats:
        return has_size @ (weights * centred).sum(axis=1) - np.where(2 * sizes == size, 1, 2)

    jacobian = has_size @ (free * (centred @ centred.T)) @ has_size.T
    multipliers = np.linalg.pinv(jacobian, rcond=1e-10, hermitian=True) @ compute_bias(weights)
    weights -= free @ (centred * (multipliers @ has_size)[:, None])

    sum_errors = weights.sum(axis=1) - (np.arange(count) == 0)
    errors = (compute_bias(weights), sum_errors, signs.T @ weights - np.eye(size))
    return weights if max(np.abs(error).max() for error in errors) < 1e-11 else None


def _compute_prior_covariances(signs: Floats) -> tuple[Floats, Floats]:
    """Return the differences' covariances with each other and with the Shapley values, unscaled.

    The prior is a sum of independent effects, each of which includes each player at random.
    """
    size = signs.shape[1]
    p = PRIOR_ORDER / size  # the probability that an effect includes a player
    distance = (size - signs @ signs.T) / 2
    covariance = ((1 - 2 * p) ** distance - (1 - 2 * p) ** (size - distance)) / 2
    points, weights = np.polynomial.legendre.leggauss(size // 2 + 1)
    other_counts = np.arange(size)[:, None]
    present, absent = 1 - p + p * points, 1 - p - p * points
    integrals = (present**other_counts * absent ** (size - 1 - other_counts)) @ weights
    members = signs > 0
    return covariance, p / 2 * signs * integrals[members.sum(axis=1, keepdims=True) - members]
