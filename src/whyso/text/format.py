"""Formatters of numbers, table values and lists."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Control characters can inject terminal escape sequences, and make an SVG file invalid.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")
_ENCLOSED_TEXT = re.compile(r"“[^”]*”|\([^)]*\)")
_LIST_COMMA = re.compile(r",(?!\d)|(?<!\d),")  # not a thousands separator


def format_number(value: float, digits: int = 3, signed: bool = False) -> str:
    """Return `value` with `digits` significant digits, all its integer digits and a true minus."""
    magnitude = abs(value)
    if magnitude == 0:
        return "0"
    if not math.isfinite(magnitude) or not 1e-5 <= magnitude < 1e15:
        text = f"{magnitude:.{digits}g}"
    else:
        decimal_count = max(0, digits - 1 - math.floor(math.log10(magnitude)))
        text = f"{magnitude:,.{decimal_count}f}"
        text = text.rstrip("0").rstrip(".") if decimal_count else text
    return ("−" if value < 0 else "+" if signed else "") + text


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage, which is never rounded to 0% or 100%."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.999 < fraction < 1:
        return ">99.9%"
    return f"{fraction:.1%}" if 0 < fraction < 0.0995 or 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_probability(probability: float) -> str:
    """Return a percentage, without the rounding error of a sum that would turn 0% into <0.1%."""
    return format_percent(abs(round(float(probability), 12)))


def format_probability_change(change: float, brief: bool = False) -> str:
    """Return the magnitude of a change in probability, such as `0.46 percentage points`."""
    points, unit = 100 * abs(change), "point" if brief else "percentage point"
    if points < 0.005:
        return f"under 0.01 {unit}s"
    text = f"{min(points, 99.9):.1f}" if 99.5 <= points < 100 else format_number(points, 2)
    return f"{text} {unit}{'' if text == '1' else 's'}"


def format_count(item_count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 row` or `1,200 rows`."""
    return f"{item_count:,} {noun}{'' if item_count == 1 else 's'}"


def replace_control_characters(text: object) -> str:
    """Return `str(text)` with a space for each run of control characters."""
    return _CONTROL_CHARACTERS.sub(" ", str(text))


def format_value(value: Any) -> str:
    """Return the display text of a value from `Column.get_value`."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        is_year_like = value.is_integer() and 0 <= value < 10_000
        return f"{value:.0f}" if is_year_like else format_number(value, digits=4)
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return f"{value:%Y-%m-%d}"
    return str(value)


def are_years(values: ArrayLike) -> bool:
    """Return whether every value that is not NaN is between 1800 and 2100."""
    values = np.asarray(values, float)
    return bool(np.all(np.isnan(values) | ((values >= 1800) & (values <= 2100))))


def format_list(items: Iterable[Any], max_count: int = 6) -> str:
    """Return the reprs of the first `max_count` items, for an error message."""
    items = list(items)
    text = ", ".join(map(_format_item, items[:max_count]))
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count:,} more"


def _format_item(item: Any) -> str:
    """Return the repr, without the type that NumPy 2 adds to a scalar's, as in `np.int64(3)`."""
    if isinstance(item, np.number | np.bool_):
        return str(item)
    return repr(str(item) if isinstance(item, np.str_) else item)


def quote_if_ambiguous(label: str) -> str:
    """Return `label` for a sentence: in quotes if it has a comma outside quotes and brackets."""
    return f"“{label}”" if _LIST_COMMA.search(_ENCLOSED_TEXT.sub("", label)) else label


def join_words(items: Sequence[str], max_count: int = 6) -> str:
    """Return `a, b and c`, or `a, b and 7 more` if there are more than `max_count` items.

    An item that has a comma of its own is quoted.
    """
    if len(items) > max_count:
        items = [*items[: max_count - 1], f"{len(items) - max_count + 1:,} more"]
    items = list(map(quote_if_ambiguous, items))
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def suggest_name(unknown_name: Hashable, known_names: Iterable[Hashable]) -> str:
    """Return a sentence that suggests the closest known name, or else lists the known names."""
    name_by_text = {str(name).lower(): name for name in known_names}
    if matches := get_close_matches(str(unknown_name).lower(), name_by_text, n=1):
        return f"Did you mean {name_by_text[matches[0]]!r}?"
    return f"Choose from {format_list(name_by_text.values())}."


def get_first_line(error: Exception) -> str:
    """Return the first line of the message, without a library's advice or stack trace."""
    return str(error).strip().partition("\n")[0]


def format_step(by: str, step: float) -> str:
    """Return the label of a step of `what_if(by=)`, such as `×1.1` or `+10%`."""
    # The rounding is for a tick at no change, which can be 1e-17.
    if by == "scale":
        return f"×{format_number(round(step, 12))}"
    return format_number(round(100 * step, 10), signed=True) + "%" * (by == "level")


def format_rate(fraction: float) -> str:
    """Return a percentage with enough digits to tell two near rates apart, or a dash for NaN."""
    if fraction != fraction:
        return "–"
    fraction = round(fraction, 12)  # a sum of all the weights is 1 only up to rounding
    if 0 < fraction < 0.01:
        return f"{format_number(100 * fraction, 2)}%" if fraction >= 1e-5 else "<0.001%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"
