"""The input encoding of scikit-learn's trees: a cast, validation and category codes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.array_table import SparseTable
from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.models.adapters.sklearn.versions import takes_raw_categories


@dataclass(frozen=True, eq=False)
class TreeEncoder:
    """The input encoder of a converted scikit-learn tree model."""

    model_name: str
    dtype: type[np.floating[Any]] = np.float32
    allows_nan: bool = True
    allows_inf: bool = False
    codes: Mapping[int, Mapping[Hashable, int]] = field(default_factory=dict)  # by column

    def find_coded_inputs(self, table: Table) -> list[int]:
        return []

    def list_breakpoints(self, column: int) -> Breakpoints:
        return tuple(self.codes.get(column, ()))

    def __call__(self, table: Table, columns: Ints) -> Floats:
        if not self.codes:
            return self._encode_numbers(table, columns)
        is_category = np.array([j in self.codes for j in columns.tolist()], bool)
        block = np.empty((len(columns), len(table)))
        block[~is_category] = self._encode_numbers(table, columns[~is_category])
        for k in np.flatnonzero(is_category):
            block[k] = self._encode_labels(table, int(columns[k]))
        return block

    def _encode_numbers(self, table: Table, columns: Ints) -> Floats:
        block = table.to_numbers(columns)
        if self.dtype is not np.float64:
            with np.errstate(over="ignore"):
                block[:] = block.astype(self.dtype)
        if not (self.allows_nan and self.allows_inf) and not np.isfinite(block).all():
            self._reject_non_finite(block, table, columns)
        return block

    def _reject_non_finite(self, block: Floats, table: Table, columns: Ints) -> None:
        checks = [
            (np.isinf(block), "values that are infinite or too large for float32", "Clip them")
        ]
        if not self.allows_nan:
            checks.append((np.isnan(block), "missing values", "Fill them in"))
        elif isinstance(table, SparseTable):
            checks.append((np.isnan(block), "NaN in a sparse table", "Pass a dense table"))
        for is_invalid, problem, remedy in checks:
            invalid = columns[is_invalid.any(axis=1)]
            if len(invalid):
                raise ValueError(
                    f"Column {table.names[invalid[0]]!r} has {problem}, which {self.model_name} "
                    f"does not accept. {remedy}, or drop those rows."
                )

    def _encode_labels(self, table: Table, index: int) -> Floats:
        """Return the code of each row's label; NaN for a label that was absent in training."""
        column, code_by_label = table.get_label_column(index), self.codes[index]
        if column.kind == "category":
            indices, labels = column.values, list(column.levels)
        else:
            indices, distinct = pd.factorize(column.values)
            labels = pd.Index(distinct).tolist()
        if takes_raw_categories():
            labels = _cast_to_bytes(labels)
        codes = np.array([*(code_by_label.get(label, np.nan) for label in labels), np.nan])[indices]
        if None in code_by_label and column.missing_mask.any():
            # To scikit-learn None is an ordinary label, and only NaN is missing.
            values = table.select([index]).to_pandas().to_numpy(dtype=object)[:, 0]
            codes[[value is None for value in values]] = code_by_label[None]
        return codes


def _cast_to_bytes(labels: list[Any]) -> list[Any]:
    """Return each number as a C cast to uint8 gives it; NaN for a negative one."""
    numbers = np.array(labels, np.float64)
    codes = np.where(numbers < 2**31, np.maximum(numbers, 0), 0).astype(np.int64) % 256
    return list(np.where(numbers >= 0, codes, np.nan))


def get_category_codes(model: Any) -> dict[int, dict[Hashable, int]]:
    """Return the code of each label, by the index of each categorical column of the model."""
    is_category = getattr(model, "is_categorical_", None)
    if is_category is None:
        return {}
    if takes_raw_categories():
        known = model._bin_mapper.bin_thresholds_
        columns = np.flatnonzero(is_category).tolist()
        return {j: {code: code for code in known[j].astype(int).tolist()} for j in columns}
    encoder = model._preprocessor.transformers_[0][1]
    return {
        column: {
            label: code
            for code, label in enumerate(pd.Index(labels, dtype=labels.dtype).tolist())
            if label is None or not pd.isna(label)
        }
        for column, labels in zip(
            np.flatnonzero(is_category).tolist(), encoder.categories_, strict=True
        )
    }
