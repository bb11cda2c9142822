"""Display names for what a model predicts, and formats for its predictions and their changes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyso.audit.parameters import OutputReference, OutputValue
from whyso.data.arrays import Floats
from whyso.evaluation.calibration import Level
from whyso.evaluation.metrics.outcomes import create_evaluation_set, select_known_outcomes
from whyso.models.context import Context
from whyso.models.outputs import ExplainedOutputs
from whyso.text.format import (
    format_number,
    format_probability_change,
    join_words,
    quote_if_ambiguous,
)
from whyso.text.prose import format_name, format_prose_percent, quote_name

_BINARY_LABELS = dict.fromkeys(("1", "1.0", "true", "yes"), "yes")
_BINARY_LABELS |= dict.fromkeys(("0", "0.0", "false", "no"), "no")
# Targets whose name alone can follow "the chance of".
_EVENT_NAMES = {"default", "churn", "fraud", "attrition", "delinquency", "approval", "conversion"}


@dataclass(frozen=True, eq=False)
class OutputFormatter:
    """Formats a model's outputs for prose. Each `output` argument indexes the explained outputs."""

    outputs: ExplainedOutputs  # with display names that can follow "the chance of"
    target_labels: tuple[str, ...]  # of the targets that have names
    is_percent: bool  # whether responses are probabilities, or fractions of rows
    predicts_labels: bool  # whether a classifier returns 0 or 1, and no probabilities
    is_multiclass: bool
    stds: Floats  # of each output's predictions, which set the number of decimals
    level_error: Level | None  # if the mean prediction is far off on `data`; none is then quoted
    relative_to: float | None  # with a level error, the positive mean that changes are divided by

    @property
    def names(self) -> tuple[str, ...]:
        return self.outputs.display_names

    @property
    def factor(self) -> float:
        """The multiplier from responses to displayed numbers."""
        return 100 / self.relative_to if self.relative_to else 100 if self.is_percent else 1

    @property
    def change_unit(self) -> str:
        """The suffix for the title of an axis of changes."""
        return " (% of the average)" if self.relative_to else " (points)" * self.is_percent

    @property
    def task(self) -> str:
        """The object of "the model predicts"."""
        if self.predicts_labels:
            return "a class for each row"
        if self.is_multiclass:
            return f"the chance of each of {len(self.names):,} classes"
        if self.is_percent:
            names = map(quote_if_ambiguous, self.names)
            return f"the chance {join_words([f'of {name}' for name in names])}"
        units = self.outputs.format_units("response")
        subject, separator, exposure = units[0].partition(" per unit of ")
        if len(units) == 1 and subject == "prediction":
            return f"a number{separator}{format_name(exposure)}"
        texts = [
            format_name(u) if u in self.names else f"the {quote_if_ambiguous(u)}" for u in units
        ]
        return join_words(texts)

    @property
    def topic(self) -> str:
        """A brief form of `task`, for a title."""
        return join_words([format_name(label) for label in self.target_labels], 3) or self.task

    @property
    def exposure_suffix(self) -> str:
        """The words " per unit of" and the exposure's name; "" without an exposure."""
        return "".join(self.format_noun(0).partition(" per unit of ")[1:])

    def format_noun(self, output: int) -> str:
        """Return a noun such as `predicted chance`, for sentences after that of `task`."""
        if self.predicts_labels:
            return f"share classed as {self.names[output]}"
        if self.is_percent:
            return "predicted chance" + self.format_suffix(output)
        unit = format_name(self.outputs.format_units("response")[output])
        return unit if unit.partition(" per unit of ")[0] == "prediction" else f"predicted {unit}"

    def format_suffix(self, output: int, preposition: str = "of") -> str:
        """Return a suffix that names the output; empty if there is only one."""
        name = quote_if_ambiguous(self.names[output])
        return f" {preposition} {name}" if len(self.names) > 1 else ""

    def format_change_axis(self, output: int) -> str:
        return f"Change in {self.format_noun(output)}{self.change_unit}"

    def format_outcome_axis(self, output: int) -> str:
        """Return the title of an axis that has both mean outcomes and mean predictions."""
        if self.is_percent:
            return f"Chance of {self.names[output]}"
        noun = self.format_noun(output).removeprefix("predicted ")
        subject, separator, exposure = noun.partition(" per unit of ")
        return f"Average {'outcome' if subject == 'prediction' else subject}{separator}{exposure}"

    def format_prediction(self, value: float, output: int) -> str:
        if not self.is_percent:
            return self._format_rounded(value, output)
        is_rare = 0.001 <= value < 0.01  # two significant digits, as in findings
        return f"{format_number(100 * value, 2)}%" if is_rare else format_prose_percent(value)

    def format_pair(self, first: float, second: float, output: int) -> tuple[str, str, str]:
        """Return two predictions and their difference, rounded so that the subtraction holds."""
        texts = self.format_prediction(first, output), self.format_prediction(second, output)
        if not self.is_percent:
            a, b = (round(float(v), self._count_decimals(output)) or v for v in (first, second))
            return *texts, self.format_change(b - a, output)
        change, low, high = abs(second - first), min(first, second), max(first, second)
        decimals = 2 if change < 0.002 else 1 if change < 0.1 or low < 0.01 or high > 0.99 else 0
        a, b = (round(100 * abs(float(value)), decimals) for value in (first, second))
        if decimals == 0 and abs(b - a) != round(100 * change):  # 28.6 − 14.3 is not 29 − 14
            decimals = 1
            a, b = (round(100 * abs(float(value)), decimals) for value in (first, second))
        if {a, b} & {0, 100} and not {first, second} & {0, 1}:  # never round to certainty
            return *texts, self.format_change(change, output)
        difference = f"{abs(b - a):.{decimals}f} percentage points"
        return f"{a:.{decimals}f}%", f"{b:.{decimals}f}%", difference

    def format_change(
        self, change: float, output: int, brief: bool = False, signed: bool = False
    ) -> str:
        """Return the magnitude of a difference between predictions, with its sign if `signed`."""
        sign = "" if not signed else "−" if change < 0 else "+"
        if self.relative_to:
            text = f"{sign}{format_number(abs(change) * self.factor, 2)}%"
            return text if brief and signed else f"{text} of the average"
        if not self.is_percent:
            return sign + self._format_rounded(abs(change), output)
        text = format_probability_change(change, brief)
        return sign + text if text[0].isdigit() else text

    def format_parameter(self, parameter: Any) -> Any:
        """Return a finding's parameter, with this formatter's text if it concerns an output."""
        if isinstance(parameter, OutputReference):
            unit = self.outputs.format_units(parameter.scale)[parameter.output_index]
            return parameter if unit in self.names else replace(parameter, text=unit)
        if isinstance(parameter, OutputValue):
            formatter = self.format_change if parameter.is_change else self.format_prediction
            return replace(parameter, text=formatter(parameter.value, parameter.output_index))
        return parameter

    def _format_rounded(self, value: float, output: int) -> str:
        std = self.stds[output]
        if not 1e-9 * abs(value) < std < math.inf:
            return format_number(value)
        rounded = round(float(value), self._count_decimals(output)) or value
        return format_number(rounded, 12 if abs(value) >= std / 100 else 1)

    def _count_decimals(self, output: int) -> int:
        std = self.stds[output]
        return 2 - math.floor(math.log10(std)) if 0 < std < math.inf else 12


def create_formatter(context: Context, level_error: Level | None) -> OutputFormatter:
    """Return the formatter that suits the model's predictions of the reference."""
    outputs, classes, weights = context.model.outputs, context.model.classes, context.weights
    responses = context.get_perturbation_predictor(context.reference).predict("response")
    has_probabilities = outputs.is_probability
    if not has_probabilities:  # the targets can show that a function returns probabilities
        with suppress(ValueError):
            has_probabilities = create_evaluation_set(
                select_known_outcomes(context).context
            ).has_probabilities
    is_zero_or_one = bool(np.isin(responses, (0, 1)).all())
    predicts_labels = classes is not None and not outputs.is_probability and is_zero_or_one
    is_percent = predicts_labels or has_probabilities
    sums_to_one = len(outputs) > 1 and bool(np.allclose(responses.sum(axis=1), 1, atol=1e-4))
    if (classes is not None or has_probabilities) and not context.model.has_lost_classes:
        deployed = context.get_deployed()  # whose names lack any suffix "per unit of"
        suffix = outputs.display_names[0].removeprefix(deployed.model.outputs.display_names[0])
        names = tuple(name + suffix for name in _format_class_names(deployed))
        outputs = replace(outputs, display_names=names)
    labels = tuple(context.target_labels.values())
    if 1 < len(labels) == outputs.response_count:
        labels = tuple(labels[index] for index in outputs.response_indices)
    is_relative = level_error is not None and len(outputs) == 1 and responses.min() > 0
    return OutputFormatter(
        outputs,
        labels,
        is_percent,
        predicts_labels,
        is_multiclass=is_percent and sums_to_one,
        stds=np.sqrt(weights @ (responses - weights @ responses) ** 2),
        level_error=level_error,
        relative_to=float(weights @ responses[:, 0]) if is_relative else None,
    )


def _format_class_names(context: Context) -> tuple[str, ...]:
    """Return each explained class's display name, to follow "the chance of"."""
    outputs, classes = context.model.outputs, context.model.classes
    targets = list(context.target_labels.items())
    if classes is None and len(targets) == outputs.response_count:
        return tuple(_format_class(1, True, targets[k]) for k in outputs.response_indices)
    if classes is None and not len(targets) <= 1 < outputs.response_count:
        return outputs.display_names
    target, is_binary = targets[0] if len(targets) == 1 else None, len(classes or ()) == 2
    return tuple(_format_class(name, is_binary, target) for name in outputs.names)


def _format_class(name: Hashable, is_binary: bool, target: tuple[Hashable, str] | None) -> str:
    """Return one class's display name. `target` is the target's column name and its label."""
    binary_label = _BINARY_LABELS.get(str(name).lower()) if is_binary else None
    if binary_label is None:
        if isinstance(name, str) and len(name) > 3:
            return quote_name(name)
        return f"{'class' if target is None else format_name(target[1])} {quote_name(name)}"
    if target is None:
        return f"a “{binary_label}”"
    column, label = str(target[0]).replace("_", " ").lower(), format_name(target[1])
    is_event = label.lower() in _EVENT_NAMES or label.replace("_", " ").lower() != column
    return label if is_event and binary_label == "yes" else f"a “{binary_label}” for {label}"
