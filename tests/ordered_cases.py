"""One table of decimals, durations and dates in every container, and in plain numbers."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

ROW_COUNT = 80
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(
    {
        "income": RNG.integers(1000, 9000, ROW_COUNT) / 100,
        "tenure": RNG.integers(0, 900, ROW_COUNT) / 2,
        "opened": pd.to_datetime(RNG.integers(18_000, 20_000, ROW_COUNT), unit="D").as_unit("us"),
    }
)
PLAIN.iloc[0] = None
SCHEMA = pa.schema(
    {"income": pa.decimal128(9, 2), "tenure": pa.duration("us"), "opened": pa.date32()}
)
OBJECTS = pd.DataFrame(
    {
        name: pd.Series([None, *map(convert, PLAIN[name][1:])], dtype=object)
        for name, convert in {
            "income": lambda value: Decimal(f"{value:.2f}"),
            "tenure": datetime.timedelta,
            "opened": pd.Timestamp.date,
        }.items()
    }
)
ARROW = pa.Table.from_pandas(OBJECTS, SCHEMA).replace_schema_metadata()
TABLES = {
    "objects": OBJECTS,
    "pandas": ARROW.to_pandas(),
    "pandas on Arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": ARROW,
    "polars": pl.from_arrow(ARROW),
}


def predict_plain(rows):
    age = (pd.Timestamp("2025-01-01") - rows.opened).dt.days.fillna(0)
    return rows.income.fillna(0) * (1 + age / 1000) - np.sqrt(rows.tenure.fillna(9))


def describe_types(table):
    return table.dtypes.tolist() if isinstance(table, pd.DataFrame) else table.schema


def create_strict_model(table):
    """Return a model that accepts only the container and the types of `table`."""

    def predict(rows):
        assert type(rows) is type(table) and describe_types(rows) == describe_types(table)
        if isinstance(rows, pd.DataFrame):
            for name, expected in ("income", Decimal), ("opened", datetime.date):
                assert set(map(type, rows[name].dropna())) <= {expected}
        columns = rows if isinstance(rows, pd.DataFrame) else pa.table(rows).to_pandas()
        plain = {
            "income": columns.income.astype(object).to_numpy(float, na_value=np.nan),
            "tenure": pd.to_timedelta(columns.tenure.to_numpy()) / pd.Timedelta(days=1),
            "opened": pd.to_datetime(columns.opened.astype(object).to_numpy(na_value=None)),
        }
        return predict_plain(pd.DataFrame(plain))

    return predict
