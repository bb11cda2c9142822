"""Unfitted, seeded Pipelines for any pandas table: linear, random forest and gradient boosting.

A missing number or time takes the median and gets an indicator; a missing category is a level.
Each step is column-wise or elementwise, so whyso can convert the model. A Pipeline accepts the
columns at the `excluded` indices, and drops them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from whyso.evaluation.pipeline_steps import as_days, as_numbers, as_text
from whyso.models.adapters.sklearn.versions import takes_raw_categories

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

MAX_CLASSES = 10  # an integer target with more distinct values is continuous
MAX_ONE_HOT_LEVELS = 50  # for one column; rarer levels share the last indicator
MAX_ORDINAL_LEVELS = 250  # the same for boosting, which splits on sets of levels

NUMERIC_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
TEMPORAL_TYPES = ("datetime64", "datetime", "date", "timedelta64", "timedelta")


def has_classes(target: pd.Series) -> bool:
    """Return True for text, categories, booleans, and integers with a few repeated values."""
    if infer_dtype(target) not in NUMERIC_TYPES:
        return True
    present = target.dropna().to_numpy(float)
    distinct = np.unique(present)
    has_few_values = len(distinct) <= max(2, min(MAX_CLASSES, len(present) // 3))
    return bool(has_few_values and (distinct == np.rint(distinct)).all())


def create_linear_pipeline(
    frame: pd.DataFrame, has_classes: bool, seed: int, excluded: Collection[int] = ()
) -> Pipeline:
    """Return a Pipeline of logistic or ridge regression, on standardised numbers."""
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler

    model = LogisticRegression(max_iter=1000) if has_classes else Ridge()
    model.set_params(random_state=seed)
    return _create_pipeline(_group_columns(frame, excluded), model, [StandardScaler()])


def create_forest_pipeline(
    frame: pd.DataFrame, has_classes: bool, seed: int, excluded: Collection[int] = ()
) -> Pipeline:
    """Return a Pipeline of 100 trees, with at least five rows in a leaf unless `frame` is tiny."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    model = (RandomForestClassifier if has_classes else RandomForestRegressor)(
        min_samples_leaf=_select_min_leaf_rows(frame, 5),
        max_features="sqrt" if has_classes else 1 / 3,
        random_state=seed,
    )
    return _create_pipeline(_group_columns(frame, excluded), model)


def create_boosting_pipeline(
    frame: pd.DataFrame, has_classes: bool, seed: int, excluded: Collection[int] = ()
) -> Pipeline:
    """Return a Pipeline of 150 boosted trees of depth 4, which allows exact Shapley values."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.preprocessing import OrdinalEncoder

    columns = _group_columns(frame, excluded)
    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MAX_ORDINAL_LEVELS
    )
    model = (HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor)(
        max_iter=150,
        max_depth=4,
        min_samples_leaf=_select_min_leaf_rows(frame, 20),
        l2_regularization=1.0,
        categorical_features=list(range(len(columns["levels"]))) or None,
        early_stopping=False,  # by default it would start at 10,000 rows, and change the model
        random_state=seed,
    )
    return _create_pipeline(columns, model, encoder=encoder)


def create_boosting_classifier(frame: pd.DataFrame, **parameters: Any) -> Any:
    """Return an unfitted HistGradientBoostingClassifier that takes `frame`'s category columns.

    Before 1.4 that is a Pipeline, which encodes them.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    if not takes_raw_categories():
        return HistGradientBoostingClassifier(categorical_features="from_dtype", **parameters)
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    names = list(frame.select_dtypes("category"))
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    return make_pipeline(
        make_column_transformer((encoder, names), remainder="passthrough"),
        HistGradientBoostingClassifier(categorical_features=list(range(len(names))), **parameters),
    )


def _select_min_leaf_rows(frame: pd.DataFrame, default: int) -> int:
    return int(np.clip(len(frame) // 20, 1, default))


def _create_pipeline(
    columns: dict[str, list[Any]], model: Any, number_steps: Sequence[Any] = (), encoder: Any = None
) -> Pipeline:
    """Return `model` after preprocessing, which outputs the levels, the numbers, then the times.

    `encoder` encodes the levels, by default one-hot. `number_steps` follow the imputer.
    """
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    encoder = encoder or OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT_LEVELS, sparse_output=False
    )
    # Trees accept missing values, but scikit-learn 1.9's boosting fails on an empty column.
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    steps = {
        "levels": make_pipeline(FunctionTransformer(as_text), encoder),
        "numbers": make_pipeline(FunctionTransformer(as_numbers), imputer, *number_steps),
        "times": make_pipeline(FunctionTransformer(as_days), imputer, *number_steps),
    }
    entries = [(kind, steps[kind], names) for kind, names in columns.items() if names]
    return Pipeline([("prepare", ColumnTransformer(entries)), ("model", model)])


def _group_columns(frame: pd.DataFrame, excluded: Collection[int]) -> dict[str, list[Any]]:
    """Return each kind's sorted column names, or indices unless all names are strings.

    Trees break ties between splits by input order, so the frame's column order must not reach them.
    """
    by_name = all(isinstance(name, str) for name in frame.columns)
    kinds: dict[str, list[Any]] = {"levels": [], "numbers": [], "times": []}
    for index, (name, column) in enumerate(frame.items()):
        if index in excluded:
            continue
        inferred_type = infer_dtype(column)
        is_number = is_numeric_dtype(column) or inferred_type in NUMERIC_TYPES
        kind = "numbers" if is_number else "times" if inferred_type in TEMPORAL_TYPES else "levels"
        kinds[kind].append(name if by_name else index)
    return {kind: sorted(columns) for kind, columns in kinds.items()}
