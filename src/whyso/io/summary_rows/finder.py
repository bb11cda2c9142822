"""Reducing a stream of rows to the digest in which `search` looks for totals."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Bools, Floats
from whyso.io.arrow_arrays import is_numeric, is_text, match_regex, to_mask, trim_text
from whyso.io.columns import NA_MARKERS
from whyso.io.columns.numbers import NumberCandidates, parse_plain_numbers
from whyso.io.source import RowBatch, concatenate_batches
from whyso.io.summary_rows.search import RowDigest, find_summary_rows

MAX_NUMBER_COLUMNS = 8
MAX_STREAMED_COLUMNS = 4  # of a long file, where each costs time and gives more evidence
MAX_CANDIDATE_COLUMNS = 24
MAX_LABEL_COLUMNS = 4
END_ROW_COUNT = 4096  # at each end of the file, every row is tested
SAMPLE_ROW_COUNT = 256

_NULL_VALUES = pa.array(["", *NA_MARKERS])


class SummaryRowFinder:
    """Takes a file's chunks in order, and then returns the rows that summarize the others.

    Between the file's ends it keeps, of each chunk, the rows that are largest or nearest to the
    mean so far. With `keeps_all_rows`, it keeps the numbers of every row.
    """

    def __init__(self, default_mark: str, keeps_all_rows: bool = False) -> None:
        self._default_mark, self._keeps_all_rows = default_mark, keeps_all_rows
        self._marks: dict[str, str] = {}  # the decimal mark of each numeric column
        self._label_names: list[str] = []
        self._pending: list[RowBatch] = []
        self._sums: list[Floats] = []
        self._counts: list[Floats] = []
        self._row_numbers: list[np.ndarray] = []
        self._labels: list[RowBatch] = []
        self._totals: Floats | None = None  # each column's sum and count so far

    def add_chunk(self, chunk: RowBatch) -> None:
        self._pending.append(chunk)
        if sum(map(len, self._pending)) > 4 * END_ROW_COUNT:
            batch = concatenate_batches(self._pending)
            self._pending = [batch[-END_ROW_COUNT:]]
            self._reduce_rows(batch[:-END_ROW_COUNT], self._keeps_all_rows, MAX_STREAMED_COLUMNS)

    def find_rows(self) -> tuple[list[int], bool]:
        """Return the summary rows' numbers, and whether there are subtotals among them."""
        if any(map(len, self._pending)):
            self._reduce_rows(concatenate_batches(self._pending), True, MAX_NUMBER_COLUMNS)
        if not self._sums:
            return [], False
        sums, counts = np.concatenate(self._sums), np.concatenate(self._counts)
        row_numbers = np.concatenate(self._row_numbers)
        label_flags = np.zeros((2, len(sums)), bool)
        label_flags[:, row_numbers > 0] = _classify_labels(concatenate_batches(self._labels))
        return find_summary_rows(RowDigest(sums, counts, row_numbers, *label_flags))

    def _select_columns(self, sample: RowBatch, column_count: int) -> None:
        """Select the numeric columns with the largest values, which are most often totalled."""
        magnitudes: dict[str, float] = {}
        marks: dict[str, str | None] = {}
        for name in sample.table.column_names:
            if len(marks) == MAX_CANDIDATE_COLUMNS:
                break
            column = sample.get_column(name)
            if is_text(column):
                text = trim_text(column, _NULL_VALUES)
                # Most values of a text column have no digit, which is quick to test.
                has_digits = 2 * match_regex(text, r"\d").sum() > len(text.drop_null())
                parsed = NumberCandidates(text) if has_digits else None
                if parsed is None or 2 * parsed.is_number.sum() <= parsed.is_present.sum():
                    self._label_names += [name] * bool(len(text.drop_null()))
                    continue
            elif not is_numeric(column):
                continue
            values = _parse_numbers(column, ".")
            if _is_informative(values := values[np.isfinite(values)]):
                magnitudes[name] = float(np.abs(values).mean())
                marks[name] = parsed.infer_decimal_mark() if is_text(column) and parsed else None
        selected = sorted(marks, key=lambda name: -magnitudes[name])[:column_count]
        inferred_marks = set(filter(None, marks.values()))
        file_mark = inferred_marks.pop() if len(inferred_marks) == 1 else self._default_mark
        self._marks = {name: marks[name] or file_mark for name in selected}
        del self._label_names[MAX_LABEL_COLUMNS:]

    def _reduce_rows(self, batch: RowBatch, keeps_all_rows: bool, column_count: int) -> None:
        """Add `batch` to the digest, with one entry for each run of rows that are not kept."""
        is_first = self._totals is None
        if self._totals is None:
            self._select_columns(batch[:SAMPLE_ROW_COUNT], column_count)
            self._totals = np.zeros((2, len(self._marks)))
        if not self._marks:
            return
        values = np.array([_parse_numbers(batch.get_column(n), m) for n, m in self._marks.items()])
        is_present = np.abs(values) < 1e100
        values[~is_present] = 0
        self._totals += values.sum(axis=1), is_present.sum(axis=1)
        is_kept = np.full(len(batch), keeps_all_rows)
        if not keeps_all_rows:
            is_kept[: END_ROW_COUNT * is_first] = True
            means = self._totals[0] / np.maximum(self._totals[1], 1)
            is_kept[_select_candidates(values, is_present, means)] = True
        starts = np.flatnonzero(is_kept | np.append(True, is_kept[:-1]))
        self._sums.append(np.add.reduceat(values, starts, axis=1).T)
        self._counts.append(np.add.reduceat(is_present, starts, axis=1, dtype=float).T)
        self._row_numbers.append(np.where(is_kept[starts], batch.row_numbers[starts], 0))
        mask = pa.array(is_kept)
        labels = [batch.get_column(n).filter(mask).cast(pa.string()) for n in self._label_names]
        label_table = pa.table(labels, self._label_names)
        self._labels.append(RowBatch(label_table, batch.row_numbers[is_kept]))


def _select_candidates(values: Floats, is_present: Bools, means: Floats) -> list[int]:
    """Return the indices of each column's extremes, and of the rows nearest to `means`."""
    distances = np.abs(values - means[:, None])
    scales = np.median(distances[:, :SAMPLE_ROW_COUNT], axis=1, keepdims=True) + 1e-300
    # Clipped, so that a column by which the file is sorted cannot hide the others.
    distances = np.where(is_present, np.minimum(distances, scales / 4) / scales, 0.05).sum(axis=0)
    return [*values.argmax(axis=1), *values.argmin(axis=1), *np.argpartition(distances, 4)[:4]]


def _is_informative(values: Floats) -> bool:
    """Return False for a column that is empty, all zeros, or a counter of the rows."""
    steps = np.diff(values)
    is_counter = len(steps) > 3 and np.mean(steps == 1) >= 0.75
    return bool(values.any() and not is_counter)


def _parse_numbers(column: pa.Array, mark: str) -> Floats:
    """Return a column as floats, with NaN for each value that is not a number."""
    if not is_text(column):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if mark == "." and (values := parse_plain_numbers(column)) is not None:
        return values
    text = trim_text(column, _NULL_VALUES)
    if mark == "," and not to_mask(pc.match_substring(text, ".")).any():
        values = parse_plain_numbers(pc.replace_substring(text, ",", "."))
    else:
        values = parse_plain_numbers(text) if mark == "." else None
    if values is not None:
        return values
    by_mark = NumberCandidates(text).by_mark
    return np.where(np.isnan(by_mark[mark]), np.fmax(*by_mark.values()), by_mark[mark])


def _classify_labels(batch: RowBatch) -> tuple[Bools, Bools]:
    """Return which rows have a blank or rare label, and which have only recurring labels."""
    is_unusual, is_recurring = np.zeros((2, len(batch)), bool)
    for name in batch.table.column_names:
        encoded = trim_text(batch.get_column(name), _NULL_VALUES).fill_null("").dictionary_encode()
        codes = encoded.indices.to_numpy()
        is_blank = to_mask(pc.equal(encoded.dictionary, ""))[codes]
        is_rare = np.bincount(codes)[codes] <= 1 + is_blank
        is_unusual |= is_blank & (is_blank.mean() < 0.35)
        if is_rare.mean() < 0.35:
            is_unusual |= is_rare
            is_recurring |= ~is_blank
    return is_unusual, is_recurring & ~is_unusual
