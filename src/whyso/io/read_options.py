"""Options for reading a table file. `whyso --help` imports this, so it uses no heavy library."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from warnings import warn

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class ReadOptions:
    """How to parse table files, for the `reading` argument of `explain_file`.

    The fields up to `allow_unseen` are the command-line options of the same names. Those that are
    None are inferred from the file, and an ambiguous file raises an error that names the option.

    Args:
        separator: The delimiter of a text file, as one character.
        decimal: The decimal mark, "." or ",".
        header: Whether the first row holds the column names.
        columns: The column names of a file without a header.
        skip_rows: The number of rows above the table in `data`.
        totals: Whether to "drop" or "keep" rows of sums or means. None raises an error for them.
        sheet: The name of a workbook's sheet.
        encoding: The text encoding of `data`. The default also reads UTF-16 that has a byte-order
            mark.
        reference_encoding: The text encoding of the reference or holdout file.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        percent: "points" reads 13.5% as 13.5, and "fraction" as 0.135.
        missing: Additional strings that mark a missing value.
        not_missing: Strings, such as "NA", that are labels and not missing values.
        text: Columns to read as labels, exactly as they are written.
        drop: Columns to ignore.
        categories: The labels of each categorical column, in the order of their codes.
        allow_unseen: Pass labels that the model never saw to it, instead of raising an error.
        on_warning: Called with each note on skipped rows, merged labels and other assumptions.
        is_second_file: Set by whyso for the reference or holdout file, whose own delimiter,
            decimal mark and date order take precedence over these options.

    Returns:
        An immutable set of options.

    Example:
        >>> from whyso.io import ReadOptions
        >>> reading = ReadOptions(separator=";", decimal=",", missing=("-",))
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    columns: tuple[str, ...] = ()
    skip_rows: int | None = None
    totals: Literal["drop", "keep"] | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    reference_encoding: str = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None
    percent: Literal["points", "fraction"] | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categories: Mapping[str, Sequence[Hashable]] = field(default_factory=dict)
    allow_unseen: bool = False
    on_warning: Callable[[str], object] = warn
    is_second_file: bool = False

    def to_second_file(self) -> ReadOptions:
        """Return the options for a reference or holdout file, which may be formatted otherwise."""
        return replace(self, skip_rows=None, encoding=self.reference_encoding, is_second_file=True)
