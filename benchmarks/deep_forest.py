"""Shapley values of default scikit-learn random forests, for 1,000 Census rows.

The classifier predicts income, and the regressor age. The peers use one thread whatever they are
offered, so whyso is timed on one thread too. They take minutes, in time linear in the rows, so they
explain a few rows, and only their time for each further row is scaled up.
"""

from functools import partial

import numpy as np
import shap
import shapiq
from fitted import fit_forest, load_encoded_census
from sklearn.ensemble import RandomForestRegressor
from timing import assert_agreement, compute_relative_error, create_row, time_call

from whyso import Explainer

ROWS = 1000
PEER_ROWS = 9
CHECKED_ROWS = 80
CHECK_BUDGET = 50_000  # its own error, under 1%, is included in the measured errors
EXPERIMENTAL = "shap, experimental"

time_once = partial(time_call, min_seconds=0)


def create_shap_peer(model, *reference, **options):
    explainer = shap.TreeExplainer(model, *reference, **options)
    return lambda rows: np.atleast_3d(explainer.shap_values(rows, check_additivity=False))[..., -1]


def create_shapiq_peer(model):
    explainer = shapiq.TreeExplainer(model, index="SV", max_order=1, class_index=1)
    return lambda rows: [v.get_n_order_values(1) for v in explainer.explain_X(rows.to_numpy())]


def time_peer(create_peer, rows):
    """Return a peer's estimated seconds for all `rows`, and its values for the first few."""
    build_seconds, explain = time_once(create_peer)
    first_seconds, _ = time_once(lambda: explain(rows[:1]))  # shapiq prepares its trees here
    one_row_seconds, _ = time_once(lambda: explain(rows[:1]))
    seconds, values = time_once(lambda: explain(rows[:PEER_ROWS]))
    row_seconds = (seconds - one_row_seconds) / (PEER_ROWS - 1)
    return build_seconds + first_seconds + row_seconds * (len(rows) - 1), values


def time_whyso(model, table, rows, **options):
    return time_once(lambda: Explainer(model, table, threads=1).shap(rows, **options).values)


def compare_path_values(title, model, table, other_peers):
    """Yield a row for each peer. `other_peers` holds their names, factories and target ratios."""
    rows = table.sample(ROWS, random_state=0)
    seconds, values = time_whyso(model, table, rows, method="path")
    fastest_peer = EXPERIMENTAL, partial(create_shap_peer, enable_experimental=True), 12
    for name, create_peer, target_ratio in [fastest_peer, *other_peers]:
        peer_seconds, peer_values = time_peer(partial(create_peer, model), rows)
        assert_agreement(f"{title}: whyso and {name}", peer_values, values[:PEER_ROWS])
        yield create_row(f"Path-dependent, {title}", seconds, peer_seconds, name, target_ratio)


def compare_interventional_values(title, model, table, threads, cases):
    """Yield two rows for each of `cases`: a budget, its error limit and its target against shap."""
    rows = table.sample(ROWS, random_state=0)
    explainer = Explainer(model, table, threads=threads, seed=1)
    expected = explainer.shap(rows[:CHECKED_ROWS], budget=CHECK_BUDGET).values
    peers = []
    for name, is_experimental in ("shap", False), (EXPERIMENTAL, True):
        create_peer = partial(create_shap_peer, model, table, enable_experimental=is_experimental)
        seconds, values = time_peer(create_peer, rows)
        error = compute_relative_error(values, expected[:PEER_ROWS])
        peers.append((seconds, f"{name} (error {error:.1%})"))
    for budget, max_error, target_ratio in cases:
        seconds, values = time_whyso(model, table, rows, budget=budget)
        error = compute_relative_error(values[:CHECKED_ROWS], expected)
        assert error <= max_error, (title, budget, error)
        setting = f"budget={budget}" if budget else "default"
        name = f"Interventional, {title}, {setting} (error {error:.1%})"
        yield create_row(name, seconds, *peers[0], target_ratio)
        yield create_row(name, seconds, *peers[1], 10)


def run_benchmarks(threads):
    model, (table, _) = fit_forest(threads), load_encoded_census()
    for method in "path", "interventional":  # warm-up: loads the kernels
        Explainer(model, table).shap(table[:1], method=method)
    other_peers = [("shap", create_shap_peer, 50), ("shapiq", create_shapiq_peer, 20)]
    yield from compare_path_values("random forest", model, table, other_peers)
    cases = [(None, 0.03, 30), (500, 0.09, 100)]
    yield from compare_interventional_values("random forest", model, table, threads, cases)

    table, age = table.drop(columns="age"), table["age"]
    model = RandomForestRegressor(random_state=0, n_jobs=threads).fit(table, age)
    yield from compare_path_values("regression forest", model, table, [])
    cases = [(None, 0.03, 60)]
    yield from compare_interventional_values("regression forest", model, table, threads, cases)
