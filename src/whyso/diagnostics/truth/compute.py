"""Whether an estimator, refitted on the user's features, recovers synthetic effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Bools, Ints
from whyso.data.table import Table
from whyso.diagnostics.synthetic_effects import fit_scale_factor
from whyso.diagnostics.truth.design import design_effects
from whyso.diagnostics.truth.result import TruthTest
from whyso.diagnostics.truth.targets import TargetGenerator
from whyso.evaluation.refitting import RefitError, clone_estimator, refit_model
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.methods.shapley.reference_values import explain_reference
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import AttributionOptions
from whyso.models.building import replace_model
from whyso.models.context import Context
from whyso.runtime.progress import Progress
from whyso.text.format import get_first_line

MIN_ROWS, MAX_ROWS = 100, 20_000
EXPLAINED_ROWS, REFERENCE_ROWS = 200, 500
DESIGN_ROWS = 100  # explained with the user's own model, for its features' ranks and directions


def run_truth_test(context: Context, repeats: int = 3, max_rows: int | None = None) -> TruthTest:
    """Return how well clones of the estimator recover known effects; see `Explainer.truth_test`.

    Each repeat draws targets from new effects, refits a clone, and compares its Shapley values on
    held-out rows with the true ones.
    """
    repeats = validate_integer("repeats", repeats, 1)
    max_rows = MAX_ROWS if max_rows is None else validate_integer("max_rows", max_rows, MIN_ROWS)
    clone_estimator(context.model.estimator, context.seed)  # raises early if it cannot be cloned
    context = _hold_offset_constant(context)
    row_indices, test_count = _split_rows(context, max_rows)
    table = context.reference.take(row_indices)
    test, train = slice(test_count), slice(test_count, None)
    reference = slice(test_count, test_count + REFERENCE_ROWS)
    rows, train_rows = table.take(test), table.take(train)
    weights = context.weights[row_indices[reference]]
    weights /= weights.sum()
    clone_context = context.replace_fields(
        reference=table.take(reference), weights=weights, target=None, holdout=None, output=None
    )

    shapley = explain_reference(context, DESIGN_ROWS)
    terms, designs = design_effects(context, row_indices, shapley, repeats)
    generator = TargetGenerator(context)
    true_values, estimates, is_exact = [], [], True
    with Progress("Planting and refitting", repeats) as progress:
        for repeat, effects in enumerate(designs):
            rng = context.create_rng(f"truth outcomes {repeat}")
            target = generator.draw_targets(effects.compute_scores(terms.take(train)), rng)
            values = _explain_clone(clone_context, refit_model(context, train_rows, target), rows)
            estimate = generator.project_outputs(values.values, values.outputs)
            truth = effects.compute_shapley_values(terms.take(test), terms.take(reference), weights)
            true_values.append(truth)
            estimates.append(fit_scale_factor(estimate, truth) * estimate)
            is_exact &= values.exact
            progress.advance(1)
    importance = shapley.importance.sum_outputs()
    return TruthTest(
        features=context.features.names,
        labels=context.features.labels,
        planted=np.array(true_values),
        found=np.array(estimates),
        shares=importance / (importance.sum() or 1.0),
        rows=len(train_rows),
        reference_rows=len(weights),
        exact=is_exact,
    )


def _hold_offset_constant(context: Context) -> Context:
    """Return the context with one offset in every row, since synthetic targets ignore it."""
    if not context.declaration.offset_columns:
        return context
    reference = context.reference
    for index in context.declaration.offset_columns:
        column = reference.get_column(index)
        median = np.quantile(column.values, 0.5, method="lower")
        constant = replace(column, values=np.full(len(reference), median))
        reference = reference.with_column(index, constant)
    return context.replace_fields(reference=reference)


def _split_rows(context: Context, max_rows: int) -> tuple[Ints, int]:
    """Return shuffled row indices, and the count of leading ones that are held out to explain."""
    order = context.create_rng("truth rows").permutation(np.flatnonzero(context.weights))
    test_count = min(EXPLAINED_ROWS, len(order) // 5)
    if len(order) < MIN_ROWS:
        raise RefitError(
            f"`data` has {len(order):,} rows, too few to refit on. Pass at least {MIN_ROWS}."
        )
    test, train = order[:test_count], order[test_count : test_count + max_rows]
    test = test[~_has_new_level(context, test, train)]
    return np.append(test, train), len(test)


def _has_new_level(context: Context, rows: Ints, train: Ints) -> Bools:
    """Return a mask of the `rows` with a level that `train` lacks, which an encoder may reject."""
    is_new = np.zeros(len(rows), bool)
    for index in context.model.input_columns:
        if (column := context.reference.get_column(index)).kind == "category":
            is_excluded = is_new | ~np.isin(column.values[rows], column.values[train])
            if is_excluded.mean() <= 0.5:  # otherwise it is free text, whose encoders accept it
                is_new = is_excluded
    return is_new


def _explain_clone(context: Context, clone: Any, rows: Table) -> ShapleyValues:
    try:
        return compute_shapley_values(replace_model(context, clone), rows, AttributionOptions())
    except ValueError as error:
        raise RefitError(
            f"A clone of the model could not explain rows that it was not fitted on: "
            f"{get_first_line(error).rstrip('.')}. If an encoder refused a rare value, give it "
            "handle_unknown='ignore'."
        ) from error
