"""Constrained refits of optbinning's Scorecard."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyso.evaluation.refitting.request import RefitRequest


def refit_scorecard(request: RefitRequest) -> Any:
    """Return the fitted clone, whose bins have a monotonic trend in each constrained variable.

    A variable whose coefficient reverses that trend is left out, as a dropped one is.
    """
    process = request.estimator.binning_process_
    names = list(request.data.inputs.columns)
    request.constraints.require_numeric_inputs(
        [
            j
            for j in request.constraints.directions
            if process.get_binned_variable(names[j]).dtype == "categorical"
        ]
    )
    excluded = {names[j] for j in request.constraints.dropped_inputs}
    while True:
        clone = _create_clone(request, names, excluded)
        clone.fit(request.data.inputs, request.data.target, **request.data.options)
        selected = clone.binning_process_.get_support(names=True)
        slopes = dict(zip(selected, np.ravel(clone.estimator_.coef_), strict=True))
        # The weight of evidence falls as the event rate rises; a continuous target's mean rises.
        expected_sign = -1 if hasattr(clone.estimator_, "classes_") else 1
        constrained = [names[j] for j in request.constraints.directions]
        reversed_names = [name for name in constrained if expected_sign * slopes.get(name, 0) < 0]
        if not reversed_names:
            return clone
        excluded.add(reversed_names[0])


def _create_clone(request: RefitRequest, names: list[str], excluded: set[str]) -> Any:
    clone = request.create_clone()
    process = clone.binning_process
    settings = dict(process.binning_fit_params or {})
    for j, sign in request.constraints.directions.items():
        trend = "ascending" if sign > 0 else "descending"
        settings[names[j]] = {**settings.get(names[j], {}), "monotonic_trend": trend}
    process.binning_fit_params = settings or None
    process.variable_names = [name for name in names if name not in excluded]
    for parameter in ("categorical_variables", "fixed_variables"):
        if (listed := getattr(process, parameter)) is not None:
            setattr(process, parameter, [name for name in listed if name not in excluded])
    return clone
