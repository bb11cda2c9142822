"""Refitting Pipelines and meta-estimators, down to the estimators that take constraints.

Each wrapper runs its own `fit`, with a `_DeferredEstimator` for each estimator that it holds. So
the constraints are translated only when the steps before them are fitted, separately in each fold.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import BaseEstimator

from whyso.evaluation.refitting.cloning import clone_estimator
from whyso.evaluation.refitting.request import Refit, RefitRequest, TrainingSet
from whyso.models.adapters.introspection import (
    contains_xgboost,
    get_package,
    get_sklearn_class_names,
)
from whyso.models.adapters.mlflow import ModelWithSignature
from whyso.models.adapters.sklearn.steps import flatten_steps, is_sampler

# By the package of the estimator's class or of a base class. Each is imported on use.
LIBRARY_REFITS = {
    "xgboost": "xgboost:refit_xgboost",
    "lightgbm": "lightgbm:refit_lightgbm",
    "catboost": "catboost:refit_catboost",
    "interpret": "interpret:refit_ebm",
    "optbinning": "optbinning:refit_scorecard",
}
_DELEGATED_NAMES = (
    *("predict", "predict_proba", "decision_function"),
    *("classes_", "n_features_in_", "feature_names_in_"),
    "_estimator_type",  # which scikit-learn before 1.6 reads in place of the tags
)
MAX_DENSE_VALUES = 2**27  # rows × inputs, up to which a sparse ColumnTransformer is made dense


def refit_estimator(request: RefitRequest) -> Any:
    """Return a fitted clone of the request's estimator, which holds no object of whyso's."""
    estimator = request.estimator
    if isinstance(estimator, ModelWithSignature):
        return replace(estimator, model=_refit_part(request, estimator.model))
    class_names = get_sklearn_class_names(estimator)
    for class_name, refit_wrapper in WRAPPER_REFITS.items():
        if class_name in class_names:
            return refit_wrapper(request)
    packages = map(get_package, type(estimator).__mro__)
    path = next(filter(None, map(LIBRARY_REFITS.get, packages)), "sklearn:refit_sklearn")
    return resolve_name(f"{__package__}.libraries.{path}")(request)


def _refit_part(request: RefitRequest, part: Any, data: TrainingSet | None = None) -> Any:
    return refit_estimator(request.replace_fields(estimator=part, data=data or request.data))


class _DeferredEstimator(BaseEstimator):
    """Has the interface of the fitted `template`, and delegates to what `refit` returns."""

    def __init__(self, template: Any, refit: Callable[[TrainingSet], Any]) -> None:
        self.template, self.refit = template, refit

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __sklearn_clone__(self) -> _DeferredEstimator:
        return _DeferredEstimator(self.template, self.refit)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import get_tags  # new in 1.6, as this hook is

        return get_tags(self.template)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> _DeferredEstimator:
        options |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.fitted_ = self.refit(TrainingSet(X, y, options))
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in _DELEGATED_NAMES:
            raise AttributeError(name)
        return getattr(vars(self).get("fitted_", self.template), name)


def _defer_part(request: RefitRequest, part: Any) -> _DeferredEstimator:
    return _DeferredEstimator(part, partial(_refit_part, request, part))


def _clone_wrapper(request: RefitRequest, **parts: Any) -> Any:
    """Return a clone of the wrapper with `parts` as parameters, without cloning the old ones."""
    shell = copy(request.estimator)
    vars(shell).update(parts)
    return clone_estimator(shell, request.seed)


def _replace_prefit(wrapper: Any) -> dict[str, Any]:
    """Return the parameters that replace `cv="prefit"`, whose rows are unknown, with folds."""
    if vars(wrapper).get("cv") != "prefit":
        return {}
    return {"cv": None, "refit": True} if "refit" in vars(wrapper) else {"cv": None}


def _fit_wrapper(wrapper: Any, data: TrainingSet, prefix: str = "") -> None:
    options = {prefix + name: value for name, value in data.options.items()}
    # Other processes would fit copies of the request, whose caveats would be lost.
    with config_context(enable_metadata_routing=False), parallel_config(backend="threading"):
        wrapper.fit(data.inputs, data.target, **options)


def _list_transformers(pipeline: Any) -> list[Any]:
    return flatten_steps(step for _, step in pipeline.steps[:-1] if not is_sampler(step, pipeline))


def _refit_pipeline(request: RefitRequest) -> Any:
    original = request.estimator
    name, final = original.steps[-1]
    old_trace = request.old_trace.apply_steps(_list_transformers(original))

    def refit_final(data: TrainingSet) -> Any:
        trace = request.trace.apply_steps(_list_transformers(pipeline))
        return _refit_part(request.replace_fields(old_trace=old_trace, trace=trace), final, data)

    steps = [*original.steps[:-1], (name, _DeferredEstimator(final, refit_final))]
    pipeline = _clone_wrapper(request, steps=steps)
    is_small = len(request.data.target) * len(old_trace.lineage) <= MAX_DENSE_VALUES
    if request.requirements.signs and is_small and contains_xgboost(final):
        # XGBoost reads the zeros of a sparse matrix as missing, and its constraints skip those.
        names = [key for key in pipeline.get_params() if key.endswith("__sparse_threshold")]
        pipeline.set_params(**dict.fromkeys(names, 0))
    _fit_wrapper(pipeline, request.data, f"{name}__")
    pipeline.steps[-1] = name, pipeline.steps[-1][1].fitted_
    return pipeline


def _refit_calibrated(request: RefitRequest) -> Any:
    original = request.estimator
    member = original.calibrated_classifiers_[0].estimator
    parameters = {}
    if type(member).__name__ == "FrozenEstimator" or original.cv == "prefit":
        # Its calibration rows are unknown. Out-of-fold scores calibrate one model without them.
        member = getattr(member, "estimator", member) if original.cv != "prefit" else member
        parameters = {"ensemble": False, "cv": None}
    wrapper = _clone_wrapper(request, estimator=_defer_part(request, member), **parameters)
    _fit_wrapper(wrapper, request.data)
    for fold in wrapper.calibrated_classifiers_:
        fold.estimator = fold.estimator.fitted_
    wrapper.estimator = clone_estimator(fold.estimator, request.seed)
    return wrapper


def _refit_ensemble(request: RefitRequest) -> Any:
    """Refit the members of a voting or stacking ensemble."""
    original = request.estimator
    members = [
        (
            name,
            member if member == "drop" else _defer_part(request, original.named_estimators_[name]),
        )
        for name, member in original.estimators
    ]
    wrapper = _clone_wrapper(request, estimators=members, **_replace_prefit(original))
    _fit_wrapper(wrapper, request.data)
    wrapper.estimators_ = [member.fitted_ for member in wrapper.estimators_]
    for index, (name, member) in enumerate(wrapper.estimators):
        if member != "drop":
            fitted = wrapper.named_estimators_[name] = wrapper.named_estimators_[name].fitted_
            wrapper.estimators[index] = name, clone_estimator(fitted, request.seed)
    if hasattr(wrapper, "final_estimator_"):
        request.caveats.append("A stack's final estimator is fitted without constraints.")
    return wrapper


def _refit_single(request: RefitRequest, parameter: str) -> Any:
    """Refit a wrapper that holds one estimator as `parameter`, and its fit as `parameter_`."""
    original = request.estimator
    part = getattr(original, f"{parameter}_", getattr(original, parameter))
    parts = {parameter: _defer_part(request, part), **_replace_prefit(original)}
    wrapper = _clone_wrapper(request, **parts)
    _fit_wrapper(wrapper, request.data)
    fitted = getattr(wrapper, f"{parameter}_").fitted_
    vars(wrapper).update(
        {parameter: clone_estimator(fitted, request.seed), f"{parameter}_": fitted}
    )
    return wrapper


def _refit_transformed_target(request: RefitRequest) -> Any:
    target = np.asarray(request.data.target, np.float64)
    if signs := request.requirements.signs:
        ends = np.array([[target.min()], [target.max()]])
        low, high = np.ravel(request.estimator.transformer_.transform(ends))
        signs = {column: sign if low <= high else -sign for column, sign in signs.items()}
    requirements = replace(request.requirements, signs=signs)
    return _refit_single(request.replace_fields(requirements=requirements), "regressor")


def _refit_frozen(request: RefitRequest) -> Any:
    return type(request.estimator)(_refit_part(request, request.estimator.estimator))


# By the name of the estimator's class or of a base class.
WRAPPER_REFITS: dict[str, Refit] = {
    "Pipeline": _refit_pipeline,
    "BaseSearchCV": lambda request: _refit_part(request, request.estimator.best_estimator_),
    "FrozenEstimator": _refit_frozen,
    "BaseThresholdClassifier": partial(_refit_single, parameter="estimator"),
    "TransformedTargetRegressor": _refit_transformed_target,
    "CalibratedClassifierCV": _refit_calibrated,
    "_BaseVoting": _refit_ensemble,
    "_BaseStacking": _refit_ensemble,
}
