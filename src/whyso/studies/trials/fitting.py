"""Validating and fitting the models of a trial."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.diagnostics.synthetic_effects import SyntheticEffects, TermMatrix
from whyso.evaluation.refitting import clone_estimator, fit_clone
from whyso.text.format import suggest_name

if TYPE_CHECKING:
    from whyso.studies.trials.generator import SyntheticDataset

_BOOSTER = {"n_estimators": 400, "early_stopping_rounds": 10, "max_depth": 4, "learning_rate": 0.15}
BUILT_IN_MODELS: Mapping[str, Mapping[str, Any]] = {
    "lasso": {"penalty": 2.0},
    "forest": {"n_estimators": 100, "min_samples_leaf": 5, "max_features": 0.5, "max_samples": 0.3},
    "xgboost": _BOOSTER,
    "monotone": _BOOSTER,
}
VALIDATION_FRACTION = 0.1  # of a booster's training rows, for early stopping


def validate_models(models: Any) -> dict[str, Any]:
    """Return, by name, each built-in model's name or a clone of the user's estimator."""
    if not isinstance(models, Mapping):
        entries = models if isinstance(models, list | tuple) else [models]
        models = {m if isinstance(m, str) else type(m).__name__: m for m in entries}
        if len(models) < len(entries):
            raise ValueError("Two of `models` have one name. Pass a mapping from names to models.")
    if not models:
        raise ValueError("`models` is empty. Name some, or omit it.")
    return {str(name): _validate_model(str(name), model) for name, model in models.items()}


def _validate_model(name: str, model: Any) -> Any:
    if name in BUILT_IN_MODELS and not (isinstance(model, str) and model == name):
        raise ValueError(f"`models` gives the built-in name {name!r} to another model. Rename it.")
    if not isinstance(model, str):
        from sklearn.base import clone

        if not hasattr(clone_estimator(model, 0), "predict_proba"):
            raise ValueError(
                f"The model {name!r} has no predict_proba. Trials have a binary target, so pass a "
                "classifier that gives probabilities."
            )
        return clone(model)
    if model not in BUILT_IN_MODELS:
        raise ValueError(f"There is no model {model!r}. {suggest_name(model, BUILT_IN_MODELS)}")
    if BUILT_IN_MODELS[model] is _BOOSTER and find_spec("xgboost") is None:
        raise ModuleNotFoundError(
            f"The model {model!r} needs XGBoost, which is not installed. Run `pip install "
            "xgboost`, or choose only lasso and forest as `models`."
        )
    return model


def fit_lasso(true_effects: SyntheticEffects, rows: TermMatrix, targets: Ints) -> SyntheticEffects:
    """Return effects on the true terms, fitted to minimise the log loss plus an L1 penalty.

    It works on the terms, and so avoids a column for each product: up to 290 by default. Each
    coefficient is a positive part less a negative part, which makes the penalty smooth.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    size, penalty = len(true_effects.coefficients), BUILT_IN_MODELS["lasso"]["penalty"]
    # Diagonal preconditioning: common and rare terms then take similar steps, and far fewer.
    squared_terms = TermMatrix(rows.main_terms**2, rows.pair_terms**2)
    squares = true_effects.sum_terms(squared_terms, np.ones(len(rows)))
    scales = 1 / np.sqrt(1 + np.concatenate([squares, squares, [len(rows)]]))

    def to_effects(point: Floats) -> SyntheticEffects:
        parts = point * scales
        return true_effects.with_coefficients(parts[:size] - parts[size:-1], float(parts[-1]))

    def compute_loss(point: Floats) -> tuple[float, Floats]:
        score = to_effects(point).compute_scores(rows)
        residuals = expit(score) - targets
        slopes = true_effects.sum_terms(rows, residuals)
        log_loss = np.log1p(np.exp(-abs(score))).sum() + score.clip(0).sum() - score @ targets
        gradient = np.concatenate([penalty + slopes, penalty - slopes, [residuals.sum()]])
        return log_loss + penalty * point[:-1] @ scales[:-1], gradient * scales

    bounds = [(0, None)] * (2 * size) + [(None, None)]
    start, options = np.zeros(len(scales)), {"ftol": 1e-8, "maxcor": 20}
    return to_effects(minimize(compute_loss, start, jac=True, bounds=bounds, options=options).x)


def fit_estimator(model: Any, dataset: SyntheticDataset, train: slice, seed: int) -> Any:
    """Return `model`, an estimator or a built-in tree model's name, fitted on the rows `train`."""
    X, y = dataset.table[train], dataset.targets[train]
    if not isinstance(model, str):
        return fit_clone(model, lambda clone: clone.fit(X.copy(), y.copy()), len(y), seed, 1)
    options = {"random_state": seed, "n_jobs": 1, **BUILT_IN_MODELS[model]}
    if model == "forest":
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(**options).fit(X, y)
    from xgboost import XGBClassifier

    if model == "monotone":
        directions = dataset.true_model.directions.tolist()
        options["monotone_constraints"] = dict(zip(X.columns, directions, strict=False))
    booster = XGBClassifier(**options)
    split = int(len(y) * (1 - VALIDATION_FRACTION))
    return booster.fit(X[:split], y[:split], eval_set=[(X[split:], y[split:])], verbose=False)
