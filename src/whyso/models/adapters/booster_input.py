"""Input encoding for XGBoost and LightGBM, which identify a category by its training code."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from whyso.data.array_table import SparseTable
from whyso.data.arrays import Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table

Labels: TypeAlias = tuple[Hashable, ...]  # a category's code is its index here

UNSEEN_CODE = -1.0  # the code of a label that was absent in training


@dataclass(frozen=True, eq=False)
class CategoryCoder(ABC):
    """Converts a table to numbers, with each category as the code that it had in training."""

    # By column: the last dtype and labels, and the levels' codes. Batches share a dtype object.
    _cache: dict[int, tuple[Any, Labels, Floats]] = field(default_factory=dict, init=False)

    @abstractmethod
    def get_labels(self, table: FrameTable) -> Mapping[int, Labels] | None:
        """Return the training labels by column; None if the model uses the table's own codes."""

    def encode_levels(self, table: FrameTable, j: int, levels: Labels, labels: Labels) -> Floats:
        """Return the training code of each of the `levels` of column `j`, or `UNSEEN_CODE`."""
        code_by_label = {label: code for code, label in enumerate(labels)}
        return np.array([code_by_label.get(level, UNSEEN_CODE) for level in levels], np.float64)

    def find_coded_inputs(self, table: Table) -> list[int]:
        """Return the indices of categorical columns that are read by the table's own codes."""
        if not isinstance(table, FrameTable) or self.get_labels(table) is not None:
            return []
        return [j for j, array in enumerate(table.arrays) if isinstance(array, pd.Categorical)]

    def to_stored_labels(self, levels: Labels) -> Labels:
        """Return a frame's levels as the library would store them."""
        return levels

    def encode_columns(self, table: Table, columns: Ints, fill_value: float = 0.0) -> Floats:
        """Return `columns` as (columns, rows), with `fill_value` for implicit sparse entries."""
        if not isinstance(table, FrameTable):
            return table.to_numbers(columns, fill_value)
        labels = self.get_labels(table)
        if not labels and all(table.arrays[j].dtype.kind in "biuf" for j in columns.tolist()):
            return table.to_numbers(columns)
        block = np.empty((len(columns), len(table)))
        numeric_indices = []
        for k, j in enumerate(columns.tolist()):
            dtype = table.arrays[j].dtype
            if labels is None and isinstance(dtype, pd.CategoricalDtype):
                codes = table.arrays[j].codes
                block[k] = np.where(codes < 0, np.nan, codes)
            elif labels and j in labels and (table.has_names or dtype.kind not in "biuf"):
                block[k] = self._encode_labels(table, j, labels[j])
            elif dtype.kind in "biuf" or dtype == np.object_:
                numeric_indices.append(k)
            else:
                raise ValueError(
                    f"Column {table.names[j]!r} holds {dtype} values, but the model reads it as "
                    "numbers. Pass the table in the form that the model was fitted on."
                )
        block[numeric_indices] = table.to_numbers(columns[numeric_indices].tolist())
        return block

    def _encode_labels(self, table: FrameTable, j: int, labels: Labels) -> Floats:
        array = table.arrays[j]
        cached = self._cache.get(j)
        if cached and cached[0] is array.dtype and cached[1] is labels:
            return cached[2].take(array.codes)
        column = table.get_label_column(j)
        if column.kind != "category":
            raise ValueError(
                f"Column {column.name!r} holds {column.kind}s, but the model was fitted on "
                'categories there. Pass its labels, converted with .astype("category").'
            )
        codes = np.append(self.encode_levels(table, j, column.levels, labels), np.nan)  # for -1
        if isinstance(array, pd.Categorical):
            self._cache[j] = array.dtype, labels, codes
        return codes.take(column.values)

    def to_library_input(self, table: Table) -> Any:
        """Return a frame if `table` has the training categories; otherwise a faster array."""
        if isinstance(table, SparseTable):
            return sparse.csr_matrix(table.matrix, dtype=np.float64)  # both libraries accept this
        if not isinstance(table, FrameTable):
            return table.to_native()
        labels, columns = self.get_labels(table), enumerate(table.arrays)
        if labels and all(self._has_training_dtype(array, labels.get(j)) for j, array in columns):
            return table.to_pandas()
        return self.encode_columns(table, np.arange(len(table.names))).T

    def _has_training_dtype(self, array: Any, labels: Labels | None) -> bool:
        if labels is None:
            return isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        is_category = isinstance(array, pd.Categorical)
        return is_category and self.to_stored_labels(tuple(array.categories.tolist())) == labels
