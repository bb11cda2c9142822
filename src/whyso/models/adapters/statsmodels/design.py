"""How a statsmodels model gets its design matrix from a table, when it has no formula."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.models.adapters.column_lineage import ColumnLineage, create_identity_lineage
from whyso.models.adapters.input_types import InputTypes, SourceColumns
from whyso.models.representation import LinearModelSpec, ModelSpec

CONSTANT_NAMES = ("const", "Intercept")  # from `add_constant`, and from `dmatrices`
CUSTOM_CONSTANT_NAMES = ("const", "constant", "intercept")  # in any case, if the column is constant


class Design(ABC):
    """The members of `ModelAdapter` that depend on whether the model has a formula."""

    coefficients: Floats | None  # design columns × raw scores; None for a black box
    input_names: tuple[Hashable, ...] | None
    required_names: tuple[Hashable, ...] | None

    def locate_inputs(self, table: Table) -> Sequence[int] | None:
        """Return the indices of the inputs, or None to apply the default matching."""
        return None

    def get_input_types(self, columns: SourceColumns) -> InputTypes | None:
        return None

    @abstractmethod
    def to_estimator_input(self, table: Table) -> Any: ...

    @abstractmethod
    def convert(self) -> ModelSpec: ...

    @abstractmethod
    def transform(self, table: Table) -> Table: ...

    @abstractmethod
    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None: ...


class MatrixDesign(Design):
    """The design matrix is the table, with the constant column inserted if it lacks that."""

    def __init__(self, data: Any, coefficients: Floats | None) -> None:
        self.coefficients = coefficients
        matrix: Any = getattr(data, "orig_exog", None)
        shape = np.shape(matrix)
        self._width = len(coefficients) if coefficients is not None else (*shape, 1, 1)[1]
        names = None
        self._ambiguous_names: list[str] = []
        if isinstance(matrix, pd.DataFrame | pd.Series):
            names = tuple(pd.DataFrame(matrix).columns)
        elif matrix is None:
            # `remove_data` keeps the names if they were ever read. An array's are generated.
            names = tuple(getattr(data, "xnames", None) or ())
            self._width = len(names) if coefficients is None else self._width
            names = names[: self._width]
            if all(re.fullmatch(r"const|x\d+", str(name)) for name in names):
                if type(data).__name__ == "PandasData":  # also if only the target was pandas
                    self._ambiguous_names = [name for name in names if name != "const"]
                names = None
        self._constant_index: Any = getattr(data, "const_idx", None)
        self.input_names = self.required_names = names
        if names is not None:
            constants = [
                j
                for j, name in enumerate(names)
                if name in CONSTANT_NAMES
                or (j == self._constant_index and str(name).lower() in CUSTOM_CONSTANT_NAMES)
            ]
            if constants:
                self._constant_index = index = constants[0]
                self.required_names = names[:index] + names[index + 1 :]
        self._constant = 1.0
        if self._constant_index is not None and getattr(data, "exog", None) is not None:
            self._constant = float(data.exog[0, self._constant_index])

    def locate_inputs(self, table: Table) -> Sequence[int] | None:
        if table.has_names and self._ambiguous_names and {*self._ambiguous_names} <= {*table.names}:
            return [table.names.index(name) for name in self._ambiguous_names]
        return None

    def _lacks_constant(self, table: Table) -> bool:
        return self._constant_index is not None and len(table.names) == self._width - 1

    def to_estimator_input(self, table: Table) -> Floats:
        values = table.to_numbers(range(len(table.names)))
        if self._lacks_constant(table):
            values = np.insert(values, self._constant_index, self._constant, axis=0)
        if self.coefficients is not None and len(values) != self._width:
            raise ValueError(
                f"`data` has {len(table.names)} columns, but the model was fitted on "
                f"{self._width}. Without names they are matched by position, so pass the same "
                "columns in the same order; only a constant column may be left out."
            )
        return values.T

    def convert(self) -> ModelSpec:
        assert self.coefficients is not None
        return LinearModelSpec(self.coefficients, np.zeros(self.coefficients.shape[1]))

    def transform(self, table: Table) -> Table:
        if not self._lacks_constant(table):
            return table
        return validate_table(self.to_estimator_input(table))

    def compute_lineage(self, table: Table) -> Sequence[ColumnLineage] | None:
        if not self._lacks_constant(table):
            return None
        lineages = create_identity_lineage(range(len(table.names)))
        lineages.insert(self._constant_index, ColumnLineage(frozenset()))
        return lineages
