"""The backend for a weighted sum of other converted models, each under an optional link."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.table import Table
from whyso.models import links
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.converted_model import ConvertedModel
from whyso.models.inputs import ModelInputs
from whyso.models.outputs import ExplainedOutputs, OutputView, create_raw_outputs
from whyso.models.permutation_games import PermutationGames
from whyso.models.probe import (
    ColumnIndices,
    GridBatch,
    PerturbationPredictor,
    ProgressCallback,
)
from whyso.models.reference_context import CacheKey, ReferenceContext
from whyso.models.representation import FLOAT32_EPSILON
from whyso.models.sampling import TARGET_ERROR, compute_budget_factor, sample_pilot_rows
from whyso.runtime.threads import split_range
from whyso.stats.hashing import compute_row_seeds

MAX_GRID_VALUES = 2**23
PILOT_ROWS = 32
MAX_CACHE_MULTIPLE = 3  # the lookup tables that all terms may cache, relative to a single model


class Term(NamedTuple):
    """Adds `function(raw) @ weights` to the sum, where `raw` is the raw scores of `model`."""

    model: ConvertedModel
    function: Callable[[Floats], Floats]
    weights: Floats

    @property
    def is_linear(self) -> bool:
        return self.function is links.identity and self.model.is_linear

    def evaluate(self, raw: Floats) -> Floats:
        return _multiply(self.function(raw), self.weights)


def _multiply(values: Floats, matrix: Floats) -> Floats:
    """Return `values @ matrix`, stored by column. It is faster than BLAS for so few columns."""
    return np.asarray(np.einsum("rk,ko->or", values, matrix, order="C").T)


class WeightedSumModel(ConvertedModel):
    """Shapley values are linear in the model, so each term takes its own fastest route."""

    backend = "composite"

    def __init__(
        self,
        terms: Sequence[Term],
        intercept: Floats,
        inputs: ModelInputs,
        outputs: ExplainedOutputs,
    ) -> None:
        super().__init__(inputs, np.zeros(0, np.intp), outputs)
        self.terms, self.intercept = terms, intercept
        self._used_columns = np.unique(np.concatenate([t.model.get_used_columns() for t in terms]))
        self.has_steps = any(term.model.has_steps for term in terms)
        self.is_linear = all(term.is_linear for term in terms)
        self.is_additive = self.is_linear and all(term.model.is_additive for term in terms)
        self.has_paths = self.is_linear and all(term.model.has_paths for term in terms)
        self.threads = max(term.model.threads for term in terms)

    def set_threads(self, threads: int) -> None:
        super().set_threads(threads)
        for term in self.terms:
            term.model.set_threads(threads)

    def get_term_context(self, context: ReferenceContext, index: int) -> ReferenceContext:
        """Return a term's context. Its seed makes the terms' sampling errors independent."""
        seed = int(compute_row_seeds(np.array([[index]]), context.seed)[0] >> np.uint64(32))
        fraction = min(MAX_CACHE_MULTIPLE / len(self.terms), 1.0)
        return context.get_cached(
            CacheKey("term context", (self, index)),
            lambda: context.create_scope((self, index), fraction, seed=seed),
        )

    def sum_terms(self, raw_scores: Iterator[Floats]) -> Floats:
        """Return the raw scores (rows × scores), given those of each term's model."""
        values = map(Term.evaluate, self.terms, raw_scores)
        total = next(values) + self.intercept
        for term_values in values:
            total += term_values
        return total

    def predict_raw(self, rows: Table) -> Floats:
        return self.sum_terms(term.model.predict_raw(rows) for term in self.terms)

    def compute_tolerance(self, rows: Table) -> Floats | float:
        tolerance = 4 * FLOAT32_EPSILON * np.abs(self.intercept)
        for model, function, weights in self.terms:
            raw = model.predict_raw(rows)
            errors = links.propagate_error(function, raw, model.compute_tolerance(rows))
            tolerance = tolerance + errors @ np.abs(weights)
        return tolerance

    def create_perturbation_predictor(
        self, rows: Table, context: ReferenceContext
    ) -> PerturbationPredictor:
        if self.outputs.link.inverse_link is None:
            return super().create_perturbation_predictor(rows, context)
        return WeightedSumPredictor(self, rows, context)

    @property
    def sampled_term_count(self) -> int:
        return sum(not term.is_linear for term in self.terms)

    @cached_property
    def linearization(self) -> tuple[ConvertedModel, Callable[[Floats], Floats]]:
        if self.is_linear:
            return self, links.identity
        models = [term.model.linearization[0] for term in self.terms]
        ends = np.cumsum([model.score_count for model in models])
        blocks = np.split(np.eye(ends[-1]), ends[:-1])
        terms = [Term(m, links.identity, block) for m, block in zip(models, blocks, strict=True)]
        outputs = create_raw_outputs(ends[-1])
        return WeightedSumModel(terms, np.zeros(ends[-1]), self.inputs, outputs), self._sum_leaves

    def _sum_leaves(self, raw: Floats) -> Floats:
        """Return the raw scores, given those of `linearization`."""
        models, functions = zip(*(term.model.linearization for term in self.terms), strict=True)
        parts = np.split(raw, np.cumsum([model.score_count for model in models])[:-1], axis=1)
        return self.sum_terms(f(part) for f, part in zip(functions, parts, strict=True))

    def compute_raw_attribution(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        count = self.sampled_term_count
        if count > 1 and options.budget is not None:
            options = replace(options, budget=options.budget // count)
        elif count > 1:
            key = CacheKey("error factor", (self, projection.tobytes()))
            factor = context.get_cached(key, lambda: self._estimate_factor(context, projection))
            options = replace(options, target_error=factor * options.target_error)
        return self._sum_attributions(rows, context, options, projection)

    def _estimate_factor(self, context: ReferenceContext, projection: Floats) -> float:
        """Return how much larger each term's relative error may be than that of the sum.

        The errors of n similar terms average out, to allow √n. Terms that cancel allow less than 1.
        """
        max_factor = np.sqrt(self.sampled_term_count)
        options = AttributionOptions(target_error=max_factor * TARGET_ERROR)
        rows = sample_pilot_rows(context, PILOT_ROWS)
        pilot = self._sum_attributions(rows, context, options, projection)
        excess = 0.0 if pilot.stderr is None else compute_budget_factor(pilot.values, pilot.stderr)
        return float(max_factor / np.sqrt(max(excess, 1.0)))

    def _sum_attributions(
        self,
        rows: Table,
        context: ReferenceContext,
        options: AttributionOptions,
        projection: Floats,
    ) -> Attribution:
        base = self.intercept @ projection
        prediction = np.tile(base, (len(rows), 1))
        values: Floats | None = None
        variances: Floats | None = None
        budget = 0

        def add_outputs(total: Floats | None, indices: Ints, array: Floats) -> Floats:
            if total is None and len(indices) == len(base):
                return array
            total = np.zeros((len(base), *array.shape[1:])) if total is None else total
            for index, output_values in zip(indices, array, strict=True):
                total[index] += output_values
            return total

        is_slow = False
        for index, (model, function, weights) in enumerate(self.terms):
            weights = weights @ projection
            # A term is explained only for the outputs that it adds to; the first, for at least one.
            outputs = np.flatnonzero(weights.any(axis=0))
            if not len(outputs) and (values is not None or index < len(self.terms) - 1):
                continue
            outputs = outputs if len(outputs) else np.arange(len(base))
            term, scope = (
                Term(model, function, weights[:, outputs]),
                self.get_term_context(context, index),
            )
            if function is links.identity:
                part = model.compute_raw_attribution(rows, scope, options, term.weights)
            else:
                name = term.weights.tobytes()
                part = model.estimate_attribution(rows, scope, options, term.evaluate, name)
            budget = max(budget, (part.budget or 0) * self.sampled_term_count)
            is_slow |= part.is_slow_to_reweight
            base[outputs] += part.base
            prediction[:, outputs] += part.prediction
            values = add_outputs(values, outputs, part.values)
            if part.stderr is not None:
                variances = add_outputs(variances, outputs, part.stderr**2)
        assert values is not None
        stderr = None if variances is None else np.sqrt(variances)
        return Attribution(values, stderr, base, prediction, self.backend, budget or None, is_slow)


class WeightedSumPredictor(PerturbationPredictor):
    """Combines the perturbed raw scores of each term's own predictor."""

    model: WeightedSumModel

    def __init__(self, model: WeightedSumModel, rows: Table, context: ReferenceContext) -> None:
        super().__init__(model, rows, context)
        self._parts = [
            term.model.get_perturbation_predictor(rows, model.get_term_context(context, index))
            for index, term in enumerate(model.terms)
        ]
        self.is_thread_safe = all(part.is_thread_safe for part in self._parts)

    def _pair_parts(
        self, other: PerturbationPredictor
    ) -> Iterator[tuple[PerturbationPredictor, PerturbationPredictor]]:
        assert isinstance(other, WeightedSumPredictor)
        return zip(self._parts, other._parts, strict=True)

    def _compute_view(self, raw_scores: Iterator[Floats], view: OutputView) -> Floats:
        return self.model.outputs.compute_view(self.model.sum_terms(raw_scores), view)

    def _predict(self, view: OutputView) -> Floats:
        return self._compute_view((part.predict("raw") for part in self._parts), view)

    def hash_rows(self, columns: ColumnIndices) -> Array:
        hashes = [part.hash_rows(columns).astype(np.uint64) for part in self._parts]
        return compute_row_seeds(np.array(hashes), 0)

    def predict_masked(
        self,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
        view: OutputView,
    ) -> Floats:
        raw_scores = (
            part.predict_masked(row_indices, other, replacement_indices, keep_mask, "raw")
            for part, other in self._pair_parts(replacement_rows)
        )
        return self._compute_view(raw_scores, view)

    def predict_coalitions(
        self, games: PermutationGames, reference: PerturbationPredictor
    ) -> Floats:
        pairs = self._pair_parts(reference)
        return self.model.sum_terms(a.predict_coalitions(games, b).T for a, b in pairs).T

    def iter_grid_predictions(
        self, columns: ColumnIndices, grid: PerturbationPredictor, view: OutputView
    ) -> Iterator[GridBatch]:
        width = max(self.model.score_count, *(t.model.score_count for t in self.model.terms))
        slices = split_range(len(self), MAX_GRID_VALUES // (len(grid) * width))

        def predict_grid(part: PerturbationPredictor, points: PerturbationPredictor) -> Floats:
            raw = np.empty((len(part), len(points), part.model.outputs.get_width("raw")))
            for indices, batch in part.iter_grid_predictions(columns, points, "raw"):
                raw[indices] = batch
            return raw.reshape(-1, raw.shape[2])

        for row_slice in slices:
            rows = self
            if len(slices) > 1:
                rows = WeightedSumPredictor(self.model, self.rows.take(row_slice), self.context)
            raw_scores = (predict_grid(*pair) for pair in rows._pair_parts(grid))
            yield row_slice, self._compute_view(raw_scores, view).reshape(len(rows), len(grid), -1)

    def average_grid_predictions(
        self,
        columns: ColumnIndices,
        grid: PerturbationPredictor,
        weights: Floats,
        view: OutputView,
        advance: ProgressCallback = None,
    ) -> Floats:
        """A linear sum's mean is the sum of its terms' means, which may have faster routes."""
        model = self.model
        if not (model.is_linear and (view == "score" or model.outputs.has_identity_link)):
            return super().average_grid_predictions(columns, grid, weights, view, advance)
        means = (
            part.average_grid_predictions(columns, points, weights, "score")
            for part, points in self._pair_parts(grid)
        )
        predictions = self._compute_view(means, view)
        if advance:
            advance(1.0)
        return predictions
