"""The trials file, in JSON Lines: a header with the settings, then a line for each trial."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from whyso.io.atomic_write import validate_output_path
from whyso.results.json_values import to_json_value
from whyso.studies.trials.serialization import list_differences

FORMAT, VERSION = "whyso-trials", 1
_MAGIC_BYTES = json.dumps({"format": FORMAT})[:-1].encode()

SavedTrials = dict[int, dict[str, Any]]  # by trial index


def read_run(path: str | os.PathLike[str]) -> tuple[dict[str, Any], SavedTrials]:
    """Return the settings and the finished trials in `path`, even while a run appends to it."""
    with Path(path).expanduser().open("rb") as file:
        return _parse_file(file, path)


@contextmanager
def resume_run(
    path: str | os.PathLike[str], settings: dict[str, Any]
) -> Iterator[tuple[SavedTrials, Callable[[dict[str, Any]], None]]]:
    """Lock or create `path`, and yield its finished trials and a function that appends one more.

    The operating system releases the lock when the process ends, even if it is killed.
    """
    from filelock import FileLock, Timeout

    header = _encode_line({"format": FORMAT, "version": VERSION, "settings": settings})
    destination = validate_output_path(path).resolve()
    try:
        lock = FileLock(f"{destination}.lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"Another run is saving to {path}. Wait for it, or save to another file."
        ) from None
    with lock, destination.open("a+b") as file:

        def append_line(line: bytes) -> None:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

        file.seek(0)
        prefix = file.read(len(header))
        if header.startswith(prefix):  # a run may have been killed before or within the header
            append_line(header[len(prefix) :])
        file.seek(0)
        saved_settings, trials = _parse_file(file, path)
        if differences := list_differences(saved_settings, settings):
            raise ValueError(
                f"{path} holds trials with other settings: {'; '.join(differences[:4])}. Pass the "
                "same settings to resume, or save to another file."
            )
        file.truncate(file.tell())
        yield trials, lambda trial: append_line(_encode_line(trial))


def _parse_file(file: IO[bytes], path: object) -> tuple[dict[str, Any], SavedTrials]:
    """Return the settings and the trials, and leave `file` after its last complete line."""
    if file.read(len(_MAGIC_BYTES)) != _MAGIC_BYTES:
        raise ValueError(f"{path} is not a file of whyso trials. Name another file.")
    file.seek(0)
    header = file.readline()
    if (version := _parse_line(header, {"version"}, path, 1)["version"]) != VERSION:
        raise ValueError(
            f"{path} has version {version} of the format, and this release reads version "
            f"{VERSION}. Upgrade whyso."
        )
    settings = _parse_line(header, {"settings"}, path, 1)["settings"]
    trials: SavedTrials = {}
    for line_number, line in enumerate(file, 2):
        if not line.endswith(b"\n"):  # an interrupted write, so that trial runs again
            file.seek(-len(line), os.SEEK_CUR)
            break
        trial = _parse_line(line, {"trial", "parameters", "results"}, path, line_number)
        trials.setdefault(trial["trial"], trial)
    return settings, trials


def _parse_line(line: bytes, keys: set[str], path: object, line_number: int) -> dict[str, Any]:
    """Return the JSON object in `line`, which must be complete and have all of `keys`."""
    try:
        content = json.loads(line)
    except ValueError:
        content = None
    if isinstance(content, dict) and keys <= content.keys() and line.endswith(b"\n"):
        return content
    remedy = (
        "Delete it to rerun its trial" if line_number > 1 else "Restore it, or name another file"
    )
    raise ValueError(f"Line {line_number:,} of {path} is damaged. {remedy}.")


def _encode_line(content: dict[str, Any]) -> bytes:
    return json.dumps(to_json_value(content)).encode() + b"\n"
