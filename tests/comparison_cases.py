"""A small table of loans, and models of it, for the tests of `whyso.compare`."""

from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import whyso

RULE = {"adverse": 1, "cutoff": 0.4}


def create_loans(row_count, seed):
    """Return a table and its defaults, whose log-odds have a third-order interaction."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))
    a, b, c, d, e, f = table.to_numpy().T
    log_odds = a - 0.7 * b + 1.5 * a * b * (c > 0) + np.abs(d) + 0.5 * (e + f) - 1.2
    return table, pd.Series((rng.random(row_count) < expit(log_odds)) * 1, name="default")


X, Y = create_loans(400, 0)
HOLDOUT = create_loans(600, 1)
WEIGHTS = np.random.default_rng(2).integers(0, 4, len(X))


@cache
def fit_model(kind, columns="abcdef"):
    model = {
        "linear": LogisticRegression(),
        "booster": LGBMClassifier(n_estimators=60, num_leaves=8, verbose=-1, n_jobs=1),
        "forest": RandomForestClassifier(8, max_depth=4, random_state=0),
    }[kind]
    table, target = create_loans(3000, 3)
    return model.fit(table[list(columns)], target)


def create_explainer(kind, columns="abcdef", data=X, target=Y, **options):
    model = fit_model(kind, columns)
    return whyso.Explainer(model, data[list(columns)], target, threads=1, **options)


def predict_default(kind, table, columns="abcdef"):
    return fit_model(kind, columns).predict_proba(table[list(columns)])[:, 1]


@cache
def compare_on_holdout():
    """Return the comparison of the linear model with the booster, under `RULE`."""
    explainers = (create_explainer(kind, holdout=HOLDOUT) for kind in ("linear", "booster"))
    return whyso.compare(*explainers, **RULE)
