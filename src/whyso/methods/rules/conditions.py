"""Conditions on a column, in the user's own values and labels."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, sum_by_group
from whyso.data.distinct_values import rank_distinct_values
from whyso.data.features import FeatureGroups
from whyso.data.special_values import MISSING_LABEL, CodeLabels, format_code, locate_codes
from whyso.data.table import Column, Table
from whyso.results.selection import resolve_column_label
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number, format_value

MAX_BRIEF_LENGTH = 68


@dataclass(frozen=True)
class Condition:
    """A test on one column, as part of a rule.

    Attributes:
        column: The column's name.
        text: The condition in words.
        missing: Whether a missing value satisfies it.
        present: Whether any ordinary value can satisfy it.
        above, at_most: The interval (`above`, `at_most`] of a number or date; None if unbounded.
        levels: The levels of a categorical column that satisfy it.
        abbreviated_text: `text` with a long list of levels reduced to the most frequent, or None.
        special_values: The special codes that satisfy it. The interval does not apply to codes.
    """

    column: Hashable
    text: str
    missing: bool
    present: bool
    above: Any = None
    at_most: Any = None
    levels: tuple[Hashable, ...] | None = None
    abbreviated_text: str | None = None
    special_values: tuple[float, ...] = ()

    @property
    def brief_text(self) -> str:
        return self.abbreviated_text or self.text


def format_rule(conditions: Iterable[Condition]) -> str:
    """Return the conjunction of `conditions` as text; "all rows" if there are none."""
    return " and ".join(condition.text for condition in conditions) or "all rows"


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """A column as integer codes: distinct ordinary values, then special values, then missing."""

    label: str
    distinct: Column  # in ascending order
    codes: Ints
    code_weights: Floats  # each code's weight
    special_values: tuple[tuple[float, str], ...] = ()  # those that occur, with their labels

    @classmethod
    def from_table(
        cls,
        table: Table,
        column_index: int,
        features: FeatureGroups,
        weights: Floats,
        special_values: CodeLabels | None = None,
    ) -> Self:
        """Return the encoding of a column of `table`, whose rows have `weights`."""
        column = table.get_column(column_index)
        label = resolve_column_label(features, column_index, column.name)
        return cls.from_column(column, label, weights, special_values)

    @classmethod
    def from_column(
        cls, column: Column, label: str, weights: Floats, special_values: CodeLabels | None = None
    ) -> Self:
        """Return the encoding of `column`, whose conditions call it `label`."""
        special_indices = locate_codes(column, special_values or {})
        is_special = special_indices >= 0
        occurring, special_inverse = np.unique(special_indices[is_special], return_inverse=True)
        present = ~column.missing_mask & ~is_special
        values, inverse = rank_distinct_values(column.values[present])
        codes = np.full(len(weights), len(values) + len(occurring), np.int32)
        codes[present], codes[is_special] = inverse, len(values) + special_inverse
        totals = sum_by_group(codes, weights, len(values) + len(occurring) + 1)
        distinct = Column(column.name, column.kind, values, column.levels)
        entries = list((special_values or {}).items())
        return cls(label, distinct, codes, totals, tuple(entries[index] for index in occurring))

    @property
    def value_count(self) -> int:
        """The number of distinct ordinary values."""
        return len(self.distinct.values)

    @property
    def code_count(self) -> int:
        return self.value_count + len(self.special_values) + 1

    def create_condition(self, allowed: Bools) -> Condition:
        """Return the condition for the `allowed` codes, contiguous for numbers and dates."""
        name, label = self.distinct.name, self.label
        inside = np.flatnonzero(allowed[: self.value_count])
        has_missing = bool(self.code_weights[-1])
        missing = has_missing and bool(allowed[-1])
        pairs = zip(self.special_values, allowed[self.value_count : -1], strict=True)
        codes = tuple(code for (code, _), is_allowed in pairs if is_allowed)
        included, excluded = self.format_unordered(codes, missing)
        if not len(inside):
            text = f"{label} is {_join_alternatives(included or [MISSING_LABEL])}"
            return Condition(name, text, missing or not codes, False, special_values=codes)
        if len(inside) == self.value_count:
            text = f"{label} is not {_join_alternatives(excluded or [MISSING_LABEL])}"
            return Condition(name, text, missing, True, special_values=codes)
        if self.distinct.kind == "category":
            return self._create_level_condition(allowed, has_missing)
        above = self._choose_threshold(inside[0] - 1) if inside[0] else None
        at_most = self._choose_threshold(inside[-1]) if inside[-1] < self.value_count - 1 else None
        if above is None:
            text = f"{label} ≤ {_format_threshold(at_most)}"
        elif at_most is None:
            text = f"{label} > {_format_threshold(above)}"
        else:
            text = f"{_format_threshold(above)} < {label} ≤ {_format_threshold(at_most)}"
        condition = Condition(name, text, missing, True, above, at_most, special_values=codes)
        return replace(condition, text=text + self.format_exceptions(condition))

    def format_unordered(
        self, codes: tuple[float, ...], missing: bool
    ) -> tuple[list[str], list[str]]:
        """Return the labels of the special and missing values that are included, and the others.

        `codes` are the included special values, and `missing` says whether NaN is included.
        """
        entries = [(code, label, code in codes) for code, label in self.special_values]
        entries += [(math.nan, MISSING_LABEL, missing)] * bool(self.code_weights[-1])
        labels: dict[bool, list[str]] = {True: [], False: []}
        for code, label, is_included in entries:
            is_ambiguous = any(entry[1:] == (label, not is_included) for entry in entries)
            shown = format_code(code) if is_ambiguous and not math.isnan(code) else label
            labels[is_included].append(shown if shown == MISSING_LABEL else f"“{shown}”")
        return list(dict.fromkeys(labels[True])), list(dict.fromkeys(labels[False]))

    def format_exceptions(self, condition: Condition) -> str:
        """Return the text that follows a range: what else meets it, and codes in it that do not."""
        included, _ = self.format_unordered(condition.special_values, condition.missing)
        excluded = [
            format_number(code, 12).replace(",", "")
            for code, _ in self.special_values
            if code not in condition.special_values
            and (condition.above is None or code > condition.above)
            and (condition.at_most is None or code <= condition.at_most)
        ]
        exceptions = f" (not code {_join_alternatives(excluded)})" if excluded else ""
        return exceptions + "".join(f" or {label}" for label in included)

    def _create_level_condition(self, allowed: Bools, has_missing: bool) -> Condition:
        """Return a condition whose text lists the included levels, or the excluded if fewer."""
        values = [*map(self.distinct.get_value, range(self.code_count - 1)), None]
        occurs = np.append(np.ones(self.code_count - 1, bool), has_missing)
        inside, outside = np.flatnonzero(allowed & occurs), np.flatnonzero(~allowed & occurs)
        levels = tuple(values[code] for code in inside if code < self.code_count - 1)
        verb, named = ("is not", outside) if len(outside) < len(levels) else ("is", inside)
        labels = [format_value(values[code]) for code in named]
        text, abbreviated = f"{self.label} {verb} {_join_alternatives(labels)}", None
        if len(labels) > 2 and len(text) > MAX_BRIEF_LENGTH:
            order = rank_descending(self.code_weights[named], 1e-12)
            lengths = len(self.label) + np.cumsum([len(labels[k]) + 2 for k in order])
            count = int(np.clip(np.sum(lengths < MAX_BRIEF_LENGTH - 24), 1, len(labels) - 2))
            listed = [*(labels[k] for k in order[:count]), f"{len(labels) - count:,} others"]
            abbreviated = f"{self.label} {verb} {_join_alternatives(listed)}"
        name, missing = self.distinct.name, has_missing and bool(allowed[-1])
        return Condition(name, text, missing, True, levels=levels, abbreviated_text=abbreviated)

    def _choose_threshold(self, code: int) -> Any:
        """Return the shortest number from value `code` up to the next, so rules hold as printed."""
        low, high = self.distinct.get_value(code), self.distinct.get_value(code + 1)
        if self.distinct.kind == "date" or not math.isfinite(high - low):
            return low
        for digits in range(17):
            for candidate in (low, low + (high - low) / 2):
                if low <= (threshold := float(f"{candidate:.{digits}e}")) < high:
                    return threshold
        return low


def _format_threshold(value: Any) -> str:
    """Return `value` as text, without rounding."""
    if not isinstance(value, float) or (value.is_integer() and abs(value) < 1e15):
        return format_value(value)
    return f"{value:,}".replace("-", "−")


def _join_alternatives(labels: list[str]) -> str:
    *first, last = labels
    return f"{', '.join(first)} or {last}" if first else last
