"""Three audits of a model of loan defaults, as the columns that leak the outcome are removed.

    python examples/lending_club.py lending_club_2007_2011.csv.gz

The file holds LendingClub's loans of 2007 to 2011, one a row, under LendingClub's own column names.
Copies of LendingClub's loan data are on Kaggle. With every column, `recoveries` gives the outcome
away. Without it, the principal repaid does, beside the loan's amount. With nothing that was
recorded after the loan was made, what remains is that the grade and the interest rate share credit.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import whyso

RECOVERY_COLUMNS = ["recoveries", "collection_recovery_fee"]
# Recorded after the loan was made.
LEAKING_COLUMNS = [
    *RECOVERY_COLUMNS,
    "out_prncp",
    "out_prncp_inv",
    "total_pymnt",
    "total_pymnt_inv",
    "total_rec_prncp",
    "total_rec_int",
    "total_rec_late_fee",
    "last_pymnt_d",
    "last_pymnt_amnt",
    "last_credit_pull_d",
    "pymnt_plan",
    "hardship_flag",
    "debt_settlement_flag",
    "debt_settlement_flag_date",
    "settlement_status",
    "settlement_date",
    "settlement_amount",
    "settlement_percentage",
    "settlement_term",
]
DATE_COLUMNS = [
    "issue_d",
    "earliest_cr_line",
    "last_pymnt_d",
    "last_credit_pull_d",
    "debt_settlement_flag_date",
    "settlement_date",
]


def load_loans(path):
    """Return the features, with dates in years, and the target: 0 if fully paid, and else 1."""
    loans = pd.read_csv(path, low_memory=False)
    default = (~loans.pop("loan_status").str.contains("Fully Paid")).astype(int).rename("default")
    for name in loans.columns.intersection(DATE_COLUMNS):
        dates = pd.to_datetime(loans[name], format="mixed").dt
        loans[name] = dates.year + (dates.month - 1) / 12
    return loans.astype(dict.fromkeys(loans.select_dtypes(exclude="number"), "category")), default


def audit_model(loans, default):
    X, X_test, y, y_test = train_test_split(loans, default, stratify=default, random_state=0)
    model = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(X, y)
    return whyso.Explainer(model, X, y, holdout=(X_test, y_test)).audit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="the loans, as CSV")
    loans, default = load_loans(parser.parse_args().file)
    for title, dropped in [
        ("Every column", []),
        ("Without recoveries", RECOVERY_COLUMNS),
        ("Only what was known when the loan was made", LEAKING_COLUMNS),
    ]:
        print(
            title, audit_model(loans.drop(columns=dropped, errors="ignore"), default), "", sep="\n"
        )
