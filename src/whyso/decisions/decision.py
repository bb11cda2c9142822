"""The decision rule: which rows are declined, given the adverse outcome and a cutoff."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.policy import DeclineRule, ReasonPolicy
from whyso.models.context import Context
from whyso.models.outputs import ExplainedOutputs
from whyso.models.predictive_model import compute_batch_size
from whyso.models.reference_context import CacheKey
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_list, format_number

SAMPLE_ROWS = 256
BORDERLINE_RTOL = 1e-3  # far above the difference between a converted model and its estimator
STEEP_LINK_FACTOR = 20  # how far beyond that an isotonic calibrator may amplify rounding
SINGLY_PREDICTED_ROWS = 16
BATCH_TOLERANCE_FACTOR = 4  # a row within this many batch tolerances of the cutoff is at it
_SCALARS_WIDEN = (np.zeros(1, np.float32) + np.float64(0)).dtype == np.float64
_MODEL_CHANGED = (
    "`model` does not give the predictions that this Explainer expects of it, so it has probably "
    "been refitted or edited since. Build a new Explainer."
)


@dataclass(frozen=True, eq=False)
class Decision:
    """A decline rule. Its "prediction" is the adverse outcome's probability, or a regression's.

    Attributes:
        context: The deployed model's context.
        response_index: The index of the response that the rule reads.
        is_complement: Whether the prediction is 1 minus that response.
        sign: 1 if high predictions are adverse, and −1 if low ones are.
        is_probability: Whether the prediction is a probability.
        outputs: Describes that response alone.
        cutoff: The user's cutoff.
        threshold: The cutoff, adjusted for the model's precision and its batch tolerance. It is
            the least adverse prediction that is declined.
        definition: The rule as the caller gave it.
    """

    context: Context
    response_index: int
    is_complement: bool
    sign: int
    is_probability: bool
    outputs: ExplainedOutputs
    cutoff: float
    threshold: float
    definition: DeclineRule

    @property
    def policy(self) -> ReasonPolicy | None:
        return self.definition.policy

    @property
    def approves_at_cutoff(self) -> bool:
        return self.policy is not None and self.policy.approve_at_cutoff

    @property
    def unit(self) -> str:
        """The unit of the prediction."""
        unit = self.outputs.format_unit("response")
        return f"complement of the {unit}" if self.is_complement else unit

    @cached_property
    def rule(self) -> str:
        """The clause that completes "Declined when"."""
        side = "above" if self.sign > 0 else "below"
        cutoff = format_number(self.cutoff, 6)
        condition = f"{side} {cutoff}" if self.approves_at_cutoff else f"{cutoff} or {side}"
        context = self.context
        has_exposure = context.model.compute_exposure(context.reference.take(slice(1))) is not None
        subject = f"{self.unit}, for the row’s own exposure," if has_exposure else self.unit
        return f"the {subject} is {condition}"

    def select_predictions(self, responses: Floats) -> Floats:
        """Return each row's prediction, from all `responses` (rows × classes or targets)."""
        selected = responses[:, self.response_index]
        return 1 - selected if self.is_complement else selected

    def compute_excess(self, predictions: Floats) -> Floats:
        """Return each prediction's signed distance past the cutoff; 0 or more is a decline."""
        return self.sign * (predictions - self.threshold)

    def classify_rows(self, rows: Table) -> tuple[Bools, Floats]:
        """Return a mask of the declined `rows`, and each row's prediction."""
        context = self.context
        if rows is context.reference:
            responses = context.get_perturbation_predictor(rows).predict("all")
        else:
            responses = context.model.predict(rows, "all")
        predictions = self.resolve_borderline(responses, rows.take)
        return self.compute_excess(predictions) >= 0, predictions

    def resolve_borderline(self, responses: Floats, take_rows: Callable[[Ints], Table]) -> Floats:
        """Return the predictions, with those near the cutoff recomputed by the user's estimator.

        `take_rows` returns the rows at some indices of `responses`.
        """
        predictions = self.select_predictions(responses).copy()
        distances = np.abs(self.compute_excess(predictions))
        borderline = (distances <= STEEP_LINK_FACTOR * self._borderline_atol).nonzero()[0]
        if len(borderline):
            bounds = self._bound_errors(take_rows(borderline))
            borderline = borderline[distances[borderline] <= self._borderline_atol + bounds]
        if len(borderline):
            rows = take_rows(borderline)
            predictions[borderline] = self.rescore_rows(rows, predictions[borderline])
        return predictions

    def rescore_rows(self, rows: Table, expected: Floats) -> Floats:
        """Return the user's estimator's predictions. Raises ValueError if far from `expected`."""
        predictor = self.context.model.predictor
        batches = rows.iter_batches(compute_batch_size(rows))
        responses = [predictor.predict_response(batch) for _, batch in batches]
        dtype = np.float32 if _get_numerics(self.context).is_float32 else np.float64
        predictions = self.select_predictions(np.vstack(responses)).astype(dtype).astype(np.float64)
        tolerance = self._borderline_atol + BORDERLINE_RTOL * np.abs(expected)
        excess = np.abs(predictions - expected) - tolerance
        if np.any(excess > 0) and np.any(excess > self._bound_errors(rows)):
            raise ValueError(_MODEL_CHANGED)
        return predictions

    def _bound_errors(self, rows: Table) -> Floats:
        return self.context.model.bound_errors(rows, "all")[:, self.response_index]

    @cached_property
    def _borderline_atol(self) -> float:
        magnitude = np.abs(self.select_predictions(_get_numerics(self.context).responses)).max()
        return BORDERLINE_RTOL * max(abs(self.cutoff), float(magnitude))


def create_decision(context: Context, rule: DeclineRule) -> Decision:
    """Return `rule` for the deployed model. Raises ValueError if it does not suit that model."""
    context = context.get_deployed()
    # The cached decision retains the policy, so its id is not reused.
    key = repr(rule.adverse), type(rule.cutoff).__name__, repr(rule.cutoff), id(rule.policy)
    return context.get_latest_cached("decision", key, partial(_build_decision, context, rule))


def create_optional_decision(context: Context, rule: DeclineRule) -> Decision | None:
    """Return `create_decision`, or None if `rule` has neither `adverse` nor `cutoff`."""
    return create_decision(context, rule) if rule.is_given else None


def orient_decision(context: Context, adverse: Hashable | None) -> Decision:
    """Return a decision at an arbitrary cutoff, for its side and its choice of prediction."""
    return create_decision(context, DeclineRule(adverse, 0.5))


def _build_decision(context: Context, rule: DeclineRule) -> Decision:
    adverse, cutoff, policy = rule
    resolve = partial(_resolve_adverse, context, adverse)
    key = CacheKey("adverse outcome", (repr(adverse),))  # an invalid one may be unhashable
    index, is_complement, sign, is_probability = context.get_cached(key, resolve)
    if isinstance(cutoff, bool) or not isinstance(cutoff, Real) or not math.isfinite(cutoff):
        what = "probability of `adverse`" if is_probability else "prediction"
        raise ValueError(f"`cutoff` is {cutoff!r}. Pass the {what} at which a row is declined.")
    if is_probability and not 0 <= float(cutoff) <= 1:
        raise ValueError(f"`cutoff` is {cutoff!r}, which is no probability. Pass one from 0 to 1.")
    if policy is not None and policy.pdo is not None and not is_probability:
        raise ValueError(
            f"The policy's `pdo` needs odds, but with adverse={adverse!r} the prediction is no "
            "probability. Drop `pdo`, or if the model returns probabilities pass adverse=1 or 0."
        )

    # As in NumPy, a Python number is compared with float32 predictions in float32. NumPy 1 does the
    # same with an `np.float64`.
    numerics = _get_numerics(context)
    is_rounded = numerics.is_float32 and not (_SCALARS_WIDEN and isinstance(cutoff, np.float64))
    threshold = float(np.float32(float(cutoff))) if is_rounded else float(cutoff)
    margin = sign * BATCH_TOLERANCE_FACTOR * float(numerics.batch_tolerance[index])
    if policy is not None and policy.approve_at_cutoff:
        threshold = math.nextafter(threshold + margin, sign * math.inf)
    else:
        threshold -= margin
    outputs = context.model.select_outputs(get_output_names(context)[index], context.target_labels)
    fields = index, is_complement, sign, is_probability, outputs, float(cutoff), threshold
    return Decision(context, *fields, rule)


def get_output_names(context: Context) -> tuple[Hashable, ...]:
    """Return the names of all the model's responses, explained or not."""
    return context.model.classes or context.model.select_outputs(None, context.target_labels).names


def _resolve_adverse(context: Context, adverse: Any) -> tuple[int, bool, int, bool]:
    """Return the response index, `is_complement`, `sign` and `is_probability` of a `Decision`."""
    model, outputs = context.model, context.model.outputs
    names, responses = get_output_names(context), _get_numerics(context).responses
    if model.classes is not None and not outputs.is_probability:
        raise ValueError(
            f"`cutoff` is a probability, but `model` ({model.name}) gives none. Calibrate it, or "
            'explain its decision_function as a function, with adverse="high" or "low".'
        )
    if adverse is not None:
        model.require_known_class("adverse", adverse)
    in_unit_range = bool(responses.min() >= 0 and responses.max() <= 1)
    sums_to_one = len(names) > 1 and np.allclose(responses.sum(axis=1), 1, atol=1e-4)
    is_scalar = model.classes is None and len(outputs) == 1
    index = int(outputs.response_indices[0])
    if isinstance(adverse, Hashable):
        if is_scalar and adverse in ("high", "low"):
            return index, False, 1 if adverse == "high" else -1, outputs.is_probability
        if is_scalar and in_unit_range and not sums_to_one and adverse in (0, 1):
            return index, not adverse, 1, True
        if in_unit_range and len(names) > 1 and adverse in names:
            return names.index(adverse), False, 1, True

    if model.classes is not None or (in_unit_range and len(names) > 1):
        remedy = f"Pass the bad outcome's class, from {format_list(names)}."
    elif is_scalar:
        remedy = 'Pass "high" or "low", whichever predictions are bad.'
        remedy += " If they are probabilities of class 1, pass 1 or 0." if in_unit_range else ""
    else:
        remedy = (
            f"The model has several outputs: choose from {format_list(names)} with "
            'Explainer(..., output=), and pass "high" or "low".'
        )
    raise ValueError(f"`adverse` is {adverse!r}. {remedy}")


@dataclass(frozen=True, eq=False)
class _Numerics:
    """The floating-point behaviour of the user's estimator, measured on some reference rows."""

    responses: Floats
    is_float32: bool
    batch_tolerance: Floats  # for each response


def _get_numerics(context: Context) -> _Numerics:
    def measure_numerics() -> _Numerics:
        rows = context.reference.take(select_spaced_indices(len(context.reference), SAMPLE_ROWS))
        responses = context.model.predictor.predict_response(rows)
        errors = np.abs(responses - context.model.predict(rows, "all"))
        limit = BORDERLINE_RTOL * np.abs(responses).max()
        if context.model.discount_rounding(errors, rows, "all", limit).max() > limit:
            raise ValueError(_MODEL_CHANGED)
        # Integers and simple fractions are exact in any precision, so they are no evidence.
        mantissas = np.frexp(responses)[0] * 2**24
        is_float32 = (mantissas % 1 == 0).all(axis=0) & (mantissas % 2**8 != 0).any(axis=0)
        tolerance = _measure_batch_tolerance(context, rows, responses)
        return _Numerics(responses, bool(is_float32.any()), tolerance)

    return context.get_cached(CacheKey("estimator numerics"), measure_numerics)


def _measure_batch_tolerance(context: Context, rows: Table, responses: Floats) -> Floats:
    """Return how much each response differs between a row predicted alone and in a batch.

    The last digits of a matrix product depend on the batch, and a decision must not.
    """
    predictor = context.model.predictor
    if predictor.adapter.is_batch_invariant:
        return np.zeros(responses.shape[1])
    indices = select_spaced_indices(len(rows), SINGLY_PREDICTED_ROWS)
    singles = [rows.take(index) for index in indices[:, np.newaxis]]
    single_responses = np.vstack([predictor.predict_response(row) for row in singles])
    differences = np.abs(single_responses - responses[indices])
    varies = differences.any()
    # Rounding in the inverse link hides most differences, which the raw scores still show.
    if not varies and not predictor.has_identity_link:
        single_scores = np.vstack([predictor.predict_raw(row) for row in singles])
        varies = (single_scores != predictor.predict_raw(rows)[indices]).any()
    return np.maximum(differences.max(axis=0), varies * np.spacing(np.abs(responses).max()))
