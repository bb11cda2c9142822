"""Selecting a workbook's sheet, and loading it with calamine or, for `.xls`, with xlrd."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from io import StringIO
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import numpy as np

from whyso.io.formats.workbook import markup
from whyso.io.formats.workbook.content import SheetContent
from whyso.io.formats.workbook.number_formats import parse_number_format
from whyso.io.names import NameMatcher
from whyso.io.read_options import ReadOptions
from whyso.text.format import format_list


def load_sheet(path: Path, options: ReadOptions) -> SheetContent:
    """Return the sheet that holds the table."""
    from python_calamine import CalamineError
    from xlrd import XLRDError, inspect_format
    from xlrd.compdoc import CompDocError

    library_errors = CalamineError, XLRDError, CompDocError
    markup_errors = BadZipFile, ExpatError, LookupError, SyntaxError, struct.error
    try:
        file_format = inspect_format(path)  # exports often name a newer workbook .xls
        if file_format in markup.SCANNERS:
            return _load_archive(path, options, file_format)
        return _load_xls(path, options)
    except (*library_errors, *markup_errors) as error:
        raise ValueError(f"{path} is not a workbook, or is damaged or locked: {error}.") from error


def _select_sheet(
    path: Path, options: ReadOptions, names: Sequence[str], count_columns: Callable[[str], int]
) -> str:
    """Return the name in `options.sheet`, or else that of the only sheet with a table."""
    if options.sheet is not None:
        if (name := NameMatcher(names).find_name(options.sheet)) is not None:
            return name
        if not options.is_second_file:
            raise ValueError(
                f"{path} has no sheet {options.sheet!r} for --sheet, only {format_list(names)}."
            )
    widths = {name: count_columns(name) for name in names}
    # A sheet of one column beside a wider one is a page of notes.
    nonempty = [n for n in names if widths[n] > 1] or [n for n in names if widths[n]] or names[:1]
    if len(nonempty) > 1:
        raise ValueError(f"{path} has the sheets {format_list(nonempty)}. Choose one with --sheet.")
    return nonempty[0]


def _load_archive(path: Path, options: ReadOptions, file_format: str) -> SheetContent:
    from python_calamine import SheetTypeEnum, load_workbook

    with ZipFile(path) as archive, path.open("rb") as file, load_workbook(file) as book:
        is_binary = file_format == "xlsb"
        load = cache(partial(book.get_sheet_by_name, load_merged_cells=is_binary))
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        name = _select_sheet(path, options, names, lambda n: (load(n).end or (0, -1))[1] + 1)
        rows = load(name).to_python(skip_empty_area=False, preserve_errors=True)
        content = SheetContent(np.array(rows or [[]], object))
        if is_binary:
            content.merged_ranges = load(name).merged_cell_ranges
        markup.SCANNERS[file_format](archive, name, content)
    return content


def _load_xls(path: Path, options: ReadOptions) -> SheetContent:
    import xlrd

    with xlrd.open_workbook(str(path), StringIO(), formatting_info=True, on_demand=True) as book:

        def count_columns(name: str) -> int:
            sheet = book.sheet_by_name(name)
            used = [j for j in range(sheet.ncols) if set(sheet.col_values(j)) - {""}]
            return max(used, default=-1) + 1

        sheet = book.sheet_by_name(_select_sheet(path, options, book.sheet_names(), count_columns))
    is_calculated = _has_document_properties(path)
    codes = {key: entry.format_str or "" for key, entry in book.format_map.items()}
    content = SheetContent(np.full((sheet.nrows, sheet.ncols), "", object))
    content.merged_ranges = [((a, c), (b - 1, d - 1)) for a, b, c, d in sheet.merged_cells]
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            value, code = cell.value, codes.get(book.xf_list[cell.xf_index].format_key, "")
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                content.set_format(row, column, parse_number_format(code))
            elif cell.ctype == xlrd.XL_CELL_DATE:
                value = _convert_xls_time(value, code, book.datemode)
            elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif cell.ctype == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code[value]
            elif cell.ctype == xlrd.XL_CELL_TEXT and not value and not is_calculated:
                content.uncalculated_cells.append((row, column))
            content.values[row, column] = value
    return content


def _has_document_properties(path: Path) -> bool:
    """Return True for an `.xls` file that a spreadsheet program saved, and so calculated.

    The format stores an uncalculated formula like one whose result is "". Libraries that write the
    former, such as xlwt, omit the SummaryInformation stream.
    """
    from xlrd.compdoc import SIGNATURE, CompDoc

    data = path.read_bytes()
    if not data.startswith(SIGNATURE):
        return False
    return CompDoc(data, StringIO()).get_named_stream("\x05SummaryInformation") is not None


def _convert_xls_time(days: float, code: str, date_mode: int) -> Any:
    from xlrd import xldate_as_datetime

    if code.lower().startswith(("[h", "[m", "[s")):
        return timedelta(milliseconds=round(days * 86_400_000))
    timestamp = xldate_as_datetime(days, date_mode)
    return timestamp.time() if 0 <= days < 1 else timestamp
