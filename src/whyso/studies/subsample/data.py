"""The data of a subsample study, without its verdict or plots."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from whyso.data.arguments import validate_choice
from whyso.data.arrays import Ints
from whyso.results.result import Result
from whyso.text.format import suggest_name


@dataclass(frozen=True, eq=False, repr=False)
class StudyData(Result):
    """The fields of a study. `whyso.experiments.study.Study` documents them."""

    performance: pd.DataFrame
    importance: pd.DataFrame
    sample_agreement: pd.DataFrame
    model_agreement: pd.DataFrame
    settling: pd.DataFrame
    curves: pd.DataFrame
    responses: pd.DataFrame
    curve_agreement: pd.DataFrame
    reversals: pd.DataFrame
    models: Mapping[str, Any]
    positions: Mapping[str, Ints]
    top: int
    featured: tuple[str, ...]
    unit: str
    units: Mapping[Hashable, str]
    is_probability: bool
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `importance`."""
        return self.importance.copy()

    def get_importance(self, model: str, by: str) -> pd.DataFrame:
        """Return the rows of `importance` for `model`, with `by` "column" or "level"."""
        self._check_model(model)
        validate_choice("by", by, ("column", "level"))
        return self.importance[(self.importance["model"] == model) & (self.importance["by"] == by)]

    def get_top_terms(self, model: str, by: str) -> list[str]:
        """Return a model's `top` terms on the full sample, without any of zero importance."""
        rows = self.get_importance(model, by)
        return list(rows["term"][(rows["kind"] == "whole") & (rows["importance"] > 0)][: self.top])

    def get_curve_points(self, term: str) -> pd.DataFrame:
        """Return the rows of `curves` for `term`: its quantile shifts, if it was also scaled."""
        perturbations = self.responses["by"][self.responses["term"] == term]
        return self.curves[(self.curves["term"] == term) & self.curves["by"].isin(perturbations)]

    def _check_model(self, model: str) -> None:
        if model not in self.models:
            raise ValueError(f"There is no model {model!r}. {suggest_name(model, self.models)}")
