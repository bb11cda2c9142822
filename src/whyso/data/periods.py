"""Calendar periods of dates."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from whyso.data.arrays import Ints

Frequency: TypeAlias = Literal["day", "week", "month", "quarter", "year"]
FREQUENCIES: tuple[Frequency, ...] = get_args(Frequency)


def label_periods(dates: pd.DatetimeIndex, frequency: Frequency) -> tuple[Ints, list[str]]:
    """Return each date's period, or -1, and the ascending labels. A week's is its first day."""
    codes, periods = pd.factorize(dates.to_period(frequency[0].upper()), sort=True)
    return np.asarray(codes), [str(period).partition("/")[0] for period in periods]
