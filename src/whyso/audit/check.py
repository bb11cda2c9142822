"""A check as an object: its question, its function, its thresholds and its part in the report."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import NamedTuple, TypeAlias

from whyso.audit.analysis import Analysis
from whyso.audit.finding import KINDS, Finding, Kind
from whyso.audit.parameters import render_template
from whyso.data.arguments import validate_choice

Thresholds: TypeAlias = Mapping[str, float]
ASPECTS = ("model", "values", "explanation", "ranking", "curve", "cases")


class Threshold(NamedTuple):
    """A threshold's default, its meaning for the report's readers, and its inclusive range."""

    default: float
    description: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf

    def validate_value(self, name: str, value: object) -> float:
        """Return `value` as a float. Raises ValueError unless it is a finite number in range."""
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"The threshold {name} is {value!r}. Pass a finite number.")
        if not self.minimum <= float(value) <= self.maximum:
            upper = f"to {self.maximum:g}" if self.maximum < math.inf else "up"
            raise ValueError(
                f"The threshold {name} is {value!r}. Pass a number from {self.minimum:g} {upper}."
            )
        return float(value)


@dataclass(frozen=True, eq=False)
class Check:
    """A test for `audit(checks=...)` and `report(checks=...)` to run.

    `kind`, `affects`, `summary` and `caveat` can each be a mapping from finding codes to values.

    Args:
        name: Identifies the check in results and in `thresholds=`.
        question: What the check asks. The report uses it as a heading.
        run: A function `(analysis, thresholds)` that returns a `Finding`, or several. `thresholds`
            maps each of this check's threshold names to the value in force.
        thresholds: Each threshold's default: a number, or a `whyso.audit.Threshold`.
        kind: What a warning is, unless it has its own `kind`: a "defect", which counts in the
            verdict, or a "note" on how to read a result. A code that a mapping lacks is a defect.
        affects: What a warning or a failure puts in doubt: any of "model", "values",
            "explanation", "ranking", "curve" and "cases".
        summary: A sentence or two for the report: on its first screen for a defect, where it should
            say what to do. `{features}` lists a finding's features.
        caveat: A sentence to print beside what is affected; by default, `summary`.
        trust_text: True states that messages quote names and values only through typed parameters.
            Otherwise the report withholds a message in which it finds private ones.

    Example:
        >>> def check_row_count(analysis, thresholds):
        ...     status = "pass" if len(analysis.data) >= thresholds["min_rows"] else "warn"
        ...     return whyso.Finding(status, f"The reference has {len(analysis.data):,} rows.")
        >>> check = whyso.Check(
        ...     "row_count", "Are there enough rows?", check_row_count, thresholds={"min_rows": 500}
        ... )
        >>> ex.audit(checks=[check]).status
        'pass'
    """

    name: str
    question: str
    run: Callable[[Analysis, Thresholds], Finding | Iterable[Finding]]
    _: KW_ONLY
    thresholds: Mapping[str, float | Threshold] = field(default_factory=dict)
    kind: Kind | Mapping[str, Kind] = "defect"
    affects: Collection[str] | Mapping[str, Collection[str]] = ()
    summary: str | Mapping[str, str] = ""
    caveat: str | Mapping[str, str] | None = None
    trust_text: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text for text in (self.name, self.question)):
            raise TypeError("A check's `name` and `question` must be strings that are not empty.")
        if {"{", "}"} & set(self.name):
            raise ValueError(f"`name` is {self.name!r}. Pass a name without braces.")
        if not callable(self.run):
            raise TypeError(f"`run` is {self.run!r}. Pass a function `(analysis, thresholds)`.")
        for name, threshold in self.get_thresholds().items():
            threshold.validate_value(f"{self.name}.{name}", threshold.default)
        for kind in self.kind.values() if isinstance(self.kind, Mapping) else [self.kind]:
            validate_choice("kind", kind, KINDS)
        for aspect in self.get_aspects():
            validate_choice("affects", aspect, ASPECTS)
        for texts in self.summary, self.caveat or "":
            for text in texts.values() if isinstance(texts, Mapping) else [texts]:
                try:
                    render_template(text, {"features": ""})
                except ValueError as error:
                    raise ValueError(
                        f"A `summary` or `caveat` is {text!r}, but its only field can be "
                        "{features}. Write any other brace twice."
                    ) from error

    def get_thresholds(self) -> dict[str, Threshold]:
        """Return each threshold's definition."""
        return {
            name: value if isinstance(value, Threshold) else Threshold(value)
            for name, value in self.thresholds.items()
        }

    def get_kind(self, finding: Finding) -> Kind | None:
        """Return the kind of one of this check's findings; None unless it is raised."""
        if finding.status != "warn":
            return "defect" if finding.is_raised else None
        declared = self.kind if isinstance(self.kind, str) else self.kind.get(finding.code)
        return finding.kind or declared or "defect"

    def get_aspects(self, code: str | None = None) -> set[str]:
        """Return what a finding with `code` affects; by default, what any finding may affect."""
        by_code = self.affects if isinstance(self.affects, Mapping) else {code: self.affects}
        groups = by_code.values() if code is None else [by_code.get(code, ())]
        return set().union(*([group] if isinstance(group, str) else group for group in groups))

    def get_summary(self, code: str) -> str:
        """Return the template of the summary for `code`, or "" if there is none."""
        return self.summary if isinstance(self.summary, str) else self.summary.get(code, "")

    def get_caveat(self, code: str) -> str | None:
        """Return the template of the caveat for `code`: "" for none, and None for the summary."""
        return self.caveat.get(code, "") if isinstance(self.caveat, Mapping) else self.caveat
