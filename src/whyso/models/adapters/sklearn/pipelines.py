"""Adapters for models that preprocess their input and pass it to a final estimator."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import is_regressor

from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.models import links
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import Exposure, ModelAdapter
from whyso.models.adapters.column_lineage import (
    ColumnLineage,
    compose_lineage,
    create_identity_lineage,
)
from whyso.models.adapters.input_types import InputTypes, SourceColumns
from whyso.models.adapters.introspection import get_exact_class_name, get_predict_method_name
from whyso.models.adapters.sklearn.lineage import compute_sequence_lineage
from whyso.models.adapters.sklearn.steps import flatten_steps, is_sampler, list_branches
from whyso.models.adapters.sklearn.type_inference import infer_step_types
from whyso.models.adapters.wrappers import DelegatingAdapter, WrapperAdapter

TEXT_VECTORIZERS = ("CountVectorizer", "TfidfVectorizer", "HashingVectorizer")
MAX_CACHED_ROWS = 512


def create_pipeline_adapter(model: Any) -> ModelAdapter | None:
    """Return a Pipeline's adapter; None if its last step cannot predict."""
    if not hasattr(model, get_predict_method_name(model)):
        return None
    steps = flatten_steps(step for _, step in model.steps[:-1] if not is_sampler(step, model))
    inner = create_adapter(model.steps[-1][1])
    return PipelineAdapter(model, inner, steps) if steps else DelegatingAdapter(model, inner)


class PreprocessingAdapter(WrapperAdapter, ABC):
    """Base adapter for a wrapper that transforms the input of its inner model."""

    _has_offset = False

    @abstractmethod
    def preprocess_table(self, table: Table) -> Table:
        """Return the table that the wrapper passes to the inner model."""

    @abstractmethod
    def compute_preprocessing_lineage(self, table: Table, output_count: int) -> list[ColumnLineage]:
        """Return the lineage of the `output_count` columns of `preprocess_table(table)`."""

    def prepare_for_offset(self, exposure: Exposure | None) -> None:
        super().prepare_for_offset(exposure)
        self._has_offset = True

    def predict_raw(self, table: Table) -> Any:
        if self.link.inverse_link is links.identity:
            return self.predict_response(table)
        return self.inner.predict_raw(self._to_inner_input(table))

    def predict_response(self, table: Table) -> Any:
        if self._has_response_method and not self._has_offset:
            return super().predict_response(table)
        return self.inner.predict_response(self._to_inner_input(table))

    @cached_property
    def _has_response_method(self) -> bool:
        """Whether the wrapper itself returns the response, and not labels or a list of arrays."""
        if not self.has_probabilities:
            return is_regressor(self.model)
        declared_classes = getattr(self.model, "classes_", ())
        return self.classes is not None and len(self.classes) == len(declared_classes)

    def _to_inner_input(self, table: Table) -> Table:
        return self.inner.select_inputs(self.preprocess_table(table))

    def transform(self, table: Table) -> Table:
        return self.inner.transform(self._to_inner_input(table))

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage]:
        output = self.preprocess_table(table)
        lineage = self.compute_preprocessing_lineage(table, len(output.names))
        lineage = compose_lineage(
            lineage, create_identity_lineage(self.inner.locate_inputs(output))
        )
        inner_lineage = self.inner.compute_lineage(self.inner.select_inputs(output))
        return lineage if inner_lineage is None else compose_lineage(lineage, inner_lineage)


class PipelineAdapter(PreprocessingAdapter):
    """Adapter for a Pipeline with at least one step that transforms the input."""

    def __init__(self, model: Any, inner: ModelAdapter, steps: Sequence[Any]) -> None:
        super().__init__(model, inner)
        self.steps = steps
        self._input_adapter = ModelAdapter(_find_input_step(steps[0]))
        # Steps take milliseconds even for one row, and the validation rows are transformed often.
        self._cache = WeakKeyDictionary[Table, Table]()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=WeakKeyDictionary())

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        return self._input_adapter.input_names

    @property
    def _has_text_input(self) -> bool:
        return get_exact_class_name(self.steps[0]) in TEXT_VECTORIZERS

    @property
    def input_count(self) -> int | None:
        return 1 if self._has_text_input else self._input_adapter.input_count

    @cached_property
    def required_names(self) -> tuple[Hashable, ...] | None:
        first_step, names = self.steps[0], self.input_names
        if get_exact_class_name(first_step) != "ColumnTransformer" or names is None:
            return names
        # It selects columns by name, so those that it drops are not required.
        used_indices = sorted({j for branch in list_branches(first_step) for j in branch.indices})
        return tuple(names[j] for j in used_indices)

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        return infer_step_types(self.steps, columns, self.inner)

    def to_estimator_input(self, table: Table) -> Any:
        if self._has_text_input:
            return table.to_pandas().iloc[:, 0]
        return self._input_adapter.to_estimator_input(table)

    def preprocess_table(self, table: Table) -> Table:
        if table in self._cache:
            return self._cache[table]
        data = self.to_estimator_input(table)
        for step in self.steps:
            data = step.transform(data)
        output = validate_table(data, f"{self.name}[:-1].transform(data)")
        if len(table) <= MAX_CACHED_ROWS:
            self._cache[table] = output
        return output

    def compute_preprocessing_lineage(self, table: Table, output_count: int) -> list[ColumnLineage]:
        return compute_sequence_lineage(self.steps, self.to_estimator_input(table), output_count)


class RFEAdapter(PreprocessingAdapter):
    """Adapter for recursive feature elimination that is used as the model."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, create_adapter(model.estimator_))
        self._selected_indices = np.flatnonzero(model.support_)

    def preprocess_table(self, table: Table) -> Table:
        if self.inner.input_names is None:
            return validate_table(self.model.transform(self.to_estimator_input(table)))
        return table.select(self._selected_indices)

    def compute_preprocessing_lineage(self, table: Table, output_count: int) -> list[ColumnLineage]:
        return create_identity_lineage(self._selected_indices)


def _find_input_step(step: Any) -> Any:
    """Return `step`, or for a FeatureUnion the first leading step that recorded column names."""
    if get_exact_class_name(step) != "FeatureUnion":
        return step
    sequences = [flatten_steps([branch.step]) for branch in list_branches(step)]
    candidates = [_find_input_step(steps[0]) for steps in sequences if steps]
    return next((first for first in candidates if hasattr(first, "feature_names_in_")), step)
