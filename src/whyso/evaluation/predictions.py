"""A model's predictions for some rows, in each form that a metric can require."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.adapters.introspection import get_defining_package, get_package
from whyso.models.context import Context
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.stats.ranking import TIE_DECIMALS

Classes: TypeAlias = Sequence[tuple[Hashable, ...]]  # for each target

# With other objectives, these classes predict a raw score, or apply a threshold to one.
_ARGMAX_OBJECTIVES = {
    ("xgboost", "XGBClassifier"): ("binary:logistic", "multi:softprob"),
    ("lightgbm", "LGBMClassifier"): (None, "binary", "multiclass"),
}


def get_estimator_classes(context: Context) -> Any:
    """Return the estimator's `classes_`, or None if absent or empty, as in a CatBoost regressor."""
    classes = getattr(context.model.estimator, "classes_", None)
    return None if classes is None or not len(classes) else classes


def get_target_classes(context: Context) -> Classes | None:
    """Return each target's classes, or None unless the model is known to be a classifier."""
    model, estimator_classes = context.model, get_estimator_classes(context)
    if estimator_classes is not None and np.ndim(estimator_classes[0]) > 0:
        return [tuple(np.asarray(classes).tolist()) for classes in estimator_classes]
    if model.classes is not None:
        return [model.classes]
    if estimator_classes is not None or model.outputs.is_probability:
        return [(0, 1)] * model.outputs.response_count
    return None


def encode_as_outputs(
    context: Context, targets: Array, classes: Classes | None, response_indices: Ints | None = None
) -> Array:
    """Return `targets` (rows × targets) as a perfect model would predict them (rows × outputs).

    Class indices become one-hot columns if the model has a response for each class. The outputs are
    those at `response_indices`; by default, the explained ones.
    """
    outputs = context.model.outputs
    indices = outputs.response_indices if response_indices is None else response_indices
    if classes is not None and outputs.response_count > len(classes):
        pairs = [(k, index) for k, labels in enumerate(classes) for index in range(len(labels))]
        return np.column_stack([targets[:, k] == index for k, index in np.array(pairs)[indices]])
    return targets[:, indices]


def _is_argmax_booster(estimator: Any) -> bool:
    """Return whether `predict` is a library's own, which takes the most probable class."""
    package = get_package(type(estimator))
    objectives = _ARGMAX_OBJECTIVES.get((package, type(estimator).__name__), ())
    is_unmodified = all(
        get_defining_package(estimator, name) == package for name in ("predict", "predict_proba")
    )
    return bool(objectives) and is_unmodified and estimator.objective in objectives


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions for some rows. Each form other than `responses` is computed on first use.

    Attributes:
        context: Holds the model.
        classes: Each target's classes; None for numeric targets.
        responses: All of the model's responses (rows × classes or targets).
        get_rows: Returns the rows, for the forms that `responses` do not determine.
        uses_argmax: Returns whether the model predicts the most probable class.
    """

    context: Context
    classes: Classes | None
    responses: Floats
    get_rows: Callable[[], Table]
    uses_argmax: Callable[[], bool]

    @classmethod
    def from_predictor(
        cls, context: Context, predictor: PerturbationPredictor, classes: Classes | None
    ) -> Predictions:
        """Return the predictions for `predictor.rows`, on which `uses_argmax` is tested too."""

        def uses_argmax() -> bool:
            if predictor.rows is context.reference:  # cached, since each what-if needs it
                key = CacheKey("uses argmax", (repr(classes),))
                return context.get_cached(key, lambda: predictions._matches_argmax)
            return predictions._matches_argmax

        responses = np.ascontiguousarray(predictor.predict("all"))
        predictions = cls(context, classes, responses, lambda: predictor.rows, uses_argmax)
        return predictions

    def with_masked_rows(
        self, responses: Floats, rows: Ints, replacements: Table, indices: Ints, keep_mask: Bools
    ) -> Predictions:
        """Return the predictions for perturbed rows, given their `responses`.

        Row i is this table's `rows[i]`, with the columns outside `keep_mask` (1 × columns) taken
        from row `indices[i]` of `replacements`.
        """

        def get_rows() -> Table:
            masks = keep_mask.repeat(len(rows), axis=0)
            return self.get_rows().combine_rows(rows, replacements, indices, masks)

        return replace(self, responses=responses, get_rows=get_rows)

    @cached_property
    def probabilities(self) -> list[Floats]:
        """For each target, the class probabilities (rows × classes)."""
        assert self.classes is not None
        responses = self.responses
        # A sum can miss 0 or 1 by a rounding error.
        if self.context.model.has_additive_probabilities:
            responses = np.abs(responses.round(TIE_DECIMALS))
        if responses.shape[1] == len(self.classes):
            return [np.column_stack([1 - positive, positive]) for positive in responses.T]
        return np.split(responses, np.cumsum(list(map(len, self.classes)))[:-1], axis=1)

    @cached_property
    def class_indices(self) -> Ints:
        """The index of each predicted class (rows × targets)."""
        return self._argmax_indices if self.uses_argmax() else self._predict_class_indices()

    @cached_property
    def margins(self) -> Floats:
        return self.context.model.predict_raw(self.get_rows())

    @cached_property
    def _argmax_indices(self) -> Ints:
        rounded = (probabilities.round(TIE_DECIMALS) for probabilities in self.probabilities)
        # On rows of two values, a comparison is many times faster than `argmax`.
        indices = [p[:, 1] > p[:, 0] if p.shape[1] == 2 else p.argmax(axis=1) for p in rounded]
        return np.array(indices, np.intp).T

    @cached_property
    def _matches_argmax(self) -> bool:
        """False for a classifier with a tuned threshold, and for some support vector machines."""
        model, names = self.context.model, ("predict", "predict_proba", "classes_")
        is_classifier = all(hasattr(model.estimator, name) for name in names)
        if not (is_classifier and model.predictor.is_estimator_output):
            return True
        if _is_argmax_booster(model.estimator):
            return True
        return np.array_equal(self._argmax_indices, self._predict_class_indices())

    def _predict_class_indices(self) -> Ints:
        assert self.classes is not None
        labels = np.asarray(self.context.model.predict_labels(self.get_rows()))
        if len(self.classes) == 1 and labels.shape[1:] == (2,):
            labels = labels[:, 1]  # XGBoost's "multi:softprob" predicts two classes as indicators
        labels = labels.reshape(-1, len(self.classes))
        matches = (labels[:, [k]] == np.array(classes) for k, classes in enumerate(self.classes))
        return np.column_stack([is_match.argmax(axis=1) for is_match in matches])
