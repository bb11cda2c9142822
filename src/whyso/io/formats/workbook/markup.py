"""Scanning a workbook for what calamine does not report: number formats, formulas and merges."""

from __future__ import annotations

import posixpath
import re
import struct
from collections.abc import Iterator
from datetime import time
from functools import cache
from io import BytesIO
from itertools import product
from typing import TypeAlias
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np
import pandas as pd

from whyso.io.formats.workbook.content import CellIndex, SheetContent
from whyso.io.formats.workbook.number_formats import GENERAL, NumberFormat, parse_number_format

Attributes: TypeAlias = dict[str, str]

_BUILTIN_FORMATS = {2: "0.00", 9: "0%", 10: "0.00%"}  # the others change no meaning
_FORMULA_OR_MERGE_END = re.compile(rb"[/:](?:f|mergeCells)>")
_DIGITS = "0123456789"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# Record types of the binary format, [MS-XLSB] section 2.3.
_ROW, _FORMAT, _STYLE, _SHEET, _CELL_STYLES_START = 0, 44, 47, 156, 617
_CELLS, _SHORT_CELLS = range(1, 12), range(12, 19)  # a short one omits its column, the next


def scan_xlsx(archive: ZipFile, sheet_name: str, content: SheetContent) -> None:
    """Add the sheet's number formats, merged ranges and uncalculated formulas to `content`."""
    workbook = _read_xml(archive, "xl/workbook.xml")
    sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
    relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    markup = _read_related_part(archive, "xl/_rels/workbook.xml.rels", relation_id)
    formats = _read_xlsx_formats(archive)
    if not formats and not _FORMULA_OR_MERGE_END.search(markup):
        return
    row = column = -1
    cell: Attributes = {}
    has_result: dict[CellIndex, bool] = {}  # of each formula

    def handle_start_tag(tag: str, attributes: Attributes) -> None:
        nonlocal row, column, cell
        tag = _strip_prefix(tag)
        if tag == "v":
            if has_result and cell.get("t") == "str" and (row, column) in has_result:
                has_result[row, column] = True  # which may be empty text
        elif tag == "c":
            cell = attributes
            column = _parse_column(cell["r"].rstrip(_DIGITS)) if "r" in cell else column + 1
            if (style := cell.get("s", "0")) in formats:
                content.set_format(row, column, formats[style])
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif tag == "f" and column >= 0:
            has_result[row, column] = content.get_value(row, column) != ""
        elif tag == "mergeCell":
            first, _, last = attributes["ref"].partition(":")
            content.merged_ranges.append((_parse_reference(first), _parse_reference(last or first)))
        elif tag == "extLst":  # an extension's formulas belong to no cell
            column = -1

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_start_tag
    parser.Parse(markup, True)
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate on opening.
    settings = workbook.find("{*}calcPr")
    are_placeholders = (
        settings is not None
        and settings.get("fullCalcOnLoad") in ("1", "true")
        and all(content.get_value(*index) == 0 for index in has_result)
    )
    content.uncalculated_cells = [i for i in has_result if are_placeholders or not has_result[i]]


def _read_xlsx_formats(archive: ZipFile) -> dict[str, NumberFormat]:
    """Return the formats other than `GENERAL`, by the style index that cells give."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _read_xml(archive, "xl/styles.xml")
    codes = _BUILTIN_FORMATS | {
        int(entry.attrib["numFmtId"]): entry.get("formatCode", "")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = (
        parse_number_format(codes.get(int(style.get("numFmtId", 0)), ""))
        for style in styles.iterfind("{*}cellXfs/{*}xf")
    )
    return {str(index): entry for index, entry in enumerate(formats) if entry is not GENERAL}


def scan_xlsb(archive: ZipFile, sheet_name: str, content: SheetContent) -> None:
    """Add the sheet's number formats to `content`. A binary formula always has its result."""
    if "xl/styles.bin" not in archive.namelist():
        return
    codes = dict(_BUILTIN_FORMATS)
    formats: list[NumberFormat] = []
    for record_type, data in _iterate_records(archive.read("xl/styles.bin")):
        if record_type == _FORMAT:
            codes[int.from_bytes(data[:2], "little")] = _read_string(data, 2)[0]
        elif record_type == _CELL_STYLES_START:  # those before it are named styles
            formats = []
        elif record_type == _STYLE:
            formats.append(parse_number_format(codes.get(int.from_bytes(data[2:4], "little"), "")))
    if all(entry is GENERAL for entry in formats):
        return
    relation_ids = {}
    for record_type, data in _iterate_records(archive.read("xl/workbook.bin")):
        if record_type == _SHEET:
            relation_id, offset = _read_string(data, 8)
            relation_ids[_read_string(data, offset)[0]] = relation_id
    markup = _read_related_part(archive, "xl/_rels/workbook.bin.rels", relation_ids[sheet_name])
    row = column = 0
    for record_type, data in _iterate_records(markup):
        if record_type == _ROW:
            (row,) = struct.unpack_from("<I", data)
        elif record_type in _CELLS:
            column, style = struct.unpack_from("<II", data)
            content.set_format(row, column, formats[style & 0xFFFFFF])
        elif record_type in _SHORT_CELLS:
            column, (style,) = column + 1, struct.unpack_from("<I", data)
            content.set_format(row, column, formats[style & 0xFFFFFF])


def _iterate_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each record's type and payload. Its type and size come first, 7 bits to a byte."""
    offset = 0
    while offset < len(data):
        header = []
        for _ in range(2):
            value, shift, byte = 0, 0, 0x80
            while byte & 0x80:
                byte = data[offset]
                value, shift, offset = value | (byte & 0x7F) << shift, shift + 7, offset + 1
            header.append(value)
        yield header[0], data[offset : offset + header[1]]
        offset += header[1]


def _read_string(data: bytes, offset: int) -> tuple[str, int]:
    """Return a length-prefixed UTF-16 string, and the offset after it."""
    end = offset + 4 + 2 * struct.unpack_from("<I", data, offset)[0]
    return data[offset + 4 : end].decode("utf-16-le"), end


def scan_ods(archive: ZipFile, sheet_name: str, content: SheetContent) -> None:
    """Add the sheet's formats, merged ranges, uncalculated formulas and durations to `content`."""
    durations: dict[int, dict[int, str]] = {}  # by column and row
    for (row, column), cell, text in _iterate_ods_cells(archive.read("content.xml"), sheet_name):
        value_type = cell.get("value-type")
        height, width = (int(cell.get(f"number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
        if (height, width) != (1, 1):
            content.merged_ranges.append(((row, column), (row + height - 1, column + width - 1)))
        if value_type is None and "formula" in cell and text is None:
            content.uncalculated_cells.append((row, column))
        elif value_type == "percentage":
            content.set_format(row, column, NumberFormat(is_percent=True))
        elif value_type == "currency":
            content.set_format(row, column, NumberFormat(currency=cell.get("currency")))
        elif value_type == "float" and text and text != cell["value"]:
            content.set_format(row, column, parse_number_format(_infer_format_code(text)))
        elif value_type == "time":
            durations.setdefault(column, {})[row] = cell["time-value"]
    for column, texts in durations.items():
        # calamine gives a time of day for a duration under 24 hours.
        if not all(isinstance(content.get_value(row, column), time) for row in texts):
            values = [pd.Timedelta(text).to_pytimedelta() for text in texts.values()]
            content.values[list(texts), column] = np.array(values, object)


def _infer_format_code(text: str) -> str:
    """Return an Excel format code that displays a number as `text`, if that could be an id."""
    if match := re.fullmatch(r"\d+[.,](\d*0)", text):
        return "0." + "0" * len(match[1]) if len(match[1]) != 3 else ""  # 1.200 may be thousands
    if re.fullmatch(r"0\d+|[A-Za-z]+-?\d+|\d+(-\d+)+", text):
        return "".join("0" if c.isdigit() else f"\\{c}" for c in text)
    return ""


def _iterate_ods_cells(
    markup: bytes, sheet_name: str
) -> Iterator[tuple[CellIndex, Attributes, str | None]]:
    """Yield the index, attributes and displayed text of each cell that has content or a span."""
    row, is_inside = 0, False
    for event, element in ElementTree.iterparse(BytesIO(markup), ("start", "end")):
        tag = _strip_prefix(element.tag)
        if tag == "table" and element.tag.startswith(_ODS_TABLE):
            is_inside = event == "start" and element.get(f"{_ODS_TABLE}name") == sheet_name
        elif tag == "table-row" and event == "end":
            if is_inside:
                row_count = int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
                column = 0
                for child in element:
                    cell = {_strip_prefix(key): value for key, value in child.items()}
                    column_count = int(cell.get("number-columns-repeated", 1))
                    if cell.keys() & {"value-type", "formula", "number-rows-spanned"}:
                        text = child.findtext("{*}p")
                        rows = range(row, row + row_count)
                        columns = range(column, column + column_count)
                        yield from ((index, cell, text) for index in product(rows, columns))
                    column += column_count
                row += row_count
            element.clear()


def _read_xml(archive: ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name))


def _read_related_part(archive: ZipFile, relations_name: str, relation_id: str) -> bytes:
    relations = _read_xml(archive, relations_name)
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    name = posixpath.normpath(posixpath.join("/xl", targets[relation_id]))[1:]
    return archive.read({entry.lower(): entry for entry in archive.namelist()}[name.lower()])


@cache
def _strip_prefix(name: str) -> str:
    return re.split("[:}]", name)[-1]


@cache
def _parse_column(letters: str) -> int:
    """Return 0 for "A", and 26 for "AA"."""
    return sum((int(c, 36) - 9) * 26**power for power, c in enumerate(reversed(letters))) - 1


def _parse_reference(reference: str) -> CellIndex:
    letters = reference.rstrip(_DIGITS)
    return int(reference[len(letters) :]) - 1, _parse_column(letters)


SCANNERS = {"xlsx": scan_xlsx, "xlsb": scan_xlsb, "ods": scan_ods}  # by `xlrd.inspect_format`
