"""Fitting a clone of an estimator on other rows or targets, or under constraints."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from whyso.data.table import Table
from whyso.evaluation.refitting.cloning import RefitError, clone_estimator, fit_clone, is_repaired
from whyso.evaluation.refitting.constraints import Requirements
from whyso.evaluation.refitting.training import fit_constrained, to_target_array
from whyso.models.context import Context

__all__ = ["RefitError", "clone_estimator", "fit_clone", "refit_model"]


def refit_model(context: Context, rows: Table, target: pd.DataFrame) -> Any:
    """Return a clone of the context's estimator, fitted on rows with the reference's columns."""
    model = context.get_deployed().model
    if is_repaired(model.estimator):  # a plain clone would use its dropped columns again
        return fit_constrained(context, Requirements(), rows, target, None).estimator
    fit = partial(model.predictor.fit_estimator, rows=rows, target=to_target_array(target))
    return fit_clone(model.estimator, fit, len(rows), context.seed, context.threads)
