"""Adapters for scikit-learn's decision trees, and the ensembles that average them."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.introspection import get_sklearn_class_names
from whyso.models.adapters.sklearn.base import ArrayInputAdapter
from whyso.models.adapters.sklearn.tree_input import TreeEncoder, get_category_codes
from whyso.models.adapters.sklearn.tree_nodes import join_trees
from whyso.models.adapters.sklearn.versions import (
    compute_votes,
    forest_supports_nan,
    read_class_fractions,
    supports_nan,
)
from whyso.models.links import Link
from whyso.models.representation import TreeEnsembleSpec, UnsupportedModelError

TREE_CLASSES = {"DecisionTreeClassifier", "DecisionTreeRegressor"}


class ForestAdapter(ArrayInputAdapter):
    """Adapter for a random forest, extra trees, or a single decision tree."""

    def convert(self) -> TreeEnsembleSpec:
        members = getattr(self.model, "estimators_", [self.model])
        values = [self._read_values(member) for member in members]
        codes = get_category_codes(self.model)
        allows_nan = forest_supports_nan(self.model, members[0])
        encode = TreeEncoder(self.name, allows_nan=allows_nan, codes=codes)
        return _average_trees(members, values, encode)

    def _read_values(self, tree: Any) -> Floats:
        """Return the values of a member's nodes, with shape (nodes, outputs)."""
        return np.reshape(tree.tree_.value, (tree.tree_.node_count, -1))


class ForestClassifierAdapter(ForestAdapter, ClassifierAdapter):
    def _read_values(self, tree: Any) -> Floats:
        values = read_class_fractions(tree)
        if self.model.n_outputs_ == 1:
            return values[:, 0]
        by_target = [values[:, k, :count] for k, count in enumerate(self.model.n_classes_)]
        return self.to_output_matrix(by_target)


def get_trees(members: Sequence[ModelAdapter]) -> list[Any]:
    """Return each member's decision tree, inside any resampling; none unless all are trees."""
    estimators = [member.resolve_delegate().model for member in members]
    are_trees = all(get_sklearn_class_names(estimator) & TREE_CLASSES for estimator in estimators)
    return estimators if are_trees else []


def convert_bagged_trees(
    model: Any, trees: Sequence[Any], is_averaged: bool = True
) -> TreeEnsembleSpec:
    """Return the mean of an ensemble's `trees`, or else one raw score for each tree."""
    if hasattr(model, "classes_"):  # a member may have seen only some classes
        identity = np.eye(model.n_classes_)
        values = [read_class_fractions(tree)[:, 0] @ identity[tree.classes_] for tree in trees]
    else:
        values = [tree.tree_.value[:, 0] for tree in trees]
    encode = _create_member_encoder(model, trees)
    if is_averaged:
        return _average_trees(trees, values, encode, model.estimators_features_)
    return join_trees(trees, values, encode, np.zeros(len(trees)), 1.0, 1)


def convert_votes(model: Any, trees: Sequence[Any]) -> TreeEnsembleSpec:
    """Return AdaBoost's `decision_function`, the weighted mean of its trees' votes."""
    values = list(map(partial(compute_votes, model), trees, model.estimator_weights_))
    if len(model.classes_) == 2:
        values = [votes[:, 1:] - votes[:, :1] for votes in values]
    width, scale = values[0].shape[1], 1 / model.estimator_weights_.sum()
    encode = _create_member_encoder(model, trees)
    return join_trees(trees, values, encode, np.zeros(width), scale, width)


def _create_member_encoder(model: Any, trees: Sequence[Any]) -> TreeEncoder:
    if any(getattr(tree, "is_categorical_", None) is not None for tree in trees):
        raise UnsupportedModelError("each of its trees has its own codes for categories")
    return TreeEncoder(type(model).__name__, allows_nan=supports_nan(trees[0]))


class IsolationForestAdapter(ArrayInputAdapter):
    """Adapter whose raw score is the mean path length, and response `decision_function`."""

    @property
    def link(self) -> Link:
        inverse = partial(_compute_decision, self._mean_path_length, self.model.offset_)
        return Link("splits needed to isolate the row", inverse)

    @cached_property
    def _mean_path_length(self) -> float:
        from sklearn.ensemble._iforest import _average_path_length

        return float(_average_path_length([self.model.max_samples_])[0]) or 1.0

    def predict_raw(self, table: Table) -> Any:
        return -np.log2(-self.call_method("score_samples", table)) * self._mean_path_length

    def predict_response(self, table: Table) -> Any:
        return self.call_method("decision_function", table)

    def convert(self) -> TreeEnsembleSpec:
        model = self.model
        if model.max_samples_ < 2:
            raise UnsupportedModelError("its trees were each grown on one row")
        # A leaf with several training rows adds the average path length that would isolate them.
        values = [
            (node_count - 1.0 + remaining_length)[:, np.newaxis]
            for node_count, remaining_length in zip(
                model._decision_path_lengths, model._average_path_length_per_tree, strict=True
            )
        ]
        has_all_columns = len(model.estimators_features_[0]) == model.n_features_in_
        columns = None if has_all_columns else model.estimators_features_
        is_lenient = supports_nan(model)  # it checks for NaN and infinity together, or not at all
        encode = TreeEncoder(self.name, allows_nan=is_lenient, allows_inf=is_lenient)
        return _average_trees(model.estimators_, values, encode, columns)


def _compute_decision(mean_length: float, offset: float, length: Floats) -> Floats:
    return -np.exp2(-length / mean_length) - offset


def _average_trees(
    members: Sequence[Any], values: Sequence[Floats], encode: TreeEncoder, columns: Any = None
) -> TreeEnsembleSpec:
    """Return the ensemble that averages `members`; the arguments are as in `join_trees`."""
    width, scale = values[0].shape[1], 1 / len(members)
    return join_trees(members, values, encode, np.zeros(width), scale, width, columns)
