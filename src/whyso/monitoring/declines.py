"""The declined rows and their reasons, from scores and Shapley values that are already known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from whyso.data.arrays import Bools, Floats
from whyso.data.table import Table
from whyso.decisions.decision import create_decision
from whyso.decisions.policy import DeclineRule
from whyso.decisions.reasons.contributions import get_adverse_scorer
from whyso.decisions.reasons.known import assign_feature_codes, list_known_reasons
from whyso.models.attribution import Attribution
from whyso.monitoring.baseline import Baseline
from whyso.monitoring.totals import WeightedTotals


class DeclineCounter:
    """Applies a decline rule to new rows, and to the reference."""

    def __init__(self, baseline: Baseline, rule: DeclineRule) -> None:
        self._baseline = baseline
        self.decision = create_decision(baseline.context, rule)

    def classify_rows(self, rows: Table, scores: Floats) -> Bools:
        """Return a mask of the declined `rows`, whose `scores` are rows × outputs."""
        decision, outputs = self.decision, self.decision.context.model.outputs
        if not outputs.is_response_recoverable or outputs.link.inverse_link is None:
            return decision.classify_rows(rows)[0]
        responses = outputs.compute_view(scores @ np.linalg.pinv(outputs.projection), "all")
        return decision.compute_excess(decision.resolve_borderline(responses, rows.take)) >= 0

    def mark_reasons(self, rows: Table, attribution: Attribution, is_declined: Bools) -> Bools:
        """Return which features' codes each declined row's reasons cite (declined × features)."""
        context, indices = self._baseline.context, np.flatnonzero(is_declined)
        if not len(indices):
            return np.zeros((0, len(context.features)), bool)
        declined, scorer = rows.take(indices), get_adverse_scorer(self.decision)
        if scorer.context is context and scorer.scale == "score":
            stderr = None if attribution.stderr is None else attribution.stderr[:, indices]
            values, scores = attribution.values[:, indices], attribution.prediction[indices]
            subset = replace(attribution, values=values, stderr=stderr, prediction=scores)
            contributions = scorer.convert_attribution(subset)
        else:  # the rule reads an output that is not explained
            contributions = scorer.compute_contributions(declined)
        reasons = list_known_reasons(self.decision, declined, contributions)[0]
        return assign_feature_codes(self.decision, declined).mark_cited_features(reasons)

    def group_features(self, indices: Sequence[int]) -> list[list[int]]:
        """Return the features at `indices`, in their order, grouped by a shared reason code."""
        rows = self._baseline.analysis.explained.values.rows
        codes, groups = assign_feature_codes(self.decision, rows).indices, dict[bytes, list[int]]()
        for index in indices:
            groups.setdefault(codes[:, index].tobytes(), []).append(index)
        return list(groups.values())

    @cached_property
    def _is_reference_declined(self) -> Bools:
        return self.decision.classify_rows(self._baseline.context.reference)[0]

    @cached_property
    def reference_rate(self) -> float:
        return float(self._baseline.context.weights @ self._is_reference_declined)

    @cached_property
    def holdout_rate(self) -> float | None:
        holdout = self._baseline.context.holdout
        if holdout is None:
            return None
        return float(holdout.weights @ self.decision.classify_rows(holdout.rows)[0])

    @cached_property
    def reference_reasons(self) -> WeightedTotals:
        explained = self._baseline.analysis.explained
        is_declined = self._is_reference_declined[explained.row_indices]
        is_cited = self.mark_reasons(explained.values.rows, self._baseline.attribution, is_declined)
        return sum_reasons(is_cited, explained.values.shares[is_declined])


def sum_reasons(is_cited: Bools, weights: Floats | float) -> WeightedTotals:
    """Return the weight of the rows that cite each feature. `weights` may be one for all rows."""
    sums = np.einsum("i,ij->j", np.broadcast_to(weights, len(is_cited)), is_cited)
    return WeightedTotals.from_weights(weights, len(is_cited), sums)
