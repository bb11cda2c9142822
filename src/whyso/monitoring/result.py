"""The result of drift detection."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from whyso.audit.finding import Finding, Status
from whyso.audit.result import sort_by_severity
from whyso.data.arguments import validate_choice
from whyso.data.arrays import Floats, Ints
from whyso.data.features import FeatureGroups
from whyso.monitoring.disclosure import Disclosure
from whyso.results.output_axis import (
    OutputResult,
    create_output_columns,
    format_accuracy,
    format_outputs,
)
from whyso.results.result import MAX_SUMMARY_ROWS, Summary, format_black_box_facts
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number, format_percent, format_rate
from whyso.text.prose import capitalize_first, format_metric

MAX_SUMMARY_FINDINGS = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DriftResult(OutputResult):
    """See `whyso.experiments.drift.Drift`, which adds the plots and the report."""

    OUTPUT_FIELDS: ClassVar[tuple[str, ...]] = (
        *OutputResult.OUTPUT_FIELDS,
        *("chance_stderr", "score_shift", "score_shift_stderr", "score_psi", "chance_psi"),
        *("reference_score", "score_std"),
    )

    feature_groups: FeatureGroups
    feature_psi: Floats
    effects: Floats
    chance_stderr: Floats
    score_shift: Any
    score_shift_stderr: Any
    score_psi: Any
    chance_psi: Any
    reference_score: Any
    score_std: Any
    findings: tuple[Finding, ...]
    row_count: int
    scored_rows: int
    explained_rows: int
    reference_rows: int
    bins: pd.DataFrame
    score_bins: pd.DataFrame
    rule: str | None
    decline_rate: float | None
    reference_decline_rate: float | None
    reasons: pd.DataFrame | None
    outcome_rows: int | None
    performance: pd.DataFrame | None
    calibration: pd.DataFrame | None
    bands: pd.DataFrame | None
    by_period: Mapping[Hashable, Self]
    # For the page:
    importance: Floats  # on the reference, in the unit of `effects`
    metric_labels: Mapping[str, str]  # by name, with the metric of skill first
    level_kind: str | None
    disclosure: Disclosure

    @property
    def features(self) -> list[Hashable]:
        return list(self.feature_groups.names)

    @property
    def status(self) -> Status:
        """The most severe status of any finding, in any period."""
        return sort_by_severity(self.findings)[0].status

    @property
    def raised(self) -> tuple[Finding, ...]:
        """The failures, and then the warnings."""
        return tuple(finding for finding in self.findings if finding.is_raised)

    def take_output(self, index: int) -> Self:
        by_period = {label: part.take_output(index) for label, part in self.by_period.items()}
        return replace(super().take_output(index), by_period=by_period)

    def rank_features(self) -> Ints:
        """Return the feature indices in descending order of effect, and then of PSI."""
        order = rank_descending(np.nan_to_num(self.feature_psi), 1e-9)
        return order[rank_descending(self.effects[order], 1e-9)]

    def to_frame(self, by: Literal["feature", "period"] = "feature") -> pd.DataFrame:
        """Convert the result to a frame.

        Args:
            by: "feature" gives `psi`, `effect`, `value`, `stderr` and `chance_stderr`, in
                descending order of effect. "period" gives `row_count`, `status`, `score_psi`,
                `score_shift`, any `decline_rate`, and each metric.

        Returns:
            A frame with a row for each feature or period. With several outputs, a column that
            differs between them is repeated, as in `value setosa`.

        Example:
            >>> ex.detect_drift(X[:500]).to_frame().columns.tolist()
            ['psi', 'effect', 'value', 'stderr', 'chance_stderr']
        """
        validate_choice("by", by, ("feature", "period"))
        if by == "period":
            return self._tabulate_periods()
        stderr = np.zeros_like(self.values) if self.stderr is None else self.stderr
        arrays = {"value": self.values, "stderr": stderr, "chance_stderr": self.chance_stderr}
        columns = {"psi": self.feature_psi, "effect": self.effects}
        index = pd.Index(self.features, name="feature", tupleize_cols=False)
        frame = pd.DataFrame(columns | create_output_columns(arrays, self.outputs), index)
        return frame.iloc[self.rank_features()]

    def _tabulate_periods(self) -> pd.DataFrame:
        if not self.by_period:
            raise ValueError('by="period" needs periods. Pass `period` to `detect_drift`.')
        parts, index = self.by_period.values(), pd.Index(list(self.by_period), name="period")

        def collect_values(*names: str) -> dict[str, Any]:
            return {name: np.array([getattr(part, name) for part in parts]) for name in names}

        columns = collect_values("row_count", "status")
        columns |= create_output_columns(collect_values("score_psi", "score_shift"), self.outputs)
        columns |= collect_values(*["decline_rate"] * (self.rule is not None))
        columns |= collect_values(*["outcome_rows"] * (self.outcome_rows is not None))
        for metric in self.metric_labels:
            columns[metric] = [part.get_metric(metric)[0] for part in parts]
        return pd.DataFrame(columns, index)

    def get_metric(self, metric: str) -> tuple[float, float, float]:
        """Return a metric of the new rows and the ends of its interval; NaN if there is none."""
        if (table := self.performance) is None:
            return np.nan, np.nan, np.nan
        row = table[(table["sample"] == "rows") & (table["metric"] == metric)].iloc[0]
        return float(row["value"]), float(row["low"]), float(row["high"])

    def find_main_output(self) -> int:
        """Return the index of the output whose score has the largest PSI."""
        return int(np.nan_to_num(np.atleast_1d(self.score_psi)).argmax())

    def _build_summary(self) -> Summary:
        periods = f" in {format_count(len(self.by_period), 'period')}" if self.by_period else ""
        title = (
            f"Drift of {format_count(self.row_count, 'row')}{periods}, against "
            f"{format_count(self.reference_rows, 'reference row')}: {self.status}"
        )
        facts = []
        for finding in self.findings[:MAX_SUMMARY_FINDINGS]:
            prefix = f"  {finding.status:<7}  "
            facts += textwrap.wrap(
                finding.message, 100, initial_indent=prefix, subsequent_indent=" " * len(prefix)
            )
        if (excess := len(self.findings) - MAX_SUMMARY_FINDINGS) > 0:
            facts.append(f"  … and {format_count(excess, 'more finding')}")
        facts += self._format_facts()
        shown = self.rank_features()[:MAX_SUMMARY_ROWS]
        table = [["feature", "PSI", "effect", *self._format_headers("part of the shift")]]
        for j in shown:
            figures = f"{self.feature_psi[j]:.3f}", f"{self.effects[j]:.3f}"
            table.append(
                [self.feature_groups.labels[j], *figures, *format_outputs(self.values[j], True)]
            )
        return Summary(title, facts, table, len(self.features) - len(shown))

    def _format_facts(self) -> list[str]:
        facts = ["Each period is judged alone. The figures below pool them."] * bool(self.by_period)
        if not self.scored_rows:
            return facts
        main = self.take_output(self.find_main_output())
        shift = format_number(main.score_shift, signed=True)
        facts.append(f"Score PSI {main.score_psi:.3f}. The mean {main.unit} changed by {shift}.")
        if self.decline_rate is not None and self.reference_decline_rate is not None:
            rates = map(format_percent, (self.decline_rate, self.reference_decline_rate))
            facts.append("{} of rows are declined, against {}.".format(*rates))
        facts += self._describe_outcomes()
        if self.stderr is not None:
            method = f"Parts are from {format_count(self.explained_rows, 'row')}"
            facts.append(format_accuracy(self.stderr, method))
        return facts + format_black_box_facts(self.note)

    def get_level_format(self) -> Callable[[float], str]:
        """Return the function that formats an observed or a predicted level."""
        return format_rate if self.level_kind in ("probability", "coverage") else format_number

    def find_worst_output(self) -> str | None:
        """Return the output whose level is least plausible; None if the task has no level."""
        table = self.calibration
        if table is None or table.empty or self.level_kind == "untested":
            return None
        return str(table["output"].iloc[table["p_value"].fillna(1).argmin()])

    def _describe_outcomes(self) -> list[str]:
        """Return lines on the main metric and on the level; none without known outcomes."""
        if self.performance is None or self.calibration is None:
            return []
        name, label = next(iter(self.metric_labels.items()))
        values = self.performance[self.performance["metric"] == name].set_index("sample")["value"]
        lines, rows = [], format_count(self.outcome_rows or 0, "row")
        if not np.isnan(values["rows"]):
            benchmarks = values.drop("rows").dropna().items()
            against = "".join(f", against {format_metric(v)} on the {k}" for k, v in benchmarks)
            estimate = f"{capitalize_first(label)} {format_metric(values['rows'])}"
            lines.append(f"{estimate} on {rows} with an outcome{against}.")
        if (output := self.find_worst_output()) is not None:
            level = self.calibration[self.calibration["output"] == output].iloc[0]
            observed, predicted = map(self.get_level_format(), level[["observed", "predicted"]])
            subject = "Coverage" if self.level_kind == "coverage" else "Outcomes"
            lines.append(f"{subject} ({output}): {observed} observed, {predicted} predicted.")
        return lines
