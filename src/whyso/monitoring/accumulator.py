"""Accumulating batches of new rows, in memory that does not grow with their number."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.periods import Frequency
from whyso.data.table import Table
from whyso.decisions.policy import DeclineRule
from whyso.methods.shapley.compute import create_sample_options
from whyso.methods.shapley.sample_means import MIN_DRAWS, Sampling, estimate_means
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.context import Context, mark_known_outcomes
from whyso.monitoring.baseline import Baseline, get_baseline, get_unweighted_context
from whyso.monitoring.declines import DeclineCounter, sum_reasons
from whyso.monitoring.periods import PeriodIndex
from whyso.monitoring.refusals import RefusalFinder
from whyso.monitoring.sampling import KeyedRows, PeriodSampler, create_row_keys
from whyso.monitoring.totals import PeriodTotals, sum_shapley_values
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range
from whyso.stats.row_groups import SINGLE_GROUP, RowGroups

ALL_ROWS = "all"  # the label of the only period, if none is given
BATCH_VALUES, MAX_BATCH_ROWS = 2**21, 2**16
MIN_EXPLAINED_ROWS = 100  # of each period, unless `max_rows` is smaller
MAX_OUTCOME_ROWS, MAX_OUTCOME_VALUES, MIN_OUTCOME_ROWS = 250_000, 2**23, 2_000
MAX_INSPECTED_ROWS = 2_000  # of each period, that are kept to identify a fault in a column


@dataclass(frozen=True, eq=False)
class PeriodSummary:
    """One period's totals, with the Shapley values' part of them completed.

    Attributes:
        value_sums: The scored rows' count times their mean values (outputs × features).
        error_squares: The variance of `value_sums` from any sampling; None if they are exact.
        explained_count: The number of rows with Shapley values.
    """

    totals: PeriodTotals
    value_sums: Floats
    error_squares: Floats | None
    explained_count: int

    def __add__(self, other: PeriodSummary) -> PeriodSummary:
        errors = [e for e in (self.error_squares, other.error_squares) if e is not None]
        return PeriodSummary(
            self.totals + other.totals,
            self.value_sums + other.value_sums,
            np.sum(errors, axis=0) if errors else None,
            self.explained_count + other.explained_count,
        )


class DriftAccumulator:
    """Sums new rows by period. Up to rounding, the result does not depend on their batches.

    Every row is counted and scored. Every row is explained too if that is exact and cheap, and
    `max_rows` is None; otherwise a sample is, at the end.

    With `has_weights`, the rows have weights like those of the reference. These apply to outcomes,
    and everything else compares unweighted rows with the unweighted reference.
    """

    def __init__(
        self,
        context: Context,
        rule: DeclineRule,
        *,
        frequency: Frequency = "month",
        max_rows: int | None = None,
        has_weights: bool = False,
    ) -> None:
        if max_rows is not None:
            max_rows = validate_integer("max_rows", max_rows, MIN_DRAWS)
        self.periods = PeriodIndex(frequency)
        self.outcome_context = context
        context = get_unweighted_context(context) if has_weights else context
        self.baseline = baseline = get_baseline(context, max_rows)
        self.declines = DeclineCounter(baseline, rule) if rule.is_given else None
        self.has_periods = self.has_target = False
        self._context, self._next_index = context, 0
        self._salt = int(context.create_rng("drift rows").integers(2**62))
        self._refusals = RefusalFinder(context)
        self._totals: dict[Hashable, PeriodTotals] = {}

        create_sampler = partial(PeriodSampler, context.reference)
        self._explains_all = max_rows is None and _has_cheap_values(baseline)
        max_rows = baseline.analysis.explained.max_rows
        self._explained = create_sampler(max_rows, min(max_rows, MIN_EXPLAINED_ROWS))
        self.inspected = create_sampler(MAX_INSPECTED_ROWS, MAX_INSPECTED_ROWS)
        max_outcome_rows = min(MAX_OUTCOME_VALUES // len(context.reference.names), MAX_OUTCOME_ROWS)
        self.labelled = create_sampler(max_outcome_rows, MIN_OUTCOME_ROWS)

    def add_rows(
        self,
        rows: Table,
        target: pd.DataFrame | None = None,
        period: pd.Series | None = None,
        weights: Floats | None = None,
    ) -> None:
        """Add `rows`, which are aligned to the reference. One with a weight of 0 is left out."""
        if weights is not None and not weights.all():
            if len(kept := np.flatnonzero(weights)):
                target = None if target is None else target.iloc[kept]
                period = None if period is None else period.iloc[kept]
                self.add_rows(rows.take(kept), target, period, weights[kept])
            return
        self.has_periods |= period is not None
        self.has_target |= target is not None
        labels: Sequence[Hashable]
        period_indices, labels = (
            (None, [ALL_ROWS]) if period is None else self.periods.assign_rows(period)
        )
        width = len(rows.names) * len(self._context.model.outputs)
        parts = split_range(len(rows), min(max(BATCH_VALUES // width, 256), MAX_BATCH_ROWS))

        def measure_part(part: slice) -> _Batch:
            if period_indices is None:
                return self._measure_batch(rows.slice_rows(part), SINGLE_GROUP, labels)
            indices, present = pd.factorize(period_indices[part])
            groups = RowGroups(indices, len(present))
            return self._measure_batch(rows.slice_rows(part), groups, [labels[k] for k in present])

        batches = self._context.map_parallel(measure_part, parts)
        with Progress("Drift", len(rows)) as progress:
            for part, batch in zip(parts, batches, strict=True):
                part_target = None if target is None else target.iloc[part]
                self._add_batch(batch, part_target, None if weights is None else weights[part])
                progress.advance(part.stop - part.start)

    def summarize_periods(self) -> dict[Hashable, PeriodSummary]:
        """Return each period's summary, from first to last."""
        if not self._totals:
            raise ValueError("Every row has a weight of 0.")
        samples, summaries = self._explained.collect_samples(), {}
        for label in self.periods.sort_labels() if self.has_periods else [ALL_ROWS]:
            totals = self._totals[label]
            if label in samples:
                summaries[label] = self._explain_sample(totals, samples[label][0].table)
            else:
                count = int(totals.scores.row_count)
                summaries[label] = PeriodSummary(totals, totals.values.sums[0], None, count)
        return summaries

    def _measure_batch(self, rows: Table, groups: RowGroups, labels: Sequence[Hashable]) -> _Batch:
        """Return a batch whose periods are `groups`. Several threads may call this at once."""
        baseline, (output_count, feature_count) = self.baseline, self.baseline.knots.shape[1:]
        scored, accepted, masks = self._refusals.call_on_accepted(self._score_rows, rows)
        scores, attribution = scored or (np.empty((0, output_count)), None)
        is_accepted = ~np.any([np.zeros(len(rows), bool), *masks.values()], axis=0)
        period_rows = groups.split_rows(np.flatnonzero(is_accepted))
        refused_counts = np.zeros((len(labels), len(rows.names)))
        if masks:
            positions = np.cumsum(is_accepted) - 1
            period_rows = [positions[indices] for indices in period_rows]
            for index, mask in masks.items():
                refused_counts[:, index] = groups.count_indices(mask.astype(np.intp), 2)[:, 1]

        values = np.empty((output_count, feature_count, 0))
        if attribution is not None:
            values = np.ascontiguousarray(attribution.values.swapaxes(1, 2))
        no_reasons, totals = sum_reasons(np.empty((0, feature_count), bool), 1.0), []
        sums = zip(period_rows, baseline.sum_columns(rows, groups), refused_counts, strict=True)
        for indices, columns, refused in sums:
            is_split = attribution is not None and len(labels) > 1
            period_values = (values.take(indices, axis=2) if is_split else values).swapaxes(1, 2)
            value_totals = sum_shapley_values(period_values, baseline.knots, 1.0)
            score_totals = baseline.sum_scores(scores.take(indices, axis=0))
            totals.append(PeriodTotals(columns, refused, score_totals, 0, value_totals, no_reasons))
        attribution = None if self.declines is None else attribution  # frees its memory early
        rows_by_period = dict(zip(labels, period_rows, strict=True))
        return _Batch(accepted, is_accepted, scores, attribution, rows_by_period, totals)

    def _add_batch(
        self, batch: _Batch, target: pd.DataFrame | None, weights: Floats | None
    ) -> None:
        """Add a batch's totals, its declines and its samples. It may call the user's model."""
        keys = create_row_keys(self._next_index, len(batch.is_accepted), self._salt)
        self._next_index += len(keys)
        for label, totals in zip(batch.period_rows, self._count_declines(batch), strict=True):
            self._totals[label] = self._totals[label] + totals if label in self._totals else totals
        rows = KeyedRows(keys[batch.is_accepted], batch.rows)
        self.inspected.add_rows(rows, batch.period_rows)
        if not self._explains_all:
            self._explained.add_rows(rows, batch.period_rows)
        if target is not None:
            target = target[batch.is_accepted]
            is_known = mark_known_outcomes(target)
            known = {label: part[is_known[part]] for label, part in batch.period_rows.items()}
            weights = None if weights is None else weights[batch.is_accepted]
            self.labelled.add_rows(replace(rows, target=target, weights=weights), known)

    def _count_declines(self, batch: _Batch) -> list[PeriodTotals]:
        """Return the batch's totals with their declined rows, and any reasons of those."""
        if self.declines is None or not len(batch.rows):
            return batch.totals
        is_declined = self.declines.classify_rows(batch.rows, batch.scores)
        positions, is_cited, results = np.cumsum(is_declined) - 1, None, []
        if batch.attribution is not None:
            is_cited = self.declines.mark_reasons(batch.rows, batch.attribution, is_declined)
        for indices, totals in zip(batch.period_rows.values(), batch.totals, strict=True):
            declined, reasons = indices[is_declined[indices]], totals.reasons
            if is_cited is not None:
                reasons = sum_reasons(is_cited.take(positions[declined], axis=0), 1.0)
            results.append(replace(totals, declined_count=len(declined), reasons=reasons))
        return results

    def _score_rows(self, rows: Table) -> tuple[Floats, Attribution | None]:
        context = self._context
        if not self._explains_all:
            return context.model.predict(rows, "score"), None
        attribution = context.model.compute_attribution(rows, context, AttributionOptions())
        if not np.isfinite(attribution.prediction).all():
            raise ValueError("The model's score is not finite.")
        return attribution.prediction, attribution

    def _explain_sample(self, totals: PeriodTotals, rows: Table) -> PeriodSummary:
        """Return a period's summary from a sample, with values that sum to all its rows' shift."""
        context, count, total_count = self._context, len(rows), totals.scores.row_count
        options = create_sample_options(context) if count < total_count else AttributionOptions()
        attribution = context.model.compute_attribution(rows, context, options)
        weights = np.full(count, 1 / count)
        means, errors = np.zeros((2, len(attribution.values), len(context.features)))
        for output, values in enumerate(attribution.values):
            shift = totals.scores.sums[output] / total_count
            sampling = Sampling(shift, count, 1 - count / total_count)
            stderr = None if attribution.stderr is None else attribution.stderr[output]
            means[output], errors[output] = estimate_means(
                values, stderr, weights, sampling if count < total_count else None
            )
        weight = total_count / count
        value_totals = sum_shapley_values(attribution.values, self.baseline.knots, weight)
        totals = replace(totals, values=value_totals)
        if self.declines is not None:
            is_declined = self.declines.classify_rows(rows, attribution.prediction)
            is_cited = self.declines.mark_reasons(rows, attribution, is_declined)
            totals = replace(totals, reasons=sum_reasons(is_cited, weight))
        is_exact = attribution.stderr is None and count == total_count
        error_squares = None if is_exact else np.square(total_count * errors)
        return PeriodSummary(totals, total_count * means, error_squares, count)


def _has_cheap_values(baseline: Baseline) -> bool:
    """Return whether Shapley values are exact, and not by enumerating each row's coalitions."""
    context = baseline.context
    if baseline.attribution.stderr is not None or context.model.backend == "black box":
        return False
    row = context.reference.take(slice(1))
    attribution = context.model.compute_attribution(row, context, AttributionOptions())
    return attribution.backend != "black box"


@dataclass(frozen=True, eq=False)
class _Batch:
    """The rows of a batch that the model accepts, and the totals of all its rows.

    Attributes:
        is_accepted: A mask of `rows` among all the batch's rows.
        attribution: Of `rows`; None unless their reasons are counted.
        period_rows: For each period that occurs in the batch, its indices in `rows`.
        totals: Of each period, without declines and reasons.
    """

    rows: Table
    is_accepted: Bools
    scores: Floats
    attribution: Attribution | None
    period_rows: dict[Hashable, Ints]
    totals: list[PeriodTotals]
