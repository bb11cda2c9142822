"""Path-dependent values of splits on combinations of features, by CatBoost's convention.

Each combined set of features becomes one more feature, and its value is divided equally among its
members.
"""

from __future__ import annotations

from copy import copy

import numpy as np
from scipy import sparse

from whyso.models.trees.ensemble import Ensemble


class JointFeatures:
    """`ensemble` is the original with a joint feature in place of each combination."""

    def __init__(self, original: Ensemble) -> None:
        binning, feature_count = original.binning, len(original.used_features)
        indices = {frozenset([feature]): feature for feature in range(feature_count)}
        joint = np.empty(len(binning.uncredited_parts), np.int32)
        for i, uncredited in enumerate(binning.uncredited_parts):
            members = binning.get_parts(i)["player"]
            credited = np.delete(members, list(uncredited)).tolist()
            joint[i] = indices.setdefault(frozenset(credited or members), len(indices))
        self._fractions = sparse.lil_array((len(indices), feature_count))
        for group, index in indices.items():
            self._fractions[index, list(group)] = 1 / len(group)

        nodes = original.forest.nodes.copy()
        is_combined = nodes["player"] < 0
        nodes["player"][is_combined] = joint[~nodes["player"][is_combined]]
        self.ensemble = copy(original)
        self.ensemble.used_features = np.arange(len(indices))
        self.ensemble.set_nodes(nodes)

    def create_slot_map(self, interactions: bool) -> sparse.csr_array:
        """Return the linear map (slots of `ensemble` × slots of the original) between values."""
        if not interactions:
            return sparse.csr_array(self._fractions)
        joint, original = (_map_slots_to_matrix(count) for count in self._fractions.shape)
        halved = sparse.csr_array(sparse.diags(1 / joint.sum(axis=1))) @ joint
        return sparse.csr_array(halved @ sparse.kron(self._fractions, self._fractions) @ original.T)


def _map_slots_to_matrix(feature_count: int) -> sparse.csr_array:
    """Return the 0/1 matrix of slots × items of a flat square matrix. A pair has two items."""
    slots = np.zeros((feature_count, feature_count), np.int64)
    lower = np.tril_indices(feature_count)
    slots[lower] = slots.T[lower] = np.arange(len(lower[0]))
    return sparse.csr_array((np.ones(slots.size), (slots.ravel(), np.arange(slots.size))))
