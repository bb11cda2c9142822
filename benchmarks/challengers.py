"""The default challengers' holdout Gini beside an untuned optbinning scorecard's.

Census is bundled. Pass the directory that holds the other tables, as the examples describe them:
`python benchmarks/challengers.py DIRECTORY`.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import whyso
from whyso.datasets import load_census
from whyso.evaluation.challengers import evaluate_default_challengers
from whyso.evaluation.metrics.task_metrics import GINI

SEEDS = range(3)
APPLICATION_COLUMNS = (
    "loan_amnt term int_rate installment grade emp_length home_ownership annual_inc purpose "
    "verification_status addr_state dti delinq_2yrs inq_last_6mths mths_since_last_delinq "
    "mths_since_last_record open_acc pub_rec revol_bal revol_util total_acc"
)


def load_tables(directory):
    yield "Census", *load_census()
    loans = pd.read_csv(directory / "lending_club_2007_2011.csv.gz", low_memory=False)
    is_bad = ~loans["loan_status"].str.contains("Fully Paid")
    yield "Loans", loans[APPLICATION_COLUMNS.split()], is_bad.astype(int)
    bank = pd.read_csv(directory / "bank-full.csv", sep=";")
    yield "Bank Marketing", bank.drop(columns=["y", "duration"]), (bank["y"] == "yes").astype(int)


def measure_ginis(X, y, row_count, seed):
    """Return the Gini of optbinning's scorecard, the linear challenger and the additive one."""
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, object))
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    X, y = X[:row_count], y[:row_count]
    scorecard = Scorecard(BinningProcess(list(X.columns)), LogisticRegression()).fit(X, y)
    context = whyso.Explainer(scorecard, X, y, holdout=(X_test, y_test))._context
    challengers = evaluate_default_challengers(context, GINI, np.arange(X.shape[1]))
    gini = 2 * roc_auc_score(y_test, scorecard.predict_proba(X_test)[:, 1]) - 1
    return [gini, *(challenger.value for challenger in challengers)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    warnings.simplefilter("ignore")
    print(
        "| Table | Training rows | optbinning | Linear | Additive | Least lead |\n"
        + "|---" * 6
        + "|"
    )
    for name, X, y in load_tables(parser.parse_args().directory):
        for row_count in 2000, int(0.75 * len(X)):
            ginis = np.array([measure_ginis(X, y, row_count, seed) for seed in SEEDS])
            means = " | ".join(f"{value:.3f}" for value in ginis.mean(axis=0))
            least_lead = (ginis[:, 2] - ginis[:, 0]).min()
            print(f"| {name} | {row_count:,} | {means} | {least_lead:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
