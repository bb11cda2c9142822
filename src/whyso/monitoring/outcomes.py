"""Performance and calibration in each period, on the rows whose outcome is known."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyso.data.arrays import compute_start_offsets
from whyso.decisions.decision import Decision, get_output_names
from whyso.evaluation.calibration import DEFAULT_TOLERANCE
from whyso.evaluation.estimates import Estimate, estimate_metrics
from whyso.evaluation.group_levels import (
    LevelKind,
    compute_sample_edges,
    get_level_kind,
    tabulate_bands,
    tabulate_levels,
)
from whyso.evaluation.holdout import review_holdout
from whyso.evaluation.metrics.outcomes import create_evaluation_set
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows, score_rows
from whyso.evaluation.metrics.task_metrics import (
    ReportedMetric,
    SkillMetric,
    select_reported_metrics,
    select_skill_metrics,
)
from whyso.evaluation.performance import get_scored_rows
from whyso.models.context import Context, Holdout, mark_known_outcomes
from whyso.monitoring.sampling import PeriodSampler, concatenate_rows
from whyso.validation.performance.calibration import prepend_columns
from whyso.validation.performance.outputs import Orientation


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What the known outcomes of some rows show.

    Attributes:
        known_count: The number of scored rows whose outcome is known.
        evaluated_count: How many of them were evaluated; fewer if they were sampled.
        estimates: By the metric's name.
        levels: `tabulate_levels` of all the rows, after `output`, with a row for each output.
        bands: `tabulate_bands`, after `output`.
    """

    known_count: int
    evaluated_count: int
    estimates: dict[str, Estimate]
    levels: pd.DataFrame
    bands: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The performance that new rows are held to."""

    sample: str  # "holdout" or "data"
    row_count: int
    estimates: dict[str, Estimate]
    may_be_optimistic: bool  # whether the model may have been fitted on these rows


@dataclass(frozen=True, eq=False)
class OutcomeReview:
    pooled: Outcomes
    by_period: dict[Hashable, Outcomes]
    benchmark: Benchmark | None
    skill_metric: SkillMetric
    level_kind: LevelKind
    is_per_unit: bool  # whether levels are per unit of exposure

    @property
    def has_benchmark(self) -> bool:
        """Whether there is a usable earlier value of `skill_metric`."""
        benchmark = self.benchmark
        return benchmark is not None and benchmark.estimates[self.skill_metric.name].has_enough_rows


def review_outcomes(
    context: Context, sampler: PeriodSampler, significance: float, rule: Decision | None
) -> OutcomeReview | None:
    """Return the outcomes of all periods and of each; None if no outcome is known.

    `significance` is that of each period's test of calibration. Of two classes, levels are those
    of the one that `rule` declines, or else of the explained one.
    """
    if not (samples := sampler.collect_samples()):
        return None
    parts, known_counts = zip(*samples.values(), strict=True)
    sizes = np.array(list(map(len, parts)))
    labelled = concatenate_rows(parts, context.reference)
    weights = np.repeat(known_counts / sizes, sizes)
    weights *= 1.0 if labelled.weights is None else labelled.weights
    assert labelled.target is not None
    target = labelled.target.reset_index(drop=True)
    rows = _score_rows(context, Holdout(labelled.table, target, weights / weights.sum()))
    metrics = select_reported_metrics(rows.eval_set)
    benchmark, benchmark_rows = _measure_benchmark(context, metrics)
    # Every period has the same bands: those of the benchmark where it has that output.
    orientation = Orientation() if rule is None else Orientation.from_decision(rule)
    edges = {
        sample.output: compute_sample_edges(sample)
        for scored in filter(None, (rows, benchmark_rows))
        for sample in orientation.orient_samples(scored)
    }

    def evaluate_rows(subset: ScoredRows, known_count: int) -> Outcomes:
        limits = DEFAULT_TOLERANCE._replace(level_significance=significance)
        levels, bands, count = [], [], len(subset.samples)
        for sample in orientation.orient_samples(subset):
            group_indices = np.zeros(len(sample.observed), np.intp)
            name = {"output": _get_output_name(context, sample)}
            levels.append(
                prepend_columns(tabulate_levels(sample, group_indices, 1, limits, count), **name)
            )
            bands.append(
                prepend_columns(tabulate_bands(sample, edges[sample.output], limits, count), **name)
            )
        tables = (pd.concat(frames, ignore_index=True) for frames in (levels, bands))
        return Outcomes(known_count, subset.row_count, estimate_metrics(subset, metrics), *tables)

    pooled, starts = evaluate_rows(rows, sum(known_counts)), compute_start_offsets(sizes)
    by_period = {
        label: pooled if len(samples) == 1 else evaluate_rows(rows.take(np.arange(*bounds)), count)
        for label, count, *bounds in zip(samples, known_counts, starts, starts[1:], strict=False)
    }
    skill_metric, kind = select_skill_metrics(rows.eval_set)[0][0], get_level_kind(rows.samples[0])
    is_per_unit = rows.eval_set.exposure is not None
    return OutcomeReview(pooled, by_period, benchmark, skill_metric, kind, is_per_unit)


def _score_rows(context: Context, holdout: Holdout) -> ScoredRows:
    try:
        return score_rows(create_evaluation_set(context.replace_fields(holdout=holdout)))
    except ValueError as error:
        raise ValueError(str(error).replace("`holdout`", "`target`")) from None


def _measure_benchmark(
    context: Context, metrics: list[ReportedMetric]
) -> tuple[Benchmark | None, ScoredRows | None]:
    """Return the performance on the holdout, or else on `data`, and those rows."""
    if context.holdout is None and context.target is not None:
        known = np.flatnonzero(mark_known_outcomes(context.target, context.weights))
        if 0 < len(known) < len(context.target):
            table, target, weights = Holdout(
                context.reference, context.target, context.weights
            ).take(known)
            context = context.replace_fields(reference=table, target=target, weights=weights)
    try:
        review = review_holdout(context)
        rows = get_scored_rows(review.context)
    except ValueError:  # the Explainer has no usable outcomes
        return None, None
    sample = "holdout" if rows.eval_set.on_holdout else "data"
    estimates = estimate_metrics(rows, metrics)
    return Benchmark(sample, rows.row_count, estimates, review.caveat is not None), rows


def _get_output_name(context: Context, sample: OutputSample) -> str:
    """Return the display name of the sample's response, whether or not it is explained."""
    classes, names = sample.eval_set.classes, get_output_names(context)
    if classes is not None and len(names) == 1 and sample.label == classes[0][0]:
        return f"class {sample.label}"  # the model's only response is the other class's
    name = names[sample.output]
    return context.model.select_outputs(name, context.target_labels).display_names[0]
