"""Converts the nodes of scikit-learn's fitted trees to one ensemble."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.models.adapters.sklearn.tree_input import TreeEncoder
from whyso.models.representation import FLOAT64_EPSILON, TreeEnsembleSpec, UnsupportedModelError

SPLIT_BY_HASH = 2  # a `split_kind`: the category's code is hashed to choose a side
MAX_CATEGORY_TESTS = 10**8  # splits × categories; each may become a member of a set


def join_trees(
    members: Sequence[Any],
    values: Iterable[Floats],
    encode: TreeEncoder,
    offset: Floats,
    scale: float,
    width: int,
    columns: Sequence[Ints] | None = None,
) -> TreeEnsembleSpec:
    """Return the ensemble whose raw score is `offset` plus `scale` times the members' values.

    `values` has one (nodes, `width`) array for each member, and `columns` the inputs that each was
    fitted on. If there are more than `width` raw scores, the members cycle through them.
    """
    trees = [member.tree_ for member in members]
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    node_count = int(starts[-1])
    spec = TreeEnsembleSpec(
        starts=starts,
        left=np.empty(node_count, np.int32),
        right=np.empty(node_count, np.int32),
        column=np.empty(node_count, np.int32),
        threshold=np.empty(node_count),
        missing_left=np.empty(node_count, bool),
        cover=np.empty(node_count),
        value=np.empty((node_count, width)),
        first_score=np.arange(len(trees)) * width % len(offset),
        offset=offset,
        encode=encode,
        precision=FLOAT64_EPSILON,
    )
    # Copied tree by tree, so that the wide node records are loaded from memory only once.
    for k, (tree, value) in enumerate(zip(trees, values, strict=True)):
        nodes = slice(starts[k], starts[k + 1])
        spec.left[nodes] = tree.children_left
        spec.right[nodes] = tree.children_right
        spec.threshold[nodes] = tree.threshold
        spec.missing_left[nodes] = tree.missing_go_to_left
        spec.cover[nodes] = tree.weighted_n_node_samples
        np.multiply(value, scale, out=spec.value[nodes])
        np.maximum(tree.feature, 0, out=spec.column[nodes], casting="same_kind")
        if columns is not None:
            spec.column[nodes] = columns[k][spec.column[nodes]]
    spec.missing_left[spec.left < 0] = False  # uninitialized memory in scikit-learn 1.3.0
    if not encode.codes:
        return spec
    bitsets = np.concatenate([tree._left_cat_bitset for tree in trees])
    is_hashed = np.concatenate([tree.split_kind == SPLIT_BY_HASH for tree in trees])
    return with_category_sets(spec, encode, bitsets, is_hashed)


def with_category_sets(
    spec: TreeEnsembleSpec, encode: TreeEncoder, bitsets: Array, is_hashed: Bools
) -> TreeEnsembleSpec:
    """Return `spec` with the codes that go left at each categorical split, from 256-bit bitsets."""
    is_inner = spec.left >= 0
    splits = {j: np.flatnonzero(is_inner & (spec.column == j)) for j in encode.codes}
    if sum(len(nodes) * len(encode.codes[j]) for j, nodes in splits.items()) > MAX_CATEGORY_TESTS:
        raise UnsupportedModelError(
            "its trees split too often on columns with very many categories"
        )

    sizes, members = [np.zeros(1, np.int64)], []
    for j, nodes in splits.items():
        codes = np.fromiter(encode.codes[j].values(), np.uint32)
        if is_hashed[nodes].any():
            goes_left = _hash_lowbias32(bitsets[nodes, :1] ^ codes) & 1
        else:
            goes_left = bitsets[nodes][:, codes // 32] >> codes % 32 & 1
        sizes.append(np.count_nonzero(goes_left, axis=1))
        members.append(np.broadcast_to(codes, goes_left.shape)[goes_left == 1])
    split_nodes = np.concatenate(list(splits.values()))
    set_starts = np.cumsum(np.concatenate(sizes))
    # An empty set is replaced by the equivalent threshold, which is below every code.
    category_set, threshold = np.full(len(spec.left), -1), spec.threshold.copy()
    category_set[split_nodes] = np.where(np.diff(set_starts), np.arange(len(split_nodes)), -1)
    threshold[split_nodes] = -0.5
    return replace(
        spec,
        threshold=threshold,
        category_set=category_set,
        set_starts=set_starts,
        set_members=np.concatenate(members, dtype=np.int64),
    )


def _hash_lowbias32(words: Array) -> Array:
    """Return the integer hash with which extra trees assign categories to sides."""
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        words = (words ^ words >> shift) * np.uint32(multiplier)
    return words ^ words >> 16
