"""One sheet of a workbook: its values, and the markup that changes their meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from whyso.data.arrays import Array
from whyso.io.formats.workbook.number_formats import GENERAL, NumberFormat

CellIndex: TypeAlias = tuple[int, int]  # row and column, from 0


@dataclass
class SheetContent:
    values: Array  # objects, rows × columns from A1, with "" for an empty cell
    merged_ranges: list[tuple[CellIndex, CellIndex]] = field(default_factory=list)  # inclusive
    uncalculated_cells: list[CellIndex] = field(default_factory=list)
    # By column: the rows that have each format other than `GENERAL`.
    formatted_rows: dict[int, dict[NumberFormat, list[int]]] = field(default_factory=dict)

    def get_value(self, row: int, column: int) -> Any:
        row_count, column_count = self.values.shape
        return self.values[row, column] if row < row_count and column < column_count else ""

    def set_format(self, row: int, column: int, number_format: NumberFormat) -> None:
        if number_format is not GENERAL:
            self.formatted_rows.setdefault(column, {}).setdefault(number_format, []).append(row)
