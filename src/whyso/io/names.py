"""Matching column names and labels regardless of letter case, spacing and number format."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from whyso.text.format import format_list

Name = TypeVar("Name", bound=Hashable)

# As Excel writes them in English, German, French and Spanish.
BOOLEAN_LITERALS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), 1),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), 0),
}
# If training code read one of these as missing and cast it to `str`, the model knows it as "nan".
_NAN_SPELLINGS = ("", "?", "NA", "N/A", "n/a", "None", "null", "NULL")
# Full-width forms of ASCII, and the NUL with which fixed-width exports pad. NFKC would also turn
# the label m² into m2.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0: 32, ord("_"): 32}
_PLAIN_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d\d?|\d{4,})$")  # 1,200 may have a thousands separator


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, trimmed, and with one space for each run of whitespace."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def casefold_name(name: Hashable) -> str:
    """Return a comparison key that ignores letter case, width, spacing and a final period."""
    return normalize_text(str(name).translate(_TO_ASCII)).casefold().removesuffix(".")


def list_spellings(text: str) -> list[str]:
    """Return the other spellings of a label to try on a model that cannot list its labels."""
    label, value = normalize_text(text), _parse_number(text)
    cases = [label.lower(), label.capitalize(), label.title(), label.upper()] * (len(label) > 1)
    integer = [str(int(value))] if value is not None and float(value).is_integer() else []
    return [label, f" {label}", *cases, *integer, *["nan"] * (label in _NAN_SPELLINGS)]


class NameMatcher(Generic[Name]):
    """Looks up a string among `names`, by the strictest comparison that gives a unique match."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names = tuple(names)
        self._indices: dict[tuple[int, Hashable], list[int]] = {}  # by comparison and key
        for index, name in enumerate(self.names):
            keys = _compute_keys(str(name))
            # A number has many spellings, but the label "1.1" is not the label "1.10".
            for key in enumerate(keys[:-1] if isinstance(name, str) else keys):
                if key[-1] is not None:
                    self._indices.setdefault(key, []).append(index)
        widths = {len(name) for name in self.names if isinstance(name, str) and name.isdecimal()}
        self._code_width = widths.pop() if len(widths) == 1 else 0

    def find_index(self, text: Hashable, exact: bool = False) -> int | None:
        """Return the index of the matching name, or None. With `exact`, only spacing may differ."""
        keys = _compute_keys(str(text), self._code_width)
        for key in enumerate(keys[:2] if exact else keys):
            if len(indices := self._indices.get(key, [])) == 1:
                return indices[0]
        return None

    def find_name(self, text: Hashable) -> Name | None:
        index = self.find_index(text)
        return None if index is None else self.names[index]


def match_label(text: str, labels: Iterable[Name], option: str) -> Name:
    """Return the class or column that `option`'s value names: "1" matches 1, and "YES" "yes"."""
    matcher = NameMatcher(labels)
    label = matcher.find_name(text)
    if label is None:
        raise ValueError(f"{option}: {text!r} is not among {format_list(matcher.names)}.")
    return label


def _compute_keys(text: str, code_width: int = 0) -> list[Hashable]:
    """Return the comparison keys of `text` from strictest to loosest, with None if inapplicable."""
    code = _normalize_digits(text)
    if code is not None and code.isdecimal():  # a spreadsheet saves 007 as 7
        code = code.zfill(code_width)
    return [text, normalize_text(text), casefold_name(text), code, _parse_number(text)]


def _normalize_digits(text: str) -> str | None:
    """Return a number's digits without what an export changes: "36.0" is "36", "1,5" is "1.5"."""
    if (boolean := BOOLEAN_LITERALS.get(casefold_name(text))) is not None:
        return str(boolean)
    code = _DECIMAL_COMMA.sub(r"\1.\2", text.strip())
    return code.removesuffix(".0") if _PLAIN_DECIMAL.fullmatch(code) else None


def _parse_number(text: str) -> float | None:
    try:
        value = float(_DECIMAL_COMMA.sub(r"\1.\2", text))
    except ValueError:
        return BOOLEAN_LITERALS.get(casefold_name(text))
    # Long ids that round to the same float are still different labels.
    return value if abs(value) < 2**53 and "_" not in text else None
