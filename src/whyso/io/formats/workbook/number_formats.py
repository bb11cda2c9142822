"""What a spreadsheet's number format adds to a number: a percent sign, digits or a currency."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from whyso.io.columns.numbers import find_currencies

# A quoted or escaped literal, a spacer, a bracketed modifier, or one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.')
_FIXED_DECIMALS = re.compile(r"0+\.0+")
_LITERAL_CHARACTERS = " -+/():"


@dataclass(frozen=True)
class NumberFormat:
    is_percent: bool = False
    currency: str | None = None
    decimal_count: int = 0
    mask: tuple[str | None, ...] = ()  # literals, and None for each digit that is always shown

    @property
    def is_zero_padded(self) -> bool:
        return self.mask.count(None) > 1 and not self.decimal_count

    def format_value(self, value: float) -> str | None:
        """Return the cell's text, such as "007" or "1.10"; None if it rounds or has no mask."""
        if not self.mask or value < 0 or round(value, self.decimal_count) != value:
            return None
        digit_count = self.mask.count(None)
        integer_part, point, decimals = f"{value:.{self.decimal_count}f}".partition(".")
        integer_part = integer_part.zfill(digit_count)
        first_end = len(integer_part) - digit_count + 1  # the first placeholder takes extra digits
        digits = iter([integer_part[:first_end], *integer_part[first_end:]])
        text = "".join(next(digits) if part is None else part for part in self.mask)
        return (text + point + decimals).strip()


GENERAL = NumberFormat()


@cache
def parse_number_format(code: str) -> NumberFormat:
    """Return the meaning of an Excel format code, by its section for positive numbers."""
    tokens = _TOKEN.findall(code)
    tokens = [token for token in tokens[: [*tokens, ";"].index(";")] if token[0] not in "_*"]
    if "%" in tokens:
        return NumberFormat(is_percent=True)
    section = "".join(tokens)
    # [$€-407] is a symbol with its locale, and [$-407] is only a locale.
    literal_text = section.replace("[$", "[").replace("\\", "")
    if currency := find_currencies(pa.array([literal_text]))[0].as_py():
        return NumberFormat(currency=currency)
    if _FIXED_DECIMALS.fullmatch(section):
        integer_part, _, decimals = section.partition(".")
        return NumberFormat(decimal_count=len(decimals), mask=(None,) * len(integer_part))
    is_mask = all(token[0] in f'0"\\{_LITERAL_CHARACTERS}' for token in tokens)
    if not is_mask or "0" not in tokens or len(tokens) == 1:
        return GENERAL
    return NumberFormat(mask=tuple(map(_parse_mask_token, tokens)))


def _parse_mask_token(token: str) -> str | None:
    if token == "0":
        return None
    return token[1:-1] if token.startswith('"') else token[-1]
