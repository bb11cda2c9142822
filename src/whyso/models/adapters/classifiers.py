"""The generic classifier adapter, which uses a margin, a probability or a predicted label."""

from collections.abc import Hashable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from whyso.data.arrays import Array
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.introspection import (
    SKLEARN_PACKAGES,
    get_defining_package,
    get_nested_estimators,
    get_predict_package,
    get_sklearn_class_names,
)
from whyso.models.links import Link
from whyso.models.tasks import CLASSIFICATION, Task


class ClassifierAdapter(ModelAdapter):
    """Adapter for any classifier. Its raw score is `decision_function`, or else the response.

    The response is `predict_proba`, or else the one-hot encoding of `predict`. A multilabel
    classifier has one output for each target: its positive class.
    """

    @cached_property
    def _target_classes(self) -> list[Array] | None:
        """Each target's classes, if `classes_` has one array for each target; otherwise None."""
        classes = self.model.classes_
        return [np.asarray(labels) for labels in classes] if np.ndim(classes[0]) > 0 else None

    @cached_property
    def is_multilabel(self) -> bool:
        """Whether the model has several targets, all binary."""
        if self._target_classes is not None:
            return all(len(labels) == 2 for labels in self._target_classes)
        # Models with a LabelBinarizer list their targets in `classes_`.
        binarizer = getattr(self.model, "_label_binarizer", None)
        binarizer = getattr(self.model, "label_binarizer_", binarizer)
        return getattr(binarizer, "y_type_", "").startswith("multilabel")

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        if self.is_multilabel:
            return None
        if self._target_classes is None:
            return tuple(np.asarray(self.model.classes_).tolist())
        targets = enumerate(labels.tolist() for labels in self._target_classes)
        return tuple(f"output {k} = {label}" for k, labels in targets for label in labels)

    @property
    def task(self) -> Task | None:
        return CLASSIFICATION

    @cached_property
    def _margin_model(self) -> Any:
        """The estimator whose `decision_function` has one margin for each output, or None."""
        model = self.model
        if not hasattr(model, "decision_function"):
            return None
        is_inherited = get_defining_package(model, "decision_function") in SKLEARN_PACKAGES
        if is_inherited and get_predict_package(model) not in SKLEARN_PACKAGES:
            return None  # a subclass overrides prediction, and may not use that margin
        if self._target_classes is not None and not self.is_multilabel:
            return None
        if len(self.classes or ()) > 2 and any(
            map(_has_pairwise_margins, get_nested_estimators(model))
        ):
            if not _has_pairwise_margins(model):
                return None
            model = copy(model)
            model.decision_function_shape = "ovr"
        return model

    @cached_property
    def link(self) -> Link:
        if self._margin_model is None:
            return links.PROBABILITY if self.has_probabilities else links.DECISION
        class_names, is_binary = get_sklearn_class_names(self.model), len(self.classes or ()) == 2
        if class_names & {"DiscriminantAnalysisPredictionMixin", "QuadraticDiscriminantAnalysis"}:
            return links.LOGIT if is_binary else links.SOFTMAX
        return links.MARGIN

    def predict_raw(self, table: Table) -> Any:
        if self._margin_model is None:
            return self.predict_response(table)
        if self._margin_model is self.model:
            return self.call_method("decision_function", table)
        return self._margin_model.decision_function(self.to_estimator_input(table))

    def predict_response(self, table: Table) -> Any:
        return self.to_output_matrix(super().predict_response(table))

    def to_output_matrix(self, predictions: Any) -> Any:
        """Return the result of `predict_proba`, or else of `predict`, as (rows, outputs)."""
        if sparse.issparse(predictions):
            predictions = predictions.toarray()
        if not self.has_probabilities:
            predictions = self._encode_one_hot(np.asarray(predictions))
        if self._target_classes is None or not isinstance(predictions, list):
            return predictions
        return np.hstack([block[:, 1:] if self.is_multilabel else block for block in predictions])

    def _encode_one_hot(self, labels: Array) -> Any:
        """Return predicted labels as 0/1 indicators, in the layout of `predict_proba`."""
        if self._target_classes is not None:
            return [labels[:, [k]] == classes for k, classes in enumerate(self._target_classes)]
        if self.is_multilabel:
            return labels
        decisions = labels.reshape(-1, 1) == np.asarray(self.model.classes_)
        if not decisions.any(axis=1).all():
            label = labels.ravel()[~decisions.any(axis=1)].tolist()[0]
            raise ValueError(
                f"`model` ({self.name}) predicted {label!r}, which is not in its `classes_`. "
                "List every label there, or pass a function that returns the numbers to explain."
            )
        return decisions


def _has_pairwise_margins(model: Any) -> bool:
    """Return whether a support vector machine has one margin for each pair of classes."""
    return getattr(model, "decision_function_shape", None) == "ovo"
