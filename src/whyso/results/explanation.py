"""The base class of results that have a value for each row and feature."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats, Ints
from whyso.data.features import FeatureGroups
from whyso.data.special_values import CodeLabels, SpecialValues, get_code_label
from whyso.data.table import Table
from whyso.results.output_axis import OutputResult
from whyso.text.format import format_count, format_value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowValues(OutputResult):
    """The base of `ShapleyValues`, `Interactions` and `Lime`. `np.asarray(result)` is `values`.

    Attributes:
        features: The feature names, in the order of the second axis of `values`.
        prediction: The model's output for each row, in `unit`.
        rows: The explained rows.
        weights: The rows' weights if they are the Explainer's `data`; otherwise None.
        shares: `weights`, or equal weights if that is None. They sum to 1.
        special_values: Each column's special codes and their labels, by column index.
        values, stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    feature_groups: FeatureGroups
    prediction: Floats
    rows: Table
    weights: Floats | None
    special_values: SpecialValues | None = None

    @property
    def features(self) -> list[Hashable]:
        return list(self.feature_groups.names)

    @property
    def shares(self) -> Floats:
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def get_column_indices(self) -> Ints:
        """Return each feature's column index in `rows`, or −1 for a group of several columns."""
        column_to_feature = self.feature_groups.column_to_feature
        _, first, counts = np.unique(column_to_feature, return_index=True, return_counts=True)
        return np.where(counts == 1, first, -1)

    def get_codes(self, column_index: int) -> CodeLabels:
        """Return the special values of a column of `rows`, with their labels."""
        return {} if self.special_values is None else self.special_values.get(column_index, {})

    def format_cells(self, row_index: int, feature_indices: Ints) -> list[tuple[str, str | None]]:
        """Return each feature's label and its value in one row as text, or None for a group."""
        row = self.rows.take(slice(row_index, row_index + 1))
        column_indices = self.get_column_indices()

        def format_cell(column_index: int) -> str | None:
            if column_index < 0:
                return None
            value = row.get_column(column_index).get_value(0)
            codes = self.get_codes(column_index) if isinstance(value, float) else {}
            return get_code_label(value, codes) or format_value(value)

        return [
            (self.feature_groups.labels[j], format_cell(column_indices[j])) for j in feature_indices
        ]

    def _format_row_names(self, feature_indices: Ints) -> list[str]:
        """Return the names for a summary table: `label = value` for one row, else `label`."""
        if len(self) > 1:
            return [self.feature_groups.labels[j] for j in feature_indices]
        cells = self.format_cells(0, feature_indices)
        return [label if text is None else f"{label} = {text}" for label, text in cells]

    def _format_shape(self) -> str:
        return f"{format_count(len(self), 'row')} × {format_count(len(self.features), 'feature')}"

    def _create_feature_frame(self, index: pd.Index) -> pd.DataFrame:
        """Return `values` with a column for each feature, or each (output, feature) pair."""
        columns = pd.Index(self.features, tupleize_cols=False)
        if self.outputs is not None:
            names = ["output", "feature"]
            columns = pd.MultiIndex.from_product([self.outputs, columns], names=names)
        values = np.swapaxes(self.expand_outputs(self.values), -1, -2).copy()
        return pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)
