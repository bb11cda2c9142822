"""Generating targets, of the kind that the user's estimator takes, from a synthetic score."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Floats
from whyso.evaluation.predictions import get_target_classes
from whyso.models import links
from whyso.models.context import Context

NOISE_STD = 1.0  # in a regression, where the score's standard deviation is 2
LOG_SLOPE = 0.25
MIN_CLASS_ROWS = 20
_INTERCEPT_ITERATIONS = 30


class TargetGenerator:
    """One score drives every target. For classes, it shifts the odds from the first to the last."""

    def __init__(self, context: Context) -> None:
        self._classes = get_target_classes(context)
        self._is_log = context.model.outputs.link is links.LOG
        self._real, task = context.target, context.task
        if self._real is None and self._classes is None:
            responses = context.get_perturbation_predictor(context.reference).predict("all")
            self._real = pd.DataFrame(responses)
            if task and task.name == "quantile":  # all levels are fitted to one target
                self._real = self._real.iloc[:, :1]
        self._is_survival = task is not None and task.name == "survival"
        self._predicts_hazard = task is not None and bool(task.predicts_hazard)

    def draw_targets(self, score: Floats, rng: np.random.Generator) -> pd.DataFrame:
        """Return noisy targets (rows × targets) for each row's `score`."""
        if self._classes is None:
            assert self._real is not None
            real = self._real.to_numpy(float).T
            if self._is_survival:  # none is censored, so both bounds of a time are equal
                sign = -1 if self._predicts_hazard else 1
                noisy = sign * score + NOISE_STD * rng.normal(size=len(score))
                times = np.nanmean(np.abs(real[0])) * np.exp(LOG_SLOPE * noisy)
                return pd.DataFrame(np.transpose([times] * len(real)))
            return pd.DataFrame(np.transpose([self._draw_numbers(score, y, rng) for y in real]))
        targets = range(len(self._classes))
        return pd.DataFrame({k: self._draw_labels(score, k, rng) for k in targets})

    def project_outputs(self, values: Floats, outputs: Sequence[Hashable] | None) -> Floats:
        """Return Shapley `values` with any output axis projected on the score (rows × features)."""
        if outputs is None:
            return values
        if self._classes is not None and len(self._classes) == 1:
            return values @ _compute_class_slopes(len(outputs))
        if self._classes is not None:
            return np.asarray(values.mean(axis=-1))
        return values @ (1 / np.maximum(values.std(axis=(0, 1)), np.finfo(float).tiny))

    def _draw_numbers(self, score: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Return values with the sign and scale of `real`, as regularisation depends on scale."""
        noisy = score + NOISE_STD * rng.normal(size=len(score))
        if self._is_log:
            return np.asarray(np.nanmean(real) * np.exp(LOG_SLOPE * noisy))
        numbers = np.nanmean(real) + (np.nanstd(real) or 1.0) * noisy / noisy.std()
        minimum = np.nanmin(real)
        return np.asarray(numbers + (max(minimum - numbers.min(), 0.0) if minimum >= 0 else 0.0))

    def _draw_labels(self, score: Floats, target: int, rng: np.random.Generator) -> Array:
        """Return labels with the real class frequencies, if known. Every class occurs."""
        assert self._classes is not None
        classes = pd.Index(self._classes[target])
        priors = np.ones(len(classes))
        if self._real is not None:
            priors = np.array([(self._real.iloc[:, target] == c).sum() for c in classes], float)
        priors = np.maximum(priors / (priors.sum() or 1.0), MIN_CLASS_ROWS / len(score))
        priors /= priors.sum()
        logits = np.outer(score, _compute_class_slopes(len(classes)))
        for _ in range(_INTERCEPT_ITERATIONS):
            logits += np.log(priors / links.softmax(logits).mean(axis=0))
        drawn = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        drawn[: len(classes)] = np.arange(len(classes))[: len(drawn)]
        return np.asarray(classes[drawn])


def _compute_class_slopes(class_count: int) -> Floats:
    """Return each logit's slope in the score. For two classes, the score is the log-odds."""
    return np.linspace(-1.0, 1.0, class_count) * (0.5 if class_count == 2 else 1.0)
