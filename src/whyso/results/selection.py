"""Validation of the columns, rows and outputs that users select."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Ints
from whyso.data.features import FeatureGroups, find_label_index
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.outputs import find_output_index as find_among
from whyso.text.format import format_count, format_list, suggest_name


def find_output(output: Hashable, outputs: Sequence[Hashable] | None) -> int:
    """Return the index of `output` in a result's `outputs`."""
    if outputs is None:
        raise ValueError(
            f"`output` is {output!r}, but this result has only one output. Drop the argument, or "
            "choose the output when you build the Explainer."
        )
    return find_among(output, outputs)


def resolve_row_indices(rows: Any, index: pd.Index) -> Ints | slice:
    """Return a non-empty selection from `index`, given an integer, integers, a slice or a mask."""
    if isinstance(rows, pd.Series) and rows.dtype.kind == "b" and not rows.index.equals(index):
        raise ValueError(
            "The mask's row labels are not this result's. Build it from the rows that were "
            "explained, or pass its .to_numpy() to match by position."
        )
    if not isinstance(rows, slice):
        rows = np.atleast_1d(rows)
        if rows.size and (rows.ndim != 1 or rows.dtype.kind not in "biu"):
            raise TypeError(
                "Rows are chosen by position: a number, a list of them, a slice or a mask. "
                "Use .to_frame() to look up labels and features."
            )
        if rows.dtype.kind == "b":
            if len(rows) != len(index):
                raise IndexError(f"The mask has {len(rows):,} values for {len(index):,} rows.")
            rows = np.flatnonzero(rows)
        invalid = rows[(rows >= len(index)) | (rows < -len(index))]
        if len(invalid):
            raise IndexError(
                f"There is no row {invalid[0]}: the result has {format_count(len(index), 'row')}, "
                "and they are chosen by position, from 0."
            )
    if len(range(len(index))[rows] if isinstance(rows, slice) else rows) == 0:
        raise ValueError("That choice leaves no rows. Choose at least one.")
    return rows


def resolve_row_index(row: int, index: pd.Index) -> int:
    """Return the non-negative index of the one row that `row` selects."""
    first, *others = np.arange(len(index))[resolve_row_indices(row, index)].tolist()
    if others:
        raise ValueError(f"`row` chooses {len(others) + 1:,} rows. Pass the position of one.")
    return int(first)


def check_scale(scale: Scale) -> None:
    validate_choice("scale", scale, ("score", "response"))


def find_column(context: Context, feature: Any) -> int:
    """Return a column's index, from its name or label, or from an index if names are text."""
    names, features = context.reference.names, context.features
    if np.ndim(feature) and not isinstance(feature, tuple):
        raise ValueError(f"`feature` is {feature!r}, where one column's name is needed.")
    if feature in names:
        return names.index(feature)
    if feature in features.names or feature in features.labels:
        column_indices = features.get_columns(features.find_index(feature))
        if len(column_indices) == 1:
            return int(column_indices[0])
        raise ValueError(
            f"{feature!r} is a group, and curves take columns. "
            f"Choose from {format_list(names[j] for j in column_indices)}."
        )
    members, labels = list(features.grouped_labels), list(features.grouped_labels.values())
    if feature in labels:
        return names.index(members[find_label_index(feature, members, labels)])
    is_index = isinstance(feature, int | np.integer) and 0 <= feature < len(names)
    if is_index and all(isinstance(name, str) for name in names):
        return int(feature)
    raise ValueError(f"There is no column {feature!r}. {suggest_name(feature, names)}")


def find_columns(context: Context, name: Any) -> list[int]:
    """Return the indices of a group's columns, from its name or label; else `find_column`'s one."""
    features = context.features
    if name in features.names or (name in features.labels and name not in context.reference.names):
        return list(features.get_columns(features.find_index(name)).tolist())
    return [find_column(context, name)]


def get_column_label(context: Context, column_index: int) -> str:
    """Return the display label of a reference column."""
    name = context.reference.names[column_index]
    return resolve_column_label(context.features, column_index, name)


def resolve_column_label(features: FeatureGroups, column_index: int, name: Hashable) -> str:
    """Return the feature's label, or for a column in a group, that column's label or name."""
    feature_index = features.column_to_feature[column_index]
    if len(features.get_columns(feature_index)) == 1:
        return features.labels[feature_index]
    return features.grouped_labels.get(name, str(name))


def find_feature(
    feature: Hashable, names: Sequence[Hashable], labels: Sequence[str], noun: str = "feature"
) -> int:
    """Return the index of `feature` in `names`, or else in `labels`."""
    if feature in names:
        return names.index(feature)
    if feature in labels:
        return find_label_index(feature, names, labels)
    raise KeyError(f"There is no {noun} {feature!r}. {suggest_name(feature, names)}")


def format_omission_notes(shown_count: int, total_count: int, noun: str = "feature") -> list[str]:
    """Return a plot note such as "The top 5 of 14 features."; none if all are shown."""
    if shown_count >= total_count:
        return []
    return [f"The top {shown_count:,} of {format_count(total_count, noun)}."]
