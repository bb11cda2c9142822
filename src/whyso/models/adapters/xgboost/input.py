"""XGBoost's input encoding: category codes, missing values and the cast to float32."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints, compute_start_offsets
from whyso.data.frame_table import FrameTable
from whyso.data.table import Column, Table
from whyso.models.adapters.booster_input import UNSEEN_CODE, CategoryCoder, Labels
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.models.adapters.xgboost.versions import (
    CORRUPTS_LABELS,
    EXEMPTS_CODES_FROM_MISSING,
    get_label_array,
)
from whyso.text.format import format_list

UNSIGNED_LABELS = {12: np.uint16, 14: np.uint32}  # by `type`; they are saved as signed


@dataclass(frozen=True, eq=False)
class XGBoostCoder(CategoryCoder):
    stored: Mapping[int, Labels]  # the training labels, by column
    missing: float

    @classmethod
    def from_encodings(cls, encodings: list[dict[str, Any]], missing: float) -> XGBoostCoder:
        """Return the coder for a serialized model's `cats["enc"]`, with an entry per column."""
        stored = {j: _read_labels(e) for j, e in enumerate(encodings) if len(get_label_array(e))}
        return cls(stored, missing)

    def get_labels(self, table: FrameTable) -> Mapping[int, Labels] | None:
        return self.stored or None

    def to_stored_labels(self, levels: Labels) -> Labels:
        if not is_corruptible(levels):
            return levels
        texts = [str(level) for level in levels]
        return _split_utf8(
            "".join(texts).encode(), compute_start_offsets([len(text) for text in texts])
        )

    def encode_levels(self, table: FrameTable, j: int, levels: Labels, labels: Labels) -> Floats:
        if not is_corruptible(labels):
            return super().encode_levels(table, j, levels, labels)
        # Corrupted labels cannot be looked up, but the levels that produce them can be recognised.
        leading_levels = levels[: len(labels)]
        is_category = isinstance(table.arrays[j], pd.Categorical)
        if not is_category or labels not in (leading_levels, self.to_stored_labels(leading_levels)):
            raise ValueError(
                f"Column {table.names[j]!r} has labels outside ASCII, which XGBoost corrupts "
                "before 3.4. Give it the same categories in the same order as in training, or "
                "refit the model with a newer XGBoost."
            )
        return super().encode_levels(table, j, levels, leading_levels)

    def encode_columns(self, table: Table, columns: Ints, fill_value: float = 0.0) -> Floats:
        block = super().encode_columns(table, columns, fill_value)
        if self.stored and isinstance(table, FrameTable):
            for k in np.flatnonzero((block == UNSEEN_CODE).any(axis=1)):
                if columns[k] in self.stored:
                    _reject_unseen_labels(table.get_column(columns[k]), block[k] == UNSEEN_CODE)
        if EXEMPTS_CODES_FROM_MISSING and self.missing >= 0 and isinstance(table, FrameTable):
            # In an array, `missing` applies to codes too. XGBoost truncates a code, so adding 0.5
            # keeps its category.
            for codes, j in zip(block, columns.tolist(), strict=True):
                is_labelled = j in self.stored and table.arrays[j].dtype.kind not in "biuf"
                if is_labelled or isinstance(table.arrays[j], pd.Categorical):
                    codes[codes == self.missing] += 0.5
        return block


def _reject_unseen_labels(column: Column, is_unseen: Bools) -> None:
    if column.kind == "category":  # otherwise the user passed codes
        labels = [column.levels[k] for k in np.unique(column.values[is_unseen])]
        raise ValueError(
            f"Column {column.name!r} holds {format_list(labels)}, which the model was not fitted "
            "on, and XGBoost refuses new categories. Replace them with known ones or missing "
            "values."
        )


def is_corruptible(labels: Labels) -> bool:
    """Return whether the installed XGBoost corrupts `labels`, because some are not ASCII."""
    return CORRUPTS_LABELS and any(isinstance(text, str) and not text.isascii() for text in labels)


def _read_labels(entry: dict[str, Any]) -> Labels:
    if "offsets" not in entry:
        return tuple(entry["values"].astype(UNSIGNED_LABELS.get(entry["type"], np.int64)).tolist())
    return _split_utf8(get_label_array(entry).tobytes(), entry["offsets"])


def _split_utf8(data: bytes, offsets: Ints) -> Labels:
    bounds = pairwise(offsets.tolist())
    return tuple(data[start:end].decode(errors="surrogateescape") for start, end in bounds)


@dataclass(frozen=True, eq=False)
class XGBoostEncoder:
    """The input encoder of a converted XGBoost model."""

    coder: XGBoostCoder
    is_category: Bools

    def find_coded_inputs(self, table: Table) -> list[int]:
        return self.coder.find_coded_inputs(table)

    def list_breakpoints(self, column: int) -> Breakpoints:
        labels = self.coder.stored.get(column, ())
        labels = () if is_corruptible(labels) else labels
        return labels if np.isnan(self.coder.missing) else (*labels, self.coder.missing)

    def __call__(self, table: Table, columns: Ints) -> Floats:
        block = self.coder.encode_columns(table, columns, fill_value=np.nan)
        with np.errstate(over="ignore"):
            values = block.astype(np.float32)
        if not np.isnan(self.coder.missing):
            values[values == np.float32(self.coder.missing)] = np.nan
        is_category = self.is_category[columns]
        values[is_category] = np.floor(values[is_category])
        # XGBoost tests x < threshold, so no value may go left at a threshold of -inf.
        return np.maximum(values, np.finfo(np.float64).min, out=block, dtype=np.float64)
