"""The calls that validate, repair, ship and monitor a model of the generated loans."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fitted import encode_categories
from xgboost import XGBClassifier

import whyso

RULE = {"adverse": 1, "cutoff": 0.3}
EXPECT = {"utilisation": "up", "income": "down"}
CHANGEABLE = {"utilisation": "down", "amount": "down", "inquiries": "down"}
CANDIDATE_COUNT, TRUTH_REPEATS = 3, 1


class Portfolio(NamedTuple):
    model: Any
    challenger: Any
    table: pd.DataFrame
    target: np.ndarray
    groups: np.ndarray

    def create_explainer(self, threads, model=None):
        return whyso.Explainer(model or self.model, self.table, self.target, threads=threads)


def generate_loans(row_count):
    """Return the features, with codes for categories, the defaults, and each row's group."""
    loans, default = whyso.datasets.make_loans(row_count, seed=row_count)
    table = encode_categories(loans.drop(columns=["issued", "group"]))
    return table, default.to_numpy(), loans["group"].to_numpy()


@cache
def fit_models(threads):
    """Return a champion and a challenger. Every size of portfolio has the same two."""
    table, target, _ = generate_loans(20_000)
    options = {"n_estimators": 150, "learning_rate": 0.07, "n_jobs": threads}
    return [XGBClassifier(max_depth=depth, **options).fit(table, target) for depth in (5, 3)]


def create_portfolio(row_count, threads):
    return Portfolio(*fit_models(threads), *generate_loans(row_count))


def create_calls(portfolio, threads, directory):
    """Return functions by name. Each builds its own Explainer, so that nothing is cached."""
    table, groups = portfolio.table, portfolio.groups
    bundle_path, result_path = directory / "model.whyso", directory / "values.whyso"
    values = portfolio.create_explainer(threads).shap()
    calls = {
        "evaluate_performance": lambda ex: ex.evaluate_performance(**RULE, challenger=False),
        "group_gap": lambda ex: ex.group_gap(groups, **RULE),
        "refit_with_constraints": lambda ex: ex.refit_with_constraints(expect=EXPECT),
        "search_alternatives": lambda ex: ex.search_alternatives(
            groups, **RULE, max_candidates=CANDIDATE_COUNT
        ),
        "truth_test": lambda ex: ex.truth_test(repeats=TRUTH_REPEATS),
        "verify_monotonicity": lambda ex: ex.verify_monotonicity(EXPECT),
        "find_prediction_range": lambda ex: ex.find_prediction_range(),
        "find_largest_change": lambda ex: ex.find_largest_change("area_index"),
        "compare": lambda ex: whyso.compare(
            ex, portfolio.create_explainer(threads, portfolio.challenger), **RULE
        ),
        "detect_drift": lambda ex: ex.detect_drift(table, portfolio.target, **RULE),
        "reasons": lambda ex: ex.reasons(**RULE).to_frame(),
        "recourse": lambda ex: ex.recourse(table[:100], **RULE, changeable=CHANGEABLE),
        "audit": lambda ex: ex.audit(),
        "narrative": lambda ex: ex.narrative(),
        "report": lambda ex: ex.report(directory / "report.html", **RULE, protected=groups),
        "save_bundle": lambda ex: ex.save_bundle(bundle_path),
    }
    return {
        **{
            name: lambda call=call: call(portfolio.create_explainer(threads))
            for name, call in calls.items()
        },
        "load_bundle": lambda: whyso.load_bundle(bundle_path, threads=threads),
        "save_result": lambda: whyso.save_result(values, result_path),
        "load_result": lambda: whyso.load_result(result_path),
    }
