"""Shapley values of the reference, or of a sample of it if the model is too expensive."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.methods.shapley.compute import (
    choose_max_rows,
    compute_shapley_values,
    create_sample_options,
)
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.models.reference_sample import subsample_reference
from whyso.results.importance import Importance


@dataclass(frozen=True, eq=False)
class ReferenceShapleyValues:
    """The explanation of the reference that audits, reports and studies share."""

    row_indices: Ints  # the explained rows' indices in the reference
    values: ShapleyValues  # on the score scale, with the rows' weights
    importance: Importance  # its error includes the sampling of rows
    responses: Floats  # explained rows × outputs
    mean_response: Floats  # over the whole reference, for each output
    max_rows: int  # the limit on explained rows
    is_sampled: bool  # whether the reference exceeded that limit, and was sampled

    def find_top_features(self, top: int) -> list[int]:
        """Return the indices of the `top` features, without any that never contributes."""
        totals, order = self.importance.sum_outputs(), self.importance.rank_features()
        return [int(j) for j in order[:top] if totals[j] > 1e-9 * totals.max()]


def plan_reference_values(
    context: Context, max_rows: int | None
) -> tuple[int, bool, AttributionOptions]:
    """Return the limit on explained rows, whether the reference exceeds it, and the options."""
    max_rows = choose_max_rows(context, max_rows)
    is_sampled = bool(np.count_nonzero(context.weights) > max_rows)
    options = create_sample_options(context) if is_sampled else AttributionOptions()
    return max_rows, is_sampled, options


def compute_reference_values(
    context: Context, max_rows: int, options: AttributionOptions
) -> tuple[Ints, ShapleyValues]:
    """Return the indices of up to `max_rows` reference rows, and their weighted Shapley values."""
    indices, weights = subsample_reference(context, max_rows, "report rows")
    is_reference = len(indices) == len(context.reference)
    rows = context.reference if is_reference else context.reference.take(indices)
    values = compute_shapley_values(context, rows, options, is_reference=is_reference)
    return indices, replace(values, weights=weights)


def explain_reference(
    context: Context, max_rows: int | None, budget: int | None = None
) -> ReferenceShapleyValues:
    """Return the Shapley values of the weighted reference rows, or of `max_rows` draws by weight.

    The default `max_rows` follows the model's cost. `budget` is as in `Explainer.shap`.
    """
    max_rows, is_sampled, options = plan_reference_values(context, max_rows)
    indices, values = compute_reference_values(context, max_rows, replace(options, budget=budget))
    weights = values.shares

    importance = values.importance()
    if is_sampled:
        squares = np.einsum("i,i...,i...->...", weights, values.values, values.values)
        variance = np.maximum(squares - importance.values**2, 0.0) / (max_rows - 1)
        if importance.stderr is not None:
            variance += importance.stderr**2
        importance = replace(importance, stderr=np.sqrt(variance))
    responses = context.get_perturbation_predictor(context.reference).predict("response")
    mean = context.weights @ responses
    return ReferenceShapleyValues(
        indices, values, importance, responses[indices], mean, max_rows, is_sampled
    )
