"""Unbiased Shapley values of a nonlinear function, such as a link, of a model's raw scores.

The reference is sorted by the function's value, and cut into a few *strata*. In a stratum, a
player's marginal contribution to the function is close to a slope times its marginal contribution
to the raw scores. The mean of the latter is known: it is the Shapley value of the raw scores
against that stratum. It serves as a control variate, so only the residual is sampled.

Each stratum is cut again into *cells*, and each cell gets two independent games, or *replicates*.
Outliers are drawn more often, and weighted less. One replicate's slopes are fitted on the other,
which leaves it unbiased. The differences between replicates give the standard errors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from whyso.data.arrays import Array, Floats, Ints, compute_start_offsets
from whyso.data.table import Table
from whyso.kernels.permutation_games import draw_games, fill_marginals
from whyso.models.attribution import Attribution, AttributionOptions, Backend
from whyso.models.permutation_games import PermutationGames
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import ReferenceContext
from whyso.models.sampling import (
    TARGET_ERROR,
    compute_budget_factor,
    estimate_stratified_variance,
    sample_pilot_rows,
    sort_by_output,
)
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered, split_range
from whyso.stats.hashing import compute_row_seeds

STRATUM_COUNT = 4
MIN_CELLS, MAX_DEFAULT_CELLS = 8, 2048  # in each stratum
PILOT_ROWS, PILOT_CELLS = 48, 8
TRIMMED_ROWS, MIN_TYPICAL_SHARE = 4, 0.3  # of the pilot's signal, without its largest rows
PILOT_INFLATION = 1.4  # with so few cells, the variance is overstated by about this factor
MIN_VARIANCE_RATIO = 0.6  # of a player's share of a row's variance to its share of the mismatches
RIDGE_PENALTY = 0.1
MAX_CONTROLS = 8  # more raw scores than this, and than outputs, are projected on the outputs
MAX_TASK_VALUES = 2**17  # games × players × values; about what the processor's cache holds
MAX_BATCH_VALUES = 2**22
MAX_REFERENCE_VALUES = 2**27  # rows × players × raw scores
MAX_PLAYERS = 2**12
TINY = np.finfo(float).tiny


class RawScoreModel(Protocol):
    """A model whose raw scores have fast Shapley values."""

    backend: Backend

    def get_used_columns(self) -> Ints: ...

    def get_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor: ...

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution: ...


def can_sample(player_count: int, score_count: int, row_count: int, budget: int | None) -> bool:
    """Return whether a reference of `row_count` rows fits in memory, and `budget` is enough."""
    is_small = row_count * player_count * score_count <= MAX_REFERENCE_VALUES
    has_budget = budget is None or budget >= MIN_CELLS * _compute_cell_cost(player_count)
    return is_small and has_budget and 0 < player_count <= MAX_PLAYERS


def _compute_cell_cost(player_count: int) -> int:
    """Return the most model rows that one more cell in each stratum can take."""
    return STRATUM_COUNT * 4 * max(player_count - 1, 1)


class _Rows(NamedTuple):
    """A batch of explained rows."""

    predictor: PerturbationPredictor
    codes: Array  # rows × players
    raw: Floats  # rows × raw scores
    outputs: Floats  # rows × outputs
    means: Floats  # of the controls: rows × strata × controls × players
    mean_variances: Floats | None  # the same shape, if those were sampled too


class _Estimate(NamedTuple):
    values: Floats  # rows × outputs × players, as are the next three
    corrections: Floats  # the part of the values that the controls added
    mismatches: Floats  # squared errors of the sampled controls, without slopes
    fractions: Floats  # in which the players share the error of a row's sum
    slopes: Floats  # rows × strata × outputs × controls


class LinkSampler:
    """Estimates values of `function`, which maps rows × raw scores to rows × outputs."""

    def __init__(
        self, model: RawScoreModel, function: Callable[[Floats], Floats], context: ReferenceContext
    ) -> None:
        self._model, self._function, self._context = model, function, context
        used = model.get_used_columns()
        self._players, self._player_columns, self._column_players = context.group_players(used)

        self._reference = model.get_perturbation_predictor(context.reference, context)
        self._raw = self._reference.predict("raw")
        self._outputs = function(self._raw)
        self.base: Floats = context.weights @ self._outputs
        weighted = np.flatnonzero(context.weights)
        # A step function has ties, which a single raw score orders.
        keys = self._raw if self._raw.shape[1] == 1 else self._outputs
        self._order = weighted[sort_by_output(keys[weighted])]
        self._projection, self._is_relevant = self._choose_controls()
        controls, weights = self._raw[self._order] @ self._projection, context.weights[self._order]
        self._control_variance = np.mean(weights @ (controls - weights @ controls) ** 2)
        densities = self._compute_densities()
        densities /= weights @ densities[self._order]
        self._game_weights = 1 / densities
        self._cumulative_probabilities = np.cumsum(weights * densities[self._order])
        self._cumulative_probabilities /= self._cumulative_probabilities[-1]
        self._codes = self._encode_rows(self._reference)[self._order]
        self._strata = [self._create_stratum(index) for index in range(STRATUM_COUNT)]

    def _compute_densities(self) -> Floats:
        """Return how often to draw each reference row for its weight. Outliers cause most noise."""
        weights = self._context.weights

        def square_z_scores(values: Floats) -> Floats:
            squares = (values - weights @ values) ** 2
            return np.mean(squares / np.maximum(weights @ squares, TINY), axis=1)

        densities = 1 + square_z_scores(self._raw @ self._projection) / 4
        densities += np.sqrt(square_z_scores(self._outputs)) / 2
        return np.asarray(densities, np.float32).astype(np.float64)  # free of rounding noise

    def _encode_rows(self, predictor: PerturbationPredictor) -> Array:
        """Return a code (rows × players) that is equal where the model reads a player equally."""
        codes = np.empty((len(predictor), len(self._players)), np.uint32)
        for player, columns in enumerate(self._player_columns):
            hashes = predictor.hash_rows(columns).astype(np.uint64)
            codes[:, player] = hashes ^ hashes >> np.uint64(32)
        return codes

    def _create_stratum(self, index: int) -> tuple[ReferenceContext, float]:
        """Return a stratum's context, and its weight relative to an equal stratum's.

        A row on a boundary has part of its weight in each stratum.
        """
        bounded = np.clip(STRATUM_COUNT * self._cumulative_probabilities - index, 0, 1)
        weights = np.zeros(len(self._raw))
        weights[self._order] = np.diff(bounded, prepend=0) * self._game_weights[self._order]
        total = float(weights.sum())
        # Lookup tables for every stratum would take much memory, and longer to fill than they save.
        return self._context.create_scope((self, index), 0.0, weights=weights / total), total

    def _choose_controls(self) -> tuple[Floats, Array]:
        """Return the controls (raw scores × controls), and which each output depends on."""
        indices = self._order[np.linspace(0, len(self._order) - 1, 1024).astype(np.intp)]
        raw, outputs = self._raw[indices], self._outputs[indices]
        score_count, output_count = raw.shape[1], outputs.shape[1]
        if score_count > max(MAX_CONTROLS, output_count):
            slopes = np.linalg.lstsq(raw - raw.mean(axis=0), outputs, rcond=1e-8)[0]
            return slopes, np.eye(output_count, dtype=bool)
        # The members of a stack can have any units. Powers of 4 give every reference few choices.
        std = raw.std(axis=0)
        ratios = np.divide(std.max(), std, out=np.ones(score_count), where=std > 1e-9 * std.max())
        projection = np.diag(4 ** np.floor(np.log2(ratios) / 2))
        if output_count == 1:
            return projection, np.ones((1, score_count), bool)
        is_replaced = np.eye(score_count, dtype=bool)
        changed = [self._function(np.where(mask, raw[::-1], raw)) for mask in is_replaced]
        return projection, np.any(np.not_equal(changed, outputs), axis=1).T

    def compute_attribution(self, rows: Table, options: AttributionOptions) -> Attribution:
        """Return the values of `rows`, at the options' `budget` or else their `target_error`."""
        cell_cost = _compute_cell_cost(len(self._players))
        if options.budget is not None:
            cell_count = options.budget // cell_cost
        else:
            cell_count = round(
                self._default_cell_count * (TARGET_ERROR / options.target_error) ** 2
            )
            cell_count = min(max(cell_count, MIN_CELLS), MAX_DEFAULT_CELLS)
        attribution = self._estimate_values(rows, cell_count, options.title)
        return replace(attribution, budget=cell_count * cell_cost)

    @cached_property
    def _default_cell_count(self) -> float:
        rows = sample_pilot_rows(self._context, PILOT_ROWS)
        pilot = self._estimate_values(rows, PILOT_CELLS, "Sizing the sample")
        assert pilot.stderr is not None
        # With a rare outcome, a few rows have nearly all the signal, and most batches lack them.
        signals = np.sum(pilot.values**2, axis=(0, 2))
        typical = np.argsort(signals, kind="stable")[:-TRIMMED_ROWS]
        factor = compute_budget_factor(pilot.values, pilot.stderr)
        if signals[typical].sum() < MIN_TYPICAL_SHARE * signals.sum():
            trimmed = compute_budget_factor(pilot.values[:, typical], pilot.stderr[:, typical])
            factor = max(factor, trimmed)
        return PILOT_CELLS * factor / PILOT_INFLATION

    def _estimate_values(self, rows: Table, cell_count: int, title: str) -> Attribution:
        context, player_count = self._context, len(self._players)
        output_count, control_count = self._is_relevant.shape
        values = np.zeros((output_count, len(rows), len(context.features)))
        stderr, prediction = np.zeros_like(values), np.empty((len(rows), output_count))
        # A row with very many games is the mean of several independent parts, to bound the memory.
        cell_values = 2 * STRATUM_COUNT * player_count * (output_count + self._raw.shape[1])
        part_count = -(-cell_count // max(MAX_BATCH_VALUES // cell_values, MIN_CELLS))
        cell_count //= part_count
        task_rows = MAX_TASK_VALUES // (cell_count * cell_values)
        batch_rows = max(MAX_BATCH_VALUES // (STRATUM_COUNT * control_count * values.shape[2]), 1)

        with Progress(title, len(rows)) as progress:
            for batch_slice, table in rows.iter_batches(batch_rows):
                batch = self._prepare_rows(table)
                prediction[batch_slice] = batch.outputs

                def explain_rows(row_slice: slice, batch: _Rows = batch) -> Floats:
                    parts = [
                        self._sample_games(batch, row_slice, cell_count, part)
                        for part in range(part_count)
                    ]
                    return self._combine_parts(batch, row_slice, np.array(parts))

                threads = context.threads if self._reference.is_thread_safe else 1
                tasks = split_range(len(table), min(task_rows, -(-len(table) // threads)))
                results = map_ordered(explain_rows, tasks, threads)
                for task, (estimates, errors) in zip(tasks, results, strict=True):
                    target = slice(batch_slice.start + task.start, batch_slice.start + task.stop)
                    values[:, target, self._players] = estimates.swapaxes(0, 1)
                    stderr[:, target, self._players] = errors.swapaxes(0, 1)
                    progress.advance(task.stop - task.start)
        return Attribution(values, stderr, self.base.copy(), prediction, self._model.backend)

    def _prepare_rows(self, table: Table) -> _Rows:
        predictor = self._model.get_perturbation_predictor(table, self._context)
        raw, options = predictor.predict("raw"), AttributionOptions()
        strata = [
            self._model.compute_raw_attribution(table, stratum, options, self._projection)
            for stratum, _ in self._strata
        ]

        def stack_strata(arrays: list[Floats]) -> Floats:
            pairs = zip(arrays, self._strata, strict=True)
            weighted = [array[..., self._players] * weight for array, (_, weight) in pairs]
            return np.stack(weighted).transpose(2, 0, 1, 3)

        means, variances = stack_strata([stratum.values for stratum in strata]), None
        if any(stratum.stderr is not None for stratum in strata):
            errors = [0 * s.values if s.stderr is None else s.stderr for s in strata]
            variances = stack_strata(errors) ** 2
        codes = self._encode_rows(predictor)
        return _Rows(predictor, codes, raw, self._function(raw), means, variances)

    def _draw_games(self, rows: _Rows, row_slice: slice, cells: int, part: int) -> PermutationGames:
        codes, cell_count = rows.codes[row_slice], STRATUM_COUNT * cells
        boundaries = np.arange(cell_count + 1) / cell_count
        cell_starts = np.searchsorted(self._cumulative_probabilities[:-1], boundaries, side="right")
        row_indices = np.arange(row_slice.start, row_slice.stop).repeat(2 * cell_count)
        indices, sizes = np.empty((2, len(row_indices)), np.int64)
        permutations = np.empty((len(row_indices), len(self._players)), np.uint16)
        seeds = compute_row_seeds(codes.T, self._context.seed + (part << 32))
        reference = self._codes, self._cumulative_probabilities, cell_starts
        draw_games(seeds, codes, *reference, indices, permutations, sizes)
        starts = compute_start_offsets(np.maximum(sizes - 1, 0))
        return PermutationGames(
            row_indices, self._order[indices], permutations, sizes, starts, self._column_players
        )

    def _sample_marginals(self, rows: _Rows, games: PermutationGames) -> Floats:
        """Return the marginal contributions (outputs + controls × games × players)."""
        count, projection = games.coalition_count, self._projection
        raw = rows.predictor.predict_coalitions(games, self._reference)
        outputs = self._function(raw.T).T
        controls = np.einsum("kc,kj->jc", raw[:, :count] - raw[:, count:], projection)
        differences = np.vstack([outputs[:, :count] - outputs[:, count:], controls])
        row_indices, indices = games.row_indices, games.reference_indices
        totals = np.vstack(
            [
                (rows.outputs[row_indices] - self._outputs[indices]).T,
                np.einsum("gk,kj->jg", rows.raw[row_indices] - self._raw[indices], projection),
            ]
        )
        marginals = np.zeros((len(totals), *games.permutations.shape))
        arrays = map(np.ascontiguousarray, (differences, totals))
        weights = self._game_weights[indices]
        fill_marginals(games.permutations, games.sizes, games.starts, weights, *arrays, marginals)
        return marginals

    def _sample_games(self, rows: _Rows, row_slice: slice, cell_count: int, part: int) -> Floats:
        """Return the estimates, their variances, and the variances that are due to the controls.

        Each is rows × outputs × players.
        """
        games = self._draw_games(rows, row_slice, cell_count, part)
        marginals, means = self._sample_marginals(rows, games), rows.means[row_slice]
        marginals = marginals.reshape(len(marginals), len(means), STRATUM_COUNT, cell_count, 2, -1)
        estimate = self._estimate_means(marginals, means, rows.outputs[row_slice] - self.base)
        variances = _estimate_variances(marginals, estimate)
        control_variances = np.zeros_like(variances)
        if rows.mean_variances is not None:
            control_variances = (estimate.slopes**2 @ rows.mean_variances[row_slice]).mean(axis=1)
        return np.array([estimate.values, variances, control_variances / STRATUM_COUNT])

    def _estimate_means(self, marginals: Floats, means: Floats, totals: Floats) -> _Estimate:
        """Return estimates that sum to `totals` (rows × outputs), given the controls' `means`.

        The subscripts are: output (o) or control (j), row, stratum, cell, replicate (h), player.
        """
        output_count, cell_count = len(self._is_relevant), marginals.shape[3]
        sums = np.einsum("orschp->rshop", marginals) / cell_count
        # Only the variation within a cell is noise, so the slopes are fitted to adjacent cells.
        steps = np.diff(marginals, axis=3)
        moments = np.einsum("orschp,jrschp->rshoj", steps, steps[output_count:])
        scales = np.einsum("rsjp,rsjp->r", means, means) / means[0, ..., 0].size
        slopes = self._solve_slopes(moments, scales + self._control_variance)[:, :, ::-1]
        errors = means[:, :, None] - sums[..., output_count:, :]
        corrections = (slopes @ errors).mean(axis=(1, 2))
        mismatches = self._is_relevant @ (errors**2).mean(axis=(1, 2))
        values = sums[..., :output_count, :].mean(axis=(1, 2)) + corrections

        # The sample's sum misses the true one. Fixed fractions distribute that without bias.
        fractions = np.einsum("rsjp,oj->rop", means**2, self._is_relevant)
        fractions += ~fractions.any(axis=2, keepdims=True) * (values != 0)
        fractions /= np.maximum(fractions.sum(axis=2, keepdims=True), TINY)
        values += fractions * (totals - values.sum(axis=2))[..., None]
        return _Estimate(values, corrections, mismatches, fractions, slopes.mean(axis=2))

    def _solve_slopes(self, moments: Floats, scales: Floats) -> Floats:
        """Return ridge slopes (... × outputs × controls) from products with the controls.

        `scales` (rows) is a control's typical square. The penalty follows it, and not the sample,
        since a control that barely varies in one replicate may vary much in the other.
        """
        is_relevant, output_count = self._is_relevant, len(self._is_relevant)
        products, gram = moments[..., :output_count, :], moments[..., output_count:, :]
        if is_relevant.all():
            products = products.swapaxes(-1, -2)
        else:  # a control that an output ignores would give a value to a feature that it ignores
            gram = gram[..., None, :, :] * (is_relevant[:, None] & is_relevant[..., None])
            products = (products * is_relevant)[..., None]
        diagonal = np.einsum("...jj->...j", gram)
        diagonal += RIDGE_PENALTY * scales.reshape(-1, *[1] * (diagonal.ndim - 1)) + 1e-9 * diagonal
        diagonal += diagonal == 0
        slopes = np.linalg.solve(gram, products)
        return np.asarray(slopes.swapaxes(-1, -2) if is_relevant.all() else slopes[..., 0])

    def _combine_parts(self, rows: _Rows, row_slice: slice, parts: Floats) -> Floats:
        """Return the estimates and their standard errors, with rounding noise set to 0."""
        estimates, variances, control_variances = parts.mean(axis=0)
        result = np.array([estimates, np.sqrt(variances / len(parts) + control_variances)])
        tolerance = 1e-13 * (np.abs(rows.outputs[row_slice]) + np.abs(self.base))
        return np.where((np.abs(result) <= tolerance[..., None]).all(axis=0), 0.0, result)


def _estimate_variances(marginals: Floats, estimate: _Estimate) -> Floats:
    """Return the variances (rows × outputs × players) of the `estimate` from these `marginals`."""
    row_count, output_count, player_count = estimate.values.shape
    cell_count = STRATUM_COUNT * marginals.shape[3]
    differences = marginals[..., 0, :] - marginals[..., 1, :]
    controls = np.einsum("rsoj,jrscp->orscp", estimate.slopes, differences[output_count:])
    residuals = differences[:output_count]
    residuals -= controls
    residuals = residuals.reshape(output_count, row_count, cell_count, player_count)
    residuals -= np.einsum("orc,rop->orcp", np.einsum("orcp->orc", residuals), estimate.fractions)
    variances = estimate_stratified_variance(residuals, 2).swapaxes(0, 1) / cell_count**2
    total = variances.sum(axis=2, keepdims=True)

    # A correction far beyond the controls' own standard error comes from rare reference rows that
    # the sample missed. Their residual is unknown, and may be as large as the others'.
    squares = np.square(controls, out=controls).reshape(residuals.shape) / (2 * cell_count) ** 2
    noise = np.einsum("orcp->rop", squares)
    ratios = total / np.maximum(noise.sum(axis=2, keepdims=True), np.maximum(total, TINY))
    variances += np.maximum(ratios, 0.1) * np.maximum(estimate.corrections**2 - 2 * noise, 0)
    # A rare player's few residuals can all be small by chance, unlike the errors of its controls.
    # The more one cell dominates those, the more is added of the variance that they predict.
    shares = estimate.mismatches / np.maximum(estimate.mismatches.sum(axis=2, keepdims=True), TINY)
    dominance = squares.max(axis=2).swapaxes(0, 1) / np.maximum(noise, TINY)
    predicted = np.maximum(total * shares, ratios * noise)
    variances = np.maximum(variances, MIN_VARIANCE_RATIO * total * shares)
    return np.asarray(variances + 2 * np.where(noise > 0, dominance, 1) ** 2 * predicted)
