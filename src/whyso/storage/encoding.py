"""Conversion between a result and the manifest's tree of JSON nodes.

A node is a JSON scalar or list, or an object with a `type` tag and one of `fields` (a registered
dataclass), `parts` (a value with a codec) and `member` (the name of a binary archive member).
"""

from __future__ import annotations

import math
import reprlib
from dataclasses import fields
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from whyso.decisions.alternatives.result import Alternatives
from whyso.experiments.study import Study
from whyso.storage.codecs import CODECS, find_codec_tag
from whyso.storage.registry import DATACLASSES

_DATACLASS_TAGS = {cls: tag for tag, cls in DATACLASSES.items()}
_JSON_TYPES = {type(None), bool, int, str}


class UnstorableValueError(TypeError):
    """A value has no stored form. `location` is its path of fields and keys in the result."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.location = ""

    def __str__(self) -> str:
        return (
            f"Cannot save `result{self.location}`: it holds {reprlib.repr(self.args[0])}, of type "
            f"{type(self.args[0]).__name__}. Only results and plain data, such as numbers, strings "
            "and dates, can be stored."
        )


def encode_value(value: Any, archive: ZipFile, location: str = "") -> Any:
    """Return the node of `value`, and write its arrays to `archive`.

    `location` names `value` within its parent, for an `UnstorableValueError`.
    """
    cls = type(value)
    if cls in _JSON_TYPES or (cls is float and math.isfinite(value)):
        return value
    try:
        return _encode_object(value, archive)
    except UnstorableValueError as error:
        error.location = location + error.location
        raise
    except (ValueError, TypeError, NotImplementedError) as error:  # a library cannot convert it
        refusal = UnstorableValueError(value)
        refusal.location = location
        raise refusal from error


def _encode_object(value: Any, archive: ZipFile) -> Any:
    cls: type = type(value)
    if cls is list:
        return [encode_value(item, archive) for item in value]
    if cls in _DATACLASS_TAGS:
        items = {field.name: getattr(value, field.name) for field in fields(value)}
        if cls is Study:
            items["models"] = dict.fromkeys(value.models)
        elif cls is Alternatives:
            items |= {"explainers": (), "original_explainer": None}
        items = {name: encode_value(item, archive, f".{name}") for name, item in items.items()}
        return {"type": _DATACLASS_TAGS[cls], "fields": items}
    if cls is pa.Table or (cls in (np.ndarray, np.memmap) and not value.dtype.hasobject):
        return _write_member(value, archive)
    if (tag := find_codec_tag(cls)) is None:
        raise UnstorableValueError(value)
    parts = CODECS[tag].split(value)
    if tag == "dict":
        nodes = [encode_value(pair, archive, f"[{pair[0]!r}]") for pair in parts]
    else:
        subscript = "[{}]" if tag == "tuple" else ""
        nodes = [encode_value(part, archive, subscript.format(i)) for i, part in enumerate(parts)]
    return {"type": tag, "parts": nodes}


def _write_member(value: Any, archive: ZipFile) -> dict[str, str]:
    """Write a NumPy array or an Arrow table to `archive`, and return its node."""
    tag = "arrow" if isinstance(value, pa.Table) else "npy"
    name = f"{len(archive.infolist())}.{tag}"
    with archive.open(name, "w", force_zip64=True) as member:
        if tag == "arrow":
            with pa.ipc.new_stream(member, value.schema) as writer:
                writer.write_table(value)
        else:
            np.lib.format.write_array(member, value, allow_pickle=False)
    return {"type": tag, "member": name}


def decode_value(node: Any, archive: ZipFile) -> Any:
    """Return the value of a node. Only registered types are built."""
    if isinstance(node, list):
        return [decode_value(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    tag = node["type"]
    if tag in DATACLASSES:
        items = {name: decode_value(item, archive) for name, item in node["fields"].items()}
        return DATACLASSES[tag](**items)
    if tag in CODECS:
        return CODECS[tag].join(*decode_value(node["parts"], archive))
    if tag == "npy":
        with archive.open(node["member"]) as member:
            _check_array_size(member, archive.getinfo(node["member"]).file_size)
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # `zipfile` verifies the checksum at the end of a member
        return array
    if tag == "arrow":
        table = pa.ipc.open_stream(archive.read(node["member"])).read_all()
        table.validate(full=True)
        return table
    raise ValueError(f"the type {tag!r} is unknown to this version of whyso")


def _check_array_size(member: IO[bytes], member_size: int) -> None:
    """Raise ValueError if a `.npy` header states more bytes than its member has, and rewind it."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(member) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(
        member
    )
    if math.prod(shape) * max(dtype.itemsize, 1) > member_size:
        raise ValueError(f"an array states the shape {shape}, which exceeds its size")
    member.seek(0)
