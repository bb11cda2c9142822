"""The bins of a reference column, in which new rows are counted."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from whyso.data.array_table import DenseTable
from whyso.data.arrays import Array, Bools, Floats, Ints, sum_by_group
from whyso.data.special_values import MISSING_LABEL, CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column, Table
from whyso.stats.bands import BAND_COUNT, compute_band_edges
from whyso.stats.ranking import rank_descending
from whyso.text.format import are_years, format_count, format_number, format_value

BinKind: TypeAlias = Literal["range", "level", "other", "code", "new", "missing"]

MAX_LEVELS = 100  # with a bin each; rarer ones share a bin
NEW_LABEL = "not in the reference"
BLOCK_VALUES = 2**20
_FLOAT32_RTOL = 2e-7  # a value keeps its bin whether it is stored as float32 or float64


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """Deciles or levels, then special codes, then values that are new, and then missing values.

    Attributes:
        labels, kinds: Of each bin.
        edges: For numbers and dates, the upper edge of each regular bin but the last.
        distinct: The values of a numeric column that has few, each of which is a level.
        level_bins: For a categorical column, the bin of each level in the reference.
        codes: The column's special codes.
        code_bins: The bin of each code.
        cumulative_labels: For deciles, the label of all values up to each of `edges`.
    """

    labels: tuple[str, ...]
    kinds: tuple[BinKind, ...]
    edges: Floats | None
    distinct: Floats | None
    level_bins: Mapping[Hashable, int]
    codes: CodeLabels
    code_bins: Ints
    cumulative_labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def new_index(self) -> int:
        return len(self) - 2

    @property
    def missing_index(self) -> int:
        return len(self) - 1

    @property
    def ordered_count(self) -> int:
        """The number of leading bins that are in ascending order of value."""
        return 0 if self.edges is None else len(self.edges) + 1

    def assign_rows(self, column: Column, new_codes: CodeLabels | None = None) -> Ints:
        """Return each row's bin. `new_codes` are special codes that the reference lacks."""
        if self.edges is None or column.kind == "category":
            indices, levels = factorize_levels(column)
            bins = [self.level_bins.get(level, self.new_index) for level in levels]
            return np.array([*bins, self.missing_index], np.intp).take(indices.astype(np.intp))
        values = to_floats(column)
        indices = count_edges_below(values, self.edges).astype(np.intp)
        if self.distinct is not None:
            nearest = self.distinct.take(indices)
            is_new = np.abs(values - nearest) > _compute_tolerance(self.distinct).take(indices)
            indices[is_new] = self.new_index
        if new_codes:
            indices[locate_codes(column, new_codes) >= 0] = self.new_index
        if self.codes:
            positions = locate_codes(column, self.codes)
            indices[positions >= 0] = self.code_bins[positions[positions >= 0]]
        indices[np.isnan(values)] = self.missing_index
        return indices


def count_edges_below(values: Floats, edges: Floats) -> Array:
    """Return `searchsorted(edges, values)` as uint8; several times faster for so few edges."""
    counts, is_above = np.zeros(len(values), np.uint8), np.empty(len(values), bool)
    for edge in edges:
        counts += np.greater(values, edge, out=is_above).view(np.uint8)
    return counts


def create_column_bins(column: Column, weights: Floats, codes: CodeLabels) -> ColumnBins:
    """Return the bins of a reference column. Rows of weight 0 do not count."""
    edges = distinct = None
    level_bins: dict[Hashable, int] = {}
    is_regular = ~mask_codes(column, codes).missing_mask & (weights > 0)
    cumulative_labels: tuple[str, ...] = ()
    kinds: list[BinKind]
    if column.kind == "category":
        labels, kinds, level_bins = _bin_levels(column, weights, is_regular)
    else:
        values = to_floats(column)[is_regular]
        distinct = np.unique(values)
        if (
            column.kind == "number"
            and 0 < len(distinct) <= BAND_COUNT
            and np.ptp(distinct) < np.inf
        ):
            edges = (distinct[1:] + distinct[:-1]) / 2
            labels, kinds = list(map(format_value, distinct.tolist())), ["level"] * len(distinct)
        else:
            edges, distinct = compute_deciles(values, weights[is_regular]), None
            is_date, has_integers = column.kind == "date", bool((values == values.round()).all())
            labels = format_ranges(edges, is_date, has_integers=has_integers)
            kinds = ["range"] * len(labels)
            cumulative_labels = tuple(f"at most {_format_edge(e, edges, is_date)}" for e in edges)
            edges = edges + _compute_tolerance(edges) * (column.kind == "number")
    code_labels = list(dict.fromkeys(label for label in codes.values() if label != MISSING_LABEL))
    tail = [*code_labels, NEW_LABEL, MISSING_LABEL]
    code_bins = np.array([len(labels) + tail.index(label) for label in codes.values()], np.intp)
    kinds += ["code"] * len(code_labels)
    kinds += ["new", "missing"]
    fields = edges, distinct, level_bins, codes, code_bins, cumulative_labels
    return ColumnBins((*labels, *tail), (*kinds,), *fields)


def compute_deciles(values: Floats, weights: Floats) -> Floats:
    """Return the upper edges of all deciles but the last. Each is one of `values`."""
    if not len(values):
        return np.empty(0)
    edges = compute_band_edges(values, weights)
    return np.asarray(edges + np.abs(edges) * 1e-11)  # undoes any rounding down


def format_ranges(
    edges: Floats, is_date: bool = False, digits: int = 4, has_integers: bool = False
) -> list[str]:
    """Return the label of each bin, which shows neither the minimum nor the maximum."""
    if not len(edges):
        return ["any value"]
    format_edge = partial(_format_edge, edges=edges, is_date=is_date, digits=digits)
    step = has_integers and not is_date  # a bin excludes its lower edge
    bounds = [dict.fromkeys(map(format_edge, (low + step, high))) for low, high in pairwise(edges)]
    first, last = format_edge(edges[0]), format_edge(edges[-1])
    return [f"at most {first}", *(" to ".join(pair) for pair in bounds), f"over {last}"]


def _format_edge(edge: float, edges: Floats, is_date: bool, digits: int = 4) -> str:
    if is_date:
        return format_value(pd.Timestamp(edge, unit="s").round("min"))
    number = float(f"{edge:.10g}")
    return format_value(number) if are_years(edges) else format_number(number, digits)


def _compute_tolerance(values: Floats) -> Floats:
    is_integer = np.abs(values - np.round(values)) <= 2e-11 * np.abs(values)
    return np.asarray(np.where(is_integer, 0.0, _FLOAT32_RTOL * np.abs(values)))


def _bin_levels(
    column: Column, weights: Floats, is_present: Bools
) -> tuple[list[str], list[BinKind], dict[Hashable, int]]:
    """Return the labels and kinds of the regular bins, and the bin of each level that occurs."""
    totals = sum_by_group(column.values[is_present], weights[is_present], len(column.levels))
    present = np.flatnonzero(totals)
    major = np.sort(present[rank_descending(totals[present], 1e-12)[:MAX_LEVELS]])
    level_bins = {column.levels[code]: len(major) for code in present}
    level_bins |= {column.levels[code]: index for index, code in enumerate(major)}
    labels = [format_value(column.levels[code]) for code in major]
    kinds: list[BinKind] = ["level"] * len(major)
    if len(present) > len(major):
        labels.append(format_count(len(present) - len(major), "other level"))
        kinds.append("other")
    return labels, kinds, level_bins


def factorize_levels(column: Column) -> tuple[Ints, list[Any]]:
    """Return each row's index into the distinct values, or −1 if missing, and those values."""
    if column.kind == "category":
        return column.values, list(column.levels)
    indices, distinct = pd.factorize(column.values)
    return indices, distinct.tolist()


def to_floats(column: Column) -> Floats:
    """Return a column's numbers, or its dates as seconds since 1970, with NaN for missing."""
    if column.kind == "date":
        return np.asarray((column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return column.values


def iter_columns(table: Table) -> Iterator[Column]:
    """Yield each column. A matrix is read in blocks, since reading one column costs as much."""
    if not isinstance(table, DenseTable):
        yield from map(table.get_column, range(len(table.names)))
        return
    width = max(BLOCK_VALUES // len(table), 1)
    for start in range(0, len(table.names), width):
        names = table.names[start : start + width]
        block = table.to_numbers(np.arange(start, start + len(names)))
        yield from (Column(name, "number", row) for name, row in zip(names, block, strict=True))
