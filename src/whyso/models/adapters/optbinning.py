"""The adapter for optbinning's Scorecard: a linear model of binned columns."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models.adapters import create_adapter
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.input_types import (
    InputType,
    InputTypes,
    SourceColumns,
    create_open_label_type,
)
from whyso.models.adapters.introspection import get_defining_package, get_package
from whyso.models.adapters.wrappers import WrapperAdapter
from whyso.models.lookup.spec import (
    Binning,
    IntervalBinning,
    LevelBinning,
    LookupSpec,
    LookupTable,
)
from whyso.models.representation import LinearModelSpec, UnsupportedModelError

BINNING_CLASSES = ("OptimalBinning", "ContinuousOptimalBinning")


def create_scorecard_adapter(model: Any) -> ModelAdapter | None:
    """Return a Scorecard's adapter; None for another model, or a subclass that predicts its way."""
    methods = "predict", "predict_proba", "decision_function", "_transform"
    if any(get_defining_package(model, name) != "optbinning" for name in methods):
        return None
    if not model._is_fitted:
        raise ValueError(f"`model` ({type(model).__name__}) is not fitted. Call its fit() first.")
    return ScorecardAdapter(model, create_adapter(model.estimator_))


class ScorecardAdapter(WrapperAdapter):
    """Its raw score is that of `estimator_`, of which the points are a linear function."""

    @cached_property
    def input_names(self) -> tuple[Hashable, ...]:
        names = _get_resolved_parameter(self.model.binning_process_, "variable_names")
        return tuple(np.asarray(names, object).tolist())

    @property
    def input_count(self) -> int:
        return len(self.input_names)

    @property
    def offset_parameter(self) -> None:
        return None

    @property
    def fit_options(self) -> dict[str, Any]:
        model = self.model
        return {"metric_special": model._metric_special, "metric_missing": model._metric_missing}

    def to_estimator_input(self, table: Table) -> pd.DataFrame:
        return table.to_pandas().set_axis(list(self.input_names), axis=1)

    def _transform_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the input of `estimator_`, such as weights of evidence, as `predict` does."""
        return self.model.binning_process_.transform(frame, **self.fit_options)

    def _to_inner_input(self, table: Table) -> Table:
        return FrameTable.from_pandas(self._transform_frame(self.to_estimator_input(table)))

    def predict_raw(self, table: Table) -> Any:
        return self.inner.predict_raw(self._to_inner_input(table))

    def predict_response(self, table: Table) -> Any:
        return self.inner.predict_response(self._to_inner_input(table))

    @property
    def _variables(self) -> dict[int, Any]:
        """The fitted binning object of each selected input, by the input's index."""
        process = self.model.binning_process_
        indices = process.get_support(indices=True).tolist()
        return {j: process.get_binned_variable(self.input_names[j]) for j in indices}

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        for index, variable in self._variables.items():
            codes = _list_special_codes(variable)
            if is_categorical(variable):
                labels = dict.fromkeys([*_read_level_bins(variable), *codes])
                yield columns[index], create_open_label_type(labels)
            elif not any(isinstance(code, str) for code in codes):
                yield columns[index], InputType("number")

    def convert(self) -> LookupSpec:
        linear = self.inner.convert()
        if not isinstance(linear, LinearModelSpec):
            raise UnsupportedModelError(f"its estimator ({self.inner.name}) is not linear")
        binnings = [_read_binning(*item) for item in self._variables.items()]
        # The library transforms one value of each bin, which applies all of its metric options.
        values = {self.input_names[b.input_index]: _list_bin_values(b) for b in binnings}
        row_count = max(binning.bin_count for binning in binnings)
        frame = pd.DataFrame({name: np.resize(array, row_count) for name, array in values.items()})
        transformed = self._transform_frame(frame).to_numpy(np.float64).T
        tables = [
            LookupTable((j,), np.outer(linear.coefficients[j], transformed[j, : binning.bin_count]))
            for j, binning in enumerate(binnings)
        ]
        return LookupSpec(binnings, tables, linear.intercept, linear.precision)


def _get_resolved_parameter(estimator: Any, name: str) -> Any:
    """Return a parameter as `fit` resolved it. Older releases infer none, and keep no copy."""
    return getattr(estimator, f"_{name}", getattr(estimator, name, None))


def is_categorical(variable: Any) -> bool:
    return bool(_get_resolved_parameter(variable, "dtype") == "categorical")


def _list_special_codes(variable: Any) -> tuple[Hashable, ...]:
    """Return the distinct special codes, which are a list, or a dict of codes or lists."""
    codes = variable.special_codes
    groups = codes.values() if isinstance(codes, dict) else [[] if codes is None else codes]
    arrays = (np.array(group, object, ndmin=1) for group in groups)
    return tuple(dict.fromkeys(code for array in arrays for code in array if not pd.isna(code)))


def _read_level_bins(variable: Any) -> dict[Hashable, int]:
    """Return each level's bin. The last bin holds the "others", if there are any."""
    return {
        level: index
        for index, levels in enumerate(variable.splits)
        for level in np.asarray(levels, object).tolist()
    }


def list_bin_edges(variable: Any) -> tuple[Hashable, ...]:
    """Return a binning's levels or splits, and special codes. Between those its bin is constant."""
    edges = (
        _read_level_bins(variable)
        if is_categorical(variable)
        else np.ravel(variable.splits).tolist()
    )
    return (*edges, *_list_special_codes(variable))


def _read_binning(index: int, variable: Any) -> Binning:
    if (
        get_package(type(variable)) != "optbinning"
        or type(variable).__name__ not in BINNING_CLASSES
    ):
        raise UnsupportedModelError(f"whyso cannot convert its {type(variable).__name__}")
    codes = _list_special_codes(variable)
    if not is_categorical(variable):
        cuts = np.array(variable.splits, np.float64)
        return IntervalBinning(input_index=index, special_values=codes, cuts=cuts)
    level_bins = _read_level_bins(variable)
    return LevelBinning(input_index=index, special_values=codes, level_bins=level_bins)


def _list_bin_values(binning: Binning) -> Any:
    """Return an array with a value of each bin; NaN for a bin that no accepted value is in."""
    codes = binning.special_values
    values = np.array([np.nan] * (binning.regular_count + 2) + list(codes), object)
    if isinstance(binning, LevelBinning):
        values[binning.unknown_bin] = object()
        for level, index in binning.level_bins.items():
            if level not in codes:
                values[index] = level
        return values
    assert isinstance(binning, IntervalBinning)
    for index, value in enumerate([np.finfo(np.float64).min, *binning.cuts]):
        while value in codes:
            value = np.nextafter(value, np.inf)
        values[index] = value
    return values if any(isinstance(code, str) for code in codes) else values.astype(np.float64)
