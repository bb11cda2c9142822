"""A converted tree ensemble, validated and packed for the kernels, which check no bounds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.kernels.nodes import NODE, PackedForest, measure_paths, order_nodes, propagate_cover
from whyso.models.representation import TreeEnsembleSpec, UnsupportedModelError
from whyso.models.trees.binning import Binning


class Ensemble:
    """The trees in preorder, with their splits restated on bins.

    Attributes:
        values: Nodes × width; zero at inner nodes.
        used_inputs: The model's input column behind each of `binning.encoded_columns`.
        used_features: The feature that each of the kernels' players stands for.
        depths: The depth of each node.
        path_feature_counts: For each node, the number of distinct features split on above it.
        cover_fractions: Each node's fraction of its parent's cover.
        max_feature_counts: For each tree, the largest of its `path_feature_counts`.
        has_combinations: For each tree, whether it splits on a combination of several features.
    """

    def __init__(self, spec: TreeEnsembleSpec, get_features: Callable[[Ints], Ints]) -> None:
        """`get_features` maps input columns of the model to their features."""
        order, right, tree_starts = _sort_preorder(spec)
        self.is_leaf = right == 0
        self.values = np.ascontiguousarray(spec.value[order], np.float64)
        self.values[~self.is_leaf] = 0
        self.first_score = spec.first_score.astype(np.int64)
        self.offset = np.asarray(spec.offset, np.float64)
        _validate_values(spec, self.values, order)

        inner = np.flatnonzero(right)
        self.binning = Binning(spec, order[inner])
        encoded, columns = self.binning.encoded_columns, self.binning.split_columns
        self.used_inputs = encoded if spec.inputs is None else spec.inputs[encoded]
        self.used_features, players = np.unique(get_features(self.used_inputs), return_inverse=True)
        nodes = np.zeros(len(order), NODE)
        nodes["right"] = right
        nodes["column"][inner] = columns
        nodes["rule"][inner] = self.binning.rules
        nodes["player"][inner] = self._assign_players(players)[columns]
        self.forest = PackedForest(nodes, self.binning.bitsets, tree_starts)
        self.node_counts: Ints = np.diff(tree_starts)
        self._cover = spec.cover[order].astype(np.float64)
        self.set_nodes(nodes)

    def set_nodes(self, nodes: Array) -> None:
        """Store `nodes`, which may differ only in their players, and measure their paths."""
        self.forest = self.forest._replace(nodes=nodes)
        self.depths = np.zeros(len(nodes), np.int64)
        self.path_feature_counts = np.zeros(len(nodes), np.int64)
        self.cover_fractions = np.ones(len(nodes))
        measure_paths(
            nodes,
            self._cover,
            np.zeros(len(self.used_features) + 1, np.int64),
            np.empty(self.node_counts.max(), np.int64),
            self.depths,
            self.path_feature_counts,
            self.cover_fractions,
        )
        self.max_depth = int(self.depths.max())
        self.max_feature_counts = self.reduce_by_tree(np.maximum, self.path_feature_counts)
        self.has_combinations = self.reduce_by_tree(np.minimum, nodes["player"]) < 0

    def _assign_players(self, encoded_players: Ints) -> Ints:
        """Return each bin column's player, or `~index` for a combination of several players."""
        binning, parts = self.binning, self.binning.combinations.parts
        players, code_players = binning.map_encoded_columns(encoded_players)
        parts["player"] = code_players[parts["code_column"]]
        for index, column in enumerate(binning.combination_columns):
            involved = set(binning.get_parts(index)["player"].tolist())
            players[column] = involved.pop() if len(involved) == 1 else ~index
        return players

    def reduce_by_tree(self, ufunc: np.ufunc, node_values: Array) -> Array:
        """Return the reduction of `node_values` over the nodes of each tree."""
        return ufunc.reduceat(node_values, self.forest.tree_starts[:-1])

    def mask_nodes(self, trees: Ints) -> Bools:
        """Return the mask of the nodes that belong to `trees`."""
        is_selected = np.zeros(len(self.node_counts), bool)
        is_selected[trees] = True
        return np.repeat(is_selected, self.node_counts)

    def find_trees(self, column_mask: Bools) -> Bools:
        """Return the mask of the trees that split on any bin column in `column_mask`."""
        trees = self._split_trees[column_mask[self.binning.split_columns]]
        return np.bincount(trees, minlength=len(self.node_counts)) > 0

    def find_bin_columns(self, tree_mask: Bools) -> Ints:
        """Return the bin columns that the trees in `tree_mask` split on."""
        return np.flatnonzero(np.bincount(self.binning.split_columns[tree_mask[self._split_trees]]))

    @cached_property
    def _split_trees(self) -> Ints:
        """The tree of each inner node."""
        return np.repeat(np.arange(len(self.node_counts)), self.node_counts // 2)

    def compute_node_probabilities(self) -> Floats:
        """Return the fraction of its tree's training cover that reaches each node."""
        probabilities = np.ones(len(self.values))
        propagate_cover(self.forest.nodes, self.cover_fractions, probabilities)
        return probabilities

    def project_values(self, score_weights: Floats) -> Floats:
        """Return what each node adds to the sum of the raw scores weighted by `score_weights`."""
        weights = score_weights[self.first_score[:, None] + np.arange(self.values.shape[1])]
        projected = np.zeros(len(self.values))
        for k in np.flatnonzero(weights.any(axis=0)):
            projected += self.values[:, k] * np.repeat(weights[:, k], self.node_counts)
        return projected


def _sort_preorder(spec: TreeEnsembleSpec) -> tuple[Ints, Ints, Ints]:
    """Return the reachable nodes in preorder, their new right children, and the new tree starts."""
    starts, node_count = spec.starts.astype(np.int64), len(spec.left)
    node_arrays = spec.right, spec.column, spec.threshold, spec.missing_left, spec.cover, spec.value
    if len(starts) < 2:
        raise UnsupportedModelError("it has no trees")
    has_valid_sizes = (
        starts[0] == 0
        and starts[-1] == node_count
        and (np.diff(starts) > 0).all()
        and len(spec.first_score) == len(starts) - 1
        and all(len(array) == node_count for array in node_arrays)
    )
    order, right = np.empty(node_count, np.int64), np.zeros(node_count, np.int64)
    new_starts = np.zeros_like(starts)
    if not has_valid_sizes or not order_nodes(
        starts,
        spec.left.astype(np.int64),
        spec.right.astype(np.int64),
        np.zeros(node_count, bool),
        np.empty((np.diff(starts).max() + 2, 2), np.int64),
        order,
        right,
        new_starts,
    ):
        raise UnsupportedModelError("its nodes do not form trees")
    return order[: new_starts[-1]], right[: new_starts[-1]], new_starts


def _validate_values(spec: TreeEnsembleSpec, values: Floats, order: Ints) -> None:
    if spec.first_score.min() < 0 or spec.first_score.max() + values.shape[1] > len(spec.offset):
        raise UnsupportedModelError("its trees do not match its outputs")
    if not (np.isfinite(values).all() and np.isfinite(spec.offset).all()):
        raise UnsupportedModelError("some of its leaves are not finite")
    if (spec.column[order][spec.left[order] >= 0] < 0).any():
        raise UnsupportedModelError("it splits on a column that does not exist")
