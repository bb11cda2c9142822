"""Matches a model's inputs to a file's columns, with a schema to parse each as in training."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import pandas as pd

from whyso.io.column_readings import resolve_schemas
from whyso.io.column_schema import ColumnSchema
from whyso.io.columns import is_mostly_text
from whyso.io.layout import UNNAMED_PREFIX
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.input_types import InputType, SourceColumn
from whyso.models.adapters.sklearn.type_inference import infer_input_types

NUMBER_SCHEMA = ColumnSchema("number")
# For labels that the model cannot list: hashed labels, or free text.
ANY_LABEL_SCHEMA = ColumnSchema("label", as_category=False, is_literal=True)


@dataclass(frozen=True)
class ModelColumns:
    """The columns of one file that are a model's inputs. Both dicts are keyed by input name."""

    file: TableFile
    file_names: dict[Hashable, str]  # the column's name in the file
    expected: dict[Hashable, ColumnSchema]

    def resolve_readings(self, model: Any, cells: RowBatch) -> ModelColumns:
        """Return the columns in the formats that the model's custom code accepts for `cells`."""
        expected = resolve_schemas(model, self.file, cells, self.file_names, self.expected)
        return replace(self, expected=expected)

    def match_other_file(self, file: TableFile, frame: pd.DataFrame) -> ModelColumns:
        """Return the same columns in another `file`, parsed like the first file's `frame`."""
        file_names = file.match_columns(self.file_names, "the model was fitted on")
        expected = {
            name: replace(
                self.expected[name].with_reference_column(frame[name]),
                currency=self.file.currencies.get(file_name),
            )
            for name, file_name in self.file_names.items()
        }
        return ModelColumns(file, file_names, expected)


def match_model_columns(model: Any, file: TableFile, candidates: Sequence[str]) -> ModelColumns:
    """Return the model's inputs in `file`, or `candidates` for a model without names."""
    adapter = create_adapter(model).resolve_delegate()
    file_names = _match_names(adapter, file, candidates)
    read_sample = cache(partial(file.read_head, list(file_names.values())))

    def has_text(name: Hashable) -> bool:
        return is_mostly_text(read_sample().get_column(file_names[name]))

    sources = {name: SourceColumn(name, partial(has_text, name)) for name in file_names}
    return ModelColumns(file, file_names, create_schemas(adapter, file, file_names, sources, {}))


def create_schemas(
    adapter: ModelAdapter,
    file: TableFile,
    file_names: Mapping[Hashable, str],
    sources: Mapping[Hashable, SourceColumn],
    coded_levels: Mapping[Hashable, Sequence[Hashable]],
) -> dict[Hashable, ColumnSchema]:
    """Return the schema of each of `sources`, which are the model's required inputs in its order.

    `coded_levels` has a reference's categories, for columns that the model knows only by code.
    """
    # The model may have further inputs that it does not require.
    input_names = adapter.input_names or sources
    columns = list(map(sources.get, sources if len(input_names) == len(sources) else input_names))
    # The default is plain values, which suit any step, while a Categorical suits only some.
    expected = dict.fromkeys(sources, ColumnSchema(as_category=False))
    for column, input_type in infer_input_types(adapter, columns):
        # Of several types for one column, the first with labels wins, and "unknown" comes last.
        if column is None or (earlier := expected[column.name]).levels is not None:
            continue
        if input_type.kind == "code" and column.name in coded_levels:
            levels = tuple(coded_levels[column.name])
            expected[column.name] = ColumnSchema(
                "label", levels, "the model", is_known_by_code=True
            )
        elif input_type.kind != "unknown" or earlier.kind is None:
            expected[column.name] = _create_schema(input_type, file, file_names[column.name])
    return expected


def _match_names(
    adapter: ModelAdapter, file: TableFile, candidates: Sequence[str]
) -> dict[Hashable, str]:
    """Return the file's name for each required input of the model, in the model's order."""
    if adapter.required_names is not None:
        matches = file.match_columns(adapter.required_names, "the model was fitted on")
        # LightGBM stores "Lot Area" as "Lot_Area", and accepts either.
        return {
            file_name if adapter.normalize_name(file_name) == name else name: file_name
            for name, file_name in matches.items()
        }
    # An unnamed column is a saved index, or the result of a trailing delimiter.
    candidates = [name for name in candidates if not name.startswith(UNNAMED_PREFIX)]
    if adapter.input_count not in (None, len(candidates)):
        raise ValueError(
            f"{file.path} offers {len(candidates)} columns, but the model was fitted on "
            f"{adapter.input_count} without names. They are matched by position, so leave out "
            "the others, such as the target, with --drop."
        )
    return {name: name for name in candidates}


def _create_schema(input_type: InputType, file: TableFile, file_name: str) -> ColumnSchema:
    """Return the schema that parses the column `file_name` into values of `input_type`."""
    if input_type.kind == "number":
        return NUMBER_SCHEMA
    if input_type.kind == "text":
        return replace(ANY_LABEL_SCHEMA, is_verbatim=True)
    if input_type.kind == "hashed":
        return replace(
            ANY_LABEL_SCHEMA,
            find_known_labels=input_type.find_known_labels,
            finds_all_labels=input_type.has_all_labels,
            is_unused=input_type.is_unused,
        )
    if input_type.kind == "code":
        if declared_levels := file.get_listed_levels(file_name):
            return ColumnSchema("label", declared_levels, "--categories", is_known_by_code=True)
        raise ValueError(
            f"The model knows the categories of {file_name!r} only by code, so their order is "
            f'unknown. List them as in training, like {{"{file_name}": ["a", "b"]}}, in a JSON '
            "file for --categories."
        )
    levels = tuple(label for label in input_type.labels if not pd.isna(label))
    has_none = any(label is None for label in input_type.labels)
    as_category = input_type.is_category_dtype and not has_none
    if input_type.kind == "unknown":
        return ColumnSchema(as_category=as_category, not_missing=levels)
    return ColumnSchema("label", levels, "the model", as_category, missing_as_none=has_none)
