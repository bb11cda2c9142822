"""Comparing whyso's predictions with those of the deployed system."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.data.arrays import Floats, Ints
from whyso.data.table import Table
from whyso.data.validation import validate_target
from whyso.models.context import Context
from whyso.models.outputs import OutputView
from whyso.models.probe import PerturbationPredictor
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_number

RELATIVE_TOLERANCE = 1e-4  # of the largest prediction; libraries sum in single precision
WORST_ROW_COUNT = 3
MAX_SEARCHED_COLUMNS = 1000


def validate_predictions(predictions: Any, reference: Table) -> Floats:
    """Return `Explainer(predictions=)` as finite numbers (rows × outputs)."""
    frame = validate_target(predictions, reference, "predictions")
    try:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        values = np.full(frame.shape, np.nan)
    if not np.isfinite(values).all():
        raise ValueError(
            "`predictions` must hold a finite number for each row of `data`: the deployed "
            "probabilities, predictions or raw scores, and not class labels."
        )
    return np.asarray(values)


def describe_mismatch(
    context: Context, rows: Table, deployed: Floats, row_indices: Ints | None = None
) -> str | None:
    """Return why `deployed` is neither the model's response nor its score, or None if it is one.

    `row_indices` are the numbers by which the message names `rows`.
    """
    numbers = np.arange(len(rows)) if row_indices is None else row_indices
    predictor = context.get_perturbation_predictor(rows)
    views: list[OutputView] = ["response", "all", "score"]
    widths = [context.model.outputs.get_width(view) for view in views]
    candidates = [v for v, width in zip(views, widths, strict=True) if width == deployed.shape[1]]
    if not candidates:
        return (
            f"`predictions` has {deployed.shape[1]} columns, but whyso explains "
            f"{widths[0]} of the model's {widths[1]} outputs. Pass one column for "
            "each explained output, or for each of the model's."
        )
    tolerance = RELATIVE_TOLERANCE * np.abs(deployed).max() + _infer_rounding(deployed)
    view = min(candidates, key=lambda view: np.abs(predictor.predict(view) - deployed).mean())
    computed = predictor.predict(view)
    errors = context.model.discount_rounding(np.abs(computed - deployed), rows, view, tolerance)
    row_errors = errors.max(axis=1)
    if row_errors.max() <= tolerance:
        return None
    worst_rows = [
        f"row {numbers[row]} has {format_number(deployed[row, k], 5)} and whyso "
        + format_number(computed[row, k], 5)
        for row in rank_descending(row_errors)[:WORST_ROW_COUNT]
        if row_errors[row] > tolerance
        for k in [errors[row].argmax()]
    ]
    return (
        f"`predictions` differs from the model's predictions in "
        f"{np.count_nonzero(row_errors > tolerance):,} of {len(deployed):,} rows. Counting from 0, "
        f"{'; '.join(worst_rows)}. {_suggest_cause(predictor, deployed, tolerance)}"
    )


def _infer_rounding(values: Floats) -> float:
    """Return half of the last decimal, if all values have few enough to have been rounded."""
    for decimal_count in range(7):
        if np.allclose(values.round(decimal_count), values, rtol=1e-7, atol=0):
            rounding = 0.5 * 10.0**-decimal_count
            # Rounding as coarse as the spread, as in class labels, would accept any model.
            return rounding if rounding < 0.05 * np.ptp(values) else 0.0
    return 0.0


def _suggest_cause(predictor: PerturbationPredictor, deployed: Floats, tolerance: float) -> str:
    """Return a sentence that names the likely cause of the mismatch, and its remedy."""
    outputs, responses = predictor.model.outputs, predictor.predict("response")
    if responses.shape == deployed.shape == (len(predictor), 1):
        computed, expected = responses[:, 0], deployed[:, 0]
        if outputs.is_probability and np.abs(1 - computed - expected).max() <= tolerance:
            return "They are the other class's probabilities: check `classes`, or set `output`."
        if outputs.is_probability and np.isin(expected, (0, 1)).all():
            return "They look like class labels. Pass probabilities or raw scores."
        if term := _find_offset_column(predictor, computed, expected):
            return f"The difference follows a column: pass {term}."
    return (
        "Check that the model and the rows are the deployed ones, with the same column order and "
        "category codes, and pass any `offset`, `exposure` or `missing` that it is deployed with."
    )


def _find_offset_column(
    predictor: PerturbationPredictor, computed: Floats, expected: Floats
) -> str | None:
    """Return the argument, such as "exposure='years'", that accounts for the difference."""
    rows, outputs = predictor.rows, predictor.model.outputs
    with np.errstate(all="ignore"):
        if outputs.is_probability:
            difference = np.log(expected / (1 - expected)) - np.log(computed / (1 - computed))
        elif outputs.link.inverse_link is np.exp:
            difference = np.log(expected / computed)
        else:
            difference = expected - computed
        for index in range(min(len(rows.names), MAX_SEARCHED_COLUMNS)):
            column = rows.get_column(index)
            if column.kind != "number":
                continue
            for argument, term in (("offset", column.values), ("exposure", np.log(column.values))):
                if np.std(difference - term) < 0.01 * np.std(difference):
                    return f"{argument}={column.name!r}"
    return None
