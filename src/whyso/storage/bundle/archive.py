"""The container of a bundle: an uncompressed ZIP archive that ends in its own SHA-256.

The marker member, and the manifest's `format`, `version` and `written_by`, must stay as they are in
every version, so that any release can tell a newer bundle from a damaged one.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from whyso.models.files import BUNDLE_MARKER, BUNDLE_SIGNATURE
from whyso.runtime.version import VERSION

FORMAT_NAME = BUNDLE_MARKER
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_CHECKSUM_SIZE = 64  # hexadecimal digits, in the archive's comment


def build_archive(write_members: Callable[[ZipFile], dict[str, Any]]) -> bytes:
    """Return a bundle's bytes. `write_members` adds members, and returns the manifest's entries."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr(ZipInfo(BUNDLE_MARKER), b"")
        manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "written_by": VERSION}
        manifest |= write_members(archive)
        archive.writestr(ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        archive.comment = bytes(_CHECKSUM_SIZE)
    with buffer.getbuffer() as view:
        view[-_CHECKSUM_SIZE:] = _compute_checksum(view)
    return buffer.getvalue()


def open_archive(data: bytes, name: str) -> tuple[ZipFile, dict[str, Any]]:
    """Return a bundle's archive and manifest, or raise ValueError unless it is intact and readable.

    Nothing but the manifest is parsed before the checksum matches. Errors start with `name`.
    """
    require_signature(data, name)
    with translate_errors(name):
        archive = ZipFile(BytesIO(data))
        require_stored([archive.getinfo(MANIFEST)], len(data))
        manifest = json.loads(archive.read(MANIFEST))
        version, writer = manifest["version"], manifest["written_by"]
        if version <= FORMAT_VERSION:
            if _compute_checksum(memoryview(data)) != data[-_CHECKSUM_SIZE:]:
                raise ValueError("its checksum does not match")
            require_stored(archive.infolist(), len(data))
            return archive, manifest
    raise ValueError(
        f"{name} has format version {version}, from whyso {writer}. This is whyso {VERSION}, which "
        f"reads versions up to {FORMAT_VERSION}. Upgrade whyso."
    )


def require_signature(header: bytes, name: str) -> None:
    """Raise ValueError unless `header` is the start of a bundle."""
    if not re.match(BUNDLE_SIGNATURE, header):
        raise ValueError(
            f"{name} is not a bundle, or is one with a damaged start. Copy it again, or write one "
            "with `Explainer.save_bundle` or `whyso bundle`."
        )


def require_stored(members: list[ZipInfo], size: int) -> None:
    """Raise ValueError if reading `members` could give more than the archive's `size` in bytes."""
    is_stored = all(member.compress_type == ZIP_STORED for member in members)
    if not is_stored or sum(max(m.file_size, m.compress_size) for m in members) > size:
        raise ValueError("its members are compressed, or larger than the file")


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Convert any error from parsing a bundle to a ValueError that says that it is damaged."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, NumPy, pandas and Arrow share no narrower base
        raise ValueError(
            f"{name} is truncated or altered ({type(error).__name__}: {error}). Copy or save the "
            "bundle again."
        ) from error


def _compute_checksum(view: memoryview) -> bytes:
    return hashlib.sha256(view[:-_CHECKSUM_SIZE]).hexdigest().encode()
