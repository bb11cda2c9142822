"""The page's inputs: how each one edits a row, filters a cohort and constrains recourse."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools
from whyso.data.table import Column
from whyso.server.columns import ColumnParser
from whyso.server.explorer.view import AllowedChange, Bounds, CohortFilter
from whyso.server.rows import InputError, JsonRow


@dataclass(frozen=True, eq=False)
class Field:
    """One input of the page, which edits one column. Its values are JSON values.

    Attributes:
        indices: The indices of the columns that it edits.
        kind: "number", "date", or "category", which includes integers that are codes.
        column: The reference's values, with special values as missing.
        grid: The ascending points of a number's or a date's curve.
        levels: Values with their labels: levels or special values, and then None for missing.
        value_indices: For each reference row, the index in `public_values` of its level or of the
            nearest point; −1 for a rare level.
    """

    indices: tuple[int, ...]
    key: str
    label: str
    kind: str
    column: Column
    grid: list[Any]
    levels: list[tuple[Any, str]]
    value_indices: Array
    parser: ColumnParser

    @property
    def public_values(self) -> list[Any]:
        return [*self.grid, *(value for value, _ in self.levels)]

    def to_json(self) -> dict[str, Any]:
        names = "key", "label", "kind", "grid", "levels"
        return {name: getattr(self, name) for name in names}

    def read_value(self, row: JsonRow) -> Any:
        return row[self.key]

    def encode_value(self, value: Any) -> dict[str, Any]:
        """Return the entries of a row that has `value`."""
        return {self.key: value}

    def filter_reference(self, cohort_filter: CohortFilter) -> Bools:
        """Return a mask of the reference rows that pass."""
        column = self.column
        if self.kind != "category":
            return self._mask_within(column.values, *self._parse_bounds(cohort_filter))
        if cohort_filter.level is None:
            return column.missing_mask
        level = self._parse_value(cohort_filter.level)
        if column.kind == "category":
            level = column.levels.index(level) if level in column.levels else np.nan
        return np.asarray(column.values == level)

    def filter_rows(self, cohort_filter: CohortFilter, rows: Sequence[JsonRow]) -> Bools:
        """Return a mask of the `rows` that pass."""
        values = list(map(self.read_value, rows))
        if self.kind == "category":
            return np.array([value == cohort_filter.level for value in values])
        special_values = dict(self.levels)
        ordinary = [None if value in special_values else value for value in values]
        array = np.array(ordinary, self.column.values.dtype)
        return self._mask_within(array, *self._parse_bounds(cohort_filter))

    def create_constraints(self, change: AllowedChange, row: JsonRow) -> dict[Hashable, Any]:
        """Return entries of recourse's `changeable`; none if no public value is allowed."""
        if self.kind == "category":
            levels = [self._parse_value(value) for value, _ in self.levels if value is not None]
            return {self.column.name: levels} if levels else {}
        if not self.grid:
            return {}
        first, last = self._parse_bounds(Bounds(low=self.grid[0], high=self.grid[-1]))
        low, high = self._parse_bounds(change)
        low = first if low is None else max(low, first)
        high = last if high is None else min(high, last)
        if not (self._mask_within(self.column.values, low, high) & (self.value_indices >= 0)).any():
            return {}
        is_free = change.direction == "any"
        return {self.column.name: (low, high) if is_free else (change.direction, (low, high))}

    def _parse_value(self, value: Any) -> Any:
        try:
            return self.parser.parse_value(value)
        except ValueError as error:
            raise InputError(str(error), column=self.key) from None

    def _parse_bounds(self, bounds: Bounds) -> list[Any]:
        return [
            None if end is None else self._parse_value(end) for end in (bounds.low, bounds.high)
        ]

    def _mask_within(self, values: Array, low: Any, high: Any) -> Bools:
        # A float32 column's 0.1 is above the float64 0.1.
        dtype = np.float32 if self.parser.dtype == np.float32 else np.float64
        mask = ~np.isnan(values)
        for bound, compare in (low, np.greater_equal), (high, np.less_equal):
            if isinstance(bound, pd.Timestamp):
                mask &= compare(values, bound.to_datetime64())
            elif bound is not None:
                mask &= compare(values.astype(dtype, copy=False), dtype(bound))
        return np.asarray(mask)


@dataclass(frozen=True, eq=False)
class OneHotField(Field):
    """One choice among the dummies of a one-hot encoding, so that no two are ever set.

    Its value is the key of the dummy that is set, or None for a level with no public dummy.

    Attributes:
        dummies: Each dummy's column name, by key.
        other_key: The dummy that None sets; None if the encoding has a level without one.
    """

    dummies: Mapping[str, Hashable]
    other_key: str | None

    def read_value(self, row: JsonRow) -> Any:
        return next((key for key in map(str, self.column.levels) if row[key]), None)

    def encode_value(self, value: Any) -> dict[str, Any]:
        active_key = self.other_key if value is None else self._parse_value(value)
        return {key: key == active_key for key in self.dummies}

    def create_constraints(self, change: AllowedChange, row: JsonRow) -> dict[Hashable, Any]:
        allowed = {self.other_key if value is None else value for value in self.public_values}
        return {name: None for key, name in self.dummies.items() if key in allowed or row[key]}

    def _parse_value(self, value: Any) -> Any:
        if value not in self.column.levels:
            raise InputError("the level is unknown.", column=self.key)
        return value
