"""Matches the columns of an existing Explainer's reference, such as a bundle's, to a file's."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
from pandas.api.types import is_numeric_dtype

from whyso.data.table import Table
from whyso.data.validation import validate_table
from whyso.io.column_schema import ColumnSchema
from whyso.io.frame_parser import FrameParser
from whyso.io.layout import UNNAMED_PREFIX
from whyso.io.model_columns import ModelColumns, create_schemas
from whyso.io.table_file import TableFile
from whyso.models.adapters.input_types import SourceColumn
from whyso.models.building import replace_data
from whyso.models.context import Context


def match_reference_columns(
    context: Context, file: TableFile, candidates: Sequence[str], trust_inputs: bool = False
) -> ModelColumns:
    """Return the reference's columns in `file`, with schemas that parse them like the reference.

    An array's columns are `candidates` by position, unless the file has their names. Without
    `trust_inputs`, that order is tested against the model's trees.
    """
    reference, adapter = context.reference, context.model.predictor.adapter.resolve_delegate()
    is_by_name = reference.has_names or adapter.input_names is not None
    if is_by_name := is_by_name or all(map(file.find_column, reference.names)):
        file_names = file.match_columns(reference.names, "the reference has")
    else:
        file_names = _match_by_position(reference, file, candidates)

    def has_text(index: int) -> bool:
        return not is_numeric_dtype(reference.get_dtype(index))

    inputs = {reference.names[j]: j for j in context.model.input_columns.tolist()}
    sources = {name: SourceColumn(name, partial(has_text, j)) for name, j in inputs.items()}
    dtypes = {name: reference.get_dtype(j) for name, j in inputs.items()}
    levels = {n: d.categories.tolist() for n, d in dtypes.items() if hasattr(d, "categories")}
    schemas = create_schemas(adapter, file, file_names, sources, levels)
    expected = {
        name: _complete_schema(schemas.get(name, ColumnSchema()), reference, index)
        for index, name in enumerate(reference.names)
    }
    for name in (reference.names[j] for j in context.placeholder_columns):
        if expected[name].levels_source is None:
            expected[name] = replace(expected[name], is_unused=True)
    # A black box has no trees to test, and may not accept the frame that the test passes.
    if not (is_by_name or trust_inputs or context.model.backend == "black box"):
        head = file.read_head(list(file_names.values()))
        parser = FrameParser(file.create_silent_view(), head, file_names, expected)
        invalid = parser.find_invalid_rows(head) if file.keeps_invalid_rows else {}
        frame = parser.parse_batch(head if len(invalid) == len(head) else head.drop_rows(invalid))
        frame = frame.rename(columns=file_names)  # the test needs a table with names
        replace_data(
            context.replace_fields(reference=validate_table(frame)), frame, trust_inputs=False
        )
    return ModelColumns(file, file_names, expected)


def _match_by_position(
    reference: Table, file: TableFile, candidates: Sequence[str]
) -> dict[Hashable, str]:
    candidates = [name for name in candidates if not name.startswith(UNNAMED_PREFIX)]
    if len(candidates) != len(reference.names):
        raise ValueError(
            f"{file.path} offers {len(candidates)} columns, but the reference has "
            f"{len(reference.names)} without names. They are matched by position, so leave out the "
            "others, such as the target, with --drop."
        )
    return dict(zip(reference.names, candidates, strict=True))


def _complete_schema(schema: ColumnSchema, reference: Table, index: int) -> ColumnSchema:
    """Return the model's `schema` of a column, completed from the reference's values."""
    column = reference.select([index]).to_pandas().iloc[:, 0]
    if column.dtype == object and reference.get_column(index).kind == "category":
        has_none = any(value is None for value in column[column.isna()])
        schema = replace(schema, missing_as_none=schema.missing_as_none or has_none)
    if (value_type := reference.get_value_type(index)) and schema.kind != "label":
        if value_type == "date":
            return replace(schema, kind="date", as_objects=True)
        is_duration = value_type == "duration"
        column = pd.to_timedelta(column) if is_duration else column.astype(object)
        schema = replace(schema, as_objects=not is_duration)
    elif column.dtype == object and schema.kind != "label":
        if column.isna().all():  # it shows no kind, so the file's values decide
            return replace(schema, as_category=False)
        column = column.convert_dtypes()  # such as booleans with None
    if schema.kind == "number" and not is_numeric_dtype(column):
        return schema if value_type else ColumnSchema().with_reference_column(column)
    return schema.with_reference_column(column)
