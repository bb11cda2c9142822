"""Checks that a row's prediction depends only on that row's values, and does not change later."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.text.format import format_number

MIN_REPEATED_ROWS = 8


def compute_batch_tolerance(scores: Floats) -> float:
    """Return how far `scores` can differ between batches, since float32 rounding varies by size."""
    return float(1e-3 * np.ptp(scores, axis=0).max() + 1e-5 * np.abs(scores).max())


@dataclass(frozen=True, eq=False)
class PredictionSnapshot:
    """The raw scores of a few reference rows, kept to detect a later refit or edit."""

    row_indices: Ints
    scores: Floats  # rows × raw scores
    tolerance: float

    def compute_drift(self, predict: Callable[[Table], Floats], reference: Table) -> float:
        """Return the largest change in the scores, or 0 if it is within `tolerance`."""
        drift = float(np.abs(predict(reference.take(self.row_indices)) - self.scores).max())
        return drift if drift > self.tolerance else 0.0


def require_row_function(
    predict: Callable[[Table], Floats],
    rows: Table,
    expected: Floats,
    model_name: str,
    scale: Floats,
) -> None:
    """Raise ValueError unless `rows` score `expected` again, in another order and index.

    Very few rows are repeated, since a random model can give the same prediction twice. `scale`
    holds the predictions of many rows, whose range sets the tolerance.
    """
    order = np.resize(np.arange(len(rows))[::-1], max(len(rows), MIN_REPEATED_ROWS))
    tolerance = compute_batch_tolerance(np.vstack([scale, expected]))
    reindexed = rows.combine_rows(order, rows, order, np.ones((len(order), len(rows.names)), bool))
    failure: Exception | None = None
    try:
        errors = np.abs(predict(reindexed) - expected[order]).max(axis=1)
        if errors.max() <= tolerance:
            return
        # A random row can match again in one draw, which would wrongly implicate the index.
        order = np.append(order, order[errors.argmax()].repeat(MIN_REPEATED_ROWS))
    except Exception as error:  # the user's code may fail in any way without its index
        failure = error
    difference = float(np.abs(predict(rows.take(order)) - expected[order]).max())
    if difference > tolerance or (failure is None and not rows.has_names):
        raise create_inconsistency_error(model_name, difference)
    raise ValueError(
        f"`model` ({model_name}) depends on the index of its table, which perturbed rows do not "
        "keep. Move the index into a column with data.reset_index(), and have the model read that."
    ) from failure


def predict_consistently(
    predict: Callable[[Table], Floats], rows: Table, model_name: str, scale: Floats
) -> Floats:
    """Return the predictions (rows × outputs), or raise ValueError if repeated rows disagree."""
    order = np.resize(np.arange(len(rows)), max(2 * len(rows), MIN_REPEATED_ROWS))
    predictions = predict(rows.take(order))
    difference = float(np.abs(predictions - predictions[order]).max())
    if difference > compute_batch_tolerance(np.vstack([scale, predictions])):
        raise create_inconsistency_error(model_name, difference)
    return predictions[: len(rows)]


def create_inconsistency_error(model_name: str, difference: float) -> ValueError:
    return ValueError(
        f"`model` ({model_name}) gave the same row two predictions, {format_number(difference)} "
        "apart, so they depend on the other rows in a call, or on chance. Make every step use "
        "statistics from fitting, and switch off randomness such as dropout."
    )
