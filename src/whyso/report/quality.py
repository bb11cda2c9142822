"""The model's performance and level, and its challengers, on the rows that the audit judges."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from whyso.audit.parameters import Phrase, map_parameters
from whyso.audit.phrases import describe_level_error, describe_sound_level, list_likely_causes
from whyso.evaluation.calibration import Level, measure_levels, select_worst_level
from whyso.evaluation.challengers import (
    MAX_CHALLENGER_COLUMNS,
    SIMPLE_BACKENDS,
    ChallengerResult,
    load_challengers,
    prefetch_default_challengers,
)
from whyso.evaluation.holdout import review_holdout
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.selection import resolve_metric
from whyso.evaluation.performance import MetricEstimate, Performance, measure_performance
from whyso.models.context import Context
from whyso.report.source import ReportSource
from whyso.runtime.forked_map import is_forking_allowed
from whyso.validation.performance.challengers import RankedChallengers, rank_challengers


class LevelSummary(NamedTuple):
    """The mean prediction beside the mean outcome, with the audit's own phrases for them."""

    level: Level
    description: Phrase
    likely_causes: str


@dataclass(frozen=True, eq=False)
class Quality:
    performance: Performance
    is_unseen: bool  # False without a holdout, or with one that the model may have seen
    repeated_count: int  # of holdout rows that were left out, since `data` has them too
    unknown_count: int  # of holdout rows that were left out, since they have no outcome
    target_kind: str  # "binary", "multiclass", "survival", "ranking" or "continuous"
    mean_absolute_error: float | None  # None if it is not a fair metric for the model
    challengers: tuple[ChallengerResult, ...]  # the best first
    no_challenger_reason: str | None  # a clause that says why whyso fitted none
    used_column_count: int
    is_simple: bool  # whether the model itself is linear or a scorecard

    @property
    def primary(self) -> MetricEstimate:
        return self.performance.primary_estimate

    @property
    def challenger(self) -> ChallengerResult | None:
        """The best challenger, against which the claim about complexity is made."""
        return self.challengers[0] if self.challengers else None

    @property
    def estimates(self) -> list[MetricEstimate]:
        """Those that are shown: the primary one, the task's main metric, and its loss."""
        estimates = self.primary, self.performance.estimates[0], self.performance.loss
        return list(dict.fromkeys(filter(None, estimates)))


def load_page_challengers(context: Context, challenger: Any) -> dict[str, Context] | None:
    """Return `load_challengers` for the rows that `measure_quality` scores, or None for False."""
    if challenger is False:
        return None
    if challenger is not None:
        with suppress(ValueError):  # `load_challengers` reports unusable outcomes
            context = review_holdout(context).context
    return load_challengers(context, challenger)


def prefetch_challengers(source: ReportSource) -> None:
    """Run the audit while a forked process fits the default challengers, if forking is allowed."""
    if not is_forking_allowed():
        return
    try:
        context = review_holdout(source.context).context
    except ValueError:  # `measure_quality` reports it
        return
    columns = context.get_per_unit().model.get_used_columns()
    if 0 < len(columns) <= MAX_CHALLENGER_COLUMNS:  # among more, importance selects them
        prefetch_default_challengers(context, columns, lambda: source.audit)


def measure_quality(
    source: ReportSource, challengers: Mapping[str, Context] | None
) -> Quality | str:
    """Return the model's quality, or a clause that says why it is unknown.

    `challengers` are the user's own. None skips the default challengers too.
    """
    context, formatter = source.context, source.formatter
    if context.target is None and context.holdout is None:
        return "no outcomes were supplied"
    try:
        review = review_holdout(context)
        performance = measure_performance(review.context)
    except ValueError:  # its message may quote outcomes; the audit gives it in full
        return "the outcomes that were supplied could not be used"
    eval_set = create_evaluation_set(review.context)
    target_kind = "continuous" if eval_set.event_bounds is None else "survival"
    if eval_set.classes is not None:
        target_kind = "binary" if set(map(len, eval_set.classes)) == {2} else "multiclass"
    elif eval_set.task and eval_set.task.name == "ranking":
        target_kind = "ranking"
    has_r2 = [estimate.metric is task_metrics.R2 for estimate in performance.estimates]
    is_fair = performance.primary_estimate.metric is task_metrics.R2 or (
        any(has_r2) and context.task is not None and not context.task.predicts_mean
    )
    error = None
    if is_fair and len(formatter.names) == 1 and not formatter.level_error:
        metric = resolve_metric(review.context, "absolute_error")
        error = metric(metric.eval_set.predictions)
    ranked = RankedChallengers(performance.primary_estimate.metric, (), "none was asked for")
    if challengers is not None:
        ranked = rank_challengers(
            review.context, challengers, lambda: source.analysis.relative_importance
        )
    return Quality(
        performance,
        is_unseen=review.caveat is None,
        repeated_count=review.repeated_count,
        unknown_count=review.unknown_count,
        target_kind=target_kind,
        mean_absolute_error=error,
        challengers=ranked.results,
        no_challenger_reason=ranked.no_default_reason,
        used_column_count=len(context.model.get_used_columns()),
        is_simple=context.model.backend in SIMPLE_BACKENDS,
    )


def summarize_level(source: ReportSource, quality: Quality | str) -> LevelSummary | None:
    """Return the level error on `data`, or else the worst level on the judged rows, if any."""
    context, level = source.context, source.formatter.level_error
    if level is None and not isinstance(quality, str) and not source.audit.has_no_skill:
        judged = review_holdout(context).context
        level = select_worst_level(measure_levels(judged, source.plan.level_tolerance))
    if level is None:
        return None
    describe = describe_level_error if level.is_error else describe_sound_level
    description = map_parameters(source.formatter.format_parameter, describe(context, level))
    return LevelSummary(level, description, list_likely_causes(context, level))
