"""A generalised additive model of binned columns, fitted by backfitting.

Each column's bin effects have a Gaussian prior: a trend plus a random walk over ordered bins, and
independent effects for other bins. A Newton step updates one column at a time, with the prior's
variance that maximises the step's marginal likelihood. So the model needs no tuning and no
validation rows, and a column without a signal gets no effect.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from whyso.data.arrays import Floats, Ints

PASS_COUNT = 10
# The candidate variances of a prior, as multiples of that which one standard error would justify.
_SIGNAL_RATIOS = np.append(0.0, np.geomspace(0.03, 1e7, 28))[:, np.newaxis]

# Maps each row's score to the negative gradient of its loss, and to the loss's second derivative.
Derivatives: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


class Term(NamedTuple):
    """One column's bin for each row. The first `ordered_count` bins are ascending intervals."""

    bin_indices: Ints
    bin_count: int
    ordered_count: int


def fit_bin_effects(
    terms: Sequence[Term],
    compute_derivatives: Derivatives,
    initial_score: float,
    weights: Floats,
    max_step: float = np.inf,
) -> list[Floats]:
    """Return each term's effect for each of its bins. A row's score adds them to `initial_score`.

    `max_step` bounds one update of an effect, since a Newton step overshoots under a link.
    """
    scores = np.full(len(weights), initial_score)
    effects = [np.zeros(term.bin_count) for term in terms]
    priors = list(map(_create_prior, terms))
    for pass_index in range(PASS_COUNT):
        # Short first steps let correlated columns share an effect, whatever their order.
        step_size = min((pass_index + 1) / 4, 1.0)
        for term, effect, prior in zip(terms, effects, priors, strict=True):
            gradients, hessians = (weights * d for d in compute_derivatives(scores))
            dispersion = np.square(gradients).sum() / hessians.sum()
            if not dispersion > 0:  # the fit is perfect
                return effects
            gradient, hessian = (
                np.bincount(term.bin_indices, values, term.bin_count) / dispersion
                for values in (gradients, hessians)
            )
            target = _compute_posterior_mean(gradient + hessian * effect, hessian, prior)
            step = (step_size * (target - effect)).clip(-max_step, max_step)
            effect += step
            scores += step[term.bin_indices]
    return effects


def _create_prior(term: Term) -> Floats:
    """Return a factor of the bin effects' prior covariance, up to its scale (bins × factors)."""
    count = term.ordered_count
    factor = np.eye(term.bin_count, term.bin_count + 1)
    if count:
        counts = np.bincount(term.bin_indices, minlength=count)[:count] + 1.0
        ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
        positions = (ranks + np.arange(count) / count) / 2  # so that a sparse tail can still bend
        factor[:count, :count] = np.tri(count) * np.sqrt(np.diff(positions, prepend=positions[0]))
        factor[:count, -1] = 2 * (positions - 0.5)
    return factor


def _compute_posterior_mean(totals: Floats, precisions: Floats, prior: Floats) -> Floats:
    """Return the bin effects, given observations `totals / precisions` and a free intercept."""
    centred = prior - precisions @ prior / precisions.sum()
    eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ (precisions[:, np.newaxis] * centred))
    eigenvalues, intercept = eigenvalues.clip(0), totals.sum() / precisions.sum()
    if not eigenvalues[-1] > 1e-9 * precisions.sum():  # all rows are in one bin
        return np.full(len(totals), intercept)
    projections = totals @ centred @ eigenvectors
    variances = _SIGNAL_RATIOS / eigenvalues[-1]
    shrinkage = variances / (1 + variances * eigenvalues)
    log_likelihoods = shrinkage @ projections**2 - np.log1p(variances * eigenvalues).sum(axis=1)
    coefficients = eigenvectors @ (shrinkage[log_likelihoods.argmax()] * projections)
    return np.asarray(intercept + centred @ coefficients)
