"""Parses LightGBM's model text, and converts its trees."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Array, Floats, Ints, compute_start_offsets
from whyso.models.adapters.lightgbm.input import LightGBMCoder, LightGBMEncoder
from whyso.models.representation import FLOAT64_EPSILON, TreeEnsembleSpec

# The bits of a split's `decision_type`.
CATEGORICAL, DEFAULT_LEFT, MISSING_IS_ZERO, MISSING_IS_NAN = 1, 2, 4, 8


class ModelText:
    """The `key=value` lines of a serialized model, up to the last round that `predict` uses."""

    def __init__(self, booster: Any) -> None:
        text = booster.model_to_string()
        self._lines: dict[str, list[str]] = defaultdict(list)
        trees, _, self._footer = text.rpartition("\nend of trees\n")
        for line in trees.split("\n"):
            key, _, value = line.partition("=")
            self._lines[key].append(value)

    def get_values(self, key: str) -> list[str]:
        """Return the value of `key` in the header, or its value in each tree."""
        return self._lines.get(key, [])

    def get_parameter(self, name: str) -> str | None:
        """Return a training parameter's value; None in an old file that stores none."""
        match = re.search(rf"^\[{name}: (.*)\]$", self._footer, re.MULTILINE)
        return match[1] if match else None

    def parse_integers(self, key: str, default: str = "") -> Ints:
        """Return all trees' integers under `key`, with `default` in place of an empty line."""
        lines = filter(None, (line or default for line in self.get_values(key)))
        return np.fromstring(" ".join(lines), np.int64, sep=" ")

    def parse_floats(self, key: str) -> Floats:
        """Return all trees' floats under `key`. Arrow parses them five times as fast as NumPy."""
        lines = pa.array(filter(None, self.get_values(key)), pa.large_string())
        return np.array(pc.split_pattern(lines, " ").flatten().cast(pa.float64()))

    @property
    def score_count(self) -> int:
        return int(self.get_values("num_tree_per_iteration")[0])

    @property
    def divisor(self) -> int:
        """The divisor of the sum of the trees: the round count in a random forest, and else 1."""
        round_count = len(self.get_values("Tree")) // self.score_count
        return max(round_count, 1) if self.get_values("average_output") else 1


def convert_trees(text: ModelText, coder: LightGBMCoder) -> TreeEnsembleSpec:
    """Return the model's trees, with each leaf's constant value."""
    leaf_counts = text.parse_integers("num_leaves")
    split_counts, node_counts = leaf_counts - 1, 2 * leaf_counts - 1
    starts = compute_start_offsets(node_counts)
    # Each tree's splits come first, then its leaves.
    is_split = np.arange(starts[-1]) < np.repeat(starts[:-1] + split_counts, node_counts)
    first_leaf = np.repeat(split_counts, split_counts)

    def merge_nodes(split_values: Array, leaf_values: Any) -> Array:
        nodes = np.empty(len(is_split), split_values.dtype)
        nodes[is_split], nodes[~is_split] = split_values, leaf_values
        return nodes

    def parse_children(key: str) -> Ints:
        child = text.parse_integers(key)
        return merge_nodes(np.where(child < 0, first_leaf + ~child, child), -1)

    decision, threshold = text.parse_integers("decision_type"), text.parse_floats("threshold")
    is_category = decision & CATEGORICAL > 0
    has_default = decision & (MISSING_IS_ZERO | MISSING_IS_NAN) > 0  # else NaN is read as zero
    missing_left = np.where(has_default, decision & DEFAULT_LEFT > 0, threshold >= 0)

    # Continued training can encode one input in several modes; each gets an encoded column.
    mode = np.where(is_category, CATEGORICAL, decision & MISSING_IS_ZERO)
    keys, column = np.unique(text.parse_integers("split_feature") * 8 + mode, return_inverse=True)
    inputs, modes = np.divmod(keys, 8)

    set_counts = text.parse_integers("num_cat")
    first_set = np.repeat(compute_start_offsets(set_counts)[:-1], split_counts)
    category_set = np.where(is_category, first_set + threshold, -1).astype(np.int64)
    set_starts, set_members = _parse_category_sets(text)

    leaf_value = text.parse_floats("leaf_value") / text.divisor
    leaf_cover = text.parse_integers("leaf_count", default="1")  # absent in a single-leaf tree
    return TreeEnsembleSpec(
        starts=starts,
        left=parse_children("left_child"),
        right=parse_children("right_child"),
        column=merge_nodes(column, 0),
        threshold=merge_nodes(threshold, 0.0),
        missing_left=merge_nodes(missing_left & ~is_category, False),
        cover=merge_nodes(text.parse_integers("internal_count").astype(np.float64), leaf_cover),
        value=merge_nodes(np.zeros(len(decision)), leaf_value)[:, np.newaxis],
        first_score=np.arange(len(node_counts)) % text.score_count,
        offset=np.zeros(text.score_count),  # the first trees' leaves include the initial score
        encode=LightGBMEncoder(coder, inputs, modes == CATEGORICAL, modes == MISSING_IS_ZERO),
        precision=FLOAT64_EPSILON,
        inputs=inputs,
        category_set=merge_nodes(category_set, -1) if is_category.any() else None,
        set_starts=set_starts,
        set_members=set_members,
    )


def _parse_category_sets(text: ModelText) -> tuple[Ints, Ints]:
    """Return the start offsets and members of the sets, stored as bitsets of 32-bit words."""
    lengths = np.diff(text.parse_integers("cat_boundaries"))
    first_word = compute_start_offsets(lengths[lengths > 0])  # the boundaries restart at each tree
    words = text.parse_integers("cat_threshold").astype("<u4")
    nonzero = np.flatnonzero(words)  # one large code makes a long run of empty words
    bits = np.unpackbits(words[nonzero].view(np.uint8), bitorder="little").view(bool).nonzero()[0]
    bits = nonzero[bits >> 5] * 32 + (bits & 31)
    starts = np.searchsorted(bits, first_word * 32)
    return starts, bits - np.repeat(first_word[:-1] * 32, np.diff(starts))
