"""Checks that precede a library's native code, which trusts a model's indices and version."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from whyso.data.arrays import Ints
from whyso.runtime.version import parse_version

MAX_COLUMNS = 2**24
MAX_SCORES = 2**16
# The UBJSON key and typed list in which a serialized XGBoost Booster stores its version.
XGBOOST_VERSION = re.compile(rb"\x07version\[#L\x00{7}\x03i(.)i(.)", re.DOTALL)


class UntrustedModelFileError(Exception):
    """A valid file that is unsafe to load. The message continues the file's name."""


def require(condition: Any, message: str) -> None:
    """Raise ValueError unless `condition`. `message` is a clause about the file."""
    if not condition:
        raise ValueError(message)


def require_in_range(indices: Any, end: Any, noun: str) -> None:
    """Raise ValueError unless all `indices` are in [0, `end`). `noun` names what they index."""
    indices = np.asarray(indices)
    require(((indices >= 0) & (indices < end)).all(), f"it refers to {noun} that does not exist")


def require_finite(*arrays: Any) -> None:
    are_finite = all(np.isfinite(np.asarray(array, np.float64)).all() for array in arrays)
    require(are_finite, "some of its numbers are not finite")


def require_tree(children: Ints, count: int) -> None:
    """Raise ValueError if a node has two parents or node 0 has one, so that traversals end."""
    require_in_range(children, count, "a node")
    parents = np.bincount(children, minlength=1)
    require(count > 0 and parents[0] == 0 and parents.max() <= 1, "its nodes do not form a tree")


def require_version(library: str, saved: Sequence[int], installed: str) -> None:
    """Raise if version `saved` is newer than `installed`, which could silently misread it."""
    if tuple(saved) > parse_version(installed)[: len(saved)]:
        version = ".".join(map(str, saved))
        raise UntrustedModelFileError(
            f"was saved by {library} {version}, which the installed {library} {installed} can "
            f"misread. Install {library} {version} or newer."
        )


@contextmanager
def check_serialized_versions() -> Iterator[None]:
    """Check the versions of the scikit-learn and XGBoost objects that are deserialized inside."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught, _check_booster_states():
            warnings.simplefilter("always")
            yield
    finally:  # a newer version also takes precedence over any error that it caused
        for entry in caught:
            if saved := getattr(entry.message, "original_sklearn_version", None):
                installed = entry.message.current_sklearn_version  # type: ignore[union-attr]
                require_version("scikit-learn", parse_version(saved)[:2], installed)
    for entry in caught:
        warnings.warn_explicit(entry.message, entry.category, entry.filename, entry.lineno)


@contextmanager
def _check_booster_states() -> Iterator[None]:
    """Check XGBoost Boosters as they are unpickled: only their state has the saved version."""
    if find_spec("xgboost") is None:
        yield
        return
    xgboost = import_module("xgboost")
    restore = xgboost.Booster.__setstate__

    def restore_checked(booster: Any, state: dict[str, Any]) -> None:
        if match := XGBOOST_VERSION.search(state.get("handle") or b""):
            require_version("XGBoost", (match[1][0], match[2][0]), xgboost.__version__)
        restore(booster, state)

    xgboost.Booster.__setstate__ = restore_checked
    try:
        yield
    finally:
        xgboost.Booster.__setstate__ = restore
