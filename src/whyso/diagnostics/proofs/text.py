"""Text that the results of several searches share."""

from __future__ import annotations

from typing import Any

from whyso.text.format import format_number, format_value


def format_pair(first: Any, second: Any) -> tuple[str, str]:
    """Return the texts of a column's two values, in one style, with digits that differ."""
    texts = format_value(first), format_value(second)
    if not (isinstance(first, float) and isinstance(second, float)) or first == second:
        return texts
    if texts[0] != texts[1] and max(abs(first), abs(second)) < 10_000:
        return texts
    pairs = ((format_number(first, n), format_number(second, n)) for n in range(4, 18))
    return next((pair for pair in pairs if pair[0] != pair[1]), texts)
