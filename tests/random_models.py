"""Small seeded problems with third-order interactions, ties, missing values and categories."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from library_versions import has_version
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)


def create_dataset(seed, row_count=300, categorical=True):
    """Return a frame of five numeric columns and one of seven levels, and a regression target."""
    rng = np.random.default_rng(seed)
    # Few distinct values, so that many rows lie exactly on a booster's thresholds.
    x = np.round(rng.normal(size=(row_count, 5)) * 4) / 4
    level = rng.integers(0, 7, row_count)
    target = x[:, 0] * x[:, 1] * x[:, 2] + (level % 3 == 0) * x[:, 3] * (x[:, 0] > 0) + x[:, 4]
    x[rng.random(x.shape) < 0.08] = np.nan
    table = pd.DataFrame(x, columns=list("abcde"))
    if not categorical and not has_version("sklearn", "1.6"):  # from which all forests take NaN
        table = table.fillna(0.125)
    table["kind"] = pd.Categorical.from_codes(level, list("pqrstuv")) if categorical else level
    return table, target + rng.normal(size=row_count) / 5


def fit_random_model(seed):
    """Return a fitted tree model, whose library and size depend on `seed`, and its table."""
    rng, kind = np.random.default_rng(seed), seed % 5
    has_categories = [False, False, has_version("sklearn", "1.4"), True, True][kind]
    table, target = create_dataset(seed, categorical=has_categories)
    tree_count, depth = int(rng.integers(1, 8)), int(rng.integers(1, 12))
    model = [
        RandomForestRegressor(tree_count, max_depth=depth, max_features=3, random_state=seed),
        ExtraTreesRegressor(tree_count, random_state=seed),
        HistGradientBoostingRegressor(
            max_iter=tree_count, max_depth=depth + 1, min_samples_leaf=2, categorical_features=[5]
        ),
        xgboost.XGBRegressor(
            n_estimators=tree_count, max_depth=depth, enable_categorical=True, tree_method="hist"
        ),
        lightgbm.LGBMRegressor(
            n_estimators=tree_count,
            num_leaves=8 * depth,
            min_child_samples=2,
            min_data_per_group=2,
            verbose=-1,
        ),
    ][kind]
    return model.fit(table, target), table
