"""The mean prediction as one column is scaled or shifted, or one level becomes more common."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Array, Bools, Floats, Ints
from whyso.data.special_values import CodeLabels, get_code_label, mask_codes
from whyso.data.table import Column, Table
from whyso.evaluation.predictions import Predictions, encode_as_outputs, get_target_classes
from whyso.methods.one_hot import find_one_hot
from whyso.methods.special_values import find_special_values
from whyso.methods.what_if.perturbations import (
    FACTORS,
    SHIFTS,
    ColumnPerturber,
    Substitution,
    find_level_rows,
    substitute_level,
    substitute_perturbation,
)
from whyso.methods.what_if.result import WhatIf
from whyso.models.context import Context
from whyso.models.outputs import OutputView, Scale
from whyso.models.predictive_model import MAX_CONCURRENT_TASKS
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import check_scale, find_column, get_column_label
from whyso.runtime.progress import Progress
from whyso.runtime.threads import map_ordered
from whyso.text.format import format_list, format_value, suggest_name

LEVEL_GROWTH_STEPS = np.arange(6) / 5
MAX_STEPS = 1000
CACHE_FLOATS = 2**17
MIN_BATCH_ROWS = 2048
MAX_BATCH_PREDICTIONS, MAX_BATCH_VALUES = 2**20, 2**24


def compute_what_if(
    context: Context,
    feature: Hashable,
    level: Hashable | None,
    steps: Sequence[float] | None,
    by: str,
    scale: Scale,
) -> WhatIf:
    """Return the mean prediction at each step. The options are those of `Explainer.what_if`."""
    validate_choice("by", by, ("auto", "scale", "quantile"))
    check_scale(scale)
    index = find_column(context, feature)
    column, step_array = context.reference.get_column(index), _validate_steps(steps)
    evaluator = _MeanEvaluator(context, scale)
    if level is None and column.kind != "category":
        means, fields = _perturb_column(evaluator, index, step_array, by)
    elif by == "auto":
        step_array = LEVEL_GROWTH_STEPS if step_array is None else step_array
        means, fields = _switch_level(evaluator, index, level, step_array)
    else:
        raise ValueError(
            f"`by` is {by!r}, but a level of {column.name!r} is switched, not moved. Drop `by`."
        )

    outputs, predictions = context.model.outputs, evaluator.predictor.predict(scale)
    base = context.weights @ predictions
    one_hot = None if fields["by"] == "scale" else find_one_hot(context, index)
    return WhatIf(
        dummy_count=0 if one_hot is None else len(one_hot.columns),
        feature=column.name,
        label=get_column_label(context, index),
        values=squeeze_output_axis(means[:, 0]),
        stderr=None,
        positive=squeeze_output_axis(means[:, 1]) if evaluator.classes else None,
        base=squeeze_output_axis(base),
        spread=squeeze_output_axis(np.sqrt(context.weights @ (predictions - base) ** 2)),
        display_names=outputs.display_names,
        is_probability=outputs.is_probability_on(scale),
        **get_unit_fields(context, scale),
        **fields,
    )


class _MeanEvaluator:
    """Reference means (statistics × outputs): the prediction, and a classifier's positive rate."""

    def __init__(self, context: Context, scale: Scale) -> None:
        self.context, self._scale = context, scale
        self.predictor = context.get_perturbation_predictor(context.reference)
        self.classes = get_target_classes(context)
        self._original: Predictions | None = None
        if self.classes:
            self._original = Predictions.from_predictor(context, self.predictor, self.classes)
        self._statistics = self._stack_statistics(self.predictor.predict(scale), self._original)
        self.base: Floats = np.einsum("r,frk->fk", context.weights, self._statistics)

    def compute_change(self, substitution: Substitution) -> Floats:
        """Return the change in the means that `substitution` causes."""
        columns, rows, weights, table, indices = substitution
        if not len(rows):
            return np.zeros_like(self.base)
        replacements = self.context.get_perturbation_predictor(table)
        keep_mask = table.create_keep_mask(columns)
        predict = partial(self.predictor.predict_masked, rows, replacements, indices, keep_mask)
        statistics = self._compute_statistics(predict, rows, table, indices, keep_mask)
        return np.asarray(np.einsum("r,frk->fk", weights, statistics - self._statistics[:, rows]))

    def compute_step_changes(
        self, column_index: int, rows: Ints, weights: Floats, table: Table, indices: Ints
    ) -> Floats:
        """Return the change in the means at each step (steps × statistics × outputs).

        At step s, `weights[s, i]` of row `rows[i]` gets its value from `table`'s `indices[s, i]`.
        """
        replacements = self.context.get_perturbation_predictor(table)

        def predict(view: OutputView) -> Floats:
            steps = self.predictor.predict_steps([column_index], rows, replacements, indices, view)
            return steps.reshape(indices.size, -1)

        keep_mask, all_rows = table.create_keep_mask([column_index]), np.tile(rows, len(indices))
        statistics = self._compute_statistics(predict, all_rows, table, indices.ravel(), keep_mask)
        changes = statistics.reshape(len(statistics), *indices.shape, -1)
        changes -= self._statistics[:, np.newaxis, rows]
        return np.asarray(np.einsum("sr,fsrk->sfk", weights, changes))

    def _compute_statistics(
        self,
        predict: Callable[[OutputView], Floats],
        rows: Ints,
        table: Table,
        indices: Ints,
        keep_mask: Bools,
    ) -> Floats:
        """Return `_stack_statistics` of the combined rows that `predict` predicts."""
        if self._original is None:
            return self._stack_statistics(predict(self._scale), None)
        responses = predict("all")
        changed = self._original.with_masked_rows(responses, rows, table, indices, keep_mask)
        if self._scale != "response":
            return self._stack_statistics(predict(self._scale), changed)
        response_indices = self.context.model.outputs.response_indices
        return self._stack_statistics(responses[:, response_indices], changed)

    def _stack_statistics(self, values: Floats, predictions: Predictions | None) -> Floats:
        """Return `values`, and a classifier's 0/1 decisions (statistics × rows × outputs)."""
        if predictions is None:
            return values[np.newaxis]
        decisions = encode_as_outputs(self.context, predictions.class_indices, self.classes)
        return np.array([values, decisions])


def _perturb_column(
    evaluator: _MeanEvaluator, column_index: int, steps: Floats | None, by: str
) -> tuple[Floats, dict[str, Any]]:
    """Return the means at each scaling or shifting step, and the `WhatIf` fields of the steps."""
    context = evaluator.context
    perturber = ColumnPerturber(context, column_index)
    name, by = perturber.column.name, _infer_mode(perturber, steps) if by == "auto" else by
    if by == "scale" and perturber.column.kind == "date":
        raise ValueError(f'Column {name!r} holds dates, which cannot be scaled. Use by="quantile".')
    if steps is None:
        steps = (FACTORS if by == "scale" else SHIFTS).copy()
    if by == "quantile" and np.abs(steps).max() > 1:
        raise ValueError(
            f"`steps` shift {name!r} by quantile, so they must lie from −1 to 1, with 0 for no "
            "change."
        )

    evaluate_steps = _scale_column if by == "scale" else _shift_column
    changes, outside, switched = evaluate_steps(evaluator, perturber, column_index, steps)
    fields = {"by": by, "steps": steps, "outside": outside, "switched": switched}
    return evaluator.base + changes, fields | {"special_share": perturber.special_fraction}


class _StepEffects(NamedTuple):
    changes: Floats  # in the means (steps × statistics × outputs)
    outside: Floats  # for each step, as in `WhatIf`
    switched: Floats


def _scale_column(
    evaluator: _MeanEvaluator, perturber: ColumnPerturber, column_index: int, factors: Floats
) -> _StepEffects:
    """Return the effects of all `factors`, which are evaluated together on each batch of rows."""
    context, order = evaluator.context, np.argsort(factors)
    order = order[factors[order] != 1]
    batches = (
        perturber.split_scalable_rows(_choose_batch_rows(context, len(order))) if len(order) else []
    )

    def evaluate_batch(batch: slice) -> _StepEffects:
        rows, indices, values, is_changed, is_outside = perturber.scale_rows(batch, factors[order])
        table = perturber.create_replacement_rows(values.ravel())
        table_rows = indices + values.shape[1] * np.arange(len(values))[:, np.newaxis]
        weights = context.weights[rows] * is_changed.take(indices, axis=1)
        changes = evaluator.compute_step_changes(column_index, rows, weights, table, table_rows)
        outside = np.einsum("sr,sr->s", weights, is_outside.take(indices, axis=1))
        return _StepEffects(changes, outside, weights.sum(axis=1))

    shape = len(factors), *evaluator.base.shape
    totals = _StepEffects(np.zeros(shape), *np.zeros((2, len(factors))))
    # `evaluator` has filled the caches, so the first batch need not run alone.
    max_concurrent = MAX_CONCURRENT_TASKS if context.model.is_cheap_to_call else 1
    with Progress("Trying each step", len(batches)) as progress:
        for effects in map_ordered(evaluate_batch, batches, context.threads, max_concurrent):
            for total, part in zip(totals, effects, strict=True):
                total[order] += part
            progress.advance(1)
    return totals


def _choose_batch_rows(context: Context, step_count: int) -> int:
    """Return a row count whose predictions at all steps fit in the CPU cache, within limits."""
    ideal_rows = CACHE_FLOATS // (step_count * context.model.outputs.response_count)
    # A dense matrix stores every column of each replacement row.
    width = 1 if context.reference.is_sparse else len(context.reference.names)
    max_predictions = min(MAX_BATCH_PREDICTIONS, MAX_BATCH_VALUES // width)
    return min(max(ideal_rows, MIN_BATCH_ROWS), max_predictions // step_count)


def _shift_column(
    evaluator: _MeanEvaluator, perturber: ColumnPerturber, column_index: int, shifts: Floats
) -> _StepEffects:
    """Return the effects of `shifts`, one at a time, since each divides tied rows differently."""
    context, changes = evaluator.context, np.zeros((len(shifts), *evaluator.base.shape))
    switched = np.zeros(len(shifts))

    def evaluate_step(k: int) -> None:
        perturbation = perturber.shift_ranks(shifts[k])
        switched[k] = perturbation.weights.sum()
        if len(perturbation.row_indices):
            changes[k] = evaluator.compute_change(
                substitute_perturbation(context, column_index, perturber, perturbation, "quantile")
            )

    with Progress("Trying each step", len(shifts)) as progress:
        for _ in context.map_parallel(evaluate_step, range(len(shifts))):
            progress.advance(1)
    return _StepEffects(changes, np.zeros(len(shifts)), switched)  # all values are observed ones


def _infer_mode(perturber: ColumnPerturber, steps: Floats | None) -> str:
    """Return "scale" or "quantile": from `steps` if only one fits them, else from the column."""
    default = perturber.choose_mode()
    if steps is None or perturber.column.kind != "number":
        return default
    if steps.min() < 0 and np.abs(steps).max() <= 1:
        return "quantile"
    if steps.min() >= 0 and (steps.max() >= 1 or default == "scale"):
        return "scale"
    raise ValueError(
        f"It is unclear whether `steps` multiply {perturber.column.name!r} or shift it. Pass "
        'by="scale" for factors, or by="quantile" for shifts in rank from −1 to 1.'
    )


def _switch_level(
    evaluator: _MeanEvaluator, column_index: int, level: Hashable | None, steps: Floats
) -> tuple[Floats, dict[str, Any]]:
    """Return the means as more rows get `level`, and the `WhatIf` fields of the steps.

    Each other row is equally likely to switch, so the expected mean is linear in their number.
    """
    if steps.min() < 0:
        raise ValueError(
            "`steps` give how many more rows get the level, such as 0.2 for 20% more. "
            "They cannot be negative."
        )
    context, weights = evaluator.context, evaluator.context.weights
    column = context.reference.get_column(column_index)
    codes = find_special_values(context, column_index)
    level_row = _find_level_row(column, level, weights, codes)
    has_level = column.values == column.values[level_row]
    can_switch = ~has_level & ~mask_codes(column, codes).missing_mask
    level_weight, available = weights[has_level].sum(), weights[can_switch].sum()
    switched = np.minimum(steps * level_weight, available)
    substitution = substitute_level(context, column_index, np.flatnonzero(can_switch), level_row)
    change = evaluator.compute_change(substitution)
    means = evaluator.base + np.multiply.outer(switched / (available or 1.0), change)
    fields = {"by": "level", "steps": steps, "outside": np.zeros(len(steps)), "switched": switched}
    fields |= {"level": column.get_value(level_row), "level_share": float(level_weight)}
    return means, fields


def _find_level_row(
    column: Column, level: Hashable | None, weights: Floats, codes: CodeLabels
) -> int:
    """Return the index of a row that has `level`. Of two levels, the default is the second."""
    rows_by_level = find_level_rows(column, weights)
    levels, rows = list(rows_by_level), list(rows_by_level.values())
    if level is None:
        if len(levels) == 2:
            return rows[1]
        raise ValueError(
            f"Column {column.name!r} holds categories, so `level` must name the one to make more "
            f"common. Choose from {format_list(levels, 20)}."
        )
    texts: list[Any] = [format_value(value) for value in levels]
    labels: list[Any] = [get_code_label(value, codes) for value in levels]
    for candidates in (levels, texts, labels):
        if isinstance(level, Hashable) and level in candidates:
            return rows[candidates.index(level)]
    raise ValueError(f"No row has {column.name!r} = {level!r}. {suggest_name(level, levels)}")


def _validate_steps(steps: Sequence[float] | None) -> Floats | None:
    if steps is None:
        return None
    array: Array = np.array(steps[: MAX_STEPS + 1] if isinstance(steps, range) else steps)
    is_list = array.ndim == 1 and 0 < len(array) <= MAX_STEPS and array.dtype.kind in "iuf"
    if not (is_list and np.isfinite(array).all()):
        raise ValueError(
            f"`steps` must be a list of 1 to {MAX_STEPS:,} finite numbers, such as [0.5, 1, 1.5]."
        )
    return array.astype(float)
