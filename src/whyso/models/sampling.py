"""What the sampled Shapley estimators share: strata, budgets and standard errors."""

from __future__ import annotations

from functools import cache

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models.reference_context import ReferenceContext

# The documented relative error is 3%. The margin is for rows that differ from the pilot's.
TARGET_ERROR = 0.025


def sample_pilot_rows(context: ReferenceContext, row_count: int) -> Table:
    """Return reference rows that set the default budget, so that it depends on no batch."""
    rng = context.create_rng("pilot")
    return context.reference.take(rng.choice(len(context.reference), row_count, p=context.weights))


def compute_budget_factor(values: Floats, stderr: Floats) -> float:
    """Return the multiple of the pilot's budget that reaches `TARGET_ERROR`."""
    noise = float(np.sum(stderr**2))
    signal = max(float(np.sum(values**2)) - noise, 0.05 * noise)
    return noise / (signal * TARGET_ERROR**2) if noise else 0.0


def distribute_residual(
    values: Floats, variance: Floats, covariance: Floats, residual: Floats
) -> tuple[Floats, Floats]:
    """Return the estimates (rows × features or pairs) corrected to add up, and their stderr.

    `residual` is each row's true sum minus the sum of its `values`, which is not 0 because a sample
    of the reference misses the true base. `covariance` is each estimate's with that sum. The sum
    acts as a control variate: it lowers the variance, and leaves a constant estimate unchanged.
    """
    sum_variance, std = covariance.sum(axis=1, keepdims=True), np.sqrt(variance)
    has_variance = sum_variance > 1e-12 * variance.sum(axis=1, keepdims=True)
    slopes = np.divide(covariance, sum_variance, out=np.zeros_like(values), where=has_variance)

    # If all sampled outputs were equal, the covariances do not locate the residual. It is then
    # split in proportion to the std, or else the magnitude, and all of it counts as error.
    fractions = np.where(std.any(axis=1, keepdims=True), std, np.abs(values))
    fractions /= np.maximum(fractions.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    fallback = np.where(has_variance, 0.0, fractions) * residual[:, None]

    corrected_variance = np.maximum(variance - slopes * covariance, 0.0) + fallback**2
    return values + slopes * residual[:, None] + fallback, np.sqrt(corrected_variance)


def quantize_outputs(outputs: Floats) -> Floats:
    """Return `outputs` in steps of 0.001 standard deviations, so that rounding decides no order."""
    std = outputs.std(axis=0)
    return np.floor(1000 * (outputs - outputs.mean(axis=0)) / np.where(std, std, 1) + 0.382)


def sort_by_output(outputs: Floats) -> Ints:
    """Return the order of the rows (rows × outputs) by the output that varies most."""
    std = outputs.std(axis=0)
    index = np.argmax(std >= 0.999 * std.max())
    return np.argsort(quantize_outputs(outputs)[:, index], kind="stable")


def estimate_stratified_variance(differences: Floats, axis: int) -> Floats:
    """Return the variance of a sum over strata, each the mean of two replicates.

    `differences` are between the replicates, with the strata along `axis`. The variance is inflated
    by Student's t, so that a normal 95% interval covers with few strata too. The degrees of freedom
    are Satterthwaite's, and are few where a few strata dominate the error. They are at most half
    the strata, because a game's errors have heavier tails than the normal.
    """
    squares = np.moveaxis(differences, axis, 0) ** 2
    total = squares.sum(axis=0)
    squares /= np.where(total > 0, total, 1)
    concentration = np.einsum("s...,s...->...", squares, squares)
    inverse_degrees = np.maximum(concentration / 3, 2 / max(len(squares), 2))
    return np.asarray(total / 4 * np.interp(inverse_degrees, *_tabulate_inflation()))


@cache
def _tabulate_inflation() -> tuple[Floats, Floats]:
    """Return inverse degrees of freedom, and the squared ratio of t's 97.5% quantile to z's."""
    from scipy.special import ndtri, stdtrit

    inverse_degrees = np.linspace(1e-9, 1, 257)
    return inverse_degrees, (stdtrit(1 / inverse_degrees, 0.975) / ndtri(0.975)) ** 2
