"""The Shapley values of the challenger's score minus the champion's.

Shapley values are linear in the game. With one reference, one set of features and one scale, the
values of the difference are therefore the difference of the two models' values.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats, Ints
from whyso.methods.shapley.values import ShapleyValues
from whyso.methods.special_values import get_detector
from whyso.models import links
from whyso.models.outputs import Scale
from whyso.results.output_axis import squeeze_output_axis
from whyso.stats.averaging import compute_mean_absolute
from whyso.stats.ranking import rank_descending
from whyso.validation.model_comparison.explanations import Explanation
from whyso.validation.model_comparison.features import merge_features
from whyso.validation.model_comparison.outputs import SharedOutputs
from whyso.validation.model_comparison.pairing import ContextPair

_ROUNDING_RTOL = 1e-9  # of the scores' magnitude


def compute_score_difference(
    contexts: ContextPair,
    explanations: tuple[Explanation, Explanation],
    row_indices: Ints,
    weights: Floats,
    outputs: SharedOutputs,
    scale: Scale,
) -> tuple[ShapleyValues, Floats]:
    """Return the values of the rows at `row_indices` of the reference that `contexts` share.

    Also returns the sum of the two models' scores (rows × outputs).
    """
    shared = merge_features(contexts)
    shape = len(outputs.champion), len(row_indices), len(shared.groups)
    values, variance, scores, bases = np.zeros(shape), None, [], []
    sides = zip((-1, 1), shared.contexts, explanations, shared.indices, outputs, strict=True)
    for sign, context, explanation, indices, output_indices in sides:
        attribution = explanation.get_attribution(context, context.reference, row_indices, scale)
        # Indexing with a slice makes no copy.
        features = slice(len(indices)) if (indices == np.arange(len(indices))).all() else indices
        for output, source in enumerate(output_indices):
            values[output][:, features] += sign * attribution.values[source]
        if attribution.stderr is not None:
            variance = np.zeros(shape) if variance is None else variance
            variance[..., features] += attribution.stderr[output_indices] ** 2
        scores.append(attribution.prediction[:, output_indices])
        bases.append(attribution.base[output_indices])

    # A function has no class names, so the units are those of a classifier if there is one.
    side = int(contexts[0].model.classes is None and contexts[1].model.classes is not None)
    described, output_indices = contexts[side].model.outputs, outputs[side]
    units = [described.format_units(scale)[k] for k in output_indices]
    unit = units[0] if len(units) == 1 else described.format_unit(scale)
    is_whole = len(row_indices) == len(shared.rows)
    routes = {context.model.backend for context in contexts}
    result = ShapleyValues(
        values=squeeze_output_axis(np.moveaxis(values, 0, -1)),
        stderr=None if variance is None else squeeze_output_axis(np.moveaxis(variance**0.5, 0, -1)),
        base=squeeze_output_axis(bases[1] - bases[0]),
        prediction=squeeze_output_axis(scores[1] - scores[0]),
        base_probability=None,
        probability=None,
        scale=scale,
        method="interventional",
        route=routes.pop() if len(routes) == 1 else "composite",
        unit=f"change in {unit}",
        units=tuple(f"change in {unit}" for unit in units),
        outputs=tuple(described.names[k] for k in output_indices) if len(units) > 1 else None,
        note=None,
        feature_groups=shared.groups,
        rows=shared.rows if is_whole else shared.rows.take(row_indices),
        weights=weights,
        special_values=_find_special_values(explanations, shared.rows.names),
    )
    return result, scores[0] + scores[1]


def _find_special_values(
    explanations: tuple[Explanation, Explanation], names: tuple[object, ...]
) -> dict[int, dict[float, str]]:
    """Return the codes of each of the columns `names` that has some; the champion's come first."""
    index_by_name = {name: index for index, name in enumerate(names)}
    special_values = {}
    for context in (explanation.context for explanation in explanations):
        for column_index, name in enumerate(context.reference.names):
            index = index_by_name.pop(name, None)
            if index is not None and (codes := get_detector(context)[column_index]):
                special_values[index] = dict(codes)
    return special_values


def tabulate_causes(
    contexts: ContextPair, difference: ShapleyValues, score_magnitude: float
) -> tuple[pd.DataFrame, Floats]:
    """Return each feature's part in the difference, largest first, and the values that it averages.

    Adding one number to all softmax scores changes no probability, so their mean is removed.
    """
    values = difference.expand_outputs(difference.values)
    is_softmax = contexts[0].model.outputs.link is links.SOFTMAX and difference.scale == "score"
    if is_softmax and values.shape[-1] > 1:
        values = values - values.mean(axis=-1, keepdims=True)
    magnitudes = compute_mean_absolute(values, difference.shares)
    magnitudes[magnitudes <= _ROUNDING_RTOL * score_magnitude] = 0.0
    totals = magnitudes.sum(axis=0)
    if not contexts[0].model.outputs.is_probability:  # separate targets have no common unit
        shares = (magnitudes / np.where(totals > 0, totals, 1)).sum(axis=1)
    else:
        shares = magnitudes.sum(axis=1)
    causes = pd.DataFrame(
        {
            "label": difference.feature_groups.labels,
            "mean_absolute": magnitudes.mean(axis=1),
            "share": shares / (shares.sum() or 1.0),
        },
        pd.Index(difference.features, name="feature", tupleize_cols=False),
    )
    return causes, values


def average_swapped_rows(
    values: Floats, weights: Floats, declined: tuple[Bools, Bools]
) -> dict[str, Floats]:
    """Return the mean of `values` (rows × features) in the rows that only one model declines."""
    masks = {
        "newly_declined": declined[1] & ~declined[0],
        "newly_approved": declined[0] & ~declined[1],
    }
    return {
        name: np.average(values[mask], 0, weights[mask])
        if mask.any()
        else np.full(values.shape[1], np.nan)
        for name, mask in masks.items()
    }


def sort_causes(causes: pd.DataFrame) -> pd.DataFrame:
    return causes.iloc[rank_descending(causes["share"].to_numpy())]
