"""Assigning rows to periods, and ordering the periods."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Ints
from whyso.data.periods import FREQUENCIES, Frequency, label_periods
from whyso.text.format import format_value

MISSING_PERIOD = format_value(None)
MAX_PERIODS = 400
_DATE_PATTERN = r"^((?:19|20)\d\d(-?)\d\d\2\d\d)(?:$|[ T])"  # 2024-01-05 or 20240105
# These two apply to a label's words and numbers, joined by spaces.
_DATE_FORMATS = (
    *("%m %d %Y", "%d %m %Y"),
    *(
        layout.format(month)
        for layout in ("{} %Y", "{} %y", "%Y {}", "%d {} %Y", "%d {} %y", "{} %d %Y")
        for month in ("%b", "%B")
    ),
)
# As in "12 2023", "W 52 2023", "Q 4 23" and "4 Q 23".
_TRAILING_YEAR = re.compile(
    r"^(?P<part>[QHW] \d+|\d [QH]|\D*\d\d?\b\D*(?= (?:19|20)\d\d$)) (?P<year>\d\d|\d{4})$", re.I
)


class PeriodIndex:
    """The periods that have occurred so far, in the order of their first rows."""

    def __init__(self, frequency: Frequency) -> None:
        validate_choice("frequency", frequency, FREQUENCIES)
        self._frequency = frequency
        self._labels: dict[Hashable, None] = {}
        self._declared_order: list[Hashable] = []  # of an ordered Categorical

    def assign_rows(self, values: pd.Series) -> tuple[Ints, list[Hashable]]:
        """Return each row's index into the periods that occur in `values`, and those periods."""
        if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
            self._declared_order = values.cat.categories.tolist()
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        label_codes, labels = pd.factorize(self._create_labels(pd.Series(distinct)))
        self._add_labels(labels.tolist())
        return label_codes[codes], labels.tolist()

    def _add_labels(self, labels: Iterable[Hashable]) -> None:
        self._labels.update(dict.fromkeys(labels))
        if len(self._labels) > MAX_PERIODS:
            raise ValueError(
                f"`period` gives more than {MAX_PERIODS} periods. Pass labels such as months, or "
                f'dates with a `frequency` that is coarser than "{self._frequency}".'
            )

    def sort_labels(self) -> list[Hashable]:
        """Return the periods from first to last, after that of the rows without one.

        Labels that are neither numbers nor dates, and have no digits, keep their order.
        """
        labels: list[Any] = [label for label in self._labels if label != MISSING_PERIOD]
        if set(labels) <= set(self._declared_order):
            labels.sort(key=self._declared_order.index)
        elif all(isinstance(label, int | float) for label in labels):
            labels.sort()
        else:
            labels = _sort_texts(labels)
        return [MISSING_PERIOD] * (MISSING_PERIOD in self._labels) + labels

    def _create_labels(self, values: pd.Series) -> Any:
        """Return an object array: a date's calendar period, or else the value itself."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object)
        labels = np.full(len(values), MISSING_PERIOD, object)
        if values.dtype.kind == "M" and isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype):
            dates = values.dt.tz_localize(None)
        else:
            present = values.dropna()
            labels[present.index] = np.array(list(map(_to_label, present.tolist())), object)
            texts = pd.Series(labels, dtype=object).astype(str).str.extract(_DATE_PATTERN)[0]
            dates = pd.to_datetime(texts.str.replace("-", ""), format="%Y%m%d", errors="coerce")
            dates = dates.mask(np.array([isinstance(value, pd.Period) for value in values], bool))
        dates = dates.dropna()
        codes, periods = label_periods(pd.DatetimeIndex(dates), self._frequency)
        labels[dates.index] = np.array(periods, object)[codes]
        return labels


def _to_label(value: Any) -> Hashable:
    """Return a number or a string. A float column gives the same labels as an integer one."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and not value.strip():
        return MISSING_PERIOD
    if isinstance(value, pd.Period):
        return str(value).partition("/")[0]
    return value if isinstance(value, int | float | str) else str(value)


def _sort_texts(labels: list[Any]) -> list[Any]:
    """Return `labels` in calendar order, or else by their numbers; unchanged if neither applies."""
    texts = {label: " ".join(re.findall(r"\d+|[^\W\d_]+", str(label))) for label in labels}
    orders = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            dates = {label: datetime.strptime(text, date_format) for label, text in texts.items()}
            orders.add(tuple(sorted(labels, key=dates.__getitem__)))
    if orders:  # several differ if either number can be the month
        return list(orders.pop()) if len(orders) == 1 else labels
    if all(re.search(r"\d", text) for text in texts.values()):
        return sorted(labels, key=lambda label: _create_sort_key(texts[label]))
    return labels


def _create_sort_key(text: str) -> str:
    """Return `text` with any trailing year first, and with its numbers padded to one width."""
    year_first = _TRAILING_YEAR.sub(r"\g<year> \g<part>", text)
    return re.sub(r"\d+", lambda match: match[0].zfill(20), year_first)
