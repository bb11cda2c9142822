"""False alarms and detection rates of weak segments and of the test by score band.

Run `python benchmarks/weak_segments.py [SPLIT_COUNT]`. Each split of each table fits LightGBM to
70% of the rows. The faults change the held-out outcomes of one segment of about a tenth of them.
"""

import sys
from collections import Counter

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.model_selection import train_test_split
from statsmodels.datasets import randhie

from whyso import datasets
from whyso.models.building import build_context, validate_holdout
from whyso.validation.performance.calibration import assess_calibration
from whyso.validation.performance.segments import find_weak_segments

OPTIONS = {"n_estimators": 120, "num_leaves": 12, "learning_rate": 0.08, "verbose": -1, "n_jobs": 1}


def load_visits():
    frame = randhie.load_pandas().data
    return frame.drop(columns="mdvis"), frame["mdvis"]


# The loader, the objective, the faulty segment's column, and the value that it exceeds.
TABLES = {
    "Census": (datasets.load_census, "binary", "hours_per_week", 50),
    "Ames": (datasets.load_ames, "regression", "Lot_Area", 14_500),
    "RAND doctor visits": (load_visits, "poisson", "physlm", 0.5),
}


def shift_outcomes(objective, outcomes, predictions, rng):
    """Return outcomes with 2.5 times the odds, 1.3 times the price, or twice the count."""
    if objective == "binary":
        return rng.random(len(outcomes)) < expit(logit(predictions) + np.log(2.5))
    return 1.3 * outcomes if objective == "regression" else outcomes + rng.poisson(predictions)


def run_split(X, y, objective, column, threshold, seed):
    """Return whether the sound model raises each alarm, and whether each fault is named."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    estimator = lightgbm.LGBMClassifier if objective == "binary" else lightgbm.LGBMRegressor
    model = estimator(objective=objective, **OPTIONS).fit(X_train, y_train)
    context = build_context(model, X_train, y_train, holdout=(X_test, y_test), seed=seed, threads=1)
    flags = {
        "sound: a weak segment": bool(find_weak_segments(context)),
        "sound: a miscalibrated band": assess_calibration(context).bands["is_error"].any(),
    }
    rng, inside = np.random.default_rng(seed), (X_test[column] > threshold).to_numpy()
    outcomes, predictions = y_test.to_numpy()[inside], model.booster_.predict(X_test[inside])
    faults = {
        "shifted: named": shift_outcomes(objective, outcomes, predictions, rng),
        "shuffled: named": rng.permutation(outcomes),
    }
    for name, changed in faults.items():
        target = y_test.to_numpy(float, copy=True)
        target[inside] = changed
        faulty = context.replace_fields(holdout=validate_holdout((X_test, target), context))
        flags[name] = any(
            c.column == column for s in find_weak_segments(faulty) for c in s.conditions
        )
    return {name: int(flag) for name, flag in flags.items()}


def main(split_count=20):
    counts = {}
    for name, (load_table, *settings) in TABLES.items():
        X, y = load_table()
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        counts[name] = Counter()
        for seed in range(split_count):
            counts[name].update(run_split(X, y, *settings, seed))
    print(f"Of {split_count} splits:", pd.DataFrame(counts).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
