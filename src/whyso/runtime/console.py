"""Printing to a standard output whose encoding, such as cp1252, lacks some characters."""

from __future__ import annotations

import codecs
import io
import sys

ERROR_HANDLER = "whyso.transliterate"

_ASCII_FORMS = {
    **dict.fromkeys("−–", "-"),
    **dict.fromkeys("“”", '"'),
    "’": "'",
    "\N{NBSP}": " ",
    "×": "x",
    "·": "*",
    "±": "+/-",
    "²": "^2",
    "…": "...",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "→": "->",
    "∞": "inf",
}


def install_encoding_fallback() -> None:
    """Make `sys.stdout` transliterate the characters that it cannot encode.

    Results are plain strings that users print themselves, so only the stream can do this. A
    Unicode stream, or one with an error handler that the user chose, is left unchanged.
    """
    if (
        isinstance(sys.stdout, io.TextIOWrapper)
        and sys.stdout.errors in ("strict", "surrogateescape")
        and not codecs.lookup(sys.stdout.encoding).name.startswith("utf")
    ):
        sys.stdout.reconfigure(errors=ERROR_HANDLER)


def _transliterate_character(error: UnicodeError) -> tuple[str | bytes, int]:
    """Return the first unencodable character's ASCII form or escape, and the index to resume at."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    if "\udc80" <= character <= "\udcff":  # an undecoded byte of a file name
        return character.encode("ascii", "surrogateescape"), error.start + 1
    escaped = character.encode("ascii", "backslashreplace").decode()
    return _ASCII_FORMS.get(character, escaped), error.start + 1


codecs.register_error(ERROR_HANDLER, _transliterate_character)
