"""Splitting delimited text into records, with recovery after a malformed one.

Arrow's reader cannot resume after a quote that is not closed. This slower reader has the same
quoting rules: a quote opens only at the start of a cell, and two quotes inside stand for one.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Bools
from whyso.io.arrow_arrays import to_mask

MAX_RECORD_LENGTH = 2**21


class Record(NamedTuple):
    text: str  # with its line end
    cell_count: int | None  # None if a quote is not closed; `text` is then one line


def find_cells_with_rows(cells: pa.Array, separator: str, width: int) -> Bools:
    """Return a mask of the cells that have exactly one row's separators per line break."""
    break_counts = pc.count_substring(cells, "\n").to_numpy()
    counts = pc.count_substring(cells, separator).to_numpy()
    reaches_end = to_mask(pc.ends_with(cells, "\n"))
    is_match = counts == (break_counts - reaches_end) * (width - 1)
    return np.asarray(is_match & (counts >= np.where(reaches_end, 1, 3)))  # not a short address


class RecordReader:
    """Reads the records of a table that has `width` columns."""

    def __init__(self, separator: str, width: int, has_padded_quotes: bool) -> None:
        self._separator, self._width = separator, width
        boundary, padding = re.escape(separator), " *" * has_padded_quotes
        # The groups are a cell's quoted text, its closing quote, and any text after that.
        self._quoted_cell = re.compile(
            rf'(?:^|(?<={boundary})){padding}"((?:[^"]++|"")*+)("?)([^{boundary}\r\n]*)'
        )

    def iterate_records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Yield the records. After a quote that is not closed, the next line starts one."""
        remaining, returned = iter(lines), deque[str]()

        def read_line() -> str:
            return returned.popleft() if returned else next(remaining, "")

        while line := read_line():
            parts, length, cell_count = [line], len(line), self._count_cells(line)
            is_open = cell_count is None
            while is_open and length <= MAX_RECORD_LENGTH and (following := read_line()):
                parts.append(following)
                length += len(following)
                is_open = '"' not in following or self._count_cells(f'"{following}') is None
            if len(parts) == 1:
                yield Record(line, cell_count)
            elif is_open or self._includes_other_rows(parts):
                returned.extendleft(reversed(parts[1:]))
                yield Record(line, None)
            else:
                yield Record(text := "".join(parts), self._count_cells(text))

    def _count_cells(self, text: str) -> int | None:
        """Return the number of cells, or None if the last one's quote is open."""
        count = text.count(self._separator) + 1
        if '"' not in text:
            return count
        cells = self._quoted_cell.findall(text)
        if cells and not cells[-1][1]:
            return None
        return count - sum(content.count(self._separator) for content, _, _ in cells)

    def _includes_other_rows(self, lines: Sequence[str]) -> bool:
        """Return whether a quote in another row is what closes a record of several `lines`."""
        text = "".join(lines)
        cells = [c for c in self._quoted_cell.findall(text) if "\n" in c[0] or "\r" in c[0]]
        contents = pa.array([content.encode(errors="replace") for content, _, _ in cells], "string")
        if find_cells_with_rows(contents, self._separator, self._width).any():
            return True
        return self._count_cells(text) != self._width and (
            any(trailing.strip() for _, _, trailing in cells)
            or self._width in map(self._count_cells, lines[1:-1])
        )
