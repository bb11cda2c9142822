"""Each column's special values: declared, detected, or the model's missing-value code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from whyso.data.array_table import SparseTable
from whyso.data.arrays import Bools, Floats
from whyso.data.cells import is_float32_dtype
from whyso.data.code_detection import (
    MIN_POSITIVE_CODE,
    find_candidates,
    find_unseen_sentinels,
    restore_code,
)
from whyso.data.special_values import (
    MISSING_LABEL,
    CodeLabels,
    DeclaredValues,
    format_code,
    locate_codes,
    mask_codes,
)
from whyso.data.table import Column, Table
from whyso.models.context import Context
from whyso.models.model import Model
from whyso.models.reference_context import CacheKey
from whyso.stats.sampling import select_spaced_indices

TREND_ROWS, TREND_POINTS = 32, 12
_PREVIEW_ROWS = 256
MIN_TREND_FRACTION = 0.75  # of the change from the far third of regular values to the near


def find_special_values(
    context: Context, column_index: int, values: Floats | None = None
) -> CodeLabels:
    """Return a column's codes, ascending, with their labels; empty for most columns.

    The result is cached, and is the same for a context on a subsample of the reference.
    `locate_codes` and `mask_codes` in `whyso.data.special_values` apply it to a column.

    Args:
        context: Gives the complete reference, the model and the declared codes.
        column_index: Any column of the reference. Only a numeric one has codes.
        values: A numeric column's values in new rows. This adds sentinels such as −999 that
            the reference lacks. Each is judged against the reference alone.
    """
    detector = get_detector(context)
    codes = detector[column_index]
    unseen = {} if values is None else detector.find_unseen(column_index, values)
    return {**codes, **unseen} if unseen else codes


def find_column_codes(context: Context, column_index: int, rows: Table) -> CodeLabels:
    """Return `find_special_values` for the values that `rows` hold in a column of any kind."""
    column = rows.get_column(column_index)
    if column.kind != "number":
        return {}
    return find_special_values(context, column_index, column.values)


def read_ordinary_values(context: Context, column_index: int) -> Column:
    """Return a column of the context's reference, with NaN in place of its special values."""
    column = context.reference.get_column(column_index)
    if column.kind != "number":
        return column
    return mask_codes(column, find_special_values(context, column_index))


def get_detector(context: Context) -> SpecialValueDetector:
    """Return the context's special values by column index, each detected on first use."""
    declared = context.special_values
    assert isinstance(declared, DeclaredValues)
    key = CacheKey("special values")
    return context.get_cached(key, lambda: SpecialValueDetector(declared, context.model))


class SpecialValueDetector(Mapping[int, CodeLabels]):
    """A lazy mapping from every column index to its codes. It is pickled as a plain dict.

    Results refer to it, because detecting every column's codes at once would cost far more than
    explaining one row of a wide table.
    """

    def __init__(self, declared: DeclaredValues, model: Model) -> None:
        self._declared, self._reference, self._model = declared, declared.reference, model
        self._codes: dict[int, CodeLabels] = {}
        self._regular_values: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self._reference.names)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, column_index: int) -> CodeLabels:
        if column_index not in self._codes:
            self._codes[column_index] = self._collect_codes(column_index)
        return self._codes[column_index]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({index: codes for index, codes in self.items() if codes},)

    def find_unseen(self, column_index: int, values: Floats) -> CodeLabels:
        """Return the sentinels among `values` that lie far outside the regular values."""
        if column_index in self._declared:
            return {}
        if column_index not in self._regular_values:
            column = mask_codes(self._reference.get_column(column_index), self[column_index])
            finite = column.values[np.isfinite(column.values)]
            extremes = [finite.min(), finite.max()] if len(finite) else []
            self._regular_values[column_index] = np.union1d(finite[:_PREVIEW_ROWS], extremes)
        regular_values = self._regular_values[column_index]
        sentinels = np.array(
            find_unseen_sentinels(values, regular_values) if len(regular_values) else []
        )
        is_new = locate_codes(Column(None, "number", sentinels), self[column_index]) < 0
        return {code: format_code(code) for code in sentinels[is_new].tolist()}

    @cached_property
    def _needs_reading(self) -> Bools:
        """Return False for sparse columns that cannot hold a code, since reading one is slow."""
        reference = self._reference
        if not isinstance(reference, SparseTable):
            return np.ones(len(self), bool)
        stored = reference.matrix.data
        indices = reference.matrix.indices[(stored < 0) | (stored >= MIN_POSITIVE_CODE)]
        return np.bincount(indices, minlength=len(self)) > 0

    def _collect_codes(self, column_index: int) -> CodeLabels:
        needs_reading = self._needs_reading[column_index]
        column = self._reference.get_column(column_index) if needs_reading else None
        if column is not None and column.kind != "number":
            return {}
        predictor, codes = self._model.predictor, {}
        missing_code = np.nan if predictor.missing_code is None else predictor.missing_code
        if np.isfinite(missing_code) and column_index in predictor.input_columns:
            codes[float(missing_code)] = MISSING_LABEL
        if column_index in self._declared:
            codes.update(self._declared[column_index])
        elif column is not None:
            detected = self._detect_codes(column_index, mask_codes(column, codes))
            codes.update((code, format_code(code)) for code in detected)
        return dict(sorted(codes.items()))

    def _detect_codes(self, column_index: int, column: Column) -> list[float]:
        is_float32 = is_float32_dtype(self._reference.get_dtype(column_index))
        codes, ambiguous, regular_values = find_candidates(column.values, is_float32)
        for code in ambiguous:
            if not self._is_on_trend(column_index, column, regular_values, code):
                codes.append(code)
        return [restore_code(code, is_float32) for code in codes]

    def _is_on_trend(
        self, column_index: int, column: Column, regular_values: Floats, value: float
    ) -> bool:
        """Return whether the mean raw score at `value` extends the trend of `regular_values`."""
        reference = self._reference
        points = regular_values[select_spaced_indices(len(regular_values), TREND_POINTS)]
        points = np.append(points if value > points[0] else points[::-1], value)
        replacement_indices = np.array([np.argmax(column.values == point) for point in points])
        rows = select_spaced_indices(len(reference), TREND_ROWS)
        shape = len(points) * len(rows), len(reference.names)
        keep_mask = np.broadcast_to(reference.create_keep_mask([column_index]), shape)
        combined_rows = reference.combine_rows(
            np.tile(rows, len(points)), reference, replacement_indices.repeat(len(rows)), keep_mask
        )
        scores = self._model.predict_raw(combined_rows)
        scores = scores.reshape(len(points), len(rows), -1).mean(axis=1)
        third = max((len(points) - 1) // 3, 1)
        far, near = scores[:third].mean(axis=0), scores[-1 - third : -1].mean(axis=0)
        trend, change = near - far, scores[-1] - far
        tolerance = 1e-6 * np.abs(scores).max()
        if np.abs(trend).max() <= tolerance:
            return bool(np.abs(change).max() <= tolerance)
        return bool(change @ trend >= MIN_TREND_FRACTION * (trend @ trend))
