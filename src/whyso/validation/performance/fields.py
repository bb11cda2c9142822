"""The fields of a `PerformanceEvaluation`, from which its text and plots are rendered."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from whyso.evaluation.group_levels import LevelKind
from whyso.validation.performance.segments import WeakSegment


@dataclass(frozen=True, eq=False, repr=False)
class PerformanceTables:
    """`PerformanceEvaluation` documents these fields."""

    metrics: pd.DataFrame
    output_metrics: pd.DataFrame
    calibration: pd.DataFrame
    calibration_summary: pd.DataFrame
    roc: pd.DataFrame
    lift: pd.DataFrame
    cutoffs: pd.DataFrame
    group_metrics: pd.DataFrame
    group_calibration: pd.DataFrame
    challengers: pd.DataFrame
    segments: tuple[WeakSegment, ...] | None
    level_kind: LevelKind
    row_counts: dict[str, int]
    metric_labels: dict[str, str]
    outputs: tuple[Hashable, ...] | None
    outcome_units: tuple[str, ...]
    has_classes: bool
    rule: str | None
    notes: tuple[str, ...]

    @property
    def judged_sample(self) -> str:
        """The sample on which weak segments are found: "holdout", or without one "data"."""
        return [*self.row_counts][-1]
