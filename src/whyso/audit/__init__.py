"""The audit: whether an explanation can be trusted, and why not."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.checks import CHECKS
from whyso.audit.checks.model_quality import NO_SKILL_CODES
from whyso.audit.finding import CheckNotApplicable, Finding
from whyso.audit.plan import AuditPlan, get_check_options
from whyso.audit.result import Audit
from whyso.models.reference_context import CacheKey
from whyso.runtime.progress import Progress
from whyso.text.format import get_first_line

__all__ = [
    "CHECKS",
    "NO_SKILL_CODES",
    "Analysis",
    "Audit",
    "Check",
    "Finding",
    "Threshold",
    "has_cached_findings",
    "run_audit",
]

_FINDINGS_KEY = CacheKey("findings")


def run_audit(analysis: Analysis, plan: AuditPlan, reuse: bool = False) -> Audit:
    """Return the findings of the plan's checks.

    With `reuse`, a built-in check that has already run with the same options does not run again.
    A custom check always runs, since it may read state that has changed.
    """
    findings: list[Finding] = []
    latest: dict[object, list[Finding]] = analysis.context.get_cached(_FINDINGS_KEY, dict)
    with Progress("Auditing", len(plan.checks)) as progress:
        for name, check in plan.checks.items():
            thresholds, option = plan.thresholds[name], get_check_options(analysis).get(name)
            key = name, analysis.max_rows, repr(option), *thresholds.items()
            try:
                results = (reuse and latest.get(key)) or _run_check(check, analysis, thresholds)
            except Exception as error:
                if name in CHECKS:  # the error is the model's or the data's, so it keeps its type
                    raise
                raise RuntimeError(
                    f"The check {name!r} raised {type(error).__name__}: {get_first_line(error)}"
                ) from error
            if name in CHECKS:
                latest[key] = deepcopy(results)  # the caller can edit a finding's `details`
            findings += [replace(f, check=name, kind=check.get_kind(f)) for f in results]
            progress.advance(1)
    return Audit(
        findings=tuple(findings),
        questions={name: check.question for name, check in plan.checks.items()},
        rows=analysis.explained_row_count,
        reference_rows=len(analysis.context.reference),
        note=analysis.context.model.fallback_reason,
        changed_thresholds=plan.changed_thresholds,
    )


def has_cached_findings(analysis: Analysis) -> bool:
    """Return whether a built-in check has already run on the analysis's context."""
    return bool(analysis.context.get_cached(_FINDINGS_KEY, dict))


def _run_check(check: Check, analysis: Analysis, thresholds: Thresholds) -> list[Finding]:
    """Return at least one finding, each validated. A check that yields none has passed."""
    try:
        result = check.run(analysis, dict(thresholds))
        findings = list(result) if isinstance(result, Iterable) else [result]
    except CheckNotApplicable as error:
        return [error.finding]
    for finding in findings:
        if not isinstance(finding, Finding):
            raise TypeError(f"`run` must return `whyso.Finding` objects, and not {result!r}.")
        for feature in finding.features:
            analysis.quote_feature(feature)  # raises for an unknown name
    return findings or [Finding("pass", "The check found no fault.")]
