"""A model's performance and approvals on a sample, at a given approval rate."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, sum_by_group
from whyso.decisions.alternatives.samples import Sample
from whyso.decisions.decision import Decision, create_decision
from whyso.decisions.group_gap.groups import Rates
from whyso.decisions.group_gap.outcomes import create_outcomes, create_sample_context
from whyso.decisions.policy import DeclineRule
from whyso.evaluation.entities import get_entity_ids
from whyso.evaluation.estimates import Estimate, estimate_metric
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.samples import ScoredRows, score_rows
from whyso.models.context import Context
from whyso.stats.influence import Linearization

APPROVAL_RATE_ATOL = 0.001


class Criterion(NamedTuple):
    """The rule by which every model is judged."""

    adverse: Hashable
    cutoff: float  # the user's
    approval_rate: float
    group: int
    baseline: int


class Approvals(NamedTuple):
    values: Floats  # for each row: 1 or 0, or a fraction for the rows that tie at the cutoff
    cutoff: float
    tied_share: float  # the weight of those rows


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model on one sample. Each quantity is computed on first use."""

    context: Context
    sample: Sample
    criterion: Criterion

    @cached_property
    def sample_context(self) -> Context:
        return create_sample_context(self.context, self.sample.labelled)

    @cached_property
    def decision(self) -> Decision:
        return create_decision(
            self.context, DeclineRule(self.criterion.adverse, self.criterion.cutoff)
        )

    @cached_property
    def scored_rows(self) -> ScoredRows:
        return score_rows(create_outcomes(self.context, self.sample.labelled).eval_set)

    @cached_property
    def performance(self) -> Estimate:
        """The AUC, or the task's main metric for a model without classes."""
        eval_set = self.scored_rows.eval_set
        main = task_metrics.select_skill_metrics(eval_set)[0][0]
        return estimate_metric(self.scored_rows, task_metrics.AUC if eval_set.classes else main)

    @cached_property
    def approvals(self) -> Approvals:
        """The decisions at the cutoff that gives the criterion's approval rate."""
        context, sign, rate = self.sample_context, self.decision.sign, self.criterion.approval_rate
        predictions = self.decision.classify_rows(context.reference)[1]
        risks, ranks = np.unique(sign * predictions, return_inverse=True)
        cumulative = np.cumsum(sum_by_group(ranks, context.weights))
        index = int(np.searchsorted(cumulative[:-1], rate))  # the risk at which `rate` is reached

        def compute_approvals(declined_index: int) -> Approvals:
            """Return the approvals of the risks before `declined_index`."""
            if declined_index == len(risks):
                return Approvals(np.ones(len(ranks)), np.nan, 0.0)
            neighbours = risks[max(declined_index - 1, 0) : declined_index + 1]
            cutoff = float(sign * neighbours.mean())
            decision = create_decision(self.context, DeclineRule(self.criterion.adverse, cutoff))
            is_declined = decision.classify_rows(context.reference)[0]
            return Approvals(np.where(is_declined, 0.0, 1.0), cutoff, 0.0)

        strict, lenient = compute_approvals(index), compute_approvals(index + 1)
        low, high = (float(context.weights @ a.values) for a in (strict, lenient))
        is_lenient = high - rate < rate - low and not np.isnan(lenient.cutoff)
        nearest, distance = (lenient, high - rate) if is_lenient else (strict, rate - low)
        if distance <= APPROVAL_RATE_ATOL or np.count_nonzero(lenient.values - strict.values) <= 1:
            return nearest
        # Ties are split at random, in expectation, so that a coarse score gains no approvals.
        fraction = np.clip((rate - low) / (high - low), 0, 1)
        values = strict.values + fraction * (lenient.values - strict.values)
        return Approvals(values, nearest.cutoff, high - low)

    @cached_property
    def ratios(self) -> Rates:
        """Every group's adverse impact ratio."""
        return self.sample.groups.compute_ratios(self.approvals.values, self.criterion.baseline)

    @property
    def ratio(self) -> float:
        return float(self.ratios.values[self.criterion.group])

    @property
    def parity(self) -> float:
        """The ratio or its inverse, whichever is at most 1, so that no reversed gap is a gain."""
        return 1 / self.ratio if self.ratio > 1 else float(np.nan_to_num(self.ratio))

    def compare_ratios(self, other: Evaluation, code: int) -> tuple[float, float]:
        """Return a group's ratio minus that under `other`, and the paired standard error."""
        change = float(self.ratios.values[code] - other.ratios.values[code])
        if np.isnan(change):
            return np.nan, np.nan
        difference = self._linearize_ratio(code).subtract(other._linearize_ratio(code))
        context = other.sample_context
        return change, difference.compute_stderr(context.weights, get_entity_ids(context))

    def _linearize_ratio(self, code: int) -> Linearization:
        groups, approvals = self.sample.groups, self.approvals.values
        denominator = groups.linearize_mean(approvals, self.criterion.baseline)
        return groups.linearize_mean(approvals, code).divide(denominator)
