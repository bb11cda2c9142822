"""Shapley values of XGBoost, LightGBM and CatBoost on the Census data."""

import catboost
import xgboost
from fitted import fit_booster, load_encoded_census
from peers import SHAP_REFERENCE_ROWS, create_shap_explainer, get_native_contributions
from timing import compare_with_peers
from woodelf import WoodelfExplainer

from whyso import Explainer

# Woodelf can send a few rows that lie on a threshold the wrong way.
WOODELF_TOLERANCE = 5e-3


def benchmark_full_table(library, threads):
    model, (table, _) = fit_booster(library, threads), load_encoded_census()
    rows = table[:5000]

    def create_explainer():
        return Explainer(model, table, threads=threads)

    peers = {"Woodelf": lambda: WoodelfExplainer(model).shap_values(table)}
    if library == "XGBoost":
        peers[library] = lambda: get_native_contributions(model, table)
    else:  # LightGBM's own values take several times as long as shap's
        peers["shap"] = lambda: create_shap_explainer(model, training_rows=table)(table)
    yield compare_with_peers(
        f"Path-dependent, {library}, all rows",
        lambda: create_explainer().shap(method="path").values,
        peers,
        10,
        WOODELF_TOLERANCE,
    )
    yield compare_with_peers(
        f"Interventional, {library}, all rows against all rows",
        lambda: create_explainer().shap().values,
        {"Woodelf": lambda: WoodelfExplainer(model, table).shap_values(table)},
        10,
        WOODELF_TOLERANCE,
    )
    yield compare_with_peers(
        f"Interventional, {library}, all rows against 100",
        lambda: Explainer(model, table[:SHAP_REFERENCE_ROWS], threads=threads).shap(table).values,
        {"shap": lambda: create_shap_explainer(model, table)(table)},
        10,
    )
    peers = {"Woodelf": lambda: WoodelfExplainer(model).shap_interaction_values(rows)}
    if library == "XGBoost":
        predict = model.get_booster().predict
        peers[library] = lambda: predict(xgboost.DMatrix(rows), pred_interactions=True)[:, :-1, :-1]
    yield compare_with_peers(
        f"Interactions, path-dependent, {library}, 5,000 rows",
        lambda: create_explainer().interactions(rows, method="path").values,
        peers,
        10,
        WOODELF_TOLERANCE,
    )
    yield compare_with_peers(
        f"Interactions, interventional, {library}, 5,000 rows",
        lambda: create_explainer().interactions(rows).values,
        {"Woodelf": lambda: WoodelfExplainer(model, table).shap_interaction_values(rows)},
        10,
        WOODELF_TOLERANCE,
    )


def benchmark_single_row(threads):
    model, (table, _) = fit_booster("XGBoost", threads), load_encoded_census()
    explainer, row = Explainer(model, table, threads=threads), table[7:8]
    yield compare_with_peers(
        "One row, explainer already built",
        lambda: explainer.shap(row, method="path").values,
        {"XGBoost": lambda: get_native_contributions(model, row)},
        2,
    )


def benchmark_catboost(threads):
    table, target = load_encoded_census()
    model = catboost.CatBoostClassifier(verbose=0, allow_writing_files=False).fit(table, target)

    yield compare_with_peers(
        "Path-dependent, CatBoost, 1,000 trees, all rows",
        lambda: Explainer(model, table, threads=threads).shap(method="path").values,
        {"CatBoost": lambda: get_native_contributions(model, table)},
        5,
    )


def run_benchmarks(threads):
    yield from benchmark_full_table("XGBoost", threads)
    yield from benchmark_full_table("LightGBM", threads)
    yield from benchmark_single_row(threads)
    yield from benchmark_catboost(threads)
