"""The resamples whose effect on a row's reasons is known without explaining the row again.

A resample of the reference shifts a feature's contribution by nearly the same amount in every row,
and by exactly the same in an additive model. Pilot rows measure the range of that shift. A row is
explained again only if shifts within the ranges could both keep and lose one of its reasons.

For a few such rows, a model may estimate the rows' own shifts, with proved error bounds. That only
decides what explaining them again would, so it does not make a result depend on the batch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.data.table import Table
from whyso.decisions.reasons import ranking, references
from whyso.decisions.reasons.cited import CitedReasons
from whyso.decisions.reasons.contributions import AdverseScorer, Contributions
from whyso.models.model import ShiftEstimator
from whyso.models.reference_context import CacheKey
from whyso.runtime.threads import split_range
from whyso.stats.sampling import select_spaced_indices

MAX_PILOT_ROWS, MIN_PILOT_ROWS = 1024, 32
MAX_PILOT_VALUES = 2**20
TAIL_FRACTION = 0.1  # of the reference, at each end of the scores; half of the pilot is from there
RANGE_MARGIN = 150.0  # over the pilot's row count, times a range's width: it is added at each end
MAX_ESTIMATED_ROWS = 64  # for more, explaining them for each resample is faster
CHUNK_VALUES = 2**16  # their bounds stay in the processor's cache


class Screening(NamedTuple):
    lost_counts: Ints  # rows × ranks: how many of the row's decided resamples lose the reason
    is_undecided: Bools  # resamples × rows


class _Shifts(NamedTuple):
    """The range of each feature's shift (features × resamples × 1 or rows)."""

    low: Floats
    high: Floats


class _PilotShifts(NamedTuple):
    by_resample: _Shifts
    widest: _Shifts  # over all resamples
    rounding: float  # the part of each margin that covers rounding errors


def screen_resamples(
    scorer: AdverseScorer,
    whole_scorer: AdverseScorer,
    rows: Table,
    contributions: Contributions,
    cited: CitedReasons,
    is_reason: Bools,
    resamples: int,
) -> Screening:
    """Return what the ranges of the shifts decide about the reasons that `is_reason` marks.

    `scorer` has the reference that is resampled, which is all or part of that of `whole_scorer`.
    """
    key = CacheKey("shifts", (scorer.outcome, resamples))
    pilot = scorer.context.get_cached(key, lambda: _measure_shifts(scorer, whole_scorer, resamples))
    values, atol = contributions.values.T[:, np.newaxis], 2 * scorer.tolerance
    feature_count, _, row_count = values.shape

    # Most reasons are kept by every resample, which the widest ranges show in one pass.
    is_open, step = is_reason.copy(), max(CHUNK_VALUES // feature_count, 1)
    for start in range(0, row_count, step):
        part = slice(start, start + step)
        some = cited if row_count <= step else cited.take(part)
        low, high = _add_shifts(some, values[..., part], pilot.widest)
        is_open[part] &= ~some.find_certainly_kept(low, high, atol)[:, 0].T

    lost_counts = np.zeros(is_open.shape, np.int32)
    is_undecided = np.zeros((resamples, row_count), bool)
    indices, ranks = is_open.nonzero()
    if not len(indices):
        return Screening(lost_counts, is_undecided)
    features = cited.features[indices, ranks, np.newaxis]

    def decide_reasons(part: Ints | slice, shifts: _Shifts) -> tuple[Bools, Bools]:
        """Return where some open reasons are lost, and where undecided (resamples × reasons)."""
        single = cited.take(indices[part], features[part])
        low, high = _add_shifts(single, values[..., indices[part]], shifts)
        is_lost = single.find_certainly_lost(low, high)[0]
        return is_lost, ~(is_lost | single.find_certainly_kept(low, high, atol)[0])

    def mark_undecided_rows() -> None:
        resample_indices, reasons = is_doubtful.nonzero()
        is_undecided[resample_indices, indices[reasons]] = True

    is_lost, is_doubtful = np.empty((2, resamples, len(indices)), bool)
    for part in split_range(len(indices), 4 * step // resamples):
        is_lost[:, part], is_doubtful[:, part] = decide_reasons(part, pilot.by_resample)
    mark_undecided_rows()
    has_undecided = np.logical_or.reduce(is_undecided)
    undecided = has_undecided.nonzero()[0]
    if 0 < len(undecided) <= MAX_ESTIMATED_ROWS and (estimate := _get_estimator(scorer, resamples)):
        shifts, errors = estimate(rows if len(undecided) == row_count else rows.take(undecided))
        reasons = has_undecided[indices].nonzero()[0]
        columns = undecided.searchsorted(indices[reasons])
        shifts, errors = scorer.sign * shifts[..., columns], errors[columns] + pilot.rounding
        is_replaced = is_undecided[:, indices[reasons]]
        lost, doubtful = decide_reasons(reasons, _Shifts(shifts - errors, shifts + errors))
        is_lost[:, reasons] = np.where(is_replaced, lost, is_lost[:, reasons])
        is_doubtful[:, reasons], is_undecided[:] = is_replaced & doubtful, False
        mark_undecided_rows()
    lost_counts[indices, ranks] = (is_lost & ~is_undecided[:, indices]).sum(axis=0)
    return Screening(lost_counts, is_undecided)


def _add_shifts(cited: CitedReasons, values: Floats, shifts: _Shifts) -> list[Floats]:
    """Return the lower and upper bounds of what is ranked, from `values` (features × 1 × rows)."""
    return [cited.sum_bounds(np.add(values, shift, order="C")) for shift in shifts]


def _get_estimator(scorer: AdverseScorer, resamples: int) -> ShiftEstimator | None:
    if scorer.is_softmax or scorer.scale != "score":
        return None
    context = scorer.context
    contexts = (references.create_resampled_scorer(scorer, k).context for k in range(resamples))
    return context.get_cached(
        CacheKey("shift estimator", (resamples,)),
        lambda: context.model.create_shift_estimator(context, contexts, resamples),
    )


def _measure_shifts(
    scorer: AdverseScorer, whole_scorer: AdverseScorer, resamples: int
) -> _PilotShifts:
    rows = _select_pilot_rows(whole_scorer)
    original = scorer.compute_contributions(rows)
    low, high = np.empty((2, original.values.shape[1], resamples))
    for index in range(resamples):
        resampled = references.create_resampled_scorer(scorer, index).compute_contributions(rows)
        shifts = resampled.values - original.values
        low[:, index], high[:, index] = shifts.min(axis=0), shifts.max(axis=0)
    rounding = ranking.compute_rounding_tolerance(original, scorer).max() + scorer.tolerance
    margin = RANGE_MARGIN / len(rows) * (high - low) + rounding
    low, high = (low - margin)[..., np.newaxis], (high + margin)[..., np.newaxis]
    widest = _Shifts(low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True))
    return _PilotShifts(_Shifts(low, high), widest, float(rounding))


def _select_pilot_rows(scorer: AdverseScorer) -> Table:
    """Return reference rows from the whole range of scores, and more from its two ends."""
    context = scorer.context
    row_count = MAX_PILOT_VALUES // len(context.features)
    row_count = min(max(row_count, MIN_PILOT_ROWS), MAX_PILOT_ROWS)
    predictor = context.get_perturbation_predictor(context.reference)
    order = np.argsort(predictor.predict("response")[:, scorer.output_index], kind="stable")
    tail_count = int(TAIL_FRACTION * len(order)) + 1
    groups = order, np.append(order[:tail_count], order[-tail_count:])
    indices = [group[select_spaced_indices(len(group), row_count // 2)] for group in groups]
    return context.reference.take(np.union1d(*indices))
