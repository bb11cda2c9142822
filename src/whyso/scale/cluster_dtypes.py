"""Restoring the reference's dtypes in a Dask partition or a Spark batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.casting import cast_like
from whyso.data.frame_table import FrameTable
from whyso.data.ordered_values import parse_values
from whyso.data.table import Table

MAX_INSPECTED_VALUES = 1000
# By the result of `infer_dtype`.
_PARSED_TYPES = {"boolean": pa.bool_(), "integer": pa.float64(), "floating": pa.float64()}


def restore_dtypes(rows: pd.DataFrame, reference: Table) -> pd.DataFrame:
    """Return `rows` in the reference's dtypes, which Dask and Spark alter for each partition."""
    if not isinstance(reference, FrameTable):
        return rows.astype({name: float for name, dtype in rows.dtypes.items() if dtype == "O"})
    columns = {}
    for j, (name, series) in enumerate(rows.items()):
        template, value_type = reference.arrays[j], reference.get_value_type(j)
        # With pandas 2, Spark's text columns hold objects.
        is_text = pd.api.types.infer_dtype(series) == "string"
        if not value_type and is_text:
            series = _parse_text(series, template)
        if value_type:
            if is_text:  # Dask converts all objects to text
                series = pd.Series(parse_values(series.array, value_type), series.index, object)
        elif template.dtype == object and series.hasnans:
            # To an encoder None, NaN and NA differ, and Dask and Spark have only one null.
            null = next(iter(template[pd.isna(template)]), np.nan)
            values = np.where(series.isna(), np.array(null, object), series.astype(object))
            series = pd.Series(values, series.index, object)
        elif series.dtype.kind in "iu" and template.dtype.kind in "iuf":
            series = pd.Series(cast_like(series.array, template, name, "frame"), series.index)
        columns[name] = series
    return pd.DataFrame(columns, copy=False)


def _parse_text(text: pd.Series, template: Any) -> pd.Series:
    """Return `text` as numbers or booleans if the reference's column `template` holds those.

    One word makes Dask and Spark read numbers as text. Dask does so for booleans with a null.
    """
    examples = getattr(template, "categories", template)[:MAX_INSPECTED_VALUES]
    if (arrow_type := _PARSED_TYPES.get(pd.api.types.infer_dtype(examples))) is None:
        return text
    try:
        parsed = pc.cast(pc.utf8_trim_whitespace(pa.array(text)), arrow_type)
    except pa.ArrowInvalid as error:
        raise ValueError(f"Column {text.name!r} of `frame` is unlike `data`. {error}.") from None
    values = cast_like(parsed.to_numpy(zero_copy_only=False), template, text.name, "frame")
    return pd.Series(values, text.index, values.dtype)
