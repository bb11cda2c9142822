"""Permutation importance: the increase in a model's loss when a feature is shuffled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from whyso.data.arrays import Ints
from whyso.evaluation.metrics.outcomes import EvaluationSet, KnownOutcomes, select_known_outcomes
from whyso.evaluation.metrics.selection import resolve_metric
from whyso.evaluation.predictions import Predictions
from whyso.methods.permutation.result import PermutationImportance
from whyso.models.context import Context, Holdout
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range
from whyso.stats.sampling import sample_systematic

MAX_REPEATS = 10_000
MAX_BATCH_SIZE = 2**21
MAX_BATCH_REPEATS = 16  # each repeat is compared with all earlier ones in its batch
ROUNDING_RTOL = 1e-13


def compute_permutation_importance(
    context: Context, metric: str | Callable[..., Any] | None, repeats: int
) -> PermutationImportance:
    """Return each feature's increase in loss, over `repeats` shuffles of its columns."""
    if not isinstance(repeats, int | np.integer) or not 1 <= repeats <= MAX_REPEATS:
        raise ValueError(f"`repeats` is {repeats!r}. Pass a whole number, 1 to {MAX_REPEATS:,}.")
    repeats = int(repeats)
    context, _, unknown_count = _select_evaluated_rows(context)
    scorer = resolve_metric(context, metric)
    labelled, features = scorer.eval_set, context.features
    row_count = int(np.count_nonzero(labelled.weights))
    if row_count < 2:
        raise ValueError("Shuffling needs at least two rows with outcomes. Pass more rows.")
    baseline = scorer(labelled.predictions)

    def score_shuffles(shuffles: Ints, index: int) -> list[float]:
        return list(map(scorer, _predict_shuffled(labelled, features.get_columns(index), shuffles)))

    # A user's metric stays on the calling thread.
    map_features: Any = context.map_parallel if scorer.is_builtin else map
    scores = np.full((len(features), repeats), baseline)
    used = np.unique(features.column_to_feature[context.model.get_used_columns()]).tolist()
    rng = context.create_rng("permutation")
    size = int(np.clip(MAX_BATCH_SIZE // labelled.predictions.responses.size, 1, MAX_BATCH_REPEATS))
    with Progress("Shuffling features", len(used) * repeats) as progress:
        for batch in split_range(repeats, size):
            shuffles = np.array([_draw_shuffle(labelled, rng) for _ in range(repeats)[batch]])
            batch_scores = map_features(partial(score_shuffles, shuffles), used)
            for index, feature_scores in zip(used, batch_scores, strict=True):
                scores[index, batch] = feature_scores
                progress.advance(len(shuffles))

    losses = baseline - scores if scorer.higher_is_better else scores - baseline
    losses[np.abs(losses) <= ROUNDING_RTOL * abs(baseline)] = 0.0
    std = losses.std(axis=1, ddof=1) if repeats > 1 else np.where(losses[:, 0], np.nan, 0.0)
    return PermutationImportance(
        features=list(features.names),
        labels=features.labels,
        values=losses.mean(axis=1),
        stderr=std / np.sqrt(repeats),
        by_repeat=losses,
        metric=scorer.label,
        higher_is_better=scorer.higher_is_better,
        baseline=baseline,
        rows=row_count,
        on_holdout=labelled.on_holdout,
        note=context.model.fallback_reason,
        rows_without_outcome=unknown_count,
    )


def _select_evaluated_rows(context: Context) -> KnownOutcomes:
    """Return the context without the rows that lack an outcome: the holdout's, or else `data`'s."""
    if context.holdout is not None or context.target is None:
        return select_known_outcomes(context)
    data = Holdout(context.reference, context.target, context.weights)
    known = select_known_outcomes(context.replace_fields(holdout=data))
    if known.context.holdout is None or not known.unknown_count:
        return KnownOutcomes(context)
    rows, target, weights = known.context.holdout
    return known._replace(
        context=context.replace_fields(reference=rows, target=target, weights=weights)
    )


def _draw_shuffle(labelled: EvaluationSet, rng: np.random.Generator) -> Ints:
    """Return shuffled row indices. With weights, each index appears in proportion to its weight."""
    order = rng.permutation(len(labelled.weights))
    if not labelled.is_weighted:
        return order
    # Systematic sampling keeps the column's distribution, as a shuffle of repeated rows does.
    return sample_systematic(labelled.weights, len(order), rng)[order]


def _predict_shuffled(
    labelled: EvaluationSet, columns: Ints, shuffles: Ints
) -> Iterator[Predictions]:
    """Yield the predictions with `columns` reordered by each of `shuffles` (repeats × rows).

    A row that receives its own value, or one from an earlier repeat, is not predicted again.
    """
    predictor, row_count = labelled.predictor, len(labelled.predictor)
    hashes = predictor.hash_rows(columns)
    shuffled = hashes[shuffles]
    first = np.zeros(shuffles.shape, np.int8)  # the earliest repeat that gave the row this value
    for repeat in range(1, len(shuffles)):
        is_new = np.ones(row_count, bool)
        for earlier in shuffled[:repeat]:
            is_new &= earlier != shuffled[repeat]
            first[repeat] += is_new
    is_first = first == np.arange(len(shuffles))[:, np.newaxis]
    new, rows = np.flatnonzero(is_first & (shuffled != hashes)), np.arange(row_count)

    keep_mask = predictor.rows.create_keep_mask(columns)
    changed = predictor.predict_masked(
        new % row_count, predictor, shuffles.ravel()[new], keep_mask, "all"
    )
    responses = np.vstack([labelled.predictions.responses, changed])
    lookup = np.tile(rows, len(shuffles))  # from (repeat, row) to an index in `responses`
    lookup[new] = np.arange(row_count, len(responses))
    for repeat, shuffle in enumerate(shuffles):
        selected = responses.take(lookup[first[repeat].astype(np.intp) * row_count + rows], axis=0)
        yield labelled.predictions.with_masked_rows(
            selected, rows, predictor.rows, shuffle, keep_mask
        )
