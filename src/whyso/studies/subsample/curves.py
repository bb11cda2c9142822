"""The what-if curves of all fits, and tables of their ranges, agreement and reversals."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Floats
from whyso.diagnostics.sensitivity import diagnose_flat_response, has_dominant_sign
from whyso.methods.what_if.compute import WhatIf, compute_what_if
from whyso.methods.what_if.perturbations import ColumnPerturber
from whyso.models.context import Context
from whyso.stats import agreement
from whyso.stats.monotone_segments import find_reversals
from whyso.studies.subsample.fits import Fit
from whyso.studies.subsample.terms import Term

# In standard deviations of the predictions.
MATERIAL_CHANGE = 0.1
MIN_REVERSAL = 0.02

AGREEMENT_RTOL = 0.25  # curves agree within this fraction of the largest curve's range
MIN_SHAPE_COSINE = 0.8
AGREE, DIFFER_IN_SIZE, DIFFER_IN_SHAPE = "agree", "differ in size", "differ in shape"

_TERM = ["term", "feature", "level"]
CURVE_COLUMNS = ["model", "sample", *_TERM, "by", "output", "step", "mean", "switched", "outside"]
RESPONSE_COLUMNS = ["model", *_TERM, "by", "output", "swing", "relative_swing", "moves", "cause"]
AGREEMENT_COLUMNS = [*_TERM, "output", "between", "model", "gap", "offset", "cosine", "status"]
REVERSAL_COLUMNS = ["model", "sample", *_TERM, "by", "output", "at", "until", "change"]
MAX_OUT_OF_RANGE_FRACTION = 0.5  # of rows; beyond it, scaling shows only extrapolation


@dataclass(frozen=True, eq=False)
class Response:
    """The what-if curve of one fit and one term."""

    fit: Fit
    term: Term
    curve: WhatIf
    outputs: tuple[Any, ...]
    flat_cause: str | None  # diagnosed only for a flat curve of the full sample

    @property
    def changes(self) -> Floats:
        """The mean prediction less the unperturbed mean (steps × outputs)."""
        return np.reshape(self.curve.values - self.curve.base, (len(self.curve.steps), -1))

    @property
    def prediction_std(self) -> Floats:
        return np.atleast_1d(self.curve.spread)

    @property
    def key_columns(self) -> dict[str, Any]:
        return {"model": self.fit.model, "sample": self.fit.sample.name, **self.term.key_columns}


def is_flat(curve: WhatIf) -> Bools:
    """Return, for each output, whether the curve's range is negligible.

    A level is switched on in only some rows, so its range is judged per switched row.
    """
    fraction = curve.switched.max() if curve.by == "level" else 1.0
    return np.atleast_1d(np.ptp(curve.values, axis=0) <= MATERIAL_CHANGE * fraction * curve.spread)


def build_curve_tables(responses: list[Response], terms: list[Term]) -> dict[str, pd.DataFrame]:
    """Return a study's tables `curves`, `responses`, `curve_agreement` and `reversals`.

    `curves` has every perturbation and output. The others use each term's last perturbation, and
    the output with the largest range.
    """
    ranges, comparisons, turns = [], [], []
    for term in terms:
        selected = [response for response in responses if response.term == term]
        selected = [response for response in selected if response.curve.by == selected[-1].curve.by]
        full = [response for response in selected if response.fit.sample.kind == "whole"]
        output = int(np.argmax(sum(np.ptp(response.changes, axis=0) for response in full)))
        keys = {**term.key_columns, "by": selected[0].curve.by, "output": full[0].outputs[output]}
        if len(full) > 1:
            comparison = _compare_curves(full, output)
            comparisons.append({**keys, "between": "models", "model": None, **comparison})
        for response in full:
            keys["model"] = response.fit.model
            samples = [other for other in selected if other.fit.model == response.fit.model]
            ranges.append({**keys, **_measure_range(response, output)})
            comparisons.append({**keys, "between": "samples", **_compare_curves(samples, output)})
            turns += [{**keys, **turn} for r in samples for turn in _list_reversals(r, output)]
    points = [point for response in responses for point in _list_points(response)]
    return {
        "curves": _create_table(points, CURVE_COLUMNS),
        "responses": _create_table(ranges, RESPONSE_COLUMNS),
        "curve_agreement": _create_table(comparisons, AGREEMENT_COLUMNS),
        "reversals": _create_table(turns, REVERSAL_COLUMNS),
    }


def _create_table(records: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """Return `records` as a frame in which the user's names and levels keep their types."""
    table = pd.DataFrame(records, columns=columns)
    for name in table.columns.intersection(["feature", "level", "output", "cause"]):
        table[name] = pd.Series([record[name] for record in records], dtype=object)
    return table


def _list_points(response: Response) -> list[dict[str, Any]]:
    curve = response.curve
    means = curve.values.reshape(len(curve.steps), -1)
    return [
        {
            **response.key_columns,
            "by": curve.by,
            "output": output,
            "step": step,
            "mean": means[j, k],
            "switched": curve.switched[j],
            "outside": curve.outside[j],
        }
        for k, output in enumerate(response.outputs)
        for j, step in enumerate(curve.steps)
    ]


def _measure_range(response: Response, output_index: int) -> dict[str, Any]:
    curve_range = float(np.ptp(response.changes[:, output_index]))
    relative = curve_range / response.prediction_std[output_index] if curve_range else 0.0
    is_material = not is_flat(response.curve)[output_index]
    cause = None if is_material else response.flat_cause
    return {"swing": curve_range, "relative_swing": relative, "moves": is_material, "cause": cause}


def _compare_curves(responses: list[Response], output_index: int) -> dict[str, Any]:
    """Return the largest difference between the curves, their smallest cosine, and a status.

    A constant offset between curves is calibration, so only their changes are compared.
    """
    changes = np.array([response.changes[:, output_index] for response in responses])
    bases = [np.atleast_1d(response.curve.base)[output_index] for response in responses]
    tolerance = MATERIAL_CHANGE * np.mean([r.prediction_std[output_index] for r in responses])
    ranges, difference = np.ptp(changes, axis=1), float(np.ptp(changes, axis=0).max())
    pairs = combinations(changes[ranges > tolerance], 2)
    cosines = [float(agreement.compute_cosine_similarity(*pair)) for pair in pairs]
    min_cosine = min(cosines, default=np.nan)
    status = DIFFER_IN_SHAPE if min_cosine < MIN_SHAPE_COSINE else DIFFER_IN_SIZE
    return {
        "gap": difference,
        "offset": float(np.ptp(bases)),
        "cosine": min_cosine,
        "status": AGREE if difference <= max(tolerance, AGREEMENT_RTOL * ranges.max()) else status,
    }


def _list_reversals(response: Response, output_index: int) -> list[dict[str, Any]]:
    min_change = MIN_REVERSAL * response.prediction_std[output_index]
    turns = find_reversals(response.curve.steps, response.changes[:, output_index], min_change)
    keys = response.key_columns
    return [{**keys, "at": turn.start, "until": turn.end, "change": turn.change} for turn in turns]


def perturb_full_fits(fits: list[tuple[Context, Fit]], term: Term) -> list[Response]:
    """Return each fit's response to each perturbation that suits `term` and all the models."""
    perturbations = _select_perturbations(fits[0][0], term)
    if "scale" in perturbations:
        with suppress(ValueError):  # a model that encodes numbers as levels refuses new ones
            return [perturb_term(*fit, term, by) for fit in fits for by in perturbations]
        perturbations = ["quantile"]
    return [perturb_term(*fit, term, by) for fit in fits for by in perturbations]


def perturb_term(context: Context, fit: Fit, term: Term, by: str) -> Response:
    """Return the what-if curve of `term`, with `by` one of "scale", "quantile" and "level"."""
    level, by = (term.level if term.is_level else 1.0, "auto") if by == "level" else (None, by)
    curve = compute_what_if(context, term.feature, level, None, by, "response")
    flat_cause = None
    if is_flat(curve).any() and fit.sample.kind == "whole":
        column_index = context.reference.names.index(term.feature)
        flat_cause = diagnose_flat_response(context, column_index, curve)
    return Response(fit, term, curve, context.model.outputs.names, flat_cause)


def _select_perturbations(context: Context, term: Term) -> list[str]:
    """Return the perturbations for `term`, of which the verdict reads the last.

    A level or a 0/1 flag is switched on, and a date is shifted. A number is scaled, and also
    shifted if it has both signs or if scaling mostly leaves its range.
    """
    if term.is_level:
        return ["level"]
    column_index = context.reference.names.index(term.feature)
    perturber = ColumnPerturber(context, column_index)
    if perturber.column.kind == "date":
        return ["quantile"]
    values = perturber.column.values
    if np.unique(values[np.isfinite(values)]).tolist() == [0, 1]:
        return ["level"]
    is_in_range = perturber.compute_max_outside_fraction() <= MAX_OUT_OF_RANGE_FRACTION
    can_scale = is_in_range and has_dominant_sign(context, column_index)
    return ["scale"] if can_scale else ["scale", "quantile"]
