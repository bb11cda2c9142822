"""Shapley values and interaction values: option validation, and conversion to results."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arguments import validate_choice, validate_integer
from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.methods.shapley.interactions import Interactions
from whyso.methods.shapley.values import ShapleyValues
from whyso.methods.special_values import get_detector
from whyso.models.attribution import Attribution, AttributionOptions
from whyso.models.context import Context
from whyso.models.predictive_model import compute_batch_size
from whyso.models.reference_context import CacheKey
from whyso.models.sampling import TARGET_ERROR
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import check_scale

MAX_INTERACTION_BYTES = 8 * 2**30
# By backend, and by whether the Shapley values are exact.
DEFAULT_MAX_ROWS = {
    ("linear", True): 50_000,
    ("linear", False): 50_000,
    ("additive", True): 50_000,
    ("additive", False): 10_000,
    ("trees", True): 50_000,
    ("trees", False): 1_000,
    ("composite", True): 50_000,
    ("composite", False): 1_000,
    ("black box", True): 200,
    ("black box", False): 200,
}
MAX_VALUE_COUNT = 20_000_000
SAMPLE_TARGET_ERROR = 0.08


def compute_shapley_values(
    context: Context, rows: Table, options: AttributionOptions, *, is_reference: bool = False
) -> ShapleyValues:
    """Return the Shapley values of `rows`.

    `is_reference` states that `rows` are the context's reference. The result then has the
    reference's weights, and shares its table instead of copying it.
    """
    _validate_options(options)
    return ShapleyValues(**_compute_fields(context, rows, options, is_reference))


def compute_interactions(
    context: Context, rows: Table, options: AttributionOptions, *, is_reference: bool = False
) -> Interactions:
    """Return the Shapley interaction values of `rows`. The arguments are as for Shapley values."""
    _validate_options(options)
    byte_count = 8 * len(rows) * len(context.features) ** 2 * len(context.model.outputs)
    if byte_count > MAX_INTERACTION_BYTES:
        raise ValueError(
            f"Interactions of {len(context.features):,} features for {len(rows):,} rows need "
            f"{byte_count / 2**30:,.0f} GB, and the limit is {MAX_INTERACTION_BYTES // 2**30} GB. "
            "Pass fewer `rows`, or merge features with `groups`."
        )
    return Interactions(**_compute_fields(context, rows, options, is_reference))


def choose_max_rows(context: Context, max_rows: int | None) -> int:
    """Return `max_rows` if given, and otherwise a default that follows the cost of one row."""
    if max_rows is not None:
        return validate_integer("max_rows", max_rows, 2)
    # One row shows the backend and the exactness, which never depend on the batch.
    row = context.reference.take(slice(1))
    first = context.model.compute_attribution(row, context, create_sample_options(context))
    memory_limit = max(MAX_VALUE_COUNT // first.values.size, 50)
    return min(DEFAULT_MAX_ROWS[first.backend, first.stderr is None], memory_limit)


def create_sample_options(context: Context) -> AttributionOptions:
    """Return the options for a sample of rows whose values are averaged.

    The choice of a black box's few rows causes more error in a mean than their values' noise does.
    """
    is_black_box = context.model.backend == "black box"
    return AttributionOptions(target_error=SAMPLE_TARGET_ERROR if is_black_box else TARGET_ERROR)


def get_row_fields(context: Context, rows: Table, is_reference: bool) -> dict[str, Any]:
    """Return the fields of a `RowValues` that describe its rows and features."""
    return {
        "feature_groups": context.features,
        "rows": rows if is_reference else rows.copy_unless_large(),
        "weights": context.weights if is_reference else None,
        "special_values": get_detector(context),
    }


def _validate_options(options: AttributionOptions) -> None:
    check_scale(options.scale)
    validate_choice("method", options.method, ("interventional", "path"))
    if options.exact not in (None, True, False):
        raise ValueError(f"`exact` is {options.exact!r}. Choose True, False or None.")
    if options.budget is not None:
        validate_integer("budget", options.budget, 1)
        if options.exact:
            raise ValueError("`budget` limits sampling, and exact=True forbids it. Drop one.")


def _compute_fields(
    context: Context, rows: Table, options: AttributionOptions, is_reference: bool
) -> dict[str, Any]:
    """Return the fields of a `ShapleyResult`."""
    attribution = context.model.compute_attribution(rows, context, options)
    base_probability, probability = _compute_probabilities(context, rows, options, attribution)
    stderr = attribution.stderr
    return {
        "values": squeeze_output_axis(np.moveaxis(attribution.values, 0, -1)),
        "stderr": None if stderr is None else squeeze_output_axis(np.moveaxis(stderr, 0, -1)),
        "base": squeeze_output_axis(attribution.base),
        "prediction": squeeze_output_axis(attribution.prediction),
        "base_probability": squeeze_output_axis(base_probability),
        "probability": squeeze_output_axis(probability),
        "scale": options.scale,
        "method": options.method,
        "route": context.model.backend,
        **get_unit_fields(context, options.scale),
        **get_row_fields(context, rows, is_reference),
    }


def _compute_probabilities(
    context: Context, rows: Table, options: AttributionOptions, attribution: Attribution
) -> tuple[Floats | None, Floats | None]:
    """Return a classifier's base and predictions as probabilities; None where that is unknown."""
    model, outputs = context.model, context.model.outputs
    if not outputs.is_probability:
        return None, None
    if outputs.is_probability_on(options.scale):
        return attribution.base, attribution.prediction
    if outputs.link.inverse_link is None:
        return None, model.predict(rows, "response")
    if outputs.is_response_recoverable:
        scores = np.vstack([attribution.base, attribution.prediction])
        probabilities = outputs.compute_responses(scores)
        return probabilities[0], probabilities[1:]

    def compute_mean_score() -> Floats:
        batches = context.reference.iter_batches(compute_batch_size(context.reference))
        sums = [context.weights[indices] @ model.predict_raw(batch) for indices, batch in batches]
        return np.sum(sums, axis=0)

    # The probability of one class among several depends on the other classes' scores too.
    base = context.get_cached(CacheKey("mean raw score"), compute_mean_score)[np.newaxis].copy()
    base[:, outputs.response_indices] = attribution.base
    base_probability = outputs.link.inverse_link(base)[0, outputs.response_indices]
    return base_probability, model.predict(rows, "response")
