"""The default and the user's challengers, ranked, from one cached fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from whyso.data.arrays import Floats
from whyso.evaluation.challengers import (
    MAX_CHALLENGER_COLUMNS,
    ChallengerResult,
    evaluate_custom_challengers,
    evaluate_default_challengers,
)
from whyso.evaluation.metrics.task_metrics import SkillMetric
from whyso.evaluation.performance import measure_performance
from whyso.models.context import Context
from whyso.stats.ranking import rank_descending


class RankedChallengers(NamedTuple):
    metric: SkillMetric
    results: tuple[ChallengerResult, ...]  # the best first
    no_default_reason: str | None  # a clause that says why whyso fitted none


def rank_challengers(
    context: Context, custom: Mapping[str, Context], get_importance: Callable[[], Floats]
) -> RankedChallengers:
    """Return the challengers in the model's main metric. Raises ValueError if that has no value.

    `get_importance` returns each feature's importance, and is called only for a very wide model.
    """
    metric = measure_performance(context).primary_estimate.metric
    columns = context.get_per_unit().model.get_used_columns()  # an exposure is no input
    if len(columns) > MAX_CHALLENGER_COLUMNS:
        importance = get_importance()[context.features.column_to_feature[columns]]
        columns = columns[rank_descending(importance)]
    defaults, reason = [], None if len(columns) else "the model uses no feature"
    try:
        defaults = [] if reason else evaluate_default_challengers(context, metric, columns)
    except ValueError as error:
        reason = str(error)
    results = [*defaults, *evaluate_custom_challengers(context, metric, custom)]
    return RankedChallengers(metric, tuple(sorted(results, key=lambda r: -r.value)), reason)
