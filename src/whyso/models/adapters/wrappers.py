"""Base classes for the adapters of models that contain another model."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

from whyso.data.table import Table
from whyso.models import tasks
from whyso.models.adapters.base import Exposure, ModelAdapter
from whyso.models.adapters.column_lineage import ColumnLineage
from whyso.models.links import Link
from whyso.models.representation import ModelSpec


class WrapperAdapter(ModelAdapter):
    """Adapter for a model whose outputs, offset and representation are those of an inner model."""

    def __init__(self, model: Any, inner: ModelAdapter) -> None:
        super().__init__(model)
        self.inner = inner

    @property
    def link(self) -> Link:
        return self.inner.link

    @property
    def has_probabilities(self) -> bool:
        return self.inner.has_probabilities

    def get_margin_adapter(self) -> ModelAdapter:
        adapter = copy(self)
        adapter.inner = self.inner.get_margin_adapter()
        return adapter

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        return self.inner.classes

    @property
    def task(self) -> tasks.Task | None:
        return tasks.CLASSIFICATION if self.classes is not None else self.inner.task

    @property
    def training_offsets(self) -> Mapping[str, Any]:
        return self.inner.training_offsets

    @property
    def offset_sign(self) -> float:
        return self.inner.offset_sign

    def prepare_for_offset(self, exposure: Exposure | None) -> None:
        self.inner.prepare_for_offset(exposure)

    @property
    def offset_parameter(self) -> str | None:
        return self.inner.offset_parameter

    @property
    def fit_options(self) -> dict[str, Any]:
        return self.inner.fit_options

    @property
    def parameter_prefix(self) -> str:
        steps = () if self.model is self.inner.model else vars(self.model).get("steps", ())
        return (f"{steps[-1][0]}__" if steps else "") + self.inner.parameter_prefix

    def convert(self) -> ModelSpec:
        return self.inner.convert()


class DelegatingAdapter(WrapperAdapter):
    """Adapter for a wrapper that also passes its input to the inner model unchanged."""

    def predict_response(self, table: Table) -> Any:
        return self.inner.predict_response(table)

    def predict_raw(self, table: Table) -> Any:
        return self.inner.predict_raw(table)

    def to_estimator_input(self, table: Table) -> Any:
        return self.inner.to_estimator_input(table)

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        return self.inner.input_names

    @property
    def input_count(self) -> int | None:
        return self.inner.input_count

    @property
    def required_names(self) -> tuple[Hashable, ...] | None:
        return self.inner.required_names

    def locate_inputs(self, table: Table) -> Sequence[int]:
        return self.inner.locate_inputs(table)

    def resolve_delegate(self) -> ModelAdapter:
        return self.inner.resolve_delegate()

    @property
    def has_lost_classes(self) -> bool:
        return self.inner.has_lost_classes

    def transform(self, table: Table) -> Table:
        return self.inner.transform(table)

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None:
        return self.inner.compute_lineage(table)
