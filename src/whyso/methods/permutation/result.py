"""Permutation importance, as a result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whyso.data.arguments import resolve_top_count
from whyso.data.arrays import Floats, Ints
from whyso.results.importance import MAX_BARS
from whyso.results.result import MAX_SUMMARY_ROWS, Result, Summary, format_black_box_facts
from whyso.results.selection import find_feature, format_omission_notes
from whyso.stats.ranking import rank_descending
from whyso.text.format import format_count, format_number
from whyso.text.prose import capitalize_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Result):
    """The result of `Explainer.permutation_importance`. `result[name]` looks up a name or label.

    Attributes:
        features: The feature names.
        labels: Their display labels.
        values: Each feature's mean increase in loss or decrease in score; higher matters more.
        stderr: The standard error over shuffles, given these rows; NaN after a single shuffle.
        exact: Always False.
        by_repeat: The increase in each shuffle (features × repeats).
        repeats: The number of shuffles.
        metric: The metric's name.
        higher_is_better: Whether the metric is a score and not a loss.
        baseline: The metric with no feature shuffled.
        unit: The unit of `values` in words, such as "rise in log loss".
        rows: The number of rows that were scored.
        on_holdout: Whether those were the holdout's rows.
        note: Why the model was explained as a black box, as a clause; otherwise None.
        rows_without_outcome: The number of rows that were left out, since their outcome is missing.
    """

    features: list[Hashable]
    labels: tuple[str, ...]
    values: Floats
    stderr: Floats
    by_repeat: Floats
    metric: str
    higher_is_better: bool
    baseline: float
    rows: int
    on_holdout: bool
    note: str | None = None
    rows_without_outcome: int = 0

    @property
    def exact(self) -> bool:
        return False

    @property
    def unit(self) -> str:
        return f"{'fall' if self.higher_is_better else 'rise'} in {self.metric}"

    @property
    def repeats(self) -> int:
        return int(self.by_repeat.shape[1])

    @property
    def sample_description(self) -> str:
        """Which rows were used, as a clause."""
        if self.on_holdout:
            return f"measured on {format_count(self.rows, 'holdout row')}"
        return f"possibly measured on training data ({format_count(self.rows, 'row')})"

    def __getitem__(self, feature: Hashable) -> float:
        return float(self.values[find_feature(feature, self.features, self.labels)])

    def rank_features(self) -> Ints:
        """Return the feature indices in descending order of importance."""
        return rank_descending(self.values)

    def interval(self) -> Floats:
        """Compute 95% confidence intervals, from Student's t distribution since repeats are few.

        Returns:
            The lower and upper limits (2 × features).

        Example:
            >>> low, high = ex.permutation_importance(repeats=3).interval()
        """
        from scipy.special import stdtrit

        margin = stdtrit(self.repeats - 1, 0.975) * self.stderr
        return np.array([self.values - margin, self.values + margin])

    def to_frame(self) -> pd.DataFrame:
        """Convert the importances to a frame.

        Returns:
            The columns `importance` and `stderr`, indexed by feature.

        Example:
            >>> ex.permutation_importance(repeats=2).to_frame().shape
            (14, 2)
        """
        index = pd.Index(self.features, name="feature", tupleize_cols=False)
        return pd.DataFrame({"importance": self.values, "stderr": self.stderr}, index)

    def plot(self, ax: Axes | None = None, *, top: int | None = None) -> Axes:
        """Draw a bar for each of the most important features, with its 95% interval.

        Args:
            ax: The axes to draw on; by default, those of a new figure.
            top: The number of bars; 15 by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> ax = ex.permutation_importance(repeats=3).plot(top=5)
        """
        from whyso.plots.bars import draw_estimates

        shown = self.rank_features()[: resolve_top_count(top, MAX_BARS)]
        notes = [*format_omission_notes(len(shown), len(self.features)), *self._format_facts()]
        if self.repeats > 1:
            notes.append("Lines: 95% intervals. ± is one standard error.")
        labels = [self.labels[j] for j in shown]
        title = f"{capitalize_first(self.unit)} when shuffled"
        values, stderr, interval = self.values[shown], self.stderr[shown], self.interval()[:, shown]
        return draw_estimates(labels, values, stderr, interval, title, notes=notes, ax=ax)

    def _format_facts(self) -> list[str]:
        facts = [
            f"Unshuffled {self.metric}: {format_number(self.baseline)}, {self.sample_description}.",
            "Errors cover the shuffling only, not the choice of rows.",
        ]
        if self.rows_without_outcome:
            rows = format_count(self.rows_without_outcome, "row")
            facts.insert(1, f"The figures leave out {rows} with no known outcome.")
        return facts

    def _build_summary(self) -> Summary:
        shown = self.rank_features()[:MAX_SUMMARY_ROWS]
        rows = [
            [self.labels[j], format_number(self.values[j]), format_number(self.stderr[j], 2)]
            for j in shown
        ]
        return Summary(
            f"Permutation importance: {self.unit}, over {format_count(self.repeats, 'shuffle')}",
            [*self._format_facts(), *format_black_box_facts(self.note)],
            [["feature", "importance", "stderr"], *rows],
            len(self.features) - len(shown),
        )
