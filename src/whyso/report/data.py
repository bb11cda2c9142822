"""`ReportData`: the numbers and findings that the page, its JSON form and the narrative render."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whyso.audit.checks import direction
from whyso.audit.checks.direction.repair import Repair
from whyso.audit.parameters import OutputValue
from whyso.data.arrays import Floats
from whyso.decisions.decision import Decision, create_optional_decision
from whyso.decisions.group_gap.membership import Membership
from whyso.decisions.policy import DeclineRule
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.context import Context
from whyso.monitoring.result import DriftResult
from whyso.report import cases
from whyso.report.attachments import find_own_roles, has_same_reference
from whyso.report.code_columns import holds_codes
from whyso.report.effects import Effect, measure_effect
from whyso.report.expectations import Expectation, summarize_expectations, summarize_repair
from whyso.report.fair_lending import ProtectedAttribute, measure_attribute
from whyso.report.findings import Feature, ReportAudit, ReportFinding
from whyso.report.formatter import OutputFormatter
from whyso.report.performance import PagePerformance, evaluate_for_page
from whyso.report.provenance import Provenance, record_provenance
from whyso.report.quality import (
    LevelSummary,
    Quality,
    measure_quality,
    prefetch_challengers,
    summarize_level,
)
from whyso.report.source import ReportSource
from whyso.report.structure import Structure, find_main_output, measure_structure
from whyso.results.importance import Importance
from whyso.runtime.progress import Progress
from whyso.stats.ranking import rank_descending
from whyso.validation.model_comparison.result import ModelComparisonResult
from whyso.validation.performance.groups import Grouping

SUMMARY_FEATURE_COUNT = 6  # also the default `top`
MAX_FEATURES, MAX_SWARMS = 30, 10
# The codes of findings that quote a curve, and their parameters for each rise or fall.
CURVE_CODES = ("reversal", "curve_against_expectation")
_CURVE_PARAMETERS = {"change": "verb", "second_change": "second_verb"}


class RowCounts(NamedTuple):
    reference: int
    is_weighted: bool
    explained: int  # rows with Shapley values
    max_explained: int
    is_sampled: bool  # whether the reference exceeds `max_explained`
    effects: int  # rows for curves and what-ifs


class RuleSummary(NamedTuple):
    cutoff: float
    declines_high: bool
    is_probability: bool
    output: int | None  # the explained output that is compared with `cutoff`, if any
    exposure_unit: str | None  # of the prediction, if that includes each row's own exposure
    approves_at_cutoff: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class PageOptions:
    """The validated arguments of `Explainer.report` that decide what a page holds."""

    top: int = SUMMARY_FEATURE_COUNT
    requested_rows: Sequence[cases.SelectedRow] | None = ()  # None leaves out all single rows
    rule: DeclineRule = field(default_factory=DeclineRule)
    notes: Sequence[str] = ()
    challengers: Mapping[str, Context] | None = field(default_factory=dict)  # None skips all
    comparison: ModelComparisonResult | None = None
    drift: DriftResult | None = None
    groupings: Sequence[Grouping] = ()
    protected: Sequence[Membership] = ()


@dataclass(frozen=True, eq=False)
class ReportData:
    """Everything that is shown, after the privacy filter. It holds no model.

    The narrative of one row needs only the fields up to `rule`, and that of the model those up to
    `structure`. The later ones then keep their defaults.
    """

    formatter: OutputFormatter
    audit: ReportAudit
    features: Sequence[Feature]  # up to `MAX_FEATURES` that contribute, the most important first
    feature_count: int
    contributing_count: int
    rows: RowCounts
    mean_predictions: Floats  # over the reference, for each output
    rule: RuleSummary | None
    declined_fraction: float | None = None
    quality: Quality | str = "it was not measured"  # a clause says why it is unknown
    level: LevelSummary | None = None
    effects: Mapping[Feature, Effect | None] = field(default_factory=dict)  # None if private
    top: int = SUMMARY_FEATURE_COUNT  # how many of `effects` are described in full
    protected: Sequence[ProtectedAttribute] = ()
    structure: Structure | None = None
    expectations: Sequence[Expectation] = ()
    repair: Repair | None = None  # of the expectations, if one is broken
    cases: Sequence[cases.Case] = ()
    notes: Sequence[str] = ()
    performance: PagePerformance | None = None
    provenance: Provenance | None = None
    # These two are the user's results, which their own renderers filter.
    comparison: ModelComparisonResult | None = None
    drift: DriftResult | None = None
    comparison_roles: tuple[str, ...] = ()  # those that this model has in `comparison`
    has_own_drift: bool = False  # whether `drift` is of this model and reference
    # These two are only for plots of their top features, since they cover the unused ones too.
    importance: Importance | None = None
    beeswarm: ShapleyValues | None = None

    @property
    def main_features(self) -> list[Feature]:
        """The features whose effects are described in full; none if the explanation is invalid."""
        return list(self.effects)[: self.top]


def compute_base_data(source: ReportSource, decision: Decision | None) -> ReportData:
    """Return the data with only its required fields, which the audit has already computed."""
    context, explained = source.context, source.analysis.explained
    rows = RowCounts(
        reference=len(context.reference),
        is_weighted=bool(np.ptp(context.weights)),
        explained=len(explained.values),
        max_explained=explained.max_rows,
        is_sampled=explained.is_sampled,
        effects=len(source.analysis.sampled.context.reference),
    )
    summary = None
    if decision is not None:
        output = None if decision.is_complement else cases.find_decision_output(source, decision)
        unit = None if context.model.deployed_model is None else decision.unit
        summary = RuleSummary(
            decision.cutoff,
            decision.sign > 0,
            decision.is_probability,
            output,
            unit,
            decision.approves_at_cutoff,
        )
    return ReportData(
        source.formatter,
        source.audit,
        source.get_top_features(MAX_FEATURES),
        feature_count=len(context.features),
        contributing_count=int(source.privacy.contributes.sum()),
        rows=rows,
        mean_predictions=explained.mean_response,
        rule=summary,
    )


def compute_model_data(
    source: ReportSource, decision: Decision | None, options: PageOptions | None = None
) -> ReportData:
    """Return the data about the model as a whole."""
    data, context = compute_base_data(source, decision), source.context
    options = options or PageOptions()
    quality, top = measure_quality(source, options.challengers), min(options.top, MAX_FEATURES)
    data = replace(data, quality=quality, level=summarize_level(source, quality), top=top)
    if decision is not None:
        is_declined = decision.classify_rows(context.reference)[0]
        data = replace(data, declined_fraction=float(context.weights @ is_declined))
    data = replace(
        data, protected=[measure_attribute(source, m, decision) for m in options.protected]
    )
    if data.audit.is_explanation_invalid or not data.features:
        return data
    count = max(top, SUMMARY_FEATURE_COUNT)  # a smaller `top` changes no test
    effects = {
        feature: measure_effect(source, feature, count if rank < top else 0)
        for rank, feature in enumerate(data.features[:count])
    }
    findings = tuple(_omit_repeated_figures(finding, effects) for finding in data.audit.findings)
    audit = replace(data.audit, findings=findings)
    return replace(data, audit=audit, effects=effects, structure=measure_structure(source))


def compute_page_data(source: ReportSource, options: PageOptions) -> ReportData:
    """Return all the data of a page."""
    requested_rows, notes = options.requested_rows, list(options.notes)
    decision = create_optional_decision(source.context, options.rule)
    if options.challengers is not None:
        prefetch_challengers(source)
    data = compute_model_data(source, decision, options)
    if min(options.top, data.contributing_count) > MAX_FEATURES:
        notes.append(f"The page has room for the charts of {MAX_FEATURES} features, and no more.")
    selected, explained_cases, beeswarm = list(requested_rows or ()), [], None
    if requested_rows is not None:
        selected += cases.select_representative_rows(source, decision) if data.effects else []
        beeswarm = _prepare_beeswarm(source)
    with Progress("Explaining cases", len(selected)) as progress:
        for row in selected:
            explained_cases.append(cases.explain_case(source, row, decision))
            progress.advance(1)
    if not isinstance(data.quality, str):
        performance = evaluate_for_page(source, options.groupings, options.rule)
        data = replace(data, performance=performance)
    comparison, drift, deployed = options.comparison, options.drift, source.context.get_deployed()
    return replace(
        data,
        expectations=summarize_expectations(source, has_cases=requested_rows is not None),
        repair=summarize_repair(source),
        cases=explained_cases,
        notes=notes,
        provenance=record_provenance(source),
        importance=source.relabel_result(source.analysis.importance),
        beeswarm=beeswarm,
        comparison=comparison,
        drift=drift,
        comparison_roles=() if comparison is None else find_own_roles(deployed, comparison),
        has_own_drift=drift is not None and has_same_reference(deployed, drift),
    )


def _prepare_beeswarm(source: ReportSource) -> ShapleyValues:
    """Return one output's Shapley values, with the special values of its top features detected."""
    by_output, output = source.analysis.importance.compute_by_output(), find_main_output(source)
    output = output if by_output[:, output].any() else int(by_output.sum(axis=0).argmax())
    shapley: ShapleyValues = source.relabel_result(source.analysis.shapley_values, output)
    columns = shapley.get_column_indices()[rank_descending(by_output[:, output])[:MAX_SWARMS]]
    codes = {j: shapley.get_codes(j) for j in columns.tolist() if j >= 0}
    for j in (j for j in codes if holds_codes(source.analysis, j)):  # drawn in grey, like levels
        codes[j] = dict.fromkeys(np.unique(shapley.rows.get_column(j).values).tolist(), "")
    return replace(shapley, special_values=codes)


def _omit_repeated_figures(
    finding: ReportFinding, effects: Mapping[Feature, Effect | None]
) -> ReportFinding:
    """Return the finding with no figure that would read as a second value of one in `effects`.

    Directions are tested on local effects over all of a column's values, while an `Effect` is
    usually partial dependence without the tails. So a rise or a fall in both loses its size here,
    and a single turning point in both loses its location.
    """
    if finding.code not in CURVE_CODES or not finding.used_features:
        return finding
    effect, template = effects.get(finding.used_features[0]), finding.template
    if effect is None or effect.grid.feature not in finding.features:
        return finding
    verbs = ["rises" if segment.change > 0 else "falls" for segment in effect.segments]
    parameters = dict(finding.parameters)
    has_same_shape = verbs == [parameters.get("verb"), parameters.get("second_verb")]
    has_one_turn = parameters.get("more_turns") == 0
    if has_same_shape and has_one_turn and parameters["change"].output_index == effect.output:
        template = template.replace(direction.REVERSAL, direction.REVERSAL_WITHOUT_FIGURES)
    for name, verb_name in _CURVE_PARAMETERS.items():
        change = parameters.get(name)
        is_same_curve = isinstance(change, OutputValue) and change.output_index == effect.output
        if is_same_curve and (effect.has_levels or parameters.get(verb_name) in verbs):
            template = template.replace(f" by {{{name}}}", "")
            del parameters[name]
    if template == finding.template:
        return finding
    return finding.with_message(template, parameters, figure=None)
