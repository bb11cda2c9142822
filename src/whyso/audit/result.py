"""The result of an audit."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from html import escape
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from whyso.audit.finding import Finding, Status
from whyso.audit.parameters import serialize_parameter
from whyso.results.json_values import format_json
from whyso.results.result import format_black_box_facts, format_notebook_block
from whyso.runtime.pickling import VersionedPickle
from whyso.text.format import format_count, replace_control_characters, suggest_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

JSON_VERSION = 1
LABELS = ("fail", "warn", "note", "pass", "skipped")  # by severity
AnyFinding = TypeVar("AnyFinding", bound=Finding)
_COLUMNS = ("check", *(f.name for f in fields(Finding) if f.name not in ("check", "template")))


@dataclass(frozen=True)
class ThresholdChange:
    """A check's threshold that the user set to `value` in place of `default`."""

    check: str
    name: str
    value: float
    default: float
    description: str


@dataclass(frozen=True, eq=False, repr=False)
class Audit(VersionedPickle):
    """The findings of an audit. `audit["leakage"]` returns those of one check.

    Attributes:
        findings: In the order of the checks.
        questions: The question of each check that was selected, by its name.
        rows: The number of rows with Shapley values.
        reference_rows: The number of rows in `data`.
        note: Why the model was explained as a black box, if it was.
        changed_thresholds: The thresholds that differ from their defaults.
    """

    findings: tuple[Finding, ...]
    questions: Mapping[str, str]
    rows: int
    reference_rows: int
    note: str | None
    changed_thresholds: tuple[ThresholdChange, ...] = ()

    @property
    def status(self) -> Status:
        """The most severe defect's status; with none, "pass", or "skipped" if `is_untested`."""
        if self.defects:
            return self.defects[0].status
        is_skipped = self.is_untested or _find_worst_status(self.findings) == "skipped"
        return "skipped" if is_skipped else "pass"

    @property
    def is_untested(self) -> bool:
        """Whether the model's quality was to be checked, and there were no usable outcomes."""
        return any(f.check == "model_quality" and f.status == "skipped" for f in self.findings)

    @property
    def defects(self) -> tuple[Finding, ...]:
        """The faults of the model, its data or its evaluation, with the failures first."""
        return tuple(finding for finding in self.raised if finding.is_defect)

    @property
    def notes(self) -> tuple[Finding, ...]:
        """The warnings about how to read a result, which do not affect `status`."""
        return tuple(finding for finding in self.findings if finding.is_note)

    @property
    def raised(self) -> tuple[Finding, ...]:
        """The defects, and then the notes."""
        return tuple(finding for finding in sort_by_severity(self.findings) if finding.is_raised)

    @property
    def statuses(self) -> dict[str, Status]:
        """The most severe status of each check."""
        return {check: _find_worst_status(self[check]) for check in self.questions}

    @property
    def labels(self) -> dict[str, str]:
        """`statuses`, with "note" for a check that raised only notes."""
        return {check: _get_label(sort_by_severity(self[check])[0]) for check in self.questions}

    @property
    def facts(self) -> list[str]:
        """Lines with the verdict and its tally, the rows used, and each changed threshold."""
        counts = Counter(self.labels.values())
        tally = ", ".join(f"{counts[label]} {label}" for label in LABELS if counts[label])
        verdict = format_count(len(self.defects), "defect") if self.defects else "no defect found"
        if self.is_untested:
            verdict += ", but the model was not tested against outcomes"
        elif self.status == "skipped":
            verdict = "nothing was tested"
        total = format_count(self.reference_rows, "reference row")
        sample = f"all {total}" if self.rows == self.reference_rows else f"{self.rows:,} of {total}"
        return [
            f"Audit of {format_count(len(self.questions), 'check')} ({tally}): {verdict}",
            *([f"Shapley values are of {sample}."] if self.rows else []),
            *format_black_box_facts(self.note),
            *(
                f"The threshold {c.check}.{c.name} was changed from {c.default:g} to {c.value:g}."
                for c in self.changed_thresholds
            ),
        ]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, check: str) -> tuple[Finding, ...]:
        if check not in self.questions:
            raise KeyError(f"No check {check!r} was run. {suggest_name(check, self.questions)}")
        return tuple(finding for finding in self.findings if finding.check == check)

    def to_frame(self) -> pd.DataFrame:
        """Return a frame with a row for each finding."""
        return pd.DataFrame([_to_record(finding) for finding in self.findings])

    def to_json(self) -> str:
        """Return a JSON document whose layout its `version` identifies."""
        document = {
            "version": JSON_VERSION,
            "status": self.status,
            "rows": self.rows,
            "reference_rows": self.reference_rows,
            "changed_thresholds": [asdict(change) for change in self.changed_thresholds],
            "findings": [_to_record(finding) for finding in self.findings],
        }
        return format_json(document, serialize_parameter)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each check's status beside the features that it flagged, and return the axes."""
        from whyso.plots.statuses import draw_statuses

        flagged_names = [
            dict.fromkeys(str(name) for f in self[check] if f.is_raised for name in f.features)
            for check in self.questions
        ]
        remarks = [", ".join(list(names)[:2]) + ", …" * (len(names) > 2) for names in flagged_names]
        return draw_statuses(list(self.questions), list(self.labels.values()), remarks, ax)

    def __repr__(self) -> str:
        name_width = max(map(len, self.questions))
        lines = list(map(replace_control_characters, self.facts))
        for finding in sort_by_severity(self.findings):
            name = replace_control_characters(finding.check)
            prefix = f"  {_get_label(finding):<7}  {name:<{name_width}}  "
            wrapper = textwrap.TextWrapper(100, prefix, " " * len(prefix))
            lines.append(wrapper.fill(replace_control_characters(finding.message)))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">{}</td>'
        rows = ((_get_label(f), f.check, f.message) for f in sort_by_severity(self.findings))
        body = "".join(f"<tr>{''.join(cell.format(escape(c)) for c in row)}</tr>" for row in rows)
        title, *facts = self.facts
        return format_notebook_block(title, facts, f"<table><tbody>{body}</tbody></table>")


def sort_by_severity(findings: Iterable[AnyFinding]) -> list[AnyFinding]:
    """Return the findings from the failures down, with defects before notes.

    An error of level follows the others of its severity, since one of them may be its cause.
    """
    level_codes = "level_error", "coverage_error"
    return sorted(findings, key=lambda f: (LABELS.index(_get_label(f)), f.code in level_codes))


def _get_label(finding: Finding) -> str:
    return "note" if finding.is_note else finding.status


def _find_worst_status(findings: Sequence[Finding]) -> Status:
    return sort_by_severity(findings)[0].status


def _to_record(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in _COLUMNS}
