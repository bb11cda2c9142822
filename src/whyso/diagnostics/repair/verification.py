"""Proof that a refitted model meets its constraints, from its own trees or coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyso.diagnostics.proofs.monotonicity import PLOT_ROW_COUNT, verify_monotonicity
from whyso.evaluation.refitting import RefitError
from whyso.evaluation.refitting.constraints import Requirements
from whyso.models.composite import WeightedSumModel
from whyso.models.context import Context
from whyso.models.converted_model import ConvertedModel
from whyso.models.lookup.model import LookupModel
from whyso.models.model import Model
from whyso.models.offsets import OffsetModel
from whyso.models.trees.model import TreeEnsembleModel
from whyso.text.format import format_list, format_number


def verify_requirements(
    context: Context, expect: Any, requirements: Requirements, caveats: Sequence[str]
) -> None:
    """Raise `RefitError`, with the `caveats`, unless each requirement holds for every input."""
    if failures := list(_iter_failures(context.get_per_unit(), expect, requirements)):
        remedy = " ".join(caveats) or "Omit that constraint, or fit another kind of model."
        raise RefitError(
            f"The refitted model ({context.model.name}) is not returned, because "
            f"{'; and '.join(failures)}. {remedy}"
        )


def _iter_failures(context: Context, expect: Any, requirements: Requirements) -> Iterator[str]:
    """Yield a clause for each requirement that is not proved."""
    model, names = context.model, context.reference.names
    if used := requirements.dropped_columns.intersection(model.get_used_columns().tolist()):
        yield f"it may still use {format_list(names[j] for j in sorted(used))}"
    if (limit := requirements.max_interaction_order) is not None:
        order = measure_interaction_order(model)
        if order is None:
            yield "whyso cannot count the features in its interactions"
        elif order > limit:
            yield f"{order} features share a path, and `max_interaction_order` is {limit}"
    results = verify_monotonicity(context, expect, None, PLOT_ROW_COUNT, None) if expect else {}
    for name, result in results.items():
        if result.status == "violated":
            size = format_number(result.max_violation)
            yield f"it still moves against {name!r} by up to {size} in {result.unit}"
        elif result.status != "proved":
            yield f"its direction in {name!r} is undecided ({result.reason})"


def measure_interaction_order(model: Model) -> int | None:
    """Return the largest number of features on one path or in one term; None if it is unknown."""
    if isinstance(model, OffsetModel):
        return measure_interaction_order(model.base)
    if isinstance(model, WeightedSumModel):
        orders = [measure_interaction_order(term.model) for term in model.terms]
        return None if None in orders else max(filter(None, orders), default=0)
    if isinstance(model, TreeEnsembleModel):
        ensemble = model.scorer.ensemble
        return None if ensemble.has_combinations.any() else int(ensemble.max_feature_counts.max())
    if isinstance(model, LookupModel):
        inputs = [binning.input_index for binning in model.spec.binnings]
        features = model.inputs.get_feature_indices(np.array(inputs, np.intp))
        return max((len({features[j] for j in table[0]}) for table in model.spec.tables), default=0)
    return 1 if isinstance(model, ConvertedModel) and model.is_additive else None
