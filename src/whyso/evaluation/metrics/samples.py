"""One output's predictions and targets, on which task metrics are computed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.evaluation.entities import get_entity_ids
from whyso.evaluation.metrics.outcomes import EvaluationSet
from whyso.evaluation.predictions import Predictions, get_estimator_classes
from whyso.stats.metrics import ComparablePairs, compute_ranks
from whyso.stats.quantiles import compute_quantiles


@dataclass(frozen=True, eq=False)
class _RowSelection:
    """All rows of an evaluation set, or those at `row_indices`."""

    eval_set: EvaluationSet
    row_indices: Ints | None = field(default=None, kw_only=True)

    def select_rows(self, values: Array) -> Array:
        """Return the selected entries of `values`, which has one for each row of `eval_set`."""
        return values if self.row_indices is None else values[self.row_indices]

    @cached_property
    def weights(self) -> Floats:
        """The selected rows' weights, which sum to 1 unless all are 0."""
        weights = self.select_rows(self.eval_set.weights)
        return weights if self.row_indices is None else weights / (weights.sum() or 1.0)

    @cached_property
    def row_count(self) -> int:
        """The number of selected rows that have weight."""
        return int(np.count_nonzero(self.weights))

    @cached_property
    def entity_ids(self) -> Ints | None:
        entity_ids = get_entity_ids(self.eval_set.context)
        return None if entity_ids is None else self.select_rows(entity_ids)


@dataclass(frozen=True, eq=False)
class OutputSample(_RowSelection):
    """The rows of one class, target or quantile level.

    Attributes:
        eval_set: The evaluation set, with the rows' exposure, event bounds and task.
        target: The index of the target that this output predicts.
        output: The index of this output among the model's responses.
        label: The class; None for a numeric output.
        observed: The targets; for a class, 1 where the row has it and else 0.
        predicted: The deployed predictions; for a class, its probability or else its score.
    """

    target: int
    output: int
    label: Hashable
    observed: Floats
    predicted: Floats

    @property
    def quantile(self) -> float | None:
        task = self.eval_set.task
        return task.quantiles[self.output] if task and task.quantiles else None

    @cached_property
    def exposure(self) -> Floats:
        exposure = self.eval_set.exposure
        return np.ones(len(self.observed)) if exposure is None else self.select_rows(exposure)

    @cached_property
    def event_bounds(self) -> Floats | None:
        bounds = self.eval_set.event_bounds
        return None if bounds is None else self.select_rows(bounds)

    @cached_property
    def predicted_ranks(self) -> Ints:
        """Dense ranks of the predictions per unit of exposure; a higher hazard ranks lower."""
        task = self.eval_set.task
        sign = -1 if task and task.predicts_hazard else 1
        return compute_ranks(sign * self.predicted / self.exposure)

    @cached_property
    def observed_ranks(self) -> Ints:
        return compute_ranks(self.observed / self.exposure)

    @cached_property
    def comparable_pairs(self) -> ComparablePairs:
        bounds, rates = self.event_bounds, self.observed / self.exposure
        return ComparablePairs(rates, rates) if bounds is None else ComparablePairs(*bounds.T)

    def select_first_class(self) -> OutputSample:
        """Return the sample of a binary target's first class, given that of its second."""
        eval_set, classes = self.eval_set, self.eval_set.classes
        assert classes is not None
        has_response_per_class = eval_set.predictions.responses.shape[1] > len(classes)
        return replace(
            self,
            output=self.output - has_response_per_class,
            label=classes[self.target][0],
            observed=1 - self.observed,
            predicted=1 - self.predicted if eval_set.has_probabilities else -self.predicted,
        )

    def compute_baseline(self, weights: Floats) -> Floats:
        """Return the predictions of the best intercept-only model with the same exposure."""
        if (quantile := self.quantile) is not None:
            rates, rate_weights = self.observed / self.exposure, weights * self.exposure
            return np.asarray(compute_quantiles(rates, quantile, rate_weights) * self.exposure)
        scaled = weights * self.exposure ** (1 - self.eval_set.variance_power)
        rate = np.sum(scaled * self.observed) / np.sum(scaled * self.exposure)
        return np.asarray(rate * self.exposure)


@dataclass(frozen=True, eq=False)
class ScoredRows(_RowSelection):
    """Rows of an evaluation set with one model's scores, on which metrics are estimated.

    Attributes:
        scores: For all rows of `eval_set`, as `get_scores` returns them.
        is_evaluated_model: Whether the scores are those of `eval_set`'s model.
    """

    scores: Sequence[Floats]
    is_evaluated_model: bool

    def take(self, rows: Ints | Bools) -> ScoredRows:
        """Return a subset of these rows, such as a period, given by indices or a mask."""
        indices = self.select_rows(np.arange(len(self.eval_set.weights)))
        return replace(self, row_indices=indices[rows])

    @cached_property
    def samples(self) -> list[OutputSample]:
        return split_outputs(self.eval_set, self.scores, self.row_indices)


def score_rows(eval_set: EvaluationSet, scores: Sequence[Floats] | None = None) -> ScoredRows:
    """Return all rows with their model's scores, or with another's in the form of `get_scores`."""
    if scores is None:
        return ScoredRows(eval_set, get_scores(eval_set, eval_set.predictions), True)
    return ScoredRows(eval_set, scores, False)


def get_scores(eval_set: EvaluationSet, predictions: Predictions) -> Sequence[Floats]:
    """Return each target's predictions; for a classifier, scores that rank it (rows × classes)."""
    if eval_set.classes is None:
        return list(predictions.responses.T)
    target_count = eval_set.y_true.shape[1]
    if eval_set.has_probabilities or get_estimator_classes(eval_set.context) is None:
        return predictions.probabilities
    if predictions.margins.shape[1] == target_count:
        return [np.column_stack([-margin, margin]) for margin in predictions.margins.T]
    return [predictions.margins] if target_count == 1 else predictions.probabilities


def split_outputs(
    eval_set: EvaluationSet, scores: Sequence[Floats] | None = None, row_indices: Ints | None = None
) -> list[OutputSample]:
    """Return a sample for each numeric output, or for each class that occurs.

    Of two classes, only the second has one. `scores` replace those of `get_scores`.
    """
    scores = get_scores(eval_set, eval_set.predictions) if scores is None else scores
    rows, samples = _RowSelection(eval_set, row_indices=row_indices), []
    create_sample = partial(OutputSample, eval_set, row_indices=row_indices)
    for target in eval_set.target_indices.tolist():
        y_true = rows.select_rows(eval_set.y_true[:, target])
        target_scores = rows.select_rows(scores[target])
        if eval_set.classes is None:
            samples.append(create_sample(target, target, None, y_true, target_scores))
            continue
        classes = eval_set.classes[target]
        has_one_response = eval_set.predictions.responses.shape[1] == len(eval_set.classes)
        first_output = sum(map(len, eval_set.classes[:target]))
        for index in [1] if len(classes) == 2 else np.unique(y_true[rows.weights > 0]).tolist():
            output = target if has_one_response else first_output + index
            observed, predicted = (y_true == index) * 1.0, target_scores[:, index]
            samples.append(create_sample(target, output, classes[index], observed, predicted))
    return samples
