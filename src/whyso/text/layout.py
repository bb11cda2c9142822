"""Fitting labels and columns of numbers into a fixed width, measured in terminal cells.

rich is imported on use, since computing a result needs none of this.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from whyso.text.format import format_number, replace_control_characters

FONT_SIZE = 9.5
LABEL_WIDTH = 26


def measure_width(text: str) -> int:
    """Return the display width: 2 cells for a wide character, and 0 for a combining one."""
    from rich.cells import cell_len

    return cell_len(text)


def _crop_text(text: str, max_width: int) -> str:
    """Return the longest prefix that fits in `max_width`, of a `text` that does not fit."""
    from rich.cells import set_cell_size

    cropped = set_cell_size(text, max_width)  # pads with a space where it splits a wide character
    return cropped if text.startswith(cropped) else cropped[:-1]


def shorten_text(text: str, max_width: int = LABEL_WIDTH) -> str:
    """Return one line with the middle elided, because similar names often differ at the end."""
    text = replace_control_characters(text)
    if measure_width(text) <= max_width:
        return text
    prefix = _crop_text(text, max_width // 2)
    return f"{prefix}…{_crop_text(text[::-1], max_width - 1 - measure_width(prefix))[::-1]}"


def wrap_text(text: str, max_width: int = LABEL_WIDTH, max_lines: int = 2) -> str:
    """Return `text` in at most `max_lines` lines, with the last one shortened if necessary.

    A line ends at a space, or else after `_`, `-` or `/`, which separate words in column names.
    """
    text = replace_control_characters(text)
    if max_lines == 1 or measure_width(text) <= max_width:
        return shorten_text(text, max_width)
    prefix = _crop_text(text, max_width)
    breaks = text.rfind(" ", 0, len(prefix) + 1), max(map(prefix.rfind, "_-/")) + 1
    end = next((index for index in breaks if index >= len(prefix) // 3 > 0), len(prefix))
    return f"{text[:end].rstrip()}\n{wrap_text(text[end:].lstrip(), max_width, max_lines - 1)}"


def wrap_text_evenly(text: str, max_width: int, max_lines: int) -> str:
    """Return `text` wrapped into lines of similar width, for centred labels."""
    best = wrap_text(text, max_width, max_lines)
    for line_width in range(max_width - 1, max_width // 2, -1):
        candidate = wrap_text(text, line_width, max_lines)
        if candidate.split() != best.split() or candidate.count("\n") > best.count("\n"):
            break
        best = candidate
    return best


def format_name_and_value(name: str, value: str | None) -> str:
    """Return `name = value`, on two lines if a long name would displace the value."""
    if value is None:
        return wrap_text(name)
    line = replace_control_characters(f"{name} = {value}")
    if measure_width(line) <= LABEL_WIDTH:
        return line
    return f"{shorten_text(name)}\n= {shorten_text(value, LABEL_WIDTH - 2)}"


def format_aligned_number(value: float, max_magnitude: float, signed: bool = False) -> str:
    """Return `value` with the decimals that give `max_magnitude` 3 digits, so a column aligns."""
    if value == 0 or not 1e-4 <= max_magnitude < 1e15:
        return format_number(value, signed=signed)
    decimal_count = max(0, 2 - math.floor(math.log10(max_magnitude)))
    if round(value, decimal_count) == 0:
        return "≈0"
    return f"{value:{'+' if signed else ''},.{decimal_count}f}".replace("-", "−")


def format_estimates(
    values: NDArray[np.float64], stderr: NDArray[np.float64] | None = None, signed: bool = False
) -> list[str]:
    """Return `value ± stderr` for each value. A `stderr` of 0 is omitted, and NaN shows as `?`."""
    texts = [format_aligned_number(value, abs(values).max(), signed) for value in values]
    for index, error in enumerate(() if stderr is None else stderr):
        if math.isnan(error):
            texts[index] += " ± ?"
        elif error:
            texts[index] = _format_with_stderr(values[index], float(f"{error:.1g}"), signed)
    return texts


def _format_with_stderr(value: float, stderr: float, signed: bool) -> str:
    """Return `value ± stderr`, rounded to the one digit of `stderr` unless that is too long."""
    magnitude = max(abs(value), stderr)
    if not max(1e-5, 1e-6 * magnitude) <= stderr <= magnitude < 1e15:
        digits = int(min(math.log10(magnitude / stderr), 2)) + 1 if math.isfinite(magnitude) else 1
        return f"{format_number(value, digits, signed)} ± {format_number(stderr, 1)}"
    decimal_count = -math.floor(math.log10(stderr))
    value = round(value, decimal_count)
    text = f"{value:{'+' if signed and value else ''}z,.{max(decimal_count, 0)}f}"
    return f"{text.replace('-', '−')} ± {format_number(stderr, 1)}"
