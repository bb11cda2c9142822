"""Numeric tables that are stored as one dense or sparse matrix."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.casting import find_lossless_dtype
from whyso.data.frame_table import locate_columns
from whyso.data.table import Column, Table, hash_numbers

# Stands for an implicit entry in hashes, since that differs from a stored zero.
_IMPLICIT_SENTINEL = np.finfo(float).smallest_subnormal


@dataclass(frozen=True, eq=False)
class DenseTable(Table):
    """A two-dimensional NumPy array."""

    names: tuple[Hashable, ...]
    matrix: Any

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def has_names(self) -> bool:
        return False

    def to_native(self) -> Any:
        return self.matrix.copy()  # a model may write to its input

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.matrix, columns=list(self.names), copy=True)

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.names, self.matrix[rows])

    def select(self, columns: Sequence[int] | Ints) -> Self:
        names = tuple(self.names[j] for j in columns)
        return type(self)(names, self.matrix[:, columns])

    def copy(self) -> Self:
        return replace(self, matrix=self.matrix.copy())

    def get_dtype(self, index: int) -> Any:
        return self.matrix.dtype

    def get_column(self, index: int) -> Column:
        return Column(self.names[index], "number", self.matrix[:, index].astype(np.float64))

    def to_numbers(self, columns: Sequence[int] | Ints, implicit_value: float = 0.0) -> Floats:
        return np.ascontiguousarray(self.matrix.T[np.asarray(columns, np.intp)], dtype=np.float64)

    def with_column(self, index: int, column: Column) -> Self:
        dtype = find_lossless_dtype(self.matrix.dtype, column.values)
        values = column.values.astype(np.float64 if dtype is None else dtype)
        return replace(self, matrix=self._replace_values(index, values))

    def _replace_values(self, index: int, values: Array) -> Any:
        matrix = self.matrix.astype(values.dtype)
        matrix[:, index] = values
        return matrix

    def _hash_column(self, index: int) -> Array:
        return hash_numbers(self.to_numbers([index], _IMPLICIT_SENTINEL)[0])

    def find_first_missing_rows(self) -> Ints:
        columns = np.flatnonzero(np.isnan(self.matrix.min(axis=0)))
        return np.array([np.isnan(self.matrix[:, j]).argmax() for j in columns], np.intp)

    def align_table(self, other: Table, argument: str) -> Self:
        if other.has_names and set(self.names) & set(other.names):
            other = other.select(locate_columns(self.names, other.names, argument, "`data` has"))
        self.require_same_width(other, argument)
        columns = range(len(self.names))
        matrix = other.matrix if isinstance(other, DenseTable) else other.to_numbers(columns).T
        return type(self)(self.names, self._convert_matrix(matrix))

    def _convert_matrix(self, matrix: Any) -> Any:
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def combine_rows(
        self, rows: Ints, replacement: Self, replacement_rows: Ints, keep_mask: Bools
    ) -> Self:
        dtype = np.result_type(self.matrix, replacement.matrix)
        matrix = self.matrix.take(rows, axis=0).astype(dtype, copy=False)
        if keep_mask.strides[0] == 0 and len(keep_mask):  # one mask, broadcast to all rows
            matrix[:, ~keep_mask[0]] = replacement.matrix[np.ix_(replacement_rows, ~keep_mask[0])]
        else:
            matrix = np.where(keep_mask, matrix, replacement.matrix.take(replacement_rows, axis=0))
        return replace(self, matrix=matrix)


class SparseTable(DenseTable):
    """A CSR matrix. Implicit entries stay implicit, because XGBoost reads them as missing."""

    is_sparse = True

    def find_first_missing_rows(self) -> Ints:
        entries = np.flatnonzero(np.isnan(self.matrix.data))
        _, first_indices = np.unique(self.matrix.indices[entries], return_index=True)
        return np.searchsorted(self.matrix.indptr, entries[first_indices], side="right") - 1

    def get_column(self, index: int) -> Column:
        return Column(self.names[index], "number", self.to_numbers([index])[0])

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.matrix.toarray(), columns=list(self.names))

    def to_numbers(self, columns: Sequence[int] | Ints, implicit_value: float = 0.0) -> Floats:
        entries = self.matrix[:, np.asarray(columns, np.intp)].tocoo()
        values = np.full((len(columns), len(self)), implicit_value)
        values[entries.col, entries.row] = entries.data
        return values

    def _replace_values(self, index: int, values: Array) -> Any:
        column = sparse.csr_array(values[:, None])
        blocks = self.matrix[:, :index], column, self.matrix[:, index + 1 :]
        return self._convert_matrix(sparse.hstack(blocks, "csr", values.dtype))

    def _convert_matrix(self, matrix: Any) -> Any:
        return type(self.matrix)(matrix)

    def combine_rows(
        self, rows: Ints, replacement: Self, replacement_rows: Ints, keep_mask: Bools
    ) -> Self:
        old, new = self.matrix[rows].tocoo(), replacement.matrix[replacement_rows].tocoo()
        is_kept, is_inserted = keep_mask[old.row, old.col], ~keep_mask[new.row, new.col]
        data, row, column = (
            np.concatenate([getattr(old, field)[is_kept], getattr(new, field)[is_inserted]])
            for field in ("data", "row", "col")
        )
        return replace(self, matrix=type(self.matrix)((data, (row, column)), shape=old.shape))
