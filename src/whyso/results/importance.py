"""Global feature importance, as a result."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats, Ints
from whyso.results.output_axis import OutputResult, format_accuracy, format_outputs
from whyso.results.result import MAX_SUMMARY_ROWS, Summary, format_black_box_facts
from whyso.results.selection import find_feature, format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BARS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Importance(OutputResult):
    """The importance of each feature, level or pair. `importance[name]` looks up a name or label.

    Attributes:
        features: The entries' names: features, `(feature, level)` or `(feature, feature)`.
        labels: Their display labels.
        values: One importance for each entry.
        spread: The 10th and 90th percentiles of the rows' absolute values (2 × features), or None.
        statistic: What `values` are, such as "Mean absolute contribution".
        has_common_unit: True if the outputs are classes, and False for separate targets.
        entry_noun: What an entry is: "feature", "term" or "pair".
        stderr, exact, unit, units, outputs, note: As in `OutputResult`.
    """

    OUTPUT_FIELDS = ("values", "stderr", "spread")

    features: list[Hashable]
    labels: tuple[str, ...]
    has_common_unit: bool
    spread: Floats | None = None
    statistic: str = "Mean absolute contribution"
    entry_noun: str = "feature"

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __contains__(self, feature: Hashable) -> bool:
        return feature in self.features or feature in self.labels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __getitem__(self, feature: Hashable) -> Any:
        return self.values[find_feature(feature, self.features, self.labels, self.entry_noun)]

    def compute_by_output(self) -> Floats:
        """Return importances (features × outputs) that can be summed over outputs.

        Separate targets have no common unit, so each is normalised to an equal total.
        """
        values = self.expand_outputs(self.values)
        if self.outputs is None or self.has_common_unit:
            return values
        return values / np.maximum(values.sum(axis=0), np.finfo(float).tiny) / values.shape[1]

    def sum_outputs(self) -> Floats:
        """Return one value for each feature: its sum over classes, or mean share over targets."""
        return self.compute_by_output().sum(axis=1)

    def rank_features(self) -> Ints:
        """Return the feature indices in descending order of importance."""
        return rank_descending(self.sum_outputs())

    def to_frame(self) -> pd.DataFrame:
        """Convert the importances to a frame.

        Returns:
            The columns `importance` and `stderr` (0 if exact), indexed by feature. Several outputs
            form a second column level.

        Example:
            >>> ex.shap(X[:100]).importance().to_frame().columns.tolist()
            ['importance', 'stderr']
        """
        index = pd.Index(self.features, name=self.entry_noun, tupleize_cols=False)
        return self._create_frame({"importance": self.values, "stderr": self.stderr}, index)

    def plot(
        self, ax: Axes | None = None, *, output: Hashable | None = None, top: int | None = None
    ) -> Axes:
        """Draw a bar for each of the most important features.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            output: The class or target to draw. By default, all outputs are stacked.
            top: The number of bars; 15 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.shap(X[:100]).importance().plot(top=5)
        """
        from whyso.plots.bars import draw_bars, draw_stacked_bars

        if output is not None:
            return self.select(output=output).plot(ax, top=top)
        shown = self.rank_features()[: resolve_top_count(top, MAX_BARS)]
        labels, values = [self.labels[j] for j in shown], self.compute_by_output()[shown]
        notes = format_omission_notes(len(shown), len(self), self.entry_noun)
        axis_label = f"{self.statistic} to {self.unit}"
        if self.outputs is not None:
            as_shares = not self.has_common_unit
            if as_shares:
                axis_label = "Share of importance, with each output counting equally"
            notes += [] if self.exact else [format_accuracy(self.stderr)]
            series = self.units if as_shares else [str(name) for name in self.outputs]
            return draw_stacked_bars(
                labels, values, series, axis_label, as_percent=as_shares, notes=notes, ax=ax
            )
        spread = None if self.spread is None else self.spread[:, shown]
        stderr = None if self.stderr is None else self.stderr[shown]
        if spread is not None and np.isfinite(spread).any():
            notes.append("Bars: the mean. Lines: the middle 80% of rows.")
        notes += [] if self.exact else ["Sampled: ± is one standard error."]
        means = self.values[shown]
        return draw_bars(
            labels, means, axis_label, whiskers=spread, stderr=stderr, notes=notes, ax=ax
        )

    def _build_summary(self) -> Summary:
        shown = self.rank_features()[:MAX_SUMMARY_ROWS]
        headers, values = self._format_headers("importance"), self.values
        if self.outputs is None and self.stderr is not None:
            headers, values = [*headers, "stderr"], np.column_stack([self.values, self.stderr])
        rows = ([self.labels[j], *format_outputs(values[j])] for j in shown)
        entries = format_count(len(self), self.entry_noun)
        return Summary(
            f"Importance of {entries}: {self.statistic.lower()} to {self.unit}",
            [format_accuracy(self.stderr), *format_black_box_facts(self.note)],
            [[self.entry_noun, *headers], *rows],
            len(self) - len(shown),
        )
