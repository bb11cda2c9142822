"""`fit_clone`, against estimators fitted directly."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

from whyso import Explainer
from whyso.evaluation.refitting import RefitError, fit_clone

X = np.random.default_rng(0).normal(size=(60, 3))
TARGET = X.sum(axis=1)


def create_pipeline(random_state=None):
    return make_pipeline(StandardScaler(), ExtraTreesRegressor(3, random_state=random_state))


@pytest.mark.parametrize(("random_state", "expected_seed"), [(None, 7), (3, 3)])
def test_clone_matches_a_direct_fit_and_the_original_is_unchanged(random_state, expected_seed):
    original = create_pipeline(random_state).fit(X, -TARGET)
    before = original.predict(X / 2)
    clone = fit_clone(original, lambda model: model.fit(X, TARGET), len(X), seed=7, threads=1)
    expected = create_pipeline(expected_seed).fit(X, TARGET)
    np.testing.assert_array_equal(clone.predict(X / 2), expected.predict(X / 2))
    np.testing.assert_array_equal(original.predict(X / 2), before)
    assert original[-1].random_state == random_state


def test_thread_pools_are_limited_during_the_fit():
    pools = []
    fit_clone(create_pipeline(), lambda _: pools.extend(threadpool_info()), 0, seed=0, threads=1)
    assert {pool["num_threads"] for pool in pools} == {1}


def test_failed_fit_raises_with_the_row_count_and_the_cause():
    with pytest.raises(RefitError, match=r"1,200 rows.*inconsistent numbers of samples"):
        fit_clone(create_pipeline(), lambda model: model.fit(X, TARGET[:5]), 1200, 0, 1)


def test_function_cannot_be_cloned():
    with pytest.raises(RefitError, match="cannot be cloned"):
        fit_clone(np.sum, lambda model: model.fit(X, TARGET), len(X), 0, 1)


def test_a_constrained_catboost_regression_keeps_its_level():
    model = CatBoostRegressor(20, 0.05, 2, verbose=0, allow_writing_files=False)
    explainer = Explainer(model.fit(X, 100 + TARGET), X, 100 + TARGET, threads=1)
    repaired = explainer.refit_with_constraints(expect={0: "up"}).model
    assert repaired.predict(X).mean() == pytest.approx(100 + TARGET.mean(), abs=0.05)
