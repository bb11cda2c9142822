"""The background data of a model backend, with its cache. It holds no model."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.features import FeatureGroups
from whyso.data.table import Table

Value = TypeVar("Value")


class CacheKey(NamedTuple):
    """Identifies a cached value, and says how contexts with other weights may share it.

    Attributes:
        name: The computation.
        parameters: Its arguments, besides the context.
        depends_on_weights: False lets every reweighted context share one value.
        retain: Whether a reweighted context's value is small enough to keep for later calls.
    """

    name: str
    parameters: tuple[Hashable, ...] = ()
    depends_on_weights: bool = True
    retain: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceContext:
    """The weighted reference rows and their features. Its cache serves one model."""

    reference: Table
    weights: Floats  # one for each reference row; they sum to 1
    features: FeatureGroups
    seed: int
    threads: int
    cache_fraction: float = 1.0  # of the memory that a model may use for cached lookup tables
    _cache: dict[CacheKey, Any] = field(default_factory=dict, repr=False)

    def get_cached(self, key: CacheKey, compute: Callable[[], Value]) -> Value:
        """Return the value for `key`, computing it on first use.

        Racing threads compute equal values, so no lock is needed.
        """
        if key not in self._cache:
            self._cache.setdefault(key, compute())
        value: Value = self._cache[key]
        return value

    def replace_fields(self, **fields: Any) -> Self:
        """Return a context with other fields, such as `weights`, and an empty cache."""
        return replace(self, _cache={}, **fields)

    def create_scope(
        self, name: Hashable, cache_fraction: float, **fields: Any
    ) -> ReferenceContext:
        """Return a context with other `fields`, for a part of the model or for other weights.

        It caches in this context under `name`. Other `weights` need the same model.
        """
        names = "reference", "weights", "features", "seed", "threads"
        fraction = self.cache_fraction * cache_fraction
        fields = {name: getattr(self, name) for name in names} | fields
        return _Scope(**fields, cache_fraction=fraction, parent=self, name=name)

    def group_players(self, used_columns: Ints) -> tuple[Ints, list[Ints], Ints]:
        """Return the features of `used_columns`, each one's columns, and each column's player.

        A player is an index into those features. An unused column gets one past the last.
        """
        features = self.features.column_to_feature[used_columns]
        players = np.unique(features)
        column_players = np.full(len(self.reference.names), len(players))
        column_players[used_columns] = np.searchsorted(players, features)
        return players, [used_columns[features == feature] for feature in players], column_players

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return a generator that depends only on the seed and `purpose`, not on earlier calls."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scope(ReferenceContext):
    parent: ReferenceContext
    name: Hashable

    def get_cached(self, key: CacheKey, compute: Callable[[], Value]) -> Value:
        if self.weights is self.parent.weights:
            key = key._replace(parameters=(self.name, *key.parameters))
        elif key.depends_on_weights:
            return super().get_cached(key, compute)
        return self.parent.get_cached(key, compute)
