"""Finding the form in which a user's own code takes each column of a file.

Such code cannot list its labels, and may do its own parsing: it may have been fitted on
" 36 months" or "36 months", on "13.5%" or 13.5, on "?" or NaN. So the model is called on reference
rows in each form, and gets the form that it accepts and responds to.
"""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from whyso.data.arrays import Bools, Floats
from whyso.data.validation import validate_table
from whyso.io.arrow_arrays import has_object_type, is_text
from whyso.io.column_schema import ColumnSchema
from whyso.io.columns import NA_MARKERS
from whyso.io.columns.labels import factorize_column
from whyso.io.columns.numbers import parse_plain_numbers
from whyso.io.frame_parser import CellParseError, parse_frame
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.adapters import create_adapter
from whyso.models.declaration import Declaration
from whyso.models.predictor import NativePredictor

SAMPLE_ROW_COUNT = 500
MAX_DISTINCT_VALUES = 1000  # of one column, that each add a row to the sample

_UNKNOWN_LABELS = ("qzx unknown", "9 jvk")


@dataclass(frozen=True)
class _Alternative:
    """One change to the default schema of a column."""

    name: Hashable
    change: Literal["verbatim", "number", "objects", "marker is label", "None is missing"]
    group: str  # alternatives that a model probably needs together
    marker: str = ""

    def modify_schema(self, schema: ColumnSchema) -> ColumnSchema:
        match self.change:
            case "verbatim":
                return replace(schema, kind="label", is_verbatim=True)
            case "number":
                return replace(schema, kind="number")
            case "objects":
                return replace(schema, as_objects=True)
            case "marker is label":
                return replace(schema, not_missing=(*schema.not_missing, self.marker))
            case "None is missing":
                return replace(schema, missing=(self.marker,))


_Choice: TypeAlias = frozenset[_Alternative]


def resolve_schemas(
    model: Any,
    file: TableFile,
    batch: RowBatch,
    file_names: Mapping[Hashable, str],
    schemas: Mapping[Hashable, ColumnSchema],
) -> dict[Hashable, ColumnSchema]:
    """Return `schemas`, completed for the columns whose kind the model does not declare.

    `batch` holds reference rows, and `file_names` maps the model's names to the file's. If the
    model raises for every form, `schemas` is returned unchanged, and a later call reports it.
    """
    undeclared = [
        name
        for name, file_name in file_names.items()
        if schemas[name].kind is None and _has_several_forms(file, batch, file_name)
    ]
    if not undeclared:
        return dict(schemas)
    sample = _sample_rows(batch, [file_names[name] for name in undeclared])
    tester = _FormTester(model, file.create_silent_view(), sample, file_names, schemas)
    alternatives = [item for name in undeclared for item in tester.list_alternatives(name)]
    accepted = (c for c in _list_initial_choices(alternatives) if tester.predict(c) is not None)
    choice = next(accepted, None) if alternatives else None
    if choice is None:
        return dict(schemas)
    # A column whose parsed values have an effect needs no text. One call shows that for most.
    parsed = [a for a in alternatives if a.group == "plain number" and a not in choice]
    effective_names = tester.find_effective_columns([item.name for item in parsed], choice)
    resolved = {item for item in parsed if item.name in effective_names}
    for alternative in (item for item in alternatives if item not in resolved):
        is_needed = tester.is_needed(alternative, choice)
        choice = choice | {alternative} if is_needed else choice - {alternative}
    return {name: tester.get_schema(name, choice) for name in schemas}


def _has_several_forms(file: TableFile, batch: RowBatch, file_name: str) -> bool:
    column = batch.table[file_name]
    is_formatted = file.source.read_displayed_text(batch[:1], file_name) is not None
    return is_formatted or is_text(column) or has_object_type(column)


def _sample_rows(batch: RowBatch, file_names: list[str]) -> RowBatch:
    """Return evenly spaced rows, and the first row of each distinct value of `file_names`."""
    is_sampled = np.zeros(len(batch), bool)
    is_sampled[:: max(len(batch) // SAMPLE_ROW_COUNT, 1)] = True
    for file_name in file_names:
        values, _, codes = factorize_column(batch.get_column(file_name))
        if len(values) <= MAX_DISTINCT_VALUES:
            is_sampled[np.unique(codes, return_index=True)[1]] = True
    return batch.filter_rows(is_sampled)


def _list_initial_choices(alternatives: list[_Alternative]) -> Iterator[_Choice]:
    """Yield every union of groups, and then the smallest and the largest with one change."""
    groups = sorted({item.group for item in alternatives} - {"plain number"})
    unions = [
        frozenset(item for item in alternatives if item.group in selected)
        for selected in chain(*(combinations(groups, size) for size in range(len(groups) + 1)))
    ]
    yield from unions
    yield from (union ^ {item} for union in (unions[0], unions[-1]) for item in alternatives)


class _FormTester:
    """Parses sample rows under a choice of alternatives, and calls the model on them."""

    def __init__(
        self,
        model: Any,
        file: TableFile,
        batch: RowBatch,
        file_names: Mapping[Hashable, str],
        schemas: Mapping[Hashable, ColumnSchema],
    ) -> None:
        self._adapter, self._file, self._batch = create_adapter(model), file, batch
        self._file_names, self._schemas = file_names, schemas
        self._predictions: dict[_Choice, Floats | None] = {}
        self._changed_columns: dict[_Choice, pd.Series] = {}
        unparsed: dict[str, pd.Series] = {}
        while True:  # the columns are parsed together, so that they share the inferred decimal mark
            parsed = {name: column for name, column in file_names.items() if column not in unparsed}
            try:
                self._frame = parse_frame(file, batch, parsed, schemas)
                break
            except CellParseError as error:
                # Numbers replace the values. If the model takes them, the error is raised later.
                codes = pd.factorize(batch.get_column(error.column).to_pandas())[0]
                unparsed[error.column] = pd.Series(codes + 1.0)
        placeholders = {name: unparsed.get(file_name) for name, file_name in file_names.items()}
        self._frame = pd.DataFrame({n: self._frame.get(n, c) for n, c in placeholders.items()})

    def list_alternatives(self, name: Hashable) -> Iterator[_Alternative]:
        """Yield the changes to which the column's values give a meaning."""
        column, default = self._batch.get_column(self._file_names[name]), self._frame[name]
        if not is_text(column):
            if has_object_type(column):
                yield _Alternative(name, "objects", "objects")
            else:  # a workbook's formatted numbers
                yield _Alternative(name, "verbatim", "plain number")
            return
        texts = {text.strip() for text in factorize_column(column)[0] if text} - {""}
        present = pa.array(list(texts - {*NA_MARKERS}), pa.string())
        is_plain = parse_plain_numbers(present) is not None
        if not _has_labels(default):
            group = "plain number" if is_plain else "date" if default.dtype.kind in "mM" else "text"
            yield _Alternative(name, "verbatim", group)
            return
        verbatim = _Alternative(name, "verbatim", "label")
        if is_plain and not self._file.source.is_typed:  # such as 007
            yield _Alternative(name, "number", "number")
        elif not self._parse_column(name, frozenset([verbatim])).equals(default):
            yield verbatim
        if not self._file.source.is_typed:
            options, labels = self._file.options, self._schemas[name].not_missing
            texts -= {*options.missing, *options.not_missing, *labels}
            for marker in sorted(texts.intersection(NA_MARKERS)):
                yield _Alternative(name, "marker is label", "marker", marker)
            if "None" in texts:
                yield _Alternative(name, "None is missing", "None", "None")

    def get_schema(self, name: Hashable, choice: _Choice) -> ColumnSchema:
        schema = self._schemas[name]
        for alternative in choice:
            if alternative.name == name:
                schema = alternative.modify_schema(schema)
        return schema

    def predict(self, choice: _Choice) -> Floats | None:
        """Return the model's predictions, or None if it rejects the rows."""
        if choice not in self._predictions:
            self._predictions[choice] = self._predict_with(choice, {})
        return self._predictions[choice]

    def is_needed(self, alternative: _Alternative, choice: _Choice) -> bool:
        """Return whether the model was fitted on the alternative form. It accepts `choice`."""
        name, default, changed = alternative.name, choice - {alternative}, choice | {alternative}
        if self.predict(default) is None:
            return True
        is_label = _has_labels(self._frame[name])
        if not is_label and alternative.change == "verbatim" and self._has_effect(name, default):
            return False
        predictions = self.predict(changed)
        if predictions is None or _is_close(self.predict(default), predictions):
            return False
        match alternative.change:
            case "objects":
                return True
            case "number":
                return not self._has_known_labels(name, default) and self._has_effect(name, changed)
            case "verbatim":
                return (self._has_known_labels if is_label else self._has_effect)(name, changed)
            case "marker is label":
                return self._test_marker(alternative, changed, is_known=True)
            case "None is missing":
                is_unknown = self._test_marker(alternative, default, is_known=False)
                return is_unknown and self._has_known_labels(name, default)

    def find_effective_columns(self, names: list[Hashable], choice: _Choice) -> set[Hashable]:
        """Return those `names` that show an effect when each is shuffled in separate rows."""
        names = [name for name in names if not _has_labels(self._frame[name])]
        if len(names) < 2:
            return set()
        row_groups = np.arange(len(self._frame)) % len(names)
        replacements = {
            name: self._shuffle_column(name, choice, row_groups == k)
            for k, name in enumerate(names)
        }
        before, after = self.predict(choice), self._predict_with(choice, replacements)
        if before is None or after is None:
            return set()
        return {
            name
            for k, name in enumerate(names[: len(row_groups)])
            if not _is_close(before[row_groups == k], after[row_groups == k])
        }

    def _has_effect(self, name: Hashable, choice: _Choice) -> bool:
        """Return whether shuffling the column's present values changes a prediction."""
        shuffled = self._shuffle_column(name, choice)
        return not _is_close(self.predict(choice), self._predict_with(choice, {name: shuffled}))

    def _shuffle_column(
        self, name: Hashable, choice: _Choice, mask: Bools | bool = True
    ) -> pd.Series:
        """Return the column with its present values permuted among the rows in `mask`."""
        column = self._parse_column(name, choice)
        order, present = np.arange(len(column)), np.flatnonzero(column.notna() & mask)
        order[present] = np.random.default_rng(0).permutation(present)
        return column.take(order).reset_index(drop=True)

    def _has_known_labels(self, name: Hashable, choice: _Choice) -> bool:
        """Return whether the model treats any of the column's labels unlike an unknown one."""
        is_replaced = self._parse_column(name, choice).notna()
        unknown = self._predict_with_label(name, choice, is_replaced, _UNKNOWN_LABELS[0])
        return not _is_close(self.predict(choice), unknown)

    def _test_marker(self, alternative: _Alternative, choice: _Choice, is_known: bool) -> bool:
        """Return whether the marker is a known label or, if not `is_known`, an unknown one.

        It is neither if the model distinguishes any two strings.
        """
        name = alternative.name
        is_marker = self._parse_column(name, choice).astype(str).str.strip() == alternative.marker
        first, second = _UNKNOWN_LABELS
        unknown = self._predict_with_label(name, choice, is_marker, first)
        if _is_close(self.predict(choice), unknown) == is_known:
            return False
        return _is_close(unknown, self._predict_with_label(name, choice, is_marker, second))

    def _predict_with_label(
        self, name: Hashable, choice: _Choice, is_replaced: pd.Series, label: str
    ) -> Floats | None:
        column = self._parse_column(name, choice)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.add_categories(label)
        return self._predict_with(choice, {name: column.mask(is_replaced, label)})

    def _predict_with(
        self, choice: _Choice, replacements: Mapping[Hashable, pd.Series]
    ) -> Floats | None:
        """Return the predictions with some columns replaced, or None if the model raises."""
        frame = self._frame.copy(deep=False)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # the user's code
            for name in {alternative.name for alternative in choice} | set(replacements):
                column = replacements.get(name)
                frame[name] = self._parse_column(name, choice) if column is None else column
            table = validate_table(frame)
            return NativePredictor(self._adapter, table, Declaration()).predict_response(table)
        return None

    def _parse_column(self, name: Hashable, choice: _Choice) -> pd.Series:
        key = frozenset(alternative for alternative in choice if alternative.name == name)
        if not key:
            return self._frame[name]
        if key not in self._changed_columns:
            names, schemas = {name: self._file_names[name]}, {name: self.get_schema(name, key)}
            frame = parse_frame(self._file, self._batch, names, schemas)
            self._changed_columns[key] = frame[name]
        return self._changed_columns[key]


def _has_labels(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufmM"


def _is_close(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return first is second
    tolerance = 1e-9 * np.abs(first).max()
    return first.shape == second.shape and np.allclose(first, second, 0, tolerance)
