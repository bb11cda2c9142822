"""Shapley values of the exponential of an additive score, such as a Poisson GLM's prediction.

The prediction is a product of one *factor* for each player, so `kernels.product_games` solves the
game against one reference row exactly. Exact values sum the games against all distinct rows.

Against a large reference, each row draws a few *blocks* instead: systematic samples that partition
the reference. An approximation that separates the two rows of a game is the control variate, since
its sum over any block is known. One half of the draws is corrected with the slope of the other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import roots_sh_legendre

from whyso.data.arrays import Array, Floats, Ints, sum_by_group
from whyso.data.table import Table
from whyso.kernels.product_games import fill_product_values
from whyso.kernels.vectors import FLOAT_LANES
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.reference_context import ReferenceContext
from whyso.models.sampling import (
    TARGET_ERROR,
    compute_budget_factor,
    estimate_stratified_variance,
    sample_pilot_rows,
)
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered, split_range
from whyso.stats.hashing import compute_row_seeds

MAX_EXACT_COST = 2**20  # by default: distinct reference rows × players × quadrature nodes
MAX_TASK_COST = 2**23
BLOCK_GAMES = 8
SLOTS_PER_ROW = 2  # the resolution of the probabilities with which reference rows are drawn
MIN_PAIRS = 12  # of blocks
PILOT_ROWS = 64
TERM_STEP = 2.0**-32  # of the hashed terms, whose last digits may depend on the batch
TINY = np.finfo(float).tiny


class _Blocks(NamedTuple):
    indices: Ints  # blocks × games
    weights: Floats  # the same shape; a block's weighted sum estimates the reference's mean


class _Controls(NamedTuple):
    """A block's control is the row's `_approximate_others` times (its factor × `a` - `b`)."""

    deviations: Floats  # of a and b from their means: 2 × blocks × players
    means: Floats  # 2 × players
    covariances: Floats  # 2 × 2 × players


class ProductGames:
    """`explain_scores` returns the exact values of the additive score, which are its terms."""

    def __init__(
        self,
        explain_scores: Callable[[Table], Attribution],
        players: Ints,
        context: ReferenceContext,
    ) -> None:
        self._explain_scores, self._players, self._context = explain_scores, players, context
        scores = explain_scores(context.reference)
        self._backend, self._base = scores.backend, context.weights @ np.exp(scores.prediction)
        self._scales = np.exp(scores.base)
        self._outputs = [
            _OutputGames(values[:, players], context.weights) for values in scores.values
        ]

    @property
    def is_cheap(self) -> bool:
        """Whether exact values are the default."""
        return all(games.row_count * games.game_cost <= MAX_EXACT_COST for games in self._outputs)

    def compute_attribution(
        self, rows: Table, options: AttributionOptions, is_exact: bool
    ) -> Attribution:
        """Return exact values, or a sample at the options' `budget` or else `target_error`."""
        if is_exact:
            return self._compute_values(rows, None, options.title)
        # A game counts as the model rows of one permutation.
        pair_cost = 2 * BLOCK_GAMES * len(self._players)
        if options.budget is None:
            pair_count = round(self._default_pairs * (TARGET_ERROR / options.target_error) ** 2)
        else:
            pair_count = options.budget // pair_cost
        pair_count = max(pair_count, MIN_PAIRS)
        attribution = self._compute_values(rows, pair_count, options.title)
        return replace(attribution, budget=pair_count * pair_cost)

    @cached_property
    def _default_pairs(self) -> float:
        rows = sample_pilot_rows(self._context, PILOT_ROWS)
        pilot = self._compute_values(rows, MIN_PAIRS, "Sizing the sample")
        assert pilot.stderr is not None
        return MIN_PAIRS * compute_budget_factor(pilot.values, pilot.stderr)

    def _compute_values(self, rows: Table, pair_count: int | None, title: str) -> Attribution:
        """Return the values from `pair_count` pairs of blocks, or from all games if it is None."""
        scores, context, players = self._explain_scores(rows), self._context, self._players
        values = np.zeros(scores.values.shape)
        stderr = None if pair_count is None else np.zeros(values.shape)
        with Progress(title, len(rows) * len(values)) as progress:
            for output, games in enumerate(self._outputs):
                game_count = min(2 * BLOCK_GAMES * (pair_count or games.row_count), games.row_count)
                tasks = split_range(len(rows), MAX_TASK_COST // (game_count * games.game_cost))
                explain = games.sum_games
                if pair_count is not None and game_count < games.row_count:
                    explain = partial(games.sample_games, pair_count=pair_count, seed=context.seed)
                terms = [scores.values[output][task, players] for task in tasks]
                results = map_ordered(explain, terms, context.threads)
                for task, (estimates, errors) in zip(tasks, results, strict=True):
                    values[output][task, players] = self._scales[output] * estimates
                    if stderr is not None:
                        stderr[output][task, players] = self._scales[output] * errors
                    progress.advance(len(estimates))
        prediction = np.exp(scores.prediction)
        return Attribution(values, stderr, self._base.copy(), prediction, self._backend)


class _OutputGames:
    """One output's games against the reference, whose centred `terms` are rows × players."""

    def __init__(self, terms: Floats, weights: Floats) -> None:
        weighted = np.flatnonzero(weights)
        ids = pd.factorize(_hash_terms(terms, 0)[weighted])[0]
        self._weights = sum_by_group(ids, weights[weighted])
        self.row_count, player_count = len(self._weights), terms.shape[1]
        indices = np.empty(self.row_count, np.intp)
        indices[ids] = weighted
        self._factors = np.exp(terms[indices], order="C")
        self._scores = terms.sum(axis=1)[indices]
        self._mean = self._weights @ np.exp(self._scores)
        node_count = -(-player_count // (2 * FLOAT_LANES)) * FLOAT_LANES
        self._quadrature = roots_sh_legendre(node_count)
        self.game_cost = player_count * node_count

    def sum_games(self, terms: Floats) -> tuple[Floats, Floats]:
        """Return the exact values of the rows that have `terms`, and errors of 0."""
        block = _Blocks(np.arange(self.row_count)[np.newaxis], self._weights[np.newaxis])
        values = self._sum_blocks(np.exp(terms), np.zeros((len(terms), 1), np.intp), block)[:, 0]
        return values, np.zeros_like(values)

    def _sum_blocks(self, factors: Floats, row_blocks: Ints, blocks: _Blocks) -> Floats:
        sums = np.empty((*row_blocks.shape, factors.shape[1]))
        buffer = np.empty((2, factors.shape[1], FLOAT_LANES))
        games = np.ascontiguousarray(factors), self._factors, row_blocks, *blocks
        fill_product_values(*games, *self._quadrature, buffer, sums)
        return sums

    @cached_property
    def _design(self) -> tuple[_Blocks, _Controls]:
        """The blocks and their controls. A row with large values is in more of the blocks."""
        others = _approximate_others(self._factors, self._scores)
        products = others * self._factors
        changes = products - others
        magnitudes = np.sqrt(np.einsum("rp,rp->r", changes, changes))
        sizes = self._weights * (magnitudes + self._weights @ magnitudes + TINY)
        counts = np.maximum(SLOTS_PER_ROW * self.row_count * (sizes / sizes.sum()), 1)
        counts = np.rint(counts).astype(np.intp)
        order = np.argsort(np.rint(self._scores / TERM_STEP), kind="stable")
        slots = order.repeat(counts[order])
        block_count, padding = -(-len(slots) // BLOCK_GAMES), (0, -len(slots) % BLOCK_GAMES)
        weights = (block_count * self._weights / counts)[slots]
        indices, weights = (
            np.pad(array, padding).reshape(BLOCK_GAMES, -1).T.copy() for array in (slots, weights)
        )
        starts = np.arange(block_count + 1) * BLOCK_GAMES
        matrix = sparse.csr_array(
            (weights.ravel(), indices.ravel(), starts), (block_count, self.row_count)
        )
        sums = np.array([matrix @ others, matrix @ products])
        means = sums.mean(axis=1)
        sums -= means[:, np.newaxis]
        covariances = np.einsum("ibp,jbp->ijp", sums, sums) / block_count
        return _Blocks(indices, weights), _Controls(sums, means, covariances)

    def sample_games(self, terms: Floats, pair_count: int, seed: int) -> tuple[Floats, Floats]:
        """Return unbiased values of the rows that have `terms`, and their standard errors."""
        (blocks, (deviations, _, covariances)), draw_count = self._design, 2 * pair_count
        draw_seeds = compute_row_seeds(np.arange(draw_count)[np.newaxis], seed)
        keys = _hash_terms(terms, seed)[:, np.newaxis] + draw_seeds
        draws = compute_row_seeds(np.broadcast_to(keys.ravel(), (2, keys.size)), 0)
        row_blocks = (draws % np.uint64(len(blocks.indices))).astype(np.intp).reshape(keys.shape)
        factors, scores = np.exp(terms), terms.sum(axis=1)
        others = _approximate_others(factors, scores)
        # The subscripts are: row, half (h), pair (c), and player.
        shape = len(terms), 2, pair_count, -1
        sums = self._sum_blocks(factors, row_blocks, blocks).reshape(shape)
        controls = factors[:, None] * deviations[0, row_blocks] - deviations[1, row_blocks]
        controls = (controls * others[:, None]).reshape(shape)
        (aa, ab), (_, bb) = covariances
        control_variances = others**2 * np.maximum(factors**2 * aa - 2 * factors * ab + bb, 0)

        # The penalty pulls a slope to 1, and has the weight of one draw.
        centred = controls - controls.mean(axis=2, keepdims=True)
        penalty = control_variances.sum(axis=1, keepdims=True) + TINY
        slopes = np.einsum("rhcp,rhcp->rh", sums, centred) + penalty
        slopes /= np.einsum("rhcp,rhcp->rh", centred, centred) + penalty
        estimates = sums.mean(axis=2) - slopes[:, ::-1, None] * controls.mean(axis=2)
        estimates = estimates.mean(axis=1)

        # The sample's sum misses the true one. Fixed fractions distribute that without bias.
        fractions = control_variances / penalty
        shortfall = np.exp(scores) - self._mean - estimates.sum(axis=1)
        estimates += fractions * shortfall[:, None]

        differences, slope = controls[:, 0] - controls[:, 1], slopes.mean(axis=1)[:, None]
        residuals = sums[:, 0] - sums[:, 1] - slope[..., None] * differences
        residuals -= residuals.sum(axis=2, keepdims=True) * fractions[:, None]
        variances = estimate_stratified_variance(residuals, 1) / pair_count**2
        # Variance of a control that the sample lacks comes from rare reference rows. Their
        # residual is unknown, and may be as large a part of it as the others'.
        noise = np.einsum("rcp,rcp->rp", differences, differences) / draw_count**2
        ratios = variances.sum(axis=1) / np.maximum(noise.sum(axis=1), TINY)
        missed = np.maximum(control_variances / draw_count - 2 * noise, 0)
        return estimates, np.sqrt(variances + np.clip(ratios, 0.05, 1)[:, None] * missed)


def _approximate_others(factors: Floats, scores: Floats) -> Floats:
    """Return the trapezoid rule's integral for each player, against a row whose factors are 1."""
    others = (np.exp(scores) / 2)[:, np.newaxis] / np.maximum(factors, TINY)
    others += 0.5
    return others


def _hash_terms(terms: Floats, seed: int) -> Array:
    """Return a uint64 for each row of `terms` (rows × players)."""
    return compute_row_seeds(np.rint(terms.T / TERM_STEP).astype(np.int64), seed)
