"""How outcomes and scores differ between groups, and which features account for the difference."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import astuple
from typing import Any

import numpy as np

from whyso.data.arrays import Floats
from whyso.decisions.decision import Decision, create_optional_decision
from whyso.decisions.group_gap.decomposition import decompose_gaps
from whyso.decisions.group_gap.encodings import add_binned_columns
from whyso.decisions.group_gap.groups import Groups, Rates
from whyso.decisions.group_gap.membership import Membership, find_group, resolve_membership
from whyso.decisions.group_gap.outcomes import measure_errors, read_outcomes, squeeze_rates
from whyso.decisions.group_gap.predictability import compute_predictability
from whyso.decisions.group_gap.proxies import compute_group_associations
from whyso.decisions.group_gap.result import GroupGap
from whyso.decisions.policy import DeclineRule
from whyso.models.context import Context, Holdout
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.text.prose import join_sentences

MIN_BASELINE_SHARE = 0.05


def compute_group_gap(
    context: Context,
    by: Any,
    rule: DeclineRule,
    baseline: Hashable | None = None,
    max_rows: int | None = None,
) -> GroupGap:
    """Return each group's rates, and its score gap by feature; see `Explainer.group_gap`."""
    membership = add_binned_columns(context, resolve_membership(context, by))
    base = None if baseline is None else find_group(baseline, membership.names, "baseline")
    decision = create_optional_decision(context, rule)
    return compare_groups(context, membership, decision, base, max_rows)


def compare_groups(
    context: Context,
    membership: Membership,
    decision: Decision | None,
    baseline: int | None,
    max_rows: int | None,
) -> GroupGap:
    """Return the `GroupGap` against the group at index `baseline`; by default, the largest.

    With an exposure, all figures but those of decisions are per unit of it.
    """
    context, deployed = context.get_per_unit(), context.get_deployed()
    groups, outputs = membership.create_groups(context.weights), context.model.outputs
    group_weights = groups.sum_groups(groups.weights)
    base = int(group_weights.argmax()) if baseline is None else baseline
    values, stderr, explained_rows = decompose_gaps(context, groups, base, max_rows)
    fields = _measure_outcomes(deployed, membership, groups, decision)
    responses = deployed.get_perturbation_predictor(context.reference).predict("response")
    exposure = deployed.model.compute_exposure(context.reference)
    predictions = groups.compute_unit_rates(responses, exposure)
    if fields["is_probability"]:
        predictions = Rates(*np.clip(astuple(predictions), 0, 1))
    predictor = context.get_perturbation_predictor(context.reference)
    scores = groups.correction @ groups.compute_weighted_means(predictor.predict("score"))
    used = context.model.get_used_columns()
    group_columns = np.intersect1d(used, np.array(membership.column_indices, np.intp))
    group_features = np.unique(context.features.column_to_feature[group_columns]).tolist()
    predictors = np.setdiff1d(used, group_columns)
    return GroupGap(
        by=membership.label,
        groups=membership.names,
        baseline=membership.names[base],
        rows=groups.count_rows(),
        shares=group_weights,
        prediction=squeeze_rates(predictions),
        score=squeeze_output_axis(scores),
        gap=squeeze_output_axis(scores - scores[base]),
        values=squeeze_output_axis(values),
        stderr=squeeze_output_axis(stderr),
        association=compute_group_associations(context, groups, base),
        predictability=compute_predictability(context, groups, base, predictors),
        group_feature_index=group_features[0]
        if len(group_features) == 1
        else tuple(group_features) or None,
        explained_rows=explained_rows,
        feature_groups=context.features,
        response_units=outputs.format_units("response"),
        has_probabilities=membership.has_probabilities,
        **fields,
        **_measure_declines(context, membership, groups, decision, base),
        **get_unit_fields(context, "score"),
    )


def select_baseline(membership: Membership, groups: Groups, declines: Floats | None) -> int:
    """Return the largest named group, unless a sizeable one is significantly less often declined.

    Against a disadvantaged majority, every adverse impact ratio would be above 1.
    """
    shares = groups.sum_groups(groups.weights)
    shares = np.where(membership.is_missing, shares - 1, shares)
    largest = int(shares.argmax())
    if declines is None:
        return largest
    ratios = groups.compute_ratios(declines, largest)
    is_favoured = (ratios.high < 1) & (shares >= MIN_BASELINE_SHARE)
    return (
        int(np.where(is_favoured, ratios.values, np.inf).argmin()) if is_favoured.any() else largest
    )


def _measure_declines(
    context: Context, membership: Membership, groups: Groups, decision: Decision | None, base: int
) -> dict[str, Any]:
    """Return the fields of `GroupGap` that need only the decision."""
    if decision is None:
        return {"declined": None, "rule": None}
    declines = decision.classify_rows(context.reference)[0].astype(float)
    ratios = groups.compute_ratios(1 - declines, base)
    fields = {
        "declined": squeeze_rates(groups.compute_rates(declines[:, np.newaxis], True)),
        "rule": decision.rule,
        "adverse_impact_ratio": ratios.values,
        "adverse_impact_interval": np.column_stack([ratios.low, ratios.high]),
    }
    if membership.has_probabilities:
        fields["weighted_impact_ratio"] = Groups.compute_ratios(groups, 1 - declines, base).values
    return fields


def _measure_outcomes(
    context: Context, membership: Membership, groups: Groups, decision: Decision | None
) -> dict[str, Any]:
    """Return the fields of `GroupGap` that need targets. Errors are on the holdout if possible."""
    outcomes, note, rates = None, None, None
    if context.target is not None:
        sample = Holdout(context.reference, context.target, context.weights)
        outcomes, note = read_outcomes(context, sample)
    has_classes = outcomes is not None and outcomes.eval_set.classes is not None
    if outcomes is not None and has_classes:
        rates = groups.compute_rates(outcomes.encode_targets(), True, outcomes.is_known)
    elif outcomes is not None:
        exposure = context.model.compute_exposure(context.reference)
        rates = groups.compute_unit_rates(outcomes.encode_targets(), exposure, outcomes.is_known)
    fields: dict[str, Any] = {
        "outcome": rates and squeeze_rates(rates),
        "outcome_note": note,
        "is_probability": context.model.outputs.is_probability or has_classes,
    }
    judged_sample = "data"
    holdout = context.holdout if "holdout" in membership.values else None
    if holdout is not None and (unseen := read_outcomes(context, holdout)[0]) is not None:
        outcomes, judged_sample = unseen, "holdout"
        groups = membership.create_groups(holdout.weights, "holdout")
    if outcomes is None:
        return fields
    errors = measure_errors(context, outcomes, groups, decision)
    note = join_sentences(note, errors.pop("error_note", None)) or None
    return fields | errors | {"judged_sample": judged_sample, "outcome_note": note}
