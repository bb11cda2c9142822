"""The result of `Explainer.evaluate_performance`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from whyso.results.json_values import format_json
from whyso.results.result import Result, Summary
from whyso.text.format import format_count, join_words
from whyso.validation.performance import display
from whyso.validation.performance.fields import PerformanceTables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

JSON_VERSION = 1
TABLE_NAMES = (
    *("metrics", "output_metrics", "calibration", "calibration_summary", "roc", "lift", "cutoffs"),
    *("group_metrics", "group_calibration", "challengers", "weak_segments"),
)
_SEGMENT_COLUMNS = "rule output problem row_count share predicted observed low high slope p_value"


@dataclass(frozen=True, eq=False, repr=False)
class PerformanceEvaluation(PerformanceTables, Result):
    """How well a model predicts, on `data` beside the holdout.

    Each frame has a `sample` column, and with several outputs those by output have an `output`
    column. `low` and `high` are a 95% interval. A frame that does not apply is empty.

    Attributes:
        metrics: The `value` of each `metric`; with several outputs, their mean.
        output_metrics: The same for each class or target, if there are several.
        calibration: `predicted` and `observed` by score `band`, with their `difference`, `ratio`
            and test. `is_error` marks a difference that is significant and material.
        calibration_summary: The same over all rows, with the calibration `slope`.
        roc: Points of a classifier's ROC curve.
        lift: The outcome rate and `lift` by band, from the adverse end, and their running totals.
        cutoffs: With `adverse`, the decline rate and the outcome rates at each `cutoff`.
        group_metrics: With `by`, `metrics` for each `group`.
        group_calibration: With `by`, `predicted` and `observed` for each `group`.
        challengers: Each challenger's `value`, the best first. `difference`, `low` and `high` are
            the model's lead over it.
        segments: The `weak_segments` with their conditions; None if none could be searched for.
        level_kind: What is tested: a "probability", a "mean", the "coverage" of a quantile, or
            "untested" if the predictions only rank.
        row_counts: The number of rows in each sample.
        metric_labels: Each metric's name in text.
        outputs: The classes or targets, the adverse one first; None if there is only one.
        outcome_units: What each output's outcome rate measures.
        has_classes: Whether outcome rates are fractions of rows.
        rule: When a row is declined, if there is a `cutoff`.
        notes: Sentences on rows that were left out or are doubtful.
    """

    @property
    def weak_segments(self) -> pd.DataFrame:
        """A row for each `rule` within which the predictions are wrong; none for a sound model."""
        names = [name for name in _SEGMENT_COLUMNS.split() if self.outputs or name != "output"]
        records = [[getattr(segment, name) for name in names] for segment in self.segments or ()]
        frame = pd.DataFrame(records, columns=names)
        frame.insert(0, "sample", self.judged_sample)
        return frame

    def to_frame(self) -> pd.DataFrame:
        """Return `sample`, `metric`, `value`, `low` and `high`.

        With `by`, the rows of `group_metrics` follow, and those of all rows have the `group` "all".
        """
        if self.group_metrics.empty:
            return self.metrics.copy()
        row_counts = self.metrics["sample"].map(self.row_counts)
        overall = self.metrics.assign(by="all", group="all", row_count=row_counts)
        return pd.concat(
            [overall[self.group_metrics.columns], self.group_metrics], ignore_index=True
        )

    def to_json(self) -> str:
        """Return JSON text with each frame as a list of rows. NaN and infinity become null."""
        document = {"version": JSON_VERSION, **self.to_records()}
        return format_json(document)

    def to_records(self) -> dict[str, Any]:
        """Return the content of `to_json`, as dictionaries and lists."""
        names = "row_counts", "level_kind", "outcome_units", "rule", "notes"
        tables = {name: getattr(self, name).to_dict("records") for name in TABLE_NAMES}
        is_searched = {"has_segment_search": self.segments is not None}
        return {name: getattr(self, name) for name in names} | is_searched | tables

    def plot(
        self,
        kind: Literal["calibration", "roc", "lift", "cutoffs", "groups"] = "calibration",
        *,
        output: Hashable | None = None,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one of the tables, with `data` beside the holdout, and return the axes.

        Args:
            kind: The table. "cutoffs" needs `adverse`, and "groups" needs `by`.
            output: The class or target; by default, the first of `outputs`.
            metric: For "groups", a metric to show in place of `predicted` and `observed`.
            ax: The axes to draw on; by default, new ones.
        """
        from whyso.validation.performance.plotting import plot_evaluation

        return plot_evaluation(self, kind, output, metric, ax)

    def _build_summary(self) -> Summary:
        counts = [f"{name} ({format_count(n, 'row')})" for name, n in self.row_counts.items()]
        facts = [
            display.describe_calibration(self),
            display.describe_segments(self),
            *(f"  {display.describe_segment(self, segment)}" for segment in self.segments or ()),
            display.describe_challenger(self),
            display.describe_cutoff(self),
            display.describe_groups(self),
            *self.notes,
        ]
        table = [["metric (95% interval)", *self.row_counts], *display.format_metric_rows(self)]
        return Summary(f"Performance on {join_words(counts)}", [*filter(None, facts)], table, 0)
