"""Ranking each row's adverse contributions, with further sampling where the order is uncertain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints, take_by_row
from whyso.data.table import Table
from whyso.decisions.reasons.best_values import BestValues
from whyso.decisions.reasons.codes import RowCodes
from whyso.decisions.reasons.contributions import SCORE_RTOL, AdverseScorer, Contributions
from whyso.models.reference_context import CacheKey
from whyso.models.sampling import sample_pilot_rows
from whyso.runtime.threads import split_range

MIN_Z_SCORE = 2.5  # from which a sampled contribution, or a difference of two, is significant
BUDGET_MULTIPLES = (4, 16)  # the further rounds of sampling, as multiples of the default budget
MAX_BUDGET = 2**22
PILOT_ROWS = 8
MAX_NARROW_WIDTH = 24  # features; on such short rows, `argmax` is twice as slow as whole columns
MAX_SORTED_VALUES = 512  # up to which one full sort is faster than a pass for each rank
MAX_MEMBER_VALUES = 2**16  # rows × ranks × features; a large batch takes one rank at a time
SUM_RTOL = 1e-12  # rounding error, as a fraction of the magnitude of the score's terms


@dataclass(frozen=True, eq=False)
class RankedReasons:
    """Arrays of rows × ranks. A row's reasons take its first ranks."""

    features: Ints
    values: Floats
    stderr: Floats
    is_reason: Bools
    is_tied: Bools  # with the reason before it, or with the next feature
    is_uncertain: Bools  # whether more sampling could change this rank

    @classmethod
    def create(cls, row_count: int, top: int) -> RankedReasons:
        """Return arrays for `row_count` rows that have no reasons."""
        dtypes = np.int32, np.float64, np.float64, np.bool_, np.bool_, np.bool_
        return cls(*(np.zeros((row_count, top), dtype) for dtype in dtypes))

    def set_rows(self, rows: Ints | slice, other: RankedReasons) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


@dataclass(eq=False)
class Totals:
    """For each row, the sum of all its contributions, and the part that was skipped as reasons."""

    total: Floats
    skipped_total: Floats
    skipped_features: Ints  # rows × the largest count for one row; ascending, then −1

    @classmethod
    def create(cls, total: Floats) -> Totals:
        return cls(total, np.zeros(len(total)), np.empty((len(total), 0), np.int32))

    def set_rows(self, rows: Ints | slice, other: Totals) -> None:
        width = max(self.skipped_features.shape[1], other.skipped_features.shape[1])
        self.skipped_features = _pad_features(self.skipped_features, width)
        self.skipped_features[rows] = _pad_features(other.skipped_features, width)
        self.total[rows], self.skipped_total[rows] = other.total, other.skipped_total


def _pad_features(features: Ints, width: int) -> Ints:
    padding = [(0, 0), (0, width - features.shape[1])]
    return np.pad(features, padding, constant_values=-1) if width > features.shape[1] else features


def rank_reasons(
    scorer: AdverseScorer, rows: Table, top: int, best: BestValues, codes: RowCodes | None
) -> tuple[RankedReasons, Totals, Contributions]:
    """Return the rows' reasons, their totals, and the contributions that were ranked.

    Rows with uncertain ranks are sampled again with each of `BUDGET_MULTIPLES`.
    """
    rank = partial(_rank_contributions, top=top, scorer=scorer)
    contributions = scorer.compute_contributions(rows)
    ranked, totals = _rank_without_best(rank, contributions, rows, best, codes)
    for multiple in () if contributions.stderr is None else BUDGET_MULTIPLES:
        uncertain = np.flatnonzero(ranked.is_uncertain.any(axis=1))
        if len(uncertain):
            budget = min(multiple * _estimate_default_budget(scorer), MAX_BUDGET)
            uncertain_rows = rows.take(uncertain)
            refined = scorer.compute_contributions(uncertain_rows, budget)
            new_ranked, new_totals = _rank_without_best(
                rank, refined, uncertain_rows, best, codes and codes.take(uncertain)
            )
            ranked.set_rows(uncertain, new_ranked)
            totals.set_rows(uncertain, new_totals)
            assert contributions.stderr is not None
            contributions.values[uncertain] = refined.values
            contributions.stderr[uncertain] = 0.0 if refined.stderr is None else refined.stderr
    return ranked, totals, contributions


def rank_known_contributions(
    scorer: AdverseScorer,
    contributions: Contributions,
    rows: Table,
    top: int,
    codes: RowCodes | None = None,
) -> RankedReasons:
    """Return the reasons that the `contributions` of `rows` give, without further sampling."""
    rank = partial(_rank_contributions, top=top, scorer=scorer)
    return _rank_without_best(rank, contributions, rows, BestValues(scorer), codes)[0]


def force_one_reason(
    scorer: AdverseScorer, rows: Table, top: int, best: BestValues, codes: RowCodes | None
) -> tuple[RankedReasons, Totals, Contributions]:
    """Return the same as `rank_reasons`, with each row's largest contribution, however small."""
    contributions = scorer.compute_contributions(rows)
    rank = partial(_rank_largest, top=top)
    ranked, totals = _rank_without_best(rank, contributions, rows, best, codes)
    return ranked, totals, contributions


def _rank_without_best(
    rank: Callable[[Contributions], RankedReasons],
    contributions: Contributions,
    rows: Table,
    best: BestValues,
    codes: RowCodes | None,
) -> tuple[RankedReasons, Totals]:
    """Return the ranking and totals, after reranking each row that cites a best value.

    Features that share one of `codes` are one reason, and citing it cites them all.
    """
    values, stderr = contributions.values, contributions.stderr
    ranked = _rank_codes(rank, contributions, codes, best.scorer)
    totals = Totals.create(np.einsum("ij->i", values))
    cited = _list_cited(ranked, codes)
    if not (skippable := _list_skippable(cited, best)):
        return ranked, totals
    active = np.arange(len(rows))
    is_tested, is_skipped = np.zeros((2, *values.shape), bool)
    while len(active):
        is_changed = np.zeros(len(rows), bool)
        for feature in skippable:
            indices = active[np.flatnonzero(cited == feature + 1) // cited.shape[1]]
            indices = indices[~is_tested[indices, feature]]
            if len(indices):
                is_tested[indices, feature] = True
                skipped = best.find_skipped(feature, rows, indices, values[indices, feature])
                is_skipped[skipped, feature] = is_changed[skipped] = True
        active = np.flatnonzero(is_changed)
        if len(active):
            mask = is_skipped[active]
            errors = None if stderr is None else np.where(mask, 0.0, stderr[active])
            rest = Contributions(np.where(mask, 0.0, values[active]), errors, contributions.base)
            current = _rank_codes(rank, rest, codes and codes.take(active), best.scorer)
            current.is_reason[:] &= current.values > compute_rounding_tolerance(rest, best.scorer)
            ranked.set_rows(active, current)
            skipped_total = np.where(mask, values[active], 0.0).sum(axis=1)
            new_totals = Totals(totals.total[active], skipped_total, _list_features(mask))
            totals.set_rows(active, new_totals)
            cited = _list_cited(current, codes and codes.take(active))
            skippable = _list_skippable(cited, best)
    return ranked, totals


def _list_skippable(cited: Ints, best: BestValues) -> list[int]:
    """Return the features in `cited`, from `_list_cited`, that can have a best value."""
    features = np.bincount(cited.ravel())[1:].nonzero()[0].tolist()
    return list(filter(best.can_skip_feature, features))


def _rank_codes(
    rank: Callable[[Contributions], RankedReasons],
    contributions: Contributions,
    codes: RowCodes | None,
    scorer: AdverseScorer,
) -> RankedReasons:
    """Return the ranking of the codes' sums. Each has the code's most adverse feature."""
    if codes is None:
        return rank(contributions)
    ranked = rank(codes.sum_contributions(contributions))
    values = contributions.values[:, np.newaxis]
    for ranks in split_range(ranked.features.shape[1], MAX_MEMBER_VALUES // max(values.size, 1)):
        at_ranks = ranked.features[:, ranks]
        is_member = codes.indices[:, np.newaxis] == at_ranks[..., np.newaxis]
        members = np.where(is_member, values, -np.inf).reshape(-1, values.shape[2])
        at_ranks[:] = select_largest(members, 1, scorer).reshape(at_ranks.shape)
    return ranked


def _list_cited(ranked: RankedReasons, codes: RowCodes | None) -> Ints:
    """Return 1 + the index of each feature that a row's reasons hold, padded with 0."""
    if codes is None:
        return (ranked.features + 1) * ranked.is_reason
    is_cited = np.zeros(codes.indices.shape, bool)
    for at_rank in np.where(ranked.is_reason, codes.get_codes(ranked.features), -1).T:
        is_cited |= codes.match_features(at_rank)
    return is_cited * np.arange(1, codes.indices.shape[1] + 1)


def drop_small_reasons(ranked: RankedReasons, min_contribution: float) -> None:
    """Unset the reasons below `min_contribution`, apart from each row's first."""
    if min_contribution:
        ranked.is_reason[:, 1:] &= ranked.values[:, 1:] >= min_contribution


def _list_features(mask: Bools) -> Ints:
    """Return the column indices that each row of `mask` sets, padded with −1."""
    counts = mask.sum(axis=1)
    features = np.full((len(mask), counts.max()), -1, np.int32)
    features[np.arange(counts.max()) < counts[:, np.newaxis]] = np.nonzero(mask)[1]
    return features


def _rank_contributions(
    contributions: Contributions, top: int, scorer: AdverseScorer
) -> RankedReasons:
    """Return the `top` significant contributions, with flags for ties and uncertain ranks."""
    tolerance, errors = compute_rounding_tolerance(contributions, scorer), contributions.stderr
    # A contribution that is not significant is no reason, and takes no rank.
    is_noise = None if errors is None else contributions.values <= MIN_Z_SCORE * errors
    all_values = contributions.values
    significant = all_values if is_noise is None else np.where(is_noise, 0.0, all_values)
    features = select_largest(significant, top + 1, scorer)  # one more, to detect a tie
    padding = [(0, 0), (0, top + 1 - features.shape[1])]
    pad = partial(np.pad, pad_width=padding) if features.shape[1] <= top else np.asarray
    values = pad(take_by_row(significant, features))
    stderr = np.zeros(values.shape)
    if errors is not None:
        stderr = pad(take_by_row(errors, features))

    is_reason = values > tolerance
    noise = None if errors is None else MIN_Z_SCORE * np.hypot(stderr[:, :-1], stderr[:, 1:])
    max_gaps = tolerance if noise is None else tolerance + noise
    ties_next = is_reason[:, 1:] & (values[:, :-1] - values[:, 1:] <= max_gaps)
    is_tied, is_uncertain = ties_next.copy(), np.zeros(ties_next.shape, bool)
    is_tied[:, 1:] |= ties_next[:, :-1]
    if errors is not None and is_noise is not None and noise is not None:
        # The largest true value that a contribution dismissed as noise could have.
        bound = np.where(is_noise, all_values + MIN_Z_SCORE * errors, 0).max(axis=1, keepdims=True)
        may_be_outranked = (bound > tolerance) & (bound >= values[:, :-1])
        is_tied |= may_be_outranked & is_reason[:, :-1]
        is_uncertain = ties_next & (noise > 0) | may_be_outranked
    arrays = pad(features)[:, :-1], values[:, :-1], stderr[:, :-1], is_reason[:, :-1]
    return RankedReasons(*arrays, is_tied, is_uncertain)


def _rank_largest(contributions: Contributions, top: int) -> RankedReasons:
    features = contributions.values.argmax(axis=1)
    ranked, indices = RankedReasons.create(len(features), top), (np.arange(len(features)), features)
    ranked.features[:, 0], ranked.values[:, 0] = features, contributions.values[indices]
    ranked.is_reason[:, 0] = True
    if contributions.stderr is not None:
        ranked.stderr[:, 0], ranked.is_tied[:, 0] = contributions.stderr[indices], True
    return ranked


def compute_rounding_tolerance(contributions: Contributions, scorer: AdverseScorer) -> Floats:
    """Return the largest contribution that rounding errors could produce (rows × 1)."""
    values = contributions.values
    norms = np.sqrt(np.einsum("ij,ij->i", values, values))[:, np.newaxis]
    return scorer.tolerance + SUM_RTOL * (contributions.base + norms)


def select_largest(values: Floats, count: int, scorer: AdverseScorer) -> Ints:
    """Return the indices of each row's `count` largest values; rounding errors decide no order.

    This is a partial `rank_descending`, which avoids sorting every row in full.
    """
    width, inverse_step = values.shape[1], 1e3 / SCORE_RTOL / (scorer.score_deviation or 1.0)
    if values.size <= MAX_SORTED_VALUES:
        order = np.rint(values * -inverse_step).argsort(axis=1, kind="stable")
        return order[:, :count].astype(np.int32)
    is_narrow = width <= MAX_NARROW_WIDTH < len(values)
    keys = np.multiply(values, inverse_step, order="F" if is_narrow else "C")
    np.rint(keys, out=keys)
    features, rows = np.empty((len(keys), min(count, width)), np.int32), np.arange(len(keys))
    for at_rank in features.T:
        if is_narrow:
            is_largest = np.equal(keys.T, keys.max(axis=1))
            priorities = np.arange(width, 0, -1, dtype=np.uint8)[:, np.newaxis]
            at_rank[:] = width - (is_largest * priorities).max(axis=0)
        else:
            at_rank[:] = keys.argmax(axis=1)
        keys[rows, at_rank] = -np.inf
    return features


def _estimate_default_budget(scorer: AdverseScorer) -> int:
    """Return the `budget` that gives the same sampling error as the default, on pilot rows."""
    context = scorer.context

    def measure_budget() -> int:
        rows = sample_pilot_rows(context, PILOT_ROWS)
        minimum = max(1024, 64 * len(context.features))
        contributions = scorer.compute_contributions(rows)
        if contributions.budget is not None:
            return contributions.budget
        pilot, default = scorer.compute_contributions(rows, minimum).stderr, contributions.stderr
        if pilot is None or default is None or not default.any():
            return minimum
        return int(np.clip(minimum * np.sum(pilot**2) / np.sum(default**2), minimum, MAX_BUDGET))

    key = CacheKey("default budget", (scorer.scale, scorer.output_index))
    return context.get_cached(key, measure_budget)
