"""How well a model predicts the outcomes, by its task's metrics, and whether that beats chance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from whyso.evaluation.estimates import Estimate, estimate_metric
from whyso.evaluation.metrics import task_metrics
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.samples import ScoredRows, score_rows
from whyso.evaluation.metrics.task_metrics import SkillMetric
from whyso.models.context import Context
from whyso.models.reference_context import CacheKey

# In standard errors from chance. Both exceed `Z_95`, since a task has up to three metrics.
CERTAIN_Z, LIKELY_Z = 3.0, 2.33

# "slight" is above chance, but not certainly above the metric's `min_useful`.
Verdict: TypeAlias = Literal["useful", "slight", "reversed", "chance", "undecided"]
_BY_PRECEDENCE: tuple[Verdict, ...] = ("useful", "slight", "reversed", "chance", "undecided")


@dataclass(frozen=True)
class MetricEstimate:
    """One metric's value: the mean over outputs, with each output's value in `by_output`."""

    metric: SkillMetric
    value: float
    stderr: float
    interval: tuple[float, float]  # 95%
    has_enough_rows: bool  # for the interval to be trusted
    is_fallback: bool = False  # a further attempt, which needs stronger evidence
    by_output: tuple[MetricEstimate, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict. A loss never gives "chance": a model with high loss can still rank well."""
        metric, (low, high) = self.metric, self.interval
        if not self.has_enough_rows:
            return "undecided"
        z_score = (self.value - metric.chance_level) / max(self.stderr, 1e-9)
        if z_score > (CERTAIN_Z if self.is_fallback else LIKELY_Z) and low > metric.min_useful:
            return "useful"
        if z_score > (LIKELY_Z if self.value > metric.min_useful else CERTAIN_Z):
            return "slight"
        if not metric.is_rank_based or high >= metric.max_chance:
            return "undecided"
        is_reversed = z_score < -CERTAIN_Z and 2 * metric.chance_level - high > metric.min_useful
        return "reversed" if is_reversed else "chance"


@dataclass(frozen=True)
class Performance:
    """The task's main metrics, followed by each fallback that was needed."""

    estimates: tuple[MetricEstimate, ...]
    outputs: tuple[int, ...]  # the response index of each of `MetricEstimate.by_output`
    row_count: int
    on_holdout: bool

    @property
    def verdict(self) -> Verdict:
        return _combine_verdicts(self.estimates)

    @property
    def primary_estimate(self) -> MetricEstimate:
        """The first estimate that detects a signal, or else the task's main one."""
        if self.verdict in ("chance", "undecided"):
            return self.estimates[0]
        return next(estimate for estimate in self.estimates if estimate.verdict == self.verdict)

    @property
    def loss(self) -> MetricEstimate | None:
        """The fraction of an intercept-only model's loss that is removed, if the task has one."""
        return next((e for e in self.estimates if not e.metric.is_rank_based), None)

    @property
    def output_verdicts(self) -> dict[int, Verdict]:
        by_output = zip(*(estimate.by_output for estimate in self.estimates), strict=True)
        return dict(zip(self.outputs, map(_combine_verdicts, by_output), strict=True))


def _combine_verdicts(estimates: Sequence[MetricEstimate]) -> Verdict:
    """Return the best verdict; "chance" needs each main metric to rule out skill."""
    verdict = min((estimate.verdict for estimate in estimates), key=_BY_PRECEDENCE.index)
    allows_skill = any(e.interval[1] >= e.metric.max_chance for e in estimates if not e.is_fallback)
    return "undecided" if verdict == "chance" and allows_skill else verdict


def get_scored_rows(context: Context) -> ScoredRows:
    """Return the cached evaluation set with its scores. Raises ValueError without targets."""
    key = CacheKey("scored rows")
    return context.get_cached(key, lambda: score_rows(create_evaluation_set(context)))


def measure_performance(context: Context) -> Performance:
    """Return the cached performance on the evaluation set. Raises ValueError without targets."""
    return context.get_cached(CacheKey("performance"), lambda: _measure_performance(context))


def _measure_performance(context: Context) -> Performance:
    rows = get_scored_rows(context)
    eval_set, row_count = rows.eval_set, rows.row_count
    outputs = tuple(sample.output for sample in rows.samples)
    metrics, fallbacks = task_metrics.select_skill_metrics(eval_set)
    estimates = tuple(judge_metric(rows, metric) for metric in metrics)
    for metric in fallbacks:
        performance = Performance(estimates, outputs, row_count, eval_set.on_holdout)
        if {performance.verdict, *performance.output_verdicts.values()} == {"useful"}:
            break
        estimates += (judge_metric(rows, metric, is_fallback=True),)
    return Performance(estimates, outputs, row_count, eval_set.on_holdout)


def measure_metric(context: Context, metric: SkillMetric) -> MetricEstimate:
    """Return one metric on the rows of `measure_performance`, whether or not that needed it."""
    for estimate in measure_performance(context).estimates:
        if estimate.metric is metric:
            return estimate
    return judge_metric(get_scored_rows(context), metric)


def judge_metric(
    rows: ScoredRows, metric: SkillMetric, is_fallback: bool = False
) -> MetricEstimate:
    """Return the skill metric on `rows`. Raises ValueError if it is undefined."""

    def convert_estimate(estimate: Estimate) -> MetricEstimate:
        by_output = tuple(map(convert_estimate, estimate.by_output.values()))
        fields = estimate.value, estimate.stderr, estimate.interval, estimate.has_enough_rows
        return MetricEstimate(metric, *fields, is_fallback, by_output)

    return convert_estimate(estimate_metric(rows, metric))
