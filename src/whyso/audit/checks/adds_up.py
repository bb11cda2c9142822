"""Additivity: the base plus a row's Shapley values must equal the prediction.

The prediction comes from the user's own model, never from whyso's converted copy.
"""

from __future__ import annotations

import numpy as np

from whyso.audit.analysis import Analysis
from whyso.audit.check import Check, Threshold, Thresholds
from whyso.audit.finding import Finding
from whyso.audit.parameters import OutputReference
from whyso.models.predictive_model import compute_batch_size

_ADDITIVE = (
    "The contributions add up to the model's own prediction{basis} in all {rows:,} rows that were "
    "explained."
)
_NOT_ADDITIVE = (
    "In {wrong_rows:,} of {rows:,} rows the contributions miss the model's own prediction, by up "
    "to {error:number} ({unit}), so do not use them. Explain the model afresh if it has changed, "
    "or else explain its prediction function."
)
_PREDICTION_ERROR = (
    "The model cannot predict the rows that were explained. If it has been refitted or edited, "
    "explain it afresh."
)


def check_additivity(analysis: Analysis, thresholds: Thresholds) -> Finding:
    model, shapley = analysis.context.model, analysis.shapley_values
    rows, values = shapley.rows, shapley.values
    batches = rows.iter_batches(compute_batch_size(rows))
    try:
        raw = np.vstack([model.predictor.predict_raw(batch) for _, batch in batches])
    except ValueError as error:
        details = {"error": str(error)}
        return Finding("fail", _PREDICTION_ERROR, details=details, code="prediction_error")
    scores = model.outputs.compute_view(raw, "score")
    errors = np.abs(np.reshape(shapley.base + values.sum(axis=1), scores.shape) - scores)
    # The rounding error of values that cancel follows their own magnitude, whatever their sum.
    magnitudes = np.maximum(np.abs(scores).max(axis=0), np.abs(values).max(axis=(0, 1)))
    tolerances = thresholds["max_error"] * scores.std(axis=0)
    tolerances = tolerances + thresholds["max_rounding_error"] * magnitudes + 1e-12
    errors = model.discount_rounding(errors, rows, "score", tolerances)
    worst_output = int(np.argmax(errors.max(axis=0) / tolerances))
    max_error = float(errors[:, worst_output].max())
    unit = OutputReference(shapley.units[worst_output], worst_output, "score")
    wrong_count = int((~(errors <= tolerances)).any(axis=1).sum())
    counts = {"rows": len(rows), "wrong_rows": wrong_count}
    basis = ", per unit of exposure," * (model.deployed_model is not None)
    parameters = {"error": max_error, "unit": unit} if wrong_count else {"basis": basis}
    return Finding(
        "fail" if wrong_count else "pass",
        _NOT_ADDITIVE if wrong_count else _ADDITIVE,
        measure=f"largest gap, in {unit.text}",
        figure=max_error,
        threshold=float(tolerances[worst_output]),
        details=counts,
        code="not_additive" if wrong_count else "additive",
        parameters={**counts, **parameters},
    )


CHECK = Check(
    "adds_up",
    "Do the values add up to the model's own predictions?",
    check_additivity,
    thresholds={
        "max_error": Threshold(1e-3, "Error of a sum, in standard deviations of the scores", 0),
        "max_rounding_error": Threshold(1e-5, "Further error, relative to the largest score", 0),
    },
    affects=["values"],
    summary="The explanation does not match the model’s own predictions.",
    caveat="The explanation does not add up to the model’s predictions, so do not use it.",
    trust_text=True,
)
