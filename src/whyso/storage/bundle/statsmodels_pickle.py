"""Pickling statsmodels results without any array that has an entry for each training row.

statsmodels' own `remove_data` modifies the results, and keeps a formula's frame, its design matrix
and its outcome. Here the few facts that the adapter reads from those remain, as stand-ins.
"""

import pickle
import re
from collections.abc import Hashable, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData  # type: ignore[import-untyped]
from statsmodels.base.model import Model, Results  # type: ignore[import-untyped]

from whyso.models.adapters.statsmodels.outputs import predicts_probability, read_classes
from whyso.models.adapters.statsmodels.terms import list_training_columns
from whyso.storage.bundle.formula_data import SPEC_NAME, FormulaData, dump_spec

_ARRAY_TYPES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
_LABEL_TYPES = ("string", "boolean", "categorical")  # of `infer_dtype`


class RowRemovingPickler(pickle.Pickler):
    """Redacts the statsmodels objects `parts`. `remaining_frames` lists those of others."""

    def __init__(self, file: BytesIO, protocol: int, parts: Sequence[Any]) -> None:
        super().__init__(file, protocol)
        self._protocol = protocol
        models = [part for part in parts if isinstance(part, Model)]
        self._part_ids = set(map(id, parts)) if models else set()
        self._row_counts = {count for model in models for count in _list_row_counts(model)}
        self._stand_ins: dict[int, dict[str, Any]] = {}  # attributes, by their owner's id
        for model in models:
            self._stand_ins[id(model)] = _create_model_stand_ins(model)
            self._stand_ins[id(model.data)] = _create_data_stand_ins(model)
        self._stand_in_ids = {id(v) for s in self._stand_ins.values() for v in s.values()}
        self.remaining_frames: list[pd.DataFrame] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pd.DataFrame) and id(value) not in self._stand_in_ids:
            self.remaining_frames.append(value)
        if id(value) not in self._part_ids:
            return NotImplemented
        constructor, arguments, *rest = value.__reduce_ex__(self._protocol)
        if not (rest and isinstance(rest[0], dict)):
            return NotImplemented
        state = self._remove_rows(rest[0], isinstance(value, Results))
        state |= self._stand_ins.get(id(value), {})
        if isinstance(value, ModelData) and hasattr(value, SPEC_NAME):
            state.pop(f"restore_{SPEC_NAME}", None)
            state[SPEC_NAME] = dump_spec(getattr(value, SPEC_NAME), list_training_columns(value))
            return object.__new__, (FormulaData,), state
        return constructor, arguments, state, *rest[1:]

    def _remove_rows(self, state: dict[Any, Any], is_results: bool) -> dict[Any, Any]:
        """Return a copy of an object's `state`, with None for each entry that holds rows."""

        def redact_value(value: Any) -> Any:
            if isinstance(value, _ARRAY_TYPES):
                return value if self._row_counts.isdisjoint(value.shape) else None
            if not isinstance(value, dict | list | tuple):
                return value
            items = list(value.values() if isinstance(value, dict) else value)
            is_named = isinstance(value, dict) and all(isinstance(key, str) for key in value)
            if is_named and (is_results or not all(isinstance(v, _ARRAY_TYPES) for v in items)):
                return dict(zip(value, map(redact_value, items), strict=True))
            # A GEE, a mixed model or a hazard model has lists of each group's rows.
            is_grouped = any(isinstance(item, (*_ARRAY_TYPES, list)) for item in items)
            has_rows = any(redact_value(item) is None and item is not None for item in items)
            is_removed = has_rows or len(items) in self._row_counts
            return None if is_removed or (is_grouped and not is_results) else value

        return {name: redact_value(value) for name, value in state.items()}


def _list_row_counts(model: Any) -> list[int]:
    """Return the lengths of the training data, with and without the rows that the fit dropped."""
    if np.shape(vars(model).get("exog"))[:1] == (0,):
        return []  # it is already redacted
    tables = [vars(model).get("endog"), vars(model.data).get("orig_endog")]
    tables += [model.data.frame[name] for name in list_training_columns(model.data)[:1]]
    counts = [len(table) for table in tables if table is not None]
    dropped_count = len(getattr(model.data, "missing_row_idx", ()))
    return [*counts, *(count + dropped_count for count in counts[:1])]


def _create_model_stand_ins(model: Any) -> dict[str, Any]:
    """Return the attributes that show the design's width, any offset, and a fractional outcome."""
    state, stand_ins = vars(model), dict[str, Any]()
    for name in "exog", "exog_infl":
        if state.get(name) is not None:
            stand_ins[name] = np.empty((0, *np.shape(state[name])[1:]))
    for name in "offset", "exposure":
        if state.get(name) is not None:
            stand_ins[name] = np.array([float(np.any(state[name]))])
    if predicts_probability(model) and read_classes(model) is None:
        stand_ins["endog"] = np.array([0.5])
    return stand_ins


def _create_data_stand_ins(model: Any) -> dict[str, Any]:
    """Return the attributes that show the columns' names and labels, and the constant's value."""
    data, classes = model.data, read_classes(model) or ()
    names = {name: getattr(data, name, None) for name in ("xnames", "ynames")}
    stand_ins: dict[str, Any] = {"_cache": names, "orig_endog": np.array(classes, object)}
    if (matrix := data.orig_exog) is not None:
        is_pandas = isinstance(matrix, pd.DataFrame | pd.Series)
        columns = pd.DataFrame(matrix).columns.tolist() if is_pandas else None
        empty = np.empty((0, (*np.shape(matrix), 1)[1]))
        stand_ins["orig_exog"] = pd.DataFrame(empty, columns=columns) if is_pandas else empty
    if data.exog is not None and data.const_idx is not None:
        stand_ins["exog"] = np.full((1, data.exog.shape[1]), np.nan)
        stand_ins["exog"][0, data.const_idx] = data.exog[0, data.const_idx]
    if hasattr(data, SPEC_NAME):
        stand_ins["frame"] = _list_labels(data, classes)
    return stand_ins


def _list_labels(data: Any, classes: Sequence[Hashable]) -> pd.DataFrame:
    """Return the formula's columns, each with only its sorted labels, if it has labels."""
    formula = data.formula.describe() if hasattr(data.formula, "describe") else str(data.formula)
    columns = {}
    for name in list_training_columns(data):
        pattern = rf"(?<!\w){re.escape(str(name))}(?!\w)"
        if not re.search(pattern, formula):
            continue
        values = pd.Series(data.frame[name]).dropna().drop_duplicates()
        if not re.search(pattern, formula.partition("~")[2]):
            values = values[values.isin(classes)]
        elif pd.api.types.infer_dtype(values) not in _LABEL_TYPES:
            values = values[:0]
        columns[name] = pd.Series(sorted(values.tolist(), key=str), dtype=object)
    return pd.DataFrame(columns)
