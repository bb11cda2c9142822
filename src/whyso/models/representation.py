"""The library-independent representations (specs) that adapters convert models to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models.adapters.column_lineage import Breakpoints

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
FLOAT64_EPSILON = float(np.finfo(np.float64).eps)


class UnsupportedModelError(Exception):
    """The model cannot be converted exactly. The message is a clause that gives the reason."""


class ModelSpec(ABC):
    """A representation. `loading.create_model` has a backend for each subclass."""

    @property
    @abstractmethod
    def score_count(self) -> int:
        """The number of raw scores."""


class InputEncoder(Protocol):
    """A library's rules for reading its input: casts, missing values and category codes.

    It must be picklable, and raise ValueError, naming the column, if the model rejects an input.
    """

    def __call__(self, table: Table, columns: Ints) -> Floats:
        """Return these columns of the spec (columns × rows), with NaN for missing."""

    def list_breakpoints(self, column: int) -> Breakpoints:
        """Return the input values between which a column is monotone in a numeric input."""

    def find_coded_inputs(self, table: Table) -> list[int]:
        """Return the indices of the categorical columns that are read by the table's own codes."""


@dataclass(frozen=True, eq=False)
class CombinedColumn:
    """A column looked up from several others, as CatBoost does for combined categories.

    The `parts` are columns of the spec that hold integers. A row's key is the sum of each
    part times its multiplier, modulo 2**64. Keys that are not listed take `default`.
    """

    parts: Ints
    multipliers: Array  # uint64
    keys: Array  # uint64, distinct
    values: Floats
    default: float
    uncredited: tuple[int, ...] = ()  # indices in `parts` that get no path-dependent value


@dataclass(frozen=True, eq=False)
class TreeEnsembleSpec(ModelSpec):
    """An ensemble whose raw score is `offset` plus the values of the leaves that a row reaches.

    Node arrays concatenate the trees, with each tree's root first. At an internal
    node, a missing value follows `missing_left`. Otherwise a row goes left if its value is at most
    `threshold`, or, where `category_set` is not -1, if its value is in that set.
    """

    starts: Ints  # trees + 1: where each tree's nodes begin
    left: Ints  # counted from the tree's own root; -1 at a leaf
    right: Ints
    column: Ints
    threshold: Floats
    missing_left: Bools
    cover: Floats  # the training weight that reached each node
    value: Floats  # nodes × width; read at leaves only
    first_score: Ints  # a tree adds to `width` raw scores, from this one on
    offset: Floats  # one for each raw score
    encode: InputEncoder
    precision: float  # of the library's own sums: the epsilon of float32 or float64
    # The input column behind each column of the spec (-1 for a combination); None if they match.
    inputs: Ints | None = None
    category_set: Ints | None = None
    set_starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))  # sets + 1
    set_members: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    combinations: Mapping[int, CombinedColumn] = field(default_factory=dict)  # by column
    # From a row's one raw score to its weight in `cover`, where covers are sums of hessians.
    compute_hessian: Callable[[Floats], Floats] | None = None

    @property
    def score_count(self) -> int:
        return len(self.offset)


@dataclass(frozen=True, eq=False)
class LinearLeavesSpec(ModelSpec):
    """Trees in which each leaf adds a linear model, or 0 if an input of that model is missing.

    Only the splits, `first_score` and columns of `trees` are read. It must have `inputs`, sorted
    category sets, and no combinations.
    """

    trees: TreeEnsembleSpec
    constants: Floats  # one for each node
    term_starts: Ints  # nodes + 1: where each node's terms begin
    term_columns: Ints
    term_coefficients: Floats

    @property
    def score_count(self) -> int:
        return self.trees.score_count


@dataclass(frozen=True, eq=False)
class LinearModelSpec(ModelSpec):
    """A model whose raw scores are `inputs @ coefficients + intercept`."""

    coefficients: Floats  # input columns × raw scores
    intercept: Floats
    precision: float = FLOAT64_EPSILON
    missing_is_zero: bool = False  # otherwise the model rejects missing values

    @property
    def score_count(self) -> int:
        return len(self.intercept)


class Product(NamedTuple):
    """The sum of `coefficients` times the outer product of some *factors*, or groups of inputs.

    All inputs of a factor have the same lineage, and two factors are equal or disjoint.
    """

    factors: Sequence[Ints]
    coefficients: Floats  # an axis for each factor, then one for the raw scores


@dataclass(frozen=True, eq=False)
class ProductSumSpec(ModelSpec):
    """A model whose raw scores are the sum of its `products`."""

    products: Sequence[Product]

    @property
    def score_count(self) -> int:
        return int(self.products[0].coefficients.shape[-1])
