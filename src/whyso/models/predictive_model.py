"""The prediction interface, which is all that the black-box estimators need of a model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models.adapters.base import FunctionAdapter
from whyso.models.adapters.class_labels import require_known_class
from whyso.models.attribution import Backend
from whyso.models.consistency import PredictionSnapshot
from whyso.models.outputs import ExplainedOutputs, OutputView, choose_outputs
from whyso.models.predictor import NativePredictor
from whyso.models.tasks import Task
from whyso.runtime.threads import map_ordered

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_CONCURRENT_TASKS = 4  # each needs its own working memory; further threads work inside them
BATCH_VALUES = 2**22  # rows × columns
_CHANGED_MESSAGE = (
    "`model` no longer gives the predictions for `data` that it gave when this Explainer was "
    "built, so one of them has been refitted or edited. Build a new Explainer."
)


class PredictiveModel:
    """A model's predictions and metadata. `Model` adds perturbation and attribution."""

    backend: Backend = "black box"
    threads = 1  # for a converted model's predictions

    def __init__(
        self, predictor: NativePredictor, outputs: ExplainedOutputs, reason: str | None = None
    ) -> None:
        self.predictor = predictor
        self.outputs = outputs
        self.fallback_reason = reason  # why the model is a black box, as a clause
        self.snapshot: PredictionSnapshot | None = None

    @property
    def name(self) -> str:
        return self.predictor.adapter.name

    @property
    def estimator(self) -> Any:
        """The user's own model object or function."""
        return self.predictor.adapter.model

    @property
    def is_function(self) -> bool:
        return isinstance(self.predictor.adapter, FunctionAdapter)

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """The classes of a classifier with one target; otherwise None."""
        return self.predictor.adapter.classes

    @property
    def has_lost_classes(self) -> bool:
        """Whether `classes` are indices that may stand for other labels."""
        return self.predictor.adapter.has_lost_classes

    @property
    def task(self) -> Task | None:
        """What the model's objective estimates; None if it has no known objective."""
        return self.predictor.adapter.task

    @property
    def input_columns(self) -> Ints:
        """The indices of the reference columns that the estimator takes."""
        return self.predictor.input_columns

    def select_outputs(
        self, output: Hashable | None, target_labels: Mapping[Hashable, str]
    ) -> ExplainedOutputs:
        """Return the outputs that `Explainer(output=)` would choose."""
        widths = len(self.outputs.projection), self.outputs.response_count
        return choose_outputs(self.predictor.adapter, *widths, output, target_labels)

    def require_known_class(self, argument: str, label: object) -> None:
        """Raise ValueError if `argument` names a class, and the model has lost its labels."""
        require_known_class(self.predictor.adapter, argument, label)

    def to_estimator_input(self, rows: Table) -> Any:
        """Return the rows in the form that the methods of `estimator` take."""
        return self.predictor.adapter.to_estimator_input(self.predictor.select_inputs(rows))

    def to_estimator_target(self, target: Any) -> Any:
        """Return target values in the form that `estimator` was fitted on."""
        return self.predictor.adapter.encode_target(target)

    def predict_labels(self, rows: Table) -> Any:
        """Return the labels of the estimator's own `predict`, as members of `classes`."""
        labels = self.estimator.predict(self.to_estimator_input(rows))
        return self.predictor.adapter.decode_labels(labels)

    def map_parallel(
        self, work: Callable[[Item], Value], items: Sequence[Item], threads: int
    ) -> Iterator[Value]:
        """Yield `work(item)` for each item in order, on threads unless it calls the user's code.

        The first item runs alone, which fills the caches that the others need.
        """
        yield from map(work, items[:1])
        max_concurrent = MAX_CONCURRENT_TASKS if self.is_cheap_to_call else 1
        yield from map_ordered(work, items[1:], threads, max_concurrent)

    def set_threads(self, threads: int) -> None:
        self.threads = threads

    def require_unchanged(self, reference: Table) -> None:
        """Raise ValueError if the model or `reference` has changed since the snapshot."""
        try:
            if self.snapshot is None or not self.snapshot.compute_drift(
                self.predict_raw, reference
            ):
                return
        except (LookupError, ValueError) as error:  # such as an encoder that now has other columns
            raise ValueError(_CHANGED_MESSAGE) from error
        raise ValueError(_CHANGED_MESSAGE)

    @property
    def is_cheap_to_call(self) -> bool:
        """Whether predictions call none of the user's objects, so are fast and thread-safe."""
        return False

    @property
    def has_additive_probabilities(self) -> bool:
        """Whether the raw scores of a converted model are probabilities, as a forest's are."""
        return False

    def predict_raw(self, rows: Table) -> Floats:
        """Return all of the model's raw scores (rows × scores)."""
        return self.predictor.predict_raw(rows)

    def predict_response(self, rows: Table) -> Floats:
        """Return all of the model's responses (rows × classes or targets)."""
        return self.predictor.predict_response(rows)

    def bound_errors(self, rows: Table, view: OutputView) -> Floats:
        """Return how far rounding may put `predict` from the library's own (rows × outputs)."""
        return np.zeros((len(rows), self.outputs.get_width(view)))

    def discount_rounding(
        self, errors: Floats, rows: Table, view: OutputView, limit: Any
    ) -> Floats:
        """Return absolute `errors`, with 0 where rounding explains one over `limit`.

        An isotonic calibrator's steep ramps amplify float32 rounding a thousandfold in rare rows.
        """
        indices, errors = np.flatnonzero((errors > limit).any(axis=1)), errors.copy()
        if len(indices):
            bounds = self.bound_errors(rows.take(indices), view)
            errors[indices] *= errors[indices] > bounds
        return errors

    def get_used_columns(self) -> Ints:
        """Return the indices of the user's columns that can affect a prediction."""
        return self.predictor.input_columns

    def predict(self, rows: Table, view: OutputView) -> Floats:
        """Return a `view` of the predictions (rows × outputs), computed in batches."""
        predictions = np.empty((len(rows), self.outputs.get_width(view)))
        for row_slice, batch in rows.iter_batches(compute_batch_size(rows)):
            if view in ("score", "raw"):
                predictions[row_slice] = self.outputs.compute_view(self.predict_raw(batch), view)
            else:
                indices = slice(None) if view == "all" else self.outputs.response_indices
                predictions[row_slice] = self.predict_response(batch)[:, indices]
        return predictions


def compute_batch_size(rows: Table) -> int:
    """Return the number of rows in a batch of about `BATCH_VALUES` values."""
    return max(BATCH_VALUES // len(rows.names), 256)
