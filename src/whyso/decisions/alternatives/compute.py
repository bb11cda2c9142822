"""`Explainer.search_alternatives`: choosing the groups, searching, and confirming the frontier."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Bools
from whyso.decisions.alternatives.result import Alternatives
from whyso.decisions.alternatives.samples import Samples, split_samples
from whyso.decisions.alternatives.scoring import Criterion, Evaluation
from whyso.decisions.alternatives.search import search_candidates
from whyso.decisions.decision import Decision, create_decision
from whyso.decisions.group_gap.compute import select_baseline
from whyso.decisions.group_gap.encodings import find_group_columns
from whyso.decisions.group_gap.findings import CUSTOMARY_RATIO
from whyso.decisions.group_gap.membership import Membership, find_group, resolve_membership
from whyso.decisions.group_gap.outcomes import create_sample_context
from whyso.decisions.policy import DeclineRule
from whyso.evaluation.estimates import estimate_metric
from whyso.models.context import Context
from whyso.results.selection import find_columns, get_column_label
from whyso.stats.bootstrap import Z_95, compute_normal_interval
from whyso.text.format import format_value, join_words

MIN_COMPARED_ROWS = 20  # in the search sample, and in the confirmation sample
SIGNIFICANCE_LEVEL = 0.025  # one-sided, shared between the candidates on the frontier


def search_alternatives(
    context: Context,
    by: Any,
    rule: DeclineRule,
    *,
    group: Hashable | None,
    baseline: Hashable | None,
    keep: Iterable[Hashable] | None,
    max_candidates: int,
    parameters: Mapping[str, Any] | None,
    create_explainer: Callable[[Context, float], Any],
) -> Alternatives:
    """Return the result of `Explainer.search_alternatives`.

    `create_explainer` returns the Explainer of a refit's context and its cutoff.
    """
    max_candidates = validate_integer("max_candidates", max_candidates, 1)
    membership, decision = resolve_membership(context, by), create_decision(context, rule)
    group_columns = find_group_columns(context, membership)
    kept_features = _resolve_kept_features(context, keep, group_columns)
    samples = split_samples(context, membership)
    criterion = _create_criterion(decision, membership, samples, group, baseline)
    training = create_sample_context(context, samples.training.labelled)
    training = training.replace_fields(holdout=samples.confirmation.labelled)
    search = search_candidates(
        training,
        samples.search,
        criterion,
        group_columns,
        kept_features,
        max_candidates,
        parameters,
    )

    # The frontier is fixed before any model is scored on the confirmation sample.
    guides = [candidate.evaluation for candidate in search.candidates]
    is_frontier = _mark_frontier(guides)
    original, *evaluations = (
        Evaluation(guide.context, samples.confirmation, criterion)
        for guide in (search.original, *guides)
    )
    critical_value = -float(ndtri(SIGNIFICANCE_LEVEL / is_frontier.sum()))
    records = [
        {"change": constraints.format_phrase(context)}
        | _summarize_evaluation(evaluation)
        | _compare_evaluations(evaluation, original, membership.names, critical_value)
        | {"search_ratio": guide.ratio, "search_performance": guide.performance.value}
        for (constraints, guide), evaluation in zip(search.candidates, evaluations, strict=True)
    ]
    frame = pd.DataFrame(records).rename_axis("candidate")
    frame.insert(1, "is_frontier", is_frontier)
    frame.insert(2, "is_confirmed", frame.pop("is_improved") & is_frontier)
    return Alternatives(
        by=membership.label,
        groups=membership.names,
        group=membership.names[criterion.group],
        baseline=membership.names[criterion.baseline],
        metric=original.performance.metric.label,
        rule=decision.rule,
        approval_rate=criterion.approval_rate,
        candidates=frame,
        original=_summarize_evaluation(original),
        group_ratios=np.array([evaluation.ratios.values for evaluation in evaluations]),
        constraints=tuple(
            c.constraints.to_arguments(context, parameters) for c in search.candidates
        ),
        excluded=tuple(get_column_label(context, index) for index in group_columns),
        row_indices={name: sample.row_indices for name, sample in samples._asdict().items()},
        confirmation_sample=samples.confirmation.source,
        has_probabilities=membership.has_probabilities,
        notes=tuple(search.notes),
        explainers=tuple(create_explainer(e.context, e.approvals.cutoff) for e in evaluations),
        original_explainer=create_explainer(original.context, original.approvals.cutoff),
    )


def _resolve_kept_features(context: Context, keep: Any, group_columns: Sequence[int]) -> list[int]:
    """Return the feature indices of `keep`: one name, or several."""
    features, indices = context.features, []
    for name in [keep] if isinstance(keep, str) else [] if keep is None else keep:
        try:
            indices.append(int(features.column_to_feature[find_columns(context, name)[0]]))
        except ValueError as error:
            raise ValueError(f"`keep` must name features. {error}") from error
        if set(features.get_columns(indices[-1]).tolist()) <= set(group_columns):
            raise ValueError(f"`keep` has {name!r}, which holds the group. No candidate takes it.")
    return indices


def _create_criterion(
    decision: Decision,
    membership: Membership,
    samples: Samples,
    group: Hashable | None,
    baseline: Hashable | None,
) -> Criterion:
    """Return the model's approval rate on `data`, and the two groups to compare.

    The default group has the lowest upper end of its ratio's interval, without confirmation rows.
    """
    context, names = decision.context, membership.names
    declines = decision.classify_rows(context.reference)[0].astype(float)
    approval_rate = float(context.weights @ (1 - declines))
    if not np.ptp(declines[context.weights > 0]):
        verb = "approves" if approval_rate > 0.5 else "declines"
        raise ValueError(
            f"`cutoff` is {decision.cutoff!r}, which {verb} all of "
            "`data`, so all groups are treated alike. Pass the cutoff that is in use."
        )
    indices = np.append(samples.training.row_indices, samples.search.row_indices)
    weights = context.weights[indices] / context.weights[indices].sum()
    groups = membership.create_groups(weights, "data", indices)
    if baseline is None:
        base = select_baseline(membership, groups, declines[indices])
    else:
        base = find_group(baseline, names, "baseline")
    sizes = np.minimum(samples.search.groups.count_rows(), samples.confirmation.groups.count_rows())
    if group is None:
        high = np.nan_to_num(groups.compute_ratios(1 - declines[indices], base).high, nan=np.inf)
        others = [code for code in range(len(names)) if code != base]
        code = min(
            others, key=lambda k: (sizes[k] < MIN_COMPARED_ROWS, membership.is_missing[k], high[k])
        )
    elif (code := find_group(group, names, "group")) == base:
        raise ValueError(f"`group` is {group!r}, which is the baseline. Pass another `baseline`.")
    if sizes[smaller := min(code, base, key=sizes.__getitem__)] < MIN_COMPARED_ROWS:
        raise ValueError(
            f"The group {names[smaller]!r} of `by` has {sizes[smaller]} rows to guide or to "
            f"confirm the search, and each takes {MIN_COMPARED_ROWS}. Merge groups, or add rows."
        )
    return Criterion(decision.definition.adverse, decision.cutoff, approval_rate, code, base)


def _mark_frontier(evaluations: Sequence[Evaluation]) -> Bools:
    """Return a mask of the Pareto frontier of performance and parity, with one of any ties."""
    points = np.array([(e.performance.value, e.parity) for e in evaluations])
    order = np.lexsort(-points.T[::-1])
    best_parities = np.maximum.accumulate(points[order, 1])
    return np.isin(np.arange(len(points)), order[np.diff(best_parities, prepend=-1) > 0])


def _summarize_evaluation(evaluation: Evaluation) -> dict[str, float]:
    approvals, code = evaluation.approvals, evaluation.criterion.group
    return {
        **_create_estimate_fields(
            "adverse_impact_ratio", *(a[code] for a in astuple(evaluation.ratios))
        ),
        **_create_estimate_fields(
            "performance", evaluation.performance.value, *evaluation.performance.interval
        ),
        "approval_rate": float(evaluation.sample.labelled.weights @ approvals.values),
        "cutoff": approvals.cutoff,
        "tied_share": approvals.tied_share,
    }


def _compare_evaluations(
    evaluation: Evaluation, original: Evaluation, names: Sequence[Hashable], critical_value: float
) -> dict[str, Any]:
    """Return the paired changes from `original`, and whether the candidate `is_improved`."""
    change, stderr = evaluation.compare_ratios(original, evaluation.criterion.group)
    metric, harmed = original.performance.metric, []
    loss = estimate_metric(evaluation.scored_rows, metric, original.scored_rows)
    for code in np.flatnonzero(evaluation.ratios.values < CUSTOMARY_RATIO).tolist():
        group_change, group_stderr = evaluation.compare_ratios(original, code)
        harmed += [format_value(names[code])] * bool(group_change < -Z_95 * group_stderr)
    is_gain = change > critical_value * stderr and evaluation.parity > original.parity
    return {
        **_create_estimate_fields("ratio_change", change, *compute_normal_interval(change, stderr)),
        **_create_estimate_fields("performance_change", loss.value, *loss.interval),
        "harmed_groups": join_words(harmed, len(names)),
        "is_improved": is_gain and not harmed,
    }


def _create_estimate_fields(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
