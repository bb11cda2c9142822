"""LIME's tree surrogate: a small regression tree fitted to one row's neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats
from whyso.data.table import Table
from whyso.methods.lime.linear import LinearFitter
from whyso.methods.rules.conditions import CodedColumn
from whyso.methods.rules.tree import Node, RuleTree
from whyso.methods.special_values import find_column_codes
from whyso.models.context import Context
from whyso.stats.r_squared import compute_r_squared

MAX_LEAVES = 8
RESAMPLE_COUNT = 8
_TRAINING_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class LocalTree:
    """A tree's `nodes` in preorder, and the `leaf` that the explained row reaches."""

    nodes: tuple[Node, ...]
    leaf: Node


class TreeFit(NamedTuple):
    tree: LocalTree
    values: Floats  # a contribution for each feature
    resampled: Floats  # resamples × features: those of trees fitted to halves of the neighbours
    base: float
    fidelity: float


def fit_tree(
    context: Context, neighbours: Table, predictions: Floats, selected: Bools, fitter: LinearFitter
) -> TreeFit:
    """Return a tree on the `selected` features. `neighbours` ends with the row, of zero weight.

    Its contributions are those of a linear surrogate fitted to the tree's predictions.
    """
    features, rng = context.features, context.create_rng("lime halves")
    indices = np.flatnonzero(selected[features.column_to_feature])
    weights = np.ones(len(neighbours))
    codes = {j: find_column_codes(context, j, neighbours) for j in indices.tolist()}
    columns = [CodedColumn.from_table(neighbours, j, features, weights, codes[j]) for j in codes]
    targets = np.append(predictions, predictions[0])[:, None]
    is_neighbour = np.arange(len(targets)) < len(predictions)
    is_training = np.arange(len(targets)) < _TRAINING_FRACTION * len(predictions)
    masks = is_training, *(is_training & (rng.random((RESAMPLE_COUNT, len(targets))) < 0.5))
    trees = [RuleTree(columns, targets, mask.astype(float), MAX_LEAVES) for mask in masks]

    fitted = np.array([tree.predict_targets()[:-1, 0] for tree in trees])
    fit = fitter.fit(fitted)
    values = np.zeros_like(fit.values)
    for k, tree in enumerate(trees):
        used = features.column_to_feature[indices[tree.get_used_columns()]]
        values[k, used] = fit.values[k, used]
    fidelity, _ = compute_r_squared(predictions, fitted[0], np.where(is_training[:-1], 0.0, 1.0))
    nodes = list(trees[0].iter_nodes(is_neighbour / len(predictions)))
    leaf = next(node for node, rows in nodes if node.is_leaf and not is_neighbour[rows[-1]])
    local_tree = LocalTree(tuple(node for node, _ in nodes), leaf)
    return TreeFit(local_tree, values[0], values[1:], float(fit.base[0]), float(fidelity))
