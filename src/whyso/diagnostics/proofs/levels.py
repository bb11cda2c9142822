"""A column's levels for a search, which include those that the reference lacks."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from whyso.data.table import Column
from whyso.models.adapters.input_types import SourceColumn
from whyso.models.adapters.sklearn.type_inference import infer_required_types
from whyso.models.cells.edits import NULL_LEVELS
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey


def read_column(context: Context, column_index: int) -> Column:
    """Return a reference column with both booleans, or with every level that the model stores.

    An ordered category keeps the levels of its dtype, since others have no position among them.
    """
    column = context.reference.get_column(column_index)
    if column.kind != "category" or not column.levels:
        return column
    dtype = context.reference.get_dtype(column_index)
    if getattr(dtype, "ordered", False):
        return column
    if all(isinstance(level, bool | np.bool_) for level in column.levels):
        codes = np.array([*column.levels, -1], np.int64)[column.values]
        return replace(column, values=codes, levels=(False, True))
    key = CacheKey("stored levels", depends_on_weights=False)
    stored = context.get_cached(key, lambda: _read_stored_levels(context)).get(column.name, [])
    is_text = isinstance(column.levels[0], str)  # a model may store a number's text
    labels = [level for level in stored if isinstance(level, str) == is_text and pd.notna(level)]
    if is_text and dtype == np.object_:
        nulls = {repr(level) for level in stored if pd.isna(level)}
        labels += [level for level, null in NULL_LEVELS.items() if repr(null) in nulls]
    levels = tuple(dict.fromkeys([*column.levels, *labels]))
    return replace(column, values=column.values.astype(np.int64), levels=levels)


def _read_stored_levels(context: Context) -> dict[Hashable, list[Hashable]]:
    """Return the training levels that the model stores, by the name of the reference's column."""
    reference, predictor = context.reference, context.model.predictor
    adapter, levels = predictor.adapter, dict[Hashable, list[Hashable]]()
    columns: list[SourceColumn | None] = [
        SourceColumn(reference.names[j], lambda j=j: reference.get_column(j).kind == "category")  # type: ignore[misc]
        for j in predictor.input_columns.tolist()
    ]
    for column, input_type in infer_required_types(adapter, columns):
        if column is not None:
            levels.setdefault(column.name, []).extend(input_type.labels)
    return levels
