"""The node layout that kernels traverse, and the passes that build it.

All trees share one array of nodes in preorder, so a left child directly follows its parent, and one
forward loop visits every parent before its children. A node's fields are:

- `right`: the index of its right child, or 0 at a leaf.
- `column` and `rule`: its split (see `splits`).
- `player`: the player that it splits on. If negative, `~player` indexes `combinations`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array
from whyso.kernels.compiling import kernel

NODE = np.dtype([("right", "u4"), ("column", "u4"), ("player", "i4"), ("rule", "i4")])


class PackedForest(NamedTuple):
    nodes: Array  # of NODE
    bitsets: Array  # int64: the category sets that negative rules point to
    tree_starts: Array  # trees + 1: the index of each root, then the node count


@kernel
def order_nodes(
    tree_starts: Array,
    left: Array,
    right: Array,
    is_visited: Array,
    stack: Array,
    order: Array,
    new_right: Array,
    new_tree_starts: Array,
) -> bool:
    """List the reachable nodes in preorder. Return False if the links do not form trees.

    `left` and `right` count from each tree's root. `order` receives the old index of each node, and
    the zeroed `new_right` and `new_tree_starts` receive new indices.
    """
    node_count = 0
    for tree in range(len(tree_starts) - 1):
        root, tree_size = tree_starts[tree], tree_starts[tree + 1] - tree_starts[tree]
        stack[0, 0], stack[0, 1], stack_size = 0, -1, 1
        while stack_size:
            stack_size -= 1
            node, parent = stack[stack_size, 0], stack[stack_size, 1]
            if not 0 <= node < tree_size or is_visited[root + node]:
                return False
            is_visited[root + node] = True
            order[node_count] = root + node
            if parent >= 0:  # only a right child records its parent
                new_right[parent] = node_count
            if left[root + node] >= 0:
                stack[stack_size, 0], stack[stack_size, 1] = right[root + node], node_count
                stack[stack_size + 1, 0], stack[stack_size + 1, 1] = left[root + node], -1
                stack_size += 2
            node_count += 1
        new_tree_starts[tree + 1] = node_count
    return True


@kernel
def measure_paths(
    nodes: Array,
    cover: Array,
    use_counts: Array,
    path: Array,
    depths: Array,
    player_counts: Array,
    cover_fractions: Array,
) -> None:
    """Fill in each node's depth, distinct players above it, and fraction of its parent's cover.

    Roots keep their initial values. The working arrays are `use_counts`, a zero for each player,
    and `path`, an item for each level.
    """
    level = 0  # `use_counts` counts the players in path[:level]
    for node in range(len(nodes)):
        while level > depths[node]:
            level -= 1
            use_counts[path[level]] -= 1
        right = nodes[node].right
        if right == 0:
            continue
        player = max(nodes[node].player, 0)
        player_count = player_counts[node] + (use_counts[player] == 0)
        use_counts[player] += 1
        path[level] = player
        level += 1
        depths[node + 1] = depths[right] = level
        player_counts[node + 1] = player_counts[right] = player_count
        total_cover = cover[node + 1] + cover[right]
        cover_fractions[node + 1] = cover[node + 1] / total_cover if total_cover > 0 else 0.5
        cover_fractions[right] = cover[right] / total_cover if total_cover > 0 else 0.5


@kernel
def propagate_cover(nodes: Array, cover_fractions: Array, probabilities: Array) -> None:
    """Turn `probabilities`, all ones, into each node's fraction of its root's cover."""
    for node in range(len(probabilities)):
        right = nodes[node].right
        if right:
            probabilities[node + 1] = probabilities[node] * cover_fractions[node + 1]
            probabilities[right] = probabilities[node] * cover_fractions[right]


@kernel
def sum_split_effects(
    forest: PackedForest,
    trees: Array,
    scales: Array,
    cover_fractions: Array,
    probabilities: Array,
    means: Array,
    out: Array,
) -> None:
    """Add each split's weight, and its weighted squared effect, to its player's row of `out`.

    An effect is the difference between the mean values of two subtrees, times their tree's item of
    `scales`. `means` must hold the leaves' values, and gets the other nodes'. The last row of `out`
    is for all splits on combinations.
    """
    for i in range(len(trees)):
        for node in range(
            forest.tree_starts[trees[i] + 1] - 1, forest.tree_starts[trees[i]] - 1, -1
        ):
            right, player = forest.nodes[node].right, max(forest.nodes[node].player, -1)
            if right:
                effect = means[right] - means[node + 1]
                means[node] = means[node + 1] + cover_fractions[right] * effect
                # This is about the probability that two rows diverge at the split.
                weight = min(probabilities[node + 1], probabilities[right]) + 1e-12
                out[player, 0] += weight
                out[player, 1] += weight * (scales[i] * effect) ** 2
