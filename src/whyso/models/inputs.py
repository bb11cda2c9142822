"""The inputs of a converted model, after any Pipeline steps, and their source columns."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whyso.data.arrays import Ints
from whyso.data.features import FeatureGroups
from whyso.data.table import Table
from whyso.models.adapters.column_lineage import (
    Breakpoints,
    Pieces,
    compose_lineage,
    create_identity_lineage,
)
from whyso.models.adapters.weighted_sum import Member
from whyso.models.predictive_model import BATCH_VALUES
from whyso.models.predictor import NativePredictor
from whyso.models.representation import UnsupportedModelError
from whyso.runtime.forks import make_fork_safe
from whyso.text.format import format_list


class ModelInputs:
    """Maps the user's columns to the final estimator's inputs, given a few `sample` rows."""

    def __init__(self, predictor: NativePredictor, features: FeatureGroups, sample: Table) -> None:
        self.predictor, self.features, self.sample = predictor, features, sample
        self._parent: tuple[ModelInputs, Member] | None = None
        # An ensemble's members, and the strata of a reference, all transform the same table.
        self._cache = WeakKeyDictionary[Table, Table]()
        self._lineages = predictor.adapter.compute_lineage(predictor.select_inputs(sample))
        self.has_steps = self._lineages is not None
        self._measure_inputs()

    def _measure_inputs(self) -> None:
        lineages, sample = self._lineages, self.sample
        self.input_count = len(self.predictor.input_columns if lineages is None else lineages)
        is_sparse = self.transform(sample, slice(0, len(sample))).is_sparse
        self._dense_width = 0 if is_sparse else self.input_count

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without any of the user's rows."""
        return {**vars(self), "sample": None, "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=WeakKeyDictionary())

    def add_member(self, member: Member) -> ModelInputs:
        """Return the inputs of a `member` of the ensemble that takes these inputs."""
        table = member.select_columns(self.transform(self.sample, slice(0, len(self.sample))))
        indices = np.array(member.adapter.locate_inputs(table), np.intp)
        lineages = create_identity_lineage(
            indices if member.columns is None else member.columns[indices]
        )
        if self._lineages is not None:
            lineages = compose_lineage(self._lineages, lineages)
        steps = member.adapter.compute_lineage(member.adapter.select_inputs(table))
        inputs = copy(self)
        inputs.sample, inputs._parent = self.sample, (self, member)
        inputs._lineages = lineages if steps is None else compose_lineage(lineages, steps)
        inputs.has_steps = self.has_steps or steps is not None
        inputs._measure_inputs()
        return inputs

    def transform(self, rows: Table, row_slice: slice) -> Table:
        """Return the inputs (rows × inputs) for a slice of `rows`."""
        table = rows.slice_rows(row_slice)
        if not self.has_steps:
            return self._run_steps(table)
        if (inputs := self._cache.get(table)) is None:
            with self.name_rejected_column(table):
                inputs = self._cache[table] = self._run_steps(table)
        return inputs

    def name_rejected_column(self, rows: Table) -> AbstractContextManager[None]:
        """Return a context in which an error about an input names its source column in `rows`."""
        is_derived = self._lineages is not None
        return self.predictor.name_rejected_column(rows) if is_derived else nullcontext()

    @make_fork_safe
    def _run_steps(self, rows: Table) -> Table:
        if self._parent is None:
            inputs = self.predictor.adapter.transform(self.predictor.select_inputs(rows))
        else:
            parent, member = self._parent
            table = member.select_columns(parent.transform(rows, slice(0, len(rows))))
            inputs = member.adapter.transform(member.adapter.select_inputs(table))
        if len(inputs) != len(rows):
            raise ValueError("The model's steps changed the number of rows. They must keep each.")
        return inputs

    def compute_batch_size(self, read_column_count: int) -> int:
        """Return how many rows to transform at once, if so many columns will be read as dense."""
        return max(BATCH_VALUES // max(self._dense_width, read_column_count, 1), 16)

    def get_source_columns(self, inputs: Ints) -> Ints:
        """Return the sorted indices of the user's columns that any of `inputs` depends on."""
        if self._lineages is not None:
            inputs = np.array([j for i in inputs for j in self._lineages[i].columns], np.intp)
        return np.unique(self.predictor.input_columns[inputs])

    def get_breakpoints(self, input_index: int) -> Breakpoints:
        """Return the values of an input's source column between which that input is monotone."""
        breakpoints = () if self._lineages is None else self._lineages[input_index].breakpoints
        return None if breakpoints is None else (*breakpoints, *self._list_missing_codes())

    def get_pieces(self, input_index: int) -> Pieces | None:
        """Return where an input is a polynomial in its source column, or None if unknown."""
        pieces = Pieces() if self._lineages is None else self._lineages[input_index].pieces
        return pieces and Pieces((*pieces.knots, *self._list_missing_codes()), pieces.degree)

    def _list_missing_codes(self) -> list[float]:
        code = self.predictor.missing_code
        return [] if code is None or np.isnan(code) else [code]

    def get_single_source_columns(self, inputs: Ints) -> Ints | None:
        """Return the one source column of each input, or None if any input has several."""
        if self._lineages is not None:
            sources = [self._lineages[i].columns or {0} for i in inputs]
            if any(len(columns) > 1 for columns in sources):
                return None
            inputs = np.array([min(columns) for columns in sources], np.intp)
        return self.predictor.input_columns[inputs]

    def get_feature_indices(self, inputs: Ints) -> Ints:
        """Return the feature index of each input.

        Raises `UnsupportedModelError` if an input depends on several features, since Shapley
        values of the inputs would then not sum to those of the features.
        """
        if len(inputs) and not 0 <= inputs.min() <= inputs.max() < self.input_count:
            raise UnsupportedModelError("it reads a column that does not exist")
        column_to_feature = self.features.column_to_feature[self.predictor.input_columns]
        if self._lineages is None:
            return column_to_feature[inputs]
        feature_indices = np.empty(len(inputs), np.int64)
        for index, lineage in enumerate(self._lineages[i] for i in inputs):
            # A constant input changes no prediction, so it can belong to any feature.
            sources = sorted({int(column_to_feature[j]) for j in lineage.columns}) or [0]
            if len(sources) > 1:
                names = format_list((self.features.names[j] for j in sources), max_count=3)
                cause = lineage.causes[0] if lineage.causes else "one of its steps mixes columns"
                raise UnsupportedModelError(f"{cause} ({names})")
            feature_indices[index] = sources[0]
        return feature_indices
