"""Whether a column is the entity key of a panel, from how the other columns vary within it.

Random pairs of rows that share the key are compared. They always agree on a static attribute, such
as the date of birth, and never on the period. Both counts are compared with their expectation
under independence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Column

MAX_PAIR_COUNT = 5_000
MIN_EXPECTED_COUNT = 20  # of the pairs that would agree, or differ, by chance
MAX_EXCEPTION_RATE = 0.02  # as a fraction of that expected count
MAX_AUTOCORRELATION = 0.5


@dataclass(frozen=True, eq=False)
class KeyDependencies:
    """Each array has one entry for each compared column."""

    is_static: Bools  # constant within the key, and no smooth function of it
    is_period: Bools  # never repeated within the key
    agreement: Floats  # the fraction of pairs that agree


class PanelComparison:
    """Compares candidate keys with `columns`, whose rows are in random order."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._codes = np.column_stack([encode_column(column) for column in columns])
        frequencies = (np.bincount(codes + 1) / len(codes) for codes in self._codes.T)
        self._expected_agreement = np.array([fractions @ fractions for fractions in frequencies])

    def find_dependencies(self, key: Column) -> KeyDependencies:
        """Return how each compared column varies among rows that share a value of `key`."""
        key_codes = encode_column(key)
        order = np.argsort(key_codes, kind="stable")
        order = order[key_codes[order] >= 0]
        is_same_key = key_codes[order[1:]] == key_codes[order[:-1]]
        pairs = np.flatnonzero(is_same_key)
        pairs = pairs[:: -(-len(pairs) // MAX_PAIR_COUNT) or 1]
        agreement_counts = (self._codes[order[pairs]] == self._codes[order[pairs + 1]]).sum(axis=0)
        expected = len(pairs) * self._expected_agreement
        is_static = _is_negligible(len(pairs) - agreement_counts, len(pairs) - expected)
        if key.kind == "number":  # an age determines its bin, and is no key for that
            first_rows = order[np.append(True, ~is_same_key)[: len(order)]]
            for index in np.flatnonzero(is_static):
                is_static[index] = not _is_autocorrelated(self._codes[first_rows, index])
        agreement = agreement_counts / max(len(pairs), 1)
        return KeyDependencies(is_static, _is_negligible(agreement_counts, expected), agreement)


def encode_column(column: Column) -> Ints:
    """Return each row's rank among the column's distinct values, or -1 where it is missing."""
    codes = np.full(len(column.values), -1, np.int32)
    is_present = ~column.missing_mask
    codes[is_present] = pd.factorize(column.values[is_present], sort=True)[0]
    return codes


def _is_negligible(observed: Ints, expected: Floats) -> Bools:
    """Return where almost none of a sufficient `expected` count of pairs was observed."""
    return (expected >= MIN_EXPECTED_COUNT) & (observed <= MAX_EXCEPTION_RATE * expected)


def _is_autocorrelated(codes: Ints) -> bool:
    centred = codes - codes.mean()
    return bool(centred[1:] @ centred[:-1] >= MAX_AUTOCORRELATION * (centred @ centred))
