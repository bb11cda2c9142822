"""Adapters for searches, decision thresholds and transformed targets."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.classifiers import ClassifierAdapter
from whyso.models.adapters.wrappers import DelegatingAdapter
from whyso.models.links import Link
from whyso.models.tasks import ROBUST_REGRESSION, Task

TARGET_UNITS = (
    (np.log, "log of {}"),
    (np.log1p, "log of (1 + {})"),
    (np.log2, "log2 of {}"),
    (np.log10, "log10 of {}"),
    (np.sqrt, "square root of {}"),
)


def create_search_adapter(search: Any) -> ModelAdapter:
    if not search.refit:
        raise ValueError(
            f"`model` ({type(search).__name__}) has refit=False, so it holds no fitted model. "
            "Search with refit=True, or fit a model with its best_params_ and pass that."
        )
    return DelegatingAdapter(search, create_adapter(search.best_estimator_))


class ThresholdAdapter(DelegatingAdapter):
    """Adapter for a decision threshold, which changes labels but not scores or probabilities."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, create_adapter(getattr(model, "estimator_", model.estimator)))

    def predict_response(self, table: Table) -> Any:
        if self.has_probabilities:
            return self.inner.predict_response(table)
        labels = self.model.predict(self.to_estimator_input(table))
        return ClassifierAdapter(self.model).to_output_matrix(labels)


class TransformedTargetAdapter(DelegatingAdapter):
    """Adapter for TransformedTargetRegressor, whose target transform becomes part of the link."""

    @cached_property
    def link(self) -> Link:
        inner, transformer = self.inner.link, self.model.transformer_
        function = getattr(transformer, "func", None)
        unit = next((unit for known, unit in TARGET_UNITS if known is function), "transformed {}")
        inverse_link = inner.inverse_link and partial(
            _invert_transform, inner.inverse_link, transformer
        )
        return Link(inner.unit_template.format(unit), inverse_link)

    @property
    def task(self) -> Task | None:
        """The inverse transform preserves a quantile of the target, but not its mean."""
        inner = self.inner.task
        return inner if inner is None or inner.name == "quantile" else ROBUST_REGRESSION

    def predict_response(self, table: Table) -> Any:
        return self.model.predict(self.to_estimator_input(table))


def _invert_transform(inverse_link: Callable[..., Floats], transformer: Any, raw: Floats) -> Floats:
    transformed = inverse_link(raw).copy()  # the transformer may modify its input
    return np.asarray(transformer.inverse_transform(transformed)).reshape(len(raw), -1)


def create_transformed_target_adapter(model: Any) -> ModelAdapter:
    is_identity = model.transformer is None and model.func is None
    adapter_class = DelegatingAdapter if is_identity else TransformedTargetAdapter
    return adapter_class(model, create_adapter(model.regressor_))
