"""Reading the text of a time column as the file reader does."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from whyso.io.column_schema import InvalidValueError
from whyso.io.columns.dates import infer_date_order, parse_dates


def parse_time_text(times: pd.Series) -> pd.Series:
    """Return text such as "Jan-2020" or "31/01/2020" as dates; a column without text unchanged.

    Raises ValueError for text that is no date, or in which the day and the month may be swapped.
    """
    values = times.astype(object)
    if infer_dtype(values) != "string":
        return times
    text = pc.utf8_trim_whitespace(pa.array(values, pa.string(), from_pandas=True))
    try:
        dates = parse_dates(text, infer_date_order(text))
    except InvalidValueError as error:
        raise ValueError(
            f"`time_column` {times.name!r} holds {values.iloc[error.row_index]!r}, "
            f"{str(error).partition('. ')[0]}. Convert it to dates, or to numbers such as years."
        ) from None
    return pd.Series(dates.array, times.index, name=times.name)
