"""The reported metrics of each task, and the selection among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.evaluation.metrics.outcomes import EvaluationSet
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows
from whyso.evaluation.predictions import get_estimator_classes
from whyso.stats import influence
from whyso.stats import metrics as formulas
from whyso.stats.influence import Linearization

LossFunction: TypeAlias = Callable[[OutputSample, Floats], Floats]  # predictions to row losses


@dataclass(frozen=True)
class ReportedMetric:
    """A metric that is reported with an interval.

    Attributes:
        name: Its key in frames and JSON.
        label: Its name in text and tables.
        linearize: Returns its value and the rows' influences for one `OutputSample`, or if
            `is_joint` for `ScoredRows`. Raises ValueError where the metric is undefined.
        is_rank_based: Whether it depends only on the order of the predictions.
        is_joint: Whether it covers all classes at once, and so has no value for each output.
    """

    name: str
    label: str
    linearize: Callable[[Any], Linearization]
    _: KW_ONLY
    higher_is_better: bool = True
    minimum: float = -np.inf
    maximum: float = 1.0
    is_rank_based: bool = False
    is_joint: bool = False


@dataclass(frozen=True)
class SkillMetric(ReportedMetric):
    """A metric that is at its chance level for a model with no skill, and 1 for a perfect one.

    Attributes:
        to_correlation: Maps a value above chance to about the correlation of predictions and
            outcomes that gives it, which is one scale for all metrics.
        min_useful: A model beats chance if its interval lies above this.
        max_chance: A model is at chance only if its interval lies below this.
        chance_level: The value for a model with no skill.
    """

    to_correlation: Callable[[float], float]
    min_useful: float
    max_chance: float
    chance_level: float = 0.0


def compute_lorenz_gini(sample: OutputSample, weights: Floats) -> float:
    """Return the Lorenz curve's Gini index, as a fraction of that of a perfect ranking."""
    _validate_variation(sample, weights, "The Lorenz Gini")
    model, perfect = (
        formulas.compute_lorenz_area(sample.observed, sample.exposure, ranks, weights)
        for ranks in (sample.predicted_ranks, sample.observed_ranks)
    )
    return model / perfect


def compute_concordance(sample: OutputSample, weights: Floats) -> float:
    return sample.comparable_pairs.compute_concordance(sample.predicted_ranks, weights)


def compute_deviance(sample: OutputSample, weights: Floats) -> float:
    return formulas.compute_mean(_compute_deviances(sample, sample.predicted), weights)


def compute_pinball_loss(sample: OutputSample, weights: Floats) -> float:
    return formulas.compute_mean(_compute_pinball_losses(sample, sample.predicted), weights)


def _compute_deviances(sample: OutputSample, predicted: Floats) -> Floats:
    power = sample.eval_set.variance_power
    return formulas.compute_unit_deviances(sample.observed, predicted, power)


def _compute_pinball_losses(sample: OutputSample, predicted: Floats) -> Floats:
    assert sample.quantile is not None
    return formulas.compute_pinball_losses(sample.observed, predicted, sample.quantile)


def _compute_absolute_errors(sample: OutputSample, predicted: Floats) -> Floats:
    return np.abs(sample.observed - predicted)


def _linearize_auc(sample: OutputSample) -> Linearization:
    return influence.linearize_roc_area(sample.observed > 0, sample.predicted_ranks, sample.weights)


def _linearize_gini(sample: OutputSample) -> Linearization:
    return _linearize_auc(sample).rescale(2, -1)


def _linearize_ks(sample: OutputSample) -> Linearization:
    return influence.linearize_ks(sample.observed > 0, sample.predicted_ranks, sample.weights)


def _linearize_r2(sample: OutputSample) -> Linearization:
    observed, weights = sample.observed, sample.weights
    if np.ptp(observed[weights > 0]) == 0:
        raise ValueError("R² is undefined, because all outcomes are equal.")
    deviations = observed - formulas.compute_mean(observed, weights)
    return influence.linearize_skill((observed - sample.predicted) ** 2, deviations**2, weights)


def _linearize_rmse(sample: OutputSample) -> Linearization:
    mse = influence.linearize_mean((sample.observed - sample.predicted) ** 2, sample.weights)
    rmse = float(np.sqrt(mse.value))
    return Linearization(rmse, mse.influences / (2 * rmse or 1.0))


def _linearize_lorenz_gini(sample: OutputSample) -> Linearization:
    _validate_variation(sample, sample.weights, "The Lorenz Gini")
    model, perfect = (
        influence.linearize_lorenz_area(sample.observed, sample.exposure, ranks, sample.weights)
        for ranks in (sample.predicted_ranks, sample.observed_ranks)
    )
    return model.divide(perfect)


def _linearize_concordance(sample: OutputSample) -> Linearization:
    pairs, ranks = sample.comparable_pairs, sample.predicted_ranks
    return influence.linearize_concordance(pairs, ranks, sample.weights)


def _linearize_consecutive_concordance(sample: OutputSample) -> Linearization:
    ranks = sample.predicted_ranks
    return influence.linearize_adjacent_concordance(sample.observed, ranks, sample.weights)


def _linearize_loss(compute_losses: LossFunction, sample: OutputSample) -> Linearization:
    return influence.linearize_mean(compute_losses(sample, sample.predicted), sample.weights)


def _linearize_skill(
    compute_losses: LossFunction, subject: str, sample: OutputSample
) -> Linearization:
    _validate_variation(sample, sample.weights, subject)
    baseline_losses = compute_losses(sample, sample.compute_baseline(sample.weights))
    losses = compute_losses(sample, sample.predicted)
    return influence.linearize_skill(losses, baseline_losses, sample.weights)


def _linearize_class_loss(
    compute_losses: Callable[[Ints, Floats], Floats], rows: ScoredRows
) -> Linearization:
    y_true, targets = rows.select_rows(rows.eval_set.y_true), rows.eval_set.target_indices
    losses = [compute_losses(y_true[:, k], rows.select_rows(rows.scores[k])) for k in targets]
    return influence.linearize_mean(np.mean(losses, axis=0), rows.weights)


def _linearize_accuracy(rows: ScoredRows) -> Linearization:
    y_true, targets = rows.select_rows(rows.eval_set.y_true), rows.eval_set.target_indices
    if rows.is_evaluated_model:
        labels = rows.select_rows(rows.eval_set.predictions.class_indices)[:, targets]
    else:
        labels = np.column_stack([rows.select_rows(rows.scores[k]).argmax(1) for k in targets])
    return influence.linearize_mean((y_true[:, targets] == labels).all(1) * 1.0, rows.weights)


def _validate_variation(sample: OutputSample, weights: Floats, subject: str) -> None:
    if not np.ptp(sample.observed_ranks[weights > 0]):
        raise ValueError(
            f"{subject} is undefined, because all outcomes are equal. Choose another `metric`."
        )


# These two conversions are exact for jointly normal predictions and outcomes.
def _convert_concordance(value: float) -> float:
    return float(np.sin(np.pi * (value - 0.5)))


def _convert_pinball_skill(value: float) -> float:
    return float(np.sqrt(1 - (1 - value) ** 2))


_create_gini = partial(SkillMetric, to_correlation=float, min_useful=0.05, minimum=-1.0)
_create_concordance = partial(
    SkillMetric,
    to_correlation=_convert_concordance,
    min_useful=0.525,
    max_chance=0.65,
    chance_level=0.5,
    minimum=0.0,
    is_rank_based=True,
)
_create_loss = partial(ReportedMetric, higher_is_better=False, minimum=0.0, maximum=np.inf)

GINI = _create_gini("gini", "Gini", _linearize_gini, max_chance=0.3, is_rank_based=True)
LORENZ_GINI = _create_gini(
    "lorenz_gini", "Lorenz Gini", _linearize_lorenz_gini, max_chance=0.1, is_rank_based=True
)
CONCORDANCE = _create_concordance("concordance", "concordance", _linearize_concordance)
CONSECUTIVE_CONCORDANCE = _create_concordance(
    "consecutive_concordance", "concordance of consecutive rows", _linearize_consecutive_concordance
)
R2 = SkillMetric("r2", "R²", _linearize_r2, np.sqrt, 0.02, 0.3)
DEVIANCE_EXPLAINED = SkillMetric(
    "deviance_explained",
    "deviance explained",
    partial(_linearize_skill, _compute_deviances, "The deviance explained"),
    *(np.sqrt, 0.02, 0.3),
)
PINBALL_SKILL = SkillMetric(
    "pinball_skill",
    "pinball skill",
    partial(_linearize_skill, _compute_pinball_losses, "The pinball skill"),
    *(_convert_pinball_skill, 0.01, 0.08),
)
AUC = ReportedMetric("auc", "AUC", _linearize_auc, minimum=0.0, is_rank_based=True)
KS = ReportedMetric("ks", "KS", _linearize_ks, minimum=0.0, is_rank_based=True)
ACCURACY = ReportedMetric("accuracy", "accuracy", _linearize_accuracy, minimum=0.0, is_joint=True)
BRIER = _create_loss(
    "brier",
    "Brier score",
    partial(_linearize_class_loss, formulas.compute_brier_losses),
    is_joint=True,
)
LOG_LOSS = _create_loss(
    "log_loss",
    "log loss",
    partial(_linearize_class_loss, formulas.compute_log_losses),
    is_joint=True,
)
RMSE = _create_loss("rmse", "root mean squared error", _linearize_rmse)
ABSOLUTE_ERROR = _create_loss(
    "absolute_error", "mean absolute error", partial(_linearize_loss, _compute_absolute_errors)
)
DEVIANCE = _create_loss("deviance", "mean deviance", partial(_linearize_loss, _compute_deviances))
PINBALL_LOSS = _create_loss(
    "pinball_loss", "pinball loss", partial(_linearize_loss, _compute_pinball_losses)
)
SKILL_METRICS = {
    metric.label: metric
    for metric in (
        *(GINI, LORENZ_GINI, CONCORDANCE, CONSECUTIVE_CONCORDANCE),
        *(R2, DEVIANCE_EXPLAINED, PINBALL_SKILL),
    )
}


def select_skill_metrics(eval_set: EvaluationSet) -> tuple[list[SkillMetric], list[SkillMetric]]:
    """Return the task's main metrics, and fallbacks that can detect a signal that those miss.

    A loss is insensitive to a weak signal in noisy outcomes, and a rank metric is not. Concordance
    resists heavy tails, and the Lorenz Gini detects a signal that is only in the tail.
    """
    task = eval_set.task
    name = task.name if task else "regression"
    if eval_set.classes is not None:
        return [GINI], []
    if name == "survival":
        return [CONCORDANCE], []
    if name == "ranking":  # rankers take rows sorted by query, so consecutive rows share one
        return [CONCORDANCE], [CONSECUTIVE_CONCORDANCE]
    # A rate is more often 0 at a low exposure, which concordance would mistake for a signal.
    rank_metrics = [CONCORDANCE, LORENZ_GINI] if eval_set.exposure is None else [LORENZ_GINI]
    if task and name == "quantile":
        return ([PINBALL_SKILL], rank_metrics) if task.quantiles else (rank_metrics[:1], [])
    if name == "count" or eval_set.exposure is not None:
        return [LORENZ_GINI, DEVIANCE_EXPLAINED], rank_metrics[:-1]
    if task and not task.predicts_mean:  # R² would favour any challenger that fits the mean
        return [CONCORDANCE, R2], [LORENZ_GINI]
    return [R2], rank_metrics


def select_reported_metrics(eval_set: EvaluationSet) -> list[ReportedMetric]:
    """Return the metrics that a validator expects for the task, including its skill metrics."""
    if eval_set.classes is not None:
        is_binary = all(len(classes) == 2 for classes in eval_set.classes)
        metrics = [AUC, GINI, KS] if is_binary else [AUC, GINI]
        if eval_set.has_probabilities:
            return [*metrics, BRIER, LOG_LOSS, *([] if is_binary else [ACCURACY])]
        has_labels = get_estimator_classes(eval_set.context) is not None
        return [*metrics, ACCURACY] if has_labels else metrics
    main, fallbacks = select_skill_metrics(eval_set)
    losses = {
        R2: [RMSE, ABSOLUTE_ERROR],
        DEVIANCE_EXPLAINED: [DEVIANCE],
        PINBALL_SKILL: [PINBALL_LOSS],
    }
    return [*main, *(loss for metric in main for loss in losses.get(metric, [])), *fallbacks]


def select_default_metric(eval_set: EvaluationSet) -> str:
    """Return the name of the loss that the task minimises, or of a score that replaces it."""
    task = eval_set.task
    if eval_set.classes is not None:
        return "log_loss" if eval_set.has_probabilities else "accuracy"
    if task is None or task.predicts_mean:
        return "deviance" if eval_set.variance_power else "squared_error"
    if task.quantiles:
        return "pinball_loss"
    return "absolute_error" if task.name == "regression" else "concordance"
