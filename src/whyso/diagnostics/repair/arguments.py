"""The arguments of `refit_with_constraints`, by column index."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Ints
from whyso.data.special_values import mask_codes
from whyso.diagnostics.proofs.arguments import resolve_expectations
from whyso.evaluation.refitting import RefitError
from whyso.evaluation.refitting.constraints import Requirements
from whyso.methods.special_values import find_special_values
from whyso.models.context import Context
from whyso.models.settings import CONSTRAINT_NAMES
from whyso.results.selection import find_columns
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list

MAX_ORDERED_ROWS = 128  # for each column, to find the direction of the inputs that it feeds


def resolve_requirements(
    context: Context, expect: Any, drop: Any, max_interaction_order: Any, parameters: Any
) -> Requirements:
    """Return the validated arguments. Raises `RefitError` if no library can impose `expect`."""
    directions = resolve_expectations(context, {} if expect is None else expect)
    dropped = _resolve_dropped_columns(context, drop)
    if max_interaction_order is not None:
        max_interaction_order = validate_integer("max_interaction_order", max_interaction_order, 1)
    if not (parameters is None or isinstance(parameters, Mapping)):
        raise TypeError('`parameters` maps hyperparameters to values, as in {"max_depth": 4}.')
    if names := CONSTRAINT_NAMES.intersection(parameters or ()):
        raise ValueError(
            f"`parameters` sets {format_list(sorted(names))}. Use `expect` and "
            "`max_interaction_order`, which are verified."
        )
    if offsets := dropped.union(directions).intersection(context.declaration.offset_columns):
        raise RefitError(
            f"{format_list(context.reference.names[j] for j in sorted(offsets))} is the offset or "
            "exposure, whose effect is not fitted. Remove it from `expect` and `drop`."
        )
    output_sign = _get_output_sign(context) if directions else 1
    return Requirements(
        signs={j: output_sign if directions[j] == "up" else -output_sign for j in directions},
        ordered_rows={j: _select_ordered_rows(context, j) for j in directions},
        dropped_columns=dropped,
        max_interaction_order=max_interaction_order,
        parameters=parameters,
    )


def _resolve_dropped_columns(context: Context, drop: Any) -> frozenset[int]:
    """Return the columns of the features, groups and single columns that `drop` names."""
    features, columns = context.features, set[int]()
    if drop is None:
        return frozenset()
    is_one_name = isinstance(drop, str) or not isinstance(drop, Iterable)
    for name in [drop] if is_one_name or (type(drop) is tuple and drop in features.names) else drop:
        try:
            columns.update(find_columns(context, name))
        except ValueError as error:
            raise ValueError(f"`drop` must name features, groups or columns. {error}") from error
    return frozenset(columns)


def _get_output_sign(context: Context) -> int:
    """Return -1 if the explained output is the first of two classes, and else 1."""
    outputs, is_binary = context.model.outputs, len(context.model.classes or ()) == 2
    if outputs.response_count > 1 + is_binary:
        raise RefitError(
            f"`expect` cannot be imposed on a model with {outputs.response_count} classes or "
            "outputs, because libraries constrain either none of their scores or all alike. Fit "
            "a model of that output alone, such as one class against the rest."
        )
    return -1 if is_binary and outputs.response_indices[0] == 0 else 1


def _select_ordered_rows(context: Context, column_index: int) -> Ints:
    """Return reference rows with ascending values of a column, which are not special codes."""
    column = context.reference.get_column(column_index)
    if column.kind == "number":
        column = mask_codes(column, find_special_values(context, column_index))
    present = np.flatnonzero(~column.missing_mask & (context.weights > 0))
    row_indices = present[np.unique(column.values[present], return_index=True)[1]]
    return row_indices[select_spaced_indices(len(row_indices), MAX_ORDERED_ROWS)]
