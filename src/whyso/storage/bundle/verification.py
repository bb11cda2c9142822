"""The outputs that a bundle stores for some rows, and the check that its model reproduces them."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arrays import Ints
from whyso.models.context import Context
from whyso.models.outputs import OutputView
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_number

RELATIVE_TOLERANCE = 1e-5  # of the largest output; libraries sum in single precision
_VIEWS: dict[str, OutputView] = {"responses": "all", "scores": "score"}


def compute_outputs(context: Context, row_count: int) -> dict[str, Any]:
    """Return the `row_indices` of some reference rows, with their `responses` and `scores`."""
    reference = context.reference
    incomplete = reference.find_first_missing_rows()[:row_count]
    indices: Ints = np.union1d(select_spaced_indices(len(reference), row_count), incomplete)
    rows = reference.take(indices)
    outputs = {key: context.model.predict(rows, view) for key, view in _VIEWS.items()}
    return {"row_indices": indices.astype(np.int64), **outputs}


def verify_outputs(context: Context, expected: dict[str, Any], name: str) -> None:
    """Raise ValueError unless the model reproduces the result of `compute_outputs`."""
    model, rows = context.model, context.reference.take(expected["row_indices"])
    for key, view in _VIEWS.items():
        actual, saved = model.predict(rows, view), expected[key]
        problem = f"{actual.shape[1]} {key} for each row, and gave {saved.shape[1]}"
        if actual.shape == saved.shape:
            tolerance = RELATIVE_TOLERANCE * np.abs(saved).max()
            errors = model.discount_rounding(np.abs(actual - saved), rows, view, tolerance)
            if (errors <= tolerance).all():
                continue
            row, k = np.unravel_index(errors.argmax(), errors.shape)
            problem = (
                f"{format_number(actual[row, k], 6)} for reference row "
                f"{expected['row_indices'][row]}, and gave {format_number(saved[row, k], 6)}"
            )
        raise ValueError(
            f"{name} does not reproduce its expected {key}: the loaded model gives {problem} "
            "before it was saved. A library or a pickled class or function behaves differently."
        )
