"""Locating the table in a sheet or text file, among titles, empty rows, totals and footnotes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow.compute as pc

from whyso.data.arrays import Bools
from whyso.io.arrow_arrays import is_text, to_mask
from whyso.io.names import casefold_name, normalize_text
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch
from whyso.text.format import format_list

TextRows: TypeAlias = Sequence[Sequence[str]]

HEAD_ROW_COUNT = 200  # searched for the header
MAX_FOOTNOTES = 5
UNNAMED_PREFIX = "Unnamed: "  # pandas' prefix for a column without a name, so a model may know it

_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_COUNTER_OR_YEAR = re.compile(r"\d{1,4}")
_TOTAL = re.compile(r"((grand )?totals?|sum|(gesamt)?(summe|ergebnis)|(ins)?gesamt):?")
_FOOTNOTE = re.compile(r"(sources?|(foot)?notes?|quellen?|hinweise?|anmerkung(en)?) ?:")


def find_modal_width(rows: TextRows) -> tuple[int, int]:
    """Return the most common number of cells in a nonempty row, and how many rows have it."""
    counts = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_header(head: TextRows, path: Path, options: ReadOptions) -> tuple[tuple[str, ...], int]:
    """Return the column names and the index of the first data row, given a file's first rows."""
    head = [[normalize_text(cell) for cell in row] for row in head]
    has_header = not options.columns if options.header is None else options.header
    start = _find_table_start(head, options.skip_rows, has_header)
    if start is None:
        raise ValueError(f"{path} holds no table. Check that it was exported in full.")
    first_row = head[start]
    if titles := [next(filter(None, row)) for row in head[:start] if any(row)]:
        options.on_warning(
            f"{path}: the table starts on row {start + 1}, below {format_list(titles, 2)}."
        )
    names = [name or f"{UNNAMED_PREFIX}{j}" for j, name in enumerate(first_row)]
    common_names = set(map(casefold_name, first_row)) & set(map(casefold_name, options.columns))
    if options.header is None and 2 * len(common_names) > len(first_row):
        has_header = True  # `columns` repeats this file's header
    elif options.columns:
        if len(options.columns) != len(first_row):
            raise ValueError(
                f"{path}, row {start + 1} has {len(first_row)} cells, but --columns gives "
                f"{len(options.columns)} names. Name every column, or pass --skip-rows."
            )
        names = list(options.columns)
    elif not has_header:
        names = [f"x{j}" for j in range(len(first_row))]
    elif options.header is None and (value := _find_data_value(first_row, head[start + 1 :])):
        raise ValueError(
            f"{path}, row {start + 1} holds {value!r}, so it looks like data and not a header. "
            "Name the columns with --columns A,B,…, pass --header if it is one, or pass "
            "--skip-rows if it is a title."
        )
    require_unique_names(names, path)
    return tuple(names), start + has_header


def require_unique_names(names: Iterable[str], path: Path) -> None:
    if duplicates := [name for name, occurrences in Counter(names).items() if occurrences > 1]:
        raise ValueError(
            f"{path} has several columns called {format_list(duplicates)}. Rename them, or pass "
            "--skip-rows if the header is further down."
        )


def _find_table_start(head: TextRows, skip_rows: int | None, has_header: bool) -> int | None:
    """Return the index of the first row that is neither empty nor a title, or None."""
    nonempty = [k for k, row in enumerate(head) if any(row) and k >= (skip_rows or 0)]
    if skip_rows is not None or not nonempty:
        return next(iter(nonempty), None)
    width, _ = find_modal_width(head)
    used_count = len({j for row in head if len(row) == width for j, cell in enumerate(row) if cell})

    def is_title(row: Sequence[str]) -> bool:
        if not has_header:  # a row of data may be nearly empty, but it has its separators
            return len(row) == 1 < width
        lacks_only_index_name = len(row) == width and all(row[1:])
        is_sparse = 2 * sum(map(bool, row)) <= used_count and not lacks_only_index_name
        return is_sparse or len(row) < width - 1  # R's header is one cell short

    return next((k for k in nonempty if not is_title(head[k])), nonempty[0])


def _find_data_value(header: Sequence[str], rows: TextRows) -> str | None:
    """Return a cell that makes `header` look like data: a number, or one that recurs in `rows`."""
    numbers = [cell for cell in header if _NUMBER.fullmatch(cell)]
    is_series = all(map(_COUNTER_OR_YEAR.fullmatch, numbers)) and len(numbers) > 1
    if numbers and not (is_series and set(np.diff(list(map(int, numbers)))) == {1}):
        return numbers[0]
    rows = [row for row in rows if len(row) == len(header) and row != header]
    recurring = [cell for j, cell in enumerate(header) if cell and any(r[j] == cell for r in rows)]
    return recurring[0] if 2 * len(recurring) > len(header) else None


def filter_data_rows(
    chunks: Iterable[RowBatch], path: Path, options: ReadOptions
) -> Iterator[RowBatch]:
    """Yield the chunks without empty rows, footnotes, or a last row that is labelled as a total."""
    last: RowBatch | None = None
    first_number = row_count = 0
    for chunk in chunks:
        chunk = chunk.filter_rows(~find_empty_rows(chunk))
        if len(chunk):
            first_number, row_count = first_number or chunk.row_numbers[0], row_count + len(chunk)
            if last is not None:
                yield last
            last = chunk
    if last is None:
        return
    if empty_count := last.row_numbers[-1] + 1 - first_number - row_count:
        options.on_warning(f"{path}: empty rows are skipped ({empty_count:,} among the data).")
    if (end := _find_footnotes(last)) is not None:
        options.on_warning(f"{path}: the footnotes from row {last.row_numbers[end]:,} are skipped.")
        last = last[:end]
    label = None if options.totals == "keep" else _find_total_label(last[-1:])
    if label and options.totals is None:
        raise ValueError(
            f"{path}, row {last.row_numbers[-1]:,} holds {label!r}, so it looks like a row of "
            "totals. Pass --totals drop or --totals keep."
        )
    yield last[:-1] if label else last


def find_empty_rows(batch: RowBatch) -> Bools:
    is_empty = np.ones(len(batch), bool)
    for column in map(batch.get_column, batch.table.column_names):
        is_blank = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text(column) else None
        is_empty &= to_mask(column.is_null() if is_blank is None else is_blank)
        if not is_empty.any():
            break
    return is_empty


def _find_footnotes(last_chunk: RowBatch) -> int | None:
    """Return the index of the first footnote, or None.

    Footnotes follow an empty row and fill only their first cell. A row of data can do both, so
    the first one must also start with a keyword such as "Source:".
    """
    start, row_numbers = None, last_chunk.row_numbers
    for k in range(len(last_chunk) - 1, max(len(last_chunk) - 1 - MAX_FOOTNOTES, 0), -1):
        row = last_chunk.table[k : k + 1].to_pylist()[0].values()
        first, *others = ("" if value is None else str(value).strip() for value in row)
        if len(others) < 2 or any(others):
            break
        if row_numbers[k] > row_numbers[k - 1] + 1 and _FOOTNOTE.match(casefold_name(first)):
            start = k
    return start


def _find_total_label(row: RowBatch) -> str | None:
    """Return the row's first non-numeric string, if that is a word such as "Total"."""
    texts = (value for value in row.table.to_pylist()[0].values() if isinstance(value, str))
    label = next((text for text in texts if text.strip() and not _NUMBER.fullmatch(text)), "")
    return label if _TOTAL.fullmatch(casefold_name(label)) else None
