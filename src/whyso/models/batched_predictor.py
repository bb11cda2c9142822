"""Predicting in batches that amortize a call's overhead, yet return soon enough for Ctrl-C."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.models.outputs import OutputView
from whyso.models.predictive_model import BATCH_VALUES, PredictiveModel
from whyso.models.reference_context import ReferenceContext

TARGET_SECONDS = 0.5  # for one call
MIN_BATCH_ROWS = 256
MAX_BATCH_ROWS = 2**16


class BatchedPredictor:
    """Adapts the batch size to the model's measured throughput, which changes no prediction."""

    def __init__(self, model: PredictiveModel, context: ReferenceContext, view: OutputView) -> None:
        self.model, self.view = model, view
        self.threads = context.threads if model.is_cheap_to_call else 1
        self.max_rows = max(min(MAX_BATCH_ROWS, BATCH_VALUES // len(context.reference.names)), 64)
        self._batch_size = self.max_rows if model.is_cheap_to_call else MIN_BATCH_ROWS
        self._total_rows, self._total_seconds = 0, 0.0

    @property
    def seconds_per_row(self) -> float:
        """The mean over all calls so far. It serves only to estimate times."""
        return self._total_seconds / max(self._total_rows, 1)

    def __call__(self, rows: Table, advance: Callable[[int], None] | None = None) -> Floats:
        """Return the predictions (rows × outputs). `advance` gets each batch's row count."""
        predictions = np.empty((len(rows), self.model.outputs.get_width(self.view)))
        start = 0
        while start < len(rows):
            row_count = min(self._batch_size, len(rows) - start)
            row_slice = slice(start, start + row_count)
            start_time = time.perf_counter()
            predictions[row_slice] = self.model.predict(rows.slice_rows(row_slice), self.view)
            self._update_batch_size(row_count, time.perf_counter() - start_time)
            if advance:
                advance(row_count)
            start += row_count
        return predictions

    def _update_batch_size(self, row_count: int, seconds: float) -> None:
        self._total_rows += row_count
        self._total_seconds += seconds
        size = int(row_count * TARGET_SECONDS / max(seconds, 1e-9))
        if seconds > 2 * TARGET_SECONDS:
            self._batch_size = max(size, MIN_BATCH_ROWS)
        else:  # a short call's time is mostly overhead, so it never shrinks the batch
            self._batch_size = min(max(self._batch_size, min(size, 16 * row_count)), self.max_rows)
