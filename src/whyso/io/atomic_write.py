"""Validating an output path, and writing a file atomically."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from whyso.io.read_options import STANDARD_INPUT
from whyso.runtime.atomic_file import open_atomically, validate_destination

__all__ = ["open_atomically", "validate_output_path", "write_text_atomically"]


def validate_output_path(
    path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None
) -> Path:
    """Return `path`, or raise an error if it is not writable or would overwrite one of `inputs`."""
    destination = validate_destination(path)
    directory = destination.resolve().parent
    for input_path in (Path(name).expanduser() for name in inputs if name):
        if input_path.is_dir() and directory.is_relative_to(input_path.resolve()):
            raise ValueError(
                f"Cannot write {destination}: it is in the input {input_path}. Choose another path."
            )
        if destination.exists() and _is_same_file(destination, input_path):
            raise ValueError(
                f"Cannot write {destination}: it is the input {input_path}. Choose another path."
            )
    return destination


def _is_same_file(destination: Path, input_path: Path) -> bool:
    if input_path == STANDARD_INPUT:
        try:
            return os.path.samestat(destination.stat(), os.fstat(sys.stdin.fileno()))
        except (OSError, AttributeError):  # `sys.stdin` has no descriptor
            return False
    return input_path.exists() and destination.samefile(input_path)


def write_text_atomically(destination: Path, text: str) -> None:
    """Write `text` to `destination` atomically, as UTF-8."""
    with open_atomically(destination) as file:
        file.write(text.encode())
