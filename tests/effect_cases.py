"""Columns of unusual types and distributions, and a brute-force oracle, for the tests of curves."""

import numpy as np
import pandas as pd


def create_edge_case_table(rows=400):
    rng = np.random.default_rng(0)
    normal, is_missing = rng.normal(size=(3, rows)), rng.random(rows) < 0.15
    days = pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            "integer": rng.integers(0, 300, rows),
            "binary": rng.integers(0, 2, rows),
            "flag": rng.random(rows) < 0.3,
            "constant": 7.0,
            "mostly zero": np.where(np.arange(rows) % 33 == 0, np.exp(normal[0]), 0.0),
            "tiny": 1e-12 * normal[1],
            "gappy": np.where(is_missing, np.nan, normal[2]),
            "nullable": pd.Series(rng.integers(0, 5, rows), dtype="Int64").mask(is_missing),
            "empty": np.nan,
            "größe $x$": pd.Series(rng.choice(["a", "$b^{", "ü", None], rows), dtype=object),
            "grade": pd.Categorical.from_codes(
                rng.integers(0, 3, rows), ["low", "mid", "high", "unused"], ordered=True
            ),
            "day": pd.Series(pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + days).mask(is_missing),
        }
    )


def compute_additive_term(column):
    """Return one column's term of the additive model, from its values in any container."""
    column = pd.Series(column)
    if column.name in ("größe $x$", "grade"):
        effects = {"a": 1, "$b^{": -2, "ü": 5, "low": 3, "mid": 1, "high": 8}
        return np.array([effects.get(value, 0.5) for value in column], float)
    if column.name == "day":
        column = column.dt.day_of_year / 100
    size = 1e12 if column.name == "tiny" else 1.0
    return np.nan_to_num(np.sin(size * column.to_numpy(float, na_value=np.nan)), nan=3.0)


def predict_additive(table):
    return sum(compute_additive_term(table[name]) for name in table)


def replace_values(table, **values):
    changed = table.copy()
    for name, value in values.items():
        dtype = table[name].dtype if table[name].dtype == "category" else None
        changed[name] = pd.Series(np.nan if value is None else value, table.index, dtype)
    return changed


def compute_brute_force_ice(predict, table, name, grid):
    return np.stack([predict(replace_values(table, **{name: value})) for value in grid], axis=1)
