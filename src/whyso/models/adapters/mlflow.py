"""Adapters for MLflow's pyfunc models, which are explained by their native flavour if possible."""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from whyso.data.table import Table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.input_types import InputTypes, SourceColumns
from whyso.models.adapters.introspection import get_defining_package
from whyso.models.adapters.wrappers import DelegatingAdapter
from whyso.models.representation import ModelSpec, UnsupportedModelError

NATIVE_LOADERS = {
    f"mlflow.{flavour}" for flavour in ("sklearn", "xgboost", "lightgbm", "catboost", "statsmodels")
}
NATIVE_METHODS = {"predict", "predict_proba", "predict_log_proba"}
FLOAT_DTYPES = {"double": "float64", "float": "float32"}


def is_native_flavour(metadata: Mapping[str, Any]) -> bool:
    """Return whether the pyfunc in an MLmodel file's `metadata` only calls a library's model."""
    pyfunc = metadata["flavors"]["python_function"]
    # MLflow passes the defaults of a signature's parameters to XGBoost's `predict`.
    has_parameters = bool(json.loads((metadata.get("signature") or {}).get("params") or "[]"))
    return (
        pyfunc["loader_module"] in NATIVE_LOADERS
        and pyfunc.get("predict_fn", "predict") in NATIVE_METHODS
        and not (has_parameters and pyfunc["loader_module"] == "mlflow.xgboost")
    )


def read_signature(metadata: Mapping[str, Any]) -> dict[Hashable, str]:
    """Return the type of each input column, in order; nothing unless the columns have names."""
    columns = json.loads((metadata.get("signature") or {}).get("inputs") or "[]")
    is_named = all("name" in column and column["type"] != "tensor" for column in columns)
    return {column["name"]: column["type"] for column in columns} if is_named else {}


@dataclass(frozen=True, eq=False)
class ModelWithSignature:
    """A library's model that was fitted without column names, and the names in its signature."""

    model: Any
    names: tuple[Hashable, ...]


def attach_signature(model: Any, metadata: Mapping[str, Any]) -> Any:
    """Return `model`, in a `ModelWithSignature` if only the signature names its columns."""
    names = tuple(read_signature(metadata))
    lacks_names = create_adapter(model).input_names is None
    return ModelWithSignature(model, names) if names and lacks_names else model


def detach_signature(model: Any) -> Any:
    """Return the library's model, without any `ModelWithSignature` around it."""
    return model.model if isinstance(model, ModelWithSignature) else model


def create_mlflow_adapter(model: Any) -> ModelAdapter | None:
    if isinstance(model, ModelWithSignature):
        return SignatureAdapter(model, create_adapter(model.model))
    if not hasattr(model, "metadata") or get_defining_package(model, "predict") != "mlflow":
        return None
    metadata = model.metadata.to_dict()
    if not is_native_flavour(metadata):
        return PyfuncAdapter(model, read_signature(metadata))
    return create_adapter(attach_signature(model.get_raw_model(), metadata))


class SignatureAdapter(DelegatingAdapter):
    """Selects and orders columns by name, as MLflow does before it calls the model."""

    @property
    def name(self) -> str:
        return self.inner.name

    @cached_property
    def input_names(self) -> tuple[Hashable, ...]:
        return tuple(self.model.names)

    @property
    def required_names(self) -> tuple[Hashable, ...]:
        return self.input_names

    def locate_inputs(self, table: Table) -> Sequence[int]:
        return ModelAdapter.locate_inputs(self, table)

    def resolve_delegate(self) -> ModelAdapter:
        return self  # the inner adapter knows no names

    @property
    def may_lose_missing_code(self) -> bool:  # type: ignore[override]
        return self.inner.resolve_delegate().may_lose_missing_code

    @property
    def missing_code(self) -> float | None:
        return self.inner.resolve_delegate().missing_code

    def get_input_types(self, columns: SourceColumns) -> InputTypes | None:
        return self.inner.resolve_delegate().get_input_types(columns)


class PyfuncAdapter(ModelAdapter):
    """Adapter for a pyfunc that may add its own logic, such as a custom `PythonModel`."""

    def __init__(self, model: Any, signature: dict[Hashable, str]) -> None:
        super().__init__(model)
        self._signature = signature

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        return tuple(self._signature) or None

    def to_estimator_input(self, table: Table) -> Any:
        if not self._signature:
            return table.to_native()
        frame = table.to_pandas().set_axis(list(self._signature), axis=1)
        # MLflow refuses integers for a float column, and a file of whole numbers is read as such.
        return frame.astype(
            {
                name: FLOAT_DTYPES[column_type]
                for name, column_type in self._signature.items()
                if column_type in FLOAT_DTYPES and frame[name].dtype.kind in "iuf"
            }
        )

    def convert(self) -> ModelSpec:
        raise UnsupportedModelError("its MLflow `predict` may do more than call a library's model")
