"""Arguments such as `by`, which name columns or give values for `data` and for the holdout."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.cells import encode_as_floats, encode_like_reference
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column, Table
from whyso.data.validation import require_same_order, validate_target
from whyso.models.context import Context
from whyso.results.selection import find_column, get_column_label
from whyso.text.format import format_list, suggest_name

SAMPLE_NAMES = ("data", "holdout")


class SampleColumn(NamedTuple):
    """One column of an argument.

    Attributes:
        column_index: The reference column that it names, or whose name and values it repeats.
        values: By sample, in the order of `SAMPLE_NAMES`. A sample may have no entry.
    """

    label: str
    column_index: int | None
    values: dict[str, pd.Series]


def get_sample_tables(context: Context) -> dict[str, Table]:
    """Return the rows of "data", and of "holdout" if there is one."""
    tables = {"data": context.reference}
    return tables if context.holdout is None else tables | {"holdout": context.holdout.rows}


def read_sample_columns(context: Context, by: Any, argument: str) -> list[SampleColumn]:
    """Return each column that `by` names or holds. Errors name `argument`.

    `by` is a column's name, a list of names, a mapping from sample to values, a pair of values (for
    `data`, for the holdout), or values for `data`. In that last form, `data["sex"]` means "sex".
    """
    tables = get_sample_tables(context)
    if _is_name(context, by):
        return [_read_column(context, tables, _find_column(context, by, argument))]
    if is_name_list(context, by):
        indices = dict.fromkeys(_find_column(context, name, argument) for name in by)
        return [_read_column(context, tables, index) for index in indices]
    if _is_pair(context, by):
        by = dict(zip(SAMPLE_NAMES, by, strict=True))
    elif not isinstance(by, Mapping):
        values = list(by) if isinstance(by, tuple) else by
        if "holdout" in tables and np.ndim(values) and len(values) != len(context.reference):
            raise ValueError(
                f"`{argument}` has {len(values):,} values for {len(context.reference):,} rows of "
                "`data`. Pass one for each row, or a pair: (for data, for the holdout)."
            )
        return [
            c if c.column_index is None else _read_column(context, tables, c.column_index)
            for c in _read_values(context, {"data": values}, argument)
        ]
    if not by or not by.keys() <= tables.keys():
        raise ValueError(
            f"`{argument}` has values for {format_list(by) or 'no sample'}, but the samples are "
            f"{format_list(tables)}. Pass several columns as a DataFrame."
        )
    return _read_values(context, by, argument)


def is_name_list(context: Context, by: Any) -> bool:
    """Return whether `by` is a list of column names, and not values for the rows."""
    names = context.reference.names
    if not isinstance(by, list | tuple) or not 0 < len(by) <= len(names) or _is_pair(context, by):
        return False
    if not all(isinstance(name, Hashable) for name in by):
        return False
    return len(by) != len(context.reference) or all(name in names for name in by)


def concatenate_samples(values: Mapping[str, pd.Series]) -> Column:
    """Return one column with the rows of each sample in turn."""
    pooled = pd.concat(values.values(), ignore_index=True)
    return FrameTable.from_pandas(pooled.to_frame()).get_column(0)


def _is_name(context: Context, value: Any) -> bool:
    """Return whether `value` is a scalar, or a tuple that names a column of a MultiIndex."""
    if isinstance(value, tuple):
        return all(map(pd.api.types.is_scalar, value)) and value in context.reference.names
    return pd.api.types.is_scalar(value)


def _is_pair(context: Context, by: Any) -> bool:
    is_two_items = isinstance(by, list | tuple) and len(by) == len(SAMPLE_NAMES)
    return is_two_items and not any(_is_name(context, item) for item in by)


def _find_column(context: Context, name: Any, argument: str) -> int:
    try:
        return find_column(context, name)
    except ValueError:
        raise ValueError(
            f"`{argument}` is {name!r}, which is no column of `data`, nor a value for each of its "
            f"{len(context.reference):,} rows. {suggest_name(name, context.reference.names)}"
        ) from None


def _read_column(context: Context, tables: Mapping[str, Table], index: int) -> SampleColumn:
    values = {name: table.select([index]).to_pandas().iloc[:, 0] for name, table in tables.items()}
    return SampleColumn(get_column_label(context, index), index, values)


def _read_values(context: Context, by: Mapping[str, Any], argument: str) -> list[SampleColumn]:
    """Return the columns of `by`, which maps some samples to their values."""
    tables = {name: table for name, table in get_sample_tables(context).items() if name in by}
    frames, columns = _validate_frames(by, tables, argument), []
    require_same_order(by.get("holdout"), context.holdout_labels, argument)
    names = next(iter(frames.values())).columns
    for index, name in enumerate(names):
        values = {sample: frame.iloc[:, index] for sample, frame in frames.items()}
        if all(_repeats_column(values[sample], name, table) for sample, table in tables.items()):
            columns.append(_read_column(context, tables, context.reference.names.index(name)))
            continue
        is_named = isinstance(name, str) and name
        label = name if is_named else f"group {index}" if len(names) > 1 else "group"
        columns.append(SampleColumn(label, None, values))
    return columns


def _repeats_column(values: pd.Series, name: Hashable, table: Table) -> bool:
    """Return whether `table` has a column of this `name` with the same `values`."""
    if not (table.has_names and name in table.names):
        return False
    original = table.get_column(table.names.index(name))
    column = concatenate_samples({"data": values})
    return original.kind == column.kind and np.array_equal(
        encode_like_reference(column, original), encode_as_floats(original), equal_nan=True
    )


def _validate_frames(
    values: Mapping[str, Any], tables: Mapping[str, Table], argument: str
) -> dict[str, pd.DataFrame]:
    """Return a frame for each sample of `tables`, all with their columns in the same order.

    Columns are matched by name if the samples have the same names, and otherwise by position.
    """
    frames = {name: validate_target(values[name], tables[name], argument) for name in tables}
    columns = next(iter(frames.values())).columns
    for name, frame in frames.items():
        if frame.shape[1] != len(columns):
            raise ValueError(
                f"`{argument}` has different numbers of columns for `data` and `holdout`."
            )
        if columns.is_unique and set(frame.columns) == set(columns):
            frames[name] = frame.iloc[:, frame.columns.get_indexer(columns)]
    return frames
