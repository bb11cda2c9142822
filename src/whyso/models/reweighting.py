"""Contexts with other reference weights, which share weight-independent cached values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Floats
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey, Value

MAX_RETAINED_BYTES = 2**27


@dataclass(frozen=True, eq=False, kw_only=True)
class _ReweightedContext(Context):
    original: Context
    weights_id: Hashable

    def get_cached(self, key: CacheKey, compute: Callable[[], Value]) -> Value:
        if not key.depends_on_weights:
            return self.original.get_cached(key, compute)
        if not key.retain:
            return super().get_cached(key, compute)
        retained: dict[Hashable, Value] = self.original.get_cached(CacheKey("retained"), dict)
        if (self.weights_id, key) in retained:
            return retained[self.weights_id, key]
        value = super().get_cached(key, compute)
        if _count_bytes([value, *retained.values()]) <= MAX_RETAINED_BYTES:
            retained[self.weights_id, key] = value
        return value


def create_reweighted_context(context: Context, weights: Floats, weights_id: Hashable) -> Context:
    """Return a temporary context with `weights`, which `weights_id` must identify uniquely."""
    arguments = {field.name: getattr(context, field.name) for field in fields(Context)}
    # Without cached lookup tables, a retained engine does not grow with use.
    arguments.update(weights=weights, cache_fraction=0.0, _cache={})
    return _ReweightedContext(**arguments, original=context, weights_id=weights_id)


def _count_bytes(values: list[Any]) -> int:
    """Return the total size of the arrays that `values` hold, counting a shared array once."""
    return sum({id(array): array.nbytes for array in _iter_arrays(values)}.values())


def _iter_arrays(value: Any) -> Iterator[Array]:
    """Yield the arrays in nested sequences and in attributes, but not in an attribute's objects."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _iter_arrays(item)
    elif hasattr(value, "__dict__"):
        attributes = list(vars(value).values())
        yield from _iter_arrays([a for a in attributes if isinstance(a, np.ndarray | tuple | list)])
