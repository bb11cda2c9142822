"""What a model or a reference table requires of a column's values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats

ColumnKind = Literal["number", "boolean", "date", "duration", "label"]

_KIND_BY_DTYPE: dict[str, ColumnKind] = {"b": "boolean", "m": "duration", "M": "date"}


class InvalidValueError(Exception):
    """A column has values that cannot be parsed. `message` continues "column 'a' holds 'x', ".

    A message that depends on the value is a function of the row's index.
    """

    def __init__(self, is_invalid: Bools, message: str | Callable[[int], str]) -> None:
        self.is_invalid, self._message = np.asarray(is_invalid), message
        self.row_index = int(np.argmax(is_invalid))
        super().__init__(self.describe_row(self.row_index))

    def describe_row(self, row_index: int) -> str:
        return self._message if isinstance(self._message, str) else self._message(row_index)


@dataclass(frozen=True)
class ValueRange:
    """The range of a numeric column in the reference."""

    low: float
    high: float
    median_magnitude: float  # of the nonzero values

    @classmethod
    def from_values(cls, values: Floats) -> ValueRange | None:
        """Return the range of the finite values, or None if none of them is nonzero."""
        values = values[np.isfinite(values)]
        if not values.any():
            return None
        return cls(values.min(), values.max(), float(np.median(np.abs(values[values != 0]))))

    def select_candidate(self, candidates: Mapping[str, Floats]) -> str | None:
        """Return the key of the candidate that is mostly in range, unless the other one is too."""
        fractions = {
            key: np.mean((self.low <= values) & (values <= self.high))
            for key, values in candidates.items()
        }
        worst, best = sorted(fractions, key=fractions.__getitem__)
        return best if fractions[best] >= 0.8 and fractions[worst] <= 0.5 else None


@dataclass(frozen=True)
class ColumnSchema:
    """The schema of one column: how to parse its values, and in which form to return them."""

    kind: ColumnKind | None = None  # None infers it from the values
    levels: tuple[Hashable, ...] | None = None
    levels_source: str | None = None  # the source of `levels`, if no other label is valid
    as_category: bool = True  # otherwise labels are returned as plain values
    is_literal: bool = False  # "NA" is a label, and each spelling is a different label
    is_verbatim: bool = False  # each string keeps its padding and its spelling
    as_objects: bool = False  # numbers are returned as `Decimal`, and dates as `datetime.date`
    missing: tuple[str, ...] = ()  # additional strings that mark a missing value
    not_missing: tuple[Hashable, ...] = ()  # labels that a later step of the model knows
    missing_as_none: bool = False  # to scikit-learn, None and NaN are different categories
    is_known_by_code: bool = False  # the model knows only each level's index
    as_codes: bool = False  # that index is returned as a number
    # For a model that cannot list its labels: returns those of the given strings that it knows.
    find_known_labels: Callable[[Collection[str]], set[str]] | None = None
    finds_all_labels: bool = False  # otherwise the model may know more labels than that returns
    is_unused: bool = False  # the model ignores the column, so a misspelling does no harm
    value_range: ValueRange | None = None
    dtype: Any = None
    currency: str | None = None

    def with_reference_column(self, column: pd.Series) -> ColumnSchema:
        """Return the schema with the kind, levels, dtype and range of a parsed reference column."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return self._with_default_levels(column.cat.categories)
        if self.as_objects:
            is_date = pd.api.types.infer_dtype(column) == "date"
            column = pd.to_datetime(column) if is_date else column.astype(float)
        if self.kind == "label" or column.dtype.kind not in "biufmM":
            return replace(self._with_default_levels(column.dropna().unique()), as_category=False)
        if column.dtype.kind in _KIND_BY_DTYPE:
            return replace(self, kind=_KIND_BY_DTYPE[column.dtype.kind], dtype=column.dtype)
        value_range = ValueRange.from_values(column.to_numpy(np.float64, na_value=np.nan))
        return replace(self, kind="number", value_range=value_range, dtype=column.dtype)

    def _with_default_levels(self, levels: Any) -> ColumnSchema:
        levels = tuple(levels.tolist()) if self.levels is None else self.levels
        return replace(self, kind="label", levels=levels)
