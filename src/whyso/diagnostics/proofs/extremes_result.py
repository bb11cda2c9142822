"""The results of `Explainer.find_prediction_range` and `Explainer.find_largest_change`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from math import isclose, isinf
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.diagnostics.proofs.text import format_pair
from whyso.results.result import Result, Summary
from whyso.text.format import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Extreme:
    """The most extreme `value` that a search found, and a `bound` that no input passes.

    Attributes:
        rows: The row, or the two rows, that give `value`.
        predictions: What the model returns for those.
        reason: Why `bound` is infinite, where that is not because a range is open.
    """

    value: float
    bound: float
    rows: pd.DataFrame
    predictions: Floats
    reason: str | None

    @property
    def is_exact(self) -> bool:
        """Whether `value` is the most extreme of all."""
        return isclose(self.value, self.bound, rel_tol=1e-6, abs_tol=1e-12)


@dataclass(frozen=True, eq=False, repr=False)
class PredictionRange(Result):
    """The lowest and the highest score that any input can get.

    Attributes:
        lowest, highest: Each has the `value` that was found, a `bound` that no input passes,
            whether it `is_exact`, and the `rows` that give it with their `predictions`.
        unit: Of the values and bounds.
        response_unit: Of the predictions.
        is_bounded: Whether `bounds` restricted the inputs.
    """

    lowest: Extreme
    highest: Extreme
    unit: str
    response_unit: str
    is_bounded: bool

    @property
    def _extremes(self) -> dict[str, Extreme]:
        return {"lowest": self.lowest, "highest": self.highest}

    def to_frame(self) -> pd.DataFrame:
        """Return the value, the bound and whether they meet, for both extremes."""
        return _create_frame(self._extremes)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw both values beside their bounds, and return the axes."""
        return _plot_extremes(self._extremes, self.unit, ax)

    def _build_summary(self) -> Summary:
        scope = "every input within `bounds`" if self.is_bounded else "every possible input"
        low, high = (format_number(extreme.predictions[0]) for extreme in self._extremes.values())
        fact = f"At the rows found, the {self.response_unit} is {low} and {high}."
        return _summarize_extremes(f"Range of the {self.unit} over {scope}", fact, self._extremes)


@dataclass(frozen=True, eq=False, repr=False)
class LargestChange(Result):
    """The largest change of the score, in either direction, that one column alone can make.

    Attributes:
        largest: Has the `value` that was found, a `bound` that no change exceeds, whether it
            `is_exact`, and two `rows` that give it with their `predictions`.
        feature, label: The column's name and its display name.
        step: The largest allowed change of the column; None for any.
        unit: Of the value and the bound.
        response_unit: Of the predictions.
    """

    largest: Extreme
    feature: Hashable
    label: str
    step: float | None
    unit: str
    response_unit: str

    def to_frame(self) -> pd.DataFrame:
        """Return the value, the bound and whether they meet, as one row."""
        return _create_frame({"largest": self.largest})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the value beside its bound, and return the axes."""
        return _plot_extremes({self.label: self.largest}, f"change in {self.unit}", ax)

    def _build_summary(self) -> Summary:
        values = self.largest.rows[self.feature].astype(object)
        before, after = format_pair(*values.where(values.notna(), None))
        start, end = map(format_number, self.largest.predictions)
        fact = (
            f"From {before} to {after}, one row’s {self.response_unit} goes from {start} to {end}."
        )
        limit = "" if self.step is None else f", by a step of up to {format_number(self.step)}"
        title = f"Largest change of the {self.unit} that {self.label} alone can make{limit}"
        return _summarize_extremes(title, fact, {"largest": self.largest})


def _create_frame(extremes: Mapping[str, Extreme]) -> pd.DataFrame:
    records = [(extreme.value, extreme.bound, extreme.is_exact) for extreme in extremes.values()]
    return pd.DataFrame(records, list(extremes), ["value", "bound", "is_exact"])


def _summarize_extremes(title: str, fact: str, extremes: Mapping[str, Extreme]) -> Summary:
    reasons = dict.fromkeys(extreme.reason for extreme in extremes.values() if extreme.reason)
    table = [["", "found", "bound"]]
    for name, extreme in extremes.items():
        bound = "no bound" if isinf(extreme.bound) else format_number(extreme.bound)
        table.append([name, format_number(extreme.value), "exact" if extreme.is_exact else bound])
    return Summary(title, [fact, *(f"There is no bound, because {r}." for r in reasons)], table, 0)


def _plot_extremes(extremes: Mapping[str, Extreme], unit: str, ax: Axes | None) -> Axes:
    from whyso.plots.counterexample import draw_bounded_values

    values, bounds = np.array([(e.value, e.bound) for e in extremes.values()]).T
    return draw_bounded_values(list(extremes), values, bounds, unit, ax)
