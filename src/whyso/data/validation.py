"""Validation and conversion of the user's tables, targets and weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.arrays import Floats
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.text.format import format_list


def validate_table(data: Any, argument: str = "data") -> Table:
    """Return a frame, Arrow table, or dense or sparse array as a non-empty `Table`."""
    table = _wrap_table(data, argument)
    if len(table) == 0 or not table.names:
        axis = "rows" if len(table) == 0 else "columns"
        raise ValueError(f"`{argument}` is empty: it has no {axis}. Pass a table with some.")
    if table.has_names and len(set(table.names)) < len(table.names):
        duplicates = [name for name, count in Counter(table.names).items() if count > 1]
        raise ValueError(
            f"`{argument}` has duplicated column names: {format_list(duplicates)}. "
            "Rename or drop the copies."
        )
    return table


def align_rows(rows: Any, reference: Table, argument: str = "rows") -> Table:
    """Return `rows` as a table with the reference's columns, dtypes and container."""
    return reference.align_table(wrap_rows(rows, argument), argument)


def wrap_rows(rows: Any, argument: str) -> Table:
    """Return `rows` as an unaligned table. One row may be a Series, a dict or a flat array."""
    if isinstance(rows, pd.Series):
        rows = rows.astype(object).to_frame().T  # objects take the reference's dtypes
    elif isinstance(rows, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in rows.values())
        rows = pd.DataFrame([rows], dtype=object) if is_one_row else pd.DataFrame(rows)
    elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        rows = pd.DataFrame(rows)
    elif isinstance(rows, list | tuple | np.ndarray) and len(rows) and np.ndim(rows[0]) == 0:
        rows = rows[np.newaxis] if isinstance(rows, np.ndarray) else [rows]
    return validate_table(rows, argument)


def validate_target(target: Any, table: Table, argument: str = "target") -> pd.DataFrame:
    """Return a copy of `target` (rows × targets) with a RangeIndex."""
    if isinstance(target, str):
        raise TypeError(
            f"`{argument}` takes the outcomes themselves, not a column's name. "
            f"Pass data[{target!r}], and drop that column from `data`."
        )
    if hasattr(target, "to_pandas"):  # polars and Arrow have no row labels to compare
        target = target.to_pandas()
        _require_row_count(target, table, argument)
    else:
        _require_row_alignment(target, table, argument)
    return pd.DataFrame(target).reset_index(drop=True).copy()


def validate_weights(weights: Any, table: Table, argument: str = "weights") -> Floats:
    """Return a weight for each row, normalized to sum to 1; uniform if `weights` is None."""
    if weights is None:
        return np.full(len(table), 1 / len(table))
    if isinstance(weights, str):
        raise TypeError(f"`{argument}` takes numbers, not a column's name. Pass data[{weights!r}].")
    _require_row_alignment(weights, table, argument)
    array = np.asarray(weights)
    values = np.asarray(pd.to_numeric(array.ravel(), errors="coerce"), np.float64)
    if array.ndim != 1 or not np.isfinite(values).all() or values.min() < 0 or not values.any():
        raise ValueError(
            f"`{argument}` must be one finite number for each row, none negative and not all zero."
        )
    return values / values.sum()


def _require_row_count(values: Any, table: Table, argument: str) -> None:
    """Raise ValueError unless `values` has one entry for each row."""
    if np.ndim(values) == 0 or len(values) != len(table):
        count = len(values) if np.ndim(values) else 1
        raise ValueError(
            f"`{argument}` has {count:,} values for {len(table):,} rows. Pass one for each row."
        )


def _require_row_alignment(values: Any, table: Table, argument: str) -> None:
    """Raise ValueError unless `values` has one entry for each row, in an unambiguous order."""
    _require_row_count(values, table, argument)
    require_same_order(values, get_row_labels(table), argument)


def get_row_labels(table: Table) -> pd.Index | None:
    """Return the row labels of a table that came from pandas; None for any other."""
    is_pandas = isinstance(table, FrameTable) and table.restore_container is None
    return table.index if is_pandas else None


def require_same_order(values: Any, labels: pd.Index | None, argument: str) -> None:
    """Raise ValueError if `values` is from pandas, and has the row `labels` in another order."""
    if isinstance(values, pd.Series | pd.DataFrame) and labels is not None:
        is_reordered = not values.index.equals(labels) and values.index.isin(labels).all()
        if not labels.is_unique:  # labels 0, 1, ... that cover only some rows are indices
            is_reordered = is_reordered and labels.isin(values.index).all()
        if is_reordered:
            by_label = "its .loc[data.index]" if labels.is_unique else "both with a unique index"
            raise ValueError(
                f"`{argument}` has the table's row labels in another order, so it is unclear which "
                f"value is whose. Pass {by_label} to match by label, or its .to_numpy() to match "
                "by position."
            )


def _wrap_table(data: Any, argument: str) -> Table:
    if isinstance(data, pd.DataFrame):
        return FrameTable.from_pandas(data)
    if sparse.issparse(data):
        matrix = data.reshape(1, -1).tocsr() if data.ndim == 1 else data.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return SparseTable(_generate_names(matrix.shape[1]), matrix)
    if isinstance(data, np.ndarray | list | tuple):
        return _wrap_array(data, argument)

    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"`{argument}` is a {type(data).__name__}. Pass a pandas or polars frame, an Arrow "
            "table, or a dense or sparse array."
        )
    restore = FrameRestorer.from_schemas(
        frame.implementation, frame.head(0).to_arrow().schema, frame.schema
    )
    return FrameTable.from_pandas(frame.to_pandas(), restore)


def _wrap_array(data: Any, argument: str) -> Table:
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    array = np.asarray(data)
    if array.ndim != 2 and array.size:
        raise ValueError(
            f"`{argument}` has shape {array.shape}. Pass a two-dimensional table, rows × columns."
        )
    if array.ndim != 2:
        array = np.empty((0, 0))
    names = _generate_names(array.shape[1])
    if array.dtype.kind in "biuf":
        return DenseTable(names, array)
    frame = pd.DataFrame(np.asarray(data, dtype=object), columns=list(names)).infer_objects()
    return FrameTable.from_pandas(frame, restore_object_array, is_named=False)


@lru_cache(maxsize=4)
def _generate_names(column_count: int) -> tuple[Hashable, ...]:
    return tuple(f"x{j}" for j in range(column_count))


def restore_object_array(frame: pd.DataFrame) -> Any:
    return frame.to_numpy(dtype=object)


@dataclass(frozen=True)
class FrameRestorer:
    """Converts a pandas frame to a polars frame or an Arrow table with the original schema."""

    backend: Any  # the name of a narwhals implementation, such as "polars"
    arrow_schema: Any
    enum_categories: Mapping[str, tuple[str, ...]]  # by column name

    @classmethod
    def from_schemas(cls, backend: Any, arrow_schema: Any, schema: Any) -> FrameRestorer:
        """Return the restorer for a narwhals implementation and schema."""
        import narwhals.stable.v2 as nw

        enums = {name: tuple(t.categories) for name, t in schema.items() if t == nw.Enum}
        return cls(backend.value, arrow_schema, enums)

    def __call__(self, frame: pd.DataFrame) -> Any:
        import narwhals.stable.v2 as nw

        columns = {}
        for name, series in frame.items():
            try:
                arrow_type = self.arrow_schema.field(name).type
                keeps_precision = pa.types.is_floating(arrow_type) and series.dtype.kind == "f"
                columns[name] = pa.array(series, None if keeps_precision else arrow_type)
            except (pa.ArrowInvalid, pa.ArrowTypeError, KeyError):
                columns[name] = pa.array(series)  # such as 2.5 in a column of integers
        restored = nw.from_arrow(pa.table(columns), backend=self.backend)
        enums = {n: nw.Enum(levels) for n, levels in self.enum_categories.items() if n in columns}
        return restored.with_columns(nw.col(n).cast(enums[n]) for n in enums).to_native()
