"""Names of pandas frequencies. pandas 2.2 renamed many, and pandas 3 reads only the new names."""

import re

import pandas as pd

from whyso.runtime.version import parse_version

# From each name before pandas 2.2 to the current one.
_TIME_NAMES = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_PERIOD_NAMES = {**_TIME_NAMES, "A": "Y"}
_OFFSET_NAMES = {
    **_TIME_NAMES,
    **{name: f"{name}E" for name in ("M", "BM", "SM", "CBM", "Q", "BQ")},
    **{"A": "YE", "BA": "BYE", "AS": "YS", "BAS": "BYS", "BH": "bh", "CBH": "cbh"},
}
_HAS_CURRENT_NAMES = parse_version(pd.__version__) >= (2, 2)


def translate_frequency(frequency: str, is_period: bool) -> str:
    """Return a frequency of any pandas version, such as "2H", as the installed one spells it."""
    names = _PERIOD_NAMES if is_period else _OFFSET_NAMES
    if not _HAS_CURRENT_NAMES:
        names = {current: old for old, current in names.items()}
    return re.sub("[A-Za-z]+", lambda match: names.get(match[0], match[0]), frequency, count=1)
