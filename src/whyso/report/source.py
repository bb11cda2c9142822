"""What `ReportData` is computed from. Sections and sentences never receive it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from whyso.audit import CHECKS, Analysis, Check, Finding, Thresholds, run_audit
from whyso.audit.parameters import map_parameters
from whyso.audit.plan import AuditPlan, create_plan
from whyso.evaluation.calibration import find_level_error
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey
from whyso.report.findings import Feature, ReportAudit, ReportFinding
from whyso.report.formatter import OutputFormatter, create_formatter
from whyso.report.privacy import PrivacyFilter
from whyso.text.prose import format_name

_CASE_ASPECTS = {"model", "values", "explanation", "cases"}
# A finding's `details` are untyped, so they cannot be redacted. Sentences need only these.
_PUBLIC_DETAILS = {"at", "until", "output", "cause", "sample"}
_PUBLIC_DETAILS |= {"row_fraction", "on_data", "calibration_gap"}


@dataclass(frozen=True, eq=False)
class ReportSource:
    """The audit's own `Analysis` and plan, with the lazy results that every part needs."""

    analysis: Analysis
    plan: AuditPlan

    @property
    def context(self) -> Context:
        return self.analysis.context

    @cached_property
    def privacy(self) -> PrivacyFilter:
        return PrivacyFilter(self.analysis)

    @cached_property
    def formatter(self) -> OutputFormatter:
        level_error = find_level_error(self.context, self.plan.level_tolerance)
        return create_formatter(self.context, level_error)

    @cached_property
    def audit(self) -> ReportAudit:
        audit = run_audit(self.analysis, self.plan, reuse=True)
        audit = replace(audit, findings=tuple(map(self._convert_finding, audit)), note=None)
        return ReportAudit(**vars(audit), omitted_checks=tuple(self.plan.omitted_names))

    @cached_property
    def for_cases(self) -> ReportSource:
        """The source that runs only the checks which affect a single prediction."""
        checks = {k: c for k, c in self.plan.checks.items() if c.get_aspects() & _CASE_ASPECTS}
        return ReportSource(self.analysis, replace(self.plan, checks=checks))

    def get_feature(self, index: int) -> Feature:
        """Return the feature at `index`, with its name masked if that is private."""
        features, importance = self.context.features, self.analysis.importance
        name, total = features.names[index], importance.values[index].sum()
        stderr = 0.0 if importance.stderr is None else importance.stderr[index].sum()
        return Feature(
            int(index),
            self.privacy.masked_names.get(name, name),
            format_name(self.privacy.mask_label(name, features.labels[index])),
            len(features.get_columns(index)),
            float(self.analysis.relative_importance[index]),
            float(stderr / total) if total else 0.0,
        )

    def get_top_features(self, count: int) -> list[Feature]:
        """Return up to `count` contributing features, in descending order of importance."""
        return list(map(self.get_feature, self.analysis.explained.find_top_features(count)))

    def relabel_result(self, result: Any, output: int | None = None) -> Any:
        """Return a result on the score scale with the report's labels and units, for plotting.

        With `output`, only that output is kept.
        """
        features, outputs = self.context.features, self.formatter.outputs
        labels = tuple(map(self.privacy.mask_label, features.names, features.labels))
        if hasattr(result, "feature_groups"):
            result = replace(result, feature_groups=replace(features, labels=labels))
        else:
            label_by_name = dict(zip(features.names, labels, strict=True))
            result = replace(result, labels=tuple(map(label_by_name.get, result.features)))
        unit, units = outputs.format_unit("score"), outputs.format_units("score")
        result = replace(result, unit=unit, units=units)
        return result if output is None else result.take_output(output)

    def _convert_finding(self, finding: Finding) -> ReportFinding:
        check = self.plan.checks[finding.check]
        indices = list(map(self.privacy.find_used_feature, finding.features))
        if finding.template:
            parameters = map_parameters(self.formatter.format_parameter, finding.parameters)
            finding = finding.with_message(finding.template, parameters)
        finding = self.privacy.redact_finding(finding, check.trust_text)
        figure = finding.figure if check.name in CHECKS else None  # it could be one row's value
        details = {key: value for key, value in finding.details.items() if key in _PUBLIC_DETAILS}
        return ReportFinding(
            **vars(replace(finding, details=details, figure=figure)),
            used_features=tuple(self.get_feature(j) for j in indices if j is not None),
            is_about_unused=indices[:1] == [None],
            aspects=check.get_aspects(finding.code),
            summary=check.get_summary(finding.code),
            caveat=check.get_caveat(finding.code),
        )


def create_source(
    context: Context,
    max_rows: int | None = None,
    expect: Mapping[Hashable, str] | None = None,
    refit: bool = False,
    checks: Iterable[str | Check] | None = None,
    thresholds: Mapping[str, Thresholds] | None = None,
) -> ReportSource:
    """Return the source for these options of `Explainer.audit`, after validating them."""
    analysis = Analysis(context.get_per_unit(), max_rows, refit, False, copy(expect or {}))
    source = ReportSource(analysis, create_plan(analysis, checks, thresholds))
    if checks is not None:  # a custom check may read state that has changed since the last call
        return source
    options = max_rows, refit, repr(analysis.expect), source.plan.changed_thresholds
    return context.get_cached(CacheKey("report source", options), lambda: source)
