"""Proved recourse for 20 declined rows, beside treecf's exact backend.

Both libraries find one suggestion, which may change every changeable column within its observed
range. Each minimises its own distance, and only whyso has plausibility rules. `--data` adds the
Lending Club loans.
"""

import fitted
import lightgbm
import numpy as np
import treecf
import xgboost
from timing import create_row, get_loans_path, time_call

import whyso

ROW_COUNT = 20
MIN_SECONDS = 0.7
PEER_ROW_SECONDS = 0.5  # a row that reaches this limit is unproved, and understates treecf's time
TARGET_RATIOS = {3: 2, 6: 1}  # by the number of changeable columns
CENSUS_COLUMNS = ["hours_per_week", "education_num", "capital_gain"]
CENSUS_COLUMNS += ["capital_loss", "occupation", "workclass"]
LOAN_COLUMNS = ["annual_inc", "dti", "revol_util", "loan_amnt", "inq_last_6mths", "revol_bal"]


def iter_cases():
    """Yield each table's name, rows, target (1 is adverse), cutoff and changeable columns."""
    table, target = fitted.load_encoded_census()
    yield "Census", table, 1 - target, 0.5, CENSUS_COLUMNS
    if loans_path := get_loans_path():
        import real_tables

        loans, default = real_tables.load_loans(loans_path)
        loans = loans[real_tables.LOAN_COLUMNS]
        text_columns = loans.select_dtypes(exclude="number").columns
        table = fitted.encode_categories(loans.astype(dict.fromkeys(text_columns, "category")))
        yield "the loans", table.fillna(table.median()), default, 0.15, LOAN_COLUMNS


def compare_searches(name, model, table, cutoff, columns, threads):
    """Return the row of results. Times include building each library's explainer."""
    rows = table[model.predict_proba(table)[:, 1] >= cutoff].sample(ROW_COUNT, random_state=0)
    constraints = [
        treecf.Range(c, table[c].min(), table[c].max()) if c in columns else treecf.Freeze(c)
        for c in table
    ]
    target = treecf.Target.probability(range=(0.0, cutoff))
    options = {"adverse": 1, "cutoff": cutoff, "changeable": columns, "max_changes": len(columns)}

    def build_whyso():
        return whyso.Explainer(model, table, threads=threads)

    def run_peer():
        # Without the genetic warm start, the "refine" search is treecf's fastest exact option.
        settings = {"backend": "exact", "search": "refine", "warm_start": False}
        return [
            peer.explain(row, target, time_budget_s=PEER_ROW_SECONDS, **settings)
            for row in rows.to_numpy()
        ]

    build_whyso().recourse(rows[:1], count=1, **options)  # warm-up: loads the kernels
    seconds, result = time_call(
        lambda: build_whyso().recourse(rows, count=1, **options), MIN_SECONDS
    )
    build_seconds, peer = time_call(
        lambda: treecf.Explainer(model, table.to_numpy(), constraints), MIN_SECONDS
    )
    peer_seconds, peer_results = time_call(run_peer, MIN_SECONDS)
    proofs = np.array([peer_result.proof for peer_result in peer_results])
    if (result.found & (proofs == "certified")).any():
        raise AssertionError(f"{name}: whyso has a suggestion where treecf proves there is none")
    proved_count = (result.optimal | result.infeasible).sum()
    peer_name = f"treecf, {np.isin(proofs, ['optimal', 'certified']).sum()} proved"
    name = f"Recourse, {name}, {len(columns)} columns, {proved_count} proved"
    peer_seconds += build_seconds
    return create_row(name, seconds, peer_seconds, peer_name, TARGET_RATIOS[len(columns)])


def run_benchmarks(threads):
    for table_name, table, target, cutoff, columns in iter_cases():
        models = {
            "XGBoost": xgboost.XGBClassifier(n_estimators=200, n_jobs=threads),
            "LightGBM": lightgbm.LGBMClassifier(n_estimators=200, n_jobs=threads, verbose=-1),
        }
        for library, model in models.items():
            model.fit(table, target)
            for count in TARGET_RATIOS:
                name = f"{library} on {table_name}"
                yield compare_searches(name, model, table, cutoff, columns[:count], threads)
