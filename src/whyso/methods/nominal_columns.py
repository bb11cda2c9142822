"""Detection of integer columns that the model reads as unordered categories."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyso.data.arrays import Floats
from whyso.models.context import Context
from whyso.models.inputs import ModelInputs
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.models.representation import TreeEnsembleSpec
from whyso.stats.sampling import select_spaced_indices

SAMPLE_ROW_COUNT, SAMPLE_LEVEL_COUNT = 16, 16
_PREVIEW_ROW_COUNT = 256


def is_nominal(context: Context, column_index: int) -> bool:
    """Return True for a column of integers, such as region codes, that has no order in the model.

    Such a model treats all values outside the observed range alike, at both ends. So does one that
    bins a quantity, so it must also treat fractions that way, or have categorical splits there.
    """
    key = CacheKey("is nominal", (column_index,))
    return context.get_cached(key, lambda: _detect_nominal(context, column_index))


def _detect_nominal(context: Context, column_index: int) -> bool:
    column = context.reference.get_column(column_index)
    preview = column.values[:_PREVIEW_ROW_COUNT]
    if column.kind != "number" or np.modf(np.nan_to_num(preview))[0].any():
        return False
    levels = np.unique(column.values[np.isfinite(column.values)])
    if len(levels) < 3 or (levels % 1).any() or np.abs(levels).max() > 2**50:
        return False
    levels = levels[select_spaced_indices(len(levels), SAMPLE_LEVEL_COUNT)]
    width = levels[-1] - levels[0] + 2
    outside = np.array([levels[-1] + width, levels[-1] + 2 * width, min(levels[0], 0) - width])
    fractions = levels[:-1] + 0.5
    unknown_scores = _predict_at_values(context, column_index, outside)
    if unknown_scores is None:  # a range check accepts fractions, and an encoder does not
        return _predict_at_values(context, column_index, fractions) is None

    def is_unknown(scores: Floats | None) -> bool:
        tolerance = 1e-9 * np.abs(unknown_scores).max()
        return scores is None or np.allclose(scores, unknown_scores[:, :1], 0, tolerance)

    if not is_unknown(unknown_scores):
        return False
    if _has_categorical_splits(context, column_index):
        return True
    if (scores := _predict_at_values(context, column_index, levels)) is None:
        return False
    is_known = [not is_unknown(scores[:, [index]]) for index in range(len(levels))]
    # A single peak inside the range still has a low side and a high side.
    has_effect = sum(is_known) > 1 or is_known[0] or is_known[-1]
    return has_effect and is_unknown(_predict_at_values(context, column_index, fractions))


def _predict_at_values(context: Context, column_index: int, values: Floats) -> Floats | None:
    """Return scores (sample rows × `values` × outputs), or None if the model rejects a value."""
    reference = context.reference
    column = replace(reference.get_column(column_index), values=values)
    grid = reference.take(np.zeros(len(values), np.intp)).with_column(column_index, column)

    def prepare_sample() -> PerturbationPredictor:
        indices = select_spaced_indices(len(reference), SAMPLE_ROW_COUNT)
        return context.get_perturbation_predictor(reference.take(indices))

    rows = context.get_cached(CacheKey("rows for nominal test"), prepare_sample)
    try:
        with np.errstate(all="ignore"):
            grid_rows = context.get_perturbation_predictor(grid)
            batches = rows.iter_grid_predictions([column_index], grid_rows, "score")
            return np.concatenate([scores for _, scores in batches])
    except Exception:  # each library, and the user's code, raises its own type
        return None


def _has_categorical_splits(context: Context, column_index: int) -> bool:
    def find_columns() -> list[int]:
        predictor = context.model.predictor
        spec = predictor.adapter.convert() if context.model.backend == "trees" else None
        if not isinstance(spec, TreeEnsembleSpec) or spec.category_set is None:
            return []
        inputs = np.unique(spec.column[(spec.category_set >= 0) & (spec.left >= 0)])
        inputs = inputs if spec.inputs is None else spec.inputs[inputs]
        sample = context.reference.take(slice(_PREVIEW_ROW_COUNT))
        model_inputs = ModelInputs(predictor, context.features, sample)
        return list(model_inputs.get_source_columns(inputs[inputs >= 0]).tolist())

    key = CacheKey("columns with categorical splits")
    return column_index in context.get_cached(key, find_columns)
