"""Turning a context's rows into a `RefitRequest`, and fitting it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from whyso.data.arrays import Floats
from whyso.data.table import Table
from whyso.evaluation.refitting.cloning import DROPPED_ATTRIBUTE, RefitError
from whyso.evaluation.refitting.constraints import Requirements
from whyso.evaluation.refitting.input_mapping import InputTrace
from whyso.evaluation.refitting.request import RefitRequest, TrainingSet
from whyso.models.adapters.column_lineage import create_identity_lineage
from whyso.models.context import Context
from whyso.models.predictor import NativePredictor
from whyso.text.format import get_first_line

TRACED_ROWS = 8  # pass through the steps besides the ordered rows


class ConstrainedFit(NamedTuple):
    estimator: Any
    dropped_columns: frozenset[int]  # with those that an earlier refit dropped
    caveats: list[str]  # sentences on why its library may not have honoured a constraint


def to_target_array(target: pd.DataFrame) -> Any:
    """Return the target with shape (rows,), or (rows, targets) if there are several."""
    return target.iloc[:, 0].to_numpy() if target.shape[1] == 1 else target.to_numpy()


def list_dropped_columns(context: Context) -> list[int]:
    """Return the reference columns that an earlier refit made the estimator ignore."""
    columns = context.model.predictor.locate_training_columns(context.reference)
    indices = getattr(context.model.estimator, "__dict__", {}).get(DROPPED_ATTRIBUTE, ())
    return [columns[j] for j in indices if j < len(columns)]


def fit_constrained(
    context: Context,
    requirements: Requirements,
    rows: Table,
    target: pd.DataFrame,
    weights: Floats | None,
) -> ConstrainedFit:
    """Return a clone of the estimator that was fitted under `requirements` and its own constraints.

    Nothing is verified here. Raises `RefitError` if it cannot take a constraint, or `fit` fails.
    """
    from whyso.evaluation.refitting.wrappers import refit_estimator  # imports scikit-learn

    model = context.get_deployed().model
    predictor, values = model.predictor, to_target_array(target)
    columns = predictor.locate_training_columns(rows)
    dropped = requirements.dropped_columns.union(list_dropped_columns(context))
    traced = np.concatenate([*requirements.ordered_rows.values(), np.arange(TRACED_ROWS)])
    sample = context.reference.take(traced % len(context.reference))
    try:
        data = _record_training_set(predictor, rows, values)
        if weights is not None:  # a model of rates is also weighted by exposure
            data.options["sample_weight"] = weights * data.options.get("sample_weight", 1.0)
        placeholders = values[np.zeros(len(sample), np.intp)]
        trace = InputTrace(
            _record_training_set(predictor, sample, placeholders).inputs,
            create_identity_lineage(columns),
        )
        request = RefitRequest(
            estimator=model.estimator,
            data=data,
            requirements=replace(requirements, dropped_columns=dropped),
            old_trace=trace,
            trace=trace,
            column_names=rows.names,
            column_to_feature=context.features.column_to_feature,
            seed=context.seed,
            caveats=[],
        )
        with threadpool_limits(context.threads):
            estimator = refit_estimator(request)
    except RefitError:
        raise
    except Exception as error:  # each library has its own error types
        raise RefitError(
            f"A constrained clone of the model ({model.name}) could not be fitted on {len(rows):,} "
            f"rows: {get_first_line(error)}"
        ) from error
    vars(estimator)[DROPPED_ATTRIBUTE] = [
        j for j, column in enumerate(columns) if column in dropped and _keeps_layout(estimator)
    ]
    return ConstrainedFit(estimator, dropped, list(dict.fromkeys(request.caveats)))


def _keeps_layout(estimator: Any) -> bool:
    """Return False for a Scorecard, which has no inputs for the columns that it drops."""
    return not hasattr(estimator, "binning_process_")


class _FitRecorder:
    """Records the arguments of `fit`, without the prefixes that route them through a Pipeline."""

    data: TrainingSet

    def fit(self, inputs: Any, target: Any, **options: Any) -> None:
        unrouted = {name.rpartition("__")[2]: value for name, value in options.items()}
        self.data = TrainingSet(inputs, target, unrouted)


def _record_training_set(predictor: NativePredictor, rows: Table, target: Any) -> TrainingSet:
    """Return what `fit` takes, given the model's offset, missing-value code and class labels."""
    recorder = _FitRecorder()
    predictor.fit_estimator(recorder, rows, target)
    return recorder.data
