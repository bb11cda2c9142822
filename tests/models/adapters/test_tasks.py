"""Each library's objectives give the right task."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from library_versions import requires
from sklearn import ensemble, linear_model, neighbors
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyso
from whyso.models import tasks

X = np.random.default_rng(0).normal(size=(80, 2))
Y = np.exp(X[:, 0])


def create_xgboost(objective, **options):
    return xgboost.XGBRegressor(n_estimators=2, objective=objective, **options)


def create_lightgbm(objective, **options):
    return lightgbm.LGBMRegressor(n_estimators=2, objective=objective, verbose=-1, **options)


def create_catboost(loss):
    return catboost.CatBoostRegressor(2, loss_function=loss, verbose=0, allow_writing_files=False)


CASES = [
    (create_xgboost("reg:squarederror"), tasks.REGRESSION),
    (create_xgboost("reg:tweedie", tweedie_variance_power=1.25), tasks.create_count_task(1.25)),
    *(
        pytest.param(
            create_xgboost("reg:quantileerror", quantile_alpha=alpha),
            tasks.create_quantile_task(*np.ravel(alpha)),
            marks=requires("xgboost", "2.0"),
        )
        for alpha in (0.75, [0.25, 0.75])
    ),
    (create_xgboost("survival:cox"), tasks.HAZARD),
    (create_xgboost(lambda y, score: (score - y, np.ones(len(y)))), None),
    (create_lightgbm("quantile", alpha=0.8), tasks.create_quantile_task(0.8)),
    (create_lightgbm("tweedie", tweedie_variance_power=1.2), tasks.create_count_task(1.2)),
    (create_lightgbm("l1"), tasks.ROBUST_REGRESSION),
    (create_catboost("Quantile:alpha=0.9"), tasks.create_quantile_task(0.9)),
    (create_catboost("Quantile"), tasks.create_quantile_task(0.5)),
    (create_catboost("MultiQuantile:alpha=0.1,0.9"), tasks.create_quantile_task(0.1, 0.9)),
    (create_catboost("Tweedie:variance_power=1.5"), tasks.create_count_task(1.5)),
    (linear_model.Ridge(), tasks.REGRESSION),
    (linear_model.HuberRegressor(), tasks.ROBUST_REGRESSION),
    (
        linear_model.QuantileRegressor(quantile=0.2, alpha=0, solver="highs"),
        tasks.create_quantile_task(0.2),
    ),
    (make_pipeline(StandardScaler(), linear_model.GammaRegressor()), tasks.create_count_task(2)),
    (
        ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.7, n_estimators=2),
        tasks.create_quantile_task(0.7),
    ),
    (ensemble.RandomForestRegressor(2, criterion="poisson"), tasks.create_count_task(1)),
    (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), tasks.ROBUST_REGRESSION),
    (neighbors.KNeighborsRegressor(), None),
]


@pytest.mark.parametrize(("model", "expected"), CASES)
def test_the_task_is_derived_from_the_objective(model, expected):
    assert whyso.Explainer(model.fit(X, Y), X)._context.task == expected


def test_a_declared_task_keeps_the_parameters_of_the_same_objective():
    model = create_lightgbm("quantile", alpha=0.8).fit(X, Y)
    assert whyso.Explainer(model, X, task="quantile")._context.task.quantiles == (0.8,)
    assert whyso.Explainer(model, X, task="ranking")._context.task == tasks.RANKING
    with pytest.raises(ValueError, match="Choose from"):
        whyso.Explainer(model, X, task="counts")
