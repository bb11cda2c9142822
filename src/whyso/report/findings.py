"""The audit as the report sees it: redacted findings, which are looked up by code or by aspect."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from whyso.audit import NO_SKILL_CODES, Audit, Finding
from whyso.audit.checks.holdout_inputs import BROKEN_INPUT_CODES
from whyso.audit.result import sort_by_severity


@dataclass(frozen=True)
class Feature:
    """A column or a group that the report may name."""

    index: int
    name: Hashable
    label: str
    column_count: int
    share: float  # of the total importance
    relative_stderr: float  # of its importance


@dataclass(frozen=True, kw_only=True)
class ReportFinding(Finding):
    """A redacted finding, with what its check declares for its code."""

    used_features: tuple[Feature, ...]  # those of `features`, in the same order
    is_about_unused: bool  # whether its first feature is one that the model does not use
    aspects: set[str]
    summary: str  # the template for the first screen; empty if the check has none
    caveat: str | None  # the template to print beside what is affected; None for the summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReportAudit(Audit):
    """An audit whose `find_` methods search its raised findings, the most severe first."""

    findings: tuple[ReportFinding, ...]
    omitted_checks: tuple[str, ...]  # the default checks that did not run

    @property
    def has_no_skill(self) -> bool:
        """Whether the model fails for predicting no better than chance, on a sound holdout."""
        has_failed = any(finding.status == "fail" for finding in self.find_by_code(*NO_SKILL_CODES))
        return has_failed and not self.has_broken_holdout

    @property
    def has_broken_holdout(self) -> bool:
        """Whether a column of the holdout is broken, which spoils every figure on it."""
        return bool(self.find_by_code(*BROKEN_INPUT_CODES))

    @property
    def is_explanation_invalid(self) -> bool:
        """Whether the features' effects are noise, or are wrongly computed."""
        return self.has_no_skill or bool(self.find_failures("values"))

    def find_flagged(self, feature: Feature | None = None) -> list[ReportFinding]:
        """Return all the defects and notes, or those that name `feature`."""
        findings = (f for f in self.findings if feature is None or feature in f.used_features)
        return sort_by_severity(finding for finding in findings if finding.is_raised)

    def find_by_code(self, *codes: str, feature: Feature | None = None) -> list[ReportFinding]:
        return [finding for finding in self.find_flagged(feature) if finding.code in codes]

    def find_by_aspect(self, *aspects: str, feature: Feature | None = None) -> list[ReportFinding]:
        return [f for f in self.find_flagged(feature) if f.aspects.intersection(aspects)]

    def find_failures(self, *aspects: str) -> list[ReportFinding]:
        return [finding for finding in self.find_by_aspect(*aspects) if finding.status == "fail"]

    def find_leaks(self, certain: bool = False) -> list[Feature]:
        """Return the used features that are suspected leaks; with `certain`, those that fail."""
        findings = (f for f in self.find_by_code("leak") if f.status == "fail" or not certain)
        return [leak for f in findings if not f.is_about_unused for leak in f.used_features[:1]]

    def find_correlated(self, feature: Feature) -> list[Feature]:
        """Return the used features that carry the same information as `feature`."""
        findings = self.find_by_code("collinear", feature=feature)
        return [
            other for finding in findings for other in finding.used_features if other != feature
        ]


def sort_features(features: Iterable[Feature]) -> list[Feature]:
    """Return the distinct features in descending order of importance."""
    return sorted(set(features), key=lambda feature: (-feature.share, feature.index))
