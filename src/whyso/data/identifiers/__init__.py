"""Detection of columns that identify a person, an account or a row."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from whyso.data.identifiers import formats
from whyso.data.identifiers.names import IDENTIFIER_ROLES, classify_name
from whyso.data.identifiers.panel import KeyDependencies, PanelComparison
from whyso.data.identifiers.profile import MIN_DISTINCT_COUNT, ColumnProfile, profile_column
from whyso.data.table import Table

MIN_GROUP_ROWS = 5  # for a level, an extreme value, a segment or a rate to be described
MAX_COMPARED_ROWS = 100_000
MAX_COMPARED_COLUMNS = 60
MAX_SAMPLE_CELLS = 20_000_000
MIN_ENTITY_COUNT = 50  # for a key that no time column confirms
MIN_ONE_HOT_COLUMNS = 10
_ONE_HOT_NAME = re.compile(r"(.+)[_=]([^_=]+)", re.DOTALL)


class IdentifierDetector:
    """Classifies the columns of `table` by name, value format and panel structure, on demand."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._profiles: dict[int, ColumnProfile] = {}
        self._dependencies: dict[int, KeyDependencies] = {}

    def get_profile(self, index: int) -> ColumnProfile:
        if index not in self._profiles:
            self._profiles[index] = profile_column(self.table.get_column(index))
        return self._profiles[index]

    def is_identifier(self, index: int) -> bool:
        """Return True if the values of column `index` must not be shown, or modelled."""
        if index in self.one_hot_indices:
            return True
        first_rows = self._first_rows.get_column(index)
        if first_rows.kind == "number" and (np.nan_to_num(first_rows.values) % 1).any():
            return False  # avoids a pass over a long column
        profile = self.get_profile(index)
        if profile.is_identifier:
            return True
        if profile.role in ("measurement", "category") or profile.is_time:
            return False
        if profile.numbers is None:
            if not profile.texts or formats.are_amounts(profile.texts):
                return False
            is_key = self.is_panel_key(index) or self._is_alias(index)
            return is_key or self._has_contiguous_values(index)
        numbers = profile.numbers
        if len(numbers) < MIN_DISTINCT_COUNT or numbers[0] < 0 or formats.are_round(numbers, 10):
            return False
        return formats.are_uniform(numbers) and self.is_panel_key(index)

    def find_identifier_indices(self) -> list[int]:
        """Return the indices of all columns that are identifiers."""
        return list(filter(self.is_identifier, range(len(self.table.names))))

    def is_panel_key(self, index: int) -> bool:
        """Return True if rows that share a value of column `index` are one entity's history.

        The value then occurs once in each period, or it determines at least two other columns.
        """
        profile = self.get_profile(index)
        if profile.is_time or profile.role == "category" or profile.distinct_fraction > 0.75:
            return False
        if profile.distinct_count < MIN_DISTINCT_COUNT:
            return False
        dependencies = self._get_dependencies(index)
        periods = self._get_compared_profiles(index, dependencies.is_period)
        if any(period.is_time for period in periods):
            return True
        return profile.distinct_count >= MIN_ENTITY_COUNT and (
            any(period.distinct_count < profile.distinct_count for period in periods)
            or len(self._get_compared_profiles(index, dependencies.is_static)) >= 2
        )

    @cached_property
    def one_hot_indices(self) -> frozenset[int]:
        """The columns whose names hold an identifier's value, as `email_ann@bank.example` does."""
        names = {j: name for j, name in enumerate(self.table.names) if isinstance(name, str)}
        prefixes = {j: m[1] for j, name in names.items() if (m := _ONE_HOT_NAME.fullmatch(name))}
        encoded_prefixes = {
            prefix
            for prefix, column_count in Counter(prefixes.values()).items()
            if column_count >= MIN_ONE_HOT_COLUMNS and classify_name(prefix) in IDENTIFIER_ROLES
        }
        indices = {j for j, name in names.items() if formats.contains_personal_data(name)}
        candidates = [j for j, prefix in prefixes.items() if prefix in encoded_prefixes]
        binary = [j for j in candidates if self.get_profile(j).distinct_count <= 2]
        if binary and not self.table.is_sparse:  # one-hot columns are mutually exclusive
            for prefix in encoded_prefixes:
                members = [j for j in binary if prefixes[j] == prefix]
                active_counts = sum(self._sample.get_column(j).values == 1 for j in members)
                if len(members) >= MIN_ONE_HOT_COLUMNS and np.max(active_counts) == 1:
                    indices.update(members)
        return frozenset(indices)

    def _is_alias(self, index: int) -> bool:
        """Return True if the column nearly determines another column that is an identifier."""
        profile = self.get_profile(index)
        if profile.distinct_count < MIN_DISTINCT_COUNT:
            return False
        others = self._get_compared_profiles(index, self._get_dependencies(index).agreement > 0.5)
        return any(
            other.is_identifier and 0.5 < profile.distinct_count / other.distinct_count < 2
            for other in others
        )

    def _has_contiguous_values(self, index: int) -> bool:
        """Return True if each of many values fills one contiguous block of rows."""
        distinct_count = self.get_profile(index).distinct_count
        if distinct_count < MIN_ENTITY_COUNT:
            return False
        codes = self.table.get_column(index).values
        block_sizes = np.diff(np.flatnonzero(np.diff(codes, prepend=-2, append=-2)))
        is_balanced = block_sizes.max() <= 2 * np.median(block_sizes)
        return bool(len(block_sizes) == distinct_count and is_balanced)

    def _get_dependencies(self, index: int) -> KeyDependencies:
        if index not in self._dependencies:
            key = self._sample.get_column(index)
            self._dependencies[index] = self._comparison.find_dependencies(key)
        return self._dependencies[index]

    def _get_compared_profiles(self, key_index: int, mask: np.ndarray) -> list[ColumnProfile]:
        indices = (self._compared_indices[k] for k in np.flatnonzero(mask))
        return [self.get_profile(index) for index in indices if index != key_index]

    @cached_property
    def _first_rows(self) -> Table:
        return self.table.take(slice(100))

    @cached_property
    def _sample(self) -> Table:
        row_count = int(np.clip(MAX_SAMPLE_CELLS // len(self.table.names), 5000, MAX_COMPARED_ROWS))
        return self.table.take(np.random.default_rng(0).permutation(len(self.table))[:row_count])

    @cached_property
    def _compared_indices(self) -> list[int]:
        """In a wide table, the columns that are named like periods or keys, and the first."""
        roles = [classify_name(name) for name in self.table.names]
        is_preferred = np.isin(roles, ("time", *IDENTIFIER_ROLES))
        return list(np.argsort(~is_preferred, kind="stable")[:MAX_COMPARED_COLUMNS].tolist())

    @cached_property
    def _comparison(self) -> PanelComparison:
        return PanelComparison([self._sample.get_column(index) for index in self._compared_indices])


def mask_column_names(detector: IdentifierDetector) -> dict[Hashable, str]:
    """Return a neutral label for each column whose name holds an identifier's value."""
    indices = enumerate(sorted(detector.one_hot_indices), 1)
    return {detector.table.names[j]: f"identifier flag {number}" for number, j in indices}


def mask_label(masked_names: Mapping[Hashable, str], name: Hashable, label: str) -> str:
    """Return the label to display: `label`, unless it is a name that `masked_names` replaces."""
    return masked_names.get(name, label) if label == str(name) else label
