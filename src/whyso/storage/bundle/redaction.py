"""Pickling a model without its training rows, their outcomes, and identifiers.

A statsmodels result is redacted. Any other model that stores a frame with such columns is refused.
"""

import pickle
from collections.abc import Collection, Hashable
from io import BytesIO
from typing import Any

import pandas as pd

from whyso.models.adapters.introspection import get_package
from whyso.text.format import format_list

PROTOCOL = 5


def redact_pickle(
    model: Any, excluded_names: Collection[Hashable], allow_identifiers: bool
) -> bytes:
    """Return the pickle of `model`, in which every statsmodels result, at any depth, is redacted.

    Unless `allow_identifiers` is set, raises ValueError if one stores the labels of its groups, or
    if another object stores a pandas frame with a column in `excluded_names`.
    """
    collector = _Collector(buffer := BytesIO())
    collector.dump(model)
    if not allow_identifiers:
        _require_no_group_labels(collector.parts)
    frames = collector.frames
    if collector.parts:
        from whyso.storage.bundle.statsmodels_pickle import RowRemovingPickler

        pickler = RowRemovingPickler(buffer := BytesIO(), PROTOCOL, collector.parts)
        pickler.dump(model)
        frames = pickler.remaining_frames
    if not allow_identifiers:
        _require_no_excluded_columns(frames, excluded_names)
    return buffer.getvalue()


def _require_no_excluded_columns(frames: list[pd.DataFrame], names: Collection[Hashable]) -> None:
    if stored := [name for name in names if any(name in frame.columns for frame in frames)]:
        raise ValueError(
            f"The model stores a frame with {format_list(stored)}, so its pickle would hold "
            "identifiers or columns that it does not use. Delete that attribute, or pass "
            "`allow_identifiers=True` (--allow-identifiers)."
        )


def _require_no_group_labels(parts: list[Any]) -> None:
    for part in parts:
        if vars(part).get("group_labels") is not None:
            raise ValueError(
                f"The model ({type(part).__name__}) stores the labels of its `groups`, which may "
                "identify people or accounts. If they do not, or the bundle may hold them, pass "
                "`allow_identifiers=True` (--allow-identifiers)."
            )


class _Collector(pickle.Pickler):
    """Pickles as usual, and lists the statsmodels objects in `parts` and the pandas `frames`."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file, PROTOCOL)
        self.parts: list[Any] = []
        self.frames: list[pd.DataFrame] = []

    def reducer_override(self, value: Any) -> Any:
        if get_package(type(value)) == "statsmodels" and hasattr(value, "__dict__"):
            self.parts.append(value)
        elif isinstance(value, pd.DataFrame):
            self.frames.append(value)
        return NotImplemented
