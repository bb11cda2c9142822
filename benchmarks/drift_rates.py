"""How often `detect_drift` raises a finding on random splits, and finds planted faults.

`python benchmarks/drift_rates.py DIRECTORY` adds Bank Marketing and the LendingClub loans, from
`bank-full.csv` and `lending_club_2007_2011.csv.gz` there. examples/ says where to download them.
"""

import sys
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import whyso

SIZES = 30, 100, 300, 1000
SPLIT_COUNT, DRAW_COUNT, MAX_REFERENCE_ROWS = 3, 8, 6000
LOAN_COLUMNS = [
    *("loan_amnt", "term", "int_rate", "grade", "home_ownership", "annual_inc", "purpose", "dti"),
    *("addr_state", "inq_last_6mths", "mths_since_last_delinq", "revol_bal", "revol_util"),
]


def iter_tables(directory):
    """Yield each table's name, rows and target, and the amount and the category to corrupt."""
    yield "Census", *whyso.datasets.load_census(), "age", "marital_status"
    rows, prices = whyso.datasets.load_ames()
    yield "Ames", rows, np.log(prices), "Gr_Liv_Area", "Neighborhood"
    if directory is not None:
        bank = pd.read_csv(directory / "bank-full.csv", sep=";")
        yield "Bank", bank.drop(columns=["y", "duration"]), bank["y"] == "yes", "balance", "contact"
        loans = pd.read_csv(directory / "lending_club_2007_2011.csv.gz", low_memory=False)
        loans = loans.dropna(subset="loan_status").reset_index(drop=True)
        defaults = ~loans["loan_status"].str.contains("Fully Paid")
        yield "Loans", loans[LOAN_COLUMNS], defaults, "annual_inc", "purpose"


def list_faults(rows, amount, category):
    """Return, by name, the changed column, its values, and the code that must name it."""
    values, is_third = rows[amount].astype(float), np.arange(len(rows)) % 3 == 0
    levels = rows[category].astype(object)
    return {
        "in thousands": (amount, values / 1000, "unit_change"),
        "in cents": (amount, values * 100, "unit_change"),
        "a third in thousands": (amount, values.mask(is_third, values / 1000), "unit_change"),
        "a third missing": (amount, values.mask(is_third), "missing_values"),
        "a third −999": (amount, values.mask(is_third, -999), "special_code"),
        "stuck at its median": (amount, values.median(), "constant_column"),
        "a third with a new level": (category, levels.mask(is_third, "new"), "new_level"),
        "shuffled": (amount, np.roll(values, 1), "lost_association"),
        "inflation of 10%, called a unit": (amount, values * 1.1, "unit_change"),
        "doubled, called a unit": (amount, values * 2, "unit_change"),
    }


def measure_table(name, rows, target, amount, category, results):
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    is_binary = target.nunique() == 2
    estimator = lightgbm.LGBMClassifier if is_binary else lightgbm.LGBMRegressor
    for seed in range(SPLIT_COUNT):
        rng = np.random.default_rng(seed)
        count = min(len(rows) // 2, MAX_REFERENCE_ROWS)
        old, held_out, pool = np.split(rng.permutation(len(rows)), [count, count + count // 4])
        # The last split's model has LightGBM's defaults, which overfit these few rows.
        options = {"num_leaves": 8, "learning_rate": 0.05} if seed < SPLIT_COUNT - 1 else {}
        model = estimator(verbose=-1, n_jobs=1, **options).fit(rows.iloc[old], target.iloc[old])
        holdout = rows.iloc[held_out], target.iloc[held_out]
        explainer = whyso.Explainer(
            model, rows.iloc[old], target.iloc[old], holdout=holdout, threads=1
        )
        cutoff = float(np.quantile(explainer.shap().probability if is_binary else target, 0.7))
        rule = {"adverse": model.classes_[1] if is_binary else "high", "cutoff": cutoff}
        for size in SIZES:
            for draw in range(DRAW_COUNT):
                new = rng.choice(pool, size, replace=False)
                period = np.arange(size) % 4 if draw == 0 else None
                drift = explainer.detect_drift(rows.iloc[new], target.iloc[new], period, **rule)
                results["no fault: any finding", size].append(bool(drift.raised))
                for finding in drift.raised:
                    print(f"False alarm, {name}, split {seed}: {finding.message}", file=sys.stderr)
            faults = list_faults(rows.iloc[new], amount, category)
            for fault, (column, values, code) in faults.items():
                drift = explainer.detect_drift(rows.iloc[new].assign(**{column: values}))
                is_named = any(f.code == code and column in f.features for f in drift.raised)
                results[fault, size].append(is_named)
                if not is_named and size == SIZES[-1] and "called" not in fault:
                    print(f"Missed, {name}, split {seed}: {fault}", file=sys.stderr)


if __name__ == "__main__":
    outcomes = defaultdict(list)
    for table in iter_tables(Path(sys.argv[1]) if sys.argv[1:] else None):
        measure_table(*table, outcomes)
    counts = pd.Series({key: f"{sum(flags)} of {len(flags)}" for key, flags in outcomes.items()})
    print(counts.unstack(sort=False).to_string())
