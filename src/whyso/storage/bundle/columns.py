"""Which of the reference's values a bundle holds: only those that can affect a prediction."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import take
from pandas.api.types import is_numeric_dtype

from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.arrays import Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.data.validation import FrameRestorer
from whyso.diagnostics.identifiers import affects_predictions
from whyso.evaluation.entities import get_identifier_detector
from whyso.models.context import Context
from whyso.models.representation import UnsupportedModelError
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list

TESTED_ROW_COUNT = 32
SEARCHED_LEVEL_COUNT = 20
MIN_SEARCHED_LENGTH = 6  # a shorter value occurs in a model file by coincidence
PLACEHOLDER_TEXT = "unused"
# The kinds of constant that replace an ignored input, of which the model gets the first that it
# accepts: 0 or a missing value; 1 or `PLACEHOLDER_TEXT`; and one of the column's own values.
NEUTRAL, ALTERNATIVE, OBSERVED = range(3)


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """Indices of the reference's columns.

    Attributes:
        kept: The model's inputs, any offset, and the other members of their groups.
        placeholders: The kind of constant for each kept column that the model ignores.
        identifiers: The columns that identify a person, an account or a row.
    """

    kept: Ints
    placeholders: Mapping[int, int]
    identifiers: frozenset[int]

    def redact_table(self, table: Table) -> Table:
        """Return the kept columns of rows like the reference's, without row labels."""
        table = _fill_columns(table, self.placeholders, self.identifiers)
        if len(self.kept) < len(table.names):
            table = table.select(self.kept)
        if not isinstance(table, FrameTable):
            return table
        return replace(
            table,
            row_labels=pd.RangeIndex(len(table)),
            restore_container=_prune_restorer(table),
            decimal_steps=tuple(pair for pair in table.decimal_steps if pair[0] in table.names),
        )


def select_columns(context: Context, is_refittable: bool) -> ColumnSelection:
    """Return the columns that a bundle of `context` holds, and those that become constants.

    `is_refittable` keeps the columns that a ColumnTransformer drops, which it needs only to fit.
    """
    model, reference = context.model, context.reference
    offsets = np.array(context.declaration.offset_columns, np.intp)
    features, used = context.features.column_to_feature, model.get_used_columns()
    inputs = np.union1d(model.input_columns, offsets)
    if is_refittable:
        fitted_names = set(model.predictor.adapter.input_names or ())
        inputs = np.union1d(inputs, np.flatnonzero([n in fitted_names for n in reference.names]))
    # A group stays complete, since the text and the code of its reason depend on every member.
    kept = np.flatnonzero(np.isin(features, features[inputs]))
    detector = get_identifier_detector(context)
    identifiers = frozenset(() if reference.is_sparse else detector.find_identifier_indices())
    if model.backend == "black box":
        ignored = [j for j in identifiers if j in used and not affects_predictions(context, j)]
        used = np.setdiff1d(_trace_used_columns(context), np.array(ignored, np.intp))
    unused = np.setdiff1d(kept, np.union1d(used, offsets)).tolist()
    return ColumnSelection(kept, _choose_placeholders(context, unused, identifiers), identifiers)


def require_no_identifiers(context: Context, selection: ColumnSelection, model_file: bytes) -> None:
    """Raise ValueError if the model needs an identifier's values, or `model_file` stores them."""
    reference, identifiers = context.reference, sorted(selection.identifiers)
    needed = [
        j
        for j in identifiers
        if j in selection.kept and selection.placeholders.get(j, OBSERVED) == OBSERVED
    ]
    stored = needed or [j for j in identifiers if _contains_levels(model_file, reference, j)]
    if stored:
        names = format_list([reference.names[j] for j in stored])
        raise ValueError(
            f"The model {'depends on' if needed else 'stores values of'} {names}, which seems to "
            "identify people, accounts or rows, so the bundle would hold such values. Refit the "
            "model without it, or pass `allow_identifiers=True` (--allow-identifiers)."
        )


def _contains_levels(content: bytes, table: Table, index: int) -> bool:
    """Return whether `content` has several of a column's texts, in UTF-8 or NumPy's UTF-32."""
    levels = table.get_column(index).levels
    texts = [v for v in levels if isinstance(v, str) and len(v) >= MIN_SEARCHED_LENGTH]
    sample = texts[:: max(len(texts) // SEARCHED_LEVEL_COUNT, 1)]
    matches = [
        text
        for text in sample
        if any(text.encode(codec, "replace") in content for codec in ("utf-8", "utf-32-le"))
    ]
    return len(matches) > 1


def _trace_used_columns(context: Context) -> Ints:
    """Return the inputs of a black box that its preprocessing steps do not drop."""
    predictor = context.model.predictor
    sample = predictor.select_inputs(context.reference.take(slice(TESTED_ROW_COUNT)))
    with suppress(UnsupportedModelError):
        if (lineages := predictor.adapter.compute_lineage(sample)) is not None:
            inputs = [j for lineage in lineages for j in lineage.columns]
            return np.unique(predictor.input_columns[inputs])
    return predictor.input_columns


def _choose_placeholders(
    context: Context, unused: list[int], identifiers: frozenset[int]
) -> dict[int, int]:
    """Return, for each `unused` column, the first kind of constant that the model accepts."""
    predictor, reference = context.model.predictor, context.reference
    sample = reference.take(select_spaced_indices(len(reference), TESTED_ROW_COUNT))

    def is_accepted(placeholders: Mapping[int, int]) -> bool:
        # Each library and step has its own type of exception for a value that it rejects.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            inputs = predictor.select_inputs(_fill_columns(sample, placeholders, identifiers))
            return bool(np.isfinite(predictor.adapter.predict_response(inputs)).all())
        return False

    if not unused or is_accepted(dict.fromkeys(unused, NEUTRAL)):
        return dict.fromkeys(unused, NEUTRAL)
    return {
        j: next((kind for kind in (NEUTRAL, ALTERNATIVE) if is_accepted({j: kind})), OBSERVED)
        for j in unused
    }


def _fill_columns(
    table: Table, placeholders: Mapping[int, int], identifiers: frozenset[int]
) -> Table:
    """Return `table` with a constant in each column of `placeholders`, in the same dtype."""
    if not placeholders:
        return table
    if isinstance(table, FrameTable):
        arrays = list(table.arrays)
        for j, kind in placeholders.items():
            arrays[j] = _create_constant(arrays[j], kind, keeps_levels=j not in identifiers)
        return replace(table, arrays=tuple(arrays))
    assert isinstance(table, DenseTable)
    if isinstance(table, SparseTable):
        entries = table.matrix.tocoo()
        is_kept = ~np.isin(entries.col, list(placeholders))
        triplets = entries.data[is_kept], (entries.row[is_kept], entries.col[is_kept])
        return replace(table, matrix=type(table.matrix)(triplets, shape=entries.shape))
    matrix = table.matrix.copy()
    for j, kind in placeholders.items():
        matrix[:, j] = _create_constant(matrix[:, j], kind, keeps_levels=False)
    return replace(table, matrix=matrix)


def _create_constant(array: Any, kind: int, keeps_levels: bool) -> Any:
    """Return an array like `array`, with one value of the given `kind` in every row."""
    if kind == OBSERVED:
        return array.take(np.full(len(array), np.argmin(pd.isna(array))))
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        return np.full(len(array), int(kind == ALTERNATIVE), array.dtype)
    constant = take(array, np.full(len(array), -1), allow_fill=True)
    is_category = isinstance(array, pd.Categorical)
    if is_category and not keeps_levels:
        constant = constant.remove_unused_categories()
    if kind == ALTERNATIVE:
        value = (
            1 if is_numeric_dtype(array.categories if is_category else array) else PLACEHOLDER_TEXT
        )
        if is_category and value not in constant.categories:
            constant = constant.add_categories([value])
        constant[:] = value
    return constant


def _prune_restorer(table: FrameTable) -> Any:
    """Return the table's `restore_container`, without other columns' names, labels and metadata."""
    restorer = table.restore_container
    if not isinstance(restorer, FrameRestorer):
        return restorer
    arrays = dict(zip(table.names, table.arrays, strict=True))
    fields = [field.remove_metadata() for field in restorer.arrow_schema if field.name in arrays]
    enums = {
        name: levels
        for name, levels in restorer.enum_categories.items()
        if name in arrays and set(levels) <= set(arrays[name].categories)
    }
    return replace(restorer, arrow_schema=pa.schema(fields), enum_categories=enums)
