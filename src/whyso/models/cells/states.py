"""Each column's states: the ranges or levels within which no piecewise part changes its bins.

They are found by bisection through the model's own steps and casts, so each holds real inputs, and
rounding to float32 needs no special case. Bisection finds every state if the inputs with equal bins
are contiguous, which monotone steps ensure between their breakpoints.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.casting import get_storage_dtype, round_floats
from whyso.data.table import Column, Table
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.models.cells.bisection import bisect_columns, select_numbers, surround_breakpoints
from whyso.models.cells.domains import MAX_MAGNITUDE, Domain
from whyso.models.cells.edits import Edit, apply_edits, mask_accepted
from whyso.models.cells.leaves import Space
from whyso.models.cells.parts import PiecewisePart
from whyso.models.cells.precision import is_narrow_dtype, restrict_to_dtype
from whyso.stats.sampling import select_spaced_indices

MAX_SAMPLED_STATES = 256
_MAX_DECIMALS = 12
UNSEEN_LEVEL = "(any unseen level)"
UNKNOWN_ORDER = "whyso cannot tell whether its preprocessing keeps its order"
REJECTED_NUMBERS = "the model rejects some numbers, which `bounds` can exclude"


@dataclass(frozen=True, eq=False)
class States:
    """One column's ascending states, then its missing value if the model accepts that.

    Attributes:
        column: A representative value of each state; one of the reference's where possible.
        lows, highs: The first and last value of each state but the missing one.
        unproved_reason: A clause that says why some allowed values are in no state; otherwise None.
    """

    column: Column
    lows: Array
    highs: Array
    unproved_reason: str | None

    def __len__(self) -> int:
        return len(self.column.values)

    def locate_values(self, column: Column) -> Ints:
        """Return the state of each of a column's values, or -1."""
        missing_state = len(self.lows) if len(self) > len(self.lows) else -1
        if not len(self.lows):
            return np.where(column.missing_mask, missing_state, -1)
        states = self.lows.searchsorted(column.values, "right") - 1
        states = np.where(column.values <= self.highs[states], states, -1)
        return np.where(column.missing_mask, missing_state, states)


class StateFinder:
    """Finds the states of the columns that some `parts` read, and of those in `domains`."""

    def __init__(
        self,
        parts: Sequence[PiecewisePart],
        reference: Table,
        domains: Mapping[int, Domain],
        columns: Mapping[int, Column],
        keeps_dtypes: bool,
    ) -> None:
        """`columns` and `keeps_dtypes` are as in `CellModel`."""
        self._parts, self.reference = parts, reference
        self._sources = {part: np.full(len(part.bin_counts), -1) for part in parts}
        self._unproved_reasons: dict[int, str] = {}
        self._breakpoints: dict[int, list[object]] = {index: [] for index in domains}
        self._labels: dict[int, list[Breakpoints]] = {}  # of each bin column, by source column
        self.mixed_columns: set[int] = set()  # those behind a bin column with several sources
        for part in parts:
            self._trace_sources(part)
        self.domains = {index: domains.get(index, Domain()) for index in self._breakpoints}
        self.columns = {j: columns.get(j) or reference.get_column(j) for j in self.domains}
        self._rounded_columns: set[int] = set()  # take only the numbers that their dtype stores
        if any(part.inputs.has_steps for part in parts):
            self._restrict_precision(keeps_dtypes)
        self._closed_columns = set(filter(self._add_stored_levels, self._labels.keys() - domains))
        self.states, widest = self._find_states()
        # The values of `widest` give these rows the dtypes that bisection had.
        rows = self._create_probes(
            {
                j: np.concatenate([s.lows, s.column.values[len(s.lows) :], widest[j]])
                for j, s in self.states.items()
                if len(s)
            }
        )
        self._bins = {part: part.bin_rows(rows) for part in parts}

    def create_rows(self, *edits: Edit) -> Table:
        return apply_edits(self.reference, self.columns, edits)

    def round_values(self, index: int, values: Array) -> Array:
        """Return `values` in the precision in which the model's steps read the column."""
        if index not in self._rounded_columns:
            return values
        dtype = self.reference.get_dtype(index)
        return round_floats(values, dtype) if dtype.kind == "f" else np.rint(values) + 0.0

    def _restrict_precision(self, keeps_dtypes: bool) -> None:
        """Keep float32 columns in their dtype, and with `keeps_dtypes` also the narrower ones."""
        for index, domain in self.domains.items():
            dtype = self.reference.get_dtype(index)
            if keeps_dtypes and is_narrow_dtype(dtype):
                stored = restrict_to_dtype(domain, dtype)
                self.domains[index] = stored or domain
                is_rounded = stored is not None and dtype.kind != "b"
            else:
                is_rounded = dtype.kind == "f" and get_storage_dtype(dtype) == np.float32
            if is_rounded:
                self._rounded_columns.add(index)

    def _create_probes(self, values: Mapping[int, Array]) -> Table:
        return self.create_rows(Edit(0, {j: self.round_values(j, v) for j, v in values.items()}))

    def _trace_sources(self, part: PiecewisePart) -> None:
        inputs = part.inputs
        self.mixed_columns.update(inputs.get_source_columns(part.combined_inputs).tolist())
        for bin_column, input_index in enumerate(part.input_indices.tolist()):
            sources = inputs.get_source_columns(np.array([input_index] * (input_index >= 0), int))
            if len(sources) != 1:
                self.mixed_columns.update(map(int, sources))
                continue
            self._sources[part][bin_column] = source = int(sources[0])
            self._labels.setdefault(source, []).append(part.list_labels(bin_column))
            breakpoints = inputs.get_breakpoints(input_index)
            self._breakpoints.setdefault(source, []).extend(breakpoints or ())
            if breakpoints is None:
                self._unproved_reasons[source] = UNKNOWN_ORDER
            elif part.breakpoints[bin_column] is None:
                self._unproved_reasons[source] = "the model reads it as categories"

    def _add_stored_levels(self, index: int) -> bool:
        """Add the labels that the parts tell apart and an unseen one, if that covers all text."""
        column, lists = self.columns[index], self._labels[index]
        if column.kind != "category" or not column.levels or None in lists:
            return False
        code = self._parts[0].inputs.predictor.missing_code
        stored = [label for labels in lists for label in labels or () if label == label]
        labels = [*column.levels, *(label for label in stored if code is None or label != code)]
        if not all(isinstance(label, str) for label in labels):
            return False
        # A missing object is NaN or None, which an encoder tells apart, but there is one state.
        missing = self.reference.take(np.flatnonzero(column.missing_mask)[:1]).select([index])
        if any(value is None for value in missing.to_pandas().iloc[:, 0]):
            return False
        levels = tuple(dict.fromkeys([*labels, UNSEEN_LEVEL]))
        self.columns[index] = replace(column, values=column.values.astype(np.int64), levels=levels)
        return True

    def create_space(self, tied_columns: Iterable[int]) -> Space:
        """Return the space with a variable for each of `tied_columns`; other bins are left free."""
        columns = sorted(tied_columns)
        counts, bin_columns = [len(self.states[index]) for index in columns], {}
        variable_by_column = {column: variable for variable, column in enumerate(columns)}
        for part in self._parts:
            variables, bins = [], []
            for bin_column, source in enumerate(self._sources[part].tolist()):
                variables.append(variable := variable_by_column.get(source, len(counts)))
                if variable == len(counts):
                    counts.append(int(part.bin_counts[bin_column]))
                    bins.append(np.arange(counts[-1]))
                else:
                    bins.append(self._bins[part][bin_column, : counts[variable]])
            bin_columns[part] = np.array(variables, np.int64), bins
        padded = np.array(columns + [-1] * (len(counts) - len(columns)), np.int64)
        return Space(np.array(counts, np.int64), padded, bin_columns)  # type: ignore[arg-type]

    def project_masks(self, space: Space, masks: Sequence[Bools]) -> dict[int, Bools]:
        """Return each column's states that lie in `masks`, which are of the space's variables."""
        allowed = {index: np.ones(len(states), bool) for index, states in self.states.items()}
        for part in self._parts:
            variables = space.bin_columns[part][0].tolist()
            for bins, source, variable in zip(
                self._bins[part], self._sources[part], variables, strict=True
            ):
                if source >= 0:
                    is_tied, count = space.columns[variable] >= 0, len(allowed[source])
                    allowed[source] &= masks[variable] if is_tied else masks[variable][bins[:count]]
        return allowed

    def _find_states(self) -> tuple[dict[int, States], dict[int, Array]]:
        """Return each column's states, and values that need as wide a dtype as any of its own."""
        seeds = {}
        for index, column in self.columns.items():
            domain = self.domains[index]
            if domain.values is not None or index in self._closed_columns:
                self._unproved_reasons.pop(index, None)
            elif column.kind != "number" or self.reference.get_value_type(index):
                self._unproved_reasons[index] = (
                    "it holds neither plain numbers nor ordered categories"
                )
            elif index not in self._unproved_reasons:
                breakpoints = [*self._breakpoints[index], *domain.edges]
                seeds[index] = surround_breakpoints(breakpoints, domain.low, domain.high)
        accepted = self._select_accepted(seeds)
        for index in seeds.keys() - accepted:
            self._unproved_reasons[index] = REJECTED_NUMBERS
        listed = {j: self._list_values(j) for j in self.columns if j not in accepted}
        widest = {j: listed[j].lows if j in listed else seeds[j] for j in self.columns}
        missing = {
            index: _get_missing_value(self.columns[index])
            for index, domain in self.domains.items()
            if domain.allows_missing
        }
        missing = {index: missing[index] for index in self._select_accepted(missing)}
        widest |= {index: np.concatenate([widest[index], missing[index]]) for index in missing}
        others = {index: values for index, values in widest.items() if len(values)}
        ranges = bisect_columns(
            {index: seeds[index] for index in accepted}, partial(self._compute_signatures, others)
        )
        states = {
            j: listed[j] if j in listed else self._create_ranges(j, *ranges[j]) for j in widest
        }
        for index, value in missing.items():
            values = np.concatenate([states[index].column.values, value])
            states[index] = replace(states[index], column=self._with_values(index, values))
        return states, widest

    def _with_values(self, index: int, values: Array) -> Column:
        return replace(self.columns[index], values=values)

    def _select_accepted(self, columns: Mapping[int, Array]) -> list[int]:
        """Return the indices of the `columns` whose values the model accepts."""
        indices = np.array(list(columns), int)
        is_accepted = mask_accepted(
            lambda some: self._evaluate_values({j: columns[j] for j in some.tolist()}), indices
        )
        return list(indices[is_accepted].tolist())

    def _evaluate_values(self, values: Mapping[int, Array]) -> None:
        """Raise the error of any part that rejects the `values`."""
        rows = self._create_probes(values)
        for part in self._parts:
            part.bin_rows(rows)

    def _compute_signatures(
        self, others: Mapping[int, Array], values: Mapping[int, Floats]
    ) -> dict[int, Array]:
        """Return each column's bins, and its position among breakpoints (values × features).

        Each bin depends on one column, so all columns share the same rows. `others` keep their
        columns' dtypes the same in every call.
        """
        rows = self._create_probes({**others, **values})
        features = {}
        for index, column in values.items():
            edges = self.round_values(index, np.array(self.domains[index].edges, np.float64))
            features[index] = [_rank_among(edges, self.round_values(index, column))]
        for part in self._parts:
            with np.errstate(all="ignore"):
                bins, inputs = part.bin_rows(rows), part.inputs.transform(rows, slice(0, len(rows)))
            for bin_column, source in enumerate(self._sources[part].tolist()):
                if source not in values:
                    continue
                count, breakpoints = len(values[source]), part.breakpoints[bin_column] or ()
                features[source].append(bins[bin_column, :count])
                # A sparse matrix omits zeros, which XGBoost then reads as missing.
                if breakpoints := (*breakpoints, *[0.0] * inputs.is_sparse):
                    numbers = inputs.to_numbers([part.input_indices[bin_column]])[0, :count]
                    features[source].append(_rank_among(breakpoints, numbers))
        return {index: np.column_stack(columns) for index, columns in features.items()}

    def _create_ranges(self, index: int, lows: Floats, highs: Floats) -> States:
        domain = self.domains[index]
        lows, highs = (
            self.round_values(index, ends).clip(domain.low, domain.high) for ends in (lows, highs)
        )
        observed = np.append(np.unique(self.columns[index].values), np.nan)  # NaN sorts last
        first, stop = observed.searchsorted(lows), observed.searchsorted(highs, "right")
        values = np.where(first < stop, observed[(first + stop - 1) // 2], np.nan)
        # Elsewhere take the roundest number, from the end that is nearer to 0.
        signs = np.where(highs <= 0, -1.0, 1.0)
        nearest = np.where(highs <= 0, -highs, np.maximum(lows, 0))
        for decimals in range(_MAX_DECIMALS):
            rounded = signs * np.ceil(nearest * 10**decimals) / 10**decimals + 0.0
            values = np.where(
                np.isnan(values) & (lows <= rounded) & (rounded <= highs), rounded, values
            )
        values = np.where(np.isnan(values), lows, values)
        stored = self.round_values(index, values)
        values = np.where((lows <= stored) & (stored <= highs), stored, values)
        return States(self._with_values(index, values), lows, highs, None)

    def _list_values(self, index: int) -> States:
        """Return a state for each allowed value, or for some of those in the reference."""
        column, domain = self.columns[index], self.domains[index]
        if domain.values is not None:
            values = np.unique(self.round_values(index, domain.values))
        else:
            values = np.unique(column.values[domain.contains(column) & ~column.missing_mask])
            if column.kind == "category":
                unseen = np.setdiff1d(np.arange(len(column.levels)), values)
            else:
                values = values[select_spaced_indices(len(values), MAX_SAMPLED_STATES)]
                unseen = values[:0]
            if column.kind == "number" and not len(values):
                unseen = np.array(
                    [end for end in (domain.low, domain.high) if abs(end) < MAX_MAGNITUDE]
                )
            is_accepted = mask_accepted(lambda some: self._evaluate_values({index: some}), unseen)
            values = np.union1d(values, unseen[is_accepted])
        return States(
            self._with_values(index, values), values, values, self._unproved_reasons.get(index)
        )


def _get_missing_value(column: Column) -> Array:
    value = {"number": np.nan, "category": -1, "date": "NaT"}[column.kind]
    return np.array([value], column.values.dtype)


def _rank_among(points: Iterable[object], values: Floats) -> Ints:
    """Return ranks that change just below and just above each of the numeric `points`."""
    ordered = select_numbers(points)
    return ordered.searchsorted(values) + ordered.searchsorted(values, "right")
