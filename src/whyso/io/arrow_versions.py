"""What differs between the supported releases of pyarrow."""

import os
from typing import IO, Literal

import pyarrow as pa

from whyso.runtime.version import parse_version

VERSION = parse_version(pa.__version__)
VIEW_TYPES = (pa.string_view(),) if VERSION >= (16,) else ()


def open_descriptor(file: IO[bytes], mode: Literal["rb", "wb"]) -> pa.NativeFile:
    """Return an Arrow file for `file`, which may have no name. Closing it leaves `file` open.

    From pyarrow 25 it needs no GIL. Before that, only one that reads on POSIX does not.
    """
    if VERSION >= (25,):
        return pa.OSFile(os.dup(file.fileno()), mode)
    if mode == "rb" and os.name == "posix":
        return pa.OSFile(f"/dev/fd/{file.fileno()}")
    return pa.PythonFile(os.fdopen(os.dup(file.fileno()), mode), mode[0])
