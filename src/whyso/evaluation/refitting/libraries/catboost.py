"""Constrained refits of CatBoost's models, whose files record their parameters."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from whyso.evaluation.refitting.cloning import RefitError
from whyso.evaluation.refitting.request import RefitRequest
from whyso.models.settings import read_constraints

SYNONYMS = {
    **dict.fromkeys(("n_estimators", "num_boost_round", "num_trees"), "iterations"),
    **{"eta": "learning_rate", "max_depth": "depth", "random_state": "random_seed"},
    **{"reg_lambda": "l2_leaf_reg", "objective": "loss_function"},
}
# Early stopping, logging, and whatever names a file or a host.
OMITTED_PARAMETERS = frozenset(
    {
        *("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model"),
        *("best_model_min_trees", "eval_fraction", "verbose", "verbose_eval", "silent"),
        *("logging_level", "metric_period", "train_dir", "save_snapshot", "snapshot_file"),
        *("input_borders", "output_borders", "node_type", "node_port", "file_with_hosts"),
        *("monotone_constraints", "ignored_features", "cat_features"),
    }
)


def refit_catboost(request: RefitRequest) -> Any:
    """Return the fitted clone, of the same class."""
    original, existing = request.estimator, read_constraints(request.estimator)
    if existing is None:
        raise RefitError(
            "This CatBoost model records no training parameters, as after `sum_models`, so it "
            "cannot be refitted. Pass the model that `fit` returned."
        )
    effective = original.get_all_params()
    categorical = request.mapping.map_inputs(original.get_cat_feature_indices())
    request.constraints.require_numeric_inputs(categorical)
    ignored = {
        *request.mapping.map_inputs(effective.get("ignored_features", ())),
        *request.constraints.dropped_inputs,
    }
    original_items = deepcopy(original.get_params()).items()
    declared = {k: v for k, v in original_items if k not in OMITTED_PARAMETERS}
    # The default learning rate depends on `iterations`, so it is fixed together with them.
    fitted = {"iterations": original.tree_count_, "learning_rate": original.learning_rate_}
    requested = request.requirements.parameters or {}
    items = [*declared.items(), *fitted.items(), *requested.items()]
    parameters = {SYNONYMS.get(name, name): value for name, value in items}
    parameters |= {"logging_level": "Silent", "allow_writing_files": False}
    if directions := request.constraints.merge_directions(existing.directions):
        parameters["monotone_constraints"] = directions
        if parameters.get("grow_policy", "SymmetricTree") != "SymmetricTree":
            request.reject_argument("expect", "takes constraints only with symmetric trees")
        # Constraints turn on shrinkage, which would pull a bias, and so the level, toward 0.
        if np.any(original.get_scale_and_bias()[1]):
            parameters.setdefault("model_shrink_rate", 0)
        if "baseline" in request.data.options:  # CatBoost would print a warning, and then do this
            parameters["model_shrink_rate"] = 0
    order = request.requirements.max_interaction_order
    if order is not None:  # CatBoost has no interaction constraints
        parameters["depth"] = min(order, parameters.get("depth", effective["depth"]))
    if categorical and (request.constraints.directions or order is not None):
        parameters["max_ctr_complexity"] = 1  # a combination of columns escapes both constraints
    parameters |= {"cat_features": categorical} if categorical else {}
    parameters |= {"ignored_features": sorted(ignored)} if ignored else {}
    clone = type(original)()
    clone.set_params(**parameters)
    clone.fit(request.data.inputs, request.data.target, **request.data.options)
    return clone
