"""Reading a model's inputs and targets from a file, with the dtypes and labels that it expects."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from whyso.io.column_schema import ColumnSchema
from whyso.io.columns import is_mostly_text
from whyso.io.declared_columns import DeclaredColumns, add_numeric_columns, require_one_column_order
from whyso.io.frame_parser import parse_frame
from whyso.io.model_columns import ModelColumns
from whyso.io.read_options import ReadOptions
from whyso.io.reference_columns import match_reference_columns
from whyso.io.side_columns import SideColumns
from whyso.io.source import RowBatch
from whyso.io.table_file import TableFile
from whyso.models.adapters import create_adapter
from whyso.models.adapters.class_labels import are_class_indices
from whyso.models.context import Context
from whyso.text.format import format_list

LabelledData = tuple[pd.DataFrame, pd.DataFrame]  # the inputs, and a column for each target

# --allow-unseen does not apply to targets.
_TARGET = ColumnSchema(as_category=False, is_known_by_code=True)


def read_labelled_data(
    model: Any,
    data: str | PathLike[str],
    targets: Sequence[str],
    options: ReadOptions,
    holdout: str | PathLike[str] | None = None,
    side: SideColumns | None = None,
    context: Context | None = None,
    **declared: Any,
) -> tuple[LabelledData, LabelledData | None, dict[str, Any]]:
    """Return the rows of `data` and of `holdout`, and `declared` as `Explainer` takes it.

    The holdout must have the columns and labels of `data`, and may lack some outcomes. `side`
    receives its own columns. With `context`, the inputs are the columns of its reference, and are
    parsed like those.
    """
    file = TableFile(data, options)
    file.validate_options()
    target_names = [file.require_column(name, "--target") for name in targets]
    candidates = [name for name in file.column_names if name not in target_names]
    if declared.get("predictions") is not None:
        file.require_column(declared["predictions"], "--predictions")
    extra, side = DeclaredColumns(file, declared), side or SideColumns()
    side_names = side.require_columns(file, "data")
    candidates = _exclude_side_columns(model, candidates, extra.names, file, side)
    if context is None:
        model_inputs = extra.find_model_columns(model, candidates)
    else:
        candidates = [name for name in candidates if name != extra.prediction_name]
        is_trusted = bool(declared.get("trust_inputs") or extra.prediction_name)
        model_inputs = match_reference_columns(context, file, candidates, is_trusted)
    if leaked := [name for name in target_names if name in model_inputs.file_names.values()]:
        raise ValueError(
            f"--target names {format_list(leaked)}, which is one of the model's inputs."
        )
    used_names = dict.fromkeys(
        [*model_inputs.file_names.values(), *extra.names, *target_names, *side_names]
    )
    if unused := [name for name in candidates if name not in used_names]:
        options.on_warning(f"{file.path}: the model does not take {format_list(unused)}.")
    classes = None
    if len(targets) == 1:
        classes = declared.get("classes") or create_adapter(model).classes
    batch = file.read_all(list(used_names))
    side.parse_columns(file, batch, "data")
    inputs = add_numeric_columns(model_inputs.resolve_readings(model, batch), extra.offset_names)
    schemas = dict.fromkeys(target_names, _TARGET)
    frame, y = _parse_labelled(add_numeric_columns(inputs, extra.names), batch, schemas, classes)
    arguments = extra.build_arguments(inputs, frame)
    if holdout is None:
        return (frame, y), None, arguments

    if not file.is_read_from(holdout):
        file = TableFile(holdout, options.to_second_file())
    has_names = context is not None and context.reference.has_names
    if not (has_names or declared.get("trust_inputs") or declared.get("predictions")):
        require_one_column_order(model, model_inputs, frame, file)
    schemas = {
        name: replace(_TARGET, levels_source="the first table").with_reference_column(y[name])
        for name in schemas
    }
    inputs = inputs.match_other_file(file, frame)
    target_names = [file.require_column(name, "--target") for name in target_names]
    names = [*inputs.file_names.values(), *target_names, *side.require_columns(file, "holdout")]
    batch = file.read_all(list(dict.fromkeys(names)))
    side.parse_columns(file, batch, "holdout")
    return (
        (frame, y),
        _parse_labelled(inputs, batch, schemas, classes, allow_missing=True),
        arguments,
    )


def _exclude_side_columns(
    model: Any, candidates: list[str], declared_names: list[str], file: TableFile, side: SideColumns
) -> list[str]:
    """Return the candidate inputs, without the side columns if a model without names needs that.

    They are left out only if that gives the model's number of inputs, so that no guess is made.
    """
    adapter = create_adapter(model)
    if adapter.required_names is not None or adapter.input_count == len(candidates):
        return candidates
    for excluded in side.require_weight_columns(file, "data"), side.require_columns(file, "data"):
        remaining = [name for name in candidates if name not in excluded]
        if len(set(remaining) - set(declared_names)) == adapter.input_count:
            return remaining
    return candidates


def _parse_labelled(
    inputs: ModelColumns,
    batch: RowBatch,
    target_schemas: dict[str, ColumnSchema],
    classes: tuple[Hashable, ...] | None,
    allow_missing: bool = False,
) -> LabelledData:
    """Return the parsed inputs and targets.

    Raises ValueError if a target is missing: in any row, or with `allow_missing` in all.
    """
    file = inputs.file
    file_names = {name: file.require_column(name, "--target") for name in target_schemas}
    if classes is not None:
        ((name, file_name),) = file_names.items()
        target_schemas = {name: _create_class_schema(classes, file, batch, file_name)}
    # Inputs and targets are parsed together, so that they share the inferred decimal mark.
    schemas = inputs.expected | target_schemas
    frame = parse_frame(file, batch, inputs.file_names | file_names, schemas)
    targets = {}
    for name, schema in target_schemas.items():
        column = frame.pop(name)
        is_missing = column.isna().to_numpy()
        if is_missing.any() and (is_missing.all() or not allow_missing):
            raise ValueError(
                f"{file.path}, row {batch.row_numbers[is_missing][0]:,}: the target {name!r} is "
                f"missing, as in {is_missing.sum():,} of {len(batch):,} rows. Remove those rows, "
                "or pass --not-missing if a text such as NA is a class."
            )
        column = column.dropna()
        if column.dtype == "category":
            column = column.astype(column.cat.categories.dtype)
        targets[name] = column.astype(int) if schema.as_codes else column
    return frame, pd.DataFrame(targets, frame.index)


def create_target_schemas(
    classes: tuple[Hashable, ...] | None, file: TableFile, batch: RowBatch, names: Sequence[str]
) -> dict[str, ColumnSchema]:
    """Return the schema of each target column in `names`, which are as `file` spells them."""
    if classes is None or len(names) != 1:
        return dict.fromkeys(names, _TARGET)
    return {names[0]: _create_class_schema(classes, file, batch, names[0])}


def _create_class_schema(
    classes: tuple[Hashable, ...], file: TableFile, batch: RowBatch, file_name: str
) -> ColumnSchema:
    """Return the schema that parses the target column into a classifier's `classes`."""
    levels = file.get_listed_levels(file_name)
    are_indices = are_class_indices(classes)
    if not are_indices or (levels is None and not is_mostly_text(batch.get_column(file_name))):
        source = "the model (see --classes)" if are_indices else "the model"
        return replace(_TARGET, kind="label", levels=classes, levels_source=source)
    # A label that is also another class's index would make --adverse ambiguous.
    is_ambiguous = any(
        str(label) == str(k) != str(j) for j, label in enumerate(levels or ()) for k in classes
    )
    if is_ambiguous or len(levels or ()) != len(classes):
        raise ValueError(
            f"{file.path}: column {file_name!r} holds labels, but the model knows its classes only "
            f"as {format_list(classes)}. List the labels in that order, as in --classes no,yes."
        )
    schema = replace(_TARGET, kind="label", levels=levels, levels_source="--categories")
    return replace(schema, as_codes=True)
