"""Metrics that compare an explanation with the ground truth, and with the model's exact values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.diagnostics.synthetic_effects import fit_scale_factor
from whyso.stats.agreement import compute_rank_correlation

HIGH_CORRELATION = 0.8
_TOLERANCE = 1e-9  # some correlations equal HIGH_CORRELATION exactly


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """What one model's explanations are compared with. Each float array is rows × features."""

    true_values: Floats  # the true Shapley values, on the model's scale
    true_log_odds_values: Floats
    model_values: Floats  # the model's own interventional values
    risk_reductions: Floats  # the fall in true risk from an intervention on each feature
    declined_indices: Ints  # the rows with the highest predicted risk
    true_feature_count: int


def evaluate_explanation(values: Floats, truth: GroundTruth) -> dict[str, float]:
    """Return the metrics of `values` (rows × features). docs/trials.md defines each."""
    true_values, model_values = truth.true_values, truth.model_values
    log_odds_values, declined = truth.true_log_odds_values, truth.declined_indices
    signed = _compute_spearman(values, true_values)
    unsigned = _compute_spearman(abs(values), abs(true_values))
    rescaled = fit_scale_factor(values, true_values) * values
    reductions = truth.risk_reductions[declined]
    reduction = _get_top_reason_reduction(values[declined], reductions)
    reduction_if_true = _get_top_reason_reduction(true_values[declined], reductions)
    metrics = {
        "spearman": signed.mean(),
        "spearman_abs": unsigned.mean(),
        "share_high": np.mean(signed > HIGH_CORRELATION + _TOLERANCE),
        "share_high_abs": np.mean(unsigned > HIGH_CORRELATION + _TOLERANCE),
        "top_reason": _compare_top_reasons(values, true_values),
        "top_reason_declined": _compare_top_reasons(values[declined], true_values[declined]),
        "error": compute_relative_norm(values - true_values, true_values),
        "error_rescaled": compute_relative_norm(rescaled - true_values, true_values),
        "model_error": compute_relative_norm(model_values - true_values, true_values),
        "explainer_error": compute_relative_norm(values - model_values, true_values),
        "spearman_to_model": _compute_spearman(values, model_values).mean(),
        "top_reason_to_model": _compare_top_reasons(values, model_values),
        "spearman_log_odds": _compute_spearman(values, log_odds_values).mean(),
        "spearman_abs_log_odds": _compute_spearman(abs(values), abs(log_odds_values)).mean(),
        "idle_share": abs(values[:, truth.true_feature_count :]).sum() / (abs(values).sum() or 1.0),
        "action_helps": np.mean(reduction > 0),
        "action_helps_if_true": np.mean(reduction_if_true > 0),
        "action_helps_at_random": np.mean(reductions > 0),
        "action_is_best": np.mean(reduction >= reductions.max(axis=1)),
        "action_gain": reduction.mean(),
        "action_best_gain": reductions.max(axis=1).clip(0).mean(),
    }
    return {name: float(value) for name, value in metrics.items()}


def compute_relative_norm(errors: Floats, true_values: Floats) -> float:
    return float(np.linalg.norm(errors) / np.linalg.norm(true_values))


def _compute_spearman(values: Floats, expected: Floats) -> Floats:
    return compute_rank_correlation(values, expected, tie=0.0)


def _find_top_reasons(values: Floats) -> Ints:
    """Return the index of each row's largest positive value, or -1 if it has none."""
    return np.where(values.max(axis=1) > 0, values.argmax(axis=1), -1)


def _compare_top_reasons(values: Floats, expected: Floats) -> float:
    """Return the fraction of rows with the expected top reason, among those that have one."""
    expected_reasons = _find_top_reasons(expected)
    is_same = (_find_top_reasons(values) == expected_reasons)[expected_reasons >= 0]
    return float(is_same.mean()) if len(is_same) else np.nan


def _get_top_reason_reduction(values: Floats, reductions: Floats) -> Floats:
    reasons = _find_top_reasons(values)
    return np.where(reasons >= 0, reductions[np.arange(len(reductions)), reasons], 0.0)
