"""Detecting special codes from the distribution of a numeric column.

A code lies at an end of the column. It is a sentinel number (−999, 9998), a frequent value far
from all others (365243), or a small negative integer in an otherwise non-negative column (−1, −7).
Zero is never a code.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints

MAX_CODES = 12  # at one end of a column
# The distance from a code to the nearest regular value, as a multiple of their range.
MIN_SENTINEL_DISTANCE = 2
MIN_POINT_MASS_DISTANCE = 10
MAX_TOP_CODE_DISTANCE = 25
MIN_CERTAIN_RATIO = 10_000  # of a point mass, such as 2³¹ − 1, to the largest regular value
MIN_POINT_MASS_ROWS, MIN_POINT_MASS_FRACTION = 5, 0.005
MIN_POSITIVE_CODE = 77
MIN_SMALL_CODE = -9
_SENTINEL_DIGITS = re.compile(r"9[5-9]|99+\d|([5-8])\1{2,}|77|88")
_PREVIEW_ROWS = 256


class CodeCandidates(NamedTuple):
    """`ambiguous` values are codes only if the model's trend does not continue to them."""

    certain: list[float]
    ambiguous: list[float]
    regular_values: Floats  # the other distinct values, ascending; empty if there is no candidate


def find_candidates(values: Floats, is_float32: bool = False) -> CodeCandidates:
    """Return the codes that the values alone suggest, as the column stores them."""
    certain: list[float] = []
    ambiguous: list[float] = []
    if not _can_have_codes(values, is_float32):
        return CodeCandidates(certain, ambiguous, np.empty(0))
    regular, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # The lower end is searched twice, because a high code inflates the range in the first search.
    for sign in -1, 1, -1:
        mirrored = sign * regular[::sign]
        code_count = _count_isolated(mirrored, counts[::sign], is_float32)
        kept_count = len(regular) - code_count
        for code in mirrored[kept_count:].tolist():
            is_certain = _is_certain(code, mirrored[:kept_count], sign, is_float32)
            (certain if is_certain else ambiguous).append(sign * code)
        kept = slice(kept_count) if sign > 0 else slice(code_count, None)
        regular, counts = regular[kept], counts[kept]

    code_count = _count_small_negatives(regular, counts)
    certain += regular[:code_count].tolist()
    regular, counts = regular[code_count:], counts[code_count:]
    # A column's only negative value may as well be the lowest point of a scale.
    is_lone_negative = len(regular) > 4 and regular[0] < 0 <= regular[1] and regular[0] % 1 == 0
    if is_lone_negative and _is_repeated(counts[0]):
        ambiguous.append(float(regular[0]))
        regular = regular[1:]
    return CodeCandidates(certain, ambiguous, regular)


def find_unseen_sentinels(values: Floats, regular: Floats) -> list[float]:
    """Return the `values`, such as −999, that are certain codes beside sorted `regular` values."""
    sentinels = []
    for sign in -1, 1:
        mirrored = sign * regular[::sign]
        limit = max(mirrored[-1], 99)
        outside = sign * values[values > limit if sign > 0 else values < -limit]
        if not len(outside):
            continue
        outside = np.unique(outside[np.isfinite(outside)])
        for code in outside[outside / 10 ** np.floor(np.log10(outside)) >= 9.9].tolist():
            if _is_isolated(code, mirrored, 1, False) and _is_certain(code, mirrored, sign, False):
                sentinels.append(sign * code)
    return sentinels


def restore_code(value: float, is_float32: bool) -> float:
    """Return the code as it was written before float32 rounded it: 99999999 for 1e8."""
    if not is_float32:
        return value
    written = float(str(np.float32(value)))
    is_rounded_up = 1e8 <= abs(written) < 1e16 and np.log10(abs(written)) % 1 == 0
    return written - float(np.sign(written)) if is_rounded_up else written


def _can_have_codes(values: Floats, is_float32: bool) -> bool:
    """Return False if the extremes rule out every kind of code, which avoids a sort."""
    low, high = (float(f.reduce(values, initial=np.nan)) for f in (np.fmin, np.fmax))
    if not low < high:
        return False
    is_negative_integer = low < 0 and low.is_integer()
    if is_negative_integer and (low >= MIN_SMALL_CODE or (values[values < 0] == low).all()):
        return True
    if any(np.isinf(end) or _is_sentinel(abs(end), is_float32) for end in (low, high)):
        return True
    if low >= 0 and high < MIN_POSITIVE_CODE:
        return False
    margin, preview = (high - low) / MIN_POINT_MASS_DISTANCE, values[:_PREVIEW_ROWS]
    return not ((preview > low + margin) & (preview < high - margin)).any()


def _is_sentinel(magnitude: float, is_float32: bool) -> bool:
    if magnitude < MIN_POSITIVE_CODE:
        return False
    digits = repr(restore_code(magnitude, is_float32)).removesuffix(".0").replace(".", "")
    return bool(_SENTINEL_DIGITS.fullmatch(digits))


def _is_repeated(row_count: int) -> bool:
    return bool(row_count >= MIN_POINT_MASS_ROWS)


def _count_isolated(values: Floats, counts: Ints, is_float32: bool) -> int:
    """Return how many of the highest distinct `values` are isolated from those below them."""
    code_count, min_rows = 0, MIN_POINT_MASS_FRACTION * counts.sum()
    for candidate_count in range(1, min(MAX_CODES, len(values) - 1) + 1):
        code, row_count = float(values[-candidate_count]), int(counts[-candidate_count])
        is_point_mass = _is_repeated(row_count) and row_count >= min_rows
        if code <= 0 or not (is_point_mass or _is_sentinel(code, is_float32)):
            break
        if _is_isolated(code, values[:-candidate_count], row_count, is_float32):
            code_count = candidate_count
    return code_count


def _is_isolated(code: float, regular: Floats, row_count: int, is_float32: bool) -> bool:
    """Return whether a positive `code` lies far enough above the sorted `regular` values."""
    distance = code - regular[-1]
    if _is_sentinel(code, is_float32):
        # A two-digit sentinel in one row may be an outlier, and beside one value it may be a price.
        is_plausible = (code > 99 or row_count > 1) and (len(regular) > 1 or regular[0] < 0)
        return bool(is_plausible and distance >= MIN_SENTINEL_DISTANCE * _get_extent(regular))
    has_enough_values = len(regular) >= (10 if regular[-1] > 0 else 3)
    is_far = distance >= MIN_POINT_MASS_DISTANCE * (regular[-1] - regular[0])
    return bool(has_enough_values and is_far and code >= MIN_POSITIVE_CODE)


def _is_certain(code: float, regular: Floats, sign: int, is_float32: bool) -> bool:
    """Return whether an isolated value cannot be a top code. `sign` undoes the mirroring."""
    if not _is_sentinel(code, is_float32):
        return bool(regular[-1] <= 0 or code >= MIN_CERTAIN_RATIO * np.abs(regular).max())
    return bool(sign < 0 or code - regular[-1] >= MAX_TOP_CODE_DISTANCE * _get_extent(regular))


def _get_extent(regular: Floats) -> float:
    """Return how far the values extend above 0, or their range if that is less and reliable."""
    extent = max(float(regular[-1]), 0.0)
    return min(extent, float(regular[-1] - regular[0])) if len(regular) >= 10 else extent


def _count_small_negatives(values: Floats, counts: Ints) -> int:
    """Return how many of the lowest distinct `values` are codes from −9 to −1."""
    negative_count = int(np.searchsorted(values, 0))
    negatives, regular = values[:negative_count], values[negative_count:]
    if not negative_count or len(regular) < 2 or values[0] < MIN_SMALL_CODE:
        return 0
    if (negatives % 1).any() or not _is_repeated(counts[:negative_count].max()):
        return 0
    # A distribution that wide would not end within three values below 0.
    if len(regular) >= 20 and negative_count <= (3 if np.median(regular) >= 50 else 1):
        return negative_count
    step = np.median(np.diff(regular[:10]))
    separated = np.flatnonzero(np.diff(values[: negative_count + 1]) >= 3 * step)
    code_count = int(separated[-1]) + 1 if len(separated) else 0
    # The sparse tail of a signed column also has empty intervals.
    max_row_count = counts[:code_count].max(initial=0)
    is_tail = negative_count - code_count > 1 or not _is_repeated(max_row_count)
    return 0 if is_tail else code_count
