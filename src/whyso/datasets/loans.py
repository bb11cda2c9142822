"""A generated loan portfolio, for the manual's worked example and the benchmarks."""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Floats

_MONTH_COUNT, _STABLE_MONTH_COUNT = 24, 18


def make_loans(row_count: int = 40_000, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate consumer loans, about one in seven of which defaults. No row is a real person.

    Risk rises with `debt_to_income`, `utilisation`, `inquiries` and `arrears`. `group` has no
    effect of its own, but `area_index` is a proxy for it. `utilisation` drifts up in the last six
    of the 24 months.

    Args:
        row_count: The number of loans.
        seed: The seed of the random numbers.

    Returns:
        The table, in order of `issued`, and the target `default`. All columns but `issued` and
        `group` are features; `home` and `purpose` are categorical.

    Example:
        >>> loans, default = whyso.datasets.make_loans(1000)
        >>> loans.shape
        (1000, 13)
    """
    row_count = validate_integer("row_count", row_count, 1)
    rng = np.random.default_rng(validate_integer("seed", seed, 0))
    months = np.sort(rng.integers(_MONTH_COUNT, size=row_count))
    is_group_b = rng.random(row_count) < 0.3
    strain = rng.normal(size=row_count) + 0.15 * is_group_b

    def draw_normal(strain_loading: float) -> Floats:
        return strain_loading * strain + rng.normal(size=row_count)

    drift = 4 * np.maximum(months + 1 - _STABLE_MONTH_COUNT, 0)
    purposes = ["car", "consolidation", "home improvement", "small business"]
    loans = pd.DataFrame(
        {
            "issued": pd.date_range("2023-01-01", periods=_MONTH_COUNT, freq="MS")[months],
            "group": pd.Categorical(np.where(is_group_b, "B", "A")),
            "income": np.exp(10.8 - 0.4 * draw_normal(0.5)).round(-2),
            "amount": np.exp(9.2 + 0.6 * draw_normal(0.1)).round(-2),
            "term": rng.choice([36, 60], row_count, p=[0.7, 0.3]),
            "debt_to_income": np.exp(2.8 + 0.35 * draw_normal(0.6)).round(1),
            "utilisation": (42 + drift + 18 * draw_normal(0.7)).clip(0, 120).round(),
            "inquiries": rng.poisson(np.exp(0.3 * draw_normal(0.6))),
            "arrears": rng.poisson(np.exp(0.7 * draw_normal(0.5) - 1.8)),
            "months_employed": np.exp(3.8 - 0.7 * draw_normal(0.3)).round(),
            "area_index": (50 + 10 * draw_normal(0.1) + 18 * is_group_b).round(),
            "home": pd.cut(
                draw_normal(0.4), [-np.inf, -1, 0.2, np.inf], labels=["own", "mortgage", "rent"]
            ).as_unordered(),
            "purpose": pd.Categorical(rng.choice(purposes, row_count, p=[0.2, 0.5, 0.2, 0.1])),
        }
    )
    log_odds = (
        0.022 * (loans["utilisation"] - 42)
        + 0.8 * np.log(loans["debt_to_income"] / 16)
        + 0.45 * np.log(5 * loans["amount"].clip(lower=100) / loans["income"])
        + 0.2 * loans["inquiries"]
        + 0.55 * np.minimum(loans["arrears"], 3)
        + 0.4 * (loans["term"] == 60)
        + 0.7 * (loans["purpose"] == "small business")
        + 0.5 * ((loans["home"] == "rent") & (loans["months_employed"] < 24))
        + 0.02 * (loans["area_index"] - 55)
        - 3
    )
    loans["months_employed"] = loans["months_employed"].mask(rng.random(row_count) < 0.05)
    return loans, (log_odds > rng.logistic(size=row_count)).astype("int64").rename("default")
