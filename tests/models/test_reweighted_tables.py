"""Estimated shifts of Shapley values are within their error bounds of the exact shifts."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from whyso import Explainer
from whyso.models.attribution import AttributionOptions
from whyso.models.reweighting import create_reweighted_context


def test_shifts_match_explanations_with_other_weights():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=["unused", "a", "b", "c"])
    table = table.assign(unused=0.0, level=pd.Categorical(rng.integers(5, size=300)))
    target = table.a * table.b * table.c + table.a * table.level.isin([1, 3])
    table.loc[::7, "b"] = np.nan
    model = HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=5).fit(table, target)
    context = Explainer(model, table, weights=np.arange(300) % 3, threads=1)._context
    weights = context.weights * rng.poisson(1, size=(26, 300))  # more than one block of lanes
    others = [create_reweighted_context(context, w / w.sum(), k) for k, w in enumerate(weights)]
    rows = context.reference.take(slice(12))

    def explain_rows(other):
        return context.model.compute_attribution(rows, other, AttributionOptions()).values[0].T

    expected = np.stack([explain_rows(other) - explain_rows(context) for other in others], axis=1)
    shifts, errors = context.model.create_shift_estimator(context, others, len(others))(rows)
    assert (np.abs(shifts - expected) <= errors).all()
    assert errors.max() < 1e-2 * np.abs(expected).mean()
