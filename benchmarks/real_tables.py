"""The real tables of `real_faults.py`, as prediction problems, and their split into two halves."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets as sklearn_datasets
from statsmodels import datasets as statsmodels_datasets

import whyso

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from lending_club import LEAKING_COLUMNS, load_loans

MAX_ROWS = 5000  # of which `HOLDOUT_FRACTION` are held out
HOLDOUT_FRACTION = 0.4
MAX_QUERY_ROWS = 10
LOAN_COLUMNS = [
    *("loan_amnt", "term", "int_rate", "installment", "grade", "emp_length", "home_ownership"),
    *("annual_inc", "verification_status", "purpose", "dti", "delinq_2yrs", "inq_last_6mths"),
    *("mths_since_last_delinq", "open_acc", "pub_rec", "revol_bal", "revol_util", "total_acc"),
]
LOAN_PAYMENT_COLUMNS = [name for name in LEAKING_COLUMNS if name.startswith(("total_", "recov"))]


@dataclass(frozen=True)
class Problem:
    """A table with a target. A survival target is a time, negative where censored."""

    task: str  # "binary", "multiclass", "regression", "count", "quantile", "ranking" or "survival"
    rows: pd.DataFrame
    target: pd.Series
    exposure: str | None = None  # a column of `rows` that is no input of the model
    queries: pd.Series | None = None  # for ranking
    leaks: pd.DataFrame | None = None  # the table's own columns that are known only afterwards

    def take(self, indices):
        """Return the problem with the rows at `indices`."""
        tables = {k: v for k, v in vars(self).items() if isinstance(v, pd.DataFrame | pd.Series)}
        return Problem(**vars(self) | {k: v.iloc[indices] for k, v in tables.items()})

    def split(self, fraction, seed):
        """Return up to `MAX_ROWS` random rows as two problems, the second with `fraction` of them.

        A query's rows stay together, in one part.
        """
        queries = np.arange(len(self.rows)) if self.queries is None else self.queries
        codes, distinct = pd.factorize(queries)
        ranks = np.random.default_rng(seed).permutation(len(distinct))[codes]
        order = np.argsort(ranks, kind="stable")[:MAX_ROWS]
        is_first = ranks[order] < ranks[order[int((1 - fraction) * len(order))]]
        return self.take(order[is_first]), self.take(order[~is_first])


@cache
def _read_loans(directory):
    return load_loans(Path(directory) / "lending_club_2007_2011.csv.gz")


def load_loan_defaults(directory):
    loans, default = _read_loans(directory)
    return Problem("binary", loans[LOAN_COLUMNS], default, leaks=loans[LOAN_PAYMENT_COLUMNS])


def load_loan_survival(directory):
    """The months from issue to the last payment, censored if the loan was repaid."""
    loans, default = _read_loans(directory)
    months = (12 * (loans["last_pymnt_d"] - loans["issue_d"])).round().fillna(0) + 1
    times = months.where(default == 1, -months).rename("months")
    return Problem("survival", loans[LOAN_COLUMNS], times, leaks=loans[LOAN_PAYMENT_COLUMNS])


def load_loan_accounts(directory):
    """The accounts that a borrower has opened, over the years of the credit history."""
    loans = _read_loans(directory)[0].dropna(subset=["total_acc", "earliest_cr_line"])
    loans = loans.assign(years=loans["issue_d"] - loans["earliest_cr_line"]).query("years >= 1")
    rows = loans[[*LOAN_COLUMNS, "years"]].drop(columns="total_acc")
    return Problem("count", rows, loans["total_acc"], exposure="years")


def load_loan_amounts(directory):
    loans = _read_loans(directory)[0]
    rows = loans[LOAN_COLUMNS].drop(columns=["loan_amnt", "installment"])
    return Problem("regression", rows, loans["loan_amnt"].astype(float))


def _read_bank(directory):
    rows = pd.read_csv(Path(directory) / "bank-full.csv", sep=";")
    target = (rows.pop("y") == "yes").astype(int)
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), target


def load_bank_subscriptions(directory):
    rows, target = _read_bank(directory)
    return Problem("binary", rows.drop(columns="duration"), target, leaks=rows[["duration"]])


def load_bank_survival(directory):
    """The contacts until a client subscribed, censored if the campaign ended first."""
    rows, target = _read_bank(directory)
    contacts = rows["campaign"].where(target == 1, -rows["campaign"]).astype(float)
    return Problem("survival", rows.drop(columns=["duration", "campaign"]), contacts)


def _create_loader(task, load):
    return lambda directory: Problem(task, *load())


def _create_sklearn_loader(task, name):
    load = getattr(sklearn_datasets, f"load_{name}")
    options = {"scaled": False} if name == "diabetes" else {}
    return _create_loader(task, lambda: load(return_X_y=True, as_frame=True, **options))


def _read_statsmodels(name):
    return getattr(statsmodels_datasets, name).load_pandas().data.copy()


def load_party(directory):
    rows = _read_statsmodels("anes96").drop(columns=["vote", "popul"])
    return Problem("multiclass", rows, rows.pop("PID").astype(int))


def load_travel_modes(directory):
    rows = _read_statsmodels("modechoice").astype({"mode": int}).astype({"mode": "category"})
    return Problem("ranking", rows, rows.pop("choice"), queries=rows.pop("individual"))


def load_marriage_ratings(directory):
    """The rating of a marriage from 0 to 4, ranked among women of one age and education.

    Each such group is divided into queries, so that both parts of a split have every group.
    """
    rows = _read_statsmodels("fair").sample(frac=1, random_state=0)
    groups = rows.groupby(["age", "educ"])
    queries = rows.groupby(["age", "educ", groups.cumcount() // MAX_QUERY_ROWS]).ngroup()
    return Problem("ranking", rows, rows.pop("rate_marriage") - 1, queries=queries)


def load_doctor_visits(directory):
    rows = _read_statsmodels("randhie")
    return Problem("count", rows, rows.pop("mdvis"))


def load_school_results(directory):
    """The pupils of a school district who score above the median, out of those tested."""
    rows = _read_statsmodels("star98").iloc[:, :13]  # the later columns are products of these
    rows["pupils"] = rows["NABOVE"] + rows.pop("NBELOW")
    return Problem("count", rows, rows.pop("NABOVE"), exposure="pupils")


def load_fertility_rates(directory):
    """A country's births per woman in 2010, from every fifth year up to 1990."""
    rows = _read_statsmodels("fertility").dropna(subset="2010")
    years = [str(year) for year in range(1960, 1991, 5)]
    return Problem("regression", rows[years].add_prefix("rate_"), rows["2010"])


def load_investments(directory):
    rows = _read_statsmodels("grunfeld").drop(columns="firm")
    return Problem("regression", rows, rows.pop("invest"))


def load_unemployment_rates(directory):
    rows = _read_statsmodels("macrodata").drop(columns=["year", "quarter"])
    return Problem("regression", rows, rows.pop("unemp"))


# No table is in both halves. Each has every task, and one table with a leak of its own.
HALVES = {
    "tuning": {
        "census income": _create_loader("binary", whyso.datasets.load_census),
        "loan defaults": load_loan_defaults,
        "wine": _create_sklearn_loader("multiclass", "wine"),
        "anes96 party": load_party,
        "diabetes": _create_sklearn_loader("regression", "diabetes"),
        "loan amounts": load_loan_amounts,
        "loan accounts": load_loan_accounts,
        "diabetes quantile": _create_sklearn_loader("quantile", "diabetes"),
        "modechoice": load_travel_modes,
        "loan survival": load_loan_survival,
    },
    "reporting": {
        "bank subscriptions": load_bank_subscriptions,
        "breast cancer": _create_sklearn_loader("binary", "breast_cancer"),
        "digits": _create_sklearn_loader("multiclass", "digits"),
        "ames": _create_loader("regression", whyso.datasets.load_ames),
        "star98": load_school_results,
        "randhie": load_doctor_visits,
        "ames quantile": _create_loader("quantile", whyso.datasets.load_ames),
        "fair": load_marriage_ratings,
        "bank survival": load_bank_survival,
        "fertility": load_fertility_rates,
        "grunfeld": load_investments,
        "macrodata": load_unemployment_rates,
    },
}
