"""The manifest: a JSON list of the kernels that a job calls, with their argument types.

An entry only selects what is compiled in advance. An outdated one costs time, but cannot change a
result, since a call always dispatches on its actual argument types.
"""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.types.containers import BaseNamedTuple, BaseTuple
from numba.core.types.misc import NoneType
from numba.core.types.npytypes import Array
from numba.np.numpy_support import as_dtype


class ManifestEntry(NamedTuple):
    """One compilation. Costs are CPU seconds on the machine that recorded the manifest."""

    name: str  # "module:function"
    cost: float
    remaining_cost: float  # of the job after its first call of the kernel, without compilation
    arguments: list[Any]  # from `encode_type`

    def get_dispatcher(self) -> Any:
        return pkgutil.resolve_name(self.name)

    def create_signature(self) -> tuple[Any, ...]:
        """Return the numba type of each argument."""
        return tuple(numba.typeof(_create_example(argument)) for argument in self.arguments)


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Return the entries, in the order of their first calls."""
    return [ManifestEntry(**fields) for fields in json.loads(path.read_bytes())]


def write_manifest(path: Path, entries: Sequence[ManifestEntry]) -> None:
    lines = ",\n".join(json.dumps(entry._asdict()) for entry in entries)
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def encode_type(numba_type: Any) -> Any:
    """Return the JSON form of a scalar, a writable C-ordered array, a tuple or None."""
    if isinstance(numba_type, NoneType):
        return None
    if isinstance(numba_type, Array):
        dtype = np.lib.format.dtype_to_descr(as_dtype(numba_type.dtype))
        return {"dtype": dtype, "ndim": numba_type.ndim}
    if isinstance(numba_type, BaseNamedTuple):
        cls = numba_type.instance_class
        fields = [encode_type(field) for field in numba_type]
        return {"class": f"{cls.__module__}:{cls.__qualname__}", "fields": fields}
    if isinstance(numba_type, BaseTuple):
        return [encode_type(item) for item in numba_type]
    return as_dtype(numba_type).name


def _create_example(encoded: Any) -> Any:
    """Return a value of the type that `encode_type` encoded."""
    if encoded is None:
        return None
    if isinstance(encoded, str):
        return np.dtype(encoded).type()
    if isinstance(encoded, list):
        return tuple(map(_create_example, encoded))
    if "class" in encoded:
        return pkgutil.resolve_name(encoded["class"])(*_create_example(encoded["fields"]))
    return np.empty((0,) * encoded["ndim"], np.lib.format.descr_to_dtype(encoded["dtype"]))
