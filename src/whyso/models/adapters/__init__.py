"""Model adapters, and the registry that selects one for a model.

To support another library, subclass `ModelAdapter` in a new module, write a factory that returns
it, and add a `register_adapter` line at the end of this file.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, TypeAlias

from whyso.models.adapters.base import FunctionAdapter, ModelAdapter
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.introspection import get_package

AdapterFactory: TypeAlias = Callable[[Any], ModelAdapter | None]

_FACTORIES: dict[str, list[AdapterFactory | str]] = {}


def register_adapter(package: str, factory: AdapterFactory | str) -> None:
    """Use `factory` for models whose class, or a base class, is defined in `package`.

    Packages are tried in the model's method resolution order, and one package's factories in the
    order of registration.

    Args:
        package: A top-level import name, such as "xgboost".
        factory: A function that returns a model's adapter, or None to decline the model. Pass its
            path, "module:function", to defer the import until such a model is explained.
    """
    _FACTORIES.setdefault(package, []).append(factory)


def create_adapter(model: Any) -> ModelAdapter:
    """Return the most specific adapter for a fitted model, a Pipeline or a function.

    Raises TypeError if `model` cannot predict, and ValueError if it is not fitted.
    """
    if isinstance(model, type):
        raise TypeError(f"`model` is the class {model.__name__}. Pass a fitted instance of it.")
    adapter = _create_registered_adapter(model) or _create_generic_adapter(model)
    if not adapter.is_fitted:
        raise ValueError(f"`model` ({adapter.name}) is not fitted. Call its fit() first.")
    return adapter


def _create_registered_adapter(model: Any) -> ModelAdapter | None:
    for package in dict.fromkeys(map(get_package, type(model).__mro__)):
        for entry in _FACTORIES.get(package, ()):
            factory: AdapterFactory = resolve_name(entry) if isinstance(entry, str) else entry
            if adapter := factory(model):
                return adapter
    return None


def _create_generic_adapter(model: Any) -> ModelAdapter:
    if hasattr(model, "predict") or hasattr(model, "predict_proba"):
        has_classes = getattr(model, "classes_", None) is not None
        return ClassifierAdapter(model) if has_classes else ModelAdapter(model)
    if callable(model):
        return FunctionAdapter(model)
    raise TypeError(
        f"`model` is a {type(model).__name__}, which has no predict method. "
        "Pass a fitted model, a Pipeline, or a function from a table to predictions."
    )


register_adapter("sklearn", f"{__name__}.sklearn.factory:create_sklearn_adapter")
register_adapter("xgboost", f"{__name__}.xgboost:create_xgboost_adapter")
register_adapter("lightgbm", f"{__name__}.lightgbm:create_lightgbm_adapter")
register_adapter("catboost", f"{__name__}.catboost:create_catboost_adapter")
register_adapter("statsmodels", f"{__name__}.statsmodels:create_statsmodels_adapter")
register_adapter("interpret", f"{__name__}.interpret:create_ebm_adapter")
register_adapter("optbinning", f"{__name__}.optbinning:create_scorecard_adapter")
register_adapter("mlflow", f"{__name__}.mlflow:create_mlflow_adapter")
register_adapter("whyso", f"{__name__}.mlflow:create_mlflow_adapter")  # `ModelWithSignature`
