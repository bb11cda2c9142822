"""A `TableSource` for each file format."""

import sys
from pathlib import Path

from whyso.io.formats.arrow_files import FeatherSource, ParquetSource
from whyso.io.formats.delimited import DelimitedSource
from whyso.io.formats.stata_sas import READER_BY_SUFFIX, StataSasSource
from whyso.io.formats.workbook.sheet import SheetSource
from whyso.io.read_options import STANDARD_INPUT, ReadOptions
from whyso.io.source import TableSource


def open_source(path: Path, options: ReadOptions, keeps_malformed_rows: bool) -> TableSource:
    """Return the source for the extension of `path`. Any unknown one means delimited text."""
    if path == STANDARD_INPUT:
        return DelimitedSource(
            Path("standard input"), options, sys.stdin.buffer, keeps_malformed_rows
        )
    if path.is_fifo():
        with path.open("rb") as pipe:
            return DelimitedSource(path, options, pipe, keeps_malformed_rows)
    if not (path.is_dir() or path.is_file()):
        problem = "is a device, and not a file" if path.exists() else "does not exist"
        raise FileNotFoundError(f"{path} {problem}.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".parquet", ".pq"):
        return ParquetSource(path)
    if suffix in (".feather", ".arrow", ".ipc"):
        return FeatherSource(path)
    if suffix in READER_BY_SUFFIX:
        return StataSasSource(path, options)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return SheetSource(path, options)
    return DelimitedSource(path, options, None, keeps_malformed_rows)
