"""Converting rows to bins, and splits to rules on those bins (see `kernels.splits`).

Three kinds of column occur. An *encoded* column is a column of the converted model's input, as
floats. A *bin* column holds the ranks of one of those, or of a combination, among its cuts. A
*code* column holds an encoded column as integers, for use as a part of combinations.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whyso.data.arrays import (
    Array,
    Bools,
    Ints,
    allocate_aligned_zeros,
    compute_start_offsets,
    concatenate_ranges,
)
from whyso.data.table import Table
from whyso.kernels import combinations as kernels
from whyso.kernels.splits import BinnedRows, bin_values
from whyso.kernels.table_entries import MAX_BATCH_ROWS
from whyso.kernels.vectors import FLOAT_LANES, LANES
from whyso.models.adapters.column_lineage import Breakpoints
from whyso.models.inputs import ModelInputs
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import TreeEnsembleSpec, UnsupportedModelError
from whyso.models.trees.engine import Batch
from whyso.runtime.threads import partition_by_cost, run_tasks, split_range

MAX_CUTS = 65_000  # a bin is a uint16, so a column with more cuts gets several bin columns
MAX_BATCH_BINS = 2**26
MAX_CACHED_ROWS = 16  # in a table whose bins are kept while it exists; fits one transform call
BINNING_SECONDS = 5e-9  # for each value


class Binning:
    """The cuts of each column of `spec`, and the rules of its inner nodes, which `splits` lists.

    Attributes:
        split_columns: The bin column of each of `splits`.
        rules: The rule of each of `splits`; negative ones point into `bitsets`.
        spec_columns: The column of `spec` behind each bin column.
        encoded_columns: The columns of `spec` that must be encoded: all that are read, except
            combinations.
        code_columns: The column of `spec` behind each code column.
        combination_columns: The bin column of each of `combinations`.
        uncredited_parts: For each combination, its parts that get no path-dependent value.
    """

    def __init__(self, spec: TreeEnsembleSpec, splits: Ints) -> None:
        self._encode = spec.encode
        is_categorical, codes, code_splits = _list_category_codes(spec, splits)
        numeric = np.flatnonzero(~is_categorical)
        thresholds = spec.threshold[splits[numeric]]
        if np.isnan(thresholds).any():
            raise UnsupportedModelError("one of its thresholds is not a number")

        # Cuts at a listed code and at the code below give it a bin of its own.
        empty_sets = np.setdiff1d(np.flatnonzero(is_categorical), code_splits)
        cut_splits = np.concatenate([numeric, code_splits, code_splits, empty_sets])
        cut_values = np.concatenate([thresholds, codes - 1.0, codes, np.zeros(len(empty_sets))])
        columns, bins = self._store_cuts(spec.column[splits][cut_splits], cut_values)

        missing_left = spec.missing_left[splits]
        self.split_columns = np.zeros(len(splits), np.int64)
        self.split_columns[cut_splits] = columns
        self.rules = np.zeros(len(splits), np.int64)
        self.rules[numeric] = 2 * bins[: len(numeric)] + ~missing_left[numeric]
        code_cuts = slice(len(numeric) + len(codes), len(numeric) + 2 * len(codes))
        if self._has_overflow[columns[code_cuts]].any():
            raise UnsupportedModelError(
                f"it splits on more than {MAX_CUTS // 2:,} levels of one column"
            )
        self.bitsets = self._pack_bitsets(
            is_categorical, code_splits, bins[code_cuts], missing_left
        )
        self._plan_encoding(spec)

    def _store_cuts(self, columns: Ints, values: Array) -> tuple[Ints, Ints]:
        """Store each column's distinct cuts. Return each cut's bin column, and its bin there."""
        distinct, ranks = np.unique(values, return_inverse=True)
        stride = max(len(distinct), 1)
        keys, inverse = np.unique(columns.astype(np.int64) * stride + ranks, return_inverse=True)
        key_columns, cuts = keys // stride, distinct[keys % stride]
        column_ranks = np.arange(len(keys)) - np.searchsorted(key_columns, key_columns)
        offsets = column_ranks % MAX_CUTS
        bin_columns = np.cumsum(offsets == 0) - 1
        self._cut_counts = np.bincount(bin_columns)
        self._cut_starts = compute_start_offsets(
            np.maximum(1 << np.frexp(self._cut_counts)[1], FLOAT_LANES)
        )
        self._cuts = np.full(self._cut_starts[-1], np.inf)
        self._cuts[self._cut_starts[bin_columns] + offsets] = cuts
        self.spec_columns = key_columns[offsets == 0]
        self._has_overflow = np.isin(self.spec_columns, key_columns[column_ranks == MAX_CUTS])
        return bin_columns[inverse], offsets[inverse] + 1

    def _pack_bitsets(
        self, is_categorical: Array, splits: Ints, bins: Ints, missing_left: Array
    ) -> Array:
        """Return the bitsets in which each of `bins` goes left at its split, and set the rules."""
        bin_counts = self.bin_counts[self.split_columns]
        word_counts = -(-bin_counts // 64)
        starts = compute_start_offsets(np.where(is_categorical, word_counts + 1, 0))
        bitsets, headers = np.zeros(starts[-1], np.int64), starts[:-1][is_categorical]
        bitsets[headers] = word_counts[is_categorical]
        bitsets[headers + 1] = missing_left[is_categorical]
        np.bitwise_or.at(bitsets, starts[splits] + 1 + bins // 64, np.left_shift(1, bins % 64))
        self.rules[is_categorical] = ~headers
        return bitsets

    def _plan_encoding(self, spec: TreeEnsembleSpec) -> None:
        """Find the encoded columns and code columns, and build the combinations' hash tables."""
        is_combined = np.isin(self.spec_columns, list(spec.combinations))
        self.combination_columns = np.flatnonzero(is_combined)
        combined = [spec.combinations[column] for column in self.spec_columns[is_combined].tolist()]
        if any(len(combination.parts) > kernels.MAX_PARTS for combination in combined):
            raise UnsupportedModelError(
                f"it combines over {kernels.MAX_PARTS} features in one split"
            )
        self.uncredited_parts = [combination.uncredited for combination in combined]
        parts = np.concatenate([np.zeros(0, np.int64), *(item.parts for item in combined)])
        self.code_columns, part_columns = np.unique(parts, return_inverse=True)
        self.encoded_columns = np.union1d(self.spec_columns[~is_combined], self.code_columns)
        self._bin_sources = np.searchsorted(self.encoded_columns, self.spec_columns)
        self._bin_sources[is_combined] = -1
        self._code_sources = np.searchsorted(self.encoded_columns, self.code_columns)

        records = np.zeros(len(combined), kernels.COMBINATION)
        records["end_part"] = np.cumsum([len(combination.parts) for combination in combined])
        records["first_part"][1:] = records["end_part"][:-1]
        records["bits"] = [(3 * len(combination.keys)).bit_length() for combination in combined]
        bucket_starts = compute_start_offsets(1 << records["bits"])
        records["first_bucket"] = bucket_starts[:-1]
        self.combinations = kernels.Combinations(
            records, np.zeros(len(parts), kernels.PART), np.zeros(bucket_starts[-1], kernels.BUCKET)
        )
        self.combinations.parts["code_column"] = part_columns
        for index, combination in enumerate(combined):
            column = self.combination_columns[index]
            cuts = self._cuts[self._cut_starts[column] : self._cut_starts[column + 1]]
            self.get_parts(index)["multiplier"] = combination.multipliers.astype(np.int64)
            records["default_bin"][index] = 1 + np.searchsorted(cuts, combination.default)
            bins = 1 + np.searchsorted(cuts, combination.values)
            kernels.insert_keys(self.combinations, index, combination.keys.astype(np.int64), bins)

    @property
    def bin_counts(self) -> Ints:
        """The number of bins of each bin column, with the one for missing values."""
        return self._cut_counts + 2

    def list_breakpoints(self) -> list[Breakpoints]:
        """Return the encoder's breakpoints for each bin column; None for a combination."""
        pairs = zip(self.spec_columns.tolist(), self._bin_sources, strict=True)
        return [None if source < 0 else self._encode.list_breakpoints(j) for j, source in pairs]

    def get_parts(self, index: int) -> Array:
        """Return a writable view of the parts of combination `index`."""
        return np.asarray(self.combinations.parts[kernels.get_part_range(self.combinations, index)])

    def allocate_rows(self, row_count: int) -> BinnedRows:
        """Return zeroed bins and codes for `row_count` rows, with the padding that kernels need."""
        # Columns start on cache lines, and an odd number of lines to a column avoids conflicts.
        stride = 32 * (-(-(row_count + LANES) // 32) | 1)
        allocate = np.zeros if row_count <= MAX_CACHED_ROWS else allocate_aligned_zeros
        bins = allocate(max(len(self.spec_columns), 1) * stride, np.uint16).reshape(-1, stride)
        return BinnedRows(bins, np.zeros((len(self.code_columns), stride), np.int64))

    def fill_rows(
        self, out: BinnedRows, row_slice: slice, inputs: Table, is_required: Bools | None
    ) -> None:
        """Bin the model's `inputs` into `row_slice` of `out`.

        If there are no combinations, `is_required` may mark the only encoded columns to bin.
        """
        columns, sources = self.encoded_columns, self._bin_sources
        if is_required is not None:
            columns = columns[is_required]
            sources = np.where(is_required, np.cumsum(is_required) - 1, -1)[sources]
        if not len(columns):
            return
        values = np.ascontiguousarray(self._encode(inputs, columns), np.float64)
        values = values if values.flags.writeable else values.copy()
        bin_values(values, sources, self._cuts, self._cut_starts, out.bins, row_slice.start)
        if len(self.combination_columns):
            out.codes[:, row_slice] = values[self._code_sources]
            self.fill_combinations(out, row_slice)

    def fill_combinations(self, rows: BinnedRows, row_slice: slice) -> None:
        """Compute the combinations' bins from the codes, in `row_slice` of `rows`."""
        start, keys = row_slice.start, np.empty(row_slice.stop - row_slice.start, np.int64)
        columns = self.combination_columns
        kernels.bin_combinations(self.combinations, rows.codes, start, keys, columns, rows.bins)

    def map_encoded_columns(self, labels: Ints) -> tuple[Ints, Ints]:
        """Return the label of each bin column and each code column, given each encoded column's.

        A combination's bin column has no single source, and gets -1.
        """
        bin_labels = labels[self._bin_sources].astype(np.int64)
        bin_labels[self.combination_columns] = -1
        return bin_labels, labels[self._code_sources].astype(np.int64)


def _list_category_codes(spec: TreeEnsembleSpec, splits: Ints) -> tuple[Array, Ints, Ints]:
    """Return the mask of categorical `splits`, all codes that they list, and each code's split."""
    if spec.category_set is None:
        return np.zeros(len(splits), bool), np.zeros(0, np.int64), np.zeros(0, np.int64)
    sets = spec.category_set[splits]
    is_categorical = sets >= 0
    starts = spec.set_starts[sets[is_categorical]].astype(np.int64)
    sizes = spec.set_starts[sets[is_categorical] + 1] - starts
    codes = spec.set_members[np.repeat(starts, sizes) + concatenate_ranges(sizes)]
    return is_categorical, codes, np.repeat(np.flatnonzero(is_categorical), sizes)


class Binner:
    """Converts the user's rows to batches of bins, through any Pipeline steps in `inputs`."""

    def __init__(self, binning: Binning, inputs: ModelInputs) -> None:
        self._binning, self._inputs = binning, inputs
        self._row_size = 1 + len(binning.spec_columns) + 4 * len(binning.code_columns)  # in uint16s
        self.max_batch_rows = max(min(MAX_BATCH_ROWS, MAX_BATCH_BINS // self._row_size), 1)
        # One call predicts and explains the same few rows, and encoding them is a large part of it.
        self._cache = WeakKeyDictionary[Table, Batch]()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=WeakKeyDictionary())

    def bin_rows(self, rows: Table, threads: int, is_required: Bools | None = None) -> Batch:
        """Return `rows` as one batch, which may be shared and must not be modified.

        `is_required` is as in `Binning.fill_rows`.
        """
        if is_required is None and 0 < len(rows) <= MAX_CACHED_ROWS:
            if (batch := self._cache.get(rows)) is None:
                batch = self._cache[rows] = self._bin_few_rows(rows)
            return batch
        binning = self._binning
        binned = binning.allocate_rows(len(rows))
        value_count = self._row_size if is_required is None else int(is_required.sum())

        def fill_part(first_row: int, inputs: Table, part: slice) -> None:
            target = slice(first_row + part.start, first_row + part.stop)
            binning.fill_rows(binned, target, inputs.slice_rows(part), is_required)

        for row_slice in split_range(
            len(rows), self._inputs.compute_batch_size(len(binning.encoded_columns))
        ):
            inputs = self._inputs.transform(rows, row_slice)
            parts = partition_by_cost(len(inputs), BINNING_SECONDS * value_count, threads)
            with self._inputs.name_rejected_column(rows):
                run_tasks(partial(fill_part, row_slice.start, inputs), parts, threads)
        return Batch(binned, len(rows))

    def _bin_few_rows(self, rows: Table) -> Batch:
        row_slice = slice(0, len(rows))
        binned = self._binning.allocate_rows(row_slice.stop)
        inputs = self._inputs.transform(rows, row_slice)
        with self._inputs.name_rejected_column(rows):
            self._binning.fill_rows(binned, row_slice, inputs, None)
        return Batch(binned, row_slice.stop)

    def get_batch(self, rows: Table, context: ReferenceContext) -> Batch:
        """Return `rows` as one batch, from the context's cache if they are its reference."""
        if rows is not context.reference:
            return self.bin_rows(rows, context.threads)
        key = CacheKey("reference bins", depends_on_weights=False)
        return context.get_cached(key, lambda: self.bin_rows(rows, context.threads))

    def iter_batches(
        self, rows: Table, context: ReferenceContext, max_rows: int = MAX_BATCH_ROWS
    ) -> Iterator[tuple[slice, Batch]]:
        """Yield consecutive slices of at most `max_rows` of `rows`, each with its batch."""
        max_rows = min(max_rows, self.max_batch_rows)
        if rows is not context.reference or len(rows) * self._row_size > MAX_BATCH_BINS:
            for row_slice, part in rows.iter_batches(max_rows):
                yield row_slice, self.bin_rows(part, context.threads)
            return
        batch = self.get_batch(rows, context)
        for row_slice in split_range(len(rows), max_rows):
            yield row_slice, batch if max_rows >= len(rows) else self.take_rows(batch, row_slice)

    def take_rows(self, batch: Batch, indices: slice | Ints) -> Batch:
        """Return a copy of some rows of `batch`."""
        row_count = indices.stop - indices.start if isinstance(indices, slice) else len(indices)
        rows = self._binning.allocate_rows(row_count)
        for target, source in zip(rows, batch.rows, strict=True):
            target[:, :row_count] = source[:, indices]
        return Batch(rows, row_count)
