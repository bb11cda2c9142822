"""Constrained refits of InterpretML's explainable boosting machines."""

from __future__ import annotations

from itertools import combinations
from numbers import Real
from typing import Any

from whyso.evaluation.refitting.request import RefitRequest
from whyso.models.settings import read_constraints


def refit_ebm(request: RefitRequest) -> Any:
    """Return the fitted clone, in which a constrained or dropped input is in no interaction."""
    original, clone = request.estimator, request.create_clone()
    existing = read_constraints(original)
    if existing is None and request.constraints.directions:
        request.reject_argument("expect", "has no monotone constraints")
    types = original.feature_types_in_
    request.constraints.require_numeric_inputs(
        request.mapping.map_inputs(j for j, kind in enumerate(types) if kind != "continuous")
    )
    directions = request.constraints.merge_directions(existing.directions) if existing else None
    if directions:
        clone.set_params(monotone_constraints=directions)
    if dropped := request.constraints.dropped_inputs:
        terms: list[tuple[int, ...]] = [(j,) for j in dropped]
        terms += [
            t for t in combinations(range(request.mapping.input_count), 2) if set(t) & set(dropped)
        ]
        if clone.exclude == "mains":
            clone.set_params(exclude=[(j,) for j in range(request.mapping.input_count)])
        clone.set_params(exclude=[*(clone.exclude or ()), *terms])
    if hasattr(clone, "interactions"):
        clone.set_params(interactions=_limit_interactions(request, clone.interactions, directions))
    return clone.fit(request.data.inputs, request.data.target, **request.data.options)


def _limit_interactions(request: RefitRequest, terms: Any, directions: list[int] | None) -> Any:
    """Return `interactions`. EBMs leave constrained inputs only out of the pairs that they find."""
    order = request.requirements.max_interaction_order
    if terms is None or isinstance(terms, Real | str):
        return 0 if order == 1 else terms
    names, kept = list(request.estimator.feature_names_in_), []
    excluded = {
        *request.constraints.dropped_inputs,
        *(j for j, sign in enumerate(directions or ()) if sign),
    }
    for term in terms:
        old_inputs = [names.index(j) if isinstance(j, str) else int(j) % len(names) for j in term]
        inputs = request.mapping.map_inputs(old_inputs)
        feature_count = len(set(map(request.mapping.get_input_feature, inputs)))
        if excluded.isdisjoint(inputs) and feature_count <= (order or feature_count):
            kept.append(tuple(inputs))
    return kept or 0
