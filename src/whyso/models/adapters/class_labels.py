"""`Explainer(classes=)`: class labels for a model that does not store them."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.wrappers import DelegatingAdapter
from whyso.models.links import Link
from whyso.models.representation import (
    ModelSpec,
    UnsupportedModelError,
)
from whyso.text.format import format_list


def are_class_indices(classes: tuple[Hashable, ...]) -> bool:
    """Return whether the classes are 0, 1, ..., and so may be codes for other labels."""
    return all(type(label) is not bool and label == index for index, label in enumerate(classes))


def infer_class_labels(
    adapter: ModelAdapter, target: pd.DataFrame | None
) -> tuple[Hashable, ...] | None:
    """Return the class indices of a model without labels if `target` equals them; else None."""
    if target is None or target.shape[1] != 1 or not adapter.has_lost_classes:
        return None
    labels = set(target.iloc[:, 0].dropna())
    return adapter.classes if labels == set(adapter.classes or ()) else None


def require_known_class(adapter: ModelAdapter, argument: str, label: object) -> None:
    """Raise ValueError if `label` names a class of a model that has lost its labels.

    Of two classes, 0 is the first one both as a label and as an index.
    """
    class_count = len(adapter.classes or ())
    if adapter.has_lost_classes and not (class_count == 2 and label == 0):
        indices = list(range(class_count))
        raise ValueError(
            f"`{argument}` is {label!r}, but this LightGBM model does not keep its class labels, "
            f"so it is unclear which class that is. Pass `classes` (--classes) with the training "
            f"labels in sorted order, such as {indices} or {[index + 1 for index in indices]}."
        )


def apply_class_labels(adapter: ModelAdapter, classes: tuple[Hashable, ...] | None) -> ModelAdapter:
    """Return an adapter whose classes are `classes`, in the order of the model's outputs."""
    stored = adapter.classes
    if classes is None or (classes == stored and not adapter.has_lost_classes):
        return adapter
    if stored is not None and not (are_class_indices(stored) and len(stored) == len(classes)):
        raise ValueError(
            f"`classes` is {format_list(classes)}, but the model ({adapter.name}) has the classes "
            f"{format_list(stored)}. Pass one label for each class, and only to replace class "
            "indices."
        )
    adapter_class = ProbabilityAdapter if stored is None else RelabelledAdapter
    return adapter_class(adapter, classes)


class RelabelledAdapter(DelegatingAdapter):
    """Adapter for a classifier whose classes 0, 1, ... encode `labels`."""

    def __init__(self, inner: ModelAdapter, labels: tuple[Hashable, ...]) -> None:
        super().__init__(inner.model, inner)
        self._labels = labels

    @property
    def name(self) -> str:
        return self.inner.name

    @cached_property
    def classes(self) -> tuple[Hashable, ...]:
        return self._labels

    @property
    def has_lost_classes(self) -> bool:
        return False

    def encode_target(self, target: Any) -> Any:
        return pd.Index(self._labels, dtype=object).get_indexer(target)

    def decode_labels(self, labels: Any) -> Any:
        return np.array(self._labels)[np.asarray(labels, np.intp)]


class ProbabilityAdapter(RelabelledAdapter):
    """Adapter for a model without classes that returns each class's probability, or class 1's."""

    @property
    def has_probabilities(self) -> bool:
        return True

    @property
    def _is_logistic(self) -> bool:
        return self.inner.link is links.MULTILABEL_LOGIT and len(self._labels) == 2

    @property
    def link(self) -> Link:
        return links.LOGIT if self._is_logistic else links.PROBABILITY

    def predict_raw(self, table: Table) -> Any:
        return self.inner.predict_raw(table) if self._is_logistic else self.predict_response(table)

    def predict_response(self, table: Table) -> Any:
        values = np.asarray(self.inner.predict_response(table), np.float64).reshape(len(table), -1)
        if values.min() < -1e-6 or values.max() > 1 + 1e-6:
            raise ValueError(
                f"`classes` needs probabilities, but the model ({self.name}) returns values from "
                f"{values.min():.3g} to {values.max():.3g}. Pass a function that returns "
                "probabilities, or drop `classes`."
            )
        return np.hstack([1 - values, values]) if values.shape[1] == 1 else values

    def convert(self) -> ModelSpec:
        spec = self.inner.convert()
        if not self._is_logistic:
            raise UnsupportedModelError("it was not fitted as a classifier")
        return spec
