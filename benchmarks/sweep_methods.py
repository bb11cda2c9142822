"""The other methods on shapes of table and model that they were not tuned to."""

from functools import partial

import xgboost
from effects import run_pyale, run_sklearn_curves
from lime.lime_tabular import LimeTabularExplainer
from shapes import fit_case
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance
from sweep import time_after_warm_up
from timing import create_row, time_call

from whyso import Explainer

CASE_NAMES = ("XGBoost, 5 features", "LightGBM, Ames", "XGBoost, depth 12", "CatBoost, numbers")
GRID_POINTS, LIME_ROWS, INTERACTION_ROWS = 100, 20, 1000


def run_lime(model, table):
    mode = "classification" if is_classifier(model) else "regression"
    explainer = LimeTabularExplainer(table.to_numpy(), mode=mode, random_state=0)
    predict = model.predict_proba if is_classifier(model) else model.predict
    for row in table.to_numpy()[:LIME_ROWS]:
        explainer.explain_instance(row, predict)


def generate_benchmarks(model, table, target):
    """Yield each method's name, whyso's call, and the peer's name and call."""
    name, rows = table.nunique().idxmax(), table[:INTERACTION_ROWS]
    for method, kind in ("pdp", "average"), ("ice", "individual"):
        yield (
            f"{method.upper()} of one feature",
            lambda ex, method=method: getattr(ex, method)(name, grid=GRID_POINTS),
            "scikit-learn",
            partial(run_sklearn_curves, model, table, [name], kind),
        )
    if is_classifier(model):
        peer = partial(run_pyale, model, table, list(table))
        yield "ALE of all features", lambda ex: ex.ale(grid=20), "PyALE", peer
    loss = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
    peer = partial(permutation_importance, model, table, target, scoring=loss)
    yield "permutation importance", Explainer.permutation_importance, "scikit-learn", peer
    peer = partial(run_lime, model, table)
    yield f"LIME of {LIME_ROWS} rows", lambda ex: ex.lime(table[:LIME_ROWS]), "lime", peer
    if isinstance(model, xgboost.XGBModel):
        yield (
            f"interactions of {INTERACTION_ROWS:,} rows",
            lambda ex: ex.interactions(rows, method="path"),
            "XGBoost",
            lambda: model.get_booster().predict(xgboost.DMatrix(rows), pred_interactions=True),
        )


def run_benchmarks(threads):
    for name in CASE_NAMES:
        fitted = fit_case(name)
        for method, run_whyso, peer_name, peer in generate_benchmarks(*fitted):
            seconds = time_after_warm_up(
                lambda f=fitted, run=run_whyso: run(Explainer(*f, threads=threads))
            )
            is_small = len(fitted.table) < 10_000 or " rows" in method
            target_ratio = 1 if is_small else 5
            yield create_row(
                f"{name}, {method}", seconds, time_call(peer, 0.3)[0], peer_name, target_ratio
            )
