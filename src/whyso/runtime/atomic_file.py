"""A binary file that replaces its destination atomically."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from uuid import uuid4

_DESCRIPTORS = Path("/proc/self/fd")
_ACCESS_LIST = "system.posix_acl_access"


def validate_destination(path: str | os.PathLike[str]) -> Path:
    """Return `path`, or raise an error unless a regular file can be written there."""
    destination = Path(path).expanduser()
    directory = destination.resolve().parent
    if destination.exists() and not destination.is_file():
        raise ValueError(f"Cannot write {destination}: it is not a regular file. Name a file.")
    if not directory.is_dir():
        raise FileNotFoundError(
            f"Cannot write {destination}: there is no directory {directory}. Create it first."
        )
    if not os.access(directory, os.W_OK):
        raise PermissionError(f"Cannot write {destination}: {directory} is read-only.")
    return destination


@contextmanager
def open_atomically(destination: Path) -> Iterator[IO[bytes]]:
    """Yield a binary file that replaces `destination` only if the block completes.

    The file has no name while it is written, so a killed process leaves nothing. It has the
    permissions of `destination` from the start.
    """
    destination = destination.resolve()
    temporary_path = destination.with_name(f".whyso-{uuid4().hex}.tmp")
    descriptor = _open_linkable(destination)
    try:
        if descriptor is None:
            with TemporaryFile(dir=destination.parent) as unnamed:
                yield unnamed
                unnamed.seek(0)
                flags = os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
                with os.fdopen(_create_like(destination, temporary_path, flags), "wb") as named:
                    shutil.copyfileobj(unnamed, named)
        else:
            with os.fdopen(descriptor, "wb") as linkable:
                yield linkable
                linkable.flush()
                # Python calls linkat(2), which can follow the link, only if it has a `dir_fd`.
                # An absolute path ignores its value.
                os.link(_DESCRIPTORS / str(descriptor), temporary_path, src_dir_fd=descriptor)
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def _open_linkable(destination: Path) -> int | None:
    """Return the descriptor of an unnamed file that can be linked later, or None if unsupported."""
    if not (hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir()):
        return None
    try:
        return _create_like(destination, destination.parent, os.O_TMPFILE)
    except OSError:  # such as on NFS
        return None


def _create_like(destination: Path, path: Path, flags: int) -> int:
    """Return a new file's descriptor. Nobody can read it who could not read `destination`."""
    if os.name != "posix" or not destination.exists():
        return os.open(path, flags | os.O_WRONLY, 0o666)
    status = destination.stat()
    mode = stat.S_IMODE(status.st_mode)
    descriptor = os.open(path, flags | os.O_WRONLY, mode & 0o600)
    with suppress(OSError):  # some file systems have no owners or modes
        try:
            os.fchown(descriptor, -1, status.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
        else:
            # With an access control list, the mode's group bits are only its mask.
            with suppress(OSError, AttributeError):
                os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(destination, _ACCESS_LIST))
        os.fchmod(descriptor, mode)
    return descriptor
