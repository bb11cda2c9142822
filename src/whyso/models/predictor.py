"""Calling the user's model through its own library, and validating what it returns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.frame_table import locate_columns
from whyso.data.missing_codes import mask_code
from whyso.data.table import Table
from whyso.models import links
from whyso.models.adapters.base import ModelAdapter
from whyso.models.declaration import Declaration
from whyso.models.rejections import locate_rejected_value
from whyso.models.settings import selects_by_index
from whyso.runtime.forks import make_fork_safe
from whyso.text.format import format_list

CANDIDATE_ROW_COUNT = 32  # among which `locate_rejected_value` looks for an accepted row


def locate_inputs(adapter: ModelAdapter, table: Table, offset_columns: tuple[int, ...]) -> Ints:
    """Return the indices of the model's inputs, with an offset column only if it takes that."""
    is_by_name = adapter.required_names is not None and table.has_names
    if not offset_columns or is_by_name or adapter.input_count == len(table.names):
        return np.array(adapter.locate_inputs(table), np.intp)
    others = np.setdiff1d(np.arange(len(table.names)), offset_columns)
    return others[list(adapter.locate_inputs(table.select(others)))]


class NativePredictor:
    """Calls the user's model on rows that have the reference's columns."""

    is_estimator_output = True  # whether the estimator's own methods give the deployed predictions

    def __init__(self, adapter: ModelAdapter, reference: Table, declaration: Declaration) -> None:
        self.adapter = adapter
        self.input_columns = locate_inputs(adapter, reference, declaration.offset_columns)
        self._declared_code = code = declaration.missing
        # The number that is read as missing; NaN if declared to be none, and None if unknown.
        self.missing_code = adapter.resolve_delegate().missing_code if code is None else code
        self.has_identity_link = adapter.link.inverse_link is links.identity
        self._output_widths: dict[str, int] = {}
        self._uses_all_columns = np.array_equal(self.input_columns, np.arange(len(reference.names)))
        self._candidates = reference.take(slice(CANDIDATE_ROW_COUNT))

    def select_inputs(self, rows: Table) -> Table:
        """Return the columns that the model takes, with NaN for its missing-value code."""
        inputs = rows if self._uses_all_columns else rows.select(self.input_columns)
        return inputs if self._declared_code is None else mask_code(inputs, self._declared_code)

    def locate_training_columns(self, rows: Table) -> list[int]:
        """Return the indices of the columns that `fit` takes, in the model's order."""
        # A ColumnTransformer predicts without the columns that it drops, but needs them to fit.
        names = self.adapter.input_names
        if names is not None and rows.has_names and set(names) <= set(rows.names):
            return list(locate_columns(names, rows.names, "data", "the model was fitted on"))
        return list(map(int, self.input_columns))

    def fit_estimator(self, estimator: Any, rows: Table, target: Any, **options: Any) -> None:
        """Fit an unfitted clone of the model, on rows that have the reference's columns."""
        inputs = rows.select(self.locate_training_columns(rows))
        names = self.adapter.input_names or ()
        if len(inputs.names) < len(names) and selects_by_index(self.adapter.model):
            absent = format_list(name for name in names if name not in inputs.names)
            raise ValueError(f"It selects columns by index, so `data` must also have {absent}.")
        inputs = inputs if self._declared_code is None else mask_code(inputs, self._declared_code)
        prefix = self.adapter.parameter_prefix
        options |= {prefix + name: value for name, value in self.adapter.fit_options.items()}
        estimator.fit(
            self.adapter.to_estimator_input(inputs), self.adapter.encode_target(target), **options
        )

    @contextmanager
    def name_rejected_column(self, rows: Table) -> Iterator[None]:
        """Replace a plain ValueError by one that names the column of `rows` that caused it."""
        try:
            yield
        except ValueError as error:
            if type(error) is not ValueError:  # a caller may catch the subclass
                raise
            predict = make_fork_safe(self._call_response)
            if located := locate_rejected_value(predict, rows, self._candidates, self.adapter.name):
                raise located from error
            raise

    def _call_response(self, rows: Table) -> Any:
        return self.adapter.predict_response(self.select_inputs(rows))

    @make_fork_safe
    def predict_raw(self, rows: Table) -> Floats:
        """Return the library's raw scores (rows × scores)."""
        if self.has_identity_link:
            return self.predict_response(rows)
        with self.name_rejected_column(rows):
            output = self.adapter.predict_raw(self.select_inputs(rows))
        return self._validate_output(output, len(rows), "raw")

    @make_fork_safe
    def predict_response(self, rows: Table) -> Floats:
        """Return the library's predictions (rows × classes or targets)."""
        with self.name_rejected_column(rows):
            output = self._call_response(rows)
        return self._validate_output(output, len(rows), "response")

    def _validate_output(self, output: Any, row_count: int, method: str) -> Floats:
        """Return finite floats (rows × outputs), as wide as in earlier calls of `method`."""
        model = f"`model` ({self.adapter.name})"
        try:
            values = np.asarray(output, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{model} returned something other than numbers. Explain its scores or "
                "probabilities, not its labels."
            ) from error
        if values.ndim == 0 and row_count == 1:
            values = values.reshape(1)
        if values.ndim not in (1, 2) or len(values) != row_count or values.size == 0:
            raise ValueError(
                f"{model} returned shape {values.shape} for {row_count:,} rows. It must return one "
                "number for each row, or one row of numbers."
            )
        values = values.reshape(row_count, -1)
        if self._output_widths.setdefault(method, values.shape[1]) != values.shape[1]:
            raise ValueError(
                f"{model} returned {values.shape[1]} numbers for each row, but "
                f"{self._output_widths[method]} before. It must always return the same outputs."
            )
        if not np.isfinite(values).all():
            invalid_count = int((~np.isfinite(values)).any(axis=1).sum())
            raise ValueError(
                f"{model} returned NaN or infinity for {invalid_count:,} of {row_count:,} rows. It "
                "must give a finite number for every row, and for rows that mix two rows' values."
            )
        return values
