"""The additive challenger: a binned scorecard with smoothed effects, for any task."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from whyso.data.arrays import Array, Floats, Ints
from whyso.data.special_values import CodeLabels, locate_codes, mask_codes
from whyso.data.table import Column, Table
from whyso.evaluation.challengers.problems import MAX_LOG_RATIO, Problem, Solver
from whyso.stats.binned_additive import Derivatives, Term, fit_bin_effects

MIN_QUANTILES, MAX_QUANTILES, ROWS_PER_QUANTILE = 8, 32, 40
MAX_LEVELS = 100  # rarer levels share a bin with missing and unseen ones
MAX_LINK_STEP = 1.0  # in log-odds or logarithms
DENSITY_BANDWIDTH = 0.5  # in mean absolute residuals


def create_additive_solver(rows: Table, test_rows: Table, codes: Sequence[CodeLabels]) -> Solver:
    """Return a solver that fits `rows`, with a bin for each of a column's special `codes`."""
    terms, test_bins = [], []
    for index, column_codes in enumerate(codes):
        column, test_column = rows.get_column(index), test_rows.get_column(index)
        if column.kind == "category":
            term, bin_indices = _bin_levels(column, test_column)
        else:
            term, bin_indices = _bin_numbers(column, test_column, column_codes)
        terms.append(term)
        test_bins.append(bin_indices)
    return partial(_solve_problem, terms, test_bins)


def _bin_levels(column: Column, test_column: Column) -> tuple[Term, Ints]:
    """Return the training rows' term, and each test row's bin."""
    counts = np.bincount(column.values[column.values >= 0])
    frequent = np.argsort(-counts, kind="stable")[:MAX_LEVELS].tolist()
    level_bins = {column.levels[code]: rank + 1 for rank, code in enumerate(frequent)}

    def assign_bins(source: Column) -> Ints:
        return np.array([*(level_bins.get(level, 0) for level in source.levels), 0])[source.values]

    return Term(assign_bins(column), len(frequent) + 1, 0), assign_bins(test_column)


def _bin_numbers(column: Column, test_column: Column, codes: CodeLabels) -> tuple[Term, Ints]:
    """Return the training rows' term, and each test row's bin. Dates are binned like numbers."""
    regular = mask_codes(column, codes)
    edges = _find_edges(regular.values[~regular.missing_mask])

    def assign_bins(source: Column) -> Ints:
        code_indices = locate_codes(source, codes)
        is_regular = ~source.missing_mask & (code_indices < 0)
        return np.where(
            is_regular, edges.searchsorted(source.values), len(edges) + 2 + code_indices
        )

    term = Term(assign_bins(column), len(edges) + 2 + len(codes), len(edges) + 1)
    return term, assign_bins(test_column)


def _find_edges(values: Array) -> Array:
    """Return the inclusive upper edge of each bin but the last.

    They are quantiles of the rows, and of the distinct values, which resolve a sparse tail. A value
    that holds several quantiles gets a bin of its own.
    """
    distinct, counts = np.unique(values, return_counts=True)
    count = int(np.clip(len(values) // ROWS_PER_QUANTILE, MIN_QUANTILES, MAX_QUANTILES))
    levels = np.arange(1, count) / count
    indices = pd.Index(np.cumsum(counts).searchsorted(levels * len(values)))
    chosen = [indices, indices[indices.duplicated()] - 1, (levels * len(distinct)).astype(int)]
    return distinct[np.intersect1d(np.concatenate(chosen), np.arange(len(distinct) - 1))]


def _solve_problem(terms: Sequence[Term], test_bins: Sequence[Ints], problem: Problem) -> Floats:
    targets, weights = problem.targets, problem.weights

    def fit_scores(derivatives: Derivatives, initial: float, max_step: float = np.inf) -> Floats:
        effects = fit_bin_effects(terms, derivatives, initial, weights, max_step)
        return initial + np.sum([e[bins] for e, bins in zip(effects, test_bins, strict=True)], 0)

    if problem.class_count:  # one class against the rest
        probabilities = np.zeros((len(test_bins[0]), problem.class_count))
        for index in [1] if problem.class_count == 2 else np.unique(targets).tolist():
            is_class = targets == index
            initial = float(logit(np.average(is_class, weights=weights)))
            derivatives = partial(_differentiate_log_loss, is_class)
            probabilities[:, index] = expit(fit_scores(derivatives, initial, MAX_LINK_STEP))
        if problem.class_count == 2:
            probabilities[:, 0] = 1 - probabilities[:, 1]
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))
    baseline = problem.baseline
    if problem.quantile is not None:
        return fit_scores(partial(_differentiate_pinball_loss, targets, problem.quantile), baseline)
    if not problem.variance_power:
        return fit_scores(lambda scores: (targets - scores, np.ones(len(scores))), baseline)
    derivatives = partial(_differentiate_deviance, targets / baseline, problem.variance_power)
    scores = fit_scores(derivatives, 0.0, MAX_LINK_STEP)
    return np.asarray(baseline * np.exp(scores.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)))


def _differentiate_log_loss(is_class: Array, scores: Floats) -> tuple[Floats, Floats]:
    probabilities = expit(scores)
    return is_class - probabilities, probabilities * (1 - probabilities)


def _differentiate_deviance(targets: Floats, power: float, scores: Floats) -> tuple[Floats, Floats]:
    """The second derivative is the expected one, which is positive."""
    means = np.exp(scores.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
    factors = means ** (1 - power)
    return factors * (targets - means), factors * means


def _differentiate_pinball_loss(
    targets: Floats, quantile: float, scores: Floats
) -> tuple[Floats, Floats]:
    """The second derivative is the expected one: the residuals' density at 0, by a kernel."""
    residuals = targets - scores
    scaled = residuals / (bandwidth := DENSITY_BANDWIDTH * np.abs(residuals).mean() or 1.0)
    density = np.exp(-2 * np.abs(scaled)).mean() / bandwidth
    return quantile - 0.5 + np.sign(residuals) / 2, np.full(len(scores), density)
