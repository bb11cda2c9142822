"""Selects the adapter of a scikit-learn estimator by its class."""

from typing import Any

from whyso.models.adapters import AdapterFactory, create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.introspection import get_sklearn_class_names
from whyso.models.adapters.sklearn import (
    boosting,
    calibration,
    ensembles,
    linear,
    meta_estimators,
    pipelines,
    trees,
)
from whyso.models.adapters.wrappers import DelegatingAdapter

# By the name of the estimator's class or of a base class. The first match applies.
FACTORIES: dict[str, AdapterFactory] = {
    "Pipeline": pipelines.create_pipeline_adapter,
    "RFE": pipelines.RFEAdapter,
    "BaseSearchCV": meta_estimators.create_search_adapter,
    "FrozenEstimator": lambda model: DelegatingAdapter(model, create_adapter(model.estimator)),
    "BaseThresholdClassifier": meta_estimators.ThresholdAdapter,
    "TransformedTargetRegressor": meta_estimators.create_transformed_target_adapter,
    "CalibratedClassifierCV": calibration.create_calibration_adapter,
    "MultiOutputRegressor": ensembles.create_per_output_regressor_adapter,
    "MultiOutputClassifier": ensembles.create_per_output_classifier_adapter,
    "OneVsRestClassifier": ensembles.create_per_output_classifier_adapter,
    "VotingClassifier": ensembles.VotingClassifierAdapter,
    "VotingRegressor": ensembles.VotingAdapter,
    "StackingClassifier": ensembles.StackingClassifierAdapter,
    "StackingRegressor": ensembles.StackingAdapter,
    "AdaBoostClassifier": ensembles.AdaBoostClassifierAdapter,
    "AdaBoostRegressor": ensembles.AdaBoostRegressorAdapter,
    "DecisionTreeClassifier": trees.ForestClassifierAdapter,
    "DecisionTreeRegressor": trees.ForestAdapter,
    "ForestClassifier": trees.ForestClassifierAdapter,
    "ForestRegressor": trees.ForestAdapter,
    "BaggingClassifier": ensembles.create_bagging_adapter,
    "BaggingRegressor": ensembles.create_bagging_adapter,
    "IsolationForest": trees.IsolationForestAdapter,
    "BaseGradientBoosting": boosting.GradientBoostingAdapter,
    "BaseHistGradientBoosting": boosting.HistBoostingAdapter,
    "LinearClassifierMixin": linear.LinearClassifierAdapter,
    "_GeneralizedLinearRegressor": linear.GLMAdapter,
    "LinearModel": linear.LinearAdapter,
    "BaseSGDRegressor": linear.LinearAdapter,
}


def create_sklearn_adapter(model: Any) -> ModelAdapter | None:
    """Return the adapter for the model's class; None if only a generic adapter applies."""
    class_names = get_sklearn_class_names(model)
    for class_name, factory in FACTORIES.items():
        if class_name in class_names:
            # Factories read fitted attributes, so an unfitted model is left to `create_adapter`.
            generic = ModelAdapter(model)
            return factory(model) if generic.is_fitted else generic
    return None
