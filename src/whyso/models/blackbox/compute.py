"""The entry point of the black-box backend: it chooses between enumeration and sampling."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.batched_predictor import BatchedPredictor
from whyso.models.blackbox.budgets import get_default_budgets, get_surrogate, split_budget
from whyso.models.blackbox.exact import (
    MAX_TYPICAL_COST,
    enumerate_values,
    estimate_typical_cost,
    is_affordable,
    require_feasible,
    take_typical_rows,
)
from whyso.models.blackbox.reference import CodedReference, CodedRows, MixedPredictor
from whyso.models.blackbox.sampled import Sampler
from whyso.models.consistency import predict_consistently, require_row_function
from whyso.models.outputs import Scale
from whyso.models.predictive_model import PredictiveModel
from whyso.models.reference_context import CacheKey, ReferenceContext

MAX_RESCORED_ROWS = 4096
MAX_PAIR_PLAYERS = 1000  # a design has 16 terms for each pair, all in memory at once


class RowCost(NamedTuple):
    model_rows: float  # for one explained row
    seconds_per_model_row: float  # measured, so no result may depend on it


def compute_black_box_attribution(
    model: PredictiveModel,
    rows: Table,
    context: ReferenceContext,
    options: AttributionOptions,
    shapley: Attribution | None = None,
    predict_mixed: MixedPredictor | None = None,
) -> Attribution:
    """Return interventional values against the whole reference: exact, or unbiased with errors.

    `shapley` has the Shapley values that sampled interactions sum to, if they are already known.
    `predict_mixed` replaces building and predicting a table of coalitions.
    """
    reference = _get_reference(model, context, options)
    predict, interactions = reference.predict, options.interactions
    if predict.model.backend == "black box":  # it may be random on only some rows
        outputs = predict_consistently(predict, rows, predict.model.name, reference.outputs)
    else:
        outputs = predict(rows)
    coded = replace(reference.encode_rows(rows, outputs), predict_mixed=predict_mixed)
    if interactions and (size := reference.get_max_sizes(coded.codes).max()) > MAX_PAIR_PLAYERS:
        raise ValueError(
            f"`rows` can differ from `data` in {size:,} features, and the limit for a black box's "
            f"interactions is {MAX_PAIR_PLAYERS:,}. Merge features with `groups`."
        )
    is_cheap = options.exact is not False and is_affordable(reference, options)
    if options.exact and not is_cheap:
        require_feasible(coded, reference)
    if options.exact or is_cheap:
        values, stderr = enumerate_values(coded, reference, options), None
    else:
        values, stderr = _sample_values(coded, reference, context, options, shapley)

    _clear_rounding_noise(values, stderr, reference.compute_tolerance(outputs))
    layout = reference.players, len(context.features), interactions
    if stderr is not None:
        stderr = _expand_to_features(stderr, *layout)
    values = _expand_to_features(values, *layout)
    return Attribution(values, stderr, reference.base.copy(), outputs, "black box")


def is_enumerated(
    model: PredictiveModel,
    context: ReferenceContext,
    options: AttributionOptions,
    max_cost: float = MAX_TYPICAL_COST,
) -> bool:
    """Return whether `compute_black_box_attribution` would enumerate, within `max_cost`."""
    if options.exact is not None:
        return options.exact
    return is_affordable(_get_reference(model, context, options), options, max_cost)


def estimate_row_cost(
    model: PredictiveModel, context: ReferenceContext, options: AttributionOptions
) -> RowCost:
    """Return the cost of a typical row's Shapley values at the default budget.

    It runs the pilot if that is not cached yet, and makes no other predictions of its own.
    """
    reference = _get_reference(model, context, options)
    if is_enumerated(model, context, options):
        model_rows = estimate_typical_cost(reference)
    else:
        rows, sampler = take_typical_rows(reference), _get_sampler(reference, context)
        model_rows = get_default_budgets(rows, context, sampler, False, options.target_error).mean()
    return RowCost(model_rows, reference.predict.seconds_per_row)


def _get_sampler(reference: CodedReference, context: ReferenceContext) -> Sampler:
    key = CacheKey("black box sampler", (reference.predict.view,))
    return context.get_cached(key, lambda: Sampler(reference, context.create_rng("influence")))


def _get_reference(
    model: PredictiveModel, context: ReferenceContext, options: AttributionOptions
) -> CodedReference:
    scale = "score" if model.outputs.has_identity_link else options.scale
    key = CacheKey("black box reference", (scale,))
    return context.get_cached(key, lambda: _create_reference(model, context, scale))


def _create_reference(
    model: PredictiveModel, context: ReferenceContext, scale: Scale
) -> CodedReference:
    """Return the coded reference, after checking that a black box scores each row by itself."""
    predict = BatchedPredictor(model, context, scale)
    reference = CodedReference(context, predict)
    if model.backend == "black box":
        row_count = min(len(reference), MAX_RESCORED_ROWS)
        rows = reference.take_rows(np.linspace(0, len(reference) - 1, row_count).astype(np.intp))
        require_row_function(predict, rows.table, rows.outputs, model.name, reference.outputs)
    return reference


def _sample_values(
    rows: CodedRows,
    reference: CodedReference,
    context: ReferenceContext,
    options: AttributionOptions,
    shapley: Attribution | None,
) -> tuple[Floats, Floats]:
    """Return estimates and their standard errors (rows × slots × outputs)."""
    given = None if options.budget is None else split_budget(rows, reference, options)
    sampler = _get_sampler(reference, context)

    def run_sampler(interactions: bool) -> tuple[Floats, Floats]:
        if given:
            budgets = given[interactions]
        else:
            budgets = get_default_budgets(
                rows, context, sampler, interactions, options.target_error
            )
        surrogate = None if interactions else get_surrogate(context, sampler, options)
        return sampler.estimate_values(rows, budgets, interactions, surrogate)

    if shapley is None:
        values, variances = run_sampler(interactions=False)
    else:
        errors = np.zeros_like(shapley.values) if shapley.stderr is None else shapley.stderr
        values = np.moveaxis(shapley.values[..., reference.players], 0, 2)
        variances = np.moveaxis(errors[..., reference.players] ** 2, 0, 2)
    if options.interactions:
        # The matrix rows then sum to the same Shapley values that a call for those alone gives.
        matrix, matrix_variances = run_sampler(interactions=True)
        matrix[:, :: len(reference.players) + 1] += values
        matrix_variances[:, :: len(reference.players) + 1] += variances
        values, variances = matrix, matrix_variances
    return values, np.sqrt(variances, out=variances)


def _clear_rounding_noise(values: Floats, stderr: Floats | None, tolerances: Floats) -> None:
    """Set values within `tolerances` (rows × outputs) to 0, as an ignored feature's must be."""
    for output, tolerance in enumerate(tolerances.T[:, :, None]):
        is_noise = (values[..., output] <= tolerance) & (values[..., output] >= -tolerance)
        if stderr is not None:
            is_noise &= stderr[..., output] <= tolerance
            stderr[..., output][is_noise] = 0.0
        values[..., output][is_noise] = 0.0


def _expand_to_features(
    values: Floats, players: Ints, feature_count: int, interactions: bool
) -> Floats:
    """Return rows × slots × outputs as outputs × rows × features (× features), 0 if unused."""
    axis_count, shape = 2 if interactions else 1, (values.shape[2], len(values))
    values = np.moveaxis(values, 2, 0).reshape(*shape, *[len(players)] * axis_count)
    if len(players) == feature_count:
        return values
    expanded = np.zeros((*shape, *[feature_count] * axis_count))
    if interactions:
        expanded[..., players[:, None], players] = values
    else:
        expanded[..., players] = values
    return expanded
