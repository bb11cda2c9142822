"""The adapter for interpret's Explainable Boosting Machines (EBMs)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.models import links, tasks
from whyso.models.adapters.base import ModelAdapter
from whyso.models.adapters.input_types import (
    InputType,
    InputTypes,
    SourceColumns,
    create_open_label_type,
)
from whyso.models.adapters.introspection import get_defining_package
from whyso.models.links import Link
from whyso.models.lookup.spec import (
    Binning,
    IntervalBinning,
    LevelBinning,
    LookupSpec,
    LookupTable,
)
from whyso.models.representation import UnsupportedModelError
from whyso.runtime.version import parse_version

LINKS = {
    "identity": links.IDENTITY,
    "log": links.LOG,
    "logit": links.LOGIT,
    "mlogit": links.SOFTMAX,
    "vlogit": links.MULTILABEL_LOGIT,
}
TASKS = {
    "rmse": tasks.REGRESSION,
    "rmse_log": tasks.REGRESSION,
    "pseudo_huber": tasks.ROBUST_REGRESSION,
    "poisson_deviance": tasks.create_count_task(1.0),
    "gamma_deviance": tasks.create_count_task(2.0),
}
DEFAULT_VARIANCE_POWER = 1.5


def create_ebm_adapter(model: Any) -> ModelAdapter | None:
    """Return an EBM's adapter; None for another model, or for a subclass that predicts its way."""
    methods = "predict", "predict_proba", "decision_function"
    packages = {get_defining_package(model, name) for name in methods if hasattr(model, name)}
    is_stock = packages == {"interpret"}
    return EBMAdapter(model) if is_stock and hasattr(model, "eval_terms") else None


class EBMAdapter(ModelAdapter):
    @property
    def is_fitted(self) -> bool:
        return hasattr(self.model, "term_scores_")

    @property
    def link(self) -> Link:
        return LINKS.get(self.model.link_) or super().link

    def predict_raw(self, table: Table) -> Any:
        if self.link.inverse_link is links.identity:
            return self.predict_response(table)
        if self.link is links.LOG:
            return np.log(self.predict_response(table))
        return self.call_method("decision_function", table)

    @property
    def task(self) -> tasks.Task | None:
        if self.has_probabilities:
            return tasks.CLASSIFICATION
        name, _, parameter = (self.model.objective or "rmse").lower().partition(":")
        if name.strip() == "tweedie_deviance":
            power = parameter.partition("=")[2].strip(" ;")
            return tasks.create_count_task(float(power or DEFAULT_VARIANCE_POWER))
        return TASKS.get(name.strip())

    @property
    def offset_parameter(self) -> str | None:
        return "init_score"

    @cached_property
    def input_names(self) -> tuple[Hashable, ...] | None:
        names = tuple(self.model.feature_names_in_)
        is_generated = names == tuple(f"feature_{j:04}" for j in range(len(names)))
        return None if is_generated else names

    def normalize_name(self, name: Hashable) -> Hashable:
        return str(name)

    def to_estimator_input(self, table: Table) -> Any:
        if isinstance(table, FrameTable):
            return table.to_pandas().set_axis(list(self.model.feature_names_in_), axis=1)
        return table.to_native()

    def get_input_types(self, columns: SourceColumns) -> InputTypes:
        for column, levels in zip(columns, self.model.bins_, strict=False):
            if levels and not isinstance(levels[0], dict):
                yield column, InputType("number")
            # Levels that are all formatted numbers may have been numbers or booleans in training.
            elif levels and (_keeps_level_types() or not all(map(_is_formatted_number, levels[0]))):
                yield column, create_open_label_type(levels[0])

    def convert(self) -> LookupSpec:
        model = self.model
        if model.link_ not in LINKS:
            raise UnsupportedModelError(f"whyso does not know its link, {model.link_!r}")
        intercept = np.array(model.intercept_, np.float64, ndmin=1)
        binnings: list[Binning] = []
        indices: dict[tuple[int, int], int] = {}

        def get_binning_index(column: int, dimension_count: int) -> int:
            key = column, min(len(model.bins_[column]), dimension_count) - 1
            if key not in indices:
                indices[key] = len(binnings)
                binnings.append(_read_binning(column, model.bins_[column][key[1]]))
            return indices[key]

        tables = []
        for columns, scores in zip(model.term_features_, model.term_scores_, strict=True):
            if not np.any(scores):
                continue
            if len(columns) > 2:
                raise UnsupportedModelError(f"it has a term of {len(columns)} columns")
            entries = np.array(scores, np.float64).reshape(*scores.shape[: len(columns)], -1)
            for axis, size in enumerate(entries.shape[:-1]):  # interpret's missing bin is first
                entries = entries.take([*range(1, size - 1), 0, size - 1], axis)
            table_binnings = tuple(get_binning_index(j, len(columns)) for j in columns)
            tables.append(LookupTable(table_binnings, np.moveaxis(entries, -1, 0)))
        return LookupSpec(binnings, tables, intercept)


def _read_binning(column: int, bins: Any) -> Binning:
    """Return the binning of an entry of `bins_`: cuts, or each level's bin, counted from 1."""
    if isinstance(bins, dict):
        level_bins = {level: index - 1 for level, index in bins.items()}
        return LevelBinning(input_index=column, level_bins=level_bins, to_levels=_format_levels)
    return IntervalBinning(input_index=column, cuts=np.array(bins, np.float64), accepts_text=True)


def _format_levels(values: pd.Index) -> Iterable[Hashable]:
    """Return the text by which interpret looks up each value."""
    if isinstance(values, pd.CategoricalIndex):
        return map(str, values.tolist())
    return map(_format_typed_level if _keeps_level_types() else _format_level, values.tolist())


@cache
def _keeps_level_types() -> bool:
    """Return whether 1, 1.0 and True are three levels, as they are before interpret 0.7.7."""
    return parse_version(import_module("interpret").__version__) < (0, 7, 7)


def _format_typed_level(value: Any) -> str:
    return str(float(value) if isinstance(value, np.floating) else value)


def _format_level(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value) + 0.0).removesuffix(".0")
    return str(value)


def _is_formatted_number(level: str) -> bool:
    try:
        return _format_level(float(level)) == level
    except ValueError:
        return False
