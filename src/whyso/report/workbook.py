"""Frames as the sheets of one Excel workbook, in which text is never a formula, number or link."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from itertools import count
from numbers import Integral, Real
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.io.atomic_write import open_atomically
from whyso.runtime.clock import get_report_time
from whyso.text.format import format_number, replace_control_characters
from whyso.text.layout import measure_width

_MAX_NAME_LENGTH = 31  # of a sheet, in UTF-16 code units
_MAX_TEXT_LENGTH = 32_767  # of a cell
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits
_MIN_WIDTH, _MAX_WIDTH = 12, 90  # of a column, in characters
_WIDTH_MARGIN = 1.1  # for bold and wide letters
_LINE_HEIGHT, _MAX_HEIGHT = 15, 409  # of a row, in points
_MIN_FIXED_POINT = 0.001  # below which four decimals would show too few digits
_CONTENTS = "Contents"
_RESERVED_NAMES = {_CONTENTS.casefold(), "history"}  # Excel reserves the second
_NAME_SEPARATORS = re.compile(r"[\[\]:*?/\\\U00010000-\U0010ffff]|_(?=x[0-9A-Fa-f]{4}_)")
_TEXT_STYLE = {"valign": "top", "quote_prefix": True}  # the prefix keeps it text when edited
_STYLES: dict[str, dict[str, Any]] = {
    "title": {**_TEXT_STYLE, "bold": True, "font_size": 13},
    "header": {**_TEXT_STYLE, "bold": True, "bottom": 1, "bg_color": "#EEF1F4"},
    "text": {**_TEXT_STYLE, "text_wrap": True},
    "number": {"valign": "top"},
    "decimal": {"valign": "top", "num_format": "#,##0.0000"},
    "date": {"valign": "top", "num_format": "yyyy-mm-dd"},
    "time": {"valign": "top", "num_format": "yyyy-mm-dd hh:mm:ss"},
}


class Sheet(NamedTuple):
    """A table of a workbook. Its `name` is made valid and unique when it is written."""

    name: str
    description: str
    frame: pd.DataFrame


def write_workbook(destination: Path, subtitle: str, title: str, sheets: Sequence[Sheet]) -> None:
    """Write a contents sheet and `sheets` atomically. Each has its header in its first row."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped]

    names = create_sheet_names([sheet.name for sheet in sheets])
    entries = [(name, s.description, len(s.frame)) for name, s in zip(names, sheets, strict=True)]
    with open_atomically(destination) as file:
        workbook = Workbook(file, {"in_memory": True})  # otherwise it writes temporary files
        properties = {"title": replace_control_characters(title), "created": get_report_time()}
        workbook.set_properties(properties)
        styles = {name: workbook.add_format(style) for name, style in _STYLES.items()}
        contents = workbook.add_worksheet(_CONTENTS)
        for row_index, text in enumerate((title, subtitle)):
            _write_text(contents, (row_index, 0), text, styles["title"])
        _write_frame(contents, pd.DataFrame(entries, columns=["Sheet", "Holds", "Rows"]), styles, 3)
        for name, sheet in zip(names, sheets, strict=True):
            _write_frame(workbook.add_worksheet(name), sheet.frame, styles, 0)
        workbook.close()


def create_sheet_names(texts: Sequence[str]) -> list[str]:
    """Return a name that Excel accepts for each of `texts`; none repeats, whatever its case."""
    names, used = [], set(_RESERVED_NAMES)
    for text in texts:
        text = _NAME_SEPARATORS.sub(" ", replace_control_characters(text))
        for number in count(1):
            suffix = f" ({number})" if number > 1 else ""
            max_length = _MAX_NAME_LENGTH - len(suffix)
            stem = shorten(text, max_length, placeholder="") or text[:max_length]
            name = (stem.strip("' ,;") or "Table") + suffix
            if name.casefold() not in used:
                break
        names.append(name)
        used.add(name.casefold())
    return names


def _write_frame(sheet: Any, frame: pd.DataFrame, styles: dict[str, Any], first_row: int) -> None:
    """Write the header and the values of `frame`, with its index unless that only counts rows."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    line_counts = [1] * len(frame)
    for column_index, (label, column) in enumerate(frame.items()):
        header = ", ".join(filter(None, map(str, label if isinstance(label, tuple) else [label])))
        _write_text(sheet, (first_row, column_index), header, styles["header"])
        values = column.tolist()
        texts = ["" if isinstance(value, float) else str(value) for value in values]
        longest = max(measure_width(line) for text in (header, *texts) for line in text.split("\n"))
        width = min(max(longest, _MIN_WIDTH), _MAX_WIDTH)
        sheet.set_column(column_index, column_index, _WIDTH_MARGIN * width + 1)
        for index, (value, text) in enumerate(zip(values, texts, strict=True)):
            _write_value(sheet, (first_row + 1 + index, column_index), value, styles)
            line_count = sum(math.ceil(measure_width(line) / width) for line in text.split("\n"))
            line_counts[index] = max(line_counts[index], line_count)
    for row_index, line_count in enumerate(line_counts, first_row + 1):
        if line_count > 1:  # LibreOffice does not fit the height to wrapped text
            sheet.set_row(row_index, min(_LINE_HEIGHT * line_count, _MAX_HEIGHT))
    sheet.freeze_panes(first_row + 1, 0)
    sheet.repeat_rows(first_row)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _write_value(sheet: Any, cell: tuple[int, int], value: Any, styles: dict[str, Any]) -> None:
    """Write `value` by its Python type. A missing value leaves the cell empty."""
    if pd.isna(value) is True:
        return
    if isinstance(value, bool | np.bool_):
        sheet.write_boolean(*cell, bool(value), styles["number"])
    elif isinstance(value, Integral) and abs(int(value)) >= _MAX_EXACT_INTEGER:
        _write_text(sheet, cell, str(value), styles["text"])
    elif isinstance(value, Real) and math.isfinite(value):
        is_decimal = abs(float(value)) >= _MIN_FIXED_POINT and not float(value).is_integer()
        sheet.write_number(*cell, float(value), styles["decimal" if is_decimal else "number"])
    elif isinstance(value, Real):
        _write_text(sheet, cell, format_number(float(value)), styles["text"])
    elif isinstance(value, date) and value.year > 1900:  # Excel has no earlier dates
        timestamp = pd.Timestamp(value).tz_localize(None)
        style = styles["date" if timestamp == timestamp.normalize() else "time"]
        sheet.write_datetime(*cell, datetime.combine(timestamp.date(), timestamp.time()), style)
    else:
        _write_text(sheet, cell, str(value), styles["text"])


def _write_text(sheet: Any, cell: tuple[int, int], text: str, style: Any) -> None:
    text = "\n".join(map(replace_control_characters, text.split("\n")))[:_MAX_TEXT_LENGTH]
    if text.startswith("<r>") and text.endswith("</r>"):  # `write_string` would copy it as XML
        sheet.write_rich_string(*cell, text[0], text[1], text[2:], style)
    elif text:
        sheet.write_string(*cell, text, style)
