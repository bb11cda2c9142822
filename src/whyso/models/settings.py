"""What a fitted model records of its training: hyperparameters, constraints and date."""

from __future__ import annotations

import inspect
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyso.models.adapters import create_adapter
from whyso.models.adapters.introspection import get_package

# The attribute in which each kind of wrapper holds its one model, fitted if it has both.
_INNER_NAMES = "best_estimator_", "regressor_", "estimator_", "estimator"
TRANSFORMING_WRAPPERS = "Pipeline", "RFE", "RFECV", "Scorecard"  # which change the inputs
_WRAPPER_SUFFIXES = (
    *("SearchCV", "ThresholdClassifier", "ThresholdClassifierCV", "TransformedTargetRegressor"),
    *("FrozenEstimator", *TRANSFORMING_WRAPPERS),
)
_MONOTONE_NAMES = "monotone_constraints", "monotone_constraint", "monotonic_cst", "mc"
_INTERACTION_NAMES = "interaction_constraints", "interaction_cst"
CONSTRAINT_NAMES = frozenset(_MONOTONE_NAMES + _INTERACTION_NAMES)


class Parameter(NamedTuple):
    name: str
    value: Any
    is_default: bool | None  # None if the default is unknown


class Constraints(NamedTuple):
    """The constraints of one estimator, by the indices of its own inputs."""

    directions: dict[int, int]  # 1 for increasing, and -1 for decreasing
    groups: list[list[int]] | str  # that may interact, or scikit-learn's name for a rule


def find_final_estimator(model: Any) -> tuple[Any, list[Any]]:
    """Return the estimator inside any Pipelines and wrappers, and those, the outermost first."""
    wrappers = []
    while (inner := _get_inner_estimator(model)) is not None:
        wrappers.append(model)
        model = inner
    return model, wrappers


def _get_inner_estimator(model: Any) -> Any:
    name, state = type(model).__name__, getattr(model, "__dict__", {})
    if name == "Pipeline" and "steps" in state:
        return model.steps[-1][1]
    if name == "ModelWithSignature":
        return model.model
    if "calibrated_classifiers_" in state:  # all of its members have the same settings
        return model.calibrated_classifiers_[0].estimator
    if name.endswith(_WRAPPER_SUFFIXES):
        return next((state[key] for key in _INNER_NAMES if state.get(key) is not None), None)
    return None


def iter_parts(estimator: Any) -> Iterator[Any]:
    """Yield the steps and members inside `estimator`, in order, and then `estimator` itself."""
    inner = _get_inner_estimator(estimator)
    if type(estimator).__name__ == "Pipeline" and inner is not None:
        nested = [step for _, step in estimator.steps]
    else:
        nested = list(_iter_estimators(_read_parameters(estimator))) if inner is None else [inner]
    for part in nested:
        yield from iter_parts(part) if hasattr(part, "fit") or part is inner else ()
    yield estimator


def selects_by_index(estimator: Any) -> bool:
    """Return whether a ColumnTransformer inside `estimator` has indices, slices or a mask."""
    return any(
        isinstance(columns, slice) or np.asarray(columns).dtype.kind in "iub"
        for part in iter_parts(estimator)
        if type(part).__name__ == "ColumnTransformer"
        for _, _, columns in part.transformers
    )


def _iter_estimators(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iter_estimators(item)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value


def list_parameters(estimator: Any) -> list[Parameter]:
    """Return the hyperparameters of `estimator` itself, without the estimators that it holds."""
    package = get_package(type(estimator))
    defaults: dict[str, Any] = {}
    for cls in reversed(type(estimator).__mro__[:-1]):
        if inspect.isfunction(initializer := vars(cls).get("__init__")):
            defaults |= {k: p.default for k, p in inspect.signature(initializer).parameters.items()}
    parameters = []
    for name, value in _read_parameters(estimator).items():
        if (value is None and package == "xgboost") or any(True for _ in _iter_estimators(value)):
            continue  # for XGBoost, None means that the value is not recorded
        is_default = name in defaults and _is_equal(value, defaults[name])
        is_known = hasattr(estimator, "get_params")
        parameters.append(Parameter(name, value, is_default if is_known else None))
    return parameters


def _is_equal(value: Any, default: Any) -> bool:
    is_number = isinstance(value, int | float) and isinstance(default, int | float)
    return (is_number and value == default) or repr(value) == repr(default)


def _read_parameters(estimator: Any) -> dict[str, Any]:
    package = get_package(type(estimator))
    if hasattr(estimator, "get_params"):
        has_depth = "deep" in inspect.signature(estimator.get_params).parameters
        try:
            return dict(estimator.get_params(deep=False) if has_depth else estimator.get_params())
        except AttributeError:  # a custom estimator that does not store its arguments
            return {}
    if package == "lightgbm":
        return dict(estimator.params)
    if package == "statsmodels" and (family := getattr(estimator.model, "family", None)):
        return {"family": type(family).__name__, "link": type(family.link).__name__}
    return {}


def read_constraints(estimator: Any) -> Constraints | None:
    """Return the constraints that `estimator` was fitted with; None if it does not record them.

    XGBoost's model files keep none, so there a model that shows none may still have had some.
    """
    packages = set(map(get_package, type(estimator).__mro__))
    if "xgboost" in packages:
        from whyso.models.adapters.xgboost.versions import get_tree_parameters

        booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
        parameters: dict[str, Any] = get_tree_parameters(
            json.loads(booster.save_config())["learner"]
        )
    elif "catboost" in packages:
        if "params" not in dict(estimator.get_metadata()):  # as after `sum_models`
            return None
        return Constraints(_read_catboost_directions(estimator), [])
    elif "lightgbm" in packages:
        from whyso.models.adapters.lightgbm.parameters import read_training_parameters

        parameters = read_training_parameters(getattr(estimator, "booster_", estimator))
        if "learning_rate" not in parameters:  # a file without its parameters
            return None
    else:
        is_known = get_package(type(estimator)) in ("sklearn", "interpret")
        if not (
            is_known and CONSTRAINT_NAMES.intersection(parameters := _read_parameters(estimator))
        ):
            return None
    monotone, groups = (
        next((parameters[name] for name in names if parameters.get(name) is not None), ())
        for names in (_MONOTONE_NAMES, _INTERACTION_NAMES)
    )
    constraints = Constraints(_parse_directions(monotone, estimator), _parse_groups(groups))
    return None if "xgboost" in packages and not any(constraints) else constraints


def _read_catboost_directions(model: Any) -> dict[int, int]:
    """Return the directions by input. CatBoost records them by index among its numeric inputs."""
    others = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    others.update(model.get_embedding_feature_indices())
    numeric = [j for j in range(len(model.feature_names_)) if j not in others]
    signs = model.get_all_params().get("monotone_constraints") or {}
    return dict(sorted((numeric[int(index)], int(sign)) for index, sign in signs.items() if sign))


def _parse_directions(value: Any, estimator: Any) -> dict[int, int]:
    """Return the non-zero entries of a sequence, of its text, or of a mapping by name."""
    if isinstance(value, str):
        value = [token for token in value.strip("()[] ").split(",") if token.strip()]
    if isinstance(value, Mapping):
        names: Sequence[Hashable] = create_adapter(estimator).input_names or ()
        pairs = [(names.index(name), sign) for name, sign in value.items()]
    else:
        pairs = list(enumerate(np.ravel(value).tolist()))
    return {index: int(float(sign)) for index, sign in sorted(pairs) if float(sign)}


def _parse_groups(value: Any) -> list[list[int]] | str:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = json.loads(f"[{value}]")  # LightGBM's text has no outer brackets
        value = value[0] if value[0] and isinstance(value[0][0], list) else value
    if isinstance(value, str):
        return value or []
    return [sorted(map(int, group)) for group in value if len(group)]


def read_training_date(estimator: Any) -> str | None:
    """Return the UTC date on which training ended, as YYYY-MM-DD. Only CatBoost stores it."""
    if "catboost" not in map(get_package, type(estimator).__mro__):
        return None
    return str(dict(estimator.get_metadata()).get("train_finish_time", ""))[:10] or None
