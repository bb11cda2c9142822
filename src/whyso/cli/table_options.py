"""The options for reading table files, which a command receives as one `ReadOptions`."""

import codecs
from functools import partial
from typing import Any

import click

from whyso.cli.options import (
    OptionTable,
    create_option_group,
    print_note,
    read_json_object,
    split_commas,
)
from whyso.io.read_options import ReadOptions

_SEPARATORS = {"tab": "\t", r"\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def _parse_separator(text: str) -> str:
    separator = _SEPARATORS.get(text.lower(), text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"{text!r} is not one ASCII character, or the word tab.")
    return separator


def _parse_decimal_mark(text: str) -> str:
    if text.lower() not in _DECIMAL_MARKS:
        raise ValueError(f"{text!r} is neither point nor comma.")
    return _DECIMAL_MARKS[text.lower()]


def _parse_encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise ValueError(f"{text!r} is not an encoding, such as cp1252 or utf-16.") from None


def _read_categories(path: str) -> dict[str, Any]:
    content = read_json_object(path)
    for name, levels in content.items():
        is_flat = isinstance(levels, list) and all(isinstance(v, str | int | float) for v in levels)
        if not is_flat or len(set(levels)) < len(levels):
            raise ValueError(f'{name!r} needs a list of distinct labels, such as ["no", "yes"].')
    return content


_TEXTS = {"multiple": True, "metavar": "TEXT"}
_COLUMNS = {"multiple": True, "metavar": "COLUMN"}
_ENCODING = {"type": _parse_encoding, "metavar": "NAME"}
TABLE_OPTIONS: OptionTable = {
    "--drop": ("Ignore a column. Repeat for more.", _COLUMNS),
    "--separator": ("The delimiter, such as tab.", {"type": _parse_separator, "metavar": "CHAR"}),
    "--decimal": ("The decimal mark.", {"type": _parse_decimal_mark, "metavar": "[point|comma]"}),
    "--header/--no-header": ("Whether the first row names the columns.", {"default": None}),
    "--columns": ("Names, if there is no header.", {"type": split_commas, "metavar": "A,B,..."}),
    "--skip-rows": ("Rows above the table in DATA.", {"type": click.IntRange(0), "metavar": "N"}),
    "--totals": ("For rows of sums or means.", {"type": click.Choice(["drop", "keep"])}),
    "--sheet": ("The sheet of a workbook.", {"metavar": "NAME"}),
    "--encoding": ("The encoding of DATA. By default, UTF-8 or UTF-16 with a BOM.", _ENCODING),
    "--reference-encoding": ("The encoding of the reference or holdout.", _ENCODING),
    "--date-order": ("How to read 01/02/2024.", {"type": click.Choice(["dmy", "mdy"])}),
    "--percent": ("Read 13.5% as 13.5 or 0.135.", {"type": click.Choice(["points", "fraction"])}),
    "--missing": ("An additional text that marks a missing value.", _TEXTS),
    "--not-missing": ("A text, such as NA, that is a label.", _TEXTS),
    "--text": ("Read a column as labels, as they are written.", _COLUMNS),
    "--categories": (
        "JSON with each column's labels, in the order of their codes.",
        {"type": _read_categories, "metavar": "FILE"},
    ),
    "--allow-unseen": ("Accept labels that the model never saw.", {"is_flag": True}),
}

add_table_options = create_option_group(
    "reading", TABLE_OPTIONS, partial(ReadOptions, on_warning=print_note)
)
