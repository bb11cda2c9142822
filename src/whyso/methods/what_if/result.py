"""A what-if curve, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.results.output_axis import OutputResult
from whyso.results.result import Summary, format_black_box_facts
from whyso.stats.sampling import select_spaced_indices
from whyso.text.format import format_probability, format_step, format_value
from whyso.text.layout import format_estimates
from whyso.text.prose import capitalize_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SUMMARY_STEPS = 11
MAX_OUTSIDE_FRACTION = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf(OutputResult):
    """The result of `Explainer.what_if`: the mean prediction at each step of a perturbation.

    Attributes:
        feature, label: The column's name and its display label.
        by: "scale", "quantile" or "level".
        steps: The factors, the shifts in quantile, or the growth in the rows that have `level`.
        reached: The steps really taken, which are smaller if no more rows can switch to `level`.
        values: The mean prediction at each step.
        positive: For a classifier, the fraction of rows predicted to be in the class; else None.
        outside: The fraction of rows moved outside the observed range.
        switched: The fraction of rows whose value changed.
        base, spread: The mean and standard deviation of the unperturbed predictions.
        level, level_share: The level, and the fraction of rows that have it before any switch.
        special_share: The fraction of rows with a special value, which is never scaled or shifted.
        dummy_count: The number of one-hot columns that change together; 0 for another column.
        display_names: Each output's name as it reads in a sentence.
        is_probability: Whether `unit` is a probability.
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = ("values", "positive", "base", "spread", "display_names")

    feature: Hashable
    label: str
    by: Literal["scale", "quantile", "level"]
    steps: Floats
    positive: Floats | None
    outside: Floats
    switched: Floats
    base: Any
    spread: Any
    display_names: tuple[str, ...]
    is_probability: bool
    level: Hashable | None = None
    level_share: float | None = None
    special_share: float = 0.0
    dummy_count: int = 0

    @property
    def reached(self) -> Floats:
        return self.steps if self.level_share is None else self.switched / self.level_share

    def to_frame(self) -> pd.DataFrame:
        """Convert the curve to a frame.

        Returns:
            The columns `mean`, `positive` (for a classifier), `outside` and `switched`, indexed by
            step, and by output if there are several.

        Example:
            >>> ex.what_if("age", steps=[0.5, 1, 1.5]).to_frame().shape
            (3, 4)
        """
        index = pd.Index(self.steps, name="step")
        if self.outputs is not None:
            index = pd.MultiIndex.from_product([self.steps, self.outputs], names=["step", "output"])
        columns = {"mean": self.values.ravel()}
        if self.positive is not None:
            columns["positive"] = self.positive.ravel()
        columns["outside"] = self.outside.repeat(len(self.units))
        columns["switched"] = self.switched.repeat(len(self.units))
        return pd.DataFrame(columns, index)

    def plot(self, ax: Axes | None = None, *, output: Hashable | None = None) -> Axes:
        """Draw the mean prediction against the step.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw; by default every class, or the first target.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.what_if("age").plot()
        """
        from whyso.plots.what_if import draw_what_if_curves

        if output is None and self.outputs is not None and self.positive is None:
            output = self.outputs[0]
        if output is not None:
            return self.select(output=output).plot(ax)
        curves, series = self.expand_outputs(self.values), list(self.display_names)
        axis_label = f"Mean {self.unit}"
        is_binary = self.positive is not None and self.outputs is None
        has_positive_rate = is_binary and self.is_probability
        if has_positive_rate:
            curves = np.column_stack([curves, np.asarray(self.positive)])
            series = ["Mean probability", "Share predicted positive"]
            axis_label = capitalize_first(self.unit)
        is_unreliable = (self.outside > MAX_OUTSIDE_FRACTION) | self._is_saturated
        notes = self._format_facts()
        if is_unreliable.any():
            cause = f"over {MAX_OUTSIDE_FRACTION:.0%} of rows are outside it"
            notes.append(f"Hollow: {'no more rows can switch' if self.by == 'level' else cause}.")
        return draw_what_if_curves(
            self.steps,
            curves,
            series,
            is_unreliable,
            self.by,
            (self._change_label, axis_label),
            min_range=float(np.max(self.spread)) / 2,
            as_percent=self.is_probability,
            is_last_dashed=has_positive_rate,
            notes=notes,
            ax=ax,
        )

    @property
    def _is_saturated(self) -> Any:
        return self.reached < self.steps - 1e-9

    @property
    def _change_label(self) -> str:
        if self.by == "level":
            return f"More rows with {self.label} = {format_value(self.level)}"
        if self.by == "scale":
            return f"{self.label} multiplied by"
        return f"{self.label} shifted, in percentile points"

    def _format_facts(self) -> list[str]:
        facts = []
        if self.dummy_count:
            facts.append(f"The {self.dummy_count} columns of its one-hot encoding change together.")
        if self.level_share is not None:
            facts.append(f"{format_probability(self.level_share)} of rows have this level now.")
            if self._is_saturated.any():
                facts.append(f"It can grow by only {self.reached.max():.0%}.")
            return facts
        if self.special_share:
            special = format_probability(self.special_share)
            facts.append(f"{special} of rows keep their special value.")
        if self.switched.max() < 0.5:
            facts.append(f"At most {format_probability(self.switched.max())} of rows change.")
        if self.outside.any():
            outside = format_probability(self.outside.max())
            facts.append(f"Up to {outside} of rows leave the observed range.")
        return facts

    def _build_summary(self) -> Summary:
        shown = select_spaced_indices(len(self.steps), MAX_SUMMARY_STEPS)
        headers = self._format_headers("mean")
        means = self.expand_outputs(self.values)[shown]
        columns = [[name, *format_estimates(means[:, k])] for k, name in enumerate(headers)]
        fractions = {
            "positive": self.positive if self.outputs is None else None,
            "outside": self.outside if self.by == "scale" else None,
            "switched": self.switched,
        }
        columns += [
            [n, *map(format_probability, s[shown])] for n, s in fractions.items() if s is not None
        ]
        steps = [format_step(self.by, step) for step in self.steps[shown]]
        change = f"{self._change_label.removesuffix(' by')}."
        return Summary(
            f"What if: mean {self.unit}",
            [change, *self._format_facts(), *format_black_box_facts(self.note)],
            list(zip(["step", *steps], *columns, strict=True)),
            len(self.steps) - len(shown),
        )
