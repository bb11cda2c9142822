"""Parses the subset of Universal Binary JSON that XGBoost writes, far faster than its JSON text.

Parsing tree by tree takes several times as long as serializing. So `read_serialized_model` removes
the trees from the document, and `SerializedTrees` finds each array of all trees at once, by key.
"""

from __future__ import annotations

from struct import Struct
from typing import Any

import numpy as np

from whyso.data.arrays import Array, Ints

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_SCALARS = {ord(marker): Struct(code) for marker, code in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _STRING = b"{}[$S"
_unpack_length = Struct(">xq").unpack_from  # XGBoost writes a length as the marker L and 8 bytes
# A typed array opens with "[$", its type, "#L" and 8 bytes of length. Its items follow.
ARRAY_HEADER = np.dtype([("open", "S2"), ("type", "u1"), ("counted", "S2"), ("length", ">i8")])


def parse_ubjson(data: bytes) -> Any:
    """Return dicts, lists and scalars, with typed arrays as big-endian views of `data`."""
    return _parse_value(data, 0)[0]


def _encode_key(name: str) -> bytes:
    """Return the bytes of an object key."""
    return b"L" + len(name).to_bytes(8) + name.encode()


def _parse_value(data: bytes, offset: int) -> tuple[Any, int]:
    """Return the value that starts at byte `offset` of `data`, and the offset of its end."""
    marker = data[offset]
    if scalar := _SCALARS.get(marker):
        return scalar.unpack_from(data, offset + 1)[0], offset + 1 + scalar.size
    if marker == _ARRAY and data[offset + 1] == _TYPED:
        dtype, length = _DTYPES[data[offset + 2]], _unpack_length(data, offset + 4)[0]
        array = np.frombuffer(data, dtype, length, offset + 13)
        return array, offset + 13 + array.nbytes
    if marker == _STRING:
        end = offset + 10 + _unpack_length(data, offset + 1)[0]
        return data[offset + 10 : end].decode(), end
    if marker == _OBJECT:
        members, offset = {}, offset + 1
        while data[offset] != _OBJECT_END:
            end = offset + 9 + _unpack_length(data, offset)[0]
            key = data[offset + 9 : end].decode()
            members[key], offset = _parse_value(data, end)
        return members, offset + 1
    if marker == _ARRAY:
        items, offset = [None] * _unpack_length(data, offset + 2)[0], offset + 11
        for k in range(len(items)):
            items[k], offset = _parse_value(data, offset)
        return items, offset
    return _CONSTANTS[marker], offset + 1


def read_serialized_model(data: bytes) -> tuple[Any, SerializedTrees]:
    """Return the model's `learner` document with an empty list of trees, and the trees."""
    prefix = _encode_key("trees") + b"[#L"
    start = data.find(prefix) + len(prefix) + 8
    if start < len(prefix) + 8 or not any(data[start - 8 : start]):  # linear, or without rounds
        return parse_ubjson(data)["learner"], SerializedTrees(b"", 1)
    first_tree = _parse_value(data, start)[0]
    end = _parse_value(data, data.rindex(b"{" + _encode_key(next(iter(first_tree)))))[1]
    learner = parse_ubjson(data[: start - 8] + bytes(8) + data[end:])["learner"]
    width = max(int(first_tree["tree_param"]["size_leaf_vector"]), 1)
    return learner, SerializedTrees(data[start:end], width)


class SerializedTrees:
    """The UBJSON bytes of a model's trees."""

    def __init__(self, data: bytes, width: int) -> None:
        self.width = width  # the number of outputs in each leaf of the first tree
        self._data = data
        # Numeric data can contain "$" too, but not an array's whole key.
        self._header_offsets = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("$")) - 1

    def read_field(self, name: str, count: int | None, dtype: Any) -> tuple[Array, Ints]:
        """Return the concatenated `name` arrays of the first `count` trees, and their lengths."""
        key = _encode_key(name) + b"[$"
        offsets = self._header_offsets[np.searchsorted(self._header_offsets, len(key) - 2) :]
        # The name's length excludes most offsets, at a fraction of the cost of comparing keys.
        offsets = offsets[self._to_view("u1").take(offsets - (len(name) + 1)) == len(name)]
        offsets = offsets[self._to_view(f"S{len(key)}")[offsets + 2 - len(key)] == key][:count]
        if not len(offsets):
            return np.zeros(0, dtype), np.zeros(0, np.int64)
        headers = self._to_view(f"V{ARRAY_HEADER.itemsize}")[offsets].view(ARRAY_HEADER)
        item_type, lengths = _DTYPES[headers["type"][0]], headers["length"].astype(np.int64)
        starts = offsets + ARRAY_HEADER.itemsize
        bounds = zip(starts.tolist(), (starts + lengths * item_type.itemsize).tolist(), strict=True)
        data = self._data
        buffer = b"".join([data[start:end] for start, end in bounds]) if lengths.any() else b""
        return np.frombuffer(buffer, item_type).astype(dtype), lengths

    def _to_view(self, dtype: str) -> Array:
        """Return an overlapping view of the data, whose item k starts at byte k."""
        count = max(len(self._data) - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray(count, dtype, self._data, strides=(1,))
