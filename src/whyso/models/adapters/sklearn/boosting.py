"""Adapters for scikit-learn's GradientBoosting and HistGradientBoosting estimators."""

from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.sklearn.base import ArrayInputAdapter
from whyso.models.adapters.sklearn.tree_input import TreeEncoder, get_category_codes
from whyso.models.adapters.sklearn.tree_nodes import join_trees, with_category_sets
from whyso.models.adapters.sklearn.versions import get_link_name, order_columns
from whyso.models.links import Link
from whyso.models.representation import FLOAT64_EPSILON, TreeEnsembleSpec, UnsupportedModelError

UNKNOWN = Link("raw score for {}", None)

# By the class name of the loss's link.
CLASSIFIER_LINKS = {
    "LogitLink": links.LOGIT,
    "HalfLogitLink": links.HALF_LOGIT,
    "MultinomialLogit": links.SOFTMAX,
}
REGRESSOR_LINKS = {
    "IdentityLink": links.IDENTITY,
    "LogLink": links.LOG,
    "LogitLink": links.MULTILABEL_LOGIT,
}


class BoostingAdapter(ArrayInputAdapter):
    @property
    def link(self) -> Link:
        by_class_name = CLASSIFIER_LINKS if self.has_probabilities else REGRESSOR_LINKS
        return by_class_name.get(get_link_name(self.model), UNKNOWN)

    def predict_raw(self, table: Table) -> Any:
        if self.has_probabilities:
            return self.call_method("decision_function", table)
        if self.link is links.IDENTITY:
            return self.predict_response(table)
        return self.call_method("_raw_predict", table)


class GradientBoostingAdapter(BoostingAdapter):
    def convert(self) -> TreeEnsembleSpec:
        members = self.model.estimators_.ravel()
        return join_trees(
            members,
            (member.tree_.value[:, 0] for member in members),
            TreeEncoder(self.name, allows_nan=False),
            self._compute_offset(),
            scale=self.model.learning_rate,
            width=1,
        )

    def _compute_offset(self) -> Floats:
        """Return the constant raw score before the first tree, with shape (scores,)."""
        from sklearn.dummy import DummyClassifier, DummyRegressor

        init = self.model.init_
        is_dummy = type(init) in (DummyClassifier, DummyRegressor)
        if init != "zero" and not (is_dummy and init.strategy != "stratified"):
            raise UnsupportedModelError(
                f"its trees start from the predictions of a {type(init).__name__}, not a constant"
            )
        return self.model._raw_predict_init(np.zeros((1, self.model.n_features_in_)))[0]


class HistBoostingAdapter(BoostingAdapter):
    def convert(self) -> TreeEnsembleSpec:
        model = self.model
        trees = [tree for stage in model._predictors for tree in stage]
        # Joined as bytes, because NumPy concatenates records field by field, which is slow.
        nodes = np.frombuffer(b"".join(tree.nodes.data for tree in trees), trees[0].nodes.dtype)
        sizes = [len(tree.nodes) for tree in trees]
        is_leaf = nodes["is_leaf"].astype(bool)
        codes = get_category_codes(model)
        encode = TreeEncoder(self.name, np.float64, allows_inf=True, codes=codes)
        order = order_columns(model.is_categorical_) if codes else np.arange(model.n_features_in_)
        spec = TreeEnsembleSpec(
            starts=np.cumsum([0, *sizes]),
            left=np.where(is_leaf, -1, nodes["left"].astype(np.int32)),
            right=np.where(is_leaf, -1, nodes["right"].astype(np.int32)),
            column=order[nodes["feature_idx"]],
            threshold=nodes["num_threshold"].copy(),
            missing_left=nodes["missing_go_to_left"].astype(bool),
            cover=nodes["count"].astype(np.float64),
            value=nodes["value"][:, np.newaxis].copy(),
            first_score=np.arange(len(trees)) % model.n_trees_per_iteration_,
            offset=np.array(model._baseline_prediction, np.float64).ravel(),
            encode=encode,
            precision=FLOAT64_EPSILON,
        )
        if not codes:
            return spec
        by_tree = [tree.raw_left_cat_bitsets for tree in trees]
        first_bitset = np.repeat(np.cumsum([0, *map(len, by_tree[:-1])]), sizes)
        is_category = nodes["is_categorical"].astype(bool)
        bitsets = np.zeros((len(nodes), by_tree[0].shape[1]), np.uint32)
        bitsets[is_category] = np.vstack(by_tree)[(first_bitset + nodes["bitset_idx"])[is_category]]
        return with_category_sets(spec, encode, bitsets, is_hashed=np.zeros(len(nodes), bool))
