"""Evaluating a model on `data` beside its holdout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyso.data.arguments import validate_integer
from whyso.data.arrays import Floats
from whyso.data.periods import Frequency
from whyso.decisions.decision import create_decision, orient_decision
from whyso.decisions.policy import DeclineRule
from whyso.evaluation.calibration import DEFAULT_TOLERANCE, LevelTolerance, get_data_context
from whyso.evaluation.challengers import load_challengers
from whyso.evaluation.estimates import MIN_ROWS, Estimate, UndefinedMetricError, estimate_metrics
from whyso.evaluation.group_levels import tabulate_levels
from whyso.evaluation.holdout import find_repeated_rows
from whyso.evaluation.metrics.outcomes import select_known_outcomes
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows
from whyso.evaluation.metrics.task_metrics import select_reported_metrics
from whyso.evaluation.performance import get_scored_rows
from whyso.methods.shapley.reference_values import explain_reference
from whyso.models.context import Context
from whyso.stats.bands import BAND_COUNT
from whyso.text.format import format_count
from whyso.validation.performance import curves
from whyso.validation.performance.calibration import (
    assess_calibration,
    get_band_edges,
    prepend_columns,
)
from whyso.validation.performance.challengers import rank_challengers
from whyso.validation.performance.groups import Grouping, create_groupings
from whyso.validation.performance.outputs import (
    Orientation,
    format_outcome_unit,
    get_output_name,
    resolve_orientation,
)
from whyso.validation.performance.result import PerformanceEvaluation
from whyso.validation.performance.segments import SEGMENT_TOLERANCE, find_weak_segments

RANKING_NOTE = (
    "Rows are compared across queries, which are not known. That can understate a model whose "
    "scores order rows only within a query."
)


def evaluate_performance(
    context: Context,
    by: Any,
    rule: DeclineRule,
    frequency: Frequency | None = None,
    bands: int = BAND_COUNT,
    challenger: Any = None,
) -> PerformanceEvaluation:
    """Return the evaluation for the arguments of `Explainer.evaluate_performance`."""
    groupings = create_groupings(context, by, frequency)
    band_count = validate_integer("bands", bands, 1)
    context, known_indices, unknown_count = select_known_outcomes(context)
    if known_indices is not None:
        groupings = [grouping.take_holdout(known_indices) for grouping in groupings]
    custom = None if challenger is False else load_challengers(context, challenger)
    result = compute_evaluation(context, groupings, rule, band_count)
    if custom is not None:
        result = _add_challengers(context, result, custom)
    notes = [describe_unknown_outcomes(unknown_count)] if unknown_count else []
    notes += [RANKING_NOTE] * bool(context.task and context.task.name == "ranking")
    if context.holdout is not None and (count := find_repeated_rows(context.get_deployed()).sum()):
        notes.append(
            f"The holdout includes {format_count(int(count), 'row')} found in `data` too. The "
            "report and the audit leave such rows out."
        )
    return replace(result, notes=(*result.notes, *notes))


def describe_unknown_outcomes(row_count: int) -> str:
    """Return the note on `row_count` holdout rows that were left out for lack of an outcome."""
    return (
        f"The figures leave out {format_count(row_count, 'held-out row')} with no known outcome. "
        "They are biased if some outcomes, such as defaults, become known sooner than others."
    )


def _add_challengers(
    context: Context, result: PerformanceEvaluation, custom: Mapping[str, Context]
) -> PerformanceEvaluation:
    def get_importance() -> Floats:
        return explain_reference(context.get_per_unit(), None).values.importance().sum_outputs()

    if result.row_counts[result.judged_sample] < MIN_ROWS and not custom:
        note = f"No challenger was fitted, because a comparison takes {MIN_ROWS} rows."
        return replace(result, notes=(*result.notes, note))
    try:
        metric, challengers, reason = rank_challengers(context, custom, get_importance)
    except UndefinedMetricError:
        return result
    records = [
        (c.name, c.kind, metric.name, c.value, c.difference, *c.interval) for c in challengers
    ]
    columns = ["name", "kind", "metric", "value", "difference", "low", "high"]
    frame = prepend_columns(pd.DataFrame(records, columns=columns), sample=result.judged_sample)
    notes = [f"No challenger was fitted, because {reason}."] if reason else []
    return replace(result, challengers=frame, notes=(*result.notes, *notes))


def compute_evaluation(
    context: Context,
    groupings: Sequence[Grouping],
    rule: DeclineRule,
    band_count: int = BAND_COUNT,
    limits: LevelTolerance = DEFAULT_TOLERANCE,
) -> PerformanceEvaluation:
    """Return the evaluation. Raises ValueError if the judged rows have no usable outcomes."""
    adverse = rule.adverse
    # Created first, since it validates `rule` before any long computation.
    decision = None if rule.cutoff is None else create_decision(context, rule)
    orientation = resolve_orientation(context, adverse)
    contexts, notes = _select_samples(context)
    rows = {name: get_scored_rows(sample_context) for name, sample_context in contexts.items()}
    samples = {name: orientation.orient_samples(scored) for name, scored in rows.items()}
    calibrations = {
        name: assess_calibration(sample_context, limits, orientation, band_count)
        for name, sample_context in contexts.items()
    }
    judged = [*contexts][-1]
    main, eval_set = samples[judged][0], rows[judged].eval_set
    if adverse is not None and main.output != orientation.response_index:
        raise ValueError(
            f"`adverse` is {adverse!r}, but the {judged} has no such outcome among the evaluated "
            "outputs. Pass one that occurs, and that `output` does not exclude."
        )
    # A class may occur in one sample only, so the model decides whether there is an output axis.
    has_outputs = len(eval_set.target_indices) > 1 or len((eval_set.classes or [()])[0]) > 2

    def concat_frames(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
        frame = pd.concat([*frames] or [pd.DataFrame()], ignore_index=True)
        dropped = ["response_index"] + ["output"] * (not has_outputs)
        return frame.drop(columns=dropped, errors="ignore")

    def iter_outputs() -> Iterator[tuple[dict[str, Any], OutputSample]]:
        for name, oriented in samples.items():
            yield from (({"sample": name, "output": get_output_name(s)}, s) for s in oriented)

    def compute_lift(sample: OutputSample) -> pd.DataFrame:
        edges = get_band_edges(context, sample, orientation, band_count)
        return curves.compute_lift(sample, edges, orientation.get_sign(sample))

    estimates = {name: estimate_metrics(scored) for name, scored in rows.items()}
    segments = find_weak_segments(context, SEGMENT_TOLERANCE, orientation)
    has_classes = eval_set.classes is not None
    return PerformanceEvaluation(
        metrics=concat_frames(
            prepend_columns(_tabulate_estimates(e), sample=k) for k, e in estimates.items()
        ),
        output_metrics=concat_frames(
            _tabulate_outputs(rows, estimates) if has_outputs else iter(())
        ),
        calibration=concat_frames(
            prepend_columns(c.bands, sample=k) for k, c in calibrations.items()
        ),
        calibration_summary=concat_frames(
            prepend_columns(c.summary, sample=k) for k, c in calibrations.items()
        ),
        roc=concat_frames(
            prepend_columns(curves.compute_roc(s), **keys)
            for keys, s in iter_outputs()
            if has_classes
        ),
        lift=concat_frames(prepend_columns(compute_lift(s), **keys) for keys, s in iter_outputs()),
        cutoffs=concat_frames(_tabulate_cutoffs(context, samples, orientation, rule)),
        group_metrics=concat_frames(_tabulate_group_metrics(rows, groupings)),
        group_calibration=concat_frames(_tabulate_group_levels(samples, groupings, limits)),
        challengers=pd.DataFrame(),
        segments=None if segments is None else tuple(segments),
        level_kind=calibrations[judged].kind,
        row_counts={name: scored.row_count for name, scored in rows.items()},
        metric_labels={metric.name: metric.label for metric in select_reported_metrics(eval_set)},
        outputs=tuple(map(get_output_name, samples[judged])) if has_outputs else None,
        outcome_units=tuple(map(format_outcome_unit, samples[judged])),
        has_classes=has_classes,
        rule=None if decision is None else decision.rule,
        notes=tuple(notes),
    )


def _select_samples(context: Context) -> tuple[dict[str, Context], list[str]]:
    """Return the context of each sample that has outcomes, and a note if `data`'s are unusable."""
    get_scored_rows(context)
    if context.holdout is None:
        return {"data": context}, []
    contexts = {"data": get_data_context(context), "holdout": context}
    try:
        get_scored_rows(contexts["data"])
    except ValueError as error:
        notes = [] if context.target is None else [f"`data` is left out: {error}"]
        return {"holdout": context}, notes
    return contexts, []


def _tabulate_estimates(estimates: Mapping[str, Estimate], is_group: bool = False) -> pd.DataFrame:
    """Return a row for each metric. In a group with too few rows or events, it is NaN."""
    records = [
        (name, *((np.nan,) * 3 if is_group and not e.has_enough_rows else (e.value, *e.interval)))
        for name, e in estimates.items()
    ]
    return pd.DataFrame(records, columns=["metric", "value", "low", "high"])


def _tabulate_outputs(
    rows: Mapping[str, ScoredRows], estimates: Mapping[str, Mapping[str, Estimate]]
) -> Iterator[pd.DataFrame]:
    for name, scored in rows.items():
        for sample in scored.samples:
            by_name = {
                k: e.by_output[sample.output] for k, e in estimates[name].items() if e.by_output
            }
            yield prepend_columns(
                _tabulate_estimates(by_name), sample=name, output=get_output_name(sample)
            )


def _tabulate_cutoffs(
    context: Context,
    samples: Mapping[str, Sequence[OutputSample]],
    orientation: Orientation,
    given: DeclineRule,
) -> Iterator[pd.DataFrame]:
    """Yield each sample's table, if a rule can decline the `adverse` outcome."""
    model, adverse, cutoff = context.model, given.adverse, given.cutoff
    if adverse is None or (model.classes is not None and not model.outputs.is_probability):
        return
    mains = {k: s[0] for k, s in samples.items() if s[0].output == orientation.response_index}
    oriented = orient_decision(context, adverse)
    grid = curves.select_cutoffs(oriented, next(iter(mains.values())))
    rules = [
        create_decision(context, DeclineRule(adverse, value)) for value in grid if value != cutoff
    ]
    chosen = [] if cutoff is None else [create_decision(context, given)]
    for name, sample in mains.items():
        records = []
        for rule in sorted(rules + chosen, key=lambda rule: rule.cutoff):
            if is_chosen := rule in chosen:
                is_declined = rule.classify_rows(sample.eval_set.predictor.rows)[0]
            else:
                is_declined = curves.classify_without_rescoring(rule, sample)
            rates = curves.summarize_declines(sample, is_declined)
            records.append({"sample": name, "cutoff": rule.cutoff, "is_chosen": is_chosen, **rates})
        yield pd.DataFrame(records)


def _tabulate_group_metrics(
    rows: Mapping[str, ScoredRows], groupings: Sequence[Grouping]
) -> Iterator[pd.DataFrame]:
    for grouping in groupings:
        for name in filter(grouping.indices.__contains__, rows):
            groups = grouping.indices[name]
            for index, members in pd.Series(groups).groupby(groups).indices.items():
                if (subset := rows[name].take(members)).row_count:
                    table = _tabulate_estimates(estimate_metrics(subset), is_group=True)
                    keys = {"sample": name, "by": grouping.label, "group": grouping.names[index]}
                    yield prepend_columns(table, **keys, row_count=subset.row_count)


def _tabulate_group_levels(
    samples: Mapping[str, Sequence[OutputSample]],
    groupings: Sequence[Grouping],
    limits: LevelTolerance,
) -> Iterator[pd.DataFrame]:
    for grouping in groupings:
        for name in filter(grouping.indices.__contains__, samples):
            for sample in samples[name]:
                groups = grouping.indices[name], len(grouping.names)
                table = tabulate_levels(
                    sample, *groups, limits, len(samples[name]) * len(groupings)
                )
                table.insert(0, "group", grouping.names)
                keys = {"sample": name, "output": get_output_name(sample), "by": grouping.label}
                yield prepend_columns(table[table["row_count"] > 0], **keys)
