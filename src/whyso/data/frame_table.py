"""A table of named columns, each with its own dtype."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.casting import cast_like, concatenate_columns
from whyso.data.dates import get_time_zone
from whyso.data.ordered_values import (
    ValueType,
    find_decimal_step,
    from_plain,
    infer_value_type,
    map_distinct,
    to_plain,
)
from whyso.data.table import MAX_COPIED_VALUES, Column, Table, hash_numbers
from whyso.runtime.pickling import VersionedPickle
from whyso.text.format import format_list


@dataclass(frozen=True, eq=False)
class FrameTable(Table, VersionedPickle):
    """Columns that are stored as NumPy or pandas arrays.

    Attributes:
        restore_container: Converts a pandas frame to the user's container, if that is another.
        is_scratch: Whether the arrays were made for one model call, which may overwrite them.
        value_types: Of each column, inferred from all rows, since a batch may be all missing.
        decimal_steps: The name and `find_decimal_step` of each decimal column.
    """

    names: tuple[Hashable, ...]
    arrays: tuple[Any, ...]
    row_labels: pd.Index
    restore_container: Callable[[pd.DataFrame], Any] | None = None
    is_named: bool = True
    is_scratch: bool = False
    value_types: tuple[ValueType | None, ...] = ()
    decimal_steps: tuple[tuple[Hashable, Decimal], ...] = ()
    # Outside the fields and `vars`, so that `replace`, pickles and stored results all drop it.
    __slots__ = ("_attached_block",)

    @classmethod
    def from_pandas(
        cls,
        frame: pd.DataFrame,
        restore_container: Callable[[pd.DataFrame], Any] | None = None,
        is_named: bool = True,
    ) -> Self:
        """Return a table of the frame's columns, which may share their memory."""
        names = tuple(frame.columns.tolist())
        if (block := _extract_block(frame)) is not None:
            fields = frame.index, restore_container, is_named, False, (None,) * len(names)
            return cls(names, tuple(block), *fields)._attach_block(block)
        arrays = tuple(
            series.values if isinstance(series.dtype, np.dtype) else series.array
            for _, series in frame.items()
        )
        types = tuple(None if a.dtype.kind in "biuf" else infer_value_type(a) for a in arrays)
        steps = tuple(
            (names[j], find_decimal_step(arrays[j]))
            for j, value_type in enumerate(types)
            if value_type == "decimal"
        )
        return cls(names, arrays, frame.index, restore_container, is_named, False, types, steps)

    @property
    def _block(self) -> Array | None:
        """A matrix whose rows are `arrays`, on which one NumPy call serves all columns; or None."""
        return getattr(self, "_attached_block", None)

    def _attach_block(self, block: Array | None) -> Self:
        """Return this new table, after recording that its arrays are the rows of `block`."""
        object.__setattr__(self, "_attached_block", block)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __len__(self) -> int:
        return len(self.row_labels)

    @property
    def index(self) -> pd.Index:
        return self.row_labels

    @property
    def has_names(self) -> bool:
        return self.is_named

    def to_native(self) -> Any:
        frame = self.to_pandas()
        return self.restore_container(frame) if self.restore_container else frame

    def to_pandas(self) -> pd.DataFrame:
        # An explicit dtype stops pandas from converting object columns to its string dtype.
        columns = {
            name: pd.Series(array, self.row_labels, object) if array.dtype == object else array
            for name, array in zip(self.names, self.arrays, strict=True)
        }
        return pd.DataFrame(columns, index=self.row_labels, copy=not self.is_scratch)

    def take(self, rows: Ints | slice) -> Self:
        block = self._block
        if isinstance(rows, slice):
            block = None if block is None else block[:, rows]
        elif block is not None:
            block = block.take(rows, axis=1) if np.asarray(rows).dtype.kind in "iu" else None
        arrays = tuple(array[rows] for array in self.arrays) if block is None else tuple(block)
        return replace(self, arrays=arrays, row_labels=self.row_labels[rows])._attach_block(block)

    def repeat_first_row(self, count: int) -> Self:
        indices = np.zeros(count, np.intp)
        arrays = tuple(
            np.broadcast_to(array[:1], count) if isinstance(array, np.ndarray) else array[indices]
            for array in self.arrays
        )
        return replace(self, arrays=arrays, row_labels=self.row_labels[indices], is_scratch=False)

    def select(self, columns: Sequence[int] | Ints) -> Self:
        return replace(
            self,
            names=tuple(self.names[j] for j in columns),
            arrays=tuple(self.arrays[j] for j in columns),
            value_types=tuple(map(self.get_value_type, columns)),
        )

    def copy(self) -> Self:
        if self._block is not None:
            block = self._block.copy()
            return replace(self, arrays=tuple(block))._attach_block(block)
        return replace(self, arrays=tuple(array.copy() for array in self.arrays))

    def get_dtype(self, index: int) -> Any:
        return self.arrays[index].dtype

    def get_value_type(self, index: int) -> ValueType | None:
        return self.value_types[index] if self.value_types else None

    def get_column(self, index: int) -> Column:
        name, array = self.names[index], self.arrays[index]
        if isinstance(array, pd.Categorical):
            return Column(name, "category", array.codes, tuple(array.categories.tolist()))
        if array.dtype.kind in "iuf":
            return Column(name, "number", self.to_numbers([index])[0])
        if value_type := self.get_value_type(index):
            values = to_plain(array, value_type)
            kind: Any = "date" if values.dtype.kind == "M" else "number"
            return Column(name, kind, values, is_duration=value_type == "duration")
        if dtypes.is_datetime64_any_dtype(array.dtype):
            dates = pd.DatetimeIndex(array).tz_localize(None).to_numpy()
            return Column(name, "date", _normalize_unit(dates))
        codes, levels = pd.factorize(array, sort=True)
        return Column(name, "category", codes, tuple(levels.tolist()))

    def get_label_column(self, index: int) -> Column:
        return replace(self, value_types=()).get_column(index)

    def with_column(self, index: int, column: Column) -> Self:
        template, values = self.arrays[index], column.values
        if value_type := self.get_value_type(index):
            step = dict(self.decimal_steps).get(self.names[index], Decimal(1))
            has_arrow_types = self.is_named and self.restore_container is not None
            values = from_plain(values, value_type, template, step, has_arrow_types)
        elif column.kind == "category":
            values = pd.Categorical.from_codes(values, pd.Index(column.levels, tupleize_cols=False))
            if not isinstance(template, pd.Categorical):
                values = np.asarray(values, dtype=object)
        elif column.kind == "date":
            time_zone = get_time_zone(template.dtype)
            values = pd.DatetimeIndex(values).tz_localize(time_zone, False, "shift_forward").array
        array = cast_like(values, template, self.names[index], "the new values", value_type)
        return replace(self, arrays=(*self.arrays[:index], array, *self.arrays[index + 1 :]))

    def _hash_column(self, index: int) -> Array:
        column, array = self.get_column(index), self.arrays[index]
        if column.kind == "date":
            return _hash_dates(column.values)
        if column.kind == "number":
            hashes = hash_numbers(column.values)
            is_rounded = np.abs(column.values) >= 2**53
            if is_rounded.any() and self.get_value_type(index) == "decimal":
                hashes[is_rounded] += pd.util.hash_array(map_distinct(str, array[is_rounded]))
            elif is_rounded.any() and array.dtype.kind in "iu":
                hashes[is_rounded] += np.asarray(array[is_rounded]).astype(np.uint64)
            return hashes
        level_texts = np.array([*map(repr, column.levels), "<missing>"], dtype=object)
        hashes = pd.util.hash_array(level_texts)[column.values]
        if array.dtype == object:  # to an encoder, None and NaN are different categories
            is_missing = column.missing_mask
            hashes[is_missing] += np.array([v is None for v in array[is_missing]], np.uint64)
        return hashes

    def find_first_missing_rows(self) -> Ints:
        arrays = self.arrays
        if self._block is not None:
            arrays = tuple(self._block[np.isnan(self._block.min(axis=1, initial=0))])
        masks = (pd.isna(array) for array in arrays)
        return np.array([mask.argmax() for mask in masks if mask.any()], np.intp)

    def to_numbers(self, columns: Sequence[int] | Ints, implicit_value: float = 0.0) -> Floats:
        if self._block is not None:
            return self._block[np.asarray(columns, np.intp)].astype(np.float64, "C", copy=False)
        values = np.empty((len(columns), len(self)))
        for column_values, index in zip(values, columns, strict=True):
            array = self.arrays[index]
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
                column_values[:] = array
                continue
            try:
                column_values[:] = pd.Series(array).to_numpy(dtype=np.float64, na_value=np.nan)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Column {self.names[index]!r} holds {array.dtype} values, but the model "
                    "reads it as numbers. Pass the table in the form that the model was fitted on."
                ) from error
        return values

    def view_numbers(self, columns: Ints) -> Floats:
        block = self._block
        if block is not None and np.array_equal(columns, np.arange(len(block))):
            return block.astype(np.float64, copy=False)
        return self.to_numbers(columns)

    def align_table(self, other: Table, argument: str) -> Self:
        if not isinstance(other, FrameTable):
            other = FrameTable.from_pandas(other.to_pandas(), is_named=other.has_names)
        if not (self.is_named and other.is_named):
            self.require_same_width(other, argument)
        elif other.names != self.names:
            other = other.select(locate_columns(self.names, other.names, argument, "`data` has"))
        arrays = tuple(
            # Numeric columns keep their dtype, since a Pipeline step may round or format by it.
            array
            if array.dtype.kind in "iuf" and template.dtype.kind in "iuf"
            else cast_like(array, template, self.names[j], argument, self.get_value_type(j))
            for j, (array, template) in enumerate(zip(other.arrays, self.arrays, strict=True))
        )
        block = other._block if all(map(operator.is_, arrays, other.arrays)) else None
        return replace(self, arrays=arrays, row_labels=other.row_labels)._attach_block(block)

    def combine_rows(
        self, rows: Ints, replacement: Self, replacement_rows: Ints, keep_mask: Bools
    ) -> Self:
        arrays = tuple(
            _combine_values(old, rows, new, replacement_rows, keep_mask[:, j])
            for j, (old, new) in enumerate(zip(self.arrays, replacement.arrays, strict=True))
        )
        return replace(self, arrays=arrays, row_labels=pd.RangeIndex(len(rows)), is_scratch=True)


def _extract_block(frame: pd.DataFrame) -> Array | None:
    """Return the values (columns × rows) if all have one NumPy dtype and are few enough to copy."""
    types = frame.dtypes.tolist()
    is_uniform = all(isinstance(t, np.dtype) and t.kind in "biuf" and t == types[0] for t in types)
    if not is_uniform or frame.size > MAX_COPIED_VALUES:
        return None
    return np.ascontiguousarray(frame.to_numpy().T)  # much faster than a Series for each column


def _normalize_unit(dates: Array) -> Array:
    """Return `dates` in microseconds, unless that would change one.

    pandas 2 defaults to nanoseconds, in which a difference of over 292 years overflows.
    """
    converted = dates.astype("datetime64[us]", copy=False)
    is_exact = converted is dates or np.array_equal(converted, dates, equal_nan=True)
    return converted if is_exact else dates


def _hash_dates(dates: Array) -> Array:
    """Return a uint64 hash of each date, which does not depend on the unit of `dates`."""
    microseconds = dates.astype("datetime64[us]", copy=False)
    remainders = np.where(np.isnat(dates), 0, (dates - microseconds).view(np.int64))
    return np.asarray(pd.util.hash_array(microseconds) + remainders.view(np.uint64))


def _combine_values(old: Any, old_rows: Ints, new: Any, new_rows: Ints, keep_mask: Bools) -> Any:
    """Return `where(keep_mask, old[old_rows], new[new_rows])`, for extension arrays too."""
    if keep_mask.strides == (0,) and len(keep_mask):  # one flag, broadcast to all rows
        return old.take(old_rows) if keep_mask[0] else new.take(new_rows)
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return np.where(keep_mask, old.take(old_rows), new.take(new_rows))
    return concatenate_columns(new, old).take(np.where(keep_mask, old_rows + len(new), new_rows))


def locate_columns(
    required: Sequence[Hashable], available: Sequence[Hashable], argument: str, clause: str
) -> list[int]:
    """Return the index in `available` of each `required` name, or raise ValueError.

    `clause` completes "the columns that ..." in the error message.
    """
    index_by_name = {name: j for j, name in enumerate(available)}
    if absent := [name for name in required if name not in index_by_name]:
        raise ValueError(
            f"`{argument}` lacks {len(absent)} of the columns that {clause}: "
            f"{format_list(absent)}. Columns are matched by name, so add or rename them."
        )
    return [index_by_name[name] for name in required]
