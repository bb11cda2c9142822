"""Partial dependence, ICE and local effects, on all Census rows and the peers' own grids."""

from functools import partial

import numpy as np
from fitted import fit_booster, load_encoded_census
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from timing import assert_agreement, create_row, time_call

import whyso
from whyso.datasets import load_census


class BlackBoxClassifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier that no model adapter can convert."""

    def __init__(self, model):
        self.model = model
        self.classes_ = model.classes_

    def fit(self, table, target):
        raise NotImplementedError

    def predict_proba(self, table):
        return self.model.predict_proba(table)


class ProbabilityModel:
    """A model whose `predict` returns probabilities, since PyALE calls `predict`."""

    def __init__(self, model):
        self.predict = lambda table: model.predict_proba(table)[:, 1]


def run_sklearn_curves(model, table, features, kind):
    curves = {}
    for name in features:
        result = partial_dependence(model, table, [name], method="brute", kind=kind)
        curves[name] = result["grid_values"][0], result[kind][0]
    return curves


def run_woodelf_pdp(model, table):
    from woodelf.pdp import woodelf_pdp

    values, points = woodelf_pdp(model, table, verbose=False)
    return {name: (points[name].to_numpy(), np.asarray(values[name])) for name in table}


def run_pyale(model, table, features):
    from PyALE import ale

    curves = {}
    for name in features:
        frame = ale(table, ProbabilityModel(model), [name], feature_type="continuous", plot=False)
        curves[name] = frame.index.to_numpy(), frame["eff"].to_numpy()
    return curves


def run_effector(model, table, features):
    """Fit effector's ALE. Its bins are of equal width and left-closed, so only time is compared."""
    from effector import ALE

    schema = {"feature_types": ["continuous"] * table.shape[1]}
    ale = ALE(table.to_numpy(), ProbabilityModel(model).predict, nof_instances="all", schema=schema)
    ale.fit([table.columns.get_loc(name) for name in features], centering=False)


def compare_curves(
    title, method, model, table, threads, peers, target_ratio, shifted=False, **options
):
    """Return a result. The first of `peers` gives the grids. `shifted` curves may be offset."""
    results = {name: time_call(peer) for name, peer in peers.items()}
    peer_curves = next(iter(results.values()))[1]

    # The peers read the code of a missing category, −1, as a number, so whyso must too.
    coded_columns = [name for name in table.select_dtypes("number") if (table[name] == -1).any()]
    special_values = {name: {} for name in coded_columns}

    def run_whyso():
        explainer = whyso.Explainer(model, table, threads=threads, special_values=special_values)
        explain = getattr(explainer, method)
        if method == "ale" and list(peer_curves) == list(table):  # one call, as effector's is
            grids = {name: grid for name, (grid, _) in peer_curves.items()}
            return [curve.values for curve in explain(grid=grids, **options).values()]
        return [
            explain(name, grid=grid, **options).values for name, (grid, _) in peer_curves.items()
        ]

    def concatenate_curves(curves):
        return np.hstack([curve - curve[0] if shifted else curve for curve in curves])

    run_whyso()  # warm-up: loads the kernels
    seconds, values = time_call(run_whyso)
    expected = concatenate_curves([curve for _, curve in peer_curves.values()])
    assert_agreement(
        f"{title}: whyso and {next(iter(peers))}", concatenate_curves(values), expected
    )
    fastest = min(results, key=lambda name: results[name][0])
    return create_row(title, seconds, results[fastest][0], fastest, target_ratio)


def benchmark_curve_methods(name, model, table, threads, features, target_ratios):
    """Yield results. `features` and `target_ratios` hold an entry each for PDP, ICE and ALE."""
    for method, columns, target_ratio in zip(
        ["pdp", "ice", "ale"], features, target_ratios, strict=True
    ):
        if method == "ale":
            peers = {"PyALE": partial(run_pyale, model, table, columns)}
            if (table.dtypes == "float64").all():  # effector takes only an array of numbers
                peers["effector"] = partial(run_effector, model, table, columns)
        else:
            kind = "average" if method == "pdp" else "individual"
            peers = {"scikit-learn": partial(run_sklearn_curves, model, table, columns, kind)}
        title = f"{method.upper()} of {len(columns)} of {table.shape[1]} features, {name}"
        yield compare_curves(
            title, method, model, table, threads, peers, target_ratio, method == "ale"
        )


def fit_forest_pipeline(threads):
    table, target = load_census()
    numeric_columns = list(table.select_dtypes("number"))
    table = table.astype(dict.fromkeys(numeric_columns, float))
    encoder = make_column_transformer(
        ("passthrough", numeric_columns), remainder=OneHotEncoder(sparse_output=False)
    )
    forest = RandomForestClassifier(random_state=0, n_jobs=threads)
    return make_pipeline(encoder, forest).fit(table, target), table, numeric_columns


def run_benchmarks(threads):
    model, table = fit_booster("XGBoost", threads), load_encoded_census()[0]
    all_columns, two_columns = list(table), ["age", "education_num"]
    yield from benchmark_curve_methods(
        "XGBoost", model, table, threads, [all_columns, two_columns, all_columns], [30, 20, 10]
    )
    peers = {"Woodelf": partial(run_woodelf_pdp, model, table)}
    title = "PDP of all features in log-odds, XGBoost"
    yield compare_curves(
        title, "pdp", model, table, threads, peers, 10, shifted=True, scale="score"
    )
    yield from benchmark_curve_methods(
        "black box",
        BlackBoxClassifier(model),
        table,
        threads,
        [two_columns[1:], two_columns[1:], all_columns],
        [1, 1, 1],
    )
    model, table, numeric_columns = fit_forest_pipeline(threads)
    features = [two_columns[:1], two_columns[1:], numeric_columns]
    yield from benchmark_curve_methods(
        "forest in a Pipeline", model, table, threads, features, [5, 5, 5]
    )
