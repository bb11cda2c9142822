"""Designs: the coalitions to evaluate in one game, and the linear map from their values to slots.

A design refers to its `size` players by their index in the game's permutation. Coalition values are
relative to the empty coalition's. If the permutation is random, every design gives unbiased values
that satisfy efficiency. Its slots are the players, or for interactions the flat matrix of pairs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from whyso.data.arrays import Array, Bools, Floats, Ints


class Design(ABC):
    size: int
    cost: int  # the number of coalitions, besides the empty and the full one
    full_weights: Floats  # for each slot, the weight of the full coalition's value

    @abstractmethod
    def get_members(self, coalitions: slice) -> Bools:
        """Return the membership mask of these coalitions (players × coalitions)."""

    @abstractmethod
    def get_weights(self, coalitions: slice) -> Any:
        """Return the weights of these coalitions' values (slots × coalitions), dense or sparse."""


class Enumeration(Design):
    """Every coalition, which is exact. They are generated on demand, as there may be millions."""

    def __init__(self, size: int, interactions: bool) -> None:
        self.size, self._interactions, self.cost = size, interactions, 2**size - 2
        self.full_weights = self.get_weights(slice(self.cost, self.cost + 1))[:, 0]

    def get_members(self, coalitions: slice) -> Bools:
        masks = np.arange(coalitions.start + 1, coalitions.stop + 1)
        return (masks >> np.arange(self.size)[:, None] & 1).astype(bool)

    def get_weights(self, coalitions: slice) -> Floats:
        members = self.get_members(coalitions)
        other_counts, signs = members.sum(axis=0) - members, np.where(members, 1.0, -1.0)
        weights = signs * _compute_shapley_weights(self.size - 1)[other_counts]
        if not self._interactions or self.size == 1:
            return weights
        players = np.arange(self.size)
        other_counts = np.clip(other_counts[:, None] - members, 0, self.size - 2)
        matrix = signs[:, None] * signs * _compute_shapley_weights(self.size - 2)[other_counts] / 2
        matrix[players, players] = 0.0
        matrix[players, players] = weights - matrix.sum(axis=1)
        return matrix.reshape(self.size**2, -1)


class AntitheticPermutation(Design):
    """The mean of each player's marginal contributions in one permutation and in its reverse.

    An ignored player therefore gets exactly 0. For interactions, each marginal contribution is
    evaluated again with each other player's membership toggled.
    """

    def __init__(self, size: int, interactions: bool) -> None:
        self.size = size
        players = np.arange(size)
        # A term is a slot, a weight, and a coalition: a prefix length, and a player to toggle.
        terms: list[tuple[Ints, Any, Ints, Ints]] = []
        diagonal, no_toggle = players * (size + 1) if interactions else players, np.full(size, -1)
        terms += [(diagonal, 0.5, players + 1, no_toggle), (diagonal, -0.5, players, no_toggle)]
        # The reverse permutation evaluates the complements, which negates a first difference.
        reverse_signs = [-1.0, -1.0]
        if interactions:
            i, k = np.nonzero(players[:, None] != players)
            for length, join_sign in ((i + 1, 1), (i, -1)):
                for toggle, toggle_sign in ((k, 1), (np.full(len(k), -1), -1)):
                    weight = join_sign * toggle_sign * np.where(k > i, 1, -1) / 8
                    terms += [(s, weight, length, toggle) for s in (i * size + k, k * size + i)]
                    terms += [(p * (size + 1), -weight, length, toggle) for p in (i, k)]
                    reverse_signs += [1.0] * 4

        slots, lengths, toggles = (np.concatenate([term[n] for term in terms]) for n in (0, 2, 3))
        weights = [np.broadcast_to(term[1], len(term[0])) for term in terms]
        reverse_weights = [sign * part for sign, part in zip(reverse_signs, weights, strict=True)]
        keys, columns = np.unique(_encode_coalitions(lengths, toggles, size), return_inverse=True)
        forward = sparse.csc_array((np.concatenate(weights), (slots, columns)))
        reverse = sparse.csc_array((np.concatenate(reverse_weights), (slots, columns)))
        is_empty, is_full = keys == 0, keys == size * (size + 1)
        is_proper = ~(is_empty | is_full)
        self.full_weights = (forward[:, is_full] + reverse[:, is_empty]).toarray()[:, 0]
        self._weights = sparse.hstack([forward[:, is_proper], reverse[:, is_proper]], format="csc")
        self._lengths, toggles = np.divmod(np.tile(keys[is_proper], 2), size + 1)
        self._toggles = toggles - 1
        self.cost = len(self._lengths)

    def get_members(self, coalitions: slice) -> Bools:
        players = np.arange(self.size)[:, None]
        is_reverse = np.arange(coalitions.start, coalitions.stop) >= self.cost // 2
        is_in_prefix = players < self._lengths[coalitions]
        return is_in_prefix ^ (players == self._toggles[coalitions]) ^ is_reverse

    def get_weights(self, coalitions: slice) -> Any:
        is_all = coalitions.stop - coalitions.start == self.cost
        return self._weights if is_all else self._weights[:, coalitions]


def _encode_coalitions(lengths: Ints, toggles: Ints, size: int) -> Ints:
    """Return a canonical key for each prefix with one player toggled. A toggle of -1 is none."""
    extends, shortens = toggles == lengths, (toggles == lengths - 1) & (toggles >= 0)
    # Removing the last player but one equals adding the last player to a prefix shorter by two.
    skips_one = (toggles == lengths - 2) & (toggles >= 0)
    lengths, toggles = lengths + extends - shortens - 2 * skips_one, toggles + skips_one
    return lengths * (size + 1) + np.where(extends | shortens, 0, toggles + 1)


def _compute_shapley_weights(other_count: int) -> Floats:
    """Return s! (n − s)! / (n + 1)! for each coalition size s of the n other players."""
    from scipy.special import beta  # imported here, because tree models never need it

    sizes = np.arange(other_count + 1)
    return beta(sizes + 1, other_count - sizes + 1)


def compute_enumeration_cost(sizes: Array | int) -> Floats:
    return np.maximum(2.0 ** np.minimum(sizes, 200) - 2, 0)


def compute_permutation_cost(sizes: Array | int, interactions: bool) -> Ints:
    steps = np.maximum(np.asarray(sizes, np.int64) - 1, 0)
    return 2 * steps * (steps + 1 if interactions else 1)


get_enumeration_design = lru_cache(maxsize=64)(Enumeration)
get_permutation_design = lru_cache(maxsize=64)(AntitheticPermutation)
