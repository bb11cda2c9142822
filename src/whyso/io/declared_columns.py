"""Matching the `Explainer` arguments that name columns to a file's columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from whyso.io.model_columns import NUMBER_SCHEMA, ModelColumns, match_model_columns
from whyso.io.names import match_label
from whyso.io.table_file import TableFile
from whyso.models.adapters import create_adapter
from whyso.models.building import build_context
from whyso.text.format import format_list


class DeclaredColumns:
    """The offset and prediction columns of a file, which the model itself need not take.

    `arguments` are those of `Explainer`, except that `predictions` names a column.
    """

    def __init__(self, file: TableFile, arguments: Mapping[str, Any]) -> None:
        self._file, self._arguments = file, dict(arguments)
        self._offset_key = "offset" if arguments.get("offset") is not None else "exposure"
        names = arguments.get(self._offset_key) or []
        names = names if isinstance(names, list) else [names]
        self.offset_names = [file.require_column(name, f"--{self._offset_key}") for name in names]
        predictions = self._arguments.pop("predictions", None)
        self.prediction_name = None if predictions is None else file.find_column(predictions)
        self.names = [*self.offset_names, *filter(None, [self.prediction_name])]

    def find_model_columns(self, model: Any, candidates: Sequence[str]) -> ModelColumns:
        """Return the model's inputs, of which an offset column is one only if it was fitted so."""
        candidates = [name for name in candidates if name != self.prediction_name]
        if create_adapter(model).input_count != len(candidates):
            candidates = [name for name in candidates if name not in self.offset_names]
        return match_model_columns(model, self._file, candidates)

    def build_arguments(self, inputs: ModelColumns, frame: pd.DataFrame) -> dict[str, Any]:
        """Return the `Explainer` arguments, removing the prediction column from `frame`."""
        arguments = match_special_values(self._arguments, frame.columns)
        by_file_name = {file_name: name for name, file_name in inputs.file_names.items()}
        if self.offset_names:
            arguments[self._offset_key] = [by_file_name[name] for name in self.offset_names]
        if self.prediction_name is not None:
            arguments["predictions"] = frame.pop(self.prediction_name)
        return arguments


def add_numeric_columns(inputs: ModelColumns, file_names: Sequence[str | None]) -> ModelColumns:
    """Return the columns with those of `file_names` that they lack, to be parsed as numbers."""
    present = {None, *inputs.file_names.values()}
    added: dict[Any, Any] = {name: name for name in file_names if name not in present}
    schemas = inputs.expected | dict.fromkeys(added, NUMBER_SCHEMA)
    return replace(inputs, file_names=inputs.file_names | added, expected=schemas)


def match_special_values(arguments: Mapping[str, Any], names: Sequence[Hashable]) -> dict[str, Any]:
    """Return the arguments, with the columns of `special_values` spelled as in `names`."""
    items = (arguments.get("special_values") or {}).items()
    matched = {match_label(name, names, "--special-values"): labels for name, labels in items}
    return {**arguments, "special_values": matched}


def require_one_column_order(
    model: Any, inputs: ModelColumns, frame: pd.DataFrame, other: TableFile
) -> None:
    """Raise ValueError if a model without column names could take either file's order."""
    adapter = create_adapter(model)
    if adapter.input_count is None or adapter.required_names is not None:
        return
    order = list(inputs.file_names)
    other_names = other.match_columns(order, "the model was fitted on")
    other_order = sorted(order, key=lambda name: other.column_names.index(other_names[name]))
    if other_order == order:
        return
    is_accepted = False
    with suppress(ValueError):  # the covers of a tree model can rule that order out
        is_accepted = bool(build_context(model, frame[other_order], missing=float("nan")))
    if is_accepted:
        raise ValueError(
            f"The model has no column names, and {inputs.file.path.name} has the order "
            f"{format_list(order)} while {other.path.name} has {format_list(other_order)}. Save "
            "both in the training order, or pass --trust-inputs if it is that of "
            f"{inputs.file.path.name}."
        )
