"""The result of comparing a champion with a challenger."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import pandas as pd

from whyso.diagnostics.comparison.compute import compare_rows
from whyso.diagnostics.comparison.result import Agreement
from whyso.methods.shapley.values import ShapleyValues
from whyso.validation.model_comparison.outcomes import select_deciding_metrics
from whyso.validation.model_comparison.pairing import SampleName

DEFAULT_NAMES = ("first", "second")  # of `whyso.compare`; sentences use the roles instead
Verdict: TypeAlias = Literal["better", "worse", "mixed", "undecided", "skipped"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelComparisonResult(Agreement):
    """The data of a `ModelComparison`, which documents the fields."""

    model_names: tuple[str, str]
    explanations: tuple[ShapleyValues, ShapleyValues]
    populations: pd.DataFrame
    prediction_units: tuple[str, str]
    is_probability: bool
    rules: tuple[str, str] | None
    caveats: tuple[str, ...]
    masked_names: dict[Hashable, str]
    sample: SampleName | None
    row_count: int = 0
    performance: pd.DataFrame | None = None
    skip_reason: str | None = None
    is_holdout_repeated: bool = False
    outcome_kind: str | None = None
    swap_set: pd.DataFrame | None = None
    approvals: pd.DataFrame | None = None
    migration: pd.DataFrame | None = None
    explained_sample: SampleName | None = None
    explained_row_count: int = 0
    score_difference: ShapleyValues | None = None
    causes: pd.DataFrame | None = None
    reason_frequencies: pd.DataFrame | None = None
    reason_changes: pd.DataFrame | None = None

    @cached_property
    def by_row(self) -> pd.DataFrame | None:
        """Each row's agreement. It can cost more than Shapley values, so is computed on use."""
        return compare_rows(*self.explanations, self.features, self.top)

    @property
    def display_names(self) -> tuple[str, str]:
        """The user's `names`, or else the models' types."""
        return self.model_names if self.names == DEFAULT_NAMES else self.names

    @property
    def verdict(self) -> Verdict:
        if self.performance is None:
            return "skipped"
        winners = set(select_deciding_metrics(self.performance)["better"]) - {"undecided"}
        if len(winners) == 1:
            return "better" if "challenger" in winners else "worse"
        return "mixed" if winners else "undecided"
