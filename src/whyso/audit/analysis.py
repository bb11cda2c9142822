"""The quantities that checks and the report share. Each is computed once, on first use."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from whyso.audit.parameters import DataValue, FeatureReference
from whyso.data.arrays import Bools, Floats
from whyso.methods.effects.ale import compute_ale
from whyso.methods.effects.pdp import compute_partial_dependence
from whyso.methods.effects.result import Curve
from whyso.methods.nominal_columns import is_nominal
from whyso.methods.shapley.reference_values import ReferenceShapleyValues, explain_reference
from whyso.methods.shapley.values import ShapleyValues
from whyso.methods.special_values import read_ordinary_values
from whyso.methods.what_if.compute import WhatIf, compute_what_if
from whyso.models.building import validate_rows
from whyso.models.context import Context
from whyso.models.outputs import Scale
from whyso.models.reference_context import CacheKey
from whyso.models.reference_sample import get_subsampled_context
from whyso.results.importance import Importance
from whyso.results.selection import find_column, get_column_label
from whyso.text.format import format_value, suggest_name

# For curves and what-ifs: if whyso computes the predictions, and if it calls the model for them.
MAX_CHEAP_SAMPLE_ROWS, MAX_COSTLY_SAMPLE_ROWS = 4000, 2000
MAX_BLACK_BOX_SAMPLE_ROWS, BLACK_BOX_CURVE_POINTS = 1000, 25


@dataclass(frozen=True, eq=False)
class Analysis:
    """What a check's `run` receives. The fields are the options of `Explainer.audit`.

    The members from `data` to `quote_value` are public; the rest serve the built-in checks.
    """

    context: Context
    max_rows: int | None = None
    refit: bool = False
    truth: bool = False
    expect: Mapping[Hashable, str] = field(default_factory=dict)

    @cached_property
    def data(self) -> pd.DataFrame:
        """A copy of the reference rows."""
        return self.context.reference.to_pandas()

    @property
    def target(self) -> pd.Series | pd.DataFrame | None:
        """The outcomes of `data`, with its index: a frame if there are several targets."""
        target = self.context.target
        return None if target is None else _align_target(target, self.context.reference.index)

    @property
    def holdout(self) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame] | None:
        """The holdout's rows and outcomes."""
        if self.context.holdout is None:
            return None
        rows, target, _ = self.context.holdout
        return rows.to_pandas(), _align_target(target, rows.index)

    @property
    def holdout_weights(self) -> Floats | None:
        """Each holdout row's weight. They sum to 1."""
        return None if self.context.holdout is None else self.context.holdout.weights.copy()

    @property
    def weights(self) -> Floats:
        """Each row's weight. They sum to 1."""
        return self.context.weights.copy()

    def predict(self, rows: Any = None) -> Floats:
        """Return the deployed response for `rows` or `data` (rows, or rows × outputs)."""
        context = self.context.get_deployed()
        table = context.reference if rows is None else validate_rows(rows, context)
        responses = np.array(context.get_perturbation_predictor(table).predict("response"))
        return responses[:, 0] if responses.shape[1] == 1 else responses

    @property
    def shapley_values(self) -> ShapleyValues:
        """Of up to `max_rows` rows of `data`, on the score scale."""
        return self.explained.values

    @property
    def importance(self) -> Importance:
        """The mean absolute Shapley value of each feature."""
        return self.explained.importance

    def compute_pdp(self, column: Hashable) -> Curve:
        """Return a column's partial dependence, on a sample of `data`."""
        return self.sampled.get_pdp(find_column(self.context, column))

    def compute_ale(self, column: Hashable) -> Curve:
        """Return a column's accumulated local effects, on a sample of `data`."""
        return self.sampled.get_ale(find_column(self.context, column))

    def quote_feature(self, name: Hashable) -> FeatureReference:
        """Return a finding's parameter for a feature or a column, which renders as its label."""
        features, columns = self.context.features, self.context.reference.names
        if name in features.names:
            return FeatureReference(features.labels[features.names.index(name)], name)
        if name not in columns:
            raise ValueError(f"There is no feature {name!r}. {suggest_name(name, columns)}")
        return FeatureReference(get_column_label(self.context, columns.index(name)), name)

    def quote_value(self, column: Hashable, value: Any) -> DataValue:
        """Return a finding's parameter for one value of a column."""
        name = self.context.reference.names[find_column(self.context, column)]
        return DataValue(format_value(value), name, value)

    @cached_property
    def explained(self) -> ReferenceShapleyValues:
        key = CacheKey("explained reference", (self.max_rows,))
        return self.context.get_cached(key, lambda: explain_reference(self.context, self.max_rows))

    @property
    def explained_row_count(self) -> int:
        """0 until a check asks for Shapley values."""
        return len(self.explained.values) if "explained" in vars(self) else 0

    @cached_property
    def relative_importance(self) -> Floats:
        """Each feature's fraction of the total importance."""
        overall = self.importance.sum_outputs()
        return np.asarray(overall / (overall.sum() or 1.0))

    @cached_property
    def output_weights(self) -> Floats:
        """The factor by which a contribution to each output enters `importance.sum_outputs()`."""
        totals = self.importance.values.reshape(len(self.importance), -1).sum(axis=0)
        weighted_totals = self.importance.compute_by_output().sum(axis=0)
        return np.asarray(weighted_totals / np.where(totals > 0, totals, 1.0))

    def compute_magnitudes(self, values: Floats) -> Floats:
        """Return the absolute Shapley `values`, summed over the outputs (rows × features)."""
        return np.asarray(np.abs(values).reshape(*values.shape[:2], -1) @ self.output_weights)

    @cached_property
    def sampled(self) -> Analysis:
        """The analysis of a subsample of the reference, for curves and what-ifs."""
        is_cheap = self.context.model.is_cheap_to_call
        max_rows = MAX_CHEAP_SAMPLE_ROWS if is_cheap else MAX_COSTLY_SAMPLE_ROWS
        if self.context.model.backend == "black box":
            max_rows = MAX_BLACK_BOX_SAMPLE_ROWS
        return replace(self, context=get_subsampled_context(self.context, max_rows))

    def get_valid_mask(self, column_index: int) -> Bools:
        """Return which rows have weight, and a finite value that is no special code."""
        column = read_ordinary_values(self.context, column_index)
        has_weight = self.context.weights > 0
        return np.asarray(~column.missing_mask & np.isfinite(column.values) & has_weight)

    def get_ale(self, column_index: int, scale: Scale = "response") -> Curve:
        """Return the cached accumulated local effects of a column."""
        context, name = self.context, self.context.reference.names[column_index]
        key = CacheKey("ale", (column_index, scale))
        curve = context.get_cached(key, lambda: compute_ale(context, name, None, scale))
        return cast(Curve, curve)

    def get_pdp(self, column_index: int) -> Curve:
        """Return the cached partial dependence of a column."""
        context, name = self.context, self.context.reference.names[column_index]
        is_ordered = context.reference.get_column(column_index).kind != "category"
        is_coarse = is_ordered and context.model.backend == "black box"
        grid = (
            BLACK_BOX_CURVE_POINTS if is_coarse and not is_nominal(context, column_index) else None
        )
        compute = partial(compute_partial_dependence, context, name, grid, "response")
        return cast(Curve, context.get_cached(CacheKey("pdp", (column_index,)), compute))

    def get_what_if(
        self, column_index: int, level: Hashable | None = None, by: str = "auto"
    ) -> WhatIf:
        """Return the cached what-if of a column."""
        context, name = self.context, self.context.reference.names[column_index]
        compute = partial(compute_what_if, context, name, level, None, by, "response")
        return context.get_cached(CacheKey("what if", (column_index, level, by)), compute)


def _align_target(target: pd.DataFrame, index: pd.Index) -> pd.Series | pd.DataFrame:
    return target.set_axis(index).copy().squeeze(axis=1)
