"""The outputs that are tabulated: their names, and their orientation to the adverse outcome."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from whyso.decisions.decision import Decision, get_output_names, orient_decision
from whyso.evaluation.calibration import orient_to_explained_class
from whyso.evaluation.metrics.samples import OutputSample, ScoredRows
from whyso.models.context import Context
from whyso.text.format import format_list


@dataclass(frozen=True)
class Orientation:
    """The adverse outcome: high values of one response, or low ones if `sign` is −1.

    With None for `response_index`, no outcome is known to be adverse.
    """

    response_index: int | None = None
    sign: int = 1

    @classmethod
    def from_decision(cls, rule: Decision) -> Self:
        return cls(rule.response_index, -1 if rule.is_complement else rule.sign)

    def orient_samples(self, rows: ScoredRows) -> list[OutputSample]:
        """Return the samples of `rows`, the adverse one first. Of two classes, only it has one."""
        if self.response_index is None:
            return list(map(orient_to_explained_class, rows.samples))
        samples = list(map(self._orient_sample, rows.samples))
        return sorted(samples, key=lambda sample: sample.output != self.response_index)

    def get_sign(self, sample: OutputSample) -> int:
        """Return 1 if an oriented sample's high predictions are the adverse end, and else −1."""
        eval_set = sample.eval_set
        if eval_set.classes is not None:
            return 1
        if self.response_index is not None:
            return self.sign
        predicts_time = eval_set.task is not None and eval_set.task.predicts_hazard is False
        return -1 if predicts_time else 1

    def _orient_sample(self, sample: OutputSample) -> OutputSample:
        classes = sample.eval_set.classes
        if classes is None or len(classes[sample.target]) != 2:
            return sample
        first = sample.select_first_class()
        is_named = first.output != sample.output or self.sign < 0
        return first if first.output == self.response_index and is_named else sample


def resolve_orientation(context: Context, adverse: Hashable | None) -> Orientation:
    """Return the orientation for `adverse`. Raises ValueError if it does not suit the model."""
    model = context.model
    if adverse is None:
        return Orientation()
    if model.classes is None or model.outputs.is_probability:
        return Orientation.from_decision(orient_decision(context, adverse))
    model.require_known_class("adverse", adverse)
    if adverse not in model.classes:
        raise ValueError(
            f"`adverse` is {adverse!r}. Pass the bad outcome's class, from "
            f"{format_list(model.classes)}."
        )
    index = model.classes.index(adverse)
    return (
        Orientation(0, 1 if index else -1)
        if model.outputs.response_count == 1
        else Orientation(index)
    )


def get_output_name(sample: OutputSample) -> Hashable:
    """Return the sample's class or quantile level, or with several targets, its output's name."""
    classes, task = sample.eval_set.classes, sample.eval_set.task
    if task is not None and 1 < len(task.quantiles) == len(set(task.quantiles)):
        return sample.quantile
    if classes is not None and len(classes) == 1:
        return sample.label
    return get_output_names(sample.eval_set.context)[sample.output]


def format_outcome_unit(sample: OutputSample) -> str:
    """Return what the sample's outcome rate measures, such as "rate of default"."""
    eval_set, context = sample.eval_set, sample.eval_set.context
    if eval_set.event_bounds is not None:
        return "rate of events per unit of time"
    target = context.target if context.holdout is None else context.holdout.target
    assert target is not None
    column = target.columns[min(sample.target, target.shape[1] - 1)]
    name = context.target_labels.get(column, column) if isinstance(column, str) else None
    if name is None and target.shape[1] > 1:
        name = f"target {column}"
    if eval_set.classes is None:
        return f"mean {name or 'outcome'}" + " per unit of exposure" * (
            eval_set.exposure is not None
        )
    if isinstance(sample.label, str) and len(eval_set.classes) == 1:
        return f"rate of “{sample.label}”"
    if name and tuple(eval_set.classes[sample.target]) == (0, 1) and sample.label == 1:
        return f"rate of {name}"
    return f"rate of {name} = {sample.label}" if name else f"rate of class {sample.label}"
