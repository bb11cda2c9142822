"""Shapley values on the adverse score, on which a positive value pushes towards a decline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.decision import Decision, get_output_names
from whyso.models import links
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.building import replace_model
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.models.response_direction import find_response_direction

QUADRATURE_NODES = 24  # on the line from the reference's class scores to a row's
SCORE_RTOL = 1e-7  # rounding error, as a fraction of the score's mean absolute deviation


@dataclass(frozen=True, eq=False)
class Contributions:
    values: Floats  # rows × features
    stderr: Floats | None
    base: float  # the absolute base value, which bounds the rounding error
    budget: int | None = None  # as in `Attribution`
    is_closed_form: bool = False  # exact, and quick to compute again for a resample


@dataclass(frozen=True, eq=False)
class AdverseScorer:
    """Converts a model's explained outputs to a score, and contributions, for the adverse outcome.

    Attributes:
        context: The model, and the reference that contributions are computed against.
        output_index: The adverse output's index among the explained outputs.
        sign: The factor, 1 or −1, that makes a higher score more adverse.
        scale: The scale on which Shapley values are computed.
        is_softmax: Whether the score is one class's log-odds against all other softmax classes.
        unit: The unit of the contributions.
        score_deviation: The score's mean absolute deviation over the whole reference.
    """

    context: Context
    output_index: int
    sign: int
    scale: Scale
    is_softmax: bool
    unit: str
    score_deviation: float

    @property
    def outcome(self) -> tuple[int, int, Scale]:
        """Identifies the adverse score in the cache keys of `context`."""
        return self.output_index, self.sign, self.scale

    @property
    def tolerance(self) -> float:
        """The largest difference between two scores that rounding may explain."""
        return SCORE_RTOL * self.score_deviation

    def compute_contributions(self, rows: Table, budget: int | None = None) -> Contributions:
        """Return the Shapley values of the adverse score for `rows`."""
        options = AttributionOptions(scale=self.scale, budget=budget)
        attribution = self.context.model.compute_attribution(rows, self.context, options)
        return self.convert_attribution(attribution)

    def convert_attribution(self, attribution: Attribution) -> Contributions:
        """Return the adverse score's Shapley values, from those of `context` on `scale`."""
        base = max(map(abs, attribution.base.tolist()))
        values, stderr = attribution.values, attribution.stderr
        is_slow = attribution.backend == "black box" or attribution.is_slow_to_reweight
        is_closed_form = stderr is None and not is_slow
        if self.is_softmax:
            slopes = self._compute_slopes(attribution)
            values = np.einsum("ik,kij->ij", slopes, values)
            # The classes' errors are correlated, so they add linearly.
            stderr = None if stderr is None else np.einsum("ik,kij->ij", np.abs(slopes), stderr)
        else:
            values = values[self.output_index] if self.sign > 0 else -values[self.output_index]
            stderr = None if stderr is None else stderr[self.output_index]
        return Contributions(values, stderr, base, attribution.budget, is_closed_form)

    def predict_masked(
        self,
        rows: Table,
        row_indices: Ints,
        replacement_rows: PerturbationPredictor,
        replacement_indices: Ints,
        keep_mask: Bools,
    ) -> Floats:
        """Return the adverse scores of combined rows, as in `PerturbationPredictor`."""
        predictions = self.context.get_perturbation_predictor(rows).predict_masked(
            row_indices, replacement_rows, replacement_indices, keep_mask, self._curve_scale
        )
        return self._to_adverse_score(predictions[:, self.output_index])

    def compute_curves(self, rows: PerturbationPredictor, column: int, grid: Table) -> Floats:
        """Return each row's adverse score with `column` from each row of `grid` (rows × grid)."""
        context, predictions = self.context, np.empty((len(rows), len(grid)))
        grid_rows = context.get_perturbation_predictor(grid)
        for indices, batch in rows.iter_grid_predictions([column], grid_rows, self._curve_scale):
            predictions[indices] = batch[..., self.output_index]
        return self._to_adverse_score(predictions)

    def compute_excess(self, rows: Table, column: int, grid: Table) -> Floats:
        """Return each row's adverse score minus its `compute_curves` values (rows × grid)."""
        predictor = self.context.get_perturbation_predictor(rows)
        predictions = predictor.predict(self._curve_scale)[:, [self.output_index]]
        return self._to_adverse_score(predictions) - self.compute_curves(predictor, column, grid)

    @property
    def _curve_scale(self) -> Scale:
        return "response" if self.is_softmax else self.scale

    def _to_adverse_score(self, predictions: Floats) -> Floats:
        return compute_log_odds(predictions) if self.is_softmax else self.sign * predictions

    def _compute_slopes(self, attribution: Attribution) -> Floats:
        """Return the mean slope of the class's log-odds in each output (rows × outputs).

        The mean is along the line from the base to each row, so Shapley values weighted by the
        slopes sum to the change in log-odds.
        """
        base, prediction, index = attribution.base, attribution.prediction, self.output_index
        slopes = np.zeros_like(prediction)
        if self.scale == "response":
            ends, start = prediction[:, index], base[[index]]
            rise, run = compute_log_odds(ends) - compute_log_odds(start), ends - start
            np.divide(rise, run, out=slopes[:, index], where=run != 0)
            return slopes
        others = np.arange(len(base)) != index
        start, steps = base[others], (prediction - base)[:, others]
        probabilities = np.zeros_like(steps)
        for node, weight in zip(*np.polynomial.legendre.leggauss(QUADRATURE_NODES), strict=True):
            probabilities += weight / 2 * links.softmax(start + (node + 1) / 2 * steps)
        slopes[:, index], slopes[:, others] = 1.0, -probabilities
        return slopes


def compute_log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(np.clip(probabilities, 1e-15, 1 - 1e-15)))


def get_adverse_scorer(decision: Decision) -> AdverseScorer:
    """Return the cached scorer of the decision's adverse outcome, against the whole reference."""
    outcome = decision.response_index, decision.is_complement, decision.sign
    key = CacheKey("adverse scoring", outcome)
    return decision.context.get_cached(key, lambda: _create_scorer(decision))


def _create_scorer(decision: Decision) -> AdverseScorer:
    context, index = decision.context, decision.response_index
    outputs = context.model.outputs
    if outputs.link is links.SOFTMAX and outputs.response_count > 2:
        if not outputs.is_response_recoverable:
            context = _create_output_context(context, None)
        unit = links.LOGIT.unit_template.format(decision.outputs.display_names[0])
        deviation = _compute_deviation(context, "score")
        return AdverseScorer(context, index, 1, "score", True, unit, deviation)

    sign = -decision.sign if decision.is_complement else decision.sign
    is_reversed = sign < 0
    if outputs.response_indices.tolist() != [index]:
        if _has_complementary_outputs(context):
            sign = -sign
        else:
            context = _create_output_context(context, index)
    direction = find_response_direction(context)
    scale: Scale = "score" if direction else "response"
    unit = decision.outputs.format_unit(scale)
    unit = f"fall in {unit}" if is_reversed != (direction < 0) else unit
    deviation = _compute_deviation(context, scale)
    return AdverseScorer(context, 0, sign * (direction or 1), scale, False, unit, deviation)


def _compute_deviation(context: Context, scale: Scale) -> float:
    scores = context.get_perturbation_predictor(context.reference).predict(scale)
    return float(np.max(context.weights @ np.abs(scores - context.weights @ scores)))


def _has_complementary_outputs(context: Context) -> bool:
    """Return whether the model gives two probabilities that sum to 1, and one is explained."""
    if context.model.outputs.response_count != 2 or len(context.model.outputs) != 1:
        return False
    responses = context.get_perturbation_predictor(context.reference).predict("all")
    return bool(np.allclose(responses.sum(axis=1), 1))


def _create_output_context(context: Context, index: int | None) -> Context:
    """Return the context that explains the output at `index`, or all outputs for None."""
    output = None if index is None else get_output_names(context)[index]
    return replace_model(context.replace_fields(output=output), context.model.estimator)
