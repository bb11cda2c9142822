"""The representation of a sum of lookup tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from whyso.data.arrays import Floats
from whyso.models.representation import FLOAT64_EPSILON, ModelSpec


@dataclass(frozen=True, eq=False, kw_only=True)
class Binning(ABC):
    """Maps one input to bins: the regular bins, the missing bin, the unknown bin, the special bins.

    Attributes:
        special_values: Distinct values that each have a bin, and so are in no regular bin.
    """

    input_index: int
    special_values: tuple[Hashable, ...] = ()

    @property
    @abstractmethod
    def regular_count(self) -> int:
        """The number of regular bins."""

    @property
    def missing_bin(self) -> int:
        return self.regular_count

    @property
    def unknown_bin(self) -> int:
        """The bin of an unseen level, or of a value in a numeric input that is not a number."""
        return self.regular_count + 1

    @property
    def special_bins(self) -> dict[Hashable, int]:
        return {value: self.unknown_bin + 1 + k for k, value in enumerate(self.special_values)}

    @property
    def bin_count(self) -> int:
        return self.regular_count + 2 + len(self.special_values)


@dataclass(frozen=True, eq=False, kw_only=True)
class IntervalBinning(Binning):
    """Regular bin `k` holds the numbers from `cuts[k - 1]` up to, but excluding, `cuts[k]`."""

    cuts: Floats  # sorted
    accepts_text: bool = False  # otherwise the model rejects what the unknown bin would hold

    @property
    def regular_count(self) -> int:
        return len(self.cuts) + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelBinning(Binning):
    """Each regular bin holds a set of levels.

    Attributes:
        level_bins: The bin of each known level.
        to_levels: Converts a column's distinct values to levels. It must be picklable. Categories
            that are objects arrive as a CategoricalIndex, and other objects as a plain Index.
    """

    level_bins: Mapping[Hashable, int]
    to_levels: Callable[[pd.Index], Iterable[Hashable]] = pd.Index.tolist

    @property
    def regular_count(self) -> int:
        return max(self.level_bins.values(), default=-1) + 1


class LookupTable(NamedTuple):
    """One term of the sum."""

    binnings: tuple[int, ...]  # one or two indices in the spec's `binnings`
    entries: Floats  # raw scores × bins, and × the second binning's bins for a pair


@dataclass(frozen=True, eq=False)
class LookupSpec(ModelSpec):
    """A model whose raw scores are `intercept` plus each table's entry at a row's bins.

    An input may have several binnings, such as a coarser one for pairs.
    """

    binnings: Sequence[Binning]
    tables: Sequence[LookupTable]
    intercept: Floats
    precision: float = FLOAT64_EPSILON  # of the library's own sums

    @property
    def score_count(self) -> int:
        return len(self.intercept)
