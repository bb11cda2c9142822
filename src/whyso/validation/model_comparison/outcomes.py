"""The outcomes of the rows that two models share: paired performance, and rates by group."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whyso.data.arrays import Bools, Ints
from whyso.evaluation.estimates import Estimate, compare_metric
from whyso.evaluation.group_levels import tabulate_levels
from whyso.evaluation.metrics.outcomes import EvaluationSet, create_evaluation_set
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows, score_rows
from whyso.evaluation.metrics.task_metrics import (
    ReportedMetric,
    SkillMetric,
    select_reported_metrics,
)
from whyso.evaluation.performance import CERTAIN_Z
from whyso.models.context import Context, Holdout, mark_known_outcomes
from whyso.models.tasks import ROBUST_REGRESSION
from whyso.validation.model_comparison.outputs import Prediction
from whyso.validation.model_comparison.pairing import ROLES, ContextPair, Sample, is_recoding

_ROUNDING_RTOL = 1e-6  # of a metric; two libraries' copies of one model differ by less


class IncomparableOutcomesError(ValueError):
    """The outcomes cannot judge both models. The message is a clause that quotes no data."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Both models' scores for the rows of a sample whose outcomes are known, at `row_indices`."""

    scored: tuple[ScoredRows, ScoredRows]
    row_indices: Ints


def create_outcomes(contexts: ContextPair, sample: Sample, mask: Bools) -> Outcomes:
    """Return the known outcomes of the rows in `mask`, or raise IncomparableOutcomesError."""
    if sample.targets is None:
        raise IncomparableOutcomesError("there is no target, and no holdout that both share")
    is_known = mask & np.logical_and(*map(mark_known_outcomes, sample.targets))
    known = np.flatnonzero(is_known)
    if not sample.weights[known].any():
        raise IncomparableOutcomesError("no row's outcome is known")
    eval_sets = []
    for role, context, table, target in zip(
        ROLES, contexts, sample.tables, sample.targets, strict=True
    ):
        rows = Holdout(table, target, sample.weights)
        rows = rows if is_known.all() else rows.take(known)
        try:
            eval_sets.append(create_evaluation_set(_select_rows(context, sample, rows)))
        except ValueError as error:
            raise IncomparableOutcomesError(f"the outcomes do not suit the {role}") from error
    if not _has_same_outcomes(*eval_sets):
        raise IncomparableOutcomesError("the two targets give the same rows different outcomes")
    return Outcomes((score_rows(eval_sets[0]), score_rows(eval_sets[1])), known)


def _select_rows(context: Context, sample: Sample, rows: Holdout) -> Context:
    """Return a context that evaluates `rows`; `context` itself, with its cache, if it does."""
    current = context.holdout or (context.reference, context.target, context.weights)
    if (
        current[0] is rows.rows
        and current[1] is rows.target
        and np.array_equal(current[2], rows.weights)
    ):
        return context
    if sample.name == "holdout":
        return context.replace_fields(holdout=rows)
    return context.replace_fields(
        reference=rows.rows, target=rows.target, weights=rows.weights, holdout=None
    )


def _has_same_outcomes(first: EvaluationSet, second: EvaluationSet) -> bool:
    if first.event_bounds is not None or second.event_bounds is not None:
        bounds = first.event_bounds, second.event_bounds
        return (
            bounds[0] is not None
            and bounds[1] is not None
            and np.allclose(bounds[0], bounds[1], 1e-6, 0)
        )
    if first.y_true.shape != second.y_true.shape:
        return False
    if not np.array_equal(first.target_indices, second.target_indices):
        return False
    if first.classes is not None and second.classes is not None:
        return all(map(is_recoding, first.y_true.T, second.y_true.T))
    return np.allclose(first.y_true, second.y_true, 1e-6, 0)


def tabulate_performance(outcomes: Outcomes, sample: Sample) -> pd.DataFrame:
    """Return a row for each metric that suits both models, with its paired difference."""
    champion, challenger, metrics = _select_metrics(outcomes)
    records = []
    for metric in metrics:
        *estimates, difference = compare_metric(challenger, metric, champion)
        record: dict[str, object] = {"metric": metric.name, "label": metric.label}
        for role, estimate, rows in zip(ROLES, estimates, outcomes.scored, strict=True):
            if _may_have_reversed_scale(rows.eval_set.context, estimate):
                raise IncomparableOutcomesError(
                    f"the {role} ranks the outcomes in reverse, as points that are high for good "
                    "outcomes do; pass a function that returns the outcome’s probability or value"
                )
            low, high = estimate.interval
            record |= {role: estimate.value, f"{role}_low": low, f"{role}_high": high}
        low, high = difference.interval
        record |= {"difference": difference.value, "low": low, "high": high}
        record |= {
            "stderr": difference.stderr,
            "higher_is_better": difference.metric.higher_is_better,
        }
        record["is_rank_based"] = difference.metric.is_rank_based
        record["has_enough_rows"] = difference.has_enough_rows
        record["better"] = _find_better_role(difference, estimates[0].value)
        records.append(record | {"sample": sample.name, "row_count": champion.row_count})
    table = pd.DataFrame(records)
    if table["difference"].isna().all():
        raise IncomparableOutcomesError("no metric is defined on these outcomes")
    return table[table["difference"].notna()].reset_index(drop=True)


def _may_have_reversed_scale(context: Context, estimate: Estimate) -> bool:
    """Return whether a model that declares no task or classes certainly ranks below chance."""
    metric = estimate.metric
    if context.task is not None or context.model.classes is not None:
        return False
    if not (isinstance(metric, SkillMetric) and metric.is_rank_based and estimate.has_enough_rows):
        return False
    return metric.chance_level - estimate.value > CERTAIN_Z * estimate.stderr


def _find_better_role(difference: Estimate, champion_value: float) -> str:
    """Return the role that the 95% interval of the difference favours, or else "undecided"."""
    low, high = difference.interval
    is_rounding = abs(difference.value) <= _ROUNDING_RTOL * abs(champion_value)
    if not difference.has_enough_rows or is_rounding or low <= 0 <= high:
        return "undecided"
    return ROLES[(difference.value > 0) == difference.metric.higher_is_better]


def select_deciding_metrics(performance: pd.DataFrame) -> pd.DataFrame:
    """Return the task's main metric, and the first of the other kind if it certainly differs.

    A metric of ranking misses a wrong level, and a loss is insensitive to a weak signal. The second
    test needs `CERTAIN_Z` standard errors, so that the two together err about as often as one.
    """
    other = performance[performance["is_rank_based"] != performance["is_rank_based"].iloc[0]][:1]
    is_certain = other["difference"].abs() > CERTAIN_Z * other["stderr"]
    return pd.concat([performance[:1], other[is_certain & (other["better"] != "undecided")]])


def _select_metrics(outcomes: Outcomes) -> tuple[ScoredRows, ScoredRows, list[ReportedMetric]]:
    """Return both models' scores under one definition of the metrics, and those metrics."""
    scored = list(outcomes.scored)
    first, second = eval_sets = [rows.eval_set for rows in scored]
    if (first.classes is None) != (second.classes is None):
        side = int(first.classes is None)  # the classifier's; the other model only ranks its rows
        if any(len(classes) != 2 for classes in eval_sets[side].classes or ()):
            raise IncomparableOutcomesError("one model predicts classes, and the other a number")
        scores = [np.column_stack([-values, values]) for values in scored[1 - side].scores]
        scored[1 - side] = score_rows(eval_sets[side], scores)
        metrics = [m for m in select_reported_metrics(eval_sets[side]) if m.is_rank_based]
    elif first.classes is not None or first.event_bounds is not None:
        metrics = [
            m for m in select_reported_metrics(first) if m in select_reported_metrics(second)
        ]
    else:
        # The champion's exposure and variance power define the losses of both.
        scored[1], metrics = score_rows(first, scored[1].scores), select_reported_metrics(first)
        if _get_estimand(first) != _get_estimand(second):
            metrics = [metric for metric in metrics if metric.is_rank_based]
    if not metrics:
        raise IncomparableOutcomesError("no metric suits both models' tasks")
    return scored[0], scored[1], metrics


def _get_estimand(eval_set: EvaluationSet) -> object:
    """Return a value that is equal for two models of numbers if one loss can judge both."""
    task = eval_set.task
    return None if task is None or task.name in ("regression", "count") else task


def find_outcome_sample(outcomes: Outcomes, predictions: list[Prediction]) -> OutputSample | None:
    """Return the rows' outcomes for the compared prediction; None if no row has that class.

    Under a rule, a class outcome is 1 where it is adverse.
    """
    first, second = (rows.eval_set.classes for rows in outcomes.scored)
    side = int(first is None and second is not None)
    rows, prediction = outcomes.scored[side], predictions[side]
    eval_set, index = rows.eval_set, prediction.response_index
    is_complement = prediction.is_complement ^ (
        eval_set.classes is not None and prediction.sign < 0
    )
    samples = {sample.output: sample for sample in rows.samples}
    is_binary = eval_set.classes is not None and all(len(c) == 2 for c in eval_set.classes)
    if index not in samples and is_binary:  # only the second class has a sample
        index, is_complement = index + 1, not is_complement
    if (sample := samples.get(index)) is None:
        return None
    if is_complement:
        return replace(sample, observed=1 - sample.observed, predicted=1 - sample.predicted)
    if eval_set.classes is None and eval_set.event_bounds is None:
        # Under a task that claims no mean, the interval depends on the outcomes alone.
        return replace(sample, eval_set=replace(eval_set, task=ROBUST_REGRESSION))
    return sample


def tabulate_outcome_rates(
    sample: OutputSample, group_indices: Ints, group_count: int
) -> pd.DataFrame:
    """Return each group's `outcome_count`, and its `outcome_rate` from `low` to `high` (95%)."""
    table = tabulate_levels(sample, group_indices, group_count)
    table = table[["row_count", "observed", "low", "high"]]
    return table.set_axis(["outcome_count", "outcome_rate", "low", "high"], axis=1)
