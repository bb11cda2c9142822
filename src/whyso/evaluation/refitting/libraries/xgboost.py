"""Constrained refits of XGBoost's Booster and its scikit-learn wrappers."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from whyso.evaluation.metrics.outcomes import read_event_bounds
from whyso.evaluation.refitting.cloning import RefitError
from whyso.evaluation.refitting.libraries.categories import convert_text_to_categories
from whyso.evaluation.refitting.request import RefitRequest
from whyso.models.adapters.xgboost.versions import get_tree_parameters
from whyso.models.settings import CONSTRAINT_NAMES, Constraints, read_constraints

REFRESHED_OBJECTIVES = ("reg:absoluteerror", "reg:quantileerror")
# `save_config` lists each of these parameters under both names.
ALIASES = {"eta": "learning_rate", "gamma": "min_split_loss"}
ALIASES |= {"alpha": "reg_alpha", "lambda": "reg_lambda"}


def refit_xgboost(request: RefitRequest) -> Any:
    """Return the fitted clone: a wrapper of the same class, or a Booster."""
    original = request.estimator
    is_wrapper = isinstance(original, xgboost.XGBModel)
    booster = original.get_booster() if is_wrapper else original
    config = _read_config(booster)
    if config["gradient_booster"]["name"] == "gblinear":
        raise RefitError(
            "XGBoost's linear booster takes no constraints. Use its tree booster, or one of "
            "scikit-learn's linear models."
        )
    if request.requirements.parameters is None and not _has_hyperparameters(original):
        raise RefitError(
            "This XGBoost model was loaded from a file, which records neither its hyperparameters "
            "nor its constraints. Pass those that differ from XGBoost's defaults as `parameters` "
            '(--param), such as {"max_depth": 4, "learning_rate": 0.1}.'
        )
    if request.constraints.directions and config["objective"]["name"] in REFRESHED_OBJECTIVES:
        request.caveats.append(
            f"With {config['objective']['name']}, XGBoost resets each leaf after it has applied "
            "`monotone_constraints`. Use another objective, such as reg:pseudohubererror."
        )
    if request.constraints.directions and hasattr(request.data.inputs, "tocsr"):
        request.caveats.append(
            "XGBoost reads the zeros of a sparse matrix as missing, and its constraints skip "
            "those. Give it dense inputs, as `sparse_threshold=0` does in a ColumnTransformer."
        )
    categorical = request.mapping.map_inputs(
        j for j, kind in enumerate(booster.feature_types or ()) if kind == "c"
    )
    request.constraints.require_numeric_inputs(categorical)
    inputs = convert_text_to_categories(
        request.data.blank_inputs(request.constraints.dropped_inputs)
    )
    types = None  # a frame's dtypes give them
    if categorical and not hasattr(inputs, "columns"):
        types = ["c" if j in categorical else "q" for j in range(request.mapping.input_count)]
    return (_fit_wrapper if is_wrapper else _train_booster)(request, inputs, types)


def _read_config(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _get_tree_config(config: Any) -> Any:
    return config["gradient_booster"].get("gbtree", config["gradient_booster"])


def _has_hyperparameters(model: Any) -> bool:
    """Return False after `load_model`, which leaves a configuration of defaults and no metric."""
    if isinstance(model, xgboost.XGBModel):  # `load_model` sets `base_score`, and `fit` does not
        # Before 2.0 it restores a wrapper's parameters instead, but not its Booster's constraints.
        is_constrained = any(getattr(model, name, None) is not None for name in CONSTRAINT_NAMES)
        has_lost_constraints = is_constrained and read_constraints(model) is None
        is_complete = model.base_score is None and not has_lost_constraints
        return is_complete or _has_hyperparameters(model.get_booster())
    config, loaded = _read_config(model), xgboost.Booster(model_file=model[:1].save_raw("ubj"))
    actual, defaults = get_tree_parameters(config), get_tree_parameters(_read_config(loaded))
    names = actual.keys() - CONSTRAINT_NAMES  # which whyso restores from a skops file
    return bool(config["metrics"]) or any(actual[name] != defaults[name] for name in names)


def _create_constraints(request: RefitRequest, max_depth: Any) -> dict[str, Any]:
    """Return the parameters that impose the requested and the existing constraints."""
    existing = read_constraints(request.estimator) or Constraints({}, [])
    assert not isinstance(existing.groups, str)
    directions = request.constraints.merge_directions(existing.directions)
    # An input that no group lists may be split on only by itself.
    listed = {j for group in existing.groups for j in group}
    unlisted = [[j] for j in range(len(request.old_trace.lineage)) if listed and j not in listed]
    depth = None if max_depth is None else int(max_depth)
    groups, depth = request.constraints.limit_interactions(existing.groups + unlisted, depth)
    return {
        "monotone_constraints": directions and tuple(directions),
        "interaction_constraints": json.dumps(groups) if groups else None,
        "max_depth": depth,
    }


def _fit_wrapper(request: RefitRequest, inputs: Any, types: list[str] | None) -> Any:
    booster, clone = request.estimator.get_booster(), request.create_clone()
    requested = request.requirements.parameters or {}
    settings = _create_constraints(request, clone.max_depth)
    settings |= {"early_stopping_rounds": None, "feature_types": types}
    if "c" in (booster.feature_types or ()):
        settings["enable_categorical"] = True
    if clone.callbacks:
        stopping = xgboost.callback.EarlyStopping
        settings["callbacks"] = [c for c in clone.callbacks if not isinstance(c, stopping)] or None
    is_forest = isinstance(clone, xgboost.XGBRFClassifier | xgboost.XGBRFRegressor)
    if not (is_forest or "n_estimators" in requested):
        last_round = booster.attr("best_iteration") or booster.num_boosted_rounds() - 1
        settings["n_estimators"] = int(last_round) + 1
    # A loaded wrapper restores only the objective's name.
    if not _has_hyperparameters(request.estimator):
        settings |= {k: v for k, v in _read_objective(booster).items() if k not in requested}
        # `load_model` copies an estimated `base_score`, which a refit must estimate again.
        is_estimated = _read_config(booster)["learner_model_param"].get("boost_from_average") == "1"
        if is_estimated and "base_score" not in requested:
            settings["base_score"] = None
    clone.set_params(**settings)
    return clone.fit(inputs, request.data.target, **request.data.options)


def _read_objective(booster: Any) -> dict[str, Any]:
    """Return the objective's own parameters, such as `scale_pos_weight`."""
    sections = [s for s in _read_config(booster)["objective"].values() if isinstance(s, dict)]
    return {name: _parse_value(text) for section in sections for name, text in section.items()}


def _parse_value(text: str) -> Any:
    """Return a number or a list of numbers; any other text, such as "normal", unchanged."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _may_have_custom_objective(config: Any, target: Any) -> bool:
    """Return whether a Booster names the default objective, which never set its `base_score`."""
    model = config["learner_model_param"]
    is_default = config["objective"]["name"] == "reg:squarederror" and bool(config["metrics"])
    has_initial_score = json.loads(model["base_score"]) in (0.5, [0.5])
    is_unset = model.get("boost_from_average") == "1" and has_initial_score
    return bool(is_default and is_unset and np.mean(target) != 0.5)


def _train_booster(request: RefitRequest, inputs: Any, types: list[str] | None) -> Any:
    booster, options = request.estimator, request.data.options
    config = _read_config(booster)
    trees, model = _get_tree_config(config), config["learner_model_param"]
    requested = request.requirements.parameters or {}
    # Before 2.0 the squared error sets no `base_score` either, so there only the user can tell.
    if "objective" not in requested and _may_have_custom_objective(config, request.data.target):
        raise RefitError(
            "This XGBoost Booster may have been trained with a custom objective, which it does "
            "not record. Pass an XGBRegressor or XGBClassifier with that `objective`; or, if it "
            'was not, pass `parameters={"objective": "reg:squarederror"}`.'
        )
    parameters = {
        **get_tree_parameters(config),
        **config["gradient_booster"].get("dart_train_param", {}),
        **_read_objective(booster),
        "objective": config["objective"]["name"],
        "booster": config["gradient_booster"]["name"],
        "tree_method": trees["gbtree_train_param"]["tree_method"],
        "num_parallel_tree": trees["gbtree_model_param"]["num_parallel_tree"],
        "seed": config["generic_param"]["seed"],
        "base_score": None if model.get("boost_from_average") == "1" else model["base_score"],
    }
    parameters = {name: value for name, value in parameters.items() if name not in ALIASES}
    parameters |= {ALIASES.get(name, name): value for name, value in requested.items()}
    round_count = parameters.pop("n_estimators", booster.num_boosted_rounds())
    parameters |= _create_constraints(request, parameters["max_depth"])
    labels = {"label": request.data.target}
    if parameters["objective"] == "survival:aft":
        lower, upper = read_event_bounds(pd.DataFrame(request.data.target), "target").T.copy()
        labels = {"label_lower_bound": lower, "label_upper_bound": upper}
    matrix = xgboost.DMatrix(
        inputs,
        **labels,
        weight=options.get("sample_weight"),
        base_margin=options.get("base_margin"),
        feature_types=types,
        enable_categorical=True,
    )
    parameters = {name: value for name, value in parameters.items() if value is not None}
    return xgboost.train(parameters, matrix, round_count)
