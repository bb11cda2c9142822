"""The reference's bins and totals, with which new rows are compared."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whyso.audit.analysis import Analysis
from whyso.data.arrays import Floats, Ints, compute_start_offsets, sum_by_group
from whyso.data.special_values import mask_codes
from whyso.data.table import Column, Table
from whyso.methods.special_values import find_special_values, get_detector
from whyso.models.attribution import Attribution
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.monitoring.bins import (
    ColumnBins,
    compute_deciles,
    count_edges_below,
    create_column_bins,
    factorize_levels,
    iter_columns,
)
from whyso.monitoring.totals import (
    KNOTS,
    ColumnTotals,
    NewValueCounts,
    ScoreTotals,
    WeightedTotals,
    sum_shapley_values,
)
from whyso.runtime.threads import run_tasks
from whyso.stats.bands import BAND_COUNT
from whyso.stats.row_groups import SINGLE_GROUP, RowGroups
from whyso.stats.sampling import compute_effective_row_count
from whyso.stats.unit_change import BIN_COUNT, count_group_magnitudes

MIN_PARALLEL_ROWS = 30_000
_SCORE_RTOL = 1e-9  # of the scores' standard deviation; sums in another order differ by less


@dataclass(frozen=True, eq=False)
class Baseline:
    """Totals of the reference use its weights, which sum to 1. Each is computed on first use."""

    analysis: Analysis

    @property
    def context(self) -> Context:
        return self.analysis.context

    @cached_property
    def size(self) -> float:
        """Kish's effective number of reference rows."""
        return compute_effective_row_count(self.context.weights)

    @cached_property
    def bins(self) -> list[ColumnBins]:
        """Of each column."""
        context = self.context

        def create_bins(index: int, column: Column) -> ColumnBins:
            codes = find_special_values(context, index) if column.kind == "number" else {}
            return create_column_bins(column, context.weights, codes)

        return [create_bins(*pair) for pair in enumerate(iter_columns(context.reference))]

    @cached_property
    def used_columns(self) -> dict[int, int]:
        """The index of each column that the model reads, and its row in `magnitudes`."""
        indices = self.context.model.get_used_columns().tolist()
        return {index: row for row, index in enumerate(indices)}

    @cached_property
    def _offsets(self) -> Ints:
        return compute_start_offsets(list(map(len, self.bins)))

    def get_bin_slice(self, column_index: int) -> slice:
        """Return one column's part of `ColumnTotals.bin_counts`."""
        return slice(*self._offsets[column_index : column_index + 2].tolist())

    @cached_property
    def columns(self) -> ColumnTotals:
        return self.sum_columns(self.context.reference, SINGLE_GROUP, self.context.weights)[0]

    @cached_property
    def expected_fractions(self) -> Floats:
        """The fraction in each bin that rows from the reference's population would have.

        By the Good-Turing estimate, they have new levels as often as the reference has unique ones.
        """
        fractions, weights = self.columns.bin_counts.copy(), self.context.weights
        columns = iter_columns(self.context.reference)
        for index, (column, bins) in enumerate(zip(columns, self.bins, strict=True)):
            if "range" not in bins.kinds:
                levels = factorize_levels(column)[0] + 1
                is_unique = (sum_by_group(levels, weights > 0)[levels] == 1) & (levels > 0)
                moved = sum_by_group(bins.assign_rows(column), weights * is_unique, len(bins))
                moved[bins.new_index] = -moved.sum()
                fractions[self.get_bin_slice(index)] -= moved
        return np.maximum(fractions, 0)

    def sum_columns(
        self, rows: Table, groups: RowGroups, weights: Floats | None = None
    ) -> list[ColumnTotals]:
        """Return the totals of each group's input values; with `weights`, of the reference's."""
        counts = np.zeros((groups.group_count, self._offsets[-1]))
        magnitudes = np.zeros((len(counts), len(self.used_columns), BIN_COUNT + 1))
        new_values = [NewValueCounts() for _ in counts]
        detector = get_detector(self.context)

        def add_column(pair: tuple[int, Column]) -> None:
            (index, column), bins = pair, self.bins[pair[0]]
            is_numeric = column.kind == "number" and bins.edges is not None
            may_have_codes = is_numeric and weights is None and bins.distinct is None
            new_codes = detector.find_unseen(index, column.values) if may_have_codes else None
            indices = bins.assign_rows(column, new_codes)
            column_counts = groups.count_indices(indices, len(bins), weights)
            counts[:, self.get_bin_slice(index)] = column_counts
            if index not in self.used_columns:
                return
            if weights is None and column_counts[:, bins.new_index].any():
                parts = groups.split_rows(np.flatnonzero(indices == bins.new_index))
                for value_counts, new_rows in zip(new_values, parts, strict=True):
                    if len(new_rows):
                        value_counts.set_counts(index, _count_values(column, new_rows))
            if is_numeric:
                values = mask_codes(column, {**bins.codes, **(new_codes or {})}).values
                column_magnitudes = count_group_magnitudes(values, weights, groups)
                magnitudes[:, self.used_columns[index]] = column_magnitudes

        columns = enumerate(iter_columns(rows))
        if weights is None and len(rows) >= MIN_PARALLEL_ROWS:  # a batch, so its size is bounded
            run_tasks(add_column, list(columns), self.context.threads)
        else:
            deque(map(add_column, columns), maxlen=0)
        row_counts = counts[:, self.get_bin_slice(0)].sum(axis=1) if weights is None else [1.0]
        return list(map(ColumnTotals, row_counts, counts, magnitudes, new_values))

    @cached_property
    def attribution(self) -> Attribution:
        """Of the reference rows that `analysis` explains."""
        result = self.analysis.explained.values
        values = np.moveaxis(result.expand_outputs(result.values), -1, 0)
        stderr = result.stderr
        stderr = None if stderr is None else np.moveaxis(result.expand_outputs(stderr), -1, 0)
        base, prediction = map(result.expand_outputs, (result.base, result.prediction))
        return Attribution(values, stderr, base, prediction, result.route)

    @cached_property
    def _reference_scores(self) -> Floats:
        return self.context.get_perturbation_predictor(self.context.reference).predict("score")

    @cached_property
    def score_stds(self) -> Floats:
        """The standard deviation of each output's score; 1 for a constant one."""
        deviations = self._reference_scores - self.attribution.base
        stds = np.sqrt(self.context.weights @ deviations**2)
        return np.asarray(np.where(stds > 1e-12 * np.abs(self.attribution.base), stds, 1.0))

    @cached_property
    def score_edges(self) -> list[Floats]:
        """The deciles of each output's score."""
        pairs = zip(self._reference_scores.T, self.score_stds, strict=True)
        return [compute_deciles(s, self.context.weights) + _SCORE_RTOL * std for s, std in pairs]

    @cached_property
    def scores(self) -> ScoreTotals:
        return self.sum_scores(self._reference_scores, self.context.weights)

    @cached_property
    def holdout_scores(self) -> tuple[ScoreTotals, float] | None:
        """The holdout's totals and its effective size, if there is one."""
        if (holdout := self.context.holdout) is None:
            return None
        scores = self.context.get_perturbation_predictor(holdout.rows).predict("score")
        return self.sum_scores(scores, holdout.weights), compute_effective_row_count(
            holdout.weights
        )

    def sum_scores(self, scores: Floats, weights: Floats | None = None) -> ScoreTotals:
        """Return the totals of `scores` (rows × outputs)."""
        counts = [
            np.bincount(count_edges_below(column, edges), weights, BAND_COUNT)
            for column, edges in zip(scores.T, self.score_edges, strict=True)
        ]
        deviations = scores - self.attribution.base
        weighted = deviations if weights is None else deviations * weights[:, np.newaxis]
        sums, squares = weighted.sum(axis=0), (weighted * deviations).sum(axis=0)
        return ScoreTotals(len(scores) if weights is None else 1.0, sums, squares, np.array(counts))

    @cached_property
    def knots(self) -> Floats:
        """The Shapley values at which distributions are compared (knots × outputs × features)."""
        values, weights = self.attribution.values, self.analysis.explained.values.shares
        return np.asarray(np.multiply.outer(KNOTS, np.sqrt(weights @ values**2)))

    @cached_property
    def values(self) -> WeightedTotals:
        weights = self.analysis.explained.values.shares
        return sum_shapley_values(self.attribution.values, self.knots, weights)

    @cached_property
    def segment_stds(self) -> Floats:
        """The sum of the standard deviations of the values, clipped between each pair of knots."""
        values, weights = self.attribution.values, self.analysis.explained.values.shares
        bounds: list[Any] = [None, *self.knots[:, :, np.newaxis], None]
        total = np.zeros(self.knots.shape[1:])
        for low, high in pairwise(bounds):
            clipped = np.clip(values, low, high)
            total += np.sqrt(np.maximum(weights @ clipped**2 - (weights @ clipped) ** 2, 0))
        return total

    @cached_property
    def importance(self) -> Floats:
        """Each feature's mean absolute value in `score_stds`; of several outputs, the largest."""
        magnitudes = self.analysis.explained.values.shares @ np.abs(self.attribution.values)
        return np.asarray((magnitudes / self.score_stds[:, np.newaxis]).max(axis=0))


def get_baseline(context: Context, max_rows: int | None) -> Baseline:
    """Return the cached baseline, which explains at most `max_rows` reference rows."""
    key = CacheKey("drift baseline", (max_rows,))
    return context.get_cached(key, lambda: Baseline(Analysis(context, max_rows)))


def get_unweighted_context(context: Context) -> Context:
    """Return the cached context in which all rows with a positive weight have the same one."""

    def equalize_weights(weights: Floats) -> Floats:
        return np.asarray((weights > 0) / np.count_nonzero(weights))

    def create_context() -> Context:
        holdout = context.holdout
        holdout = holdout and holdout._replace(weights=equalize_weights(holdout.weights))
        return context.replace_fields(weights=equalize_weights(context.weights), holdout=holdout)

    return context.get_cached(CacheKey("unweighted context", ()), create_context)


def _count_values(column: Column, row_indices: Ints) -> Counter[Hashable]:
    counts = pd.Series(column.values[row_indices]).value_counts()
    values = counts.index.tolist()
    if column.kind == "category":
        values = [column.levels[code] for code in values]
    return Counter(dict(zip(values, counts.tolist(), strict=True)))
