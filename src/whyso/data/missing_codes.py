"""Replacing a missing-value code, such as -999, by NaN."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.arrays import Array, Bools
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table


def match_code(values: Array, code: float) -> Bools:
    """Return which values equal `code` in single precision, in which XGBoost compares them."""
    with np.errstate(over="ignore"):
        return np.asarray(values.astype(np.float32) == np.float32(code))


def mask_code(table: Table, code: float) -> Table:
    """Return the table with NaN wherever a numeric column holds `code`."""
    if np.isnan(code):
        return table
    if isinstance(table, SparseTable):
        matrix = table.matrix.astype(np.result_type(table.matrix.dtype, np.float32))
        matrix.data[match_code(matrix.data, code)] = np.nan
        return replace(table, matrix=matrix)
    if isinstance(table, DenseTable):
        return replace(table, matrix=np.where(match_code(table.matrix, code), np.nan, table.matrix))
    assert isinstance(table, FrameTable)
    arrays = list(table.arrays)
    for index, array in enumerate(arrays):
        if array.dtype.kind in "iuf":
            values = array if isinstance(array, np.ndarray) else table.to_numbers([index])[0]
            if (is_code := match_code(values, code)).any():
                arrays[index] = np.where(is_code, np.nan, values)
        elif table.get_value_type(index) == "decimal":
            arrays[index] = array.copy()
            arrays[index][match_code(table.get_column(index).values, code)] = None
    return replace(table, arrays=tuple(arrays))
