"""Finding the values in new rows for which the model raises an error."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.context import Context
from whyso.models.rejections import SYSTEM_ERRORS, expect_rejections, iter_rejected_rows
from whyso.text.format import get_first_line

Value = TypeVar("Value")

MAX_REFUSED_VALUES = 500  # distinct ones in a column; each costs a few model calls to find


class RefusalFinder:
    """Finds refused values by placing each in a reference row, which the model accepts.

    Several threads may share it.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._refused_hashes: dict[int, Array] = {}  # by column index
        self._lock = threading.Lock()

    def call_on_accepted(
        self, function: Callable[[Table], Value], rows: Table
    ) -> tuple[Value | None, Table, dict[int, Bools]]:
        """Return `function` of the rows that the model accepts, those rows, and masks of the rest.

        There is a mask for each column with refused values. The value is None if no row is left.
        Raises ValueError if the model fails for a reason other than some columns' values.
        """
        masks, accepted, error = self._mask_known(rows), rows, None
        for is_retry in False, True:
            if masks:
                accepted = self._drop_rows(rows, np.any(list(masks.values()), axis=0))
            try:
                return function(accepted) if len(accepted) else None, accepted, masks
            except SYSTEM_ERRORS:
                raise
            except Exception as raised:  # a user's model can raise any type
                error = raised
                if not is_retry:
                    with self._lock:
                        self._search_columns(accepted, raised)
                    masks = self._mask_known(rows)
        assert error is not None
        raise ValueError(
            "The model fails on `rows`, though on no single value in them, so the cause may be a "
            f"combination of values. Its error was: {get_first_line(error)}"
        ) from error

    def _mask_known(self, rows: Table) -> dict[int, Bools]:
        with self._lock:
            items = sorted(self._refused_hashes.items())
        masks = {j: np.isin(rows.hash_values([j])[0], hashes) for j, hashes in items}
        return {j: mask for j, mask in masks.items() if mask.any()}

    def _search_columns(self, rows: Table, error: Exception) -> None:
        """Record each refused value in `rows`. Only one that the reference lacks can be."""
        reference = self._context.reference
        inputs = self._context.model.input_columns.tolist()
        for index in dict.fromkeys([*inputs, *self._context.declaration.offset_columns]):
            hashes, first_rows = np.unique(rows.hash_values([index])[0], return_index=True)
            is_new = ~np.isin(hashes, reference.hash_values([index])[0])
            known = self._refused_hashes.get(index, hashes[:0])
            is_new &= ~np.isin(hashes, known)
            predict = partial(self._predict_values, rows, index, first_rows[is_new])
            rejected = iter_rejected_rows(predict, int(is_new.sum()))
            with expect_rejections():
                indices = [k for k, _ in islice(rejected, MAX_REFUSED_VALUES + 1 - len(known))]
            if len(known) + len(indices) > MAX_REFUSED_VALUES:
                raise ValueError(
                    f"The model refuses over {MAX_REFUSED_VALUES} distinct values of the column "
                    f"{reference.names[index]!r} in `rows`. Correct that column. The model's "
                    f"error was: {get_first_line(error)}"
                ) from error
            if indices:
                self._refused_hashes[index] = np.append(known, hashes[is_new][indices])

    def _predict_values(
        self, rows: Table, column_index: int, candidates: Ints, subset: Ints
    ) -> None:
        """Predict a reference row with the column's value in each row of `candidates[subset]`."""
        reference, row_indices = self._context.reference, candidates[subset]
        shape = len(subset), len(reference.names)
        keep_mask = np.broadcast_to(reference.create_keep_mask([column_index]), shape)
        combined = reference.combine_rows(np.zeros_like(subset), rows, row_indices, keep_mask)
        self._context.model.predict_raw(self._drop_unused_levels(combined))

    def _drop_rows(self, rows: Table, is_refused: Any) -> Table:
        return self._drop_unused_levels(rows.take(np.flatnonzero(~is_refused)))

    def _drop_unused_levels(self, rows: Table) -> Table:
        """Return `rows` without unseen categories that no row has, which a model may refuse too."""
        if not isinstance(rows, FrameTable) or not len(rows):
            return rows
        arrays = tuple(
            array.remove_unused_categories() if isinstance(array, pd.Categorical) else array
            for array in rows.arrays
        )
        return self._context.reference.align_table(replace(rows, arrays=arrays), "rows")
