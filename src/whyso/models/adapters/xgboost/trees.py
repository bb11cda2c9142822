"""Converts XGBoost's serialized trees."""

from typing import Any

import numpy as np

from whyso.data.arrays import Array, Floats, compute_start_offsets
from whyso.models.adapters.xgboost.serialization import SerializedTrees
from whyso.models.adapters.xgboost.versions import get_round_ends
from whyso.models.representation import (
    FLOAT32_EPSILON,
    InputEncoder,
    TreeEnsembleSpec,
    UnsupportedModelError,
)


def get_tree_model(booster: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a serialized `gradient_booster` that has the trees; DART may nest it."""
    model: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return model


def convert_trees(
    booster: dict[str, Any],
    source: SerializedTrees,
    round_count: int | None,
    offset: Floats,
    encode: InputEncoder,
) -> TreeEnsembleSpec:
    """Return the trees of the first `round_count` boosting rounds, or of all if it is None."""
    model = get_tree_model(booster)
    first_score = np.array(model["tree_info"], np.int64)
    tree_count = get_round_ends(model, len(offset))[-1 if round_count is None else round_count]

    def read_required(name: str, dtype: Any) -> Array:
        values, lengths = source.read_field(name, tree_count, dtype)
        if len(lengths) != tree_count:
            raise KeyError(name)
        return values

    # Pruning leaves its deleted nodes in place, as unreachable leaves.
    left, node_counts = source.read_field("left_children", tree_count, np.int64)
    right, starts = read_required("right_children", np.int64), compute_start_offsets(node_counts)
    is_leaf = left < 0
    condition = read_required("split_conditions", np.float64)

    width = source.width
    vectors, vector_sizes = source.read_field("leaf_weights", tree_count, np.float64)
    if width > 1 and not len(vectors):
        raise UnsupportedModelError("its leaves hold several outputs, in an older XGBoost's layout")
    if len(vector_sizes) != (tree_count if width > 1 else 0):
        raise UnsupportedModelError("it mixes trees for one output with trees for all outputs")
    if width > 1:
        value = np.zeros((len(left), width))
        vector_indices = right + np.repeat(
            compute_start_offsets(vector_sizes // width)[:-1], node_counts
        )
        value[is_leaf] = vectors.reshape(-1, width)[vector_indices[is_leaf]]
    else:
        value = np.where(is_leaf, condition, 0.0)[:, np.newaxis]
    dropout_weights = booster.get("weight_drop", model.get("weight_drop", ()))
    if len(dropout_weights):
        value *= np.repeat(dropout_weights[:tree_count], node_counts)[:, np.newaxis]

    set_nodes, set_counts = source.read_field("categories_nodes", tree_count, np.int64)
    set_nodes += np.repeat(starts[:-1], set_counts)
    category_set = np.full(len(left), -1)
    category_set[set_nodes] = np.arange(len(set_nodes))
    category_set[is_leaf] = -1
    is_swapped = category_set >= 0  # listed categories go right in XGBoost, and left in whyso

    return TreeEnsembleSpec(
        starts=starts,
        left=np.where(is_swapped, right, left),
        right=np.where(is_leaf, -1, np.where(is_swapped, left, right)),
        column=np.where(is_leaf, 0, read_required("split_indices", np.int64)),
        threshold=np.where(is_leaf | is_swapped, 0.0, np.nextafter(condition, -np.inf)),  # x < t
        missing_left=(read_required("default_left", np.uint8) > 0) ^ is_swapped,
        cover=read_required("sum_hessian", np.float64),
        value=value,
        first_score=first_score[:tree_count],
        offset=offset,
        encode=encode,
        precision=FLOAT32_EPSILON,
        category_set=category_set if is_swapped.any() else None,
        set_starts=compute_start_offsets(read_required("categories_sizes", np.int64)),
        set_members=read_required("categories", np.int64),
    )
