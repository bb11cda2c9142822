"""Summary tables with 95% intervals, from a row for each trial, model and explainer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from whyso.data.arrays import Floats

RECOVERY_METRICS = ("gini", "spearman", "spearman_abs", "share_high", "top_reason", "error")
ERROR_METRICS = (
    "error",
    "model_error",
    "explainer_error",
    "spearman_to_model",
    "top_reason_to_model",
)
ACTION_METRICS = (
    "action_helps",
    "action_helps_at_random",
    "action_is_best",
    "action_gain",
    "action_best_gain",
)
CONSTRAINT_METRICS = ("gini", "spearman", "spearman_abs", "top_reason", "error", "action_helps")
METRIC_LABELS = {
    "gini": "Gini on held-out rows",
    "spearman": "Rank correlation with the true effects",
    "spearman_abs": "Rank correlation with the true effects' sizes",
    "share_high": "Share of rows with a rank correlation above 0.8",
    "top_reason": "Share of rows with the true top reason",
    "error": "Error, as a share of the true values' size",
}

# The label of each condition of a trial. `gini` follows from the others and cannot vary while they
# are held fixed, so it is never a covariate.
CONDITION_LABELS = {
    "rows": "rows",
    "features": "true features",
    "noise": "noise",
    "interaction_share": "interaction share",
    "signal": "spread of the true log-odds",
    "default_rate": "default rate",
    "correlation": "correlation",
    "proxy": "proxy's correlation",
    "irrelevant": "irrelevant features",
    "nonlinear": "curvature",
    "monotone": "monotone truth",
    "gini": "Gini",
}
MIN_TRIALS_PER_CONDITION = 4
_CONTRAST_COLUMNS = [
    *("model", "condition", "trials", "from", "to", "mean_at_from", "mean_at_to"),
    *("alone", "alone_low", "alone_high", "adjusted", "adjusted_low", "adjusted_high"),
]


def select_interventional(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the explainer "interventional": one for each trial and model."""
    return frame[frame["explainer"] == "interventional"]


def compute_means(frame: pd.DataFrame, by: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """Return each metric's mean and Student's t interval in each group of distinct trials."""
    records = []
    for key, group in frame.groupby(list(by), sort=False):
        for metric in metrics:
            values = group[metric].dropna()
            mean, margin = values.mean(), stdtrit(len(values) - 1, 0.975) * values.sem()
            records.append([*key, metric, len(values), mean, mean - margin, mean + margin])
    keys = [*by, "measure"]
    return pd.DataFrame(records, columns=[*keys, "trials", "mean", "low", "high"]).set_index(keys)


def group_by_feature_count(frame: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the means of the interventional values' `metrics`, by feature count and model."""
    rows = select_interventional(frame).sort_values("features", kind="stable")
    return compute_means(rows, ["features", "model"], metrics)


def compare_constraints(frame: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the mean paired differences of the model "monotone" less "xgboost"."""
    rows = select_interventional(frame).set_index(["monotone", "trial"]).sort_index()
    constrained, free = (rows.loc[rows["model"] == m, metrics] for m in ("monotone", "xgboost"))
    differences = (constrained - free).dropna(how="all").reset_index()
    return compute_means(differences, ["monotone"], metrics)


def derive_conditions(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with only true features in `features`; irrelevant ones are a condition too."""
    return frame.assign(features=frame["continuous"] + frame["categorical"])


def regress_on_conditions(frame: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the change in `metric` as each condition goes from its 10th to its 90th percentile."""
    records, rows = [], derive_conditions(select_interventional(frame))
    for model, group in rows.dropna(subset=[metric, "gini"]).groupby("model", sort=False):
        bounds = {
            name: group[name].quantile([0.1, 0.9]).to_numpy(float) for name in CONDITION_LABELS
        }
        varied = [name for name, (low, high) in bounds.items() if high - low > 1e-6]
        if len(group) < MIN_TRIALS_PER_CONDITION * (len(varied) + 1):
            continue
        y = group[metric].to_numpy(float)
        scaled = {name: _scale_condition(group[name], bounds[name]) for name in varied}
        for name, x in scaled.items():
            covariates = [scaled[other] for other in varied if other not in (name, "gini")]
            intercept, *unadjusted = _fit_slope(y, x, [])
            adjusted = [np.nan] * 3 if name == "gini" else _fit_slope(y, x, covariates)[1:]
            estimates = [intercept, intercept + unadjusted[0], *unadjusted, *adjusted]
            records.append([model, name, len(group), *bounds[name], *estimates])
    return pd.DataFrame(records, columns=_CONTRAST_COLUMNS).set_index(["model", "condition"])


def _scale_condition(condition: pd.Series, bounds: Floats) -> Floats:
    """Return `condition` with `bounds` mapped to 0 and 1, on a log scale for `rows`."""
    values = condition.to_numpy(float)
    if condition.name == "rows":
        values, bounds = np.log(values), np.log(bounds)
    return np.asarray((values - bounds[0]) / (bounds[1] - bounds[0]))


def _fit_slope(y: Floats, x: Floats, covariates: Sequence[Floats]) -> list[float]:
    """Return the least-squares intercept, the slope of `x`, and its HC3 interval's two ends."""
    design = np.column_stack([np.ones(len(y)), x, *covariates])
    pseudoinverse = np.linalg.pinv(design)
    coefficients, leverage = pseudoinverse @ y, np.einsum("ij,ji->i", design, pseudoinverse)
    residuals = (y - design @ coefficients) / np.maximum(1 - leverage, 1e-9)
    margin = stdtrit(len(y) - design.shape[1], 0.975) * np.linalg.norm(pseudoinverse[1] * residuals)
    intercept, slope = coefficients[:2]
    return [intercept, slope, slope - margin, slope + margin]
