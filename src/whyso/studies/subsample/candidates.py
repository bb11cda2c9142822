"""The estimators that a study compares, and the targets that they are fitted to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.table import Table
from whyso.data.validation import validate_target
from whyso.evaluation import estimators
from whyso.evaluation.refitting import RefitError, clone_estimator
from whyso.models.adapters.sklearn.versions import has_estimator_type
from whyso.text.format import format_count, suggest_name

DEFAULT_MODELS = {
    "linear": estimators.create_linear_pipeline,
    "forest": estimators.create_forest_pipeline,
    "boosting": estimators.create_boosting_pipeline,
}
MAX_MODELS = 12
MAX_DENSE_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    estimator: Any  # unfitted
    takes_pandas: bool  # False for a user's estimator, which takes the container type of `X`


def resolve_models(models: Any) -> dict[str, Any]:
    """Return each estimator in `models`, or name of a default model, under a unique name."""
    if models is None:
        models = list(DEFAULT_MODELS)
    if isinstance(models, Mapping):
        names, models = list(map(str, models)), list(models.values())
    else:
        models = models if isinstance(models, list | tuple) else [models]
        names = list(map(_get_model_name, models))
    if not 1 <= len(models) <= MAX_MODELS:
        raise ValueError(f"`models` has {len(models)} estimators. Pass from 1 to {MAX_MODELS}.")
    for model in models:
        if not isinstance(model, str):
            clone_estimator(model, 0)  # raises if it cannot be cloned
        elif model not in DEFAULT_MODELS:
            advice = suggest_name(model, DEFAULT_MODELS)
            raise ValueError(f"`models` contains {model!r}, which is not a default model. {advice}")
    return dict(zip(deduplicate_names(names), models, strict=True))


def deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` with a number after each repeat, as in "age", "age (2)"."""
    unique_names: dict[str, None] = {}
    for name in names:
        unique_name, occurrence = name, 1
        while unique_name in unique_names:
            occurrence += 1
            unique_name = f"{name} ({occurrence})"
        unique_names[unique_name] = None
    return list(unique_names)


def _get_model_name(model: Any) -> str:
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    return model if isinstance(model, str) else type(model).__name__


def validate_targets(y: Any, table: Table) -> pd.Series:
    """Return `y` as one column of finite, non-constant targets for the rows of `table`."""
    frame = validate_target(y, table, "y")
    if frame.shape[1] != 1:
        raise ValueError(f"`y` has {frame.shape[1]} columns. Run a study for each in turn.")
    targets = frame.iloc[:, 0].infer_objects()
    if row_count := int((targets.isna() | targets.isin([np.inf, -np.inf])).sum()):
        raise ValueError(
            f"`y` is missing or infinite in {format_count(row_count, 'row')}. Drop those rows."
        )
    if targets.nunique() < 2:
        raise ValueError("`y` has one value in every row. Pass a target that varies.")
    return targets


def is_classification(models: dict[str, Any], targets: pd.Series, task: str | None) -> bool:
    """Return whether the study classifies.

    `task` and the user's estimators decide, and must agree. Without either, `targets` decides.
    """
    from sklearn.base import is_classifier, is_regressor

    if task not in (None, "classification", "regression"):
        raise ValueError(f'`task` is {task!r}. Pass "classification", "regression" or None.')
    reasons = {} if task is None else {task == "classification": f"`task` is {task!r}"}
    for name, model in models.items():
        if has_estimator_type(model) and (is_classifier(model) or is_regressor(model)):
            kind = "classifier" if is_classifier(model) else "regressor"
            reasons.setdefault(is_classifier(model), f"{name!r} in `models` is a {kind}")
    if len(reasons) > 1:
        raise ValueError(f"{reasons[True]}, but {reasons[False]}. A study has one task.")
    has_classes = next(iter(reasons), estimators.has_classes(targets))
    if not has_classes and targets.dtype.kind not in "biuf":
        raise ValueError(f"`y` holds {targets.dtype} values, but a regression needs numbers.")
    return has_classes


def create_candidates(
    models: dict[str, Any],
    rows: Table,
    has_classes: bool,
    seed: int,
    threads: int,
    excluded_columns: Collection[int],
) -> list[Candidate]:
    """Return a candidate for each of `models`.

    Default models take their hyperparameters from `rows`, the full sample, and keep them in every
    fit. They drop the columns at the indices in `excluded_columns`.
    """
    candidates = []
    for name, model in models.items():
        if not isinstance(model, str):
            candidates.append(Candidate(name, model, takes_pandas=False))
            continue
        if rows.is_sparse and len(rows) * len(rows.names) > MAX_DENSE_CELLS:
            raise RefitError(
                f"The default models take at most {MAX_DENSE_CELLS:,} cells of a sparse `X`. "
                "Pass a lower `max_rows`, or `models` that take sparse arrays."
            )
        estimator = DEFAULT_MODELS[model](rows.to_pandas(), has_classes, seed, excluded_columns)
        if model == "forest":
            estimator.set_params(model__n_jobs=threads)
        candidates.append(Candidate(name, estimator, takes_pandas=True))
    return candidates
