"""One estimator fitted on one sample, with its performance and its importances."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arrays import Ints
from whyso.data.frame_table import FrameTable
from whyso.data.table import Table
from whyso.evaluation.entities import HOLDOUT_ENTITIES_KEY
from whyso.evaluation.metrics.task_metrics import SkillMetric
from whyso.evaluation.performance import MetricEstimate, measure_metric, measure_performance
from whyso.evaluation.refitting import RefitError, fit_clone
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.methods.shapley.reference_values import explain_reference
from whyso.methods.shapley.values import ShapleyValues
from whyso.models.attribution import AttributionOptions
from whyso.models.building import build_context
from whyso.models.context import Context
from whyso.results.importance import Importance
from whyso.studies.subsample.candidates import Candidate
from whyso.studies.subsample.design import Design, Sample
from whyso.text.format import get_first_line

# The default budget makes each row's values precise. Ranks need only their mean over many rows.
TREE_BUDGET = 2048


@dataclass(frozen=True, eq=False)
class Fit:
    """The measurements of one fit. It holds no estimator, so each can be freed once measured."""

    model: str
    sample: Sample
    performance: MetricEstimate  # on the holdout
    holdout_row_count: int
    importance: dict[str, Importance]  # by "column" and by "level"
    route: str
    explained_row_count: int
    identifier_names: frozenset[Hashable]  # columns that are never split into levels

    @property
    def key_columns(self) -> dict[str, Any]:
        """The columns that identify this fit in a table."""
        name, kind, row_count = self.sample.name, self.sample.kind, len(self.sample.row_indices)
        return {"model": self.model, "sample": name, "kind": kind, "rows": row_count}


@dataclass(frozen=True, eq=False)
class Fitter:
    """The data and options that all fits of a study share."""

    table: Table
    targets: pd.Series
    design: Design
    output: Hashable | None
    labels: Mapping[Hashable, str] | None
    seed: int
    threads: int
    identifier_names: frozenset[Hashable]  # their levels are never shown

    def fit_candidate(self, candidate: Candidate, sample: Sample) -> Context:
        """Return the context of a clone of `candidate` fitted on `sample`, with its holdout."""
        targets, estimator = np.asarray(self.targets), candidate.estimator

        def select_rows(row_indices: Ints) -> tuple[Any, pd.Series]:
            table = self.table.take(row_indices)
            X = table.to_pandas() if candidate.takes_pandas else table.to_native()
            index = X.index if isinstance(X, pd.DataFrame) else None
            return X, pd.Series(targets[row_indices], index, name=self.targets.name)

        X, y = select_rows(sample.row_indices)
        try:
            clone = fit_clone(
                estimator, lambda model: model.fit(X, y), len(y), self.seed, self.threads
            )
            context = build_context(
                clone,
                *select_rows(self.design.reference),
                holdout=select_rows(self.design.holdout),
                output=self.output,
                labels=self.labels,
                seed=self.seed,
                threads=self.threads,
            )
            context.get_cached(HOLDOUT_ENTITIES_KEY, lambda: self.design.holdout_entity_ids)
            measure_performance(context)
        except Exception as error:  # each library has its own error types
            raise RefitError(
                f"The study stopped at the model {candidate.name!r}, on the sample "
                f"{sample.name!r}: {get_first_line(error)}\nEach model must accept `X` as it is, "
                "including levels that its sample lacked."
            ) from error
        return context

    def evaluate_fit(
        self,
        context: Context,
        model: str,
        sample: Sample,
        max_rows: int | None,
        metric: SkillMetric | None = None,
    ) -> Fit:
        """Return the held-out performance of `context`, and its importances on `max_rows` rows.

        With the same `max_rows` and `metric`, all fits of a model explain the same rows and are
        scored on one scale. `metric` defaults to that of the model's task.
        """
        first_row = context.reference.take(slice(1))
        pilot = compute_shapley_values(context, first_row, AttributionOptions())
        budget = TREE_BUDGET if pilot.route == "trees" and not pilot.exact else None
        values = explain_reference(context, max_rows, budget).values
        performance = measure_performance(context)
        return Fit(
            model,
            sample,
            performance.primary_estimate if metric is None else measure_metric(context, metric),
            performance.row_count,
            {"column": values.importance(), "level": self._compute_level_importance(values)},
            values.route,
            len(values),
            self.identifier_names,
        )

    def _compute_level_importance(self, values: ShapleyValues) -> Importance:
        """Return the importance of each level, with one entry for each identifier column."""
        rows = values.rows
        if self.identifier_names and isinstance(rows, FrameTable):
            # A column of missing numbers has neither levels nor special values to be split by.
            arrays = tuple(
                np.full(len(rows), np.nan) if name in self.identifier_names else array
                for name, array in zip(rows.names, rows.arrays, strict=True)
            )
            values = replace(values, rows=replace(rows, arrays=arrays))
        return values.importance(by="level")


def build_performance_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **fit.key_columns,
            "measure": fit.performance.metric.label,
            "value": fit.performance.value,
            "stderr": fit.performance.stderr,
            "low": fit.performance.interval[0],
            "high": fit.performance.interval[1],
            "held_out_rows": fit.holdout_row_count,
            "explained_rows": fit.explained_row_count,
            "route": fit.route,
            "exact": fit.importance["column"].exact,
        }
        for fit in fits
    )
