"""Applicants with special codes, and an additive score whose terms are known."""

import numpy as np
import pandas as pd

from whyso import Explainer

NO_FILE = {"dti": {-999: "no bureau file"}}
MONTH_EFFECTS = {-9: 1.5, -8: 0.2, -7: -1.0}


def create_applicants(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.normal(50, 10, row_count).round(1),
            "dti": rng.uniform(0, 40, row_count).round(1),
            "inquiries": rng.poisson(1, row_count).astype(float),
            "months": rng.integers(0, 80, row_count).astype(float),
        }
    )
    table.loc[::5, "dti"] = -999
    table.loc[::3, "inquiries"] = np.nan
    table.loc[::4, "months"] = rng.choice(list(MONTH_EFFECTS), len(table[::4]))
    table.loc[1::28, "months"] = np.nan
    return table


def compute_terms(rows):
    """Return each column's term of the risk score. A missing `inquiries` beats any count."""
    months = rows.months.map(MONTH_EFFECTS).fillna(-0.02 * (rows.months - 40)).fillna(0.4)
    return pd.DataFrame(
        {
            "income": -0.05 * (rows.income - 50),
            "dti": np.where(rows.dti == -999, 2.0, 0.06 * (rows.dti - 20)),
            "inquiries": (0.4 * rows.inquiries).fillna(-3.0),
            "months": months,
        }
    )


def compute_risk(rows):
    return compute_terms(rows).sum(axis=1).to_numpy()


APPLICANTS = create_applicants()
TERMS = compute_terms(APPLICANTS)


def create_explainer(row_count=None, **options):
    return Explainer(compute_risk, APPLICANTS[:row_count], **{"special_values": NO_FILE, **options})
