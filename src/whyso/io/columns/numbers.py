"""Parsing formatted numbers: 1,200.5, 1.200,5, $1,200, (40), 13.5%."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whyso.data.arrays import Bools, Floats
from whyso.io.arrow_arrays import match_regex, to_mask
from whyso.io.column_schema import InvalidValueError, ValueRange
from whyso.io.names import BOOLEAN_LITERALS

_CODES = "EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\$|\p{{Sc}}|{_CODES})"
_CODE_BY_SYMBOL = {"€": "EUR", "$": "USD", "US$": "USD", "£": "GBP", "¥": "JPY", "₹": "INR"}
# Applied in order, these leave only an optional minus sign and digits with their separators.
_SUBSTITUTIONS = (
    ("[−–]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([^-+].*)-$", r"-\1"),
    (rf"^([-+]?) ?{_CURRENCY} ?([-+]?)|\s?{_CURRENCY}$", r"\1\2"),
    (r"^\+", ""),
    (r"^([^eE]*?) ?%$", r"\1"),
    *((f"(?i)^{word}$", str(value)) for word, value in BOOLEAN_LITERALS.items()),
)
_THOUSANDS_SEPARATORS = {".": "[, '’]", ",": "[. '’]"}  # by decimal mark


def _build_number_pattern(mark: str) -> str:
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{_THOUSANDS_SEPARATORS[mark]}\d{{3}})+"
    integer += r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == ".")  # lakhs and crores
    digits = rf"(?:{integer})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"(?i)^-?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$"


def parse_plain_numbers(text: pa.Array) -> Floats | None:
    """Return the values if Arrow can cast every string to a float (the fast path), or else None."""
    try:
        pc.cast(text[:64], pa.float64())  # a cast is slow to fail
        return np.asarray(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


class NumberCandidates:
    """A column of trimmed strings, parsed with each decimal mark into `by_mark`; NaN if invalid."""

    def __init__(self, text: pa.Array) -> None:
        encoded = text.dictionary_encode()
        self._codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
        unique = pa.concat_arrays([encoded.dictionary, pa.nulls(1, text.type)])
        self._unique = self._digits = pc.utf8_normalize(unique, "NFKC")
        for pattern, replacement in _SUBSTITUTIONS:
            self._digits = pc.replace_substring_regex(self._digits, pattern, replacement)
        self.is_present = to_mask(text.is_valid())
        self.is_percent = match_regex(self._unique, "%")[self._codes]
        self.by_mark = {mark: self.parse_values(mark) for mark in ".,"}

    def parse_values(self, mark: str, exponent: str = "") -> Floats:
        """Return the values under the decimal `mark`, each with `exponent` (such as "e-2")."""
        is_valid = pc.match_substring_regex(self._digits, _build_number_pattern(mark))
        digits = pc.if_else(is_valid, self._digits, None)
        digits = pc.replace_substring_regex(digits, _THOUSANDS_SEPARATORS[mark], "")
        digits = pc.replace_substring(digits, ",", ".")
        if exponent:  # 13.5 / 100 need not round to the same float as 13.5e-2
            digits = pc.replace_substring_regex(digits, r"^([-\d.]+)$", rf"\1{exponent}")
        return np.asarray(pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False))[self._codes]

    def find_currencies(self) -> pa.Array:
        """Return each cell's currency symbol or code, or null where it has none."""
        return find_currencies(self._unique).take(self._codes)

    @property
    def is_number(self) -> Bools:
        return ~(np.isnan(self.by_mark["."]) & np.isnan(self.by_mark[","]))

    @property
    def is_ambiguous(self) -> Bools:
        point, comma = self.by_mark["."], self.by_mark[","]
        return (point < comma) | (point > comma)

    def infer_decimal_mark(self) -> str | None:
        """Return the decimal mark under which more values are valid, or None for a tie."""
        point, comma = (~np.isnan(self.by_mark[mark]) for mark in ".,")
        if point.sum() == comma.sum():
            is_dollar_or_pound = match_regex(self._unique, r"^[-(]?[$£]")[self._codes]
            return "." if (is_dollar_or_pound & self.is_ambiguous).any() else None
        return "." if point.sum() > comma.sum() else ","

    def infer_percent_scale(self, mark: str | None, value_range: ValueRange) -> str | None:
        """Return "points" or "fraction", whichever fits the reference's range, or None."""
        points = self.by_mark[mark or self.infer_decimal_mark() or "."][self.is_percent]
        points = points[np.isfinite(points) & (points != 0)]
        if not len(points):
            return None
        scale = value_range.select_candidate({"points": points, "fraction": points / 100})
        # A range from 0 to 100 contains both candidates, but its values are not fractions.
        is_in_range = value_range.low <= np.median(points) <= value_range.high
        return scale or ("points" if is_in_range and value_range.median_magnitude > 3 else None)


def find_currencies(text: pa.Array) -> pa.Array:
    """Return the first currency symbol or code in each string, or null."""
    return pc.struct_field(pc.extract_regex(text, f"(?P<currency>{_CURRENCY})"), 0)


def require_one_currency(symbols: pa.Array, currency: str | None) -> str | None:
    """Return the currency of a column, given each cell's symbol and that of earlier rows."""
    for symbol in symbols.drop_null().unique().to_pylist():
        currency = currency or symbol
        if _CODE_BY_SYMBOL.get(symbol, symbol) != _CODE_BY_SYMBOL.get(currency, currency):
            raise InvalidValueError(
                to_mask(pc.equal(symbols, symbol)),
                f"which is in {symbol}, but the column's other amounts, here or in the reference, "
                f"are in {currency}. Convert them to one currency.",
            )
    return currency


@dataclass(frozen=True)
class NumberNotation:
    """A column's decimal mark and percent scale. None means that it could not be inferred."""

    mark: str | None
    percent: str | None

    def select_values(self, candidates: NumberCandidates) -> Floats:
        """Return the values in this notation. Raise an error for an invalid or ambiguous one."""
        if (is_invalid := candidates.is_present & ~candidates.is_number).any():
            raise InvalidValueError(
                is_invalid,
                "which is not a number. Correct it, pass --missing with that text if it marks "
                "a missing value, or pass --categories if the model was fitted on labels' codes.",
            )
        values = self._scale_percentages(candidates, self.mark or ".")
        if self.mark is None:
            if (is_ambiguous := candidates.is_ambiguous).any():
                point, comma = (candidates.by_mark[mark] for mark in ".,")
                raise InvalidValueError(
                    is_ambiguous,
                    lambda k: (
                        f"which is {point[k]:g} with a decimal point and {comma[k]:g} with a "
                        "decimal comma. Pass --decimal point or --decimal comma."
                    ),
                )
            values = np.where(np.isnan(values), self._scale_percentages(candidates, ","), values)
        elif (has_other_mark := candidates.is_present & np.isnan(values)).any():
            raise InvalidValueError(
                has_other_mark,
                f"but the column's decimal mark is {self.mark!r}. Write all its numbers in one "
                "format, or pass the other --decimal.",
            )
        if self.percent is None and (is_ambiguous := candidates.is_percent & (values != 0)).any():
            raise InvalidValueError(
                is_ambiguous,
                lambda k: (
                    f"and no reference range determines whether that is {values[k]:g} or "
                    f"{values[k] / 100:g}. Pass --percent points for the first, or --percent "
                    "fraction."
                ),
            )
        return values

    def _scale_percentages(self, candidates: NumberCandidates, mark: str) -> Floats:
        values = candidates.by_mark[mark]
        if self.percent != "fraction" or not candidates.is_percent.any():
            return values
        return np.where(candidates.is_percent, candidates.parse_values(mark, "e-2"), values)
