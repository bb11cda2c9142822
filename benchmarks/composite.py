"""Ensembles, calibrated models and probabilities, beside their members, the release and shap.

Every time includes building the Explainer. Sampled values must have at most 3% error. `--quick`
leaves out the ensembles in probability, which take the release most of the time.
"""

from functools import partial

import numpy as np
import pandas as pd
from fitted import load_encoded_census
from release import RELEASE, call_in_release
from timing import assert_agreement, create_row, is_quick, time_call

ROW_COUNT = 1000
RELEASE_ROW_COUNTS = 2, 12  # its time is linear in the rows, and is extrapolated from these
MAX_ERROR = 0.03


def create_wide_table(row_count=15_000, column_count=27):
    """Return correlated, skewed features, and an outcome with a few interactions."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1)) / 2
    slopes = rng.normal(size=column_count) / np.sqrt(1 + np.arange(column_count))
    scores = values @ slopes + values[:, 0] * values[:, 1] / 2 + np.abs(values[:, 2]) - 2
    table = pd.DataFrame(np.exp(values / 2).round(1)).add_prefix("x")
    return table, (scores > rng.logistic(size=row_count)).astype(int)


def explain_rows(model, table, row_count, threads, **options):
    import whyso

    return whyso.Explainer(model, table, threads=threads).shap(table[:row_count], **options)


def time_release(model, table, threads):
    """Return the seconds that `ROW_COUNT` rows would take, and the values of the first rows."""
    explain = partial(explain_rows, model, table, threads=threads, scale="response")
    explain(1)
    (few, _), (many, result) = (time_call(partial(explain, n), 0) for n in RELEASE_ROW_COUNTS)
    slope = (many - few) / np.ptp(RELEASE_ROW_COUNTS)
    values = np.atleast_3d(result.values)[..., -1]  # the release gives a scorecard both classes
    return many + slope * (ROW_COUNT - RELEASE_ROW_COUNTS[1]), values


def compare_with_release(name, model, table, threads, target_ratio, release_model=None):
    """`release_model` stands for a `model` that the release does not accept."""
    explain = partial(explain_rows, model, table, ROW_COUNT, threads, scale="response")
    explain_rows(model, table, 1, threads, scale="response")
    seconds, result = time_call(explain, 0)
    if result.relative_error > MAX_ERROR:
        raise AssertionError(f"{name} has an error of {result.relative_error:.1%}")
    release_run = partial(time_release, release_model or model, table, threads)
    release_seconds, values = call_in_release(release_run)
    assert_agreement(name, result.values[: len(values)], values, 2 * MAX_ERROR)
    name = f"{name}, {result.relative_error:.1%} error"
    return create_row(name, seconds, release_seconds, RELEASE, target_ratio)


def compare_with_members(name, model, members, run):
    run(model)
    member_seconds = sum(time_call(partial(run, member), 1)[0] for member in members)
    return create_row(
        name, time_call(partial(run, model), 1)[0], member_seconds, "members", 1 / 1.5
    )


def compare_with_rescaling(row, model, table):
    import shap

    def rescale_values():
        explainer = shap.TreeExplainer(
            model, table[:100], model_output="probability", enable_experimental=True
        )
        return explainer.shap_values(table[:ROW_COUNT])

    peer_seconds = time_call(rescale_values, 0)[0]
    return create_row(row["name"], row["whyso"], peer_seconds, "shap, 100 reference rows", 4)


def benchmark_table(name, table, target, threads):
    import lightgbm
    import xgboost
    from sklearn import ensemble
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator
    from sklearn.linear_model import LogisticRegression, PoissonRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    import whyso

    options = {"n_estimators": 200, "learning_rate": 0.1, "n_jobs": threads}
    booster = xgboost.XGBClassifier(**options).fit(table, target)
    members = [("a", booster), ("b", lightgbm.LGBMClassifier(**options, verbose=-1))]
    regressors = [xgboost.XGBRegressor(**options), lightgbm.LGBMRegressor(**options, verbose=-1)]
    mean = ensemble.VotingRegressor(list(zip("ab", regressors, strict=True))).fit(table, target)
    calibrated = CalibratedClassifierCV(FrozenEstimator(booster), method="isotonic", cv=2)
    calibrated.fit(table, target)

    def explain_all(model):
        return explain_rows(model, table, len(table), threads)

    def find_reasons(model):
        return whyso.Explainer(model, table, threads=threads).reasons(table, adverse=1, cutoff=0.5)

    yield compare_with_members(f"{name}, mean of two boosters", mean, mean.estimators_, explain_all)
    yield compare_with_members(f"{name}, calibrated XGBoost", calibrated, [booster], explain_all)
    yield compare_with_members(f"{name}, its reasons", calibrated, [booster], find_reasons)
    row = compare_with_release(f"{name}, XGBoost in probability", booster, table, threads, 20)
    yield row
    yield compare_with_rescaling(row, booster, table)
    cases = (
        ("logistic regression", make_pipeline(StandardScaler(), LogisticRegression()), 50),
        ("Poisson regression", make_pipeline(StandardScaler(), PoissonRegressor(alpha=0.1)), 50),
        ("3 isotonic folds", CalibratedClassifierCV(members[1][1], method="isotonic", cv=3), 40),
        ("soft vote of two boosters", ensemble.VotingClassifier(members, voting="soft"), 40),
        ("stack of two boosters", ensemble.StackingClassifier(members, cv=2), 40),
    )
    for label, model, target_ratio in cases[: 2 if is_quick() else None]:
        model.fit(table, target)
        yield compare_with_release(f"{name}, {label}", model, table, threads, target_ratio)


def run_benchmarks(threads):
    table, target = load_encoded_census()
    yield from benchmark_table("Census", table, target, threads)
    yield from benchmark_table("27 features", *create_wide_table(), threads)
