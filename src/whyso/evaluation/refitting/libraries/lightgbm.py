"""Constrained refits of LightGBM's Booster and its scikit-learn wrappers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import lightgbm
from lightgbm.basic import _ConfigAliases

from whyso.evaluation.refitting.cloning import RefitError
from whyso.evaluation.refitting.libraries.categories import convert_text_to_categories
from whyso.evaluation.refitting.request import RefitRequest
from whyso.models.adapters.lightgbm.parameters import read_training_parameters

ROUND_NAME = "num_iterations"


def refit_lightgbm(request: RefitRequest) -> Any:
    """Return the fitted clone: a wrapper of the same class, or a Booster."""
    original, (_, target, options) = request.estimator, request.data
    is_wrapper = isinstance(original, lightgbm.LGBMModel)
    booster = original.booster_ if is_wrapper else original
    recorded = read_training_parameters(booster)
    if not is_wrapper or "learning_rate" not in recorded:
        _require_complete(recorded)
    if recorded.get("linear_tree") == "true":
        if request.constraints.directions:
            request.reject_argument("expect", "has linear leaves, which ignore constraints")
        if request.requirements.max_interaction_order is not None:
            request.reject_argument("max_interaction_order", "has linear leaves")
    if request.constraints.directions and recorded.get("zero_as_missing") == "true":
        request.caveats.append("With `zero_as_missing`, LightGBM's constraints skip the value 0.")
    categorical = request.mapping.map_inputs(_parse_list(recorded, "categorical_feature"))
    request.constraints.require_numeric_inputs(categorical)
    inputs = convert_text_to_categories(
        request.data.blank_inputs(request.constraints.dropped_inputs)
    )

    stated = request.requirements.parameters or {}
    parameters = request.create_clone().get_params() if is_wrapper else {**recorded, "verbose": -1}
    parameters = _replace_parameters(parameters, stated)
    round_names = _ConfigAliases.get(ROUND_NAME) & stated.keys()
    round_count = (
        booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    )
    round_count = stated[round_names.pop()] if round_names else round_count
    settings = _create_constraints(request, recorded, int(parameters.get("max_depth", -1)))
    settings |= dict.fromkeys([ROUND_NAME, "early_stopping_round", "categorical_feature"])
    parameters = _replace_parameters(parameters, settings)
    if is_wrapper:
        clone = type(original)(**parameters, n_estimators=round_count)
        return clone.fit(inputs, target, categorical_feature=categorical, **options)
    dataset = lightgbm.Dataset(
        inputs,
        target,
        weight=options.get("sample_weight"),
        init_score=options.get("init_score"),
        categorical_feature=categorical,
    )
    return lightgbm.train(parameters, dataset, round_count)


def _require_complete(recorded: Mapping[str, str]) -> None:
    if "learning_rate" not in recorded:
        cause = "records no hyperparameters"
    elif recorded.get("objective", "custom") == "custom":
        cause = "was trained with a custom objective, which it does not record"
    elif "forcedsplits_filename" in recorded or "forcedbins_filename" in recorded:
        cause = "was trained with splits or bins from a file"
    else:
        return
    raise RefitError(
        f"This LightGBM Booster {cause}, so it cannot be refitted. Pass the LGBMClassifier or "
        "LGBMRegressor that it came from."
    )


def _parse_list(recorded: Mapping[str, str], name: str) -> Any:
    return json.loads(f"[{recorded.get(name, '')}]")


def _create_constraints(
    request: RefitRequest, recorded: Mapping[str, str], max_depth: int
) -> dict[str, Any]:
    """Return the parameters that impose the requested and the existing constraints."""
    signs = dict(enumerate(_parse_list(recorded, "monotone_constraints")))
    existing = _parse_list(recorded, "interaction_constraints")
    groups, depth = request.constraints.limit_interactions(existing, max_depth)
    # A factor of 0 on an input's gain keeps it out of later refits of the model's file too.
    factors = _parse_list(recorded, "feature_contri")
    excluded = {
        *request.constraints.dropped_inputs,
        *request.mapping.map_inputs(j for j, f in enumerate(factors) if not f),
    }
    if len(factors) != request.mapping.input_count or set(factors) <= {0, 1}:
        factors = [1] * request.mapping.input_count
    factors = [0 if j in excluded else factor for j, factor in enumerate(factors)]
    return {
        "monotone_constraints": request.constraints.merge_directions(signs),
        "interaction_constraints": groups or None,
        "max_depth": depth,
        "feature_contri": None if set(factors) == {1} else factors,
    }


def _replace_parameters(
    parameters: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `parameters` with `changes` in place of all their aliases. None removes one."""
    families = [
        {name, *aliases} for name, aliases in _ConfigAliases._get_all_param_aliases().items()
    ]
    replaced = set(changes).union(*(family for family in families if family & changes.keys()))
    kept = {name: value for name, value in parameters.items() if name not in replaced}
    return kept | {name: value for name, value in changes.items() if value is not None}
