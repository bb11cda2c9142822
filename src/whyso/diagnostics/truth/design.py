"""Designing synthetic effects for the user's features."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Column
from whyso.diagnostics.synthetic_effects import SyntheticEffects, TermMatrix, create_zero_effects
from whyso.evaluation.refitting import RefitError
from whyso.evaluation.refitting.training import list_dropped_columns
from whyso.methods.shapley.reference_values import ReferenceShapleyValues
from whyso.models.context import Context
from whyso.stats.ranking import rank_descending

MAX_FEATURES = 15
MAX_GROUP_COLUMNS = 10
MAX_LEVELS = 12
MAX_Z_SCORE = 4.0  # standard deviations, so that no effect depends on a few outliers
COEFFICIENT_RANGE = 0.7, 1.3
SCORE_STD = 2.0  # of the synthetic score, in log-odds
INTERACTION_FRACTION = 0.15  # the one product's standard deviation, relative to a main effect's
MAX_FOLDS = 3


def design_effects(
    context: Context, rows: Ints, shapley: ReferenceShapleyValues, repeats: int
) -> tuple[TermMatrix, list[SyntheticEffects]]:
    """Return one term for each tested feature on `rows`, and the effects for each repeat.

    The features are split into folds, and each repeat gives one fold no effect. Correlated features
    go to different folds, which shows whether one is credited with the other's effect. `shapley`
    explains the user's model, and supplies the features' ranking and directions.
    """
    rng = context.create_rng("truth effects")
    terms: dict[int, Floats] = {}
    for feature in shapley.importance.rank_features():
        if (term := _create_term(context, feature, rows, shapley)).any():
            terms[int(feature)] = term
        if len(terms) == MAX_FEATURES:
            break
    if not terms:
        raise RefitError("No column that the model takes varies in `data`. Pass rows that differ.")
    matrix = np.column_stack(list(terms.values()))
    zero_effects = create_zero_effects(len(context.features), np.array(list(terms)))
    fold_count = min(MAX_FOLDS, repeats, len(terms))
    folds = _assign_folds(matrix, fold_count)
    designs = []
    for repeat in range(repeats):
        is_active = (folds != repeat % fold_count) | (fold_count == 1)
        main = rng.uniform(*COEFFICIENT_RANGE, len(terms)) * is_active
        main *= SCORE_STD / ((matrix @ main).std() or 1.0)
        pairs = np.zeros(zero_effects.pair_effects.shape)
        if is_active.sum() > 1:
            first, second = rng.choice(np.flatnonzero(is_active), 2, replace=False)
            product_std = max((matrix[:, first] * matrix[:, second]).std(), 1.0)
            pairs[first, second] = INTERACTION_FRACTION * main[[first, second]].min() / product_std
        designs.append(replace(zero_effects, main_effects=main, pair_effects=pairs + pairs.T))
    return TermMatrix(matrix, matrix), designs


def _create_term(
    context: Context, feature: int, rows: Ints, shapley: ReferenceShapleyValues
) -> Floats:
    """Return the feature's standardised term on `rows`; all 0 if the feature is constant.

    Each column keeps its direction in the user's model, which may have monotone constraints.
    """
    rng = context.create_rng(f"truth shape {feature}")
    contributions = shapley.values.values[:, feature].reshape(len(shapley.row_indices), -1)[:, -1]
    if context.output is not None and context.model.outputs.projection.max() <= 0:
        contributions = -contributions  # the explained class is the first, which the score opposes
    columns = np.intersect1d(context.features.get_columns(feature), context.model.input_columns)
    columns = np.setdiff1d(columns, list_dropped_columns(context))  # no clone can use those
    total = np.zeros(len(rows))
    for index in columns[:MAX_GROUP_COLUMNS]:
        values = _encode_column(context.reference.get_column(index), rng)
        explained = values[shapley.row_indices]
        direction = -1 if (explained - explained.mean()) @ contributions < 0 else 1
        total += direction * rng.uniform(*COEFFICIENT_RANGE) * _standardize(values[rows])
    return _standardize(total)


def _encode_column(column: Column, rng: np.random.Generator) -> Floats:
    """Return standardised numbers, or a random effect per frequent level; 0 for other values."""
    if column.kind == "category":
        counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]
        frequent = rank_descending(counts)[: min(MAX_LEVELS, np.count_nonzero(counts))]
        effects = np.zeros(len(counts) + 1)
        effects[frequent] = rng.permutation(np.linspace(-1, 1, len(frequent)))
        return np.asarray(effects[column.values])
    is_finite = np.isfinite(column.values)
    values = np.zeros(len(is_finite))
    if is_finite.any():
        values[is_finite] = _standardize(column.values[is_finite].astype(float))
    return values.clip(-MAX_Z_SCORE, MAX_Z_SCORE)


def _standardize(values: Floats) -> Floats:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))


def _assign_folds(matrix: Floats, count: int) -> Ints:
    """Return each term's fold: the one whose members are least correlated with it."""
    correlation = np.abs(matrix.T @ matrix) / len(matrix)
    folds = np.full(matrix.shape[1], -1)
    for index in range(len(folds)):
        # The small constant balances the fold sizes for uncorrelated terms.
        similarity = [(correlation[index, folds == k] ** 2 + 0.05).sum() for k in range(count)]
        folds[index] = np.argmin(similarity)
    return folds
