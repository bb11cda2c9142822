"""The stability of reasons under bootstrap resampling of the reference.

Contributions in closed form are computed again for each resample that `screening` leaves undecided.
Others are too costly for that. They are a weighted mean of games, one against each reference row,
so a resample shifts them by the games' values times the changes in weight. A small sample of games
gives shifts of that variance.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.reasons import references
from whyso.decisions.reasons.cited import CitedReasons
from whyso.decisions.reasons.contributions import AdverseScorer, Contributions
from whyso.decisions.reasons.screening import Screening
from whyso.models.context import Context
from whyso.models.probe import PerturbationPredictor
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import sample_distinct_rows
from whyso.runtime.progress import Progress
from whyso.runtime.threads import split_range

GAME_COUNT = 96
SHIFTED_FEATURES = 8  # of each row, with the largest contributions
MAX_MASK_VALUES = 2**23
MIN_PARALLEL_ROWS = 10_000  # from which each thread takes whole resamples


class _Games(NamedTuple):
    """The games that all rows share, each with an antithetic permutation."""

    reference: PerturbationPredictor  # a row for each game
    ranks: Ints  # games × features
    coefficients: Floats  # resamples × games: a resample's shift is their product with the values


def compute_stability(
    scorer: AdverseScorer, rows: Table, cited: CitedReasons, screening: Screening
) -> Floats:
    """Return the fraction of resamples that keep each reason (rows × ranks).

    Rows are explained again for the resamples that `screening` leaves undecided.
    """
    lost_counts, is_undecided = screening
    if not is_undecided.any():
        return (len(is_undecided) - lost_counts) / len(is_undecided)

    def find_lost(index: int) -> tuple[Ints, Bools]:
        """Return the rows that one resample leaves undecided, and the reasons that it loses."""
        resampled = references.create_resampled_scorer(scorer, index)
        undecided = np.flatnonzero(is_undecided[index])
        subset = rows if len(undecided) == len(rows) else rows.take(undecided)
        is_kept = [
            cited.take(undecided[part]).find_kept(scorer, resampled.compute_contributions(batch))
            for part, batch in references.split_batches(subset, scorer.context)
        ]
        return undecided, ~np.vstack(is_kept)

    lost_counts, undecided_counts = lost_counts.copy(), np.count_nonzero(is_undecided, axis=1)
    indices = np.flatnonzero(undecided_counts).tolist()
    map_resamples = scorer.context.map_parallel if len(rows) >= MIN_PARALLEL_ROWS else map
    with Progress("Stability of reasons", undecided_counts.sum()) as progress:
        for undecided, is_lost in map_resamples(find_lost, indices):
            lost_counts[undecided] += is_lost
            progress.advance(len(undecided))
    return (len(is_undecided) - lost_counts) / len(is_undecided)


def estimate_stability(
    scorer: AdverseScorer,
    rows: Table,
    cited: CitedReasons,
    resamples: int,
    contributions: Contributions,
) -> Floats:
    """Return the same as `compute_stability`, from shifts of the rows' `contributions`.

    Sampled contributions are also shifted by normal noise of their standard errors.
    """
    context = scorer.context
    key = CacheKey("stability games", (resamples,))
    games = context.get_cached(key, lambda: _draw_games(context, resamples))
    candidates = cited.clear_skipped(contributions, -np.inf).values
    shifted = np.argsort(-candidates, axis=1, kind="stable")[:, :SHIFTED_FEATURES]
    row_size = 4 * shifted.shape[1] * len(games.ranks) * len(rows.names)
    shifts = np.empty((resamples, *shifted.shape))
    for part in split_range(len(rows), MAX_MASK_VALUES // row_size):
        marginals = _compute_marginals(scorer, rows.slice_rows(part), shifted[part], games)
        shifts[:, part] = np.einsum("bg,rfg->brf", games.coefficients, marginals)

    rng, counts = context.create_rng("stability noise"), np.zeros(cited.features.shape, np.int32)
    for shift in shifts:
        values = contributions.values.copy()
        values[np.arange(len(rows))[:, np.newaxis], shifted] += shift
        if contributions.stderr is not None:
            values += contributions.stderr * rng.normal(size=values.shape[1])
        counts += cited.find_kept(scorer, replace(contributions, values=values))
    return counts / resamples


def _draw_games(context: Context, resamples: int) -> _Games:
    distinct = references.get_distinct_rows(context)
    sample = sample_distinct_rows(context, GAME_COUNT)
    indices = sample.row_indices
    weights = distinct.weights[distinct.sample_indices[indices]]
    resampled = [references.draw_resample_weights(context, k)[indices] for k in range(resamples)]
    # If the sample has every row, these are the changes in weight.
    coefficients = (np.array(resampled) - weights) * np.sqrt(sample.weights / weights)
    coefficients -= coefficients.sum(axis=1, keepdims=True) * sample.weights
    shape = len(indices), len(context.features)
    ranks = np.argsort(context.create_rng("stability permutations").random(shape), axis=1)
    reference = context.get_perturbation_predictor(context.reference.take(indices))
    return _Games(reference, ranks, coefficients)


def _compute_marginals(scorer: AdverseScorer, rows: Table, features: Ints, games: _Games) -> Floats:
    """Return the mean marginal contributions of `features` (rows × count) in each game.

    The result is rows × count × games.
    """
    column_ranks = games.ranks[:, scorer.context.features.column_to_feature].T.astype(np.int32)
    feature_ranks = games.ranks.T[features].astype(np.int32)
    comparisons = np.less_equal, np.less, np.greater_equal, np.greater
    keep_mask = np.empty((len(column_ranks), len(comparisons), *feature_ranks.shape), bool)
    for index, compare in enumerate(comparisons):
        compare(column_ranks[:, np.newaxis, np.newaxis], feature_ranks, out=keep_mask[:, index])
    _, row_indices, _, game_indices = np.indices(keep_mask.shape[1:]).reshape(4, -1)
    scores = scorer.predict_masked(
        rows, row_indices, games.reference, game_indices, keep_mask.reshape(len(keep_mask), -1).T
    ).reshape(keep_mask.shape[1:])
    return np.asarray((scores[0] - scores[1] + scores[2] - scores[3]) / 2)
