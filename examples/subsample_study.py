"""The subsample study of Dineen (2021), on Census or on LendingClub's loans.

    python examples/subsample_study.py [--loans lending_club_2007_2011.csv.gz] [--out PAGE]

Census comes with whyso. lending_club.py says what the loans' file holds, and where to download it.
"""

import argparse
from pathlib import Path

import lending_club

import whyso

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--loans", type=Path, help="study this CSV file of loans, in place of Census")
parser.add_argument("--out", type=Path, default=Path("study.html"))
parser.add_argument("--threads", type=int)
arguments = parser.parse_args()

# The parts, the predicted outcome and the added features are the paper's.
if arguments.loans:
    X, default = lending_club.load_loans(arguments.loans)
    X, y = X.drop(columns=lending_club.LEAKING_COLUMNS, errors="ignore"), 1 - default
    y = y.map({0: "a bad loan", 1: "a good loan"})
    parts, features = 4, ["int_rate", "installment", ("grade", "A")]
else:
    X, y = whyso.datasets.load_census()
    y = y.map({0: "an income of $50K or less", 1: "an income over $50K"})
    parts, features = 3, ["age", "hours_per_week", ("marital_status", "Never-married")]

study = whyso.study(X, y, parts=parts, features=features, threads=arguments.threads)
print(study)
print(f"The page is {study.report(arguments.out)}.")
