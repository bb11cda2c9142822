"""Parses CatBoost's binary format, which is far faster than its JSON.

Field numbers follow CatBoost's FlatBuffers schemas, model.fbs and features.fbs.
"""

from __future__ import annotations

from dataclasses import dataclass
from struct import Struct, calcsize, iter_unpack, unpack_from
from typing import Any

import numpy as np

from whyso.data.arrays import Array

HEADER_BYTES = 8  # "CBM1", then the FlatBuffer's length
NAN_AS_TRUE = 2
_read_u32, _read_i32, _read_u16 = (Struct(code).unpack_from for code in ("<I", "<i", "<H"))


def serialize_model(model: Any) -> bytes:
    return bytes(model._serialize_model())


class FlatTable:
    """A FlatBuffers table. A field that has its default value is not stored."""

    def __init__(self, data: bytes, start: int) -> None:
        self.data, self.start = data, start
        self._vtable = start - _read_i32(data, start)[0]
        self._field_count = _read_u16(data, self._vtable)[0] // 2 - 2

    @classmethod
    def from_offset(cls, data: bytes, offset: int) -> FlatTable:
        """Return the table that the relative offset stored at byte `offset` points to."""
        return cls(data, offset + _read_u32(data, offset)[0])

    def _locate_field(self, field: int) -> int | None:
        offset = field < self._field_count and _read_u16(self.data, self._vtable + 4 + 2 * field)[0]
        return self.start + offset if offset else None

    def _locate_vector(self, field: int) -> tuple[int, int]:
        """Return the byte offset of a vector's first item, and its length."""
        offset = self._locate_field(field)
        if offset is None:
            return 0, 0
        offset += _read_u32(self.data, offset)[0]
        return offset + 4, _read_u32(self.data, offset)[0]

    def read_scalar(self, field: int, code: str, default: int = 0) -> Any:
        offset = self._locate_field(field)
        return default if offset is None else unpack_from(code, self.data, offset)[0]

    def read_index(self, field: int) -> int:
        """Return an int32 field whose default is -1, as all feature indices have."""
        return int(self.read_scalar(field, "<i", -1))

    def read_structs(self, field: int, code: str) -> tuple[Any, ...]:
        start, count = self._locate_vector(field)
        (items,) = unpack_from(f"{count * calcsize(code)}s", self.data, start)  # checks bounds
        return tuple(iter_unpack(code, items))

    def read_array(self, field: int, dtype: Any) -> Array:
        start, count = self._locate_vector(field)
        return np.frombuffer(self.data, dtype, count, start)

    def read_table(self, field: int) -> FlatTable:
        offset = self._locate_field(field)
        if offset is None:
            raise LookupError(f"a FlatBuffers table lacks field {field}")
        return FlatTable.from_offset(self.data, offset)

    def read_tables(self, field: int) -> list[FlatTable]:
        start, count = self._locate_vector(field)
        return [FlatTable.from_offset(self.data, start + 4 * k) for k in range(count)]


@dataclass(frozen=True, eq=False)
class FloatFeature:
    column: int
    borders: Array  # float32
    missing_is_high: bool


class SerializedModel:
    """The trees and features of a model in the binary format."""

    def __init__(self, data: bytes) -> None:
        self.core = FlatTable.from_offset(data, HEADER_BYTES)
        trees = self.core.read_table(1)
        self.width = trees.read_scalar(0, "<i")
        self.splits = trees.read_array(1, "<i4")  # indices into the list of all possible splits
        self.sizes = trees.read_array(2, "<i4")  # a symmetric tree's depth; another's node count
        self.starts = trees.read_array(3, "<i4")  # offsets into `splits`
        self.leaf_values = trees.read_array(8, "<f8").reshape(-1, self.width)
        self.leaf_weights = trees.read_array(9, "<f8")
        # Only for non-symmetric trees: the index distance from a node to each of its two children
        # (0 if that side is a leaf stored in the node), and the offset of the node's leaf values.
        self.steps = trees.read_array(10, "<u4").view("<u2").reshape(-1, 2)
        self.value_starts = trees.read_array(11, "<u4")

        categories, float_features = trees.read_tables(4), trees.read_tables(5)
        self.float_features = [
            FloatFeature(
                column=feature.read_index(2),
                borders=feature.read_array(3, "<f4"),
                missing_is_high=feature.read_scalar(0, "?") != 0
                and feature.read_scalar(5, "b") == NAN_AS_TRUE,
            )
            for feature in float_features
        ]
        # By categorical feature index: its input column, and the hashes that one-hot splits test.
        self.categories = {c.read_index(0): c.read_index(1) for c in categories}
        self.one_hot = {
            c.read_index(0): c.read_array(1, "<i4").tolist() for c in trees.read_tables(6)
        }
        self.ctrs = trees.read_tables(7)
        names = [feature.read_array(2, "u1") for feature in categories]
        names += [feature.read_array(4, "u1") for feature in float_features]
        self.has_names = any(map(len, names))
