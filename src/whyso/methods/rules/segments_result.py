"""Segments, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats, Ints
from whyso.data.features import FeatureGroups
from whyso.methods.rules.conditions import Condition
from whyso.results.output_axis import (
    OutputResult,
    create_output_columns,
    format_accuracy,
    format_outputs,
)
from whyso.results.result import Summary, format_black_box_facts
from whyso.results.selection import format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRIVERS = 3
MAX_PLOTTED_FEATURES = 5
_MIN_DRIVER_RATIO = 0.1  # to the segment's largest mean contribution


@dataclass(frozen=True, eq=False, repr=False)
class Segments(OutputResult):
    """The result of `Explainer.segments`, in descending order of mean prediction.

    Attributes:
        values: The mean Shapley values (segments × features).
        features: The feature names.
        sizes, shares: Each segment's number of explained rows, and its fraction by weight.
        prediction, prediction_units: Each segment's mean response, and its unit for each output.
        drivers: For each segment, up to three features with the largest mean contributions.
        descriptions, conditions: Each segment's rule, in words and as data.
        precision: Of the rows that satisfy the rule, the fraction in the segment.
        coverage: Of the segment's rows, the fraction that satisfy the rule (its recall).
        segment_of_row: Each reference row's segment index, or −1 if the row was not explained.
        separation: The mean silhouette: near 1 for distinct groups, and near 0 for a continuum.
        cap, is_capped: The limit on explained rows, and whether the reference exceeded it.
        method: "cluster" or "tree".
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = ("values", "stderr", "prediction", "prediction_units")

    feature_groups: FeatureGroups
    shares: Floats
    prediction: Floats
    prediction_units: tuple[str, ...]
    descriptions: tuple[str, ...]
    conditions: tuple[tuple[Condition, ...], ...]
    precision: Floats
    coverage: Floats
    segment_of_row: Ints
    separation: float
    cap: int
    is_capped: bool
    method: str = "cluster"

    @property
    def features(self) -> list[Hashable]:
        return list(self.feature_groups.names)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.segment_of_row + 1)[1:]

    @property
    def drivers(self) -> list[list[Hashable]]:
        return [[self.feature_groups.names[j] for j in indices] for indices in self._find_drivers()]

    def __len__(self) -> int:
        return len(self.shares)

    def to_frame(self) -> pd.DataFrame:
        """Convert the segments to a frame.

        Returns:
            The columns `size`, `share`, `prediction` (one for each output), `drivers`,
            `description`, `precision` and `coverage`, with a row for each segment.

        Example:
            >>> ex.segments(count=3, max_rows=300).to_frame().shape
            (3, 7)
        """
        columns = {
            "size": self.sizes,
            "share": self.shares,
            **create_output_columns({"prediction": self.prediction}, self.outputs),
            "drivers": self._format_drivers(),
            "description": self.descriptions,
            "precision": self.precision,
            "coverage": self.coverage,
        }
        return pd.DataFrame(columns).rename_axis("segment")

    def plot(
        self, ax: Axes | None = None, *, output: Hashable | None = None, top: int | None = None
    ) -> Axes:
        """Draw each segment's description and its mean contributions.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw; by default, the first.
            top: The number of features; 5 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.segments(method="tree", max_rows=300).plot()
        """
        from whyso.plots.heatmap import draw_profiles

        result, output_notes = self._select_for_plot(output)
        order = rank_descending(np.abs(result.values).max(axis=0))
        shown = order[: resolve_top_count(top, MAX_PLOTTED_FEATURES)]
        groups = []
        for index, (share, mean) in enumerate(zip(self.shares, result.prediction, strict=True)):
            heading = f"{index}: {format_percent(share)} of rows, mean {format_number(mean)}"
            groups.append((heading, [condition.brief_text for condition in self.conditions[index]]))
        notes = [
            *format_omission_notes(len(shown), len(order)),
            f"Means are of {result.prediction_units[0]}.",
            f"Each description covers at least {self.coverage.min():.0%} of its segment.",
            *self._format_facts(),
            *output_notes,
        ]
        labels = [self.feature_groups.labels[j] for j in shown]
        title = f"Mean contribution to {result.unit}"
        return draw_profiles(groups, labels, result.values[:, shown], title, notes=notes, ax=ax)

    def _find_drivers(self) -> list[Ints]:
        """Return each segment's feature indices with the largest absolute mean contributions."""
        magnitudes = np.abs(self.expand_outputs(self.values))
        if len(set(self.units)) > 1:  # each output counts equally
            magnitudes = magnitudes / (magnitudes.max(axis=(0, 1)) + np.finfo(float).tiny)
        totals = magnitudes.sum(axis=2)
        is_large = totals > _MIN_DRIVER_RATIO * totals.max(axis=1, keepdims=True)
        orders = rank_descending(totals)[:, :MAX_DRIVERS]
        return [order[mask[order]] for mask, order in zip(is_large, orders, strict=True)]

    def _format_drivers(self) -> list[str]:
        def format_driver(value: Any, label: str) -> str:
            return f"{label} {format_number(value, signed=True)}" if self.outputs is None else label

        return [
            ", ".join(format_driver(values[j], self.feature_groups.labels[j]) for j in indices)
            for values, indices in zip(self.values, self._find_drivers(), strict=True)
        ]

    def _format_facts(self) -> list[str]:
        facts = [f"Separation (silhouette) {self.separation:.2f}."]
        if self.is_capped:
            facts.append(f"Based on a sample of {self.cap:,} rows; max_rows= sets it.")
        return facts if self.exact else [*facts, format_accuracy(self.stderr)]

    def _build_summary(self) -> Summary:
        facts = [*self._format_facts(), *format_black_box_facts(self.note)]
        headers = self._format_headers(f"mean {self.prediction_units[0]}")
        table = [["segment", "rows", "precision", "coverage", *headers]]
        fractions = np.column_stack([self.shares, self.precision, self.coverage]).round(12)
        for k, drivers in enumerate(self._format_drivers()):
            facts.append(f"Segment {k}: {self.descriptions[k]}. Drivers: {drivers or 'none'}.")
            percentages = map(format_percent, fractions[k])
            table.append([str(k), *percentages, *format_outputs(self.prediction[k])])
        title = f"{format_count(len(self), 'segment')} by Shapley values, in {self.unit}"
        return Summary(title, facts, table, 0)
