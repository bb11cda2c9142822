"""One column's distinct values, and whether they and its name mark it as an identifier."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.data.identifiers import formats
from whyso.data.identifiers.names import IDENTIFIER_ROLES, Role, classify_name, has_id_suffix
from whyso.data.table import Column
from whyso.text.format import are_years

MIN_DISTINCT_COUNT = 20  # for a rule that uses only counts
MAX_TEXT_COUNT = 300  # of the distinct values that are matched against formats
MAX_TEXT_LENGTH = 200
_MIN_CONTACT_COUNT = 10
_MAX_CATEGORY_CODE_LENGTH = 5  # a zip code, or a postcode's prefix
_MIN_EXPECTED_COLLISIONS = 5
_MIN_NATIONAL_ID = 10**8
_MAX_COUNT, _MAX_TAIL_FRACTION = 1000, 0.04
# By role, the distinct numbers under 1,000 that make a key. `address` can be years at an address.
_MIN_SMALL_NUMBER_COUNTS = {"entity_key": 3, "entity_number": 20, "key": 20, "contact": 60}
_AMBIGUOUS_ROLES = ("entity_number", "contact", "key", "possible_key")
_FLAGS = {"0", "1", "false", "true", "n", "y", "no", "yes", "none", "unknown", "valid", "invalid"}


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    role: Role
    row_count: int  # rows with a value
    distinct_count: int
    texts: list[str]  # a sample of the distinct values, if the column is categorical
    numbers: Floats | None  # the sorted distinct values, if all are integers
    is_measured: bool  # the name leaves the role open, and `numbers` are like counts or amounts

    @property
    def distinct_fraction(self) -> float:
        return self.distinct_count / max(self.row_count, 1)

    @cached_property
    def is_time(self) -> bool:
        if self.numbers is not None and are_years(self.numbers):
            return self.role not in IDENTIFIER_ROLES
        return self.role == "time" or formats.are_dates(self.texts)

    @property
    def is_free_text(self) -> bool:
        has_sentences = self.texts and np.mean([text.count(" ") for text in self.texts]) >= 2
        is_named = self.role in IDENTIFIER_ROLES
        return bool(has_sentences and not is_named and not formats.are_identifier_texts(self.texts))

    @cached_property
    def is_identifier(self) -> bool:
        """Whether the column is an identifier by its own name and values."""
        if self.numbers is not None:
            return self._is_numeric_identifier(self.numbers)
        return bool(self.texts) and self._is_text_identifier()

    def _is_text_identifier(self) -> bool:
        if _FLAGS.issuperset(text.lower() for text in self.texts):
            return False
        if self.role in ("entity_key", "entity_number"):
            return True
        is_short = np.median([len(text) for text in self.texts]) <= _MAX_CATEGORY_CODE_LENGTH
        if self.role == "category":  # places and brands are often named after people
            if any(map(formats.contains_personal_data, self.texts)):
                return formats.are_identifier_texts(self.texts)
            if is_short:
                return False
        elif formats.are_identifier_texts(self.texts):
            return True
        if formats.are_dates(self.texts) or formats.are_amounts(self.texts):
            return False
        if self.role in ("contact", "key"):
            has_digits = np.mean([bool(re.search(r"\d{4}", text)) for text in self.texts]) > 0.5
            return bool(has_digits or self.distinct_count >= _MIN_CONTACT_COUNT)
        min_fraction = 0.1 if self.role == "possible_key" else 0.9 if is_short else 0.5
        return self.distinct_count >= MIN_DISTINCT_COUNT and self.distinct_fraction > min_fraction

    def _is_numeric_identifier(self, numbers: Floats) -> bool:
        if self.is_measured:  # `loan_num` may count loans, and `insured` may be a sum
            return False
        if self.role in IDENTIFIER_ROLES and numbers[-1] >= 1000:
            return True
        if self.distinct_count >= _MIN_SMALL_NUMBER_COUNTS.get(self.role, np.inf):
            return True
        if self.role == "measurement" or self.is_time:
            return False
        if formats.are_long_numbers(numbers):  # a short one may be a product's or a place's code
            return bool(self.role != "category" or np.median(numbers) >= _MIN_NATIONAL_ID)
        if self.role == "category" or self.distinct_count < MIN_DISTINCT_COUNT:
            return False
        if self.role == "possible_key" and self.distinct_fraction > 0.1:
            return True
        # A measurement with so narrow a range would repeat by chance (the birthday bound).
        expected_collisions = self.row_count**2 / (2 * (numbers[-1] - numbers[0] + 1))
        is_unique = self.distinct_fraction == 1 and numbers[0] >= 0
        return bool(is_unique and expected_collisions >= _MIN_EXPECTED_COLLISIONS)


def profile_column(column: Column) -> ColumnProfile:
    """Return the profile of `column`. Times and fractions have neither `texts` nor `numbers`."""
    role: Role = "time" if column.kind == "date" else classify_name(column.name)
    present = column.values[~column.missing_mask]
    distinct = np.sort(pd.unique(present))
    texts: list[str] = []
    is_numeric = column.kind == "number" and not column.is_duration
    numbers = distinct.astype(np.float64) if is_numeric else None
    if column.kind == "category":
        step = -(-len(distinct) // MAX_TEXT_COUNT) or 1
        levels = [column.levels[code] for code in distinct[::step]]
        if all(isinstance(level, Real | Decimal) for level in column.levels):
            numbers = np.sort(np.array(column.levels, dtype=np.float64)[distinct])
        else:
            texts = [str(level).strip()[:MAX_TEXT_LENGTH] for level in levels]
    if numbers is not None and not _are_integers(numbers):
        numbers = None
    is_name_ambiguous = role in _AMBIGUOUS_ROLES and not has_id_suffix(column.name)
    is_measured = (
        is_name_ambiguous
        and column.kind == "number"
        and numbers is not None
        and (formats.are_lognormal(numbers) or _are_counts(present, numbers))
    )
    return ColumnProfile(role, len(present), len(distinct), texts, numbers, is_measured)


def _are_integers(numbers: Floats) -> bool:
    return bool(len(numbers) and np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def _are_counts(values: Floats, distinct: Floats) -> bool:
    """Return True if small numbers have few rows in the top quarter of their `distinct` values."""
    tail_fraction = np.mean(values >= distinct[len(distinct) * 3 // 4])
    return bool(distinct[-1] < _MAX_COUNT and tail_fraction < _MAX_TAIL_FRACTION)
