"""The remaining methods, each beside DiCE or a short script of the peers for the nearest job.

Only H² is compared by value. The other scripts do less than the methods, or something else.
"""

from itertools import combinations

import dice_ml
import numpy as np
from peers import get_native_contributions
from shapes import fit_case
from sklearn.cluster import KMeans
from sklearn.tree import DecisionTreeRegressor
from sweep import time_after_warm_up
from timing import assert_agreement, create_row, time_call

import whyso

CASE_NAMES = ("XGBoost, 20 features", "XGBoost, depth 12")
FACTORS = np.linspace(0.5, 1.5, 11)
STRENGTH_ROWS, CHANGEABLE = 100, ["x0", "x1", "x2", "x3", "x4", "x5"]


def predict_probability(model, rows):
    return model.predict_proba(rows)[:, 1]


def compute_h_squared(model, rows):
    """Return each feature's H². The pairs of `CHANGEABLE` are predicted too, as in whyso."""
    row_indices, other_indices = np.indices((len(rows), len(rows))).reshape(2, -1)

    def compute_centered_means(names):
        columns = {name: rows[name].to_numpy()[row_indices] for name in names}
        mixed = rows.iloc[other_indices].assign(**columns)
        table = predict_probability(model, mixed).astype(float).reshape(len(rows), -1)
        return table.mean(axis=1) - table.mean(), table.mean(axis=0) - table.mean()

    predictions = predict_probability(model, rows).astype(float)
    predictions -= predictions.mean()
    for pair in combinations(CHANGEABLE, 2):
        compute_centered_means(pair)
    residuals = [predictions - sum(compute_centered_means([name])) for name in rows]
    return np.mean(np.square(residuals), axis=1) / predictions.var()


def run_dice(model, table, target, rows):
    data = dice_ml.Data(
        dataframe=table.assign(target=target),
        continuous_features=list(table),
        outcome_name="target",
    )
    dice = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method="random")
    return dice.generate_counterfactuals(rows, 3, features_to_vary=CHANGEABLE, random_seed=0)


def generate_benchmarks(model, table, target):
    """Yield each method's name, whyso's call, the peer's name and call, and the target ratio."""
    yield (
        "what if, 11 steps",
        lambda ex: ex.what_if("x0", steps=FACTORS, by="scale"),
        "its own predictions",
        lambda: [
            predict_probability(model, table.assign(x0=table["x0"] * k)).mean() for k in FACTORS
        ],
        5,
    )
    yield (
        "surrogate tree",
        lambda ex: ex.surrogate(),
        "scikit-learn",
        lambda: DecisionTreeRegressor(max_leaf_nodes=8).fit(
            table, predict_probability(model, table)
        ),
        2,
    )
    yield (
        "four segments",
        lambda ex: ex.segments(count=4),
        "its own contributions and k-means",
        lambda: KMeans(4, random_state=0).fit(get_native_contributions(model, table)),
        5,
    )
    groups = (table["x5"] > 0).to_numpy()
    yield (
        "gap between groups",
        lambda ex: ex.group_gap(groups),
        "its own contributions",
        lambda: (
            np.where(groups, 1 / groups.sum(), -1 / (~groups).sum())
            @ get_native_contributions(model, table)
        ),
        5,
    )
    probabilities = predict_probability(model, table)
    closest_first = np.argsort(np.where(probabilities < 0.5, -probabilities, 0))
    declined = table.iloc[closest_first[:1]]
    yield (
        "recourse for one row",
        lambda ex: ex.recourse(declined, adverse=0, cutoff=0.5, changeable=CHANGEABLE),
        "DiCE",
        lambda: run_dice(model, table, target, declined),
        1,
    )


def run_benchmarks(threads):
    for name in CASE_NAMES:
        model, table, _ = fitted = fit_case(name)
        for method, run_whyso, peer_name, peer, target_ratio in generate_benchmarks(*fitted):
            seconds = time_after_warm_up(
                lambda run=run_whyso, f=fitted: run(whyso.Explainer(*f, threads=threads))
            )
            yield create_row(
                f"{name}, {method}", seconds, time_call(peer, 0.3)[0], peer_name, target_ratio
            )

        rows = table[:STRENGTH_ROWS]
        seconds, strength = time_call(
            lambda m=model, r=rows: whyso.Explainer(m, r, threads=threads).interaction_strength(), 1
        )
        peer, expected = time_call(lambda m=model, r=rows: compute_h_squared(m, r), 0.3)
        assert_agreement("H² and its definition", strength.values, expected, 1e-3)
        yield create_row(
            f"{name}, H² of {STRENGTH_ROWS} rows", seconds, peer, "its own predictions", 1
        )
