"""What a holdout reveals: rows that the model has seen in training, and overfitting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from whyso.data.arrays import Array, Bools, Ints
from whyso.data.identifiers.entities import find_entities
from whyso.data.table import Table
from whyso.evaluation import performance
from whyso.evaluation.calibration import get_data_context
from whyso.evaluation.entities import get_identifier_detector
from whyso.evaluation.estimates import MIN_ROWS
from whyso.evaluation.metrics.outcomes import create_evaluation_set, select_known_outcomes
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.association import bin_column
from whyso.stats.hashing import hash_rows
from whyso.stats.sampling import select_spaced_indices

MAX_HASHED_COLUMNS = 500
MAX_COARSE_FRACTION = 0.05  # distinct rows, as a fraction of all rows
MIN_CONFLICT_FRACTION = 0.05  # of the sets of equal rows, whose targets differ
MAX_EXCESS_REPEATS = 0.05  # the holdout's fraction of repeats, minus that within `data`
MIN_SURROGATE_CORRELATION = 0.2  # between the surrogate's predictions and the model's
MIN_ENTITY_CORRELATION = 0.35  # the same across entities; higher, since they are fewer
MIN_SHARED_FRACTION = 0.1  # of the holdout, whose entities are in `data` too
ENTITY_FOLDS = 4
SURROGATE_ROWS, SURROGATE_COLUMNS, SURROGATE_TREES = 2_000, 500, 20
NEAR_PERFECT_SKILL = 0.8  # from 0 at chance to 1; from here the surrogate must find a signal


@dataclass(frozen=True, eq=False)
class HoldoutReview:
    """The holdout rows that are fit for evaluation, and any caveat about them.

    Attributes:
        context: Its holdout lacks the rows with no outcome, and those that repeat `data` if enough
            others remain.
        caveat: Why the model may have seen the evaluated rows; None if nothing suggests that.
        repeated_count: How many rows were left out as repeats.
        repeated_fraction: Of the rows with an outcome, whether or not they were left out.
        shared_fraction: Of the evaluated rows, whose entity, such as a customer, is in `data` too.
        row_indices: Of the evaluated rows in the whole holdout; None if none was left out.
        unknown_count: How many rows were left out for lack of an outcome.
    """

    context: Context
    caveat: Literal["no holdout", "repeated", "unlearnable", "entities"] | None
    repeated_count: int = 0
    repeated_fraction: float = 0.0
    shared_fraction: float = 0.0
    row_indices: Ints | None = None
    unknown_count: int = 0


def review_holdout(context: Context) -> HoldoutReview:
    """Return the cached review. Raises ValueError if the holdout's outcomes are unusable."""
    if context.holdout is None:
        return HoldoutReview(context, "no holdout")

    def review_known_rows() -> HoldoutReview:
        known, indices, unknown_count = select_known_outcomes(context)
        review = _review_holdout(known)
        if indices is None:
            return review
        indices = indices if review.row_indices is None else indices[review.row_indices]
        return replace(review, row_indices=indices, unknown_count=unknown_count)

    return context.get_cached(CacheKey("holdout review"), review_known_rows)


def _review_holdout(context: Context) -> HoldoutReview:
    assert context.holdout is not None
    is_repeated = find_repeated_rows(context.get_deployed())
    repeated_count, fraction = int(is_repeated.sum()), _weigh_rows(context, is_repeated)
    entity_ids, is_shared = _match_entities(context)
    entity_ids, is_shared = entity_ids[~is_repeated], is_shared[~is_repeated]
    new_rows = np.flatnonzero(~is_repeated) if repeated_count else None
    if new_rows is not None:
        target = context.holdout.target[~is_repeated & (context.holdout.weights > 0)]
        if len(target) < MIN_ROWS or target.nunique().min() < 2:
            return HoldoutReview(context, "repeated", 0, fraction)
        context = context.replace_fields(holdout=context.holdout.take(new_rows))
    estimate = performance.measure_performance(context).primary_estimate
    skill = (estimate.value - estimate.metric.chance_level) / (1 - estimate.metric.chance_level)
    review = HoldoutReview(
        context, None, repeated_count, fraction, _weigh_rows(context, is_shared), new_rows
    )
    if skill >= NEAR_PERFECT_SKILL and not is_learnable(context.get_deployed()):
        return replace(review, caveat="unlearnable")
    is_testable = review.shared_fraction >= MIN_SHARED_FRACTION and estimate.verdict == "useful"
    if is_testable and not is_learnable(context.get_deployed(), entity_ids):
        return replace(review, caveat="entities")
    return review


def _weigh_rows(context: Context, mask: Bools) -> float:
    """Return the fraction of the holdout's weight that is in `mask`."""
    assert context.holdout is not None
    weights = context.holdout.weights / context.holdout.weights.max()
    return float(np.average(mask, weights=weights))


def _match_entities(context: Context) -> tuple[Ints, Bools]:
    """Return each holdout row's entity id, and whether `data` has rows of that entity."""
    assert context.holdout is not None
    rows, entities = context.holdout.rows, find_entities(get_identifier_detector(context))
    if entities is None:
        return np.arange(len(rows)), np.zeros(len(rows), bool)
    key_name = entities.key_names[0]

    def read_keys(table: Table) -> pd.Index:
        if key_name in table.names:
            return pd.Index(table.hash_values([table.names.index(key_name)])[0])
        is_level = key_name in table.index.names
        return table.index.get_level_values(key_name) if is_level else table.index.to_flat_index()

    keys = read_keys(rows)
    return pd.factorize(keys, use_na_sentinel=False)[0], keys.isin(read_keys(context.reference))


def find_repeated_rows(context: Context) -> Bools:
    """Return a mask of the holdout rows that duplicate reference rows, other than by coincidence.

    A few low-cardinality columns make different cases equal. The reference then has about the same
    fraction of duplicates as the holdout, and they are very many or differ in target.
    """
    assert context.holdout is not None
    reference_hashes = _hash_inputs(context.reference, context)
    holdout_hashes = _hash_inputs(context.holdout.rows, context)
    is_repeated = pd.Series(holdout_hashes).isin(reference_hashes).to_numpy()
    if not is_repeated.any() or np.array_equal(np.sort(reference_hashes), np.sort(holdout_hashes)):
        return np.asarray(is_repeated)
    _, duplicate_ids, counts = np.unique(reference_hashes, return_inverse=True, return_counts=True)
    is_coarse = len(counts) <= MAX_COARSE_FRACTION * len(reference_hashes)
    if not is_coarse and context.target is not None and counts.max() > 1:
        target_counts = context.target.iloc[:, 0].groupby(duplicate_ids).nunique().to_numpy()
        is_coarse = np.mean(target_counts[counts > 1] > 1) >= MIN_CONFLICT_FRACTION
    excess = is_repeated.mean() - np.mean(counts[duplicate_ids] > 1)
    is_coincidence = is_coarse and excess <= MAX_EXCESS_REPEATS + 1 / np.sqrt(len(is_repeated))
    return np.asarray(is_repeated & (not is_coincidence))


def _hash_inputs(rows: Table, context: Context) -> Array:
    """Return each row's hash of the used columns, so that a new identifier hides no duplicate."""
    used = context.model.get_used_columns()
    columns = used if len(used) else context.model.input_columns
    hashed_columns = columns[select_spaced_indices(len(columns), MAX_HASHED_COLUMNS)]
    return hash_rows(rows, hashed_columns.tolist())


def is_learnable(context: Context, entity_ids: Ints | None = None) -> bool:
    """Return whether a small surrogate forest can predict the model's holdout predictions at all.

    Memorised predictions follow no pattern, so this detects training rows that are in the holdout
    but not in the reference. It returns True if the table is too small or too wide for the test.
    The surrogate is scored out of bag, or with `entity_ids` by cross-validation grouped by entity.
    """
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.model_selection import GroupKFold, cross_val_predict

    assert context.holdout is not None
    rng, used = context.create_rng("learnable"), context.model.get_used_columns()
    indices = rng.permutation(np.flatnonzero(context.holdout.weights))[:SURROGATE_ROWS]
    if not 0 < len(used) <= min(SURROGATE_COLUMNS, len(indices) // 10) or len(indices) < 100:
        return True
    rows, weights = context.holdout.rows.take(indices), np.ones(len(indices))
    binned = [bin_column(rows.get_column(j), weights) for j in used.tolist()]
    inputs = np.column_stack([column.bin_indices for column in binned])
    responses = create_evaluation_set(context).predictions.responses[indices]
    predictions = responses[:, responses.std(axis=0).argmax()]
    # Small bootstrap samples are fast, and leave every row out of bag for some tree.
    forest = RandomForestRegressor(
        SURROGATE_TREES, min_samples_leaf=3, max_features=0.33, max_samples=0.5, oob_score=True
    ).set_params(random_state=int(rng.integers(2**31)))
    if entity_ids is None:
        fitted = forest.fit(inputs, predictions).oob_prediction_
        threshold = MIN_SURROGATE_CORRELATION
    elif len(np.unique(groups := entity_ids[indices])) < MIN_ROWS:
        return True
    else:
        forest, folds = forest.set_params(oob_score=False), GroupKFold(ENTITY_FOLDS)
        fitted = cross_val_predict(forest, inputs, predictions, groups=groups, cv=folds)
        threshold = MIN_ENTITY_CORRELATION
    return not np.ptp(fitted) or bool(np.corrcoef(fitted, predictions)[0, 1] >= threshold)


def find_overfitting(
    context: Context, holdout: performance.MetricEstimate, min_retained: float, max_drop: float
) -> performance.MetricEstimate | None:
    """Return the same metric on `data` if the model overfits, and else None.

    It overfits if the holdout retains under the fraction `min_retained` of that score, and the drop
    exceeds `max_drop`. Both apply to `SkillMetric.to_correlation`, at the nearer ends of the two
    95% intervals. A forest fits its training rows by construction, so a drop alone is no fault.
    """
    metric = holdout.metric
    retained = metric.to_correlation(max(holdout.interval[1], metric.chance_level))

    def is_overfitted(value: float) -> bool:
        fitted = metric.to_correlation(max(value, metric.chance_level))
        return retained < min_retained * fitted and fitted - retained > max_drop

    if not is_overfitted(1.0):
        return None
    try:
        rows = performance.get_scored_rows(get_data_context(context))
        estimate = performance.judge_metric(rows, metric)
    except ValueError:  # `data` has no usable outcomes
        return None
    return estimate if estimate.has_enough_rows and is_overfitted(estimate.interval[0]) else None
