"""The `by` argument: each row's group, or its probability of belonging to each group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.identifiers import IdentifierDetector
from whyso.data.special_values import MISSING_LABEL, CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column
from whyso.decisions.group_gap.groups import Groups, create_label_groups
from whyso.decisions.group_gap.probabilities import create_probability_groups
from whyso.decisions.sample_columns import concatenate_samples, read_sample_columns
from whyso.evaluation.calibration import get_data_context
from whyso.evaluation.entities import get_entity_ids
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.stats.quantiles import compute_quantiles
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list, format_number, format_value, suggest_name

MAX_GROUPS = 50
MAX_UNBINNED_VALUES, BIN_COUNT = 20, 5
MAX_PROFILED_ROWS = 20_000
MISSING_GROUP = "missing"
SEPARATOR = " & "  # between the parts of an intersection's name
PROBABILITY_SUM_ATOL = 0.03  # six probabilities that were each rounded to two decimals


@dataclass(frozen=True, eq=False)
class Membership:
    """The groups that occur in the weighted rows of `data`, and each row's membership.

    Attributes:
        column_indices: The reference columns that `by` names, or whose values it repeats.
        values: By sample ("data", "holdout"): each row's index in `names`, with -1 for none; or
            its probabilities (rows × groups). The holdout has no entry if its groups are unknown.
        parts: For each column of labels, the codes of the rows of `data`, with -1 for missing.
        is_missing: For each group, whether it stands for a missing value.
        is_identifier: Whether the labels identify rows or customers.
        entity_ids: By sample, each row's entity. Only a panel has an entry.
    """

    label: str
    names: tuple[Hashable, ...]
    column_indices: tuple[int, ...]
    values: Mapping[str, Array]
    parts: tuple[Ints, ...]
    is_missing: Bools
    is_identifier: bool
    entity_ids: Mapping[str, Ints]

    @property
    def has_probabilities(self) -> bool:
        return self.values["data"].ndim == 2

    def create_groups(
        self, weights: Floats, sample: str = "data", row_indices: Ints | slice = slice(None)
    ) -> Groups:
        """Return the groups of a sample's rows at `row_indices`, which have `weights`."""
        create = create_probability_groups if self.has_probabilities else create_label_groups
        groups = create(self.values[sample][row_indices], weights, len(self.names))
        if sample not in self.entity_ids:
            return groups
        return replace(groups, entity_ids=self.entity_ids[sample][row_indices])

    def select_holdout_rows(self, row_indices: Ints) -> Membership:
        """Return the membership in which the holdout has only the rows at `row_indices`."""
        values, entity_ids = (
            {s: array[row_indices] if s == "holdout" else array for s, array in arrays.items()}
            for arrays in (self.values, self.entity_ids)
        )
        return replace(self, values=values, entity_ids=entity_ids)

    def select_groups(self, mask: Bools) -> Membership:
        """Return the membership of labels in which rows outside the groups in `mask` have none."""
        new_codes = np.append(np.where(mask, np.cumsum(mask) - 1, -1), -1)
        return replace(
            self,
            names=tuple(compress(self.names, mask)),
            values={sample: new_codes[codes] for sample, codes in self.values.items()},
            is_missing=self.is_missing[mask],
        )


class _Source(NamedTuple):
    label: str
    column_index: int | None
    column: Column  # the rows of `data`, then those of the holdout if `by` covers it


def resolve_membership(
    context: Context, by: Any, argument: str = "by", bins_numbers: bool = False
) -> Membership:
    """Return the membership of `by`, as `Explainer.group_gap` takes it. Errors name `argument`.

    With `bins_numbers`, a numeric column of many values is cut into `BIN_COUNT` bands.
    """
    sources, row_count = _read_sources(context, by, argument), len(context.reference)
    has_weight = np.zeros(len(sources[0].column.values), bool)
    has_weight[:row_count] = context.weights > 0
    probabilities = _read_probabilities(sources, argument)
    values: Array
    parts: tuple[Ints, ...] = ()
    is_identifier = False
    if probabilities is None:
        label = SEPARATOR.join(source.label for source in sources)
        is_identifier = any(_is_identifier(source) for source in sources)
        if bins_numbers:
            sources = [_bin_numbers(context, source) for source in sources]
        names, values, part_codes, is_missing = _intersect_columns(sources, has_weight, argument)
        parts = tuple(codes[:row_count] for codes in part_codes)
    else:
        label, occurs = "probable group", np.asarray(probabilities[has_weight].any(axis=0))
        names = [source.label for source in sources]
        names = [
            n for n, flag in zip([*names, _create_missing_name(names)], occurs, strict=True) if flag
        ]
        values, is_missing = probabilities[:, occurs], (np.arange(len(occurs)) == len(sources))
        is_missing = is_missing[occurs]
        _require_identifiable(values[has_weight], argument)
        if np.isin(values, (0, 1)).all():  # one-hot columns are labels
            label, values = "group", np.where(values.any(axis=1), values.argmax(axis=1), -1)
            parts = (values[:row_count],)
    if len(names) < 2:
        raise ValueError(
            f"`{argument}` has one group, {format_list(names)}, and a gap needs two or more."
        )
    by_sample = {"data": values[:row_count], "holdout": values[row_count:]}
    by_sample = {sample: array for sample, array in by_sample.items() if len(array)}
    indices = tuple(s.column_index for s in sources if s.column_index is not None)
    contexts = {"data": get_data_context(context), "holdout": context}
    entity_ids = {s: ids for s in by_sample if (ids := get_entity_ids(contexts[s])) is not None}
    fields = indices, by_sample, parts, is_missing, is_identifier, entity_ids
    return Membership(label, tuple(names), *fields)


def find_group(name: Hashable, names: tuple[Hashable, ...], argument: str) -> int:
    """Return the index of `name` in `names`, or raise a ValueError that cites `argument`."""
    if not isinstance(name, Hashable) or name not in names:
        raise ValueError(f"`{argument}` is {name!r}, an unknown group. {suggest_name(name, names)}")
    return names.index(name)


def cut_numbers(
    values: Any, edges: Sequence[float], codes: CodeLabels | None = None
) -> pd.Categorical:
    """Return each number's band, such as "25 to under 62", given the ascending inner `edges`.

    A special value in `codes` is in no band. Its label is its category.
    """
    texts = [f"{edge:,.12g}" for edge in edges]
    inner = [f"{low} to under {high}" for low, high in pairwise(texts)]
    names = [f"under {texts[0]}", *inner, f"{texts[-1]} or more"]
    numbers = pd.Series(values).to_numpy(np.float64, na_value=np.nan)
    indices = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, "right"))
    code_indices = locate_codes(Column(None, "number", numbers), codes or {})
    for code_index, label in enumerate((codes or {}).values()):
        if label not in (*names, MISSING_LABEL):
            names.append(label)
        indices[code_indices == code_index] = -1 if label == MISSING_LABEL else names.index(label)
    return pd.Categorical.from_codes(indices, pd.Index(names), ordered=True)


def holds_probabilities(context: Context, by: Any, argument: str) -> bool:
    return _read_probabilities(_read_sources(context, by, argument), argument) is not None


def _read_sources(context: Context, by: Any, argument: str) -> list[_Source]:
    """Return a source for each column that `by` names or holds."""
    columns = read_sample_columns(context, by, argument)
    if not columns or "data" not in columns[0].values:
        raise ValueError(
            f"`{argument}` has no values for `data`. Pass them alone, or a pair: (for data, for "
            "the holdout)."
        )
    return [_Source(c.label, c.column_index, concatenate_samples(c.values)) for c in columns]


def _is_identifier(source: _Source) -> bool:
    column = source.column
    values = column.values[select_spaced_indices(len(column.values), MAX_PROFILED_ROWS)]
    if column.kind == "category":
        values = np.fromiter([*column.levels, None], object)[values]
    table = FrameTable.from_pandas(pd.DataFrame({column.name: values}))
    return IdentifierDetector(table).is_identifier(0)


def _bin_numbers(context: Context, source: _Source) -> _Source:
    """Return a numeric source of many values in bands of about equal weight in `data`."""
    column, index, weights = source.column, source.column_index, context.weights
    codes = {} if index is None else find_special_values(context, index)
    is_known = ~mask_codes(column, codes).missing_mask[: len(weights)] & (weights > 0)
    values = column.values[: len(weights)][is_known]
    if column.kind != "number" or len(np.unique(values)) <= MAX_UNBINNED_VALUES:
        return source
    levels = np.arange(1, BIN_COUNT) / BIN_COUNT
    quantiles = compute_quantiles(values, levels, weights[is_known])
    # The edges are printed, so they are rounded, and are then no one row's exact value.
    edges = np.unique([float(f"{quantile:.4g}") for quantile in quantiles])
    if edges[-1] <= values.min():  # most rows have the minimum, such as 0
        edges = np.array([values[values > values.min()].min()])
    bands = pd.Series(cut_numbers(column.values, edges.tolist(), codes))
    return source._replace(column=concatenate_samples({"all": bands}))


def _read_probabilities(sources: Sequence[_Source], argument: str) -> Floats | None:
    """Return rows × (sources + 1) that sum to 1, or None if the columns hold labels.

    The last column is 1 for a row whose probabilities are all missing.
    """
    if len(sources) < 2 or any(source.column.kind != "number" for source in sources):
        return None
    values = np.column_stack([source.column.values for source in sources])
    is_missing = np.isnan(values).all(axis=1)
    sums = values[~is_missing].sum(axis=1)
    is_valid = (np.abs(sums - 1) <= PROBABILITY_SUM_ATOL) & (values[~is_missing] >= 0).all(axis=1)
    if is_valid.all():
        values[~is_missing] /= sums[:, np.newaxis]
        return np.column_stack([np.nan_to_num(values), is_missing])
    finite = values[np.isfinite(values)]
    if (finite % 1).any() and (is_valid.any() or 0 <= finite.min() <= finite.max() <= 1):
        index = np.flatnonzero(~is_missing)[is_valid.argmin()]
        raise ValueError(
            f"`{argument}` has the probabilities {format_list(values[index].tolist())} at row "
            f"index {index:,}, which sum to {format_number(sums[is_valid.argmin()])}. Pass one "
            "column for each group, so that each row is non-negative and sums to 1, or is all NaN."
        )
    return None


def _require_identifiable(probabilities: Floats, argument: str) -> None:
    group_count = probabilities.shape[1]
    if group_count > MAX_GROUPS:
        raise ValueError(f"`{argument}` has {group_count:,} groups; the maximum is {MAX_GROUPS}.")
    normalized = probabilities / np.linalg.norm(probabilities, axis=0)
    if np.linalg.matrix_rank(normalized.T @ normalized, tol=1e-9) < group_count:
        raise ValueError(
            f"`{argument}` has probabilities that cannot tell the groups apart, since a column is "
            "constant or is a linear combination of others. Sum such columns into one group."
        )


def _intersect_columns(
    sources: Sequence[_Source], has_weight: Bools, argument: str
) -> tuple[list[Any], Ints, list[Ints], Bools]:
    """Return the groups' names, each row's group, and `Membership.parts` and `is_missing`."""
    codes: Ints = np.zeros(len(has_weight), np.intp)
    parts = []
    for source in sources:
        part = np.unique(source.column.values, return_inverse=True)[1]
        part[source.column.missing_mask] = size = int(part.max()) + 1  # missing is sorted last
        codes = np.unique(codes * (size + 1) + part, return_inverse=True)[1]
        parts.append(np.where(part == size, -1, part))
    occurring, first_indices = np.unique(codes[has_weight], return_index=True)
    if len(occurring) > MAX_GROUPS or len(occurring) == has_weight.sum():
        example = "age:25:62" if argument.startswith("--") else "pd.cut(data[column], 5)"
        raise ValueError(
            f"`{argument}` has {len(occurring):,} different values in {has_weight.sum():,} rows, "
            f"but groups need several rows each and may number at most {MAX_GROUPS}. Pass a column "
            f"of categories, bins such as {example}, or a column of probabilities for each group."
        )
    examples = np.flatnonzero(has_weight)[first_indices]
    by_source = [
        _create_level_names(replace(s.column, values=s.column.values[examples])) for s in sources
    ]
    names = by_source[0]
    if len(sources) > 1:
        levels = list(zip(*by_source, strict=True))
        names = [SEPARATOR.join(map(format_value, level)) for level in levels]
        if len(set(names)) < len(names):  # rounding, or a level that contains the separator
            names = [SEPARATOR.join(map(repr, level)) for level in levels]
    is_missing = np.any([part[examples] < 0 for part in parts], axis=0)
    return names, pd.Index(occurring).get_indexer(codes), parts, is_missing


def _create_level_names(column: Column) -> list[Any]:
    """Return each row's value, with whole numbers as integers and a name for missing."""
    values = list(map(column.get_value, range(len(column.values))))
    is_integer = column.kind == "number" and all(v is None or v.is_integer() for v in values)
    missing = _create_missing_name(values)
    return [missing if v is None else int(v) if is_integer else v for v in values]


def _create_missing_name(names: Sequence[Any]) -> str:
    return f"({MISSING_GROUP})" if MISSING_GROUP in names else MISSING_GROUP
