"""Finding the rows, and the user's column, whose values make a model raise an error.

A library's own error names no row, and no column or one that a Pipeline derived. Both are found by
calling the model again, so this works for any library and any kind of invalid value.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from whyso.data.arrays import Ints
from whyso.data.table import Table
from whyso.text.format import get_first_line

Argument = TypeVar("Argument")

SYSTEM_ERRORS = (MemoryError, OSError, CancelledError)  # no row causes these
_is_expected = ContextVar("is_expected", default=False)


class RejectedValueError(ValueError):
    """The model raises an error for a value in one of the user's columns."""


@contextmanager
def expect_rejections() -> Iterator[None]:
    """Skip the search for the column, which takes many calls, where the caller discards errors."""
    token = _is_expected.set(True)
    try:
        yield
    finally:
        _is_expected.reset(token)


def catch_rejection(process: Callable[[Argument], object], argument: Argument) -> Exception | None:
    """Return the error that `process(argument)` raises, if any. `SYSTEM_ERRORS` are not caught."""
    try:
        process(argument)
    except SYSTEM_ERRORS:
        raise
    except Exception as error:  # the model's own code may raise any type
        return error
    return None


def iter_rejected_rows(
    process: Callable[[Ints], object], row_count: int
) -> Iterator[tuple[int, Exception]]:
    """Yield the index and the error of each row that `process` rejects alone, in order.

    `process` takes row indices. The search is a bisection, whose first call has every row.
    """
    pending: list[Ints] = [np.arange(row_count)] if row_count else []
    while pending:
        indices = pending.pop()
        with expect_rejections() if len(indices) > 1 else nullcontext():
            error = catch_rejection(process, indices)
        if error is not None and len(indices) > 1:
            pending += reversed(np.array_split(indices, 2))
        elif error is not None:
            yield int(indices[0]), error


def find_rejected_column(process: Callable[[int], object], column_count: int) -> int | None:
    """Return the index of the first column whose value makes a row rejected, or None.

    `process(j)` takes columns up to `j` from that row, and the others from an accepted row.
    """

    def is_rejected(last_index: int) -> bool:
        return catch_rejection(process, last_index) is not None

    index = bisect_left(range(column_count), True, key=is_rejected)
    return index if index < column_count else None


def locate_rejected_value(
    predict: Callable[[Table], Any], rows: Table, candidates: Table, model_name: str
) -> RejectedValueError | None:
    """Return an error that names the first column of `rows` for which `predict` raises one.

    The search moves the values of a rejected row into one of the `candidates` that is accepted. It
    returns None if there is no such pair, or if the error of `predict` already names the column.
    """
    if _is_expected.get():
        return None
    rejected = iter_rejected_rows(lambda indices: predict(rows.take(indices)), len(rows))
    row = next((rows.take(slice(index, index + 1)) for index, _ in rejected), None)
    single_rows = (candidate for _, candidate in candidates.iter_batches(1))
    accepted = next((one for one in single_rows if catch_rejection(predict, one) is None), None)
    if row is None or accepted is None:
        return None
    columns, first_row = np.arange(len(row.names)), np.zeros(1, np.intp)

    def predict_mixed(last_index: int) -> None:
        keep_mask = (columns <= last_index)[np.newaxis]
        predict(row.combine_rows(first_row, accepted, first_row, keep_mask))

    if (index := find_rejected_column(predict_mixed, len(columns))) is None:
        return None
    error = catch_rejection(predict_mixed, index)
    if error is None or repr(row.names[index]) in str(error):
        return None
    # Reports show some error messages, so this one quotes no value itself.
    value = "a missing value" if row.get_column(index).missing_mask[0] else "a value"
    return RejectedValueError(
        f"`model` ({model_name}) rejects {value} in column {row.names[index]!r}: "
        f"{get_first_line(error).rstrip('.')}. Correct or drop those rows."
    )
