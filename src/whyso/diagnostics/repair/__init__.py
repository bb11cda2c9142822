"""`Explainer.refit_with_constraints`: refit a clone under constraints, and prove that they hold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyso.diagnostics.repair.arguments import resolve_requirements
from whyso.diagnostics.repair.verification import verify_requirements
from whyso.evaluation.refitting import RefitError
from whyso.evaluation.refitting.training import fit_constrained
from whyso.models.adapters.introspection import contains_xgboost
from whyso.models.building import replace_model
from whyso.models.context import Context, mark_known_outcomes
from whyso.text.format import format_list


def refit_with_constraints(
    context: Context,
    expect: Any = None,
    drop: Any = None,
    max_interaction_order: int | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
) -> Context:
    """Return the context of a refitted clone that provably meets the constraints.

    The arguments are those of `Explainer.refit_with_constraints`; with none, it is a plain refit.
    Raises ValueError for an invalid one. Raises `RefitError` if the estimator cannot take a
    constraint, which is known before it is fitted, or if the fitted clone is not proved.
    """
    deployed = context.get_deployed()
    requirements = resolve_requirements(deployed, expect, drop, max_interaction_order, parameters)
    model, target = deployed.model, _get_training_target(deployed)
    if requirements.signs or requirements.dropped_columns or requirements.max_interaction_order:
        _require_provable(deployed, bool(requirements.signs))
    row_indices = np.flatnonzero(mark_known_outcomes(target, deployed.weights))
    weights = deployed.weights[row_indices] / deployed.weights.mean() * deployed.mean_weight
    fit = fit_constrained(
        deployed,
        requirements,
        deployed.reference.take(row_indices),
        target.iloc[row_indices],
        None if np.allclose(weights, 1, rtol=1e-12, atol=0) else weights,
    )
    declaration = deployed.declaration
    if declaration.offset_columns and contains_xgboost(model.estimator):
        is_rate_model = model.predictor.adapter.offset_parameter is None
        declaration = replace(declaration, is_rate_model=is_rate_model)
    # The input checks compare a model with its training rows, which here are the reference.
    trusting = deployed.replace_fields(declaration=replace(declaration, trust_inputs=True))
    repaired = replace_model(trusting, fit.estimator).replace_fields(declaration=declaration)
    requirements = replace(requirements, dropped_columns=fit.dropped_columns)
    verify_requirements(repaired, expect, requirements, fit.caveats)
    return repaired if context is deployed else repaired.get_per_unit()


def _require_provable(context: Context, has_directions: bool) -> None:
    """Raise `RefitError`, before any fit, if no constraint could be proved of such a model."""
    model = context.get_per_unit().model  # an exposure alone can make the deployed one a black box
    if model.backend == "black box":
        raise RefitError(
            f"whyso could prove nothing of a refit of this model ({model.name}), because "
            f"{model.fallback_reason}. Use a tree ensemble, an EBM, a scorecard or a linear model, "
            "after steps that each transform one column."
        )
    if has_directions and context.reference.is_sparse:
        raise RefitError("`expect` cannot be proved on sparse `data`. Pass it as a dense table.")


def _get_training_target(context: Context) -> pd.DataFrame:
    """Return the target; raise `RefitError` unless it has exactly a classifier's classes."""
    target, classes = context.target, context.model.classes
    if target is None:
        raise RefitError("A refit needs the outcomes of `data`. Pass `target` to the Explainer.")
    if context.model.task is not None and context.model.task.name == "ranking":
        raise RefitError(
            "A ranking model is fitted on query groups, which the Explainer does not have. Refit "
            "it with its library's constraints, and check it with `verify_monotonicity`."
        )
    labels = target.iloc[:, 0].dropna().unique().tolist() if classes is not None else []
    if classes is not None and set(labels) != set(classes):
        raise RefitError(
            f"`target` holds {format_list(labels)}, but the model has the classes "
            f"{format_list(classes)}. Pass the training rows and their labels, and `classes` "
            "(--classes) if the model has lost its labels."
        )
    return target
