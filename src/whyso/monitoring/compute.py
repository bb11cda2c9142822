"""Turning an accumulator's totals into a result, with the findings of every period."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from whyso.audit.finding import Finding
from whyso.audit.parameters import Phrase
from whyso.audit.result import sort_by_severity
from whyso.data.table import Table
from whyso.monitoring.accumulator import DriftAccumulator
from whyso.monitoring.bins import format_ranges
from whyso.monitoring.comparison import Comparison
from whyso.monitoring.disclosure import Disclosure
from whyso.monitoring.input_findings import CHECK, InputReview
from whyso.monitoring.outcomes import OutcomeReview, Outcomes, review_outcomes
from whyso.monitoring.output_findings import OutputReview, list_outcome_findings
from whyso.monitoring.result import DriftResult
from whyso.results.output_axis import get_unit_fields, squeeze_output_axis
from whyso.results.selection import get_column_label
from whyso.text.prose import format_name

Result = TypeVar("Result", bound=DriftResult)

SIGNIFICANCE = 0.005  # of each kind of test, over all columns, outputs and periods
MIN_TESTED_ROWS = 10
MIN_SENSITIVE_ROWS = 300  # below which a pass says that small shifts can go unseen


def create_result(
    accumulator: DriftAccumulator, disclosure: Disclosure, result_class: type[Result]
) -> Result:
    """Return the result for all the rows in `accumulator`, with one for each of its periods."""
    summaries, baseline = accumulator.summarize_periods(), accumulator.baseline
    significance = SIGNIFICANCE / (len(summaries) + (len(summaries) > 1))
    rule = None if accumulator.declines is None else accumulator.declines.decision
    review = review_outcomes(accumulator.outcome_context, accumulator.labelled, significance, rule)
    builder = _ResultBuilder(accumulator, disclosure, review, significance)
    samples = {k: rows.table for k, (rows, _) in accumulator.inspected.collect_samples().items()}
    parts = {}
    for label, summary in summaries.items():
        comparison = Comparison(baseline, summary)
        outcomes = None if review is None else review.by_period.get(label)
        findings = builder.list_findings(comparison, samples.get(label), outcomes)
        parts[label] = result_class(**builder.collect_fields(comparison, outcomes, findings))
    if not accumulator.has_periods:
        return next(iter(parts.values()))

    pooled = Comparison(baseline, reduce(add, summaries.values()))
    outcomes = None if review is None else review.pooled
    # A finding would disclose a tiny period's figures. The pooled pass still counts its rows.
    described = {
        k: p.findings for k, p in parts.items() if p.row_count >= disclosure.min_group_rows
    }
    findings = _merge_periods(described, list(parts)[-1])
    # Small periods can share a shift that is within chance in each.
    if len(parts) > 1 or not described:
        subjects = {_get_subject(finding) for finding in findings}
        findings += [
            _add_period(finding, Phrase("All periods together"), Phrase(""), {})
            for finding in builder.list_findings(pooled, None, outcomes)
            if _get_subject(finding) not in subjects
        ]
    fields = builder.collect_fields(pooled, outcomes, findings)
    fields["by_period"] = parts
    return result_class(**fields)


def _get_subject(finding: Finding) -> Hashable:
    """Return the feature of a finding on an input, and the code of any other."""
    return ("feature", finding.features[0]) if "effect" in finding.details else finding.code


def _merge_periods(findings: Mapping[Hashable, Sequence[Finding]], last: Hashable) -> list[Finding]:
    """Return one finding for each code and subject: the latest of the most severe."""
    groups: dict[tuple[str | None, Hashable], dict[Hashable, Finding]] = {}
    for label, period_findings in reversed(list(findings.items())):
        for finding in period_findings:
            if finding.is_raised or finding.code == "unexplained_scores":
                groups.setdefault((finding.code, _get_subject(finding)), {}).setdefault(
                    label, finding
                )
    merged = []
    is_last_judged = last in findings and all(f.code != "too_few_rows" for f in findings[last])
    last_subjects = {subject for (_, subject), group in groups.items() if last in group}
    for (_, subject), group in groups.items():
        finding, labels = sort_by_severity(list(group.values()))[0], list(group)[::-1]
        label = next(label for label, other in group.items() if other is finding)
        template = ""
        if len(labels) > 1:
            template = " It is raised in {count} of {total} periods, between {first} and {last}."
        if is_last_judged and subject not in last_subjects:
            template += " The last period does not show it."
        ends = {"first": format_name(labels[0]), "last": format_name(labels[-1])}
        suffix = Phrase(template, {"count": len(labels), "total": len(findings), **ends})
        prefix = Phrase("{period}", {"period": format_name(label)})
        merged.append(_add_period(finding, prefix, suffix, {"period": label, "periods": labels}))
    return merged


def _add_period(finding: Finding, prefix: Phrase, suffix: Phrase, details: Any) -> Finding:
    parameters = {
        "when": prefix,
        "what": Phrase(finding.template, finding.parameters),
        "span": suffix,
    }
    return finding.with_message(
        "{when}: {what}{span}", parameters, details={**finding.details, **details}
    )


def _rank_finding(finding: Finding) -> tuple[bool, bool, float]:
    """Return a sort key: refusals, then the inputs by their effect, and then the outputs."""
    effect = finding.details.get("effect")
    return finding.code != "refused_rows", effect is None, -np.nan_to_num(effect or 0.0)


@dataclass(frozen=True, eq=False)
class _ResultBuilder:
    accumulator: DriftAccumulator
    disclosure: Disclosure
    review: OutcomeReview | None
    significance: float

    def list_findings(
        self, comparison: Comparison, sample: Table | None, outcomes: Outcomes | None
    ) -> list[Finding]:
        inputs = InputReview(comparison, sample, self.disclosure, self.significance)
        findings, count = inputs.list_findings(), comparison.scored_count
        if count:
            findings += OutputReview(inputs, self.accumulator.declines).list_findings()
        if self.review is not None and outcomes is not None:
            findings += list_outcome_findings(self.review, outcomes, count, self.significance)
        return findings

    def _complete_findings(
        self, comparison: Comparison, outcomes: Outcomes | None, findings: list[Finding]
    ) -> tuple[Finding, ...]:
        """Return the findings in order, with what was ruled out if none is raised."""
        count, review = comparison.row_count, self.review
        if self.accumulator.has_target and outcomes is None:
            message = "No scored row has a known outcome, so performance was not measured."
            findings = [*findings, Finding("skipped", message, check=CHECK, code="no_outcomes")]
        elif review is not None and not review.has_benchmark:
            message = (
                "A loss of performance was not tested, since there are too few earlier outcomes "
                "to compare with. Pass a holdout."
            )
            findings = [*findings, Finding("skipped", message, check=CHECK, code="no_benchmark")]
        if any(finding.is_raised for finding in findings):
            weights = comparison.baseline.context.weights
            if np.ptp(weights[weights > 0]):
                message = (
                    "The reference is weighted and the new rows are not. If they have weights "
                    "too, such as exposures, pass those, since that alone can look like drift."
                )
                findings = [*findings, Finding("skipped", message, check=CHECK, code="no_weights")]
            return tuple(sort_by_severity(sorted(findings, key=_rank_finding)))
        if count < MIN_TESTED_ROWS:
            message = "Drift cannot be told from chance in {count:count row}."
            parameters: dict[str, Any] = {"count": count}
            return Finding(
                "skipped", message, check=CHECK, code="too_few_rows", parameters=parameters
            ), *findings
        subjects = ["no column has a change that moves the predictions materially"]
        if not any(finding.code == "unexplained_scores" for finding in findings):
            subjects.append("the scores have no material shift")
        is_tested = (
            review is not None
            and review.has_benchmark
            and outcomes is not None
            and outcomes.estimates[review.skill_metric.name].has_enough_rows
        )
        if is_tested:
            subjects.append("the outcomes show no material loss of performance")
        message = "In {count:count row}, and allowing for chance, {subjects}."
        message += " So few rows show only a large change." * (count < MIN_SENSITIVE_ROWS)
        parameters = {"count": count, "subjects": subjects}
        return Finding(
            "pass", message, check=CHECK, code="no_drift", parameters=parameters
        ), *findings

    def collect_fields(
        self, comparison: Comparison, outcomes: Outcomes | None, findings: list[Finding]
    ) -> dict[str, Any]:
        """Return the fields of a result without periods."""
        baseline, stderr = comparison.baseline, comparison.stderr
        by_output = {
            "values": comparison.values.T,
            "stderr": None if stderr is None else stderr.T,
            "chance_stderr": comparison.chance_stderr.T,
            "score_shift": comparison.score_shift,
            "score_shift_stderr": comparison.score_stderr,
            "score_psi": comparison.score_psi,
            "chance_psi": comparison.chance_psi,
            "reference_score": baseline.attribution.base,
            "score_std": baseline.score_stds,
        }
        return {
            **{name: squeeze_output_axis(array) for name, array in by_output.items()},
            **get_unit_fields(baseline.context, "score"),
            **self._collect_decline_fields(comparison),
            **self._collect_outcome_fields(outcomes),
            "feature_groups": baseline.context.features,
            "feature_psi": comparison.feature_psi,
            "effects": comparison.effects,
            "importance": baseline.importance,
            "findings": self._complete_findings(comparison, outcomes, findings),
            "row_count": comparison.row_count,
            "scored_rows": comparison.scored_count,
            "explained_rows": comparison.summary.explained_count,
            "reference_rows": len(baseline.context.reference),
            "bins": self._tabulate_bins(comparison),
            "score_bins": self._tabulate_scores(comparison),
            "by_period": {},
            "disclosure": self.disclosure,
        }

    @cached_property
    def _reference_bins(self) -> pd.DataFrame:
        baseline, context = self.accumulator.baseline, self.accumulator.baseline.context
        features, records = context.features, []
        for index, (name, bins) in enumerate(
            zip(context.reference.names, baseline.bins, strict=True)
        ):
            feature = features.names[features.column_to_feature[index]]
            label = self.disclosure.mask_label(name, get_column_label(context, index))
            is_public = index in self.disclosure.public_columns
            records += [
                (feature, name, label, *pair, is_public)
                for pair in zip(bins.labels, bins.kinds, strict=True)
            ]
        frame = pd.DataFrame(
            records, columns=["feature", "column", "label", "bin", "kind", "is_public"]
        )
        fractions = baseline.columns.bin_counts
        is_rare = frame["kind"].isin(["level", "range"]) & (
            fractions * baseline.size < self.disclosure.min_group_rows - 0.5
        )
        is_public = frame.pop("is_public") & ~is_rare
        return frame.assign(reference=fractions, new=0.0, is_public=is_public)

    def _tabulate_bins(self, comparison: Comparison) -> pd.DataFrame:
        counts = comparison.totals.columns.bin_counts
        indices = np.flatnonzero((comparison.baseline.columns.bin_counts > 0) | (counts > 0))
        frame = self._reference_bins.take(indices).reset_index(drop=True)
        return frame.assign(new=counts[indices] / comparison.row_count)

    def _tabulate_scores(self, comparison: Comparison) -> pd.DataFrame:
        baseline = comparison.baseline
        units = baseline.context.model.outputs.format_units("score")
        records = [
            (unit, label, baseline.scores.bin_counts[k, j], comparison.score_fractions[k, j])
            for k, (unit, edges) in enumerate(zip(units, baseline.score_edges, strict=True))
            for j, label in enumerate(format_ranges(edges, digits=3))
        ]
        return pd.DataFrame(records, columns=["unit", "bin", "reference", "new"])

    def _collect_decline_fields(self, comparison: Comparison) -> dict[str, Any]:
        if (declines := self.accumulator.declines) is None:
            return dict.fromkeys(["rule", "decline_rate", "reference_decline_rate", "reasons"])
        old, new = declines.reference_reasons.means, comparison.totals.reasons.means
        index = pd.Index(
            comparison.baseline.context.features.names, name="feature", tupleize_cols=False
        )
        return {
            "rule": declines.decision.rule,
            "decline_rate": float(
                comparison.divide_by_scored_count(comparison.totals.declined_count)
            ),
            "reference_decline_rate": declines.reference_rate,
            "reasons": pd.DataFrame({"reference": old, "new": new, "change": new - old}, index),
        }

    def _collect_outcome_fields(self, outcomes: Outcomes | None) -> dict[str, Any]:
        review = self.review
        fields: dict[str, Any] = dict.fromkeys(
            ["performance", "calibration", "bands", "level_kind"]
        )
        fields |= {"outcome_rows": 0 if self.accumulator.has_target else None, "metric_labels": {}}
        if review is None:
            return fields
        metrics = [review.skill_metric, *(e.metric for e in review.pooled.estimates.values())]
        fields |= {
            "metric_labels": {m.name: m.label for m in metrics},
            "level_kind": review.level_kind,
        }
        if outcomes is None:
            return fields
        samples = [("rows", outcomes.evaluated_count, outcomes.estimates)]
        if benchmark := review.benchmark:
            samples.insert(0, (benchmark.sample, benchmark.row_count, benchmark.estimates))
        records = [
            (sample, name, *((e.value, *e.interval) if e.has_enough_rows else [np.nan] * 3), count)
            for sample, count, estimates in samples
            for name, e in estimates.items()
        ]
        columns = ["sample", "metric", "value", "low", "high", "row_count"]
        return fields | {
            "outcome_rows": outcomes.known_count,
            "performance": pd.DataFrame(records, columns=columns),
            "calibration": outcomes.levels,
            "bands": outcomes.bands,
        }
