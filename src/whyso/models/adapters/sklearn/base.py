"""The base adapter of scikit-learn's tree and linear models."""

from copy import copy
from typing import Any

from whyso.data.table import Table
from whyso.models.adapters.base import ModelAdapter, is_numeric_frame
from whyso.models.adapters.introspection import get_package


class ArrayInputAdapter(ModelAdapter):
    """Base adapter for a model that converts a frame to an array, unless it has categories."""

    def call_method(self, method_name: str, table: Table) -> Any:
        model = self.model
        has_categories = getattr(model, "is_categorical_", None) is not None
        if has_categories or get_package(type(model)) != "sklearn" or not is_numeric_frame(table):
            return super().call_method(method_name, table)
        # Building and validating a frame can take far longer than predicting. The columns are
        # already matched by name, and a model without names accepts an array without a warning.
        unnamed_model = copy(model)
        vars(unnamed_model).pop("feature_names_in_", None)
        return getattr(unnamed_model, method_name)(table.to_numbers(range(len(table.names))).T)
