"""Results in files: a ZIP archive of a JSON manifest, `.npy` arrays and Arrow tables."""

from __future__ import annotations

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from whyso.io.atomic_write import open_atomically, validate_output_path
from whyso.models.files import PICKLE_SIGNATURE, is_bundle
from whyso.runtime.version import VERSION
from whyso.storage.encoding import decode_value, encode_value
from whyso.storage.migration import load_pickle

FORMAT_NAME = "whyso-result"
FORMAT_VERSION = 1
_MANIFEST, _CHECKSUMS = "manifest.json", "checksums.json"


def save_result(result: Any, path: str | PathLike[str]) -> Path:
    """Write a result to one file that later versions of whyso open without running any code.

    The file holds no model, so a study's `models` keep only their names. A value that cannot be
    stored raises TypeError, and leaves any existing file unchanged.

    Args:
        result: Any result, or a list or dict of results.
        path: The file to write or replace. The usual suffix is `.whyso`.

    Returns:
        The path of the file.

    Example:
        >>> path = whyso.save_result(ex.shap(X[:100]), "values.whyso")
    """
    destination = validate_output_path(path)
    with open_atomically(destination) as file, ZipFile(file, "w") as archive:
        manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "written_by": VERSION}
        manifest["result"] = encode_value(result, archive)
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False), ZIP_DEFLATED)
        archive.writestr(ZipInfo(_CHECKSUMS), json.dumps(_get_checksums(archive)))
    return destination


def load_result(path: str | PathLike[str], trust_pickle: bool = False) -> Any:
    """Read a file that `save_result` wrote. A damaged, foreign or newer file raises ValueError.

    Args:
        path: The file. Its suffix is ignored.
        trust_pickle: Whether to also open a pickle or joblib file of results from whyso 0.1.0 or
            from this version. Opening one runs any code inside it.

    Returns:
        The result, or the list or dict of results.

    Example:
        >>> path = whyso.save_result(ex.pdp("age", grid=[30, 40, 50]), "age.whyso")
        >>> whyso.load_result(path).values.shape
        (3,)
    """
    source = Path(path).expanduser()
    with source.open("rb") as file:
        header = file.read(256)
    if is_bundle(source):
        raise ValueError(f"{source} is a bundle, not a result. Open it with `whyso.load_bundle`.")
    if header.startswith(b"PK"):
        return _read_archive(source)
    # With protocols 0 and 1, the pickle of a list, tuple or dict starts with that container.
    if not re.match(PICKLE_SIGNATURE + rb"|\(*(\([ld]p0\n|[\]}]q\x00|c[\w.]+\n\w+\n)", header):
        raise ValueError(f"{source} is not a file that `whyso.save_result` wrote.")
    if not trust_pickle:
        raise ValueError(
            f"{source} looks like a pickle or joblib file, and loading one runs any code inside "
            "it. If you trust its source, pass `trust_pickle=True`."
        )
    return load_pickle(source)


def _read_archive(source: Path) -> Any:
    try:
        with ZipFile(source) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != FORMAT_NAME:
                raise ValueError(f"its format is {manifest['format']!r}")
            version, writer = manifest["version"], manifest["written_by"]
            if version <= FORMAT_VERSION:
                if json.loads(archive.read(_CHECKSUMS)) != _get_checksums(archive):
                    raise ValueError("its checksums do not match")
                return decode_value(manifest["result"], archive)
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy, pandas and Arrow share no narrower base
        raise ValueError(
            f"{source} is truncated or altered, or is not a file that `whyso.save_result` wrote "
            f"({type(error).__name__}: {error})."
        ) from error
    raise ValueError(
        f"{source} has format version {version}, from whyso {writer}. This is whyso {VERSION}, "
        f"which reads versions up to {FORMAT_VERSION}. Upgrade whyso."
    )


def _get_checksums(archive: ZipFile) -> dict[str, int]:
    """Return each member's CRC-32. `zipfile` verifies it on reading, but an editor renews it."""
    return {info.filename: info.CRC for info in archive.infolist() if info.filename != _CHECKSUMS}
