"""Boosters claim that a row's prediction does not depend on its batch, so decisions skip a test."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.base import clone

from whyso.models.adapters import create_adapter


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=30, n_jobs=2),
        lightgbm.LGBMClassifier(n_estimators=30, n_jobs=2, verbose=-1),
    ],
)
def test_single_rows_equal_their_batch(model, class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    model = clone(model).fit(X, rng.integers(class_count, size=600))
    assert create_adapter(model).is_batch_invariant
    singles = np.vstack([model.predict_proba(X[[index]]) for index in range(40)])
    assert np.array_equal(singles, model.predict_proba(X)[:40])
