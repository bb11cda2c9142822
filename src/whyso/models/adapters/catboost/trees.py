"""Converts CatBoost's trees, with each split as a threshold on an encoded column.

CatBoost splits on float features, on one label of a categorical feature (one-hot), and on CTRs.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints, compute_start_offsets, concatenate_ranges
from whyso.models.adapters.catboost.ctr import CtrId, CtrTable, read_ctr_tables
from whyso.models.adapters.catboost.input import CatBoostEncoder
from whyso.models.adapters.catboost.serialization import FlatTable, SerializedModel
from whyso.models.representation import (
    FLOAT64_EPSILON,
    CombinedColumn,
    TreeEnsembleSpec,
    UnsupportedModelError,
)


def convert_trees(
    model: SerializedModel, input_count: int, scale: float, bias: Any
) -> TreeEnsembleSpec:
    """Return the ensemble whose raw score is `scale` times the sum of the leaves, plus `bias`."""
    if len(model.leaf_weights) != len(model.leaf_values):
        raise UnsupportedModelError("it was saved without the weights of its leaves")
    splits = Splits(input_count, model)
    build_nodes = _build_non_symmetric_nodes if len(model.steps) else _build_symmetric_nodes
    nodes = build_nodes(model)
    inner, leaves = np.flatnonzero(nodes.left >= 0), np.flatnonzero(nodes.left < 0)

    def expand_to_nodes(values: Array, indices: Array) -> Array:
        expanded = np.zeros((len(nodes.left), *values.shape[1:]), values.dtype)
        expanded[indices] = values
        return expanded

    return TreeEnsembleSpec(
        starts=nodes.starts,
        left=nodes.left,
        right=nodes.right,
        column=expand_to_nodes(splits.column[nodes.split], inner),
        threshold=expand_to_nodes(splits.threshold[nodes.split], inner),
        missing_left=expand_to_nodes(splits.missing_left[nodes.split], inner),
        cover=nodes.compute_cover(model.leaf_weights),
        value=expand_to_nodes(scale * model.leaf_values[nodes.leaf], leaves),
        first_score=np.zeros(len(model.sizes), np.int64),
        offset=np.zeros(model.width) + bias,
        encode=splits.encode,
        precision=FLOAT64_EPSILON,
        inputs=splits.encode.inputs if model.categories else None,
        combinations=splits.combinations,
    )


@dataclass(frozen=True, eq=False)
class Nodes:
    """The structure of all trees, as explicit binary nodes."""

    starts: Ints
    left: Ints  # counted from the tree's own root; -1 at a leaf
    right: Ints
    split: Ints  # the split index of each inner node
    leaf: Ints  # the index of each leaf among the serialized values and weights

    def compute_cover(self, leaf_weights: Floats) -> Floats:
        """Return the training weight that reaches each node."""
        cover = np.zeros(len(self.left))
        cover[self.left < 0] = leaf_weights[self.leaf]
        root = np.repeat(self.starts[:-1], np.diff(self.starts))
        levels, nodes = [], self.starts[:-1]
        while len(nodes := nodes[self.left[nodes] >= 0]):
            left, right = root[nodes] + self.left[nodes], root[nodes] + self.right[nodes]
            levels.append((nodes, left, right))
            nodes = np.column_stack([left, right]).ravel()
        for nodes, left, right in reversed(levels):
            cover[nodes] = cover[left] + cover[right]
        return cover


def _build_symmetric_nodes(model: SerializedModel) -> Nodes:
    """Return the nodes of symmetric (oblivious) trees.

    Split d is bit d of a leaf's index, so the leaves are in order if the last split is the root.
    CatBoost's path-dependent Shapley values use this order of levels too.
    """
    depths = model.sizes.astype(np.int64)
    sizes = (2 << depths) - 1
    starts = compute_start_offsets(sizes)
    index = concatenate_ranges(sizes)
    is_inner = index < np.repeat(sizes // 2, sizes)
    level = np.frexp(index[is_inner] + 1)[1] - 1
    last_split = np.repeat(model.starts + depths - 1, sizes // 2)
    return Nodes(
        starts=starts,
        left=np.where(is_inner, 2 * index + 1, -1),
        right=np.where(is_inner, 2 * index + 2, -1),
        split=model.splits[last_split - level],
        leaf=np.arange(len(model.leaf_values)),
    )


def _build_non_symmetric_nodes(model: SerializedModel) -> Nodes:
    """Return the nodes of non-symmetric trees.

    A serialized node can be both a split and the leaf on one side of it; that leaf is inserted
    directly after it.
    """
    steps = model.steps.astype(np.int64)
    child_counts = np.count_nonzero(steps, axis=1)
    index = compute_start_offsets(1 + (child_counts == 1))
    inner = np.flatnonzero(child_counts)
    root = np.repeat(index[model.starts], model.sizes)
    sides = np.full((2, index[-1]), -1)
    for side, step in zip(sides, steps[inner].T, strict=True):
        side[index[inner]] = np.where(step, index[inner + step], index[inner] + 1) - root[inner]
    return Nodes(
        starts=np.append(index[model.starts], index[-1]),
        left=sides[0],
        right=sides[1],
        split=model.splits[inner],
        leaf=model.value_starts[child_counts < 2] // model.width,
    )


class Splits:
    """The `column`, `threshold` and `missing_left` of every split, in CatBoost's numbering."""

    def __init__(self, input_count: int, model: SerializedModel) -> None:
        self.combinations: dict[int, CombinedColumn] = {}
        self._inputs = list(range(input_count))
        self._derived: dict[int, Callable[[Floats], Array]] = {}
        self._tests: dict[Hashable, int] = {}
        self._float_features, self._categories = model.float_features, model.categories

        groups: list[tuple[int, Any, bool]] = [
            (feature.column, feature.borders, not feature.missing_is_high)
            for feature in model.float_features
        ]
        for category, hashes in model.one_hot.items():
            groups += [(self._add_label_test(category, value), [0.5], True) for value in hashes]
        tables = read_ctr_tables(model)
        if model.ctrs and not tables:
            raise UnsupportedModelError("it was saved without its tables of category statistics")
        for feature in model.ctrs:
            ctr = feature.read_table(0)
            ctr_id = CtrId.from_table(ctr.read_table(0))
            column = self._add_ctr(ctr, ctr_id, tables[ctr_id])
            groups.append((column, feature.read_array(1, "<f4"), True))

        columns, borders, missing_left = zip(*groups, strict=True)
        counts = [len(group) for group in borders]
        self.column = np.repeat(columns, counts)
        self.threshold = np.concatenate(borders, dtype=np.float32).astype(np.float64)
        self.missing_left = np.repeat(missing_left, counts)
        inputs = np.array(self._inputs)
        is_category = np.isin(inputs, list(self._categories.values()))
        self.encode = CatBoostEncoder(inputs, is_category, self._derived)

    def _add_column(self, source: int, derive: Callable[[Floats], Array]) -> int:
        """Return the index of a new encoded column, `derive` of the input column `source`."""
        self._derived[len(self._inputs)] = derive
        self._inputs.append(source)
        return len(self._inputs) - 1

    def _add_test(self, source: int, value: float, derive: Callable[[Floats], Array]) -> int:
        """Return the encoded column of a binary test of `source` on `value`, added only once."""
        if (source, value) not in self._tests:
            self._tests[source, value] = self._add_column(source, derive)
        return self._tests[source, value]

    def _add_label_test(self, category: int, label_hash: int) -> int:
        return self._add_test(self._categories[category], label_hash, partial(np.equal, label_hash))

    def _add_border_test(self, index: int, border: float) -> int:
        feature = self._float_features[index]
        is_above = partial(_is_above, border, feature.missing_is_high)
        return self._add_test(feature.column, border, is_above)

    def _add_ctr(self, ctr: FlatTable, ctr_id: CtrId, table: CtrTable) -> int:
        """Return the index of a new encoded column for the CTR's value."""
        parts = [self._categories[category] for category in ctr_id.categories]
        parts += [self._add_border_test(*test) for test in ctr_id.number_tests]
        parts += [self._add_label_test(*test) for test in ctr_id.label_tests]
        values = table.compute_statistics(ctr)
        # CatBoost's SHAP values credit the categorical components, and not the binary tests.
        tests = tuple(range(len(ctr_id.categories), len(parts)))
        lookup = CombinedColumn(
            np.array(parts), ctr_id.multipliers, table.keys, values[:-1], values[-1], tests
        )
        if len(parts) == 1 and not tests:
            return self._add_column(parts[0], partial(_lookup_ctr, lookup, np.argsort(table.keys)))
        self.combinations[len(self._inputs)] = lookup
        self._inputs.append(-1)
        return len(self._inputs) - 1


def _is_above(border: float, missing_is_high: bool, values: Floats) -> Bools:
    return ~(values <= border) if missing_is_high else values > border


def _lookup_ctr(lookup: CombinedColumn, order: Ints, hashes: Floats) -> Floats:
    keys = hashes.astype(np.int64).view(np.uint64) * lookup.multipliers
    indices = order.take(np.searchsorted(lookup.keys, keys, sorter=order), mode="clip")
    return np.where(lookup.keys[indices] == keys, lookup.values[indices], lookup.default)
