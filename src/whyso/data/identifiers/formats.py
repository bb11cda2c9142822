"""Classification of a column by the format of its distinct values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.identifiers.names import is_entity_word
from whyso.data.identifiers.person_names import is_person_name

MIN_LONG_DIGIT_COUNT = 7
MIN_UNIFORM_IQR = 0.38  # over the range: about 0.5 for uniform values, and under 0.3 for normal
_MIN_LONG_NUMBER_COUNT = 5  # fewer distinct numbers cannot be told from amounts
_MIN_LOGNORMAL_COUNT, _MIN_LOGNORMAL_CORRELATION = 100, 0.99  # uniform numbers give about 0.977
_MIN_NAME_COUNT = 3  # of the distinct values that must be recognised as names

_PERSONAL_DATA = re.compile(
    r"""
    [\w.+-]@[\w-]+\.[^\W\d]                                         # e-mail address
    | (?<![\d-])\d{3}-\d\d-\d{4}(?![\d-])                           # US social security number
    | (?<![A-Z])[A-Z]{2}\d\d\ ?[A-Z\d]{4}\ ?\d{4}\ ?\d{3}           # IBAN
    | (?<!\d)\d{4}([ -]\d{4}){3}(?!\d)                              # card number
    | [\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}                        # UUID
    | (?<![\w+])\+\d(?:[ ().-]{0,2}\d){8,14}(?![\d.])               # international phone number
    | \(\d{3}\)\ ?\d{3}-\d{4}                                       # North American phone number
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(
    r"""
    [A-Z]{2}\ ?(\d\d\ ?){3}[A-Z]                                    # UK national insurance number
    | (?=.*\d)(?=.*[A-Z])[A-Z\d]{16,}={0,2}                         # hash or token
    | (?=(.*\d){3})(?=(.*[A-Z]){2})(?=.*\d[A-Z]+\d)[A-Z\d]{8,}      # interleaved letters and digits
    | [*X•][*X•\ -]{2,}\d{4}                                        # masked, but for four digits
    | (\d{1,3}\.){3}\d{1,3}                                         # IPv4 address
    | [A-Z]{1,5}[\ _/#-]?\d{6,}[A-Z]?                               # prefixed serial number
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STREET_ADDRESS = re.compile(
    r"""
    \b\d+[a-z]?,?\ (\S+\ ){1,3}(ave|avenue|blvd|boulevard|close|court|crescent|ct|dr|drive|lane
        |ln|pl|place|rd|road|sq|square|st|street|terrace|way)\b
    | \b(apt|flat|suite|box)\.?\ \d
    | (stra(ss|ß)e|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej)\ \d
    | \b\d+,?\ (avenue|boulevard|chemin|rue)\ [^\W\d]
    | ^(avenida|calle|piazza|rua|via|viale)\ \D+\d
    | ^\d+\ .*\b[a-z]{2}\ \d{5}(-\d{4})?$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR, _MONTH_NUMBER, _DAY = r"(19|20)\d\d", "(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    rf"""
    (\d{{4}}[-/.]{_MONTH_NUMBER}[-/.]{_DAY}
        | {_DAY}[-/.]{_DAY}[-/.]({_YEAR}|\d\d)
        | {_YEAR}(0[1-9]|1[0-2])([0-2]\d|3[01])?
        | {_YEAR}[-/ ]?[-/QWM]\d\d? | ([QWM]?\d\d?)[-/ ]{_YEAR}
        | (\d\d?[- ]?)?{_MONTH}[- ]?(\d\d?,?\ )?\d\d(\d\d)?
    )([ T]\d\d?:\d\d.*)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"""
    [-+$€£¥\ ]*(\d{1,3}(,\d{3})+(\.\d+)?|\d+[.,]\d+)\ ?[%$€£]? | \d+\ ?% | [$€£¥]\d+
    | \d{1,3}(\ \d00)?\ 000 | \d+000\+                                # 2 500 000, 1000000+
    | \d{1,3}[05](/\d{1,3}[05]){2}                                   # split limits: 100/300/50
    """,
    re.VERBOSE,
)
_RANGE = re.compile(r"(\d[\d,.]*) ?(?:-|–|to|/) ?(\d[\d,.]*)")
_DIGIT_GROUPS = re.compile(r"[A-Za-z]{0,5}[\d ()+./_#-]+(?:[A-Za-z]{1,2}\d*)?")
_PREFIXED_NUMBER = re.compile(r"([A-Za-z]+)[ _#-]*\d+")


def contains_personal_data(text: str) -> bool:
    """Return True if `text` has an e-mail address, a phone number or the like anywhere in it."""
    return _PERSONAL_DATA.search(text) is not None


def are_dates(texts: Sequence[str]) -> bool:
    """Return True if at least 80% of `texts` are dates, months or quarters."""
    return _compute_match_fraction(_DATE.fullmatch, texts) >= 0.8


def are_amounts(texts: Sequence[str]) -> bool:
    """Return True for decimals, money, percentages and bins such as `10000-19999`."""
    is_amount = _compute_match_fraction(_AMOUNT.fullmatch, texts) >= 0.8
    return is_amount or _compute_match_fraction(_is_range, texts) >= 0.6


def are_identifier_texts(texts: Sequence[str]) -> bool:
    """Return True if enough of a column's distinct `texts` have an identifier's format."""
    if _compute_match_fraction(contains_personal_data, texts) >= 0.1:
        return True
    if are_dates(texts) or are_amounts(texts):
        return False
    if _compute_match_fraction(_is_code, texts) >= 0.5:
        return True
    if _compute_match_fraction(_STREET_ADDRESS.search, texts) >= 0.2:
        return True
    name_count = sum(map(is_person_name, texts))
    return name_count >= max(_MIN_NAME_COUNT, 0.15 * len(texts))


def are_long_numbers(distinct: Floats) -> bool:
    """Return True if sorted integers look like account, phone or card numbers.

    Those have one length, apart from lost leading zeros. Amounts vary in length, are round, or
    cluster about a mean.
    """
    distinct = distinct[distinct > 0]
    if len(distinct) < _MIN_LONG_NUMBER_COUNT or are_round(distinct, 100):
        return False
    lengths = np.floor(np.log10(distinct)) + 1
    length = np.median(lengths)
    if length < MIN_LONG_DIGIT_COUNT or (length == 8 and _are_packed_dates(distinct)):
        return False
    if are_lognormal(distinct):
        return False
    if length >= 12:
        return True
    has_one_length = np.mean(lengths == lengths[-1]) >= 0.75
    return bool(has_one_length and (length >= 9 or are_uniform(distinct)))


def are_lognormal(distinct: Floats) -> bool:
    """Return True if sorted numbers are distributed like amounts, by a normal probability plot."""
    from scipy.special import ndtri

    distinct = distinct[distinct > 0]
    if len(distinct) < _MIN_LOGNORMAL_COUNT or are_uniform(distinct):
        return False
    quantiles = ndtri((np.arange(len(distinct)) + 0.5) / len(distinct))
    return bool(np.corrcoef(np.log(distinct), quantiles)[0, 1] >= _MIN_LOGNORMAL_CORRELATION)


def are_round(distinct: Floats, unit: int) -> bool:
    """Return True if at least half of the numbers are multiples of `unit`."""
    return bool(np.mean(distinct % unit == 0) >= 0.5)


def are_uniform(distinct: Floats) -> bool:
    """Return True if sorted numbers are about uniform, without the thin tails of a measurement."""
    low, high = np.quantile(distinct, [0.25, 0.75])
    return bool(high - low >= MIN_UNIFORM_IQR * (distinct[-1] - distinct[0]))


def _are_packed_dates(numbers: Floats) -> bool:
    """Return True for dates written as YYYYMMDD."""
    return are_dates([f"{number:.0f}" for number in numbers[:: max(len(numbers) // 100, 1)]])


def _is_code(text: str) -> bool:
    if _CODE.fullmatch(text):
        return True
    if (prefixed := _PREFIXED_NUMBER.fullmatch(text)) and is_entity_word(prefixed[1]):
        return len(prefixed[0]) - len(prefixed[1]) > 1  # `Policy 12`, but not `loan1`
    digit_count = sum(character.isdigit() for character in text)
    return digit_count >= MIN_LONG_DIGIT_COUNT and _DIGIT_GROUPS.fullmatch(text) is not None


def _is_range(text: str) -> bool:
    if not (match := _RANGE.fullmatch(text)):
        return False
    low, high = (re.sub(r"\D", "", bound) for bound in match.groups())
    is_rising = (len(low), low) < (len(high), high)
    is_round = high.endswith(("00", "99")) and low.endswith(("0", "1"))
    return is_rising and (is_round or bool(re.fullmatch(f"({_YEAR}){{2}}", low + high)))


def _compute_match_fraction(predicate: Callable[[str], object], texts: Sequence[str]) -> float:
    return sum(bool(predicate(text)) for text in texts) / max(len(texts), 1)
