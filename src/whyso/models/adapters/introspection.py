"""Which package's code an estimator runs. Classes are compared by name, to avoid imports."""

from typing import Any

SKLEARN_PACKAGES = frozenset({"sklearn", "imblearn"})
# Packages whose estimators set fitted attributes, and record a frame's column names.
SKLEARN_API_PACKAGES = SKLEARN_PACKAGES | {"xgboost", "lightgbm"}


def get_package(cls: type) -> str:
    """Return the top-level package that defines `cls`."""
    return cls.__module__.partition(".")[0]


def get_defining_package(model: Any, method_name: str) -> str | None:
    """Return the package that implements a method; None if it is absent or set on the instance."""
    if method_name in getattr(model, "__dict__", ()):
        return None
    return next((get_package(cls) for cls in type(model).__mro__ if method_name in vars(cls)), None)


def get_predict_method_name(model: Any) -> str:
    return "predict_proba" if hasattr(model, "predict_proba") else "predict"


def get_predict_package(model: Any) -> str | None:
    """Return the package that implements the model's `predict_proba`, or else its `predict`."""
    return get_defining_package(model, get_predict_method_name(model))


def get_sklearn_class_names(model: Any) -> set[str]:
    """Return the names of the model's scikit-learn classes; none if it overrides prediction."""
    classes = type(model).__mro__
    custom_namespaces = [getattr(model, "__dict__", {})]
    custom_namespaces += [vars(cls) for cls in classes if get_package(cls) not in SKLEARN_PACKAGES]
    method_names = {get_predict_method_name(model), "decision_function"}
    if any(method_names & namespace.keys() for namespace in custom_namespaces):
        return set()
    return {cls.__name__ for cls in classes if get_package(cls) in SKLEARN_PACKAGES}


def get_exact_class_name(estimator: Any) -> str | None:
    """Return the class name if scikit-learn defines it; None for a custom class or subclass."""
    return type(estimator).__name__ if get_package(type(estimator)) in SKLEARN_PACKAGES else None


def get_nested_estimators(model: Any) -> list[Any]:
    """Return the model, followed by the estimators among its parameters at any depth."""
    if get_exact_class_name(model) is None or not hasattr(model, "get_params"):
        return [model]
    if type(model).__name__ == "FrozenEstimator":  # `get_params` omits its estimator's parameters
        return get_nested_estimators(model.estimator)
    nested = [value for value in model.get_params().values() if hasattr(value, "fit")]
    frozen = [value for value in nested if type(value).__name__ == "FrozenEstimator"]
    return [model, *nested, *(part for value in frozen for part in get_nested_estimators(value))]


def read_feature_names(model: Any) -> Any:
    """Return `feature_names_in_`, or None if the model was fitted without names.

    An ensemble copies that attribute from its first member, and LightGBM has it only from 4.5.
    """
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        return names
    package = get_package(type(model))
    if package == "lightgbm":
        names = getattr(model, "feature_name_", None)
        return None if names is None or names[0] == "Column_0" else names
    state = vars(model) if package == "sklearn" else {}
    folds = [fold.estimator for fold in state.get("calibrated_classifiers_", ())]
    members = folds or state.get("estimators_")
    return read_feature_names(members[0]) if isinstance(members, list) and members else None


def is_custom_code(estimator: Any) -> bool:
    """Return whether a model or a step may run code other than a known library's."""
    is_library = get_package(type(estimator)) in SKLEARN_API_PACKAGES | {"catboost"}
    return not is_library or getattr(estimator, "func", None) is not None


def contains_xgboost(model: Any) -> bool:
    """Return whether the model, or an estimator nested in it, is an XGBoost model."""
    return any(
        "xgboost" in map(get_package, type(part).__mro__) for part in get_nested_estimators(model)
    )
