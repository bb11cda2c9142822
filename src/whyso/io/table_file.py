"""A table file of any format, read in full, in batches or as a random sample."""

from __future__ import annotations

import os
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.io.arrow_arrays import is_text
from whyso.io.formats import open_source
from whyso.io.names import NameMatcher
from whyso.io.read_options import STANDARD_INPUT, ReadOptions
from whyso.io.source import RowBatch, concatenate_batches
from whyso.io.summary_rows.finder import SummaryRowFinder
from whyso.text.format import format_list, join_words, suggest_name

HEAD_VALUE_COUNT = 2**19  # the format of a streamed file is inferred from this many values


class TableFile:
    """Yields a file's unparsed data rows, and resolves column names to the file's spelling.

    With `keeps_invalid_rows`, the rows of `source.find_invalid_rows` are no error. The caller must
    remove them from the batches.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: ReadOptions | None = None,
        keeps_invalid_rows: bool = False,
    ) -> None:
        self.keeps_invalid_rows = keeps_invalid_rows
        self._given_path, options = Path(path).expanduser(), options or ReadOptions()
        self.options = replace(options, on_warning=cache(options.on_warning))  # once per message
        self.source = open_source(self._given_path, self.options, keeps_invalid_rows)
        self.path = self.source.path
        self.currencies: dict[str, str] = {}  # of the parsed columns that have one
        self._summary_rows: dict[tuple[str, ...], list[int]] = {}  # by the columns that were read
        self._matcher = NameMatcher(self.source.column_names)
        dropped = set(map(self.find_column, options.drop))
        self.column_names = tuple(name for name in self.source.column_names if name not in dropped)

    def is_read_from(self, path: str | os.PathLike[str]) -> bool:
        """Return whether `path` names this file, or both are standard input."""
        other = Path(path).expanduser()
        if STANDARD_INPUT in (other, self._given_path):
            return other == self._given_path
        return other.samefile(self._given_path)

    def create_silent_view(self) -> TableFile:
        """Return a view for trial parsing, which reports no warning and records no currency."""
        view = copy(self)
        view.options, view.currencies = replace(self.options, on_warning=lambda _: None), {}
        return view

    def read_ids(self, batch: RowBatch, name: str) -> pa.Array:
        """Return a column to copy to the output: text as the file shows it, or its stored type."""
        column = batch.get_column(name)
        if (displayed := self.source.read_displayed_text(batch, name)) is not None:
            column = pc.if_else(column.is_valid(), displayed, None)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        is_padded = is_text(column) and not self.source.is_typed
        return pc.utf8_trim_whitespace(column) if is_padded else column

    def find_column(self, name: Hashable) -> str | None:
        """Return the file's spelling of a column's name, or None if it has no such column."""
        return self._matcher.find_name(name)

    def require_column(self, name: Hashable, option: str) -> str:
        """Return the file's spelling of the column that `option` names, or raise ValueError."""
        if (file_name := self.find_column(name)) is None:
            hint = suggest_name(name, self.column_names)
            raise ValueError(f"{self.path} has no column {name!r} for {option}. {hint}")
        return file_name

    def validate_options(self, *other_files: TableFile) -> None:
        """Raise ValueError if an option names a column that none of the files has."""
        for field in "drop", "text", "categories":
            for name in getattr(self.options, field):
                if not any(file.find_column(name) for file in other_files):
                    self.require_column(name, f"--{field}")

    def get_listed_levels(self, file_name: str) -> tuple[Hashable, ...] | None:
        """Return the column's labels from `options.categories`, or None if it is not listed."""
        for name, levels in self.options.categories.items():
            if self.find_column(name) == file_name:
                return tuple(levels)
        return None

    def match_columns(self, names: Iterable[Hashable], purpose: str) -> dict[Hashable, str]:
        """Return the file's spelling of each name. `purpose` completes the error message."""
        matches = {name: self.find_column(name) for name in names}
        taken = {None} | {match for name, match in matches.items() if match == name}
        if absent := [name for name, match in matches.items() if match != name and match in taken]:
            raise ValueError(
                f"{self.path} lacks the columns {format_list(absent)}, which {purpose}. It has "
                f"{format_list(self.column_names, 4)}. Add or rename them, or see --columns and "
                "--skip-rows."
            )
        if dropped := [match for match in matches.values() if match not in self.column_names]:
            raise ValueError(
                f"--drop names {format_list(dropped)}, which {purpose}. Do not drop it."
            )
        return matches  # type: ignore[return-value]

    def iterate_batches(self, names: Sequence[str], batch_size: int) -> Generator[RowBatch]:
        """Yield the columns `names`, with `batch_size` rows in every batch but the last."""
        pending: list[RowBatch] = []
        pending_count, is_empty = 0, True
        with closing(self._iterate_data_rows(names)) as chunks:
            for chunk in chunks:
                pending.append(chunk.select_columns(names))
                if not self.keeps_invalid_rows:
                    self._require_valid_rows(pending[-1])
                is_empty = is_empty and not len(chunk)
                pending_count += len(chunk)
                while pending_count >= batch_size:
                    rows = concatenate_batches(pending)
                    yield rows[:batch_size]
                    pending, pending_count = [rows[batch_size:]], pending_count - batch_size
        if is_empty:
            raise ValueError(f"{self.path} has no rows. Check that it was exported in full.")
        if pending_count:
            yield concatenate_batches(pending)

    def read_all(self, names: Sequence[str]) -> RowBatch:
        return concatenate_batches(list(self.iterate_batches(names, 2**62)))

    def read_head(self, names: Sequence[str]) -> RowBatch:
        """Return the first valid rows, from which the format of each column is inferred."""
        row_count = max(HEAD_VALUE_COUNT // len(names), 1000)
        with closing(self.iterate_batches(names, row_count)) as batches:
            head = next(batches)
        if len(invalid := self.source.find_invalid_rows(head)) == len(head):
            self._require_valid_rows(head)  # the fault is the file's, such as a wrong separator
        return head.drop_rows(invalid)

    def sample_rows(self, names: Sequence[str], max_rows: int, seed: int) -> tuple[RowBatch, int]:
        """Return a uniform sample of up to `max_rows` rows, and the file's row count.

        This is reservoir sampling: each row gets a random key, and the smallest keys are kept.
        """
        if not names:
            raise ValueError(f"{self.path} has no input columns, apart from --id and --drop.")
        rng = np.random.default_rng(seed)
        reservoir: list[RowBatch] = []
        keys, max_key, row_count = np.empty(0), 1.0, 0
        for batch in self.iterate_batches(names, max(HEAD_VALUE_COUNT // len(names), 1)):
            self._require_valid_rows(batch)
            row_count += len(batch)
            batch_keys = rng.random(len(batch))
            reservoir.append(batch.filter_rows(batch_keys <= max_key))
            keys = np.append(keys, batch_keys[batch_keys <= max_key])
            if len(keys) > 1.5 * max_rows:
                max_key = np.partition(keys, max_rows - 1)[max_rows - 1]
                reservoir = [concatenate_batches(reservoir).filter_rows(keys <= max_key)]
                keys = keys[keys <= max_key]
        is_sampled = keys <= np.sort(keys)[:max_rows][-1]
        return concatenate_batches(reservoir).filter_rows(is_sampled), row_count

    def _require_valid_rows(self, batch: RowBatch) -> None:
        if causes := self.source.find_invalid_rows(batch):
            index = min(causes)
            raise ValueError(f"{self.path}, row {batch.row_numbers[index]:,}: {causes[index]}")

    def _iterate_data_rows(self, names: Sequence[str]) -> Generator[RowBatch]:
        """Yield the source's chunks. Rows of sums or means are dropped, or rejected at the end."""
        totals = self.options.totals
        key = tuple(names) if self.source.is_typed else ()  # other sources read every column
        if totals == "drop" and key not in self._summary_rows:
            self._summary_rows[key] = self._find_summary_rows(names)
        is_checked = totals == "keep" or key in self._summary_rows
        finder, dropped = self._create_finder(), self._summary_rows.get(key)
        with closing(self.source.iterate_chunks(names)) as chunks:
            # The last chunk waits for the check, since a total's label would raise a vaguer error.
            for chunk, next_chunk in pairwise(chain(chunks, [None])):
                assert chunk is not None
                if not is_checked:
                    finder.add_chunk(chunk)
                    if next_chunk is None:
                        self._reject_summary_rows(finder.find_rows()[0])
                        self._summary_rows[key] = []
                yield chunk.filter_rows(~np.isin(chunk.row_numbers, dropped)) if dropped else chunk

    def _create_finder(self, keeps_all_rows: bool = False) -> SummaryRowFinder:
        mark = self.options.decimal or ("." if self.source.prefers_decimal_point else ",")
        return SummaryRowFinder(mark, keeps_all_rows)

    def _find_summary_rows(self, names: Sequence[str]) -> list[int]:
        """Return the row numbers of totals and subtotals, from one or two passes over the file."""
        for keeps_all_rows in False, True:  # only subtotals need the numbers of every row
            finder = self._create_finder(keeps_all_rows)
            for chunk in self.source.iterate_chunks(names):
                finder.add_chunk(chunk)
            rows, has_subtotals = finder.find_rows()
            if not has_subtotals:
                break
        if rows:
            self.options.on_warning(f"{self.path}: the totals in {_format_rows(rows)} are dropped.")
        return rows

    def _reject_summary_rows(self, rows: list[int]) -> None:
        if rows:
            raise ValueError(
                f"{self.path}: the numbers in {_format_rows(rows)} are the sums or means of other "
                "rows, so they look like totals. Pass --totals drop or --totals keep."
            )


def _format_rows(row_numbers: list[int]) -> str:
    return f"row{'s' * (len(row_numbers) > 1)} {join_words([f'{n:,}' for n in row_numbers], 4)}"
