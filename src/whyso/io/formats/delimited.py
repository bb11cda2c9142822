"""Delimited text files, such as CSV and TSV, compressed or not."""

from __future__ import annotations

import codecs
import csv
import io
import lzma
import os
import re
import shutil
import threading
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from whyso.io.arrow_versions import open_descriptor
from whyso.io.formats.records import MAX_RECORD_LENGTH, Record, RecordReader, find_cells_with_rows
from whyso.io.layout import HEAD_ROW_COUNT, filter_data_rows, find_header, find_modal_width
from whyso.io.read_options import ReadOptions
from whyso.io.source import RowBatch, TableSource
from whyso.text.format import format_count

SEPARATORS = ("\t", ";", ",", "|")  # the first wins a tie, as with 1,5;2,5
ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
BLOCK_BYTES = MAX_RECORD_LENGTH  # Arrow needs each row to fit in a block
MALFORMED_CELL = "#MALFORMED!"  # not empty, so that it is never parsed as a missing value
MAX_LINE_LENGTH = 32_000  # of a malformed row's text that is kept; it fits a spreadsheet's cell

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNDECODED_UTF16 = re.compile(r"(?:[^\0]\0){3}")  # ASCII text in UTF-16 is also valid UTF-8
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # from the error handler "surrogateescape"


class _MalformedRowError(ValueError):
    """Arrow cannot read a row."""


class DelimitedSource(TableSource):
    """Infers the delimiter and the header from the first rows, and streams the rest with Arrow.

    `pipe` supplies the bytes of an input that can be read only once. With `keeps_malformed_rows`,
    a malformed row is no error: it is yielded with `MALFORMED_CELL` in place of its values, and
    `find_invalid_rows` has its cause. The first such row makes reading continue in a repaired copy.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        pipe: IO[bytes] | None = None,
        keeps_malformed_rows: bool = False,
    ) -> None:
        self.path, self._options, self._suffix = path, options, path.suffix.lower()
        self._keeps_malformed_rows = keeps_malformed_rows
        # The cause and the text by row number, once the content is a repaired copy.
        self._malformed_rows: dict[int, tuple[str, str]] | None = None
        self._content: Path | IO[bytes] = path
        if pipe is not None:
            self._content = self._create_unnamed_file()
            shutil.copyfileobj(pipe, self._content)
            self._content.flush()
        self._encoding = codecs.lookup(options.encoding).name
        with self._open_bytes() as stream:
            if self._encoding == "utf-8" and stream.read(2) in _UTF16_BOMS:
                self._encoding = "utf-16"
        with self._open_text() as text:
            lines = list(islice(text, HEAD_ROW_COUNT + (options.skip_rows or 0)))
        if _UNDECODED_UTF16.search("".join(lines[:3])):
            raise self._create_encoding_error()
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")
        self._separator = _infer_separator(lines[options.skip_rows :], options)
        self.prefers_decimal_point = self._separator == ","
        head = _read_head(_parse_rows(lines, self._separator))
        self.column_names, self._skipped_row_count = find_header(head, path, options)
        if _UNDECODED_BYTE.search("".join(self.column_names)):
            raise self._create_encoding_error()
        # Arrow skips lines and not rows, and a quoted title or name may span several lines.
        reader = _parse_rows(lines, self._separator)
        list(islice(reader, self._skipped_row_count))
        self._skipped_line_count = reader.line_num
        self._is_header_only = len(lines) == reader.line_num < HEAD_ROW_COUNT
        strict_widths = list(map(len, _read_head(csv.reader(lines, delimiter=self._separator))))
        self._has_padded_quotes = strict_widths != list(map(len, head))
        is_utf8 = self._encoding in ("utf-8", "utf-8-sig")
        if self._has_padded_quotes or not is_utf8 or self._suffix in (".xz", ".zip"):
            self._replace_with_utf8_copy()

    def iterate_chunks(self, names: Sequence[str]) -> Generator[RowBatch]:
        if not self._is_header_only:
            yield from filter_data_rows(self._iterate_with_repair(), self.path, self._options)

    def find_invalid_rows(self, batch: RowBatch) -> dict[int, str]:
        if not (malformed := self._malformed_rows):
            return {}
        numbers = batch.row_numbers.tolist()
        return {k: malformed[number][0] for k, number in enumerate(numbers) if number in malformed}

    def read_malformed_lines(self, batch: RowBatch) -> pa.Array:
        malformed = self._malformed_rows or {}
        lines = [malformed[n][1] if n in malformed else None for n in batch.row_numbers.tolist()]
        return pa.array(lines, pa.string())

    def _iterate_with_repair(self) -> Iterator[RowBatch]:
        """Yield `_iterate_blocks`, and after a malformed row the rest of a repaired copy."""
        last_number = 0
        try:
            with closing(self._iterate_blocks()) as batches:
                for batch in batches:
                    last_number = batch.row_numbers[-1]
                    yield batch
        except _MalformedRowError:
            if not self._keeps_malformed_rows or self._malformed_rows is not None:
                raise
            self._replace_with_utf8_copy()
            with closing(self._iterate_blocks()) as batches:
                for batch in batches:
                    yield batch.filter_rows(batch.row_numbers > last_number)

    def _iterate_blocks(self) -> Generator[RowBatch]:
        """Yield every column as strings, for `BLOCK_BYTES` of text at a time."""
        blank_numbers: list[int] = []
        ragged_rows: list[Any] = []
        extra_line_count = self._skipped_line_count - self._skipped_row_count

        def handle_invalid_row(row: Any) -> str:
            if row.text.replace(self._separator, "").strip():
                ragged_rows.append(row)
                return "error"
            blank_numbers.append(row.number - extra_line_count)
            return "skip"

        options = (
            arrow_csv.ReadOptions(
                use_threads=False,  # with threads, invalid rows have no numbers
                block_size=BLOCK_BYTES,
                skip_rows=self._skipped_line_count,
                column_names=self.column_names,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.column_names, pa.string())),
        )
        handler_released = threading.Event()
        weakref.finalize(handle_invalid_row, handler_released.set)
        start, codec = self._skipped_row_count + 1, ARROW_CODECS.get(self._suffix)
        with self._translate_errors(), _open_native(self._content) as file:
            size, is_copy = file.size(), not isinstance(self._content, Path)
            stream = pa.input_stream(file.get_stream(0, size) if is_copy else file, codec)
            try:
                for block_count, block in enumerate(arrow_csv.open_csv(stream, *options), 1):
                    numbers = np.arange(start, start + len(block) + len(blank_numbers))
                    numbers = numbers[~np.isin(numbers, blank_numbers)][: len(block)]
                    if len(numbers):
                        start = numbers[-1] + 1
                        blank_numbers[:] = [number for number in blank_numbers if number >= start]
                        offset = block_count * BLOCK_BYTES if is_copy else file.tell()
                        self.fraction_read = min(offset / size, 1.0)
                        yield self._resolve_quotes(RowBatch(pa.table(block), numbers))
            except pa.ArrowInvalid as error:
                raise self._create_parse_error(error, ragged_rows, extra_line_count) from error
            finally:
                # Arrow's thread may hold the last reference to the handler, and aborts the process
                # if it releases that while Python shuts down.
                del options, handle_invalid_row
                handler_released.wait(timeout=5)

    def _resolve_quotes(self, batch: RowBatch) -> RowBatch:
        """Return `batch` without quotes that follow a space. Raise an error for an unclosed one."""
        table = batch.table
        for j, name in enumerate(self.column_names):
            column = batch.get_column(name)
            content = column.buffers()[2].to_pybytes()
            if b"\n" in content:
                has_rows = find_cells_with_rows(column, self._separator, len(self.column_names))
                for number in batch.row_numbers[has_rows][:1]:
                    raise _MalformedRowError(
                        f"{self.path}, row {number:,}: a quote in column {name!r} is not closed, "
                        "so that cell includes the rows below. Close it."
                    )
            if b' "' in content:
                unquoted = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
                unescaped = pc.replace_substring(unquoted, '""', '"')
                column = pc.if_else(pc.equal(unquoted, column), column, unescaped)
                table = table.set_column(j, name, column)
        return RowBatch(table, batch.row_numbers)

    def _create_parse_error(
        self, error: Exception, ragged_rows: Sequence[Any], extra_line_count: int
    ) -> ValueError:
        if ragged_rows:
            row = ragged_rows[0]
            remedy = "Correct that row, or pass --separator or --skip-rows."
            if f'{self._separator} "' in row.text:
                remedy = "A quote counts only right after the separator, so remove the space there."
            return _MalformedRowError(
                f"{self.path}, row {row.number - extra_line_count:,} has {row.actual_columns} "
                f"cells where the table has {row.expected_columns}: {row.text[:40]!r}. {remedy}"
            )
        if "UTF8" in str(error):
            return _MalformedRowError(str(self._create_encoding_error()))
        return _MalformedRowError(
            f"{self.path} has a quote that is not closed, or a row of over "
            f"{BLOCK_BYTES // 2**20} MB ({error})."
        )

    def _create_encoding_error(self) -> ValueError:
        option = "--reference-encoding" if self._options.is_second_file else "--encoding"
        return ValueError(
            f"{self.path} is not {self._encoding} text. Pass {option} cp1252 if it is Excel's CSV "
            f"in western Europe or America, or {option} utf-16-le if it is UTF-16 without a "
            "byte-order mark; or give it the extension of its format, such as .parquet."
        )

    def _create_unnamed_file(self) -> IO[bytes]:
        """Return a temporary file that the system removes with this object or with the process."""
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _replace_with_utf8_copy(self) -> None:
        """Read from an uncompressed UTF-8 copy from now on.

        Arrow reads ahead on a thread, which deadlocks on a Python stream that is abandoned early.
        """
        file = self._create_unnamed_file()
        with (
            os.fdopen(file.fileno(), "w", encoding="utf-8", newline="", closefd=False) as copy,
            self._open_text() as text,
        ):
            lines = self._repair_lines(text) if self._keeps_malformed_rows else text
            if self._has_padded_quotes:  # to Arrow, a quote counts only right after the separator
                writer = csv.writer(copy, delimiter=self._separator)
                writer.writerows(_parse_rows(lines, self._separator))
            else:
                copy.writelines(lines)
        self._content, self._suffix = file, ""

    def _repair_lines(self, lines: Iterator[str]) -> Iterator[str]:
        """Yield the text with a placeholder for each malformed row, and set `_malformed_rows`."""
        separator, width, malformed = self._separator, len(self.column_names), {}
        for line in islice(lines, self._skipped_line_count):
            yield _UNDECODED_BYTE.sub("\ufffd", line)
        records = RecordReader(separator, width, self._has_padded_quotes).iterate_records(lines)
        for number, record in enumerate(records, self._skipped_row_count + 1):
            if (cause := self._describe_defect(record)) is None:
                yield record.text
                continue
            text = _UNDECODED_BYTE.sub("\ufffd", record.text[:MAX_LINE_LENGTH].rstrip("\r\n"))
            malformed[number] = cause, text
            # Only the first cell, which is often an id, has a known column.
            first = re.split(rf"[{re.escape(separator)}\r\n]", text)[0].replace('"', "")
            yield separator.join([first or MALFORMED_CELL, *[MALFORMED_CELL] * (width - 1)]) + "\n"
        self._malformed_rows = malformed

    def _describe_defect(self, record: Record) -> str | None:
        """Return why a record is malformed, or None if it is not."""
        (text, cell_count), width = record, len(self.column_names)
        if cell_count is None:
            return "a quote is not closed"
        if cell_count != width and text.replace(self._separator, "").strip():
            return f"the row has {format_count(cell_count, 'cell')} where the table has {width}"
        if not text.isascii() and _UNDECODED_BYTE.search(text):
            return f"the row is not {self._encoding} text (see --encoding)"
        if len(text) > BLOCK_BYTES // 4 and len(text.encode()) > BLOCK_BYTES:
            return f"the row is longer than {BLOCK_BYTES // 2**20} MB"
        return None

    @contextmanager
    def _open_bytes(self) -> Iterator[Any]:
        """Yield the decompressed content as a binary stream."""
        with self._translate_errors(), _open_native(self._content) as file, ExitStack() as stack:
            file.seek(0)
            stream = pa.input_stream(file, ARROW_CODECS.get(self._suffix))
            if self._suffix == ".xz":
                stream = stack.enter_context(lzma.open(stream))
            elif self._suffix == ".zip":
                archive = stack.enter_context(ZipFile(stream))
                names = [n for n in archive.namelist() if not re.search("/$|^__MACOSX/", n)]
                if len(names) != 1:
                    raise ValueError(f"{self.path} holds {len(names)} files. Extract one to read.")
                stream = stack.enter_context(archive.open(names[0]))
            yield stream

    @contextmanager
    def _open_text(self) -> Iterator[io.TextIOWrapper]:
        with self._open_bytes() as stream:
            errors = "surrogateescape" if self._keeps_malformed_rows else "strict"
            yield io.TextIOWrapper(stream, self._encoding, errors, newline="")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self._create_encoding_error() from error
        except (OSError, EOFError, lzma.LZMAError, BadZipFile, csv.Error) as error:
            if getattr(error, "errno", None):  # from the operating system, such as a full disk
                raise
            raise ValueError(f"{self.path} is damaged or truncated: {error}.") from error


def _open_native(content: Path | IO[bytes]) -> pa.NativeFile:
    """Return an Arrow file. Those of one unnamed file share an offset; `get_stream` has its own."""
    return pa.OSFile(str(content)) if isinstance(content, Path) else open_descriptor(content, "rb")


def _parse_rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _read_head(reader: Iterable[list[str]]) -> list[list[str]]:
    """Return the reader's rows, up to any cell that exceeds its limit, as after an open quote."""
    rows = []
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
    return rows


def _infer_separator(lines: Sequence[str], options: ReadOptions) -> str:
    """Return the separator that splits the most rows into the same number of cells."""

    def score_separator(separator: str) -> float:
        width, row_count = find_modal_width(_read_head(_parse_rows(lines, separator)))
        return row_count if width > 1 else 0.5 * (separator == ",")

    if options.separator is not None and not options.is_second_file:
        return options.separator
    return max(filter(None, [options.separator, *SEPARATORS]), key=score_separator)
