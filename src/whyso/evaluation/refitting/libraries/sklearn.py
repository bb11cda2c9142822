"""Constrained refits of scikit-learn's trees, boosting and linear models."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from whyso.evaluation.refitting.request import RefitRequest
from whyso.models.adapters.introspection import get_sklearn_class_names
from whyso.models.adapters.sklearn.versions import order_columns
from whyso.models.settings import read_constraints

LINEAR_CLASSES = {
    *("LinearClassifierMixin", "LinearModel"),
    *("_GeneralizedLinearRegressor", "BaseSGDRegressor"),
}
# A repaired linear model's attribute: the required sign of each coefficient, or 0, as a list.
SIGNS_ATTRIBUTE = "whyso_signs"
MEDIAN_LOSSES = ("absolute_error", "quantile")


def refit_sklearn(request: RefitRequest) -> Any:
    """Return the fitted clone. An estimator without constraints can still drop inputs."""
    class_names = get_sklearn_class_names(request.estimator)
    if class_names & LINEAR_CLASSES:
        return _refit_linear(request)
    clone = request.create_clone()
    if "monotonic_cst" in clone.get_params(deep=False):
        existing = read_constraints(request.estimator)
        directions = request.constraints.merge_directions(existing.directions if existing else {})
        clone.set_params(monotonic_cst=directions)
    elif request.constraints.directions:
        request.reject_argument("expect", "has no monotone constraints")
    if request.constraints.directions and class_names & {"BaseForest", "BaseDecisionTree"}:
        request.caveats.append(
            'Smaller trees are easier to prove, as with `parameters={"min_samples_leaf": 20}`.'
        )
    order, depth = request.requirements.max_interaction_order, getattr(clone, "max_depth", None)
    if "BaseHistGradientBoosting" in class_names:
        _configure_histogram_boosting(request, clone)
    elif order is not None and (depth is None or depth > order):
        if "BaseGradientBoosting" not in class_names:
            request.reject_argument("max_interaction_order", "has no interaction constraints")
        clone.set_params(max_depth=order)
    return _fit_without(request, clone, request.constraints.dropped_inputs)


def _fit_without(request: RefitRequest, clone: Any, inputs: list[int]) -> Any:
    clone.fit(request.data.blank_inputs(inputs), request.data.target, **request.data.options)
    return clone


def _configure_histogram_boosting(request: RefitRequest, clone: Any) -> None:
    original = request.estimator
    was_categorical = np.zeros(original.n_features_in_, bool)
    if original.is_categorical_ is not None:
        was_categorical[:] = original.is_categorical_
    categorical = request.mapping.map_inputs(np.flatnonzero(was_categorical).tolist())
    request.constraints.require_numeric_inputs(categorical)
    if categorical and not isinstance(clone.categorical_features, str):
        clone.set_params(categorical_features=categorical)
    if original.do_early_stopping_ and "max_iter" not in (request.requirements.parameters or ()):
        clone.set_params(max_iter=original.n_iter_, early_stopping=False)
    if request.constraints.directions and original.loss in MEDIAN_LOSSES:
        request.caveats.append(
            f"With loss={original.loss!r}, scikit-learn resets each leaf after it has applied "
            "`monotonic_cst`. Use another loss."
        )
    # Unlike `monotonic_cst`, `interaction_cst` indexes the inputs in the order of the trees.
    old_order = order_columns(was_categorical)
    is_categorical = np.isin(np.arange(request.mapping.input_count), categorical)
    ranks = np.argsort(order_columns(is_categorical))
    existing = [old_order[group].tolist() for group in _list_interaction_groups(original)]
    groups, depth = request.constraints.limit_interactions(existing, clone.max_depth)
    clone.set_params(interaction_cst=[ranks[g].tolist() for g in groups] or None, max_depth=depth)


def _list_interaction_groups(model: Any) -> list[list[int]]:
    """Return the groups of `interaction_cst`, in which unlisted inputs form one more."""
    groups, inputs = model.interaction_cst, range(model.n_features_in_)
    if groups is None:
        return []
    if isinstance(groups, str):
        return list(map(list, combinations(inputs, 2 if groups == "pairwise" else 1)))
    return [*map(list, groups), sorted(set(inputs).difference(*groups))]


def _refit_linear(request: RefitRequest) -> Any:
    """Return a fit without the dropped inputs, nor any whose coefficient has the wrong sign."""
    excluded = list(request.constraints.dropped_inputs)
    existing = dict(enumerate(vars(request.estimator).get(SIGNS_ATTRIBUTE, ())))
    signs = request.constraints.merge_directions(existing) or []
    while True:
        clone = _fit_without(request, request.create_clone(), excluded)
        clone.coef_[..., excluded] = 0  # a solver may leave rounding error
        slopes = np.ravel(clone.coef_)
        reversed_inputs = [j for j, sign in enumerate(signs) if sign * slopes[j] < 0]
        if not reversed_inputs:
            vars(clone)[SIGNS_ATTRIBUTE] = signs
            return clone
        excluded.append(reversed_inputs[0])
