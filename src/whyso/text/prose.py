"""Formatters of names and numbers inside sentences."""

from __future__ import annotations

from whyso.text.format import format_probability
from whyso.text.layout import shorten_text

MAX_NAME_WIDTH = 80


def format_name(text: object) -> str:
    """Return a user's name or value on one line, shortened to `MAX_NAME_WIDTH`."""
    return shorten_text(str(text), MAX_NAME_WIDTH)


def quote_name(text: object) -> str:
    return f"“{format_name(text)}”"


def add_thousands_separators(text: str) -> str:
    """Return `text` with the separator that `format_value` omits from a possible year."""
    return f"{int(text):,}" if text.isdecimal() else text


def capitalize_first(text: str) -> str:
    """Return `text` with an upper-case first letter. A user's name must keep its case."""
    return text[:1].upper() + text[1:]


def format_prose_percent(fraction: float) -> str:
    """Return a percentage, with `under` and `over` in place of `<` and `>`."""
    return format_probability(fraction).replace("<", "under ").replace(">", "over ")


def format_count_word(item_count: int) -> str:
    """Return a count under 10 as a word, such as `three` or `no`, and any other in digits."""
    words = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    return words[item_count] if item_count < len(words) else f"{item_count:,}"


def format_metric(value: float, signed: bool = False) -> str:
    """Return a unitless metric, such as a Gini, an R² or a correlation, with 3 decimals."""
    return f"{value:{'+' if signed and round(value, 3) else ''}z.3f}".replace("-", "−")


def join_sentences(*parts: str | None) -> str:
    """Return the non-empty `parts`, joined by spaces."""
    return " ".join(part for part in parts if part)
