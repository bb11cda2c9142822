"""Weak segments: short rules within which the predictions are materially wrong.

The rows are split in two halves. Small trees on each half's residuals propose segments, which are
tested on the other half, with Bonferroni's correction for all proposals. A segment must be wrong
both as predicted and after a recalibration of all rows, so that an error which every row shares is
left to the calibration test. Noisy outcomes alone make no segment weak.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from whyso.data.arrays import Bools, Floats, Ints
from whyso.evaluation.calibration import LevelTolerance, classify_coverage
from whyso.evaluation.entities import get_identifier_detector
from whyso.evaluation.estimates import MIN_ROWS
from whyso.evaluation.group_levels import get_level_kind, tabulate_levels
from whyso.evaluation.metrics.samples import OutputSample
from whyso.evaluation.performance import get_scored_rows
from whyso.methods.rules.conditions import CodedColumn, Condition, format_rule
from whyso.methods.rules.segment_tree import MAX_CONDITIONS, MAX_LEVELS, pool_rare_levels
from whyso.methods.rules.tree import RuleTree
from whyso.methods.special_values import find_column_codes
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.stats.calibration_line import apply_link
from whyso.stats.metrics import compute_mean
from whyso.stats.quantiles import compute_quantiles
from whyso.stats.sampling import select_spaced_indices
from whyso.validation.performance.calibration import fit_sample_line, select_link
from whyso.validation.performance.outputs import Orientation, get_output_name

SEGMENT_TOLERANCE = LevelTolerance(1.5, 0.3, 2.0, 0.01)  # wider than that of the overall level
MAX_RELATIVE_SLOPE = 0.5  # of an overconfident segment, to 1 and to the slope of all rows
MIN_SEARCH_ROWS, MAX_SEARCH_ROWS = 100, 20_000  # in each half
MAX_SEARCH_VALUES = 1_000_000  # rows × columns, in each half
MAX_COLUMNS = 200
MIN_SHARE, MIN_LEVEL_ROWS = 0.02, 10
MAX_LEAVES, MAX_PROPOSALS, MAX_SEGMENTS = 6, 3, 5
MIN_PROPOSAL_Z = 3.0
MAX_RESIDUAL = 5.0  # in standard deviations, so that a few outliers choose no split
MAX_OVERLAP = 0.5  # of the smaller of two segments

Problem: TypeAlias = Literal["too_low", "too_high", "overconfident"]


@dataclass(frozen=True)
class WeakSegment:
    """A confirmed segment. Its figures are of all evaluated rows that meet its `conditions`.

    Attributes:
        problem: The predictions are "too_low" or "too_high" on average, or "overconfident": the
            outcomes follow under half of their variation.
        predicted: With `observed`, `low` and `high`, as in `tabulate_levels`.
        slope: The calibration slope; NaN for a quantile.
        p_value: On the half of the rows that did not choose the rule, adjusted for all proposals.
    """

    conditions: tuple[Condition, ...]
    output: Hashable
    response_index: int
    problem: Problem
    row_count: int
    share: float
    predicted: float
    observed: float
    low: float
    high: float
    slope: float
    p_value: float

    @property
    def rule(self) -> str:
        return format_rule(self.conditions)

    @property
    def brief_rule(self) -> str:
        """`rule`, with long lists of levels abbreviated."""
        return " and ".join(condition.brief_text for condition in self.conditions)


class _Proposal(NamedTuple):
    conditions: tuple[Condition, ...]
    sample_index: int
    problem: Problem
    is_member: Bools
    is_confirming: Bools  # the members in the other half
    z_score: float  # on all rows, which only ranks overlapping segments


def find_weak_segments(
    context: Context,
    limits: LevelTolerance = SEGMENT_TOLERANCE,
    orientation: Orientation | None = None,
) -> list[WeakSegment] | None:
    """Return the cached weak segments of the holdout, or else of `data`, the clearest first.

    Rules name columns that the model uses, and no identifier. Returns None if there was no search:
    the rows are too few, or the predictions claim no level. Raises ValueError without outcomes.
    """
    # The search has one orientation, so that `adverse` cannot change the rules.
    confirmed = context.get_cached(
        CacheKey("weak segments", limits), lambda: _find_confirmed_proposals(context, limits)
    )
    if confirmed is None:
        return None
    rows = get_scored_rows(context)
    oriented = (orientation or Orientation()).orient_samples(rows)
    segments = []
    for proposal, p_value in confirmed:
        searched = rows.samples[proposal.sample_index]
        same_target = [sample for sample in oriented if sample.target == searched.target]
        sample = next((s for s in same_target if s.label == searched.label), same_target[0])
        segments.append(
            _describe_segment(proposal, p_value, sample, sample.label != searched.label)
        )
    return segments


def _find_confirmed_proposals(
    context: Context, limits: LevelTolerance
) -> list[tuple[_Proposal, float]] | None:
    """Return the confirmed proposals that overlap little, with their adjusted p-values."""
    rows = get_scored_rows(context)
    if rows.row_count < 2 * MIN_SEARCH_ROWS or get_level_kind(rows.samples[0]) == "untested":
        return None
    columns = _encode_columns(context, rows.samples[0])
    recalibrated = list(map(_recalibrate_sample, rows.samples))
    proposals = list(_propose_segments(context, columns, recalibrated)) if columns else []
    confirmed: list[tuple[_Proposal, float]] = []
    for proposal in sorted(proposals, key=lambda proposal: -proposal.z_score):
        if any(_has_overlap(proposal, other) for other, _ in confirmed):
            continue
        test = _test_slope if proposal.problem == "overconfident" else _test_level
        samples = rows.samples[proposal.sample_index], recalibrated[proposal.sample_index]
        p_value = len(proposals) * max(test(sample, proposal, limits) for sample in samples)
        if p_value < limits.level_significance:
            confirmed.append((proposal, p_value))
    return confirmed[:MAX_SEGMENTS]


def _encode_columns(context: Context, sample: OutputSample) -> list[CodedColumn]:
    """Return the columns that rules may name, with rare levels pooled."""
    table, detector = sample.eval_set.predictor.rows, get_identifier_detector(context)
    used, columns = context.model.get_used_columns(), []
    for index in used[select_spaced_indices(len(used), MAX_COLUMNS)].tolist():
        if detector.is_identifier(index):
            continue
        codes = find_column_codes(context, index, table)
        column = CodedColumn.from_table(table, index, context.features, sample.weights, codes)
        counts = np.sort(np.bincount(column.codes))[::-1]
        max_pooled_count = counts[MAX_LEVELS] if len(counts) > MAX_LEVELS else 0
        columns.append(pool_rare_levels(column, max(MIN_LEVEL_ROWS, max_pooled_count + 1)))
    return columns


def _recalibrate_sample(sample: OutputSample) -> OutputSample:
    """Return the sample without the error of level and slope that all of its rows share."""
    if sample.quantile is not None:
        errors = (sample.observed - sample.predicted) / sample.exposure
        shift = compute_quantiles(errors, sample.quantile, sample.weights)
        return replace(sample, predicted=sample.predicted + shift * sample.exposure)
    line = fit_sample_line(sample, sample.weights)
    return sample if line is None else replace(sample, predicted=line.fitted * sample.exposure)


def _compute_search_targets(sample: OutputSample) -> tuple[Floats, Floats]:
    """Return standardised residuals, and their products with the standardised predictions."""
    if sample.quantile is not None:
        residuals = sample.quantile - np.mean(classify_coverage(sample), axis=0)
        return _compute_clipped_z_scores(residuals, sample.weights), np.zeros(len(residuals))
    link, predicted = select_link(sample), sample.predicted
    assert link is not None
    variances = predicted.clip(0) ** sample.eval_set.variance_power
    variances = predicted * (1 - predicted) if link == "logit" else variances
    floor = 0.05 * compute_mean(variances, sample.weights) + np.finfo(float).tiny
    pearson = (sample.observed - predicted) / np.sqrt(variances + floor)
    scores = _compute_clipped_z_scores(
        apply_link(predicted / sample.exposure, link), sample.weights
    )
    residuals = _compute_clipped_z_scores(pearson, sample.weights)
    return residuals, _compute_clipped_z_scores(residuals * scores, sample.weights)


def _compute_clipped_z_scores(values: Floats, weights: Floats) -> Floats:
    """Return `values` with mean 0 and variance about 1, and with their tails clipped."""
    deviations = values - compute_mean(values, weights)
    std = np.sqrt(compute_mean(deviations**2, weights)) or 1.0
    clipped: Floats = (deviations / std).clip(-MAX_RESIDUAL, MAX_RESIDUAL)
    return clipped - compute_mean(clipped, weights)


def _propose_segments(
    context: Context, columns: Sequence[CodedColumn], samples: Sequence[OutputSample]
) -> Iterator[_Proposal]:
    """Yield the nodes with the largest errors, in a tree for each half and each kind of error."""
    weights, entity_ids = samples[0].weights, samples[0].entity_ids
    rng = context.create_rng("weak segments")
    unit_ids = np.arange(len(weights)) if entity_ids is None else entity_ids
    halves = (rng.permutation(unit_ids.max() + 1) % 2)[unit_ids]
    targets_by_kind = np.array(list(map(_compute_search_targets, samples))).transpose(1, 2, 0)
    for half in (0, 1):
        indices = rng.permutation(np.flatnonzero((halves == half) & (weights > 0)))
        indices = indices[: min(MAX_SEARCH_ROWS, MAX_SEARCH_VALUES // len(columns))]
        if len(indices) < 2 * MIN_ROWS:
            continue
        counts = np.zeros(len(weights))
        counts[indices] = weights[indices] / weights[indices].mean()
        min_share = max(MIN_SHARE, MIN_ROWS / len(indices))
        for is_slope, targets in enumerate(targets_by_kind):
            tree = RuleTree(columns, targets, counts, MAX_LEAVES, MAX_CONDITIONS, True, min_share)
            candidates = []
            for node, members in list(tree.iter_nodes(weights))[1:]:
                z_scores = _compute_z_scores(targets, counts, members)
                strengths = -z_scores if is_slope else np.abs(z_scores)
                candidates.append(
                    (strengths.max(), int(strengths.argmax()), z_scores, node, members)
                )
            candidates.sort(key=lambda candidate: -candidate[0])
            for strength, k, z_scores, node, members in candidates[:MAX_PROPOSALS]:
                if strength < MIN_PROPOSAL_Z:
                    break
                problem: Problem = "too_low" if z_scores[k] > 0 else "too_high"
                is_member = np.bincount(members, minlength=len(weights)) > 0
                yield _Proposal(
                    node.conditions,
                    k,
                    "overconfident" if is_slope else problem,
                    is_member,
                    is_member & (halves != half) & (weights > 0),
                    abs(_compute_z_scores(targets, weights, members)[k]),
                )


def _compute_z_scores(targets: Floats, weights: Floats, members: Ints) -> Floats:
    """Return the members' mean of each standardised target, in standard errors."""
    weights = weights[members]
    return np.asarray(np.einsum("r,rk->k", weights, targets[members]) / np.sqrt(np.sum(weights**2)))


def _has_overlap(first: _Proposal, second: _Proposal) -> bool:
    smaller_count = min(first.is_member.sum(), second.is_member.sum())
    return bool(np.sum(first.is_member & second.is_member) > MAX_OVERLAP * smaller_count)


# These two return a one-sided p-value on the confirming rows, or 1 if the error is immaterial.
def _test_level(sample: OutputSample, proposal: _Proposal, limits: LevelTolerance) -> float:
    level = tabulate_levels(sample, proposal.is_confirming.astype(np.intp), 2, limits).iloc[1]
    is_too_low = (level["difference"] > 0) == (sample.quantile is None)
    is_confirmed = level["is_material"] and is_too_low == (proposal.problem == "too_low")
    return float(np.fmin(level["p_value"] / 2, 1.0)) if is_confirmed else 1.0


def _test_slope(sample: OutputSample, proposal: _Proposal, limits: LevelTolerance) -> float:
    from scipy.special import ndtr

    weights = sample.weights * proposal.is_confirming
    # The normal approximation needs many rows outside the commonest outcome.
    counts = np.bincount(sample.observed_ranks[proposal.is_confirming], minlength=1)
    if counts.sum() - counts.max() < MIN_ROWS:
        return 1.0
    weights = weights / weights.sum()
    line = fit_sample_line(sample, weights)
    if line is None or line.slope.value > MAX_RELATIVE_SLOPE:
        return 1.0
    # The slope of nearly constant predictions is harmless, whatever its value.
    tolerance = np.log(limits.max_level_ratio)
    if select_link(sample) == "identity":
        rates = sample.observed / sample.exposure
        tolerance = limits.max_level_shift * np.sqrt(np.cov(rates, aweights=sample.weights))
    if (1 - line.slope.value) * line.score_std < tolerance:
        return 1.0
    stderr = line.slope.compute_stderr(weights, sample.entity_ids)
    return float(ndtr((line.slope.value - 1) / max(stderr, 1e-12)))


def _describe_segment(
    proposal: _Proposal, p_value: float, sample: OutputSample, is_other_class: bool
) -> WeakSegment:
    level = tabulate_levels(sample, proposal.is_member.astype(np.intp), 2).iloc[1]
    weights = sample.weights * proposal.is_member
    line = fit_sample_line(sample, weights / weights.sum())
    opposites: dict[Problem, Problem] = {"too_low": "too_high", "too_high": "too_low"}
    problem = opposites.get(proposal.problem) if is_other_class else None
    return WeakSegment(
        conditions=proposal.conditions,
        output=get_output_name(sample),
        response_index=sample.output,
        problem=problem or proposal.problem,
        row_count=int(level["row_count"]),
        **{name: float(level[name]) for name in ("share", "predicted", "observed", "low", "high")},
        slope=np.nan if line is None else line.slope.value,
        p_value=p_value,
    )
