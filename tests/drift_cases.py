"""Credit card accounts and a model of them, for the tests of drift."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit

import whyso

REGIONS = ["north", "south", "west"]
RULE = {"adverse": 1, "cutoff": 0.3}


def create_accounts(row_count, seed):
    """Return accounts and their defaults. `visits` barely matters, and `branch` not at all."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "limit": rng.lognormal(11, 0.7, row_count).round(-2),
            "usage": rng.beta(2, 3, row_count),
            "late": rng.poisson(0.5, row_count).clip(0, 3),
            "region": pd.Categorical(rng.choice(REGIONS, row_count, p=[0.5, 0.3, 0.2]), REGIONS),
            "visits": rng.normal(20, 4, row_count),
            "branch": rng.normal(size=row_count),
        }
    )
    score = -1.2 * (np.log(frame["limit"]) - 11) + 3.5 * frame["usage"] + 0.6 * frame["late"]
    score += 1.2 * (frame["region"] == "south") + 0.004 * frame["visits"] - 3.4
    return frame, pd.Series(rng.random(row_count) < expit(score), name="default").astype(int)


@cache
def fit_model():
    frame, target = create_accounts(12_000, 0)
    options = {"n_estimators": 50, "num_leaves": 6, "min_child_samples": 200, "n_jobs": 1}
    return lightgbm.LGBMClassifier(verbose=-1, **options).fit(frame.assign(branch=0.0), target)


@cache
def get_explainer():
    holdout = create_accounts(3000, 2)
    return whyso.Explainer(fit_model(), *create_accounts(3000, 1), holdout=holdout, threads=1)


def get_raised(drift):
    """Return the code and the first feature of each raised finding."""
    return [(finding.code, *finding.features[:1]) for finding in drift.raised]
