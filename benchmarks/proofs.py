"""`verify_monotonicity` of every numeric column, beside a time limit.

`--data` adds the Lending Club loans.
"""

import lightgbm
import xgboost
from timing import create_limit_row, get_loans_path, time_call

import whyso
from whyso.datasets import load_census

LIMIT_SECONDS = 2
FURTHER_LOAN_COLUMNS = ["sub_grade", "addr_state", "mths_since_last_record", "pub_rec_bankruptcies"]


def iter_cases(threads):
    """Yield a label, an unfitted model, the rows and the target."""
    tables = {"Census": load_census()}
    if loans_path := get_loans_path():
        from real_tables import LOAN_COLUMNS, load_loans

        loans, default = load_loans(loans_path)
        tables["the loans"] = loans[LOAN_COLUMNS + FURTHER_LOAN_COLUMNS], default
    options = {"max_depth": 6, "learning_rate": 0.1, "enable_categorical": True, "n_jobs": threads}
    for name, (X, y) in tables.items():
        numbers = X.select_dtypes("number").columns
        X = X.astype(dict.fromkeys(X.columns.difference(numbers), "category"))
        label = f"{len(numbers)} columns of {name}"
        yield f"{label}, XGBoost", xgboost.XGBClassifier(n_estimators=200, **options), X, y
        model = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=threads, verbose=-1)
        yield f"{label}, LightGBM", model, X, y
        if name == "Census":
            constraints = dict.fromkeys(numbers, 1)
            model = xgboost.XGBClassifier(
                n_estimators=1000, monotone_constraints=constraints, **options
            )
            yield f"{label}, constrained XGBoost of 1,000 trees", model, X, y


def run_benchmarks(threads):
    for label, model, X, y in iter_cases(threads):
        explainer = whyso.Explainer(model.fit(X, y), X, threads=threads)
        expect = dict.fromkeys(X.select_dtypes("number"), "up")
        explainer.verify_monotonicity(expect, max_rows=10, budget=1)  # loads the kernels
        seconds, result = time_call(lambda e=explainer, x=expect: e.verify_monotonicity(x))
        frame = result.to_frame()
        statuses = ", ".join(
            f"{n} {status}" for status, n in frame["status"].value_counts().items()
        )
        label = f"Monotonicity of {label}: {statuses}, {frame['is_exact'].sum()} exact"
        yield create_limit_row(label, seconds, LIMIT_SECONDS)
