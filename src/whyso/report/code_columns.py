"""Detection of integer columns whose values are codes, which prose must not call low or high."""

from __future__ import annotations

import numpy as np

from whyso.audit import Analysis
from whyso.data.identifiers.names import split_words
from whyso.methods.nominal_columns import is_nominal
from whyso.methods.special_values import read_ordinary_values
from whyso.models.reference_context import CacheKey
from whyso.text.format import are_years

MAX_CODE_COUNT = 60
_MIN_FRACTION = 0.01  # of the rows, for a value to enter the test of smoothness
_MIN_VON_NEUMANN_RATIO = 1.25  # about 2 for a curve in random order, and near 0 for a smooth one
_MIN_REVERSAL = 0.4  # of a curve's range, for both its total rise and its total fall
_CODE_WORD_TEXT = """branch category cd channel class code country county dept department district
    ethnicity gender id industry marital marriage nationality occupation postcode product province
    purpose race region relationship sector segment sex state status subclass territory type
    workclass zip zipcode zone"""
_QUANTITY_WORD_TEXT = "at by cnt count days in months n num number per since total with years"
_CODE_WORDS, _QUANTITY_WORDS = set(_CODE_WORD_TEXT.split()), set(_QUANTITY_WORD_TEXT.split())


def holds_codes(analysis: Analysis, column_index: int) -> bool:
    """Return whether a numeric column holds codes, even if the model reads them in order.

    It does if the model gives it no order. With up to `MAX_CODE_COUNT` distinct integers, it also
    does if its name ends in a word such as "region", or if its partial dependence is erratic.
    """
    key = CacheKey("holds codes", (column_index,))
    return analysis.context.get_cached(key, lambda: _detect_codes(analysis, column_index))


def _detect_codes(analysis: Analysis, column_index: int) -> bool:
    if is_nominal(analysis.context, column_index):
        return True
    column = read_ordinary_values(analysis.sampled.context, column_index)
    if column.kind != "number":
        return False
    values = np.unique(column.values[np.isfinite(column.values)])
    if not 2 <= len(values) <= MAX_CODE_COUNT or (values % 1).any() or are_years(values):
        return False
    words = split_words(column.name)
    if _QUANTITY_WORDS.intersection(words):
        return False
    if _CODE_WORDS.intersection(words[-1:]):
        return True
    is_label_encoded = len(values) > 2 and values[0] in (0, 1) and np.ptp(values) < 2 * len(values)
    return bool(is_label_encoded) and _is_erratic(analysis, column_index)


def _is_erratic(analysis: Analysis, column_index: int) -> bool:
    """Return whether adjacent values' effects differ about as much as those of any two values."""
    curve = analysis.sampled.get_pdp(column_index)
    grid, order = curve.grids[0], curve.grids[0].get_sort_order()
    order = order[~grid.points.missing_mask[order] & (grid.fractions[order] >= _MIN_FRACTION)]
    if len(order) < 4:  # three values with one turn are as likely to be a quantity
        return False
    curves = curve.values.reshape(len(grid), -1)[order]
    means = curves[:, curves.var(axis=0).argmax()]
    steps = np.diff(means)
    reversal = min(steps.clip(0).sum(), -steps.clip(None, 0).sum())
    is_rough = np.mean(steps**2) >= _MIN_VON_NEUMANN_RATIO * means.var(ddof=1)
    return bool(is_rough and reversal > _MIN_REVERSAL * np.ptp(means))
