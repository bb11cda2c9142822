"""Conversion of Shapley values to the shap package's `Explanation`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column
from whyso.methods.shapley.result import ShapleyResult
from whyso.text.format import format_value


def to_shap_explanation(result: ShapleyResult) -> Any:
    """Return a `shap.Explanation` that holds copies of the values and of the rows."""
    try:
        import shap
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "to_shap() needs the shap package. Run `pip install shap`, or use .plot()."
        ) from error
    data, display = _encode_rows(result)
    return shap.Explanation(
        result.values.copy(),
        base_values=np.broadcast_to(result.base, result.prediction.shape).copy(),
        data=data,
        display_data=display,
        feature_names=[str(name) for name in result.features],
        output_names=None if result.outputs is None else [str(name) for name in result.outputs],
    )


def _encode_rows(result: ShapleyResult) -> tuple[Floats, Array | None]:
    """Return shap's `data` (numbers) and `display_data` (labels, or None), each rows × features."""
    column_indices = result.get_column_indices()
    if not isinstance(result.rows, FrameTable) and column_indices.min() >= 0:
        return result.rows.to_numbers(column_indices).T, None
    data = np.empty((len(result), len(column_indices)))
    display = np.empty(data.shape, object)
    for j, column_index in enumerate(column_indices):
        if column_index < 0:
            data[:, j], display[:, j] = 0.0, f"{len(result.feature_groups.get_columns(j))} columns"
        else:
            data[:, j], display[:, j] = _encode_column(result.rows.get_column(column_index))
    return data, display


def _encode_column(column: Column) -> tuple[Array, Array]:
    """Return a column's numbers, by which shap positions points, and the values that it prints."""
    if column.kind == "category":
        labels = np.array([format_value(level) for level in (*column.levels, None)], object)
        codes = column.values % np.int64(len(labels))
        return codes, labels[codes]
    numbers = column.values
    if column.kind == "date":  # shap has no axis for dates, so they become fractional years
        days = pd.DatetimeIndex(column.values)
        numbers = np.asarray(days.year + (days.dayofyear - 1) / (365 + days.is_leap_year), float)
    # Equal cells share one Python object, which matters at a million rows.
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    return numbers, distinct.astype(object)[codes]
