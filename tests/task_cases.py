"""A fitted model of each task, with a signal whose strength can be set to 0."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from library_versions import has_version
from sklearn.linear_model import GammaRegressor, HuberRegressor, LinearRegression, PoissonRegressor

import whyso

SMALL_XGBOOST = {"n_estimators": 25, "max_depth": 2, "learning_rate": 0.15, "n_jobs": 1}
SMALL_LIGHTGBM = {"n_estimators": 40, "num_leaves": 4, "verbose": -1, "n_jobs": 1}
QUERY_SIZE = 10
TASK_CASES = (
    *("count", "exposure", "gamma", "tweedie", "quantile", "quantiles", "spread", "ranking"),
    *("queries", "cox", "aft", "heavy tail", "robust", "function"),
)


def create_task_case(name, seed=0, signal=1.0, row_count=3000, **options):
    """Return an Explainer of a model fitted on `row_count` rows, with as many held out."""
    if name == "quantiles" and not has_version("xgboost", "2.0"):
        pytest.skip("needs xgboost 2.0")
    rng, total_rows = np.random.default_rng([seed, 21]), 2 * row_count
    frame = pd.DataFrame(rng.normal(size=(total_rows, 3)), columns=list("abc"))
    score = signal * (0.5 * frame["a"] - 0.3 * frame["b"]).to_numpy()
    target = _draw_target(name, frame, score, rng)
    model = _fit_model(name, frame[:row_count], target[:row_count], signal)
    if name == "exposure":  # the trees of XGBoost before 3.0 do not show their `base_margin`
        rows = frame[:row_count]
        predictions = model.predict(rows[list("abc")], base_margin=np.log(rows["years"]))
        options |= {"exposure": "years", "predictions": predictions}
    holdout = frame[row_count:], target[row_count:]
    options = {"holdout": holdout, "seed": seed, "threads": 1, **options}
    return whyso.Explainer(model, frame[:row_count], target[:row_count], **options)


def _draw_target(name, frame, score, rng):
    """Return the target. The cases "exposure" and "queries" also change `frame`."""
    mean, row_count = np.exp(score), len(score)
    if name == "exposure":  # it depends on a feature, which must not count as a signal
        frame["years"] = rng.uniform(0.05, 0.5, row_count) + 0.5 * (frame["c"] > 0)
        return rng.poisson(mean * frame["years"])
    if name == "count":
        return rng.poisson(0.06 * mean)
    if name == "gamma":
        return 1000 * rng.gamma(0.7, mean)
    if name == "tweedie":  # compound Poisson-gamma, with no claim in about half of the rows
        return rng.gamma(rng.poisson(0.6 * mean), 2000)
    if name in ("heavy tail", "function"):
        return rng.poisson(0.15 * mean) * rng.lognormal(7, 1.2, row_count)
    if name == "spread":
        return rng.normal(0, mean)
    if name in ("ranking", "queries"):
        if name == "queries":  # a shift for each query, which relevance within it ignores
            frame[["a", "b"]] += np.repeat(
                rng.normal(0, 6, (row_count // QUERY_SIZE, 2)), QUERY_SIZE, 0
            )
        relevance = (2 * score + rng.normal(size=row_count)).reshape(-1, QUERY_SIZE)
        return relevance.argsort(axis=1).argsort(axis=1).ravel() // 3
    if name in ("cox", "aft"):
        times, censoring_times = rng.exponential(1 / mean), rng.exponential(1, row_count)
        if name == "cox":
            return np.where(times <= censoring_times, times, -censoring_times)
        return np.column_stack(
            [np.minimum(times, censoring_times), np.where(times <= censoring_times, times, np.inf)]
        )
    return rng.exponential(mean)


def _fit_model(name, rows, target, signal):
    depth = 1 if signal else -1  # the true score is additive, so deeper trees only fit noise
    if name == "exposure":
        model = xgboost.XGBRegressor(objective="count:poisson", **SMALL_XGBOOST)
        return model.fit(rows[list("abc")], target, base_margin=np.log(rows["years"]))
    if name in ("ranking", "queries"):
        model = lightgbm.LGBMRanker(**SMALL_LIGHTGBM).set_params(n_estimators=120)
        return model.fit(rows, target, group=[QUERY_SIZE] * (len(rows) // QUERY_SIZE))
    if name == "aft":
        matrix = xgboost.DMatrix(
            rows, label_lower_bound=target[:, 0], label_upper_bound=target[:, 1]
        )
        return xgboost.train(
            {"objective": "survival:aft", "max_depth": 2, "nthread": 1}, matrix, 15
        )
    if name == "function":
        model = LinearRegression().fit(rows, target)
        return lambda table: model.predict(table)
    model = {
        "count": PoissonRegressor(alpha=0, solver="newton-cholesky"),
        "gamma": GammaRegressor(alpha=0),
        "tweedie": lightgbm.LGBMRegressor(objective="tweedie", max_depth=depth, **SMALL_LIGHTGBM),
        "quantile": lightgbm.LGBMRegressor(objective="quantile", alpha=0.9, **SMALL_LIGHTGBM),
        "spread": lightgbm.LGBMRegressor(objective="quantile", alpha=0.9, **SMALL_LIGHTGBM),
        "quantiles": xgboost.XGBRegressor(
            objective="reg:quantileerror", quantile_alpha=[0.25, 0.5, 0.9], **SMALL_XGBOOST
        ),
        "cox": xgboost.XGBRegressor(objective="survival:cox", **SMALL_XGBOOST),
        "heavy tail": LinearRegression(),
        "robust": HuberRegressor(),
    }[name]
    return model.fit(rows, target)
