"""Adapter for statsmodels results: linear, generalised linear and discrete models."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models import tasks
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.column_lineage import ColumnLineage
from whyso.models.adapters.input_types import InputTypes, SourceColumns
from whyso.models.adapters.introspection import get_package
from whyso.models.adapters.statsmodels.design import Design, MatrixDesign
from whyso.models.adapters.statsmodels.formula import FormulaDesign
from whyso.models.adapters.statsmodels.outputs import (
    COUNT_MODELS,
    LINEAR_MODELS,
    LINKED_MODELS,
    format_response_name,
    predicts_probability,
    read_classes,
    read_link,
    read_task,
)
from whyso.models.links import Link
from whyso.models.representation import ModelSpec, UnsupportedModelError


def create_statsmodels_adapter(results: Any) -> ModelAdapter | None:
    model = getattr(results, "model", None)
    is_results = get_package(type(model)) == "statsmodels" and hasattr(results, "predict")
    return StatsmodelsAdapter(results) if is_results else None


class StatsmodelsAdapter(ModelAdapter):
    """Adapter that predicts with an offset of 0 and an exposure of 1."""

    def __init__(self, results: Any) -> None:
        super().__init__(results)
        self._link, self._score_sign = read_link(results.model, self.classes is not None)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the design, since patsy's objects do not pickle."""
        return {name: value for name, value in vars(self).items() if name != "_design"}

    @property
    def name(self) -> str:
        return type(self.model.model).__name__

    @cached_property
    def _design(self) -> Design:
        model = self.model.model
        coefficients = self._read_coefficients()
        if getattr(model, "formula", None) is None:
            return MatrixDesign(model.data, coefficients)
        return FormulaDesign(model.data, coefficients)

    def _read_coefficients(self) -> Floats | None:
        """Return the coefficients (design columns × raw scores); None if they are not all of it."""
        if self.name not in LINEAR_MODELS | LINKED_MODELS:
            return None
        parameters = np.array(self.model.params, np.float64)
        if self.name == "MNLogit":  # the first class has a score of 0
            return np.insert(parameters, 0, 0.0, axis=1)
        # A count model's dispersion follows its coefficients.
        extra_count = getattr(self.model.model, "k_extra", 0) if self.name in COUNT_MODELS else 0
        return self._score_sign * parameters[: len(parameters) - extra_count, np.newaxis]

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        return self._design.input_names

    @property
    def required_names(self) -> tuple[Hashable, ...] | None:
        return self._design.required_names

    def locate_inputs(self, table: Table) -> Sequence[int]:
        return self._design.locate_inputs(table) or super().locate_inputs(table)

    def get_input_types(self, columns: SourceColumns) -> InputTypes | None:
        return self._design.get_input_types(columns)

    def to_estimator_input(self, table: Table) -> Any:
        return self._design.to_estimator_input(table)

    @cached_property
    def classes(self) -> tuple[Hashable, ...] | None:
        return read_classes(self.model.model)

    @property
    def link(self) -> Link:
        return self._link

    @property
    def task(self) -> tasks.Task | None:
        return read_task(self.model) if self.classes is None else tasks.CLASSIFICATION

    @property
    def has_probabilities(self) -> bool:
        return predicts_probability(self.model.model)

    def format_target_name(self, name: str) -> str:
        return format_response_name(self.model.model, name)

    @property
    def offset_sign(self) -> float:
        return self._score_sign

    @property
    def training_offsets(self) -> Mapping[str, Any]:
        model = self.model.model

        def is_fitted_with(name: str) -> bool:
            values = getattr(model, name, None)
            if values is not None:
                return bool(np.any(values))  # an exposure is stored as its logarithm
            # `remove_data` sets them to None, whereas discrete models delete an unused one.
            is_removed = self.name in LINKED_MODELS and model.endog is None
            return is_removed and getattr(model, f"_has_{name}", hasattr(model, name))

        names = filter(is_fitted_with, ("offset", "exposure"))
        return {name: getattr(model, name, None) for name in names}

    def _predict(self, table: Table, **options: Any) -> Floats:
        if self.name in COUNT_MODELS:  # some default to the training rows' values
            options |= {"offset": 0.0, "exposure": 1.0}
        return np.asarray(self.model.predict(self.to_estimator_input(table), **options))

    def predict_raw(self, table: Table) -> Any:
        if self.name not in LINKED_MODELS:
            return self.predict_response(table)
        return self._score_sign * self._predict(table, which="linear")

    def predict_response(self, table: Table) -> Any:
        means = self._predict(table)
        is_binary = self.classes is not None and means.ndim == 1
        return np.column_stack([1 - means, means]) if is_binary else means

    def convert(self) -> ModelSpec:
        if self._design.coefficients is None:
            raise UnsupportedModelError(f"whyso cannot convert {self.name} to coefficients")
        return self._design.convert()

    def transform(self, table: Table) -> Table:
        return self._design.transform(table)

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None:
        return self._design.compute_lineage(table)
