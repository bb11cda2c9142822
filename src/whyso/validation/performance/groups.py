"""The `by` argument: the groups of a column or of given values, the same in each sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Ints
from whyso.data.dates import parse_iso_dates, parse_timestamps
from whyso.data.frame_table import FrameTable
from whyso.data.identifiers import IdentifierDetector
from whyso.data.periods import FREQUENCIES, Frequency, label_periods
from whyso.data.special_values import MISSING_LABEL, CodeLabels
from whyso.data.table import Column
from whyso.decisions.sample_columns import read_sample_columns
from whyso.methods.rules.conditions import CodedColumn
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.stats.bands import assign_bands, compute_band_edges
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_value

MAX_DEFAULT_PERIODS = 24
MAX_UNBINNED_VALUES, BIN_COUNT = 20, 5
MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, by sample. A sample without values for it has no entry in `indices`."""

    label: str
    names: list[str]
    indices: dict[str, Ints]
    is_identifier: bool

    def take_holdout(self, row_indices: Ints) -> Grouping:
        """Return the grouping for a holdout of only these rows."""
        indices = {k: v[row_indices] if k == "holdout" else v for k, v in self.indices.items()}
        return replace(self, indices=indices)


def create_groupings(
    context: Context, by: Any, frequency: Frequency | None = None
) -> list[Grouping]:
    """Return the groupings of `by`, as `Explainer.evaluate_performance` takes it; none for None."""
    if frequency is not None:
        validate_choice("frequency", frequency, FREQUENCIES)
    is_empty = by is None or (isinstance(by, list | tuple) and not by)
    groupings, has_dates = [], False
    for label, column_index, values in [] if is_empty else read_sample_columns(context, by, "by"):
        if context.holdout is not None and len(values) == 1 and not isinstance(by, Mapping):
            raise ValueError(
                "`by` has values for one sample, but there are `data` and a holdout. Pass a pair "
                "(for data, for the holdout), or for one of them {'holdout': values}."
            )
        codes = {} if column_index is None else find_special_values(context, column_index)
        pooled = pd.concat(values.values(), ignore_index=True)
        if parse_iso_dates(pooled) is not None:  # the local date decides the period
            pooled = parse_timestamps(pooled.astype(object).str[:10], "ISO8601")
        table = FrameTable.from_pandas(pooled.to_frame())
        column = table.get_column(0)
        has_dates |= column.kind == "date"
        group_names, indices = _assign_groups(context, column, label, values, codes, frequency)
        stops = np.cumsum(list(map(len, values.values())))
        is_identifier = column.kind == "category" and IdentifierDetector(table).is_identifier(0)
        by_sample = dict(zip(values, np.split(indices, stops[:-1]), strict=True))
        groupings.append(Grouping(label, group_names, by_sample, is_identifier))
    if frequency is not None and not has_dates:
        raise ValueError(
            f"`frequency` is {frequency!r}, but `by` has no dates. See pd.to_datetime."
        )
    return groupings


def _assign_groups(
    context: Context,
    column: Column,
    label: str,
    values: Mapping[str, pd.Series],
    codes: CodeLabels,
    frequency: Frequency | None,
) -> tuple[list[str], Ints]:
    """Return the groups' names, and the group of each row of all samples. Missing is a group."""
    weights = {"data": context.weights, "holdout": context.holdout and context.holdout.weights}
    if is_date := column.kind == "date":
        column = _convert_to_periods(column, frequency)
    pooled = np.concatenate([np.asarray(weights[key]) * len(rows) for key, rows in values.items()])
    coded = CodedColumn.from_column(column, label, pooled, codes)
    totals = coded.code_weights[: coded.value_count]
    if column.kind == "number" and coded.value_count > MAX_UNBINNED_VALUES:
        ranks = np.arange(coded.value_count, dtype=float)
        group_of_value = assign_bands(ranks, compute_band_edges(ranks, totals, BIN_COUNT))
        padded = np.append(group_of_value, [-1] * (coded.code_count - coded.value_count))
        names = [coded.create_condition(padded == k).text for k in range(padded.max() + 1)]
    else:
        max_count = coded.value_count if is_date else MAX_LEVELS
        major = np.sort(rank_descending(totals)[:max_count])
        group_of_value = np.full(coded.value_count, len(major))
        group_of_value[major] = np.arange(len(major))
        names = [_format_level(coded.distinct.get_value(code)) for code in major.tolist()]
        if other_count := coded.value_count - len(major):
            names.append(f"{other_count:,} other levels")
    unordered = [code_label for _, code_label in coded.special_values]
    unordered.append(f"({MISSING_LABEL})" if MISSING_LABEL in names else MISSING_LABEL)
    group_of_code = np.append(group_of_value, len(names) + np.arange(len(unordered)))
    return names + unordered, group_of_code[coded.codes]


def _format_level(value: Any) -> str:
    """Return a level's text, with all the digits of a code such as 201901."""
    return f"{value:.12g}" if isinstance(value, float) else format_value(value)


def _convert_to_periods(column: Column, frequency: Frequency | None) -> Column:
    """Return dates as calendar periods; by default the shortest of which few occur."""
    dates = pd.DatetimeIndex(column.values)
    for name in [frequency] if frequency else FREQUENCIES:
        codes, periods = label_periods(dates, name)
        if len(periods) <= MAX_DEFAULT_PERIODS:
            break
    return Column(column.name, "category", codes, tuple(periods))
