"""The precision of a model's steps, which follows the dtypes of their input.

A scaler reads int8 beside float32 in float32, and `np.log1p` reads int8 in float16. A fraction or a
missing value widens such a column to float64, which moves the thresholds on every column that the
step reads. XGBoost's thresholds are training values, so that rounding decides a split.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from whyso.data.casting import can_store_exactly, get_storage_dtype
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.cells.domains import Domain
from whyso.models.cells.edits import Edit, apply_edits
from whyso.models.cells.parts import PiecewisePart
from whyso.stats.sampling import select_spaced_indices

MAX_COMPARED_ROWS = 256


def is_narrow_dtype(dtype: Any) -> bool:
    """Return whether `dtype` holds booleans, or numbers of up to 16 bits."""
    return dtype.kind in "biuf" and get_storage_dtype(dtype).itemsize <= 2


def restrict_to_dtype(domain: Domain, dtype: Any) -> Domain | None:
    """Return the part of `domain` that `dtype` can store; None if that holds no value."""
    storage = get_storage_dtype(dtype)
    if not can_store_exactly(dtype, np.array([np.nan])):
        domain = replace(domain, allows_missing=False)
    if domain.values is not None:
        is_stored = [can_store_exactly(storage, value) for value in domain.values[:, np.newaxis]]
        return replace(domain, values=domain.values[is_stored]) if any(is_stored) else None
    if storage.kind == "b":
        return domain
    limits = np.finfo(storage) if storage.kind == "f" else np.iinfo(storage)
    low, high = max(domain.low, float(limits.min)), min(domain.high, float(limits.max))
    if storage.kind != "f":
        low, high = float(np.ceil(low)), float(np.floor(high))
    return replace(domain, low=low, high=high) if low <= high else None


def promote_dtypes(table: Table, other: Table) -> Table:
    """Return `table` in the dtypes that `combine_rows` gives it with the aligned table `other`."""
    pairs = ((table.get_dtype(j), other.get_dtype(j)) for j in range(len(table.names)))
    if all(first == second for first, second in pairs if first.kind in "biuf"):
        return table
    indices, keep_mask = np.arange(len(table)), np.ones((len(table), len(table.names)), bool)
    promoted = table.combine_rows(indices, other, 0 * indices, keep_mask)
    return replace(promoted, is_scratch=False) if isinstance(promoted, FrameTable) else promoted


def depends_on_narrow_dtypes(parts: Iterable[PiecewisePart], reference: Table) -> bool:
    """Return whether the parts' steps give other numbers once the narrow columns are float64."""
    parts = [part for part in parts if part.inputs.has_steps]
    indices = [j for j in range(len(reference.names)) if is_narrow_dtype(reference.get_dtype(j))]
    if not (parts and indices):
        return False
    rows = reference.take(select_spaced_indices(len(reference), MAX_COMPARED_ROWS))
    columns = {j: rows.get_column(j) for j in indices}
    unstorable = {j: np.array([0.1 if c.kind == "number" else -1]) for j, c in columns.items()}
    wide = promote_dtypes(rows, apply_edits(rows, columns, [Edit(0, unstorable)]))
    for part in parts:
        used = np.unique(part.input_indices[part.input_indices >= 0])
        try:
            inputs = [part.inputs.transform(table, slice(0, len(rows))) for table in (rows, wide)]
        except (TypeError, ValueError):  # the steps accept only the narrow dtypes
            return True
        if not np.array_equal(inputs[0].hash_values(used), inputs[1].hash_values(used)):
            return True
    return False
