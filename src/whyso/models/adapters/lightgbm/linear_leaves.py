"""Converts the linear models in the leaves of trees that were fitted with `linear_tree=True`."""

from dataclasses import replace

import numpy as np

from whyso.data.arrays import Array, compute_start_offsets
from whyso.models.adapters.lightgbm.input import LightGBMEncoder
from whyso.models.adapters.lightgbm.trees import ModelText
from whyso.models.adapters.weighted_sum import Member, SpecAdapter, WeightedSumSpec
from whyso.models.representation import LinearLeavesSpec, ModelSpec, TreeEnsembleSpec


def add_linear_leaves(text: ModelText, trees: TreeEnsembleSpec) -> ModelSpec:
    """Return the sum of `trees` and what their linear models add; `trees` if they have none.

    A leaf predicts its ordinary value, which is in `trees`, if an input of its model is NaN.
    """
    is_linear_tree = text.parse_integers("is_linear") > 0
    if not is_linear_tree.any():
        return trees

    def parse_array(key: str, dtype: type) -> Array:
        return np.array(" ".join(text.get_values(key)).split(), dtype)

    is_linear = np.repeat(is_linear_tree, np.diff(trees.starts)) & (trees.left < 0)
    constants, term_counts = np.zeros(len(is_linear)), np.zeros(len(is_linear), np.int64)
    constants[is_linear] = (
        parse_array("leaf_const", float) / text.divisor - trees.value[is_linear, 0]
    )
    term_counts[is_linear] = parse_array("num_features", np.int64)

    # The models' inputs get columns of their own, which hold plain numbers.
    encoder = trees.encode
    assert isinstance(encoder, LightGBMEncoder)
    term_inputs, columns = np.unique(parse_array("leaf_features", np.int64), return_inverse=True)
    inputs, padding = np.append(encoder.inputs, term_inputs), (0, len(term_inputs))
    modes = np.pad(encoder.is_category, padding), np.pad(encoder.zero_is_missing, padding)
    leaves = LinearLeavesSpec(
        trees=replace(trees, inputs=inputs, encode=LightGBMEncoder(encoder.coder, inputs, *modes)),
        constants=constants,
        term_starts=compute_start_offsets(term_counts),
        term_columns=columns + len(encoder.inputs),
        term_coefficients=parse_array("leaf_coeff", float) / text.divisor,
    )
    members = [Member(SpecAdapter(spec), np.eye(trees.score_count)) for spec in (trees, leaves)]
    return WeightedSumSpec(members, np.zeros(trees.score_count))
